"""What each width of weights costs and saves, on a user's own inputs."""

from __future__ import annotations

import functools
import math
import statistics
from argparse import Namespace
from typing import Any

import numpy as np

import tvmlite
from tvmlite import _core
from tvmlite._cli.calls import call_times, target_of
from tvmlite._cli.terminal import progress
from tvmlite._cli.values import flatten, read_inputs
from tvmlite._display.tables import Table, size_text, time_text
from tvmlite._module import instance_of
from tvmlite._options import WIDTHS

_Parts = dict[str, "np.ndarray[Any, Any]"]


def _file_size(module: tvmlite.Module) -> int:
    sizes: list[int] = []
    _core.save(instance_of(module), lambda chunk: sizes.append(len(chunk)))
    return sum(sizes)


def _difference_cells(got: _Parts, want: _Parts) -> list[str]:
    """Floats are compared by their distance, and anything else by whether it is equal."""
    if [(name, part.shape) for name, part in got.items()] != [
        (name, part.shape) for name, part in want.items()
    ]:
        return ["other shapes", "-", "-"]
    error = size = largest = 0.0
    floats = others = changed = 0
    for ours, theirs in zip(got.values(), want.values(), strict=True):
        if theirs.dtype.kind not in "fc":
            others += theirs.size
            changed += int(np.sum(ours != theirs))
            continue
        floats += theirs.size
        wide = theirs.astype(np.result_type(theirs, np.float64))
        differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
        distances = np.abs(ours[differs] - wide[differs])
        error += float(np.sum(distances**2))
        size += float(np.sum(np.abs(wide[np.isfinite(wide)]) ** 2))
        largest = float(np.max(distances, initial=largest))
    relative = math.sqrt(error / size) if size else math.inf if error else 0.0
    return [
        f"{100 * relative:.3g}%" if floats else "-",
        f"{largest:.3g}" if floats else "-",
        f"{changed:,} of {others:,}" if others else "-",
    ]


def compare_widths(options: Namespace) -> str:
    """A table with a row for the model as it is, and one for each width."""
    if options.threads is not None:
        tvmlite.set_num_threads(options.threads)
    rows: list[list[str]] = []
    first: tuple[_Parts, float] | None = None
    for width in [None, *dict.fromkeys(options.widths or WIDTHS)]:
        with progress(f"Trying {width or 'the original'} weights"):
            module = tvmlite.load(
                options.model, methods=options.methods, mutable=options.mutable, weights=width
            )
            rows.append([width or "original", size_text(_file_size(module))])
            if not options.inputs:
                continue
            args, kwargs = read_inputs(options.inputs)  # anew, as the model may write to them
            target = target_of(module, options.methods[0] if options.methods else "forward")
            call = functools.partial(target, *args, **kwargs)
            parts = {name: np.array(value) for name, value in flatten(call())}
            seconds = statistics.median(call_times(call, options.seconds))
            first = first or (parts, seconds)
            rows[-1] += _difference_cells(parts, first[0])
            rows[-1] += [time_text(seconds), f"{first[1] / seconds:.2f}x"]
    headings = ["weights", "file", "error", "largest", "changed", "time", "speed"]
    return Table(headings[: len(rows[0])], rows, range(1, len(headings))).text()
