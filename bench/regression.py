"""Compares two builds, and fails where the new one is slower.

Give it a model of every family: a gain in one can hide a loss in another.
"""

import argparse
import sys
from pathlib import Path

from bench import engines, reports

COSTS = {"decode": "token_us", "prefill": "fixed_ms"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    engines.add_workload_arguments(parser, prompts="256,8192", rounds=5)
    parser.add_argument("--old", type=Path, required=True, help="the folder of its programs")
    parser.add_argument("--new", type=Path, default=engines.PROGRAMS, help="default: this build")
    parser.add_argument("--limit", type=float, default=1, help="per cent (default %(default)s)")
    arguments = parser.parse_args()

    old = engines.mlxcel(arguments.old, arguments.flags)
    arms = {"old": old, "new": engines.mlxcel(arguments.new, arguments.flags), "control": old}
    rows: list[reports.Row] = []
    losses = []
    for work in engines.workloads(arguments):
        timings = engines.interleave(arms, work, arguments.rounds)
        name = f"{work.model.name}, {work.prompt_tokens:,}"
        rows.append({"Model, prompt": name})
        for phase, cost in COSTS.items():
            change = engines.paired_ratio(timings["new"], timings["old"], cost) - 1
            noise = engines.paired_ratio(timings["control"], timings["old"], cost) - 1
            rows[-1] |= {f"Time of {phase}": f"{change:+.1%}", f"Control, {phase}": f"{noise:+.1%}"}
            if 100 * change > arguments.limit:
                losses.append(f"{phase} of {name}")
    print(reports.markdown(rows), end="")
    if losses:
        sys.exit(f"slower by more than {arguments.limit:g} %: {'; '.join(losses)}")


if __name__ == "__main__":
    main()
