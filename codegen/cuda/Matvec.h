// What the matmul for many rows takes over from the one for a few, so as to give its bits.
#pragma once

#include "codegen/Schedule.h"

namespace mlxcel::cuda {

/// The slabs of 8 rows of one matrix.
struct TileSlabs {
  int count, bytes, columns; // The last two are of one slab.

  explicit TileSlabs(const MatmulTerm &term);
};

struct OrderOfSums {
  int inputThreads;
  std::vector<int> splits; // The tasks of each term, part after part.
};

OrderOfSums orderOfSums(const MatmulShape &shape, const ScheduleRequest &request);

} // namespace mlxcel::cuda
