"""Unpacks the bundles of 0.1.0, and runs them with an mlxcel-run that can reach no compiler."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

RELEASE = Path(__file__).parent / "0.1.0"
DEVICES = {"cpu": "cpu", "sm_90": "cuda"}
CONTEXT = 512
NEW_TOKENS = 24
PATIENCE = 600

# A prompt's `tokens`, with the `temperature` and the `seed` to continue it with.
Request = dict[str, Any]


def commas(tokens: list[int]) -> str:
    return ",".join(map(str, tokens))


def read_json(name: str) -> Any:
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


class Frozen:
    def __init__(self, program: Path, folder: Path) -> None:
        self.folder = folder
        shutil.unpack_archive(RELEASE / "bundles.tar.xz", folder)
        # A copy, because mlxcel-run looks for mlxcel-compile beside itself.
        (folder / "alone/bin").mkdir(parents=True)
        self.program = shutil.copy(program, folder / "alone/bin")
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("MLXCEL_")
        }
        self.environment |= {"PATH": str(folder / "alone/bin"), "CXX": "no-compiler"}
        self.environment["MLXCEL_CACHE_DIR"] = str(folder / "cache")

    def bundles(self, target: str) -> list[str]:
        return sorted(path.stem for path in (self.folder / target).iterdir())

    def command(self, command: str, target: str, bundle: str, *flags: object) -> list[str]:
        model = self.folder / target / f"{bundle}.mlxcel"
        common = ["-m", model, "--device", DEVICES[target], "-c", CONTEXT, "--threads", 2]
        return [str(word) for word in (self.program, command, *common, *flags)]

    def environment_for(self, target: str) -> dict[str, str]:
        """Experts on the CPU need the very instruction set that they were compiled for."""
        return self.environment | ({} if target == "cpu" else {"MLXCEL_CPU_ISA": "avx2"})

    def result(self, command: list[str], environment: dict[str, str]) -> Any:
        done = subprocess.run(
            [*command, "--json"], env=environment, capture_output=True, timeout=PATIENCE
        )
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)}\n{done.stderr.decode(errors='replace')}")
        return json.loads(done.stdout)

    def run(self, command: str, target: str, bundle: str, *flags: object) -> Any:
        words = self.command(command, target, bundle, *flags)
        return self.result(words, self.environment_for(target))

    def generate(self, target: str, bundle: str, request: Request, *flags: object) -> Any:
        return self.run("generate", target, bundle, *request_flags(request), *flags)

    def doctor(self) -> Any:
        return self.result([str(self.program), "doctor"], self.environment)


def request_flags(request: Request, count: int = NEW_TOKENS) -> list[str]:
    sampling = ["--temp", str(request["temperature"]), "--seed", str(request["seed"])]
    return ["--token-ids", commas(request["tokens"]), *sampling, "-n", str(count), "--ignore-eos"]


def model_of(bundle: str) -> str:
    """The name under which a bundle's requests are kept."""
    return bundle.removeprefix("cpu-")
