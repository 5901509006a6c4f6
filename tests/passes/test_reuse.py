"""Common subexpressions and loop-invariant motion."""

import pytest
from comparison import SOMETIMES
from rewriting import in_loops, left, optimized, ramp

import tvmlite

LOOP = "s = y * 0; for i in range(n):; \t"


def aliased(n):
    x = ramp(3)
    return x, x, n


@pytest.mark.parametrize(
    ("source", "operator", "count"),
    [
        ("return x.exp() + x.exp()", "exp", 1),
        ("return x.exp(), x.exp() * 2", "exp", 1),
        ("a = x.exp(); return a + x.exp() if n > 1 else a * 2", "exp", 1),
        ("z = x * 2; a = z.exp(); y.add_(1); return a + z.exp()", "exp", 1),
        ("a = x.size(0); x.add_(1); return a * x.size(0)", "size", 1),
        ("x[0].add_(1); return x[0] * 2", "select", 1),
        ("return x.exp(), x.exp()", "exp", 2),
        ("a = x.exp(); y.add_(1); return a + x.exp()", "exp", 2),
        ("a = x.exp(); b = x.exp(); a[0] = 1; return a + b", "exp", 2),
        ("a = x.exp(); b = x.exp(); b[0] = 1; return a + b", "exp", 2),
        ("return x[0] is x[0]", "select", 2),
        ("a = x.exp() if n > 1 else y; return a + x.exp()", "exp", 2),
        ("a = x.exp(); " + LOOP + "s = s + x.exp(); \ty.add_(1); return s + a", "exp", 2),
        ("return (torch.rand_like(x) + torch.rand_like(x)) * 0", "rand_like", 2),
        ("return (x * 1).exp() + (x * 1.0).exp()", "exp", 2),
    ],
)
def test_common_subexpressions(source, operator, count):
    assert left(source, aliased(2), aliased(0), x=ramp(3), y=ramp(3), n=2)[operator] == count


@pytest.mark.parametrize(
    ("source", "operator", "moves"),
    [
        (LOOP + "s = s + x.exp(); return s", "exp", True),
        (LOOP + "s = s + x[7]; return s", "select", True),
        (LOOP + "s[1:] += 1; return s", "slice", True),
        (LOOP + "for j in range(i):; \t\ts = s + x.dim(); return s", "dim", True),
        (LOOP + "assert x.dim() == 1; \ts = s + x[0]; return s", "RaiseException", True),
        ("s = y * 0; while s.sum() < n:; \ts = s + x.exp(); return s", "exp", True),
        (LOOP + "s = s + x.exp(); \ty.add_(1); return s", "exp", False),
        (LOOP + "a = x.exp(); \ta[0] += 1; \ts = s + a; return s", "exp", False),
        ("l = [y]; " + LOOP + "l.append(x.exp()); return l", "exp", False),
        (LOOP + "y.add_(1); \ts = s + x.size(4); return s", "size", False),
        (LOOP + "assert i > 0; \ts = s + x[7]; return s", "select", False),
        (LOOP + "if i > 5:; \t\ts = s + x[7]; return s", "select", False),
        (LOOP + "s = s + torch.rand(3) * 0; return s", "rand", False),
    ],
)
def test_loop_invariants(source, operator, moves):
    module = optimized(
        source, aliased(3), aliased(0), aliased(-1), x=ramp(3), y=ramp(3), n=2, raises=SOMETIMES
    )
    assert f"::{operator}(" in module.ir()
    assert (f"::{operator}(" not in in_loops(module)) == moves


def test_a_write_comes_before_a_later_error():
    module = optimized(
        LOOP + "y.add_(1); \ts = s + x.size(4); return s", x=ramp(3), y=ramp(3), n=2, raises=True
    )
    y = ramp(3)
    with pytest.raises(tvmlite.ExecutionError):
        module(ramp(3), y, 2)
    assert y.equal(ramp(3) + 1)
