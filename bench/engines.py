"""Runs `mlxcel-run bench` and `llama-bench`, and takes turns between them."""

import argparse
import csv
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "bin"


@dataclass(frozen=True)
class Workload:
    model: Path
    prompt_tokens: int
    new_tokens: int
    runs: int
    batch: int = 1


@dataclass(frozen=True)
class Timing:
    """A request costs `fixed_ms`, to read its prompt, and then `token_us` for each new token.

    In a batch they are those of all its sequences.
    """

    fixed_ms: float
    token_us: float
    device: str
    version: str
    bandwidth_share: float | None = None


@dataclass(frozen=True)
class Cost:
    """Of a whole process."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int


Arm = Callable[[Workload], Timing]


def run(*command: object) -> str:
    """Gives the standard output. A failure ends the script, with the program's own message."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{shlex.join(words)[:300]} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def cost_of(*command: object) -> Cost:
    """Drops the standard output. A failure ends the script, with the program's own message."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as notes:
        start = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=notes) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            notes.seek(0)
            sys.exit(notes.read())
    return Cost(seconds, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)


def run_json(*command: object) -> Any:
    return json.loads(run(*command))


def mlxcel(programs: Path, flags: Sequence[str]) -> Arm:
    program = programs / "mlxcel-run"
    version = run(program, "--version").split()[-1]

    def measure(work: Workload) -> Timing:
        # Its first token comes with the prompt, so one more gives as many steps as the peer takes.
        sizes = ["--prompt-tokens", work.prompt_tokens, "-n", work.new_tokens + 1]
        sizes += ["--batch", work.batch]
        got = run_json(
            program, "bench", "-m", work.model, *sizes, "--runs", work.runs, "--json", *flags
        )
        token_us = 1e6 / got["decode_tok_s"]
        return Timing(got["prefill_ms"], token_us, got["device"], version, got["bandwidth_share"])

    return measure


def llama_bench(program: Path, flags: Sequence[str]) -> Arm:
    def measure(work: Workload) -> Timing:
        # One load serves both tests: prefill from nothing, and decode behind the prompt.
        sizes = ["-p", work.prompt_tokens, "-n", work.new_tokens, "-d", f"0,{work.prompt_tokens}"]
        tests = run_json(program, "-m", work.model, *sizes, "-r", work.runs, "-o", "json", *flags)
        prefill = next(test for test in tests if test["n_prompt"] and not test["n_depth"])
        decode = next(test for test in tests if test["n_gen"] and test["n_depth"])
        return Timing(
            statistics.median(prefill["samples_ns"]) / 1e6,
            statistics.median(decode["samples_ns"]) / 1e3 / work.new_tokens,
            decode["gpu_info"] or decode["cpu_info"],
            decode["build_commit"],
        )

    return measure


def llama_batched_bench(program: Path, flags: Sequence[str]) -> Arm:
    def measure(work: Workload) -> Timing:
        sizes = ["-npp", work.prompt_tokens, "-ntg", work.new_tokens, "-npl", work.batch]
        sizes += ["-c", work.batch * (work.prompt_tokens + work.new_tokens)]
        lines = run(program, "-m", work.model, *sizes, "--output-format", "jsonl", *flags)
        got = next(json.loads(line) for line in lines.splitlines() if line.startswith("{"))
        return Timing(1e3 * got["t_pp"], 1e6 / got["speed_tg"], "", "")

    return measure


def recorded(figures: Path) -> Arm:
    """An engine that is not at hand: its figures for each workload, from a CSV file."""
    with figures.open(encoding="utf-8-sig", newline="") as file:
        rows = {
            (row["model"], int(row["prompt_tokens"]), int(row.get("batch", 1))): row
            for row in csv.DictReader(file)
        }

    def measure(work: Workload) -> Timing:
        row = rows.get((work.model.name.removesuffix(".gguf"), work.prompt_tokens, work.batch))
        if row is None:
            size = f"{work.batch} sequences of " * (work.batch > 1) + f"{work.prompt_tokens} tokens"
            sys.exit(f"{figures} has no row for {work.model.name} at {size}")
        fixed_ms = 1e3 * work.batch * work.prompt_tokens / float(row.get("prefill_tok_s", "nan"))
        version = f"{row['version']} (recorded earlier on {row['hardware']})"
        return Timing(fixed_ms, 1e6 / float(row["decode_tok_s"]), row["hardware"], version)

    return measure


def interleave(arms: dict[str, Arm], work: Workload, rounds: int) -> dict[str, list[Timing]]:
    """Each round starts with another arm, so that drift and heat favour none."""
    names = list(arms)
    timings: dict[str, list[Timing]] = {name: [] for name in names}
    for number in range(rounds):
        for turn in range(len(names)):
            name = names[(number + turn) % len(names)]
            timing = arms[name](work)
            timings[name].append(timing)
            figures = f"{timing.fixed_ms:.1f} ms + {timing.token_us:.1f} us a token"
            print(f"{work.model.name}, {work.prompt_tokens}, {name}: {figures}", file=sys.stderr)
    return timings


def paired_ratio(one: Sequence[Timing], other: Sequence[Timing], cost: str) -> float:
    """The median over the rounds of `one`'s cost over `other`'s."""
    pairs = zip(one, other, strict=True)
    return float(statistics.median(getattr(a, cost) / getattr(b, cost) for a, b in pairs))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def lengths(text: str) -> list[int]:
    return [positive(part) for part in text.split(",")]


def add_workload_arguments(parser: argparse.ArgumentParser, prompts: str, rounds: int) -> None:
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument(
        "--prompt-tokens",
        type=lengths,
        default=prompts,
        help="lengths, with commas between (default %(default)s)",
    )
    parser.add_argument("-n", type=positive, default=128, help="new tokens (default %(default)s)")
    parser.add_argument("--rounds", type=positive, default=rounds, help="processes an arm")
    parser.add_argument("--runs", type=positive, default=3, help="timed runs a process")
    parser.add_argument("--flags", type=shlex.split, default=[], help="more for mlxcel-run")


def workloads(arguments: argparse.Namespace) -> list[Workload]:
    return [
        Workload(model, prompt, arguments.n, arguments.runs)
        for model in arguments.models
        for prompt in arguments.prompt_tokens
    ]


Check = Callable[[argparse.Namespace], bool]


def run_check(
    parser: argparse.ArgumentParser, checks: dict[argparse.ArgumentParser, Check], failure: str
) -> None:
    """Runs the check whose subcommand was named, and exits with `failure` if it does not hold."""
    for command, check in checks.items():
        command.set_defaults(check=check)
        command.add_argument("model", metavar="MODEL")
        command.add_argument("--programs", type=Path, default=PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()
    if not arguments.check(arguments):
        sys.exit(failure)
