"""The lowering, merging and removal of clone, contiguous and to."""

import pytest
from comparison import SOMETIMES
from rewriting import compiled, counts, ramp, script

LAST, FIRST = "memory_format=torch.channels_last", "memory_format=torch.contiguous_format"
INPUTS = [
    ramp(2, 3, 4, 5),
    ramp(2, 4, 5, 3).permute(0, 3, 1, 2),
    ramp(2, 3, 4, 6).permute(3, 0, 2, 1)[::2],
    ramp(1, 3, 1, 5).expand(2, 3, 4, 5),
    ramp(2, 1, 4, 5),
    ramp(1, 1, 6, 2).permute(3, 2, 1, 0)[:, ::2],
    ramp(2, 0, 4, 1),
    ramp(2, 3, 4),
]


def check(source):
    return compiled(script(source, x=INPUTS[0]), *[(x,) for x in INPUTS], raises=SOMETIMES)


def copies(module):
    return module.ir().count("tl::clone_dim_order")


@pytest.mark.parametrize(
    "source",
    [
        "return x.clone().sum()",
        "return x.clone() * 2",
        "return x.clone().relu()",
        "return (x + 1).clone()",
        "return (x + 1).clone().add_(x)",
        "y = x + 1; return y.clone() * y",
        "return x.clone().clone().flatten().sum()",
        f"return x.clone({LAST}).sum()",
        "return x.contiguous().sum(0)",
        "y = x * 2; s = y.clone().sum(); y.add_(1); return y + s",
    ],
)
def test_a_needless_copy_goes(source):
    assert copies(check(source)) == 0


@pytest.mark.parametrize(
    "source",
    [
        "return x.clone().clone()",
        f"return x.clone({LAST}).clone({FIRST})",
        f"return x.clone({FIRST}).clone({LAST}).clone()",
        f"return x.clone({LAST}).contiguous()",
        f"return x.contiguous({LAST}).contiguous()",
        f"return x.contiguous().to(torch.float64, {LAST})",
        f"return x.to({LAST}).to({FIRST})",
    ],
)
def test_two_copies_in_a_row_become_one(source):
    assert copies(check(source)) == 1


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("return x.clone()", "returned"),
        ("l = [x]; l.append(x.clone()); return l", "returned"),
        ("y = x + 1; return y, y.clone()", "returned"),
        ("return x.clone().relu_().sum()", "it is written"),
        ("y = x.clone(); y[0].zero_(); return y.sum()", "it is written"),
        ("y = x * 2; z = y.clone(); y.add_(1); return z - y", "source may be written"),
        (
            "y = x * 2; z = y.clone()[0].clone(); y.add_(1); return z.sum() + y",
            "source may be written",
        ),
        ("y = x * 2; y[1:] = y[:-1].clone(); return y", "source may be written"),
        ("y = x + 1; return y.clone() is y", "identity"),
        (f"return x.clone({LAST}) + 1", "strides"),
        (f"return x.clone({LAST}).relu().stride()", "strides"),
        (f"return x.clone({FIRST}).view(-1).sum()", "strides"),
        ("return x[1:].clone().as_strided([2], [1], 0).sum()", "strides"),
        ("return x.clone().is_contiguous()", "strides"),
        (f"y = x.clone({LAST}) * 2; y.reshape(-1).zero_(); return y.sum()", "strides"),
        ("return x.to(torch.int32, copy=True).sum()", "dtype"),
    ],
)
def test_a_copy_that_shows_stays(source, reason):
    module = check(source)
    assert copies(module) == 1
    assert any("stays" in line and reason in line for line in str(module.explain()).splitlines())


def test_two_casts_do_not_merge():
    assert (
        copies(check("return (x / 2).to(torch.int32, copy=True).to(torch.float64, copy=True)")) == 2
    )


def test_copies_keep_their_names():
    module = check(f"return x.clone(), x.contiguous(), x.to({LAST})")
    assert copies(module) == 3
    assert counts(module) == {"clone": 1, "contiguous": 1, "to": 1, "TupleConstruct": 1}
