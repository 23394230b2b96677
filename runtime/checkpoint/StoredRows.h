// Where a tensor's rows lie in the mapped files.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace mlxcel {

struct SplitMatrix;

/// A row, and with it those that follow in the same run.
struct StoredRow {
  const std::byte *data = nullptr; // Its floats or its blocks, unless there is a `split`.
  const SplitMatrix *split = nullptr;
  int64_t index = 0; // In `split`.
};

struct StoredRows {
  StoredRow first;
  size_t dataStride = 0;
  /// If the rows lie apart in runs of `partRows`, each run's first.
  std::span<const StoredRow> parts;
  int64_t partRows = 0;

  StoredRow operator[](int64_t row) const {
    const StoredRow &start = parts.empty() ? first : parts[row / partRows];
    row = parts.empty() ? row : row % partRows;
    return {start.data + row * dataStride, start.split, start.index + row};
  }

  /// Cuts these rows into runs that are adjacent in memory, and calls `visit(row, count)` for each.
  void forEachRun(int64_t row, int64_t count, const auto &visit) const {
    for (const int64_t end = row + count; row < end; row += count) {
      count = parts.empty() ? end - row : std::min(end - row, partRows - row % partRows);
      visit(row, count);
    }
  }
};

} // namespace mlxcel
