from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, overload

from ._images import Image, with_images
from ._native import Error, Session
from ._options import (
    ChatOptions,
    Message,
    Options,
    Prompt,
    Settings,
    chat_fields,
    completion_fields,
)
from ._replies import Reply, Score, read_reply, read_stream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def chat_body(
    messages: str | Sequence[Message], images: Sequence[Image], options: Mapping[str, Any]
) -> dict[str, Any]:
    if isinstance(messages, Mapping):
        raise TypeError("messages must be a list, even of one")
    listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    return {**chat_fields(options), "messages": with_images(listed, images)}


class Model:
    """A model on a device. Threads may share it, and their requests run as one batch."""

    name: str
    device: str
    context: int
    """The most tokens of a prompt and its reply together."""

    def __init__(self, model: str | os.PathLike[str], **settings: Unpack[Settings]) -> None:
        """`model` is anything that mlxcel-run takes. It is downloaded and compiled if need be."""
        self._session = Session({**settings, "model": model})
        try:
            facts = self._session.ask("describe")
        except BaseException:
            self.close()
            raise
        self.name, self.device, self.context = facts["name"], facts["device"], facts["context"]
        self._prompts_per_call: int = facts["choices_per_call"]

    def __repr__(self) -> str:
        return f"<mlxcel.Model {self.name} on {self.device}, context {self.context}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the model's memory now. Calls under way fail."""
        self._session.close()

    def chat(
        self,
        messages: str | Sequence[Message],
        *,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> Reply:
        """The next message. A string stands for one message from the user."""
        (choice,) = self._session.call("chat", chat_body(messages, images, options))
        return read_reply(choice, [])

    def stream_chat(
        self,
        messages: str | Sequence[Message],
        *,
        images: Sequence[Image] = (),
        **options: Unpack[ChatOptions],
    ) -> Generator[Reply, None, None]:
        """As `chat`, piece by piece. Closing or dropping the stream cancels the rest."""
        body = {**chat_body(messages, images, options), "stream": True}
        return read_stream(self._session.call("chat", body))

    # A string is also an iterable of strings, and means one prompt.
    @overload
    def generate(self, prompts: Prompt, **options: Unpack[Options]) -> Reply: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompts: Iterable[Prompt], **options: Unpack[Options]) -> list[Reply]: ...
    def generate(self, prompts: Any, **options: Unpack[Options]) -> Reply | list[Reply]:
        """Continues a text or a list of token ids, with no chat template. Several prompts run as a
        batch, and their replies come in the same order."""
        listed: list[Any] = [prompts] if isinstance(prompts, str) else list(prompts)
        are_ids = bool(listed) and isinstance(listed[0], Integral)
        choices = self._batch(
            "generate", [listed] if are_ids else listed, completion_fields(options)
        )
        replies = [read_reply(choice, []) for choice in choices]
        return replies[0] if are_ids or isinstance(prompts, str) else replies

    def stream_generate(
        self, prompt: Prompt, **options: Unpack[Options]
    ) -> Generator[Reply, None, None]:
        """As `generate` of one prompt, piece by piece."""
        body = {**completion_fields(options), "prompt": [prompt], "stream": True}
        return read_stream(self._session.call("generate", body))

    @overload
    def score(self, text: Prompt) -> Score: ...
    @overload
    def score(self, text: Prompt, continuations: Iterable[Prompt]) -> list[Score]: ...
    def score(
        self, text: Prompt, continuations: Iterable[Prompt] | None = None
    ) -> Score | list[Score]:
        """The log-probabilities of a text's tokens, or of each continuation's after it."""
        if isinstance(continuations, str):
            raise TypeError("continuations must be a list, even of one")
        context = self.tokenize(text) if isinstance(text, str) else list(text)
        if not context:
            raise Error("there is nothing to score: the text has no tokens")
        if continuations is None:
            return self._score_after(context[:1], [context[1:]])[0]
        endings = [
            self.tokenize(each, add_special_tokens=False) if isinstance(each, str) else list(each)
            for each in continuations
        ]
        return self._score_after(context, endings)

    def tokenize(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """The tokens that `generate` would read. The special ones are BOS and the like."""
        answer = self._session.ask("tokenize", text=text, add_special_tokens=add_special_tokens)
        return list(answer["tokens"])

    def detokenize(self, tokens: Iterable[int]) -> str:
        return str(self._session.ask("detokenize", tokens=list(tokens))["text"])

    def _score_after(self, context: list[int], endings: list[list[int]]) -> list[Score]:
        prompts = [context + ending for ending in endings]
        parts = self._batch("score", prompts, {"from": len(context)})
        return [
            Score(ending, part["logprobs"], part["is_greedy"])
            for ending, part in zip(endings, parts, strict=True)
        ]

    def _batch(self, method: str, prompts: Sequence[Prompt], fields: dict[str, Any]) -> list[Any]:
        parts = []
        for first in range(0, len(prompts), self._prompts_per_call):
            body = {**fields, "prompt": prompts[first : first + self._prompts_per_call]}
            parts += sorted(self._session.call(method, body), key=lambda part: part["index"])
        return parts
