"""What the passes did to a method, and why it misses the fast paths that it does."""

from __future__ import annotations

import os
import re
import textwrap

from tvmlite import _core
from tvmlite._display.nodes import operator_count, read_block
from tvmlite._display.tables import Text, counted, printable

_NOTE = re.compile(r"(\w+): (.*?)(?: \(([^()]*):(\d+)\))?")
_MOST_PLACES = 4
# Notes come under these names too, which are not those of passes.
_HEADINGS = {
    "missed": "Fast paths not taken",
    "declined": "Regions that ran as separate operators in some call so far",
    "detour": "Regions that made extra copies in some call so far",
}


def _notes_by_pass(report: str) -> dict[str, dict[str, list[str]]]:
    """For each pass, the places of each distinct note."""
    notes: dict[str, dict[str, list[str]]] = {name: {} for name in _core.passes()}
    for match in filter(None, map(_NOTE.fullmatch, report.split("\n"))):
        name, note, file, line = match.groups()
        place = f"{os.path.basename(file)}:{line}" if file else ""
        notes.setdefault(name, {}).setdefault(note, []).append(place)
    return notes


def _note_text(note: str, places: list[str]) -> str:
    distinct = [place for place in dict.fromkeys(places) if place]
    shown = distinct[:_MOST_PLACES] + ["..."] * (len(distinct) > _MOST_PLACES)
    times = f" ×{len(places)}" if len(places) > 1 else ""
    return f"  {note}{times}" + (f"  ({', '.join(shown)})" if shown else "")


def explain(method: _core.Caller) -> Text:
    instance, overloads = _core.target(method)
    lines = []
    for index in overloads:
        before, after = (
            operator_count(read_block(_core.graph(instance, index, stage)).nodes)
            for stage in ("converted", "optimized")
        )
        name = _core.signatures(instance)[index][0]
        lines.append(
            f"{name}: {counted(before, 'operator')} as converted, "
            f"{after:,} after folding and the passes"
        )
        notes = _notes_by_pass(_core.report(instance, index))
        for pass_name, its_notes in notes.items():
            if its_notes:
                lines.append(_HEADINGS.get(pass_name, pass_name))
                lines += [_note_text(*note) for note in its_notes.items()]
        if idle := [pass_name for pass_name in notes if not notes[pass_name]]:
            text = f"Nothing to report, or switched off: {', '.join(idle)}"
            lines += textwrap.wrap(text, 88, subsequent_indent="  ")
    return Text("\n".join(map(printable, lines)))
