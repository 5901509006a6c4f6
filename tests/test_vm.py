"""The interpreter: registers, plans, memory and the errors that it reports."""

import gc
import os
from typing import List

import numpy as np
import pytest
import torch
from comparison import assert_expression, assert_same, compare_programs
from torch import Tensor, nn, randn

import tvmlite
from tvmlite import _core


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates, self.norm = nn.Linear(8, 16), nn.LayerNorm(8)

    def forward(self, x: Tensor, steps: int):
        history = torch.zeros(4, 8)
        for step in range(steps):
            keep, new = self.gates(x).chunk(2, -1)
            x = self.norm(keep.sigmoid() * x + new.tanh())
            history[step % 4] = x.softmax(-1)[0]
            x = x + history.sum(0).view([1, x.size(1)])
        return x


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan builds have no pool")
@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_of_steady_shapes_never_allocates(optimize):
    module, x = tvmlite.compile(Recurrence().eval(), optimize=optimize), randn(1, 8).numpy()
    module(x, 100)  # enough trips for the loop to be compiled
    module(x, 100)
    before = _core.allocation_count()
    module(x, 2000)
    assert _core.allocation_count() == before


def test_failed_calls_leave_nothing_behind():
    def fails_late(x: Tensor, index: int):
        held: List[Tensor] = [x + 1, x * 2]
        for _ in range(3):
            held.append(held[-1].t())
        return held[index]

    module, x = tvmlite.compile(fails_late), randn(3, 3).numpy()

    def live_after_failures(count):
        for _ in range(count):
            with pytest.raises(tvmlite.ExecutionError):
                module(x, 99)
        gc.collect()
        return _core.live_allocation_count()

    assert live_after_failures(50) >= live_after_failures(200)  # by 50 the loop is compiled


def test_a_plan_is_not_used_for_other_shapes_strides_or_dtypes():
    def chain(x: Tensor, y: Tensor, dim: int):
        return (x * y + 1).sum(dim)

    scripted = torch.jit.script(chain)
    module, square = tvmlite.compile(scripted), randn(3, 3)
    others = [square, square.t(), randn(3, 1), randn(()), square.double(), (square * 5).long()]
    for y in others * 2:
        for dim in (0, 1):
            compare_programs(module, scripted, (square, y, dim))


def test_a_dying_buffer_is_not_reused_while_a_view_or_a_list_holds_it():
    def holders(x: Tensor):
        viewed, listed = x + 1, x + 2
        row, held = viewed[0], [listed]
        return viewed.neg(), listed.neg(), row, held

    assert_same(holders, randn(2, 3), optimize=False)


@pytest.mark.parametrize("turns", range(5))
@pytest.mark.parametrize("optimize", [True, False])
def test_carried_values_rotate_repeat_and_go_unused(turns, optimize):
    def rotate(a: Tensor, b: Tensor, c: Tensor, n: int):
        i, j, last = 1, 2, a
        for turn in range(n):
            a, b, c = b, c + 1, b
            i, j = j, i + turn
            last = a
        return a, b, c, i, j, last

    assert_same(rotate, randn(2), randn(2), randn(2), turns, optimize=optimize)


@pytest.mark.parametrize("a", [-7, 0, 7, 2**63 - 1, -(2**63)])
def test_integer_opcodes_wrap_and_floor(a):
    assert_expression("a + a, a - 1, a * 3, -a, a // 2, a // -3, a % 4, a % -4", a=a)


def test_an_execution_error_names_the_operator_the_shapes_and_the_line():
    def product(a: Tensor, b: Tensor):
        return torch.mm(a, b)

    module = tvmlite.compile(product)
    with pytest.raises(tvmlite.ExecutionError) as raised:
        module(np.ones((2, 3), np.float32), np.ones((4, 5), np.float32))
    line = product.__code__.co_firstlineno + 1
    for part in ("aten::mm", "[2, 3]", "[4, 5]", f'test_vm.py", line {line}', "torch.mm(a, b)"):
        assert part in str(raised.value)
    assert module(np.ones((2, 3), np.float32), np.ones((3, 1), np.float32)).tolist() == [[3], [3]]


def test_a_bad_index_is_reported_and_the_module_carries_on():
    def pick(x: Tensor, i: int):
        return x[i] + 1

    module = tvmlite.compile(pick)
    with pytest.raises(tvmlite.ExecutionError, match=r"(?s)aten::select\(int64\[3\].*x\[i\] \+ 1"):
        module(np.arange(3), 3)
    assert module(np.arange(3), 2) == 3


def test_one_error_lists_every_unsupported_operator_with_its_line():
    def exotic(x: Tensor):
        sparse = x.to_sparse()
        packed = torch.fbgemm_pack_quantized_matrix(x)
        return sparse, packed

    with pytest.raises(tvmlite.UnsupportedError) as raised:
        tvmlite.compile(exotic)
    assert len(raised.value.operators) == 2
    first = exotic.__code__.co_firstlineno
    for part in ("to_sparse", "fbgemm_pack", f"line {first + 1}", f"line {first + 2}"):
        assert part in str(raised.value)


@pytest.mark.parametrize(
    "source",
    [
        "torch.add(x, 1, out=x.new_empty([0]))",
        "torch.add(x, 1, out=x.new_empty([24]))",
        "torch.add(x, x[0], out=x.double())",
        "torch.add(x[:, 3:], 1, out=x[2:, 3:])",
        "torch.sum(x, [0], out=x.new_empty([0]))",
        "torch.mm(x, x.t(), out=x.new_empty([2, 4])[:, ::2])",
        "torch.cat([x, x], 0, out=x.new_empty([0]))",
        "torch.zeros([2, 3], out=x)",
        "torch.arange(6, out=x.view(-1))",
        "x.cumsum_(1)",
        "x.lt_(0)",
        "values, at = x.new_empty([0]), torch.empty([0], dtype=torch.int64)\n"
        "torch.ops.aten.max(x, 1, max=values, max_values=at)\nreturn values, at",
    ],
)
def test_in_place_and_out_forms(source):
    assert_expression(source, x=randn(2, 3))


@pytest.mark.parametrize(
    "source",
    [
        "x[0].add_(x)",
        "x.long().add_(0.5)",
        "torch.add(x, 0.5, out=x.long())",
        "x[0].expand(2, 3).add_(1)",
        "x.view(-1)[1:].add_(x.view(-1)[:-1])",
        "torch.neg(x.view(-1)[1:], out=x.view(-1)[:-1])",
    ],
)
def test_destinations_that_pytorch_rejects(source):
    assert_expression(source, x=randn(2, 3), raises=True)
