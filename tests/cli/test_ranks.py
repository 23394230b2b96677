"""Two ranks as users start them, and as they fail. The emulator stands in for the GPUs."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from tiny import PROGRAM, refusal, result, write_model

EMULATOR = Path(PROGRAM).parents[1] / "lib/libmlxcel-emulator.so"
pytestmark = pytest.mark.skipif(not EMULATOR.exists(), reason="this build has no CUDA")
ASKING = ["-p", "Hi", "-n", "12", "--temp", "0", "--ignore-eos", "--json"]
SERVING = ["--port", "0", "--parallel", "1"]


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    monkeypatch.setenv("MLXCEL_CUDA_LIBRARY", str(EMULATOR))
    monkeypatch.setenv("MLXCEL_RANK_KEY", "sixteen letters!")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()


@pytest.fixture
def start(address):
    """Starts one rank, apart from the other, and ends it with the test."""
    with ExitStack() as stack:

        def begin(command, model, *flags, **variables):
            meeting = ["--tensor-parallel", "2", "--rank0", "{}:{}".format(*address)]
            process = subprocess.Popen(
                [PROGRAM, command, model, *meeting, *flags],
                env=os.environ | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield begin


def await_line(process, beginning):
    assert any(line.startswith(beginning) for line in process.stderr)


def ending(process):
    output, errors = process.communicate(timeout=600)
    return process.returncode, output, errors


def test_one_machine_mpirun_and_ranks_by_hand_give_one_text(model, start):
    together = result("generate", model, "--tensor-parallel", 2, *ASKING[:-1])["text"]
    assert together == result("generate", model, *ASKING[:-1])["text"]
    mpi = [{"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "2"} for rank in "01"]
    for flags, variables in (([[], ["--rank", "1"]], [{}, {}]), ([[], []], mpi)):
        second = start("generate", model, *ASKING, *flags[1], **variables[1])
        first = start("generate", model, *ASKING, *flags[0], **variables[0])
        assert json.loads(ending(first)[1])["text"] == together
        assert ending(second)[:2] == (0, "")


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_rank_that_dies_or_stalls_ends_the_other(model, start, lost, how):
    ranks = [start("serve", model, *SERVING, "--rank", rank) for rank in "01"]
    await_line(ranks[0], "listening on")
    ranks[lost].send_signal(how)
    status, _, errors = ending(ranks[1 - lost])
    cause = "has gone" if how == signal.SIGKILL else "has not answered"
    assert status == 1 and f"error: rank {lost} {cause}" in errors


def test_a_fine_tune_is_refused_on_both_sides(model, start, tmp_path):
    other = write_model(tmp_path / "tuned", seed=1)
    ranks = [start("generate", model, *ASKING), start("generate", other, *ASKING, "--rank", "1")]
    for status, output, errors in map(ending, ranks):
        assert (status, output) == (1, "") and "is another checkpoint than rank 0's" in errors


def test_only_a_rank_with_the_key_is_admitted(model, start, address):
    first = start("generate", model, *ASKING)
    await_line(first, "waiting at")
    with socket.create_connection(address) as browser:
        browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
    stranger = start("generate", model, "--rank", "1", MLXCEL_RANK_KEY="another sixteen!!")
    status, _, errors = ending(stranger)
    assert status == 1 and "did not admit rank 1" in errors
    start("generate", model, *ASKING, "--rank", "1")
    status, _, errors = ending(first)
    assert status == 0 and errors.count("turned away") == 2


def test_mistakes_are_named(model, monkeypatch):
    two = (model, "-p", "x", "--tensor-parallel", 2)
    assert "this machine has 4" in refusal(1, model, "-p", "x", "--tensor-parallel", 8)
    assert "only GPUs" in refusal(1, *two, "--device", "cpu")
    assert "cannot also keep weights on the CPU" in refusal(1, *two, "--cpu-moe")
    assert "need --rank0" in refusal(2, *two, "--rank", 1)
    assert "no rank 2 among 2" in refusal(2, *two, "--rank", 2, "--rank0", "127.0.0.1:1")
    assert "HOST:PORT" in refusal(1, *two, "--rank0", "127.0.0.1")
    monkeypatch.delenv("MLXCEL_RANK_KEY")
    assert "MLXCEL_RANK_KEY" in refusal(2, *two, "--rank0", "127.0.0.1:1")


def test_profile_captures_anew_on_every_rank(model):
    flags = ("--tensor-parallel", 2, "--prompt-tokens", 4, "-n", 3)
    totals = result("profile", model, *flags)["totals"]
    assert (totals["collectives"]["count"], totals["head"]["count"]) == (3, 1)


def test_a_bundle_holds_every_ranks_plan(model, tmp_path):
    compiler = Path(PROGRAM).with_name("mlxcel-compile")
    bundle = tmp_path / "two.mlxcel"
    command = [compiler, model, "--tensor-parallel", "2", "-o", bundle, "--json"]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert [rank["collectives"] for rank in report["targets"]["sm_89"]["ranks"]] == [3, 3]
    done = subprocess.run([PROGRAM, bundle, *ASKING], check=True, capture_output=True, text=True)
    assert "2 ranks of" in done.stderr and "using its checkpoint" not in done.stderr
