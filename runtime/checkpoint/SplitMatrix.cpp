#include "runtime/checkpoint/SplitMatrix.h"

#include "runtime/checkpoint/Decoders.h"
#include "runtime/checkpoint/Packers.h"
#include "runtime/support/MappedFile.h"

#include <numeric>

namespace mlxcel {
namespace {

using packers::Block;
using packers::Codes;
using packers::load;
using Layout = SplitMatrix::Layout;

/// Where a file has a matrix transposed, this many rows by this many columns are read together, so
/// that they share the cache's lines.
constexpr int64_t BatchRows = 32, BatchColumns = 256;

int64_t awqPlace(int64_t row) { return row / 8 * 8 + row % 2 * 4 + row % 8 / 2; }

/// The codes of the chunk that starts at `column`.
template <int Bits>
Codes readChunk(const SplitMatrix &matrix, int64_t row, int64_t column) {
  const auto *stored = reinterpret_cast<Block>(matrix.codes);
  const int64_t weight = row * matrix.columns + column;
  uint8_t bytes[ChunkWeights];
  switch (matrix.layout) {
  case Layout::Rows:
    return packers::fromStream<Bits>(stored + weight / 8 * Bits);
  case Layout::SignedRows:
    for (int i = 0; i < ChunkWeights; ++i)
      bytes[i] = stored[weight + i] ^ 0x80;
    break;
  case Layout::Gptq:
    for (int64_t word = 0; word < Bits; ++word)
      std::memcpy(bytes + 4 * word, stored + 4 * ((column / 32 * Bits + word) * matrix.rows + row),
                  4);
    return packers::fromStream<Bits>(bytes);
  case Layout::Awq: {
    const int64_t place = awqPlace(row), stride = matrix.rows / 2;
    for (int i = 0; i < ChunkWeights; ++i)
      bytes[i] = stored[(column + i) * stride + place / 2] >> place % 2 * 4 & 15;
    break;
  }
  case Layout::GgufNvfp4:
    stored += weight / 64 * 36 + 4 + weight % 64 / 2;
    for (int i = 0; i < ChunkWeights; ++i)
      bytes[i] = stored[i / 16 * 8 + i % 8] >> i / 8 % 2 * 4 & 15;
    break;
  }
  return Codes::at(bytes);
}

template <int Bits>
void readCodes(const SplitMatrix &matrix, int64_t first, int64_t count, uint8_t *codes) {
  for (int64_t start = 0; start < matrix.columns; start += BatchColumns)
    for (int64_t row = 0; row < count; ++row)
      for (int64_t column = start; column < std::min(start + BatchColumns, matrix.columns);
           column += ChunkWeights) {
        const Codes chunk = readChunk<Bits>(matrix, first + row, column);
        std::memcpy(codes + row * matrix.columns + column, &chunk, sizeof chunk);
      }
}

template <int Bits>
void packCodes(const SplitMatrix &matrix, const uint8_t *codes, ChunkRow &packed) {
  for (int64_t chunk = 0; chunk < packed.chunks; ++chunk) {
    const uint8_t *own = codes + chunk * ChunkWeights;
    uint8_t ordered[ChunkWeights];
    if (!matrix.columnOrder.empty()) {
      for (int i = 0; i < ChunkWeights; ++i)
        ordered[i] = codes[static_cast<int>(matrix.columnOrder[chunk * ChunkWeights + i])];
      own = ordered;
    }
    packers::putPlanes<Bits>(Codes::at(own), &packed.words[chunk * Bits]);
  }
}

void checkGroups(const SplitMatrix &matrix) {
  for (int64_t column = 0; matrix.groupOfColumn && column < matrix.columns; ++column) {
    const auto stored =
        matrix.columnOrder.empty() ? column : static_cast<int64_t>(matrix.columnOrder[column]);
    if (load<int32_t>(matrix.groupOfColumn + 4 * stored) != column / matrix.scales.blockColumns)
      fail("{}: its g_idx does not give each group {} columns{}", matrix.name,
           matrix.scales.blockColumns, matrix.columnOrder.empty() ? ", in order" : "");
  }
}

uint32_t zeroAt(const SplitMatrix &matrix, int64_t index, int64_t row, int64_t column) {
  const int bits = matrix.offsets.bits;
  const uint32_t mask = (1U << bits) - 1;
  if (matrix.layout == Layout::Gptq && 32 % bits == 0) {
    // Its makers subtract from whole words, so a zero of 0 has borrowed from its neighbour.
    BlockNumbers words = matrix.offsets;
    words.bits = 32;
    words.blockRows = 32 / bits;
    return (words.at(index, row, column) + ~0U / mask * matrix.zeroShift) >> row * bits % 32 & mask;
  }
  const int64_t place = matrix.layout == Layout::Awq ? awqPlace(row) : row;
  return (matrix.offsets.at(index, place, column) + matrix.zeroShift) & mask;
}

uint32_t factorBits(const SplitMatrix &matrix, int64_t index) {
  float factor = 1;
  if (matrix.factor.data)
    factor = visitFloatDecoder(matrix.factorType, [&]<class Type>(Type) {
      return Type::template decode<kernels::format::ScalarLanes>(matrix.factor.at(index, 0, 0));
    });
  return std::bit_cast<uint32_t>(matrix.dividesByFactor ? 1 / factor : factor * matrix.factorUnit);
}

/// `index` counts the matrices of a stack, and `row` is within that one.
void packScales(const SplitMatrix &matrix, const Format &format, int64_t index, int64_t row,
                ChunkRow &packed) {
  const auto scale = [&](int64_t column) { return matrix.scales.at(index, row, column); };
  if (format.encoding == Encoding::MXFP4) {
    for (int64_t chunk = 0; chunk < packed.chunks; ++chunk)
      packed.fields[chunk] = scale(chunk * ChunkWeights);
    return;
  }
  const int64_t groups = matrix.columns / format.group;
  if (format.encoding == Encoding::NVFP4) {
    for (int64_t chunk = 0; chunk < packed.chunks; ++chunk)
      packed.fields[chunk] = scale(chunk * ChunkWeights) | scale(chunk * ChunkWeights + 16) << 8;
    std::fill_n(packed.groupFields.begin(), groups, factorBits(matrix, index));
    return;
  }
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t column = group * format.group;
    uint64_t offset = 0;
    if (format.encoding == Encoding::Affine)
      offset = matrix.offsets.at(index, row, column);
    if (format.encoding == Encoding::ZeroPoint)
      offset = zeroAt(matrix, index, row, column);
    packed.groupFields[group] = scale(column) | offset << matrix.scales.bits;
  }
}

} // namespace

uint32_t BlockNumbers::at(int64_t matrix, int64_t row, int64_t column) const {
  // Sizes are below 2^32, where division is several times as fast.
  const int64_t down = uint32_t(row) / uint32_t(blockRows),
                across = uint32_t(column) / uint32_t(blockColumns);
  const std::byte *stream =
      data + matrix * matrixStride + (runsDown ? across : down) * streamStride;
  const int64_t firstBit = (runsDown ? down : across) * bits;
  uint64_t value = 0;
  for (int64_t byte = (firstBit + bits - 1) / 8; byte >= firstBit / 8; --byte)
    value = value << 8 | std::to_integer<uint64_t>(stream[byte / 4 * wordStride + byte % 4]);
  return value >> firstBit % 8 & ((uint64_t{1} << bits) - 1);
}

void SplitMatrix::pack(const Format &format, int64_t first, int64_t count, ChunkRow &packed,
                       const std::function<void(int64_t)> &visit) const {
  checkGroups(*this);
  std::vector<uint8_t> batch(std::min(count, BatchRows) * columns);
  visitBits(chunkShape(format).words, [&]<int Bits>(std::integral_constant<int, Bits>) {
    for (int64_t index = 0; index < count; ++index) {
      const int64_t row = first + index;
      if (index % BatchRows == 0)
        readCodes<Bits>(*this, row, std::min(count - index, BatchRows), batch.data());
      packCodes<Bits>(*this, &batch[index % BatchRows * columns], packed);
      packScales(*this, format, row / rows, row % rows, packed);
      visit(index);
    }
  });
}

void SplitMatrix::release(int64_t first, int64_t count) const {
  if (first + count == matrices * rows) {
    for (const std::span<const std::byte> extent : extents)
      MappedFile::release(extent.data(), extent.size());
  } else if (layout != Layout::Gptq && layout != Layout::Awq) {
    const size_t rowBytes = extents.front().size() / (matrices * rows);
    MappedFile::release(codes + first * rowBytes, count * rowBytes);
  }
}

int largestGroup(int64_t columns, int64_t sharing) {
  return static_cast<int>(std::gcd(std::gcd(columns, sharing), MostChunksPerGroup * ChunkWeights));
}

} // namespace mlxcel
