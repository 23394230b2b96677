"""Compares mlxcel with transformers in float32. Needs numpy, torch and transformers."""

import argparse
import math
import shlex
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from bench import engines, reports

CLEAR_MARGIN = 0.25  # Between the top two logits. Below it rounding may decide.
PERPLEXITY_LIMIT = 0.005
QUESTIONS = ["Why is the sky blue?", "Write a Python function that reverses a list."]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

LLAMA_1B: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": True,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 32.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}


def ask(arguments: argparse.Namespace, command: str, ids: list[int], *flags: object) -> Any:
    given = ["-m", arguments.model, "--token-ids", ",".join(map(str, ids)), "-c", len(ids) + 256]
    program = arguments.programs / "mlxcel-run"
    return engines.run_json(program, command, *given, "--json", *flags, *arguments.flags)


def load(name: str, dtype: Any) -> Any:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model.to(DEVICE).eval()


def logits_of(model: Any, ids: list[int]) -> Any:
    with torch.no_grad():
        return model(torch.tensor([ids], device=DEVICE)).logits[0].float()


def check_trained(arguments: argparse.Namespace) -> bool:
    """Greedy tokens and perplexity of a published model."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = load(arguments.model, torch.float32)
    clear = wrong = 0
    for question in QUESTIONS:
        chat = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        prompt = tokenizer.encode(text, add_special_tokens=False)
        reply = ask(arguments, "generate", prompt, "-n", 100, "--temp", 0)["tokens"]
        best = logits_of(model, prompt + reply)[len(prompt) - 1 : -1].cpu().topk(2)
        is_clear = best.values[:, 0] - best.values[:, 1] >= CLEAR_MARGIN
        clear += int(is_clear.sum())
        wrong += int((is_clear & (best.indices[:, 0] != torch.tensor(reply))).sum())
    print(f"{wrong} of {clear} greedy tokens differ where the margin is at least {CLEAR_MARGIN}\n")

    ids = tokenizer.encode(arguments.text.read_text(encoding="utf-8"))[: arguments.tokens]
    following = torch.tensor(ids[1:], device=DEVICE)
    expected = math.exp(torch.nn.functional.cross_entropy(logits_of(model, ids)[:-1], following))
    runs: dict[str, list[object]] = {"prefill": [], "decode": ["--decode-after", 1]}
    runs |= {f"--quantize {mode}": ["--quantize", mode] for mode in arguments.quantize}
    runs |= {f"--kv-cache {mode}": ["--kv-cache", mode] for mode in arguments.kv_cache}
    found = {
        name: ask(arguments, "score", ids, *flags)["perplexity"] for name, flags in runs.items()
    }
    rows: list[reports.Row] = [
        {
            f"{len(ids):,} tokens": name,
            "Perplexity": f"{value:.4f}",
            "Change": f"{value / expected - 1:+.2%}",
        }
        for name, value in ({"transformers": expected} | found).items()
    ]
    print(reports.markdown(rows), end="")
    worst = max(abs(found[name] / expected - 1) for name in ("prefill", "decode"))
    return clear > 0 and wrong == 0 and worst <= PERPLEXITY_LIMIT


def errors(found: Any, expected: Any) -> list[float]:
    """The median and the 90th percentile, over positions, of the logits' relative error."""
    spread = (expected - expected.mean(dim=1, keepdim=True)).norm(dim=1)
    each = ((found - expected).norm(dim=1) / spread).cpu().numpy()
    return [float(value) for value in np.percentile(each, [50, 90])]


def check_random(arguments: argparse.Namespace) -> bool:
    """Logits of a full-size Llama-3.2-1B in bf16, which is made at MODEL if it is not there."""
    torch.manual_seed(0)
    if not Path(arguments.model).exists():
        with torch.device(DEVICE):
            made: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA_1B))
        made.to(torch.bfloat16).save_pretrained(arguments.model)
    model = load(arguments.model, torch.float32)
    ids = np.random.default_rng(0).integers(model.config.vocab_size, size=arguments.tokens).tolist()
    expected = logits_of(model, ids)
    del model
    bf16 = errors(logits_of(load(arguments.model, torch.bfloat16), ids), expected)

    found = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "logits.npy"
        for name, prefilled in {"prefill": len(ids), "decode": 1}.items():
            ask(arguments, "score", ids, "--decode-after", prefilled, "--logits-out", file)
            found[name] = errors(torch.from_numpy(np.load(file)).to(DEVICE), expected)
    rows: list[reports.Row] = [
        {f"{len(ids):,} tokens": name, "Median error": f"{median:.2e}", "90 %": f"{high:.2e}"}
        for name, (median, high) in ({"transformers, bf16": bf16} | found).items()
    ]
    print(reports.markdown(rows), end="")
    return all(ours[i] <= 2 * bf16[i] for ours in found.values() for i in (0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(required=True)
    trained = checks.add_parser("trained", help=check_trained.__doc__)
    trained.add_argument("--text", type=Path, default="/usr/share/common-licenses/GFDL-1.3")
    trained.add_argument("--quantize", action="append", choices=["q8", "q4"], default=[])
    trained.add_argument("--kv-cache", action="append", choices=["q8", "q4"], default=[])
    random = checks.add_parser("random", help=check_random.__doc__)
    for check, tokens in [(trained, 1500), (random, 2000)]:
        check.add_argument("--tokens", type=engines.positive, default=tokens)
        check.add_argument("--flags", type=shlex.split, default=[], help="more for mlxcel-run")
    engines.run_check(
        parser,
        {trained: check_trained, random: check_random},
        "mlxcel is further from transformers than it may be",
    )


if __name__ == "__main__":
    main()
