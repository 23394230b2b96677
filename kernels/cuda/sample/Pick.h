// The sampler's second phase: a block a row, and a thread a group.
//
// Nothing is sorted. Every filter keeps the tokens above some logit, so the winner is found by
// rejection: take the best score, and if the tokens above that one already hold top-p's share, take
// the best score among those instead. The first try succeeds with probability top-p or more.
#pragma once

#include "kernels/cuda/sample/Groups.h"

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
  };
  static_assert(sizeof(Shared) <= Tile::PickBytes);

public:
  static MLXCEL_INLINE void run(const Arguments &args) {
    const int row = blockIdx.x;
    const Row at = args.rows[row];
    if (at.slot < 0)
      return waitForPredecessor();
    const int token = Pick(args, row).choose(args, at.slot);
    if (threadIdx.x != 0)
      return;
    args.sampled[u32(at.ticket) % Tickets][row] = token;
    if constexpr (HasSettings<Shape>)
      tokensOf<Shape>(args, at.slot)[at.position] = at.token;
    // The next step may already be queued, and must find a token that it can look up.
    args.rows[row] = {token == InvalidToken ? 0 : token,
                      at.slot,
                      at.position + 1,
                      at.position + 1,
                      at.end + 1,
                      1,
                      at.ticket + 1,
                      0};
  }

private:
  MLXCEL_INLINE Pick(const Arguments &args, int row)
      : summary(Summary<Tile>::of(args, row)), shared(*reinterpret_cast<Shared *>(sharedMemory())) {
  }

  /// Likely tokens have near ids, so adjacent groups go to different warps.
  static MLXCEL_INLINE int groupOf(int lane) { return lane * Warps + warpIndex(); }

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
    waitForPredecessor();

    const int group = temperature > 0 ? groupOf(laneIndex()) : threadIdx.x;
    const Best own = group < Tile::Groups ? summary.greatest[group] : Best{};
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
    groupKey = own.key ? keyOf(valueOf(own.key) / temperature) : 0;
    return draw(topK, topP, minP);
  }

  MLXCEL_INLINE int draw(int topK, float topP, float minP) {
    Survey kept = topK > 0 && topK < Shape::Vocabulary ? survey(keepTop(topK)) : surveyAll();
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

  /// The greatest key, in its top `Bits` bits, of which `isReached` holds.
  template <int Bits, typename Test>
  static MLXCEL_INLINE u32 bisect(Test &&isReached) {
    u32 key = 0;
#pragma unroll 1
    for (u32 bit = 1U << 31; bit >= 1U << (32 - Bits); bit >>= 1)
      if (isReached(key | bit))
        key |= bit;
    return key;
  }

  /// Gives a floor from which `each` visits only the top `count` tokens. At least that many reach
  /// the `count`th group's greatest, and seldom many more, so those usually fit a shortlist.
  MLXCEL_INLINE u32 keepTop(int count) {
    const u32 bound =
        bisect<20>([&](u32 key) { return __syncthreads_count(groupKey >= key) >= count; });
    each(bound, [&](const Entry &entry) {
      if (const u32 index = atomicAdd(&shared.listed, 1U); index < PickThreads)
        shared.shortlist[index] = entry;
    });
    __syncthreads();
    const u32 listed = shared.listed;
    isShort = listed <= PickThreads;
    if (isShort) {
      if (threadIdx.x < listed) {
        shortlisted = shared.shortlist[threadIdx.x];
        int above = 0;
#pragma unroll 8
        for (u32 other = 0; other < listed; ++other)
          above += shared.shortlist[other].scored.key > shortlisted.scored.key;
        if (above >= count)
          shortlisted = {};
      }
      return bound;
    }
    return bisect<32>([&](u32 key) {
      if (key <= bound)
        return true;
      Survey counted = {};
      each(key, [&](const Entry &) { ++counted.mass; });
      return ofBlock(counted).mass >= u64(count);
    });
  }

  /// Visits each token that reaches `floor` and is not minus infinity, in one thread or another.
  template <typename Body>
  MLXCEL_INLINE void each(u32 floor, Body &&body) {
    floor = floor > MinusInfinityKey ? floor : MinusInfinityKey + 1;
    if (isShort) {
      if (shortlisted.scored.key >= floor)
        body(shortlisted);
      return;
    }
    constexpr int PerLane = Tile::GroupSize / 32, InFlight = PerLane < 8 ? PerLane : 8;
    for (u32 lanes = __ballot_sync(AllLanes, groupKey >= floor); lanes; lanes &= lanes - 1) {
      const int first = groupOf(__ffs(lanes) - 1) * Tile::GroupSize + laneIndex();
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

  MLXCEL_INLINE Survey survey(u32 floor) {
    Survey own = {};
    each(floor, [&](const Entry &entry) {
      own.drawn.offer(entry.scored.score, entry.token);
      if (own.drawn.token == entry.token)
        own.key = entry.scored.key;
      own.mass += massOf(entry.scored.key);
    });
    return ofBlock(own);
  }

  MLXCEL_INLINE Survey surveyAll() {
    Survey own = {};
    if (const int group = groupOf(laneIndex()); groupKey > MinusInfinityKey) {
      own.drawn = summary.drawn[group];
      own.key = summary.tokens[own.drawn.token].key;
      own.mass = massOf(groupKey, summary.mass[group]);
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
  Entry shortlisted = {};
};

} // namespace mlxcel::kernels::sample
