"""The exceptions that tvmlite raises."""

from collections.abc import Iterable


class Error(Exception):
    """The base of tvmlite's own exceptions."""

    __module__ = "tvmlite"


class UnsupportedError(Error, NotImplementedError):
    """PyTorch can do this and tvmlite cannot, or not exactly.

    `operators` lists every operator that is missing; it is empty if something else is.
    """

    __module__ = "tvmlite"

    def __init__(self, message: str = "", operators: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.operators = sorted(set(operators))


class ExecutionError(Error, RuntimeError):
    """A run failed where PyTorch's would, the script's own `raise` included."""

    __module__ = "tvmlite"


class FormatError(Error, ValueError):
    """A file is damaged, too new, beyond a limit or of another kind."""

    __module__ = "tvmlite"


class TimeLimitError(Error, TimeoutError):
    """A call was ended by `tvmlite.time_limit`."""

    __module__ = "tvmlite"
