"""scikit-build-core's backend, with auditwheel to copy in the libraries that the programs link.

auditwheel renames them too, so that ours and Python's own OpenSSL can share a process.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def auditwheel() -> list[str]:
    route = Path(os.environ.get("MLXCEL_BUILD", "build"), "route").read_text().strip()
    if route == "conda":
        return [sys.executable, str(Path(__file__).with_name("auditwheel_for_conda.py"))]
    return [sys.executable, "-m", "auditwheel"]


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        linked = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        repaired = Path(scratch, "repaired")
        subprocess.run([*auditwheel(), "repair", "--wheel-dir", repaired, linked], check=True)
        (wheel,) = repaired.iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        shutil.move(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
