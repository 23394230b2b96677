"""Measures a cold compile, the first token with a warm cache, and peak memory on the CPU."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from bench import engines, reports

CONTEXT = 2048


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--targets", default="cpu,sm_89", help="default %(default)s")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()

    figures: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MLXCEL_CACHE_DIR"] = folder
        compiler = [arguments.programs / "mlxcel-compile", arguments.model, "-o", f"{folder}/out"]
        for target in arguments.targets.split(","):
            seconds = engines.cost_of(*compiler, "--target", target).seconds
            figures[f"Cold compile for {target}"] = f"{seconds:.1f} s"
        planned = engines.run_json(*compiler, "--target", "cpu", "-c", CONTEXT, "--json")

        runner = [arguments.programs / "mlxcel-run", "-m", arguments.model, "--device", "cpu"]
        runner += ["-c", CONTEXT, "-p", "Why is the sky blue?", "--ignore-eos"]
        engines.cost_of(*runner, "-n", 1)
        first = statistics.median(engines.cost_of(*runner, "-n", 1).seconds for _ in range(5))
        figures["A whole run of one token, warm"] = f"{first:.2f} s"
        peak = engines.cost_of(*runner, "-n", 64).peak_bytes
        figures["Peak memory over 64 tokens"] = f"{peak / 1e6:,.0f} MB"
        needed = planned["targets"]["cpu"]["host_bytes"]
        figures[f"The plan's memory at a context of {CONTEXT}"] = f"{needed / 1e6:,.0f} MB"
    print(
        reports.markdown([{"": name, "Measured": value} for name, value in figures.items()]), end=""
    )


if __name__ == "__main__":
    main()
