"""The config of each tiny twin, with the keys that published ones have. Sizes are awkward."""

from typing import Any

Config = dict[str, Any]

BASE = {
    "vocab_size": 37,
    "hidden_size": 72,
    "intermediate_size": 88,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "rms_norm_eps": 1e-3,
    "max_position_embeddings": 16384,
    "tie_word_embeddings": True,
    "pad_token_id": 0,
}
LLAMA3_ROPE = {
    "rope_theta": 500.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}
QWEN35 = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 4,
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 100.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 2, 2],
    },
}
GRANITE = {
    "model_type": "granitemoehybrid",
    "head_dim": 12,
    "layer_types": ["mamba", "attention"],
    "mamba_n_heads": 6,
    "mamba_d_head": 24,
    "mamba_d_state": 20,
    "mamba_d_conv": 4,
    "mamba_expand": 2,
    "mamba_n_groups": 1,
    "mamba_chunk_size": 8,
    "shared_intermediate_size": 56,
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "attention_multiplier": 0.2,
    "logits_scaling": 2.0,
}
GEMMA4 = {
    "model_type": "gemma4_text",
    "global_head_dim": 48,
    "sliding_window": 7,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        "full_attention": {
            "rope_type": "proportional",
            "rope_theta": 900.0,
            "partial_rotary_factor": 0.25,
        },
    },
}
PHI3 = {"model_type": "phi3", "head_dim": 12, "rope_theta": 100.0, "eos_token_id": 2}
NEMOTRON = {
    "model_type": "nemotron_h",
    "tie_word_embeddings": False,
    "layer_norm_epsilon": 1e-3,
    "rms_norm_eps": None,
    "rope_theta": 100.0,
    "mamba_num_heads": 6,
    "mamba_head_dim": 16,
    "n_groups": 2,
    "ssm_state_size": 20,
    "conv_kernel": 4,
    "chunk_size": 8,
}
SIGMOID_EXPERTS = {
    "n_routed_experts": 7,
    "n_shared_experts": 1,
    "n_group": 1,
    "topk_group": 1,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
}
NEMOTRON_MOE = {
    **NEMOTRON,
    **SIGMOID_EXPERTS,
    "moe_shared_expert_intermediate_size": 56,
    "routed_scaling_factor": 2.5,
}
GLM_LITE = {
    **SIGMOID_EXPERTS,
    "model_type": "glm4_moe_lite",
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "head_dim": None,
    "q_lora_rank": 20,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 32,
    "v_head_dim": 64,
    "attention_bias": True,
    "rope_theta": 100.0,
    "first_k_dense_replace": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.8,
}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 40}
# The twins' 24 tokens go well past the budget, and hold the end of a text.
QWEN4 = {
    **{key: value for key, value in QWEN35.items() if key != "mtp_num_hidden_layers"},
    "hc_count": 3,
    "hc_lowrank": 20,
    "indexer_n_heads": 5,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 8,
    "indexer_compress_ratio": 4,
    "eos_token_id": 6,
}
QWEN4_MOE = {**QWEN4, **EXPERTS, "shared_expert_intermediate_size": 56}


def long_rope(pairs: int) -> Config:
    return {
        "type": "longrope",
        "short_factor": [1 + pair / 4 for pair in range(pairs)],
        "long_factor": [2.0 + pair for pair in range(pairs)],
    }


# By name: the GGUF architecture, if tests convert it themselves, and the config.
MODELS: dict[str, tuple[str | None, Config]] = {
    "llama": ("LLAMA", {"model_type": "llama", **LLAMA3_ROPE}),
    "llama_biased": (
        "LLAMA",
        {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "num_key_value_heads": 6},
    ),
    "qwen3": (
        "QWEN3",
        {
            "model_type": "qwen3",
            "tie_word_embeddings": False,
            "rope_theta": 300.0,
            "rope_scaling": {
                "rope_type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 4096,
            },
        },
    ),
    "qwen3_5": ("QWEN35", {"model_type": "qwen3_5_text", **QWEN35}),
    "qwen3_5_moe": (
        "QWEN35MOE",
        {
            "model_type": "qwen3_5_moe_text",
            **QWEN35,
            "num_experts": 5,
            "num_experts_per_tok": 3,
            "moe_intermediate_size": 40,
            "shared_expert_intermediate_size": 56,
        },
    ),
    "exaone4": (
        "EXAONE4",
        {
            "model_type": "exaone4",
            **LLAMA3_ROPE,
            "sliding_window": None,
            "layer_types": ["full_attention"] * 2,
        },
    ),
    "exaone4_sliding": (
        "EXAONE4",
        {"model_type": "exaone4", **LLAMA3_ROPE, "sliding_window": 7, "sliding_window_pattern": 2},
    ),
    "granite": (
        "GRANITE_HYBRID",
        {**GRANITE, "num_local_experts": 0, "position_embedding_type": "nope"},
    ),
    "granite_moe": (
        "GRANITE_HYBRID",
        {
            **GRANITE,
            "num_local_experts": 7,
            "num_experts_per_tok": 2,
            "position_embedding_type": "rope",
            "rope_theta": 100.0,
            "mamba_proj_bias": True,
            "time_step_limit": [0.2, 0.7],
        },
    ),
    "granite_dense": (
        None,
        {
            "model_type": "granite",
            "head_dim": 12,
            "rope_theta": 100.0,
            **{key: value for key, value in GRANITE.items() if key.endswith(("plier", "scaling"))},
        },
    ),
    "mistral": (None, {"model_type": "mistral", "sliding_window": 7, "rope_theta": 100.0}),
    "ministral3": (
        None,
        {
            "model_type": "ministral3",
            "sliding_window": None,
            "max_position_embeddings": 16000,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 100.0,
                "factor": 1600.0,
                "original_max_position_embeddings": 10,
                "beta_fast": 32.0,
                "beta_slow": 1.0,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "llama_4_scaling_beta": 0.5,
            },
        },
    ),
    "phi3": (
        None,
        {
            **PHI3,
            "sliding_window": 7,
            "original_max_position_embeddings": 4096,
            "rope_scaling": long_rope(6),
        },
    ),
    "phi3_long": (
        None,
        {
            **PHI3,
            "sliding_window": 262144,
            "partial_rotary_factor": 0.67,
            "original_max_position_embeddings": 16,
            "rope_scaling": long_rope(4),
        },
    ),
    "smollm3": (
        None,
        {
            "model_type": "smollm3",
            "num_hidden_layers": 4,
            "no_rope_layers": [1, 1, 1, 0],
            "rope_theta": 100.0,
        },
    ),
    "qwen2": (
        None,
        {
            "model_type": "qwen2",
            "head_dim": 12,
            "sliding_window": 7,
            "use_sliding_window": False,
            "max_window_layers": 1,
        },
    ),
    "qwen3_moe": (
        None,
        {"model_type": "qwen3_moe", **EXPERTS, "norm_topk_prob": True, "mlp_only_layers": [0]},
    ),
    "qwen3_next": (
        None,
        {
            "model_type": "qwen3_next",
            **{key: value for key, value in QWEN35.items() if key.startswith(("linear", "mtp"))},
            **EXPERTS,
            "shared_expert_intermediate_size": 56,
            "full_attention_interval": 2,
            "partial_rotary_factor": 0.5,
            "rope_theta": 100.0,
        },
    ),
    "lfm2": (
        None,
        {
            "model_type": "lfm2",
            "head_dim": 12,
            "full_attn_idxs": [1],
            "block_ff_dim": 120,
            "block_multiple_of": 22,
            "block_auto_adjust_ff_dim": True,
            "block_ffn_dim_multiplier": 1.0,
            "conv_L_cache": 3,
            "norm_eps": 1e-3,
            "rms_norm_eps": None,
            "rope_theta": 100.0,
        },
    ),
    "nemotron_h": (None, {**NEMOTRON, "num_hidden_layers": 3, "hybrid_override_pattern": "M*-"}),
    "nemotron_h_moe": (
        None,
        {**NEMOTRON_MOE, "num_hidden_layers": 3, "hybrid_override_pattern": "ME*"},
    ),
    "nemotron_h_latent": (
        None,
        {
            **NEMOTRON_MOE,
            "layers_block_type": ["attention", "moe"],
            "moe_latent_size": 48,
            "num_hidden_layers": None,
        },
    ),
    "muse_glimmer": (
        None,
        {
            "model_type": "muse_glimmer_text",
            "tie_word_embeddings": False,
            "layer_types": ["sliding_attention", "full_attention"],
            "layer_rope_theta": [100.0, 0],
            "rope_parameters": {"rope_type": "default", "rope_theta": 100.0},
            "sliding_window": 7,
            "qk_scale_factor": 1.5,
            "output_multiplier": 0.7,
            "final_logit_softcapping": 3.0,
            "post_norm_eps": 1e-8,
        },
    ),
    "gpt_oss": (
        None,
        {
            "model_type": "gpt_oss",
            "tie_word_embeddings": False,
            "intermediate_size": 40,
            "num_local_experts": 5,
            "num_experts_per_tok": 3,
            "layer_types": ["sliding_attention", "full_attention"],
            "sliding_window": 7,
            "swiglu_limit": 1.0,
            "rope_theta": 300.0,
            "rope_scaling": {
                "rope_type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 4096,
                "beta_fast": 32.0,
                "beta_slow": 1.0,
                "truncate": False,
            },
        },
    ),
    "glm4_moe": (
        None,
        {
            "model_type": "glm4_moe",
            "attention_bias": True,
            "use_qk_norm": True,
            "partial_rotary_factor": 0.5,
            "rope_theta": 100.0,
            "first_k_dense_replace": 1,
            **SIGMOID_EXPERTS,
            "norm_topk_prob": True,
            "routed_scaling_factor": 1.8,
        },
    ),
    "glm4_moe_lite": (None, GLM_LITE),
    "glm4_moe_lite_plain": (None, {**GLM_LITE, "q_lora_rank": None, "rope_interleave": False}),
    "qwen4": (None, {**QWEN4, "model_type": "qwen4_text", "indexer_compress_ratio": 2}),
    "qwen4_moe": (None, {**QWEN4_MOE, "model_type": "qwen4_moe_text", "norm_topk_prob": False}),
    "qwen4_exp": (
        None,
        {
            **QWEN4_MOE,
            "model_type": "qwen4_exp_text",
            "output_gate_type": "sigmoid",
            "ple_layer_ids": [1],
            "ple_embed_dim": 40,
            "ple_conv_kernel_size": 4,
            "ngram_size": 3,
            "heads_per_ngram": 2,
            "ngram_vocab_size_base": 20,
            "make_ngram_vocab_size_divisible_by": 8,
            "split_ngram_parts": 3,
        },
    ),
    "gemma3": (
        "GEMMA3",
        {
            "model_type": "gemma3_text",
            "sliding_window": 7,
            "sliding_window_pattern": 2,
            "query_pre_attn_scalar": 168,
            "rope_theta": 900.0,
            "rope_local_base_freq": 50.0,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
    ),
    "gemma4": (
        "GEMMA4",
        {
            **GEMMA4,
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 16,
            "vocab_size_per_layer_input": 37,
            "final_logit_softcapping": 3.0,
        },
    ),
    "gemma4_moe": (
        "GEMMA4",
        {
            **GEMMA4,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 40,
        },
    ),
}


def config_of(name: str) -> Config:
    """None removes one of BASE's keys."""
    merged = BASE | MODELS[name][1]
    return {key: value for key, value in merged.items() if value is not None or key not in BASE}
