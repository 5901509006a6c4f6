"""str, format, print, warn and raise: the text must be PyTorch's."""

import math

import pytest
import torch
from comparison import SOMETIMES, assert_expression, script_source

import tvmlite

FLOATS = [0.1, 2.0, -0.0, 1e10, 9999999999.0, 1e20, 1e-7, 5e-324, math.nan, math.inf, -math.inf]


def test_str_of_plain_values():
    others = [
        None,
        True,
        -7,
        "é",
        1j,
        -1 - 0.1j,
        2 + 0j,
        (1,),
        (1, "a"),
        [],
        ["a", "b"],
        {"a": [1.0]},
    ]
    for value in [*FLOATS, *others]:
        assert_expression("str(x)", x=value)
    assert_expression("str(x.device), str(x.dtype), str(x.shape)", x=torch.ones(2, 3))


@pytest.mark.parametrize(
    "shape", [(), (0,), (3,), (2, 0), (2, 3), (2, 25), (2, 2, 2), (2, 3, 2, 14)]
)
def test_str_of_tensors(shape):
    x = torch.randn(shape)
    scaled = [x, x * 1e-3, x.abs() * 1e7 + 1e6, x.double() * 1e-120, (x * 9).exp(), x.log()]
    for tensor in [*scaled, (x * 50).long(), (x * 1e12).long(), x > 0, x.half(), x.double() * 1e6]:
        assert_expression("str(x)", x=tensor)


def test_format():
    for template in ["", "{}", "a{}b{}c", "{}{}{}", "{0} {:.2f} {{}}"]:
        assert_expression("s.format(n, [x])", s=template, n=3, x=0.1, raises=SOMETIMES)


def test_percent_format():
    for template in [
        "%d",
        "%i%%",
        "%e",
        "%E",
        "%f",
        "%F",
        "%c",
        "%s",
        "%",
        "%x",
        "%.2f",
        "",
        "%s%s",
    ]:
        for value in [65, -2.75, 1e12, "a", "ab", True, (1, 2.5)]:
            assert_expression("s % x", s=template, x=value, raises=SOMETIMES)


def test_hash():
    for value in [3, True, 0.0, 0.1, "", "abc", "more than eight bytes", (1, "a", 2.5), [1]]:
        assert_expression("hash(x)", x=value, raises=value == [1])


def test_devices():
    for name in ["cpu", "cuda:1", "cuda:01", "cpu:", "gpu", "", "meta"]:
        source = "d = torch.device(s)\nreturn str(d), d.type, d.index, d == x.device"
        assert_expression(source, s=name, x=torch.ones(1), raises=SOMETIMES)


def test_questions_with_one_answer():
    questions = (
        "is_cuda is_cpu is_sparse is_quantized is_mkldnn is_meta requires_grad layout is_leaf"
    )
    answers = ", ".join(f"x.{question}" for question in questions.split())
    assert_expression(f"{answers}, x.get_device(), torch.is_grad_enabled()", x=torch.ones(1))


def test_print_goes_to_pythons_stdout(capsys):
    compiled = tvmlite.compile(
        script_source("def program(n: int):\n  print('n', n, [0.5])\n  print()\n")
    )
    assert capsys.readouterr().out == ""
    compiled(2)
    assert capsys.readouterr().out == "n 2 [0.5]\n\n"


def test_warn_and_raise():
    import warnings

    def program(n: int) -> int:
        if n == 1:
            warnings.warn("only {}".format(n))  # noqa: B028
        if n == 2:
            raise ValueError("bad size {}".format([n, n]))
        assert n != 3, "three"
        return n

    compiled = tvmlite.compile(program)
    with pytest.warns(UserWarning, match="only 1"):
        assert compiled(1) == 1
    with pytest.raises(tvmlite.ExecutionError, match=r"^ValueError: bad size \[2, 2\]"):
        compiled(2)
    with pytest.raises(tvmlite.ExecutionError, match="^AssertionError: three"):
        compiled(3)
