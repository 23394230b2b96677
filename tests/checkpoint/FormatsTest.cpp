#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/checkpoint/Decoders.h"
#include "tests/checkpoint/RandomRows.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

namespace mlxcel {
namespace {

namespace format = kernels::format;
using format::ScalarLanes;

/// Two rows at once, as a CPU kernel decodes them.
struct PairLanes {
  using Word = uint32_t __attribute__((vector_size(8)));
  using Float = float __attribute__((vector_size(8)));
  using One = ScalarLanes;

  static Float asFloat(Word bits) { return Float{One::asFloat(bits[0]), One::asFloat(bits[1])}; }
  static Float toFloat(Word value) { return __builtin_convertvector(value, Float); }
  static Float half(Word bits) { return Float{One::half(bits[0]), One::half(bits[1])}; }
  static Word gather(const uint32_t *table, Word at) { return Word{table[at[0]], table[at[1]]}; }
  static Word lookup16(format::Codebook table, Word at) {
    return Word{One::lookup16(table, at[0]), One::lookup16(table, at[1])};
  }
};

/// Packs two rows and decodes them side by side, reading only the bytes that the shape declares.
template <class Decoder>
std::vector<float> packAndDecode(const Format &format, StoredRows rows, int64_t columns) {
  using Word = PairLanes::Word;
  const ChunkShape shape = chunkShape(format);
  EXPECT_EQ(shape.words, Decoder::Words);
  EXPECT_EQ(shape.fieldBytes, Decoder::FieldBytes);
  EXPECT_EQ(shape.groupFieldBytes, Decoder::GroupFieldBytes);
  EXPECT_EQ(shape.chunksPerGroup, Decoder::ChunksPerGroup);
  std::vector<ChunkRow> packed;
  packRows(format, rows, 0, 2, columns,
           [&](int64_t, const ChunkRow &row) { packed.push_back(row); });
  std::vector<float> values(2 * columns);
  for (int chunk = 0; chunk < columns / ChunkWeights; ++chunk) {
    Word words[Decoder::Words] = {}, field{}, low{}, high{}, codes[8];
    for (int lane = 0; lane < 2; ++lane) {
      for (int i = 0; i < shape.words; ++i)
        words[i][lane] = packed[lane].words[chunk * shape.words + i];
      uint64_t ownField = 0, group = 0;
      std::memcpy(&ownField, &packed[lane].fields[chunk], shape.fieldBytes);
      std::memcpy(&group, &packed[lane].groupFields[chunk / shape.chunksPerGroup],
                  shape.groupFieldBytes);
      field[lane] = ownField;
      low[lane] = group;
      high[lane] = group >> 32;
    }
    Decoder::template codes<PairLanes>(words, field, codes);
    const auto scales =
        Decoder::template scales<PairLanes>(words, field, low, high, chunk % shape.chunksPerGroup);
    for (int lane = 0; lane < 2; ++lane)
      for (int i = 0; i < ChunkWeights; ++i) {
        const int code = codes[i / 4][lane] >> i % 4 * 8 & 255;
        const int half = Decoder::HalfScales ? i / 16 : 0;
        EXPECT_LE(code, Decoder::MaxCode);
        values[lane * columns + chunk * ChunkWeights + i] =
            scales.scale[half][lane] * code + scales.bias[half][lane];
      }
  }
  return values;
}

class BlockFormat : public testing::TestWithParam<Format> {
protected:
  void SetUp() override {
    for (const TensorInfo &tensor : blocks.tensors())
      if (tensor.format == format)
        stored = &tensor;
    ASSERT_TRUE(stored) << "make_blocks.py does not write " << format.name();
    expected = blocks.readFloats(*blocks.find(stored->name + ".values"));
  }

  const Format format = GetParam();
  const Checkpoint blocks{"tests/checkpoint/data/blocks.gguf"};
  const TensorInfo *stored = nullptr;
  std::vector<float> expected;
};

TEST_P(BlockFormat, DequantizesExactlyAsTheGgufPackage) {
  EXPECT_EQ(blocks.readFloats(*stored), expected);
}

TEST_P(BlockFormat, DecodesOnVectorLanes) {
  visitBlockDecoder(format.encoding, [&]<class Decoder>(Decoder) {
    EXPECT_EQ(packAndDecode<Decoder>(format, blocks.map(*stored), stored->columns()), expected);
  });
}

TEST_P(BlockFormat, PacksWithinTwoPercentOfTheFile) {
  const ChunkShape shape = chunkShape(format);
  EXPECT_EQ(shape.chunksPerGroup * ChunkWeights, format.blockWeights());
  EXPECT_LE(shape.chunksPerGroup * (4 * shape.words + shape.fieldBytes) + shape.groupFieldBytes,
            1.02 * format.blockBytes());
}

TEST_P(BlockFormat, PaddingOfZerosIsFinite) {
  visitBlockDecoder(format.encoding, []<class Decoder>(Decoder) {
    const uint32_t words[Decoder::Words] = {};
    const auto scales = Decoder::template scales<ScalarLanes>(words, 0, 0, 0, 0);
    for (int half = 0; half < 2; ++half)
      EXPECT_EQ(std::abs(scales.scale[half]) + std::abs(scales.bias[half]), 0);
  });
}

TEST_P(BlockFormat, NameRoundTrips) { EXPECT_EQ(Format::parse(format.name()), format); }

INSTANTIATE_TEST_SUITE_P(All, BlockFormat, testing::ValuesIn(samples::blockFormats()),
                         [](const auto &info) { return info.param.name(); });

/// Compares with MLX's definition, read one bit at a time.
template <int Bits, int Group, class Scale>
void checkAffine(Encoding scaleEncoding) {
  constexpr int Columns = 384, Groups = 2 * Columns / Group;
  const Format format{Encoding::Affine, Bits, Group, scaleEncoding};
  SCOPED_TRACE(format.name());
  std::mt19937 random(Bits * Group);
  std::vector<std::byte> stream(2 * format.rowBytes(Columns)), factors(2 * Groups * Scale::Bytes);
  for (std::byte &byte : stream)
    byte = static_cast<std::byte>(random());
  std::vector<float> factorValues;
  for (int i = 0; i < 2 * Groups; ++i) {
    // Either sign, finite, and short enough that a product with a code is exact.
    const uint32_t bits = ((random() & 0x87ff) | 0x3800) << (Scale::Bytes == 4 ? 16 : 0);
    std::memcpy(&factors[i * Scale::Bytes], &bits, Scale::Bytes);
    factorValues.push_back(Scale::template decode<ScalarLanes>(bits));
  }
  std::vector<float> expected;
  for (int i = 0; i < 2 * Columns; ++i) {
    int code = 0;
    for (int bit = 0; bit < Bits; ++bit)
      code |= (std::to_integer<int>(stream[(i * Bits + bit) / 8]) >> (i * Bits + bit) % 8 & 1)
              << bit;
    expected.push_back(factorValues[i / Group] * code + factorValues[Groups + i / Group]);
  }

  SplitMatrix matrix;
  const StoredRows rows =
      samples::rowsOver(stream.data(), format, 2, Columns, Groups / 2 * Scale::Bytes, matrix);
  matrix.scales.data = factors.data();
  matrix.offsets.data = &factors[Groups * Scale::Bytes];
  std::vector<float> values(2 * Columns);
  dequantize(format, rows, 0, 2, Columns, values.data());
  EXPECT_EQ(values, expected);
  EXPECT_EQ((packAndDecode<format::Affine<Bits, Group, Scale>>(format, rows, Columns)), expected);
  EXPECT_EQ(Format::parse(format.name()), format);
}

TEST(Affine, ReadsEveryWidthGroupAndScaleType) {
  checkAffine<2, 32, format::BF16>(Encoding::BF16);
  checkAffine<3, 64, format::F16>(Encoding::F16);
  checkAffine<4, 64, format::BF16>(Encoding::BF16);
  checkAffine<4, 128, format::F32>(Encoding::F32);
  checkAffine<5, 32, format::F32>(Encoding::F32);
  checkAffine<6, 128, format::F16>(Encoding::F16);
  checkAffine<7, 64, format::BF16>(Encoding::BF16);
  checkAffine<8, 32, format::F16>(Encoding::F16);
}

TEST(Nvfp4, IsReadFromAGgufWithEachExpertsScale) {
  const Checkpoint blocks("tests/checkpoint/data/blocks.gguf");
  const TensorInfo &tensor = *blocks.find("NVFP4.weight");
  const std::vector<float> expected = blocks.readFloats(*blocks.find("NVFP4.values"));
  EXPECT_EQ(tensor.format.name(), "nvfp4_g256");
  EXPECT_EQ(blocks.readFloats(tensor), expected);
  EXPECT_EQ(packAndDecode<format::NVFP4<256>>(tensor.format, blocks.map(tensor), tensor.columns()),
            std::vector(expected.begin(), expected.begin() + 2 * tensor.columns()));
  EXPECT_FALSE(blocks.find("NVFP4.scale") || blocks.find("NVFP4.input_scale"));
}

TEST(Fp8, ReadsEveryFiniteCode) {
  using Decoder = format::FP8<32, format::F32>;
  const uint32_t words[8] = {};
  const float scale = Decoder::scales<ScalarLanes>(words, 0, 0x3f800000, 0, 0).scale[0];
  for (uint32_t code = 0; code < 0x7f; ++code) {
    const int exponent = code >> 3, fraction = code & 7;
    const float value = std::ldexp(exponent ? 8 + fraction : fraction, std::max(exponent, 1) - 10);
    float values[4];
    Decoder::values<ScalarLanes>(code * 0x01010101 | 0x80000080, values);
    for (int i = 0; i < 4; ++i)
      ASSERT_EQ(scale * values[i], i % 3 ? value : -value) << code;
  }
}

TEST(Format, SpellsNamesAndDecoders) {
  const Format affine{Encoding::Affine, 4, 64};
  EXPECT_EQ(affine.name(), "affine4_g64_bf16");
  EXPECT_EQ(affine.decoder(), "format::Affine<4, 64, format::BF16>");
  EXPECT_EQ(Format{Encoding::Q4_K}.decoder(), "format::Q4K");
  for (const auto &[name, decoder] :
       {std::pair("int8_g256_f32", "format::ScaledInt<8, 256, format::F32>"),
        {"uint4_g128_f16", "format::ZeroPoint<4, 128, format::F16>"},
        {"fp8_g128_bf16", "format::FP8<128, format::BF16>"},
        {"nvfp4_g64", "format::NVFP4<64>"}})
    EXPECT_EQ(Format::parse(name).value_or(Format()).decoder(), decoder);
  for (const char *name : {"", "affine", "affine9_g64_bf16", "affine4_g48_f16", "q4_k_m",
                           "fp8_g16_f32", "nvfp4", "int1_g32_f16"})
    EXPECT_FALSE(Format::parse(name)) << name;
}

TEST(ScalarLanes, ReadsEveryHalf) {
  for (uint32_t bits = 0; bits < 0x7c00; ++bits) {
    const int exponent = bits >> 10, fraction = bits & 1023;
    const float value =
        std::ldexp(exponent ? 1024 + fraction : fraction, std::max(exponent, 1) - 25);
    ASSERT_EQ(ScalarLanes::half(bits | 0xabcd0000), value);
    ASSERT_EQ(ScalarLanes::half(bits | 0x8000), -value);
  }
  EXPECT_EQ(ScalarLanes::half(0xfc00), -INFINITY);
  EXPECT_TRUE(std::isnan(ScalarLanes::half(0x7e00)));
}

} // namespace
} // namespace mlxcel
