#include "runtime/measure/DoctorKernels.h"

#include "runtime/engine/MadeUpPrompt.h"
#include "runtime/plan/Stages.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <cmath>

namespace mlxcel {
namespace {

constexpr int Positions = 3;
constexpr uint64_t WidestActivationBytes = 1 << 20;

using Words = std::vector<float>;

/// A loaded plan that runs its decode step a launch at a time.
class Stepper {
public:
  Stepper(PlanOnDevice given, std::span<const Checkpoint *const> checkpoints)
      : plan(withSingleLaunches(std::move(given.plan))),
        engine(given.device, plan, checkpoints, {.context = Positions + 1}), slot(engine.open()) {
    engine.require(slot, Positions);
  }

  const std::vector<Launch> &launches() const { return decodeProgram(plan).launches; }

  /// Gives the sampled token, which means something only after the sampler.
  int run(size_t launch, int token, int position) {

    engine.executor().submit(
        plan.programs.end()[launch - launches().size()],
        StepBuilder().add({slot, position, std::min(position, 1)}, token).step());
    return engine.executor().collect().front();
  }

  Words read(int buffer, size_t count) {
    Words words(count);
    engine.executor().read({buffer}, std::as_writable_bytes(std::span(words)));
    return words;
  }

  void write(int buffer, const Words &words) {
    engine.executor().write({buffer}, std::as_bytes(std::span(words)));
  }

  const Plan plan;
  engine::Engine engine;

private:
  static Plan withSingleLaunches(Plan plan) {
    for (const Launch &launch : std::vector(decodeProgram(plan).launches))
      plan.programs.push_back({.launches = {launch}});
    return plan;
  }

  engine::Sequence slot;
};

/// Zeros for the part of each activation buffer that one row may use.
std::map<int, Words> activationsOf(const Stepper &gpu, const Stepper &cpu) {
  const auto sameOperands = [](const Launch &one, const Launch &other) {
    return std::ranges::equal(one.operands, other.operands, [](Operand a, Operand b) {
      return a.buffer == b.buffer && a.offset == b.offset;
    });
  };
  if (!std::ranges::equal(gpu.launches(), cpu.launches(), sameOperands))
    fail("the GPU's and the CPU's plans have different launches, so they cannot be compared");

  std::map<int, Words> activations;
  for (const Launch &launch : cpu.launches()) {
    for (const Operand &operand : launch.operands) {
      const int index = operand.buffer;
      const Buffer &buffer = cpu.plan.buffers[index];
      if (buffer.kind != Buffer::Kind::Arena && buffer.kind != Buffer::Kind::Exchange)
        continue;
      const uint64_t end =
          buffer.rowBytes ? buffer.rowBytes : operand.offset + WidestActivationBytes;
      const uint64_t bytes = std::min({end, buffer.bytes, gpu.plan.buffers[index].bytes});
      activations[index].resize(std::max(activations[index].size(), bytes / sizeof(float)));
    }
  }
  return activations;
}

double relativeError(const Words &before, const Words &expected, const Words &found) {
  double difference = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool isIndex = std::fpclassify(expected[i]) == FP_SUBNORMAL && std::isfinite(found[i]) &&
                         !std::isnormal(found[i]);
    if (found[i] != expected[i])
      difference += isIndex ? INFINITY : std::pow(double(found[i]) - expected[i], 2);
    if (expected[i] != before[i] && std::isfinite(expected[i]))
      size += std::pow(double(expected[i]), 2);
  }
  return difference == 0 ? 0 : std::isnan(difference) ? INFINITY : std::sqrt(difference / size);
}

} // namespace

std::vector<KernelCheck> checkKernels(PlanOnDevice gpuPlan, PlanOnDevice cpuPlan,
                                      std::span<const Checkpoint *const> checkpoints) {
  Stepper gpu(std::move(gpuPlan), checkpoints), cpu(std::move(cpuPlan), checkpoints);
  std::map<int, Words> activations = activationsOf(gpu, cpu);
  for (const auto &[buffer, words] : activations)
    cpu.write(buffer, words);

  std::vector<KernelCheck> checks;
  const engine::Prompt prompt = engine::madeUpPrompt(Positions, cpu.engine.vocabulary());
  for (int position = 0; position < Positions; ++position) {
    for (size_t launch = 0; launch < gpu.launches().size(); ++launch) {
      const Kernel &kernel = gpu.plan.kernels[gpu.launches()[launch].kernel];
      auto check = std::ranges::find(checks, kernel.name, &KernelCheck::name);
      if (check == checks.end())
        check = checks.insert(check, {kernel.name});

      for (const auto &[buffer, words] : activations)
        gpu.write(buffer, words);
      const int found = gpu.run(launch, prompt.tokens[position], position);
      const int expected = cpu.run(launch, prompt.tokens[position], position);
      const bool isSampler = launch + 1 == gpu.launches().size();
      if (isSampler && found != expected)
        check->error = INFINITY;
      for (auto &[buffer, words] : activations) {
        const Words before = std::exchange(words, cpu.read(buffer, words.size()));
        check->error =
            std::max(check->error, relativeError(before, words, gpu.read(buffer, words.size())));
      }
    }
  }
  return checks;
}

} // namespace mlxcel
