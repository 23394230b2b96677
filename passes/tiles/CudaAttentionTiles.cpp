// Tiles of kernels/cuda/attention/Decode.h.
#include "kernels/common/Slabs.h"
#include "passes/tiles/Tiles.h"

#include <algorithm>
#include <bit>

namespace mlxcel {

using kernels::ceilDiv;

std::vector<Tiles> cudaTiles(const AttentionShape &shape, const Target &target) {
  // Half a multiprocessor's shared memory, so that a block can start beside the matvec before it.
  const int budget = std::min(target.sharedBytesPerMultiprocessor / 2, target.sharedBytesPerBlock);
  const int rowBytes = 2 * (kernels::roundUp(shape.headSize, 32) + 8);
  const int rowsThatFit = budget / rowBytes - 12;
  const int group = shape.heads / shape.kvHeads;

  const auto tiles = [&](int positions) -> Tiles {
    // A merge takes in some 128 KiB of partial results in the time that a block takes over a tile.
    const int balance = std::clamp(32768 / (std::min(group, 8) * shape.headSize), 4, 64);
    return {{"positions", positions},
            {"buffers", std::clamp(rowsThatFit / positions, 2, 4)},
            {"splits", std::max(target.multiprocessors / (shape.kvHeads * ceilDiv(group, 8)), 1)},
            {"balance", balance}};
  };

  // Three buffers keep two in flight while the third is read.
  const int positions = std::clamp(int(std::bit_floor(unsigned(rowsThatFit / 3))), 32, 128);
  std::vector<Tiles> candidates = {tiles(positions)};
  if (shape.query && positions > 32)
    candidates.push_back(tiles(positions / 2));
  if (shape.query && 4 * positions <= rowsThatFit)
    candidates.push_back(tiles(2 * positions));
  return candidates;
}

} // namespace mlxcel
