// A kernel's fused IR as types. Generated source defines `Shape` as one of these, and a skeleton
// takes it with its tile. Activations are float32 and row-major. `...Operand` indexes
// `Arguments::operand`.
#pragma once

#include "kernels/common/Hook.h"

namespace mlxcel::kernels {

/// Stands for a hook that the op does not have.
struct Absent {
  static constexpr int Width = 0;
};

template <typename... Types>
struct List {
  static constexpr int Size = sizeof...(Types);
};

template <int I, typename Types>
struct Element;
template <typename First, typename... Rest>
struct Element<0, List<First, Rest...>> {
  using Type = First;
};
template <int I, typename First, typename... Rest>
struct Element<I, List<First, Rest...>> : Element<I - 1, List<Rest...>> {};
template <int I, typename Types>
using At = typename Element<I, Types>::Type;

/// Runs a hook's `store`.
template <typename BodyHook>
struct MapShape {
  using Body = BodyHook;
};

/// Each row's token picks a row of the table, which is the epilogue's `anchor[0]`. With
/// int ids[rows][Count], those pick, and the table's rows lie side by side.
template <typename TableFormat, int TableOperand_, int Rows_, typename EpilogueHook,
          int IdsOperand_ = -1, int Count_ = 1>
struct GatherShape {
  using Format = TableFormat;
  using Epilogue = EpilogueHook;
  static constexpr int TableOperand = TableOperand_, Rows = Rows_, IdsOperand = IdsOperand_,
                       Count = Count_, Columns = Epilogue::Width / Count;

  static MLXCEL_INLINE int id(const Arguments &args, int row, int index) {
    if constexpr (IdsOperand < 0)
      return args.rows[row].token;
    else
      return operand<int>(args, IdsOperand)[row * Count + index];
  }
};

/// As `dec.hash_gather`. The heads' rows, side by side, are the epilogue's `anchor[0]`.
template <typename InputHook, typename EpilogueHook, int TableOperand_, int Rows_, int Heads_,
          int MultipliersOperand_, int SizesOperand_, int OffsetsOperand_>
struct HashGatherShape {
  using Input = InputHook;
  using Epilogue = EpilogueHook;
  static constexpr int TableOperand = TableOperand_, Rows = Rows_, Heads = Heads_,
                       MultipliersOperand = MultipliersOperand_, SizesOperand = SizesOperand_,
                       OffsetsOperand = OffsetsOperand_;
};

/// The `Count` largest columns, largest first and the lower index on a tie. Whatever the input
/// holds, the ids are in range. Writes int ids[rows][Count] and float values[rows][Count]; with
/// `Softmax` the values are a softmax over the chosen.
template <typename InputHook, int Count_, bool Softmax_, int IdsOperand_, int ValuesOperand_>
struct TopKShape {
  using Input = InputHook; // A reduction spans its whole width.
  static constexpr int Count = Count_, IdsOperand = IdsOperand_, ValuesOperand = ValuesOperand_;
  static constexpr bool Softmax = Softmax_, Partial = false;
};

/// As `dec.find_cached`. All but the table are int [rows][Count].
template <int Count_, int IdsOperand_, int TableOperand_, int PlacesOperand_, int MissedOperand_>
struct FindCachedShape {
  static constexpr int Count = Count_, IdsOperand = IdsOperand_, TableOperand = TableOperand_,
                       PlacesOperand = PlacesOperand_, MissedOperand = MissedOperand_;
};

/// As `dec.collect`. The runtime has left the inputs in the scratch, as [rank][row][Width].
template <typename EpilogueHook, int Width_, int Ranks_, bool Summed_>
struct CollectShape {
  using Epilogue = EpilogueHook;
  static constexpr int Width = Width_, Ranks = Ranks_;
  static constexpr bool Summed = Summed_;
};

/// Routing that an earlier kernel computed. If it is `Partial`, a negative id chooses nothing.
template <int Count_, int IdsOperand_, bool Partial_ = false>
struct StoredRouting {
  using Input = Absent;
  static constexpr int Count = Count_, IdsOperand = IdsOperand_;
  static constexpr bool Partial = Partial_;
};
using NoRouting = StoredRouting<0, -1>;

enum class Routed {
  No,     // [Columns] -> [Rows]
  Each,   // [Columns] -> [Count * Rows]: the input through each chosen expert
  Summed, // [Count * Columns] -> [Rows]: slice k through chosen expert k, summed in that order
};

/// One matrix, or one for each expert, applied to input hook `Input`. The rows of one that is not
/// routed may be `Heads` equal runs, of which run k takes slice k of an input of Heads * Columns.
template <typename WeightFormat, int WeightOperand_, int Experts_, int Rows_, int Columns_,
          int Input_, Routed Routing_, int Heads_>
struct Term {
  using Format = WeightFormat;
  static constexpr int WeightOperand = WeightOperand_, Experts = Experts_, Rows = Rows_,
                       Columns = Columns_, Input = Input_, Heads = Heads_;
  static constexpr Routed Routing = Routing_;
};

/// Terms of one result width. Term t is the epilogue's `anchor[t]`.
template <typename EpilogueHook, typename... TermTypes>
struct Part {
  using Epilogue = EpilogueHook;
  using Terms = List<TermTypes...>;
};

/// An input's reductions span its whole width, or a power of two from 4 to 128. `Routing` is a
/// `StoredRouting`, or a `TopKShape` that this kernel computes and also stores.
template <typename InputHooks, typename RoutingShape, typename... PartTypes>
struct MatmulShape {
  using Inputs = InputHooks;
  using Routing = RoutingShape;
  using Parts = List<PartTypes...>;
};

/// As `dec.top_runs`. Writes int ids[rows][Count]. A hook's reductions span one head. The keys are
/// a pool of pages, each of which is float16 [run][column].
template <typename QueryHook, typename KeyHook, int KeysOperand, int IdsOperand_, int Count_,
          int Span_>
struct TopRunsShape {
  using Query = QueryHook;
  using Key = KeyHook;
  static constexpr int IdsOperand = IdsOperand_, Count = Count_, Span = Span_;
  static constexpr int Size = Key::Width, Heads = Query::Width / Size;

  static MLXCEL_INLINE bool completesRun(u32 position) { return position % Span == Span - 1; }

  static MLXCEL_INLINE u16 *keyOf(const Arguments &args, int slot, u32 run) {
    constexpr u32 PerPage = CacheBlock / Span;
    const u64 page = args.pages[slot * (u32(args.context) / CacheBlock) + run / PerPage];
    return operand<u16>(args, KeysOperand) + (page * PerPage + run % PerPage) * Size;
  }
};

/// The positions that a row of sparse attention sees: its `Count` runs, and the rest after the last
/// whole run. Skeletons number them afresh from 0. With a `Count` of 0 it sees them all.
template <int IdsOperand, int Count_, int Span_>
struct RunsShape {
  static constexpr int Count = Count_, Span = Span_;

  /// How many of those below `end`.
  static MLXCEL_INLINE int seen(int end) {
    return Count > 0 && end / Span > Count ? Count * Span + end % Span : end;
  }

  /// The first position of the `index`th. Whatever the ids hold, it is in range.
  static MLXCEL_INLINE u32 start(const Arguments &args, int row, u32 index) {
    const u32 whole = u32(args.rows[row].end) / Span;
    if (whole <= Count)
      return index * Span;
    const u32 id = index < Count ? operand<u32>(args, IdsOperand)[i64(row) * Count + index] : whole;
    return (index < Count && id >= whole ? 0 : id) * Span;
  }
};

/// What a model varies between attention's products and its weights: a score hook, a mask hook, and
/// float sinks[Heads], each of which may be missing. With none, no code is added to a skeleton.
template <typename Score, typename Mask, int SinksOperand>
struct SoftmaxShape {
  static constexpr bool HasHooks = Score::Width > 0 || Mask::Width > 0;

  /// What the softmax takes for the product of a query and a key, by their positions. Minus
  /// infinity hides the key.
  static MLXCEL_INLINE float logit(const Arguments &args, int head, int query, int key,
                                   float product) {
    if constexpr (Score::Width > 0)
      product = Score::value(args, head, query, key, product);
    if constexpr (Mask::Width > 0)
      product = Mask::value(args, head, query, key) ? product : -math::infinity();
    return product;
  }

  /// What a head's weighted values are multiplied by, once all its splits are merged. `total` is
  /// the sum of exp(logit - greatest). The sink joins it here, and so only once.
  static MLXCEL_INLINE float normaliser(const Arguments &args, int head, float greatest,
                                        float total) {
    if constexpr (SinksOperand >= 0)
      total += math::exp(operand<float>(args, SinksOperand)[head] - greatest);
    // With every key hidden, the result is zero.
    return HasHooks && total == 0 ? 0.0F : math::divide(1.0F, total);
  }
};

/// Appends every row's key and value at its place, then attends to positions
/// [max(0, end - Window), end), or to all below `end` when Window is 0. Query head h reads KV head
/// h / (Heads / KvHeads). With no key and value it only reads, and with no query it only appends.
/// A cache of one side is latent: there is no value hook, and the keys are the values.
/// A hook's reductions span one head. A mask hides some of those positions, which are still read.
///
/// The cache is blocks of `cacheBlockBytes`, whose inner order is the target's own. A step's own
/// keys and values are rounded as stored ones are, so no result depends on how rows are cut into
/// steps. Without a window it is a pool, in which `Arguments::pages` finds a sequence's blocks.
/// With one, a slot has `RingBlocks`, and position p lies at p % (RingBlocks * CacheBlock). Entries
/// that were never written may hold anything, NaN included.
template <typename QueryHook, typename KeyHook, typename ValueHook, typename EpilogueHook,
          int CacheOperand_, int CacheBits_, int Sides_, int Heads_, int KvHeads_, int HeadSize_,
          int Window_, int RingBlocks_, typename Softmax_, typename Runs_>
struct AttentionShape {
  using Query = QueryHook; // Already scaled.
  using Key = KeyHook;
  using Value = ValueHook;
  using Epilogue = EpilogueHook;
  using Softmax = Softmax_;
  using Runs = Runs_;
  static constexpr int CacheOperand = CacheOperand_, CacheBits = CacheBits_, Sides = Sides_,
                       Heads = Heads_, KvHeads = KvHeads_, HeadSize = HeadSize_, Window = Window_,
                       RingBlocks = RingBlocks_;
  static constexpr bool IsSparse = Runs::Count > 0;
  /// Whether keys and queries go through the transform of CacheCodes.h.
  static constexpr bool MixesKeys = CacheBits < 16 && Sides == 2;
};

/// For each value head, with S of [KeySize, ValueSize]:
///   S *= decay;  d = Rate ? rate * (v - k.S) : v;  S += k (x) d;  result = q.S
/// Decay and Rate have one column a head. Query and Key may reduce over one head; the others do
/// not reduce.
///
/// The state commits late, so that a step can be undone. A slot's S stands at position
/// `first - pending`, and is zero when that is 0. Decode replays the `pending` logged (k, decay,
/// d), stores S, then runs its own rows in registers and logs them at place % LogRing.
/// Replaying gives the very bits that running did. Prefill replays, runs its rows and stores S
/// after them. A target may keep S further back, and make up for that from its log.
///
/// A slot holds `StateFloats` of S then `LogFloats` of log, each in the target's own order.
template <typename QueryHook, typename KeyHook, typename ValueHook, typename DecayHook,
          typename RateHook, typename EpilogueHook, int StateOperand_, int KeyHeads_, int Heads_,
          int KeySize_, int ValueSize_, bool Tiled, int LogRing_>
struct RecurrenceShape {
  using Query = QueryHook;
  using Key = KeyHook;
  using Value = ValueHook;
  using Decay = DecayHook;
  using Rate = RateHook;
  using Epilogue = EpilogueHook;
  static constexpr int StateOperand = StateOperand_, KeyHeads = KeyHeads_, Heads = Heads_,
                       KeySize = KeySize_, ValueSize = ValueSize_, LogRing = LogRing_;
  static constexpr u64 StateFloats = recurrentFloats(Heads, KeySize, ValueSize);
  static constexpr u64 LogFloats = logFloats(LogRing, Heads, KeySize, ValueSize);

  static MLXCEL_INLINE int keyHead(int head) {
    return Tiled ? head % KeyHeads : head / (Heads / KeyHeads);
  }
  /// The `index`th of those that share a key head.
  static MLXCEL_INLINE int head(int keyHead, int index) {
    return Tiled ? index * KeyHeads + keyHead : keyHead * (Heads / KeyHeads) + index;
  }
};

/// As `dec.extend_head`. Beyond the cut, `Workers` take runs of `Run` tokens in turn, since the
/// tokens that a text has are far from evenly spread.
template <typename TableFormat, int TableOperand_, int Rows_, int Columns_, int Cut_,
          int InputOperand_, int LogitsOperand_, int TokensOperand, int ResultOperand_>
struct ExtendHeadShape {
  using Format = TableFormat;
  static constexpr int TableOperand = TableOperand_, Rows = Rows_, Columns = Columns_, Cut = Cut_,
                       InputOperand = InputOperand_, LogitsOperand = LogitsOperand_,
                       ResultOperand = ResultOperand_, Run = 32;

  /// Calls `body(token)` for each recent token of a row that is this worker's, repeats included.
  /// `threads` share the positions.
  template <int Workers, typename Body>
  static MLXCEL_INLINE void eachRecentToken(const Arguments &args, int row, u32 worker, int thread,
                                            int threads, Body &&body) {
    const int *tokens = operand<int>(args, TokensOperand) + u64(args.rows[row].slot) * args.context;
    const int known = args.draws[row].known;
    for (int position = (known > RecentTokens ? known - RecentTokens : 0) + thread;
         position < known; position += threads)
      if (const u32 token = tokens[position];
          token >= Cut && token < Rows && token / Run % Workers == worker)
        body(token);
  }
};

/// Picks each real row's next token from logits[rows][Vocabulary] as Sampling.h defines, writes it
/// to `Arguments::sampled`, and calls `advanceRow`. With negative state operands it is a plain
/// argmax. A drafter's also writes Proposal proposals[rows]. With float
/// candidates[rows][Vocabulary], those are the columns' tokens, and none is biased or penalised.
template <int LogitsOperand_, int Vocabulary_, int SettingsOperand_, int TokensOperand_,
          int ProposalsOperand_ = -1, int CandidatesOperand_ = -1>
struct SampleShape {
  static constexpr int LogitsOperand = LogitsOperand_, Vocabulary = Vocabulary_,
                       SettingsOperand = SettingsOperand_, TokensOperand = TokensOperand_,
                       ProposalsOperand = ProposalsOperand_;
  static constexpr bool Proposes = ProposalsOperand >= 0, HasCandidates = CandidatesOperand_ >= 0;

  static MLXCEL_INLINE int tokenOfColumn(const Arguments &args, int row, int column) {
    if constexpr (HasCandidates)
      if (column != InvalidToken)
        return int(operand<float>(args, CandidatesOperand_)[u64(row) * Vocabulary + column]);
    return column;
  }
};

} // namespace mlxcel::kernels
