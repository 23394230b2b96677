"""What is said when a GPU is there and cannot be used. The emulator stands in for the driver."""

import json
import re
import shutil
import subprocess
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


def test_a_driver_older_than_cuda_12_is_named(model, monkeypatch):
    monkeypatch.setenv("MLXCEL_EMULATOR_DRIVER", "11080")
    said = refusal(1, model, "-p", "x", "--device", "cuda")
    assert "supports CUDA 11, but 12 or later is needed" in said


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts copies of the emulator where the driver is looked for, and NVIDIA's wheels."""

    def copy(*files):
        for file in files:
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(EMULATOR, tmp_path / file)

    copy("driver/libcuda.so.1")
    monkeypatch.delenv("MLXCEL_CUDA_LIBRARY")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setenv("MLXCEL_NVIDIA_WHEELS", f"{tmp_path}/absent:{tmp_path}/nvidia")
    return copy


def libraries():
    findings = json.loads(run("doctor", "--json").stdout)["libraries"]
    return {each["name"]: each["detail"] for each in findings}


@pytest.mark.parametrize("release", [12, 13])
def test_the_wheels_of_the_drivers_release_are_taken(install, monkeypatch, release):
    wheels = {
        12: ["nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "nvidia/cublas/lib/libcublasLt.so.12"],
        13: ["nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cu13/lib/libcublasLt.so.13"],
    }
    install(*wheels[12], *wheels[13])
    monkeypatch.setenv("MLXCEL_EMULATOR_DRIVER", f"{release}000")
    found = libraries()
    assert wheels[release][0] in found["NVRTC"] and wheels[release][1] in found["cuBLASLt"]


def test_a_missing_cublas_is_told_before_the_compile(install, model, tmp_path, monkeypatch):
    install("nvidia/cu13/lib/libcublasLt.so.13")
    monkeypatch.setenv("MLXCEL_EMULATOR_DRIVER", "12080")
    if "not found" not in libraries()["cuBLASLt"]:
        pytest.skip("this machine has CUDA 12")
    for command in ["-p", "x"], ["serve", "--port", 0]:
        said = refusal(1, *command, model, "--device", "cuda")
        assert "libcublasLt.so.12 was not found" in said and "compiling" not in said
        assert "mlxcel[cuda12]" in said and "--device cpu" in said
    done = run(model, "-p", "x", "-n", 1)
    assert done.returncode == 0 and b"using the CPU" in done.stderr and b"cuda12" in done.stderr

    (tmp_path / "nvidia/cu13/lib/libcublasLt.so.12").write_text("cut short")
    assert "libcublasLt.so.12: file too short" in libraries()["cuBLASLt"]


def test_a_missing_nvrtc_names_the_cpu(install, model, tmp_path, monkeypatch):
    install("nvidia/cu13/lib/libcublasLt.so.13")
    monkeypatch.setenv("MLXCEL_EMULATOR_DRIVER", "13000")
    monkeypatch.setenv("MLXCEL_CACHE_DIR", str(tmp_path / "cache"))
    # The machine's own is hidden under an empty file, from this one command.
    own = re.findall(r"\((/.*)\)$", libraries()["NVRTC"])
    hide = 'for file in $0; do mount --bind /dev/null "$file" || exit; done; exec "$@"'
    hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, " ".join(own)]
    if subprocess.run([*hiding, "true"]).returncode:
        pytest.skip("this user may not have a mount namespace")
    done = subprocess.run([*hiding, PROGRAM, model, "-p", "x"], capture_output=True, text=True)
    assert done.returncode == 1 and "needs NVRTC" in done.stderr and "--device cpu" in done.stderr
