"""prim::If and prim::Loop, with the scalars, containers and errors that pass through them."""

from typing import Dict, List, NamedTuple, Optional, Tuple, Union

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn, tensor

from conformance.inputs import ramp, trained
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


@case(lambda: [(ramp(2, 3), 1.0), (ramp(2, 3), 50.0), (ramp(4, 1), 2.5)])
def append_in_a_branch_without_outputs(x: Tensor, limit: float) -> Tensor:
    kept = [x[0]]
    for row in x.unbind(0):
        if bool(row.max() > limit):
            kept.append(-row)
    return torch.stack(kept)


@case(lambda: [(torch.arange(7), tensor([3, 0, 4])), (randn(2), tensor([1, 1]))])
def ragged_rows_are_filled_in_a_loop(flat: Tensor, lengths: Tensor) -> Tensor:
    """Tensors serve as slice bounds; the result's shape depends on the data."""
    width = int(lengths.max())
    table = flat.new_full([len(lengths), width], -1)
    ends = lengths.cumsum(0)
    for i in range(len(lengths)):
        table[i, width - lengths[i] :] = flat[ends[i] - lengths[i] : ends[i]]
    return table


@case(lambda: [(ramp(4),), (ramp(3),), (ramp(6, 2),)], raises=True)
def one_branch_raises_and_one_returns_a_tuple(x: Tensor) -> Tuple[Tensor, Tensor, int]:
    """The program is still usable after the failed call."""
    if x.size(0) % 2 == 0:
        return x[0::2], x[1::2], x.size(0) // 2
    else:
        raise ValueError("cannot pair {} rows".format(x.size(0)))


@case(
    lambda: [
        (tensor([[1, 0, 2], [-1, 9, 9], [3, 4, 5]]), 9),
        (tensor([[1, 0, 2], [-1, 9, 9], [3, 4, 5]]), 99),
        (torch.zeros(0, 3, dtype=torch.int64), 1),
    ]
)
def nested_loops_break_continue_and_return(grid: Tensor, goal: int) -> Tuple[int, int, int]:
    total = 0
    for r in range(grid.size(0)):
        c = -1
        while c + 1 < grid.size(1):
            c += 1
            value = int(grid[r, c])
            if value == 0:
                continue
            if value < 0:
                break
            total += value
            if total >= goal:
                return r, c, total
        total += 1
    return -1, -1, total


@case(lambda: [(randn(4, 3),), (randn(1, 2),), (randn(0, 3),)])
def optional_is_carried_by_a_loop(rows: Tensor) -> Optional[Tensor]:
    """None for no row, a view for one, and a new tensor for more."""
    peak: Optional[Tensor] = None
    for row in rows:
        peak = row if peak is None else torch.maximum(peak, row)
    return peak


@case(
    lambda: [
        ({"w": randn(2, 3), "v": randn(3)},),
        ({"v": randn(2), "shift": randn(4), "w": randn(4, 2)},),
        ({"v": randn(2)},),
    ],
    raises=True,
)
def dict_in_and_out(inputs: Dict[str, Tensor]) -> Dict[str, Tensor]:
    """Keys keep their insertion order, and a missing key is an error."""
    out = {"product": torch.mv(inputs["w"], inputs["v"]), "echo": inputs["v"]}
    if "shift" in inputs:
        out["product"] = out["product"] + inputs["shift"]
    out["energy"] = torch.dot(out["product"], out["product"])
    return out


class Window(NamedTuple):
    data: Tensor
    start: int
    label: Optional[str]


@case(lambda: [(Window(ramp(5), 1, None), 0), (Window(ramp(3, 2), 2, "tail"), -1)])
def named_tuple_in_and_out(window: Window, pick: int) -> Tuple[Window, Tensor]:
    """A homogeneous tuple may be indexed by a run-time integer."""
    parts = (window.data[: window.start], window.data[window.start :])
    label = window.label
    return Window(parts[1], 0, "none" if label is None else label + "!"), parts[pick]


@case(lambda: [(ramp(3), 2), (ramp(3), randn(3)), (ramp(2, 3), [3, 2]), (ramp(2), [2])])
def union_is_refined_by_isinstance(
    x: Tensor, how: Union[int, Tensor, List[int]]
) -> Union[Tensor, str]:
    if isinstance(how, int):
        return x * how
    if isinstance(how, Tensor):
        return x + how
    if how == list(x.shape):
        return "unchanged"
    return x.reshape(how)


@case(lambda: [(randn(4), "relu, Scale3 ,neg"), (randn(2, 2), "unknown"), (randn(1), "")])
def strings_select_operations(x: Tensor, recipe: str) -> Tuple[Tensor, str]:
    done: List[str] = []
    for word in recipe.split(","):
        step = word.strip().lower()
        if step == "relu":
            x = x.relu()
        elif step.startswith("scale"):
            x = x * int(step[5:])
        elif step in ["neg", "minus"]:
            x = -x
        else:
            continue
        done.append(step)
    return x, f"{len(done)}:{'+'.join(done)}"


@case(lambda: [(randn(2, 3), 0), (randn(2, 3), 1), (randn(4), 2)])
def branches_differ_in_dtype_and_rank(x: Tensor, mode: int) -> Tensor:
    if mode == 0:
        y = x.argmax()
    elif mode == 1:
        y = x.gt(0.0).unsqueeze(0)
    else:
        y = x.double()
    return y + y


@case(lambda: [([3, 8, 5],), ([],)])
def for_loop_reads_the_list_length_once(values: List[int]) -> Tuple[List[int], int]:
    """Unlike eager, elements appended by the body are not visited."""
    queue, visits = values.copy(), 0
    for value in queue:
        visits += 1
        if value > 4:
            queue.append(value // 2)
    return queue, visits


@case(lambda: [(randn(2, 3, 8, 8),), (randn(1, 3, 11, 7),), (randn(3, 8, 8),)], raises=True)
class StandardLayersKeepTheirInputChecks(nn.Module):
    """Scripted library layers bring in rank checks, formatted errors and None tests."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 6, 3, bias=False),
            trained(nn.BatchNorm2d(6)),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Dropout2d(0.3),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )
        self.head = nn.Linear(6, 4)

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(self.head(self.stem(x)), dim=1)
