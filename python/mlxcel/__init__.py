"""Runs language models on this machine's CPU or NVIDIA GPU.

>>> import mlxcel
>>> model = mlxcel.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
>>> model.chat([{"role": "user", "content": "Hello"}], max_tokens=32).text
"""

from ._images import Image, image
from ._model import Model
from ._native import VERSION, Error
from ._options import ChatOptions, Message, Options, Prompt, Settings
from ._replies import Logprob, Reply, Score, ToolCall

__version__ = VERSION
__all__ = [
    "ChatOptions",
    "Error",
    "Image",
    "Logprob",
    "Message",
    "Model",
    "Options",
    "Prompt",
    "Reply",
    "Score",
    "Settings",
    "ToolCall",
    "image",
]
