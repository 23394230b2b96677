// The sizes that an image takes, and its place among a prompt's tokens.
#include "runtime/engine/PrefillPlan.h"
#include "runtime/engine/vision/PictureLayout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace mlxcel::engine {
namespace {

using image::Size;

// As they are published.
constexpr PictureRecipe Qwen{.block = 2, .leastPixels = 1 << 16, .mostPixels = 1 << 24};
constexpr int64_t GemmaPixels = int64_t{280} * 48 * 48;
constexpr PictureRecipe Gemma4{.block = 3, .leastPixels = GemmaPixels, .mostPixels = GemmaPixels};
constexpr PictureRecipe SmolVlm{.block = 4, .tile = 512, .tiledSide = 2048};

TEST(PictureLayout, IsThatOfTransformers) {
  struct Case {
    Size stored, qwen, gemma4, tiles;
  };
  constexpr Case Cases[] = {
      {{1920, 1080}, {1920, 1088}, {1056, 576}, {4, 3}},
      {{640, 480}, {640, 480}, {912, 672}, {4, 3}},
      {{100, 37}, {448, 160}, {1296, 480}, {4, 2}},
      {{1080, 2400}, {1088, 2400}, {528, 1152}, {2, 4}},
      {{4032, 3024}, {2336, 1760}, {912, 672}, {4, 3}},
      {{1200, 1200}, {1216, 1216}, {768, 768}, {4, 4}},
      {{48, 80}, {224, 352}, {576, 1008}, {3, 4}},
      {{2049, 513}, {2048, 512}, {1584, 384}, {4, 1}},
      {{3000, 40}, {3008, 32}, {6912, 48}, {4, 1}},
  };
  for (const auto &[stored, qwen, gemma4, tiles] : Cases) {
    EXPECT_EQ(PictureLayout(stored, Qwen).size, qwen) << stored.width;
    EXPECT_EQ(PictureLayout(stored, Gemma4).size, gemma4) << stored.width;
    EXPECT_EQ(PictureLayout(stored, SmolVlm).tiles, tiles) << stored.width;
  }
}

TEST(PictureLayout, GivesAnyImageWholeBlocksThatThePlansHold) {
  std::mt19937 random(1);
  std::uniform_real_distribution exponent(0.0, 6.0);
  const auto anySide = [&] { return int(std::pow(10, exponent(random))); };
  for (int turn = 0; turn < 20000; ++turn)
    for (const PictureRecipe &recipe : {Qwen, Gemma4, SmolVlm}) {
      const PictureLayout layout({anySide(), anySide()}, recipe);
      const int side = recipe.patch * recipe.block;
      ASSERT_TRUE(layout.size.width % side == 0 && layout.size.height % side == 0);
      ASSERT_GT(layout.size.pixels(), 0);
      ASSERT_LE(layout.size.pixels() / recipe.patch / recipe.patch, mostPatchesOf(recipe));
      ASSERT_LE(layout.pictures(), 17);
    }
}

TEST(Pictures, ThatAreSeenWholeLieInOnePiece) {
  constexpr int MostRows = 48, TailRows = 16;
  std::mt19937 random(2);
  for (int turn = 0; turn < 500; ++turn) {
    Prompt prompt;
    int length = 1;
    for (int count = 0; count < 4; ++count) {
      length += int(random() % 70);
      prompt.boundaries.push_back(length);
      prompt.pictures.push_back({.first = length + 1,
                                 .rows = 1 + int(random() % 6),
                                 .columns = 1 + int(random() % 8),
                                 .isSeenWhole = true});
      length = prompt.pictures.back().end() + 1;
    }
    prompt.tokens.resize(length + random() % 20);
    const PrefillPlan plan(prompt, MostRows, turn % 2, TailRows);
    for (int start = 0; const int cut : plan.cuts()) {
      ASSERT_LE(cut - std::exchange(start, cut), MostRows);
      for (const Picture &picture : prompt.pictures)
        ASSERT_TRUE(cut <= picture.first || cut >= picture.end());
    }
    ASSERT_GE(plan.tailStart(), prompt.pictures.back().end());
  }
}

TEST(Pictures, WithAxesTakeAsManyPositionsAsTheirLongerSide) {
  const std::vector<Picture> pictures = {{.first = 5, .rows = 2, .columns = 3, .hasAxes = true},
                                         {.first = 13, .rows = 4, .columns = 1, .hasAxes = true}};
  const auto at = [&](int position) {
    return std::to_array(ropePositionOf(pictures, position).axis);
  };
  EXPECT_EQ(at(4), (std::array{4, 4, 4}));
  EXPECT_EQ(at(10), (std::array{5, 6, 7}));
  EXPECT_EQ(at(11), (std::array{8, 8, 8}));
  EXPECT_EQ(at(16), (std::array{10, 13, 10}));
  EXPECT_EQ(at(17), (std::array{14, 14, 14}));
}

} // namespace
} // namespace mlxcel::engine
