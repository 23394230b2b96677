"""Streams completions from a running server to many clients at once, and times them.

Each client has a prompt of its own, of random token ids, and all begin together.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import engines, reports

# Ordinary tokens in every vocabulary.
FIRST_ID, LAST_ID = 100, 250


@dataclass(frozen=True)
class Reply:
    sent: float
    arrivals: list[float]  # Of its events. One may hold several tokens, which make a character.
    tokens: int


def stream(arguments: argparse.Namespace, client: int) -> Reply:
    ids = random.Random(client).choices(range(FIRST_ID, LAST_ID), k=arguments.prompt_tokens)
    body = {"prompt": ids, "max_tokens": arguments.n, "temperature": 0, "ignore_eos": True}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {arguments.api_key}"}
    request = urllib.request.Request(
        f"{arguments.url}/v1/completions", json.dumps(body).encode(), headers
    )
    sent = time.perf_counter()
    with urllib.request.urlopen(request) as response:
        # Parsed afterwards, so that the clients keep up.
        lines = [(time.perf_counter(), line) for line in response if line.startswith(b"data: {")]
    events = [(at, json.loads(line.removeprefix(b"data: "))) for at, line in lines]
    if "error" in events[-1][1]:
        sys.exit(f"a reply failed: {events[-1][1]['error']}")
    arrivals = [at for at, event in events if event["choices"]]
    return Reply(sent, arrivals, events[-1][1]["usage"]["completion_tokens"])


def spread(name: str, seconds: list[float]) -> list[reports.Row]:
    ordered = sorted(seconds)
    figures = {"median": statistics.median(ordered), "99th": ordered[len(ordered) * 99 // 100]}
    return [
        {"Measure": f"{name}, {rank}, ms", "Value": f"{1e3 * value:,.1f}"}
        for rank, value in figures.items()
    ]


def steady_rate(replies: list[Reply]) -> float | None:
    """From the last first token to the first last one, if all were ever decoding together."""
    begin = max(reply.arrivals[0] for reply in replies)
    end = min(reply.arrivals[-1] for reply in replies)
    shares = (
        reply.tokens * sum(begin < at <= end for at in reply.arrivals) / len(reply.arrivals)
        for reply in replies
    )
    return sum(shares) / (end - begin) if end > begin else None


def summary(replies: list[Reply]) -> list[reports.Row]:
    seconds = max(reply.arrivals[-1] for reply in replies) - min(reply.sent for reply in replies)
    overall, steady = sum(reply.tokens for reply in replies) / seconds, steady_rate(replies)
    gaps = [b - a for reply in replies for a, b in itertools.pairwise(reply.arrivals)]
    return [
        {"Measure": "Tokens a second, overall", "Value": f"{overall:,.0f}"},
        {"Measure": "While all are decoding", "Value": f"{steady:,.0f}" if steady else "never"},
        *spread("To the first token", [reply.arrivals[0] - reply.sent for reply in replies]),
        *spread("Between tokens", gaps or [0]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", metavar="URL", help="such as http://127.0.0.1:8080")
    parser.add_argument("--clients", type=engines.positive, default=64)
    parser.add_argument("--prompt-tokens", type=engines.positive, default=512)
    parser.add_argument("-n", type=engines.positive, default=256, help="new tokens a client")
    parser.add_argument("--api-key", default="none")
    arguments = parser.parse_args()

    try:
        with ThreadPoolExecutor(arguments.clients) as pool:
            replies = list(pool.map(lambda i: stream(arguments, i), range(arguments.clients)))
    except urllib.error.HTTPError as error:
        sys.exit(f"{arguments.url} answered {error.code}: {error.read().decode()}")
    except (OSError, ValueError) as error:
        sys.exit(f"cannot reach {arguments.url}: {error}")
    print(reports.markdown(summary(replies)), end="")


if __name__ == "__main__":
    main()
