"""What a network costs besides its steady speed: memory, compiling, a new size, and accuracy.

python network_costs.py [torchvision classifier...]
"""

import copy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from race import onnxruntime
from workloads import classifier

import tvmlite

THREADS = 2

# In a process of its own, whose allocator has no freed memory to hand out again.
RESIDENT_GROWTH = """
import os, sys, numpy, tvmlite
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
model, image = tvmlite.load(sys.argv[1]), numpy.ones((1, 3, 224, 224), "float32")
tvmlite.set_num_threads(1)
model(image[..., :32, :32])  # some weights are packed on first use
tvmlite.set_num_threads(int(sys.argv[2]))
before = resident()
for _ in range(3):
    model(image)
print(resident() - before)
"""


def seconds(run: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    run(*args)
    return time.perf_counter() - start


def running_megabytes(compiled: tvmlite.Module) -> float:
    """All that running adds to a loaded model: activations, scratch, plans and threads."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tvml")
        compiled.save(path)
        command = [sys.executable, "-c", RESIDENT_GROWTH, str(path), str(THREADS)]
        return int(subprocess.check_output(command)) / 1e6


def new_size_ratio(compiled: tvmlite.Module) -> float:
    ratios = []
    for height, width in [
        (200, 216),
        (240, 232),
        (160, 192),
        (256, 256),
        (208, 176),
        (232, 224),
        (288, 200),
    ]:
        image = torch.randn(1, 3, height, width).numpy()
        first, *repeats = (seconds(compiled, image) for _ in range(4))
        ratios.append(first / statistics.median(repeats))
    return statistics.median(ratios)


def error_ratio(compiled: tvmlite.Module, model: torch.nn.Module, image: torch.Tensor) -> float:
    exact = copy.deepcopy(model).double()(image.double()).numpy()
    ours, theirs = compiled(image.numpy()), model(image).numpy()
    return float(np.linalg.norm(ours - exact) / np.linalg.norm(theirs - exact))


def report(name: str) -> None:
    torch.manual_seed(0)
    model, args = classifier(name)
    scripted = torch.jit.script(model.eval())
    start = time.perf_counter()
    compiled = tvmlite.compile(scripted)
    compiling = time.perf_counter() - start
    exporting = seconds(onnxruntime, model, args, THREADS)
    print(name)
    print(f"  compiling: {compiling:.2f} s; ONNX export and session: {exporting:.2f} s")
    print(f"  running at batch 1 adds {running_megabytes(compiled):.1f} MB")
    print(f"  error against float64: {error_ratio(compiled, model, *args):.2f} times PyTorch's")
    print(f"  a call with a new size: {new_size_ratio(compiled):.2f} times a repeated one")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(THREADS)
    tvmlite.set_num_threads(THREADS)
    for name in sys.argv[1:] or ["resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0"]:
        report(name)


if __name__ == "__main__":
    main()
