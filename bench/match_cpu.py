"""Checks other GPUs' schedules on this one, with a few random layers of full-size models.

Each FOLDER lists a model's tensors, as for `random_model`. The logits of steps of 1 to 16 rows
must be near the CPU's, and have the same bits.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import engines

HEADING = """\
| Model | Schedule | Error, 1 row | 2 | 4 | 8 | 16 | Same bits | Result |
|---|---|---:|---:|---:|---:|---:|---|---|"""


def check(folder: Path, arguments: argparse.Namespace) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as scratch:
        suffix = ".gguf" if (folder / "gguf.json").exists() else ""
        model = Path(scratch, folder.resolve().name + suffix)
        make = [sys.executable, "-B", "-m", "bench.random_model", folder, model]
        compare = [arguments.programs / "match-cpu", model, *arguments.schedules.split(",")]
        for command in [*make, "--layers", arguments.layers], compare:
            done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            if done.returncode != 0:
                break
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--layers", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--schedules", default="sm_89,sm_121", help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=4, help="models at once (default %(default)s)")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()

    print(HEADING)
    failures = []
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda folder: check(folder, arguments), arguments.folders)
        for folder, done in zip(arguments.folders, results, strict=True):
            print(done.stdout, end="", flush=True)
            if done.returncode != 0:
                failures.append(f"{folder} failed with status {done.returncode}:\n{done.stderr}")
    if failures:
        sys.exit("".join(failures))


if __name__ == "__main__":
    main()
