// What needs no device.
#include "runtime/cuda/MemoryBudget.h"
#include "runtime/cuda/Tiling.h"
#include "runtime/plan/DeviceLayout.h"
#include "tests/checkpoint/RandomRows.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace mlxcel::cuda {
namespace {

constexpr uint64_t GiB = 1 << 30;

TEST(MemoryBudget, OnlyAnIntegratedGpuCountsThePageCacheAsFree) {
  EXPECT_EQ(memoryBudget({41 * GiB, 128 * GiB, 115 * GiB, true}, {}), 107 * GiB);
  EXPECT_EQ(memoryBudget({41 * GiB, 128 * GiB, 115 * GiB, false}, {}), 40 * GiB + GiB / 2);
  EXPECT_EQ(memoryBudget({GiB / 4, 12 * GiB, 115 * GiB, false}, {}), 0);
}

TEST(MemoryBudget, LeavesWindowsMoreRoom) {
  EXPECT_EQ(memoryBudget({.deviceFree = 11 * GiB, .deviceTotal = 12 * GiB, .isUnderWsl = true}, {}),
            10 * GiB);
}

TEST(MemoryBudget, CapIncludesTheContext) {
  const MemoryReadings readings{79 * GiB + GiB / 2, 80 * GiB, 0, false};
  EXPECT_EQ(memoryBudget(readings, 11 * GiB), 11 * GiB - GiB / 8 * 5);
  EXPECT_EQ(memoryBudget(readings, 1), 0);
  EXPECT_EQ(memoryBudget(readings, 999 * GiB), memoryBudget(readings, {}));
}

/// Puts each piece where Slabs.h says, one at a time.
std::vector<std::byte> plainTiles(const Format &format, int columns, const StoredRows &stored,
                                  int rows) {
  const kernels::SlabLayout layout = slabLayout(format, columns);
  std::vector<std::byte> tiles(layout.matrixBytes(rows));
  const int chunks = columns / ChunkWeights;
  packRows(format, stored, 0, rows, columns, [&](int row, const ChunkRow &packed) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const int step = chunk / 4 % layout.stepsPerSlab(), lane = row % 8 * 4 + chunk % 4;
      std::byte *slab = &tiles[row / 8 * layout.tileBytes()] +
                        chunk / 4 / layout.stepsPerSlab() * layout.slabBytes();
      for (int word = 0; word < layout.words; ++word)
        std::memcpy(slab + layout.wordOffset(step, lane, word),
                    &packed.words[chunk * layout.words + word], 4);
      std::memcpy(slab + layout.fieldOffset(step, lane), &packed.fields[chunk], layout.fieldBytes);
      std::memcpy(slab + layout.groupFieldOffset(step, lane),
                  &packed.groupFields[chunk / layout.chunksPerGroup], layout.groupFieldBytes);
    }
  });
  return tiles;
}

TEST(Tiling, EveryFormatLiesAsSlabsSays) {
  std::vector<Format> formats = samples::blockFormats();
  for (const int group : {32, 128, 256})
    formats.insert(formats.end(), {{Encoding::Int, 4, group},
                                   {Encoding::ZeroPoint, 3, group},
                                   {Encoding::FP8, 8, group, Encoding::F32},
                                   {Encoding::NVFP4, 4, group, Encoding::F32}});
  for (const int bits : {2, 3, 4, 5, 6, 8})
    for (const int group : {32, 64, 128})
      formats.push_back({Encoding::Affine, bits, group, bits % 2 ? Encoding::F32 : Encoding::BF16});

  std::mt19937 random(1);
  std::vector<std::byte> bytes(1 << 16);
  for (std::byte &byte : bytes)
    byte = std::byte(random());
  for (const Format &format : formats)
    for (const int blocks : {1, 3, 6, 9}) {
      const int columns = blocks * format.blockWeights(), rows = 7 + blocks;
      SplitMatrix matrix;
      const StoredRows stored = samples::rowsOver(bytes.data(), format, rows, columns, 512, matrix);
      const std::vector<std::byte> expected = plainTiles(format, columns, stored, rows);
      std::vector<std::byte> tiles(expected.size(), std::byte{0xEE});
      writeTiles(format, columns, stored, 0, rows, tiles.data());
      EXPECT_TRUE(tiles == expected) << format.name() << " of " << columns << " columns";
    }
}

} // namespace
} // namespace mlxcel::cuda
