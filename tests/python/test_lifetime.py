"""Threads, Ctrl-C, forks and the end of the interpreter."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import mlxcel
import pytest

from tests.cli.stuck import StuckCompiler

ENDLESS = {"threads": 1, "parallel": 1, "context": 1_000_000}
PATIENCE = 120  # Seconds. It only turns a hang into a failure.


def python(script, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", "import mlxcel, os, sys\n" + script, *arguments],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_threads_share_a_model(model):
    def ask(seed):
        return model.chat(f"{seed}", temperature=1, seed=seed, max_tokens=20).tokens

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(24))) == list(map(ask, range(24)))


def test_python_runs_during_a_reply_and_closing_ends_it(folder):
    model = mlxcel.Model(folder, **ENDLESS)
    stream = model.stream_generate("x", ignore_eos=True)
    next(stream)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(model.generate, "y", ignore_eos=True)
        assert model.tokenize("a", add_special_tokens=False) == [97]
        model.close()
        with pytest.raises(mlxcel.Error, match="closed"):
            waiting.result(PATIENCE)
    for use in lambda: list(stream), lambda: model.tokenize("a"):
        with pytest.raises(mlxcel.Error, match="closed"):
            use()


def test_leaving_a_stream_frees_its_place(folder):
    with mlxcel.Model(folder, **ENDLESS) as model:
        for _ in model.stream_generate("x", ignore_eos=True):
            break
        assert len(model.generate("y", max_tokens=2, ignore_eos=True).tokens) == 2


def test_ctrl_c_stops_a_reply_and_keeps_the_model(folder):
    with mlxcel.Model(folder, **ENDLESS) as model:
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            model.generate("x", ignore_eos=True)
        signal.signal(signal.SIGINT, previous)
        assert len(model.generate("y", max_tokens=2, ignore_eos=True).tokens) == 2


LOAD = "try: mlxcel.Model(sys.argv[1])\nexcept KeyboardInterrupt: print('stopped')"


def test_ctrl_c_stops_a_compile_and_leaves_nothing(folder, tmp_path):
    compiler = StuckCompiler(tmp_path)
    with python(LOAD, folder, **compiler.variables) as process:
        compiler.wait_until_running()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[0] == "stopped\n"
    assert compiler.leftovers() == []


def test_ctrl_c_stops_a_download_that_has_stalled(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(PATIENCE)
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}"}
        variables |= {"HF_HOME": str(tmp_path), "HF_HUB_DOWNLOAD_TIMEOUT": "9999"}
        with python(LOAD, "some/model", **variables) as process, hub.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE)[0] == "stopped\n"


def test_a_fork_is_told_and_exit_ends_a_stream(folder):
    script = f"""model = mlxcel.Model(sys.argv[1], **{ENDLESS})
stream = model.stream_generate("x", ignore_eos=True)
next(stream)
if os.fork():
    sys.exit(os.wait()[1])
try: model.tokenize("a")
except mlxcel.Error as error: print(error)"""
    with python(script, folder) as process:
        assert "does not survive a fork" in process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0


def test_nvidias_wheels_are_announced(tmp_path):
    (tmp_path / "nvidia").mkdir()
    path = f"{tmp_path}:{os.environ['PYTHONPATH']}"
    with python("print(os.environ['MLXCEL_NVIDIA_WHEELS'])", PYTHONPATH=path) as process:
        assert process.communicate()[0].strip().split(":")[0] == str(tmp_path / "nvidia")
