"""What `tvmlite.testing` compares a compiled exported program with."""

from __future__ import annotations

import copy
import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tvmlite._export import exported_program_of
from tvmlite._module import Module
from tvmlite._torch.reference import Outcome, Reference
from tvmlite._torch.scripting import as_scripted

_MARKS = ("archive_format", "serialized_exported_program.json")


class ExportedReference(Reference):
    def _run_in_torch(self, module: Module) -> tuple[Outcome, Any]:
        model = copy.deepcopy(self.model.module())  # which shares its state with the program
        with torch.no_grad():
            return self._call(model, (RuntimeError, AssertionError, LookupError, ValueError)), model


def reference_for(
    model: object, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Reference:
    """Of the kind that suits the model, which may be an archive in memory."""
    if isinstance(model, io.BytesIO) and zipfile.is_zipfile(model):
        is_exported = any(name.endswith(_MARKS) for name in zipfile.ZipFile(model).namelist())
        model.seek(0)
        model = torch.export.load(model) if is_exported else model
    if (program := exported_program_of(model)) is None:
        return Reference(as_scripted(model), method, args, kwargs)
    return ExportedReference(program, method, args, kwargs)
