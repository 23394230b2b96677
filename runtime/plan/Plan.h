// A compiled model for one target, as plain data.
#pragma once

#include "runtime/checkpoint/Format.h"
#include "runtime/plan/Target.h"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace mlxcel {

/// What the engine chooses at run time. The last two are limits: their memory is taken as needed.
struct Capacity {
  int context = 0; // The most positions of a sequence: a multiple of `kernels::CacheBlock`.
  int slots = 1;   // Sequences at once.
  int pages = 0;   // For all of them together.
  uint64_t snapshotBytes = 0; // For copies of slots.
};

/// What a plan's kernels were compiled to expect of the runtime. The runtime goes by these and not
/// by its own constants, so raising one leaves older plans working.
struct Contract {
  int argumentBytes = 0; // How much of `kernels::Arguments` they know.
  int weightLayout = 0;  // Numbers the way that the loader lays out weights.
  int sequenceRows = 0;  // The most rows of one sequence in a decode step.
  int sampledStride = 0; // Of `Arguments::sampled`.
  int mailboxWordsPerRow = 0;

  /// That of the kernels in this source tree.
  static Contract current();
};

/// Which of the checkpoints that a plan is loaded with. It indexes their list.
enum CheckpointRole : int { ModelCheckpoint, DrafterCheckpoint };

/// Which indices of one of a tensor's dimensions a rank holds.
struct Share {
  int64_t whole = 0; // How many there are. 0 if the rank holds them all.
  /// The first of each run, and its end.
  std::vector<int64_t> bounds;

  explicit operator bool() const { return whole > 0; }
  /// Whether its runs are in order, lie within the whole, and hold so many.
  bool isValidFor(int64_t count) const;
  /// Those that the rank holds, in order. Without a share they are 0 to `count`.
  std::vector<int64_t> indices(int64_t count) const;
};

/// Rows [firstRow, firstRow + rows) of a checkpoint's tensor, or of each of its experts.
struct TensorSlice {
  int checkpoint = ModelCheckpoint;
  std::string tensor;
  Format format;
  int64_t experts = 1;
  int64_t firstRow = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// Then it is `columns` of the tensor's rows, copied into `format` as they are loaded.
  bool transposed = false;
  /// With one of these, the size above counts only what this rank holds.
  Share expertShare, rowShare, columnShare;

  /// What all the ranks hold together.
  TensorSlice whole() const;
};

/// How a state's memory is divided.
struct StateLayout {
  enum class Kind {
    Paged,   // `bytes` for each page of a pool that all sequences share.
    Ring,    // `bytes` a slot, which hold its last positions.
    PerSlot, // `bytes` a slot, which describe one moment.
    Flat,    // `bytes` for each block of a slot's context, side by side.
  };
  Kind kind = Kind::PerSlot;
  Format format; // Of a cache's values.
  uint64_t bytes = 0;

  /// What a slot of this many positions takes, its pages apart.
  uint64_t slotBytes(int positions) const;
};

struct Buffer {
  enum class Kind {
    Weight,    // `slice`, in the layout of the target that reads it.
    Parameter, // The whole of `slice.tensor`, as float32.
    Constant,  // `values`.
    State,     // What sequences keep, as `state` says.
    Exchange,  // An entry's input or output: rows of `rowBytes`. It keeps its contents.
    Arena,     // Activations.
    Snapshots, // Copies of slots, which no kernel reads.
    // These two are the expert cache: see Placement.h.
    CachedExperts, // As many of `slice`'s experts as `bytes` hold, laid out as a weight.
    ExpertTable,   // An int for each of a layer's experts: its place among those, or -1.
  };
  /// What the engine looks after itself. The rest is the model's.
  enum class Role {
    Model,
    SamplerSettings, // `kernels::SamplerSettings`
    Tokens,          // A token a position, for penalties.
    PageTable,       // `Arguments::pages`
    LongPieces,      // The arena of a program with its `ownScratch`.
  };
  Kind kind = Kind::Arena;
  std::string name;
  TensorSlice slice;
  std::vector<float> values;
  bool multiplied = false; // A weight that is not only looked up.
  bool onHost = false;     // In a GPU's plan: the CPU's kernels use it.
  uint64_t bytes = 0;      // Of all but state and snapshots.
  uint64_t rowBytes = 0;
  StateLayout state;
  Role role = Role::Model;

  bool isPaged() const { return kind == Kind::State && state.kind == StateLayout::Kind::Paged; }
  /// Whether it has memory only as far as `Executor::commit` was asked for.
  bool growsOnDemand() const {
    return isPaged() || kind == Kind::Snapshots || role == Role::LongPieces;
  }
  uint64_t totalBytes(Capacity capacity) const;
};

// What the IR calls the buffers and the entry that every model has.
constexpr const char *LogitsBuffer = "logits";
constexpr const char *SamplerSettingsBuffer = "sampler";
constexpr const char *SamplerTokensBuffer = "tokens";
constexpr const char *MainEntry = "forward";
// The properties of a plan that is one of several ranks'.
constexpr const char *RankProperty = "rank", *RanksProperty = "ranks";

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
  int resultOperand = -1; // Likewise.
  int addendOperand = -1; // If any, it lies as the result does, and is added to it.
  int inputOperand = -1;  // As for the weight.
  uint64_t weightOffset = 0, inputOffset = 0, resultOffset = 0;
  int64_t rows = 0, columns = 0;
  int64_t weightPitch = 0, inputPitch = 0, resultPitch = 0;
};

/// One function or one library call.
struct Phase {
  int function = -1;
  std::optional<Gemm> gemm;
};

/// How a kernel's cost grows with a step's rows, for its floor in a profile. All 0 in older plans.
struct Work {
  // These are parts of `Kernel::bytes`. The rest of those is read once, whatever the rows.
  uint64_t rowBytes = 0;      // Each row has its own: of a table, or of a cache.
  uint64_t sequenceBytes = 0; // Each sequence has its own state.
  uint64_t expertBytes = 0;   // Of the experts that one row chooses,
  double expertShare = 0;     // which are this share of them all.

  // One row's multiply-adds. Those of hooks are too few to count.
  uint64_t floatProducts = 0, integerProducts = 0;
  uint64_t productsPerPosition = 0; // More float ones for each position that it attends to.
};

/// A `dec.kernel`, scheduled for one mode. Its phases run in order, on the same arguments.
struct Kernel {
  std::string name;     // As in the IR.
  std::string kind;     // For reports: matvec, attention, recurrence, map, gather, top_k, ...
  std::string category; // For profiles: projections, experts, head, attention, recurrence, ...
  std::string key;      // A digest of its anchors, under which tuning keeps its tiles.
  Tiles tiles;
  std::vector<Tiles> candidates; // What tuning may try. Only while compiling.
  std::vector<Phase> phases;
  int mainPhase = 0; // The one that moves its bytes. The others prepare or finish.
  bool onHost = false;
  uint64_t bytes = 0;            // Weights and state that one row reads and writes at position 0.
  uint64_t bytesPerPosition = 0; // More for each position that it attends to,
  int64_t window = 0;            // up to this many if not 0.
  /// How often a GPU loads a dense weight, at the most rows: once for each group of rows, which run
  /// side by side so that L2 may serve all but the first; or twice where it is expanded.
  int weightReads = 1;
  Work work;
};

struct Operand {
  int buffer = 0;
  uint64_t offset = 0;
  /// Of activations, whose offset is then a multiple of the program's rows.
  uint64_t rowBytes = 0;
  bool isInPieces = false; // Whether prefill computes them too.
};

struct Launch {
  /// Only the kernel.
  struct Run {};
  /// The kernel gives its operands to the CPU, in pairs: from, to. See Placement.h.
  struct Send {};
  /// The kernel takes the CPU's results, in the same way.
  struct Receive {};
  /// Experts are copied to the GPU, and the kernel lays them out anew. Its operands are the host's
  /// weight, at the offset that the first would have if they were adjacent; where the runtime
  /// copies them to; and where they go.
  struct Fetch {
    int64_t experts = 0;
  };
  /// Every rank's rows of an operand are first gathered in the scratch, one rank after another.
  struct Collect {
    int operand = 0;
    int64_t width = 0;
  };
  using Action = std::variant<Run, Send, Receive, Fetch, Collect>;

  int kernel = 0;
  std::vector<Operand> operands;
  Action action;
  /// Whether a GPU may start it while the launch before it still runs.
  bool overlapsPredecessor = true;
  int number = 0;    // Among its entry's launches.
  std::string scope; // Of the last ops in it, such as "layers.3.mlp". Only in decode programs.

  template <typename Wanted>
  bool is() const {
    return std::holds_alternative<Wanted>(action);
  }
};

/// A function of the IR. Entries share weights and state, and pass rows through their ports.
struct Entry {
  enum class Kind {
    Generate, // The model itself.
    Draft,    // These three are a drafter's: see Drafting.h.
    DraftContext,
    CutDraft,
    Settle, // These two have only a program, and no IR: see Round.h.
    Steer,
    Encode, // These two are a tower's: see Vision.h.
    Pool,
    Admit, // Only a program, for the expert cache: see Placement.h.
  };
  struct Port {
    enum class Role { Other, Logits, Hidden, DraftInput, DraftOutput, DraftProposals };
    Role role = Role::Other;
    int buffer = 0; // An exchange buffer.
  };
  Kind kind = Kind::Generate;
  std::vector<Port> inputs, outputs;

  /// The buffer of that input or output. -1 when there is none.
  int port(Port::Role role) const;
};

enum class Mode {
  Decode,  // Exactly `rows` rows, padding included. Gives logits, samples and advances.
  Prefill, // Up to `rows` rows of one sequence. Updates state and outputs, but gives no logits.
  Score,   // The same with logits.
  Move,    // Up to `rows` rows of any sequences. Only moves data.
};

/// An entry in one mode, for some number of rows.
struct Program {
  Entry::Kind entry = Entry::Kind::Generate;
  Mode mode = Mode::Decode;
  int rows = 1;
  std::vector<Launch> launches;
  /// Whether a piece may share its pass with a decode step: see JointProgram.h.
  bool joinsSteps = false;
  /// In place of the plan's. It lies behind the program's activations, in a buffer that gets its
  /// memory only once the program is to run.
  std::optional<Operand> ownScratch;
};

struct Plan {
  Target target;
  Contract contract = Contract::current();
  std::vector<Buffer> buffers;
  std::vector<Module> modules;
  std::vector<Function> functions;
  std::vector<Kernel> kernels;
  std::vector<Entry> entries;
  std::vector<Program> programs;
  uint64_t scratchBytes = 0;

  /// What the model file says of itself: "vocabulary", "context" and a drafter's settings.
  std::map<std::string, int64_t> properties;
  /// How far fixed-size state can go back without a snapshot. Recurrent state and conv history go
  /// back only within the last decode step, which `rewindsOneStepOnly` says.
  bool rewindsOneStepOnly = false;
  int ringSlack = 0; // Positions behind the furthest one written. 0 when there is no ring.
  /// A prompt's last tokens go through the decode step, in one segment, if they are at most so
  /// many. Some decode program holds them.
  int tailRows = 1;

  /// How many GPUs run the model together, each by a plan of its own.
  int ranks() const;
  /// The program of this entry and mode with the fewest rows that holds `rows`, if any.
  const Program *find(Entry::Kind entry, Mode mode, int rows = 1) const;
  /// The most rows that any such program holds.
  int mostRows(Entry::Kind entry, Mode mode) const;
  /// The longest piece of a prompt that needs no more memory than the plan has at its start.
  int usualPieceRows() const;
  /// Gives up longer pieces than that, and with them their claim on memory.
  void dropLongPieces();
  /// `WholePictureRowsProperty`, or 0.
  int wholePictureRows() const;
  /// An `Error` when there is none.
  const Entry &entry(Entry::Kind kind) const;

  // Each gives -1 when there is none.
  int findBuffer(std::string_view name) const;
  int findBuffer(Buffer::Role role) const;
  int findBuffer(Buffer::Kind kind) const;

  /// One page of all the paged state.
  uint64_t pageBytes() const;
  /// A copy of the model's state in a slot of this many positions.
  uint64_t snapshotBytes(int positions) const;

  /// Adds the page table and the room for snapshots, which no IR names.
  void addEngineBuffers();
};

} // namespace mlxcel
