"""Writes twins.json: tiny models of every family, and the logits that transformers gives them.

    python -m tests.reference.make_twins

No weight is stored, only how to draw it. Needs torch, transformers, gguf and dflash.
"""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

from tests.reference.twin_configs import BASE, GEMMA4, MODELS, Config, config_of
from tests.reference.twin_drafters import ANCHORS, DFLASHES, EAGLES, TARGET, DFlash, Eagle3, Tensors
from tests.reference.twin_models import Shapes, distribution, fill, instantiate, mtp_shapes, stored

TOKENS = [(7 * i * i + 3 * i + 1) % 37 for i in range(24)]
KEPT_POSITIONS = 2

# What llama.cpp's converter renames by hand, and so the gguf package's table lacks.
GGUF_NAMES = {
    "dt_bias": "ssm_dt.bias",
    "layer_scalar": "layer_output_scale.weight",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
}


def gguf_name(name: str, architecture: str) -> str:
    for ending, renamed in GGUF_NAMES.items():
        if name.endswith(ending):
            return f"blk.{name.split('.')[2]}.{renamed}"
    table = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture], 8)
    found = table.get_name(
        name + ".weight" if ".experts." in name else name, try_suffixes=(".weight", ".bias")
    )
    return found or ""


def describe(
    shapes: Shapes, architecture: str | None, tensors: Tensors | None = None
) -> list[list[Any]]:
    """Name, GGUF name, shape, mean, spread, and the layer numbers that replace '#' in the names.

    Integers among `tensors` are not drawn, and stand in the place of their mean.
    """
    integers = {
        name: (tuple(tensor.tolist()), 0)
        for name, tensor in (tensors or {}).items()
        if not tensor.is_floating_point()
    }
    layers = defaultdict(list)
    for name, shape in shapes.items():
        number = re.search(r"\.(\d+)\.", name)
        names = stored(name), gguf_name(stored(name), architecture) if architecture else ""
        key = (
            *(re.sub(r"\.\d+\.", ".#.", each) for each in names),
            tuple(shape),
            *integers.get(name, distribution(name, shape)),
        )
        layers[key].append(int(number[1]) if number else 0)
    return [[*key, numbers] for key, numbers in layers.items()]


def rounded(logits: torch.Tensor) -> list[list[float]]:
    return [[round(value, 6) for value in row] for row in logits.tolist()]


def make_model(architecture: str | None, config: Config) -> Config:
    model, shapes = instantiate(config)
    fill(model)
    with torch.no_grad():
        logits = model(torch.tensor([TOKENS]), use_cache=False).logits[0, -KEPT_POSITIONS:]
    head = mtp_shapes(shapes, config) if "mtp_num_hidden_layers" in config else {}
    return {
        "config": config,
        "logits": rounded(logits),
        "tensors": describe(shapes, architecture, model.state_dict()) + describe(head, None),
    }


def make_dflash() -> Config:
    config = {
        **BASE,
        "model_type": "qwen3",
        "block_size": 6,
        "num_target_layers": 2,
        "head_dim": 16,
    }
    config["dflash_config"] = {"mask_token_id": 36, "target_layer_ids": [0, 1]}
    shapes = {
        name.removeprefix("model."): s
        for name, s in instantiate(config)[1].items()
        if "embed" not in name
    }
    shapes |= {"fc.weight": [72, 144], "hidden_norm.weight": [72]}
    return {"config": config, "logits": [], "tensors": describe(shapes, None)}


def make_assistant() -> Config:
    text = {**BASE, **GEMMA4, "hidden_size": 40, "num_kv_shared_layers": 2}
    shapes = instantiate(text)[1] | {
        "pre_projection.weight": [40, 144],
        "post_projection.weight": [72, 40],
    }
    config = {"model_type": "gemma4_assistant", "backbone_hidden_size": 72, "text_config": text}
    return {"config": config, "logits": [], "tensors": describe(shapes, None)}


@torch.no_grad()
def make_drafted() -> dict[str, Config]:
    """A deeper target, and drafters with their drafts after each anchor and the last few logits."""
    target = instantiate(TARGET)[0]
    fill(target)
    twins = {"qwen3_deep": make_model(None, TARGET)}
    for name, config in (EAGLES | DFLASHES).items():
        drafter = Eagle3(config, target) if name in EAGLES else DFlash(config, target)
        rounds = {anchor: drafter.propose(TOKENS[: anchor + 1]) for anchor in ANCHORS}
        shapes = {name: list(tensor.shape) for name, tensor in drafter.tensors.items()}
        twins[name] = {
            "config": config,
            "logits": rounded(rounds[ANCHORS[-1]][1][-KEPT_POSITIONS:]),
            "drafts": [[anchor, drafts] for anchor, (drafts, _) in rounds.items()],
            "tensors": describe(shapes, None, drafter.tensors),
        }
    return twins


def main() -> None:
    twins = {
        name: make_model(architecture, config_of(name))
        for name, (architecture, _) in MODELS.items()
    }
    twins |= {"dflash": make_dflash(), "gemma4_assistant": make_assistant()} | make_drafted()
    encoder = json.JSONEncoder(separators=(",", ":"))
    lines = ",\n".join(f'"{name}":{encoder.encode(twin)}' for name, twin in twins.items())
    header = f'"transformers":"{transformers.__version__}","tokens":{TOKENS}'
    Path(__file__).with_name("twins.json").write_text(f'{{{header},"twins":{{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    main()
