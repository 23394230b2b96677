"""Random values of a given size, as the bytes of a float type or of a GGUF's blocks.

A large tensor is drawn from a pool of blocks, which is as quick as copying. No kernel can tell.
"""

import functools
import math
from collections.abc import Iterator

import gguf
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

FLOATS = ("F32", "F16", "BF16")
# Where a block keeps its float16 scale and, if it has one, the factor of its minimums.
FACTORS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(["Q8_0", "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS"], (0,)),
    **dict.fromkeys(["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ1_S"], (0,)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)),
    "Q2_K": (80, 82),
    "Q3_K": (108,),
    "Q6_K": (208,),
}
KINDS = [*FLOATS, *FACTORS, "MXFP4", "NVFP4", "IQ1_M"]
POOL_VALUES = 1 << 20
FLOAT_RUN = 32  # How many floats are drawn from the pool at once.
PIECE_BYTES = 4 << 20
EXPONENT_BIAS = 127


def block_size(kind: str) -> tuple[int, int]:
    """In values, and in bytes."""
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    return weights, size


def encode_floats(values: NDArray[np.float64], kind: str) -> Bytes:
    if kind == "BF16":
        return ((values.astype("<f4").view("<u4") + 0x8000) >> 16).astype("<u2").view(np.uint8)
    return values.astype({"F32": "<f4", "F16": "<f2"}[kind]).view(np.uint8)


def random_bytes(random: np.random.Generator, count: int) -> Bytes:
    words = np.asarray(random.bit_generator.random_raw(-(-count // 8)))
    return words.view(np.uint8)[:count]


def with_factors(blocks: Bytes, kind: str, factors: NDArray[np.float64]) -> Bytes:
    blocks = blocks.copy()
    if kind == "IQ1_M":  # Its factor is the top nibbles of the last four 16-bit words.
        nibbles = factors.astype("<f2").view("<u2") >> np.arange(0, 16, 4) & 15
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | nibbles << 4
    else:
        blocks.view("<f2")[:, [offset // 2 for offset in FACTORS[kind]]] = factors
    return blocks


def with_exponent(blocks: Bytes, kind: str, exponent: int) -> Bytes:
    """Of the FP4 types, whose scales are then that power of two."""
    blocks = blocks.copy()
    if kind == "MXFP4":
        blocks[:, 0] = EXPONENT_BIAS + exponent
    else:  # E4M3, whose least values are subnormal.
        blocks[:, :4] = exponent + 7 << 3 if exponent > -7 else 1 << max(exponent + 9, 0)
    return blocks


def decode(blocks: Bytes, kind: str) -> NDArray[np.float32]:
    values: NDArray[np.float32] = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[kind])
    return values


@functools.cache
def random_codes(kind: str) -> tuple[Bytes, NDArray[np.float64]]:
    """Blocks of random bits, and the factors that give their values a mean of 0 and an RMS of 1."""
    random = np.random.default_rng(0)
    weights, size = block_size(kind)
    blocks = random_bytes(random, POOL_VALUES // weights * size).reshape(-1, size)
    if kind in ("MXFP4", "NVFP4"):
        blocks = with_exponent(blocks, kind, 0)
        return blocks, np.array(1 / decode(blocks, kind).std(), np.float64)
    if kind == "Q8_0":
        blocks[blocks == 0x80] = 0  # No quantiser writes -128.

    # The values are linear in each factor.
    units = np.eye(len(FACTORS.get(kind, (0,))))
    parts = [decode(with_factors(blocks, kind, unit), kind) for unit in units]
    factors = np.ones((len(blocks), len(parts)))
    if len(parts) == 2:
        factors[:, 1] = -parts[0].mean(axis=1) / parts[1].mean(axis=1)
    else:
        factors[:, 0] = random.choice([-1, 1], len(blocks))
    values = sum(part * factors[:, [index]] for index, part in enumerate(parts))
    return blocks, factors / np.std(values)


@functools.lru_cache(maxsize=32)
def pool_of(kind: str, rms: float) -> Bytes:
    if kind in FLOATS:
        values = rms * np.random.default_rng(0).standard_normal(
            (POOL_VALUES // FLOAT_RUN, FLOAT_RUN)
        )
        return encode_floats(values, kind)
    blocks, factors = random_codes(kind)
    if kind in ("MXFP4", "NVFP4"):
        return with_exponent(blocks, kind, round(math.log2(rms * float(factors))))
    return with_factors(blocks, kind, rms * factors)


def byte_count(kind: str, count: int) -> int:
    weights, size = block_size(kind)
    return count // weights * size


def draw(random: np.random.Generator, kind: str, count: int, rms: float) -> Iterator[Bytes]:
    pool, total = pool_of(kind, rms), byte_count(kind, count)
    size = pool.shape[1]
    piece = PIECE_BYTES // size * size
    for start in range(0, total, piece):
        wanted = min(piece, total - start)
        chosen = random.integers(0, len(pool), -(-wanted // size))
        yield pool.take(chosen, axis=0).reshape(-1)[:wanted]
