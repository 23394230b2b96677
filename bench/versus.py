"""Races mlxcel against llama-bench on the same GGUF files, and writes a table, a chart and CSV.

The control arm is mlxcel again: its difference from itself is the noise of the measurement.
"""

import argparse
import dataclasses
import shlex
import statistics
import sys
from pathlib import Path

from bench import batches, engines, reports
from bench.engines import Timing, Workload

US, PEER, CONTROL = "mlxcel", "llama.cpp", "control"

Results = dict[Workload, dict[str, list[Timing]]]


def typical(timings: list[Timing], cost: str) -> float:
    return float(statistics.median(getattr(timing, cost) for timing in timings))


def label(work: Workload) -> str:
    return f"{work.model.name.removesuffix('.gguf')}, {work.prompt_tokens:,}"


def samples(results: Results) -> list[reports.Row]:
    return [
        {
            "model": work.model.name,
            "prompt_tokens": work.prompt_tokens,
            "generated_tokens": work.new_tokens,
            "arm": arm,
            "round": number,
            "fixed_ms": round(timing.fixed_ms, 3),
            "token_us": round(timing.token_us, 2),
            "prefill_tok_s": round(1e3 * work.prompt_tokens / timing.fixed_ms, 1),
            "decode_tok_s": round(1e6 / timing.token_us, 1),
            "bandwidth_share": timing.bandwidth_share and round(timing.bandwidth_share, 4),
            "hardware": timing.device,
            "version": timing.version,
        }
        for work, arms in results.items()
        for arm, timings in arms.items()
        for number, timing in enumerate(timings)
    ]


def summary(work: Workload, arms: dict[str, list[Timing]]) -> reports.Row:
    us, peer = arms[US], arms[PEER]
    return {
        "Model, prompt": label(work),
        "Decode, tok/s": f"{1e6 / typical(us, 'token_us'):,.1f}",
        PEER: f"{1e6 / typical(peer, 'token_us'):,.1f}",
        "Times": f"{engines.paired_ratio(peer, us, 'token_us'):.2f}",
        "Control": f"{engines.paired_ratio(arms[CONTROL], us, 'token_us') - 1:+.1%}",
        "Of bandwidth": f"{typical(us, 'bandwidth_share'):.0%}",
        "A token, us": f"{typical(us, 'token_us'):,.0f}",
        "Fixed cost, ms": f"{typical(us, 'fixed_ms'):,.1f}",
        f"{PEER}'s": f"{typical(peer, 'fixed_ms'):,.1f}",
        "Prefill, times": f"{engines.paired_ratio(peer, us, 'fixed_ms'):.2f}",
    }


def write(folder: Path, results: Results) -> str:
    first = next(iter(results.values()))
    us, peer = first[US][0], first[PEER][0]
    table = (
        f"{us.device}: {US} {us.version} and {PEER} {peer.version}.\n\n"
        + reports.markdown([summary(work, arms) for work, arms in results.items()])
        + f"\n    python3 -m bench.versus {shlex.join(sys.argv[1:])}\n"
    )
    rates = {
        label(work): [1e6 / typical(arms[arm], "token_us") for arm in (US, PEER)]
        for work, arms in results.items()
    }
    chart = reports.bar_chart(f"Decode, tokens a second, on {us.device}", [US, PEER], rates)
    (folder / "versus.md").write_text(table, encoding="utf-8")
    (folder / "versus.svg").write_text(chart, encoding="utf-8")
    reports.write_csv(folder / "versus.csv", samples(results))
    return table


def arms_of(arguments: argparse.Namespace) -> dict[str, engines.Arm]:
    ours = engines.mlxcel(arguments.programs, arguments.flags)
    if arguments.recorded:
        peer = engines.recorded(arguments.recorded)
    elif arguments.batch:
        program = arguments.llama_bench.with_name("llama-batched-bench")
        peer = engines.llama_batched_bench(program, arguments.peer_flags)
    else:
        peer = engines.llama_bench(arguments.llama_bench, arguments.peer_flags)
    if not arguments.batch:
        return {US: ours, PEER: peer, CONTROL: ours}
    vllm = {"vLLM": engines.recorded(arguments.vllm)} if arguments.vllm else {}
    return {US: ours, **vllm, PEER: peer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    engines.add_workload_arguments(parser, prompts="512", rounds=3)
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    parser.add_argument("--llama-bench", type=Path, default="llama-bench", metavar="PROGRAM")
    parser.add_argument("--peer-flags", type=shlex.split, default="-ngl 99 -fa on")
    parser.add_argument("--recorded", type=Path, metavar="CSV", help="in place of llama-bench")
    parser.add_argument("--batch", type=engines.lengths, help="sequences at once, such as 1,8,64")
    parser.add_argument(
        "--vllm", type=Path, metavar="CSV", help="its recorded figures, for --batch"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()

    arms = arms_of(arguments)
    arguments.output.mkdir(parents=True, exist_ok=True)
    results: Results = {}
    for alone in engines.workloads(arguments):
        for batch in arguments.batch or [1]:
            work = dataclasses.replace(alone, batch=batch)
            results[work] = engines.interleave(arms, work, arguments.rounds)
            # A run that is cut short keeps what it has.
            table = (batches.write if arguments.batch else write)(arguments.output, results)
    print(table, end="")


if __name__ == "__main__":
    main()
