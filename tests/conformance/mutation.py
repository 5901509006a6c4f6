"""copy_ and other writes: through views, across dtypes, and seen by every alias."""

from typing import List

import torch
from torch import Tensor, nn, randn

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
