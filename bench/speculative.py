"""Times plain decode against each drafter, interleaved, on several kinds of prompt.

With --replay it projects instead. The drafter and the model do all their work, but the drafts are
made right as often as a trained drafter's are said to be.
"""

import argparse
import shlex
import statistics
import sys
from pathlib import Path
from typing import Any

from bench import engines, reports

PASSAGE = (
    "The harbour ferry leaves the north pier at a quarter past seven and calls at three islands "
    "before it turns back. In winter the last call is often skipped, because the landing stage "
    "there faces the open sea. Passengers with bicycles board first and stand at the stern. The "
    "crew sells tickets on board, takes the post ashore and brings back crates of smoked fish. "
    "A return trip lasts about four hours, and the cabin has a stove, a kettle and a shelf of "
    "books that travellers have left behind."
)
CODE = (Path(__file__).parent / "edited_code.txt").read_text(encoding="utf-8")
PROMPTS = {
    "repeat": f"Repeat this text word for word:\n\n{PASSAGE}",
    "edit": f"Rename the function to report, and print all of the code again:\n\n{CODE}",
    "prose": "Write a short story about a lighthouse keeper who receives an unexpected letter.",
}


def compare(command: list[object], arms: dict[str, list[str]], rounds: int) -> list[reports.Row]:
    """Each round starts with another arm, so that drift and heat favour none."""
    names = list(arms)
    runs: dict[str, list[Any]] = {name: [] for name in names}
    for turn in range(rounds * len(names)):
        name = names[(turn + turn // len(names)) % len(names)]
        runs[name].append(engines.run_json(*command, *arms[name]))

    rows: list[reports.Row] = []
    for name, replies in runs.items():
        if any(reply["tokens"] != runs["plain"][0]["tokens"] for reply in replies):
            sys.exit(f"{name} changed the text")
        rates = [reply["timings"]["decode_tok_s"] for reply in replies]
        plain = [reply["timings"]["decode_tok_s"] for reply in runs["plain"]]
        gains = [rate / base for rate, base in zip(rates, plain, strict=True)]
        proposed = sum(reply["draft"]["proposed"] for reply in replies)
        accepted = sum(reply["draft"]["accepted"] for reply in replies)
        rows.append(
            {
                "drafter": name,
                "tokens": len(replies[0]["tokens"]),
                "tokens/s": round(statistics.median(rates), 1),
                "accepted": f"{accepted / proposed:.0%}" if proposed else "",
                "speed-up": round(statistics.median(gains), 2),
                "range": f"{min(gains):.2f} to {max(gains):.2f}",
            }
        )
    return rows


def acceptance_for(tokens: float, drafts: int) -> float:
    """The chance of each draft of a chain at which a round gives so many tokens."""
    if not 1 <= tokens <= drafts + 1:
        sys.exit(f"a round of {drafts} drafts gives 1 to {drafts + 1} tokens, not {tokens}")
    chances = [thousandths / 1000 for thousandths in range(1001)]
    return min(chances, key=lambda p: abs(sum(p**depth for depth in range(drafts + 1)) - tokens))


def replay(args: argparse.Namespace) -> list[reports.Row]:
    command = [args.programs / "mlxcel-run", "bench", "-m", args.model, "--json", "-n", args.n]
    command += ["--runs", args.rounds, *shlex.split(args.flags)]
    plain = engines.run_json(*command)["decode_tok_s"]
    rows: list[reports.Row] = []
    for flags in args.drafter or ["--draft-kind mtp"]:
        for tokens in args.replay:
            chance = acceptance_for(tokens, args.drafts)
            fixed = ["--draft-max", args.drafts, "--no-draft-adaptive"]
            run = engines.run_json(
                *command, *shlex.split(flags), *fixed, "--replay-acceptance", chance
            )
            rows.append(
                {
                    "drafter": flags,
                    "drafts": args.drafts,
                    "stated tokens a round": tokens,
                    "acceptance": chance,
                    "round, ms": round(run["round_ms"], 2),
                    "projected tokens/s": round(run["decode_tok_s"], 1),
                    "projected speed-up": round(run["decode_tok_s"] / plain, 2),
                }
            )
    return rows


def measure(args: argparse.Namespace) -> list[reports.Row]:
    arms = {"plain": ["--draft-kind", "none"]}
    arms |= {flags: shlex.split(flags) for flags in args.drafter or ["--prompt-lookup"]}
    command = [args.programs / "mlxcel-run", "generate", "-m", args.model, "--json", "--temp", 0]
    command += ["-n", args.n, *shlex.split(args.flags)]
    return [
        {"prompt": kind, **row}
        for kind, prompt in PROMPTS.items()
        for row in compare([*command, "-p", prompt], arms, args.rounds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument(
        "--drafter",
        action="append",
        metavar="FLAGS",
        help="as --drafter='--draft-kind mtp'; repeatable; default: prompt lookup, or that",
    )
    parser.add_argument("--flags", default="", help="more flags for every run")
    parser.add_argument("-n", type=int, default=200, help="the most new tokens")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--replay", type=float, nargs="+", metavar="T", help="project from so many tokens a round"
    )
    parser.add_argument("--drafts", type=int, default=7, help="of a round that is replayed")
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS)
    parser.add_argument("--csv", type=Path)
    args = parser.parse_args()

    rows = replay(args) if args.replay else measure(args)
    if args.replay:
        print("A projection from a stated acceptance, not a measurement of a drafter.\n")
    print(reports.markdown(rows), end="")
    if args.csv:
        reports.write_csv(args.csv, rows)


if __name__ == "__main__":
    main()
