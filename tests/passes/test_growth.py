"""Folding and packing take memory for each weight, and not for each use of it."""

import io
import resource
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from comparison import compare_programs
from rewriting import script
from torch import nn, randn

import tvmlite

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm")
MB, USES = 1 << 20, 48


class Repeated(nn.Module):
    def __init__(self, layer, use):
        super().__init__()
        self.layer, self.use = layer, use

    def forward(self, x):
        for i in range(USES):
            x = self.use(self.layer, x, i).tanh()
        return x

    def once(self, x):
        return self.use(self.layer, x, 0)


def traced(layer, x, use=lambda layer, x, i: layer(x)):
    with torch.no_grad():
        model = Repeated(layer, use).eval()
        return torch.jit.trace_module(model, {"forward": x, "once": x}, check_trace=False)


def saved_bytes(module):
    file = io.BytesIO()
    module.save(file)
    return file.tell()


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize(
    "use",
    [
        lambda layer, x, i: layer(x),
        lambda layer, x, i: F.linear(x, (layer.weight_v * 0.5 + 0.001).t().contiguous()),
    ],
    ids=["weight_norm", "arithmetic"],
)
def test_a_derived_weight_is_folded_once_for_all_uses_and_methods(use):
    x = randn(1, 256)
    scripted = traced(nn.utils.weight_norm(nn.Linear(256, 256)), x, use)
    compiled = tvmlite.compile(scripted)
    assert saved_bytes(compiled) < 2.5 * 256 * 256 * 4
    compare_programs(compiled.once, scripted.once, (x,))


def test_weights_that_differ_in_each_use_are_folded_only_up_to_a_total():
    x = randn(1, 768)
    scripted = traced(nn.Linear(768, 768), x, lambda f, x, i: F.linear(x, f.weight * (1 + i / 99)))
    compiled = tvmlite.compile(scripted, optimize=False)
    assert saved_bytes(compiled) < 60 * MB < USES * 768 * 768 * 4
    compare_programs(compiled.once, scripted.once, (x,))


@pytest.mark.parametrize("kind", ["linear", "convolution"])
@pytest.mark.parametrize(
    ("use", "most_copies"),
    [(lambda f, x, i: f(x) + i / 99, 1), (lambda f, x, i: f(x) * (1 + i / 99), 9)],
    ids=["shifted", "scaled"],
)
def test_a_weight_is_packed_once_or_a_few_times(kind, use, most_copies):
    layer = nn.Linear(768, 768) if kind == "linear" else nn.Conv2d(256, 256, 3, padding=1)
    x = randn(1, 768) if kind == "linear" else randn(1, 256, 2, 2)
    scripted = traced(layer, x, use)
    before = resident_bytes()
    compiled = tvmlite.compile(scripted)
    compiled(x)
    assert resident_bytes() - before < (most_copies + 12) * 4 * layer.weight.numel()
    compare_programs(compiled, scripted, (x,))
    compare_programs(compiled.once, scripted.once, (x,))


@pytest.mark.parametrize(
    "huge",
    ["len([0] * 200000000)", "torch.eye(25000).size(0)"],
)
def test_folding_makes_nothing_huge_in_a_branch_that_never_runs(huge):
    scripted = script(f"return x + {huge} if asked else x", x=randn(1), asked=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert tvmlite.compile(scripted)(torch.ones(1), False) == 1
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 100 << 10  # in KB
