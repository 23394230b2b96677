#include "runtime/checkpoint/Chunks.h"

#include "runtime/checkpoint/Decoders.h"
#include "runtime/checkpoint/Packers.h"
#include "runtime/checkpoint/SplitMatrix.h"

namespace mlxcel {
namespace {

using kernels::format::ScalarLanes;

void widen(Encoding encoding, const std::byte *stored, int64_t count, float *values) {
  if (encoding == Encoding::I64) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<float>(packers::load<int64_t>(stored + i * sizeof(int64_t)));
    return;
  }
  visitFloatDecoder(encoding, [&]<class Decoder>(Decoder) {
    using Bits = std::conditional_t<Decoder::Bytes == 4, uint32_t, uint16_t>;
    for (int64_t i = 0; i < count; ++i)
      values[i] =
          Decoder::template decode<ScalarLanes>(packers::load<Bits>(stored + i * Decoder::Bytes));
  });
}

void packBlocks(const Format &format, const std::byte *blocks, ChunkRow &row) {
  visitBlockDecoder(format.encoding, [&]<class Decoder>(Decoder decoder) {
    const int blockBytes = format.blockBytes();
    const auto *block = reinterpret_cast<packers::Block>(blocks);
    for (int64_t chunk = 0; chunk < row.chunks;
         chunk += Decoder::ChunksPerGroup, block += blockBytes)
      row.groupFields[chunk / Decoder::ChunksPerGroup] =
          packers::pack(decoder, block, &row.words[chunk * Decoder::Words], &row.fields[chunk]);
  });
}

template <class Decoder>
void decodeRow(const ChunkRow &row, int chunksPerGroup, float *values) {
  for (int64_t chunk = 0; chunk < row.chunks; ++chunk, values += ChunkWeights) {
    uint32_t words[Decoder::Words];
    std::memcpy(words, &row.words[chunk * Decoder::Words], sizeof words);
    const uint64_t groupField = row.groupFields[chunk / chunksPerGroup];
    const auto map = Decoder::template scales<ScalarLanes>(
        words, row.fields[chunk], groupField, groupField >> 32, chunk % chunksPerGroup);
    float unscaled[8][4];
    if constexpr (Decoder::MultipliesFloats) {
      for (int j = 0; j < 8; ++j)
        Decoder::template values<ScalarLanes>(words[j], unscaled[j]);
    } else {
      uint32_t codes[8];
      Decoder::template codes<ScalarLanes>(words, row.fields[chunk], codes);
      for (int i = 0; i < ChunkWeights; ++i)
        unscaled[i / 4][i % 4] = static_cast<float>(codes[i / 4] >> i % 4 * 8 & 255);
    }
    for (int i = 0; i < ChunkWeights; ++i)
      values[i] = map.scale[i / 16] * unscaled[i / 4][i % 4] + map.bias[i / 16];
  }
}

} // namespace

ChunkShape chunkShape(const Format &format) {
  return visitDecoder(format, [&]<class Decoder>(Decoder) {
    return ChunkShape{Decoder::Words, Decoder::FieldBytes, Decoder::GroupFieldBytes,
                      format.blockWeights() / ChunkWeights, Decoder::HalfScales};
  });
}

ChunkRow::ChunkRow(const Format &format, int64_t columns) : chunks(columns / ChunkWeights) {
  const ChunkShape shape = chunkShape(format);
  fields.resize((chunks + MostChunksPerGroup - 1) / MostChunksPerGroup * MostChunksPerGroup);
  words.resize(fields.size() * shape.words);
  groupFields.resize(fields.size() / shape.chunksPerGroup);
}

void packRows(const Format &format, const StoredRows &stored, int64_t first, int64_t count,
              int64_t columns, const ChunkRowVisitor &visit) {
  ChunkRow packed(format, columns);
  stored.forEachRun(first, count, [&](int64_t start, int64_t rows) {
    if (const StoredRow lead = stored[start]; lead.split)
      return lead.split->pack(format, lead.index, rows, packed,
                              [&](int64_t index) { visit(start - first + index, packed); });
    for (int64_t row = start; row < start + rows; ++row) {
      packBlocks(format, stored[row].data, packed);
      visit(row - first, packed);
    }
  });
}

void dequantize(const Format &format, const StoredRows &stored, int64_t first, int64_t count,
                int64_t columns, float *values) {
  if (format.blockWeights() == 1)
    return stored.forEachRun(first, count, [&](int64_t row, int64_t rows) {
      widen(format.encoding, stored[row].data, rows * columns, values + (row - first) * columns);
    });
  const auto decode =
      visitDecoder(format, []<class Decoder>(Decoder) { return &decodeRow<Decoder>; });
  packRows(format, stored, first, count, columns, [&](int64_t index, const ChunkRow &row) {
    decode(row, format.blockWeights() / ChunkWeights, values + index * columns);
  });
}

} // namespace mlxcel
