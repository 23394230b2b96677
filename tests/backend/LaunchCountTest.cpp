// What each family's layers fuse to, at one row. No device is needed.
#include "tests/backend/Rig.h"

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

constexpr int Ends = 4; // Embedding; norm and head; two of sampling.
constexpr int Mixer = 3, Mlp = 2, Moe = 3;

size_t launchesOf(const std::string &twin, bool fuseRouting = true) {
  CompileOptions options{.target = namedTarget("sm_89"), .decodeRows = 1};
  options.target.fuseRouting = fuseRouting;
  const Plan plan = planOf(twinGraph(twin), options);
  size_t count = 0;
  for (const Launch &launch : plan.find(Entry::Kind::Generate, Mode::Decode)->launches)
    count += plan.kernels[launch.kernel].phases.size();
  return count;
}

TEST(Launches, OfDenseLayers) {
  for (const char *twin : {"llama", "llama_biased", "qwen3", "qwen3_5", "exaone4",
                           "exaone4_sliding", "granite", "gemma3", "granite_dense", "mistral",
                           "ministral3", "phi3", "phi3_long", "qwen2", "muse_glimmer"})
    EXPECT_EQ(launchesOf(twin), 2 * (Mixer + Mlp) + Ends) << twin;
}

TEST(Launches, OfLayersWithExperts) {
  for (const char *twin : {"qwen3_5_moe", "granite_moe"}) {
    EXPECT_EQ(launchesOf(twin), 2 * (Mixer + Moe) + Ends) << twin;
    EXPECT_EQ(launchesOf(twin, /*fuseRouting=*/false), 2 * (Mixer + Moe + 1) + Ends) << twin;
  }
}

TEST(Launches, OfSinksAndShortConvolutions) {
  // Its routing stays apart, so that the experts' biases join their epilogue.
  EXPECT_EQ(launchesOf("gpt_oss"), 2 * (Mixer + Moe + 1) + Ends);
  EXPECT_EQ(launchesOf("lfm2"), (2 + Mlp) + (Mixer + Mlp) + Ends);
}

TEST(Launches, OfGemma4) {
  constexpr int PerLayerInput = 2, AllPerLayerInputs = 3;
  EXPECT_EQ(launchesOf("gemma4"), 4 * (Mixer + Mlp + PerLayerInput) + AllPerLayerInputs + Ends);
  // Its MLP and its experts have norms of their own, on the way in and out.
  EXPECT_EQ(launchesOf("gemma4_moe"), 2 * (Mixer + Mlp + Moe) + Ends);
}

} // namespace
