"""Times scripted loops in tvmlite beside the same loops in C and in Numba, on one thread.

    python limit.py [NAME...]

A ratio is tvmlite's time over the other's, so lower is better. Every result must match PyTorch's.
Needs GCC and glibc's vector maths library.
"""

from __future__ import annotations

import ctypes
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import in_numba
import numpy as np
import torch
from loop_kinds import WORKLOADS
from race import ROUNDS, Runner, agrees, as_numpy, one_round, tvmlite

FLAGS = ["-O3", "-march=native", "-mprefer-vector-width=512", "-ffast-math", "-fPIC"]


def build_library() -> ctypes.CDLL:
    source = Path(__file__).resolve().with_name("by_hand.c")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", *FLAGS, "-c", source, "-o", "c.o"], cwd=folder, check=True)
        # Linked without -ffast-math, which would make the whole process flush subnormals.
        link = ["cc", "-shared", "c.o", "-o", "c.so", "-lmvec", "-lm"]
        subprocess.run(link, cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/c.so")


def in_c(function: Any, result: np.ndarray, args: list[Any]) -> Runner:
    values: list[Any] = [ctypes.c_void_p(result.ctypes.data)]
    for arg in args:
        values += [arg] if isinstance(arg, int) else [ctypes.c_void_p(arg.ctypes.data), *arg.shape]
    return lambda: (function(*values), result)[1]


def time_loop(name: str, library: ctypes.CDLL) -> list[float]:
    """Microseconds in C, in Numba and in tvmlite."""
    torch.manual_seed(0)
    program, args = WORKLOADS[name]()
    want, arrays, jitted = program(*args), as_numpy(args), getattr(in_numba, name)
    runners = {
        "C": in_c(getattr(library, name), np.empty_like(want.numpy()), arrays),
        "Numba": lambda: jitted(*arrays),
        "tvmlite": tvmlite(program, args, 1),
    }
    for peer, run in runners.items():
        assert all(agrees(run(), want, strides=False) for _ in range(4)), f"{name}: {peer} is wrong"
    rounds = [[one_round(run) for run in runners.values()] for _ in range(ROUNDS)]
    return [statistics.median(times) * 1e6 for times in zip(*rounds, strict=True)]


def main() -> None:
    warnings.filterwarnings("ignore")
    torch.set_num_threads(1)
    library, ratios = build_library(), []
    print(f"{'µs':18}{'C':>9}{'Numba':>9}{'tvmlite':>9}{'over C':>9}{'over Numba':>12}")
    for name in sys.argv[1:] or WORKLOADS:
        c, numba, ours = time_loop(name, library)
        ratios.append((ours / c, ours / numba))
        print(f"{name:18}{c:9.1f}{numba:9.1f}{ours:9.1f}{ours / c:8.1f}x{ours / numba:11.1f}x")
    for peer, own in zip(("C", "Numba"), zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(own)
        print(f"time over {peer}: geometric mean {mean:.1f}x, highest {max(own):.1f}x")


if __name__ == "__main__":
    main()
