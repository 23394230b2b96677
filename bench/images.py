"""Races transformers on images. Needs torch, torchvision, Pillow and transformers."""

import argparse
import itertools
import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from bench import engines, reports

QUESTIONS = ["What is this?", "Describe it in detail."]
CLEAR_MARGIN = 0.5  # Between the top two logits. Below it rounding may decide.
TWIN = Path(__file__).resolve().parent.parent / "tests/images/twins/qwen3_5/hf"
# That of Qwen3.5-9B and larger.
FULL_TOWER = {
    "depth": 27,
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_heads": 16,
    "patch_size": 16,
    "num_position_embeddings": 2304,
    "out_hidden_size": 4096,
}


def load(name: object, dtype: torch.dtype) -> Any:
    return transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).eval()


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(arms: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The arms take turns, after a round that warms them."""
    times = [{name: arm() for name, arm in arms.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(each[name] for each in times) for name in arms}


def answer(arguments: argparse.Namespace) -> None:
    """Greedy tokens and the time to the first, on the CPU."""
    processor: Any = transformers.AutoProcessor.from_pretrained(arguments.model)
    exact, rounded = load(arguments.model, torch.float32), load(arguments.model, torch.bfloat16)
    ours = [arguments.programs / "mlxcel-run", "-m", arguments.model, "--device", "cpu"]
    ours += ["--temp", 0]

    def inputs_for(file: Path, question: str, reply: list[int]) -> Any:
        content = [{"type": "image", "image": Image.open(file)}, {"type": "text", "text": question}]
        inputs = processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        ids = torch.cat([inputs["input_ids"], torch.tensor([reply], dtype=torch.long)], 1)
        return {**inputs, "input_ids": ids, "attention_mask": torch.ones_like(ids)}

    rows: list[reports.Row] = []
    for file, question in itertools.product(arguments.images, QUESTIONS):
        got = engines.run_json(*ours, "--image", file, "-p", question, "-n", 64, "--json")
        reply = got["tokens"]
        best = exact(**inputs_for(file, question, reply[:-1])).logits[0, -len(reply) :].topk(2)
        is_clear = best.values[:, 0] - best.values[:, 1] >= CLEAR_MARGIN
        is_same = best.indices[:, 0] == torch.tensor(reply)
        agreed = f"{int((is_clear & is_same).sum())} of {int(is_clear.sum())}"
        rows.append({"Image": file.name, "Clear tokens that agree": agreed, "Reply": got["text"]})
    print(reports.markdown(rows))

    def first_token(model: Any) -> float:
        request: tuple[Path, str, list[int]] = (arguments.images[0], QUESTIONS[0], [])
        return seconds_of(lambda: model.generate(**inputs_for(*request), max_new_tokens=1))

    whole_run = [*ours, "--image", arguments.images[0], "-p", QUESTIONS[0], "-n", 1]
    arms: dict[str, Callable[[], float]] = {
        "mlxcel, with its start-up": lambda: engines.cost_of(*whole_run).seconds,
        "transformers, bf16, already loaded": lambda: first_token(rounded),
        "transformers, float32, already loaded": lambda: first_token(exact),
    }
    times = medians(arms, arguments.rounds).items()
    print(reports.markdown([{"": name, "First token, s": f"{time:.2f}"} for name, time in times]))


def write_full_tower(folder: Path) -> None:
    """With random weights, before a model of two layers."""
    config = json.loads((TWIN / "config.json").read_text())
    config["vision_config"] |= FULL_TOWER
    config["text_config"]["hidden_size"] = FULL_TOWER["out_hidden_size"]
    parsed = transformers.AutoConfig.for_model(**config)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForImageTextToText.from_config(parsed, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "chat_template.jinja"):
        shutil.copy(TWIN / name, folder)


def tower(arguments: argparse.Namespace) -> None:
    """A full-size Qwen3.5 tower over a screenshot, on a GPU."""
    with tempfile.TemporaryDirectory() as folder:
        write_full_tower(Path(folder))
        visual = load(folder, torch.bfloat16).model.visual.cuda()
        processor: Any = transformers.Qwen2VLImageProcessor(
            patch_size=16, size={"shortest_edge": 1 << 16, "longest_edge": 1 << 24}
        )
        resized = Image.effect_noise((1920, 1088), 64).convert("RGB")
        ready = processor(resized, return_tensors="pt").to("cuda")

        def encode(inputs: Any) -> None:
            visual(inputs["pixel_values"].bfloat16(), grid_thw=inputs["image_grid_thw"])
            torch.cuda.synchronize()

        def their_ms(prepare: Callable[[], Any]) -> float:
            return 1e3 * statistics.median(seconds_of(lambda: encode(prepare())) for _ in range(7))

        runs: list[Any] = []

        def our_ms() -> float:
            runs.append(engines.run_json(arguments.programs / "encode-image", folder, "cuda"))
            return float(runs[-1]["ms"])

        arms: dict[str, Callable[[], float]] = {
            "mlxcel, from pixels": our_ms,
            "mlxcel, its layers alone": lambda: sum(ms for _, ms in runs[-1]["kernel_ms"]),
            "transformers, from pixels": lambda: their_ms(
                lambda: processor(resized, return_tensors="pt").to("cuda")
            ),
            "transformers, from patches on the GPU": lambda: their_ms(lambda: ready),
        }
        times = medians(arms, arguments.rounds).items()
    print(reports.markdown([{runs[0]["device"]: name, "ms": f"{ms:.1f}"} for name, ms in times]))
    print(
        reports.markdown(
            [{"Kernel": name, "ms": f"{ms:.2f}"} for name, ms in runs[-1]["kernel_ms"]]
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=engines.PROGRAMS, metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3, help="default %(default)s")
    commands = parser.add_subparsers(required=True)
    answering = commands.add_parser("answer", help=answer.__doc__)
    answering.add_argument("model")
    answering.add_argument("images", type=Path, nargs="+")
    answering.set_defaults(run=answer)
    commands.add_parser("tower", help=tower.__doc__).set_defaults(run=tower)
    arguments = parser.parse_args()
    with torch.no_grad():
        arguments.run(arguments)


if __name__ == "__main__":
    main()
