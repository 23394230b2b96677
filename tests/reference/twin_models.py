"""Builds a twin in transformers, and gives it its weights.

Each is drawn from its tensor's name, here and in Synthetic.cpp alike, and is exact in bfloat16 or
float32.
"""

import copy
import math
from typing import Any

import numpy as np
import torch
import transformers

from tests.reference.twin_configs import Config

Shapes = dict[str, list[int]]

# transformers renames these as it loads them.
STORED_NAMES = {
    "block_sparse_moe.router.weight": "block_sparse_moe.router.layer.weight",
    "block_sparse_moe.experts.gate_up_proj": "block_sparse_moe.input_linear.weight",
    "block_sparse_moe.experts.down_proj": "block_sparse_moe.output_linear.weight",
}


def stored(name: str) -> str:
    for loaded, in_file in STORED_NAMES.items():
        name = name.replace(loaded, in_file)
    return name


def draw(name: str, shape: list[int], mean: float, spread: float) -> torch.Tensor:
    seed = 0
    for letter in name.encode():
        seed = (seed * 31 + letter) % 2**32
    words = np.random.RandomState(seed).randint(0, 2**32, math.prod(shape), np.uint32)
    return torch.tensor(mean + spread * ((words >> 24).astype(np.float32) - 128) / 128).reshape(
        shape
    )


def distribution(name: str, shape: list[int]) -> tuple[float, float]:
    """A mean and a spread that keep values near 1, and states long-lived."""
    if name.endswith(("A_log", "dt_bias")):
        return -1, 1
    if name.endswith("bias") or "conv1d" in name or "conv.conv" in name:
        return 0, 0.5
    if len(shape) == 1:
        return 0.5, 0.25
    return 0, 2.0 ** round(1 - math.log2(shape[-1]) / 2)


def build(config: Config) -> Any:
    """A text model that has no head of its own gets the wrapper that has."""
    auto: Any = transformers.AutoModelForCausalLM
    if config["model_type"] == "muse_glimmer_text":
        auto = transformers.AutoModelForImageTextToText
        config = {
            "model_type": "muse_glimmer",
            "text_config": config,
            "vision_config": {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 8},
            "out_hidden_size": 8,
            "projector_hidden_size": 8,
        }
    parsed = transformers.AutoConfig.for_model(**copy.deepcopy(config))
    return auto.from_config(parsed, dtype=torch.float32).eval()


def text_tensors(model: Any) -> dict[str, torch.Tensor]:
    """Views of them. gpt-oss's experts are laid out and named as its MXFP4 files have them."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        if model.config.model_type == "gpt_oss" and tensor.ndim == 3:
            tensors[f"{name}.weight"] = tensor.mT
        elif "vision" not in name:
            tensors[name.replace("language_model.", "")] = tensor
    return tensors


def fill(model: Any) -> None:
    is_tied = model.config.get_text_config().tie_word_embeddings
    for name, tensor in text_tensors(model).items():
        if tensor.is_floating_point() and not (is_tied and name == "lm_head.weight"):
            shape = list(tensor.shape)
            tensor.copy_(draw(stored(name), shape, *distribution(name, shape)))


def instantiate(config: Config) -> tuple[Any, Shapes]:
    model = build(config)
    shapes = {name: list(tensor.shape) for name, tensor in text_tensors(model).items()}
    if config["tie_word_embeddings"]:
        del shapes["lm_head.weight"]
    return model, shapes


def mtp_shapes(shapes: Shapes, config: Config) -> Shapes:
    hidden, last = config["hidden_size"], f"model.layers.{config['num_hidden_layers'] - 1}."
    head = {
        name.replace(last, "mtp.layers.0."): s
        for name, s in shapes.items()
        if name.startswith(last)
    }
    norms = {
        f"mtp.{name}.weight": [hidden]
        for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
    }
    return {**head, **norms, "mtp.fc.weight": [hidden, 2 * hidden]}
