"""The options `mutable`, `strict` and `methods`, on live models and on compiled files."""

import io
import pickle

import numpy as np
import pytest
import torch

import tvmlite

X = np.float32([0.1, 0.3, 0.5])


def reloaded(module, **options):
    file = io.BytesIO()
    module.save(file)
    file.seek(0)
    return tvmlite.load(file, **options)


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.shift = 2.0, torch.ones(3)

    def forward(self, x):
        return x * self.scale + self.shift


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conf, self.head = 0.25, Head()

    def forward(self, x):
        return self.head(x * (x > self.conf))

    @torch.jit.export
    def threshold(self):
        return self.conf


def test_assigning_a_constant_names_the_option():
    module = tvmlite.compile(Detector())
    with pytest.raises(AttributeError, match=r"mutable=\['conf'\]"):
        module.conf = 0.4
    with pytest.raises(AttributeError, match=r"mutable=\['head.scale'\]"):
        module.head.scale = 1.0
    with pytest.raises(KeyError, match="mutable"):
        module.attributes["conf"] = 0.4
    assert (module.conf, module.head.scale, module.threshold()) == (0.25, 2, 0.25)


@pytest.mark.parametrize("again", [lambda m: m, reloaded, lambda m: pickle.loads(pickle.dumps(m))])
def test_mutable_attributes_change_the_result(again):
    reference = Detector()
    original = tvmlite.compile(reference, mutable=["conf", "head"])
    module = again(original.copy())
    for each in (reference, module):
        each.conf, each.head.scale, each.head.shift = 0.4, 3, torch.arange(3.0)
    np.testing.assert_allclose(module(X), reference(torch.tensor(X)))
    assert set(module.attributes) >= {"conf", "head.scale", "head.shift"}
    assert (again(module).conf, original.conf) == (0.4, 0.25)
    with pytest.raises(TypeError, match="conf"):
        module.conf = "high"


def test_mutable_names_what_it_cannot_find():
    with pytest.raises(ValueError, match="'head.bias' cannot be mutable: .* no such attribute"):
        tvmlite.compile(Detector(), mutable="head.bias")
    with pytest.raises(TypeError, match="mutable takes"):
        tvmlite.compile(Detector(), mutable=True)
    module = tvmlite.compile(Detector(), mutable="conf")
    assert list(reloaded(module, mutable="conf").attributes) == ["conf"]
    with pytest.raises(ValueError, match="'head.scale' .* original model"):
        reloaded(module, mutable="head.scale")


def test_loading_a_compiled_file_takes_the_options():
    module = tvmlite.compile(Detector())
    assert list(reloaded(module, methods="threshold").methods) == ["threshold"]
    with pytest.raises(ValueError, match="no compiled method 'absent', only .*forward"):
        reloaded(module, methods="absent")
    assert "fused" in module.ir() and "fused" not in reloaded(module, optimize=False).ir()
    assert "fused" not in reloaded(reloaded(module, disable=tvmlite.passes())).ir()


class Rare(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x, rare: bool):
        self.calls += 1
        if rare:
            x = x.to_sparse().add_(1) * 2
        return x + 1


def test_without_strict_a_missing_operator_raises_only_if_it_is_reached():
    with pytest.raises(tvmlite.UnsupportedError, match="strict=False"):
        tvmlite.compile(Rare())
    compiled = tvmlite.compile(Rare(), strict=False)
    for module in (reloaded(compiled), compiled):
        np.testing.assert_array_equal(module(X, False), X + 1)
        with pytest.raises(
            tvmlite.UnsupportedError, match="to_sparse(?s:.*)test_options"
        ) as caught:
            module(X, True)
        assert caught.value.operators == ["aten::to_sparse"]
        assert module.calls == 2
