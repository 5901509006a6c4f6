"""Checks that each folder of csrc/ includes only itself and the folders below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. docs/architecture.md says what each is for.
LAYERS = (
    *("include", "base", "kernels", "values", "dispatch", "tiles", "ops", "ir", "analysis"),
    *("passes", "regions", "frontend", "vm", "format", "api", "binding"),
)
CSRC = Path(__file__).resolve().parent.parent / "csrc"


def faults(path: Path) -> Iterator[str]:
    layer = path.relative_to(CSRC).parts[0]
    if layer not in LAYERS:
        yield f"{path}: the folder {layer} has no place among the layers"
        return
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for folder in re.findall(r'^#\s*include\s*"([^"/]+)/', path.read_text(), re.MULTILINE):
        if folder not in allowed:
            yield f"{path}: {layer}/ may not include from {folder}/"


if __name__ == "__main__":
    sys.exit("\n".join(fault for path in CSRC.rglob("*.[ch]") for fault in faults(path)) or None)
