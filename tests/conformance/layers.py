"""Pooling, resizing, padding, convolution and recurrence."""

from typing import List, Optional, Tuple

import torch.nn.functional as F
from torch import Tensor, nn, randn

from conformance.inputs import ramp
from conformance.registry import case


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
