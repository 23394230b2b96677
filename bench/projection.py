"""Projects decode speed on GPUs that are not at hand, from the compiler's report alone.

A token takes its bytes over the bandwidth, plus a fixed time for each launch. With --measured,
that time is what the same model left unexplained by its bytes on a real GPU.
"""

import argparse
import csv
import shlex
import statistics
from dataclasses import dataclass
from pathlib import Path

from bench import engines, reports


@dataclass(frozen=True)
class Gpu:
    name: str
    target: str
    bytes_per_second: float  # 85 % of the nominal figure, which is the practical limit.
    memory: float


GPUS = [Gpu("GB10", "sm_121", 0.85 * 273e9, 128e9), Gpu("RTX 4070 Ti", "sm_89", 0.85 * 504e9, 12e9)]


def overhead_us(measured: Path, model: Path) -> float:
    """The part of a token, after the shortest prompt, that its bytes do not account for."""
    # A bundle has its file's name without the ending.
    names = [reports.inert(name) for name in (model.name, model.name.removesuffix(".gguf"))]
    with measured.open(newline="", encoding="utf-8") as file:
        rows = [r for r in csv.DictReader(file) if r["model"] in names and r["arm"] == "mlxcel"]
    if not rows:
        raise SystemExit(f"{measured} has no row for {model.name}")
    shortest = min(int(row["prompt_tokens"]) for row in rows)
    return statistics.median(
        float(row["token_us"]) * (1 - float(row["bandwidth_share"]))
        for row in rows
        if int(row["prompt_tokens"]) == shortest
    )


def project(model: Path, gpu: Gpu, arguments: argparse.Namespace) -> reports.Row:
    flags = ["--target", gpu.target, "--context", 4096, "--check", *arguments.flags]
    compiled = engines.run_json(arguments.programs / "mlxcel-compile", model, "--json", *flags)
    report = compiled["targets"][gpu.target]
    decode = report["decode"]
    overhead = decode["launches"] * arguments.launch_us
    if arguments.measured:
        overhead = overhead_us(arguments.measured, model)
    on_gpu = 1e6 * decode["device_bytes"] / gpu.bytes_per_second
    on_host = 1e6 * decode["host_bytes"] / (1e9 * arguments.host_gb_s)
    rate = 1e6 / (on_gpu + on_host + overhead)
    return {
        "Model, GPU": f"{model.name.removesuffix('.gguf')}, {gpu.name}",
        "MB a token": f"{decode['bytes'] / 1e6:,.0f}",
        "Launches": decode["launches"],
        "Bytes, us": f"{on_gpu + on_host:,.0f}",
        "Launches, us": f"{overhead:,.0f}",
        "Projected tok/s": f"{rate:,.0f}"
        if report["device_bytes"] < gpu.memory
        else "does not fit",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    cost = parser.add_mutually_exclusive_group(required=True)
    cost.add_argument("--measured", type=Path, metavar="CSV", help="from bench.versus")
    cost.add_argument("--launch-us", type=float, default=0, help="an assumed time for a launch")
    parser.add_argument("--host-gb-s", type=float, default=70, help="for experts on the CPU")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for mlxcel-compile")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()
    rows = [project(model, gpu, arguments) for model in arguments.models for gpu in GPUS]
    print("A projection for short contexts, not a measurement.\n")
    print(reports.markdown(rows), end="")


if __name__ == "__main__":
    main()
