"""Installs conda-forge's micromamba in the folder that is given, with no conda to begin from."""

import asyncio
import sys

import rattler


async def fetch(prefix: str) -> None:
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine)
    await rattler.install(packages, prefix, cache_dir=f"{prefix}/downloads", show_progress=False)


asyncio.run(fetch(sys.argv[1]))
