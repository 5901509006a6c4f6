"""Summaries, drawings, profiles, explanations and signatures."""

import inspect
import json
import pydoc
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import nn

import tvmlite

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
X = np.ones((2, 4), np.float32)
HOSTILE = '<script>alert("$x$")<\\N>&amp;\x1b[2J'


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 250)
        self.register_buffer("cache", torch.zeros(3, 2, 250))

    def forward(self, x, steps: int = 3):
        for i in range(steps):
            if i != 1:
                self.cache[i].copy_(self.project(x))
        return self.cache.transpose(0, 1).contiguous()

    @torch.jit.export
    def in_mkldnn(self, x):
        return x.to_mkldnn()


@pytest.fixture(scope="module")
def decoder():
    return tvmlite.compile(Decoder())


def texts_drawn(graph):
    svg = ElementTree.fromstring(graph.pipe(format="svg"))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


def test_summary(decoder):
    for shown in (repr(decoder), decoder._repr_html_().replace("&gt;", ">")):
        assert "Decoder: 5 kB of weights in 2 tensors" in shown
        assert "forward(x: Tensor, steps: int = 3) -> Tensor" in shown
        assert "float32[3, 2, 250]" in shown
        assert "copy_ ×1" in shown
        assert "cannot run: needs aten::to_mkldnn" in shown


def test_signature_help_and_completion(decoder):
    for target in (decoder, decoder.forward):
        assert str(inspect.signature(target)) == "(x: Tensor, steps: int = 3) -> Tensor"
    assert inspect.signature(decoder).parameters["steps"].default == 3
    assert "forward(x: Tensor, steps: int = 3) -> Tensor" in pydoc.render_doc(decoder.forward)
    assert "A compiled method" in pydoc.render_doc(tvmlite.Method)
    assert {"forward", "in_mkldnn"} <= set(dir(decoder))


def test_profile(decoder, tmp_path):
    profile = decoder.copy().forward.profile(X, steps=3)
    assert profile.result.shape == (2, 3, 250)
    assert {row.name: row.calls for row in profile.by_operator}["aten::copy_"] == 2
    assert any("self.cache[i].copy_" in row.name for row in profile.by_line)
    assert "project" in [row.name for row in profile.by_submodule]
    for rows in (profile.by_operator, profile.by_line, profile.by_submodule):
        times = [row.seconds for row in rows]
        assert times == sorted(times, reverse=True)
        assert sum(times) == pytest.approx(profile.seconds)
    assert "█" in repr(profile) and '%"></div>' in profile._repr_html_()
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["dur"] for event in events) == pytest.approx(profile.seconds * 1e6)


def test_profile_sees_the_layers_of_a_fused_network():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.ReLU(), nn.Conv2d(2, 2, 3), nn.MaxPool2d(2))
    profile = tvmlite.compile(model).profile(np.ones((1, 2, 6, 6), np.float32))
    assert {"0", "2", "3"} <= {row.name for row in profile.by_submodule}


def test_explain(decoder):
    explanation = decoder.explain()
    assert all(name in explanation for name in tvmlite.passes())
    assert "test_display.py:" in explanation


@needs_dot
def test_graph_nests_and_marks(decoder):
    graph = decoder.graph()
    assert graph.source.count("subgraph") == 3  # the loop, the branch and its one side
    expected = {"for i in range(steps):", "if i != 1:", "then", "writes", "reorders"}
    assert expected <= set(texts_drawn(graph))


@needs_dot
def test_large_graphs_are_folded():
    stages = [nn.Sequential(*(nn.Softmax(0) for _ in range(20))) for _ in range(3)]
    compiled = tvmlite.compile(nn.Sequential(*stages))
    assert texts_drawn(compiled.graph()).count("20 operators") == 3
    assert "2.19" in texts_drawn(compiled.graph(depth=2))

    stages = [nn.Sequential(*(nn.Conv2d(2, 2, 1) for _ in range(7))) for _ in range(2)]
    drawn = texts_drawn(tvmlite.compile(nn.Sequential(*stages)).graph(depth=1))
    assert drawn.count("7 operators") == 2 and "convolutional_network, fused" in drawn

    def flat(x):
        for _ in range(1000):
            x = x.cumsum(0)
        return x

    assert len(texts_drawn(tvmlite.compile(torch.jit.trace(flat, torch.zeros(1))).graph())) < 110


def test_graph_says_what_to_install(decoder, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(FileNotFoundError, match="apt install graphviz"):
        decoder.graph()
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ModuleNotFoundError, match="pip install graphviz"):
        decoder.graph()


@needs_dot
def test_names_from_a_model_are_escaped():
    model = nn.Sequential()
    model.add_module(HOSTILE, Decoder())
    model.add_module("last", nn.Softmax(0))
    compiled = tvmlite.compile(model)
    profile = compiled.profile(X)
    for html in (compiled._repr_html_(), profile._repr_html_()):
        assert "&lt;script&gt;" in html and "<script" not in html and "$x$" not in html
    for text in (repr(compiled), repr(profile)):
        assert "\\x1b[2J" in text and "\x1b" not in text
    assert HOSTILE.replace("\x1b", "\\x1b") in texts_drawn(compiled.graph())


@pytest.mark.parametrize("optimize", [False, True])
def test_deeply_nested_branches_are_explained_and_drawn(optimize):
    tests = "".join(f"    elif n == {i}:\n        x = x + {i}\n" for i in range(1, 600))
    source = f"def pick(x, n: int):\n    if n == 0:\n        x = -x\n{tests}    return x\n"
    module = tvmlite.compile(torch.jit.CompilationUnit(source).pick, optimize=optimize)
    assert module.explain().startswith("forward: 1,800 operators")
    for depth in (None, 1):
        assert module.graph(depth=depth).source.count("shape=diamond") == 32
