"""The file, line, text and submodule that a node came from."""

from __future__ import annotations

import functools
import linecache
import re
from typing import Any

from tvmlite._description import Description

_SCRIPT_PLACE = re.compile(r'\s*File "(.*)", line (\d+)')
_TRACE_FRAME = re.compile(r"^(.+)\((\d+)\): \S+$", re.MULTILINE)
_IN_TORCH = re.compile(r"[/\\]torch[/\\](nn|jit|amp|ao|autograd|_\w+|\w+\.py)\b")
_IN_TRACER = re.compile(r"[/\\]torch[/\\]jit[/\\]")
_MARKER = "<--- HERE"

Line = tuple[str | None, int, str | None]
Caller = Line | None


def _is_models_own(place: Line) -> bool:
    file, _, text = place
    return not _IN_TORCH.search(file) if file else text is not None


def is_traced(node: Any) -> bool:
    return _TRACE_FRAME.match(node.sourceRange()) is not None


def _script_place(file: str | None, line: int, excerpt: str) -> Line:
    """The line that the first run of tildes underlines."""
    lines = excerpt.splitlines()
    for text, below in zip(lines, lines[1:], strict=False):
        if below.removesuffix(_MARKER).strip().strip("~") == "" and "~" in below:
            return file, line, text.strip()
    return file, line, None


def _trace_place(frames: list[tuple[str, str]]) -> Line:
    """The innermost frame in the model's own code, or else the innermost of all."""
    file, line = frames[0]
    for frame in frames:
        if _IN_TRACER.search(frame[0]):
            break
        if not _IN_TORCH.search(frame[0]):
            file, line = frame
            break
    text = linecache.getline(file, int(line)).strip() if file.endswith(".py") else ""
    return file, int(line), text or None


def _place(source_range: str) -> Line:
    if match := _SCRIPT_PLACE.match(source_range):
        return _script_place(match[1], int(match[2]), source_range)
    if _TRACE_FRAME.match(source_range):
        return _trace_place(_TRACE_FRAME.findall(source_range))
    return _script_place(None, 0, source_range)


def _scope(hierarchy: str) -> str:
    """The path "layer1.0" for "layer1(Sequential).0(Block).UNKNOWN_INSTANCE(UNKNOWN_TYPE)"."""
    names = (part.partition("(")[0] for part in hierarchy.split("."))
    return ".".join(name for name in names if name not in ("", "UNKNOWN_INSTANCE", "SELF"))


class Sources:
    def __init__(self, description: Description) -> None:
        self._table = description.sources
        self._place = functools.cache(_place)
        self._scope = functools.cache(_scope)

    def of(self, node: Any, outer_scope: str, caller: Caller) -> int:
        """`outer_scope` is the path of the module whose graph holds the node.

        Code of PyTorch's own, such as nn.Linear's, takes the line of the model that calls it.
        """
        scope = f"{outer_scope}.{self._scope(node.getModuleHierarchy())}".strip(".")
        place = self._place(node.sourceRange())
        if caller and not _is_models_own(place):
            place = caller
        return self._table.intern((*place, scope or None))

    def as_caller(self, source: int | None) -> Caller:
        place = None if source is None else self._table.rows[source][:3]
        return place if place and _is_models_own(place) else None
