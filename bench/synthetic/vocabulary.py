"""A stand-in tokenizer of any size: byte-level BPE with a ChatML template."""

import string
from typing import Any

SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]  # The last ids.
SMALLEST = 256 + len(SPECIALS)
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def make_vocabulary(size: int) -> tuple[list[str], list[str]]:
    """The tokens and the merges: the bytes, then ever longer runs of a to z, then SPECIALS."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    singles = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    letters = string.ascii_lowercase
    stems, joined, merges = [singles[ord(" ")], *letters], [], []
    for index in range(size - SMALLEST):
        stem, letter = stems[index // len(letters)], letters[index % len(letters)]
        merges.append(f"{stem} {letter}")
        joined.append(stem + letter)
        stems.append(stem + letter)
    return singles + joined + SPECIALS, merges


def tokenizer_files(size: int) -> dict[str, Any]:
    """The JSON files of a checkpoint's folder, by name."""
    tokens, merges = make_vocabulary(size)
    ids = {token: index for index, token in enumerate(tokens)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": ids[word], "content": word, "special": True, **flags} for word in SPECIALS]
    return {
        "tokenizer.json": {
            "added_tokens": added,
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": ids, "merges": merges},
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": SPECIALS[-1],
            "chat_template": TEMPLATE,
        },
        "generation_config.json": {"eos_token_id": size - 1},
    }


def tokenizer_keys(size: int) -> dict[str, tuple[str, Any]]:
    """A GGUF's keys, each with its type and its value."""
    tokens, merges = make_vocabulary(size)
    normal, control = 1, 3
    kinds = [normal] * (size - len(SPECIALS)) + [control] * len(SPECIALS)
    return {
        "tokenizer.ggml.model": ("str", "gpt2"),
        "tokenizer.ggml.pre": ("str", "qwen2"),
        "tokenizer.ggml.tokens": ("str", tokens),
        "tokenizer.ggml.token_type": ("i32", kinds),
        "tokenizer.ggml.merges": ("str", merges),
        "tokenizer.ggml.bos_token_id": ("u32", size - len(SPECIALS)),
        "tokenizer.ggml.eos_token_id": ("u32", size - 1),
        "tokenizer.ggml.add_bos_token": ("bool", False),
        "tokenizer.chat_template": ("str", TEMPLATE),
    }
