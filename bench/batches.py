"""What `versus --batch` writes: each engine's tokens a second in all, at each batch size."""

import shlex
import statistics
import sys
from pathlib import Path

from bench import reports
from bench.engines import Timing, Workload


def write(folder: Path, results: dict[Workload, dict[str, list[Timing]]]) -> str:
    rates: dict[str, dict[str, float]] = {}
    samples: list[reports.Row] = []
    for work, arms in results.items():
        model = work.model.name.removesuffix(".gguf")
        rates[f"{model}, {work.batch} x {work.prompt_tokens:,}"] = {
            arm: 1e6 / statistics.median(timing.token_us for timing in timings)
            for arm, timings in arms.items()
        }
        samples += [
            {
                "model": work.model.name,
                "prompt_tokens": work.prompt_tokens,
                "batch": work.batch,
                "arm": arm,
                "round": number,
                "decode_tok_s": round(1e6 / timing.token_us, 1),
                "hardware": timing.device,
                "version": timing.version,
            }
            for arm, timings in arms.items()
            for number, timing in enumerate(timings)
        ]

    rows: list[reports.Row] = [
        {"Model, sequences x prompt": label, **{arm: f"{rate:,.0f}" for arm, rate in own.items()}}
        for label, own in rates.items()
    ]
    title = f"Tokens a second in all, on {samples[0]['hardware']}"
    command = f"python3 -m bench.versus {shlex.join(sys.argv[1:])}"
    table = f"{title}.\n\n{reports.markdown(rows)}\n    {command}\n"
    bars = {label: list(own.values()) for label, own in rates.items()}
    chart = reports.bar_chart(title, list(next(iter(rates.values()))), bars)
    (folder / "batches.md").write_text(table, encoding="utf-8")
    (folder / "batches.svg").write_text(chart, encoding="utf-8")
    reports.write_csv(folder / "batches.csv", samples)
    return table
