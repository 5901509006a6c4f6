"""How the time and memory of opening a .pt grow with the size of its trace.

The trace is a stack of small blocks with a class and a file of code each, as a traced transformer
has. Each figure is from a fresh process, less what importing tvmlite takes.
"""

import subprocess
import sys
import warnings
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "load_scaling"
BLOCK_COUNTS = (200, 2000)

MEASURE = """
import sys, time, tvmlite
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
before, began = peak(), time.process_time()
module = tvmlite.load(sys.argv[1])
print(time.process_time() - began, peak() - before, sum(module.op_counts().values()))
"""


def write_trace(path: Path, block_count: int) -> None:
    import torch

    class Block(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm, self.projection = torch.nn.LayerNorm(8), torch.nn.Linear(8, 24)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            query, key, value = self.projection(self.norm(x)).chunk(3, -1)
            weights = torch.softmax(query @ key.transpose(-1, -2) / 8**0.5, -1)
            return x + torch.tanh(weights @ value).view(x.size(0), -1, 8) * 0.5

    warnings.simplefilter("ignore")
    model = torch.nn.Sequential(*(Block() for _ in range(block_count))).eval()
    torch.jit.trace(model, torch.ones(1, 2, 8), check_trace=False).save(path)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"{'blocks':>8}{'operators':>11}{'file':>11}{'CPU time':>11}{'peak memory':>13}")
    for block_count in BLOCK_COUNTS:
        path = FOLDER / f"{block_count}.pt"
        if not path.exists():
            write_trace(path, block_count)
        words = subprocess.check_output([sys.executable, "-c", MEASURE, path]).split()
        seconds, peak, operators = map(float, words)
        size = path.stat().st_size / 2**20
        print(f"{block_count:8}{operators:11.0f}{size:8.1f} MB{seconds:9.2f} s{peak:10.1f} MB")


if __name__ == "__main__":
    main()
