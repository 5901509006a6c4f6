"""Getting a .tvml file's bytes to and from paths and file objects."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
from typing import IO, TypeAlias

from tvmlite import _core
from tvmlite._errors import FormatError

PathOrFile: TypeAlias = "str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]"


def _check_is_binary(file: object, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"expected a path or a file in binary mode, not {type(file).__name__}")


def _write_to_file(instance: _core.Instance, file: IO[bytes]) -> None:
    def write_all(chunk: bytes) -> None:
        # Only a file without a buffer may take less than it is given.
        while isinstance(file, io.RawIOBase) and chunk:
            if not (taken := file.write(chunk)):
                raise BlockingIOError(errno.EAGAIN, "the file takes no more bytes")
            chunk = chunk[taken:]
        if chunk:
            file.write(chunk)

    _core.save(instance, write_all)


def _sync_folder(folder: str) -> None:
    """Makes a rename last. Some file systems cannot, and the file is whole either way."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _replace_file(instance: _core.Instance, path: str, old_mode: int | None) -> None:
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".tvmlite-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if old_mode is not None:
                os.fchmod(file.fileno(), stat.S_IMODE(old_mode))
            _write_to_file(instance, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise OSError(error.errno, error.strerror, path) from None
        raise
    _sync_folder(folder)


def write_instance(instance: _core.Instance, file: PathOrFile) -> None:
    if not isinstance(file, (str, bytes, os.PathLike)):
        _check_is_binary(file, "write")
        _write_to_file(instance, file)
        return
    path = os.fsdecode(file)
    mode = os.stat(path).st_mode if os.path.exists(path) else None
    if mode is None or stat.S_ISREG(mode):
        _replace_file(instance, path, mode)
    else:  # A pipe or a device, which a rename would destroy.
        with open(path, "wb") as stream:
            _write_to_file(instance, stream)


def read_instance(file: PathOrFile) -> _core.Instance:
    if isinstance(file, bytes) and b"\0" in file:
        raise TypeError("expected a path or a file: wrap a file's contents in io.BytesIO")
    if not isinstance(file, (str, bytes, os.PathLike)):
        _check_is_binary(file, "read")
        return _core.load_bytes(bytes(file.read()))
    with open(file, "rb") as stream:
        status = os.fstat(stream.fileno())
        try:
            if stat.S_ISREG(status.st_mode):
                return _core.load_descriptor(stream.fileno(), status.st_size)
            return _core.load_bytes(stream.read())
        except FormatError as error:
            raise FormatError(f"{os.fsdecode(file)}: {error}") from None
