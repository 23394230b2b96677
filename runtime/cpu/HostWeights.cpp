#include "runtime/cpu/HostWeights.h"

#include "runtime/cpu/Tiling.h"
#include "runtime/plan/HostLayout.h"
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

void HostWeights::readRow(const kernels::cpu::Matrix &matrix, int row, float *values) {
  const WeightRows &source = *static_cast<const Weight &>(matrix).source;
  dequantize(source.slice.format, source.stored, source.rowOf(0, row), 1, source.slice.columns,
             values);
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

    const WeightRows &source = sources.emplace_back(buffer.slice, checkpoints);
    const StoredRows &stored = source.stored;
    const bool tiled =
        buffer.multiplied && (!buffer.slice.format.isFloat() || !stored.parts.empty());
    const uint64_t expertBytes =
        tiled ? hostWeightBytes(buffer.slice, true, target) / buffer.slice.experts
              : source.count() / buffer.slice.experts * stored.dataStride;
    const auto *data = reinterpret_cast<const kernels::u8 *>(stored[source.rowOf(0, 0)].data);
    weights.push_back({{data, expertBytes, tiled ? nullptr : readRow}, &source});
    operands[index] = static_cast<kernels::cpu::Matrix *>(&weights.back());
    if (tiled)
      tiledBytes += wholeLines(expertBytes * buffer.slice.experts);
    else if (source.mappedFrom)
      samples[source.mappedFrom];
    if (buffer.bytes == 0) // A hashed table, which may be larger than the memory.
      source.expectScatteredReads();
  }

  // In the plan's order, so that prefetching past one matrix's end begins the next.
  tiles = Pages(tiledBytes, Pages::Use::Dense);
  std::byte *next = tiles.data();
  std::vector<Piece> pieces;
  for (Weight &weight : weights) {
    if (weight.readRow)
      continue;
    weight.data = reinterpret_cast<const kernels::u8 *>(next);
    const TensorSlice &slice = weight.source->slice;
    const int64_t lanes = slice.format.isFloat() ? 1 : hostTileLayout(slice.format, target).lanes;
    const uint64_t tileBytes = weight.expertBytes / ((slice.rows + lanes - 1) / lanes);
    const auto step = int64_t(PieceBytes / tileBytes + 1) * lanes;
    for (int64_t expert = 0; expert < slice.experts; ++expert)
      for (int64_t row = 0; row < slice.rows; row += step)
        pieces.push_back({weight.source, weight.source->rowOf(expert, row),
                          std::min(step, slice.rows - row),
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
    if (weight.source->mappedFrom != &checkpoint || !weight.readRow)
      continue;
    const StoredRows &stored = weight.source->stored;
    for (int64_t point = 0; point <= Intervals; ++point)
      sample.append(reinterpret_cast<const char *>(
                        stored[(weight.source->count() - 1) * point / Intervals].data),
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
    const TensorSlice &slice = piece.source->slice;
    const StoredRows &stored = piece.source->stored;
    if (slice.format.isFloat())
      stored.forEachRun(piece.firstRow, piece.rows, [&](int64_t row, int64_t count) {
        std::memcpy(piece.tiles + (row - piece.firstRow) * stored.dataStride, stored[row].data,
                    count * stored.dataStride);
      });
    else
      tileRows(slice.format, stored, piece.firstRow, piece.rows, slice.columns,
               hostTileLayout(slice.format, target), piece.tiles);
    // A fault may map a whole huge page, and so bring back the end of an earlier piece.
    const int64_t first =
        std::max<int64_t>(piece.firstRow - int64_t(PieceBytes / stored.dataStride) - 1, 0);
    piece.source->release(first, piece.firstRow + piece.rows - first);
  });
  for (const Weight &weight : weights)
    if (!weight.readRow)
      weight.source->release(0, weight.source->count());
}

} // namespace mlxcel::cpu
