import itertools

import pytest
import torch
from comparison import assert_expression

DIMS = [1, 2, 3]


def image(*sizes, dtype=torch.float32):
    return (
        (torch.randn(*sizes) * 3).to(dtype)
        if not dtype.is_complex
        else torch.randn(*sizes, dtype=dtype)
    )


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def convolve(dims, x, w, b=None, stride=1, padding=0, dilation=1, groups=1, raises=False):
    return assert_expression(
        f"torch.conv{dims}d(x, w, b, s, p, d, g)",
        x=x,
        w=w,
        b=b,
        s=[stride] * dims,
        p=padding if isinstance(padding, str) else [padding] * dims,
        d=[dilation] * dims,
        g=groups,
        raises=raises,
    )


def transpose(dims, x, w, b=None, stride=1, padding=0, extra=0, dilation=1, groups=1, raises=False):
    return assert_expression(
        f"torch.conv_transpose{dims}d(x, w, b, s, p, e, g, d)",
        x=x,
        w=w,
        b=b,
        s=[stride] * dims,
        p=[padding] * dims,
        e=[extra] * dims,
        g=groups,
        d=[dilation] * dims,
        raises=raises,
    )


@pytest.mark.parametrize("dims", DIMS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_windows_and_groups(dims, dtype):
    windows = [(1, 1, 0, 1), (1, 2, 1, 1), (3, 1, 1, 1), (3, 2, 0, 2), (2, 3, 2, 1)]
    for (size, stride, padding, dilation), (groups, inputs, outputs) in itertools.product(
        windows, [(1, 3, 5), (1, 17, 18), (2, 2, 3), (9, 1, 1), (3, 1, 2)]
    ):
        x = image(2, groups * inputs, *(7, 5, 6)[:dims], dtype=dtype)
        b = image(groups * outputs, dtype=dtype)
        w = image(groups * outputs, inputs, *[size] * dims, dtype=dtype)
        assert convolve(dims, x, w, b, stride, padding, dilation, groups)
        w = image(groups * inputs, outputs, *[size] * dims, dtype=dtype)
        assert transpose(dims, x, w, b, stride, padding, stride - 1, dilation, groups)


@pytest.mark.parametrize("dims", DIMS)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_named_padding(dims):
    for size, dilation, groups, padding in itertools.product(
        [2, 3], [1, 2], [1, 4], ["same", "valid"]
    ):
        w = image(4, 4 // groups, *[size] * dims)
        assert convolve(dims, image(2, 4, *[6] * dims), w, None, 1, padding, dilation, groups)


@pytest.mark.parametrize("dims", [1, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dim_order_follows_the_input_and_the_weight(dims, dtype):
    x, w = image(2, 4, *[6] * dims, dtype=dtype), image(4, 4, *[3] * dims, dtype=dtype)
    inputs = [
        x,
        channels_last(x),
        channels_last(x)[0],
        x[0],
        x[..., ::2],
        channels_last(x)[..., ::2],
        x[:0],
    ]
    for given, weight in itertools.product(inputs, [w, channels_last(w)]):
        assert convolve(dims, given, weight)
        assert transpose(dims, given, weight)


@pytest.mark.parametrize(
    "dtype",
    [
        torch.uint8,
        torch.int32,
        torch.int64,
        torch.bool,
        torch.float16,
        torch.bfloat16,
        torch.complex64,
    ],
)
def test_dtypes(dtype):
    x, w, b = image(2, 2, 5, 5, dtype=dtype), image(2, 2, 2, 2, dtype=dtype), image(2, dtype=dtype)
    convolve(2, x, w, b, raises=dtype == torch.bool)
    convolve(2, x, w, b, dilation=2, raises=dtype in (torch.bool, torch.uint8, torch.int32))
    transpose(2, x, w, b, stride=2, raises=dtype in (torch.bool, torch.uint8, torch.int32))


def test_traced_spellings():
    x, w = image(2, 4, 5, 5), image(4, 2, 3, 3)
    for call, transposed in itertools.product(
        [
            "convolution(x, w, None, [2], [1], [1], t, [0], 2)",
            "_convolution(x, w, None, [1, 2], [1], [1], t, [0], 2, False, False, True, True)",
        ],
        [False, True],
    ):
        assert_expression("torch." + call, x=x, w=w, t=transposed)
    assert_expression("torch._convolution_mode(x, w, None, [1], 'same', [1], 2)", x=x, w=w)
    assert_expression("torch.conv_tbc(x, w, b, 1)", x=image(5, 2, 3), w=image(2, 3, 4), b=image(4))


def test_errors():
    x, w = image(1, 4, 5, 5), image(4, 4, 3, 3)
    for wrong in [
        {"x": x[0, 0]},
        {"x": x[:, :3]},
        {"x": x[..., :2]},
        {"x": x[..., :0], "padding": 2},
        {"x": x.double()},
        {"w": w[0]},
        {"w": w[:0]},
        {"b": image(3)},
        {"b": image(4).double()},
        {"stride": 0},
        {"padding": -1},
        {"dilation": 0},
        {"groups": 0},
        {"groups": 3},
        {"padding": "same", "stride": 2},
        {"padding": "full"},
    ]:
        convolve(2, **{"x": x, "w": w, **wrong}, raises=True)
    transpose(2, x, w, extra=1, raises=True)
    transpose(2, x, w, padding=4, raises=True)


@pytest.mark.parametrize(
    "dtype",
    [torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.bool, torch.int64],
)
def test_columns(dtype):
    for x, (stride, padding, dilation) in itertools.product(
        [
            image(2, 3, 6, 7, dtype=dtype),
            image(7, 6, 3, dtype=dtype).permute(2, 1, 0),
            image(0, 3, 6, 7, dtype=dtype),
        ],
        [(1, 0, 1), (2, 1, 2), (3, 2, 1)],
    ):
        assert assert_expression(
            "y = F.unfold(x, [2, 3], d, p, s)\nreturn y, F.fold(y, [6, 7], [2, 3], d, p, s)",
            x=x,
            s=[stride, 1],
            p=[padding] * 2,
            d=[dilation] * 2,
            raises=dtype == torch.int64,
        ) == (dtype != torch.int64)


def test_columns_that_do_not_fit():
    assert_expression("F.unfold(x, [4, 4])", x=image(1, 2, 3, 3), raises=True)
    for x in [image(1, 7, 4), image(1, 8, 5), image(8)]:
        assert_expression("F.fold(x, [3, 3], [2, 2])", x=x, raises=True)


@pytest.mark.parametrize("dims", DIMS)
def test_long_rows_with_few_outputs(dims, thread_count):
    for inputs, outputs, size, padding in [(1, 1, 3, 1), (3, 2, 5, 0), (2, 3, 4, 4), (1, 1, 2, 2)]:
        x = image(2, inputs, *(5, 6, 1100 if dims == 1 else 75)[-dims:])
        w, b = image(outputs, inputs, *[size] * dims), image(outputs)
        for laid_out in (x, channels_last(x)):
            assert convolve(dims, laid_out, w, b, padding=padding)


@pytest.mark.parametrize("dims", DIMS)
def test_transposed_with_one_channel_to_a_group(dims, thread_count):
    windows = [(4, 2, 1, 0, 1), (3, 2, 1, 1, 1), (2, 3, 2, 2, 1), (3, 1, 3, 1, 2), (1, 2, 0, 1, 1)]
    for (size, stride, padding, extra, dilation), outputs in itertools.product(windows, (1, 3)):
        x = image(2, 19, *(4, 5, 150 if dims == 1 else 9)[-dims:])
        w, b = image(19, outputs, *[size] * dims), image(19 * outputs)
        assert transpose(dims, x, w, b, stride, padding, extra, dilation, groups=19)
