"""What a model answers, and how that is read from the library's JSON."""

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text."""


@dataclass
class Logprob:
    token: str
    logprob: float
    top: dict[str, float]
    """The likeliest tokens in its place, if `top_logprobs` asked for them."""


@dataclass
class Reply:
    """A whole reply, or a stream's next piece. Only the last piece has a `finish_reason`, and the
    members that follow it here."""

    text: str = ""
    reasoning: str = ""
    logprobs: list[Logprob] = field(default_factory=list)
    finish_reason: str | None = None
    """`stop`, `length` or `tool_calls`."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """Of the prompt's tokens, those that were not computed again."""

    @property
    def message(self) -> dict[str, Any]:
        """To add to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for call in self.tool_calls:
            function = {"name": call.name, "arguments": call.arguments}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        return message


@dataclass
class Score:
    tokens: list[int]
    """Those that were scored. A text's first token is not."""
    logprobs: list[float]
    is_greedy: bool
    """Whether each was the likeliest."""

    @property
    def log_likelihood(self) -> float:
        return math.fsum(self.logprobs)

    @property
    def perplexity(self) -> float:
        """NaN when no token was scored."""
        return math.exp(-self.log_likelihood / len(self.logprobs)) if self.logprobs else math.nan


def read_logprobs(given: Any) -> list[Logprob]:
    if given is None:
        return []
    if "content" not in given:
        return list(map(Logprob, given["tokens"], given["token_logprobs"], given["top_logprobs"]))
    return [
        Logprob(
            each["token"],
            each["logprob"],
            {other["token"]: other["logprob"] for other in each["top_logprobs"]},
        )
        for each in given["content"]
    ]


def read_reply(choice: Any, calls: list[ToolCall]) -> Reply:
    """`calls` gathers the tool calls, which a stream sends in pieces."""
    message = choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
    for call in message.get("tool_calls", []):
        if "id" in call:
            calls.append(ToolCall(call["id"], call["function"]["name"], ""))
        calls[-1].arguments += call["function"]["arguments"]
    return Reply(
        text=message.get("content") or "",
        reasoning=message.get("reasoning_content", ""),
        logprobs=read_logprobs(choice["logprobs"]),
        finish_reason=choice["finish_reason"],
        tool_calls=calls if choice["finish_reason"] else [],
        tokens=choice.get("tokens", []),
        prompt_tokens=choice.get("prompt_tokens", 0),
        cached_tokens=choice.get("cached_tokens", 0),
    )


def read_stream(choices: Generator[Any, None, None]) -> Generator[Reply, None, None]:
    calls: list[ToolCall] = []
    with closing(choices):
        for choice in choices:
            if (piece := read_reply(choice, calls)) != Reply():
                yield piece
