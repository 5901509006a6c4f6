"""Resizing and grid sampling. torchvision's operators are tested in the zoo, which has it."""

import itertools

import pytest
import torch
from comparison import SOMETIMES, assert_expression
from samples import layouts, sample

MODES = [
    *((mode, dims, False) for mode in ("nearest", "nearest-exact") for dims in (1, 2, 3)),
    ("linear", 1, False),
    ("bilinear", 2, False),
    ("trilinear", 3, False),
    ("bicubic", 2, False),
    ("bilinear", 2, True),
    ("bicubic", 2, True),
    ("lanczos", 2, True),
]


def images(dims):
    shape = (2, 5, *(3, 9, 14)[-dims:])
    yield from layouts(*shape)
    yield from layouts(1, 3, *shape[2:], dtype=torch.uint8)
    yield from (sample(*shape, dtype=dtype) for dtype in (torch.float64, torch.int32))
    yield sample(0, *shape[1:])
    yield sample(1, 1, *[1] * dims)


@pytest.mark.parametrize(("mode", "dims", "antialias"), MODES)
def test_interpolate(mode, dims, antialias):
    corners = [None] if "nearest" in mode else [False, True]
    sizes = [(6, 18, 28), (2, 4, 5), (3, 20, 3), (1, 1, 2), (3, 9, 14), (2, 7, 131), (1, 1, 0)]
    for x, align in itertools.product(images(dims), corners):
        options = f"mode='{mode}', align_corners={align}, antialias={antialias}"
        for size in sizes:
            assert_expression(
                f"F.interpolate(x, size, {options})", x=x, size=list(size[-dims:]), raises=SOMETIMES
            )
        for scale in 0.6, 1.05, 2.05, 3.7:
            assert_expression(
                f"F.interpolate(x, None, scale, {options})", x=x, scale=scale, raises=SOMETIMES
            )


def test_interpolate_on_threads_and_in_half_precision():
    source = "F.interpolate(x, [150, 170]), F.interpolate(x, [150, 170], mode='bilinear')"
    for x in [*layouts(1, 40, 30, 20), torch.rand(1, 2, 30, 20).bfloat16()]:
        assert_expression(source, x=x)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding):
    source = "F.grid_sample(x, grid, mode, padding, align)"
    shapes = [(2, 3, 5, 7), (2, 1, 1, 2), (2, 2, 3, 4, 5)]
    for shape, dtype, align in itertools.product(
        shapes, [torch.float32, torch.float64], [False, True]
    ):
        dims = len(shape) - 2
        for x, grid in zip(
            layouts(*shape, dtype=dtype), layouts(2, *(2, 5, 7)[-dims:], dims, dtype=dtype)
        ):
            assert_expression(
                source,
                x=x,
                grid=grid,
                mode=mode,
                padding=padding,
                align=align,
                raises=mode == "bicubic" and dims == 3,
            )


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_grid_sample_in_blocks_of_points_and_channels(mode, dtype):
    """The larger image is read too sparsely to be reordered."""
    for channels, side, last in itertools.product([1, 3, 75], [6, 50], [False, True]):
        x = torch.rand(2, channels, side, side + 1, dtype=dtype)
        x[:, :, 0, 0] = torch.inf if mode == "nearest" else 0  # where points outside read
        x = x.contiguous(memory_format=torch.channels_last) if last else x
        grid = torch.rand(2, 7, 21, 2, dtype=dtype) * 2.4 - 1.2
        assert_expression("F.grid_sample(x, grid, mode, 'zeros', True)", x=x, grid=grid, mode=mode)


def test_grid_sample_far_outside():
    grid = torch.tensor([1e30, 0, -1e30, 1e10, torch.nan, 0, 0, torch.inf]).view(1, 2, 2, 2)
    for dtype, padding in itertools.product([torch.float32, torch.float64], ["zeros", "border"]):
        x = sample(1, 2, 3, 3, dtype=dtype)
        assert_expression(
            "F.grid_sample(x, g, 'bilinear', p, True)", x=x, g=grid.to(dtype), p=padding
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_shrinking_wide_pixels(dtype):
    for mode, size in ("bilinear", [5, 7]), ("bicubic", [9, 4]), ("trilinear", [3, 5, 7]):
        x = torch.rand(2, *[4, 11, 17][-len(size) :], 37, dtype=dtype).movedim(-1, 1)
        for given in x, x.contiguous():
            assert_expression("F.interpolate(x, size, mode=mode)", x=given, size=size, mode=mode)


def test_affine_grid():
    for size, align in itertools.product(
        [[2, 1, 3, 4], [2, 1, 1, 4], [2, 1, 2, 3, 4]], [False, True]
    ):
        for theta in layouts(2, len(size) - 2, len(size) - 1):
            assert_expression("F.affine_grid(t, size, align)", t=theta, size=size, align=align)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    [
        "__interpolate(x, None, 1.7, mode, None, None)",
        "__interpolate(x, None, [1.7, 0.8, 2.0], mode, None, False)",
        "__interpolate(x, 5, [2.0, 2.0, 2.0], mode, True, True)",
        "__interpolate(x, x.shape[1:-1], 2.0, mode, False)",
        "__upsample(x, None, 2, mode), torch.ops.aten.__upsample_nearest(x, 3)",
        "__upsample_bilinear(x, None, [2, 3])",
    ],
)
def test_resize_operators_of_old_files(call):
    modes = ["nearest", "area", "linear", "bilinear", "bicubic", "trilinear", "nearest-exact"]
    for mode, rank in itertools.product(modes, [2, 3, 4, 5]):
        x = sample(*(2, 3, 4, 5, 3)[:rank])
        assert_expression(f"torch.ops.aten.{call}", x=x, mode=mode, raises=SOMETIMES)
