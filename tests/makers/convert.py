"""Writes converted/: tiny models as llama.cpp's converter and mlx-lm's leave them.

    python -m tests.makers.convert [FAMILY ...]

It needs requirements.txt. A family's folder has model.gguf, the MLX checkpoint, and expected.json
with the logits that transformers gives the original.

qwen4_exp needs a newer converter: put the packages `conversion` and `gguf` of the llama.cpp that
llama-cpp-python 0.3.38 ships on PYTHONPATH. mlx-lm has none for it, so its folder has the original
as transformers saves it, with the n-gram table in shards.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import mlx_lm
import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from tests.makers import llama_cpp
from tests.makers.make import KEPT_POSITIONS, write_expected
from tests.makers.originals import TOKENS, write_tokenizer
from tests.reference.twin_configs import Config, config_of, long_rope
from tests.reference.twin_models import build, distribution, draw, fill, mtp_shapes

CONVERTED = Path(__file__).parent / "converted"

# The twins' configs, but narrower, since these files hold their weights.
NARROW = {
    "vocab_size": 32,
    "hidden_size": 32,
    "intermediate_size": 16,
    "moe_intermediate_size": 8,
    "num_attention_heads": 4,
    "head_dim": 8,
}
NEMOTRON = {
    "mamba_num_heads": 4,
    "use_conv_bias": True,
    **dict.fromkeys(("attention_bias", "mlp_bias", "mamba_proj_bias", "use_bias"), False),
}
FAMILIES: dict[str, Config] = {
    "glm4_moe": {"rope_scaling": None, "tie_word_embeddings": False},
    "glm4_moe_lite": {
        "num_key_value_heads": 4,
        "v_head_dim": 32,
        "attention_bias": False,
        "tie_word_embeddings": False,
    },
    "gpt_oss": {"intermediate_size": 32, "swiglu_limit": 7.0},
    "granite_dense": {"attention_bias": False, "mlp_bias": False},
    "lfm2": {"block_ff_dim": 33, "block_multiple_of": 8, "block_dim": 32, "conv_bias": False},
    "ministral3": {},
    "muse_glimmer": {},
    "nemotron_h": NEMOTRON,
    "nemotron_h_moe": {
        **NEMOTRON,
        "norm_topk_prob": True,
        "moe_shared_expert_intermediate_size": 16,
    },
    "phi3": {"sliding_window": 262144, "rope_scaling": long_rope(4)},
    "phi3_long": {"partial_rotary_factor": 0.75, "rope_scaling": long_rope(3)},
    "qwen2": {},
    "qwen3_moe": {"mlp_only_layers": [], "decoder_sparse_step": 1, "rope_theta": 100.0},
    "qwen3_next": {
        "num_hidden_layers": 4,
        "full_attention_interval": 4,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_value_heads": 4,
        "shared_expert_intermediate_size": 16,
        "mlp_only_layers": [],
        "decoder_sparse_step": 1,
        "norm_topk_prob": True,
    },
    "qwen4_exp": {
        "num_hidden_layers": 4,
        "layer_types": 3 * ["linear_attention"] + ["full_attention"],
        "full_attention_interval": 4,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_value_heads": 4,
        "shared_expert_intermediate_size": 16,
        "hc_count": 2,
        "hc_lowrank": 4,
        "ple_layer_ids": [2],
        "ple_embed_dim": 16,
        "eos_token_id": TOKENS[-3],
    },
    "smollm3": {},
}


def pack_experts(model: Any) -> dict[str, torch.Tensor]:
    """Draws MXFP4 experts, and gives the model the values that transformers reads from them."""
    torch.manual_seed(0)
    packed: dict[str, torch.Tensor] = {}
    for name, tensor in model.state_dict().items():
        if tensor.ndim == 3:
            experts, columns, rows = tensor.shape
            shape = (experts, rows, columns // 32)
            blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = torch.randint(122, 126, shape, dtype=torch.uint8)
            tensor.copy_(convert_moe_packed_tensors(blocks, scales))
            packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    return packed


def write_original(family: str, folder: Path) -> torch.Tensor:
    """Gives its logits."""
    config = config_of(family)
    config |= {key: NARROW[key] for key in config.keys() & NARROW} | FAMILIES[family]
    model = build(config)
    fill(model)
    packed = pack_experts(model) if family == "gpt_oss" else {}
    with torch.no_grad():
        logits: torch.Tensor = model(torch.tensor([TOKENS]), use_cache=False).logits[0]
    model.save_pretrained(folder)
    write_tokenizer(folder)

    tensors = load_file(folder / "model.safetensors")
    tensors = {name: tensor for name, tensor in tensors.items() if "vision" not in name}
    if packed:
        config["quantization_config"] = {"quant_method": "mxfp4"}
        tensors = {name: tensor for name, tensor in tensors.items() if tensor.ndim < 3} | packed
    if config.pop("mtp_num_hidden_layers", 0):  # transformers builds no such head.
        shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
        for name, shape in mtp_shapes(shapes, config).items():
            tensors[name] = draw(name, shape, *distribution(name, shape))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    # The converters are written for configs as they are published, not as transformers saves them.
    saved = json.loads((folder / "config.json").read_text())
    if "text_config" not in saved:
        saved = config | {"architectures": saved["architectures"]}
    (folder / "config.json").write_text(json.dumps(saved))
    return logits


def make(family: str) -> None:
    out = CONVERTED / family
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        original, mlx = Path(scratch, "original"), Path(scratch, "mlx")
        write_expected(write_original(family, original)[-KEPT_POSITIONS:], out)
        # transformers adds keys for experts to this config, and the converter then expects some.
        reads_raw_config = mock.patch("transformers.AutoConfig.from_pretrained", None)
        with reads_raw_config if family == "nemotron_h" else contextlib.nullcontext():
            llama_cpp.convert(original, out / "model.gguf")
        if family == "qwen4_exp":
            mlx = original
        else:
            mlx_lm.convert(str(original), str(mlx), dtype="float16")
        for file in ("config.json", "model.safetensors"):
            shutil.copyfile(mlx / file, out / file)
            if family == "gpt_oss":  # No twin has its published layout.
                (out / "original").mkdir(exist_ok=True)
                shutil.copyfile(original / file, out / "original" / file)


if __name__ == "__main__":
    for name in sys.argv[1:] or FAMILIES:
        make(name)
