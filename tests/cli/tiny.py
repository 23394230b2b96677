"""A tiny Llama with random weights and a tokenizer of bytes, and a way to run it."""

import json
import os
import random
import subprocess
from array import array
from pathlib import Path

PROGRAM = os.environ.get("MLXCEL_RUN", str(Path(__file__).parents[2] / "build/bin/mlxcel-run"))
BOS, END = 256, 257
VOCABULARY = 264  # Padded past the tokenizer's end.
CONTEXT = 200
WIDTH = 64
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
    "{{ mood | default('assistant') }}:"
)


def byte_spellings():
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in plain]
    return {chr(b): b for b in plain} | {chr(256 + i): b for i, b in enumerate(moved)}


def write_weights(path, seed, broken):
    layer = "model.layers.0."
    square = ["self_attn." + name for name in ("q_proj", "k_proj", "v_proj", "o_proj")]
    square += ["mlp." + name for name in ("gate_proj", "up_proj", "down_proj")]
    norms = ["model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"]
    shapes = {layer + name: [WIDTH, WIDTH] for name in square} | {name: [WIDTH] for name in norms}
    shapes |= {name: [VOCABULARY, WIDTH] for name in ("model.embed_tokens", "lm_head")}

    draw = random.Random(seed)
    header, values = {}, array("f")
    for name, shape in shapes.items():
        start = 4 * len(values)
        if len(shape) == 1:
            values.extend([float("nan") if broken else 1.0] * WIDTH)
        else:
            values.extend(draw.gauss(0, 0.2) for _ in range(shape[0] * WIDTH))
        offsets = [start, 4 * len(values)]
        header[name + ".weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + values.tobytes())


def write_model(folder, seed=0, broken=False, generation=None, **config):
    folder.mkdir(parents=True)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": VOCABULARY}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": CONTEXT}
    added = [(BOS, "<s>"), (END, "<|im_end|>")]
    bos, text = {"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}
    files = {
        "config.json": {"model_type": "llama", "tie_word_embeddings": False, **sizes, **config},
        "generation_config.json": generation or {},
        "tokenizer_config.json": {"bos_token": "<s>", "chat_template": TEMPLATE},
        "tokenizer.json": {
            "added_tokens": [{"id": id_, "content": word, "special": True} for id_, word in added],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
            "post_processor": {
                "type": "TemplateProcessing",
                "single": [bos, text],
                "special_tokens": {"<s>": {"ids": [BOS]}},
            },
            "model": {"type": "BPE", "vocab": byte_spellings(), "merges": []},
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    write_weights(folder / "model.safetensors", seed, broken)
    return folder


def run(*arguments, stdin=b"", stdout=subprocess.PIPE):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=600)


def result(command, model, *flags, stdin=b""):
    done = run(command, "-m", model, "--json", "--threads", 1, *flags, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def compiled(source: Path, bundle: Path, *flags: str | Path) -> Path:
    compiler = Path(PROGRAM).with_name("mlxcel-compile")
    arguments = (source, "--target", "cpu", "-o", bundle, *flags)
    subprocess.run([compiler, *map(str, arguments)], check=True, capture_output=True)
    return bundle


def refusal(status, *arguments):
    """The one error message, which must come with this status and with no result."""
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    assert done.stderr.count(b"error: ") == 1
    return done.stderr.decode()


def commas(ids):
    return ",".join(map(str, ids))
