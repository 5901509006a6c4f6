"""Where one call spent its time."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tvmlite import _core
from tvmlite._display.tables import Report, Table, counted, shorten, time_text

_MOST_ROWS = 12
_MOST_SUBMODULES = 24
_ROOT = "(root)"


class Row(NamedTuple):
    name: str
    calls: int
    seconds: float


class Work(NamedTuple):
    """The calls of one operator or fused region of the program, on tensors of the same shapes."""

    operator: str
    fused: tuple[str, ...]
    """The other operators that ran as one with it."""
    shapes: str
    line: str
    submodule: str
    calls: int
    seconds: float
    plans: int
    """How many of the calls had to plan."""
    declined: str | None
    """Why a fused region left these calls to its separate operators."""


def line_text(source: _core.Source | None) -> str:
    if source is None or not (source[0] or source[2]):
        return "(no source)"
    file, line, text, _ = source
    place = f"{os.path.basename(file)}:{line}" if file else ""
    return f"{place}  {text or ''}".strip()


def _gather(events: list[_core.Event]) -> list[Work]:
    groups: dict[tuple[int, _core.Details], list[_core.Event]] = {}
    for event in events:
        groups.setdefault((event[0], event[2]), []).append(event)
    works = [
        Work(
            operator,
            fused,
            shapes,
            line_text(source),
            (source and source[3]) or _ROOT,
            calls=len(group),
            seconds=sum(event[4] for event in group) / 1e9,
            plans=sum(event[5] for event in group),
            declined=reason,
        )
        for (_, (operator, source, fused, shapes, reason)), group in groups.items()
    ]
    return sorted(works, key=lambda work: -work.seconds)


def _totals(works: list[Work], names_of: Callable[[Work], Iterable[str]]) -> list[Row]:
    totals: dict[str, Row] = {}
    for work in works:
        for name in names_of(work):
            _, calls, seconds = totals.get(name, (name, 0, 0.0))
            totals[name] = Row(name, calls + work.calls, seconds + work.seconds)
    return sorted(totals.values(), key=lambda row: -row.seconds)


def _with_parents(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _fused_text(work: Work) -> str:
    others = Counter(name.removeprefix("aten::") for name in work.fused)
    names = [name if count == 1 else f"{name} ×{count}" for name, count in others.items()]
    return shorten(" + ".join([work.operator, *names]), 60)


def _place_text(work: Work) -> str:
    place = work.line.partition("  ")[0]
    return shorten(place if work.submodule == _ROOT else f"{work.submodule}, {place}", 60)


class Profile:
    """The time of one call by operator, by source line and by submodule. Rows come slowest first.

    A fused region counts towards the operator that does most of its work. A call with new shapes
    includes the time to plan for them, so profile a second call.
    """

    def __init__(self, result: Any, events: list[_core.Event], declines: list[_core.Event]) -> None:
        self._events = events
        self.result = result
        """What the call returned."""
        self.work = _gather(events)
        """Each operator or fused region of the program that ran, for each set of shapes."""
        self.declined = _gather(declines)
        """The fused regions that did not run. Their operators are in the other rows, one by one."""
        self.seconds = sum(event[4] for event in events) / 1e9
        """Spent in operators."""
        self.by_operator = _totals(self.work, lambda work: [work.operator])
        self.by_line = _totals(self.work, lambda work: [work.line])
        self.by_submodule = _totals(self.work, lambda work: [work.submodule])
        """Without what their own submodules spent."""
        self.submodule_totals = _totals(self.work, lambda work: _with_parents(work.submodule))
        """With it."""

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
                "args": {
                    "line": line_text(source),
                    "submodule": source and source[3],
                    "fused": fused,
                    "shapes": shapes,
                },
            }
            for _, _, (operator, source, fused, shapes, _), start, duration, _ in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)

    def _table(self, headings: Sequence[str], rows: list[tuple[Row | Work, list[str]]]) -> Table:
        """Each row's time and calls, and then its texts under `headings`."""
        cells: list[list[str | float]] = []
        for row, texts in rows:
            share = row.seconds / self.seconds if self.seconds else 0.0
            cells.append([time_text(row.seconds), f"{share:.1%}", share, f"{row.calls:,}", *texts])
        return Table(("Time", "Share", "", "Calls", *headings), cells, numeric=(0, 1, 3))

    def _slowest(self, headings: Sequence[str], rows: list[tuple[Row | Work, list[str]]]) -> Table:
        shown, rest = rows[:_MOST_ROWS], [row for row, _ in rows[_MOST_ROWS:]]
        if rest:
            calls, seconds = sum(row.calls for row in rest), sum(row.seconds for row in rest)
            others = Row(f"and {len(rest)} more", calls, seconds)
            shown.append((others, [others.name] + [""] * (len(headings) - 1)))
        return self._table(headings, shown)

    def _submodule_tree(self) -> Table:
        """The slowest submodules, each below its parent. No parent is faster than its child."""
        ranked = sorted(self.submodule_totals, key=lambda row: (-row.seconds, len(row.name)))
        ranks = {row.name: rank for rank, row in enumerate(ranked)}
        shown = sorted(
            ranked[:_MOST_SUBMODULES],
            key=lambda row: [ranks[name] for name in _with_parents(row.name)],
        )
        return self._table(
            ["Submodule, with those inside it"],
            [(row, [shorten("· " * row.name.count(".") + row.name, 80)]) for row in shown],
        )

    def _declined_table(self) -> Table:
        calls: Counter[tuple[str, str, str]] = Counter()
        shapes: dict[tuple[str, str, str], str] = {}
        for work in self.declined:
            key = (_fused_text(work), _place_text(work), work.declined or "")
            calls[key] += work.calls
            shapes.setdefault(key, shorten(work.shapes, 60))
        rows = [
            (f"{count:,}", key[0], shapes[key], key[1], key[2])
            for key, count in calls.most_common(_MOST_ROWS)
        ]
        return Table(("Calls", "Region that declined", "Shapes", "Where", "Because"), rows, (0,))

    def _report(self) -> Report:
        tables = [
            self._slowest([heading], [(row, [shorten(row.name, 80)]) for row in rows])
            for heading, rows in (("Operator", self.by_operator), ("Line", self.by_line))
        ]
        if any(row.name != _ROOT for row in self.by_submodule):
            tables.append(self._submodule_tree())
        tables.append(
            self._slowest(
                ["Operator + fused with it", "Shapes", "Where"],
                [(w, [_fused_text(w), shorten(w.shapes, 80), _place_text(w)]) for w in self.work],
            )
        )
        title = f"{time_text(self.seconds)} in {counted(len(self._events), 'operator call')}"
        if plans := sum(work.plans for work in self.work):
            title += f", of which {plans:,} planned for new shapes"
        return Report(title, [*tables, self._declined_table()])

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
