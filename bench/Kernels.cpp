// kernel-bench [DEVICE]: single kernels, as the compiler makes them, from the launch to the end of
// the wait. Weights are far larger than the caches, and `share` is of the read bandwidth measured
// in the same run.
#include "codegen/BuildPlan.h"
#include "codegen/toolchain/CompileModules.h"
#include "ir/Builder.h"
#include "passes/Pipeline.h"
#include "runtime/engine/DeviceChoice.h"
#include "runtime/support/Error.h"
#include "runtime/support/Log.h"
#include "tests/reference/OwnPages.h"
#include "tests/reference/Synthetic.h"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <set>

using namespace mlxcel;

namespace {

constexpr int Width = 2048, PrefillRows = 256, Context = 8192;

const char *deviceName = "auto";

Device &device() {
  static const std::unique_ptr<Device> Opened = engine::openDevice(deviceName);
  return *Opened;
}

/// A graph from the input "x" to the output "y", compiled and loaded when it is first run.
class Subject {
public:
  ir::Weight weight(const std::string &formatName, int64_t rows, int64_t columns, int64_t experts) {
    const Format format = Format::parse(formatName).value();
    const std::string name = fmt::format("{}.weight", file.tensors.size());
    file.tensors[name] = {{experts, rows, columns}, format};
    isGrouped = format.isGrouped();
    if (format.isFloat())
      file.tensors[name].values = reference::drawValues(name, experts * rows * columns, 0, 0.05F);
    return builder.weight({0, name, format, experts, 0, rows, columns});
  }

  void load(ir::Tensor result) {
    builder.output("y", result);
    checkpoint = isGrouped ? file.writeFolder() : file.writeGguf();
    file = {};
    const CompileOptions options{device().target()};
    runPipeline(module, options);
    plan = buildPlan(module, options);
    compileModules(plan);
    const Checkpoint *checkpoints[] = {checkpoint.get()};
    executor = reference::loadWithOwnPages(device(), plan, checkpoints, {Context, 1});
    fill("x", PrefillRows);
  }

  std::vector<float> fill(const char *name, int rows) {
    const int buffer = plan.findBuffer(name);
    std::vector<float> values(rows * plan.buffers[buffer].rowBytes / sizeof(float));
    std::ranges::generate(values, [&] { return std::uniform_real_distribution(-1.0F)(random); });
    executor->write({buffer}, std::as_bytes(std::span(values)));
    return values;
  }

  void run(int rowCount, int first = 0) {
    const Mode mode = rowCount > kernels::UsualSequenceRows ? Mode::Prefill : Mode::Decode;
    const StepBuilder::Start start{.position = first, .pending = mode == Mode::Decode && first > 0};
    executor->submit(*plan.find(Entry::Kind::Generate, mode, rowCount),
                     StepBuilder().add(start, std::vector<int32_t>(rowCount)).step());
    if (mode == Mode::Decode)
      executor->collect();
    executor->finish();
  }

  uint64_t weightBytes() const {
    uint64_t bytes = 0;
    for (const Buffer &buffer : plan.buffers)
      bytes += buffer.kind == Buffer::Kind::Weight ? buffer.bytes : 0;
    return bytes;
  }

  IrModule module;
  ir::Builder builder{module, MainEntry};

private:
  bool isGrouped = false; // Its weights are then of a format that no GGUF holds.
  reference::Synthetic file;
  std::unique_ptr<Checkpoint> checkpoint;
  Plan plan;
  std::unique_ptr<Executor> executor;
  std::mt19937 random;
};

/// Only the latest is kept, as each may hold half a gigabyte.
Subject &subjectOf(const std::string &name, const std::function<void(Subject &)> &build) {
  static std::string latest;
  static std::unique_ptr<Subject> subject;
  if (latest != name) {
    subject = std::make_unique<Subject>();
    build(*subject);
    subject->run(1);
    latest = name;
  }
  return *subject;
}

void report(benchmark::State &state, double bytes) {
  static const double Bandwidth = device().measureReadBytesPerSecond();
  const auto rate = [](double total) {
    return benchmark::Counter(total, benchmark::Counter::kIsRate);
  };
  state.counters["bytes"] = rate(bytes);
  state.counters["share"] = rate(bytes / Bandwidth);
  state.counters["rows"] = rate(double(state.iterations() * state.range(0)));
}

void matmul(benchmark::State &state, const std::string &format) {
  Subject &subject = subjectOf("matmul " + format, [&](Subject &made) {
    made.load(ir::matmul(made.weight(format, format == "bf16" ? 65536 : 131072, Width, 1),
                         ir::rmsNorm(made.builder.input("x", Width), 1e-6F)));
  });
  for ([[maybe_unused]] auto iteration : state)
    subject.run(int(state.range(0)));
  report(state, double(state.iterations() * subject.weightBytes()));
}

/// Top-k, gate and up, then down, with new routing each time. An expert's bytes count once a step.
void experts(benchmark::State &state, const std::string &format) {
  constexpr int Experts = 256, Chosen = 8, Hidden = 512;
  Subject &subject = subjectOf("experts " + format, [&](Subject &made) {
    const ir::Tensor x = made.builder.input("x", Width);
    const ir::TopK chosen = ir::topK(made.builder.input("scores", Experts), Chosen, true);
    const auto each = [&] {
      return ir::matmulEach(made.weight(format, Hidden, Width, Experts), chosen.ids, x);
    };
    const ir::Tensor gate = each(), up = each();
    made.load(ir::matmulSummed(made.weight(format, Width, Hidden, Experts), chosen.ids,
                               ir::silu(gate) * up * ir::repeatEach(chosen.values, Hidden)));
  });
  size_t used = 0;
  for ([[maybe_unused]] auto iteration : state) {
    state.PauseTiming();
    const std::vector<float> scores = subject.fill("scores", int(state.range(0)));
    std::set<int> distinct;
    for (const float *row = scores.data(); row < scores.data() + scores.size(); row += Experts) {
      std::vector<float> sorted(row, row + Experts);
      std::ranges::nth_element(sorted, sorted.end() - Chosen);
      for (int expert = 0; expert < Experts; ++expert)
        if (row[expert] >= sorted[Experts - Chosen])
          distinct.insert(expert);
    }
    used += distinct.size();
    state.ResumeTiming();
    subject.run(int(state.range(0)));
  }
  report(state, double(used * subject.weightBytes()) / Experts);
}

/// 32 heads of 64 over 8 KV heads, 4,096 positions deep. One layer's cache fits the last cache
/// level.
void attention(benchmark::State &state, const std::string &format) {
  constexpr int64_t Depth = 4096, KvWidth = 512;
  Subject &subject = subjectOf("attention " + format, [&](Subject &made) {
    const ir::Tensor x = made.builder.input("x", Width);
    ir::State cache = made.builder.cache("cache", 8, 64, 0, format);
    made.load(ir::attention(x, ir::slice(x, 0, KvWidth), ir::slice(x, KvWidth, KvWidth), cache));
    for (int first = 0; first < Depth; first += PrefillRows)
      made.run(PrefillRows, first);
  });
  for ([[maybe_unused]] auto iteration : state)
    subject.run(int(state.range(0)), Depth);
  report(state, double(state.iterations()) * 2 *
                    double(Format::parse(format).value_or(Format()).rowBytes(Depth * KvWidth)));
}

/// A delta rule with 16 heads of 128 by 128. Its state fits the last cache level too.
void recurrence(benchmark::State &state) {
  constexpr int Heads = 16, Size = Width / Heads;
  Subject &subject = subjectOf("recurrence", [&](Subject &made) {
    const ir::Tensor x = made.builder.input("x", Width), unit = ir::l2Norm(x, 1e-6F, Size);
    const ir::Tensor gate = ir::sigmoid(ir::slice(x, 0, Heads));
    ir::State memory = made.builder.recurrentState("state", Heads, Size, Size);
    made.load(ir::recurrence({unit, unit, x, gate, gate}, memory));
  });
  for ([[maybe_unused]] auto iteration : state)
    subject.run(int(state.range(0)), PrefillRows);
  report(state, double(state.iterations()) * Heads * Size * Size * 4 * 2);
}

template <typename Function, typename... Arguments>
void add(const std::string &name, Function function, const Arguments &...arguments) {
  benchmark::RegisterBenchmark(name.c_str(), function, arguments...)
      ->ArgName("rows")
      ->ArgsProduct({{1, 4, 8, PrefillRows}})
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void runBenchmarks() {
  benchmark::AddCustomContext("device", device().description());
  for (const std::string format : {"q4_k", "q6_k", "q3_k", "q8_0", "iq4_xs", "iq2_xs", "iq1_m",
                                   "nvfp4_g256", "fp8_g128_bf16", "bf16"})
    add("matmul/" + format, matmul, format);
  for (const std::string format : {"q4_k", "q3_k"})
    add("experts/" + format, experts, format);
  for (const std::string format : {"f16", "q8_0", "q4_0"})
    add("attention/" + format, attention, format);
  add("recurrence", recurrence);
  benchmark::RunSpecifiedBenchmarks();
}

} // namespace

int main(int count, char **arguments) {
  benchmark::Initialize(&count, arguments);
  if (count > 2 || (count == 2 && arguments[1][0] == '-')) {
    note("usage: kernel-bench [DEVICE] [--benchmark_...]");
    return 2;
  }
  if (count == 2)
    deviceName = arguments[1];
  try {
    runBenchmarks();
  } catch (const Error &error) {
    note("error: {}", error.what());
    return 1;
  }
}
