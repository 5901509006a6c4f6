"""Small programs for the kinds of fault that TorchScript converters are known to have.

The scripted program is the specification, also where it differs from eager Python.
"""

import math
from typing import Dict, List, NamedTuple, Optional, Tuple, Union

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn, tensor

from conformance.registry import Call, case

INF, NAN = float("inf"), float("nan")


def ramp(*shape: int) -> Tensor:
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape)


def nhwc(*shape: int) -> Tensor:
    return randn(shape).to(memory_format=torch.channels_last)


def trained(norm: nn.Module) -> nn.Module:
    """Gives a batch norm statistics and weights that are far from the identity."""
    for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
        nn.init.uniform_(values, 0.5, 2.0)
    return norm


# Mutation through views


@case(lambda: [(randn(5, 6), 2), (randn(7, 4).t(), 1), (randn(3, 3), 9)])
def slice_assignment_reaches_the_base(x: Tensor, k: int) -> Tuple[Tensor, Tensor]:
    """A view taken before the writes sees them too."""
    last_row = x[-1]
    x[k:, 1::2] = x[k:, 1::2] * 3.0 - 1.0
    x[-1, :-k] = 0.25
    return x, last_row + 1.0


@case(
    lambda: [
        (torch.zeros(3, 4), tensor([1, -2, 3, -4])),
        (torch.zeros(4, 2, dtype=torch.int32).t(), tensor([[2.9], [-2.9]])),
        (torch.zeros(2, 3, dtype=torch.bool), tensor([0.0, 0.25, -1.0])),
        (torch.zeros(2, 2, dtype=torch.float16), tensor(0.1, dtype=torch.float64)),
    ]
)
def copy_broadcasts_and_casts(target: Tensor, source: Tensor) -> Tensor:
    """The target keeps its dtype and strides, and is itself the result."""
    return target.copy_(source)


@case(
    lambda: [(randn(12), tensor([True, False, False, True])), (randn(2, 3), tensor([False, True]))]
)
def masked_fill_through_a_discarded_view(x: Tensor, mask: Tensor) -> Tensor:
    scores = x * 2.0
    scores.view(-1, mask.numel()).t().masked_fill_(mask[:, None], float("-inf"))
    return scores.softmax(-1)


@case(
    lambda: [(randn(4, 5), tensor([4, 0]), randn(3, 2)), (randn(2, 3), tensor([-2]), tensor(7.0))]
)
def index_put_through_a_slice(x: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    out = x.neg()
    out[1:, columns] = values
    return out


@case(
    lambda: [
        (randn(2, 3, 4), tensor([[0, 2, 1], [2, 2, 0]]), randn(3, 4)),
        (randn(1, 2, 2), tensor([[5, 5]]), randn(2, 2)),
    ]
)
def masked_rows_add_in_place(tokens: Tensor, kinds: Tensor, offsets: Tensor) -> Tensor:
    """The mask covers the leading dims only, and may select nothing."""
    for kind in range(offsets.size(0)):
        tokens[kinds == kind] += offsets[kind]
    return tokens


@case(
    lambda: [
        (tensor([0, 2, 0, 0, -1]), tensor([1, 3, 1, 1, 3]), randn(5)),
        (tensor([[1], [1]]), tensor([0, 0, 2]), tensor(0.5)),
    ]
)
def index_put_accumulates_duplicates(rows: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
    grid = torch.ones(3, 4)
    grid.index_put_([rows, columns], weights, accumulate=True)
    return grid


@case(lambda: [([randn(2, 4), randn(3, 3)], [2.0, 0.5]), ([randn(1, 5)], [4.0]), ([], [])])
def list_elements_are_mutated_in_a_loop(levels: List[Tensor], gains: List[float]) -> List[Tensor]:
    heads: List[Tensor] = []
    for level, gain in zip(levels, gains):
        level[..., :2].sigmoid_().mul_(gain)
        heads.append(level[..., 1:])
    return heads


@case(lambda: [(ramp(4, 3),)] * 3)
def argument_mutation_accumulates_over_calls(x: Tensor) -> Tensor:
    x[::3] *= 2.0
    x[1, 1] -= 1.0
    return x.sum(0)


@case(lambda: [(ramp(4), ramp(4)), (x := ramp(4), x), (y := ramp(2, 2), y.t())])
def arguments_may_share_memory(a: Tensor, b: Tensor) -> Tuple[Tensor, Tensor]:
    before = b * 2.0
    a.add_(10.0)
    return before, b * 2.0


@case(lambda: [(ramp(6), 3), (ramp(6), 1), (ramp(6), 0)], raises=True)
def partly_overlapping_copy_raises(x: Tensor, shift: int) -> Tensor:
    """Disjoint and identical ranges are accepted."""
    x[shift : shift + 3] = x[:3]
    return x


@case(lambda: [(tensor([7, -7, 5]), tensor([2, -3]), tensor([1, 4]))])
def augmented_assignment_follows_script(a: Tensor, b: Tensor, c: Tensor) -> List[Tensor]:
    """Unlike eager, %= is an in-place fmod, while **= and |= leave their operand alone."""
    a %= 3
    b **= 2
    c |= 2
    return [a, b, c]


@case(lambda: [(ramp(3, 2), tensor(1)), (ramp(2, 4), tensor(-1))])
def zero_dim_tensor_index_copies(x: Tensor, row: Tensor) -> Tuple[Tensor, Tensor]:
    """Unlike eager, only a Python int index gives a view."""
    copied, viewed = x[row], x[int(row)]
    copied.add_(100.0)
    viewed.neg_()
    return copied, viewed


# Control flow and containers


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


# Dim order


@case(lambda: [(randn(2, 3, 4, 5),), (nhwc(2, 3, 4, 5),), (randn(2, 4, 6, 3)[:, :, ::2],)])
def clone_changes_the_dim_order(x: Tensor) -> Tuple[Tensor, Tensor]:
    """Each clone is a new buffer, also when the order is already the one asked for."""
    return x.clone(memory_format=torch.channels_last), x.clone(
        memory_format=torch.contiguous_format
    )


@case(
    lambda: [
        (nhwc(2, 3, 4, 5),),
        (randn(2, 3, 4).permute(2, 0, 1),),
        (randn(6, 8).t()[::2, 1:5],),
        (randn(3, 1).expand(3, 4),),
    ]
)
def clone_and_cast_preserve_the_dim_order(x: Tensor) -> Tuple[Tensor, Tensor]:
    """Gaps and broadcast dims become dense, in the order of the source's strides."""
    return x.clone(), x.to(torch.float64)


@case(lambda: [(nhwc(2, 4, 6, 5),), (randn(2, 4, 6, 5),), (nhwc(1, 4, 3, 3),)])
class ChannelsLastFlowsThroughAGate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(4, 6, 3, padding=1)

    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
        y = self.conv(x)
        gate = y.sigmoid().mean([-2, -1])
        return y * gate[:, :, None, None], gate


@case(
    lambda: [
        (ramp(2, 3, 2, 2),),
        (nhwc(2, 3, 2, 2),),
        (ramp(2, 3, 1, 1),),
        (ramp(2, 3, 2, 4)[..., ::2],),
    ]
)
def contiguous_copies_only_when_needed(x: Tensor) -> Tuple[Tensor, Tensor]:
    """Whether the writes reach the argument depends on its strides."""
    first, last = x.contiguous(), x.contiguous(memory_format=torch.channels_last)
    first.add_(1.0)
    last.mul_(2.0)
    return first, last


@case(
    lambda: [
        (nhwc(2, 3, 4, 5), randn(2, 3, 4, 5)),
        (randn(3, 1, 1), nhwc(2, 3, 4, 5)),
        (randn(4, 3).t(), randn(3, 4)),
    ]
)
def elementwise_layout_follows_the_operands(a: Tensor, b: Tensor) -> List[Tensor]:
    return [a + b, b + a, a > b, torch.where(b > 0.0, a, b)]


@case(lambda: [(ramp(2, 3, 4),), (ramp(2, 4, 3).transpose(1, 2),), (ramp(4, 3, 4)[::2],)])
def reshape_is_a_view_only_when_strides_allow(x: Tensor) -> Tuple[Tensor, Tensor]:
    rows, flat = x.reshape(x.size(0), -1), x.flatten()
    rows[:, 0] = -1.0
    flat[-1] = -2.0
    return rows, flat


# Module state


@case(lambda: [(randn(4, 3),), (randn(1, 3),), (randn(2, 3),)])
class BufferUpdateOutlivesTheCall(nn.Module):
    """The update comes after the last use and feeds no output."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("level", tensor([1.0, -2.0, 3.0]), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        centred = x - self.level
        self.level.mul_(0.75).add_(x.mean(0), alpha=0.25)
        return centred


@case(lambda: [(randn(2, 4),), (randn(2, 1),), (randn(2, 0),), (randn(2, 7),)])
class BufferIsReboundToANewShape(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("tail", torch.zeros(2, 0))

    def forward(self, chunk: Tensor) -> Tuple[Tensor, int]:
        pending = torch.cat([self.tail, chunk], 1)
        frames = pending.size(1) // 3
        self.tail = pending[:, frames * 3 :]
        return pending[:, : frames * 3].reshape(2, frames, 3).sum(2), self.tail.size(1)


@case(
    lambda: [(randn(3, 4),), (randn(1, 4),), Call("rewind", (2,)), (randn(2, 4),), Call("contents")]
)
class ExportedMethodsShareACache(nn.Module):
    """The cache starts with non-zero contents."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("keys", randn(8, 4))
        self.used = 1

    def forward(self, x: Tensor) -> Tensor:
        self.keys.narrow(0, self.used, x.size(0)).copy_(x)
        self.used += x.size(0)
        seen = self.keys[: self.used]
        return (x @ seen.t()).softmax(-1) @ seen

    @torch.jit.export
    def rewind(self, steps: int) -> None:
        self.used -= steps
        self.keys[self.used :].zero_()

    @torch.jit.export
    def contents(self) -> Tuple[Tensor, int]:
        return self.keys.clone(), self.used


@case(lambda: [(x := ramp(3),), (randn(3),), (x,), (x,)])
class AttributeKeepsAnArgumentAlive(nn.Module):
    """A later call writes into the memory of an earlier call's argument."""

    def __init__(self) -> None:
        super().__init__()
        self.previous = torch.ones(3)

    def forward(self, x: Tensor) -> Tensor:
        self.previous.mul_(2.0)
        change = x - self.previous
        self.previous = x
        return change


# Dtypes, rounding and degenerate shapes


@case(
    lambda: [
        (tensor([7, -7, 7, -7, 6, 0]), tensor([2, 2, -2, -2, -3, -5])),
        (tensor([5.5, -5.5, 5.5, -6.0]), tensor([2.0, 2.0, -2.0, 3.0])),
        (tensor([2**53 + 1, -(2**53) - 1]), tensor([1, 2])),
        (tensor([1, 2]), tensor([1, 0])),
    ],
    raises=True,
)
def division_rounds_by_mode(a: Tensor, b: Tensor) -> List[Tensor]:
    """Integer division is exact beyond 2**53 and fails on a zero divisor."""
    return [a // b, torch.div(a, b, rounding_mode="trunc"), a % b, torch.fmod(a, b), a / b]


@case(
    lambda: [
        (tensor([1, 2, -3]),),
        (tensor([3, 200], dtype=torch.uint8),),
        (tensor([True, False]),),
        (tensor([0.5, 3.0], dtype=torch.float16),),
    ]
)
def python_scalars_promote_by_category(x: Tensor) -> List[Tensor]:
    return [x * 0.25, x + 100, x >= 2.5, x / 2, x.sqrt(), x.sum()]


@case(
    lambda: [
        (randn(3), tensor(2.0, dtype=torch.float64)),
        (randn(3), tensor([2.0], dtype=torch.float64)),
        (tensor([1, 2], dtype=torch.int16), tensor(3)),
        (tensor([1, 2]), tensor(0.5, dtype=torch.float64)),
        (tensor(2, dtype=torch.int8), tensor(200, dtype=torch.uint8)),
    ]
)
def zero_dim_tensors_promote_weakly(a: Tensor, b: Tensor) -> List[Tensor]:
    return [a * b, b - a, torch.maximum(a, b)]


@case(
    lambda: [
        (tensor([-3.5, -2.5, -0.5, 0.5, 1.5, 6.5, 0.49999997, 8388609.0]),),
        (tensor([0.25, 0.75, 15.0, 25.0, -45.0], dtype=torch.float64),),
    ]
)
def rounding_breaks_ties_to_even(x: Tensor) -> List[Tensor]:
    return [x.round().long(), x.long(), torch.round(x, decimals=1), torch.round(x, decimals=-1)]


@case(lambda: [(-7, 2), (7, -2), (3, 4)])
def scalar_arithmetic_follows_script(a: int, b: int) -> Tuple[int, int, float, float, float, float]:
    """Unlike eager, ** on ints gives a float, and / by zero gives an infinity."""
    return a // b, a % b, a / b, a**b, a / (b - b), max(a, 0.5)


@case(
    lambda: [
        (randn(0, 2), randn(0, 5)),
        (randn(3, 0), randn(3, 2)),
        (randn(0), randn(2, 3)),
        (randn(2, 0).double(), tensor([[1], [2]])),
    ]
)
def cat_accepts_empty_operands(a: Tensor, b: Tensor) -> Tensor:
    """A 1-d empty operand fits any rank, and empty operands still count for the dtype."""
    return torch.cat([a, b, a], dim=1)


@case(lambda: [(ramp(2, 3, 4),), (ramp(3, 1, 1, 2),)])
def negative_dims_count_from_the_right_rank(x: Tensor) -> List[Tensor]:
    return [
        x.flatten(-3, -2),
        x.unsqueeze(-2),
        x.squeeze(-2),
        torch.stack([x, -x], -2),
        x.unflatten(-1, [2, -1]),
        x.cumsum(-3),
        x.movedim(-1, 0),
    ]


@case(lambda: [(ramp(3, 2), 2.5), (ramp(3, 2), 99.0), (tensor([4.0]), 1.0)])
def reductions_of_an_empty_selection(x: Tensor, floor: float) -> List[Tensor]:
    picked = x[x > floor]
    return [
        picked,
        picked.sum(),
        picked.prod(),
        picked.mean(),
        (picked > 0.0).all(),
        (x > floor).nonzero(),
    ]


# Pooling, resizing, padding, convolution and recurrence


@case(lambda: [(randn(1, 2, 6, 8),), (randn(2, 1, 7, 4),), (randn(3, 4, 5),)])
def average_pool_ignores_the_ceil_overhang(x: Tensor) -> Tuple[Tensor, Tensor]:
    return F.avg_pool2d(x, [3, 3], [2, 3], ceil_mode=True), F.avg_pool1d(
        x.flatten(0, -3), 3, ceil_mode=True
    )


@case(lambda: [(randn(1, 2, 5, 9),), (randn(2, 1, 6, 7) - 5.0,)])
def max_pool_drops_a_window_that_starts_in_the_padding(x: Tensor) -> List[Tensor]:
    values, indices = F.max_pool2d_with_indices(x, [2, 2], [2, 3], [1, 1], ceil_mode=True)
    return [values, indices, F.max_pool2d(x, [2, 3], [2, 2], [0, 1], [2, 2], ceil_mode=True)]


@case(lambda: [(randn(1, 2, 5, 7), 1.75), (randn(2, 1, 9, 6), 0.625)])
def fractional_scale_factor_sets_the_sampling_grid(x: Tensor, scale: float) -> List[Tensor]:
    """The grid comes from the factor, not from the rounded size, unless it is recomputed."""
    return [
        F.interpolate(x, scale_factor=scale, mode="bilinear"),
        F.interpolate(x, scale_factor=scale, mode="bilinear", recompute_scale_factor=True),
        F.interpolate(x, scale_factor=scale, mode="bilinear", align_corners=True),
        F.interpolate(x, scale_factor=scale, mode="nearest"),
    ]


@case(
    lambda: [
        (ramp(1, 2, 3, 4), [2, 1, 0, 2], "circular"),
        (ramp(1, 2, 3, 4), [3, 0, 1, 2], "reflect"),
        (ramp(2, 3), [5, 1], "replicate"),
        (ramp(2, 3, 4), [-1, 2, 1, -2], "constant"),
        (ramp(1, 2, 3), [3, 0], "reflect"),
    ],
    raises=True,
)
def padding_mode_is_chosen_at_run_time(x: Tensor, amounts: List[int], mode: str) -> Tensor:
    """A reflection must be narrower than its dim."""
    return F.pad(x, amounts, mode)


@case(lambda: [(randn(2, 4, 3, 5),), (randn(4, 2, 2),)])
class TransposedConvolutionWithGroupsAndDilation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(
            4, 6, (3, 2), stride=(2, 3), padding=(1, 0), groups=2, dilation=(2, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.up(x)


@case(lambda: [(randn(2, 5, 3), None), (randn(3, 1, 3), (randn(4, 3, 4), randn(4, 3, 4)))])
class StackedBidirectionalLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 4, num_layers=2, bidirectional=True, batch_first=True)

    def forward(
        self, x: Tensor, state: Optional[Tuple[Tensor, Tensor]]
    ) -> Tuple[Tensor, Tensor, Tensor]:
        y, (h, c) = self.lstm(x, state)
        return y.contiguous(), h, c


@case(lambda: [(randn(4, 2, 3),), (randn(1, 1, 3),)])
class GruResetGateScalesTheHiddenBias(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer, self.cell = nn.GRU(3, 5), nn.GRUCell(5, 5)
        nn.init.uniform_(self.layer.bias_hh_l0, 1.0, 2.0)
        nn.init.uniform_(self.cell.bias_hh, -2.0, -1.0)

    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
        steps, last = self.layer(x)
        h = last[0]
        for step in steps:
            h = self.cell(step, h)
        return steps, h


@case(lambda: [(randn(1, 2, 7, 10), [3, 4]), (randn(2, 2, 3), [5, 4])])
def adaptive_pool_windows_may_be_uneven(x: Tensor, size: List[int]) -> Tuple[Tensor, Tensor]:
    return F.adaptive_avg_pool2d(x, size), F.adaptive_max_pool2d(x, size)


# Traps for optimisation passes


@case(lambda: [(randn(2, 2, 5, 5),), (randn(1, 2, 3, 6),)])
class FoldingLeavesOtherUsersOfAConvolutionAlone(nn.Module):
    """Both the convolution's result and its weights have a use without the norm."""

    def __init__(self) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 3, 2), trained(nn.BatchNorm2d(3))

    def forward(self, x: Tensor) -> Tuple[Tensor, Tensor]:
        raw = self.conv(x)
        return self.norm(raw) - raw, self.conv(x.flip([3]))


@case(lambda: [(ramp(2, 3), True), (ramp(2, 3), False)])
def equal_expressions_are_not_merged_across_a_write(x: Tensor, write: bool) -> List[Tensor]:
    column = x[:, 1]
    first, twin = x * x, x * x
    twin.add_(1.0)
    if write:
        column.fill_(-3.0)
    return [first, twin, x * x]


@case(lambda: [(2,), (0,), (3,)])
def list_literals_are_new_each_time(n: int) -> Tuple[List[List[int]], List[int]]:
    rows: List[List[int]] = []
    untouched = [1, 2]
    for i in range(n):
        row = [1, 2]
        row.append(i)
        row[0] += len(rows)
        rows.append(row)
    return rows, untouched


@case(lambda: [(-1.0 - ramp(1, 2, 4, 4),), (randn(2, 1, 3, 5),)])
def zero_padding_is_not_pool_padding(x: Tensor) -> Tuple[Tensor, Tensor]:
    padded = F.pad(x, [1, 1, 1, 1])
    return F.max_pool2d(padded, 3, 1), F.avg_pool2d(padded, 3, 2, count_include_pad=False)


@case(
    lambda: [
        (randn(4), randn(2, 3), randn(3, 4), 0.5),
        (tensor([[NAN], [INF]]), randn(2, 5), randn(5, 3), 0.0),
    ]
)
def addmm_keeps_its_coefficients(bias: Tensor, a: Tensor, b: Tensor, beta: float) -> Tensor:
    """With beta zero the bias is ignored, even if it is not finite."""
    return torch.addmm(bias, a, b, beta=beta, alpha=-2.0).relu()


@case(lambda: [(ramp(2, 2),), (tensor([1, -2]),)])
def identity_arithmetic_still_copies_and_promotes(x: Tensor) -> List[Tensor]:
    """Evaluation-mode dropout and a cast to the same dtype do return their input."""
    results = [x + 0, x * 1, x * 1.0, x / 1, x.neg().neg(), x.to(x.dtype), F.dropout(x, 0.5, False)]
    x.add_(5)
    return results
