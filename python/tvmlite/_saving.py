"""Writing a .tvml file as `open(path, "wb")` would, except that a failure leaves the old one whole.

A new file that is renamed over the old one survives even a kill. Where a rename would have another
effect than a write, the old file is overwritten instead, and put back after a failure.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import stat
from typing import IO

from tvmlite import _core
from tvmlite._files import PathOrFile, check_is_binary

# Why a file that may be written cannot be replaced: its folder is protected, its owner is someone
# else or unknown here, or it is mounted on its own.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY, errno.EXDEV)


def _write_all(file: IO[bytes], chunk: bytes) -> None:
    # Only a file without a buffer may take less than it is given.
    while isinstance(file, io.RawIOBase) and chunk:
        if not (taken := file.write(chunk)):
            raise BlockingIOError(errno.EAGAIN, "the file takes no more bytes")
        chunk = chunk[taken:]
    if chunk:
        file.write(chunk)


def _write_to_file(instance: _core.Instance, file: IO[bytes]) -> None:
    _core.save(instance, functools.partial(_write_all, file))


def _sync_folder(folder: str) -> None:
    """Makes a rename last. Some file systems cannot, and the file is whole either way."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _follow_links(path: str) -> str:
    """Stops at /dev/fd/N and its like, which stand for an open file and not for a name."""
    while os.path.islink(path) and not _is_descriptor(path):
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return path


def _is_descriptor(path: str) -> bool:
    return os.path.realpath(os.path.dirname(path)).startswith(("/proc/", "/dev/fd"))


def _replace(instance: _core.Instance, target: str, old: os.stat_result | None) -> None:
    import shutil

    folder = os.path.dirname(target) or os.curdir
    temporary = os.path.join(folder, f".tvmlite-{os.urandom(8).hex()}.tmp")
    opener = functools.partial(os.open, mode=0o600 if old else 0o666)
    try:
        with open(temporary, "xb", opener=opener) as file:
            if old:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
                shutil.copystat(target, temporary)
            _write_to_file(instance, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    _sync_folder(folder)


def _overwrite(instance: _core.Instance, path: str, file: IO[bytes]) -> None:
    old_contents = None
    with contextlib.suppress(PermissionError), open(path, "rb") as old:
        old_contents = old.read()
    try:
        _write_to_file(instance, file)
        file.truncate()
        os.fsync(file.fileno())
    except BaseException:
        if old_contents is not None:
            with contextlib.suppress(OSError):
                changed = file.tell()
                file.seek(0)
                _write_all(file, old_contents[:changed])
                file.truncate(len(old_contents))
        raise


def _write_to_path(instance: _core.Instance, path: str) -> None:
    try:  # This makes all of open()'s checks, and changes nothing.
        descriptor = os.open(path, os.O_WRONLY)
    except FileNotFoundError:
        return _replace(instance, _follow_links(path), None)
    with open(descriptor, "wb", buffering=0) as file:
        old, target = os.fstat(descriptor), _follow_links(path)
        if not stat.S_ISREG(old.st_mode):
            return _write_to_file(instance, file)
        if old.st_nlink == 1 and not _is_descriptor(target):
            try:
                return _replace(instance, target, old)
            except OSError as error:
                if error.errno not in _CANNOT_REPLACE:
                    raise
        _overwrite(instance, path, file)


def write_instance(instance: _core.Instance, file: PathOrFile) -> None:
    if not isinstance(file, (str, bytes, os.PathLike)):
        check_is_binary(file, "write")
        return _write_to_file(instance, file)
    path = os.fsdecode(file)
    try:
        _write_to_path(instance, path)
    except OSError as error:
        if not error.errno:
            raise
        raise OSError(error.errno, error.strerror, path) from None
