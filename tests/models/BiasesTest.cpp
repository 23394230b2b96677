// No bias of a checkpoint is passed over: each is added, or refused by name.
#include "tests/models/Harness.h"

#include <numeric>

using namespace mlxcel;
using namespace mlxcel::reference;
using testing::HasSubstr;

namespace {

void addBias(Synthetic &model, const std::string &name, std::vector<int64_t> shape) {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  model.tensors[name] = {std::move(shape), {}, drawValues(name, count, 0, 1)};
}

Table logitsOf(const Synthetic &model) {
  const auto checkpoint = model.writeFolder();
  return evaluatorOf({checkpoint.get()}).run(rowsOf(std::vector{1, 2, 3}));
}

class Biases : public testing::TestWithParam<std::string> {};

TEST_P(Biases, OfEveryLayerCountOrAreRefused) {
  const Synthetic plain = loadTwin(GetParam()).checkpoint;
  const Table without = logitsOf(plain);
  for (const auto &[name, tensor] : plain.tensors) {
    const bool isLaterLayer = name.starts_with("model.layers.") && name[13] > '1';
    if (!name.ends_with(".weight") || name.starts_with("mtp.") || isLaterLayer)
      continue;
    const std::string bias = name.substr(0, name.rfind('.')) + ".bias";
    const bool isRouted = tensor.shape.size() == 3 && name.find(".conv") == name.npos;
    if (plain.tensors.contains(bias) ||
        plain.tensors.contains(name.substr(0, name.rfind('.')) + "_bias"))
      continue;
    Synthetic biased = plain;
    addBias(biased, bias, {tensor.shape.begin(), tensor.shape.begin() + (isRouted ? 2 : 1)});
    // With no RoPE a key's would cancel in the softmax, and an indexer has no choice yet.
    if (name.find(".k_") != name.npos || name.find(".indexer.") != name.npos)
      EXPECT_THAT(buildModel(std::array<const Checkpoint *, 1>{biased.writeFolder().get()}, "")
                      .tensorsOf(0),
                  testing::Contains(bias));
    else if (isRouted || name.ends_with("kv_b_proj.weight") ||
             (name.find("embed") != name.npos && tensor.shape.size() == 2))
      EXPECT_THAT(refusalOf({biased.writeFolder().get()}), HasSubstr("the bias " + bias));
    else
      EXPECT_GT(worstError(logitsOf(biased), without), 1e-6) << bias;
  }
}

INSTANTIATE_TEST_SUITE_P(, Biases, testing::ValuesIn(TwinModels),
                         [](const auto &info) { return info.param; });

TEST(Bias, OfATiedHeadIsAddedToTheLogits) {
  Synthetic model = loadTwin("llama").checkpoint;
  ASSERT_FALSE(model.tensors.contains("lm_head.weight"));
  const Table without = logitsOf(model);
  addBias(model, "lm_head.bias", {without.width});
  const Table with = logitsOf(model);
  for (int64_t token = 0; token < with.width; ++token)
    EXPECT_NEAR(with[2][token] - without[2][token], model.tensors["lm_head.bias"].values[token],
                1e-12);
}

TEST(Bias, OfExpertsIsRefusedInEveryLayout) {
  const std::string experts = "model.layers.1.mlp.experts.";
  Synthetic stacked = loadTwin("qwen3_5_moe").checkpoint, apart = stacked;
  const std::vector<int64_t> shape = stacked.tensors.at(experts + "down_proj").shape;
  addBias(stacked, experts + "down_proj_bias", {shape[0], shape[1]});
  EXPECT_THAT(refusalOf({stacked.writeFolder().get()}), HasSubstr("experts.down_proj_bias"));
  addBias(apart.unstackExperts(), experts + "2.down_proj.bias", {shape[1]});
  EXPECT_THAT(refusalOf({apart.writeFolder().get()}), HasSubstr("experts.2.down_proj.bias"));
}

TEST(Bias, OfALayerThatIsNotReadIsIgnored) {
  Twin twin = loadTwin("gemma3");
  twin.checkpoint.tensors["vision_tower.fc.weight"] = {{1, 1}, {}, {1}};
  addBias(twin.checkpoint, "vision_tower.fc.bias", {1});
  EXPECT_LT(errorOf(twin), Exact);
}

} // namespace
