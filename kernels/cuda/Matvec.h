// The matmul skeleton for one row or a few, which fit a block's shared memory whole. Matmul.h gives
// the same bits for more.
//
// Grid x is cut among the parts. A block starts fetching its weights, waits for its predecessor,
// stages the inputs, multiplies, and runs the epilogue with a thread for each result. A block takes
// `Tile::Rows` rows; with experts that is one, and grid y counts them.
//
// A block that `FillsEarly` copies weights to its rings before the wait, so a small matrix is on
// chip when that ends. But a multiprocessor's loads return in order, and inputs wait behind copies
// that are still on their way. So any other block only asks L2 for its first weights before the
// wait, and fills its rings once the inputs' loads have started.
#pragma once

#include "kernels/cuda/TopK.h"
#include "kernels/cuda/matmul/Input.h"
#include "kernels/cuda/matmul/Stream.h"

namespace mlxcel::kernels::matmul {

template <typename Shape, typename Tile>
class Matvec {
public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    __shared__ __align__(16) int ids[Chosen + 1];
    if (Tile::RowGroups > 1 && args.rows[firstRow()].slot < 0)
      return waitForPredecessor();

    assume(threadIdx.x < Threads); // Which simplifies the hooks' indices.
    const int warp = uniformWarpIndex();
    const auto eachStream = [&](auto &&body) {
      ownPart([&](auto part) { ownTerm(args, ids, warp, part, body); });
    };
    const auto fillRings = [&] { eachStream([](auto &stream) { stream.start(); }); };
    if constexpr (Chooses) {
      route(args, warp, ids, fillRings);
    } else {
      readIds(args, ids);
      const Arguments &forInputs = withOwnIds(args, ids);
      const auto wait = [&] {
        finishPreparing();
        waitForPredecessor();
      };
      if constexpr (Tile::FillsEarly) {
        fillRings();
        takeInputs(forInputs, wait, [] {});
      } else {
        eachStream([](auto &stream) { stream.prefetch(); });
        takeInputs(forInputs, wait, fillRings);
      }
      __syncthreads();
    }
    ownPart([&](auto part) { multiply(args, ids, warp, part); });
  }

private:
  using Routing = typename Shape::Routing;
  static constexpr int Threads = Tile::InputThreads, Rows = Tile::Rows, Chosen = Routing::Count;
  static constexpr bool Chooses = Routing::Input::Width > 0;
  static constexpr bool HasCodes = At<0, typename Tile::Inputs>::CodesOffset >= 0,
                        HasFloats = At<0, typename Tile::Inputs>::FloatsOffset >= 0;

  template <int P>
  struct BlockPart {
    using Terms = typename At<P, typename Shape::Parts>::Terms;
    using Epilogue = typename At<P, typename Shape::Parts>::Epilogue;
    using Own = At<P, typename Tile::Parts>;
    template <int T>
    using Stream =
        WeightStream<At<T, Terms>, At<T, typename Own::Terms>,
                     InputOf<Shape, Tile, At<T, Terms>::Input>, Routing, Rows, Tile::RecordBytes>;

    // Even shares are constants, which spares arithmetic between the inputs and the products.
    // Float kernels would then need so few registers that a third block crowds some
    // multiprocessors.
    static constexpr u32 EvenShare =
        HasCodes && Own::Tiles % Own::Blocks == 0 ? Own::Tiles / Own::Blocks : 0;
    u32 block = blockIdx.x - Own::FirstBlock;
    u32 firstTile = EvenShare ? block * EvenShare : block * Own::Tiles / Own::Blocks;
    u32 tiles = EvenShare ? EvenShare : (block + 1) * Own::Tiles / Own::Blocks - firstTile;
  };

  template <typename Body>
  static MLXCEL_INLINE void ownPart(Body &&body) {
    unrolled<Shape::Parts::Size>([&](auto index) {
      using Part = BlockPart<decltype(index)::value>;
      if (Shape::Parts::Size == 1 || blockIdx.x - Part::Own::FirstBlock < Part::Own::Blocks)
        body(Part());
    });
  }

  template <typename Part, typename Body>
  static MLXCEL_INLINE void ownTerm(const Arguments &args, const int *ids, int warp, Part part,
                                    Body &&body) {
    unrolled<Part::Terms::Size>([&](auto index) {
      constexpr int T = decltype(index)::value;
      using Own = At<T, typename Part::Own::Terms>;
      if (const u32 own = warp - Own::FirstWarp; Part::Terms::Size == 1 || own < Own::Warps) {
        typename Part::template Stream<T> stream(args, ids, own, part.firstTile, part.tiles);
        body(stream);
      }
    });
  }

  /// The one that writes the inputs' results: the first to start, unless a router's blocks come
  /// first, which have the most to do.
  static MLXCEL_INLINE u32 storingBlock() { return HasCodes && HasFloats ? gridDim.x - 1 : 0; }

  static MLXCEL_INLINE Forms ownForms() {
    Forms forms{false, false};
    ownPart([&](auto part) {
      using Terms = typename decltype(part)::Terms;
      unrolled<Terms::Size>([&](auto index) {
        (At<decltype(index)::value, Terms>::Format::MultipliesFloats ? forms.floats : forms.codes) =
            true;
      });
    });
    return forms;
  }

  static MLXCEL_INLINE int firstRow() { return Tile::RowGroups > 1 ? blockIdx.y : 0; }

  using FirstTerm = At<0, typename BlockPart<0>::Terms>;
  using FirstInput = At<0, typename Shape::Inputs>;

  /// With a matrix for each head, a block needs little of the input, unless the hook needs it all.
  static constexpr bool readsFewSlices() {
    return Shape::Parts::Size == 1 && BlockPart<0>::Terms::Size == 1 && FirstTerm::Heads > 1 &&
           FirstInput::Reductions == 0 && !FirstInput::Stores;
  }

  /// Calls `wait`, and `afterLoads` when no load of an input is left to start.
  template <typename Wait, typename AfterLoads>
  static MLXCEL_INLINE void takeInputs(const Arguments &args, Wait &&wait,
                                       AfterLoads &&afterLoads) {
    if constexpr (!Tile::HoldsInputs || Rows > 1) {
      wait();
      if constexpr (Tile::HoldsInputs)
        fetchInputs(args);
      afterLoads();
    } else if constexpr (readsFewSlices()) {
      stageOwnSlices(args, wait, afterLoads);
    } else {
      stageInputs<Shape, Tile>(args, firstRow(), sharedMemory(), ownForms(),
                               blockIdx.x == storingBlock(), wait, afterLoads);
    }
  }

  template <typename Wait, typename AfterLoads>
  static MLXCEL_INLINE void stageOwnSlices(const Arguments &args, Wait &&wait,
                                           AfterLoads &&afterLoads) {
    using Own = typename BlockPart<0>::Own;
    constexpr u32 Heads = FirstTerm::Heads, HeadTiles = Own::Tiles / Heads;
    constexpr u32 Spanned = ceilDiv(ceilDiv(Own::Tiles, Own::Blocks) - 1, HeadTiles) + 1;
    constexpr u32 Slices = Spanned < Heads ? Spanned : Heads;
    const u32 head = BlockPart<0>().firstTile / HeadTiles;
    StagedInput<FirstInput, At<0, typename Tile::Inputs>, Threads, Slices * FirstTerm::Columns>
        input(args, firstRow(), sharedMemory(), {},
              (head < Heads - Slices ? head : Heads - Slices) * FirstTerm::Columns);
    wait();
    input.load(args);
    input.stage(args, false, afterLoads);
  }

  /// With several rows, every block would spend longer on the inputs than on its weights. So
  /// `stageApart` runs first. It does too for an input too wide to hold, which is read where it
  /// lies.
  static MLXCEL_INLINE u8 *stagedApart(const Arguments &args) {
    return scratchAt<u8>(args, firstRow() * Tile::RecordBytes);
  }

  /// Plain loads, since waiting for a copy would wait for all the weights before it.
  static MLXCEL_INLINE void fetchInputs(const Arguments &args) {
    const auto *from = reinterpret_cast<const uint4 *>(stagedApart(args));
#pragma unroll 6
    for (int piece = threadIdx.x; piece < Rows * Tile::RecordBytes / 16; piece += Threads)
      reinterpret_cast<uint4 *>(sharedMemory())[piece] = from[piece];
  }

  /// Of experts that an earlier kernel chose. See TopK for why these need no wait.
  static MLXCEL_INLINE void readIds(const Arguments &args, int *ids) {
    if constexpr (Chosen > 0) {
      if (threadIdx.x < Chosen)
        ids[threadIdx.x] =
            __ldcg(operand<int>(args, Routing::IdsOperand) + firstRow() * Chosen + threadIdx.x);
      __syncthreads();
    }
  }

  /// Lets one row's hooks read the ids from shared memory. What they look up by an id then takes
  /// one trip to memory after the wait, and not two.
  static MLXCEL_INLINE decltype(auto) withOwnIds(const Arguments &args, int *ids) {
    if constexpr (Chosen > 0 && Tile::RowGroups == 1) {
      Arguments own = args;
      own.operand[Routing::IdsOperand] = ids;
      return own;
    } else {
      return args;
    }
  }

  /// Takes the inputs, and meanwhile leaves the row's experts in `ids` and fills the rings. The
  /// last warp chooses, since it is the least likely to have input to stage.
  template <typename Fill>
  static MLXCEL_INLINE void route(const Arguments &args, int warp, int *ids, Fill &&fillRings) {
    const bool chooser = warp == Threads / 32 - 1;
    TopK<Routing> choice(args, firstRow());
    const auto choose = [&] {
      if (chooser)
        choice.choose(args, ids);
      __syncthreads();
      fillRings();
      if (chooser && blockIdx.x == 0)
        choice.store(args, ids);
    };
    takeInputs(args, [&] { waitForPredecessor(false); }, choose);
    __syncthreads();
    releaseSuccessor();
  }

  template <typename Part>
  static MLXCEL_INLINE void multiply(const Arguments &args, const int *ids, int warp, Part part) {
    using Epilogue = typename Part::Epilogue;
    constexpr u32 BlockColumns = ceilDiv(Part::Own::Tiles, Part::Own::Blocks) * TileRows;
    // Each chosen expert's results start on a new tile.
    constexpr u32 Run = Part::Own::RunColumns, PaddedRun = roundUp(Run, TileRows);

    typename Epilogue::Values values;
    u32 row, own, column;
    const auto load = [&](u32 index) {
      row = Rows > 1 ? index / BlockColumns : 0;
      own = index - row * BlockColumns;
      const u32 padded = part.firstTile * TileRows + own;
      column = padded / PaddedRun * Run + padded % PaddedRun;
      if (row >= Rows || own >= part.tiles * TileRows || padded % PaddedRun >= Run)
        return false;
      Epilogue::prepare(args, firstRow() + row, column, values);
      Epilogue::load(args, firstRow() + row, column, values);
      return true;
    };

    // The epilogue's first loads are in flight during the products.
    bool holds = load(threadIdx.x);
    ownTerm(args, ids, warp, part, [&](auto &stream) {
      stream.run(Tile::HoldsInputs ? sharedMemory() : stagedApart(args));
    });
    __syncthreads();
#pragma unroll 1
    for (u32 first = 0; first < Rows * BlockColumns; first += Threads) {
      if (first > 0)
        holds = load(first + threadIdx.x);
      if (!holds)
        continue;
      unrolled<Part::Terms::Size>([&](auto index) {
        constexpr int T = decltype(index)::value;
        values.anchor[T] = Part::template Stream<T>::result(row, own);
      });
      Epilogue::store(args, firstRow() + row, column, values);
    }
  }
};

} // namespace mlxcel::kernels::matmul
