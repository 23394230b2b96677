#pragma once

#include "kernels/common/CpuLayouts.h"
#include "runtime/checkpoint/Checkpoint.h"

namespace mlxcel::cpu {

/// Lays `rows` of `stored`, from `first` on, out as whole tiles, into zeroed memory.
void tileRows(const Format &format, const StoredRows &stored, int64_t first, int64_t rows,
              int64_t columns, kernels::cpu::TileLayout layout, std::byte *tiles);

} // namespace mlxcel::cpu
