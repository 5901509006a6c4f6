"""What PyTorch does around a call: it moves memory, counts writes, and has settings of its own."""

import copy
import gc
import warnings
from multiprocessing.reduction import ForkingPickler
from typing import List

import pytest
import torch
import torch.multiprocessing

import tvmlite

COUNT = 1 << 18  # enough for freed memory to be unmapped


class Keeper(torch.nn.Module):
    history: List[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.last, self.history = torch.zeros(1), []

    def forward(self, x):
        self.last = x
        self.history = [x[1:], x[:2]]

    @torch.jit.export
    def bump(self):
        self.history[0].add_(1)
        return self.last


@pytest.fixture(scope="module")
def compiled_keeper():
    return tvmlite.compile(Keeper())


@pytest.fixture
def keeper(compiled_keeper):
    return compiled_keeper.copy()


@pytest.mark.parametrize(
    "move", [torch.Tensor.share_memory_, ForkingPickler.dumps, lambda x: x[:1].share_memory_()]
)
def test_the_state_follows_a_kept_tensor_that_moves(keeper, move):
    x, other = torch.ones(COUNT), keeper.copy()
    keeper(x)
    other(x[5:])
    earlier, address = keeper.attributes["last"], x.data_ptr()
    move(x)
    assert x.data_ptr() != address and x.is_shared()
    x.mul_(3)
    assert copy.deepcopy(keeper).attributes["last"][-1] == 3
    assert keeper.bump()[:2].tolist() == [3, 4] == x[:2].tolist()
    assert other.bump()[:2].tolist() == [4, 5] == x[5:7].tolist()
    assert earlier.sum() == COUNT


def test_the_state_follows_shared_memory_that_moves_again(keeper):
    x = torch.ones(COUNT).share_memory_()
    keeper(x)
    keeper.bump()
    storage, elsewhere = x.untyped_storage(), x.clone().untyped_storage()
    assert storage.is_shared()
    storage._swap_data_ptr_(elsewhere)  # what another sharing strategy does, without its daemon
    del elsewhere
    assert keeper.bump()[-1] == 3 == x[-1]


def test_a_tensor_may_be_kept_again_and_again_and_outlives_the_module(compiled_keeper):
    keeper, x, y = compiled_keeper.copy(), torch.ones(COUNT), torch.ones(4)
    for _ in range(3):
        keeper(x)
        keeper(y)
    assert len([lease for lease in leases() if lease.allocation.data_ptr() == x.data_ptr()]) == 1
    del keeper
    gc.collect()
    assert x.sum() == COUNT
    count = len(leases())
    del x, y
    assert len(leases()) == count - 2


def leases():
    return list(tvmlite._torch_memory._leases.values())


def views_of(x):
    return x[0], torch.view_as_complex(x), x.t()[1:]


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("wrap", [torch.clone, torch.nn.Parameter])
def test_a_returned_view_shares_its_arguments_version_counter(index, wrap):
    x, weight = wrap(torch.ones(2, 2)), torch.ones(2, 2, requires_grad=True)
    with torch.no_grad():
        view = tvmlite.compile(views_of)(x)[index]
    assert type(view) is torch.Tensor and not view.requires_grad
    assert torch.equal(view, views_of(x.detach())[index])
    loss = (x * weight).sum()
    view.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_results_that_share_memory_are_views_to_pytorch_too():
    def whole_and_parts(x):
        y = x + 1
        return y, y[1:], torch.view_as_complex(y[:2])

    whole, part, pair = tvmlite.compile(whole_and_parts)(torch.ones(3))
    whole.share_memory_()
    part.zero_()
    assert whole.tolist() == [2, 0, 0] and pair == 2 and whole._version == 1
    weight = torch.ones(3, requires_grad=True)
    whole.add_(weight * 2).sum().backward()
    assert weight.grad.tolist() == [2, 2, 2]


def total(items: List[torch.Tensor]):
    return torch.stack(items).sum() / 3


def test_an_argument_that_requires_gradients_draws_a_warning():
    module, x = tvmlite.compile(total), torch.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="'items' requires gradients") as caught:
        module([x.detach(), x * 2])
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        module([x.detach()])
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                module([x])


def test_another_default_dtype_draws_a_warning():
    module = tvmlite.compile(total)
    torch.set_default_dtype(torch.float64)
    try:
        for action in (lambda: tvmlite.compile(total), lambda: module([torch.arange(2)])):
            with pytest.warns(UserWarning, match="default dtype is torch.float64") as caught:
                action()
            assert __file__ in [warning.filename for warning in caught]
    finally:
        torch.set_default_dtype(torch.float32)
