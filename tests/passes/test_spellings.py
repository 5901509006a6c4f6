"""A model that is decomposed into core ATen reaches the regions that its usual spelling does."""

import collections
import re

import pytest
import torch
import torch.nn.functional as F
from comparison import SOMETIMES, compare_programs
from rewriting import left, script
from torch import nn, randn

import tvmlite

ATEN = "torch.ops.aten."


def decomposed(model, *args):
    program = torch.export.export(model.eval(), args).run_decompositions()
    with torch.no_grad():
        return torch.jit.trace(program.module(), args, check_trace=False)


def regions(compiled):
    return collections.Counter(
        re.findall(r"tl::(convolutional_network|linear|attention)\(", compiled.ir())
    )


def layers(compiled):
    return re.findall(r"run as (\d+) channels-last layers", compiled.explain())


def test_a_network_is_one_region():
    stack = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2)]
    for activation in nn.ReLU6(), nn.SiLU(), nn.Hardswish(), nn.Hardsigmoid():
        stack += [nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), activation]
    model = nn.Sequential(*stack, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).eval()
    x = randn(2, 3, 10, 10)
    traced = decomposed(model, x)
    compiled, usual = tvmlite.compile(traced), tvmlite.compile(model)
    assert regions(compiled) == regions(usual) == {"convolutional_network": 1, "linear": 1}
    assert layers(compiled) == layers(usual) != []
    for image in x, x.contiguous(memory_format=torch.channels_last):
        compare_programs(compiled, traced, (image,))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.up, self.down = (nn.Linear(8, 8) for _ in range(5))
        self.norm = nn.LayerNorm(8)

    def forward(self, x, mask):
        q, k, v = (f(x).view(2, 5, 2, 4).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(q, k, v, mask)
        mixed = mixed + (q @ k.transpose(2, 3) / 2).softmax(-1) @ v
        x = self.norm(x + mixed.transpose(1, 2).reshape(2, 5, 8))
        return x + self.down(F.gelu(self.up(x))), self.up(x.transpose(0, 1))


def test_a_transformer_block_packs_and_attends():
    x, mask = randn(2, 5, 8), torch.rand(2, 1, 5, 5) > 0.3
    mask[1, 0, 2] = False  # a query that sees nothing
    traced = decomposed(Block(), x, mask)
    compiled = tvmlite.compile(traced)
    assert regions(compiled) == {"linear": 4, "attention": 2}
    assert "3 packed, from 6 calls" in compiled.explain()
    assert "1 packed, from 3 calls ×3" in compiled.explain()
    compare_programs(compiled, traced, (x, mask))
    compare_programs(compiled, traced, (x.double(), mask), raises=True)


@pytest.mark.parametrize(
    "there", [[2, 3, 4, 4], [6, 4, 4], [6, 1, 4, 4], [6, 2, 8], [24, 4], [-1], [5]], ids=str
)
@pytest.mark.parametrize("back", [[6, 4, 4], [6, 8, 2]], ids=str)
def test_views_between_the_products_of_attention(there, back):
    source = f"return (q.bmm(k).view({there}) + m).softmax(-1).view({back}).bmm(v)"
    q, k, v = randn(4, 6, 3).transpose(0, 1), randn(6, 3, 4), randn(6, back[-1], 5)
    scripted = script(source, q=q, k=k, v=v, m=q)
    compiled = tvmlite.compile(scripted)
    assert regions(compiled) == {"attention": 1}
    for mask in randn(()), randn(4), randn(3, 1, 4), randn(2, 1, 1, 1), randn(6, 1, 1, 1):
        compare_programs(compiled, scripted, (q, k, v, mask), there == [5] or SOMETIMES)


def test_a_view_of_a_product_keeps_its_errors_and_its_residual():
    source = "return (x.mm(torch.ones(3, 4)).view(n, -1, 4) + y).relu()"
    scripted = script(source, x=randn(1), y=randn(1), n=1)
    compiled = tvmlite.compile(scripted)
    assert "from 4 calls" in compiled.explain()
    for n in 1, 2, 4:
        for y in randn(4), randn(2, 1, 4), randn(4, 3, 2).permute(2, 1, 0), randn(1, 1, 1, 1):
            compare_programs(compiled, scripted, (randn(6, 3), y, n), SOMETIMES)


LAYER = "y = F.linear(x, torch.ones(3, 3)); "
SAFE = (
    "y = " + ATEN + "_softmax(x, -1, False); blind = (x == {}).logical_not().any({}, True); "
    "{}return torch.where(blind.logical_not(), torch.full_like(y, 0), y)"
)
REPEATED = "n = x.size(0); return x.reshape(n, 1, 3).bmm(torch.ones(3, 2).expand({}, 3, 2))"
HEADS = "y = x.flatten().view(x.numel(), 1).transpose(0, 1); "
INFINITY = "float('-inf')"


@pytest.mark.parametrize(
    ("source", "operator", "appears"),
    [
        (f"return {ATEN}native_layer_norm(x, [3], None, None, 0.1)[0]", "layer_norm", True),
        (f"return {ATEN}native_layer_norm(x, [3], None, None, 0.1)[:2]", "layer_norm", False),
        (f"return {ATEN}_fused_rms_norm(x, [3], None, 0.1)[0]", "rms_norm", True),
        ("return F.max_pool2d_with_indices(x[None], 2)[0]", "max_pool2d", True),
        ("return F.max_pool2d_with_indices(x[None], 2)[1]", "max_pool2d", False),
        (LAYER + "return y.sigmoid() * y", "silu", True),
        (LAYER + "g = y.sigmoid(); y.add_(1); return y * g", "silu", False),
        (LAYER + "return x * y.sigmoid()", "silu", False),
        ("y = x.long(); return y * y.sigmoid()", "silu", False),
        (LAYER + "return y * (y + 3).clamp(0).clamp(None, 6) / 6", "hardswish", True),
        (LAYER + "return x * (y + 3).clamp(0).clamp(None, 6) / 6", "hardswish", False),
        (LAYER + "return (y + 3).clamp(0).clamp(None, 6) / 6", "hardsigmoid", True),
        (LAYER + "return (y + 3).clamp(0, 1).clamp(None, 6) / 6", "hardsigmoid", False),
        ("return x.contiguous()[0].view(-1, 1) * 2", "reshape", True),
        ("return x.contiguous()[:, 0].view(-1, 1) * 2", "reshape", False),
        (HEADS + "return y.view(1, 1, x.numel())", "reshape", True),
        (HEADS + "return y.view(1, x.numel(), 1)", "reshape", False),
        (HEADS + "return y.view(1, 1, x.numel(), 1)", "reshape", False),
        (REPEATED.format("n"), "matmul", True),
        (REPEATED.format("x.numel() // x.size(1)"), "matmul", False),
        (SAFE.format(INFINITY, -1, ""), "_safe_softmax", True),
        (SAFE.format(INFINITY, 0, ""), "_safe_softmax", False),
        (SAFE.format(0, -1, ""), "_safe_softmax", False),
        (SAFE.format(INFINITY, -1, "x.zero_(); "), "_safe_softmax", False),
    ],
)
def test_respelling(source, operator, appears):
    assert (left(source, (randn(3, 4).t(),), x=randn(2, 3))[operator] > 0) == appears
