#include "tests/backend/Rig.h"

#include "codegen/BuildPlan.h"
#include "codegen/toolchain/CompileModules.h"
#include "kernels/common/Sampling.h"
#include "models/Registry.h"
#include "passes/Pipeline.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/plan/Names.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "tests/cpu/remote/RemoteDevice.h"
#include "tests/reference/OwnPages.h"

#include <algorithm>
#include <cmath>

namespace mlxcel::reference {

static bool usesCuda() {
  static const bool Chosen = [] {
    const std::string name = environmentText("MLXCEL_TEST_DEVICE");
    if (!name.empty() && name != "cpu" && name != "cuda")
      fail("MLXCEL_TEST_DEVICE is '{}': expected cpu or cuda", name);
    return name == "cuda" || !environmentText("MLXCEL_CUDA_LIBRARY").empty() ||
           (name.empty() && !listCudaDevices().found.empty());
  }();
  return Chosen;
}

static bool isRealGpu() { return usesCuda() && environmentText("MLXCEL_CUDA_LIBRARY").empty(); }

bool isThorough() { return isRealGpu() || environmentFlag("MLXCEL_TEST_THOROUGH"); }

bool isSparing() { return usesCuda() && !isThorough(); }

namespace {

class DeviceEnvironment : public testing::Environment {
public:
  void SetUp() override {
    if (isRealGpu() && listCudaDevices().found.empty()) {
      fmt::print("There is no GPU: {}\n", listCudaDevices().whyNone);
      std::exit(0);
    }
    const std::string server = environmentText("MLXCEL_TEST_REMOTE");
    device = usesCuda()       ? openCudaDevice()
             : server.empty() ? openCpuDevice()
                              : remote::openRemoteDevice(server);
    fmt::print("Testing on {}\n", device->description());
  }
  void TearDown() override { device.reset(); }

  std::unique_ptr<Device> device;
};

auto *const Environment =
    static_cast<DeviceEnvironment *>(testing::AddGlobalTestEnvironment(new DeviceEnvironment));

} // namespace

Device &testDevice() { return *Environment->device; }

testing::AssertionResult isClose(const Table &got, const Table &expected, double tolerance) {
  const std::vector<double> errors = rowErrors(got, expected);
  const int64_t row = std::ranges::max_element(errors) - errors.begin();
  if (errors[row] <= tolerance)
    return testing::AssertionSuccess();
  const auto distance = [&](int64_t column) {
    return std::isfinite(got[row][column]) ? std::abs(got[row][column] - expected[row][column])
                                           : INFINITY;
  };
  int64_t worst = 0;
  for (int64_t column = 0; column < got.width; ++column)
    worst = distance(column) > distance(worst) ? column : worst;
  return testing::AssertionFailure() << fmt::format(
             "{} of {} rows are beyond {:.3g}. Row {} is off by {:.3g}: column {} of {} is {:.9g}, "
             "not {:.9g}",
             std::ranges::count_if(errors, [&](double error) { return error > tolerance; }),
             got.rows(), tolerance, row, errors[row], worst, got.width, got[row][worst],
             expected[row][worst]);
}

testing::AssertionResult isIdentical(const Table &got, const Table &expected) {
  return isClose(got, expected, 0);
}

Table randomTable(std::mt19937 &random, int64_t rows, int64_t width, double scale) {
  Table table(rows, width);
  for (double &value : table.values)
    value = (static_cast<int>(random() % 255) - 127) * scale / 128;
  return table;
}

Table exactInInt8(std::mt19937 &random, int64_t rows, int64_t width, double scale) {
  Table table = randomTable(random, rows, width, scale);
  for (size_t i = 0; i < table.values.size(); i += 16)
    table.values[i] = scale * 127 / 128;
  return table;
}

std::vector<int> randomTokens(std::mt19937 &random, int count, int vocabulary) {
  std::vector<int> tokens(count);
  for (int &token : tokens)
    token = static_cast<int>(random() % vocabulary);
  return tokens;
}

static std::vector<const Checkpoint *> checkpointsOf(const Graph &graph) {
  std::vector<const Checkpoint *> pointers;
  pointers.reserve(graph.checkpoints.size());
  for (const auto &checkpoint : graph.checkpoints)
    pointers.push_back(checkpoint.get());
  return pointers;
}

Graph twinGraph(const std::string &model, const std::string &drafterKind,
                const std::string &drafter) {
  Graph graph;
  graph.checkpoints.push_back(loadTwin(model).checkpoint.writeFolder());
  if (!drafter.empty())
    graph.checkpoints.push_back(loadTwin(drafter).checkpoint.writeFolder());
  graph.module = buildModel(checkpointsOf(graph), drafterKind);
  return graph;
}

ir::Weight GraphMaker::weight(std::string_view formatName, int64_t rows, int64_t columns,
                              int64_t experts) {
  const Format format = Format::parse(formatName).value();
  const int file = format.isFloat() || format.isGrouped() ? 0 : 1;
  const std::string name = fmt::format("{}.{}.weight", formatName, files[file].tensors.size());
  SyntheticTensor &tensor = files[file].tensors[name] = {{rows, columns}, format};
  if (experts > 1)
    tensor.shape.insert(tensor.shape.begin(), experts);
  if (format.isFloat())
    tensor.values = drawValues(name, experts * rows * columns, 0, 2 / std::sqrt(columns));
  return builder.weight({file, name, format, experts, 0, rows, columns});
}

ir::Tensor GraphMaker::parameter(int64_t count, float mean, float spread) {
  const std::string name = fmt::format("parameter.{}", files[0].tensors.size());
  files[0].tensors[name] = {{count}, {}, drawValues(name, count, mean, spread)};
  return builder.parameter(0, name, count);
}

Graph GraphMaker::finish() {
  Graph graph{std::move(module)};
  graph.checkpoints.push_back(files[0].writeFolder());
  graph.checkpoints.push_back(files[1].writeGguf());
  return graph;
}

/// Through the text, which must lose nothing.
static IrModule copyOf(const IrModule &module) { return IrModule::parse(module.print(), "graph"); }

Plan planOf(const Graph &graph, const CompileOptions &options,
            const std::map<std::string, Tiles> &tuned) {
  IrModule module = copyOf(graph.module);
  runPipeline(module, options, tuned);
  return buildPlan(module, options);
}

static CompileOptions compileOptions(const RigOptions &options) {
  Target target = testDevice().target();
  if (const std::string other = environmentText("MLXCEL_TEST_SCHEDULE_FOR"); !other.empty())
    target = scheduleFor(namedTarget(other), target);
  target.fuseRouting = options.fuseRouting;
  if (options.prefillRows)
    target.prefillRows = options.prefillRows;
  if (options.multiprocessors && target.isCuda())
    target.multiprocessors = options.multiprocessors;
  return {.target = target,
          .fuse = options.fuse,
          .decodeRows = options.decodeRows,
          .cpuExpertLayers = options.cpuExpertLayers};
}

/// So that a few scored rows test the kernels of long pieces. Prefill reaches those of short ones.
static void dropShortScoring(Plan &plan) {
  const int longest = plan.mostRows(Entry::Kind::Generate, Mode::Score);
  const auto isOnHost = [&](const Launch &launch) { return plan.kernels[launch.kernel].onHost; };
  std::erase_if(plan.programs, [&](const Program &program) {
    return program.mode == Mode::Score && program.rows < longest &&
           std::ranges::none_of(program.launches, isOnHost);
  });
}

Rig::Rig(Graph built, const RigOptions &options)
    : graph(std::move(built)), plan(planOf(graph, compileOptions(options), options.tuned)),
      evaluator(copyOf(graph.module), checkpointsOf(graph)),
      capacity(withOwnPages(options.capacity)) {
  dropShortScoring(plan);
  compileModules(plan);
  executor = loadWithOwnPages(*options.device, plan, checkpointsOf(graph), capacity);
  if (plan.findBuffer(SamplerSettingsBuffer) < 0)
    return;
  const kernels::SamplerSettings greedy{.topP = 1, .repetitionPenalty = 1};
  for (int slot = 0; slot < capacity.slots; ++slot)
    writeState(SamplerSettingsBuffer, slot, std::as_bytes(std::span(&greedy, 1)));
}

Step stepOf(Rows rows) {
  StepBuilder builder;
  for (auto next = rows.begin(); next != rows.end();) {
    const Row &lead = *next;
    std::vector<int32_t> tokens;
    for (; next != rows.end() && next->slot == lead.slot; ++next)
      tokens.push_back(next->token);
    builder.add({lead.slot, lead.position, lead.pending}, tokens);
    if (lead.end != lead.position + 1)
      builder.seeingUpTo(lead.end);
  }
  return builder.step();
}

Table Rig::run(Mode mode, Rows rows, std::string_view entry) {
  return run(mode, stepOf(rows), entry);
}

Table Rig::run(Mode mode, const Step &step, std::string_view entry) {
  const Program *program = plan.find(entryKindNamed(entry).value(), mode, step.size());
  if (!program)
    fail("{} has no program of mode {} for {} rows", entry, int(mode), step.size());
  executor->submit(*program, step);
  if (mode == Mode::Decode)
    sampled = executor->collect();
  return mode == Mode::Prefill ? Table() : output(LogitsBuffer, step.size());
}

void Rig::prefill(Sequence &sequence, std::span<const int> tokens) {
  while (!tokens.empty()) {
    const int count = std::min<int>(std::ssize(tokens), plan.target.prefillRows);
    run(Mode::Prefill, sequence.rows(tokens.first(count)));
    sequence.prefilled(count);
    tokens = tokens.subspan(count);
  }
}

Table Rig::decode(Sequence &sequence, std::span<const int> tokens) {
  Table logits = run(Mode::Decode, sequence.rows(tokens));
  sequence.keep(static_cast<int>(tokens.size()));
  return logits;
}

Table Rig::decodeRowByRow(Sequence &sequence, const std::map<std::string, Table> &inputs) {
  Table logits;
  for (int64_t row = 0; row < inputs.begin()->second.rows(); ++row) {
    for (const auto &[name, values] : inputs)
      setInput(name, values.rowsFrom(row, 1));
    logits.append(decode(sequence, std::vector{0})[0]);
  }
  return logits;
}

void Rig::setInput(const std::string &name, const Table &values) {
  evaluator.exchange[name] = values;
  const std::vector<float> floats(values.values.begin(), values.values.end());
  executor->write({plan.findBuffer(name)}, std::as_bytes(std::span(floats)));
}

Table Rig::output(const std::string &name, int64_t rows) {
  const int buffer = plan.findBuffer(name);
  Table table(rows, plan.buffers.at(buffer).rowBytes / sizeof(float));
  std::vector<float> floats(table.values.size());
  executor->read({buffer}, std::as_writable_bytes(std::span(floats)));
  std::ranges::copy(floats, table.values.begin());
  return table;
}

void Rig::writeState(std::string_view name, int slot, std::span<const std::byte> bytes) {
  const int buffer = plan.findBuffer(name);
  executor->write({buffer, slot * plan.buffers.at(buffer).state.slotBytes(capacity.context)},
                  bytes);
}

void Rig::poison() {
  for (int index = 0; index < std::ssize(plan.buffers); ++index) {
    const Buffer &buffer = plan.buffers[index];
    const bool enginesOwn = buffer.role != Buffer::Role::Model;
    // All ones are a NaN in every float type.
    if ((buffer.kind == Buffer::Kind::State || buffer.kind == Buffer::Kind::Arena) && !enginesOwn)
      executor->write({index}, std::vector(buffer.totalBytes(capacity), std::byte{0xff}));
  }
}

} // namespace mlxcel::reference
