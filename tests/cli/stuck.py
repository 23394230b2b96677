"""A C++ compiler that never finishes, for interrupting a compile at a known place."""

import time
from pathlib import Path

# As g++ does, it leaves the work to a program that it starts.
SCRIPT = """#!/bin/sh
case "$*" in *-fsyntax-only*) exit 0 ;; esac
sleep 600 &
echo $$ $! >>"$(dirname "$0")/started"
wait
"""


def is_running(process: str) -> bool:
    try:
        return bool(Path("/proc", process, "cmdline").read_bytes())  # A zombie's is empty.
    except OSError:
        return False


class StuckCompiler:
    def __init__(self, folder: Path) -> None:
        self.started, self.temporary = folder / "started", folder / "tmp"
        self.temporary.mkdir()
        self.started.touch()
        program = folder / "c++"
        program.write_text(SCRIPT)
        program.chmod(0o755)
        self.variables = {
            "CXX": str(program),
            "TMPDIR": str(self.temporary),
            "MLXCEL_CACHE_DIR": str(folder / "cache"),
        }

    def wait_until_running(self) -> None:
        for _ in range(6000):
            if self.started.read_text():
                assert self.leftovers()
                return
            time.sleep(0.02)
        raise TimeoutError("the compiler never started")

    def leftovers(self) -> list[object]:
        return [*self.temporary.iterdir(), *filter(is_running, self.started.read_text().split())]
