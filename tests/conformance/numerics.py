"""Dtypes, rounding and degenerate shapes."""

from typing import List, Tuple

import torch
from torch import Tensor, randn, tensor

from conformance.inputs import ramp
from conformance.registry import case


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
