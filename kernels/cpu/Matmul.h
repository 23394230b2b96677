// Matmul for any number of rows, in these phases:
//
//   prepare   Picks each row's experts, and evaluates and quantises its inputs, in `Runs` runs.
//   group     With routed terms: sorts the (row, choice) pairs by expert,
//   route     and multiplies, so that an expert is read once however many rows chose it.
//   project   Multiplies by the other terms and runs the epilogues.
//
// `Tile` places a row's record: `Floats[input]` and `Codes[input]`, negative for a form that no
// term reads, and `Products[part][term]` for routed terms. The experts' batches follow the records.
#pragma once

#include "kernels/common/Shapes.h"
#include "kernels/cpu/FloatPanels.h"
#include "kernels/cpu/QuantisedProduct.h"
#include "kernels/cpu/TopK.h"

namespace mlxcel::kernels::cpu {

/// `unrolled` for lambdas, which are cheaper to compile when they are inlined early.
#define MLXCEL_EACH(index) [&](auto index) __attribute__((always_inline))

template <class Shape, class Tile>
struct Matmul {
  using Routing = typename Shape::Routing;
  using Parts = typename Shape::Parts;
  static constexpr int Chosen = Routing::Count;

  static MLXCEL_INLINE void prepare(const Arguments &args, const Worker &worker) {
    auto *own = static_cast<float *>(worker.scratch);
    const Range items = worker.items(args.rowCount * Tile::Runs);
    for (int item = items.begin; item < items.end; ++item) {
      const int row = item / Tile::Runs, run = item % Tile::Runs;
      if (Tile::RunsAreChoices && !isChosen(args, item))
        continue;
      if constexpr (Routing::Input::Width > 0)
        topKOfRow<Routing>(args, row, own);
      unrolled<Shape::Inputs::Size>(MLXCEL_EACH(input) {
        using Hook = At<input.value, typename Shape::Inputs>;
        constexpr int Floats = Tile::Floats[input.value], Codes = Tile::Codes[input.value];
        constexpr int Run = Hook::Width / Tile::Runs;
        float *values = Floats < 0 ? own : rowField<Tile>(args, row, Floats) + run * Run;
        evaluate<Hook, Run>(args, row, run, values);
        if constexpr (Codes >= 0)
          quantise(values, Run / 32, rowField<Tile, InputChunk>(args, row, Codes) + run * Run / 32);
      });
    }
  }

  static MLXCEL_INLINE void group(const Arguments &args, const Worker &worker) {
    const int *ids = static_cast<const int *>(args.operand[Routing::IdsOperand]);
    auto *open = static_cast<int *>(worker.scratch); // Each expert's latest batch.
    ExpertBatch *batches = expertBatches(args);
    for (int pair = 0; pair < args.rowCount * Chosen; ++pair)
      if (isChosen(args, pair))
        open[ids[pair]] = -1;
    int count = 0;
    for (int pair = 0; pair < args.rowCount * Chosen; ++pair) {
      if (!isChosen(args, pair))
        continue;
      int &index = open[ids[pair]];
      if (index < 0 || batches[index].count == Tile::Batch) {
        index = count++;
        batches[index].expert = ids[pair];
        batches[index].count = 0;
      }
      batches[index].pairs[batches[index].count++] = pair;
    }
    batchCount(args) = count;
  }

  static MLXCEL_INLINE void route(const Arguments &args, const Worker &worker) {
    int tiles = 0;
    eachRoutedTerm([&]<class Term>(Term, int) { tiles += piecesOf(Term::Rows, TileRows); });
    const int batches = batchCount(args);
    const Range own = worker.items(batches * tiles);
    int first = 0;
    eachRoutedTerm([&]<class Term>(Term, int products) {
      const int count = batches * piecesOf(Term::Rows, TileRows);
      routeTerm<Term>(args, own.within(first, count), products);
      first += count;
    });
  }

  static MLXCEL_INLINE void project(const Arguments &args, const Worker &worker) {
    int tiles = 0;
    unrolled<Parts::Size>(MLXCEL_EACH(part) { tiles += TilesOf<part.value>; });
    const Range own = worker.items(piecesOf(args.rowCount, Tile::Batch) * tiles);
    // A batch of rows stays in cache while the weights stream past it.
    for (int batch = own.begin / tiles; batch * tiles < own.end; ++batch) {
      const int firstRow = batch * Tile::Batch;
      const Range rows{firstRow, least(firstRow + Tile::Batch, args.rowCount)};
      int first = batch * tiles;
      unrolled<Parts::Size>(MLXCEL_EACH(part) {
        projectPart<part.value>(args, rows, own.within(first, TilesOf<part.value>));
        first += TilesOf<part.value>;
      });
    }
  }

private:
  template <int P>
  static constexpr int TilesOf = piecesOf(At<P, Parts>::Epilogue::Width, TileRows);

  static MLXCEL_INLINE bool isChosen(const Arguments &args, int pair) {
    return !Routing::Partial ||
           static_cast<const int *>(args.operand[Routing::IdsOperand])[pair] >= 0;
  }

  static MLXCEL_INLINE int &batchCount(const Arguments &args) {
    return *rowField<Tile, int>(args, args.rowCount, 0);
  }

  static MLXCEL_INLINE ExpertBatch *expertBatches(const Arguments &args) {
    return rowField<Tile, ExpertBatch>(args, args.rowCount, CacheLine);
  }

  template <class Visitor>
  static MLXCEL_INLINE void eachRoutedTerm(Visitor visit) {
    unrolled<Parts::Size>(MLXCEL_EACH(part) {
      constexpr int P = part.value;
      using Terms = typename At<P, Parts>::Terms;
      unrolled<Terms::Size>(MLXCEL_EACH(term) {
        using Term = At<term.value, Terms>;
        constexpr int Products = Tile::Products[P][term.value];
        if constexpr (Term::Routing != Routed::No)
          visit(Term{}, Products);
      });
    });
  }

  /// Slice `slice` of a row's input, in the form that the term's weights take.
  template <class Term>
  static MLXCEL_INLINE const u8 *inputOf(const Arguments &args, int row, int slice) {
    constexpr bool AsFloats = Term::Format::MultipliesFloats;
    constexpr int Offset = AsFloats ? Tile::Floats[Term::Input] : Tile::Codes[Term::Input];
    constexpr int SliceBytes =
        AsFloats ? 4 * Term::Columns : Term::Columns / 32 * sizeof(InputChunk);
    return rowField<Tile, u8>(args, row, Offset + slice * SliceBytes);
  }

  template <class Term>
  static MLXCEL_INLINE const u8 *tileOf(const Arguments &args, int expert, int tile) {
    using Format = typename Term::Format;
    const Matrix &matrix = matrixOperand(args, Term::WeightOperand);
    const u8 *weights = matrix.data + expert * matrix.expertBytes;
    if constexpr (Format::IsFloat)
      return weights + u64(tile) * TileRows * Term::Columns * Format::Bytes;
    else
      return weights + tile * TileOf<Format>.tileBytes(Term::Columns);
  }

  /// Each tile prefetches the start of the next, so one that `opens` a stream asks for its own.
  template <class Term, int Prefetch = Tile::Prefetch>
  static MLXCEL_INLINE void multiply(const Arguments &args, int expert, int tile, bool opens,
                                     const u8 *const *inputs, int count, TileSums *sums) {
    using Format = typename Term::Format;
    const u8 *weights = tileOf<Term>(args, expert, tile);
    for (int offset = 0; opens && offset < Prefetch; offset += CacheLine)
      __builtin_prefetch(weights + offset);
    [[maybe_unused]] const int rows = least(TileRows, Term::Rows - tile * TileRows);
    if constexpr (!Format::IsFloat)
      multiplyQuantised<Format, Prefetch>(weights, Term::Columns / 32, inputs, count, sums);
    else if (!args.isPrefill || count < FewestPanelInputs)
      multiplyFloats<Format, Term::Columns, Prefetch>(weights, rows, inputs, count, sums);
    else
      multiplyPanels<Format, Term::Columns>(weights, rows, inputs, count, sums);
  }

  /// Items are a batch's tiles. A row's products lie side by side, by choice.
  template <class Term>
  MLXCEL_OUTLINED void routeTerm(const Arguments &args, Range items, int products) {
    constexpr int Tiles = piecesOf(Term::Rows, TileRows);
    const u8 *inputs[MaxBatch];
    TileSums sums[MaxBatch];
    for (int item = items.begin; item < items.end; ++item) {
      const ExpertBatch &batch = expertBatches(args)[item / Tiles];
      const int tile = item % Tiles;
      for (int r = 0; r < batch.count; ++r)
        inputs[r] = inputOf<Term>(args, batch.pairs[r] / Chosen,
                                  Term::Routing == Routed::Summed ? batch.pairs[r] % Chosen : 0);
      multiply<Term>(args, batch.expert, tile, tile == 0 || item == items.begin, inputs,
                     batch.count, sums);
      const int width =
          Term::Rows % TileRows ? least(TileRows, Term::Rows - tile * TileRows) : TileRows;
      for (int r = 0; r < batch.count; ++r) {
        float *results = rowField<Tile>(args, batch.pairs[r] / Chosen, products);
        __builtin_memcpy(results + batch.pairs[r] % Chosen * Term::Rows + tile * TileRows, sums + r,
                         4 * width);
      }
    }
  }

  template <class Term, int Products>
  static MLXCEL_INLINE void anchorsOf(const Arguments &args, Range rows, int tile, Range tiles,
                                      TileSums *sums) {
    const int count = rows.end - rows.begin;
    if constexpr (Term::Routing == Routed::No) {
      constexpr int HeadTiles = piecesOf(Term::Rows / Term::Heads, TileRows);
      const int head = Term::Heads > 1 ? tile / HeadTiles : 0;
      const u8 *inputs[MaxBatch];
      for (int r = 0; r < count; ++r)
        inputs[r] = inputOf<Term>(args, rows.begin + r, head);
      const bool opens = tile == tiles.begin;
      // What lies beyond the last tile is another thread's, and a whole window of it is too much.
      if constexpr (Tile::Prefetch >= FarPrefetch)
        if (tile + 1 == tiles.end)
          return multiply<Term, UsualPrefetch>(args, head, tile - head * HeadTiles, opens, inputs,
                                               count, sums);
      multiply<Term>(args, head, tile - head * HeadTiles, opens, inputs, count, sums);
    } else {
      for (int r = 0; r < count; ++r) {
        const float *products = rowField<Tile>(args, rows.begin + r, Products) + tile * TileRows;
        constexpr bool Summed = Term::Routing == Routed::Summed;
        const int first = (rows.begin + r) * Chosen;
        sums[r] = !Summed || isChosen(args, first) ? load<TileSums>(products) : TileSums{};
        for (int k = 1; k < (Summed ? Chosen : 1); ++k)
          if (isChosen(args, first + k))
            for (int v = 0; v < TileVectors; ++v)
              sums[r].vectors[v] += load(products + k * Term::Rows + v * Lanes);
      }
    }
  }

  /// Whether a tile of a part's results lies in a slice that no row has chosen an expert for.
  template <class Terms>
  static MLXCEL_INLINE bool isUnchosen(const Arguments &args, Range rows, int tile) {
    using First = At<0, Terms>;
    if constexpr (!Routing::Partial || First::Routing != Routed::Each || First::Rows % TileRows)
      return false;
    for (int row = rows.begin; row < rows.end; ++row)
      if (isChosen(args, row * Chosen + tile * TileRows / First::Rows))
        return false;
    return true;
  }

  template <int P>
  static MLXCEL_INLINE void projectPart(const Arguments &args, Range rows, Range tiles) {
    using Terms = typename At<P, Parts>::Terms;
    using Epilogue = typename At<P, Parts>::Epilogue;
    TileSums sums[Terms::Size][MaxBatch];
    for (int tile = tiles.begin; tile < tiles.end; ++tile) {
      if (isUnchosen<Terms>(args, rows, tile))
        continue;
      unrolled<Terms::Size>(MLXCEL_EACH(term) {
        anchorsOf<At<term.value, Terms>, Tile::Products[P][term.value]>(args, rows, tile, tiles,
                                                                        sums[term.value]);
      });

      for (int row = rows.begin; row < rows.end; ++row) {
        const auto *anchors = reinterpret_cast<const float *>(sums[0] + (row - rows.begin));
        finish<Epilogue, TileRows>(args, row, tile,
                                   Anchors<Terms::Size>{anchors, MaxBatch * TileRows});
      }
    }
  }
};

#undef MLXCEL_EACH

} // namespace mlxcel::kernels::cpu
