"""Compiles the text of the IR, and gives it back in a form that tests can compare."""

import re
import textwrap

from tvmlite import _core
from tvmlite._module import make_module
from tvmlite._options import checked_options


def compile_ir(text, *, optimize=True, disable=()):
    options = checked_options(optimize, disable, None, (), True, None)
    return make_module(_core.compile(textwrap.dedent(text).encode(), options))


def normalized(text):
    """Without source lines, and with the variables numbered in the order that they appear."""
    numbers = {}
    text = re.sub(r"  # line \d+", "", textwrap.dedent(text).strip())
    return re.sub(r"%[\w.]+", lambda var: f"%{numbers.setdefault(var[0], len(numbers))}", text)


def ir_of(module, stage="optimized"):
    return normalized(module.ir(stage=stage))


def assert_rewrites(before, after, *, disable=()):
    assert ir_of(compile_ir(before, disable=disable)) == normalized(after)
