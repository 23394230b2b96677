#include "runtime/engine/Fitting.h"
#include "runtime/plan/DeviceLayout.h"
#include "runtime/plan/Placement.h"

#include <gtest/gtest.h>

namespace mlxcel::engine {
namespace {

constexpr uint64_t MB = 1'000'000, Trunk = 100 * MB, Mlp = 10 * MB, PageBytes = MB / 10;
constexpr int Layers = 10;

/// A dense model, whose cache takes 13 MB for 8,192 tokens.
class Fit : public testing::Test {
protected:
  void replan() {
    ++plans;
    plan.properties = {{DenseLayersProperty, Layers},
                       {ResidentDenseBytesProperty, Mlp * (Layers - options.cpuDenseLayers)}};
    plan.buffers.clear();
    if (options.cachesExperts)
      plan.buffers.push_back(
          {.kind = Buffer::Kind::CachedExperts, .slice = experts, .bytes = placeBytes});
  }

  Fitting within(uint64_t bytes, bool isBundled = false) {
    replan();
    plans = 0;
    const auto required = [this](Capacity capacity) {
      return Trunk + residentDenseBytes(plan) + PageBytes * capacity.pages +
             (plan.buffers.empty() ? 0 : plan.buffers.front().bytes);
    };
    return {options,
            plan,
            [this] { replan(); },
            {.context = 32768, .mayCutContext = true},
            {.deviceBytes = bytes, .requiredBytes = required},
            isBundled};
  }

  const TensorSlice experts{.format = {Encoding::F16}, .experts = 64, .rows = 1000, .columns = 512};
  const uint64_t placeBytes = deviceWeightBytes(experts) / 64;
  CompileOptions options;
  Plan plan;
  int plans = 0;
};

TEST_F(Fit, AsFewMlpsLeaveAsGiveAModestContextRoom) {
  within(216 * MB).moveLayers();
  EXPECT_EQ(options.cpuDenseLayers, 0);
  within(166 * MB).moveLayers();
  EXPECT_EQ(options.cpuDenseLayers, 5);
  EXPECT_EQ(plans, 1);
}

TEST_F(Fit, TheLongestPiecesGoBeforeAnyWeightOrContext) {
  const auto longestPieceWithin = [&](uint64_t bytes) {
    const Fitting fitting = within(bytes);
    plan.buffers = {{.bytes = 50 * MB, .role = Buffer::Role::LongPieces}};
    plan.programs = {{.mode = Mode::Prefill, .rows = 1024},
                     {.mode = Mode::Prefill, .rows = 4096, .ownScratch = Operand{}}};
    fitting.shortenPieces();
    fitting.moveLayers();
    return plan.mostRows(Entry::Kind::Generate, Mode::Prefill);
  };
  EXPECT_EQ(longestPieceWithin(320 * MB), 4096);
  EXPECT_EQ(longestPieceWithin(290 * MB), 1024);
  EXPECT_EQ(longestPieceWithin(216 * MB), 1024);
  EXPECT_EQ(options.cpuDenseLayers, 0);
}

TEST_F(Fit, NothingIsCompiledForAModelThatCannotFit) {
  within(90 * MB).moveLayers();
  EXPECT_EQ(plans, 0);
}

TEST_F(Fit, ABundleThatRunsWithAShortContextKeepsItsPlan) {
  within(205 * MB, /*isBundled=*/true).moveLayers();
  EXPECT_EQ(plans, 0);
  within(195 * MB, /*isBundled=*/true).moveLayers();
  EXPECT_EQ(options.cpuDenseLayers, 2);
}

TEST_F(Fit, TheCacheTakesWhatTheContextLeavesAndGoesIfAllFits) {
  options.cachesExperts = true;
  within(280 * MB).fillExpertCache();
  EXPECT_EQ(placesOf(plan.buffers.at(0)), 20); // Of 1.024 MB, beside 58.7 MB for 32,768 tokens.
  within(400 * MB, /*isBundled=*/true).fillExpertCache();
  EXPECT_EQ(placesOf(plan.buffers.at(0)), 64);
  within(400 * MB).fillExpertCache();
  EXPECT_TRUE(plan.buffers.empty());
}

} // namespace
} // namespace mlxcel::engine
