"""What the VM itself costs: a call, a view, a small operator, changing shapes, a longer loop."""

import resource
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import tvmlite


def one_operator(x: Tensor) -> Tensor:
    return x.relu()


def empty_turns(x: Tensor, n: int) -> int:
    total = 0
    for i in range(n):
        total += i % 3
    return total


def views(x: Tensor, n: int) -> Tensor:
    for _ in range(n):
        x = x.transpose(0, 1)
    return x


def single_elements(x: Tensor, n: int) -> Tensor:
    total = x[0, 0]
    for _ in range(n):
        total = total + total.numel()
    return total


def recurrence(x: Tensor, n: int) -> Tensor:
    for _ in range(n):
        x = (x @ x).tanh()
    return x


def single_operator(xs: list[Tensor], n: int) -> Tensor:
    y = xs[0]
    for i in range(n):
        y = xs[i % len(xs)].relu()
    return y


def composed_operator(xs: list[Tensor], n: int) -> Tensor:
    y = xs[0]
    for i in range(n):
        y = torch.nn.functional.glu(xs[i % len(xs)])
    return y


def fused_region(xs: list[Tensor], n: int) -> Tensor:
    y = xs[0]
    for i in range(n):
        y = (xs[i % len(xs)] * 2 + 1).relu()
    return y


class Tracker(torch.nn.Module):
    """One step of a Kalman filter."""

    def __init__(self) -> None:
        super().__init__()
        self.mean, self.spread = torch.zeros(4), torch.eye(4)
        self.motion, self.sensor = 0.9 * torch.eye(4), torch.randn(4)

    def forward(self, reading: Tensor) -> Tensor:
        mean = self.motion @ self.mean
        spread = self.motion @ self.spread @ self.motion.t() + 0.01 * torch.eye(4)
        gain = spread @ self.sensor / (self.sensor @ spread @ self.sensor + 0.5)
        self.mean = mean + gain * (reading - self.sensor @ mean)
        self.spread = spread - torch.outer(gain, self.sensor @ spread)
        return self.mean


def seconds(run: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(run, number=number, repeat=7)) / number


def changing_shapes(disable: list[str]) -> None:
    """Every shape has 120 elements, so that only the planning differs."""
    shapes = [
        (a, b, 60 // a // b, 2) for a in range(1, 61) for b in range(1, 61) if 60 % (a * b) == 0
    ]
    arrays = [torch.randn(shape).numpy() for shape in shapes]
    for program in (single_operator, composed_operator, fused_region):
        runs = [
            partial(tvmlite.compile(program, disable=disable), xs, 10_000)
            for xs in (arrays[:1], arrays[:2], arrays)
        ]
        # The three take turns, so that a slow spell of the machine meets them all.
        rounds = [[timeit.timeit(run, number=1) for run in runs] for _ in range(50)]
        steady, two, many = (min(times) / 10_000 for times in zip(*rounds, strict=True))
        print(
            f"  {program.__name__}: {steady * 1e9:.0f} ns on one shape, {two / steady:.2f} "
            f"times that on two in turn, {many * 1e9:.0f} ns on {len(arrays)} in turn"
        )


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    x = torch.randn(4, 4)
    array = x.numpy()
    scripted, compiled = torch.jit.script(one_operator), tvmlite.compile(one_operator)
    theirs, ours = seconds(lambda: scripted(x), 5000), seconds(lambda: compiled(array), 5000)
    print(f"one call: {ours * 1e9:.0f} ns, {ours / theirs:.2f} of TorchScript's {theirs * 1e9:.0f}")
    reading = torch.ones(()).numpy()
    plain, step = (
        seconds(partial(tvmlite.compile(Tracker().eval(), disable=off), reading), 2000)
        for off in (["compile_loops"], [])
    )
    print(f"a filter's step: {step * 1e9:.0f} ns, and {plain * 1e9:.0f} ns as bytecode")
    for program in (empty_turns, views, single_elements):
        compiled = tvmlite.compile(program)
        turn = seconds(lambda compiled=compiled: compiled(array, 10_000), 10) / 10_000
        print(f"a turn of {program.__name__}: {turn * 1e9:.0f} ns")
    print("a turn in bytecode, where call sites keep the plans:")
    changing_shapes(disable=["compile_loops"])
    print("a turn with compiled loops:")
    changing_shapes(disable=[])
    compiled = tvmlite.compile(recurrence)
    short = seconds(lambda: compiled(array, 10_000), 3)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    long = seconds(lambda: compiled(array, 100_000), 1)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    print(f"ten times the steps: {long / short:.1f} times as long, {growth} KB more at the peak")


if __name__ == "__main__":
    main()
