#include "runtime/cpu/HostWeights.h"

#include "runtime/cpu/Tiling.h"
#include "runtime/plan/HostLayout.h"
#include "runtime/plan/Tensors.h"
#include "runtime/support/Error.h"
#include "runtime/support/Parallel.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cpu {
namespace {

/// Rows are tiled, and their pages dropped, about this many bytes at a time.
constexpr uint64_t PieceBytes = 2 << 20;

uint64_t wholeLines(uint64_t bytes) {
  return (bytes + kernels::cpu::CacheLine - 1) / kernels::cpu::CacheLine * kernels::cpu::CacheLine;
}

} // namespace

int64_t HostWeights::Weight::tensorRow(int64_t expert, int64_t row) const {
  return expert * (tensor->rows() / slice->experts) + slice->firstRow + row;
}

void HostWeights::readRow(const kernels::cpu::Matrix &matrix, int row, float *values) {
  const auto &weight = static_cast<const Weight &>(matrix);
  dequantize(weight.slice->format, weight.checkpoint->map(*weight.tensor), weight.tensorRow(0, row),
             1, weight.slice->columns, values);
}

HostWeights::HostWeights(const Plan &plan, std::span<const Checkpoint *const> checkpoints,
                         const Target &target)
    : operands(plan.buffers.size()) {
  uint64_t tiledBytes = 0;
  for (size_t index = 0; index < plan.buffers.size(); ++index) {
    const Buffer &buffer = plan.buffers[index];
    if (plan.target.isCuda() && !buffer.onHost)
      continue;
    if (buffer.kind == Buffer::Kind::Constant)
      operands[index] = vectors.emplace_back(buffer.values).data();
    if (buffer.kind == Buffer::Kind::Parameter)
      operands[index] = vectors.emplace_back(parameterValues(buffer, checkpoints)).data();
    if (buffer.kind != Buffer::Kind::Weight)
      continue;

    const TensorInfo &tensor = weightTensor(buffer.slice, checkpoints);
    const Checkpoint &checkpoint = *checkpoints[buffer.slice.checkpoint];
    const StoredRows stored = checkpoint.map(tensor);
    const bool tiled =
        buffer.multiplied && (!buffer.slice.format.isFloat() || !stored.parts.empty());
    const uint64_t expertBytes =
        tiled ? hostWeightBytes(buffer.slice, true, target) / buffer.slice.experts
              : tensor.rows() / buffer.slice.experts * stored.dataStride;
    const auto *data = reinterpret_cast<const kernels::u8 *>(stored[buffer.slice.firstRow].data);
    weights.push_back(
        {{data, expertBytes, tiled ? nullptr : readRow}, &checkpoint, &tensor, &buffer.slice});
    operands[index] = static_cast<kernels::cpu::Matrix *>(&weights.back());
    if (tiled)
      tiledBytes += wholeLines(expertBytes * buffer.slice.experts);
    else
      samples[&checkpoint];
  }

  // In the plan's order, so that prefetching past one matrix's end begins the next.
  tiles = Pages(tiledBytes, Pages::Use::Dense);
  std::byte *next = tiles.data();
  std::vector<Piece> pieces;
  for (Weight &weight : weights) {
    if (weight.readRow)
      continue;
    weight.data = reinterpret_cast<const kernels::u8 *>(next);
    const TensorSlice &slice = *weight.slice;
    const int64_t lanes = slice.format.isFloat() ? 1 : hostTileLayout(slice.format, target).lanes;
    const uint64_t tileBytes = weight.expertBytes / ((slice.rows + lanes - 1) / lanes);
    const auto step = int64_t(PieceBytes / tileBytes + 1) * lanes;
    for (int64_t expert = 0; expert < slice.experts; ++expert)
      for (int64_t row = 0; row < slice.rows; row += step)
        pieces.push_back({&weight, weight.tensorRow(expert, row), std::min(step, slice.rows - row),
                          next + expert * weight.expertBytes + row / lanes * tileBytes});
    next += wholeLines(weight.expertBytes * slice.experts);
  }
  tile(pieces, target);
  for (auto &[checkpoint, sample] : samples)
    sample = sampleMapped(*checkpoint);
}

std::string HostWeights::sampleMapped(const Checkpoint &checkpoint) const {
  constexpr int64_t Intervals = 7;
  constexpr size_t RowBytes = 64;
  std::string sample;
  for (const Weight &weight : weights) {
    if (weight.checkpoint != &checkpoint || !weight.readRow)
      continue;
    const StoredRows stored = checkpoint.map(*weight.tensor);
    for (int64_t point = 0; point <= Intervals; ++point)
      sample.append(reinterpret_cast<const char *>(
                        stored[(weight.tensor->rows() - 1) * point / Intervals].data),
                    std::min(RowBytes, stored.dataStride));
  }
  return sample;
}

void HostWeights::checkFiles() const {
  // A new time alone is no reason to stop: Ollama gives one to each file that a new model reuses.
  for (const auto &[checkpoint, sample] : samples)
    if (const Path file = checkpoint->touchedFile();
        !file.empty() && sampleMapped(*checkpoint) != sample)
      fail("{} was overwritten while its weights were in use: start again", file.string());
}

void HostWeights::tile(const std::vector<Piece> &pieces, const Target &target) {
  parallelFor(pieces.size(), [&](size_t index) {
    const Piece &piece = pieces[index];
    const Checkpoint &checkpoint = *piece.weight->checkpoint;
    const TensorInfo &tensor = *piece.weight->tensor;
    const StoredRows stored = checkpoint.map(tensor);
    if (tensor.format.isFloat())
      stored.forEachRun(piece.firstRow, piece.rows, [&](int64_t row, int64_t count) {
        std::memcpy(piece.tiles + (row - piece.firstRow) * stored.dataStride, stored[row].data,
                    count * stored.dataStride);
      });
    else
      tileRows(tensor.format, stored, piece.firstRow, piece.rows, tensor.columns(),
               hostTileLayout(tensor.format, target), piece.tiles);
    // A fault may map a whole huge page, and so bring back the end of an earlier piece.
    const int64_t first =
        std::max<int64_t>(piece.firstRow - int64_t(PieceBytes / stored.dataStride) - 1, 0);
    checkpoint.release(tensor, first, piece.firstRow + piece.rows - first);
  });
  for (const Weight &weight : weights)
    if (!weight.readRow)
      weight.checkpoint->release(*weight.tensor, 0, weight.tensor->rows());
}

} // namespace mlxcel::cpu
