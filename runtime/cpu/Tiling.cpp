#include "runtime/cpu/Tiling.h"

#include <cstring>

namespace mlxcel::cpu {
namespace {

using kernels::cpu::TileLayout;

/// The low `bytes` of each of `count` values go to one lane of as many vectors.
template <typename Value>
void scatter(const Value *values, int count, int bytes, int lanes, int lane, std::byte *vectors) {
  const auto copy = [&]<typename Stored>(Stored) {
    for (int i = 0; i < count; ++i) {
      const auto stored = Stored(values[i]);
      std::memcpy(vectors + (i * lanes + lane) * sizeof stored, &stored, sizeof stored);
    }
  };
  if (bytes == 4)
    copy(uint32_t{});
  else if (bytes == 2)
    copy(uint16_t{});
  else if (bytes == 1)
    copy(uint8_t{});
}

} // namespace

void tileRows(const Format &format, const StoredRows &stored, int64_t first, int64_t rows,
              int64_t columns, TileLayout layout, std::byte *tiles) {
  const int64_t groups = columns / ChunkWeights / layout.chunksPerGroup;
  const int groupWords = layout.chunksPerGroup * layout.words;
  packRows(format, stored, first, rows, columns, [&](int64_t row, const ChunkRow &packed) {
    const int lane = int(row % layout.lanes);
    std::byte *to = tiles + row / layout.lanes * layout.tileBytes(int(columns));
    for (int64_t group = 0; group < groups; ++group, to += layout.groupBytes()) {
      const uint32_t halves[] = {uint32_t(packed.groupFields[group]),
                                 uint32_t(packed.groupFields[group] >> 32)};
      scatter(halves, layout.groupFieldBytes == 8 ? 2 : 1, std::min(layout.groupFieldBytes, 4),
              layout.lanes, lane, to);
      scatter(&packed.fields[group * layout.chunksPerGroup], layout.chunksPerGroup,
              layout.fieldBytes, layout.lanes, lane, to + layout.fieldOffset(0));
      scatter(&packed.words[group * groupWords], groupWords, 4, layout.lanes, lane,
              to + layout.wordOffset(0, 0));
    }
  });
}

} // namespace mlxcel::cpu
