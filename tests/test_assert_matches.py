"""tvmlite.testing passes what matches, and names each kind of difference."""

import numpy as np
import pytest
import torch
from language_models import MODELS
from torch import nn

import tvmlite
from tvmlite import testing

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("name", ["Contexts", "Enums", "Hooks", "Instances", "SharedWeights"])
def test_matching_models_pass_and_stay_untouched(name):
    cls, calls = MODELS[name]
    scripted, untouched = torch.jit.script(cls()), torch.jit.script(cls())
    for args in calls:
        before = args[0].clone()
        testing.assert_matches(scripted, args)
        assert torch.equal(args[0], before)
    assert str(scripted(before.clone(), *calls[0][1:])) == str(untouched(before, *calls[0][1:]))


def test_arguments_keep_their_strides_and_overlap(capsys):
    def program(a, b):
        a.add_(1)
        print(b.stride(0), int(b[0]))

    testing.assert_matches(program, (X,), {"b": X[:, 1]})
    assert capsys.readouterr().out.startswith("3 2\n")
    assert X[0, 1] == 1


def test_awkward_arrays_and_loaded_traces(tmp_path):
    torch.jit.trace(lambda x: x * 0.5, torch.ones(1)).save(str(tmp_path / "half.pt"))
    for x in (X.astype(np.int64), X[::-1], X.astype(">f4"), np.broadcast_to(X, (2, 2, 3)), X[:0]):
        testing.assert_matches(tmp_path / "half.pt", (x,))
    testing.assert_matches(nn.ReLU(), (torch.ones(2, dtype=torch.bfloat16),))


def test_overloads():
    testing.assert_matches(nn.LSTM(3, 2), (X,))


def same(x):
    return x.t()


def other_values(x):
    x[1, 2] += 0.5
    return x.t()


def other_dtype(x):
    return x.t().double()


def other_strides(x):
    return x.t().contiguous()


def other_sharing(x):
    return x.t().clone()


def raises(x):
    return x.view(5)


def miscompile(monkeypatch, wrong, when):
    def compile(model, **options):
        return tvmlite.compile(wrong if when(options) else model, **options)

    monkeypatch.setattr(testing, "compile", compile)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (other_values, r"result: 1 of 6 .* by up to 0.5 at \[2, 1\]: 5.5, expected 5.0"),
        (other_values, "argument 0 afterwards: 1 of 6"),
        (other_dtype, r"float64\[3, 2\], expected float32\[3, 2\]"),
        (other_strides, r"strides \(2, 1\), expected \(1, 3\)"),
        (other_sharing, "result and argument 0 afterwards share memory only in PyTorch"),
        (raises, "only tvmlite raises"),
    ],
)
def test_differences_are_named(monkeypatch, wrong, message):
    miscompile(monkeypatch, wrong, lambda options: True)
    with pytest.raises(AssertionError, match=message) as caught:
        testing.assert_matches(same, (X,))
    assert "No pass is the cause" in str(caught.value)


def test_tolerance_can_be_set(monkeypatch):
    miscompile(monkeypatch, other_values, lambda options: True)
    testing.assert_matches(same, (X,), atol=0.6)
    testing.assert_matches(same, (X,), rtol=0.2, atol=0)


def test_state_is_compared(monkeypatch):
    class Counts(nn.Module):
        def __init__(self, step):
            super().__init__()
            self.step, self.count = step, 0

        def forward(self):
            self.count += self.step

    miscompile(monkeypatch, Counts(2), lambda options: True)
    with pytest.raises(AssertionError, match="self.count: 2, expected 1"):
        testing.assert_matches(Counts(1))


def test_the_guilty_pass_is_named(monkeypatch):
    guilty = tvmlite.passes()[1]

    def runs_it(options):
        return options.get("optimize", True) and guilty not in options.get("disable", ())

    miscompile(monkeypatch, other_dtype, runs_it)
    with pytest.raises(AssertionError, match=rf"They match with disable=\['{guilty}'\]\.$"):
        testing.assert_matches(same, (X,))


def test_a_bare_array_is_not_taken_for_the_arguments():
    with pytest.raises(TypeError, match=r"such as \(x,\)"):
        testing.assert_matches(same, X)
