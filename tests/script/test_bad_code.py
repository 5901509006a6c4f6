"""Code that we cannot run or read, and the lines that errors name."""

import inspect
import random
import re

import numpy as np
import pytest
import torch
from archive_files import load, records_of, saved, zipped
from saved_code import CODE, handwritten, with_forward
from torch import nn

import tvmlite

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("a, b = ops.mine.split(x, 2)\ny = torch.add(a, b[0])", "mine::split"),
        ("y = torch.operator_of_the_future(x, mode='fast')", "aten::operator_of_the_future"),
        ("y = torch.relu(x, 'fast')", r"aten::relu[\s\S]*takes \(Tensor, str\)"),
        ("y = torch.fbgemm_pack_quantized_matrix(x)", "this form of quantization"),
        (
            "q = __torch__.torch.classes.mine.Queue.__new__(__torch__.torch.classes.mine.Queue)\n"
            "y = (q).pop()",
            r"mine\.Queue[\s\S]*written in C\+\+",
        ),
    ],
)
def test_what_we_lack_is_an_error_only_where_it_is_needed(lines, named):
    indented = lines.replace("\n", "\n  ")
    body = f"if {{}}:\n  {indented}\nelse:\n  y = torch.neg(x)\nreturn torch.mul(y, 2)"
    parameters = "x: Tensor, flag: bool"
    live = with_forward(parameters, "Tensor", body.format("flag"))
    with pytest.raises(tvmlite.UnsupportedError, match=named):
        load(live)
    np.testing.assert_array_equal(load(live, strict=False)(X, False), -2 * X)
    dead = with_forward(parameters, "Tensor", body.format("torch.eq(1, 2)"))
    np.testing.assert_array_equal(load(dead)(X, True), -2 * X)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return y", r"y is not defined \(code/__torch__.py, line 5\)"),
        ("return 1.5", "expected int but found float"),
        ("return x + 1", "expected the end of the line"),
        ("return 9223372036854775808", "too large"),
        ("return torch.len('abc)", "a string does not end"),
        ("a, b = (x,)\nreturn a", "cannot be unpacked into 2"),
        ("return ((x,))[1]", "out of range"),
        ("return self.missing", "no attribute 'missing'"),
        ("return (self).missing()", "no method 'missing'"),
        ("return __torch__.missing(x)", "__torch__.missing is not defined"),
        ("return CONSTANTS.c0", "CONSTANTS.c0 is not defined"),
        ("if bool(x):\n  return 1\nreturn 2", "only at its end"),
        ("if bool(x):\n  y = 1\nreturn y", "y is not defined"),
        ("for i in range(2):\n  x = 'a'\nreturn x", "expected int but found str"),
        ("y : __torch__.Loop = None\nreturn x", "holds itself"),
        ("return " + "(" * 300 + "x" + ")" * 300, "nests too deeply"),
        ("return self" + ".a" * 300, "nests too deeply"),
        ("t = (x,)\n" + "t = (t, t)\n" * 40 + "return x", "parts"),
    ],
    ids=lambda text: text[:20],
)
def test_malformed_code_is_a_format_error(body, message):
    rest = "class Loop(NamedTuple):\n  next : Optional[__torch__.Loop]\n"
    with pytest.raises(tvmlite.FormatError, match=message):
        load(with_forward("x: int", "int", body, rest=rest))


def test_recursion_and_deep_blocks_are_refused():
    with pytest.raises(tvmlite.UnsupportedError, match="recursi"):
        load(with_forward("x: int", "int", "return (self).forward(x, )"))(1)
    nested = "".join(f"{' ' * depth}if x:\n" for depth in range(1100)) + " " * 1100 + "pass\n"
    with pytest.raises(tvmlite.UnsupportedError, match="nest more than"):
        load(with_forward("x: bool", "bool", nested + "return x"))


def test_a_delegate_is_named():
    field = "backend : __torch__.torch.classes.__backends__.coreml"
    with pytest.raises(tvmlite.FormatError, match="delegate coreml"):
        load(handwritten(field))


class Mismatched(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        x = x + 1
        return self.head(x)


def message_of(archive):
    with pytest.raises(tvmlite.ExecutionError) as caught:
        load(archive)(X)
    return str(caught.value)


@pytest.mark.parametrize("make", [torch.jit.script, lambda m: torch.jit.trace(m, torch.ones(1, 4))])
def test_an_error_has_the_authors_line(make):
    lines, first = inspect.getsourcelines(Mismatched.forward)
    message = message_of(saved(make(Mismatched())))
    assert re.search(rf"test_bad_code\.py\D+{first + len(lines) - 1}\b", message)


@pytest.mark.parametrize("record", [None, b"", b"\x80\x02(K\x01K\x02t."])
def test_with_no_usable_debug_record_an_error_has_the_files_own_line(record):
    records = records_of(with_forward("x: Tensor", "Tensor", "return torch.mm(x, x)"))
    if record is not None:
        records[f"{CODE}.debug_pkl"] = record
    assert re.search(r"code/__torch__\.py\D+5\b", message_of(zipped(records)))


def test_shuffled_code_never_crashes():
    """Whole words and lines are swapped, which gets further into the compiler than bytes do."""
    records = records_of(saved(torch.jit.script(nn.LSTM(2, 2))))
    path = max((name for name in records if name.endswith(".py")), key=lambda n: len(records[n]))
    generator, outcomes = random.Random(0), set()
    for _ in range(300):
        parts = re.findall(generator.choice([rb"\w+|\W", rb".*\n"]), records[path])
        parts[generator.randrange(len(parts))] = generator.choice(parts)
        try:
            load(zipped({**records, path: b"".join(parts)}))
            outcomes.add("opened")
        except (tvmlite.FormatError, tvmlite.UnsupportedError):
            outcomes.add("refused")
    assert outcomes == {"opened", "refused"}
