"""A module's state and constants, as a caller sees them."""

import copy
import weakref
from typing import List, Optional

import numpy as np
import pytest
import torch

import tvmlite


class Inner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x):
        return self.total.add_(x)


class Stateful(torch.nn.Module):
    last: Optional[torch.Tensor]
    sizes: List[int]

    def __init__(self):
        super().__init__()
        self.inner = Inner()
        self.weight = torch.arange(12.0).reshape(4, 3)
        self.calls = 0
        self.last = None
        self.sizes = []

    def forward(self, x):
        self.calls += 1
        self.sizes.append(x.numel())
        return self.inner(x)

    @torch.jit.export
    def swap(self, x: Optional[torch.Tensor]):
        last = self.last
        self.last = x
        return last

    @torch.jit.export
    def weights(self):
        return self.weight[1:], self.weight[2], self.weight[:0]


@pytest.fixture(scope="module")
def pristine():
    return tvmlite.compile(Stateful())


@pytest.fixture
def module(pristine):
    return pristine.copy()


ONES = np.ones(3, np.float32)


def test_attributes_list_what_the_program_writes(module):
    module(ONES)
    assert sorted(module.attributes) == ["calls", "inner.total", "last", "sizes"]
    assert (module.attributes["calls"], module.attributes["sizes"]) == (1, [3])
    assert "weight" not in module.attributes and 3 not in module.attributes
    with pytest.raises(KeyError, match="weight"):
        module.attributes["weight"] = ONES


def test_a_result_and_an_attribute_are_views_of_the_state(module):
    result, attribute = module(ONES), module.attributes["inner.total"]
    module(ONES)
    assert result.ctypes.data == attribute.ctypes.data and result.tolist() == [2, 2, 2]


def test_assignment_checks_the_type_and_copies(module):
    start = np.ones((2, 3), np.float32)[::-1]
    module.attributes["inner.total"] = start
    module.attributes["last"] = torch.ones(2, dtype=torch.bfloat16)
    assert module(ONES).tolist() == [[2, 2, 2]] * 2 and start.max() == 1
    assert module.attributes["last"].dtype == torch.bfloat16
    module.attributes["last"] = None
    for path, value in [("calls", 1.5), ("inner.total", None), ("sizes", ["a"])]:
        with pytest.raises(TypeError, match=path):
            module.attributes[path] = value


@pytest.mark.parametrize("duplicate", [tvmlite.Module.copy, copy.copy, copy.deepcopy])
def test_a_copy_has_its_own_state(module, duplicate):
    module(ONES)
    twin = duplicate(module)
    assert twin(ONES).tolist() == [2, 2, 2]
    assert module.attributes["inner.total"].tolist() == [1, 1, 1]


def test_an_argument_is_kept_only_while_the_program_keeps_it(module):
    x = ONES.copy()
    watch = weakref.ref(x)
    module(x)
    module.swap(x)
    x[0] = 5
    del x
    assert module.attributes["last"].tolist() == [5, 1, 1]
    module.swap(None)
    assert watch() is None


def test_a_kept_torch_tensor_cannot_move_away(module):
    kept, passed = torch.ones(3), torch.ones(3)
    module(passed)
    module.swap(kept)
    passed.resize_(1000)
    with pytest.raises(RuntimeError, match="not resizable"):
        kept.resize_(1000)
    assert module.swap(None).tolist() == [1, 1, 1]


def test_a_returned_constant_is_a_copy_whose_views_share(module):
    rows, row, empty = module.weights()
    assert np.shares_memory(rows, row) and empty.shape == (0, 3)
    rows[...] = -1
    assert module.weights()[1].tolist() == [6, 7, 8]


def test_compiling_takes_a_snapshot():
    model = torch.jit.script(Stateful())
    module = tvmlite.compile(model)
    model.weight.zero_()
    module(ONES)
    assert module.weights()[1].tolist() == [6, 7, 8] and model.inner.total.sum() == 0
