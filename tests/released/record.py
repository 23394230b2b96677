"""Writes down the tokens that the programs of 0.1.0 give with the frozen bundles.

python3 -m tests.released.record PROGRAMS cpu      chooses the requests too
python3 -m tests.released.record PROGRAMS sm_90    needs such a GPU
"""

import argparse
import json
import math
import tempfile
from array import array
from pathlib import Path
from typing import Any

from tests.released.frozen import (
    DEVICES,
    RELEASE,
    Frozen,
    Request,
    commas,
    model_of,
    read_json,
    request_flags,
)

# A prompt's length, and its temperature. The caches of 0.1.0 have blocks of 64 positions.
KINDS = {"greedy": (300, 0), "seeded": (180, 1), "hot": (250, 2), "short": (5, 0)}
CANDIDATES = 40
PLAIN = ("--draft-kind", "none")
MASK = 2**64 - 1


def mix_bits(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def gumbel(seed: int, position: int, token: int) -> float:
    """The sampler's noise, as kernels/common/Sampling.h defines it."""
    bits = mix_bits(mix_bits(seed + 0x9E3779B97F4A7C15 & MASK) ^ (position << 32 | token))
    return -math.log(-math.log1p(-((bits >> 32) + 0.5) / 2**32))


def least_lead(frozen: Frozen, bundle: str, request: Request) -> float:
    """How far a logit must move to change the reply. Negative if prefill alone changes it."""
    prompt, temperature, seed = request["tokens"], request["temperature"], request["seed"]
    tokens = prompt + frozen.generate("cpu", bundle, request, *PLAIN)["tokens"]
    path = frozen.folder / "logits.npy"
    frozen.run("score", "cpu", bundle, "--token-ids", commas(tokens), "--logits-out", path)
    data = path.read_bytes()
    logits = array("f", data[data.index(b"\n") + 1 :])
    vocabulary = len(logits) // len(tokens)
    leads = []
    for position in range(len(prompt) - 1, len(tokens) - 1):
        row = list(logits[position * vocabulary : (position + 1) * vocabulary])
        if temperature:
            row = [x + temperature * gumbel(seed, position, i) for i, x in enumerate(row)]
        leads.append(row.pop(tokens[position + 1]) - max(row))
    return min(leads)


def choose_request(frozen: Frozen, bundle: str, length: int, temperature: int) -> Request:
    """Of the model's own texts, the one whose reply is furthest from a tie.

    Rounding, which another cuBLAS or another split of the prompt changes, then changes no token.
    """
    requests: list[Request] = []
    for seed in range(1, CANDIDATES + 1):
        start = request_flags({"tokens": [256 + seed], "temperature": 1, "seed": seed}, length)
        tokens = frozen.run("generate", "cpu", bundle, *start, *PLAIN)["tokens"]
        request = {"temperature": temperature, "seed": seed, "tokens": tokens}
        requests.append({"lead": round(least_lead(frozen, bundle, request), 3), **request})
    return max(requests, key=lambda request: request["lead"])


def write_table(path: Path, table: dict[str, dict[str, Any]]) -> None:
    """As JSON, with a line for each request."""
    groups = []
    for name, rows in table.items():
        lines = [f'  "{kind}": {json.dumps(row)}' for kind, row in rows.items()]
        groups.append(f'"{name}": {{\n' + ",\n".join(lines) + "\n}")
    path.write_text("{\n" + ",\n".join(groups) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("programs", type=Path, help="the folder of 0.1.0's mlxcel-run")
    parser.add_argument("target", choices=DEVICES)
    arguments = parser.parse_args()
    target = arguments.target
    with tempfile.TemporaryDirectory() as folder:
        frozen = Frozen(arguments.programs / "mlxcel-run", Path(folder))
        if target == "cpu":
            chosen = {
                bundle: {kind: choose_request(frozen, bundle, *how) for kind, how in KINDS.items()}
                for bundle in frozen.bundles("cpu")
            }
            write_table(RELEASE / "requests.json", chosen)
        requests = read_json("requests.json")
        replies = {
            bundle: {
                kind: frozen.generate(target, bundle, request, *PLAIN)["tokens"]
                for kind, request in requests[model_of(bundle)].items()
            }
            for bundle in frozen.bundles(target)
        }
    write_table(RELEASE / f"tokens-{target}.json", replies)


if __name__ == "__main__":
    main()
