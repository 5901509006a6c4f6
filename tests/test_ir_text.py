"""The parser of the IR's text, and through it the linker."""

import re

import numpy as np
import pytest
from comparison import compare, run_in_torch, to_numpy
from conformance import control_flow, dim_order, mutation  # noqa: F401
from conformance.registry import CASES
from ir_text import assert_rewrites, compile_ir, ir_of, normalized

import tvmlite

# The text holds neither attributes nor the elements of tensors.
FUNCTIONS = [case for case in CASES if not isinstance(case.program, type) and not case.raises]


@pytest.mark.parametrize("case", FUNCTIONS[::3], ids=lambda case: case.name)
def test_printed_graph_reads_back(case):
    text = ir_of(tvmlite.compile(case.scripted(), optimize=False), "converted")
    if '"...' in text:
        with pytest.raises(tvmlite.FormatError, match="line"):
            compile_ir(text)
        return
    module = compile_ir(text)
    assert ir_of(module, "converted") == text
    for theirs, ours in zip(case.fresh_calls(), case.fresh_calls()):
        compare(module(*to_numpy(ours.args)), run_in_torch(case.scripted(), *theirs.args))


def test_constants_of_every_kind():
    constants = r'None, True, -7, 2.0, -inf, (1-2j), "a\x0a\"", [1, 2], (1.5, ("b")), []'
    text = f"""
    graph(%self: M):
      %all: Any = prim::TupleConstruct({constants})
      return(%all)
    """
    module = compile_ir(text)
    assert ir_of(module, "converted") == normalized(text)
    assert module() == (None, True, -7, 2.0, -np.inf, 1 - 2j, 'a\n"', [1, 2], (1.5, ("b",)), [])


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("float = aten::add(%n, %f)", 3.5),
        ("float = aten::sub(%f, %n)", -2.5),
        ("bool = aten::lt(%n, %f)", False),
    ],
)
def test_the_overload_of_the_exact_types_is_chosen(call, result):
    text = f"graph(%self: M, %n: int, %f: float):\n  %y: {call}\n  return(%y)\n"
    assert compile_ir(text)(3, 0.5) == result


def test_calls_are_expanded():
    assert_rewrites(
        """
        graph(%self: M, %n: int):
          %twice: int = tl::call_method("M", "_twice", %self, %n)
          %again: int = tl::call_function("add", %twice, 1)
          return(%again)
        function M._twice(%self: M, %n: int):
          %sum: int = tl::call_function("add", %n, %n)
          return(%sum)
        function add(%a: int, %b: int):
          %sum: int = aten::add(%a, %b)
          return(%sum)
        """,
        """
        graph(%self: M, %n: int):
          %twice: int = aten::add(%n, %n)
          %again: int = aten::add(%twice, 1)
          return(%again)
        """,
    )


def calls(depth, count):
    """Each function calls the next `count` times."""
    lines = ["graph(%self: M):", '  %r: int = tl::call_function("f0")', "  return(%r)"]
    for level in range(depth):
        lines.append(f"function f{level}:")
        lines += [f'  %r{i}: int = tl::call_function("f{level + 1}")' for i in range(count)]
        lines.append("  return(%r0)")
    return "\n".join([*lines, f"function f{depth}:", "  return(1)"])


def test_expansion_is_limited():
    assert compile_ir(calls(400, 1))() == 1
    with pytest.raises(tvmlite.UnsupportedError, match="calls nest more than 500 deep"):
        compile_ir(calls(600, 1))
    with pytest.raises(tvmlite.UnsupportedError, match="more than 2000000 nodes"):
        compile_ir(calls(40, 2))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%y: int = aten::add(%n, %m)", "line 2 of the IR: nothing defines %m"),
        ("%n: int = aten::neg(%n)", "a second definition of %n"),
        ('%y: int = aten::neg("a")', "fit no operator named aten::neg"),
        ("%y: List = aten::neg(%n)", "wrong number of items"),
        ("%y: int = aten::neg([1, ...])", "expected a variable or a constant"),
        ("%y: int = aten::neg(" + "[" * 300, "nest too deeply"),
        ('%y: int = tl::call_function("absent")', "has no function absent"),
        ('%y: int = tl::call_method("M", "forward", %self)', None),
        ('%y: int = tl::call_method("M", "absent", %self)', "has no method absent"),
        ("%y: int = tl::stored_constant(3)", "a constant that it lacks"),
        ("tl::exit_with(%self)", "ends that has not begun"),
    ],
)
def test_malformed_text_is_named(line, message):
    text = f"graph(%self: M, %n: int):\n  {line}\n  return(%n)\n"
    if message is None:
        with pytest.raises(tvmlite.UnsupportedError, match="recursive calls of forward"):
            compile_ir(text)(1)
    else:
        with pytest.raises(tvmlite.FormatError, match=re.escape(message)):
            compile_ir(text)
