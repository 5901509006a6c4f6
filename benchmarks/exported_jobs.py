"""What the pretrained transformers are asked to do, in NumPy alone, so that any runtime can serve.

    python exported_jobs.py FOLDER NAME

runs one job on the files that exported_programs.py has left in FOLDER, in a process that cannot
import PyTorch. It fails unless the results are PyTorch's. It prints the bytes of the weights, the
resident bytes that loading and running added, and the programs in which a region declined.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

Program = Callable[..., Any]
Arrays = Mapping[str, np.ndarray]


def embed(inputs: Arrays, encoder: Program) -> list[np.ndarray]:
    """A short query, and then a padded batch of passages."""
    return [encoder(inputs[f"{x}_ids"], inputs[f"{x}_mask"]) for x in ("query", "passages")]


def classify(inputs: Arrays, encoder: Program) -> list[np.ndarray]:
    return [encoder(inputs["pixels"])]


def decode(inputs: Arrays, decoder: Program, *context: np.ndarray) -> list[np.ndarray]:
    """The greedy tokens that follow a prompt, and the scores from which the last was chosen."""
    fresh, seen = inputs["prompt"], 0
    tokens: list[int] = []
    while len(tokens) < inputs["most_tokens"] and inputs["stop"] not in tokens[-1:]:
        scores = decoder(fresh, np.arange(seen, seen + fresh.shape[1]), *context)[0, -1]
        seen += fresh.shape[1]
        tokens.append(int(scores.argmax()))
        fresh = np.array([tokens[-1:]])
    return [np.array(tokens), scores]


def transcribe(inputs: Arrays, encoder: Program, decoder: Program) -> list[np.ndarray]:
    return decode(inputs, decoder, *encoder(inputs["features"]))


JOBS: dict[str, Callable[..., list[np.ndarray]]] = {
    "minilm": embed,
    "vit": classify,
    "whisper": transcribe,
    "smollm": decode,
}


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path) as file:
        return dict(file)


def assert_expected(folder: Path, got: list[np.ndarray]) -> None:
    for ours, theirs in zip(got, read_arrays(folder / "expected.npz").values(), strict=True):
        slack = 1e-4 * np.abs(theirs).max() if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=slack)


def resident_bytes() -> int:
    line = next(x for x in Path("/proc/self/status").read_text().splitlines() if "VmRSS" in x)
    return int(line.split()[1]) * 1024


def main() -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]
    import tvmlite

    name = sys.argv[2]
    folder = Path(sys.argv[1]) / name
    inputs = read_arrays(folder / "inputs.npz")
    before = resident_bytes()
    programs = {path.stem: tvmlite.load(path) for path in folder.glob("*.pt2")}
    for _ in range(2):
        assert_expected(folder, JOBS[name](inputs, **programs))
    used = resident_bytes() - before
    weights = int(inputs["weight_bytes"])
    declined = [label for label, m in programs.items() if "as separate operators" in m.explain()]
    print(json.dumps({"weights": weights, "used": used, "declined": declined}))


if __name__ == "__main__":
    main()
