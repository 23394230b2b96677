"""Compares checkpoints on a GPU with their twins: the same models, in another format.

Fails where one gets less of the bandwidth than its twin, or takes much more memory than its files
and its state. Memory is all that the GPU has in use beyond what it had before, so run nothing else
on it.
"""

import argparse
import sys
from pathlib import Path

from bench import engines, gpu_memory, reports

LEAST_SHARE, MOST_MEMORY = 0.95, 1.15
CONTEXT = 1280  # The reply fills it, so the KV cache has a known size.


def file_bytes(model: Path) -> int:
    files = model.glob("*.safetensors") if model.is_dir() else [model]
    return sum(file.stat().st_size for file in files)


def cache_bytes(model: Path, compiler: Path) -> int:
    """What a full context takes beyond the shortest."""

    def planned(context: int) -> int:
        report = engines.run_json(compiler, model, "--check", "--json", "-c", context)
        (target,) = report["targets"].values()
        return int(target["device_bytes"])

    return planned(CONTEXT) - planned(1)


def peak_gpu_bytes(model: Path, program: Path) -> int:
    """Of a reply to a long prompt. `bench` would add the buffer in which it measures bandwidth."""
    request = ["-p", "word " * 500, "-c", CONTEXT, "--ignore-eos", "--draft-kind", "none", "--json"]
    return gpu_memory.peak_of(program, "-m", model, "--device", "cuda", *request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--pair", type=Path, nargs=2, action="append", required=True, metavar=("MODEL", "TWIN")
    )
    parser.add_argument("--batch", type=engines.lengths, default="1,8", help="default %(default)s")
    parser.add_argument("--runs", type=engines.positive, default=3, help="timed runs a process")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()

    measure = engines.mlxcel(arguments.programs, ["--device", "cuda"])
    rows: list[reports.Row] = []
    misses = []
    for model, twin in arguments.pair:
        rows.append({"Model": model.name})
        for batch in arguments.batch:
            own, twins = (
                measure(engines.Workload(each, 512, 128, arguments.runs, batch))
                for each in (model, twin)
            )
            assert own.bandwidth_share and twins.bandwidth_share
            share = own.bandwidth_share / twins.bandwidth_share
            rows[-1] |= {
                f"Batch {batch}, tok/s": f"{1e6 / own.token_us:,.0f}",
                f"Twin's at {batch}": f"{1e6 / twins.token_us:,.0f}",
                f"Of bandwidth at {batch}": f"{own.bandwidth_share:.0%}",
                f"Over the twin's share at {batch}": f"{share:.3f}",
            }
            if share < LEAST_SHARE:
                misses.append(f"speed of {model.name} in a batch of {batch}")
        peak = peak_gpu_bytes(model, arguments.programs / "mlxcel-run")
        cache = cache_bytes(model, arguments.programs / "mlxcel-compile")
        memory = (peak - cache) / file_bytes(model)
        rows[-1] |= {
            "Peak memory, GB": f"{peak / 1e9:.2f}",
            "KV cache, GB": f"{cache / 1e9:.2f}",
            "The rest, over its files": f"{memory:.3f}",
        }
        if memory > MOST_MEMORY:
            misses.append(f"memory of {model.name}")
    print(reports.markdown(rows), end="")
    if misses:
        sys.exit(f"beyond the limit: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
