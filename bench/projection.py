"""Projects decode speed on GPUs that are not at hand, from the compiler's report alone.

A token takes its bytes over the bandwidth, plus a fixed time for each launch. With --measured,
that time is what the same model left unexplained by its bytes on a real GPU. With --drafts, a round
is a step that verifies so many, and a pass of the drafter for each. Trips to the CPU and
collectives between ranks take a fixed time each, and the ranks' link has the speed of two GB10s'.
"""

import argparse
import csv
import shlex
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import engines, reports


@dataclass(frozen=True)
class Gpu:
    name: str
    target: str
    bytes_per_second: float  # 85 % of the nominal figure, which is the practical limit.
    memory: float


GPUS = [Gpu("GB10", "sm_121", 0.85 * 273e9, 128e9), Gpu("RTX 4070 Ti", "sm_89", 0.85 * 504e9, 12e9)]
LINK_BYTES_PER_SECOND = 0.85 * 200e9 / 8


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


def report_of(model: Path, gpu: Gpu, arguments: argparse.Namespace) -> Any:
    flags = ["--target", gpu.target, "--context", 4096, "--check", *arguments.flags]
    compiled = engines.run_json(arguments.programs / "mlxcel-compile", model, "--json", *flags)
    return compiled["targets"][gpu.target]


def project_round(model: Path, gpu: Gpu, arguments: argparse.Namespace) -> reports.Row:
    report = report_of(model, gpu, arguments)
    if "drafter" not in report:
        raise SystemExit(f"{model} has no drafter: name one with --flags")
    decode, steps = report["decode"], report["steps"]
    launch_us = arguments.launch_us
    if arguments.measured:
        launch_us = overhead_us(arguments.measured, model) / decode["launches"]
    step = steps[str(1 << arguments.drafts.bit_length())]
    link = report["drafter"].get("cut_draft", report["drafter"]["draft"])
    state = decode["bytes"] - steps["1"]["weight_bytes"]
    size = state + step["weight_bytes"] + arguments.drafts * link["weight_bytes"]
    launches = step["launches"] + arguments.drafts * link["launches"]
    microseconds = 1e6 * size / gpu.bytes_per_second + launches * launch_us
    rates = [f"{1e6 * tokens / microseconds:,.0f}" for tokens in arguments.tokens_a_round]
    return {
        "Model, GPU": f"{model.name.removesuffix('.gguf')}, {gpu.name}",
        "Drafts": arguments.drafts,
        "MB a round": f"{size / 1e6:,.0f}",
        "Launches": launches,
        "Round, ms": f"{microseconds / 1e3:.1f}",
        "Tokens a round": ", ".join(map(str, arguments.tokens_a_round)),
        "Projected tok/s": ", ".join(rates)
        if report["device_bytes"] < gpu.memory
        else "does not fit",
    }


def project(model: Path, gpu: Gpu, arguments: argparse.Namespace) -> reports.Row:
    report = report_of(model, gpu, arguments)
    decode = report["decode"]
    overhead = decode["launches"] * arguments.launch_us
    if arguments.measured:
        overhead = overhead_us(arguments.measured, model)
    missed = decode["expert_bytes"] * (1 - arguments.hit_rate)
    on_gpu = 1e6 * (decode["device_bytes"] - missed) / gpu.bytes_per_second
    on_host = 1e6 * (decode["host_bytes"] + missed) / (1e9 * arguments.host_gb_s)
    trips = arguments.trip_us * sum(k["count"] for k in decode["kernels"] if k["kind"] == "send")
    for rank in report.get("ranks", [])[:1]:
        trips += rank["collectives"] * arguments.collective_us
        trips += 1e6 * rank["sent_bytes"] * (len(report["ranks"]) - 1) / LINK_BYTES_PER_SECOND
    rate = 1e6 / (on_gpu + on_host + overhead + trips)
    return {
        "Model, GPU": f"{model.name.removesuffix('.gguf')}, {gpu.name}",
        "MB a token": f"{decode['bytes'] / 1e6:,.0f}",
        "Launches": decode["launches"],
        "Bytes, us": f"{on_gpu + on_host:,.0f}",
        "Launches, us": f"{overhead:,.0f}",
        **({"Trips, us": f"{trips:,.0f}"} if trips else {}),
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
    parser.add_argument("--host-gb-s", type=float, default=70, help="for weights on the CPU")
    parser.add_argument("--hit-rate", type=float, default=1, help="of an expert cache")
    parser.add_argument("--trip-us", type=float, default=25, help="to the CPU, beside its bytes")
    parser.add_argument("--collective-us", type=float, default=59, help="beside its bytes")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for mlxcel-compile")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    parser.add_argument("--drafts", type=int, choices=range(1, 32), metavar="N", help="a round")
    parser.add_argument("--tokens-a-round", type=float, nargs="+", metavar="T", help="as published")
    arguments = parser.parse_args()
    if (arguments.drafts is None) != (arguments.tokens_a_round is None):
        parser.error("--drafts and --tokens-a-round go together")
    row_of = project_round if arguments.drafts else project
    rows = [row_of(model, gpu, arguments) for model in arguments.models for gpu in GPUS]
    print("A projection for short contexts, not a measurement.\n")
    print(reports.markdown(rows), end="")


if __name__ == "__main__":
    main()
