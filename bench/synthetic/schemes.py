"""Quantised layers whose codes and scales are tensors of their own: FP8, NVFP4, AWQ and GPTQ."""

import re
from collections.abc import Iterator

import numpy as np

from bench.synthetic import blocks
from bench.synthetic.blocks import Bytes
from bench.synthetic.listing import Tensor

CODE_BYTES = {"F8_E4M3": 1, "U8": 1, "I8": 1, "I32": 4, "U32": 4}
PART = re.compile(r"(.*)\.(qzeros|g_idx|scales|weight_(?:scale(?:_inv|_2)?|global_scale|shape))")
E4M3_ONE = 0x38
# The root mean squares of random codes. FP8's are kept below 2, and 4-bit integers are centred.
RMS = {"F8_E4M3": 0.587, "U8": 2.926, "I8": 73.9, "I32": 4.64}


def random_codes(random: np.random.Generator, tensor: Tensor) -> Iterator[Bytes]:
    total = tensor.count * CODE_BYTES[tensor.kind]
    for start in range(0, total, blocks.PIECE_BYTES):
        codes = blocks.random_bytes(random, min(blocks.PIECE_BYTES, total - start))
        yield codes & np.uint8(0xBF) if tensor.kind == "F8_E4M3" else codes


def columns_of(codes: Tensor, tensors: dict[str, Tensor]) -> int:
    if not codes.name.endswith("qweight"):
        return codes.shape[-1] * {"U8": 2, "I32": 8}.get(codes.kind, 1)
    return codes.count * 8 // tensors[codes.name.replace("qweight", "scales")].shape[-1]


def companion(
    random: np.random.Generator, tensor: Tensor, tensors: dict[str, Tensor]
) -> Bytes | None:
    """The bytes of a tensor that goes with a layer's codes. None for any other tensor."""
    found = PART.fullmatch(tensor.name)
    names = [f"{found[1]}.{end}" for end in ("qweight", "weight_packed", "weight")] if found else []
    codes = next((tensors[name] for name in names if name in tensors), None)
    if not found or not codes or codes.kind not in RMS:
        return None
    part, columns = found[2], columns_of(codes, tensors)
    if part == "qzeros":  # 7 or 8, by the scheme. Either is as near the middle.
        return np.full(4 * tensor.count, 0x77, np.uint8)
    if part == "g_idx":
        groups = tensors[f"{found[1]}.scales"].shape[0]
        return (np.arange(columns) * groups // columns).astype("<i4").view(np.uint8)
    if part == "weight_shape":
        return np.array([codes.shape[0], columns], "<i8").view(np.uint8)
    if tensor.kind == "F8_E4M3":  # NVFP4's, which leave the size to the whole matrix's scale.
        return np.full(tensor.count, E4M3_ONE, np.uint8)
    size = columns**-0.5 / RMS[codes.kind]
    # Mixed signs centre the integers' weights.
    sizes = size * random.choice([-1.0, 1.0], tensor.count)
    return blocks.encode_floats(1 / sizes if part == "weight_global_scale" else sizes, tensor.kind)
