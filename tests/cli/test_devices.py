"""What is said when a GPU is there and cannot be used. The emulator stands in for the driver."""

from pathlib import Path

import pytest
from tiny import PROGRAM, refusal, run

EMULATOR = Path(PROGRAM).parents[1] / "lib/libmlxcel-emulator.so"
pytestmark = pytest.mark.skipif(not EMULATOR.exists(), reason="this build has no CUDA")


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    monkeypatch.setenv("MLXCEL_CUDA_LIBRARY", str(EMULATOR))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_auto_says_why_it_takes_the_cpu_unless_gpus_are_hidden(model, monkeypatch):
    monkeypatch.setenv("MLXCEL_EMULATOR_ARCH", "none")
    done = run(model, "-p", "x", "-n", 1)
    assert done.returncode == 0
    assert b"using the CPU, since no GPU can be used: CUDA error in cuInit" in done.stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert b"GPU" not in run(model, "-p", "x", "-n", 1).stderr


def test_serve_does_not_listen_without_cublas(model, monkeypatch):
    monkeypatch.setenv("MLXCEL_EMULATOR_NO_BLAS", "1")
    said = refusal(1, "serve", model, "--port", 0, "--parallel", 1, "-c", 4096)
    assert "cublasLtCreate" in said and "listening" not in said
