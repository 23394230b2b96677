"""GGUFs from llama.cpp's converter, of which auto-round ships a copy, and from llama-quantize."""

import subprocess
from pathlib import Path

import gguf
import numpy as np
import torch

from tests.makers import libraries
from tests.makers.libraries import Weights


def convert(source: Path, file: Path) -> None:
    from auto_round.export.export_to_gguf.conversion.llama import LlamaModel

    class WithoutVocabulary(LlamaModel):
        model_arch = LlamaModel.model_arch

        def set_vocab(self) -> None:
            self._set_vocab_none()

    file.parent.mkdir(exist_ok=True)
    WithoutVocabulary(source, gguf.LlamaFileType.MOSTLY_BF16, file).write()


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
