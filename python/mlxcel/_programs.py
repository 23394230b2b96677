"""The commands that the wheel installs. Each becomes the real program."""

import os
import sys
from typing import NoReturn

from ._native import HOME


def become(name: str) -> NoReturn:
    os.execv(HOME / "bin" / name, [name, *sys.argv[1:]])


def run() -> NoReturn:
    become("mlxcel-run")


def compile() -> NoReturn:
    become("mlxcel-compile")
