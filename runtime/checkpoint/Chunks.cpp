#include "runtime/checkpoint/Chunks.h"

#include "runtime/checkpoint/Decoders.h"
#include "runtime/checkpoint/Packers.h"

#include <type_traits>

namespace mlxcel {
namespace {

using kernels::format::ScalarLanes;
using packers::Block;

template <int Bits = 2, typename Visitor>
void visitBits(int bits, Visitor visit) {
  if (bits == Bits)
    visit(std::integral_constant<int, Bits>{});
  else if constexpr (Bits < 8)
    visitBits<Bits + 1>(bits, visit);
}

void widen(Encoding encoding, const std::byte *stored, int64_t count, float *values) {
  visitFloatDecoder(encoding, [&]<class Decoder>(Decoder) {
    using Bits = std::conditional_t<Decoder::Bytes == 4, uint32_t, uint16_t>;
    for (int64_t i = 0; i < count; ++i)
      values[i] =
          Decoder::template decode<ScalarLanes>(packers::load<Bits>(stored + i * Decoder::Bytes));
  });
}

void applyScale(const void *codes, int count, float scale, float bias, float *values) {
  for (int i = 0; i < count; ++i)
    values[i] = scale * static_cast<Block>(codes)[i] + bias;
}

void packAffine(const Format &format, StoredRow row, int64_t columns, uint32_t *words,
                uint64_t *groupFields) {
  visitBits(format.bits, [&](auto bits) {
    constexpr int Bits = decltype(bits)::value;
    const auto *stream = reinterpret_cast<Block>(row.data);
    for (int64_t chunk = 0; chunk < columns / ChunkWeights; ++chunk)
      packers::putPlanes<Bits>(packers::fromStream<Bits>(stream + chunk * 4 * Bits),
                               words + chunk * Bits);
  });
  const auto pairUp = [&]<typename Scale>(Scale) {
    for (int64_t group = 0, groups = columns / format.group; group < groups; ++group) {
      const uint64_t bias = packers::load<Scale>(row.biases + group * sizeof(Scale));
      groupFields[group] =
          packers::load<Scale>(row.scales + group * sizeof(Scale)) | bias << 8 * sizeof(Scale);
    }
  };
  format.scales == Encoding::F32 ? pairUp(uint32_t{}) : pairUp(uint16_t{});
}

void dequantizeAffine(const Format &format, StoredRow row, int64_t columns, float *values) {
  const int scaleBytes = Format{format.scales}.blockBytes();
  for (int64_t group = 0; group < columns / format.group; ++group) {
    float scale = 0, bias = 0;
    widen(format.scales, row.scales + group * scaleBytes, 1, &scale);
    widen(format.scales, row.biases + group * scaleBytes, 1, &bias);
    visitBits(format.bits, [&](auto bits) {
      for (int64_t at = group * format.group; at < (group + 1) * format.group; at += ChunkWeights) {
        const packers::Codes codes = packers::fromStream<decltype(bits)::value>(
            reinterpret_cast<Block>(row.data) + at / 8 * bits);
        applyScale(&codes, ChunkWeights, scale, bias, values + at);
      }
    });
  }
}

template <class Decoder>
void dequantizeBlock(Block block, float *values) {
  uint32_t words[Decoder::ChunksPerGroup * Decoder::Words];
  uint16_t fields[Decoder::ChunksPerGroup] = {};
  const uint64_t groupField = packers::pack(Decoder{}, block, words, fields);
  for (int chunk = 0; chunk < Decoder::ChunksPerGroup; ++chunk, values += ChunkWeights) {
    uint32_t own[Decoder::Words], codes[8];
    std::memcpy(own, words + chunk * Decoder::Words, sizeof own);
    Decoder::template codes<ScalarLanes>(own, fields[chunk], codes);
    const auto scales = Decoder::template scales<ScalarLanes>(own, fields[chunk], groupField,
                                                              groupField >> 32, chunk);
    for (int half = 0; half < 2; ++half)
      applyScale(codes + 4 * half, 16, scales.scale[half], scales.bias[half], values + 16 * half);
  }
}

} // namespace

ChunkShape chunkShape(const Format &format) {
  if (format.encoding == Encoding::Affine)
    return {format.bits, 0, 2 * Format{format.scales}.blockBytes(), format.group / ChunkWeights};
  return visitBlockDecoder(format.encoding, []<class Decoder>(Decoder) {
    return ChunkShape{Decoder::Words, Decoder::FieldBytes, Decoder::GroupFieldBytes,
                      Decoder::ChunksPerGroup, Decoder::HalfScales};
  });
}

void packChunks(const Format &format, StoredRow row, int64_t columns, uint32_t *words,
                uint16_t *fields, uint64_t *groupFields) {
  if (format.encoding == Encoding::Affine)
    return packAffine(format, row, columns, words, groupFields);
  visitBlockDecoder(format.encoding, [&]<class Decoder>(Decoder decoder) {
    const int blockBytes = format.blockBytes();
    const auto *block = reinterpret_cast<Block>(row.data);
    for (int64_t left = columns / format.blockWeights(); left > 0; --left, block += blockBytes) {
      const uint64_t groupField = packers::pack(decoder, block, words, fields);
      words += Decoder::ChunksPerGroup * Decoder::Words;
      if (Decoder::FieldBytes > 0)
        fields += Decoder::ChunksPerGroup;
      if (Decoder::GroupFieldBytes > 0)
        *groupFields++ = groupField;
    }
  });
}

void dequantize(const Format &format, StoredRow row, int64_t columns, float *values) {
  if (format.isFloat()) {
    widen(format.encoding, row.data, columns, values);
  } else if (format.encoding == Encoding::I64) {
    for (int64_t i = 0; i < columns; ++i)
      values[i] = static_cast<float>(packers::load<int64_t>(row.data + i * sizeof(int64_t)));
  } else if (format.encoding == Encoding::Affine) {
    dequantizeAffine(format, row, columns, values);
  } else {
    visitBlockDecoder(format.encoding, [&]<class Decoder>(Decoder) {
      const int weights = format.blockWeights(), bytes = format.blockBytes();
      for (int64_t block = 0; block < columns / weights; ++block)
        dequantizeBlock<Decoder>(reinterpret_cast<Block>(row.data) + block * bytes,
                                 values + block * weights);
    });
  }
}

} // namespace mlxcel
