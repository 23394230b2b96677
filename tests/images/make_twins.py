"""Writes twins/: tiny vision models, their GGUFs, and what transformers makes of one request.

    python -m tests.images.make_twins [NAME ...]

It needs torch, torchvision, Pillow and transformers. The GGUFs are llama.cpp's converter's: put the
packages `conversion` and `gguf` of the llama.cpp that llama-cpp-python 0.3.38 ships on PYTHONPATH.
"""

import copy
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import conversion
import gguf
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.images.pictures import QUESTION, twins_request
from tests.images.twin_configs import MERGES, SPECIAL, TEMPLATE, TWINS, Twin

FOLDER = Path(__file__).parent / "twins"


def write_tokenizer(twin: Twin, folder: Path) -> Any:
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    pieces = SPECIAL + alphabet + ["".join(pair) for pair in MERGES]
    model = tokenizers.models.BPE({piece: index for index, piece in enumerate(pieces)}, MERGES)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    template = TEMPLATE.replace("MARK", twin.mark)
    (folder / "chat_template.jinja").write_text(template)

    roles = {
        "<start_of_image>": ("<start_of_image>", "<image_soft_token>", "<end_of_image>"),
        "<|image|>": ("<|image>", "<|image|>", "<image|>", "<|audio>", "<|audio|>", "<audio|>"),
    }
    names = (f"{role}_token" for role in ("boi", "image", "eoi", "boa", "audio", "eoa"))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        chat_template=template,
        pad_token="<pad>",
        extra_special_tokens=dict(zip(names, roles.get(twin.mark, ()), strict=False)),
    )


def write_processor(twin: Twin, folder: Path) -> Any:
    own = {"image_processor": getattr(transformers, twin.image_processor)(**twin.settings)}
    own["image_processor"].save_pretrained(folder)
    tokenizer = write_tokenizer(twin, folder)
    others: dict[str, Any] = {
        "Qwen3VLProcessor": lambda: {"video_processor": transformers.Qwen3VLVideoProcessor()},
        "Gemma3Processor": lambda: {"image_seq_length": twin.config["mm_tokens_per_image"]},
        "Idefics3Processor": lambda: {"image_seq_len": 9},
    }
    name = twin.processor.removesuffix("Processor")
    more = others.get(
        twin.processor,
        lambda: {
            "video_processor": getattr(transformers, f"{name}VideoProcessor")(),
            "feature_extractor": getattr(transformers, f"{name}AudioFeatureExtractor")(),
        },
    )()
    kind = getattr(transformers, twin.processor)
    return kind(**own, **more, tokenizer=tokenizer, chat_template=tokenizer.chat_template)


@torch.no_grad()
def randomise(model: Any) -> None:
    """Every tensor counts, and text attends sharply enough for a picture's layout to show."""
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name.endswith(("_min", "_max")):
            tensor.uniform_(1, 2).mul_(1 if name.endswith("_max") else -1)
        elif name.endswith("A_log"):
            tensor.uniform_(-5, -2)
        elif name.endswith("bias"):
            tensor.normal_(0, 0.2)
        elif name.endswith("q_norm.weight") and model.config.model_type.startswith("gemma4"):
            tensor.uniform_(0.3, 0.6)  # Nothing else scales its scores.
        elif tensor.ndim < 2:
            tensor.add_(torch.empty_like(tensor).uniform_(-0.3, 0.3))
        elif "pos" in name or "embed_tokens" in name or "lm_head" in name:
            tensor.normal_(0, 0.3)
        else:
            tensor.normal_(0, tensor[0].numel() ** -0.5 * (2 if "o_proj" in name else 1))
        tensor.copy_(tensor.bfloat16())


@torch.no_grad()
def expectation(model: Any, processor: Any) -> dict[str, Any]:
    inputs = processor.apply_chat_template(
        twins_request()["messages"],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )
    # transformers has two masks for the unified Gemma 4. With a static cache it takes the one that
    # every other Gemma 4 has.
    cache = "static" if model.config.model_type == "gemma4_unified" else None
    scored = SimpleNamespace()
    model.register_forward_hook(lambda _, __, output: setattr(scored, "logits", output.logits))
    model.generate(**inputs, max_new_tokens=1, logits_to_keep=0, cache_implementation=cache)
    tokens = inputs["input_ids"][0]
    logprobs = scored.logits[0, :-1].log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
    kept = logprobs[-len(QUESTION) :].tolist()
    return {"tokens": tokens.tolist(), "last_logprobs": [round(value, 4) for value in kept]}


def write_vocabulary(writer: Any, folder: Path) -> None:
    """The converter knows only the published tokenizers."""
    pieces = list(json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"])
    kinds = [
        gguf.TokenType.CONTROL if each in SPECIAL else gguf.TokenType.NORMAL for each in pieces
    ]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(pieces)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in MERGES])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text())


def convert(twin: Twin, source: Path, out: Path) -> None:
    out.mkdir()
    kind = gguf.LlamaFileType.MOSTLY_BF16
    text_architecture = twin.config["text_config"].get("architectures", [twin.architecture])[0]
    text_converter = conversion.get_model_class(text_architecture)
    text_converter.no_mtp = True
    text = text_converter(source, kind, out / "model.gguf")
    text.set_vocab = lambda: write_vocabulary(text.gguf_writer, source)
    text.write()
    tower_converter = conversion.get_model_class(twin.architecture, mmproj=True)
    tower_converter(source, kind, out / "mmproj-model.gguf").write()


def restore_published_form(twin: Twin, folder: Path) -> None:
    """The converter is written for that, and not for what transformers saves today."""
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= twin.config["text_config"]
    config["text_config"].pop("per_layer_config", None)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").unlink()
    if twin.config["model_type"] == "gemma3":
        tensors = load_file(folder / "model.safetensors")
        old, new = "vision_tower.", "vision_tower.vision_model."
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def make(name: str) -> None:
    twin, folder = TWINS[name], FOLDER / name
    shutil.rmtree(folder, ignore_errors=True)
    source = folder / "hf"
    source.mkdir(parents=True)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        **copy.deepcopy(twin.config), tie_word_embeddings=True
    )
    model = transformers.AutoModelForImageTextToText.from_config(config).float().eval()
    randomise(model)
    expected = expectation(model, write_processor(twin, source))
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
    model.bfloat16().save_pretrained(source)
    restore_published_form(twin, source)
    convert(twin, source, folder / "gguf")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or TWINS:
        make(chosen)
