// Gemma 4: Gemma 3's layout with wider heads on the global layers. The small models share caches
// between layers and feed each layer an input of its own; the large ones use keys as values, and
// one has routed experts beside its MLP.
#include "models/families/Gemma4.h"

#include "models/Converted.h"
#include "models/layers/FeedForward.h"
#include "models/layers/SoftCap.h"

#include <cmath>

namespace mlxcel::models {

/// The 12B's type, `gemma4_unified`, has other defaults than the rest, and no per-layer inputs.
static bool isUnified(const Config &config) {
  return config.text("model_type", "").starts_with("gemma4_unified");
}

Gemma4::Gemma4(Scope root)
    : LanguageModel(std::move(root)),
      firstShared(layers - model.config.count("num_kv_shared_layers", 0)),
      perLayerSize(perLayerInputSize(model.config, isUnified(model.config) ? 0 : 256)) {
  if (model.config.text("use_bidirectional_attention", "") == "all")
    model.config.refuse("use_bidirectional_attention", "a causal model");
  if (model.readsImages && seesWholePictures(model.config))
    wholePictureRows = model.config.size("vision_soft_tokens_per_image", 280);
}

Tensor Gemma4::embed() { return lookUpTokens() * std::sqrt(hiddenSize); }

Tensor Gemma4::readPerLayerInputs(Tensor embedded) const {
  const int64_t width = layers * perLayerSize;
  const Tensor projected =
      model.linear("per_layer_model_projection", width, embedded) * (1 / std::sqrt(hiddenSize));
  const Tensor normed = model.norm("per_layer_projection_norm", projected, perLayerSize);
  model.locate("embed_tokens_per_layer");
  const Tensor own = gather(model.matrix("embed_tokens_per_layer", vocabulary(), width));
  return (normed + own * std::sqrt(perLayerSize)) * std::sqrt(0.5);
}

Attention Gemma4::attentionOf(const Config &config, int64_t index) const {
  const bool local = isWindowed(config, index, 6) && index != layers - 1;
  int64_t kvHeads = config.size("num_key_value_heads", 4), size = config.size("head_dim", 256);
  // Newer files give the global layers' sizes layer by layer, under the plain keys.
  if (!local && !config.has("per_layer_config")) {
    size = config.size("global_head_dim", 512);
    if (config.flag("attention_k_eq_v", false))
      kvHeads = config.size("num_global_key_value_heads", kvHeads);
  }
  Attention attention(config, config.size("num_attention_heads", 8), kvHeads, size);
  attention.headNorms = true;
  attention.scale = 1;
  attention.window = local ? config.size("sliding_window", isUnified(config) ? 1024 : 512) : 0;
  attention.rope = local ? Rope::readLocal(model, size, {.base = 1e4})
                         : Rope::read(model, size, {1e6, 0.25, "proportional"});
  if (wholePictureRows && !local) // Only the windows look ahead in a picture.
    attention.hooks.mask = [](ir::Pair pair) { return !(pair.query < pair.key); };
  return attention;
}

static std::array<Tensor, 3> projectKeysAsValues(const Attention &attention, const Scope &w,
                                                 Tensor x) {
  const Tensor q = attention.projectQueries(w, x), k = attention.projectKeys(w, x);
  return {q, k, k};
}

Tensor Gemma4::selfAttention(const Scope &w, int64_t index, Tensor x) {
  const Attention attention = attentionOf(w.config, index);
  ir::State &cache = attention.window ? localCache : globalCache;
  if (index >= firstShared) {
    if (!cache)
      w.config.refuse("num_kv_shared_layers", "an unshared layer of each kind to read from");
    const Tensor q = attention.projectQueries(w, x);
    return w.linear("self_attn.o_proj", hiddenSize,
                    ir::attention(attention.queries(w, q), cache, attention.hooks));
  }

  const bool keysAreValues = !attention.window && usesKeysAsValues(w);
  const auto [q, k, v] =
      keysAreValues ? projectKeysAsValues(attention, w, x) : attention.project(w, x);
  const Tensor queries = attention.queries(w, q), keys = attention.keys(w, k);
  cache = attention.cache(w);
  return w.linear("self_attn.o_proj", hiddenSize,
                  ir::attention(queries, keys, rmsNorm(v, w.epsilon, attention.headSize), cache,
                                attention.hooks));
}

Tensor Gemma4::feedForward(const Scope &w, int64_t index, Tensor x) const {
  const Config &config = w.config;
  const Activation activation = readActivation(config, ir::geluTanh);
  const bool wide = index >= firstShared && config.flag("use_double_wide_mlp", false);
  const Tensor dense = gatedMlp(w, "mlp", config.size("intermediate_size") * (wide ? 2 : 1),
                                activation, w.norm("pre_feedforward_layernorm", x));
  if (!hasExpertBlock(config))
    return dense;

  const Experts experts(config, "moe_intermediate_size", activation);
  w.locate("router");
  const Tensor scale = w.parameter("router.scale", {hiddenSize}) * (1 / std::sqrt(hiddenSize));
  const Tensor scores = w.linear("router.proj", experts.count, rmsNorm(x, w.epsilon) * scale);
  ir::TopK routing = topK(scores, experts.chosen, true);
  if (w.has("router.per_expert_scale") || !w.holdsItsScale("experts.down_proj"))
    routing.values = routing.values *
                     lookup(w.parameter("router.per_expert_scale", {experts.count}), routing.ids);
  const Tensor routed = experts(w, "experts", routing, w.norm("pre_feedforward_layernorm_2", x));
  const Tensor normed = w.norm("post_feedforward_layernorm_1", dense);
  return normed + w.norm("post_feedforward_layernorm_2", routed);
}

Tensor Gemma4::layer(const Scope &w, int64_t index, Tensor x) {
  if (index == 0 && perLayerSize)
    perLayerInputs = readPerLayerInputs(x);

  x = x + w.norm("post_attention_layernorm", selfAttention(w, index, w.norm("input_layernorm", x)));
  x = x + w.norm("post_feedforward_layernorm", feedForward(w, index, x));
  if (perLayerSize) {
    const Tensor gate =
        readActivation(w.config, ir::geluTanh)(w.linear("per_layer_input_gate", perLayerSize, x));
    const Tensor own = gate * slice(perLayerInputs, index * perLayerSize, perLayerSize);
    x = x + w.norm("post_per_layer_input_norm", w.linear("per_layer_projection", hiddenSize, own));
  }
  return x * w.parameter("layer_scalar", {1});
}

Tensor Gemma4::logits(Tensor hidden) {
  return softCap(model.config, LanguageModel::logits(hidden));
}

const Family Gemma4Family{
    .keys = {{"head_dim", "attention.key_length_swa"},
             {"global_head_dim", "attention.key_length"},
             {"num_kv_shared_layers", "attention.shared_kv_layers"},
             {"hidden_size_per_layer_input", "embedding_length_per_layer_input"}},
    .tensors = {{"embed_tokens_per_layer", "per_layer_token_embd"},
                {"per_layer_model_projection", "per_layer_model_proj"},
                {"per_layer_projection_norm", "per_layer_proj_norm"},
                {"per_layer_input_gate", "inp_gate"},
                {"per_layer_projection", "proj"},
                {"post_per_layer_input_norm", "post_norm"},
                {"layer_scalar", "layer_output_scale"},
                {"router.proj", "ffn_gate_inp"},
                {"router.scale", "ffn_gate_inp.scale"},
                {"router.per_expert_scale", "ffn_down_exps.scale", "",
                 "ffn_gate_inp.per_expert_scale"},
                {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
                {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
                {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
                {"experts.gate_up_proj", "ffn_gate_up_exps"},
                {"experts.gate_proj", "ffn_gate_exps", "experts.switch_glu.gate_proj"},
                {"experts.up_proj", "ffn_up_exps", "experts.switch_glu.up_proj"},
                {"experts.down_proj", "ffn_down_exps", "experts.switch_glu.down_proj"}},
    .spareTensors = {"self_attn.k_proj", "self_attn.k_norm", "self_attn.v_proj"},
    .make = make<Gemma4>,
};

} // namespace mlxcel::models
