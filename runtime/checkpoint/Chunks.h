// The one form in which kernels see a quantised row: chunks of 32 weights. A chunk is a few words
// of codes and a small field; some consecutive chunks share a group field. Packing only moves bits,
// so every value stays exact. kernels/common/Formats.h decodes it, and each target decides where
// the pieces lie in memory.
#pragma once

#include "runtime/checkpoint/Format.h"

#include <cstddef>
#include <cstdint>

namespace mlxcel {

constexpr int ChunkWeights = 32;

struct ChunkShape {
  int words;               // 32-bit words of codes a chunk: 2 to 8
  int fieldBytes;          // 0, 1 or 2 a chunk
  int groupFieldBytes;     // 0, 2, 4 or 8 a group
  int chunksPerGroup;      // 1, 2, 4 or 8
  bool halfScales = false; // Each half of a chunk has its own scale and bias.
};

ChunkShape chunkShape(const Format &format);

/// One row as the checkpoint stores it. Only MLX's formats keep scales and biases apart.
struct StoredRow {
  const std::byte *data = nullptr;
  const std::byte *scales = nullptr;
  const std::byte *biases = nullptr;
};

/// Writes `words` for each chunk, one field for each chunk and one group field for each group.
/// A kind of field that the format lacks is not written. A chunk whose words and fields are all
/// zero decodes to finite values.
void packChunks(const Format &format, StoredRow row, int64_t columns, uint32_t *words,
                uint16_t *fields, uint64_t *groupFields);

/// The row's values, for any format.
void dequantize(const Format &format, StoredRow row, int64_t columns, float *values);

} // namespace mlxcel
