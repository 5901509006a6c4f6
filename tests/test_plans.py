"""Call sites keep a few plans. These tests count the calls that had to plan."""

from typing import List

import pytest
import torch
import torch.nn.functional as F
from comparison import compare_programs
from torch import Tensor, nn, randn

import tvmlite
from tvmlite import _core

MOST_PLANS = 8


def single(x: Tensor):
    return x.relu()


def in_place(x: Tensor):
    return x.clone().mul_(x.size(0))


def composed(x: Tensor):
    return F.cosine_similarity(x, x.flip(0), -1)


def fused(x: Tensor):
    return (x * 2 + x[0]).tanh()


def attention(x: Tensor):
    return (x @ x.transpose(-1, -2)).softmax(-1) @ x


def network():
    return nn.Sequential(
        nn.Conv2d(4, 4, 1), nn.MaxPool2d(2), nn.PReLU(), nn.Conv2d(4, 2, 1), nn.AvgPool2d(2)
    ).eval()


PROGRAMS = {
    "single": lambda: single,
    "in_place": lambda: in_place,
    "composed": lambda: composed,
    "fused": lambda: fused,
    "attention": lambda: attention,
    "linear": lambda: nn.Sequential(nn.Linear(4, 3), nn.ReLU()).eval(),
    "network": network,
}


def images(batch: int) -> Tensor:
    return randn(batch, 4, 4, 4)


def plans(module, *args) -> int:
    return sum(work.plans for work in module.profile(*args).work)


@pytest.mark.parametrize("name", PROGRAMS)
def test_shapes_that_come_back_are_not_planned_again(name):
    scripted = torch.jit.script(PROGRAMS[name]())
    module = tvmlite.compile(scripted)
    inputs = [images(batch) for batch in range(1, MOST_PLANS)] + [images(2).transpose(1, 2)]
    assert all(plans(module, x.numpy()) > 0 for x in inputs)
    for x in inputs + inputs[::-1] + inputs[:2] * 2:
        assert plans(module, x.numpy()) == 0
        compare_programs(module, scripted, (x,))


@pytest.mark.parametrize("name", PROGRAMS)
def test_plans_take_bounded_memory(name):
    module = tvmlite.compile(PROGRAMS[name](), disable=["compile_loops"])

    def live_after(batches):
        for batch in batches:
            module(images(batch).numpy())
        return _core.live_allocation_count()

    assert live_after(range(2, 30)) >= live_after(range(30, 300))


def test_large_plans_are_not_kept_beside_others():
    def stretch(x: Tensor, size: int):
        return F.interpolate(x, size=[size], mode="linear")

    module, x = tvmlite.compile(stretch), randn(1, 1, 4).numpy()
    assert [plans(module, x, size) for size in (8, 9, 8, 9)] == [1, 1, 0, 0]
    large = 1 << 19  # a plan has a table with an entry for each output
    assert [plans(module, x, size) for size in (large, large, large + 1, large)] == [1, 0, 1, 1]


def test_a_site_keeps_plans_again_after_shapes_that_never_repeat():
    module = tvmlite.compile(single)
    for size in range(3, 60):
        module(randn(size).numpy())
    pair = [randn(1).numpy(), randn(2).numpy()]
    for x in pair * 130:
        module(x)
    assert [plans(module, x) for x in pair * 2] == [0] * 4


def test_a_failure_to_plan_leaves_the_other_plans():
    def add(x: Tensor, y: Tensor):
        return x + y

    module, two, three = tvmlite.compile(add), randn(2).numpy(), randn(3).numpy()
    module(two, two)
    for _ in range(2):
        module(three, three)
        with pytest.raises(tvmlite.ExecutionError):
            module(two, three)
    assert plans(module, two, two) == plans(module, three, three) == 0
    assert module(two, two).tolist() == (two + two).tolist()


def test_the_parts_of_a_composition_follow_its_branches_and_loops():
    def varied(x: Tensor, p: float, n: int, reduction: int):
        loss = torch.ops.aten.smooth_l1_loss(x, x.t(), reduction, p) if n > 1 else x
        return torch.cdist(x, x * 2, p), torch.linalg.matrix_power(x, n), loss

    def contraction(xs: List[Tensor]):
        return torch.linalg.multi_dot(xs)

    scripted = torch.jit.script(varied)
    module = tvmlite.compile(scripted)
    for p, n, reduction in [(2.0, 2, 0), (1.0, 5, 1), (3.0, 0, 2), (2.0, 3, 1)] * 2:
        compare_programs(module, scripted, (randn(3, 3).double(), p, n, reduction))
    scripted = torch.jit.script(contraction)
    module = tvmlite.compile(scripted)
    for count in (70, 3, 70):  # more parts than a site keeps
        factors = [torch.linalg.qr(randn(3, 3).double())[0] for _ in range(count)]
        compare_programs(module, scripted, (factors,))
