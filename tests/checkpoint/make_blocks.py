"""Writes data/blocks.gguf: random blocks of each quantised type, and what `gguf` reads in them.

Run it with the `gguf` package installed. A tensor TYPE holds the blocks, TYPE.values their values.
"""

from pathlib import Path

import gguf
import numpy as np
from gguf import quants
from numpy.typing import NDArray

# Where a block keeps its half-precision factors, which must be finite.
FACTORS = {
    **dict.fromkeys(["Q8_0", "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS"], (0,)),
    **dict.fromkeys(["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"], (0,)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)),
    "Q2_K": (80, 82),
    "Q3_K": (108,),
    "Q6_K": (208,),
    "MXFP4": (),
    "IQ1_S": (0,),
    "IQ1_M": (),
}
# Enough blocks to hold every point of a grid once.
GRID_BLOCKS = {"IQ2_XXS": 8, "IQ2_XS": 16, "IQ2_S": 32, "IQ3_XXS": 4, "IQ3_S": 8}
TERNARY_POINTS = 2048


def place_points(name: str, blocks: NDArray[np.uint8], random: np.random.Generator) -> None:
    count = len(blocks)
    points = random.permutation(count * (32 if name.startswith("IQ2") else 64)).reshape(count, -1)
    if name == "IQ2_XXS":
        blocks[:, [2 + 8 * (i // 4) + i % 4 for i in range(32)]] = points
    elif name == "IQ2_XS":
        blocks[:, 2:66:2] = points & 255
        blocks[:, 3:66:2] = blocks[:, 3:66:2] & 254 | points >> 8
    else:
        blocks[:, 2 : 2 + points.shape[1]] = points & 255
        if name != "IQ3_XXS":
            high = (points >> 8).reshape(count, 8, -1)
            blocks[:, 66:74] = (high << np.arange(0, 8, 8 // high.shape[2])).sum(axis=2)


def place_ternary_points(name: str, blocks: NDArray[np.uint8], random: np.random.Generator) -> None:
    if name == "IQ1_M":
        blocks[:, 55] &= 0xBF  # Its factor's top nibble.
        return
    points = random.permutation(TERNARY_POINTS).reshape(len(blocks), 8, 4)
    blocks[:, 2:34] = (points & 255).reshape(-1, 32)
    words = blocks[:, 34:].view(np.uint16)
    words[:] = words & 0xF000 | (points >> 8 << np.arange(0, 12, 3)).sum(axis=2)


def add_nvfp4(writer: gguf.GGUFWriter, random: np.random.Generator) -> None:
    """Two experts of three rows, with the tensors that llama.cpp's converter puts beside them."""
    kind = gguf.GGMLQuantizationType.NVFP4
    blocks = random.integers(0, 256, (2, 3, 8, 36), dtype=np.uint8)
    blocks[..., :4] %= 0x7F
    rows, scales = blocks.reshape(2, 3, -1), np.array([0.375, 5], np.float32)
    writer.add_tensor("NVFP4.weight", rows, raw_dtype=kind)
    writer.add_tensor("NVFP4.scale", scales)
    writer.add_tensor("NVFP4.input_scale", scales + 1)
    writer.add_tensor("NVFP4.values", quants.dequantize(rows, kind) * scales[:, None, None])


def main() -> None:
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(Path(__file__).parent / "data" / "blocks.gguf", "blocks")
    for name, factors in FACTORS.items():
        kind = gguf.GGMLQuantizationType[name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        count = TERNARY_POINTS // 32 if name == "IQ1_S" else GRID_BLOCKS.get(name, 1024 // weights)
        blocks = random.integers(0, 256, (count, size), dtype=np.uint8)
        for factor in factors:
            blocks[:, factor + 1] &= 0xBF
            blocks[0, factor + 1] &= 0x83  # Subnormal.
        if name == "MXFP4":
            blocks[:, 0] = random.integers(2, 240, count)
        if name in GRID_BLOCKS:
            place_points(name, blocks, random)
        if name.startswith("IQ1"):
            place_ternary_points(name, blocks, random)
        rows = blocks.reshape(2, -1)
        writer.add_tensor(name, rows, raw_dtype=kind)
        writer.add_tensor(f"{name}.values", quants.dequantize(rows, kind))
    add_nvfp4(writer, random)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
