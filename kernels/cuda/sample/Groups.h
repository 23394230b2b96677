// The sampler's first phase. A warp takes one group of adjacent logits, applies the biases and the
// penalties, and sums the group up, so that the second phase reads only the groups that matter.
//
// Tile: Rows, GroupSize (a multiple of 32) and Groups.
#pragma once

#include "kernels/common/Sampling.h"
#include "kernels/cuda/Jobs.h"
#include "kernels/cuda/Vector.h"
#include "kernels/cuda/sample/Mask.h"

namespace mlxcel::kernels::sample {

constexpr int GroupThreads = 256;
constexpr int MaxGroups = 1024;

/// Keys order as their floats do, with NaN on top. No float has the key 0.
constexpr u32 NanKey = 0xFFFFFFFFU, MinusInfinityKey = 0x007FFFFFU;

MLXCEL_INLINE u32 keyOf(float value) {
  const u32 bits = math::asBits(value + 0.0F); // Minus zero ties with zero.
  return value != value ? NanKey : bits >> 31 ? ~bits : bits | 0x80000000U;
}

MLXCEL_INLINE float valueOf(u32 key) { return math::asFloat(key >> 31 ? key & 0x7FFFFFFFU : ~key); }

/// The token with the greatest key so far, and the lowest of those.
struct alignas(8) Best {
  u32 key;
  int token;

  MLXCEL_INLINE void offer(u32 otherKey, int other) {
    if (otherKey > key || (otherKey == key && other < token))
      *this = {otherKey, other};
  }

  MLXCEL_INLINE bool follows(const Best &other) const {
    return key < other.key || (key == other.key && token > other.token);
  }

  MLXCEL_INLINE Best ofWarp() const {
    const u32 greatest = __reduce_max_sync(AllLanes, key);
    return {greatest, int(~__reduce_max_sync(AllLanes, key == greatest ? ~u32(token) : 0U))};
  }
};

/// By all of a block of 32 warps, with room for each one's.
MLXCEL_INLINE Best bestOfBlock(Best own, Best *shared) {
  const Best ofWarp = own.ofWarp();
  __syncthreads();
  if (laneIndex() == 0)
    shared[warpIndex()] = ofWarp;
  __syncthreads();
  return shared[laneIndex()].ofWarp();
}

/// A logit over the temperature, and that plus its Gumbel noise.
struct alignas(8) Scored {
  u32 key, score;
};

/// Likely tokens have near ids, so adjacent groups go to different warps of the second phase. This
/// gives a group's thread there, and a thread's group.
MLXCEL_INLINE u32 transposed(u32 index) { return index % 32 * 32 + index / 32; }

/// A row's scratch. The groups' figures are by thread. The model's greedy rows use only `greatest`.
template <typename Tile>
struct Summary {
  Best greatest[MaxGroups];
  Best drawn[MaxGroups];   // By score.
  float mass[MaxGroups];   // Relative to the group's greatest.
  u32 runnerUp[MaxGroups]; // The greatest key but one.
  Scored tokens[Tile::Groups * Tile::GroupSize];

  static MLXCEL_INLINE Summary &of(const Arguments &args, int row) {
    static_assert(Tile::Rows * sizeof(Summary) <= Tile::ScratchBytes);
    return scratchAt<Summary>(args, 0)[row];
  }
};

template <typename Shape>
constexpr bool HasSettings = Shape::SettingsOperand >= 0;

template <typename Shape>
MLXCEL_INLINE const float *logitsOf(const Arguments &args, int row) {
  return operand<float>(args, Shape::LogitsOperand) + u64(row) * Shape::Vocabulary;
}

template <typename Shape>
MLXCEL_INLINE const SamplerSettings &settingsOf(const Arguments &args, int slot) {
  return operand<SamplerSettings>(args, Shape::SettingsOperand)[slot];
}

template <typename Shape>
MLXCEL_INLINE int *tokensOf(const Arguments &args, int slot) {
  return operand<int>(args, Shape::TokensOperand) + u64(slot) * args.context;
}

/// The biases and penalties of a block's tokens, gathered in shared memory before the wait.
template <typename Shape, int Count>
class Adjustments {
  static constexpr u32 Seen = 0x80000000U; // The other bits count a token's uses in the reply.

public:
  MLXCEL_INLINE Adjustments(const Arguments &args, int row, int first) {
    const Row at = args.rows[row];
    const SamplerSettings &settings = settingsOf<Shape>(args, at.slot);
    repetition = settings.repetitionPenalty;
    presence = settings.presencePenalty;
    frequency = settings.frequencyPenalty;
    const bool penalises = settings.penalises();
    any = !Shape::HasCandidates && (penalises || settings.biasCount > 0);
    if (!any)
      return;

    for (int i = threadIdx.x; i < Count; i += GroupThreads) {
      biases()[i] = 0;
      uses()[i] = 0;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < settings.biasCount; i += GroupThreads)
      if (const u32 index = settings.biases[i].token - first; index < Count)
        biases()[index] += settings.biases[i].bias;
    const int *tokens = tokensOf<Shape>(args, at.slot);
    const int promptLength = settings.promptLength;
    const Draw text = drawOf<Shape>(args, row, at);
#pragma unroll 4
    for (int position = settings.firstPenalised(text.position) + threadIdx.x;
         penalises && position < text.known; position += GroupThreads) {
      const int token = tokenAt<Shape>(args, row, at, tokens, position);
      if (const u32 index = token - first; index < Count) {
        atomicOr(&uses()[index], Seen);
        if (position >= promptLength)
          atomicAdd(&uses()[index], 1U);
      }
    }
    __syncthreads();
  }

  MLXCEL_INLINE float apply(int index, float logit) const {
    logit += biases()[index];
    const u32 used = uses()[index];
    if (used)
      logit = logit > 0 ? logit / repetition : logit * repetition;
    if (used > Seen)
      logit -= presence + frequency * float(used - Seen);
    return logit;
  }

  bool any;

private:
  static MLXCEL_INLINE float *biases() { return reinterpret_cast<float *>(sharedMemory()); }
  static MLXCEL_INLINE u32 *uses() { return reinterpret_cast<u32 *>(sharedMemory()) + Count; }

  float repetition, presence, frequency;
};

template <typename Shape, typename Tile>
class Group {
  static constexpr int PerLane = Tile::GroupSize / 32;
  static constexpr int PerBlock = Tile::GroupSize * GroupThreads / 32;
  static_assert(PerLane <= 32, "a lane holds one word of the mask");

public:
  static MLXCEL_INLINE void summarise(const Arguments &args) {
    const int row = blockIdx.y;
    const Row at = args.rows[row];
    if (at.slot < 0)
      return waitForPredecessor();
    Group group(args, row);
    if constexpr (HasSettings<Shape>) {
      const SamplerSettings &settings = settingsOf<Shape>(args, at.slot);
      const float temperature = settings.temperature;
      float noise[PerLane] = {};
      if constexpr (Shape::HasCandidates)
        waitForPredecessor();
      if (temperature > 0) {
        const int position = drawOf<Shape>(args, row, at).position;
#pragma unroll
        for (int i = 0; i < PerLane; ++i)
          if (!Shape::HasCandidates || group.token(i) < Shape::Vocabulary)
            noise[i] =
                gumbel(settings.seed, position, Shape::tokenOfColumn(args, row, group.token(i)));
      }
      const Adjustments<Shape, PerBlock> adjustments(args, row, blockIdx.x * PerBlock);
      const u32 mask = at.masked ? loadMask<Shape::Vocabulary, PerLane>(
                                       args, row, at.ticket, group.index * Tile::GroupSize)
                                 : 0;
      group.load(args, row);
      if (at.masked) {
#pragma unroll
        for (int i = 0; i < PerLane; ++i)
          group.logits[i] +=
              __shfl_sync(AllLanes, mask, i) >> laneIndex() & 1 ? 0 : -math::infinity();
      }
      if (adjustments.any) {
#pragma unroll
        for (int i = 0; i < PerLane; ++i)
          group.logits[i] = adjustments.apply(group.token(i) % PerBlock, group.logits[i]);
      }
      const Best greatest = group.writeGreatest();
      if (temperature > 0 || Shape::Proposes)
        group.writeScores(greatest, temperature > 0 ? temperature : 1, noise);
    } else {
      group.load(args, row);
      group.writeGreatest();
    }
  }

private:
  MLXCEL_INLINE Group(const Arguments &args, int row)
      : summary(Summary<Tile>::of(args, row)),
        index(blockIdx.x * (GroupThreads / 32) + warpIndex()) {}

  MLXCEL_INLINE int token(int i) const { return index * Tile::GroupSize + 32 * i + laneIndex(); }

  MLXCEL_INLINE void load(const Arguments &args, int row) {
    const float *from = logitsOf<Shape>(args, row);
    waitForPredecessor();
#pragma unroll
    for (int i = 0; i < PerLane; ++i)
      logits[i] = token(i) < Shape::Vocabulary ? from[token(i)] : -math::infinity();
  }

  MLXCEL_INLINE Best writeGreatest() {
    Best best = {};
#pragma unroll
    for (int i = 0; i < PerLane; ++i)
      best.offer(keyOf(logits[i]), token(i));
    best = best.ofWarp();
    if (laneIndex() == 0)
      summary.greatest[transposed(index)] = best;
    return best;
  }

  MLXCEL_INLINE void writeScores(Best greatest, float temperature, const float (&noise)[PerLane]) {
    const float top = valueOf(greatest.key) / temperature;
    Best drawn = {};
    u32 runnerUp = 0;
    float mass = 0;
#pragma unroll
    for (int i = 0; i < PerLane; ++i) {
      const float scaled = logits[i] / temperature;
      const Scored scored = {keyOf(scaled), keyOf(scaled + noise[i])};
      summary.tokens[token(i)] = scored;
      drawn.offer(scored.score, token(i));
      if (scored.key > MinusInfinityKey)
        mass += math::exp(scaled - top);
      if (token(i) != greatest.token && scored.key > runnerUp)
        runnerUp = scored.key;
    }
    drawn = drawn.ofWarp();
    mass = laneReduce<false>(mass);
    runnerUp = __reduce_max_sync(AllLanes, runnerUp);
    if (laneIndex() == 0) {
      summary.drawn[transposed(index)] = drawn;
      summary.mass[transposed(index)] = mass;
      summary.runnerUp[transposed(index)] = runnerUp;
    }
  }

  Summary<Tile> &summary;
  const int index;
  float logits[PerLane];
};

} // namespace mlxcel::kernels::sample
