"""tvmlite.vjp."""

import gc
from pathlib import Path

import numpy as np
import pytest
import torch
from comparison import compare, to_numpy
from differentiating import assert_same_vjp, script_of
from torch import Tensor, nn

import tvmlite
from tvmlite import _core


def nested(data: dict[str, Tensor], more: list[Tensor], count: int, scale: float = 2.0):
    y = data["x"].sin() * more[0] * scale
    return {"y": y, "ids": data["ids"] + count}, [y.sum(), more[1].exp()], count


def test_structures_are_mirrored():
    x, w, v = np.array([0.5, 1.0]), np.array([2.0, 3.0]), np.array(0.25)
    module, data = tvmlite.compile(nested), {"x": x, "ids": np.arange(2)}
    result, pull = tvmlite.vjp(module, data, [w, v], 1, scale=3.0)
    compare(result, module(data, [w, v], 1, 3.0))
    dy, zero = np.array([1.0, -1.0]), np.zeros(())
    want = {"x": 3 * (dy + 2) * w * np.cos(x), "ids": None}, [3 * (dy + 2) * np.sin(x), zero], None
    compare(pull(({"y": dy}, [2.0, None], None)), want)
    compare(pull(None)[0]["x"], np.zeros(2))


@pytest.mark.parametrize(
    "cotangent",
    [np.ones(2), (None, None), ({"y": np.ones(3)}, None, None), ({"z": None}, None, None),
     ({"ids": np.ones(2)}, None, None), ([], None, None), ({"y": np.ones(2, complex)}, None, None)],
)  # fmt: skip
def test_a_cotangent_must_fit(cotangent):
    x = np.ones(2)
    _, pull = tvmlite.vjp(tvmlite.compile(nested), {"x": x, "ids": np.arange(2)}, [x, x], 1)
    with pytest.raises(TypeError, match="cotangent"):
        pull(cotangent)


def test_a_pullback_stands_alone():
    module = tvmlite.compile(script_of("return (x * y).exp()", "x: Tensor, y: Tensor"))
    x = np.array([0.5, 1.5])
    want = x * np.exp(x * x)
    result, pull = tvmlite.vjp(module, x, x)
    x[:] = result[:] = 0
    del module
    gc.collect()
    for _ in range(2):
        dx, dy = pull(np.ones(2))
        compare([dx, dy], [want, want])
        dx[:] = 0


def test_gradients_are_arrays_of_their_own():
    module, dy = tvmlite.compile(script_of("return x + y", "x: Tensor, y: Tensor")), np.ones(2)
    first, second = tvmlite.vjp(module, np.ones(2), np.ones(2))[1](dy)
    assert not any(np.shares_memory(a, b) for a, b in [(first, second), (first, dy), (second, dy)])


@pytest.mark.filterwarnings("error")
def test_torch_tensors_give_torch_tensors():
    module, x = tvmlite.compile(script_of("return x.sin().sum()", "x: Tensor")), torch.ones(2)
    (slope,) = tvmlite.vjp(module, x.clone().requires_grad_())[1](1.0)
    assert isinstance(slope, torch.Tensor) and torch.allclose(slope, x.cos())
    with pytest.warns(UserWarning, match=r"tvmlite\.vjp"):
        module(x.requires_grad_())


class Stopping(nn.Module):
    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)
        self.net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 8), nn.GELU())

    def forward(self, x: Tensor) -> Tensor:
        y = self.net(x)
        with torch.no_grad():
            scale = y.sum()
        return y * scale + y.detach() * y


def test_what_the_passes_drop_still_counts(tmp_path):
    model, x = Stopping().eval(), torch.randn(2, 2, 6, 6)
    scripted = torch.jit.script(model)
    tvmlite.compile(scripted).save(tmp_path / "model.tvml")
    exported = torch.export.export(model, (x,))
    for source in (scripted, tmp_path / "model.tvml", exported):
        assert_same_vjp(scripted, x, module=tvmlite.compile(source))


def test_a_question_about_gradients_is_answered_for_each_kind_of_call():
    scripted = script_of("return x * 3 if x.requires_grad else x * 2", "x: Tensor")
    module = tvmlite.compile(scripted)
    assert_same_vjp(scripted, torch.ones(2), module=module)
    assert module(np.ones(1)) == 2


def test_an_argument_may_be_written():
    module, x = tvmlite.compile(script_of("return x.mul_(2).sin()", "x: Tensor")), np.ones(2)
    (slope,) = tvmlite.vjp(module, x)[1](np.ones(2))
    compare([x, slope], [np.full(2, 2.0), np.full(2, 2 * np.cos(2))])


def test_forces_can_be_differentiated():
    body = "return grad((x * x.flip(0)).sin(), x, True)"
    assert_same_vjp(script_of(body, "x: Tensor"), torch.randn(4, dtype=torch.float64))


def test_a_file_of_version_1_is_refused_even_once_saved_again(tmp_path):
    old = tvmlite.load(Path(__file__).parents[1] / "deploy" / "version1.tvml")
    old.save(tmp_path / "again.tvml")
    for module in (old, tvmlite.load(tmp_path / "again.tvml")):
        with pytest.raises(tvmlite.UnsupportedError, match="version 1"):
            tvmlite.vjp(module, np.ones((2, 4), np.float32))


def test_nothing_is_leaked():
    scripted = script_of("y = x.exp()\nz = y.clone()\nz[0] *= y[1]\nreturn z", "x: Tensor")

    def live_after_a_run():
        tvmlite.vjp(tvmlite.compile(scripted), to_numpy(torch.ones(3)))[1](np.ones(3))
        gc.collect()
        return _core.live_allocation_count()

    assert live_after_a_run() == live_after_a_run()


def test_narrow_weights_are_differentiated_as_they_are():
    model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 64)).eval()
    module, x = tvmlite.compile(model, weights="bfloat16"), torch.randn(3, 256)
    for layer in model[::2]:
        layer.weight.data = layer.weight.bfloat16().float()
    assert_same_vjp(model, x, module=module)


def test_a_quantised_tensor_is_refused():
    body = "return torch.quantize_per_tensor(x, 0.1, 0, torch.qint8).dequantize()"
    with pytest.raises(tvmlite.UnsupportedError, match="quantised"):
        tvmlite.vjp(tvmlite.compile(script_of(body, "x: Tensor")), np.ones(2, np.float32))
