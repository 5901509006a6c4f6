"""Describes TorchScript to the converter. No other package knows PyTorch's graph objects."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tvmlite._errors import UnsupportedError
from tvmlite._torch.model import describe_scripted
from tvmlite._torch.scripting import as_scripted

# Enough for blocks that nest as deep as the IR allows. Each `elif` and early return is a level.
_EXTRA_FRAMES = 3000
_settings_lock = threading.RLock()


@contextmanager
def _room_to_walk() -> Iterator[None]:
    """Also pauses garbage collection: each of many rounds would visit all of PyTorch's objects."""
    with _settings_lock:
        was_collecting, limit = gc.isenabled(), sys.getrecursionlimit()
        gc.disable()
        sys.setrecursionlimit(limit + _EXTRA_FRAMES)
        try:
            yield
        except RecursionError:
            raise UnsupportedError("branches, loops and calls nest too deeply") from None
        finally:
            sys.setrecursionlimit(limit)
            if was_collecting:
                gc.enable()


def describe(obj: object, methods: Sequence[str] | None = None) -> object:
    """The plain description of anything that `tvmlite.compile` accepts.

    Its buffers are the model's own memory, which the converter copies.
    """
    scripted = as_scripted(obj)
    with _room_to_walk():
        return describe_scripted(scripted, methods)
