"""What a JSON schema costs a reply's speed, and how many graphs each token launches."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench import engines, reports

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["owner", "editor", "reader"]},
        "joined": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 12}, "maxItems": 3},
    },
    "required": ["name", "age", "role", "joined", "tags"],
}
# Neither can be finished, so that every reply has the same length, with any weights.
SCHEMAS = {
    "records": {"type": "array", "items": RECORD, "minItems": 1000},
    "strings": {"type": "array", "items": {"type": "string"}, "minItems": 1000},
}


def generate(arguments: argparse.Namespace, flags: list[object]) -> Any:
    request = ["-p", "List some people as JSON.", "-n", arguments.n, "--ignore-eos"]
    sampling = ["--temp", 1, "--seed", 1, "-c", 4096, "--device", arguments.device]
    sampling += ["--draft-kind", "none"]
    program = arguments.programs / "mlxcel-run"
    return engines.run_json(
        program, "-m", arguments.model, *request, *sampling, "--json", "--profile", *flags
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("-n", type=engines.positive, default=1024, help="new tokens")
    parser.add_argument("--rounds", type=engines.positive, default=5)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--limit", type=float, default=5, help="per cent (default %(default)s)")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        arms: dict[str, list[object]] = {"none": []}
        for name, schema in SCHEMAS.items():
            Path(folder, name).write_text(json.dumps(schema))
            arms[name] = ["--json-schema", Path(folder, name)]
        rounds = [
            {name: generate(arguments, flags) for name, flags in arms.items()}
            for _ in range(arguments.rounds)
        ]

    rows: list[reports.Row] = []
    costs = {}
    for name in arms:
        speeds = [each[name]["timings"]["decode_tok_s"] for each in rounds]
        free = [each["none"]["timings"]["decode_tok_s"] for each in rounds]
        costs[name] = 1 - statistics.median(a / b for a, b in zip(speeds, free, strict=True))
        last = rounds[-1][name]
        launches = last.get("cuda", {}).get("graph_launches", 0) / len(last["tokens"])
        rows.append(
            {
                "Schema": name,
                "Tokens a second": f"{statistics.median(speeds):.1f}",
                "Cost": f"{costs[name]:+.1%}",
                "Graph launches a token": f"{launches:.3f}",
                "Prompt and grammar, ms": f"{last['profile']['tokenize_ms']:.0f}",
            }
        )
    print(reports.markdown(rows), end="")
    if 100 * max(costs.values()) > arguments.limit:
        sys.exit(f"a schema costs more than {arguments.limit:g} %")


if __name__ == "__main__":
    main()
