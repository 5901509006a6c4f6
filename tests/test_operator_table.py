import collections
import re
from pathlib import Path

import operator_table
import torch

from tvmlite import _core

ROOT = Path(__file__).parent.parent
# The nodes that PyTorch gives no schema, or one that says too little.
OWN_ROWS = {schema for schema, family, _ in _core.operators() if family == "structure"}
SCHEMAS = [schema for schema, _, _ in _core.operators()]


NEW_IN_2_14 = {"aten::linalg_polar", "aten::linalg_matrix_sqrth"}


def full_name(schema):
    return schema.partition("(")[0]


def test_no_two_rows_have_one_name():
    counts = collections.Counter(map(full_name, SCHEMAS))
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_row_is_found_by_the_schema_that_pytorch_has_for_it():
    theirs = {full_name(str(schema)): str(schema) for schema in torch._C._jit_get_all_schemas()}
    names = [full_name(s) for s in SCHEMAS if s not in OWN_ROWS and s.startswith(("aten", "prim"))]
    # One row serves PyTorch's overloads that differ only in their results.
    assert {name for name in names if name not in theirs} - NEW_IN_2_14 == {"prim::EnumValue"}
    assert [name for name in names if name in theirs and not _core.resolves(theirs[name])] == []


def test_compositions_name_operators_that_exist():
    known = {full_name(schema).removeprefix("aten::") for schema in SCHEMAS}
    named = {
        name
        for path in (ROOT / "csrc").rglob("*.c")
        for name in re.findall(r'(?:TL_DO|tl_do)\(\s*call,\s*"([^"]+)"', path.read_text())
    }
    assert len(named) > 50
    assert (
        sorted(name for name in named if not {name, re.sub(r"_(\.|$)", r"\1", name)} & known) == []
    )


def test_the_operators_page_is_current():
    assert (ROOT / "docs" / "operators.md").read_text() == operator_table.page(), "run `make docs`"
