"""Describes TorchScript to the converter. No other package knows PyTorch's graph objects."""

from __future__ import annotations

import gc
from collections.abc import Sequence

from tvmlite._torch.model import describe_scripted
from tvmlite._torch.scripting import as_scripted


def describe(obj: object, methods: Sequence[str] | None = None) -> object:
    """The plain description of anything that `tvmlite.compile` accepts.

    Its buffers are the model's own memory, which the converter copies.
    """
    scripted = as_scripted(obj)
    # The many small rows would set off collections, each of which walks all of PyTorch's objects.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return describe_scripted(scripted, methods)
    finally:
        if was_collecting:
            gc.enable()
