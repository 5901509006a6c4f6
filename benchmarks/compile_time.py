"""Times `tvmlite.compile` on a scripted ResNet-50 and on traced BERTs.

With `--against FOLDER`, another build of the package, found in that folder, takes turns with this
one in the same run.
"""

import argparse
import importlib
import sys
import time
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torchvision
import transformers

ROUNDS = 4


class Bert(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        config = transformers.BertConfig(hidden_size=width, intermediate_size=4 * width)
        self.model = transformers.BertModel(config)

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.model(tokens)[0]


def traced_bert(width: int) -> Any:
    with torch.no_grad():
        tokens = torch.zeros(1, 8, dtype=torch.long)
        return torch.jit.trace(Bert(width).eval(), tokens, check_trace=False)


def imported(folder: Path | None) -> dict[str, ModuleType]:
    """A build's modules, taken out of `sys.modules` so that another can be imported."""
    sys.path[:0] = [str(folder)] if folder else []
    importlib.import_module("tvmlite._torch")
    del sys.path[: 1 if folder else 0]
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("tvmlite")}


def milliseconds(build: dict[str, ModuleType], model: Any, kept: list[object]) -> float:
    """Modules are kept, so that each compile needs fresh memory, as a program's only one does."""
    sys.modules.update(build)
    start = time.perf_counter()
    kept.append(build["tvmlite"].compile(model))
    return 1e3 * (time.perf_counter() - start)


def copying_milliseconds(model: Any, kept: list[object]) -> float:
    """A module owns a snapshot of its weights, so a compile includes one such copy."""
    start = time.perf_counter()
    kept.append([weight.numpy().copy() for weight in model.state_dict().values()])
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    other = parser.parse_args().against
    warnings.simplefilter("ignore")
    builds = [imported(None), *([imported(other)] if other else [])]
    models = {
        "ResNet-50, scripted": torch.jit.script(torchvision.models.resnet50().eval()),
        "BERT of width 384, traced": traced_bert(384),
        "BERT-base, traced": traced_bert(768),
    }
    for name, model in models.items():
        kept: list[object] = []
        rounds = [[milliseconds(build, model, kept) for build in builds] for _ in range(ROUNDS)]
        ours, *theirs = map(min, zip(*rounds, strict=True))
        ratio = (
            f", against {theirs[0]:.0f} ms: {theirs[0] / ours:.2f} times as fast" if theirs else ""
        )
        copying = min(copying_milliseconds(model, kept) for _ in range(2))
        print(f"{name}: {ours:.0f} ms{ratio}; NumPy copies its weights in {copying:.0f} ms")


if __name__ == "__main__":
    main()
