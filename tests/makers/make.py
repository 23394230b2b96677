"""Writes data/: tiny checkpoints that each format's makers' own library has quantised.

    python -m tests.makers.make [CASE ...]

It needs requirements.txt and llama-quantize, and on two cores GPTQMODEL_CPU_WORKERS=2. A case's
expected.json has the logits that transformers gives, in float32, on the weights as the same library
dequantises them.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from tests.makers import libraries, llama_cpp
from tests.makers.libraries import Weights
from tests.makers.originals import TOKENS, write_original

DATA = Path(__file__).parent / "data"
KEPT_FILES = ("config.json", "hf_quant_config.json", "model.safetensors", "model.gguf")
KEPT_POSITIONS = 8

ATTENTION, MLP = "re:.*self_attn.*proj$", "re:.*mlp.*proj$"
CASES: dict[str, tuple[str, Callable[[Path, Path], Weights]]] = {
    "fp8_block": ("wide", partial(libraries.transformers_fp8, block=(128, 128))),
    "fp8_experts": ("experts", partial(libraries.transformers_fp8, block=(32, 32))),
    "compressed_fp8": (
        "dense",
        partial(libraries.llm_compressor, presets={ATTENTION: "FP8", MLP: "FP8_DYNAMIC"}),
    ),
    "compressed_fp4": (
        "dense",
        partial(libraries.llm_compressor, presets={ATTENTION: "MXFP4A16", MLP: "NVFP4"}),
    ),
    "compressed_int": (
        "wide",
        partial(
            libraries.llm_compressor,
            presets={
                "re:.*[qk]_proj$": "W8A8",
                "re:.*v_proj$": "W8A16",
                "re:.*(o|gate)_proj$": "W4A16",
                "re:.*(up|down)_proj$": "W4A16_ASYM",
            },
        ),
    ),
    "modelopt_fp8": ("dense", partial(libraries.modelopt, recipe="FP8_DEFAULT_CFG")),
    "modelopt_experts": (
        "experts",
        partial(libraries.modelopt, recipe="NVFP4_DEFAULT_CFG", fp8=("*linear_attn*",)),
    ),
    "gptq_act_order": (
        "dense",
        partial(libraries.gptqmodel, bits=4, group_size=32, sym=False, desc_act=True),
    ),
    "gptq_mixed": (
        "dense",
        partial(
            libraries.gptqmodel,
            bits=3,
            group_size=64,
            sym=False,
            desc_act=False,
            act_group_aware=False,
            dynamic={r".*q_proj": {"bits": 2}, r".*o_proj": {"bits": 8, "group_size": -1}},
        ),
    ),
    "awq": ("wide", libraries.autoawq),
    "auto_round": (
        "dense",
        partial(libraries.auto_round, packing="auto_round:auto_awq", group_size=32, sym=False),
    ),
    "auto_round_experts": (
        "experts",
        partial(libraries.auto_round, packing="auto_round", group_size=32),
    ),
    "mlx_mxfp4": ("dense", partial(libraries.mlx_lm, mode="mxfp4")),
    "mlx_nvfp4": ("dense", partial(libraries.mlx_lm, mode="nvfp4")),
    "gguf_nvfp4": ("dense", llama_cpp.nvfp4),
    "gguf_iq1": ("super_blocks", llama_cpp.iq1),
}


def logits_of(original: Path, quantized: Path, weights: Weights) -> torch.Tensor:
    """Overwrites the original. Its float tensors may have changed too: AWQ scales the norms."""
    names = set(load_file(original / "model.safetensors"))
    if unknown := set(weights) - names:
        sys.exit(f"the original has no {sorted(unknown)}")
    floats = quantized if (quantized / "model.safetensors").exists() else original
    weights = load_file(floats / "model.safetensors") | weights
    tensors = {name: weights[name].float().contiguous() for name in names}
    save_file(tensors, original / "model.safetensors", {"format": "pt"})
    with torch.no_grad():
        return libraries.load(original, torch.float32)(torch.tensor([TOKENS])).logits[0]


def write_expected(logits: torch.Tensor, folder: Path) -> None:
    expected = {"tokens": TOKENS, "logits": logits.double().round(decimals=6).tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def make(name: str) -> None:
    kind, quantize = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        original, quantized = Path(scratch, "original"), Path(scratch, "quantized")
        write_original(kind, original)
        logits = logits_of(original, quantized, quantize(original, quantized))[-KEPT_POSITIONS:]
        shutil.rmtree(DATA / name, ignore_errors=True)
        (DATA / name).mkdir(parents=True)
        for file in KEPT_FILES:
            if (quantized / file).exists():
                shutil.copyfile(quantized / file, DATA / name / file)
    write_expected(logits, DATA / name)


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        make(case)
