"""Operands long enough for the vector kernels, whose tails and rare lanes go another way."""

import math

import pytest
import torch
from comparison import assert_expression, compiled_expression

SHORT_INTEGERS = [torch.uint8, torch.int8, torch.int16]
INTEGERS = [*SHORT_INTEGERS, torch.int32, torch.int64]
FLOATS = [torch.float32, torch.float64]
COMPLEX = [torch.complex64, torch.complex128]


def numbers(dtype, *shape):
    """Integers cover their whole range. Floats have ties, and a few values that are not finite."""
    if dtype in INTEGERS:
        return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape, dtype=dtype)
    x = (torch.randn(shape) * 8).round().to(dtype) / 4
    x.view(-1)[[5, -3, x.numel() // 2]] = torch.tensor([math.nan, math.inf, -math.inf], dtype=dtype)
    return x


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(43, 601), (601, 3)], ids=str)
def test_sums_extremes_and_scans(dtype, shape):
    x = numbers(dtype, *shape)
    for dim in (0, 1):
        source = "x.sum(d), x.nansum(d), x.max(d), x.min(d), x.amax(d), x.argmin(d), x.all(d)"
        assert_expression(source, x=x, d=dim)
        assert_expression("x.cumsum(d), x.cummax(d), x.cummin(d), (x > 0).sum(d)", x=x, d=dim)
    assert_expression("x[:, ::2].sum(1), x.flip(1), x[:, 1::2].clone(), x.argmax()", x=x)


@pytest.mark.parametrize("dtype", SHORT_INTEGERS, ids=str)
def test_a_sum_of_short_integers_outgrows_32_bits(dtype):
    x = torch.full((70_000,), torch.iinfo(dtype).max, dtype=dtype)
    assert_expression("x.sum(), x.sum(dtype=x.dtype), (x > 0).sum()", x=x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, *FLOATS, *COMPLEX], ids=str)
def test_inexact_totals(dtype):
    x = (torch.randn(37, 530) * 4).round().to(dtype) * (1 + 2j if dtype.is_complex else 1)
    assert_expression("x.sum(0), x.sum(1), x.mean(0), x.mean(1), x[:, :3].sum(1)", x=x)
    if dtype in FLOATS:
        assert_expression("(1 + x / 99).prod(1), (1 + x / 99).cumprod(0)", x=x)
        assert_expression("x.softmax(0), x.softmax(1), x.log_softmax(0), x.log_softmax(1)", x=x)
        assert_expression("x.logsumexp(1), F.layer_norm(x, [530], x[0], x[1])", x=x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_divisions_and_shifts(dtype):
    y = torch.randint(1, 99, (1500,), dtype=dtype)
    y[::3] *= -1
    for x in (numbers(dtype, 1500), torch.randint(-999, 999, (1500,)).to(dtype)):
        source = "x // y, x % y, x.fmod(y), x.div(y, rounding_mode='trunc'), x << y, x >> y"
        assert_expression(f"{source}, x * y, x.abs(), -x, x.double(), x.float()", x=x, y=y)
    y[700] = 0
    assert_expression("x // y", x=x, y=y, raises=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_remainders_and_truncation(dtype):
    x = numbers(dtype, 999) * 10 ** torch.randint(-2, 9, (999,)).to(dtype)
    y = (torch.randn(999) * 8).round().to(dtype) / 10
    assert_expression("x % y, x.fmod(y), x // y", x=x, y=y)
    assert_expression("x.long(), (x / 1e5).long()", x=x.nan_to_num(0, 0, 0))
    assert_expression("(x ** y).long()", x=torch.arange(-12, 13, dtype=dtype), y=torch.tensor(5.0))


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_arithmetic(dtype):
    x, y = torch.randn(2, 301, dtype=dtype)
    assert_expression("x * y, x / y, x - y, x.abs(), x.angle(), x.exp(), x.conj() * x", x=x, y=y)
    assert_expression("torch.polar(x, y * 1e7), torch.complex(x, y)", x=x.real, y=y.imag)


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
@pytest.mark.parametrize("count", [1, 3, 301])
def test_the_products_in_a_complex_product_cancel_exactly(dtype, count):
    """They do in PyTorch too, but for the elements after its last whole vector."""
    cancelled, _ = compiled_expression(
        "(z * z.conj()).imag, (w * w).real, w.square().real", "z: Tensor, w: Tensor"
    )
    z = torch.randn(count, dtype=dtype)
    assert not torch.cat(cancelled(z, z.real * (1 + 1j))).any()


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.float16, torch.bfloat16, *FLOATS], ids=str)
def test_searches_probe_where_pytorch_does(dtype):
    x, unsorted = numbers(dtype, 3, 50), numbers(dtype, 3, 37)
    for bounds in (unsorted, unsorted.sort().values):
        source = "torch.searchsorted(b, x), torch.bucketize(x, b[1], right=True)"
        assert_expression(source, b=bounds, x=x)


@pytest.mark.parametrize("dtype", [torch.int8, *FLOATS], ids=str)
@pytest.mark.parametrize("count", [0, 1, 300])
def test_dropping_repeats(dtype, count):
    x = numbers(dtype, 100).repeat_interleave(torch.randint(1, 4, (100,)))[:count]
    assert_expression("torch.unique_consecutive(x)", x=x)


@pytest.mark.parametrize("values", [[3, 1, -1], [-2, -5], [-(1 << 63)]], ids=str)
def test_negative_numbers_cannot_be_counted(values):
    assert_expression("torch.bincount(x, None, 2)", x=torch.tensor(values), raises=True)


def test_three_numbers_are_added_in_order():
    x = torch.tensor([1e8, -1e8, 1.0]).repeat(20, 1)
    assert_expression("x[0].sum(), x[:2].sum(1), x.sum(1), x.t().contiguous().sum(0)", x=x)


def test_joining_by_rows():
    a, b = torch.randn(2, 5, 40, 41), torch.randn(2, 3, 40, 41)
    a_last, b_last = (x.contiguous(memory_format=torch.channels_last) for x in (a, b))
    for x, y in [(a, b), (a_last, b_last), (a_last, b), (a, b.double())]:
        assert_expression("torch.cat([x, y, x], 1), torch.cat([x, x[..., :1], x], 3)", x=x, y=y)
        assert_expression("torch.stack([x, x + 1], -1), torch.stack([x, x + 1], 2)", x=x)


def test_long_lists_of_indices():
    x, index = torch.randn(50, 3), torch.randint(50, (300,))
    assert_expression("x[i], x[i - 50], x.t()[:, i], x.index_add(0, i, x[i] + 1)", x=x, i=index)
    for wrong in (50, -51, 1 << 62, -(1 << 63)):
        index[123] = wrong
        assert_expression("x[i]", x=x, i=index, raises=True)


@pytest.mark.parametrize("window", ["3, 1", "2", "5, 2, 2", "3, 1, 1, 7", "4, 2, 1, 1, True"])
def test_maxima_along_rows(window):
    assert_expression(f"F.max_pool1d(x, {window})", x=numbers(torch.float32, 2, 3, 101))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [[33, 45], [90, 131], [70, 2]], ids=str)
def test_resizing_bytes(mode, size):
    planar = numbers(torch.uint8, 2, 3, 70, 97)
    for x in (planar, planar.contiguous(memory_format=torch.channels_last), planar[:1, :1, :1]):
        for antialias in (False, True):
            assert_expression(
                f"F.interpolate(x, {size}, None, '{mode}', None, None, {antialias})", x=x
            )


@pytest.mark.parametrize("length", [256, 250, 202, 135])
@pytest.mark.parametrize("lines", [1, 2, 19])
def test_real_transforms(length, lines):
    source = """torch.fft.rfft(x), torch.fft.fft(x), torch.fft.ihfft(x), torch.fft.ifft(z),
        torch.fft.irfft(z, n), torch.fft.hfft(z, n), torch.fft.irfft(z.t(), n, 0)"""
    z = torch.randn(lines, length, dtype=torch.complex128)
    for x in (z.real, z.real.contiguous()):
        assert_expression(f"({' '.join(source.split())})", x=x, z=z, n=length)
