"""Times reordering copies beside a plain copy of the same bytes, on the same threads.

python benchmarks/reorder.py [--threads N]
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

import tvmlite

CASES = [
    ("to channels-last", "float32", (1, 64, 112, 112), (0, 2, 3, 1)),
    ("to channels-first", "float32", (1, 112, 112, 64), (0, 3, 1, 2)),
    ("small map", "float32", (1, 512, 7, 7), (0, 2, 3, 1)),
    ("matrix", "float32", (1000, 1000), (1, 0)),
    ("matrix, power of two", "float32", (1024, 1024), (1, 0)),
    ("attention heads", "float32", (4, 128, 12, 64), (0, 2, 1, 3)),
    ("image to planes", "float32", (224, 224, 3), (2, 0, 1)),
    ("planes to image", "float32", (3, 224, 224), (1, 2, 0)),
    ("matrix", "float64", (700, 700), (1, 0)),
    ("matrix", "float16", (1000, 1000), (1, 0)),
    ("image to planes", "uint8", (480, 640, 3), (2, 0, 1)),
]


def copy_into(destination: Tensor, source: Tensor) -> None:
    destination.copy_(source)


def microseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(60):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    tvmlite.set_num_threads(parser.parse_args().threads)
    compiled = tvmlite.compile(copy_into)
    print(f"{'':56}{'reorder':>10}{'plain':>10}{'ratio':>8}   (microseconds)")
    for name, dtype, shape, order in CASES:
        source = torch.randint(100, shape).to(getattr(torch, dtype)).numpy()
        permuted = source.transpose(order)
        destination = torch.from_numpy(permuted).contiguous().numpy()
        plain = microseconds(functools.partial(compiled, destination.ravel(), source.ravel()))
        reorder = microseconds(functools.partial(compiled, destination, permuted))
        np.testing.assert_array_equal(destination, permuted)
        label = f"{name}, {dtype}{list(shape)}"
        print(f"{label:56}{reorder:10.1f}{plain:10.1f}{reorder / plain:8.2f}")


if __name__ == "__main__":
    main()
