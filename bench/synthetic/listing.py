"""A checkpoint without its weights: its config, and each tensor's name, type and shape."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Tensor:
    name: str
    kind: str
    shape: tuple[int, ...]  # Outermost first, which is the reverse of a GGUF's own order.

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@dataclass
class Listing:
    config: dict[str, Any]  # Of a GGUF, its metadata.
    tensors: list[Tensor]
    gguf_types: dict[str, str] | None = None  # Each key's, such as "u32".

    @property
    def architecture(self) -> str:
        return str(self.config["general.architecture" if self.gguf_types else "model_type"])

    @property
    def text_config(self) -> dict[str, Any]:
        text: dict[str, Any] = self.config.get("text_config", self.config)
        return text

    @property
    def vocabulary(self) -> int:
        """0 for a drafter that borrows its model's embedding."""
        pattern = re.compile(r"(^token_embd|\bembed_tokens)\.weight$")
        return next((t.shape[0] for t in self.tensors if pattern.search(t.name)), 0)


def expand(pattern: str) -> Iterator[str]:
    """blk.{0-2,7}.x stands for the names in layers 0, 1, 2 and 7."""
    found = re.search(r"\{([\d,-]+)\}", pattern)
    if not found:
        yield pattern
        return
    for span in found[1].split(","):
        first, _, last = span.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield from expand(f"{pattern[: found.start()]}{number}{pattern[found.end() :]}")


def read_tensors(path: Path) -> Iterator[Tensor]:
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not (words := line.split()):
            continue
        if len(words) < 2 or not all(size.isdecimal() for size in words[2:]):
            raise ValueError(f"{path}, line {number}: expected NAME TYPE SHAPE, found {line!r}")
        for name in expand(words[0]):
            yield Tensor(name, words[1], tuple(map(int, words[2:])))


def read_listing(folder: Path) -> Listing:
    tensors = list(read_tensors(folder / "tensors"))
    if not (folder / "gguf.json").exists():
        return Listing(json.loads((folder / "config.json").read_bytes()), tensors)
    keys = json.loads((folder / "gguf.json").read_bytes())
    values = {key: value for key, (_, value) in keys.items()}
    return Listing(values, tensors, {key: kind for key, (kind, _) in keys.items()})
