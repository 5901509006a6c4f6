"""Arguments from the command line, and results to files."""

from __future__ import annotations

import ast
import enum
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_RANDOM = re.compile(r"random:(\d+(?:x\d+)*)")
_UNNAMED = re.compile(r"arr_\d+")


def _load(path: str) -> Any:
    """An array, or a dict of them. Pickles are never read."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise ValueError(f"{path} is not a NumPy file of numbers: np.save writes one") from None


def _value(text: str) -> Any:
    if text.endswith((".npy", ".npz")):
        return _load(text)
    if match := _RANDOM.fullmatch(text):
        shape = [int(size) for size in match[1].split("x")]
        return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def read_inputs(words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for word in words:
        name, equals, text = word.partition("=")
        if equals and name.isidentifier():
            kwargs[name] = _value(text)
        elif word.endswith(".npz") and isinstance(arrays := _load(word), dict):
            for key, array in arrays.items():
                if _UNNAMED.fullmatch(key):
                    args.append(array)
                else:
                    kwargs[key] = array
        else:
            args.append(_value(word))
    return args, kwargs


def flatten(value: Any, name: str = "output") -> Iterator[tuple[str, Any]]:
    """Each tensor, number and string in a result, under a name such as output.0.boxes."""
    if isinstance(value, enum.Enum):
        yield name, value.name
    elif hasattr(value, "_asdict"):
        yield from flatten(value._asdict(), name)
    elif isinstance(value, dict) or hasattr(value, "__dict__"):
        for key, item in (value if isinstance(value, dict) else vars(value)).items():
            yield from flatten(item, f"{name}.{key}")
    elif (
        isinstance(value, list) and value and all(isinstance(item, (int, float)) for item in value)
    ):
        yield name, np.array(value)
    elif isinstance(value, (list, tuple)):
        for position, item in enumerate(value):
            yield from flatten(item, f"{name}.{position}")
    elif value is not None:
        yield name, value


def write_result(path: str, result: Any) -> None:
    arrays = dict(flatten(result))
    is_single = path.endswith(".npy")
    if is_single and len(arrays) != 1:
        raise ValueError(f"the result has {len(arrays)} arrays and a .npy holds one: name a .npz")
    with open(path, "wb") as file:  # given a path, NumPy would add to its name
        if is_single:
            np.save(file, *arrays.values())
        else:
            np.savez(file, **arrays)
