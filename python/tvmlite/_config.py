"""Settings of the whole process, and what this build can do."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

import numpy as np

from tvmlite import _core

__version__ = "0.1.0"


def _find_openblas() -> str | None:
    """The copy that TVMLITE_OPENBLAS names, or else the bundled one."""
    if "TVMLITE_OPENBLAS" in os.environ:
        return os.environ["TVMLITE_OPENBLAS"] or None
    folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), ".libs")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return next((os.path.join(folder, name) for name in names if "openblas" in name), None)


_OPENBLAS = _find_openblas()
if _OPENBLAS:
    _core.set_blas_library(_OPENBLAS)


def get_num_threads() -> int:
    """How many threads one call may use, the caller's included."""
    return _core.thread_count()


def set_num_threads(count: int) -> None:
    """Sets how many threads one call may use.

    The default is TVMLITE_NUM_THREADS, or OMP_NUM_THREADS, or else what the affinity mask and the
    CPU quota allow.
    """
    _core.set_thread_count(count)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ends the calls in a `with` block with `TimeLimitError` once the block has lasted this long.

    The limit belongs to the current thread or asyncio task. An outer limit still holds.
    """
    token = _core.start_time_limit(seconds)
    try:
        yield
    finally:
        _core.deadline.reset(token)


def manual_seed(seed: int) -> None:
    """Seeds the generator of the random operators. Its numbers are not PyTorch's."""
    _core.manual_seed(seed)


def supported_ops() -> list[str]:
    """The operators that compile, such as "aten::add", with their in-place and `out=` forms."""
    names = {schema.partition("(")[0].partition(".")[0] for schema, _, _ in _core.operators()}
    return sorted(name for name in names if not name.startswith("tl::"))


def show_config() -> None:
    """Prints what a bug report or a benchmark needs to say about this build and machine."""
    facts = {
        "tvmlite": __version__,
        "Python": sys.version.split()[0],
        "NumPy": np.__version__,
        "compiler": _core.COMPILER,
        "instruction set": f"{_core.active_isa()} (of {', '.join(_core.runnable_isas())})",
        "threads": get_num_threads(),
        "OpenBLAS": _OPENBLAS or "none",
        "operators": len(supported_ops()),
    }
    for name, value in facts.items():
        print(f"{name + ':':17}{value}")
