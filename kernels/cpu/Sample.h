// Sampling as kernels/common/Sampling.h defines it. `pick` takes a row at a time, and `advance`
// comes after it because a row's penalties read the tokens of the rows before it.
#pragma once

#include "kernels/common/Sampling.h"
#include "kernels/cpu/Hooks.h"
#include "kernels/cpu/Largest.h"

namespace mlxcel::kernels::cpu {

/// The sum of the weights, or the count without them, of the logits that reach `threshold`.
MLXCEL_OUTLINED float weightFrom(const float *logits, const float *weights, int count,
                                 float threshold) {
  Float total{};
  // Summing in two levels keeps small weights from vanishing.
  constexpr int Piece = 1024;
  for (int first = 0; first < count; first += Piece) {
    Float piece{};
    for (int i = first; i < least(first + Piece, count); i += Lanes)
      piece += load(logits + i) >= threshold ? (weights ? load(weights + i) : splat(1)) : Float{};
    total += piece;
  }
  return sumOf(total);
}

/// The largest threshold in [low, 0] that keeps a weight of `needed`, else `low`. Bisecting the
/// float's bits needs no sort, and keeps equal logits together.
MLXCEL_OUTLINED float thresholdFor(const float *logits, const float *weights, int count,
                                   float needed, float low) {
  u32 nearest = 0, furthest = math::asBits(-low) & 0x7fffffff;
  while (nearest < furthest) {
    const u32 middle = nearest + (furthest - nearest) / 2;
    const float kept = weightFrom(logits, weights, count, -math::asFloat(middle));
    if (kept == needed && !weights)
      return -math::asFloat(middle);
    if (kept >= needed)
      furthest = middle;
    else
      nearest = middle + 1;
  }
  return -math::asFloat(furthest);
}

template <class Shape>
struct Sample {
  static MLXCEL_INLINE void pick(const Arguments &args, const Worker &worker) {
    const Range rows = worker.items(args.rowCount);
    auto *own = static_cast<float *>(worker.scratch);
    for (int row = rows.begin; row < rows.end; ++row) {
      const int column = pickRow(args, row, own);
      sampled(args, row) = Shape::tokenOfColumn(args, row, column);
      if constexpr (Shape::Proposes)
        propose(args, row, column, own);
    }
  }

  static MLXCEL_INLINE void advance(const Arguments &args) {
    for (int index = 0; index < args.rowCount; ++index) {
      const Row row = args.rows[index];
      if constexpr (Shape::TokensOperand >= 0 && !Shape::Proposes)
        tokensOf(args, row)[placeOf(row)] = row.token;
      advanceRow(args, index, row, args.ropePositions[index], sampled(args, index));
    }
  }

private:
  static constexpr int Vocabulary = Shape::Vocabulary, Padded = padded(Vocabulary);

  static MLXCEL_INLINE int &sampled(const Arguments &args, int row) {
    return args.sampled[u32(args.rows[row].ticket) % Tickets][row];
  }

  static MLXCEL_INLINE int *tokensOf(const Arguments &args, const Row &row) {
    return static_cast<int *>(args.operand[Shape::TokensOperand]) + u64(row.slot) * args.context;
  }

  static MLXCEL_INLINE int tokenOf(Largest best) {
    return best.sawNan || best.index < 0 || best.value == math::infinity() ? InvalidToken
                                                                           : best.index;
  }

  static MLXCEL_INLINE void propose(const Arguments &args, int row, int column, float *scores) {
    Proposal &proposal = operand<Proposal>(args, Shape::ProposalsOperand)[row];
    for (int rank = 0; rank < Proposal::Count; ++rank) {
      proposal.tokens[rank] = float(Shape::tokenOfColumn(args, row, column));
      proposal.scores[rank] = column == InvalidToken ? 0 : scores[column];
      if (column != InvalidToken && rank + 1 < Proposal::Count) {
        scores[column] = -math::infinity();
        column = tokenOf(findLargest(scores, Vocabulary));
      }
    }
  }

  /// `own` has room for the logits twice. A drafter's is left with the score of each column.
  static MLXCEL_INLINE int pickRow(const Arguments &args, int row, float *own) {
    const float *logits = operand<float>(args, Shape::LogitsOperand) + u64(row) * Vocabulary;
    if constexpr (Shape::SettingsOperand < 0) {
      return tokenOf(findLargest(logits, Vocabulary));
    } else {
      const SamplerSettings &settings =
          operand<SamplerSettings>(args, Shape::SettingsOperand)[args.rows[row].slot];
      const bool penalised = !Shape::HasCandidates && settings.penalises();
      const int biases = Shape::HasCandidates ? 0 : settings.biasCount;
      const bool masked = args.rows[row].masked;
      if (penalised || masked || biases > 0 || Shape::Proposes) {
        __builtin_memcpy(own, logits, 4 * Vocabulary);
        logits = own;
      }
      for (int i = 0; i < biases; ++i)
        if (u32(settings.biases[i].token) < Vocabulary)
          own[settings.biases[i].token] += settings.biases[i].bias;
      if (masked)
        ruleOut(maskOf<Vocabulary>(args, row), own);
      if (penalised)
        penalise(args, row, settings, own, own + Padded);

      const Largest best = findLargest(logits, Vocabulary);
      if (settings.temperature == 0 || tokenOf(best) == InvalidToken)
        return tokenOf(best);
      return draw(args, row, settings, logits, best.value, own, own + Padded);
    }
  }

  static MLXCEL_INLINE void ruleOut(const u32 *mask, float *logits) {
    for (int token = 0; token < Vocabulary; ++token)
      logits[token] += mask[token / 32] >> token % 32 & 1 ? 0 : -math::infinity();
  }

  /// Three walks over the tokens (clear, count, apply) touch only the counts that they need.
  static MLXCEL_INLINE void penalise(const Arguments &args, int index,
                                     const SamplerSettings &settings, float *logits,
                                     float *counts) {
    constexpr float Applied = -1;
    const Row &row = args.rows[index];
    const int *tokens = tokensOf(args, row);
    const Draw text = drawOf<Shape>(args, index, row);
    MLXCEL_ROLLED
    for (int walk = 0; walk < 3; ++walk) {
      for (int position = settings.firstPenalised(text.position); position < text.known;
           ++position) {
        const int token = tokenAt<Shape>(args, index, row, tokens, position);
        if (u32(token) >= Vocabulary)
          continue;
        float &count = counts[token], &logit = logits[token];
        if (walk == 0) {
          count = 0;
        } else if (walk == 1) {
          count += position >= settings.promptLength ? 1 : 0;
        } else if (count != Applied) {
          logit =
              logit > 0 ? logit / settings.repetitionPenalty : logit * settings.repetitionPenalty;
          logit -= count > 0 ? settings.presencePenalty + count * settings.frequencyPenalty : 0;
          count = Applied;
        }
      }
    }
  }

  static MLXCEL_INLINE int draw(const Arguments &args, int row, const SamplerSettings &settings,
                                const float *logits, float largest, float *scaled, float *weights) {
    const float temperature = settings.temperature;
    MLXCEL_VECTORISE
    for (int i = 0; i < Vocabulary; ++i)
      scaled[i] = (logits[i] - largest) / temperature;
    for (int i = Vocabulary; i < Padded; ++i)
      scaled[i] = -math::infinity();

    // Gumbel noise lies in (-3, 23), so nothing lower can win, nor weigh enough to move top-p.
    float threshold = -40;
    if (settings.topK > 0 && settings.topK < Vocabulary)
      threshold = thresholdFor(scaled, nullptr, Padded, float(settings.topK), threshold);
    if (settings.topP < 1) {
      MLXCEL_VECTORISE
      for (int i = 0; i < Padded; ++i)
        weights[i] = math::exp(scaled[i]);
      const float needed = settings.topP * weightFrom(scaled, weights, Padded, threshold);
      threshold = thresholdFor(scaled, weights, Padded, needed, threshold);
    }
    if (settings.minP > 0)
      threshold = math::max(threshold, math::min(math::log(settings.minP), 0));

    const u64 seed = settings.seed;
    const int position = drawOf<Shape>(args, row, args.rows[row]).position;
    for (int first = 0; first < Padded; first += Lanes) {
      const Float kept = load(scaled + first);
      alignas(Float) float noise[Lanes] = {};
      if (largestOf(kept) >= threshold) {
        MLXCEL_VECTORISE
        for (int lane = 0; lane < Lanes; ++lane)
          noise[lane] = gumbel(
              seed, position, Shape::tokenOfColumn(args, row, least(first + lane, Vocabulary - 1)));
      }
      store(scaled + first, kept >= threshold ? kept + load(noise) : splat(-math::infinity()));
    }
    return findLargest(scaled, Vocabulary).index;
  }
};

} // namespace mlxcel::kernels::cpu
