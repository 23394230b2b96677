#include "runtime/bundle/ModelSource.h"
#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/settings/CheckpointDefaults.h"
#include "runtime/support/OutputFile.h"
#include "runtime/support/Process.h"
#include "runtime/support/Text.h"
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
    environment.set("MLXCEL_CACHE_LIMIT", std::nullopt);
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

  static Path quantized(const char *model = "~/my modèle") {
    return resolveModel(model, {.quantize = "q8"}).checkpoint;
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
  const std::string before = readFile(first / "model.safetensors");
  writeWeights(2);
  EXPECT_NE(readFile(resolveModel("~/model.toml").checkpoint / "model.safetensors"), before);
}

TEST_F(Source, KeepsOneCopyThatFollowsItsWeightsAlone) {
  const Path first = quantized(), weights = checkpoint / "model.safetensors";
  const std::string before = readFile(first / "model.safetensors");
  const std::string made = fileVersion(first / "model.safetensors");
  write("my modèle/run.log", "done");
  EXPECT_EQ(fileVersion(quantized() / "model.safetensors"), made);

  const auto time = last_write_time(weights);
  // The clock of a file's times may tick every 10 ms only.
  for (const std::string version = fileVersion(weights); fileVersion(weights) == version;) {
    writeWeights(2);
    last_write_time(weights, time);
  }
  EXPECT_EQ(quantized(), first);
  EXPECT_NE(readFile(first / "model.safetensors"), before);
}

TEST_F(Source, MendsDamageToAnyFileOfACopy) {
  const Path copy = quantized();
  for (const char *name : {"model.safetensors", "config.json"}) {
    const std::string whole = readFile(copy / name);
    std::string damaged = whole;
    damaged[damaged.size() - 3] ^= 1;
    publishFile(copy / name, damaged);
    EXPECT_EQ(readFile(quantized() / name), whole);
    remove(copy / name);
    EXPECT_EQ(readFile(quantized() / name), whole);
  }
}

TEST_F(Source, DropsTheLeastRecentlyUsedCopyBeyondTheLimit) {
  for (const char *name : {"second", "third"})
    std::filesystem::copy(checkpoint, root / name);
  const Path mine = write("cache/quantized/q8-mine/notes", std::string(10000, 'x'));
  const Path first = quantized(), second = quantized("~/second");
  quantized();
  environment.set("MLXCEL_CACHE_LIMIT", std::to_string(2 * bytesUnder(first)));
  const Path third = quantized("~/third");
  EXPECT_EQ(std::tuple(exists(first), exists(second), exists(third)),
            std::tuple(true, false, true));

  environment.set("MLXCEL_CACHE_LIMIT", "0");
  EXPECT_TRUE(exists(quantized("~/second")));
  EXPECT_EQ(std::tuple(exists(first), exists(third), exists(mine)), std::tuple(false, false, true));
  environment.set("MLXCEL_CACHE_LIMIT", "lots");
  EXPECT_ERROR(quantized(), "MLXCEL_CACHE_LIMIT: expected a size");
}

TEST_F(Source, ACheckpointNoticesWritesButNotRenames) {
  const Path weights = checkpoint / "model.safetensors";
  last_write_time(weights, last_write_time(weights) - std::chrono::hours(1));
  const Checkpoint opened(checkpoint);
  EXPECT_EQ(opened.touchedFile(), "");
  OutputFile(weights).write(file_size(weights) - 1, "x");
  EXPECT_EQ(opened.touchedFile(), weights);

  const Checkpoint again(checkpoint);
  ASSERT_EQ(again.tensors().size(), 1U);
  writeWeights(2);
  EXPECT_EQ(again.touchedFile(), "");
}

TEST_F(Source, FindsAModelInOllamasStore) {
  environment.set("OLLAMA_MODELS", "~/store");
  const auto pull = [&](const std::string &path, const std::map<std::string, std::string> &layers) {
    std::vector<std::string> entries;
    entries.reserve(layers.size());
    for (const auto &[kind, digest] : layers)
      entries.push_back(fmt::format(
          R"({{"mediaType": "application/vnd.ollama.image.{}", "digest": "sha256:{}"}})", kind,
          digest));
    write("store/manifests/" + path, R"({"layers": [)" + join(entries, ",") + "]}");
  };
  const Path own = write("store/blobs/sha256-a1", typicalGguf()),
             other = write("store/blobs/sha256-b2", typicalGguf());
  write("store/blobs/sha256-c3",
        R"({"temperature": 0.6, "repeat_penalty": 1.5, "num_ctx": 9, "stop": ["x"]})");
  pull("example.org/library/tiny/latest", {{"model", "a1"}, {"params", "c3"}});
  pull("example.org/me/tiny/Q8_0", {{"model", "b2"}});
  pull("example.org/library/tiny/tuned", {{"model", "a1"}, {"adapter", "b2"}});
  pull("example.org/library/tiny/cloud", {});
  pull("example.org/library/tiny/odd", {{"model", "../../a1"}});

  write("model.toml", "model.source = 'ollama:tiny'\nrun.temp = 0.25");
  for (const char *name :
       {"ollama:tiny", "ollama:Tiny:latest", "ollama:library/tiny", "~/model.toml"})
    EXPECT_EQ(resolveModel(name).checkpoint, own) << name;
  for (const char *name : {"ollama:me/tiny:q8_0", "ollama:example.org/me/tiny:Q8_0"})
    EXPECT_EQ(resolveModel(name).checkpoint, other) << name;
  EXPECT_EQ(resolveModel("ollama:tiny").name, "tiny-latest");
  EXPECT_EQ(
      resolveModel("ollama:tiny").settings.run,
      (RunSettings{{"temp", {"0.6"}}, {"repetition_penalty", {"1.5"}}, {"repeat_last_n", {"64"}}}));
  EXPECT_THAT(resolveModel("~/model.toml").settings.run.at("temp"), ElementsAre("0.25"));
  EXPECT_ERROR(resolveModel("ollama:tiny:q8_0"), "\n  ollama:me/tiny:Q8_0");
  EXPECT_ERROR(resolveModel("ollama:tiny:tuned"), "LoRA adapter");
  EXPECT_ERROR(resolveModel("ollama:tiny:cloud"), "has no GGUF");
  EXPECT_ERROR(resolveModel("ollama:tiny:odd"), "no valid digest");
}

TEST_F(Source, AGgufsPenaltyKeepsItsWindow) {
  const auto window = [&](std::vector<std::string> entries) {
    entries.push_back(ggufEntry("general.sampling.penalty_repeat", 6, bytesOf(1.5F)));
    return samplingDefaults(Checkpoint(write("a.gguf", gguf(entries, {})))).at("repeat_last_n");
  };
  EXPECT_THAT(window({}), ElementsAre("64"));
  EXPECT_THAT(window({ggufInteger("general.sampling.penalty_last_n", 256)}), ElementsAre("256"));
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
