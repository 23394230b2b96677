#!/usr/bin/env python3
"""Cuts and changes the headers of small checkpoints, and runs mlxcel-run on each result.

Every run must end with status 0 or 1, within 10 s and 2 GB. A folder's config.json counts as a
header, as does that of its first safetensors file. Inputs that fail are kept.
"""

import argparse
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

MAX_SECONDS = 10
MAX_BYTES = 2_000_000_000


def header_length(path: Path, data: bytes) -> int:
    if path.suffix == ".safetensors":
        return 8 + int(struct.unpack_from("<Q", data)[0])
    if path.suffix == ".gguf":  # The last tensor's name, and the fields that follow it.
        return data.rindex(b".weight") + 64
    return len(data)


def mutate(data: bytes, length: int, draw: random.Random) -> bytes:
    if draw.random() < 0.2:
        return data[: draw.randrange(draw.choice([length, len(data)]))]
    changed = bytearray(data)
    if not data.startswith(b"GGUF") and draw.random() < 0.5:
        # The JSON stays valid, so that the change reaches the model.
        digits = [at for at in range(length) if data[at] in b"0123456789"]
        changed[draw.choice(digits)] = draw.choice(b"00123456789")
        return bytes(changed)
    for _ in range(draw.randint(1, 3)):
        # A GGUF's vocabulary is most of its header. The sizes and offsets lie at the two ends.
        near = draw.randrange(min(length, 1500))
        at = draw.choice([near, length - 1 - near, draw.randrange(length)])
        changed[at] = draw.choice([0, 127, 255, draw.choice(b"0123456789"), draw.randrange(256)])
    return bytes(changed)


def run(program: Path, model: Path) -> str:
    """Gives "ran", "refused", or what went wrong."""
    # The limit is on processor time, so that a busy machine does not fail the test.
    command = ["timeout", "-s", "KILL", "120", str(program), "-m", str(model), "--device", "cpu"]
    command += ["-p", "Hello", "-n", "2", "-c", "256", "--threads", "1"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr
    message = process.stderr.read().decode(errors="replace")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    if process.returncode not in (0, 1) or "signal" in message:
        return f"status {process.returncode}: {message[-300:]}"
    if seconds > MAX_SECONDS or peak > MAX_BYTES:
        return f"{seconds:.1f} s and {peak} bytes"
    return "refused" if process.returncode else "ran"


def check(program: Path, checkpoint: Path, count: int, draw: random.Random) -> bool:
    scratch = Path(tempfile.mkdtemp(prefix="mlxcel-mutants-"))
    model = scratch / checkpoint.name
    if checkpoint.is_dir():
        shutil.copytree(checkpoint, model)
        files = [model / "config.json", min(model.glob("*.safetensors"))]
    else:
        files = [Path(shutil.copyfile(checkpoint, model))]
    run(program, model)  # Compiles the kernels that most mutants share.
    if (outcome := run(program, model)) != "ran":
        sys.exit(f"{checkpoint} does not run as it is: {outcome}")

    outcomes: Counter[str] = Counter()
    for trial in range(count):
        file = files[trial % len(files)]
        data = file.read_bytes()
        file.write_bytes(mutate(data, header_length(file, data), draw))
        if (outcome := run(program, model)) not in ("ran", "refused"):
            print(f"{shutil.copyfile(file, scratch / f'{trial}-{file.name}')}: {outcome}")
            outcome = "failed"
        outcomes[outcome] += 1
        file.write_bytes(data)
    print(f"{checkpoint}: {dict(outcomes)}")
    if not outcomes["failed"]:
        shutil.rmtree(scratch)
    return not outcomes["failed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", type=Path, nargs="+")
    parser.add_argument("--program", type=Path, default=Path("build/bin/mlxcel-run"))
    parser.add_argument("--count", type=int, default=500, help="mutants of each checkpoint")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw = random.Random(options.seed)
    passed = [check(options.program, path, options.count, draw) for path in options.checkpoints]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
