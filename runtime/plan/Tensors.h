// A plan's tensors in the checkpoints that it is loaded with. A tensor that is missing, or is not
// what the plan was compiled for, is an `Error`.
#pragma once

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/plan/Plan.h"

#include <span>

namespace mlxcel {

const TensorInfo &weightTensor(const TensorSlice &slice,
                               std::span<const Checkpoint *const> checkpoints);

/// Where a weight's rows are read from, in its own format: the mapped file, or a transposed copy.
/// They are only those of a rank's share, but each has all its columns.
class WeightRows {
public:
  WeightRows(const TensorSlice &slice, std::span<const Checkpoint *const> checkpoints);
  WeightRows(const WeightRows &) = delete;
  WeightRows &operator=(const WeightRows &) = delete;

  /// In `stored`.
  int64_t rowOf(int64_t expert, int64_t row) const { return expert * expertRows + firstRow + row; }
  /// Of all that `stored` holds, which may be more than the slice.
  int64_t count() const { return slice.experts * expertRows; }
  /// Drops the pages of some of those rows, if they are the file's.
  void release(int64_t first, int64_t rows) const;
  /// Keeps the system from reading ahead of each row that is touched.
  void expectScatteredReads() const;

  const TensorSlice &slice;
  const Checkpoint *mappedFrom = nullptr; // Null for a copy.
  StoredRows stored;

private:
  void takeShare();

  const TensorInfo &tensor;
  int64_t expertRows, firstRow;
  std::vector<std::byte> copy;
  // For each run of a share's rows: where it is, and its first row in the tensor.
  std::vector<StoredRow> runs;
  std::vector<int64_t> runStarts;
};

std::vector<float> parameterValues(const Buffer &parameter,
                                   std::span<const Checkpoint *const> checkpoints);

} // namespace mlxcel
