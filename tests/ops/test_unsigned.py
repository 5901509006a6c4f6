"""uint16, uint32 and uint64, which PyTorch stores and converts but has little arithmetic for."""

import pytest
import torch
from comparison import assert_expression
from samples import OTHER_DTYPES, sample

WIDE = (torch.uint16, torch.uint32, torch.uint64)


def extremes(dtype):
    top = torch.iinfo(dtype).max
    return torch.tensor([[0, 1, top], [top // 2 + 1, top // 2, 7]], dtype=dtype)


@pytest.mark.parametrize("dtype", WIDE)
def test_conversions(dtype):
    for other in (*OTHER_DTYPES, *WIDE, torch.float32, torch.int8):
        assert assert_expression("x.to(d), x.t().to(d)", x=extremes(dtype), d=other)
        assert assert_expression("x.to(d)", x=sample(40, dtype=torch.uint8).to(other), d=dtype)
    high = torch.tensor([0.6, 0.9], dtype=torch.float64) * torch.iinfo(dtype).max
    assert assert_expression("x.to(d), x.float().to(d)", x=high, d=dtype)


@pytest.mark.parametrize(
    "source",
    [
        "x * x, x * 3, x * 0.5, x / 255, x & 255, x | x.flip(0), x ^ x.roll(1), x + x.float()",
        "x == x.flip(0), x != 1, torch.equal(x, x), x.any(), x.all(1), x.isnan(), x.round()",
        "x.sum(), x.prod(1), x.cumsum(1), x.mean(dtype=torch.float64), x.sqrt(), x.is_signed()",
        "x.sort(stable=True), torch._unique2(x, True, True, True)",
        "x[x != 1], x[torch.tensor([1, 0])], torch.where(x == 1, x, x.flip(0))",
        "torch.cat([x, x]), torch.stack([x, x.float()]), F.pad(x, [1, 2])",
        "torch.full_like(x, -1), torch.zeros_like(x), x.new_full([2], 65535), x[1, 2].item()",
        "str(x[:, 1]), torch.result_type(x, 1), torch.randint_like(x, 3, 4)",
    ],
)
def test_what_pytorch_computes(source):
    for dtype in WIDE:
        assert assert_expression(source, x=extremes(dtype))


@pytest.mark.parametrize(
    "source",
    [
        "x + x",
        "x < x",
        "x >> 1",
        "x.max()",
        "x.cummax(0)",
        "x @ x.t()",
        "x * x.int()",
        "torch.cat([x, x.long()])",
        "torch.full_like(x, -1.5)",
    ],
)
def test_what_pytorch_rejects(source):
    for dtype in WIDE:
        assert_expression(source, x=extremes(dtype), raises=True)
