import itertools

import pytest
import torch
from comparison import SOMETIMES, assert_expression

DIMS = [1, 2, 3]
DTYPES = [torch.float64, torch.float16, torch.int64, torch.uint8, torch.int8, torch.bool]


def images(dims):
    """Batched or not, in both dim orders, strided, and empty."""
    x = torch.randn(2, 11, *(7, 6, 5)[:dims])
    last = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return [x, last, x[0], last[0], last[:, 2:5], x[..., ::2], x[:0]]


def sliding_calls(dims):
    yield f"torch.max_pool{dims}d(x, k, s, p, [d], c)"
    yield f"torch.ops.aten.max_pool{dims}d_with_indices(x, k, s, p, [d], c)"
    yield f"F.avg_pool{dims}d(x, k, s, p, c, d == 1)"


def adaptive_calls(dims):
    return [f"torch.ops.aten.adaptive_{kind}_pool{dims}d(x, size)" for kind in ("avg", "max")]


@pytest.mark.parametrize("dims", DIMS)
def test_sliding(dims):
    windows = [(2, 0, 0, 1), (3, 2, 1, 1), (2, 3, 1, 2), (3, 1, 0, 2)]
    for call, x, (size, stride, padding, dilation), ceil in itertools.product(
        sliding_calls(dims), images(dims), windows, [False, True]
    ):
        if x.size(-1) > 4 or dilation == 1:
            assert_expression(
                call,
                x=x,
                k=[size] * dims,
                s=[stride or size] * dims,
                p=[padding] * dims,
                d=dilation,
                c=ceil,
            )


@pytest.mark.parametrize("dims", DIMS)
def test_adaptive(dims):
    for call, x, size in itertools.product(adaptive_calls(dims), images(dims), [1, 4, 9]):
        assert_expression(call, x=x, size=[size] * dims)


@pytest.mark.parametrize("dims", DIMS)
def test_dtypes(dims):
    for dtype in DTYPES:
        x = torch.randint(-50, 50, (1, 2, *[5] * dims)).to(dtype)  # sums of these are exact
        for call in sliding_calls(dims):
            assert_expression(
                call, x=x, k=[2] * dims, s=[2] * dims, p=[1] * dims, d=1, c=False, raises=SOMETIMES
            )
        for call in adaptive_calls(dims):
            assert_expression(call, x=x, size=[2] * dims, raises=SOMETIMES)


def test_maximum_keeps_nan_and_finds_infinity():
    x = torch.randn(1, 9, 4, 4)
    x[0, :, 0, 1] = x[0, 3, 1, 0] = float("nan")
    x[0, :, 2:, 2:] = float("-inf")
    assert_expression("F.max_pool2d(x, 2), F.max_pool2d_with_indices(x, 2)", x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16, torch.int32])
@pytest.mark.parametrize("shape", [(2, 5, 283), (1, 1, 6, 150), (2, 37, 5, 35), (1, 3, 5, 6, 38)])
def test_rows_and_pixels_that_fill_vectors(shape, dtype):
    """Few values make ties, and the least of them makes windows in which nothing wins."""
    dims = len(shape) - 2
    x = torch.randint(-2, 2, shape).to(dtype)
    if dims < 3:  # PyTorch leaves the depth out of such a window's index, if channels are last
        x[torch.rand(shape) < 0.3] = -torch.inf if x.is_floating_point() else torch.iinfo(dtype).min
    if x.is_floating_point():
        x[torch.rand(shape) < 0.05] = torch.nan
    windows = [(2, 2, 0, 1), (3, 1, 1, 1), (3, 2, 1, 2), (5, 2, 2, 1), (4, 3, 2, 1)]
    windows += [(4, 4, 0, 1), (3, 5, 1, 1)]
    for call, last, (size, stride, padding, dilation), ceil in itertools.product(
        sliding_calls(dims), [False, True], windows, [False, True]
    ):
        given = torch.randn(shape).to(dtype) if "avg" in call else x
        assert_expression(
            call,
            x=given.movedim(1, -1).contiguous().movedim(-1, 1) if last else given,
            k=[size] * dims,
            s=[stride] * dims,
            p=[padding] * dims,
            d=dilation,
            c=ceil,
            raises=False if x.is_floating_point() else SOMETIMES,
        )
    for call, size in itertools.product(adaptive_calls(dims), [1, 3]):
        given = torch.randn(shape).to(dtype) if "avg" in call else x
        assert_expression(call, x=given, size=[size] * dims, raises=not x.is_floating_point())


def test_divisor():
    for x in [
        torch.randn(1, 2, 4, 4),
        torch.randn(1, 2, 4, 40),
        torch.randint(-9, 9, (1, 2, 4, 4)),
    ]:
        for divisor in [3, -1, 0]:
            assert_expression(
                "F.avg_pool2d(x, 2, divisor_override=n)", x=x, n=divisor, raises=divisor == 0
            )


def test_mean_of_a_large_image_stays_accurate():
    x = torch.rand(1, 2, 700, 700) + 100
    for given in [x, x.contiguous(memory_format=torch.channels_last)]:
        assert_expression("F.adaptive_avg_pool2d(x, [1, 1])", x=given)


@pytest.mark.parametrize("dims", [2, 3])
def test_fractional(dims):
    for dtype in [torch.float32, torch.float64]:
        x, samples = (
            torch.randn(2, 3, *(11, 9, 8)[:dims], dtype=dtype),
            torch.rand(2, 3, dims, dtype=dtype),
        )
        call = f"torch.ops.aten.fractional_max_pool{dims}d(x, k, size, samples)"
        assert_expression(call, x=x, k=[2] * dims, size=[5, 4, 1][:dims], samples=samples)
        assert_expression(call, x=x, k=[2] * dims, size=[11] * dims, samples=samples, raises=True)
        assert_expression(
            call, x=x, k=[2] * dims, size=[2] * dims, samples=samples[:1], raises=True
        )


@pytest.mark.parametrize("dims", DIMS)
def test_unpool(dims):
    source = f"""
        y, at = F.max_pool{dims}d_with_indices(x, 2)
        return F.max_unpool{dims}d(y, at + shift, 2, output_size=x.shape[-{dims}:])
    """
    for x in images(dims):
        assert_expression(source, x=x, shift=0)
    assert_expression(source, x=images(dims)[0], shift=1000, raises=True)


def test_errors():
    x = torch.randn(1, 2, 4, 4)
    good = {"x": x, "k": [2, 2], "s": [1, 1], "p": [0, 0], "d": 1, "c": False}
    for call, wrong in itertools.product(
        sliding_calls(2),
        [
            {"x": x[0, 0]},
            {"x": x[:, :0]},
            {"k": [5, 5]},
            {"k": [0, 1]},
            {"k": [1, 1, 1]},
            {"s": [0, 1]},
            {"p": [2, 2]},
            {"p": [-1, 0]},
        ],
    ):
        assert_expression(call, **{**good, **wrong}, raises=True)
    for call in adaptive_calls(2):
        assert_expression(call, x=x, size=[2], raises=True)
        assert_expression(call, x=x[..., :0], size=[2, 2], raises=True)
