#include "models/Spelling.h"

namespace mlxcel::models {

constexpr Spelling SharedKeys[] = {
    {"num_hidden_layers", "block_count"},
    {"max_position_embeddings", "context_length"},
    {"hidden_size", "embedding_length"},
    {"intermediate_size", "feed_forward_length"},
    {"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
    {"num_attention_heads", "attention.head_count"},
    {"num_key_value_heads", "attention.head_count_kv"},
    {"head_dim", "attention.key_length"},
    {"sliding_window", "attention.sliding_window"},
    {"sliding_window_pattern", "attention.sliding_window_pattern"},
    {"hidden_act", "", "hidden_activation"},
    {"num_experts", "expert_count", "num_local_experts"},
    {"num_experts_per_tok", "expert_used_count", "top_k_experts"},
    {"moe_intermediate_size", "expert_feed_forward_length"},
    {"rope_theta", "rope.freq_base", "", "rope.global.freq_base"},
    {"rope_local_base_freq", "rope.freq_base_swa", "", "rope.local.freq_base"},
    // Within `rope_scaling` or `rope_parameters`.
    {"rope_type", "rope.scaling.type", "type"},
    {"factor", "rope.scaling.factor"},
    {"original_max_position_embeddings", "rope.scaling.original_context_length"},
    {"beta_fast", "rope.scaling.yarn_beta_fast"},
    {"beta_slow", "rope.scaling.yarn_beta_slow"},
};

constexpr Spelling SharedTensors[] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"post_attention_layernorm", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"},
    {"self_attn.qkv_proj", "attn_qkv"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
};

static Spelling spell(std::string_view name, std::span<const Spelling> own,
                      std::span<const Spelling> shared) {
  for (const std::span<const Spelling> table : {own, shared})
    for (const Spelling &spelling : table)
      if (spelling.name == name)
        return spelling;
  return {name, name};
}

Spelling spellKey(std::string_view name, std::span<const Spelling> own) {
  return spell(name, own, SharedKeys);
}

Spelling spellTensor(std::string_view name, std::span<const Spelling> own) {
  return spell(name, own, SharedTensors);
}

} // namespace mlxcel::models
