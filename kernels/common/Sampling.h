// What sampling means, on every target. In order:
//   1. add the logit biases, and rule out the tokens that the row's mask leaves out;
//   2. penalise the tokens in the window that ends at `position`: all by `repetitionPenalty`
//      (dividing a positive logit, multiplying a negative one), and those from `promptLength` on by
//      the other two;
//   3. at temperature 0 take the largest logit, the lowest id on a tie; else divide by it;
//   4. keep the `topK` largest, of those the fewest largest whose share reaches `topP`, and of
//      those the ones at least `minP` times as likely as the best. Equal logits stay or go as one;
//   5. take the largest logit + gumbel(seed, position, id).
// A draw depends on no other row and on no earlier draw, so batching and drafting change no token.
//
// A slot's tokens are int[context], by position. The engine writes the prompt's. The sampler writes
// each row's own, and takes those from `first` on from the row's ancestors in the step.
//
// A drafter's sampler makes the draw of its `Draw` on its own logits, so that it errs less at any
// temperature. It penalises only the settled tokens, and writes none.
#pragma once

#include "kernels/common/Tree.h"

namespace mlxcel::kernels {

constexpr int MaxLogitBiases = 1024;

struct LogitBias {
  int token; // Each at most once.
  float bias;
};

/// One for each slot.
struct SamplerSettings {
  u64 seed;
  float temperature;
  int topK; // 0 keeps all.
  float topP;
  float minP;
  float repetitionPenalty;
  float presencePenalty;
  float frequencyPenalty;
  int promptLength;
  int biasCount;
  int penaltyWindow; // 0 takes the whole text.
  LogitBias biases[MaxLogitBiases];

  MLXCEL_INLINE bool penalises() const {
    return repetitionPenalty != 1 || presencePenalty != 0 || frequencyPenalty != 0;
  }
  MLXCEL_INLINE int firstPenalised(int position) const {
    return penaltyWindow && position >= penaltyWindow ? position + 1 - penaltyWindow : 0;
  }
};

/// A drafter's guesses at one token: its draw, and the runners-up. The chances are a softmax of the
/// scores. Where there are fewer, the rest are `InvalidToken`.
struct Proposal {
  static constexpr int Count = 4;
  float tokens[Count], scores[Count];
};

constexpr int maskWords(int vocabulary) { return (vocabulary + 31) / 32; }

/// The masks of one step. They depend on the token before, so a step that is queued ahead gets them
/// while it runs, and only its sampler waits.
struct MaskBoard {
  /// Reads of one line of the host's memory wait for each other, so each block polls its own.
  static constexpr int Flags = 128;
  struct alignas(128) Flag {
    u64 ticket; // Whose masks these are, modulo `Tickets`. Written after them.
  };

  Flag flags[Flags];
  u64 gaveUp; // Set by a sampler that stopped waiting. Its tokens then mean nothing.

  /// [row][maskWords(vocabulary)]. A token whose bit is 0 is not drawn.
  MLXCEL_INLINE u32 *words() { return reinterpret_cast<u32 *>(this + 1); }
};

MLXCEL_INLINE u64 mixBits(u64 bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
  return bits ^ bits >> 31;
}

MLXCEL_INLINE float gumbel(u64 seed, int position, int token) {
  const u64 bits = mixBits(mixBits(seed + 0x9E3779B97F4A7C15ULL) ^ (u64(position) << 32 | token));
  // The winners are the draws near 0, where a float is finest.
  const float uniform = (float(u32(bits >> 32)) + 0.5F) * 0x1.fffffcp-33F;
  const float exponential = uniform < 0x1p-6F
                                ? uniform * (1.0F + uniform * (0.5F + uniform * (1.0F / 3)))
                                : -math::log(1.0F - uniform);
  return -math::log(exponential);
}

template <typename Shape>
MLXCEL_INLINE Draw drawOf(const Arguments &args, int row, const Row &at) {
  return Shape::Proposes ? args.draws[row] : Draw{at.position, at.position + 1};
}

/// A known token of the text that leads to a row. `stored` is its slot's tokens.
template <typename Shape>
MLXCEL_INLINE int tokenAt(const Arguments &args, int row, const Row &at, const int *stored,
                          int position) {
  if (Shape::Proposes || position < at.first)
    return stored[position];
  return args.rows[row - rowsBack(at, at.position - position)].token;
}

template <int Vocabulary>
MLXCEL_INLINE const u32 *maskOf(const Arguments &args, int row) {
  return args.masks->words() + row * maskWords(Vocabulary);
}

/// Makes a row the segment that follows it, so that the step can run again without the host. `at`
/// and `rope` are what the row was.
MLXCEL_INLINE void advanceRow(const Arguments &args, int row, const Row &at,
                              const RopePosition &rope, int token) {
  const int next = at.position + 1;
  // The next step may already be queued, and must find a token that it can look up.
  args.rows[row] = {token == InvalidToken ? 0 : token,
                    at.slot,
                    next,
                    next,
                    at.end + 1,
                    1,
                    u16(at.ticket + 1),
                    at.masked,
                    at.logprobs};
  args.segments[row] = {at.slot, row, 1, next, 1};
  args.ropePositions[row] = {{rope.axis[0] + 1, rope.axis[1] + 1, rope.axis[2] + 1}};
}

} // namespace mlxcel::kernels
