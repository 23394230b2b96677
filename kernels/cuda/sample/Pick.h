// The sampler's second phase: a block a row, and a thread a group.
//
// Nothing is sorted. Every filter keeps the tokens above some logit, so the winner is found by
// rejection: take the best score, and if the tokens above that one already hold top-p's share, take
// the best score among those instead. The first try succeeds with probability top-p or more.
#pragma once

#include "kernels/cuda/sample/Logprobs.h"
#include "kernels/cuda/sample/Propose.h"

namespace mlxcel::kernels::sample {

constexpr int PickThreads = MaxGroups;

template <typename Shape, typename Tile>
class Pick {
  static constexpr int Warps = PickThreads / 32;

  /// Of the tokens whose key reaches some floor. Masses are fixed-point, so that their sum has no
  /// order.
  struct Survey {
    Best drawn;
    u32 key; // The drawn token's.
    u64 mass;
  };

  struct Entry {
    Scored scored;
    int token;
  };

  struct Shared {
    Best greatest[Warps];
    Survey surveys[Warps];
    Entry shortlist[PickThreads];
    u32 listed;
    u32 octaves[32], gaps[32 * 32]; // Groups by how far below the top they lie.
    bool dropped[PickThreads];
  };
  static_assert(sizeof(Shared) <= Tile::PickBytes);

public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    const int row = blockIdx.x;
    const Row at = args.rows[row];
    if (at.slot < 0)
      return waitForPredecessor();
    const RopePosition rope = args.ropePositions[row];
    const int column = Pick(args, row).choose(args, at.slot);
    if constexpr (Shape::Proposes)
      propose<Shape, Tile>(args, row, column);
    else if (at.logprobs)
      Logprobs<Shape::Vocabulary, PickThreads>::report(
          logitsOf<Shape>(args, row), column, at.logprobs,
          args.logprobs[u32(at.ticket) % Tickets][row]);
    if (threadIdx.x != 0)
      return;
    const int token = Shape::tokenOfColumn(args, row, column);
    args.sampled[u32(at.ticket) % Tickets][row] = token;
    if constexpr (HasSettings<Shape> && !Shape::Proposes)
      tokensOf<Shape>(args, at.slot)[placeOf(at)] = at.token;
    advanceRow(args, row, at, rope, token);
  }

private:
  MLXCEL_INLINE Pick(const Arguments &args, int row)
      : summary(Summary<Tile>::of(args, row)), shared(*reinterpret_cast<Shared *>(sharedMemory())) {
  }

  /// Only thread 0's answer counts.
  MLXCEL_INLINE int choose(const Arguments &args, int slot) {
    float temperature = 0, topP = 1, minP = 0;
    int topK = 0;
    if constexpr (HasSettings<Shape>) {
      const SamplerSettings &settings = settingsOf<Shape>(args, slot);
      temperature = settings.temperature;
      topK = settings.topK;
      topP = settings.topP;
      minP = settings.minP;
    }
    shared.gaps[threadIdx.x] = 0;
    if (threadIdx.x < 32)
      shared.octaves[threadIdx.x] = 0;
    waitForPredecessor();

    const bool hasGroup = transposed(threadIdx.x) < Tile::Groups;
    const Best own = hasGroup ? summary.greatest[threadIdx.x] : Best{};
    Scored ownScored = {};
    u32 runnerUp = 0;
    if (hasGroup && temperature > 0) {
      runnerUp = summary.runnerUp[threadIdx.x];
      ownScored = summary.tokens[own.token];
    }
    const Best ofWarp = own.ofWarp();
    if (laneIndex() == 0)
      shared.greatest[warpIndex()] = ofWarp;
    if (threadIdx.x == 0)
      shared.listed = 0;
    __syncthreads();
    const Best best = shared.greatest[laneIndex()].ofWarp();
    if (best.key == NanKey || best.key <= MinusInfinityKey)
      return InvalidToken;
    if (!(temperature > 0))
      return best.token;

    top = valueOf(best.key) / temperature;
    if (math::abs(top) == math::infinity())
      return best.token;
    groupKey = ownScored.key;
    if (topK <= 0 || topK >= Shape::Vocabulary)
      return draw(surveyAll(), topP, minP);
    const u32 floor = keepTop(topK, {ownScored, own.token}, runnerUp);
    return isShort && warpIndex() > 0 ? 0 : draw(survey(floor), topP, minP);
  }

  MLXCEL_INLINE int draw(Survey kept, float topP, float minP) {
    const float share = topP * float(kept.mass);
    const u32 floor = minP > 0 ? keyOf(top + math::log(math::min(minP, 1.0F))) : 0;
    while (kept.key < floor || topP < 1) {
      const bool tooRare = kept.key < floor;
      const Survey above = survey(tooRare ? floor : kept.key + 1);
      if (!above.drawn.key || (!tooRare && float(above.mass) < share))
        break;
      kept = above;
    }
    return kept.drawn.token;
  }

  /// The first of 32 counts at which their sum reaches `wanted`, or 32. Takes those before it off.
  static MLXCEL_INLINE u32 findReaching(const u32 *counts, u32 &wanted) {
    const u32 own = counts[laneIndex()];
    u32 sum = own;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const u32 earlier = __shfl_up_sync(AllLanes, sum, step);
      sum += laneIndex() >= step ? earlier : 0;
    }
    const bool isBefore = sum < wanted;
    wanted -= __reduce_add_sync(AllLanes, isBefore ? own : 0U);
    return __popc(__ballot_sync(AllLanes, isBefore));
  }

  /// A key that `count` groups reach, and not many more. Bins are the leading bits of the gap.
  MLXCEL_INLINE u32 boundOf(u32 count) {
    constexpr int Shift = 18, FirstBin = (127 - 16) * 32;
    const int bin = int(math::asBits(math::abs(top - valueOf(groupKey))) >> Shift) - FirstBin;
    if (groupKey > MinusInfinityKey && bin < 32 * 32) {
      atomicAdd(&shared.gaps[bin > 0 ? bin : 0], 1U);
      atomicAdd(&shared.octaves[bin > 0 ? bin / 32 : 0], 1U);
    }
    __syncthreads();
    const u32 octave = findReaching(shared.octaves, count);
    if (octave == 32)
      return MinusInfinityKey + 1;
    const u32 last = 32 * octave + findReaching(shared.gaps + 32 * octave, count);
    return keyOf(top - math::asFloat((FirstBin + last + 1) << Shift));
  }

  /// Gives a floor from which `survey` sees only the top `count` tokens. At least that many reach
  /// the `count`th group's greatest, and seldom many more, so those usually fit a shortlist.
  MLXCEL_INLINE u32 keepTop(int count, const Entry &greatest, u32 runnerUp) {
    const u32 bound = boundOf(count);
    const auto list = [&](const Entry &entry) {
      if (const u32 index = atomicAdd(&shared.listed, 1U); index < PickThreads)
        shared.shortlist[index] = entry;
    };
    if (groupKey >= bound && runnerUp < bound)
      list(greatest);
    eachInGroups(runnerUp >= bound, bound, list);
    __syncthreads();
    listed = shared.listed;
    isShort = listed <= PickThreads;
    if (!isShort)
      return bisect(count, bound);

    if (threadIdx.x < listed) {
      const u32 key = shared.shortlist[threadIdx.x].scored.key;
      int above = 0;
#pragma unroll 8
      for (u32 other = 0; other < listed; ++other)
        above += shared.shortlist[other].scored.key > key;
      shared.dropped[threadIdx.x] = above >= count;
    }
    __syncthreads();
    return bound;
  }

  /// The key of the `count`th token, which is `bound` or more, a bit at a time.
  MLXCEL_INLINE u32 bisect(int count, u32 bound) {
    u32 key = 0;
#pragma unroll 1
    for (u32 bit = 1U << 31; bit; bit >>= 1) {
      const u32 trial = key | bit;
      Survey counted = {};
      if (trial > bound)
        eachInGroups(groupKey >= trial, trial, [&](const Entry &) { ++counted.mass; });
      if (trial <= bound || ofBlock(counted).mass >= u64(count))
        key = trial;
    }
    return key;
  }

  /// Visits each token that reaches `floor`, in the groups of the threads that want it.
  template <typename Body>
  MLXCEL_INLINE void eachInGroups(bool wanted, u32 floor, Body &&body) {
    constexpr int PerLane = Tile::GroupSize / 32, InFlight = PerLane < 8 ? PerLane : 8;
    for (u32 lanes = __ballot_sync(AllLanes, wanted); lanes; lanes &= lanes - 1) {
      const int first =
          transposed(32 * warpIndex() + __ffs(lanes) - 1) * Tile::GroupSize + laneIndex();
#pragma unroll 1
      for (int done = 0; done < PerLane; done += InFlight) {
        Scored some[InFlight];
#pragma unroll
        for (int i = 0; i < InFlight; ++i)
          some[i] = done + i < PerLane ? summary.tokens[first + 32 * (done + i)] : Scored{};
#pragma unroll
        for (int i = 0; i < InFlight; ++i)
          if (some[i].key >= floor)
            body(Entry{some[i], first + 32 * (done + i)});
      }
    }
  }

  MLXCEL_INLINE u64 massOf(u32 key, float count = 1) const {
    return u64(count * math::exp(valueOf(key) - top) * 0x1p40F);
  }

  /// With a shortlist, one warp calls this alone.
  MLXCEL_INLINE Survey survey(u32 floor) {
    Survey own = {};
    const auto add = [&](const Entry &entry) {
      own.drawn.offer(entry.scored.score, entry.token);
      if (own.drawn.token == entry.token)
        own.key = entry.scored.key;
      own.mass += massOf(entry.scored.key);
    };
    if (!isShort) {
      eachInGroups(groupKey >= floor, floor, add);
      return ofBlock(own);
    }
#pragma unroll 1
    for (u32 i = laneIndex(); i < listed; i += 32)
      if (!shared.dropped[i] && shared.shortlist[i].scored.key >= floor)
        add(shared.shortlist[i]);
    return ofWarp(own);
  }

  MLXCEL_INLINE Survey surveyAll() {
    Survey own = {};
    if (groupKey > MinusInfinityKey) {
      own.drawn = summary.drawn[threadIdx.x];
      own.key = summary.tokens[own.drawn.token].key;
      own.mass = massOf(groupKey, summary.mass[threadIdx.x]);
    }
    return ofBlock(own);
  }

  static MLXCEL_INLINE Survey ofWarp(const Survey &own) {
    const Best drawn = own.drawn.ofWarp();
    // Three pieces of 22 bits, none of whose sums can overflow.
    u64 mass = 0;
#pragma unroll
    for (int shift = 0; shift < 64; shift += 22)
      mass += u64(__reduce_add_sync(AllLanes, u32(own.mass >> shift) & 0x3FFFFF)) << shift;
    return {drawn, __reduce_max_sync(AllLanes, own.drawn.token == drawn.token ? own.key : 0U),
            mass};
  }

  MLXCEL_INLINE Survey ofBlock(const Survey &own) {
    const Survey warp = ofWarp(own);
    __syncthreads();
    if (laneIndex() == 0)
      shared.surveys[warpIndex()] = warp;
    __syncthreads();
    return ofWarp(shared.surveys[laneIndex()]);
  }

  const Summary<Tile> &summary;
  Shared &shared;
  float top = 0;    // The greatest logit, over the temperature as all are from here on.
  u32 groupKey = 0; // The greatest in this thread's group.
  bool isShort = false;
  u32 listed = 0;
};

} // namespace mlxcel::kernels::sample
