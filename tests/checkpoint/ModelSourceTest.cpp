#include "runtime/bundle/ModelSource.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/settings/CheckpointDefaults.h"
#include "tests/checkpoint/Samples.h"
#include "tests/support/ExpectError.h"
#include "tests/support/ScopedEnvironment.h"

namespace mlxcel {
namespace {

using namespace samples;
using testing::ElementsAre;

class Source : public testing::Test {
protected:
  Source() {
    environment.set("HF_HUB_OFFLINE", "1");
    environment.set("HOME", root);
    environment.set("MLXCEL_CACHE_DIR", root / "cache");
    write("my modèle/config.json", "{}");
    writeWeights(1);
  }

  Path write(const std::string &name, const std::string &bytes) {
    publishFile(root / name, bytes);
    return root / name;
  }

  void writeWeights(unsigned seed) {
    write("my modèle/model.safetensors",
          safetensors({{"w", "F32", {2, 64}, randomFloats(128, seed)}}));
  }

  ModelSettings read(const std::string &text) { return readModelFile(write("model.toml", text)); }

  TemporaryFolder folder;
  const Path root = canonical(folder.path()), checkpoint = root / "my modèle";
  ScopedEnvironment environment;
};

TEST_F(Source, ReadsEveryKindOfSetting) {
  const ModelSettings settings = read(R"(
    [model]
    source = "owner/name:Q4_K_M"
    revision = "v2"
    quantize = "Q8"
    [compile]
    targets = ["cpu", "sm_89"]
    cpu_moe = true
    [run]
    context = 8_192
    temp = 1
    top_p = 0.9
    stop = ["a,b", "\n"]
    ignore_eos = false
    draft_model = "my modèle"
    chat_template_file = "~/chat.jinja"
    chat_template_kwargs = { enable_thinking = false })");
  EXPECT_EQ(settings.source, "owner/name:Q4_K_M");
  EXPECT_EQ(settings.revision, "v2");
  EXPECT_EQ(settings.quantize, "q8");
  EXPECT_THAT(settings.targets, ElementsAre("cpu", "sm_89"));
  EXPECT_EQ(settings.cpuMoeLayers, AllLayers);
  EXPECT_EQ(settings.run,
            (RunSettings{{"context", {"8192"}},
                         {"temp", {"1"}},
                         {"top_p", {"0.9"}},
                         {"stop", {"a,b", "\n"}},
                         {"ignore_eos", {"false"}},
                         {"draft_model", {checkpoint}},
                         {"chat_template_file", {root / "chat.jinja"}},
                         {"chat_template_kwargs", {"{\n    \"enable_thinking\" : false\n}"}}}));
  EXPECT_EQ(read("model.source = 'a/b'\ncompile.cpu_moe = 12").cpuMoeLayers, 12);
}

TEST_F(Source, NamesTheLineAndTheNearestKey) {
  const std::pair<const char *, const char *> cases[] = {
      {"[model]\n\nsorce = 'a/b'", "line 3: unknown key `sorce`; did you mean `source`?"},
      {"[run]\ntemperature = 1", "did you mean `temp`?"},
      {"[run]\ntop-k = 1", "did you mean `top_k`?"},
      {"[modle]\nsource = 'a/b'", "line 1: unknown table [modle]; did you mean [model]?"},
      {"source = 'a/b'", "`source` belongs under [model]"},
      {"[compile]\ncontext = 1", "`context` belongs under [run]"},
      {"[run]\ncontext = '8k'", "line 2: `context` must be a whole number"},
      {"[compile]\ncpu_moe = -1", "must be true, false or a number of layers"},
      {"[compile]\ntargets = [89]", "must be text in quotes"},
      {"[model]\nquantize = 'q5'", R"(must be "q8" or "q4")"},
      {"[model]\nsource = a/b", "model.toml, line 2: "},
      {"", "needs a `source`"},
  };
  for (const auto &refusal : cases)
    EXPECT_ERROR(read(refusal.first), refusal.second);
}

TEST_F(Source, ReadsTheFileAsWindowsSavesIt) {
  const std::string text = "[model]\r\nsource = \"a/b\"\r\n";
  std::string wide = "\xff\xfe";
  for (const char letter : text)
    wide += {letter, '\0'};
  for (const std::string &bytes : {text, "\xef\xbb\xbf" + text, wide})
    EXPECT_EQ(read(bytes).source, "a/b");
}

TEST_F(Source, FindsALocalCheckpointHoweverItIsNamed) {
  write("sub/model.toml", "model.source = '../my modèle'");
  for (const char *model : {"~/my modèle", "~/my modèle/", "~/my modèle/model.safetensors",
                            "~/my modèle/config.json", "~/sub/model.toml", "~/sub"}) {
    const ModelSource source = resolveModel(model);
    EXPECT_EQ(source.checkpoint, checkpoint) << model;
    EXPECT_EQ(source.name, "my modèle");
  }
  const Path file = write("gguf/tiny-Q8_0.gguf", typicalGguf());
  write("gguf/mmproj.gguf", "");
  EXPECT_EQ(resolveModel("~/gguf").checkpoint, file);
  EXPECT_EQ(resolveModel(file.native()).name, "tiny-Q8_0");
}

TEST_F(Source, SaysWhatIsMissing) {
  write("model.toml", "model.source = 'absent'");
  write("tokenizer/tokenizer.json", "{}");
  EXPECT_ERROR(resolveModel("~/model.toml"), (root / "absent").native() + ": no such file");
  EXPECT_ERROR(resolveModel("models/absent.gguf"), "no such file");
  EXPECT_ERROR(resolveModel("~/tokenizer"), "has no config.json");
  EXPECT_EQ(resolveModel("~/tokenizer", {.tokenizerOnly = true}).checkpoint, root / "tokenizer");
}

TEST_F(Source, QuantisesOnceUntilTheWeightsChange) {
  write("model.toml", "[model]\nsource = 'my modèle'\nquantize = 'q8'");
  const auto formatOf = [](const Path &path) { return Checkpoint(path).find("w")->format.name(); };
  const Path first = resolveModel("~/model.toml").checkpoint;
  EXPECT_EQ(formatOf(first), "affine8_g64_f16");
  EXPECT_EQ(formatOf(resolveModel("~/model.toml", {.quantize = "q4"}).checkpoint),
            "affine4_g64_f16");
  EXPECT_EQ(resolveModel("~/model.toml", {.tokenizerOnly = true}).checkpoint, checkpoint);
  publishFile(first / "model.safetensors", "damaged");
  EXPECT_EQ(resolveModel("~/model.toml").checkpoint, first);
  EXPECT_EQ(formatOf(first), "affine8_g64_f16");
  writeWeights(2);
  EXPECT_NE(resolveModel("~/model.toml").checkpoint, first);
}

TEST_F(Source, ReadsSamplingDefaults) {
  const auto defaults = [&](const char *json) {
    write("my modèle/generation_config.json", json);
    return samplingDefaults(Checkpoint(checkpoint));
  };
  EXPECT_EQ(samplingDefaults(Checkpoint(checkpoint)), RunSettings{});
  EXPECT_EQ(defaults(R"({"temperature": 0.6, "top_k": 20.0, "top_p": null})"),
            (RunSettings{{"temp", {"0.6"}}, {"top_k", {"20"}}}));
  EXPECT_EQ(defaults(R"({"temperature": 0.6, "do_sample": false})"),
            (RunSettings{{"temp", {"0"}}}));
  EXPECT_ERROR(defaults(R"({"top_p": "high"})"), "top_p must be a number");
  EXPECT_EQ(samplingDefaults(Checkpoint(write("a.gguf", typicalGguf()))),
            (RunSettings{{"temp", {"0.7"}}, {"top_k", {"40"}}}));
}

} // namespace
} // namespace mlxcel
