"""Describes live TorchScript to the converter. No other package knows its graph objects."""

from __future__ import annotations

import gc

from tvmlite._torch.model import Model
from tvmlite._torch.scripting import as_scripted


def describe(obj: object) -> object:
    """The plain description of a live model that `tvmlite.compile` accepts.

    Its buffers are the model's own memory, which the converter copies.
    """
    scripted, was_collecting = as_scripted(obj), gc.isenabled()
    gc.disable()  # each of many rounds would visit all of PyTorch's objects
    try:
        return Model(scripted).description()
    finally:
        if was_collecting:
            gc.enable()
