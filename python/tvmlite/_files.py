"""Getting a model's bytes from paths and file objects."""

from __future__ import annotations

import io
import os
import stat
from typing import IO, TypeAlias

from tvmlite import _core
from tvmlite._errors import FormatError
from tvmlite._options import Options

PathOrFile: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]"


def check_is_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"expected a path or a file in binary mode, not {type(file).__name__}")


def is_path_or_file(model: object) -> bool:
    """A model with a method called `read` is callable, which no file is."""
    return isinstance(model, (str, bytes, os.PathLike)) or (
        hasattr(model, "read") and not callable(model)
    )


def _is_on_disk(file: IO[bytes]) -> bool:
    """Not for just any file with a descriptor: that of a gzip file holds other bytes."""
    raw = file.raw if type(file) is io.BufferedReader else file
    return (
        type(raw) is io.FileIO and raw.readable() and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)
    )


def _read_rest(file: IO[bytes], options: Options) -> _core.Instance:
    if _is_on_disk(file):  # which spares a copy of the weights
        start = file.tell()
        if (size := file.seek(0, os.SEEK_END) - start) > 0:
            return _core.load_descriptor(file.fileno(), start, size, options)
    contents = bytes(file.read())
    if not contents and isinstance(file, io.IOBase) and file.seekable() and file.tell() > 0:
        raise FormatError("the file is empty from its position on: call seek(0) on it first")
    return _core.load_bytes(contents, options)


def read_contents(file: PathOrFile) -> bytes:
    if isinstance(file, (str, bytes, os.PathLike)):
        with open(file, "rb") as stream:
            return stream.read()
    check_is_binary(file, "read")
    return bytes(file.read())


def read_instance(file: PathOrFile, options: Options) -> _core.Instance:
    if isinstance(file, bytes) and b"\0" in file:
        raise TypeError("expected a path or a file: wrap a file's contents in io.BytesIO")
    if not isinstance(file, (str, bytes, os.PathLike)):
        check_is_binary(file, "read")
        return _read_rest(file, options)
    with open(file, "rb") as stream:
        try:
            return _read_rest(stream, options)
        except FormatError as error:
            raise FormatError(f"{os.fsdecode(file)}: {error}") from None
