// The size of a weight on a GPU, which the compiler and the loader must agree on.
#pragma once

#include "kernels/common/Slabs.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// For a quantised format.
kernels::SlabLayout slabLayout(const Format &format, int64_t columns);

/// One tile: `kernels::TileRows` rows in slabs or, for a float format, at their padded pitch.
uint64_t deviceTileBytes(const Format &format, int64_t columns);

/// All the experts, each a whole number of tiles.
uint64_t deviceWeightBytes(const TensorSlice &slice);

} // namespace mlxcel
