"""copy_ and other writes: through views, across dtypes, and seen by every alias."""

from typing import List, Tuple

import torch
from torch import Tensor, nn, randn, tensor

from conformance.inputs import ramp
from conformance.registry import Call, case


@case(lambda: [(randn(3, 4), randn(1, 4)), (randn(5, 2), randn(2))])
def slice_assignment_writes_the_argument(t: Tensor, s: Tensor):
    t[:1] = s
    return t


@case(lambda: [(randn(4, 4), randn(4)), (randn(3, 5), randn(3))])
def copy_into_diagonal_view(t: Tensor, d: Tensor):
    t.diagonal().copy_(d)
    return t * 2


@case(lambda: [(randn(4, 4), randn(4))])
def copy_into_diag_leaves_the_matrix(t: Tensor, d: Tensor):
    """diag() returns a copy, unlike diagonal()."""
    t.diag().copy_(d)
    return t + 0


@case(
    lambda: [
        (torch.zeros(2, 3, dtype=d), randn(2, 3) * 9)
        for d in (torch.int32, torch.float64, torch.float16, torch.bool)
    ]
)
def copy_keeps_the_destination_dtype(a: Tensor, b: Tensor):
    return a.copy_(b)


@case(lambda: [(randn(3, 2).t(), randn(3).expand(2, 3)), (randn(4, 6)[::2, 1::2], randn(()))])
def copy_keeps_the_destination_strides(a: Tensor, b: Tensor):
    a.copy_(b)
    return a.stride(), torch.clone(b).stride(), b.to("cpu").stride()


@case(lambda: [(randn(2, 3), randn(2, 3))])
def copy_returns_its_destination(a: Tensor, b: Tensor):
    c = a.copy_(b)
    c.mul_(2)
    return a, b, c


@case(lambda: [(torch.zeros(2, 3, dtype=torch.int64), randn(3) * 5)])
def functional_copy_leaves_its_destination(a: Tensor, b: Tensor):
    return torch.ops.aten.copy(a, b)


@case(lambda: [(randn(2, 3), randn(4)), (randn(2, 3), randn(3))], raises=True)
def copy_refuses_a_shape_that_does_not_broadcast(a: Tensor, b: Tensor):
    return a.copy_(b)


@case(lambda: [(randn(3), randn(2, 3))], raises=True)
def copy_refuses_an_expanded_destination(a: Tensor, b: Tensor):
    return a.expand(2, 3).copy_(b)


@case(lambda: [(randn(6),)], raises=True)
def copy_refuses_partial_overlap(a: Tensor):
    a[1:] = a[:-1]
    return a


@case(lambda: [(randn(6),)])
def clone_before_overlapping_copy_stays(a: Tensor):
    a[1:] = a[:-1].clone()
    return a


@case(lambda: [(randn(4, 6),), (randn(2, 9),)])
def view_taken_earlier_sees_the_write(x: Tensor):
    y = x + 1
    row, flat = y[1], y.view(-1)
    before = row * 1
    y.t()[2:4, 1].fill_(7.0)
    return before, row * 1, flat.sum()


@case(lambda: [(randn(4, 6),), (randn(6, 4).t(),)])
def reshape_aliases_only_when_it_can(x: Tensor):
    flat = x.reshape(-1)
    flat[0] = 100.0
    return x + 0, flat


@case(lambda: [(x := randn(3, 3), x), (y := randn(4, 3), y[1:]), (randn(3), randn(3))])
def arguments_may_alias_each_other(a: Tensor, b: Tensor):
    before = b.sum()
    a.add_(1)
    return before, b.sum()


@case(lambda: [(randn(3),), (randn(3),)])
def fresh_tensor_is_fresh_on_every_call(x: Tensor):
    total = torch.zeros(3)
    other = torch.zeros(3)
    total += x
    return total, other


@case(lambda: [(randn(3), True), (randn(3), False)])
def write_through_a_branch_result(x: Tensor, pick: bool):
    a, b = x * 1, x * 2
    chosen = a if pick else b
    chosen.zero_()
    return a + b


@case(lambda: [(randn(4, 2),)])
def write_through_a_list_element(x: Tensor):
    y = x.clone()
    rows: List[Tensor] = list(y.unbind(0))
    for i, row in enumerate(rows):
        row.mul_(i)
    return y


@case(lambda: [(randn(2, 6), randn(2, 2))])
def write_into_a_chunk(x: Tensor, v: Tensor):
    y = torch.relu(x)
    _, middle, _ = y.chunk(3, dim=1)
    middle.copy_(v)
    return y


@case(lambda: [(randn(5, 3), torch.tensor([0, 2, 2]), randn(3, 3))])
def advanced_index_writes_but_its_result_is_a_copy(x: Tensor, index: Tensor, v: Tensor):
    x[index].zero_()
    x.index_put_([index], v, accumulate=True)
    x[x < 0] = 0.0
    return x


@case(lambda: [(randn(2, 3),)])
def in_place_view_changes_every_reference(x: Tensor):
    y = x.clone()
    held = [y]
    y.t_()
    y.unsqueeze_(0)
    return held[0]


@case(lambda: [(randn(2, 3), randn(2, 3), torch.zeros(2, 6))])
def out_argument_is_written(a: Tensor, b: Tensor, buffer: Tensor):
    torch.mul(a, b, out=buffer[:, ::2])
    return buffer.sum()


@case(lambda: [(randn(4),), (randn(4),), Call("reset"), (randn(4),), Call("history"), (randn(4),)])
class RingBufferKeepsState(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ring", torch.zeros(3, 4))
        self.position = 0

    def forward(self, x: Tensor):
        self.ring[self.position % 3].copy_(x)
        self.position += 1
        return self.ring.mean(0), self.position

    @torch.jit.export
    def reset(self):
        self.ring.zero_()
        self.position = 0

    @torch.jit.export
    def history(self):
        return self.ring.clone()


@case(lambda: [(randn(2, 4),), Call("scale", (3.0,)), (randn(2, 4),)])
class WrittenWeightIsNoConstant(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4).requires_grad_(False)

    def forward(self, x: Tensor):
        return self.linear(x)

    @torch.jit.export
    def scale(self, by: float):
        self.linear.weight[0].mul_(by)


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
