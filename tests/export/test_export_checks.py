"""The checks on an exported program's arguments."""

import math

import numpy as np
import pytest
import torch
from archive_files import load
from written_programs import program, records, symbol, zipped

import tvmlite


def checking(shapes=None, **members):
    return load(zipped(records(program(shapes=shapes, **members))))


def ones(*shape):
    return np.ones(shape, np.float32)


def accepts(module, *args):
    try:
        module(*args)
    except tvmlite.ExecutionError:
        return False
    return True


@pytest.mark.parametrize(
    "guard",
    [
        "(N % 2) == 0",
        "N != 3 and N < 7 or not N > 1",
        "(-7) // (N + 1) < -2",
        "(N - 5) % 3 == 1",
        "-N ** 2 + 2 ** N > 0",
        "2 ** -1 * N >= 2.5e0",
        "N / 4 < 1.3",
        "2 < N <= 5",
        "N - 2 - 1 > 12 // 2 // 3",
        "(N << 1 | 1) & 6 ^ N >> 1 > 4",
        "torch.sym_max(3, N) == min(N + 1, 4, 9)",
        "math.ceil(N / 3) + math.floor(N / 2) - math.trunc(-N / 4) == round(N / 2) + 3",
        "torch._sym_sqrt(torch.sym_float(N)) < math.log2(N + 1)",
        "(1 if N > 4 else 2 if N > 2 else 0.5) * abs(N - 4) > 1",
        "N < math.inf and not math.isnan(N) and (N > 3) == True",
        "L['x'].stride()[0] + L['x'].storage_offset() < N",
        "L['flat_args'][0].size()[0] > 4",
    ],
)
def test_a_guard_means_what_it_does_in_python(guard):
    guard = guard.replace("N", "L['x'].size()[0]")
    module = checking(guards_code=[guard])
    verdicts = set()
    for n in range(1, 10):
        x = torch.ones(n)
        verdict = bool(eval(guard, {"math": math, "torch": torch, "L": {"x": x, "flat_args": [x]}}))
        assert accepts(module, x.numpy()) == verdict, n
        verdicts.add(verdict)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    "guard",
    [
        "__import__('os').getpid() > 0",
        "L['x'].sum() > 0",
        "L['y'].size()[0] > 0",
        "L['x'].size()[0] > 0; 1",
        "L['x",
        "",
        "(" * 100_000 + "1",
        "-" * 100_000 + "1",
    ],
    ids=lambda guard: guard[:30],
)
def test_a_guard_that_is_no_arithmetic_is_refused(guard):
    with pytest.raises(tvmlite.UnsupportedError, match="guard that tvmlite cannot check"):
        checking(guards_code=[guard])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((ones(4, 5), ones(4), ones(9)), "dimension 1 of x must be 3, not 5: .* dynamic_shapes"),
        ((ones(9, 3), ones(9), ones(19)), "dimension 0 of x must be at most 8, not 9"),
        ((ones(1, 3), ones(1), ones(3)), "dimension 0 of z must be at least 5, not 3"),
        (
            (ones(4, 3), ones(5), ones(9)),
            "dimension 0 of y to be the same as dimension 0 of x, but .* 5 and .* 4",
        ),
        (
            (ones(4, 3), ones(4), ones(8)),
            r"dimension 0 of z to be 2\*n \+ 1 where dimension 0 of x is n",
        ),
        ((ones(5, 3), ones(5), ones(11)), r"needs y.size\(\)\[0\] != 5, but dimension 0 of y is 5"),
        (
            (ones(4, 3, 1), ones(4), ones(9)),
            r"x must have 2 dimensions, as at export, but its shape is \[4, 3, 1\]",
        ),
        ((ones(4, 3), np.ones(4), ones(9)), "y must be float32, as at export, not float64"),
    ],
)
def test_an_error_names_the_dimension(args, message):
    size = symbol("s0")
    module = checking(
        {"x": [size, 3], "y": [size], "z": [f"Add(Mul(Integer(2), {size}), Integer(1))"]},
        range_constraints={
            "s0": {"min_val": 2, "max_val": 8},
            "2*s0 + 1": {"min_val": 5, "max_val": None},
        },
        guards_code=["L['y'].size()[0] != 5"],
    )
    assert accepts(module, ones(4, 3), ones(4), ones(9))
    with pytest.raises(tvmlite.ExecutionError, match=message):
        module(*args)


def test_a_least_size_of_two_is_not_enforced():
    module = checking(range_constraints={"s0": {"min_val": 2, "max_val": None}})
    assert accepts(module, ones(0)) and accepts(module, ones(1))


def test_sizes_are_tied_through_a_symbol_that_is_no_size():
    size = symbol("s0")
    module = checking({"x": [f"Mul(Integer(3), {size})", f"Add({size}, Integer(-1))"]})
    shapes = [(rows, columns) for rows in range(3, 10) for columns in range(4)]
    assert [shape for shape in shapes if accepts(module, ones(*shape))] == [(3, 0), (6, 1), (9, 2)]
