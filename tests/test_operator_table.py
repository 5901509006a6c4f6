import collections
import re
from pathlib import Path

import operator_table
import torch
from comparison import FROM_2_14

from tvmlite import _core

ROOT = Path(__file__).parent.parent
# The nodes that PyTorch gives no schema, or one that says too little.
OWN_ROWS = {schema for schema, family, _ in _core.operators() if family == "structure"}
SCHEMAS = [schema for schema, _, _ in _core.operators()]


NEW_IN_2_14 = {"aten::linalg_polar", "aten::linalg_matrix_sqrth"}
GONE_IN_2_14 = {"aten::cholesky", "aten::qr"}


def full_name(schema):
    return schema.partition("(")[0]


def test_no_two_rows_have_one_name():
    counts = collections.Counter(map(full_name, SCHEMAS))
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_row_is_found_by_the_schema_that_pytorch_has_for_it():
    theirs = {full_name(str(schema)): str(schema) for schema in torch._C._jit_get_all_schemas()}
    names = [full_name(s) for s in SCHEMAS if s not in OWN_ROWS and s.startswith(("aten", "prim"))]
    # One row serves PyTorch's overloads that differ only in their results.
    absent = {"prim::EnumValue", *(GONE_IN_2_14 if FROM_2_14 else NEW_IN_2_14)}
    assert {name for name in names if name not in theirs} == absent
    assert [name for name in names if name in theirs and not _core.resolves(theirs[name])] == []


def exists(name):
    """As tl_callee_named finds it: "aten::" is optional, and "add_" is a form of "add"."""
    known = {full_name(schema).removeprefix("aten::") for schema in SCHEMAS}
    name = name.removeprefix("aten::")
    return name in known or re.sub(r"_(\.|$)", r"\1", name) in known


def sources(*folders):
    return [p.read_text() for folder in folders for p in (ROOT / "csrc" / folder).rglob("*.[ch]")]


def test_compositions_name_operators_that_exist():
    choices = re.findall(r"(?:TL_DO|tl_do)\(\s*call,([^,;]*),", "".join(sources(".")))
    named = {name for choice in choices for name in re.findall(r'"([^"]+)"', choice)}
    assert len(named) > 50
    assert sorted(name for name in named if not exists(name)) == []


def test_the_compiler_names_operators_that_exist():
    code = "".join(sources("analysis", "passes", "regions"))
    code += "".join(
        re.findall(r"(?:TL_CALLS|tl_defined_by|tl_callee_named)\([^;{]*", "".join(sources(".")))
    )
    code = re.sub(r"/\*.*?\*/", "", code, flags=re.S)
    named = set(re.findall(r'"((?:aten|prim|tl)::[\w.]+)"', code))
    assert len(named) > 50
    assert sorted(name for name in named if not exists(name)) == []


def test_passes_do_not_compare_the_names_of_operators():
    code = "".join(sources("analysis", "passes", "regions"))
    assert re.findall(r"str(?:n?cmp|str)\([^;]*op->(?:name|full_name|family)", code) == []


def test_the_operators_page_is_current():
    assert (ROOT / "docs" / "operators.md").read_text() == operator_table.page(), "run `make docs`"
