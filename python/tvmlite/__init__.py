"""A compiler and CPU runtime for PyTorch programs, which needs no PyTorch at run time.

>>> m = tvmlite.compile(scripted)
>>> y = m(x)
>>> m.save("model.tvml")
>>> m = tvmlite.load("model.tvml")
"""

from tvmlite import testing
from tvmlite._compile import compile, load
from tvmlite._config import (
    __version__,
    get_include,
    get_library_dir,
    get_num_threads,
    manual_seed,
    set_num_threads,
    show_config,
    supported_ops,
    time_limit,
)
from tvmlite._errors import Error, ExecutionError, FormatError, TimeLimitError, UnsupportedError
from tvmlite._gradients import vjp
from tvmlite._module import Method, Module, extra_files
from tvmlite._options import passes

__all__ = [
    "Error",
    "ExecutionError",
    "FormatError",
    "Method",
    "Module",
    "TimeLimitError",
    "UnsupportedError",
    "__version__",
    "compile",
    "extra_files",
    "get_include",
    "get_library_dir",
    "get_num_threads",
    "load",
    "manual_seed",
    "passes",
    "set_num_threads",
    "show_config",
    "supported_ops",
    "testing",
    "time_limit",
    "vjp",
]
