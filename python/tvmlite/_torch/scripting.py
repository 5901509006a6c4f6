"""Turns what a user hands to `compile` into TorchScript, or says what it is instead."""

from __future__ import annotations

import importlib.util
import inspect
import io
import os
import warnings
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import torch

from tvmlite._errors import FormatError, UnsupportedError

_SAVE_AS_SCRIPT = (
    "Build the model, load the weights into it with load_state_dict, and pass the model to "
    "tvmlite.compile (or save it with torch.jit.script(model).save(path))."
)
_CHECKPOINT = (
    "a checkpoint written by torch.save, such as a state_dict, which holds no TorchScript. "
    + _SAVE_AS_SCRIPT
)
_FROM_MODULE = "Pass the PyTorch module that it was exported from."
_NEEDS_TORCHVISION = "torchvision::"
_PICKLE_START = b"\x80"
# A ModelProto starts with its small ir_version (field 1), and then a string or the graph.
_ONNX_SECOND_FIELDS = (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b"\x3a")


def as_scripted(obj: Any) -> Any:
    """A ScriptModule or a ScriptFunction."""
    if isinstance(obj, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
        return obj
    with warnings.catch_warnings():
        for category in (DeprecationWarning, FutureWarning):
            warnings.filterwarnings("ignore", r".*torch\.jit\.", category)
        if isinstance(obj, (str, os.PathLike)):
            with open(obj, "rb") as file:
                return _load(file, os.fspath(obj))
        if isinstance(obj, torch.nn.Module) or inspect.isfunction(obj):
            return _script(obj)
        if hasattr(obj, "read") and not isinstance(obj, io.TextIOBase):
            return _load(io.BytesIO(obj.read()), getattr(obj, "name", "the file"))
    raise TypeError(_not_a_model(obj))


def _script(obj: Any) -> Any:
    try:
        return torch.jit.script(obj)
    except Exception as error:  # the script compiler raises classes of all kinds
        name = getattr(obj, "__name__", type(obj).__name__)
        raise UnsupportedError(
            f"torch.jit.script cannot compile {name}. Change what it points to, or, if no branch "
            f"depends on the inputs, pass torch.jit.trace(model, example_inputs).\n{error}"
        ) from error


def _load(file: IO[bytes], name: str) -> Any:
    other = _other_format(file)
    if other:
        raise FormatError(f"{name} is {other}")
    try:
        return _load_archive(file)
    except (RuntimeError, ValueError, IndexError) as error:
        if _NEEDS_TORCHVISION in str(error):
            raise UnsupportedError(
                f"PyTorch needs torchvision to load {name}: install it"
            ) from error
        raise FormatError(f"PyTorch cannot load {name}: {str(error).strip()}") from error


def _load_archive(file: IO[bytes]) -> Any:
    def load() -> Any:
        file.seek(0)
        return torch.jit.load(file, map_location="cpu")  # type: ignore[no-untyped-call]

    try:
        return load()
    except RuntimeError as error:
        if _NEEDS_TORCHVISION not in str(error) or not importlib.util.find_spec("torchvision"):
            raise
    importlib.import_module("torchvision")  # registers its operators
    return load()


def _other_format(file: IO[bytes]) -> str | None:
    """What the file is, unless it looks like a TorchScript archive."""
    start = file.read(16)
    if start.startswith(b"PK"):
        return _other_archive(file)
    if b"TVML" in start[:8].upper():
        return "compiled already: open it with tvmlite.load"
    if start.startswith(_PICKLE_START):
        return _CHECKPOINT
    if start[8:10] == b'{"':
        return f"a safetensors file, which holds weights but no program. {_SAVE_AS_SCRIPT}"
    if start.startswith(b"\x08") and start[2:3] in _ONNX_SECOND_FIELDS:
        return f"an ONNX model, and tvmlite compiles TorchScript. {_FROM_MODULE}"
    return "not a TorchScript file: torch.jit.script(model).save(path) writes one"


def _other_archive(file: IO[bytes]) -> str | None:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = {name.partition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return "a damaged or truncated archive"
    if "constants.pkl" in entries:
        return None
    if "data.pkl" in entries:
        return _CHECKPOINT
    if "archive_format" in entries:
        return f"a torch.export archive, and tvmlite compiles TorchScript. {_FROM_MODULE}"
    return "a ZIP archive with no TorchScript in it"


def _not_a_model(obj: object) -> str:
    if isinstance(obj, Mapping):
        return f"this is a state_dict, which holds weights but no program. {_SAVE_AS_SCRIPT}"
    if isinstance(obj, type) and issubclass(obj, torch.nn.Module):
        return f"{obj.__name__} is a class: compile an instance of it, {obj.__name__}(...).eval()"
    if inspect.ismethod(obj) or isinstance(obj, torch.ScriptMethod):
        return "this is a method: compile its module, and name the method in methods=[...]"
    if type(obj).__name__ in ("ModelProto", "ExportedProgram"):
        return f"tvmlite compiles TorchScript, not a {type(obj).__name__}. {_FROM_MODULE}"
    return (
        "compile takes a TorchScript module or function, an nn.Module, a Python function, or the "
        f"path or binary file of a .pt, not {type(obj).__name__}"
    )
