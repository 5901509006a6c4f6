"""Random operators: PyTorch's distributions, layouts and errors, from a generator of our own."""

import numpy as np
import pytest
import torch
from comparison import assert_expression, compiled_expression
from samples import check_everywhere

import tvmlite

COUNT = 20_000


def draw(source):
    """From tvmlite and from PyTorch. `x` is a vector of ones."""
    compiled, scripted = compiled_expression(source, "x: Tensor")
    return compiled(np.ones(COUNT, np.float32)), scripted(torch.ones(COUNT)).numpy()


@pytest.mark.parametrize(
    "source",
    [
        "torch.rand(x.shape)",
        "torch.rand_like(x, dtype=torch.float16)",
        "torch.randn(x.shape, dtype=torch.float64)",
        "torch.view_as_real(torch.randn_like(x, dtype=torch.complex64))",
        "torch.randint(-3, 4, x.shape)",
        "torch.randint_like(x, 1000)",
        "torch.randperm(x.numel())[:9000]",
        "x.uniform_(-2.0, 5.0)",
        "x.normal_(3.0, 0.5)",
        "torch.normal(x.cumsum(0) % 3, x * 2)",
        "x.log_normal_(0.5, 0.3)",
        "x.cauchy_(1.0, 2.0)",
        "x.exponential_(3.0)",
        "x.geometric_(0.2)",
        "x.to(torch.int8).random_()",
        "x.bernoulli_(0.3)",
        "torch.bernoulli(x * 0.8)",
        "torch.poisson(x * 3)",
        "torch.poisson(x * 500)",
        "torch.binomial(x * 300, x * 0.2)",
        "torch._standard_gamma(x * 0.4)",
        "torch._standard_gamma(x * 7)",
        "torch.multinomial(torch.tensor([1.0, 0.0, 5.0, 2.0]), x.numel(), True)",
        "torch.multinomial(x[:, None] * torch.tensor([1.0, 0.0, 5.0, 2.0]), 2)[:, 1]",
    ],
)
def test_distribution(source):
    tvmlite.manual_seed(0)
    ours, theirs = draw(source)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    # The Kolmogorov-Smirnov statistic, which passes this limit once in 30,000 times by chance.
    ours, theirs = np.sort(ours, None), np.sort(theirs, None)
    points = np.concatenate([ours, theirs])
    gap = np.abs(ours.searchsorted(points, "right") - theirs.searchsorted(points, "right")).max()
    assert gap < 2.35 * np.sqrt(2 * ours.size)


def test_normal_moments_and_tails():
    tvmlite.manual_seed(0)
    x = draw("torch.randn([100, x.numel()])")[0].astype(np.float64)
    assert abs(x.var() - 1) < 0.004 and abs((x**4).mean() - 3) < 0.03
    for beyond in (x > 3.5, x < -3.5):
        assert abs(beyond.sum() - 465) < 90


def test_seeding():
    def after(seed):
        tvmlite.manual_seed(seed)
        return [draw("torch.rand_like(x) - torch.rand_like(x)")[0] for _ in range(2)]

    first, second = after(7)
    np.testing.assert_equal(after(7), [first, second])
    for other in (second, after(8)[0], np.roll(first, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.04


def test_seeding_from_a_script():
    source = "torch.manual_seed(5)\nreturn torch.randn_like(x)"
    np.testing.assert_equal(draw(source)[0], draw(source)[0])


def test_supports():
    assert draw("torch.rand_like(x, dtype=torch.bfloat16).float()")[0].max() < 1
    assert sorted(draw("torch.randperm(50)")[0]) == list(range(50))
    assert sorted(draw("torch.multinomial(x[:50], 50)")[0]) == list(range(50))


@pytest.mark.parametrize(
    "source",
    [
        "torch.rand_like(x) * 0",
        "torch.randint_like(x, 1, 2)",
        "torch.bernoulli(torch.ones_like(x))",
        "x.clone().bernoulli_(1.0), torch.bernoulli(x, 1.0)",
        "torch.randint(1, x.shape, dtype=None)",
        "x.clone().random_(1, 2)",
        "torch.normal(x.float(), 0.0)",
    ],
)
def test_layouts_and_dtypes(source):
    check_everywhere(source, [(2, 3, 4), (0, 2), ()], (torch.bool, torch.int32, torch.float64))


@pytest.mark.parametrize(
    "source",
    [
        "torch.randint(3, 3, [2])",
        "torch.randint(300, [2], dtype=torch.uint8)",
        "torch.randperm(-1)",
        "x.uniform_(2.0, 1.0)",
        "x.normal_(0.0, -1.0)",
        "torch.bernoulli(x * 2)",
        "torch.multinomial(x - 2, 1)",
        "torch.multinomial(x * 0, 1)",
        "torch.multinomial(x, 4)",
    ],
)
def test_bad_parameters(source):
    assert_expression(source, x=torch.ones(3), raises=True)
