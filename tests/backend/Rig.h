// A graph compiled for the device under test, beside the evaluator of its unfused IR.
//
//   MLXCEL_TEST_DEVICE        cpu or cuda. By default cuda if there is a GPU, or the emulator.
//   MLXCEL_TEST_SCHEDULE_FOR  Run the plans of another GPU, such as sm_89.
//   MLXCEL_TEST_REMOTE        A command that serves another CPU: see tests/cpu/remote.
//   MLXCEL_TEST_THOROUGH      1 adds more families, shapes and lengths, as a real GPU does.
#pragma once

#include "ir/Builder.h"
#include "runtime/plan/CompileOptions.h"
#include "runtime/plan/Executor.h"
#include "tests/reference/Evaluator.h"
#include "tests/reference/Synthetic.h"

#include <gtest/gtest.h>

#include <random>

namespace mlxcel::reference {

Device &testDevice();
bool isThorough();
/// The emulator compiles slowly, so unless it is thorough it is spared the largest graphs.
bool isSparing();

// Half a unit in the last place of each type that kernels round to. Errors are relative to a row's
// norm, and a chain of a few roundings stays within a small multiple.
constexpr double Float32Rounding = 0x1p-24;
constexpr double Float16Rounding = 0x1p-11; // Caches.
constexpr double BFloat16Rounding = 0x1p-8; // Prefill's operands.
constexpr double Int8Rounding = 0x1p-7;     // Activations beside quantised weights.

/// On a failure, names the worst row and its worst element.
testing::AssertionResult isClose(const Table &got, const Table &expected, double tolerance);
testing::AssertionResult isIdentical(const Table &got, const Table &expected);

/// Values k / 128 times `scale`, which every type holds exactly if that is a power of two.
Table randomTable(std::mt19937 &random, int64_t rows, int64_t width, double scale = 1);
/// The same with the largest value in every half of a chunk, so that int8 inputs lose nothing.
Table exactInInt8(std::mt19937 &random, int64_t rows, int64_t width, double scale = 1);
std::vector<int> randomTokens(std::mt19937 &random, int count, int vocabulary);

/// A module with the checkpoints that it names.
struct Graph {
  IrModule module;
  std::vector<std::unique_ptr<Checkpoint>> checkpoints;
};

Graph twinGraph(const std::string &model, const std::string &drafterKind = "",
                const std::string &drafter = "");

/// Builds a graph by hand, and makes up each tensor as it is asked for.
class GraphMaker {
public:
  ir::Weight weight(std::string_view format, int64_t rows, int64_t columns, int64_t experts = 1);
  ir::Tensor parameter(int64_t count, float mean, float spread);
  Graph finish();

  IrModule module;
  ir::Builder builder{module, MainEntry};

private:
  std::array<Synthetic, 2> files; // A folder and a GGUF, as neither holds every format.
};

/// Where a sequence stands, as the engine would track it.
struct Sequence {
  int slot = 0;
  int position = 0;
  int pending = 0;

  std::vector<Row> rows(std::span<const int> tokens) const {
    return rowsOf(tokens, position, slot, pending);
  }
  /// After a decode step, of which the first `count` rows stand.
  void keep(int count) {
    position += count;
    pending = count;
  }
  void prefilled(int count) {
    position += count;
    pending = 0;
  }
};

struct RigOptions {
  Capacity capacity{.context = 256, .slots = 1};
  int prefillRows = 0; // 0 keeps the target's.
  bool fuse = true;
  bool fuseRouting = true;
  int cpuExpertLayers = 0;
  Device *device = &testDevice();
  int decodeRows = kernels::UsualSequenceRows;
  int multiprocessors = 0; // To tile for. 0 keeps the target's.
  std::map<std::string, Tiles> tuned;
};

/// The step with these rows, which the evaluator takes as they are.
Step stepOf(Rows rows);

class Rig {
public:
  explicit Rig(Graph graph, const RigOptions &options = {});

  /// Gives the logits, or nothing after prefill.
  Table run(Mode mode, Rows rows, std::string_view entry = MainEntry);
  Table run(Mode mode, const Step &step, std::string_view entry = MainEntry);
  /// In as many pieces as it takes.
  void prefill(Sequence &sequence, std::span<const int> tokens);
  /// One step, all of whose rows stand.
  Table decode(Sequence &sequence, std::span<const int> tokens);
  /// A step for each row of these inputs.
  Table decodeRowByRow(Sequence &sequence, const std::map<std::string, Table> &inputs);

  /// Also for the evaluator.
  void setInput(const std::string &name, const Table &values);
  Table output(const std::string &name, int64_t rows);
  void writeState(std::string_view name, int slot, std::span<const std::byte> bytes);
  /// As if earlier sequences had left NaN in all their state.
  void poison();

  Graph graph;
  Plan plan;
  Evaluator evaluator;
  std::unique_ptr<Executor> executor;
  std::vector<int> sampled; // By the last decode step.

private:
  Capacity capacity;
};

/// Fused, scheduled and printed, but not yet compiled.
Plan planOf(const Graph &graph, const CompileOptions &options,
            const std::map<std::string, Tiles> &tuned = {});

} // namespace mlxcel::reference
