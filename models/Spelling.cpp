#include "models/Spelling.h"

#include <algorithm>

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
    {"q_lora_rank", "attention.q_lora_rank"},
    {"kv_lora_rank", "attention.kv_lora_rank"},
    {"qk_rope_head_dim", "rope.dimension_count"},
    {"v_head_dim", "attention.value_length_mla"},
    {"sliding_window", "attention.sliding_window"},
    {"sliding_window_pattern", "attention.sliding_window_pattern"},
    {"hidden_act", "", "hidden_activation"},
    {"num_experts", "expert_count", "num_local_experts"},
    {"num_experts_per_tok", "expert_used_count", "top_k_experts"},
    {"moe_intermediate_size", "expert_feed_forward_length"},
    {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"},
    {"norm_topk_prob", "expert_weights_norm"},
    {"routed_scaling_factor", "expert_weights_scale"},
    {"n_group", "expert_group_count"},
    {"topk_group", "expert_group_used_count"},
    {"mamba_n_heads", "ssm.time_step_rank"},
    {"mamba_n_groups", "ssm.group_count"},
    {"mamba_d_state", "ssm.state_size"},
    {"mamba_d_conv", "ssm.conv_kernel"},
    {"rope_theta", "rope.freq_base", "", "rope.global.freq_base"},
    {"rope_local_base_freq", "rope.freq_base_swa", "", "rope.local.freq_base"},
    // Within `rope_scaling` or `rope_parameters`.
    {"rope_type", "rope.scaling.type", "type"},
    {"factor", "rope.scaling.factor"},
    {"original_max_position_embeddings", "rope.scaling.original_context_length"},
    {"beta_fast", "rope.scaling.yarn_beta_fast"},
    {"beta_slow", "rope.scaling.yarn_beta_slow"},
    {"mrope_section", "rope.dimension_sections"},
    {"mscale_all_dim", "rope.scaling.yarn_log_multiplier"},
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
    {"self_attn.q_a_proj", "attn_q_a"},
    {"self_attn.q_a_layernorm", "attn_q_a_norm"},
    {"self_attn.q_b_proj", "attn_q_b"},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {"self_attn.kv_b_proj", "attn_kv_b"},
    {"self_attn.embed_q", "attn_k_b"},
    {"self_attn.unembed_out", "attn_v_b"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    {"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps"},
    {"mlp.experts.gate_proj", "ffn_gate_exps", "mlp.switch_mlp.gate_proj"},
    {"mlp.experts.up_proj", "ffn_up_exps", "mlp.switch_mlp.up_proj"},
    {"mlp.experts.down_proj", "ffn_down_exps", "mlp.switch_mlp.down_proj"},
    {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"mamba.in_proj", "ssm_in"},
    {"mamba.conv1d", "ssm_conv1d"},
    {"mamba.dt_bias", "ssm_dt.bias"},
    {"mamba.A_log", "ssm_a"},
    {"mamba.D", "ssm_d"},
    {"mamba.norm", "ssm_norm"},
    {"mamba.out_proj", "ssm_out"},
};

static Spelling spell(std::string_view name, std::span<const Spelling> own,
                      std::span<const Spelling> shared) {
  const auto inShared = std::ranges::find(shared, name, &Spelling::name);
  const Spelling usual = inShared == shared.end() ? Spelling{name, name} : *inShared;
  const auto inOwn = std::ranges::find(own, name, &Spelling::name);
  if (inOwn == own.end())
    return usual;
  if (inOwn->own.empty())
    return *inOwn;
  return {inOwn->own, inOwn->gguf.empty() ? usual.gguf : inOwn->gguf, inOwn->mlx, inOwn->ollama};
}

Spelling spellKey(std::string_view name, std::span<const Spelling> own) {
  return spell(name, own, SharedKeys);
}

Spelling spellTensor(std::string_view name, std::span<const Spelling> own) {
  return spell(name, own, SharedTensors);
}

} // namespace mlxcel::models
