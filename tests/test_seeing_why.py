"""Profiles name the cause of the time, and explain() says why a fast path was not taken."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

import tvmlite


def section(module, heading: str) -> str:
    """The indented lines of explain() below the heading that starts so."""
    found, is_inside = [], False
    for line in module.explain().splitlines():
        if not line.startswith(" "):
            is_inside = line.startswith(heading)
        elif is_inside:
            found.append(line)
    return "\n".join(found)


def missed(program) -> str:
    return section(tvmlite.compile(program), "Fast paths not taken")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x: Tensor):
        hidden = self.up(x)
        hidden = F.gelu(hidden)
        return self.down(hidden) + x


def test_a_region_is_charged_to_the_operator_that_does_the_work(tmp_path):
    profile = tvmlite.compile(Block().eval()).profile(randn(3, 8).numpy())
    assert [(row.name, row.calls) for row in profile.by_operator] == [("aten::linear", 2)]
    assert {(work.submodule, work.fused, work.shapes) for work in profile.work} == {
        ("up", ("aten::gelu",), "float32[3, 8] -> float32[3, 16]"),
        ("down", ("aten::add",), "float32[3, 16], float32[3, 8] -> float32[3, 8]"),
    }
    assert not any("gelu" in row.name for row in profile.by_line)
    for shown in (repr(profile), profile._repr_html_()):
        assert "aten::linear + gelu" in shown and "float32[3, 16]" in shown
    profile.save_trace(tmp_path / "trace.json")
    first = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][0]
    assert (first["name"], first["args"]["fused"]) == ("aten::linear", ["aten::gelu"])


def test_elementwise_regions_are_charged_to_their_costliest_operator():
    def formula(x: Tensor):
        return (x[1:] * 2).erf() + 1

    (work,) = tvmlite.compile(formula).profile(randn(4).numpy()).work
    assert (work.operator, work.fused) == ("aten::erf", ("aten::mul", "aten::add"))


def test_each_stage_of_a_network_shows_what_it_absorbed():
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)).eval()
    profile = tvmlite.compile(model).profile(randn(1, 2, 6, 6).numpy())
    assert {work.submodule: (work.fused, work.shapes) for work in profile.work} == {
        "0": (("aten::batch_norm", "aten::relu"), "float32[1, 2, 6, 6] -> float32[1, 4, 4, 4]"),
        "3": ((), "float32[1, 4, 4, 4] -> float32[1, 4, 2, 2]"),
    }


def test_calls_on_different_shapes_are_told_apart():
    def growing(x: Tensor):
        for i in range(int(x.sum())):
            if i % 2 == 0:
                x = torch.cat([x, x])
        return x

    work = tvmlite.compile(growing).profile(torch.ones(3).numpy()).work
    assert {each.shapes for each in work if each.operator == "aten::cat"} == {
        "float32[3], float32[3] -> float32[6]",
        "float32[6], float32[6] -> float32[12]",
    }


def test_a_parent_module_totals_its_children():
    model = nn.Sequential(nn.Sequential(Block(), Block()), Block()).eval()
    profile = tvmlite.compile(model).profile(randn(3, 8).numpy())
    own = {row.name: row.seconds for row in profile.by_submodule}
    totals = {row.name: row for row in profile.submodule_totals}
    assert [totals[name].calls for name in ("0", "0.1", "0.1.up", "1")] == [4, 2, 1, 2]
    inside = sum(seconds for name, seconds in own.items() if name.startswith("0."))
    assert totals["0"].seconds == pytest.approx(inside)
    assert "· · 0.1.up" in repr(profile)


def test_a_region_that_declines_is_marked_with_the_reason():
    def attend(x: Tensor):
        return (x @ x.t()).softmax(-1) @ x

    module, x = tvmlite.compile(attend), randn(3, 4)
    assert module.profile(x.numpy()).declined == []
    assert section(module, "Regions that ran") == ""
    for _ in range(2):  # the second call finds the reason in its plan
        profile = module.profile(x.double().numpy())
        (declined,) = profile.declined
        assert "not all float32" in declined.declined and "float64[3, 4]" in declined.shapes
        assert "aten::softmax" in {row.name for row in profile.by_operator}
        assert declined.declined in repr(profile)
    assert ".float()" in section(module, "Regions that ran")


def test_a_region_that_declines_because_of_addresses_is_marked_too():
    def update(x: Tensor, y: Tensor):
        return x.mul_(2) + y

    module, x = tvmlite.compile(update), randn(5).numpy()
    assert module.profile(x[1:], x[1:].copy()).declined == []
    (declined,) = module.profile(x[1:], x[:-1]).declined
    assert "shares its memory" in declined.declined


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, x: Tensor):
        return [self.project(x[t]) for t in range(x.size(0))]


def test_explain_names_strides_that_cost_time():
    transposed = randn(4, 3).t().numpy()
    module = tvmlite.compile(nn.Linear(4, 2).eval())
    module(transposed.copy(order="C"))
    assert section(module, "Regions that made extra copies") == ""
    module(transposed)
    assert "strides" in section(module, "Regions that made extra copies")
    module = tvmlite.compile(Recurrent().eval())
    module(transposed)
    assert ".contiguous()" in section(module, "Regions that ran")


class Decaying(nn.Module):
    def __init__(self, layer: nn.Module):
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor):
        self.layer.weight.mul_(0.5)
        return self.layer(x)


@pytest.mark.parametrize("make", [lambda: nn.Linear(2, 2), lambda: nn.Conv2d(2, 2, 1)])
def test_explain_says_why_a_weight_is_not_packed(make):
    assert missed(make().eval()) == ""
    assert "`weight`, which is state" in missed(Decaying(make()).eval())
    text = missed(make().double().eval())
    assert "weight is float64" in text and ".float()" in text


def test_explain_tells_weights_from_activations():
    def given(x: Tensor, w: Tensor):
        return F.linear(x, w)

    def activations(x: Tensor, y: Tensor):
        return x @ y

    assert "weight is passed in" in missed(given) and "test_seeing_why.py:" in missed(given)
    assert missed(activations) == ""
    assert "aten::lstm is not packed" in missed(nn.LSTM(2, 2).double().eval())
    assert missed(nn.LSTM(2, 2).eval()) == ""


def test_explain_says_why_attention_is_not_fused():
    def returns_weights(x: Tensor):
        weights = (x @ x.t() / 2).softmax(-1)
        return weights @ x, weights

    def squared(x: Tensor):
        return (x @ x.t()).square().softmax(-1) @ x

    assert "used elsewhere" in missed(returns_weights)
    assert "scaled_dot_product_attention" in missed(squared)
