"""libmlxcel's C interface. ctypes releases the GIL during each call."""

import ctypes
import json
import os
import sys
import threading
import weakref
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

HOME = Path(__file__).parent
WAITING, PART, DONE, FAILED = range(4)
PATIENCE_MILLISECONDS = 50  # Python sees Ctrl-C only between calls.


class Error(Exception):
    """A model that cannot be loaded, or a request that cannot be answered."""


def announce_nvidia_wheels() -> None:
    """Through the environment, since the compiler is a program of its own."""
    packages = [Path(folder, "nvidia").absolute() for folder in sys.path]
    if found := [str(package) for package in packages if os.path.isdir(package)]:
        os.environ.setdefault("MLXCEL_NVIDIA_WHEELS", ":".join(found))


def load_library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(HOME / "lib/libmlxcel.so"))
    handle, text, number = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    signatures: dict[str, tuple[Any, ...]] = {
        "mlxcelVersion": (text,),
        "mlxcelOpen": (handle, text),
        "mlxcelClose": (None, handle),
        "mlxcelCall": (handle, handle, text, text),
        "mlxcelRead": (number, handle, number, ctypes.POINTER(text)),
        "mlxcelEnd": (None, handle),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


announce_nvidia_wheels()
LIBRARY = load_library()
VERSION: str = LIBRARY.mlxcelVersion().decode()


def plain(value: Any) -> Any:
    """What JSON can hold of a path, or of NumPy's or PyTorch's numbers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"mlxcel cannot take a {type(value).__name__} here")


def encode(fields: Mapping[str, Any]) -> bytes:
    return json.dumps(fields, default=plain, allow_nan=False, ensure_ascii=False).encode()


def started(handle: int | None) -> int:
    if handle is None:
        raise MemoryError("mlxcel could not start a thread")
    return handle


def close_model(handle: int, owner: int) -> None:
    if os.getpid() == owner:  # A fork has none of the threads that closing waits for.
        LIBRARY.mlxcelClose(handle)


class Session:
    """An open model. It is closed when it is collected, and at exit."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.owner = os.getpid()
        self.lock = threading.Lock()
        self.handle = started(LIBRARY.mlxcelOpen(encode(settings)))
        self.finalizer = weakref.finalize(self, close_model, self.handle, self.owner)

    def close(self) -> None:
        with self.lock:
            self.finalizer()

    def call(self, method: str, body: Mapping[str, Any]) -> Generator[Any, None, None]:
        """Each part of the answer. Whatever ends the iteration cancels the rest."""
        if os.getpid() != self.owner:
            raise Error("a model does not survive a fork: open it in the process that uses it")
        request, text = encode(body), ctypes.c_char_p()
        with self.lock:
            if not self.finalizer.alive:
                raise Error("the model is closed")
            call = started(LIBRARY.mlxcelCall(self.handle, method.encode(), request))
        try:
            while (status := LIBRARY.mlxcelRead(call, PATIENCE_MILLISECONDS, text)) != DONE:
                if status == FAILED:
                    raise Error((text.value or b"").decode(errors="replace"))
                if status == PART:
                    yield json.loads(text.value or b"")
        finally:
            if os.getpid() == self.owner:
                LIBRARY.mlxcelEnd(call)

    def ask(self, method: str, **body: Any) -> Any:
        (answer,) = self.call(method, body)
        return answer
