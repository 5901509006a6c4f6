"""Live programs of torch.export and torch.compile. Python only transcribes them for the converter.

This module and `objects` may be imported without PyTorch.
"""

from __future__ import annotations

import sys
from typing import Any


def exported_program_of(model: Any) -> Any:
    """The ExportedProgram that the model is, or that ExecuTorch's `to_edge` made; or None."""
    if type(model).__name__ == "EdgeProgramManager":
        return model.exported_program()
    export = sys.modules.get("torch.export")
    return model if export and isinstance(model, export.ExportedProgram) else None
