"""The tiny float models that the makers' libraries quantise, and text to calibrate them on."""

from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

VOCABULARY = 32
TOKENS = [(7 * i * i + 3 * i + 1) % VOCABULARY for i in range(24)]

SHARED = {"vocab_size": VOCABULARY, "hidden_size": 64, "max_position_embeddings": 256}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
CONFIGS: dict[str, dict[str, Any]] = {
    "dense": {"model_type": "llama", "num_hidden_layers": 1, "intermediate_size": 256, **HEADS},
    # For the groups and blocks of 128 that published checkpoints have.
    "wide": {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 128,
        "intermediate_size": 256,
        "num_attention_heads": 2,
    },
    "super_blocks": {
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": 256,
        "intermediate_size": 256,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
    },
    "experts": {
        "model_type": "qwen3_5_moe_text",
        "num_hidden_layers": 2,
        "layer_types": ["linear_attention", "full_attention"],
        "num_experts": 3,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 64,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
    },
}


def write_original(kind: str, folder: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**{**SHARED, **CONFIGS[kind]})
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1 and "conv1d" not in name:
            # Rows, columns and experts differ in size, so that a scale in the wrong place shows.
            sizes = (0.5 + torch.rand(*tensor.shape[:-1], 1)) * (0.5 + torch.rand(tensor.shape[-1]))
            tensor.copy_(torch.randn(tensor.shape) * sizes * tensor.shape[-1] ** -0.5)
        if "embed_tokens" in name:
            tensor *= 16  # Or the layers swamp it, and magnify the rounding of their inputs.
        if name.endswith("v_proj.weight"):
            tensor[2].abs_()  # Its zero point is 0, which GPTQ cannot store less 1.
    model.to(torch.bfloat16).save_pretrained(folder)
    write_tokenizer(folder)


def write_tokenizer(folder: Path) -> None:
    words = {f"w{token}": token for token in range(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="w0", bos_token="w1", eos_token="w2"
    ).save_pretrained(folder)


def calibration() -> torch.Tensor:
    return torch.randint(VOCABULARY, (16, 64), generator=torch.Generator().manual_seed(1))
