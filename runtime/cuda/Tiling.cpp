#include "runtime/cuda/Tiling.h"

#include "runtime/plan/DeviceLayout.h"

#include <algorithm>
#include <cstring>

namespace mlxcel::cuda {
namespace {

using kernels::SlabLayout;
using kernels::TileRows;

constexpr int StepChunks = kernels::StepColumns / ChunkWeights;

/// Puts a row's chunks in their places in a tile.
class Scatterer {
public:
  Scatterer(const SlabLayout &layout, const ChunkRow &packed) : layout(layout), packed(packed) {}

  void scatter(int row, std::byte *tile) const {
    const int lane = StepChunks * row;
    for (int word = 0; word < layout.words; word += layout.pieceWords(word))
      withSize(4 * layout.pieceWords(word), [&](auto size) {
        scatterChunks(size, &packed.words[word], layout.words,
                      tile + layout.wordOffset(0, lane, word));
      });
    withSize(layout.fieldBytes, [&](auto size) {
      scatterChunks(size, packed.fields.data(), 1, tile + layout.fieldOffset(0, lane));
    });
    withSize(layout.groupFieldBytes,
             [&](auto size) { scatterGroups(size, tile + layout.groupFieldOffset(0, lane)); });
  }

private:
  /// With a constant size, each copy is one load and one store.
  template <size_t Size = 16>
  static void withSize(size_t size, const auto &body) {
    if (size == Size)
      body(std::integral_constant<size_t, Size>{});
    else if constexpr (Size > 1)
      withSize<Size / 2>(size, body);
  }

  void scatterChunks(auto size, const auto *from, size_t stride, std::byte *slab) const {
    const int steps = layout.stepsPerSlab(), stepBytes = layout.stepBytes(),
              slabBytes = layout.slabBytes();
    for (int left = layout.slabsPerTile(); left > 0; --left, slab += slabBytes)
      for (int step = 0; step < steps; ++step)
        for (int chunk = 0; chunk < StepChunks; ++chunk, from += stride)
          std::memcpy(slab + step * stepBytes + chunk * size, from, size);
  }

  void scatterGroups(auto size, std::byte *slab) const {
    const int groups = layout.groupsPerSlab(), slabBytes = layout.slabBytes();
    const uint64_t *from = packed.groupFields.data();
    for (int left = layout.slabsPerTile(); left > 0; --left, slab += slabBytes)
      for (int group = 0; group < groups; ++group)
        std::memcpy(slab + group * TileRows * size, from++, size);
  }

  const SlabLayout layout;
  const ChunkRow &packed;
};

/// Puts the runs of a share side by side, where `Value`s hold `count` for every `columns` columns.
template <typename Value>
void copyRuns(std::span<const int64_t> bounds, int64_t count, int64_t columns, const Value *from,
              Value *to) {
  for (size_t run = 0; run < bounds.size(); run += 2)
    to = std::copy(from + bounds[run] / columns * count, from + bounds[run + 1] / columns * count,
                   to);
}

} // namespace

void writeTiles(const Format &format, int64_t columns, const StoredRows &rows, int64_t first,
                int64_t count, std::byte *tiles, const Share &share) {
  const uint64_t tileBytes = deviceTileBytes(format, columns);
  if (count % TileRows)
    std::memset(tiles + count / TileRows * tileBytes, 0, tileBytes);

  if (format.isFloat()) {
    const uint64_t pitch = tileBytes / TileRows, rowBytes = format.rowBytes(columns);
    const std::vector<int64_t> bounds = share ? share.bounds : std::vector<int64_t>{0, columns};
    for (int64_t row = 0; row < count; ++row) {
      copyRuns(bounds, int64_t(format.rowBytes(1)), 1, rows[first + row].data, tiles + row * pitch);
      std::memset(tiles + row * pitch + rowBytes, 0, pitch - rowBytes);
    }
    return;
  }

  const SlabLayout layout = slabLayout(format, columns);
  ChunkRow held(format, columns);
  packRows(format, rows, first, count, share ? share.whole : columns,
           [&](int64_t row, const ChunkRow &packed) {
             copyRuns(share.bounds, layout.words, ChunkWeights, packed.words.data(),
                      held.words.data());
             copyRuns(share.bounds, 1, ChunkWeights, packed.fields.data(), held.fields.data());
             copyRuns(share.bounds, 1, int64_t{ChunkWeights} * layout.chunksPerGroup,
                      packed.groupFields.data(), held.groupFields.data());
             Scatterer(layout, share ? held : packed)
                 .scatter(int(row % TileRows), tiles + row / TileRows * tileBytes);
           });
}

} // namespace mlxcel::cuda
