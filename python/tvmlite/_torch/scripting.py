"""Turns what a user hands to `compile` into TorchScript, or says what it is instead."""

from __future__ import annotations

import importlib.util
import inspect
import io
import warnings
from collections.abc import Mapping
from typing import IO, Any

import torch

from tvmlite._errors import FormatError, UnsupportedError

_SAVE_AS_SCRIPT = (
    "Build the model, load the weights into it with load_state_dict, and pass the model to "
    "tvmlite.compile (or save it with torch.jit.script(model).save(path))."
)
_FROM_MODULE = "Pass the PyTorch module that it was exported from."
_EXPORT_INSTEAD = """Exporting it usually works:

    batch = {0: torch.export.Dim.AUTO}  # the dimensions of x that may vary
    program = torch.export.export(model.eval(), (x,), dynamic_shapes=(batch,))
    compiled = tvmlite.compile(program)

"""
_NEEDS_TORCHVISION = "torchvision::"


def as_scripted(obj: Any) -> Any:
    """A ScriptModule or a ScriptFunction."""
    if isinstance(obj, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
        return obj
    with warnings.catch_warnings():
        for category in (DeprecationWarning, FutureWarning):
            warnings.filterwarnings("ignore", r".*torch\.jit\.", category)
        if isinstance(obj, torch.nn.Module) or inspect.isfunction(obj):
            return _script(obj)
        if isinstance(obj, io.BytesIO):  # only as the reference of tvmlite.testing
            return _load(obj)
    raise TypeError(_not_a_model(obj))


def _script(obj: Any) -> Any:
    try:
        return torch.jit.script(obj)
    except Exception as error:  # the script compiler raises classes of all kinds
        name = getattr(obj, "__name__", type(obj).__name__)
        raise UnsupportedError(
            f"torch.jit.script cannot compile {name}. "
            f"{_EXPORT_INSTEAD if isinstance(obj, torch.nn.Module) else ''}"
            "Change what the message below points to, or, if no branch depends on the inputs, pass "
            f"torch.jit.trace(model, example_inputs).\n{error}"
        ) from error


def _load(file: IO[bytes]) -> Any:
    try:
        return _load_archive(file)
    except (RuntimeError, ValueError, IndexError) as error:
        if _NEEDS_TORCHVISION in str(error):
            raise UnsupportedError("PyTorch needs torchvision to load the file") from error
        raise FormatError(f"PyTorch cannot load the file: {str(error).strip()}") from error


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


def _not_a_model(obj: object) -> str:
    if isinstance(obj, Mapping):
        return f"this is a state_dict, which holds weights but no program. {_SAVE_AS_SCRIPT}"
    if isinstance(obj, type) and issubclass(obj, torch.nn.Module):
        return f"{obj.__name__} is a class: compile an instance of it, {obj.__name__}(...).eval()"
    if inspect.ismethod(obj) or isinstance(obj, torch.ScriptMethod):
        return "this is a method: compile its module, and name the method in methods=[...]"
    if type(obj).__name__ == "ModelProto":
        return f"tvmlite compiles TorchScript, not a {type(obj).__name__}. {_FROM_MODULE}"
    return (
        "compile takes a TorchScript module or function, an ExportedProgram, an nn.Module, a "
        f"Python function, or the path or binary file of a saved one, not {type(obj).__name__}"
    )
