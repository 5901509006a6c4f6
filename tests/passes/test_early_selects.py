"""Where only the selected row is computed, where all must be, and that nobody can tell."""

import pytest
import torch
import torch.nn.functional as F
from comparison import SOMETIMES, compare_programs
from rewriting import body_of
from torch import nn, randn

import tvmlite


@pytest.mark.parametrize(
    "body, is_early",
    [
        ("y = F.linear(x, w, b)[:, -1]", True),
        ("y = (x + F.linear(F.gelu(F.linear(F.layer_norm(x, [4], b, b), w)), w) * b)[:, 0]", True),
        ("y = (F.silu(F.linear(x, w)) * F.linear(x, w.t()) / 2)[2]", True),
        ("y = F.linear(x + z, w).select(-2, 1)", True),
        ("y = F.linear(x, w)[:, :, 0]", False),
        ("y = F.linear(x, w)[..., 0]", False),
        ("y = F.linear(z, w)[:, 0]", False),
        ("y = (F.linear(x, w) + z)[:, 1]", False),
        ("y = (F.linear(x, w) + w)[:, 1]", False),
        ("y = F.linear(x, w, z)[:, 1]", False),
        ("y = F.linear(x, b)[:, 1]", False),
        ("y = F.layer_norm(F.linear(x, w), [4, 4])[:, 1]", False),
        ("h = F.linear(x, w); y = h[:, 1] + h.sum(1)", False),
        ("h = F.linear(x, w); z.add_(1); y = h[:, 3]", False),
        ("y = F.linear(x, w)[:, 1]; y = y * y.stride(0)", False),
        ("return F.linear(x, w)[:, 1]", False),
    ],
)
def test_early_selects(body, is_early):
    class Weights(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.b = randn(4, 4), randn(4)

    scripted = torch.jit.script(Weights())
    lines = f"w, b = self.w, self.b; assert x.dim() == 3; {body}"
    lines += "" if "return" in body else "; return F.linear(y, w)"
    source = f"def forward(self, x, z):\n{body_of(lines)}\n"
    scripted._c._define(scripted._concrete_type, source, {"torch": torch, "F": F}.get)
    compiled = tvmlite.compile(scripted)
    assert ("aten::unsqueeze" in compiled.op_counts()) == is_early
    x = randn(4, 4, 4)
    compare_programs(compiled, scripted, (x, x[0]))
    for args in ((x.mT, x), (x[:, :1], x[0]), (x[:, :0], x[0, 0]), (x[:1], x), (x.double(), x)):
        compare_programs(compiled, scripted, args, raises=SOMETIMES)
