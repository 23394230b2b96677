"""Each function has one library quantise a folder into another, and read back what it wrote.

It returns the dequantised weights by name, in float32. Scales are widened first, so that the
library's arithmetic rounds nothing that the file holds exactly.
"""

import copy
import json
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from safetensors.torch import load_file

from tests.makers.originals import calibration

Weights = dict[str, torch.Tensor]

# The layers that published checkpoints of the hybrid leave as floats.
KEPT = ["mlp.gate", "shared_expert_gate", "in_proj_a", "in_proj_b", "conv1d"]


def load(folder: Path, dtype: torch.dtype = torch.bfloat16, **options: Any) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, **options)


def layers_of(folder: Path, codes: str) -> dict[str, Weights]:
    """The tensors of each layer that has one named `codes`, by the last part of their names."""
    layers: dict[str, Weights] = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        layer, _, part = name.rpartition(".")
        layers.setdefault(layer, {})[part] = tensor
    return {layer: parts for layer, parts in layers.items() if codes in parts}


def transformers_fp8(source: Path, out: Path, block: tuple[int, int] | None) -> Weights:
    """Its quantiser asks for a GPU, so this calls the two operations that it consists of."""
    from safetensors.torch import save_file
    from transformers.integrations.finegrained_fp8 import Fp8Quantize
    from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

    settings = transformers.FineGrainedFP8Config(weight_block_size=block)
    quantize = Fp8Quantize(FineGrainedFP8HfQuantizer(settings))
    stored: Weights = {}
    for name, tensor in load_file(source / "model.safetensors").items():
        is_linear = "proj" in name and not any(f"{kept}." in name for kept in KEPT)
        stored |= quantize.convert({name: tensor}) if is_linear else {name: tensor}
    config = transformers.AutoConfig.from_pretrained(source)
    config.quantization_config = settings.to_dict()
    config.save_pretrained(out)
    save_file(stored, out / "model.safetensors")
    return {
        f"{layer}.weight": quantize.reverse_op._dequantize_one(
            parts["weight"], parts["weight_scale_inv"], torch.float32
        )
        for layer, parts in layers_of(out, "weight_scale_inv").items()
    }


def llm_compressor(source: Path, out: Path, presets: dict[str, str]) -> Weights:
    """`presets` names a scheme for each pattern of layers."""
    import datasets
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.nvfp4 import base as nvfp4
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import QuantizationModifier

    groups = {name: preset_name_to_scheme(preset, [name]) for name, preset in presets.items()}
    rows = calibration()
    model = oneshot(
        model=load(source),
        processor=transformers.AutoTokenizer.from_pretrained(source),
        recipe=QuantizationModifier(config_groups=groups, ignore=["lm_head"]),
        dataset=datasets.Dataset.from_dict({"input_ids": rows, "attention_mask": rows >= 0}),
        output_dir=str(out),
    )

    # The type in which it unpacks FP4 is that of all its arithmetic.
    unpack_as_float32 = partial(nvfp4.unpack_fp4_from_uint8, dtype=torch.float32)
    weights = {}
    for name, parts in layers_of(out, "weight_scale").items():
        scheme = model.get_submodule(name).quantization_scheme
        if parts["weight_scale"].dtype == torch.bfloat16:
            parts["weight_scale"] = parts["weight_scale"].float()
        reader = BaseCompressor.get_value_from_registry(
            getattr(scheme.format, "value", scheme.format)
        )
        with mock.patch.object(nvfp4, "unpack_fp4_from_uint8", unpack_as_float32):
            weights[f"{name}.weight"] = reader.decompress(parts, scheme)["weight"].float()
    return weights


def modelopt(source: Path, out: Path, recipe: str, fp8: tuple[str, ...] = ()) -> Weights:
    """The layers that match `fp8` are FP8, whatever the recipe says."""
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    settings = copy.deepcopy(getattr(mtq, recipe))
    settings["quant_cfg"] += [
        {"quantizer_name": f"{pattern}_quantizer", "cfg": {"num_bits": (4, 3), "axis": None}}
        for pattern in fp8
    ]
    settings["quant_cfg"] += [{"quantizer_name": f"*{kept}.*", "enable": False} for kept in KEPT]
    model = mtq.quantize(load(source), settings, lambda model: model(calibration()))
    export_hf_checkpoint(model, export_dir=out)

    weights = {}
    for layer, parts in layers_of(out, "weight_scale").items():
        codes, scale = parts["weight"], parts["weight_scale"]
        if codes.dtype == torch.uint8:
            tensor = NVFP4QTensor(
                torch.Size((len(codes), 2 * codes.shape[1])), torch.float32, codes
            )
            weights[f"{layer}.weight"] = tensor.dequantize(
                scale=scale, double_scale=parts["weight_scale_2"], block_sizes={-1: 16}
            )
        else:
            weights[f"{layer}.weight"] = FP8QTensor(codes.shape, torch.float32, codes).dequantize(
                scale=scale.reshape(-1, 1)
            )
    return weights


def gptqmodel(source: Path, out: Path, **settings: Any) -> Weights:
    from gptqmodel import BACKEND, GPTQModel, QuantizeConfig

    model = GPTQModel.load(str(source), QuantizeConfig(**settings, offload_to_disk=False))
    model.quantize(
        [{"input_ids": row, "attention_mask": row >= 0} for row in calibration()],
        backend=BACKEND.TORCH,
    )
    model.save(str(out))
    weights = {}
    for name, layer in GPTQModel.load(
        str(out), backend=BACKEND.TORCH, dtype=torch.float16
    ).model.named_modules():
        if hasattr(layer, "qweight"):
            layer.scales = layer.scales.float()
            weights[f"{name}.weight"] = layer.dequantize_weight().T
    return weights


def read_awq(folder: Path) -> Weights:
    from awq.utils.packing_utils import dequantize_gemm

    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    return {
        f"{layer}.weight": dequantize_gemm(
            parts["qweight"], parts["qzeros"], parts["scales"].float(), 4, settings["group_size"]
        ).T
        for layer, parts in layers_of(folder, "qweight").items()
    }


def autoawq(source: Path, out: Path) -> Weights:
    from awq import AutoAWQForCausalLM

    model = AutoAWQForCausalLM.from_pretrained(str(source), device_map="cpu")
    model.quantize(
        transformers.AutoTokenizer.from_pretrained(source),
        {"w_bit": 4, "q_group_size": 128, "zero_point": True, "version": "GEMM"},
        calib_data=calibration().tolist(),
        max_calib_seq_len=64,
    )
    model.save_quantized(str(out))
    return read_awq(out)


def auto_round(source: Path, out: Path, packing: str, **settings: Any) -> Weights:
    from auto_round import AutoRound
    from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

    rounder = AutoRound(
        str(source),
        iters=0,
        disable_opt_rtn=True,
        device_map="cpu",
        ignore_layers=",".join(KEPT),
        **settings,
    )
    _, saved = rounder.quantize_and_save(str(out.with_name("rounded")), format=packing)
    Path(saved).rename(out)
    if packing.endswith("awq"):
        return read_awq(out)
    weights = {}
    for name, parts in layers_of(out, "qweight").items():
        rows, columns = parts["scales"].shape[1], len(parts["qweight"]) * 8
        layer = QuantLinear(4, settings["group_size"], columns, rows, bias=False)
        layer.load_state_dict(parts)
        weights[f"{name}.weight"] = layer.float()(torch.eye(columns)).T
    return weights


def mlx_lm(source: Path, out: Path, mode: str) -> Weights:
    import mlx.core as mx
    import mlx_lm
    import numpy as np

    mlx_lm.convert(str(source), str(out), quantize=True, q_mode=mode)
    stored: Any = mx.load(str(out / "model.safetensors"))
    return {
        name: torch.from_numpy(
            np.array(
                mx.dequantize(
                    codes,
                    stored[name.removesuffix("weight") + "scales"],
                    mode=mode,
                    dtype=mx.float32,
                )
            )
        )
        for name, codes in stored.items()
        if codes.dtype == mx.uint32
    }
