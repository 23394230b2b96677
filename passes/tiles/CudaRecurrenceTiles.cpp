// Tiles of kernels/cuda/recurrence/.
#include "kernels/common/Slabs.h"
#include "passes/tiles/Tiles.h"

namespace mlxcel {

std::vector<Tiles> cudaTiles(const RecurrenceShape &shape, const Target &target) {
  constexpr int StateThreads = 256, MostFloatsPerLane = 16, MostLanes = 32;
  const auto blocks = [&](int lanes) {
    return shape.heads * kernels::ceilDiv(shape.valueSize, StateThreads / lanes);
  };

  int fewest = 8;
  while (fewest < MostLanes && shape.keySize > fewest * MostFloatsPerLane)
    fewest *= 2;
  // More lanes a column make more blocks, which pays until each multiprocessor has one.
  int best = fewest;
  while (best < MostLanes && 8 * best <= shape.keySize &&
         blocks(2 * best) <= target.multiprocessors)
    best *= 2;

  std::vector<Tiles> candidates = {{{"lanes", best}}};
  for (int lanes = fewest; lanes <= MostLanes; lanes *= 2)
    if (lanes != best)
      candidates.push_back({{"lanes", lanes}});
  return candidates;
}

} // namespace mlxcel
