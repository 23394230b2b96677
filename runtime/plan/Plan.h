// A compiled model for one target, as plain data.
#pragma once

#include "runtime/checkpoint/Format.h"
#include "runtime/plan/Target.h"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mlxcel {

/// What the engine chooses at run time.
struct Capacity {
  int context = 0; // Positions a slot: a multiple of `kernels::CacheBlock`.
  int slots = 1;
};

/// Rows [firstRow, firstRow + rows) of a checkpoint's tensor, or of each of its experts.
struct TensorSlice {
  int checkpoint = 0; // 0 is the model's, 1 its drafter's.
  std::string tensor;
  Format format;
  int64_t experts = 1;
  int64_t firstRow = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

struct Buffer {
  enum class Kind {
    Weight,    // `slice`, in the layout of the target that reads it.
    Parameter, // The whole of `slice.tensor`, as float32.
    Constant,  // `values`.
    State,     // One run of bytes a slot.
    Exchange,  // An entry's named input or output: rows of `rowBytes`. It keeps its contents.
    Arena,     // Activations.
  };

  Kind kind = Kind::Arena;
  std::string name;
  TensorSlice slice;
  std::vector<float> values;
  bool multiplied = false; // A weight that is not only looked up.
  bool onHost = false;     // In a GPU's plan: the CPU's kernels use it.

  /// For state, a slot's. State has either `bytes` or `bytesPerBlock`. The former (rings, recurrent
  /// state) describes one moment, so going far back needs a snapshot. The latter is by position:
  /// any prefix of it stays valid.
  uint64_t bytes = 0;
  uint64_t bytesPerBlock = 0; // For each `kernels::CacheBlock` positions.
  uint64_t rowBytes = 0;

  uint64_t slotBytes(int context) const;
  uint64_t totalBytes(Capacity capacity) const;
};

/// Buffers with a meaning to the engine.
constexpr const char *LogitsBuffer = "logits";           // Exchange. Every entry's own logits.
constexpr const char *SamplerSettingsBuffer = "sampler"; // State: `kernels::SamplerSettings`.
constexpr const char *SamplerTokensBuffer = "tokens";    // State: a token a position.
constexpr const char *MainEntry = "forward";

using Tiles = std::map<std::string, int64_t>;

/// One source file and what it compiles to.
struct Module {
  std::string name;
  bool onHost = false; // In a GPU's plan: built for the CPU.
  std::string source;  // Only while compiling.
  std::string binary;  // The path of a cubin or a shared object.
};

/// `base * ceil(rowCount * multiplier / divisor) + extra`, or `base` when `divisor` is 0.
struct Extent {
  int64_t base = 1;
  int64_t divisor = 0;
  int64_t multiplier = 1;
  int64_t extra = 0;

  int64_t at(int64_t rowCount) const {
    return divisor ? base * ((rowCount * multiplier + divisor - 1) / divisor) + extra : base;
  }
};

/// A function of a module, and how to launch it.
struct Function {
  std::string name;
  int module = 0;
  std::array<Extent, 3> grid; // On the CPU, grid[0] counts the tasks.
  int threads = 0;            // A block's.
  int sharedBytes = 0;        // Dynamic. On the CPU, each worker's own scratch.
  int registers = 0;          // These three are filled in once it is compiled.
  int spillBytes = 0;
  int staticSharedBytes = 0;
};

/// cuBLASLt: float32 result[rowCount][rows] = bf16 input[rowCount][columns] * bf16 weight^T.
/// Offsets are in bytes into the scratch; pitches are in values.
struct Gemm {
  int weightOperand = -1; // With an operand, `weightOffset` is into that.
  uint64_t weightOffset = 0, inputOffset = 0, resultOffset = 0;
  int64_t rows = 0, columns = 0;
  int64_t weightPitch = 0, inputPitch = 0, resultPitch = 0;
};

/// One function or one library call.
struct Phase {
  int function = -1;
  std::optional<Gemm> gemm;
};

/// A `dec.kernel`, scheduled for one mode. Its phases run in order, on the same arguments.
struct Kernel {
  std::string name;     // As in the IR.
  std::string kind;     // The skeleton: matvec, attention, recurrence, map, gather, top_k, sample.
  std::string category; // For profiles: projections, experts, head, attention, recurrence, ...
  std::string key;      // A digest of its IR, under which tuning keeps its tiles.
  Tiles tiles;
  std::vector<Tiles> candidates; // What tuning may try. Only while compiling.
  std::vector<Phase> phases;
  bool onHost = false;
  uint64_t bytes = 0;            // Weights and state that one row reads and writes at position 0.
  uint64_t bytesPerPosition = 0; // More for each position that it attends to,
  int64_t window = 0;            // up to this many if not 0.
};

struct Operand {
  int buffer = 0;
  uint64_t offset = 0;
};

struct Launch {
  int kernel = 0;
  std::vector<Operand> operands;
};

enum class Mode {
  Decode,  // Exactly `rows` rows, padding included. Gives logits, samples and advances.
  Prefill, // Up to `rows` rows of one slot. Updates state and outputs, but gives no logits.
  Score,   // The same with logits.
};

struct Program {
  std::string entry;
  Mode mode = Mode::Decode;
  int rows = 1;
  std::vector<Launch> launches;
};

struct Plan {
  Target target;
  std::vector<Buffer> buffers;
  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<Kernel> kernels;
  std::vector<Program> programs;
  uint64_t scratchBytes = 0;

  /// What the model file says of itself: "vocabulary", "context" and a drafter's settings.
  std::map<std::string, int64_t> properties;
  /// How far fixed-size state can go back without a snapshot. Recurrent state and conv history go
  /// back only within the last decode step, which `rewindsOneStepOnly` says.
  bool rewindsOneStepOnly = false;
  int ringSlack = 0; // Positions behind the furthest one written. 0 when there is no ring.

  /// The program of this entry and mode with the fewest rows that holds `rows`, if any.
  const Program *find(std::string_view entry, Mode mode, int rows = 1) const;
  /// -1 when there is none.
  int findBuffer(std::string_view name) const;
};

} // namespace mlxcel
