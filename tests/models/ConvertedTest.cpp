// Files that llama.cpp's converter and mlx-lm's wrote, against transformers on the original.
// tests/makers/convert.py makes both.
#include "tests/models/Harness.h"

#include <nlohmann/json.hpp>

using namespace mlxcel;
using namespace mlxcel::reference;

namespace {

constexpr const char *Folder = "tests/makers/converted";

void expectExact(const Path &folder, const Path &file) {
  const Json expected = readJsonFile(folder / "expected.json");
  Twin original{.tokens = expected.at("tokens").get<std::vector<int>>()};
  for (const Json &row : expected.at("logits"))
    original.logits.append(row.get<std::vector<double>>());
  const Checkpoint checkpoint(file);
  EXPECT_LT(errorOf(checkpoint, original), Exact);
  testing::internal::CaptureStderr();
  EXPECT_EQ(refusalOf({&checkpoint}), "");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), ""); // No tensor is left unread.
}

class Converted : public testing::TestWithParam<std::string> {
protected:
  const Path folder = Path(Folder) / GetParam();
};

TEST_P(Converted, ToGgufIsExact) { expectExact(folder, folder / "model.gguf"); }
TEST_P(Converted, ToMlxIsExact) { expectExact(folder, folder); }

INSTANTIATE_TEST_SUITE_P(, Converted,
                         testing::Values("glm4_moe", "glm4_moe_lite", "gpt_oss", "granite_dense",
                                         "lfm2", "ministral3", "muse_glimmer", "nemotron_h",
                                         "nemotron_h_moe", "phi3", "phi3_long", "qwen2",
                                         "qwen3_moe", "qwen3_next", "smollm3"),
                         [](const auto &info) { return info.param; });

TEST(GptOss, IsExactInItsPublishedLayout) {
  expectExact(Path(Folder) / "gpt_oss", Path(Folder) / "gpt_oss/original");
}

TEST(Qwen4Exp, IsExactAsAGgufAndWithItsTableInShards) {
  const Path folder = Path(Folder) / "qwen4_exp";
  expectExact(folder, folder / "model.gguf");
  expectExact(folder, folder);
}

TEST(Qwen3Next, KeepsItsMtpHeadInAGguf) {
  const Checkpoint file(Path(Folder) / "qwen3_next/model.gguf");
  EXPECT_THAT(buildModel(std::array{&file}, "mtp").tensorsOf(0),
              testing::IsSupersetOf({"blk.4.nextn.eh_proj.weight", "blk.4.ffn_down_exps.weight"}));
}

} // namespace
