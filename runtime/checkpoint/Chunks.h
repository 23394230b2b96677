// The one form in which kernels see a quantised row: chunks of 32 weights. A chunk is a few words
// of codes and a small field; some consecutive chunks share a group field. Packing only moves bits,
// so every value stays exact. kernels/common/Formats.h decodes it, and each target decides where
// the pieces lie in memory.
#pragma once

#include "runtime/checkpoint/Format.h"
#include "runtime/checkpoint/StoredRows.h"

#include <functional>
#include <vector>

namespace mlxcel {

constexpr int ChunkWeights = 32;
constexpr int MostChunksPerGroup = 8;

struct ChunkShape {
  int words;               // 32-bit words of codes a chunk: 1 to 8
  int fieldBytes;          // 0, 1 or 2 a chunk
  int groupFieldBytes;     // 0, 2, 4 or 8 a group
  int chunksPerGroup;      // 1, 2, 4 or 8
  bool halfScales = false; // Each half of a chunk has its own scale and bias.
};

ChunkShape chunkShape(const Format &format);

/// A row's chunks, padded to a multiple of `MostChunksPerGroup`. What pads it is zero, which
/// decodes to finite values, and so is a kind of field that the format lacks.
struct ChunkRow {
  ChunkRow(const Format &format, int64_t columns);

  int64_t chunks;
  std::vector<uint32_t> words;
  std::vector<uint16_t> fields;
  std::vector<uint64_t> groupFields;
};

/// Takes each packed row in turn, with its number among those asked for.
using ChunkRowVisitor = std::function<void(int64_t index, const ChunkRow &row)>;

void packRows(const Format &format, const StoredRows &stored, int64_t first, int64_t count,
              int64_t columns, const ChunkRowVisitor &visit);

/// The rows' values, for any format.
void dequantize(const Format &format, const StoredRows &stored, int64_t first, int64_t count,
                int64_t columns, float *values);

} // namespace mlxcel
