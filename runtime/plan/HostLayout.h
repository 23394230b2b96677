// The size of a weight on the CPU, which the compiler and the loader must agree on.
#pragma once

#include "kernels/common/CpuLayouts.h"
#include "runtime/plan/Plan.h"

namespace mlxcel {

/// For a quantised format.
kernels::cpu::TileLayout hostTileLayout(const Format &format, const Target &target);

/// All the experts. Where they are tiled, each is a whole number of tiles.
uint64_t hostWeightBytes(const TensorSlice &slice, bool multiplied, const Target &target);

} // namespace mlxcel
