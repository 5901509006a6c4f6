"""Says how the outcome of a call in tvmlite differs from its outcome in PyTorch."""

from __future__ import annotations

import enum
import itertools
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from tvmlite._torch.reference import Outcome

_RTOL = {
    "bfloat16": 1.6e-2,
    "float16": 2e-3,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}
_LEAST_SCALE = 0.01
_MOST_DIFFERENCES = 10

Array = np.ndarray[Any, Any]


class Tolerance(NamedTuple):
    rtol: float | None
    atol: float | None

    def for_values(self, expected: Array, dtype: str) -> tuple[float, float]:
        if dtype not in _RTOL:
            return 0, 0
        rtol = _RTOL[dtype] if self.rtol is None else self.rtol
        if self.atol is not None:
            return rtol, self.atol
        sizes = np.abs(expected[np.isfinite(expected)]).astype(np.float64)
        return rtol, rtol * max(float(np.median(sizes)) if sizes.size else 0, _LEAST_SCALE)


class _Tensor(NamedTuple):
    dtype: str
    memory: Array
    """Over the tensor's own bytes, even if NumPy lacks its dtype."""
    values: Array

    @staticmethod
    def of(value: Any) -> _Tensor:
        dtype = str(value.dtype).removeprefix("torch.")
        if isinstance(value, np.ndarray):
            return _Tensor(dtype, value, value)
        if value.dtype == torch.bfloat16:
            return _Tensor(
                dtype, value.detach().view(torch.int16).numpy(), value.float().numpy(force=True)
            )
        return _Tensor.of(value.numpy(force=True))

    def strides(self) -> tuple[int | None, ...]:
        """In elements. An axis of one element has none that matters."""
        axes = zip(self.memory.shape, self.memory.strides, strict=True)
        return tuple(step // self.memory.itemsize if size > 1 else None for size, step in axes)


def _value_difference(got: Array, want: Array, dtype: str, tolerance: Tolerance) -> str | None:
    rtol, atol = tolerance.for_values(want, dtype)
    with np.errstate(all="ignore"):
        wrong = (
            ~np.isclose(got, want, rtol, atol, equal_nan=True) if dtype in _RTOL else got != want
        )
        if not wrong.any():
            return None
        errors = np.abs(got.astype(np.complex128) - want)
    worst = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), want.shape)
    return (
        f"{np.count_nonzero(wrong)} of {want.size} values differ "
        f"(rtol={rtol:.3g}, atol={atol:.3g}), by up to {errors[worst]:.3g} "
        f"at {[int(i) for i in worst]}: {got[worst]}, expected {want[worst]}"
    )


class _Comparison:
    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._pairs: list[tuple[str, Array, Array]] = []

    def values(self, where: str, got: Any, want: Any) -> Iterator[str]:
        if isinstance(want, torch.Tensor) and isinstance(got, (torch.Tensor, np.ndarray)):
            yield from self._tensors(where, _Tensor.of(got), _Tensor.of(want))
        elif isinstance(want, (float, complex)) and type(got) is type(want):
            # A script's floats mostly come out of float32 tensors.
            if _value_difference(np.array(got), np.array(want), "float32", self._tolerance):
                yield f"{where}: {got}, expected {want}"
        elif (parts := _matching_parts(got, want)) is not None:
            for suffix, ours, theirs in parts:
                yield from self.values(where + suffix, ours, theirs)
        elif type(got) is not type(want) or isinstance(want, (list, tuple, dict)) or got != want:
            yield f"{where}: {reprlib.repr(got)}, expected {reprlib.repr(want)}"

    def _tensors(self, where: str, got: _Tensor, want: _Tensor) -> Iterator[str]:
        ours, theirs = (f"{each.dtype}{list(each.values.shape)}" for each in (got, want))
        if ours != theirs:
            yield f"{where}: {ours}, expected {theirs}"
            return
        self._pairs.append((where, got.memory, want.memory))
        if difference := _value_difference(got.values, want.values, want.dtype, self._tolerance):
            yield f"{where}: {difference}"
        if want.values.size and got.strides() != want.strides():
            yield f"{where}: strides {got.strides()}, expected {want.strides()}"

    def sharing(self) -> Iterator[str]:
        """Among the tensors compared so far."""
        for (first, ours, theirs), (second, *others) in itertools.combinations(self._pairs, 2):
            expected = np.shares_memory(theirs, others[1])
            if np.shares_memory(ours, others[0]) != expected:
                side = "PyTorch" if expected else "tvmlite"
                yield f"{first} and {second} share memory only in {side}"


def _matching_parts(got: Any, want: Any) -> list[tuple[str, Any, Any]] | None:
    """The pairs of items in two containers of one kind and size. None for anything else."""
    if isinstance(want, dict) and isinstance(got, dict) and list(got) == list(want):
        return [(f"[{key!r}]", got[key], want[key]) for key in want]
    for kind in (list, tuple):
        if isinstance(want, kind) and isinstance(got, kind) and len(got) == len(want):
            return [(f"[{i}]", got[i], want[i]) for i in range(len(want))]
    if isinstance(want, enum.Enum) and isinstance(got, enum.Enum):
        return [(".value", got.value, want.value)]
    if type(got).__name__ == type(want).__name__ and getattr(got, "__dict__", None):
        return [(f".{name}", item, getattr(want, name)) for name, item in vars(got).items()]
    return None


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]


def differences(ours: Outcome, theirs: Outcome, tolerance: Tolerance) -> list[str]:
    if theirs.error and not ours.error:
        return [f"only PyTorch raises: {_last_line(theirs.error)}"]
    if ours.error and not theirs.error:
        return [f"only tvmlite raises: {ours.error}"]
    comparison = _Comparison(tolerance)
    found = itertools.chain(
        comparison.values("result", ours.result, theirs.result),
        *(
            comparison.values(f"{name} afterwards", ours.arguments[name], want)
            for name, want in theirs.arguments.items()
        ),
        *(
            comparison.values(f"self.{path}", ours.state[path], want)
            for path, want in theirs.state.items()
        ),
        comparison.sharing(),
    )
    return list(itertools.islice(found, _MOST_DIFFERENCES))
