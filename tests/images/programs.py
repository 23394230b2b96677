"""Runs the programs on the twins, as a user would."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tests.images.pictures import twins_request

RUN = Path(os.environ.get("MLXCEL_RUN", Path(__file__).parents[2] / "build/bin/mlxcel-run"))
COMPILE = RUN.with_name("mlxcel-compile")
TWINS = Path(__file__).parent / "twins"
# Some processors round a product's inputs to bfloat16, and every GPU does.
FLOAT32 = {"MLXCEL_CPU_ISA": "avx2"} if os.uname().machine == "x86_64" else {}
ENVIRONMENT = os.environ | FLOAT32 | {"MLXCEL_SDPA_DETERMINISTIC": "1"}
EXACT, ROUNDED = 0.004, 0.1  # In a log-probability.


def call(*words: object, stdin: str = "", **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        list(map(str, words)),
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        env=ENVIRONMENT | variables,
        check=False,
    )


def run(command: str, model: Path, *flags: object, **options: str) -> Any:
    on_cpu = () if "--device" in flags else ("--device", "cpu")
    return call(RUN, command, "-m", model, "--threads", 1, *on_cpu, *flags, **options)


def result(done: subprocess.CompletedProcess[str]) -> Any:
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    return json.loads(done.stdout)


def refusal(done: subprocess.CompletedProcess[str]) -> str:
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


def score(model: Path, request: object, *flags: object, **variables: str) -> Any:
    flags = ("--request", "-", "--json", *flags)
    return result(run("score", model, *flags, stdin=json.dumps(request), **variables))


def expected(name: str) -> Any:
    return json.loads((TWINS / name / "expected.json").read_text())


def error_of(name: str, model: Path, *flags: object, **variables: str) -> float:
    """How far `model` is from what transformers makes of the twin `name`."""
    got, wanted = score(model, twins_request(), *flags, **variables), expected(name)
    assert len(got["tokens"]) == len(wanted["tokens"])
    last = wanted["last_logprobs"]
    return float(max(abs(a - b) for a, b in zip(last, got["logprobs"][-len(last) :], strict=True)))
