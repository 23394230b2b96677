"""Pictures and requests, which come out the same wherever they are made."""

import base64
import io
import random
from typing import Any

from PIL import Image

QUESTION = "Which of the two has more red in it, and where?"


def paint(width: int, height: int, seed: int) -> Image.Image:
    """Overlapping rectangles, so that no turn or mirror leaves it as it was."""
    generator = random.Random(seed)
    picture = Image.new("RGB", (width, height), "grey")
    for count in range(2, 42):
        left, top = generator.randrange(width), generator.randrange(height)
        reach = 1 + min(width, height) // count
        box = (left - reach, top - reach, left + reach, top + reach)
        picture.paste(tuple(generator.randbytes(3)), box)
    return picture


def saved(picture: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def data_url(file: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(file).decode()


def parts(*items: str | bytes) -> list[dict[str, Any]]:
    return [
        {"type": "text", "text": item}
        if isinstance(item, str)
        else {"type": "image_url", "image_url": {"url": data_url(item)}}
        for item in items
    ]


def message(*items: str | bytes) -> dict[str, Any]:
    return {"role": "user", "content": parts(*items)}


def twins_request() -> dict[str, Any]:
    """One picture is scaled up and one down. The second lies beyond the models' windows."""
    first, second = saved(paint(101, 67, 1)), saved(paint(215, 333, 2))
    return {"messages": [message(first, " and then ", second, QUESTION)]}
