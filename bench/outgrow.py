"""Times models that do not fit a GPU whose memory is capped. Run nothing else on the machine.

A model with experts is timed with and without the expert cache, in turns. A dense one is timed
against the floors of its two sides, and a step of 4 rows against a step of one.
"""

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

from bench import engines, gpu_memory, reports


class Capped:
    def __init__(self, model: Path, arguments: argparse.Namespace) -> None:
        self.program = arguments.programs / "mlxcel-run"
        self.flags = ["-m", model, "--device", "cuda", "--gpu-memory", arguments.gpu_memory]
        self.flags += ["-c", arguments.context]

    def bench(self, *flags: object) -> Any:
        run = engines.run_json(self.program, "bench", *self.flags, "--json", "--runs", 2, *flags)
        print(run["model"], *flags, f"{run['decode_tok_s']:.1f} tok/s", file=sys.stderr)
        return run

    def peak(self, *flags: object) -> str:
        """Of a reply to a prompt that is long enough to fetch weights."""
        request = ["-p", "word " * 500, "-n", 32, "--ignore-eos", "--draft-kind", "none", *flags]
        return f"{gpu_memory.peak_of(self.program, *self.flags, *request) / 1e9:.2f}"


def median(runs: list[Any], key: str) -> float:
    return float(statistics.median(run[key] for run in runs))


def experts(model: Capped, rounds: int) -> reports.Row:
    turns = [
        [model.bench("-n", 256, flag) for flag in ("--no-expert-cache", "--expert-cache")]
        for _ in range(rounds)
    ]
    layers, cached = (list(runs) for runs in zip(*turns, strict=True))
    slow, fast = (median(runs, "decode_tok_s") for runs in (layers, cached))
    return {
        "Whole layers, tok/s": f"{slow:.0f}",
        "Cache, tok/s": f"{fast:.0f}",
        "Ratio": f"{fast / slow:.2f}",
        "Hit rate": f"{median(cached, 'expert_hit_rate'):.0%}",
        "Prefill, tok/s": " and ".join(
            f"{median(runs, 'prefill_tok_s'):,.0f}" for runs in (layers, cached)
        ),
        "Peak memory, GB": model.peak("--expert-cache"),
    }


def dense(model: Capped, rounds: int) -> reports.Row:
    drafting = ["--draft-kind", "mtp", "--draft-max", 3, "--no-draft-adaptive", "--no-draft-tree"]
    turns = [[model.bench("-n", 16), model.bench("-n", 16, *drafting)] for _ in range(rounds)]
    plain, drafted = (list(runs) for runs in zip(*turns, strict=True))
    speed = median(plain, "decode_tok_s")
    return {
        "Decode, tok/s": f"{speed:.1f}",
        "The CPU's bytes, GB": f"{median(plain, 'host_bytes_per_token') / 1e9:.2f}",
        "Its bandwidth, GB/s": f"{median(plain, 'host_bandwidth_bytes_s') / 1e9:.0f}",
        "Of the two floors": f"{median(plain, 'bandwidth_share'):.0%}",
        "A round of 3 drafts, in steps": f"{median(drafted, 'round_ms') * speed / 1e3:.2f}",
        "Prefill, tok/s": f"{median(plain, 'prefill_tok_s'):,.0f}",
        "Peak memory, GB": model.peak(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experts", type=Path, action="append", default=[], metavar="MODEL")
    parser.add_argument("--dense", type=Path, action="append", default=[], metavar="MODEL")
    parser.add_argument("--gpu-memory", default="11G", help="default %(default)s")
    parser.add_argument("--context", type=engines.positive, default=2048)
    parser.add_argument("--rounds", type=engines.positive, default=3)
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()

    for measure, models in ((experts, arguments.experts), (dense, arguments.dense)):
        rows = [
            {"Model": model.stem} | measure(Capped(model, arguments), arguments.rounds)
            for model in models
        ]
        if rows:
            print(reports.markdown(rows))


if __name__ == "__main__":
    main()
