"""Where one call spent its time."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from tvmlite import _core
from tvmlite._display.tables import Report, Table, counted, shorten, time_text

_MOST_ROWS = 12


class Row(NamedTuple):
    name: str
    calls: int
    seconds: float


def line_text(source: _core.Source | None) -> str:
    if source is None or not (source[0] or source[2]):
        return "(no source)"
    file, line, text, _ = source
    place = f"{os.path.basename(file)}:{line}" if file else ""
    return f"{place}  {text or ''}".strip()


class Profile:
    """The time of one call by operator, by source line and by submodule. Rows come slowest first.

    A call with new shapes includes the time to plan for them, so profile a second call.
    """

    def __init__(self, result: Any, events: list[_core.Event]) -> None:
        self._events = events
        self.result = result
        """What the call returned."""
        self.seconds = sum(event[4] for event in events) / 1e9
        """Spent in operators."""
        self.by_operator = self._totals(lambda operator, _: operator)
        self.by_line = self._totals(lambda _, source: line_text(source))
        self.by_submodule = self._totals(lambda _, source: (source and source[3]) or "(root)")

    def _totals(self, name_of: Callable[[str, _core.Source | None], str]) -> list[Row]:
        names: dict[int, str] = {}
        durations: dict[str, list[int]] = {}
        for node, operator, source, _, duration in self._events:
            if node not in names:
                names[node] = name_of(operator, source)
            durations.setdefault(names[node], []).append(duration)
        rows = [Row(name, len(each), sum(each) / 1e9) for name, each in durations.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes every operator call as JSON, for chrome://tracing or Perfetto."""
        origin = min((event[3] for event in self._events), default=0)
        events = [
            {
                "name": operator,
                "ph": "X",
                "pid": 0,
                "tid": 0,
                "ts": (start - origin) / 1000,
                "dur": duration / 1000,
                "args": {"line": line_text(source), "submodule": source and source[3]},
            }
            for _, operator, source, start, duration in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)

    def _table(self, heading: str, rows: list[Row]) -> Table:
        shown, rest = rows[:_MOST_ROWS], rows[_MOST_ROWS:]
        if rest:
            calls, seconds = sum(row.calls for row in rest), sum(row.seconds for row in rest)
            shown.append(Row(f"and {len(rest)} more", calls, seconds))
        shares = [row.seconds / self.seconds if self.seconds else 0.0 for row in shown]
        cells: list[tuple[str | float, ...]] = [
            (time_text(row.seconds), f"{share:.1%}", share, f"{row.calls:,}", shorten(row.name, 80))
            for row, share in zip(shown, shares, strict=True)
        ]
        return Table(("Time", "Share", "", "Calls", heading), cells, numeric=(0, 1, 3))

    def _report(self) -> Report:
        tables = [self._table("Operator", self.by_operator), self._table("Line", self.by_line)]
        if len(self.by_submodule) > 1:
            tables.append(self._table("Submodule", self.by_submodule))
        return Report(
            f"{time_text(self.seconds)} in {counted(len(self._events), 'operator call')}", tables
        )

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
