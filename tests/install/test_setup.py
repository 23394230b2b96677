"""tools/setup and the search for CUDA's headers, on made-up systems."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
CMAKE = os.environ["CMAKE"]
LOGS = 'echo "$(basename "$0") $*" >>"$HOME/log"'


class Sandbox(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, text):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file


class Ubuntu(Sandbox):
    """A user who is not root, on a system with no conda and with an apt that lacks MLIR."""

    def setUp(self):
        super().setUp()
        self.program("id", "echo 1000")
        self.program("sudo", f"{LOGS}; exit 1")
        self.program("apt-get", 'case "$*" in indextargets) echo lists ;; *mlir*) exit 100 ;; esac')
        self.program("cmake", LOGS)
        tools = "bash basename cat cmp cp dirname env grep head mkdir rm"
        for tool in tools.split():
            (self.home / "bin" / tool).symlink_to(shutil.which(tool))

    def program(self, name, script, folder="bin"):
        self.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def configure(self, **variables):
        done = subprocess.run(
            [ROOT / "tools/setup/configure", self.home / "build"],
            env={"PATH": str(self.home / "bin"), "HOME": str(self.home), **variables},
            capture_output=True,
            text=True,
        )
        log = self.home / "log"
        return done, log.read_text() if log.exists() else ""

    def test_micromamba_is_fetched_and_no_password_is_asked_for(self):
        self.program("python3", '[ "$1" = -c ] || cp -r "$HOME/venv" "$3"')
        self.program("pip", LOGS, "venv/bin")
        self.program("python", 'mkdir -p "$2" && cp -r "$HOME/fetched/bin" "$2"', "venv/bin")
        self.program("micromamba", f'{LOGS}; mkdir -p "$4"', "fetched/bin")
        done, log = self.configure()
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([x.split()[0] for x in log.splitlines()], ["pip", "micromamba", "cmake"])
        self.assertIn(f"{self.home}/.local/share/mlxcel/toolchain/bin/clang++", log)

    def test_without_venv_the_one_command_is_named(self):
        self.program("python3", "exit 1")
        done, log = self.configure(MLXCEL_KEEP_SYSTEM="1")
        self.assertEqual((done.returncode, log), (1, ""))
        self.assertTrue(done.stderr.endswith("\n  sudo apt-get install python3-venv\n"))
        self.assertRegex(self.configure()[1], r"sudo .* install .* python3-venv\n")


class CudaHeaders(Sandbox):
    def folders_for(self, version, *others):
        """What a target is told to include, with that toolkit."""
        self.write("usr/include/cuda.h", f"#define CUDA_VERSION {version}\n")
        for name in ["nvrtc.h", "cublasLt.h", "cupti_activity.h", "crt/host_defines.h", *others]:
            self.write(f"usr/include/{name}", "")
        self.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.25)\nproject(trial NONE)\nset(MLXCEL_CUDA ON)\n"
            f'include("{ROOT}/tools/cmake/CudaHeaders.cmake")\n'
            'file(WRITE folders "${MLXCEL_CUDA_HEADERS}")\n',
        )
        self.said = subprocess.run(
            [CMAKE, "-S", self.home, "-B", self.home / "build"],
            env=os.environ | {"CUDA_HOME": str(self.home / "usr")},
            check=True,
            capture_output=True,
            text=True,
        ).stderr
        return {Path(name) for name in (self.home / "folders").read_text().split(";") if name}

    def test_a_toolkit_among_the_systems_headers_is_shown_without_them(self):
        (folder,) = self.folders_for(12000, "stdio.h", "driver_types.h")
        self.assertTrue((folder / "crt/host_defines.h").exists())
        self.assertTrue((folder / "driver_types.h").exists())
        self.assertFalse((folder / "stdio.h").exists())

    def test_a_toolkit_of_its_own_is_taken_as_it_is(self):
        self.assertEqual(self.folders_for(13000), {self.home / "usr/include"})

    def test_cuda_11_gives_a_build_for_the_cpu(self):
        self.assertEqual(self.folders_for(11050), set())
        self.assertIn("older than CUDA 12", self.said)


if __name__ == "__main__":
    unittest.main()
