"""Describes TorchScript to the converter. No other package knows PyTorch's graph objects."""

from __future__ import annotations

from collections.abc import Sequence

from tvmlite._torch.model import describe_scripted
from tvmlite._torch.scripting import as_scripted

__all__ = ["as_scripted", "describe"]


def describe(obj: object, methods: Sequence[str] | None = None) -> object:
    """The plain description of anything that `tvmlite.compile` accepts.

    Its buffers are the model's own memory, which the converter copies.
    """
    return describe_scripted(as_scripted(obj), methods)
