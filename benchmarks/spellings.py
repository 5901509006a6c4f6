"""Times models that are traced from their core ATen decompositions beside their scripted twins.

    python spellings.py [--threads N] [NAME...]

Both spellings should reach the same kernels. It fails if a decomposed model gives another result,
or takes over 1.1 times as long.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import warnings
from functools import partial
from typing import Any

import torch
from race import ROUNDS, agrees, as_numpy, one_round
from workloads import WORKLOADS

import tvmlite

NAMES = ["mobilenet_v2", "resnet18", "encoder_6x384"]
MOST_RATIO = 1.1


def decomposed(model: torch.nn.Module, args: tuple[Any, ...]) -> torch.jit.ScriptModule:
    program = torch.export.export(model, args).run_decompositions()
    return torch.jit.trace(program.module(), args, check_trace=False)


def compare(name: str) -> bool:
    torch.manual_seed(0)
    model, args = WORKLOADS["networks"][name]()
    twins = torch.jit.script(model.eval()), decomposed(model, args)
    runs = [partial(tvmlite.compile(twin), *as_numpy(args)) for twin in twins]
    if not agrees(runs[1](), model(*args), strides=False):
        print(f"{name:16} gives a wrong result")
        return False
    rounds = [[one_round(run) for run in runs] for _ in range(ROUNDS)]
    usual, other = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{name:16} {1e3 * usual:8.2f} ms {1e3 * other:8.2f} ms {other / usual:6.2f}")
    return other <= MOST_RATIO * usual


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--threads", type=int, default=tvmlite.get_num_threads())
    options = parser.parse_args()
    tvmlite.set_num_threads(options.threads)
    warnings.simplefilter("ignore")
    print(f"{'':16} {'scripted':>11} {'core ATen':>11} {'ratio':>6}")
    with torch.no_grad():
        return sum(not compare(name) for name in options.names)


if __name__ == "__main__":
    sys.exit(main())
