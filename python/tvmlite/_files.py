"""Getting a .tvml file's bytes from paths and file objects."""

from __future__ import annotations

import io
import os
import stat
from typing import IO, TypeAlias

from tvmlite import _core
from tvmlite._errors import FormatError

PathOrFile: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]"


def check_is_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"expected a path or a file in binary mode, not {type(file).__name__}")


def read_instance(file: PathOrFile) -> _core.Instance:
    if isinstance(file, bytes) and b"\0" in file:
        raise TypeError("expected a path or a file: wrap a file's contents in io.BytesIO")
    if not isinstance(file, (str, bytes, os.PathLike)):
        check_is_binary(file, "read")
        return _core.load_bytes(bytes(file.read()))
    with open(file, "rb") as stream:
        status = os.fstat(stream.fileno())
        try:
            if stat.S_ISREG(status.st_mode):
                return _core.load_descriptor(stream.fileno(), status.st_size)
            return _core.load_bytes(stream.read())
        except FormatError as error:
            raise FormatError(f"{os.fsdecode(file)}: {error}") from None
