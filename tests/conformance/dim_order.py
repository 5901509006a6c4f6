"""clone, contiguous and to: the dim order that they give, and the copies that must stay."""

from typing import List, Tuple

import torch
from torch import Tensor, nn, randn

from conformance.inputs import nhwc, ramp
from conformance.registry import case


def both_orders():
    return [
        (randn(2, 3, 4, 5),),
        (randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),),
    ]


def odd_orders():
    return [
        (randn(2, 3, 4, 5).permute(3, 0, 2, 1),),
        (randn(2, 3, 4, 6).permute(0, 3, 1, 2)[:, ::2],),
        (randn(1, 3, 1, 5).expand(2, 3, 4, 5),),
        (randn(2, 1, 4, 5),),
        (randn(2, 3, 1, 1),),
    ]


@case(lambda: both_orders() + odd_orders())
def clone_to_channels_last(x: Tensor):
    y = x.clone(memory_format=torch.channels_last)
    return y, y.stride()


@case(lambda: both_orders() + odd_orders())
def clone_to_contiguous(x: Tensor):
    return x.clone(memory_format=torch.contiguous_format)


@case(lambda: both_orders() + odd_orders())
def clone_preserves_the_order(x: Tensor):
    return x.clone()


@case(lambda: [(randn(2, 3, 2, 4, 5),)])
def clone_to_channels_last_3d(x: Tensor):
    return x.clone(memory_format=torch.channels_last_3d) + 1


@case(lambda: [(randn(2, 3, 4),)], raises=True)
def channels_last_needs_four_dimensions(x: Tensor):
    return x.clone(memory_format=torch.channels_last).sum()


@case(lambda: both_orders() + odd_orders())
def contiguous_copies_only_when_it_must(x: Tensor):
    return x.contiguous(), x.contiguous(memory_format=torch.channels_last)


@case(both_orders)
def to_changes_dtype_and_order(x: Tensor):
    return x.to(dtype=torch.float64, memory_format=torch.channels_last), x.double(), x.float()


@case(both_orders)
def order_passes_through_elementwise_operators(x: Tensor):
    y = x.clone(memory_format=torch.channels_last)
    return y.relu() * 2, x + y, y + x, torch.zeros_like(y), torch.cat([y, y], 1)


@case(both_orders)
def round_trip_ends_contiguous(x: Tensor):
    y = x.clone(memory_format=torch.channels_last)
    return y.clone(memory_format=torch.contiguous_format).view(-1)


@case(both_orders, raises=True)
def view_fails_after_reordering(x: Tensor):
    return x.clone(memory_format=torch.channels_last).view(-1)


@case(both_orders)
def as_strided_sees_the_order(x: Tensor):
    return x.clone(memory_format=torch.channels_last).as_strided([6], [1]) + 0


@case(both_orders)
def clone_shields_from_a_later_write(x: Tensor):
    y = x * 2
    kept = y.clone()
    y.add_(1)
    return kept - y


@case(both_orders)
def clone_shields_its_source(x: Tensor):
    return x.clone().relu_().sum()


@case(both_orders)
def copy_reorders_into_its_destination(x: Tensor):
    out = torch.empty(x.shape, memory_format=torch.channels_last)
    out.copy_(x)
    return out


@case(
    lambda: [
        (randn(2, 3, 8, 8),),
        (randn(1, 3, 6, 10).contiguous(memory_format=torch.channels_last),),
    ]
)
class ConvolutionKeepsTheCallersOrder(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 8, 1),
        )

    def forward(self, x: Tensor):
        y = self.body(x)
        return y, y.is_contiguous(), y.flatten(1)


@case(lambda: [(randn(2, 1, 6, 6),), (randn(2, 6, 6, 1).permute(0, 3, 1, 2),)])
class StrideOfOneChannelDecidesTheOrder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3)

    def forward(self, x: Tensor):
        return self.conv(x)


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
