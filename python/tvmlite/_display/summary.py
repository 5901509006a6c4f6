"""What a module is: its methods, state, weights and operators."""

from __future__ import annotations

import reprlib

import numpy as np

from tvmlite import _core
from tvmlite._display.tables import Report, Table, counted, size_text
from tvmlite._errors import UnsupportedError
from tvmlite._module import Module, instance_of, signature_texts

_MOST_ATTRIBUTES = 20


def value_text(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, (list, tuple, dict)):
        return f"{type(value).__name__} of {len(value)}"
    return reprlib.repr(value)


def _state(module: Module) -> Table:
    paths, rows = list(module.attributes), []
    for path in paths[:_MOST_ATTRIBUTES]:
        try:
            rows.append((path, value_text(module.attributes[path])))
        except UnsupportedError:
            rows.append((path, "not readable as NumPy"))
    if len(paths) > len(rows):
        rows.append((f"and {len(paths) - len(rows)} more", ""))
    return Table(("State", "Now"), rows)


def _operators(module: Module, name: str) -> str:
    instance, overloads = _core.target(module.methods[name])
    failures = [_core.unsupported(instance, index) for index in overloads]
    if missing := sorted({operator for failure in failures if failure for operator in failure[2]}):
        return f"cannot run: needs {', '.join(missing)}"
    counts = sorted(module.op_counts(name).items(), key=lambda item: -item[1])
    return ", ".join(f"{operator.removeprefix('aten::')} ×{count}" for operator, count in counts)


def summarize(module: Module) -> Report:
    instance = instance_of(module)
    weights = _core.weight_sizes(instance).values()
    size = f"{size_text(sum(weights))} of weights in {counted(len(weights), 'tensor')}"
    title = f"tvmlite.Module {_core.program_name(instance)}: {size if weights else 'no weights'}"
    # An overloaded name has its overloads listed beside it.
    names = [name for name, method in module.methods.items() if len(_core.target(method)[1]) == 1]
    names.sort(key=lambda name: name != "forward")
    signatures = [signature_texts(module.methods[name]) for name in names]
    operators = [(name, _operators(module, name) or "none") for name in names]
    tables = Table(("Methods",), signatures), _state(module), Table(("Operators", ""), operators)
    return Report(title, tables)
