"""The model in version1.tvml and version2.tvml, which holds one of most things that a file can.

Its methods are defined from a string, so that the file names no path. To add the specimen of a new
format version, run this with the file's name; those of old versions are never written again.
"""

import io
import sys
from pathlib import Path

import torch

import tvmlite

VERSION_1 = Path(__file__).with_name("version1.tvml")
VERSION_2 = Path(__file__).with_name("version2.tvml")
EXTRA_FILES = {"config.txt": b"\0width=4"}

METHODS = """
def forward(self, x, steps: int = 2):
    if x.dim() != 2:
        raise ValueError("x has {} dimensions".format(x.dim()))
    y = torch.relu(torch.nn.functional.linear(x, self.weight, self.bias))
    for _ in range(steps):
        y = torch.tanh(y * 0.5 + 0.25)
    self.total.add_(y.sum(0))
    self.calls += 1
    return y

def convolve(self, image):
    return torch.relu(torch.conv2d(image, self.kernel, None, [1, 1], [1, 1])).mean([2, 3])

def multiply(self, a, b):
    return torch.softmax(a @ b + 1, -1)

def summarise(self, names: List[str], scales: Dict[str, float], extra: Optional[Tuple[int, bool]]):
    totals = {name: self.total[1:] * scales[name] for name in names}
    return totals, self.calls, extra, self.weight.t(), 1j

def keep(self, x):
    self.kept = x.add_(1)
    return x[0]
"""


def pattern(*shape):
    return (torch.arange(torch.Size(shape).numel()) * 7 % 11 - 5).reshape(shape) / 8


class Specimen(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias, self.kernel = pattern(4, 3), pattern(4), pattern(8, 2, 3, 3)
        self.total, self.kept = torch.zeros(4), torch.zeros(0)
        self.calls = 0


def scripted():
    module = torch.jit.script(Specimen())
    # Modules of one class share their methods.
    if not module._c._has_method("forward"):
        module.define(METHODS)
    return module


if __name__ == "__main__":
    archive = io.BytesIO(scripted().save_to_buffer(_extra_files=EXTRA_FILES))
    tvmlite.load(archive, mutable="bias").save(sys.argv[1])
