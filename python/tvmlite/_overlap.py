"""Refusing writes that would be lost because an argument had to be copied.

A copy cannot follow writes to memory that it shares with another argument, nor pass its own on
while the program runs. The check takes time in proportion to the arguments, not to their pairs.
"""

from __future__ import annotations

import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tvmlite._errors import UnsupportedError

_WRITTEN, _COPIED = 1, 2
_FEW = 16


class _Argument(NamedTuple):
    low: int
    high: int
    array: Any
    name: str
    traits: int


def _memory_of(value: Any) -> Any:
    """An array over the same bytes."""
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    if not hasattr(value, "data_ptr"):
        return np.from_dlpack(value)
    size = value.element_size()
    interface = {
        "version": 3,
        "data": (value.data_ptr(), True),
        "typestr": f"|V{size}",
        "shape": tuple(value.shape),
        "strides": tuple(stride * size for stride in value.stride()),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def _locate(value: Any, name: str, is_written: bool, is_copied: bool) -> _Argument:
    array = _memory_of(value)
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    low = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
    high = low + sum(map(abs, reaches)) + array.itemsize
    return _Argument(low, high, array, name, _WRITTEN * is_written | _COPIED * is_copied)


def _clusters(arguments: Iterable[_Argument]) -> Iterator[list[_Argument]]:
    """Groups whose ranges of addresses run into one another."""
    cluster: list[_Argument] = []
    end = 0
    for argument in sorted(arguments, key=lambda argument: argument.low):
        if cluster and argument.low >= end:
            yield cluster
            cluster = []
        cluster.append(argument)
        end = max(end, argument.high)
    yield cluster


def _must_be_apart(traits: int, other_traits: int) -> bool:
    return traits | other_traits == _WRITTEN | _COPIED


def _suspects(cluster: list[_Argument]) -> Iterable[_Argument]:
    """Those that may clash with an earlier one. Many, such as the columns of one table, are drawn
    on a map of the cluster's bytes, which has a bit for each combination of traits."""
    if len(cluster) <= _FEW:
        yield from cluster
        return
    start = cluster[0].low
    marks = np.zeros(max(argument.high for argument in cluster) - start, np.uint8)
    for argument in cluster:
        array = argument.array
        sizes = [
            size if stride else 1 for size, stride in zip(array.shape, array.strides, strict=True)
        ]
        own = np.ndarray(
            (*sizes, array.itemsize),
            np.uint8,
            marks,
            array.ctypes.data - start,
            (*array.strides, 1),
        )
        clashing = sum(
            1 << traits for traits in range(4) if _must_be_apart(traits, argument.traits)
        )
        if (own & clashing).any():
            yield argument
        own |= 1 << argument.traits


def check_apart(loans: list[tuple[Any, str, bool, bool]]) -> None:
    """Takes (the caller's object, its argument's name, whether it was written, and copied)."""
    located = (_locate(*loan) for loan in loans)
    for cluster in _clusters(argument for argument in located if argument.array.size):
        for suspect in _suspects(cluster):
            for other in cluster:
                may_clash = other is not suspect and _must_be_apart(suspect.traits, other.traits)
                if may_clash and np.shares_memory(suspect.array, other.array):
                    written, read = (
                        (suspect, other) if suspect.traits & _WRITTEN else (other, suspect)
                    )
                    raise UnsupportedError(
                        f"the program writes to argument '{written.name}', which shares memory "
                        f"with '{read.name}', and one of them had to be copied: pass arrays that "
                        "are aligned and in the machine's byte order"
                    )
