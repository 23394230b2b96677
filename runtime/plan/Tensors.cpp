#include "runtime/plan/Tensors.h"

#include "runtime/support/Error.h"
#include "runtime/support/MappedFile.h"
#include "runtime/support/Parallel.h"

#include <cstring>
#include <numeric>

namespace mlxcel {
namespace {

const TensorInfo &findTensor(const TensorSlice &slice,
                             std::span<const Checkpoint *const> checkpoints) {
  if (slice.checkpoint >= std::ssize(checkpoints))
    fail("the plan needs a drafter's checkpoint, for {}", slice.tensor);
  const Checkpoint &checkpoint = *checkpoints[slice.checkpoint];
  const TensorInfo *tensor = checkpoint.find(slice.tensor);
  if (!tensor)
    fail("{} has no tensor {}", checkpoint.path().string(), slice.tensor);
  return *tensor;
}

std::vector<std::byte> transposedCopy(const TensorSlice &slice, const TensorInfo &tensor,
                                      const StoredRows &stored) {
  const uint64_t size = slice.format.rowBytes(1), matrixBytes = slice.rows * slice.columns * size;
  std::vector<std::byte> copy(slice.experts * matrixBytes);
  parallelFor(slice.experts, [&](size_t expert) {
    std::vector<float> decoded(slice.rows);
    for (int64_t column = 0; column < slice.columns; ++column) {
      const int64_t source = expert * (tensor.rows() / slice.experts) + slice.firstRow + column;
      if (!tensor.format.isFloat())
        dequantize(tensor.format, stored, source, 1, slice.rows, decoded.data());
      const std::byte *values =
          tensor.format.isFloat() ? stored[source].data : std::as_bytes(std::span(decoded)).data();
      for (int64_t row = 0; row < slice.rows; ++row)
        std::memcpy(&copy[expert * matrixBytes + (row * slice.columns + column) * size],
                    values + row * size, size);
    }
  });
  return copy;
}

/// How many of a tensor's rows make one of the slice's. A convolution's weights have more
/// dimensions than the matrix that they are.
int64_t joinedRows(const TensorSlice &slice, const TensorInfo &tensor) {
  const bool isConvolution =
      tensor.shape.size() > 3 && tensor.format.isFloat() && !slice.transposed;
  return isConvolution && tensor.shape[0] == slice.rows ? tensor.rows() / slice.rows : 1;
}

std::vector<float> integerLimbs(const Checkpoint &checkpoint, const TensorInfo &tensor) {
  if (tensor.format.encoding != Encoding::I64 || tensor.rows() != 1)
    fail("{}: expected one row of integers, found {} [{}, {}]", tensor.name, tensor.format.name(),
         tensor.rows(), tensor.columns());
  std::vector<uint16_t> limbs(tensor.bytes / sizeof(uint16_t));
  std::memcpy(limbs.data(), checkpoint.map(tensor)[0].data, tensor.bytes);
  return {limbs.begin(), limbs.end()};
}

} // namespace

const TensorInfo &weightTensor(const TensorSlice &own,
                               std::span<const Checkpoint *const> checkpoints) {
  const TensorSlice slice = own.whole();
  const TensorInfo &tensor = findTensor(slice, checkpoints);
  const int64_t rows = slice.transposed ? slice.columns : slice.rows,
                columns = slice.transposed ? slice.rows : slice.columns;
  const int64_t joined = joinedRows(slice, tensor);
  if ((slice.transposed ? tensor.format.asFloats() : tensor.format) != slice.format ||
      tensor.columns() * joined != columns ||
      tensor.rows() / joined / slice.experts < slice.firstRow + rows)
    fail("{}: the plan was compiled for {} [{}, {}], but the checkpoint has {} [{}, {}]",
         slice.tensor, slice.format.name(), slice.experts * (slice.firstRow + rows), columns,
         tensor.format.name(), tensor.rows(), tensor.columns());
  return tensor;
}

WeightRows::WeightRows(const TensorSlice &slice, std::span<const Checkpoint *const> checkpoints)
    : slice(slice), tensor(weightTensor(slice, checkpoints)),
      firstRow(slice.transposed ? 0 : slice.firstRow) {
  const TensorSlice whole = slice.whole();
  expertRows = whole.rows;
  const Checkpoint &checkpoint = *checkpoints[slice.checkpoint];
  stored = checkpoint.map(tensor);
  if (slice.transposed) {
    copy = transposedCopy(whole, tensor, stored);
    stored = {{copy.data()}, slice.format.rowBytes(whole.columns)};
    checkpoint.release(tensor, 0, tensor.rows());
  } else if (joinedRows(whole, tensor) > 1) {
    stored = {{stored[0].data}, slice.format.rowBytes(whole.columns)};
  } else {
    expertRows = tensor.rows() / whole.experts;
    mappedFrom = &checkpoint;
  }
  if (slice.expertShare || slice.rowShare)
    takeShare();
}

void WeightRows::takeShare() {
  int64_t length = slice.rows;
  for (const int64_t bound : slice.rowShare.bounds)
    length = std::gcd(length, bound);
  if (!stored.parts.empty())
    length = std::gcd(std::gcd(length, stored.partRows), std::gcd(firstRow, expertRows));
  const std::vector<int64_t> rows = slice.rowShare.indices(slice.rows);
  for (const int64_t expert : slice.expertShare.indices(slice.experts))
    for (int64_t row = 0; row < slice.rows; row += length)
      runs.push_back(stored[runStarts.emplace_back(rowOf(expert, rows[row]))]);
  stored = {runs.front(), stored.dataStride, runs, length};
  expertRows = slice.rows;
  firstRow = 0;
}

void WeightRows::release(int64_t first, int64_t rows) const {
  if (!mappedFrom)
    return;
  if (runs.empty())
    return mappedFrom->release(tensor, first, rows);
  stored.forEachRun(first, rows, [&](int64_t row, int64_t count) {
    mappedFrom->release(tensor, runStarts[row / stored.partRows] + row % stored.partRows, count);
  });
}

void WeightRows::expectScatteredReads() const {
  stored.forEachRun(0, count(), [&](int64_t row, int64_t rows) {
    MappedFile::expectScatteredReads(stored[row].data, rows * stored.dataStride);
  });
}

std::vector<float> parameterValues(const Buffer &parameter,
                                   std::span<const Checkpoint *const> checkpoints) {
  const TensorSlice &slice = parameter.slice;
  const TensorInfo &tensor = findTensor(slice, checkpoints);
  const Checkpoint &checkpoint = *checkpoints[slice.checkpoint];
  std::vector<float> values = slice.format.encoding == Encoding::I64
                                  ? integerLimbs(checkpoint, tensor)
                                  : checkpoint.readFloats(tensor);
  const Share &share = slice.columnShare;
  const uint64_t expected = share ? share.whole : parameter.bytes / sizeof(float);
  if (values.size() > expected || (share && values.size() < expected))
    fail("{}: the plan was compiled for {} values, but the checkpoint has {}", slice.tensor,
         expected, values.size());
  if (!share)
    return values;
  std::vector<float> held;
  for (const int64_t index : share.indices(slice.columns))
    held.push_back(values[index]);
  return held;
}

} // namespace mlxcel
