"""GGUFs from llama.cpp's converter, of which auto-round ships a copy, and from llama-quantize."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from tests.makers import libraries
from tests.makers.libraries import Weights


def converter_for(architecture: str) -> Any:
    if not importlib.util.find_spec("conversion"):  # llama.cpp's source is not on the path.
        add_converter_to_path()
    return importlib.import_module("conversion").get_model_class(architecture)


def add_converter_to_path() -> None:
    from auto_round.export import export_to_gguf

    # The gguf package is older, and lacks names that the converter's modules use as they load. Of
    # those only Muse Glimmer is converted here, and it can borrow the tensor names of another.
    folder = Path(export_to_gguf.__path__[0])
    stand_ins = {"MODEL_ARCH": gguf.MODEL_ARCH.AFMOE, "MODEL_TENSOR": gguf.MODEL_TENSOR.CLS}
    for module in folder.glob("conversion/*.py"):
        for kind, name in re.findall(r"(MODEL_ARCH|MODEL_TENSOR)\.(\w+)", module.read_text()):
            if not hasattr(getattr(gguf, kind), name):
                setattr(getattr(gguf, kind), name, stand_ins[kind])
    gguf.MODEL_ARCH_NAMES[gguf.MODEL_ARCH.AFMOE] = "muse-glimmer"
    draft_head = [kind for kind in gguf.MODEL_TENSOR if kind.name.startswith("NEXTN_")]
    gguf.MODEL_TENSORS[gguf.MODEL_ARCH.QWEN3NEXT] += draft_head

    sys.path.insert(0, str(folder))  # Its modules import each other as a package of their own.


def convert(source: Path, file: Path) -> None:
    architecture = json.loads((source / "config.json").read_text())["architectures"][0]
    file.parent.mkdir(exist_ok=True)
    converter = converter_for(architecture)
    converter.no_mtp = architecture.startswith("Qwen4")  # transformers builds no such head.
    model = converter(source, gguf.LlamaFileType.MOSTLY_BF16, file)
    writer = getattr(model, "impl", model)  # Mistral's only wraps another.
    writer.set_vocab = writer._set_vocab_none
    writer.write()


def nvfp4(source: Path, out: Path) -> Weights:
    """The converter only moves ModelOpt's bits."""
    weights = libraries.modelopt(source, out.with_name("modelopt"), "NVFP4_DEFAULT_CFG")
    convert(out.with_name("modelopt"), out / "model.gguf")
    return weights


def write_even_importances(model: Path, file: Path) -> None:
    writer = gguf.GGUFWriter(file, "imatrix")
    writer.add_array("imatrix.datasets", ["none"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for tensor in gguf.GGUFReader(model).tensors:
        writer.add_tensor(f"{tensor.name}.in_sum2", np.ones((1, tensor.shape[0]), np.float32))
        writer.add_tensor(f"{tensor.name}.counts", np.ones((1, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def iq1(source: Path, out: Path) -> Weights:
    floats, importances = out / "floats.gguf", out / "imatrix.gguf"
    convert(source, floats)
    write_even_importances(floats, importances)
    types = ["--tensor-type", "ffn_down=iq1_m", "--tensor-type", "attn_q=iq1_m"]
    # By its name alone, since the result records it.
    command = ["llama-quantize", "--imatrix", importances.name, *types]
    subprocess.run([*command, floats.name, "model.gguf", "IQ1_S"], cwd=out, check=True)
    return dict(libraries.load(out, torch.float32, gguf_file="model.gguf").state_dict())
