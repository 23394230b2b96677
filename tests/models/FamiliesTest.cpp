// Every family against transformers, and the ways in which published checkpoints differ.
#include "runtime/quantize/Quantize.h"
#include "tests/models/Harness.h"

#include <cmath>

using namespace mlxcel;
using namespace mlxcel::reference;
using testing::AllOf;
using testing::HasSubstr;

namespace {

/// Far beyond rounding.
constexpr double Different = 1e-3;

class Family : public testing::TestWithParam<std::string> {};

TEST_P(Family, MatchesTransformers) { EXPECT_LT(errorOf(loadTwin(GetParam())), Exact); }

TEST_P(Family, NamesAnyTensorThatIsMissingOrMisshapen) {
  const Twin twin = loadTwin(GetParam());
  for (const auto &[name, tensor] : twin.checkpoint.tensors) {
    if (name.starts_with("mtp.") || name.find(".layers.1.") == std::string::npos)
      continue;
    Twin damaged = twin;
    damaged.checkpoint.tensors[name].shape.back() *= 2;
    damaged.checkpoint.tensors[name].values.resize(tensor.values.size() * 2);
    EXPECT_THAT(refusalOf(damaged), HasSubstr(name + ": expected"));
    damaged.checkpoint.tensors.erase(name);
    if (!name.ends_with(".bias")) {
      EXPECT_THAT(refusalOf(damaged), AllOf(HasSubstr("layers.1."), HasSubstr("is missing")));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Family, testing::ValuesIn(TwinModels),
                         [](const auto &info) { return info.param; });

TEST(Models, StateTheirVocabularyAndContext) {
  const auto checkpoint = loadTwin("llama").checkpoint.writeFolder();
  const Evaluator evaluator = evaluatorOf({checkpoint.get()});
  EXPECT_EQ(evaluator.property("vocabulary"), 37);
  EXPECT_EQ(evaluator.property("context"), 16384);
}

TEST(Models, NameWhatIsWrongWithAConfig) {
  const std::pair<const char *, const char *> cases[] = {
      {R"({"model_type": "mamba9"})", "unknown architecture 'mamba9'. The known ones are llama,"},
      {R"({"model_type": null})", "model_type is missing"},
      {R"({"hidden_size": null})", "config.json: hidden_size: expected a whole number from 1"},
      {R"({"hidden_size": "72"})", R"(found "72")"},
      {R"({"num_hidden_layers": 0})", "num_hidden_layers: expected"},
      {R"({"num_hidden_layers": 1e30})", "num_hidden_layers: expected"},
      {R"({"num_hidden_layers": 3})", "model.layers.2.input_layernorm is missing"},
      {R"({"num_key_value_heads": 4})", "expected a divisor of the 6 query heads, found 4"},
      {R"({"rms_norm_eps": -1})", "rms_norm_eps: expected a positive number, found -1"},
      {R"({"hidden_act": "relu2"})", "hidden_act: expected silu or"},
      {R"({"rope_scaling": 3})", "rope_scaling: expected an object"},
      {R"({"rope_scaling": {"rope_type": "dynamic"}})", R"(rope_type: expected default, linear)"},
      {R"({"rope_scaling": {"rope_type": "longrope"}})",
       "long_factor: expected 12 positive numbers"},
      {R"({"rope_scaling": {"factor": null}})",
       "factor: expected a positive number, found nothing"},
      {R"({"intermediate_size": 80})", "gate_proj.weight: expected [80, 72], found [88, 72]"},
  };
  for (const auto &[patch, message] : cases)
    EXPECT_THAT(refusalOf(patched("llama", patch)), HasSubstr(message));
}

TEST(Models, NameGgufKeysAsTheFileDoes) {
  Synthetic model = llamaAsGguf(loadTwin("llama").checkpoint);
  model.tensors.erase("model.layers.1.self_attn.q_proj.weight");
  EXPECT_THAT(refusalOf({model.writeGguf().get()}), HasSubstr("blk.1.attn_q is missing"));
  model.patch(R"({"llama.embedding_length": null})");
  EXPECT_THAT(refusalOf({model.writeGguf().get()}), HasSubstr("llama.embedding_length: expected"));
}

TEST(Models, ReadTheTextPartOfMultimodalCheckpoints) {
  for (const char *prefix : {"model.language_model.", "language_model.model."}) {
    Twin twin = loadTwin("gemma3");
    twin.checkpoint.config = R"({"model_type": "gemma3", "hidden_size": 5, "text_config": )" +
                             twin.checkpoint.config + "}";
    renameTensors(twin.checkpoint, "model.", prefix);
    twin.checkpoint.tensors["vision_tower.norm.weight"] = {{1}, {}, {1}};
    EXPECT_LT(errorOf(twin), Exact) << prefix;
  }
}

TEST(Rope, HasOneMeaningInEverySpelling) {
  const std::string scaling = R"("factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                                 "original_max_position_embeddings": 32)";
  for (const std::string &patch : {
           std::string(R"({"rope_scaling": {"rope_type": null, "type": "llama3"}})"),
           std::string(R"({"rope_scaling": {"type": "llama3"}})"),
           R"({"rope_theta": null, "rope_scaling": null, "rope_parameters":
               {"rope_theta": 500, "rope_type": "llama3", )" +
               scaling + "}}",
       })
    EXPECT_LT(errorOf(patched("llama", patch)), Exact) << patch;
  EXPECT_GT(errorOf(patched("llama", R"({"rope_scaling": null})")), Different);

  // Scaling reaches the global layers only, in either spelling.
  EXPECT_LT(errorOf(patched("gemma3", R"({"rope_theta": null, "rope_scaling": null,
    "rope_local_base_freq": null, "rope_parameters": {
      "full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 900},
      "sliding_attention": {"rope_type": "default", "rope_theta": 50}}})")),
            Exact);
}

TEST(Rope, LongRopeChoosesItsFactorsByTheRunsContext) {
  const Twin twin = loadTwin("phi3"); // Its original context is 4,096.
  const auto checkpoint = twin.checkpoint.writeFolder();
  const auto errorAt = [&](int context) {
    Evaluator evaluator = evaluatorOf({checkpoint.get()});
    evaluator.context = context;
    const int64_t kept = twin.logits.rows();
    return worstError(
        evaluator.run(rowsOf(twin.tokens)).rowsFrom(std::ssize(twin.tokens) - kept, kept),
        twin.logits);
  };
  EXPECT_LT(errorAt(4096), Exact);
  EXPECT_GT(errorAt(4160), Different);
}

TEST(Models, ReadTheTextOfQwen3VlAndMistral3) {
  for (const auto &[name, wrapper] : {std::pair("qwen3", "qwen3_vl"), {"mistral", "mistral3"}}) {
    Twin twin = loadTwin(name);
    twin.checkpoint.config = fmt::format(R"({{"model_type": "{}", "text_config": {}}})", wrapper,
                                         twin.checkpoint.config);
    renameTensors(twin.checkpoint, "model.", "model.language_model.");
    EXPECT_LT(errorOf(twin), Exact) << wrapper;
  }
}

TEST(Windows, AreObeyedByMistralAndByQwen2OnlyIfAsked) {
  EXPECT_GT(errorOf(patched("mistral", R"({"sliding_window": null})")), Different);
  EXPECT_GT(errorOf(patched("qwen2", R"({"use_sliding_window": true})")), Different);
}

TEST(Experts, AreNotChosenByGroups) {
  EXPECT_THAT(refusalOf(patched("nemotron_h_moe", R"({"n_group": 7, "topk_group": 3})")),
              HasSubstr("topk_group: expected as many as n_group"));
}

TEST(GptOss, RefusesExpertsThatAreStoredTransposed) {
  Twin twin = loadTwin("gpt_oss");
  renameTensors(twin.checkpoint, "down_proj.weight", "down_proj");
  EXPECT_THAT(refusalOf(twin), HasSubstr("stored transposed"));
}

TEST(Exaone, TurnsOnlyWindowedLayersWhenItHasAny) {
  EXPECT_LT(errorOf(patched("exaone4_sliding", R"({"sliding_window_pattern": "LG"})")), Exact);
  Twin twin = patched("exaone4", R"({"layer_types": null})");
  EXPECT_LT(errorOf(twin), Exact);
  twin.checkpoint.patch(R"({"sliding_window": 4096})");
  twin.checkpoint.config.insert(1, R"("sliding_window_pattern": null,)");
  EXPECT_LT(errorOf(twin), Exact);
}

TEST(Head, IsTheEmbeddingOnlyWhenTied) {
  Twin tied = loadTwin("llama");
  tied.checkpoint.tensors["lm_head.weight"] = tied.checkpoint.tensors["model.embed_tokens.weight"];
  EXPECT_LT(errorOf(tied), Exact);

  Twin untied = loadTwin("qwen3");
  untied.checkpoint.tensors.erase("lm_head.weight");
  EXPECT_THAT(refusalOf(untied), HasSubstr("lm_head is missing, though tie_word_embeddings"));
}

TEST(Head, MayBeStoredBesideAQuantisedEmbeddingThatItIsTiedTo) {
  Synthetic model = patched("llama", R"({"hidden_size": 64, "head_dim": 24})").checkpoint;
  for (auto &[name, tensor] : model.tensors) {
    std::ranges::replace(tensor.shape, 72, 64);
    tensor.values.resize(tensor.values.size() / 72 * 64);
  }
  const auto withHead = [&] {
    model.tensors["lm_head.weight"] = model.tensors["model.embed_tokens.weight"];
    return model.writeFolder();
  };
  const TemporaryFolder folder;
  const Checkpoint bare(quantizeCheckpoint(*model.writeFolder(), "q4", folder.path() / "bare"));
  const Checkpoint both(quantizeCheckpoint(*withHead(), "q4", folder.path() / "both"));
  ASSERT_EQ(both.find("lm_head.weight")->format.encoding, Encoding::Affine);
  const std::vector<Row> rows = rowsOf(std::vector{1, 2, 3});
  EXPECT_EQ(evaluatorOf({&both}).run(rows), evaluatorOf({&bare}).run(rows));
}

TEST(Qwen35, AddsOneToItsNormsOnce) {
  for (const bool keepsHead : {true, false}) {
    Twin twin = loadTwin("qwen3_5");
    if (!keepsHead)
      std::erase_if(twin.checkpoint.tensors,
                    [](auto &each) { return each.first.starts_with("mtp"); });
    EXPECT_LT(errorOf(twin), Exact);
    EXPECT_LT(errorOf(*qwen35AsMlx(twin.checkpoint).writeFolder(), twin), Exact);
  }
}

TEST(Gguf, PermutesLlamasQueriesAndKeys) {
  const Twin twin = loadTwin("llama");
  EXPECT_LT(errorOf(*llamaAsGguf(twin.checkpoint).writeGguf(), twin), Exact);
}

TEST(Gguf, ReordersValueHeadsAndCountsTheMtpHeadAsALayer) {
  for (const char *name : {"qwen3_5", "qwen3_5_moe"}) {
    const Twin twin = loadTwin(name);
    EXPECT_LT(errorOf(*qwen35AsGguf(twin.checkpoint).writeGguf(), twin), Exact) << name;
  }
}

TEST(Gguf, HoldsTheLargeGemma4Models) {
  const Twin twin = loadTwin("gemma4_moe");
  EXPECT_LT(errorOf(*gemma4MoeAsGguf(twin.checkpoint).writeGguf(), twin), Exact);
}

TEST(Gguf, AppliesAnExpertsScaleOnceThoughNvfp4WeightsTakeItIn) {
  constexpr int64_t Experts = 5, Width = 72, Hidden = 64;
  Twin twin = loadTwin("gemma4_moe");
  Synthetic packed = gemma4MoeAsGguf(twin.checkpoint);
  packed.patch(R"({"gemma4.expert_feed_forward_length": 64})");
  for (auto &[name, tensor] : packed.tensors)
    if (name.ends_with("experts.down_proj"))
      tensor = {
          {Experts, Width, Hidden}, {Encoding::NVFP4, 4, 64, Encoding::F32}, {}, tensor.ggufName};
    else if (name.ends_with("experts.gate_up_proj"))
      tensor = {{Experts, 2 * Hidden, Width},
                {},
                drawValues(name, Experts * 2 * Hidden * Width, 0, 0.2F),
                tensor.ggufName};

  Synthetic unscaled = packed, floats = packed;
  std::erase_if(unscaled.tensors,
                [](const auto &each) { return each.first.ends_with("per_expert_scale"); });
  const auto codes = unscaled.writeGguf();
  for (auto &[name, tensor] : floats.tensors)
    if (name.ends_with("experts.down_proj"))
      tensor = {
          tensor.shape, {}, codes->readFloats(*codes->find(tensor.ggufName)), tensor.ggufName};
  twin.logits = evaluatorOf({floats.writeGguf().get()})
                    .run(rowsOf(twin.tokens))
                    .rowsFrom(1, std::ssize(twin.tokens) - 1);
  EXPECT_LT(errorOf(*packed.writeGguf(), twin), Exact);
  EXPECT_GT(errorOf(*codes, twin), 100 * Exact);
}

TEST(Gguf, MayStackQueriesKeysAndValues) {
  const std::pair<const char *, Synthetic (*)(Synthetic)> cases[] = {
      {"llama", llamaAsGguf}, {"qwen3_5", qwen35AsGguf}, {"gemma4_moe", gemma4MoeAsGguf}};
  for (const auto &[name, convert] : cases) {
    const Twin twin = loadTwin(name);
    const Synthetic apart = convert(twin.checkpoint), stacked = withStackedQkv(apart);
    ASSERT_LT(stacked.tensors.size(), apart.tensors.size());
    EXPECT_LT(errorOf(*stacked.writeGguf(), twin), Exact) << name;
  }
}

TEST(Gguf, MayBeSpeltAsOllamaDoes) {
  const auto rename = [](Synthetic &model, std::string_view from, std::string_view to) {
    int renamed = 0;
    for (auto &[name, tensor] : model.tensors)
      if (std::string &spelt = tensor.ggufName; spelt.ends_with(from) && ++renamed)
        spelt.replace(spelt.size() - from.size(), from.size(), to);
    EXPECT_GT(renamed, 0) << from;
  };
  const Twin qwen = loadTwin("qwen3_5"), gemma = loadTwin("gemma4_moe");
  Synthetic model = qwen35AsGguf(qwen.checkpoint);
  rename(model, "ssm_dt.bias", "ssm_dt");
  model.patch(R"({"qwen35.attention.head_count_kv": [0, 2, 2]})");
  EXPECT_LT(errorOf(*model.writeGguf(), qwen), Exact);

  model = gemma4MoeAsGguf(gemma.checkpoint);
  rename(model, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale");
  model.patch(R"({"gemma4.rope.freq_base": null, "gemma4.rope.global.freq_base": 900.0,
    "gemma4.rope.freq_base_swa": null, "gemma4.rope.local.freq_base": 50.0})");
  EXPECT_LT(errorOf(*model.writeGguf(), gemma), Exact);
}

TEST(Gguf, InARotatedBasisIsRefused) {
  Synthetic model = llamaAsGguf(loadTwin("llama").checkpoint);
  model.patch(R"({"prism.hadamard.version": 1})");
  EXPECT_THAT(refusalOf({model.writeGguf().get()}),
              HasSubstr("rotated basis (prism.hadamard.version)"));
}

TEST_P(Family, WarnsOfATensorThatNoOpReads) {
  const auto notesFor = [](const Twin &twin) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(refusalOf(twin), "");
    return testing::internal::GetCapturedStderr();
  };
  Twin twin = loadTwin(GetParam());
  twin.checkpoint.tensors["vision_tower.norm.weight"] = {{1}, {}, {1}};
  EXPECT_EQ(notesFor(twin), "");
  twin.checkpoint.tensors["model.layers.0.self_attn.gain"] = {{1}, {}, {1}};
  EXPECT_THAT(notesFor(twin), HasSubstr("no op reads model.layers.0.self_attn.gain\n"));
}

TEST(Gemma4, TheUnifiedTypeNeedsNoKeyForPerLayerInputs) {
  EXPECT_LT(errorOf(patched(
                "gemma4_moe",
                R"({"model_type": "gemma4_unified_text", "hidden_size_per_layer_input": null})")),
            Exact);
}

TEST(Gemma3, TakesThePythonDefaultsForOmittedKeys) {
  const Twin twin = patched(
      "gemma3", R"({"num_attention_heads": null, "num_key_value_heads": null, "head_dim": null})");
  EXPECT_THAT(refusalOf(twin), HasSubstr("q_proj.weight: expected [2048, 72]"));
  Twin wider = twin;
  wider.checkpoint.tensors["model.layers.0.self_attn.q_proj.weight"] = {
      {2048, 72}, {}, std::vector<float>(2048 * 72)};
  EXPECT_THAT(refusalOf(wider), HasSubstr("k_proj.weight: expected [1024, 72]"));
}

TEST(Gemma3, ScalesScoresByItsOwnKey) {
  EXPECT_GT(errorOf(patched("gemma3", R"({"query_pre_attn_scalar": 24})")), Different);
}

TEST(Gemma3, CapsScoresWhereItsConfigSays) {
  EXPECT_LT(errorOf(patched("gemma3", R"({"attn_logit_softcapping": 1e6})")), Exact);

  // With scores held near zero, attention is the even mix that zero queries give.
  Twin even = loadTwin("gemma3");
  for (auto &[name, tensor] : even.checkpoint.tensors)
    if (name.ends_with("q_proj.weight"))
      std::ranges::fill(tensor.values, 0.0F);
  ASSERT_GT(errorOf(even), Different);
  Twin capped = patched("gemma3", R"({"attn_logit_softcapping": 1e-9})");
  const auto checkpoint = even.checkpoint.writeFolder();
  capped.logits = evaluatorOf({checkpoint.get()}).run(rowsOf(even.tokens));
  EXPECT_LT(errorOf(capped), Exact);
}

TEST(Gemma4, IgnoresKeysAndValuesStoredForSharedLayers) {
  Twin twin = loadTwin("gemma4");
  auto &tensors = twin.checkpoint.tensors;
  for (const std::string name : {"k_proj.weight", "v_proj.weight", "k_norm.weight"})
    ASSERT_TRUE(tensors
                    .emplace("model.layers.2.self_attn." + name,
                             tensors.at("model.layers.0.self_attn." + name))
                    .second);
  testing::internal::CaptureStderr();
  EXPECT_LT(errorOf(twin), Exact);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Gemma4, ReadsSizesGivenLayerByLayer) {
  EXPECT_LT(errorOf(patched("gemma4_moe", R"({"global_head_dim": null,
    "num_global_key_value_heads": null,
    "per_layer_config": {"01": {"head_dim": 48, "num_key_value_heads": 1}}})")),
            Exact);
}

} // namespace
