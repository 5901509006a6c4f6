"""Every row on numbers, strings, lists and dicts against PyTorch, on samples of its types."""

import contextlib
import itertools
import math
import random
import re

import pytest
import torch
from comparison import compare, run_in_torch, script_source

import tvmlite
from tvmlite import _core

FAMILIES = [
    *("number_arithmetic", "number_math", "number_conversions"),
    *("strings", "string_search", "lists", "list_comparisons", "dicts"),
]
SMALL_INTS = [0, 1, -1, 2, 3, -3, 5, 8, -20]
TENSORS = [torch.tensor(1.0), torch.tensor([2.0]), torch.tensor(-1)]
SAMPLES = {
    "bool": [False, True],
    "int": [*SMALL_INTS, 65, 2**31 + 5, -(2**53) - 1, 2**61 + 1],
    "float": [0.0, -0.0, 0.1, 0.5, 1.0, 2.5, -3.5, -0.7, 1e10, 1e300, math.inf, math.nan],
    "complex": [1 + 0j, 0.5 - 2j, -3 + 0.25j],
    "str": [
        "",
        "a",
        " ",
        "ab",
        "aba",
        "a,b,,ab",
        " A\tb c\n",
        "Ab Cd",
        "X1_",
        "12",
        "-1.5e3",
        "\r\nA",
    ],
    "Tensor": TENSORS,
}
SAMPLES["number"] = [0, 3, -7, 2**31 + 5, 0.1, -2.5, math.nan]
# Here PyTorch dies, never ends, or fills the memory.
DIVISIONS = re.compile("remainder|round_to_zero")
NEEDS_PATTERN = re.compile(r"::(count\(|replace|rsplit|rpartition)")
SIZED = re.compile(r"::(factorial|rangelist|mul_?\.(left_t|right_|t)|ldexp)|\(str self, .*int ")


def samples(type_, small):
    name = type_.annotation_str
    name = "str" if type_.kind() in ("VarType", "AnyType") else name
    if name in SAMPLES:
        return SMALL_INTS if small and name == "int" else SAMPLES[name]
    items = [samples(item, small) for item in type_.containedTypes()]
    pick = random.Random(0)
    if type_.kind() == "OptionalType":
        return [None, *items[0]]
    if type_.kind() == "TupleType":
        return [tuple(map(pick.choice, items)) for _ in range(4)]
    ordered = [item for item in items[0] if item == item]
    if type_.kind() == "ListType":
        return [pick.choices(ordered[:6], k=count) for count in (0, 1, 1, 2, 3, 7)]
    return [{key: pick.choice(items[1]) for key in ordered[:count]} for count in (0, 1, 3)]


def is_comparable(schema, args):
    if DIVISIONS.search(schema) and all(type(arg) is int for arg in args) and args[1] == 0:
        return False
    if re.search(r"pow\.\w*complex", schema) and not all(abs(arg) < 1e9 for arg in args):
        return False  # C and C++ differ on which of these are infinite and which are NaN
    if "::center" in schema and args[1] < 0:
        return False
    return not (NEEDS_PATTERN.search(schema) and args[1] == "")


def assert_exact(got, want):
    """Beyond `compare`: floats to the last bit, and the signs of zeros."""
    if isinstance(want, float):
        assert repr(got) == repr(want)
    elif isinstance(want, (list, tuple)):
        for ours, theirs in zip(got, want):
            assert_exact(ours, theirs)


def script_for(text):
    """Calls the operator, and returns its result and what it changes."""
    schema = torch._C.parse_schema(text)
    names = [f"a{i}" for i in range(len(schema.arguments))]
    annotations = [
        re.sub(r"\b(t|tVal|Any)\b", "str", a.type.annotation_str) for a in schema.arguments
    ]
    call = f"torch.ops.{schema.name.replace('::', '.')}({', '.join(names)})"
    changed = [name for name, argument in zip(names, schema.arguments) if argument.is_write]
    return script_source(
        f"def program({', '.join(map(': '.join, zip(names, annotations)))}):\n"
        f"    {'result = ' if schema.returns else ''}{call}\n"
        f"    return {', '.join(['result'] * bool(schema.returns) + changed)}\n"
    )


def cases_for(text, small):
    choices = [samples(each.type, small) for each in torch._C.parse_schema(text).arguments]
    cases = list(itertools.product(*choices))
    return random.Random(1).sample(cases, min(len(cases), 40 * len(choices) or 1))


def check_row(text):
    scripted = script_for(text)
    compiled = tvmlite.compile(scripted)
    for args in cases_for(text, small=SIZED.search(text)):
        if not is_comparable(text, args):
            continue
        want = run_in_torch(scripted, *args)
        try:
            got = compiled(*args)
        except tvmlite.ExecutionError as error:
            assert isinstance(want, Exception), f"{args}: {error}"
            continue
        assert not isinstance(want, Exception), f"{args}: gave {got}, but PyTorch raises"
        if repr(got) == repr(want):
            continue
        try:
            compare(got, want)
            assert_exact(got, want)
        except AssertionError:
            raise AssertionError(f"{args}: gave {got!r}, expected {want!r}") from None


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_match_pytorch(family):
    schemas = [schema for schema, name, _ in _core.operators() if name == family]
    failures = []
    for schema in schemas:
        try:
            if not schema.startswith("prim::TupleIndex"):  # needs a tuple; see test_language.py
                check_row(schema)
        except Exception as error:
            failures.append(f"{schema.partition('(')[0]}: {str(error).strip()[:200]}")
    assert schemas
    assert not failures, "\n".join(failures)


def test_extreme_ints_give_an_answer_or_an_error(monkeypatch):
    """PyTorch overflows or dies on many of these, so there is nothing to compare with."""
    monkeypatch.setitem(SAMPLES, "int", [0, -1, 2**63 - 1, -(2**63), 1 - 2**63])
    answers = 0
    for text in (schema for schema, family, _ in _core.operators() if family in FAMILIES):
        if "int " not in text or "TupleIndex" in text:
            continue
        compiled = tvmlite.compile(script_for(text))
        for args in cases_for(text, small=False):
            if "::replace" in text and args[1] == "":
                continue  # repeats the new text as often as it is told to
            with contextlib.suppress(tvmlite.Error, MemoryError):
                compiled(*args)
                answers += 1
    assert answers > 3000
