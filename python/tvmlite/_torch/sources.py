"""The file, line, text and submodule that a node came from."""

from __future__ import annotations

import linecache
import re
from typing import Any

from tvmlite import _core
from tvmlite._torch.description import Table

_SCRIPT_PLACE = re.compile(r'\s*File "(.*)", line (\d+)')
_UNDERLINED = re.compile(r"^(.*)\n\s*~+(?: <--- HERE)?\s*$", re.MULTILINE)
_SUBMODULE = re.compile(r"(?:^|\.)(?!UNKNOWN_INSTANCE\(|SELF\()([^.(]+)\([^)]*\)")


def place_of(source_range: str) -> tuple[str | None, int, str | None, bool]:
    """The file, the line, its text, and whether the node may be of a trace."""
    if traced := _core.traced_place(source_range):
        text = linecache.getline(*traced).strip() if traced[0].endswith(".py") else ""
        return *traced, text or None, True
    place, line = _SCRIPT_PLACE.match(source_range), _UNDERLINED.search(source_range)
    file, number = (place[1], int(place[2])) if place else (None, 0)
    # A file with no debug records gives places in its own code.
    return file, number, line[1].strip() if line else None, (file or "").startswith("code/")


class Sources(Table):
    def of(self, node: Any, has_example_types: bool) -> int:
        """Only a trace that was never saved knows the shapes of its example."""
        key = (node.sourceRange(), node.getModuleHierarchy(), has_example_types)
        if key not in self._positions:
            *place, may_be_traced = place_of(key[0])
            scope = ".".join(_SUBMODULE.findall(key[1])) or None
            self._positions[key] = self.intern((*place, scope, may_be_traced and not key[2]))
        return self._positions[key]
