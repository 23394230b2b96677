// The sizes by which a GPU multiplies the experts of a long piece. Its schedule and
// kernels/cuda/prefill/Experts.h both go by them.
#pragma once

#include "kernels/common/Slabs.h"

namespace mlxcel::kernels::prefill {

constexpr int ExpertWarps = 4;

/// A warp's tiles share its loads of the inputs. Float weights leave registers for fewer.
MLXCEL_CONSTEXPR int expertWarpTiles(bool isFloat) { return isFloat ? 2 : 4; }
MLXCEL_CONSTEXPR int expertBlockRows(bool isFloat) {
  return ExpertWarps * expertWarpTiles(isFloat) * TileRows;
}

/// The most choices that share one decoding of the weights. Two such blocks fit any multiprocessor.
constexpr int ExpertBatch = 96;
constexpr int ExpertSharedBytes = ExpertBatch * (2 * 2 * StepColumns + 4);

} // namespace mlxcel::kernels::prefill
