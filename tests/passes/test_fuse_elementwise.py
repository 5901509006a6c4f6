"""Elementwise fusion: where it fires, where it must not, and that nobody can tell."""

import functools
import random
import textwrap

import pytest
import torch
from comparison import SOMETIMES, compare_programs, script_source

import tvmlite

FUSED = "tl::fused_elementwise"


@functools.cache
def compile_body(body, parameters="x, y"):
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    scripted = script_source(f"def program({parameters}):\n{lines}\n")
    return tvmlite.compile(scripted), scripted


def operators_run(compiled, *args):
    """The names of the operators that a call really runs, so a region that declines shows."""
    return [name for _, name, *_ in tvmlite._core.profile(compiled, *args)[1]]


def operands(shape=(6, 8)):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, generator=generator), torch.randn(shape, generator=generator)


ONE_REGION = {
    "chain": "return (F.silu(x) * y + torch.tanh(0.5 * x)).clamp(-3.0, 3.0)",
    "broadcast": "return (x[:1].exp() + 1) * y - y[:, :1].abs()",
    "casts": "return ((x > 0).float() * y.double()).to(torch.float16) + x.float().long()",
    "half_rounds_between_steps": "return (x.half() * 1000 + 0.1).float() % 1",
    "slices": "return x[1:, :-1] * 2 + x[:-1, 1:] - y[0, 1:]",
    "chunks_of_a_result": "a, b = (x + y).chunk(2, 1)\nreturn a.sigmoid() * b.tanh()",
    "selects_of_a_result": "z = (x - y).relu()\nreturn z[:, 0] * z[:, 1]",
    "several_outputs": "a = x + y\nb = a * a\nreturn a, b, b > a",
    "in_place_inside": "a = x * 2\na.add_(y).relu_()\nreturn a",
    "in_place_narrows": "a = x * 2\na.add_(y.double())\nreturn a / 3",
    "in_place_on_an_argument": "return x.mul_(2).sigmoid_()",
    "read_after_write": "return x.mul_(3) + 1",
    "copy_into_a_slice": "x[1:3] = y[:2] * 2 + 1\nreturn x",
    "copy_broadcasts": "x.copy_(y[0].long() * 2)\nreturn x",
    "copy_over_its_sources": "x[1:-1, 1:-1] = 0.5 * (x[:-2, 1:-1] + x[1:-1, 2:])\nreturn x",
    "copy_transposed": "x[:, :6] = x[:, :6].t() + 1\nreturn x",
    "one_element_operands": "return (x * y[0, 0].double() + y[1, 1].long()) * y[0, 0]",
    "constant_divisors": "return (x * 50).long() // 3 % 7",
    "where": "return torch.where((x > 0) & (y < 0), x * 2, 0.5).masked_fill(x < -1, 3.0)",
}


@pytest.mark.parametrize("name", ONE_REGION)
def test_fuses(name):
    compiled, scripted = compile_body(ONE_REGION[name])
    x, y = operands()
    ran = operators_run(compiled, x.clone(), y.clone())
    assert [name for name in ran if not name.startswith("prim::")] == [FUSED]
    wide = operands((70, 150))
    for args in [
        (x, y),
        (x, x),
        (x.double(), y),
        (x.t().contiguous().t(), y),
        wide,
        (x[:0], y[:0]),
    ]:
        compare_programs(compiled, scripted, args, raises=SOMETIMES)
    shared = torch.arange(60.0)
    compare_programs(compiled, scripted, (shared[:48].view(6, 8), shared[3:51].view(6, 8)))


@pytest.mark.parametrize(
    "body",
    [
        "return x + y",
        "a = x + 1\nx.zero_()\nreturn a * y",
        "a = x + 1\nb = a.sum()\nreturn a * b",
        "a = x + 1\nprint(0)\nreturn a * y",
        "a = x + 1\nif bool(y.sum() > 0):\n    a = a * 2\nreturn a",
    ],
)
def test_does_not_fuse(body):
    compiled, scripted = compile_body(body)
    assert FUSED not in compiled.ir()
    compare_programs(compiled, scripted, operands())


def test_a_constant_divisor_that_wraps_to_zero_raises():
    program = compile_body("return (x + y) % 256")
    compare_programs(*program, [torch.ones(3, dtype=torch.uint8)] * 2, raises=True)


def test_an_error_keeps_its_operator_and_line():
    compiled, _ = compile_body("a = x + 1\nb = a // y\nreturn b * 2")
    for y in (torch.tensor([1, 0]), torch.tensor([1, 2, 3])):
        with pytest.raises(tvmlite.ExecutionError, match=r"(?s)floor_divide.*line 3"):
            compiled(torch.tensor([4, 5]), y)


def test_shapes_and_numbers_change_each_turn():
    body = """
        total = x[0] * 0
        for i in range(1, n):
            x = (x[1:] * i + y[i:]).tanh()
            total = total + (x * 0.5 - i).sum(0)
        return total
    """
    compare_programs(*compile_body(body, "x, y, n: int"), (*operands((20, 5)), 12))


def test_a_chain_longer_than_a_region():
    body = "".join(f"x = (x * {i / 50} + y).clamp(-2.0, {i + 1})\n" for i in range(60))
    compare_programs(*compile_body(body + "return x"), operands((3, 700)))


@pytest.mark.parametrize(
    "update",
    [
        "x[1:-1, 1:-1] = 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])",
        "x[3:, 1:] += x[:-3, :-1] * y[3:, 1:]",
        "x[:-1] = x[1:] - y[0].exp()",
        "x[1:] = x[:-1] + x[:1]",
        "x[:, 1:] = (x[:, :-1] > 0).double()",
    ],
)
def test_writes_over_its_sources_on_threads(update, thread_count):
    program = compile_body(f"for _ in range(2):\n    {update}\nreturn x")
    for shape in [(300, 301), (13, 200), (5000, 7), (5, 30_000)]:
        compare_programs(*program, operands(shape))


STATEMENTS = [
    *(f"{{new}} = {{a}} {operator} {{b}}" for operator in "+-*"),
    "{new} = {a} / ({b}.abs() + 1)",
    "{new} = 2 - {a} * 0.5",
    "{new} = torch.maximum({a}, {b})",
    "{new} = torch.where({a} > {b}, {a}, 0.25)",
    "{new} = {a}.clamp(-1.0, 1.5)",
    "{new} = {a}.tanh()",
    "{new} = F.gelu({a})",
    "{new} = ({a}.double() * {b}).float()",
    "{new} = {a}.float()",
    "{new} = {a}[:1]",
    "{new} = {a}[:, -1:]",
    "{new} = {a}.t()",
    "{new} = {a}.relu_()",
    "{new} = {a}.add_({b} * 2)",
    "{new} = {a}.copy_({b} + 1)",
    "{new} = {a}\n{a}[1:] = {b}[:-1] * 3",
]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    chance = random.Random(seed)
    ran = 0
    for _ in range(25):
        names, lines = ["x", "y"], []
        for index in range(chance.randrange(3, 12)):
            a, b = chance.choice(names[-3:]), chance.choice(names)
            lines.append(chance.choice(STATEMENTS).format(new=f"v{index}", a=a, b=b))
            names.append(f"v{index}")
        body = "\n".join([*lines, f"return {names[-1]}, {chance.choice(names)}"])
        compiled, scripted = compile_body(body)
        for size in (2, 7, 101):
            x, y = operands((size, size))
            try:
                ran += compare_programs(
                    compiled,
                    scripted,
                    chance.choice([(x, y), (x, x), (x, y.t())]),
                    raises=SOMETIMES,
                )
            except AssertionError as error:
                raise AssertionError(f"{body}\n{error}") from error
    assert ran > 25


def test_a_trace_with_wrapped_numbers():
    def gelu(x, _):
        return 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.044715 * torch.pow(x, 3.0))))

    traced = torch.jit.trace(gelu, operands())
    compiled = tvmlite.compile(traced)
    assert operators_run(compiled, *operands()) == [FUSED]
    for dtype in (torch.float32, torch.float64, torch.int32):
        compare_programs(compiled, traced, [x.to(dtype) for x in operands((9, 50))])


@pytest.mark.parametrize("count", [*range(1, 20), 63, 64, 65, 71, 72, 73, 127, 129, 137, 200])
def test_every_link_of_a_chain_at_every_tail(count):
    body = """
        a = (2 - x * y) / (y.abs() + 1) - 1
        b = y - torch.maximum(F.leaky_relu(-a, 0.1), x).square()
        x.add_(y / (b.reciprocal().clamp(low, 3.0).relu() + 1).sqrt())
        return torch.minimum(b / 3, y), x
    """
    program = compile_body(body, "x, y, low: float")
    x, y = operands((count,))
    y[0] = torch.nan
    for low in (-1.0, torch.nan):
        compare_programs(*program, (x, y, low))
