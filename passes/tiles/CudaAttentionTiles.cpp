// Tiles of kernels/cuda/attention/Decode.h.
#include "kernels/common/AttentionTiles.h"
#include "kernels/common/Slabs.h"
#include "passes/tiles/Tiles.h"

#include <algorithm>

namespace mlxcel {

using kernels::ceilDiv;

std::vector<Tiles> cudaTiles(const AttentionShape &shape, const Target &target) {
  // Half a multiprocessor's shared memory, so that a block can start beside the matvec before it.
  const int budget = std::min(target.sharedBytesPerMultiprocessor / 2, target.sharedBytesPerBlock);
  const int rowBytes = kernels::attention::sharedRowBytes(shape.headSize);
  const int rowsThatFit = budget / rowBytes - 12;
  const int group = shape.heads / shape.kvHeads;

  // Quantised tiles are smaller, so it takes more of them to keep as many bytes in flight.
  const auto buffersFor = [&](int positions) {
    int buffers = shape.cacheBits == 16 ? 4 : 8;
    while (buffers > 2 &&
           kernels::attention::tilesBytes(buffers, positions, shape.headSize, shape.cacheBits,
                                          shape.window) > rowsThatFit * rowBytes)
      --buffers;
    return buffers;
  };
  // One block's barriers leave fast memory idle, so two share a multiprocessor.
  const int blocks =
      target.multiprocessors * (target.hasFastMemory() && shape.headSize <= 256 ? 2 : 1);
  const auto tiles = [&](int positions) -> Tiles {
    // A merge is quicker with fewer splits, but one batch should cover a short chat.
    return {{"positions", positions},
            {"batch", std::clamp(768 / positions, 6, 10)},
            {"buffers", buffersFor(positions)},
            {"splits", std::max(blocks / (shape.kvHeads * ceilDiv(group, 8)), 1)}};
  };

  // Three buffers keep two in flight while the third is read.
  int positions = shape.cacheBits == 16 ? 128 : 256;
  while (positions > 32 && buffersFor(positions) < 3)
    positions /= 2;
  std::vector<Tiles> candidates = {tiles(positions)};
  if (shape.query && positions > 32)
    candidates.push_back(tiles(positions / 2));
  if (shape.query && positions < 256 && 4 * positions <= rowsThatFit)
    candidates.push_back(tiles(2 * positions));
  return candidates;
}

} // namespace mlxcel
