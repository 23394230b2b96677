// What tests/makers cannot show: layouts that no current library writes, and what is refused.
#include "runtime/checkpoint/Checkpoint.h"
#include "tests/checkpoint/Samples.h"
#include "tests/support/ExpectError.h"

#include <numeric>

namespace mlxcel {
namespace {

using namespace samples;
using testing::Each;
using testing::ElementsAre;

constexpr const char *Gptq = R"({"quant_method": "gptq", "bits": 4, "group_size": 32})";

template <typename T>
std::string bytesOfAll(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

Tensor filled(const std::string &name, const std::string &type, const std::vector<int64_t> &shape,
              const std::string &element) {
  Tensor tensor{name, type, shape};
  for (auto left = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
       left > 0; --left)
    tensor.data += element;
  return tensor;
}

/// 8 rows of 64. Every code is 9 and every stored zero 7. The two groups' scales are 1 and 2.
std::vector<Tensor> gptqLayer(const std::string &layer, const std::vector<int32_t> &groups = {}) {
  std::vector<float> scales(16, 1);
  std::fill(scales.begin() + 8, scales.end(), 2);
  std::vector<Tensor> tensors{filled(layer + ".qweight", "I32", {8, 8}, bytesOf(0x99999999)),
                              filled(layer + ".qzeros", "I32", {2, 1}, bytesOf(0x77777777)),
                              {layer + ".scales", "F32", {2, 8}, bytesOfAll(scales)}};
  if (!groups.empty())
    tensors.push_back({layer + ".g_idx", "I32", {64}, bytesOfAll(groups)});
  return tensors;
}

/// Runs of `run` columns take turns in the two groups.
std::vector<int32_t> alternating(int run) {
  std::vector<int32_t> groups(64);
  for (int column = 0; column < 64; ++column)
    groups[column] = column / run % 2;
  return groups;
}

std::vector<Tensor> operator+(std::vector<Tensor> first, const std::vector<Tensor> &second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class Schemes : public testing::Test {
protected:
  const Checkpoint &open(std::string_view settings, const std::vector<Tensor> &tensors) {
    publishFile(folder.path() / "config.json",
                fmt::format(R"({{"quantization_config": {}}})", settings));
    publishFile(folder.path() / "model.safetensors", safetensors(tensors));
    opened = std::make_unique<Checkpoint>(folder.path());
    opened->tensors();
    return *opened;
  }

  const TensorInfo &tensor(std::string_view name) const {
    const TensorInfo *found = opened->find(name);
    if (!found)
      fail("there is no tensor {}", name);
    return *found;
  }

  std::vector<float> values(std::string_view name) const {
    return opened->readFloats(tensor(name));
  }

  TemporaryFolder folder;
  std::unique_ptr<Checkpoint> opened;
};

TEST_F(Schemes, GptqsZerosAreLessOneUnlessItsConfigSaysOtherwise) {
  const std::pair<const char *, float> cases[] = {
      {Gptq, 1},
      {R"({"quant_method": "gptq", "group_size": 32, "checkpoint_format": "gptq_v2"})", 2},
      {R"({"quant_method": "auto-round", "group_size": 32})", 1},
      {R"({"quant_method": "auto-round", "group_size": 32, "packing_format": "auto_round"})", 2},
      {R"({"quant_method": "intel/auto-round", "group_size": 32, "backend": "auto_round:exllamav2"})",
       2},
      {R"({"quant_method": "intel/auto-round", "group_size": 32, "backend": "auto_round:gptq:exllamav2"})",
       1}};
  for (const auto &[settings, weight] : cases) {
    open(settings, gptqLayer("a"));
    EXPECT_EQ(values("a.weight").front(), weight) << settings;
    EXPECT_EQ(values("a.weight").back(), 2 * weight) << settings;
  }
}

TEST_F(Schemes, MatricesOfOneColumnOrderShareItsTensor) {
  const std::string shuffled =
      open(Gptq, gptqLayer("k", alternating(1)) + gptqLayer("q", alternating(1)) +
                     gptqLayer("up", alternating(2)) + gptqLayer("plain", alternating(32)))
          .fingerprint();
  EXPECT_EQ(tensor("q.weight").columnOrder, "k.column_order");
  EXPECT_EQ(tensor("up.weight").columnOrder, "up.column_order");
  EXPECT_EQ(tensor("plain.weight").columnOrder, "");
  opened->release(tensor("k.column_order"), 0, 1);
  EXPECT_EQ(values("k.column_order")[1], 2);
  EXPECT_EQ(values("k.column_order")[32], 1);
  // A plan for one sharing of orders would give wrong results on another.
  EXPECT_NE(shuffled,
            open(Gptq, gptqLayer("k", alternating(1)) + gptqLayer("q", alternating(2)) +
                           gptqLayer("up", alternating(2)) + gptqLayer("plain", alternating(32)))
                .fingerprint());
}

TEST_F(Schemes, AGroupIndexIsNeverPassedOver) {
  open(R"({"quant_method": "gptq", "group_size": 32, "desc_act": false})",
       gptqLayer("a", alternating(1)));
  EXPECT_ERROR(values("a.weight"),
               "a.qweight: its g_idx does not give each group 32 columns, in order");
  open(
      R"({"quant_method": "gptq", "group_size": 32, "desc_act": false, "dynamic": {"a": {"desc_act": true}}})",
      gptqLayer("a", alternating(1)));
  EXPECT_EQ(tensor("a.weight").columnOrder, "a.column_order");
  open(Gptq, gptqLayer("a", alternating(3)));
  EXPECT_ERROR(values("a.weight"), "its g_idx does not give each group 32 columns");
  EXPECT_ERROR(open(Gptq, gptqLayer("m.experts.0.up", alternating(1)) +
                              gptqLayer("m.experts.1.up", alternating(2))),
               "m.experts.1.up.weight has a g_idx of its own");
}

TEST_F(Schemes, ReadsOlderCompressedTensorsWithSignedZerosAndAGroupIndex) {
  open(
      R"({"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {"type": "int", "num_bits": 4, "group_size": 32}}}})",
      {filled("a.weight_packed", "I32", {1, 8}, bytesOf(0x99999999)),
       {"a.weight_shape", "I64", {2}, bytesOfAll<int64_t>({1, 64})},
       {"a.weight_scale", "F32", {1, 2}, bytesOfAll<float>({1, 2})},
       {"a.weight_zero_point", "I8", {1, 2}, "\xfd\x02"},
       {"a.weight_g_idx", "I32", {64}, bytesOfAll(alternating(1))}});
  EXPECT_EQ(values("a.weight").front(), 1 + 3);
  EXPECT_EQ(values("a.weight").back(), 2 * (1 - 2));
  EXPECT_EQ(tensor("a.weight").columnOrder, "a.weight.column_order");
}

TEST_F(Schemes, Fp8TakesBlocksThatOverhangAndScalarsOfAnyShape) {
  const auto ones = [](const std::string &name, const std::vector<int64_t> &shape) {
    return filled(name, "F8_E4M3", shape, "\x38");
  };
  open(R"({"quant_method": "fp8"})",
       {ones("block.weight", {130, 160}),
        {"block.weight_scale_inv", "F32", {2, 2}, bytesOfAll<float>({1, 2, 3, 4})},
        ones("bare.weight", {2, 32}),
        {"bare.weight_scale_inv", "BF16", {}, bytesOf<uint16_t>(0x4040)},
        {"bare.activation_scale", "BF16", {}, bytesOf<uint16_t>(0)},
        ones("experts.up_proj", {2, 1, 32}),
        {"experts.up_proj_scale_inv", "F32", {2, 1, 1}, bytesOfAll<float>({5, 6})}});
  EXPECT_EQ(opened->tensors().size(), 3U);
  const std::vector<float> block = values("block.weight");
  EXPECT_THAT(
      (std::array{block[127], block[128], block[127 * 160], block[128 * 160], block.back()}),
      ElementsAre(1, 2, 1, 3, 4));
  EXPECT_THAT(values("bare.weight"), Each(3));
  EXPECT_THAT((std::array{values("experts.up_proj")[31], values("experts.up_proj")[32]}),
              ElementsAre(5, 6));
}

TEST_F(Schemes, ReadsMxfp4InBlocks) {
  open(R"({"quant_method": "mxfp4"})",
       {filled("experts.down_proj_blocks", "U8", {2, 1, 2, 16}, "\xd2"),
        {"experts.down_proj_scales", "U8", {2, 1, 2}, "\x7f\x80\x7e\x81"}});
  EXPECT_THAT(tensor("experts.down_proj").shape, ElementsAre(2, 1, 64));
  const std::vector<float> all = values("experts.down_proj");
  EXPECT_THAT((std::array{all[0], all[1], all[32], all[64], all[127]}),
              ElementsAre(1, -3, 2, 0.5, -12));
}

TEST_F(Schemes, MlxsGlobalScaleIsEachExpertsLargestWeight) {
  open(R"({"mode": "nvfp4", "bits": 4, "group_size": 16})",
       {filled("e.weight", "U32", {2, 1, 4}, bytesOf(0x77777777)),
        filled("e.scales", "U8", {2, 1, 2}, "\x7e"),
        {"e.global_scale", "F32", {2}, bytesOfAll<float>({3, 5})}});
  EXPECT_FLOAT_EQ(values("e.weight").front(), 3);
  EXPECT_FLOAT_EQ(values("e.weight").back(), 5);
}

TEST_F(Schemes, RefusesOtherSchemesByName) {
  const std::pair<const char *, const char *> cases[] = {
      {R"({"quant_method": "bitsandbytes"})", "quantised with bitsandbytes"},
      {R"({"bits": 4, "group_size": 64, "q": {"mode": "mxfp8"}})", "the mode mxfp8"},
      {R"({"quant_method": "awq", "version": "GEMV"})", "AWQ's gemv layout"},
      {R"({"quant_method": "awq"})", "awq and no number of bits"},
      {R"({"quant_method": "gptq", "checkpoint_format": "marlin"})", "checkpoint_format marlin"},
      {R"({"quant_method": "gptq", "format": "gptq_p"})", "format gptq_p"},
      {R"({"quant_method": "fp8", "fmt": "e5m2"})", "fmt e5m2"},
      {R"({"quant_method": "modelopt", "quantized_layers": {"a": {"quant_algo": "NVFP4_AWQ"}}})",
       "quant_algo NVFP4_AWQ"},
      {R"({"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}})",
       "format sparse-24-bitmask"},
      {R"({"quant_method": "compressed-tensors", "transform_config": {"config_groups": {"R1": {}}}})",
       "rotated weights (transform_config)"},
      {R"({"quant_method": "auto-round", "rotation_config": {"block_size": 32}})",
       "rotated weights"},
      {R"({"quant_method": "auto-round", "backend": "itrex"})", "AutoRound's backend itrex"},
      {R"({"bits": 1, "group_size": 64})", "has 1 bits"},
      {R"({"bits": 8, "group_size": 64})", "do not fit 8 bits"},
      {"null", "no valid quantization."},
  };
  for (const auto &[settings, cause] : cases)
    EXPECT_ERROR(open(settings, affineLayer("q", 4, 64)), cause);
  publishFile(folder.path() / "hf_quant_config.json",
              R"({"quantization": {"quant_algo": "W4A8_AWQ"}})");
  EXPECT_ERROR(open("null", {}), "quant_algo W4A8_AWQ");
}

TEST_F(Schemes, NamesWhatALayerLacks) {
  const Tensor fp4 = filled("a.weight", "U8", {2, 16}, "\1"),
               fp8 = filled("a.weight", "F8_E4M3", {2, 64}, "\1");
  const auto scale = [](const char *type, const std::vector<int64_t> &shape) {
    return filled("a.weight_scale", type, shape,
                  std::string(type == std::string("F32") ? 4 : 1, 1));
  };
  EXPECT_ERROR(open("null", gptqLayer("a")), "whether by GPTQ or by AWQ");
  EXPECT_ERROR(open(R"({"quant_method": "gptq", "group_size": 128})", gptqLayer("a")),
               "no one group_size of config.json cuts 64");
  EXPECT_ERROR(open(R"({"quant_method": "awq", "bits": 4})", gptqLayer("a")),
               "a.scales F32 [2, 8] does not fit");
  EXPECT_ERROR(open("null", {fp8}), "has no float tensor a.weight_scale");
  EXPECT_ERROR(open(R"({"group_size": 16})", {fp8, scale("F32", {2, 4})}), "in groups of 16");
  EXPECT_ERROR(open("null", {fp4, scale("F32", {2, 2})}),
               "has no F8_E4M3 tensor a.weight_scale, but");
  EXPECT_ERROR(open("null", {fp4, scale("F8_E4M3", {2, 2})}), "a.weight_scale_2");
  EXPECT_ERROR(open("null", {filled("a.weight", "F8_E4M3", {2, 40}, "\1"), scale("F32", {})}),
               "a row must be a multiple of 32");
}

} // namespace
} // namespace mlxcel
