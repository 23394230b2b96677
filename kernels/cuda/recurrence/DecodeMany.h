// The recurrence for a step of several rows, with the very bits of DecodeOne.h. A block serves the
// same columns of several slots, so that many slots are under way before the wait. All its warps
// evaluate the hooks, unless they are `Staged`, and its two halves then take the slots in turn.
//
// Tile: Rows, Lanes a column, and Slots: a block has those that begin within that many rows. Their
// rows then lie within `Window`. If it `Parks`, it brings the states up to date before the wait and
// keeps them in shared memory. Otherwise they are on their way to L2 during the hooks.
//
// A tree's leaves are run as the state passes their parent, and leave it as it is. For another
// branch it starts again and replays the row's ancestors, whose values have given way to their
// deltas. Those are logged at the end.
#pragma once

#include "kernels/cuda/recurrence/StagedRows.h"

namespace mlxcel::kernels::recurrence {

template <typename Shape, typename Tile>
class DecodeMany {
  static constexpr int Halves = 2, Warps = Halves * StateThreads / 32;
  using State = Column<Shape, Tile::Lanes>;
  using Epilogue = typename Shape::Epilogue;
  using RowInputs = Inputs<Shape, State::PerBlock>;

  struct Shared {
    typename State::Run parked[Tile::Parks ? Tile::Slots : 1][State::Runs][StateThreads];
    RowInputs inputs[Tile::Window];
    float outputs[Tile::Window][State::PerBlock];
    Row rows[Tile::Rows];
    u32 sinks[32 * Warps];
  };
  static_assert(sizeof(Shared) <= Tile::SharedBytes);

public:
  static MLXCEL_INLINE void run(const Arguments &launched) {
    Shared &shared = *reinterpret_cast<Shared *>(sharedMemory());
    // Hooks read the row table after the wait, which empties L1.
    if (threadIdx.x < Tile::Rows)
      shared.rows[threadIdx.x] = launched.rows[threadIdx.x];
    __syncthreads();
    Arguments args = launched;
    args.rows = shared.rows;
    // Idle blocks leave at once, to make room for those with work.
    const int own = blockIdx.y * Tile::Slots + laneIndex();
    const bool begins =
        laneIndex() < Tile::Slots && own < Tile::Rows && slotIndex(args, own) == laneIndex();
    if (!__ballot_sync(AllLanes, begins) && blockIdx.y > 0)
      return;

    eachOwnSlot(args, [&](const Row &at, int, State &state) { state.prefetch(at, shared.sinks); });
    if constexpr (Tile::Parks)
      eachOwnSlot(args, [&](const Row &at, int row, State &state) {
        state.restore(at, storedPosition(at.first));
#pragma unroll
        for (int r = 0; r < State::Runs; ++r)
          parked(shared, row, r) = state.state.runs[r];
      });

    const State columns(args, 0, blockIdx.x);
    const int first = blockIdx.y * Tile::Slots;
    const int end = first + Tile::Window < Tile::Rows ? first + Tile::Window : Tile::Rows;
    takeInputs(args, columns, first, end, shared);

    // A thread finishes one column, in each of these rounds of the window's rows.
    constexpr int PerRound = 32 * Warps / State::PerBlock, Rounds = ceilDiv(Tile::Window, PerRound);
    const int inBlock = threadIdx.x % State::PerBlock, inHead = columns.firstColumn + inBlock;
    const int column = columns.head * Shape::ValueSize + inHead;
    typename Epilogue::Values results[Rounds];
    const auto eachResult = [&](auto &&body) {
#pragma unroll
      for (int round = 0; round < Rounds; ++round)
        if (const int row = first + round * PerRound + threadIdx.x / State::PerBlock;
            row < end && slotIndex(args, row) < Tile::Slots && inHead < Shape::ValueSize)
          body(row, results[round]);
    };
    eachResult([&](int row, auto &result) {
      Epilogue::prepare(args, row, column, result);
      Epilogue::load(args, row, column, result);
    });
    if constexpr (Tile::Staged)
      waitForCopies<0>();
    __syncthreads();

    eachOwnSlot(args, [&](const Row &at, int root, State &state) {
      if constexpr (Tile::Parks)
        unpark(shared, root, state);
      else
        state.restore(at, storedPosition(at.first));
      runSegment(args, shared, root, state);
    });
    __syncthreads();
    eachResult([&](int row, auto &result) {
      result.anchor[0] = shared.outputs[row - first][inBlock];
      Epilogue::store(args, row, column, result);
      const RowInputs &in = shared.inputs[row - first];
      State(args, args.rows[row].slot, blockIdx.x)
          .logColumn(placeOf(args.rows[row]), inBlock, in.key, in.gates[0], in.values[inBlock]);
    });
    waitForCopies<0>(); // To the sinks.
  }

private:
  static MLXCEL_INLINE u32 half() { return uniformWarpIndex() / (StateThreads / 32); }

  /// It waits for the predecessor.
  static MLXCEL_INLINE void takeInputs(const Arguments &args, const State &columns, int first,
                                       int end, Shared &shared) {
    if constexpr (Tile::Staged) {
      using Staged = StagedRows<Shape, Tile>;
      waitForPredecessor();
#pragma unroll 1
      for (u32 i = threadIdx.x; i < (end - first) * Staged::Pieces; i += 32 * Warps)
        if (const int index = i / Staged::Pieces; slotIndex(args, first + index) < Tile::Slots)
          Staged::fetch(args, first + index, i % Staged::Pieces, columns, shared.inputs[index]);
      commitCopies();
    } else {
      // The last warps come first, as the first have the most state to restore.
#pragma unroll 1
      for (int row = first + (Warps - 1 - warpIndex()) / InputParts; row < end;
           row += Warps / InputParts)
        if (slotIndex(args, row) < Tile::Slots)
          evaluateInputs<Shape>(args, warpIndex() % InputParts, row, columns,
                                shared.inputs[row - first]);
      waitForPredecessor();
    }
  }

  /// Below `Slots` if this block serves the row.
  static MLXCEL_INLINE u32 slotIndex(const Arguments &args, int row) {
    const Row &at = args.rows[row];
    return at.slot < 0 ? Tile::Slots : row - indexInSegment(at) - blockIdx.y * Tile::Slots;
  }

  static MLXCEL_INLINE auto &parked(Shared &shared, int firstRow, int run) {
    return shared.parked[firstRow - blockIdx.y * Tile::Slots][run][threadIdx.x % StateThreads];
  }

  static MLXCEL_INLINE void unpark(Shared &shared, int firstRow, State &state) {
#pragma unroll
    for (int r = 0; r < State::Runs; ++r)
      state.state.runs[r] = parked(shared, firstRow, r);
  }

  static MLXCEL_INLINE void replayAncestors(const Arguments &args, Shared &shared, int inWindow,
                                            State &state) {
    const int row = inWindow + blockIdx.y * Tile::Slots,
              root = row - indexInSegment(shared.rows[row]);
    if constexpr (Tile::Parks)
      unpark(shared, root, state);
    else
      state.state = State::atStart(args, shared.rows[root], blockIdx.x);
    __syncwarp();
    const u32 bypassed = shared.rows[row].bypassed;
#pragma unroll 1
    for (int earlier = root; earlier < row; ++earlier)
      if (!(bypassed >> (row - earlier - 1) & 1)) {
        const auto &in = shared.inputs[earlier - blockIdx.y * Tile::Slots];
        state.replay(State::read(in.key), in.gates[0], in.values[State::inBlock()]);
      }
  }

  static MLXCEL_INLINE void keep(Shared &shared, int inWindow, float output, float delta) {
    if (State::lane() == 0) {
      shared.outputs[inWindow][State::inBlock()] = output;
      shared.inputs[inWindow].values[State::inBlock()] = delta;
    }
  }

  static MLXCEL_INLINE void runRow(Shared &shared, int inWindow, State &state) {
    const RowInputs &in = shared.inputs[inWindow];
    const float delta =
        state.advance(State::read(in.key), in.values[State::inBlock()], in.gates[0], in.gates[1]);
    __syncwarp(); // Also keeps the query out of registers until the key has left them.
    keep(shared, inWindow, state.dot(State::read(in.query)), delta);
  }

  static MLXCEL_INLINE void runLeaf(Shared &shared, int inWindow, const State &state) {
    const RowInputs &in = shared.inputs[inWindow];
    const float delta =
        state.deltaOf(State::read(in.key), in.values[State::inBlock()], in.gates[0], in.gates[1]);
    // All is read anew after this, or the compiler would hold the key and a faded state too.
    __syncwarp();
    keep(shared, inWindow, state.dotAfter(in.query, in.key, in.gates[0], delta), delta);
  }

  /// A lane knows the parent of one of the segment's rows.
  static MLXCEL_INLINE void runSegment(const Arguments &args, Shared &shared, int root,
                                       State &state) {
    const int row = root + laneIndex(), inWindow = root - blockIdx.y * Tile::Slots;
    const bool isOwn = row < Tile::Rows && shared.rows[row].slot == shared.rows[root].slot;
    const int parent = isOwn ? laneIndex() - rowsBack(shared.rows[row], 1) : -1;
    const auto childrenOf = [&](int index) { return __ballot_sync(AllLanes, parent == index); };

    u32 waiting = 0; // Rows that have children, and whose parent has run.
#pragma unroll 1
    for (int index = 0;; waiting &= waiting - 1) {
      runRow(shared, inWindow + index, state);
#pragma unroll 1
      for (u32 children = childrenOf(index); children; children &= children - 1)
        if (const int child = math::lowestOne(children); childrenOf(child))
          waiting |= 1U << child;
        else
          runLeaf(shared, inWindow + child, state);
      if (!waiting)
        return;
      const bool follows = childrenOf(index) & waiting & -waiting;
      index = math::lowestOne(waiting);
      if (!follows)
        replayAncestors(args, shared, inWindow + index, state);
    }
  }

  /// Calls `body(row, its index, a zero state)` with the first row of each slot of this half.
  template <typename Body>
  static MLXCEL_INLINE void eachOwnSlot(const Arguments &args, Body &&body) {
#pragma unroll 1
    for (u32 index = half(); index < Tile::Slots; index += Halves) {
      const int row = blockIdx.y * Tile::Slots + index;
      if (row >= Tile::Rows || slotIndex(args, row) != index)
        continue;
      const Row at = args.rows[row];
      State state(args, at.slot, blockIdx.x);
      body(at, row, state);
    }
  }
};

} // namespace mlxcel::kernels::recurrence
