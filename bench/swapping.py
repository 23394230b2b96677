"""Has clients alternate between a server's models, and shows its memory after each round.

Other arguments go to `mlxcel-run serve`: the models, and a -c at which they do not fit together.
It fails if a request does, or if every round of the last third ends with more memory than every
round of the first: what the allocator keeps varies too much to compare two rounds.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import engines, reports


def fetch(url: str, body: object = None) -> str:
    with urllib.request.urlopen(url, json.dumps(body).encode() if body else None) as response:
        return str(response.read().decode())


def seconds_to_answer(url: str, model: str) -> float:
    sent = time.perf_counter()
    body = {"model": model, "prompt": "The sky is", "max_tokens": 8, "ignore_eos": True}
    fetch(f"{url}/v1/completions", body)
    return time.perf_counter() - sent


def loads(url: str) -> int:
    return sum(map(int, re.findall(r"model_loads_total\{.*\} (\d+)", fetch(f"{url}/metrics"))))


def measure(url: str, process: int, arguments: argparse.Namespace) -> None:
    models = [model["id"] for model in json.loads(fetch(f"{url}/v1/models"))["data"]]

    def slowest_of(client: int) -> float:
        turns = range(client, client + arguments.requests)
        return max(seconds_to_answer(url, models[turn % len(models)]) for turn in turns)

    rows: list[reports.Row] = []
    held = []
    for _ in range(arguments.rounds):
        before = loads(url)
        with ThreadPoolExecutor(arguments.clients) as pool:
            slowest = max(pool.map(slowest_of, range(arguments.clients)))
        count = loads(url) - before
        for model in reversed(models):  # So that each round ends with the same ones, just loaded.
            seconds_to_answer(url, model)
        status = Path(f"/proc/{process}/status").read_text()
        held.append(1024 * int(re.findall(r"VmRSS:\s*(\d+)", status)[0]))
        rows.append(
            {
                "Requests": str(arguments.clients * arguments.requests),
                "Loads": str(count),
                "Slowest, s": f"{slowest:.1f}",
                "Resident memory, MB": f"{held[-1] / 1e6:.1f}",
            }
        )
    print(reports.markdown(rows), end="")
    third = len(held) // 3
    if third and min(held[-third:]) > max(held[:third]):
        sys.exit("the server's memory grew")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--clients", type=engines.positive, default=8)
    parser.add_argument("--requests", type=engines.positive, default=10, help="a client, a round")
    parser.add_argument("--rounds", type=engines.positive, default=30)
    arguments, flags = parser.parse_known_args()

    command = [str(engines.PROGRAMS / "mlxcel-run"), "serve", "--port", "0", *flags]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as server:
        try:
            while not (url := re.search(r"listening on (\S+)\n", Path(log.name).read_text())):
                if server.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.1)
            measure(url[1], server.pid, arguments)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
