"""The copy behind copy_, clone and to: every pair of dtypes, and every way through memory."""

import itertools

import pytest
import torch
from comparison import assert_expression
from test_elementwise import DTYPES, sample


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    x = sample(source, (2, 300))
    x = x if source.is_complex or source == torch.bool else x.abs()
    for dtype in DTYPES:
        assert_expression("y.copy_(x)", x=x, y=torch.zeros(2, 300, dtype=dtype))
        assert_expression("y.copy_(x)", x=x, y=torch.zeros(300, 2, dtype=dtype).t())


def test_half_types_round_to_even():
    x = torch.cat([torch.arange(2040.0, 2070), torch.tensor([65519, 65520, 3e-8, 1e-7, torch.nan])])
    for dtype in (torch.float16, torch.bfloat16):
        assert_expression("x.to(dtype).float() - y", x=x, dtype=dtype, y=x.to(dtype).float())


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, torch.float32, torch.float64, torch.complex128]
)
@pytest.mark.parametrize("shape", [(2, 3, 5), (3, 17, 33), (64, 9, 70), (130, 2, 140), (4, 70, 8)])
def test_reorderings(dtype, shape):
    x = sample(dtype, shape)
    for order in itertools.permutations(range(3)):
        assert_expression("x.permute(order).contiguous()", x=x, order=list(order))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, torch.float32, torch.float64, torch.complex128]
)
def test_rows_of_every_length(dtype):
    source = "y[0, :, :n].copy_(x[:, :n]), y[1, :, :n].copy_(x[:, :1]), y[2, :, :n].fill_(3)"
    for n in [*range(10), 15, 16, 17, 31, 33, 65, 129]:
        assert_expression(source, x=sample(dtype, (3, 140)), y=sample(dtype, (3, 3, 131)), n=n)


@pytest.mark.parametrize("shape", [(3000, 3, 3), (2, 700, 4, 4), (40, 2, 8)])
def test_batches_of_tiny_matrices(shape, thread_count):
    source = "x.mT.contiguous(), x.mT.contiguous().mT.double().contiguous(), x[..., 1:, 1:].clone()"
    assert assert_expression(source, x=torch.randn(shape))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32, torch.float64])
def test_transposes_of_strips_and_small_blocks(dtype):
    source = "x.transpose(1, 2).contiguous(), x[0].t().contiguous(), x[..., ::2].mT.contiguous()"
    for side in 2, 3, 4, 8, 16:
        for length in 7, 16, 21, 70:
            for shape in (19, side, length), (19, length, side):
                assert_expression(source, x=torch.randint(100, shape).to(dtype))
