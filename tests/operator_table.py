"""Prints docs/operators.md from the operator table."""

import collections

from tvmlite import _core

HEADER = """\
# Operators

`make docs` writes this page from the operator table; `tvmlite.supported_ops()` gives the list.

The in-place form (`add_`) and the `out=` form of an operator come with it. A name stands for the
overloads that scripts and traces use, and `aten::` is left out. An overload, dtype or mode that is
missing is refused with an `UnsupportedError`. Each row is one file's family in `csrc/ops/`.

| Family | Operators |
|---|---|
"""


def page():
    families = collections.defaultdict(set)
    for schema, family, _ in _core.operators():
        name = schema.partition("(")[0].partition(".")[0]
        if not name.startswith("tl::"):
            families[family].add(name.removeprefix("aten::"))
    rows = (
        f"| {family.replace('_', ' ')} | {' '.join(f'`{name}`' for name in sorted(names))} |\n"
        for family, names in sorted(families.items())
    )
    return HEADER + "".join(rows)


if __name__ == "__main__":
    print(page(), end="")
