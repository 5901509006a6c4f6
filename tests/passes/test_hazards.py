"""Programs on which a shortcut would give another answer than PyTorch's."""

import pickle
from typing import Optional

import numpy as np
import pytest
import torch
from comparison import assert_expression, assert_same
from torch import Tensor, nn, randn

import tvmlite


def length(text: Optional[str]) -> int:
    assert text is not None
    return len(text)


@pytest.mark.parametrize(
    ("text", "n", "returns"), [(None, 0, True), (None, 1, False), ("ab", 2, True)]
)
def test_a_cast_stays_behind_the_check_that_justifies_it(text, n, returns):
    def program(x: Tensor, text: Optional[str], n: int):
        total = 0
        for _ in range(n):
            x.add_(1)
            total += length(text)
        return total

    assert assert_same(program, randn(2), text, n, raises=not returns) == returns


def test_a_clone_stays_for_a_call_that_demands_contiguity():
    source = """
        y = x.clone(memory_format=torch.contiguous_format)
        return y.contiguous(memory_format=torch.preserve_format).sum()
    """
    assert_expression(source, x=randn(3, 2).t())


def test_a_write_to_overlapping_elements_still_raises():
    assert_expression("torch.empty_strided([n], [0]).relu_().numel()", n=3, raises=True)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_conjugate_is_refused_only_where_a_write_could_show_the_copy(optimize):
    def source_is_written(x: Tensor):
        y = x.mH
        before = y * 1
        for _ in range(2):
            x.add_(y.sum() * 1j)
        return before, y * 1

    def temporary_is_written(x: Tensor):
        y = (x * 2).conj()
        y[0] = x[1]
        return y * 1

    def dead_before_the_write(x: Tensor):
        for _ in range(2):
            x.mul_(x.conj()[0].sum())

    def conjugate_is_written(x: Tensor):
        x.conj().add_(1)

    def view_outlives_the_write(x: Tensor):
        row = x.conj()[0]
        x.add_(1)
        return row * 1

    numbers = randn(2, 2, dtype=torch.complex64)
    for program in source_is_written, temporary_is_written, dead_before_the_write:
        assert_same(program, numbers, optimize=optimize)
    for program in conjugate_is_written, view_outlives_the_write:
        assert_same(program, randn(2, 2), optimize=optimize)
        with pytest.raises(tvmlite.UnsupportedError, match="conj_physical"):
            tvmlite.compile(program, optimize=optimize)(numbers)


@pytest.mark.parametrize("no_data", [-9999.0, 1e20])
@pytest.mark.parametrize("place", [(5, 5), (8, 3), (0, 0), (14, 15)])
def test_a_huge_input_leaves_outputs_beyond_its_reach_alone(no_data, place):
    model, x = nn.Conv2d(64, 64, 3, padding=1).eval(), randn(1, 64, 15, 16)
    row, column = place
    x[0, :, row, column] = no_data
    error = np.abs(tvmlite.compile(model)(x.numpy()) - model(x).detach().numpy())
    error[:, :, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = 0
    assert error.max() < 1e-4


@pytest.mark.parametrize(
    "undone",
    [
        lambda y: (y + 12582912.0) - 12582912.0,
        lambda y: (y + torch.full([8], 12582912.0)) + torch.full([8], -12582912.0),
        lambda y: (y * 3e38) / 3e38,
    ],
    ids=["by numbers", "by vectors", "overflow"],
)
@pytest.mark.parametrize("layer", [nn.Conv2d(8, 8, 1), nn.Linear(8, 8)], ids=["conv", "linear"])
def test_what_a_large_constant_does_is_not_folded_away(layer, undone):
    x = randn(1, 8, 2, 8) * 3
    layer.requires_grad_(False)
    traced = torch.jit.trace(lambda x: undone(layer(x)).relu(), x, check_trace=False)
    assert_same(traced, x)


@pytest.mark.parametrize("weight", [1.0, 0.0625])
def test_a_convolution_with_round_weights_is_exact(weight):
    window, mask = torch.full((32, 32, 3, 3), weight), (torch.rand(1, 32, 32, 32) > 0.02).float()
    traced = torch.jit.trace(lambda x: (torch.conv2d(x, window, padding=1) * 16).long(), mask)
    assert_same(traced, mask)


class Keeps(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.zeros(1), torch.zeros(1)

    def forward(self, a: Tensor, b: Tensor):
        self.a, self.b = a, b

    @torch.jit.export
    def keep_beside_own(self, b: Tensor):
        self.b = b

    @torch.jit.export
    def count(self):
        self.a.add_(1)
        return self.b.clone()


DUPLICATORS = [tvmlite.Module.copy, lambda module: pickle.loads(pickle.dumps(module))]


@pytest.mark.parametrize("duplicate", DUPLICATORS, ids=["copy", "pickle"])
def test_a_copy_refuses_state_whose_sharing_it_could_not_keep(duplicate):
    module, buffer = tvmlite.compile(Keeps()), np.zeros(4, np.float32)
    module(buffer[:2], buffer[2:])
    assert duplicate(module).attributes["b"].shape == (2,)
    module(buffer[:3], buffer[2:])
    with pytest.raises(tvmlite.UnsupportedError, match="overlap"):
        duplicate(module)


@pytest.mark.parametrize("duplicate", DUPLICATORS, ids=["copy", "pickle"])
def test_a_copy_refuses_a_callers_view_of_the_state(duplicate):
    module = tvmlite.compile(Keeps())
    module.keep_beside_own(module.attributes["a"])
    assert module.count() == 1
    with pytest.raises(tvmlite.UnsupportedError, match="overlap"):
        duplicate(module)


@pytest.mark.parametrize("optimize", [True, False])
def test_an_empty_batch_cannot_bring_another_dtype_past_a_layer(optimize):
    class Casts(nn.Module):
        def __init__(self, layer):
            super().__init__()
            self.layer = layer

        def forward(self, x: Tensor):
            return self.layer(x).float()

    for layer in (nn.Conv2d(3, 3, 1), nn.ConvTranspose2d(3, 3, 1), nn.Linear(3, 3, bias=False)):
        module = tvmlite.compile(Casts(layer).eval(), optimize=optimize)
        assert module(np.zeros((0, 3, 3, 3), np.float32)).dtype == np.float32
        with pytest.raises(tvmlite.ExecutionError, match="float64"):
            module(np.zeros((0, 3, 3, 3), np.float64))
