"""Sorting, selection, searching, unique and histograms."""

import itertools

import pytest
import torch
from comparison import assert_expression, compare, compiled_expression
from samples import check_everywhere, sample

SHAPES = [(3, 5, 4), (2, 3, 2, 37), (4, 0, 3), (7,), ()]


@pytest.mark.parametrize(
    "source",
    [
        "x.sort(dim=-1, stable=True), x.argsort(dim=0, descending=True, stable=True)",
        "x.msort()",
        "x.topk(2, 0)[0], x.topk(1, largest=False)[0]",
        "x.topk(0)",
        "x.kthvalue(2, 0)[0]",
        # Along a dim of stride 0, PyTorch's median reads the wrong memory.
        "x.clone().median(-1), x.clone().nanmedian(0, True)",
        "x.median()",
        "x.mode(0)[0]",
        "x.quantile(0.3), x.nanquantile(0.5, 0, True, interpolation='nearest')",
        "torch._unique2(x, True, True, True)",
        "torch._unique2(x, True, False, True)[0]",
        "torch.unique_consecutive(x, True, True)",
        "torch.unique_consecutive(x, False, True), torch._unique2(x, True, False, True)",
        "torch.unique_consecutive(x, True, False), torch._unique2(x, True, True, False)",
        "torch.ops.aten.unique_dim(x, 0, True, True, True)",
        "torch.isin(x, x.flatten()[::2]), torch.isin(x, 3, invert=True)",
        "torch.bucketize(x, torch.tensor([-1, 0, 1, 50]), right=True)",
        "torch.searchsorted(x.sort()[0], x, out_int32=True)",
        "torch.histogram(x.float(), 5, density=True), torch.histc(x.double(), 4)",
        "torch.bincount(x.flatten().long().abs(), x.flatten(), 3)",
    ],
)
def test_operator(source):
    real = (torch.bool, torch.uint8, torch.int32, torch.int64, torch.bfloat16, torch.float64)
    check_everywhere(source, SHAPES, real)


@pytest.mark.parametrize("length", [8, 9, 100, 255, 256, 3000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_every_algorithm_is_stable(length, dtype):
    x = (sample(3, length) * 20).round().to(dtype)
    if dtype.is_floating_point:
        x[1, :5] = torch.tensor([torch.nan, -0.0, torch.inf, 0.0, -torch.nan])
    else:
        x[1, :2] = torch.tensor([2**63 - 1, -(2**63)])
    source = "x.sort(dim=1, descending=down, stable=True), x.topk(5, 1, down)[0], x.nanmedian(1)"
    for down in (False, True):
        assert_expression(source, x=x, down=down)
    assert_expression("x.topk(6)", x=torch.randperm(length).to(dtype))
    assert_expression("torch.searchsorted(x[0].sort()[0], x[1]), x.median(1)", x=x)


@pytest.mark.parametrize("k", [1, 3, 40])
def test_topk_of_a_long_line_takes_the_first_of_equals(k):
    compiled, _ = compiled_expression("x.topk(k)[1]", "x: Tensor, k: int")
    x = (sample(4, 9001) * 2).round()
    x[1], x[2, -1], x[3, 5000] = 0, 99, torch.nan
    compare(compiled(x, k), x.argsort(descending=True, stable=True)[:, :k].contiguous())


@pytest.mark.parametrize(
    "source",
    [
        "x.topk(4)",
        "x.topk(-1)",
        "x.kthvalue(0)",
        "x.quantile(1.5)",
        "torch.bincount(torch.tensor([1, -1]))",
        "torch.histc(x, 3, 2.0, 1.0)",
        "torch.searchsorted(x, x, sorter=torch.full_like(x, 3).long())",
    ],
)
def test_bad_arguments(source):
    assert_expression(source, x=sample(2, 3), raises=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.int64])
def test_selection_from_long_lines(dtype):
    """Positions are checked by what they point to, since PyTorch may pick another of equals."""
    source = """
    found = [x.median(1, True), x.nanmedian(1, True), x.kthvalue(k, 1, True)]
    return [f[0] for f in found], [x.gather(1, f[1]) for f in found], x.median(), x.nanmedian()
    """
    noise = torch.randn(4, 5000, dtype=torch.float64)
    holes = torch.where(torch.rand(4, 5000) < torch.tensor([[0], [0.01], [0.9], [1]]), torch.nan, 0)
    lines = [
        noise * 1000,
        noise.round(),
        noise * 0,
        1 + noise**9 * 1e-9,
        noise * 2e18,
        noise + holes,
    ]
    for x in lines:
        for k in 1, 1700, 5000:
            assert_expression(source, x=x.to(dtype), k=k)
    assert_expression(source, x=lines[0].to(dtype).t().contiguous().t(), k=9)


def test_histograms_of_several_pieces():
    source = """
    return (
        torch.histc(x, 30, -1, 2),
        torch.bincount(n, x.flatten().abs()),
        torch.bincount(n),
        torch.histogram(x, 7, weight=x.abs()),
        torch.histogramdd(x, [3, 4]),
    )
    """
    x = torch.randn(20000, 2, dtype=torch.float64)
    assert_expression(source, x=x, n=torch.randint(9, (40000,), dtype=torch.uint8))


@pytest.mark.parametrize("bits", [0, 1, 7, 12, 23, 34, 47, 48, 61])
@pytest.mark.parametrize("length", [48, 130, 5000, 40000])
def test_keys_of_every_width(bits, length):
    x = torch.randint(2**bits, (length,)) - 2**bits // 3
    assert_expression("x.sort(stable=True), (x * 4 + 1).argsort(descending=True, stable=True)", x=x)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int8, torch.int16, torch.uint8]
)
def test_topk_is_the_start_of_a_stable_sort(dtype):
    compiled, _ = compiled_expression("x.topk(k, 1, down)[1]", "x: Tensor, k: int, down: bool")
    x = (sample(5, 1003) * 30).clamp(-120, 120)
    x[1], x[2], x[3] = 0, x[2].sort()[0], x[3].sign()
    if dtype.is_floating_point:
        x[4, 5:10] = torch.tensor([torch.nan, -0.0, torch.inf, 0.0, -torch.inf])
    x = x.to(dtype) if dtype.is_floating_point else x.long().to(dtype)
    for k, down in itertools.product([1, 5, 14, 100, 501, 502], [False, True]):
        compare(compiled(x, k, down), x.argsort(descending=down, stable=True)[:, :k].contiguous())


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int64, torch.half])
def test_unique_of_long_tensors(dtype):
    source = """
    runs = torch.ops.aten.unique_consecutive(x, inverse, counts)
    return runs, torch._unique2(x, True, inverse, counts)
    """
    for low, high in (0, 3), (-128, 128), (10000, 10050), (0, 5000), (2**63 - 9, 2**63 - 1):
        x = torch.randint(low, high, (3, 1001)).to(dtype)
        for inverse, counts in itertools.product([False, True], repeat=2):
            assert_expression(source, x=x, inverse=inverse, counts=counts)
    x = torch.tensor([-(2**63), 2**63 - 1] * 600).to(dtype)
    assert_expression(source, x=x, inverse=True, counts=True)


def test_runs_start_with_their_first_element():
    x = torch.tensor([-0.0, 0.0, torch.nan, torch.nan, 0.0, -0.0, 1, 1])
    source = "r = torch.unique_consecutive(x, True, True)\nreturn r, r[0].signbit()"
    assert_expression(source, x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_on_the_edges_of_even_bins(dtype):
    source = """
    edges = torch.histogram(x, 37, range=[-1.0, 2.0])[1]
    x = torch.cat([edges, edges.nextafter(edges - 1), edges.nextafter(edges + 1), edges / 0])
    return torch.histogram(x, 37, range=[-1.0, 2.0])
    """
    assert_expression(source, x=sample(1, dtype=dtype))


def test_bincount_of_narrow_integers():
    for narrow in torch.int8, torch.int16, torch.int32:
        n = torch.randint(100, (999,), dtype=narrow)
        assert_expression("torch.bincount(n), torch.bincount(n, n / 8)", n=n)
        assert_expression("torch.bincount(n - 1)", n=n * (n > 50), raises=True)


@pytest.mark.parametrize("length", [2, 65, 512, 3000])
def test_selection_from_ordered_lines(length):
    ramp = torch.arange(float(length))
    valley = (ramp - length / 2 + 0.3).abs()
    x = torch.stack([ramp, -ramp, valley, -valley])
    for k in (1, length // 3 + 1, length):
        assert_expression("x.kthvalue(k), x.median(1)", x=x, k=k)
