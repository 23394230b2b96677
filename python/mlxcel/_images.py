"""Images, as the parts of a message that the engine reads."""

import base64
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from ._native import Error
from ._options import Message


class Saveable(Protocol):
    """Pillow's images are."""

    def save(self, file: Any, /, format: str) -> None: ...


Image = str | os.PathLike[str] | bytes | Saveable


def image(source: Image) -> dict[str, Any]:
    """A part of a message's content, from a file's name, its bytes, or a Pillow image."""
    if isinstance(source, str | os.PathLike):
        data = Path(source).expanduser().read_bytes()
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    else:
        source.save(file := io.BytesIO(), format="PNG")
        data = file.getvalue()
    url = "data:;base64," + base64.b64encode(data).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def with_images(messages: Sequence[Message], images: Sequence[Image]) -> list[Message]:
    """A copy, with the images before the text of the user's last message."""
    if isinstance(images, str | bytes):
        raise TypeError("images must be a list, even of one")
    result = list(messages)
    if images:
        users = [index for index, message in enumerate(result) if message.get("role") == "user"]
        if not users:
            raise Error("images need a message whose role is 'user'")
        content = result[users[-1]].get("content") or []
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
        result[users[-1]] = {**result[users[-1]], "content": [*map(image, images), *parts]}
    return result
