"""Inputs and weights that the conformance programs share."""

import math

import torch
from torch import Tensor, nn, randn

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
