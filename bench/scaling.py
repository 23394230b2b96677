"""Checks that tokenizing takes linear time, and that a prompt costs no memory beyond its cache."""

import argparse
import random
import statistics
import tempfile
from pathlib import Path

from bench import engines, reports

MEGABYTE = 1_000_000
MOST_TIMES = 12  # For ten times the text.
MOST_EXTRA = 0.02  # Of the peak at the shortest prompt: pages and allocators round up.


def texts() -> dict[str, bytes]:
    """Of 10 MB each, which can be cut at any multiple of three bytes."""
    size, draw = 10 * MEGABYTE, random.Random(0)
    words = (Path(__file__).parents[1] / "README.md").read_bytes().decode("ascii", "ignore").split()
    units = {"One letter": "A", "Spaces": " ", "One CJK letter": "中"}
    found = {"Prose": " ".join(draw.choices(words, k=size // 2)).encode()}
    found["Random letters, unbroken"] = bytes(draw.choices(range(ord("a"), ord("z") + 1), k=size))
    found |= {name: unit.encode() * size for name, unit in units.items()}
    return {name: text[:size] for name, text in found.items()}


def check_tokenizer(arguments: argparse.Namespace) -> bool:
    """CPU time for 1 MB and for 10 MB of text, less the time for none."""
    command = [arguments.programs / "mlxcel-run", "tokenize", "-m", arguments.model, "--json", "-f"]
    rows: list[reports.Row] = []
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        files = {size: Path(folder) / str(size) for size in (0, 1, 10)}
        for name, text in texts().items():
            for size, file in files.items():
                file.write_bytes(text[: size * MEGABYTE // 3 * 3])
            rounds = [
                [engines.cost_of(*command, file).cpu_seconds for file in files.values()]
                for _ in range(arguments.rounds)
            ]
            none, one, ten = (statistics.median(column) for column in zip(*rounds, strict=True))
            ratios.append((ten - none) / (one - none))
            rows.append(
                {
                    "Text": name,
                    "1 MB, ms": f"{1e3 * (one - none):,.0f}",
                    "10 MB, ms": f"{1e3 * (ten - none):,.0f}",
                    "Times": f"{ratios[-1]:.1f}",
                }
            )
    print(reports.markdown(rows), end="")
    return max(ratios) <= MOST_TIMES


def check_prefill(arguments: argparse.Namespace) -> bool:
    """Peak memory on the CPU at several lengths of prompt, against the growth of the cache."""
    peaks, planned = [], []
    with tempfile.TemporaryDirectory() as folder:
        bundle = [arguments.model, "--target", "cpu", "-o", folder, "--draft-kind", "none"]
        runner = [arguments.programs / "mlxcel-run", "-m", folder, "--device", "cpu", "-n", 1]
        for tokens in arguments.prompt_tokens:
            # The ids are few and short, since an argument may have only 128 kB.
            ids = ",".join(str(index % 10) for index in range(tokens))
            report = engines.run_json(
                arguments.programs / "mlxcel-compile", *bundle, "-c", tokens, "--json"
            )
            planned.append(report["targets"]["cpu"]["host_bytes"])
            context = max(arguments.prompt_tokens) + 1
            peaks.append(engines.cost_of(*runner, "-c", context, "--token-ids", ids).peak_bytes)
    extras = [
        peak - peaks[0] - (plan - planned[0]) for peak, plan in zip(peaks, planned, strict=True)
    ]
    rows: list[reports.Row] = [
        {
            "Prompt": f"{tokens:,}",
            "Peak, MB": f"{peak / MEGABYTE:,.1f}",
            "The cache's growth": f"{(plan - planned[0]) / MEGABYTE:,.1f}",
            "Other growth": f"{extra / MEGABYTE:+.1f}",
        }
        for tokens, peak, plan, extra in zip(
            arguments.prompt_tokens, peaks, planned, extras, strict=True
        )
    ]
    print(reports.markdown(rows), end="")
    return bool(max(extras) <= MOST_EXTRA * peaks[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(required=True)
    tokenizer = checks.add_parser("tokenizer", help=check_tokenizer.__doc__)
    tokenizer.add_argument("--rounds", type=engines.positive, default=5)
    prefill = checks.add_parser("prefill", help=check_prefill.__doc__)
    prefill.add_argument("--prompt-tokens", type=engines.lengths, default="512,2048,8192")
    engines.run_check(
        parser,
        {tokenizer: check_tokenizer, prefill: check_prefill},
        "the cost grows faster than it may",
    )


if __name__ == "__main__":
    main()
