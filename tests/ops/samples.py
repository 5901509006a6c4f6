"""Tensors in the layouts and dtypes that every operator must take."""

import random

import torch
from comparison import SOMETIMES, assert_expression

OTHER_DTYPES = (
    torch.bool,
    torch.uint8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float64,
    torch.complex64,
    torch.complex128,
)


def sample(*shape, dtype=torch.float32):
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 100, shape).to(dtype)


def layouts(*shape, dtype=torch.float32):
    """Contiguous; then with gaps, expanded, reversed in dim order and channels-last."""
    x = sample(*shape, dtype=dtype)
    yield x
    if not shape:
        return
    yield sample(*shape[:-1], 2 * shape[-1], dtype=dtype)[..., ::2]
    yield x[:1].clone().expand(shape)
    if len(shape) > 1:
        backwards = tuple(reversed(range(len(shape))))
        yield x.permute(backwards).contiguous().permute(backwards)
    if len(shape) > 2:
        yield x.movedim(1, -1).contiguous().movedim(-1, 1)


def restrided(tensor):
    """In a random dim order. Some dims are broadcast, and those of length 1 have any stride."""
    if tensor.numel() == 0 or tensor.dim() == 0:
        return tensor
    order = list(range(tensor.dim()))
    if random.random() < 0.7:
        random.shuffle(order)
    if tensor.is_floating_point() and random.random() < 0.4:
        kept = tensor[tuple(slice(random.choice([1, None, None])) for _ in order)]
    else:
        kept = tensor
    moved = torch.empty_permuted(kept.shape, order, dtype=kept.dtype).copy_(kept)
    moved = moved.expand(tensor.shape)
    strides = [
        random.choice([0, 1, stride, stride, stride, moved.numel()]) if size == 1 else stride
        for size, stride in zip(moved.shape, moved.stride())
    ]
    return moved.as_strided(moved.shape, strides)


def check_everywhere(source, shapes, dtypes=OTHER_DTYPES, **args):
    """`x` takes each shape in each layout, and the first in each dtype. Not all may raise."""
    inputs = [x for shape in shapes for x in layouts(*shape)]
    inputs += [sample(*shapes[0], dtype=dtype) for dtype in dtypes]
    returned = [assert_expression(source, x=x, **args, raises=SOMETIMES) for x in inputs]
    assert any(returned), f"{source} always raises"
