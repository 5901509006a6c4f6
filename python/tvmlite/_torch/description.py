"""The tables of a model's description, which csrc/frontend/description/convert.h specifies."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any


class Table(list[Any]):
    """Rows that other rows name by their position."""

    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}

    def add(self, row: Any) -> int:
        self.append(row)
        return len(self) - 1

    def intern(self, row: Any, key: Hashable = None) -> int:
        """Adds the row unless one with the same key, by default the row itself, is there."""
        key = row if key is None else key
        position = self._positions.get(key)
        if position is None:
            position = self._positions[key] = self.add(row)
        return position
