// A matvec's tiles: `warps` a block, `blocks` a multiprocessor, `ring` KiB of weights in flight a
// block, and `prefetch` KiB more that it asks of L2.
#include "passes/tiles/Tiles.h"

#include "kernels/common/Slabs.h"
#include "runtime/plan/DeviceLayout.h"

namespace mlxcel {

std::vector<Tiles> cudaTiles(const MatmulShape &shape, const Target &target) {
  // With dependent launch, two kernels share a multiprocessor: one runs while the next one loads.
  const int sharing = target.dependentLaunch ? 2 : 1;
  const int ring = std::min(target.sharedBytesPerMultiprocessor / sharing * 3 / 4 / 1024, 88);
  const auto tiles = [](int warps, int blocks, int ringKib, int prefetch) {
    return Tiles{{"warps", warps}, {"blocks", blocks}, {"ring", ringKib}, {"prefetch", prefetch}};
  };
  (void)shape;
  return {tiles(16, 1, ring, 0),       tiles(16, 1, ring, 256),  tiles(16, 1, ring / 2, 0),
          tiles(8, 1, ring, 0),        tiles(8, 2, ring / 2, 0), tiles(16, 2, ring / 2, 0),
          tiles(16, 1, ring / 2, 256), tiles(16, 1, 2 * ring, 0)};
}

} // namespace mlxcel
