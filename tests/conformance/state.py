"""Module state that lasts from one call to the next."""

from typing import Tuple

import torch
from torch import Tensor, nn, randn, tensor

from conformance.inputs import ramp
from conformance.registry import Call, case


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
