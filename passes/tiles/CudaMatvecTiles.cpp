// A matvec's tiles:
//   warps   a block
//   blocks  a multiprocessor
//   ring    KiB of weights in flight a block
#include "passes/tiles/Tiles.h"

#include <algorithm>

namespace mlxcel {

std::vector<Tiles> cudaTiles(const MatmulShape &shape, const Target &target) {
  const int whole = target.sharedBytesPerMultiprocessor * 3 / 4 / 1024;
  const auto tiles = [](int warps, int blocks, int ring) {
    return Tiles{{"warps", warps}, {"blocks", blocks}, {"ring", ring}};
  };
  // With dependent launch, half a multiprocessor lets the next kernel load while this one runs. Of
  // 100 KiB, the rings of 16 warps would leave no room for an input within that.
  const Tiles overlapping = tiles(8, 1, whole / 3), alone = tiles(16, 1, whole);
  const Tiles overlappingIfSmall = tiles(16, 1, whole / 2);
  // But the GPU may then put two blocks of one kernel on a multiprocessor and none on the next.
  // Where memory is so fast that this shows, two blocks fill it.
  const Tiles filling = tiles(16, 2, whole / 4);
  // A matrix for each head has too little work for so many warps. With half of them, the attention
  // that follows can start meanwhile.
  const Tiles halfFilling = tiles(8, 2, whole / 4);
  const bool isPerHead = shape.parts.front().terms.front().heads > 1;

  std::vector<Tiles> candidates = {overlapping, overlappingIfSmall, alone, filling, halfFilling};
  Tiles first = target.dependentLaunch ? overlapping : alone;
  if (target.hasFastMemory())
    first = isPerHead ? halfFilling : filling;
  std::swap(candidates.front(), *std::ranges::find(candidates, first));
  return candidates;
}

} // namespace mlxcel
