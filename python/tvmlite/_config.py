"""Settings of the whole process, and what this build can do."""

from __future__ import annotations

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator

import numpy as np

from tvmlite import _core
from tvmlite._errors import UnsupportedError

__version__ = _core.VERSION
_PACKAGE = os.path.dirname(os.path.abspath(__file__))


def _bundled_openblas() -> str | None:
    folder = os.path.join(_PACKAGE, ".libs")
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return next((os.path.join(folder, name) for name in names if "openblas" in name), None)


def _choose_openblas() -> str | None:
    """The copy that TVMLITE_OPENBLAS names, which is tried at once, or else the bundled one."""
    bundled = _bundled_openblas()
    path = os.environ.get("TVMLITE_OPENBLAS", bundled)
    if path:
        _core.set_blas_library(path, path == bundled)
    if path and path != bundled:
        try:
            _core.load_blas()
        except (UnsupportedError, MemoryError) as error:
            message = f"TVMLITE_OPENBLAS is {path!r}, but {error}. Linear algebra will raise."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
    return path


_OPENBLAS = _choose_openblas()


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


def get_include() -> str:
    """The folder of tvmlite.h, the header of the C API."""
    return os.path.join(_PACKAGE, "include")


def get_library_dir() -> str:
    """The folder of the C library, which has its pkgconfig/ and cmake/tvmlite/ too."""
    return os.path.join(_PACKAGE, "lib")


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
