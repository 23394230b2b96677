"""The usual keywords, for type checkers. The library checks them, and takes the rarer ones too."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from ._native import Error

Message = Mapping[str, Any]
Prompt = str | list[int]


class HasSchema(Protocol):
    """Pydantic's model classes do."""

    def model_json_schema(self) -> dict[str, Any]: ...


class Settings(TypedDict, total=False):
    """mlxcel-run's flags, spelt as in model.toml."""

    device: str
    threads: int
    context: int
    parallel: int
    quantize: Literal["q8", "q4"]
    kv_cache: Literal["f16", "q8", "q4"]
    gpu_memory: int | str
    kv_memory: int | str
    cache_ram: int | str
    cpu_moe: bool
    n_cpu_moe: int
    n_cpu_dense: int
    expert_cache: bool
    tensor_parallel: int
    mmproj: str | os.PathLike[str]
    system: str
    chat_template_file: str | os.PathLike[str]
    chat_template_kwargs: Mapping[str, Any]
    draft_kind: Literal["none", "prompt-lookup", "mtp", "dflash", "eagle3"]
    draft_model: str | os.PathLike[str]
    draft_max: int


class Options(TypedDict, total=False):
    """The server's fields. One that is left out is model.toml's, else the checkpoint's."""

    max_tokens: int
    min_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    repetition_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    stop: str | Sequence[str]
    stop_token_ids: Sequence[int]
    ignore_eos: bool
    logprobs: bool
    top_logprobs: int
    schema: Mapping[str, Any] | HasSchema
    regex: str
    grammar: str


class ChatOptions(Options, total=False):
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    enable_thinking: bool
    reasoning_effort: str
    reasoning_budget: int
    continue_final_message: bool
    chat_template_kwargs: Mapping[str, Any]


def chat_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """As a chat-completions body spells them."""
    fields = {name: value for name, value in options.items() if value is not None}
    if "stream" in fields:
        raise Error("there is no option 'stream': call stream_chat or stream_generate")
    if "n" in fields:
        raise Error("there is no option 'n': give generate the prompt several times")
    if fields.get("top_logprobs"):
        fields.setdefault("logprobs", True)
    if hasattr(schema := fields.get("schema"), "model_json_schema"):
        fields["schema"] = options["schema"].model_json_schema()
    if schema is not None:
        fields["json_schema"] = fields.pop("schema")
    if "regex" in fields:
        fields["guided_regex"] = fields.pop("regex")
    return fields


def completion_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """A completions body has one field for log-probabilities: the number of alternatives."""
    fields = chat_fields(options)
    alternatives = fields.pop("top_logprobs", 0)
    if fields.pop("logprobs", False):
        fields["logprobs"] = alternatives
    return fields
