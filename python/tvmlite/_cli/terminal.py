"""Writing to a terminal."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tvmlite._display.tables import printable

_TICK_SECONDS = 0.25
_CLEAR_LINE = "\r\x1b[K"


def say(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    shown = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(
        _CLEAR_LINE * stream.isatty() + shown.encode(encoding, "replace").decode(encoding),
        file=stream,
    )


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Shows the activity and a running clock, if it lasts and someone is watching."""
    if not sys.stderr.isatty():
        yield
        return
    start, done = time.monotonic(), threading.Event()

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            line = f"{printable(activity)} ... {time.monotonic() - start:.1f} s"
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()
