"""Choosing the C++ compiler, and interrupting it."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from stuck import StuckCompiler
from tiny import PROGRAM, refusal, run

COMPILER = Path(PROGRAM).with_name("mlxcel-compile")


@pytest.fixture
def old_compiler(tmp_path):
    """What g++ 11 lacks is taken from a good one."""
    program = tmp_path / "bin/c++"
    program.parent.mkdir()
    real = shutil.which("c++") or shutil.which("clang++")
    program.write_text(f'#!/bin/sh\nexec {real} -D__builtin_shufflevector=unknown "$@"\n')
    program.chmod(0o755)
    return program


def test_an_old_compiler_is_passed_over(old_compiler, model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{old_compiler.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("MLXCEL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CXX", raising=False)
    assert run(model, "-p", "x", "-n", 1).returncode == 0
    found = {each["name"]: each for each in json.loads(run("doctor", "--json").stdout)["libraries"]}
    assert found["C++ compiler"]["found"] and found["C++ compiler"]["detail"] != str(old_compiler)


def test_without_a_good_compiler_the_command_that_installs_one_is_named(
    old_compiler, model, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLXCEL_CACHE_DIR", str(tmp_path / "cache"))
    for compiler, fault in (old_compiler, "is too old"), ("absent++", "is not installed"):
        monkeypatch.setenv("CXX", str(compiler))
        said = refusal(1, model, "-p", "x").splitlines()[-1]
        assert f"{compiler} {fault}" in said and "This installs one: sudo " in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", [[PROGRAM, "-p", "x"], [COMPILER, "-o", "bundle"]])
def test_an_interrupted_compile_leaves_no_file_and_no_process(model, tmp_path, command, number):
    compiler = StuckCompiler(tmp_path)
    with subprocess.Popen(
        [*command, model],
        cwd=tmp_path,
        env=os.environ | compiler.variables,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        compiler.wait_until_running()
        process.send_signal(number)
        assert b"error" not in process.communicate(timeout=120)[1]
    assert (process.returncode, compiler.leftovers()) == (-number, [])
