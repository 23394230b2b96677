"""What each tensor holds, by its name, so that activations keep a size near 1."""

import re
import zlib
from collections.abc import Iterator

import numpy as np

from bench.synthetic import blocks, schemes
from bench.synthetic.blocks import Bytes
from bench.synthetic.listing import Listing, Tensor

# Tensors that are near one value throughout. The first match counts.
CENTRES = [
    (re.compile(r"ssm_a$"), -1.0),
    (re.compile(r"A_log$"), 0.01),
    (re.compile(r"dt[._]bias$"), -3.0),  # A recurrent state keeps about 95 % of itself a step.
    (re.compile(r"norm[^.]*\.weight$|scale(\.weight)?$|scalar$|ssm_d$|\.D$|rope_freqs"), 1.0),
]
FINAL_NORM = re.compile(r"(^output_norm|model\.norm)\.weight$")
BIAS_RMS = 0.02
PLAIN_BYTES = schemes.CODE_BYTES | {"I64": 8}


def fan_in(tensor: Tensor) -> int:
    if "conv1d" in tensor.name:  # The taps are on another axis in each container.
        return tensor.count // tensor.shape[0]
    return tensor.shape[-1] if tensor.shape else 1


class Weights:
    """A tensor's bytes depend only on its name, type and shape, and on the seed."""

    def __init__(self, listing: Listing, seed: int) -> None:
        self.listing, self.seed = listing, seed
        self.by_name = {tensor.name: tensor for tensor in listing.tensors}
        for tensor in listing.tensors:
            if tensor.kind not in [*blocks.KINDS, *PLAIN_BYTES]:
                raise ValueError(f"{tensor.name}: cannot fill a tensor of type {tensor.kind}")
            if tensor.kind in blocks.KINDS:
                width, _ = blocks.block_size(tensor.kind)
                if width > 1 and fan_in(tensor) % width:
                    raise ValueError(f"{tensor.name}: {tensor.kind} needs whole blocks of {width}")

    def byte_count(self, tensor: Tensor) -> int:
        if tensor.kind in PLAIN_BYTES:
            return tensor.count * PLAIN_BYTES[tensor.kind]
        return blocks.byte_count(tensor.kind, tensor.count)

    def pieces(self, tensor: Tensor) -> Iterator[Bytes]:
        random = self.random_for(tensor.name)
        stem, _, part = tensor.name.rpartition(".")
        if (data := schemes.companion(random, tensor, self.by_name)) is not None:
            yield data
        elif tensor.kind == "I64":  # An ordering of the vocabulary.
            yield random.permutation(tensor.count).astype("<i8").view(np.uint8)
        elif tensor.kind in schemes.CODE_BYTES:
            yield from schemes.random_codes(random, tensor)
        elif part in ("scales", "biases"):
            yield self.affine_factors(stem, tensor)
        elif centre := self.centre(tensor):
            values = centre * random.uniform(0.9, 1.1, tensor.count)
            if FINAL_NORM.search(tensor.name):
                # Mixed signs keep a tied head from predicting its own input for ever.
                values *= random.choice([-1, 1], tensor.count)
            yield blocks.encode_floats(values, tensor.kind)
        else:
            rms = BIAS_RMS if part.endswith("bias") else fan_in(tensor) ** -0.5
            yield from blocks.draw(random, tensor.kind, tensor.count, rms)

    def random_for(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def centre(self, tensor: Tensor) -> float | None:
        # Gemma 4 does not scale its attention's scores: its trained norms of the keys do.
        if self.listing.architecture.startswith("gemma4") and "k_norm." in tensor.name:
            return float(tensor.count**-0.5)
        return next((value for pattern, value in CENTRES if pattern.search(tensor.name)), None)

    def affine_factors(self, stem: str, tensor: Tensor) -> Bytes:
        """MLX's weight is scale * code + bias. One draw gives both, and centres each group."""
        settings = self.listing.config["quantization"]
        own = settings.get(stem)
        columns = tensor.shape[-1] * (own if isinstance(own, dict) else settings)["group_size"]
        levels = 2 ** (32 * self.by_name[f"{stem}.weight"].shape[-1] // columns)
        spread = ((levels**2 - 1) / 12) ** 0.5
        factor = 1 if tensor.name.endswith("scales") else -(levels - 1) / 2

        sizes = factor * np.array([-1.0, 1.0]) * columns**-0.5 / spread
        choices = blocks.encode_floats(sizes, tensor.kind).reshape(2, -1)
        signs = self.random_for(stem).integers(0, 2, tensor.count, np.uint8)
        return choices.take(signs, axis=0).reshape(-1)
