"""Where linear layers and attention fuse, where they must not, and that nobody can tell."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from comparison import SOMETIMES, compare_programs, script_source
from torch import nn, randn

import tvmlite


def layer(body):
    class Weights(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.u, self.b = randn(20, 20) / 4, randn(20, 20) / 4, randn(20)

    scripted = torch.jit.script(Weights())
    source = f"def forward(self, x, y):\n    w, u, b = self.w, self.u, self.b\n    {body}\n"
    scripted._c._define(scripted._concrete_type, source, {"torch": torch, "F": F}.get)
    return scripted


def notes(compiled, name):
    section = re.search(rf"^{name}\n((  .*\n)+)", compiled.explain(), re.MULTILINE)
    lines = re.findall(r"  (.*?)(?: ×(\d+))?(?:  \(.*)?\n", section[1]) if section else []
    return [note for note, times in lines for _ in range(int(times or 1))]


def operators_run(compiled, *args):
    return {name for _, name, *_ in tvmlite._core.profile(compiled, *args)[1]}


def layer_arguments():
    x = randn(3, 7, 20)
    yield x, randn(3, 7, 20)
    yield x[0], randn(20, 7).T
    yield x[0, 0], randn(20)
    yield x.transpose(0, 1), randn(3, 1)
    yield x[0], randn(2, 7, 20)
    yield x[0], randn(7, 20).cfloat()
    yield randn(20, 7).T, randn(())
    yield x[:0], randn(20)
    yield x[0], randn(6, 20)
    yield x[0, :, :19], randn(20)
    yield x.double(), randn(20)


@pytest.mark.parametrize(
    "body, regions",
    [
        ("return F.linear(x, w, b)", [(1, 1)]),
        ("return F.gelu(y + F.linear(x, w, b))", [(1, 3)]),
        ("return F.linear(x, w).add_(y).relu_()", [(1, 3)]),
        ("return torch.tanh((x @ w + b) * 0.5 + b)", [(1, 5)]),
        ("return torch.addmm(y, x, w) + b", [(1, 2)]),
        ("return x.mm(w.t()) / 4", [(1, 2)]),
        ("return F.linear(x, w, y) * 2", [(1, 1)]),
        ("return F.linear(x, w) + F.linear(y, u)", [(1, 2), (1, 1)]),
        ("return F.linear(x, w, b).t(), F.silu(F.linear(x, u)), x @ u * 3", [(3, 5)]),
        ("z = F.linear(x, w)\n    return z, z.relu()", [(1, 1)]),
        ("return y.add_(F.linear(x, w))", [(1, 1)]),
        ("return torch.add(F.linear(x, w), y, alpha=2)", [(1, 1)]),
        ("z = F.linear(x, w)\n    x.mul_(2)\n    return z + y", [(1, 1)]),
        ("z = F.linear(x, w)\n    x.mul_(2)\n    return z, F.linear(x, u)", [(1, 1), (1, 1)]),
        ("w.mul_(1.0)\n    return F.linear(x, w)", []),
        ("return F.linear(x, y)", []),
    ],
)
def test_linear(body, regions):
    scripted = layer(body)
    compiled = tvmlite.compile(scripted)
    assert notes(compiled, "fuse_linear") == [
        f"{products} packed, from {calls} calls" for products, calls in regions
    ]
    assert (
        sum(
            compare_programs(compiled, scripted, args, raises=SOMETIMES)
            for args in layer_arguments()
        )
        > 0
    )


@pytest.mark.parametrize(
    "step, ahead",
    [
        ("h = torch.tanh(F.linear(h, u) + F.linear(x[t], w, b))", True),
        ("h = (x[:, t] @ w).relu() + h.mean()", True),
        ("h = F.linear(x[t], w)\n        x[-1] += h", False),
        ("h = F.linear(x[t // 2], w) + h", False),
        ("h = F.linear(x[t], w) + h\n        x = x + 1", False),
    ],
)
def test_products_ahead_of_a_loop(step, ahead):
    loop = f"for t in range(y.size(0)):\n        {step}"
    scripted = layer(f"h = torch.zeros(20)\n    {loop}\n    return h")
    compiled = tvmlite.compile(scripted)
    assert any("ahead" in note for note in notes(compiled, "fuse_linear")) == ahead
    shapes = [(30, 20), (30, 2, 20), (2, 30, 20), (30, 30, 20), (30, 0, 20), (30, 2, 2, 20), (20,)]
    agreed = 0
    for x in [*map(randn, shapes), randn(20, 30).T, randn(30, 20).double()]:
        for steps in (3, 3, 30, 31, 0):
            agreed += compare_programs(
                compiled, scripted, (x.normal_(), randn(steps)), raises=SOMETIMES
            )
    assert agreed >= 15


def attention_arguments():
    q, k, v = randn(3, 2, 9, 8)
    mask = randn(9, 9)
    yield q, k.mT, v, mask
    yield q[0], k[0].mT, v[0], mask[0]
    yield q[0, 0], k[0].mT, v[0], mask[0]
    yield q[:, None], k.mT, v, mask
    yield q, k.mT, v[0], mask
    yield q, k.mT, v, randn(3, 1, 9, 9)
    yield q, k.mT, v, torch.full((9, 9), math.inf)
    yield q, k.mT, v, mask.half()
    yield q, k.mT, v[:, :5], mask
    yield q.double(), k.mT.double(), v.double(), mask


@pytest.mark.parametrize(
    "body, calls",
    [
        ("torch.softmax(q @ k, -1) @ v", 3),
        ("torch.softmax(q @ k / q.size(-1) ** 0.5 + mask, -1) @ v", 5),
        ("(q @ k * 0.25).masked_fill(mask > 0, -1e4).softmax(-1) @ v", 5),
        ("torch.bmm(torch.baddbmm(mask, q, k, alpha=0.5).softmax(2), v)", 3),
        ("torch.bmm(q, k).add_(mask).softmax(1) @ v", 4),
        ("torch.softmax(q @ k * mask, -1) @ v", 0),
        ("mask.add_(q[0] @ k[0]).softmax(-1) @ v", 0),
        ("[(p @ v, p) for p in [torch.softmax(q @ k, -1)]]", 0),
        ("(q @ k + mask.mul_(2) * q.mul_(2).size(0)).softmax(-1) @ v", 0),
    ],
)
def test_attention(body, calls):
    scripted = script_source(f"def program(q, k, v, mask):\n    return {body}\n")
    compiled = tvmlite.compile(scripted)
    assert notes(compiled, "fuse_attention") == ([f"fused {calls} calls"] if calls else [])
    assert (
        sum(
            compare_programs(compiled, scripted, args, raises=SOMETIMES)
            for args in attention_arguments()
        )
        > 1
    )


@pytest.mark.parametrize("rows", [1, 5, 64])
def test_error_is_near_pytorchs_own(rows):
    module = nn.Sequential(nn.Linear(200, 3000), nn.GELU(), nn.Linear(3000, 100)).eval()
    x = randn(rows, 200)
    ours = tvmlite.compile(module)(x)
    with torch.no_grad():
        theirs = module(x)
        exact = module.double()(x.double())
    assert (ours - exact).norm() <= 4 * (theirs - exact).norm()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(8, 8) for _ in range(4))

    def forward(self, x):
        h = torch.zeros_like(x[0])
        for t in range(x.size(0)):
            h = h * self.mix(x[t])
        scores = self.query(x) @ self.key(x).mT / math.sqrt(x.size(-1))
        return x + self.mix(scores.softmax(-1) @ self.value(x)), h


def test_regions_do_not_decline_ordinary_arguments():
    ran = operators_run(tvmlite.compile(Block()), randn(3, 2, 8))
    assert {"tl::linear", "tl::linear_ahead", "tl::attention"} <= ran
    assert not {"aten::linear", "aten::matmul"} & ran
