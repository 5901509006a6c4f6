"""The options that `compile` and `load` share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tvmlite import _core

WIDTHS = ("float16", "bfloat16", "int8", "int4")


def passes() -> list[str]:
    """The names that `compile` accepts in `disable`, in the order that the passes run."""
    return _core.passes()


class Options(NamedTuple):
    optimize: bool = True
    disable: tuple[str, ...] = ()
    methods: tuple[str, ...] | None = None
    mutable: tuple[str, ...] = ()
    strict: bool = True
    weights: str | None = None


def _names(option: str, names: Iterable[str]) -> tuple[str, ...]:
    listed = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{option} takes a name or a list of names, not {names!r}")
    return listed


def checked_options(
    optimize: bool,
    disable: Iterable[str],
    methods: Iterable[str] | None,
    mutable: Iterable[str],
    strict: bool,
    weights: str | None,
) -> Options:
    disabled = _names("disable", disable)
    if unknown := [name for name in disabled if name not in passes()]:
        raise ValueError(f"no pass is named {unknown[0]!r}; there are {', '.join(passes())}")
    if weights is not None and weights not in WIDTHS:
        raise ValueError(f"weights must be None or one of {', '.join(WIDTHS)}, not {weights!r}")
    chosen = None if methods is None else _names("methods", methods)
    return Options(optimize, disabled, chosen, _names("mutable", mutable), strict, weights)
