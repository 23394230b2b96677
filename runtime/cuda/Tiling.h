// Re-lays a checkpoint's rows as kernels/common/Slabs.h describes.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Plan.h"

namespace mlxcel::cuda {

/// Writes every byte of the tiles that hold `count` rows from `first` on, padding included. With a
/// `share`, the rows are wider, and the `columns` are those of it.
void writeTiles(const Format &format, int64_t columns, const StoredRows &rows, int64_t first,
                int64_t count, std::byte *tiles, const Share &share = {});

} // namespace mlxcel::cuda
