"""Tables that show as text or as HTML. All that comes from a model is escaped here."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Styles are inline, which outranks a notebook's own. Text takes the page's colour and the rest is
# translucent, to suit light and dark themes.
_TABLE = "border-collapse:collapse;margin:0 0 1em;table-layout:auto;color:inherit"
_CELL = "padding:.2em .7em;vertical-align:top;max-width:none"
_LOOKS = {"th": "border-bottom:1px solid #8888", "td": "font-family:monospace"}
_BAR = "height:.9em;margin-top:.2em;border-radius:2px;background:#3b82f6c0"
_BAR_CELLS = 12


def printable(text: str) -> str:
    """With control characters spelled out, so that a model cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def time_text(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Text(str):
    """A string that a notebook shows as it prints."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class Table:
    """A cell is text, or a float: a share of the whole, which is drawn as a bar."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    numeric: Sequence[int] = ()
    """The columns that align to the right."""

    def text(self) -> str:
        lines = [[_cell_text(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell.rjust(widths[i]) if i in self.numeric else cell.ljust(widths[i])
                for i, cell in enumerate(line)
            ).rstrip()
            for line in lines
        )

    def html(self) -> str:
        head = self._html_row("th", self.headings)
        body = "".join(self._html_row("td", row) for row in self.rows)
        return f'<table style="{_TABLE}"><thead>{head}</thead><tbody>{body}</tbody></table>'

    def _html_row(self, tag: str, cells: Sequence[str | float]) -> str:
        row = ""
        for i, cell in enumerate(cells):
            side = "right;white-space:nowrap" if i in self.numeric else "left"
            style = f"{_CELL};{_LOOKS[tag]};text-align:{side}"
            row += f'<{tag} style="{style}">{_cell_html(cell)}</{tag}>'
        return f"<tr>{row}</tr>"


def _cell_text(cell: str | float) -> str:
    return printable(cell) if isinstance(cell, str) else "█" * round(cell * _BAR_CELLS)


def _cell_html(cell: str | float) -> str:
    if isinstance(cell, str):
        # Notebooks would read a pair of dollar signs as mathematics.
        return html.escape(printable(cell)).replace("$", "<span>$</span>")
    return f'<div style="width:8em"><div style="{_BAR};width:{cell:.1%}"></div></div>'


@dataclass(frozen=True)
class Report:
    title: str
    tables: Sequence[Table]

    def text(self) -> str:
        return "\n\n".join([printable(self.title), *(t.text() for t in self.tables if t.rows)])

    def html(self) -> str:
        tables = "".join(table.html() for table in self.tables if table.rows)
        return f"<div><p><b>{_cell_html(self.title)}</b></p>{tables}</div>"
