"""Times the energy and forces of two interatomic potentials beside TorchScript.

    python potentials.py [--threads N] [--files FOLDER] [WORD...]

Both open the same saved file. The atoms move from call to call, so the lists of neighbours change
their lengths. It fails if a result is wrong, if any time is over TorchScript's, or if the geometric
mean of the ratios is over a half. Only the rows that hold every WORD are run.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import potential_models
import torch
from torch.utils import _pytree as pytree

import tvmlite

MODELS = {
    "ani": (potential_models.ani, potential_models.ani_arguments),
    "mace": (potential_models.mace, potential_models.mace_arguments),
}
DTYPES = {"float32": torch.float32, "float64": torch.float64}
ATOM_COUNTS = (21, 300)
# More than the plans that a call site keeps.
FRAMES = 12
ROUND_SECONDS, ROUNDS = 0.2, 5
MOST_MEAN_RATIO = 0.5


def forces_of(result: Any) -> np.ndarray[Any, Any]:
    forces = result["forces"] if isinstance(result, dict) else result[1]
    return forces.detach().numpy() if isinstance(forces, torch.Tensor) else forces  # type: ignore[no-any-return]


def stepper(model: Callable[..., Any], frames: list[Any]) -> Callable[[], Any]:
    """Calls the model on one frame after another. Dicts are copied, since it may add keys."""
    endless = itertools.cycle(frames)
    return lambda: model(*(dict(arg) if isinstance(arg, dict) else arg for arg in next(endless)))


def one_round(step: Callable[[], Any]) -> float:
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() - start < ROUND_SECONDS:
        step()
        count += 1
    return (time.perf_counter() - start) / count


def compare(path: Path, frames: list[Any]) -> tuple[float, float] | None:
    """TorchScript's time and ours, or None if the forces differ."""
    script = torch.jit.load(path)  # type: ignore[no-untyped-call]
    for weight in script.parameters():
        weight.requires_grad_(False)
    arrays = pytree.tree_map(lambda tensor: tensor.numpy().copy(), frames)
    steps = stepper(script, frames), stepper(tvmlite.load(path), arrays)
    for _ in range(3):  # TorchScript optimizes in its first calls.
        want, got = (forces_of(step()) for step in steps)
        if np.abs(got - want).max() > 1e4 * np.finfo(want.dtype).eps * np.abs(want).max():
            return None
    rounds = [[one_round(step) for step in steps] for _ in range(ROUNDS)]
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    return theirs, ours


def run_rows(folder: Path, words: list[str]) -> int:
    ratios = []
    print(f"{'':24} {'TorchScript':>12} {'tvmlite':>12} {'ratio':>6}")
    for name, dtype, count in itertools.product(MODELS, DTYPES, ATOM_COUNTS):
        label = f"{name} {dtype} {count} atoms"
        if not all(word in label for word in words):
            continue
        (make, arguments), path = MODELS[name], folder / f"{name}_{dtype}.pt"
        if not path.exists():
            make(DTYPES[dtype]).save(path)
        times = compare(path, [arguments(count, DTYPES[dtype], seed) for seed in range(FRAMES)])
        if not times:
            print(f"{label:24} gives wrong forces")
            return 1
        ratios.append(times[1] / times[0])
        print(f"{label:24} {1e3 * times[0]:9.2f} ms {1e3 * times[1]:9.2f} ms {ratios[-1]:6.2f}")
    mean = statistics.geometric_mean(ratios)
    print(f"{'geometric mean':50} {mean:6.2f}")
    return int(mean > MOST_MEAN_RATIO or max(ratios) > 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--threads", type=int, default=tvmlite.get_num_threads())
    parser.add_argument("--files", type=Path, help="where to keep the saved models between runs")
    options = parser.parse_args()
    tvmlite.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        return run_rows(options.files or Path(folder), options.words)


if __name__ == "__main__":
    sys.exit(main())
