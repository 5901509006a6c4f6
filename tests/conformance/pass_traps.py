"""Programs that tempt an optimisation pass into a wrong rewrite."""

from typing import List, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn, tensor

from conformance.inputs import INF, NAN, ramp, trained
from conformance.registry import case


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
