"""Calling a model's method from the command line."""

from __future__ import annotations

import time
from collections.abc import Callable

import tvmlite
from tvmlite._module import find_method


def target_of(module: tvmlite.Module, method: str) -> tvmlite.Module | tvmlite.Method:
    found = find_method(module, method)
    # Calling the module runs its hooks too.
    return module if method == "forward" else found


def call_times(call: Callable[[], object], seconds: float) -> list[float]:
    """Of two calls at least."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
