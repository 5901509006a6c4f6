"""prim::If and prim::Loop, with the scalars, containers and errors that pass through them."""

from typing import Dict, List, NamedTuple, Optional, Tuple

import torch
from torch import Tensor, nn, randn

from conformance.registry import case


@case(lambda: [(randn(3, 2),)])
def for_loop_adds_in_place(x: Tensor):
    a = x
    for i in range(10):
        a += i
    return a


@case(lambda: [(randn(3), n) for n in (10, 0, -4)])
def while_loop_with_counter(x: Tensor, n: int):
    a, i = x, 0
    while i < n:
        a += i
        i += 1
    return a, i


@case(lambda: [(torch.rand(4) + 0.1,), (-torch.rand(2, 2) - 0.1,)])
def branches_differ_in_shape_and_dtype(x: Tensor):
    if bool(x.sum() > 0):
        y = x.unsqueeze(0).repeat(2, 1)
    else:
        y = x.argmax()
    return y


@case(lambda: [(torch.rand(4) + 0.5,), (torch.full((4,), 500.0),)])
def loop_ends_on_data(x: Tensor):
    steps = 0
    while float(x.norm()) < 100.0:
        x = x * 1.7
        steps += 1
    return x, steps


@case(lambda: [(randn(6, 5),), (randn(1, 1),), (randn(0, 3),)])
def nested_loops_with_break_and_continue(x: Tensor):
    total = torch.zeros(())
    for i in range(x.size(0)):
        if i % 3 == 1:
            continue
        for j in range(x.size(1)):
            if j > i:
                break
            total = total + x[i, j]
    return total


@case(lambda: [(randn(8), 0.5), (randn(8), 99.0)])
def early_return_from_a_loop(x: Tensor, limit: float) -> Optional[int]:
    for i in range(len(x)):
        if bool(x[i] > limit):
            return i
    return None


@case(lambda: [(randn(2), randn(2), n) for n in (0, 1, 2, 7)])
def carried_values_swap(a: Tensor, b: Tensor, n: int):
    for _ in range(n):
        a, b = b, a
    return a, b


@case(lambda: [(randn(1, 3), 4), (randn(2, 3), 1)])
def carried_tensor_grows(x: Tensor, n: int):
    for i in range(n):
        x = torch.cat([x, x[-1:] * i])
    return x


@case(lambda: [(randn(3), 3), (randn(3), 2)])
def tensor_made_in_a_loop_is_new_each_turn(x: Tensor, n: int):
    made: List[Tensor] = []
    for i in range(n):
        row = torch.ones(3)
        row[i] = x[i]
        made.append(row)
    return made


@case(lambda: [(randn(2, 3), randn(5, 5), 0), (randn(2, 3), randn(3, 3), 2)])
def failing_invariant_in_a_loop_that_never_runs(x: Tensor, w: Tensor, n: int):
    y = x
    for _ in range(n):
        y = y + x @ w
    return y


@case(lambda: [(-7, 2), (7, -2), (6, 3), (1, 0)], raises=True)
def integers_divide_as_in_python(a: int, b: int):
    return a // b, a % b, a / b


@case(lambda: [(randn(3), None), (randn(3), randn(3))])
def optional_argument(x: Tensor, bias: Optional[Tensor]):
    if bias is not None:
        x = x + bias
    return x


@case(lambda: [({"b": randn(2), "a": randn(3)}, "a"), ({"b": randn(2)}, "z")])
def dict_keeps_insertion_order(d: Dict[str, Tensor], skip: str):
    out: Dict[str, Tensor] = {}
    for key, value in d.items():
        if key != skip:
            out[key + "_sum"] = value.sum()
    return out


@case(lambda: [(randn(2, 2),), (randn(3),), (randn(1, 1),)], raises=True)
def raise_then_carry_on(x: Tensor):
    if x.dim() != 2:
        raise ValueError("expected a matrix, got {} dimensions".format(x.dim()))
    return x.t()


class State(NamedTuple):
    h: Tensor
    c: Tensor


class Cell(nn.Module):
    def __init__(self, inputs: int, hidden: int):
        super().__init__()
        self.ih, self.hh = nn.Linear(inputs, 4 * hidden), nn.Linear(hidden, 4 * hidden)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, x: Tensor, state: State) -> State:
        i, f, g, o = (self.ih(x) + self.hh(state.h)).chunk(4, 1)
        c = self.norm(f.sigmoid() * state.c + i.sigmoid() * g.tanh())
        return State(o.sigmoid() * c.tanh(), c)


@case(lambda: [(randn(5, 2, 3),), (randn(1, 4, 3),)])
class StackedBidirectionalLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.ahead = nn.ModuleList([Cell(3, 4), Cell(8, 4)])
        self.back = nn.ModuleList([Cell(3, 4), Cell(8, 4)])

    def forward(self, x: Tensor) -> Tuple[Tensor, List[State]]:
        last: List[State] = []
        for ahead, back in zip(self.ahead, self.back):
            a = b = State(x.new_zeros(x.size(1), 4), x.new_zeros(x.size(1), 4))
            steps = x.unbind(0)
            left: List[Tensor] = []
            right: List[Tensor] = []
            for t in range(len(steps)):
                a, b = ahead(steps[t], a), back(steps[-1 - t], b)
                left.append(a.h)
                right.insert(0, b.h)
            x = torch.cat([torch.stack(left), torch.stack(right)], -1)
            last += [a, b]
        return x, last
