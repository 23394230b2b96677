#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/quantize/Quantize.h"
#include "tests/checkpoint/Samples.h"
#include "tests/support/ExpectError.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace mlxcel {
namespace {

using namespace samples;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public testing::Test {
protected:
  Path write(const std::string &name, const std::string &bytes) {
    publishFile(root / name, bytes);
    return root / name;
  }

  void writeIndex(const std::string &first, const std::string &second) {
    write("model.safetensors.index.json",
          fmt::format(R"({{"weight_map": {{"a": "{}", "b": "{}"}}}})", first, second));
  }

  void writeShard(const std::string &file, const std::string &tensor) {
    write(file, safetensors({{tensor, "F32", {1}, bytesOf(1.0f)}}));
  }

  static size_t count(const Path &path) { return Checkpoint(path).tensors().size(); }

  TemporaryFolder folder;
  const Path root = folder.path() / "my modèle";
};

using Safetensors = Files;
using Gguf = Files;
using Quantize = Files;

TEST_F(Safetensors, ReadsEveryPlainType) {
  write("config.json", R"({"time_step_limit": [0.0, Infinity]})");
  write("model.safetensors", safetensors({{"half", "F16", {1, 2}, bytesOf<uint32_t>(0xc0003c00)},
                                          {"brain", "BF16", {1}, bytesOf<uint16_t>(0x4040)},
                                          {"scalar", "F32", {}, bytesOf(0.5f)},
                                          {"empty", "F32", {0, 4}, ""},
                                          {"flags", "BOOL", {2}, "\1\1"},
                                          {"ids", "I64", {1}, bytesOf<int64_t>(-7)}}));
  const Checkpoint checkpoint(root);
  const auto values = [&](const char *name) {
    return checkpoint.readFloats(*checkpoint.find(name));
  };
  EXPECT_THAT(values("half"), ElementsAre(1, -2));
  EXPECT_THAT(values("brain"), ElementsAre(3));
  EXPECT_THAT(values("scalar"), ElementsAre(0.5));
  EXPECT_THAT(values("empty"), ElementsAre());
  EXPECT_THAT(values("ids"), ElementsAre(-7));
  EXPECT_EQ(checkpoint.find("absent"), nullptr);
  EXPECT_EQ(checkpoint.find("flags"), nullptr);
  EXPECT_EQ(checkpoint.config()["time_step_limit"][1].get<float>(), INFINITY);
  checkpoint.release(*checkpoint.find("half"), 0, 1);
  EXPECT_THAT(values("half"), ElementsAre(1, -2));
  EXPECT_ERROR(checkpoint.release(*checkpoint.find("half"), 0, 2), "has no rows");
}

TEST_F(Safetensors, LoadsCompleteShardsBesideAStaleIndex) {
  writeShard("model-00001-of-00002.safetensors", "a");
  writeShard("model-00002-of-00002.safetensors", "b");
  writeShard("consolidated.safetensors", "a");
  writeIndex("model-00001-of-00005.safetensors", "model-00002-of-00005.safetensors");
  testing::internal::CaptureStderr();
  EXPECT_EQ(count(root), 2u);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("index.json is stale"));
}

TEST_F(Safetensors, NamesAMissingShard) {
  writeShard("model-00001-of-00002.safetensors", "a");
  EXPECT_ERROR(count(root), "model-00002-of-00002.safetensors is missing");
  writeIndex("model-00001-of-00002.safetensors", "rest.safetensors");
  EXPECT_ERROR(count(root), "rest.safetensors is missing");
}

TEST_F(Safetensors, NeverFollowsAnIndexOutOfTheFolder) {
  writeShard("../outside.safetensors", "b");
  writeShard("inside.safetensors", "a");
  writeIndex("inside.safetensors", "../outside.safetensors");
  EXPECT_ERROR(count(root), "../outside.safetensors is missing");
}

TEST_F(Safetensors, RefusesDamageByItsCause) {
  const auto entry = [](const char *fields) {
    return safetensorsWith(fmt::format(R"({{"w":{{{}}}}})", fields), std::string(8, 0));
  };
  const std::pair<std::string, const char *> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0", "Git LFS pointer"},
      {"", "cut off"},
      {"<!DOCTYPE html>", "not a safetensors file"},
      {safetensorsWith("{"), "not valid JSON"},
      {safetensorsWith("[]"), "not a JSON object"},
      {entry(R"("dtype":"F32","shape":[4],"data_offsets":[0,16])"), "w lies past its end"},
      {entry(R"("dtype":"F32","shape":[2],"data_offsets":[0,4])"), "needs 8 bytes"},
      {entry(R"("dtype":"F32","shape":[-2],"data_offsets":[0,8])"), "lacks a valid"},
      {entry(R"("dtype":"F32","shape":[4611686018427387904,4],"data_offsets":[0,0])"),
       "impossible shape"},
      {entry(
           R"("dtype":"F32","shape":[1],"data_offsets":[18446744073709551611,18446744073709551615])"),
       "past its end"},
      {entry(R"("dtype":"F8_E4M3","shape":[8],"data_offsets":[0,8])"), "type F8_E4M3"},
  };
  for (const auto &[bytes, cause] : cases) {
    write("model.safetensors", bytes);
    EXPECT_NO_THROW(Checkpoint{root}); // Its tokenizer is still of use.
    EXPECT_ERROR(count(root), cause);
  }
}

TEST_F(Safetensors, ReadsMlxLayersOfMixedWidths) {
  write("config.json", R"({"quantization": {"bits": 4, "group_size": 64,
                           "v": {"bits": 8}, "down": {"bits": 3, "group_size": 32}, "norm": false}})");
  std::vector<Tensor> tensors{{"norm.weight", "F32", {1}, bytesOf(1.0f)},
                              {"q.bias", "F32", {1}, bytesOf(1.0f)}};
  for (const auto &layer :
       {affineLayer("q", 4, 64), affineLayer("v", 8, 64), affineLayer("down", 3, 32)})
    tensors.insert(tensors.end(), layer.begin(), layer.end());
  write("model.safetensors", safetensors(tensors));
  const Checkpoint checkpoint(root);
  EXPECT_EQ(checkpoint.tensors().size(), 5u);
  EXPECT_EQ(checkpoint.find("v.weight")->format.name(), "affine8_g64_f32");
  EXPECT_THAT(checkpoint.find("down.weight")->shape, ElementsAre(2, 128));
  EXPECT_EQ(checkpoint.find("q.weight")->bytes, 128u + 32);
  EXPECT_EQ(checkpoint.readFloats(*checkpoint.find("q.weight"))[255], -2 * 15 + 3);
  EXPECT_EQ(checkpoint.readFloats(*checkpoint.find("down.weight"))[128], -2 * 7 + 4);
}

TEST_F(Safetensors, FingerprintFollowsHeadersNotValues) {
  const auto fingerprint = [&](const Tensor &tensor) {
    write("model.safetensors", safetensors({tensor}));
    return Checkpoint(root).fingerprint();
  };
  const std::string original = fingerprint({"w", "F32", {2, 3}, randomFloats(6)});
  EXPECT_EQ(original, fingerprint({"w", "F32", {2, 3}, randomFloats(6, 2)}));
  EXPECT_NE(original, fingerprint({"w", "F32", {3, 2}, randomFloats(6)}));
  EXPECT_NE(original, fingerprint({"w", "F16", {2, 3}, randomFloats(3)}));
  write("config.json", R"({"rope_theta": 1})");
  EXPECT_NE(original, fingerprint({"w", "F32", {2, 3}, randomFloats(6)}));
}

TEST_F(Gguf, ReadsMetadataAndTensors) {
  const Checkpoint checkpoint(write("a.gguf", typicalGguf()));
  EXPECT_EQ(checkpoint.config()["general.architecture"].get<std::string>(), "llama");
  EXPECT_EQ(checkpoint.config()["llama.pattern"].dump(), "[true,false]");
  EXPECT_FALSE(checkpoint.config().contains("tokenizer.ggml.tokens"));
  EXPECT_THAT(checkpoint.strings("tokenizer.ggml.tokens"), ElementsAre("a", "bc"));
  EXPECT_THAT(checkpoint.numbers("tokenizer.ggml.token_type"), ElementsAre(1, -3));
  EXPECT_THAT(checkpoint.strings("absent"), ElementsAre());
  EXPECT_ERROR(checkpoint.numbers("tokenizer.ggml.tokens"), "does not hold numbers");
  EXPECT_THAT(checkpoint.find("matrix")->shape, ElementsAre(2, 64));
  EXPECT_EQ(checkpoint.map(*checkpoint.find("matrix")).dataStride, 68u);
}

TEST_F(Gguf, OpensASplitModelFromAnyShard) {
  const auto shard = [&](int number, int claimed) {
    return write(fmt::format("m-0000{}-of-00002.gguf", number),
                 gguf({ggufInteger("split.no", claimed - 1), ggufInteger("split.count", 2)},
                      {{std::to_string(number), "0", {1}, bytesOf(1.0f)}}));
  };
  const Path first = shard(1, 1);
  EXPECT_ERROR(count(first), "m-00002-of-00002.gguf: No such file");
  EXPECT_ERROR(count(shard(2, 1)), "holds shard 1 of 2");
  EXPECT_EQ(count(shard(2, 2)), 2u);
  EXPECT_ERROR(count(write("renamed.gguf", readFile(first))),
               "does not end in -00001-of-00002.gguf");
}

TEST_F(Gguf, RefusesDamageByItsCause) {
  const std::string good = typicalGguf();
  const std::pair<std::string, const char *> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"", "is empty"},
      {"<!DOCTYPE html>", "not a GGUF file"},
      {"GGUF" + bytesOf<uint32_t>(3 << 24), "big-endian"},
      {"GGUF" + bytesOf<uint32_t>(1), "version 1"},
      {good.substr(0, 100), "cut off"},
      {good.substr(0, good.size() - 1), "matrix lies past its end"},
      {gguf({ggufArray("a", 10, uint64_t{1} << 61, "")}, {}), "the limit is"},
      {gguf({ggufInteger("general.alignment", 0)}, {}), "general.alignment is 0"},
      {gguf({}, {{"w", "34", {256}, ""}}), "type TQ1_0"},
      {gguf({}, {{"w", "12", {2, 128}, ""}}), "do not fill"},
      {gguf({}, {{"w", "0", {int64_t{1} << 32, int64_t{1} << 32}, ""}}), "impossible shape"},
      {gguf({}, {{"w", "0", {1}, "1234"}, {"w", "0", {1}, "1234"}}), "w twice"},
  };
  for (const auto &[bytes, cause] : cases)
    EXPECT_ERROR(count(write("a.gguf", bytes)), cause);
}

/// The root-mean-square difference, relative to the original's values.
double relativeError(const Checkpoint &original, const Checkpoint &copy, const char *name) {
  EXPECT_EQ(original.find(name)->shape, copy.find(name)->shape);
  const std::vector<float> before = original.readFloats(*original.find(name));
  const std::vector<float> after = copy.readFloats(*copy.find(name));
  double error = 0, size = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    error += std::pow(before[i] - after[i], 2);
    size += std::pow(before[i], 2);
  }
  return std::sqrt(error / size);
}

TEST_F(Quantize, WritesAnMlxFolderUnderTheSameNames) {
  write("config.json", R"({"limit": Infinity})");
  write("tokenizer.json", "{}");
  write("model.safetensors",
        safetensors({{"model.embed_tokens.weight", "F32", {9, 128}, randomFloats(9 * 128)},
                     {"mlp.up.weight", "F32", {3000, 96}, randomFloats(3000 * 96)},
                     {"mlp.experts.down_proj", "F32", {2, 4, 64}, randomFloats(512)},
                     {"self_attn.v_proj.weight", "F32", {4, 64}, randomFloats(256)},
                     {"self_attn.o_proj.weight", "F32", {4, 64}, randomFloats(256)},
                     {"mlp.gate.weight", "F32", {4, 64}, randomFloats(256)},
                     {"zeros.weight", "F32", {2, 32}, std::string(256, 0)},
                     {"odd.weight", "F32", {3, 33}, randomFloats(99)}}));
  const Checkpoint original(root);
  const Checkpoint q4(quantizeCheckpoint(original, "q4", folder.path() / "q4"));
  const Checkpoint q8(quantizeCheckpoint(original, "q8", folder.path() / "q8"));
  EXPECT_EQ(q4.find("model.embed_tokens.weight")->format.name(), "affine6_g64_f16");
  EXPECT_EQ(q4.find("mlp.up.weight")->format.name(), "affine4_g32_f16");
  for (const auto &[name, bits] : {std::pair("self_attn.v_proj.weight", 8),
                                   {"mlp.experts.down_proj", 6},
                                   {"self_attn.o_proj.weight", 5}})
    EXPECT_EQ(q4.find(name)->format.bits, bits) << name;
  EXPECT_LT(relativeError(original, q4, "self_attn.o_proj.weight"), 0.045);
  EXPECT_EQ(q8.find("mlp.experts.down_proj")->format.name(), "affine8_g64_f16");
  // Plain rounding of 32 normal values to 16 levels errs by 0.079.
  EXPECT_LT(relativeError(original, q4, "mlp.up.weight"), 0.075);
  EXPECT_LT(relativeError(original, q4, "model.embed_tokens.weight"), 0.025);
  EXPECT_LT(relativeError(original, q8, "mlp.experts.down_proj"), 0.006);
  EXPECT_EQ(relativeError(original, q4, "mlp.gate.weight"), 0);
  EXPECT_EQ(relativeError(original, q4, "odd.weight"), 0);
  EXPECT_THAT(q4.readFloats(*q4.find("zeros.weight")), testing::Each(0));
  EXPECT_EQ(q4.config()["limit"].get<float>(), INFINITY);
  EXPECT_EQ(readFile(q4.path() / "tokenizer.json"), "{}");
  EXPECT_ERROR(quantizeCheckpoint(q8, "q4", folder.path() / "again"), "already quantised");
  EXPECT_ERROR(quantizeCheckpoint(original, "q5", folder.path() / "q5"), "the choices are");
}

TEST_F(Safetensors, StacksExpertsThatLieApart) {
  constexpr int Experts = 12; // Past 9, names sort in another order than numbers.
  std::vector<Tensor> apart{{"gap.experts.0.w", "F32", {1, 1}, randomFloats(1)},
                            {"gap.experts.2.w", "F32", {1, 1}, randomFloats(1)}};
  std::string all;
  for (int expert = 0; expert < Experts; ++expert) {
    const std::string values = randomFloats(3 * 64, expert);
    apart.insert(apart.begin(),
                 {fmt::format("a.experts.{}.up.weight", expert), "F32", {3, 64}, values});
    all += values;
  }
  write("model.safetensors", safetensors(apart));
  write("../whole/model.safetensors",
        safetensors({{"a.experts.up.weight", "F32", {Experts, 3, 64}, all}}));
  const Checkpoint checkpoint(root), whole(folder.path() / "whole");
  EXPECT_EQ(checkpoint.tensors().size(), 3u);
  const TensorInfo *stack = checkpoint.find("a.experts.up.weight");
  ASSERT_NE(stack, nullptr);
  checkpoint.release(*stack, 2, 30);
  EXPECT_EQ(relativeError(whole, checkpoint, "a.experts.up.weight"), 0);
  const Checkpoint q8(quantizeCheckpoint(checkpoint, "q8", folder.path() / "q8"));
  EXPECT_LT(relativeError(whole, q8, "a.experts.up.weight"), 0.006);
}

TEST_F(Safetensors, JoinsShardsOfWhichTheLastIsShorter) {
  std::vector<Tensor> apart{{"uneven.shard_0.w", "F32", {1, 1}, randomFloats(1)},
                            {"uneven.shard_1.w", "F32", {2, 1}, randomFloats(2)}};
  std::string all;
  for (const auto &[shard, rows] : {std::pair{0, 5}, {1, 5}, {2, 2}}) {
    const std::string values = randomFloats(rows * 64, shard);
    apart.insert(apart.begin(),
                 {fmt::format("a.shard_{}.weight", shard), "F32", {rows, 64}, values});
    all += values;
  }
  write("model.safetensors", safetensors(apart));
  write("../whole/model.safetensors", safetensors({{"a.weight", "F32", {12, 64}, all}}));
  const Checkpoint checkpoint(root), whole(folder.path() / "whole");
  EXPECT_EQ(checkpoint.tensors().size(), 3u);
  const TensorInfo *table = checkpoint.find("a.weight");
  ASSERT_NE(table, nullptr);
  EXPECT_THAT(table->shape, ElementsAre(12, 64));
  checkpoint.release(*table, 0, 12);
  EXPECT_EQ(relativeError(whole, checkpoint, "a.weight"), 0);
  const Checkpoint q8(quantizeCheckpoint(checkpoint, "q8", folder.path() / "q8"));
  EXPECT_LT(relativeError(whole, q8, "a.weight"), 0.006);
}

TEST_F(Quantize, WritesAGgufWithItsMetadata) {
  const Checkpoint original(
      write("f32.gguf", gguf({ggufArray("tokenizer.ggml.tokens", 8, 1, ggufString("a"))},
                             {{"norm", "0", {3}, randomFloats(3)},
                              {"token_embd.weight", "0", {9, 64}, randomFloats(576)},
                              {"blk.0.ffn_down.weight", "0", {9, 64}, randomFloats(576)},
                              {"up.weight", "0", {99, 64}, randomFloats(99 * 64)}})));
  const Checkpoint copy(quantizeCheckpoint(original, "q4", folder.path() / "q4"));
  EXPECT_EQ(copy.find("up.weight")->format.name(), "q4_1");
  EXPECT_LT(relativeError(original, copy, "up.weight"), 0.075);
  EXPECT_EQ(copy.find("blk.0.ffn_down.weight")->format.name(), "q5_1");
  EXPECT_LT(relativeError(original, copy, "blk.0.ffn_down.weight"), 0.04);
  EXPECT_LT(relativeError(original, copy, "token_embd.weight"), 0.006);
  EXPECT_EQ(relativeError(original, copy, "norm"), 0);
  EXPECT_THAT(copy.strings("tokenizer.ggml.tokens"), ElementsAre("a"));
}

TEST_F(Quantize, LeavesNothingBehindOnFailure) {
  write("model.safetensors", safetensors({{"w", "F32", {2, 32}, randomFloats(63) + bytesOf(NAN)}}));
  EXPECT_ERROR(quantizeCheckpoint(Checkpoint(root), "q8", folder.path() / "q8"),
               "w: it holds the value nan");
  EXPECT_FALSE(exists(folder.path() / "q8") || exists(folder.path() / "q8.partial"));
}

} // namespace
} // namespace mlxcel
