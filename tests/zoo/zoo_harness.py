"""Compares a model with PyTorch, and times both."""

import os
import statistics
import time
from typing import NamedTuple

import numpy as np
import torch
from archive_files import load, saved
from comparison import map_tensors, tensors_in, to_numpy
from saved_code import load_in_torch

import tvmlite

# Of the amount by which another input changes the output.
TOLERANCE = 1e-3
# For each side of each model; 0 leaves timing out.
TIMING_SECONDS = float(os.environ.get("ZOO_SECONDS", "1"))
# "live" or "saved".
ROUTE = os.environ.get("ZOO_ROUTE", "live")


class Timing(NamedTuple):
    model: str
    inputs: str
    ours: float
    torchscript: float


timings = []


def reference(program, *args):
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return program(*args)


def both_programs(scripted, route=ROUTE):
    """Ours and PyTorch's: from the live module, or each from the same saved file."""
    if route == "live":
        return tvmlite.compile(scripted), scripted
    archive = saved(scripted)
    return load(archive), load_in_torch(archive)


def enliven(model, *args):
    """Makes a model with fresh weights depend on its input, and on all of its layers.

    Weights that start as one value (a zero head, a tiny layer scale) get noise, and batch norms get
    the statistics of real activations.
    """
    with torch.no_grad():
        for weight in model.parameters():
            if weight.min() == weight.max():
                weight += 0.05 * torch.randn_like(weight)
        model.eval()
        norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.momentum = 1.0
            norm.train()
        if norms:
            model(*args)
    return model.eval()


def shuffled(tensor):
    return tensor.flatten()[torch.randperm(tensor.numel())].view_as(tensor)


def largest_difference(a, b):
    return float(np.abs(np.asarray(a, np.float64) - np.asarray(b, np.float64)).max())


def assert_close(got, want, other):
    """`other` is PyTorch's result for another input, which shows how much the input matters."""
    results = (got, to_numpy(want), to_numpy(other))
    for ours, theirs, changed in zip(*map(tensors_in, results), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert all(n == 1 or a == b for n, a, b in zip(ours.shape, ours.strides, theirs.strides))
        change = largest_difference(changed, theirs)
        assert change > 0, "the output does not depend on the input"
        assert largest_difference(ours, theirs) <= TOLERANCE * change


def check_model(name, scripted, *calls, route=ROUTE):
    """Compiles once, and compares on each tuple of arguments. With a name, times the first."""
    compiled, scripted = both_programs(scripted, route)
    for args in calls:
        other = (map_tensors(shuffled, args[0]), *args[1:])
        assert_close(
            compiled(*to_numpy(args)), reference(scripted, *args), reference(scripted, *other)
        )
    if name:
        record_times(name, compiled, scripted, calls[0])


def median_seconds(program, args):
    for _ in range(3):  # TorchScript profiles, and then optimizes
        program(*args)
    times, deadline = [], time.perf_counter() + TIMING_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        program(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def record_times(name, compiled, scripted, args):
    if not TIMING_SECONDS:
        return
    ours = median_seconds(compiled, to_numpy(args))
    threads = torch.get_num_threads()
    torch.set_num_threads(tvmlite.get_num_threads())
    try:
        with torch.no_grad():
            theirs = median_seconds(scripted, args)
    finally:
        torch.set_num_threads(threads)
    shape = "x".join(map(str, next(tensors_in(args)).shape))
    timings.append(Timing(name, shape, ours, theirs))


def timing_table():
    lines = [
        "| Model | Input | tvmlite (ms) | TorchScript (ms) | Speed-up |",
        "|---|---|--:|--:|--:|",
    ]
    for model, inputs, ours, theirs in timings:
        lines.append(
            f"| {model} | {inputs} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {theirs / ours:.2f} |"
        )
    return lines
