"""Writes the file fuzzer's seeds into a folder: a call of every operator, and whole programs.

Arguments that an operator accepts are found by trial, so that mutations start inside its kernel.
"""

import contextlib
import io
import random
import re
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import torch

TESTS = Path(__file__).parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "deploy")]

import handmade  # noqa: E402
import specimen  # noqa: E402
from test_conformance import CASES  # noqa: E402

import tvmlite  # noqa: E402

TRIALS, SEEDS_PER_OPERATOR = 150, 2
SHAPES = [(3,), (3, 3), (3, 3), (3, 3, 3), (3, 3, 3, 3), (3, 3, 3, 3, 3), (), (3, 4)]
OPTIONS = ("layout", "device", "pin_memory", "generator")


def tensor(rng, shape, name):
    if rng.random() < 0.2 or re.search("bias|running|target", name):
        shape = rng.choice([(3,), (3,), *SHAPES])
    dtype = rng.choice(["float32"] * 8 + ["int64", "float64", "complex64"])
    if re.search("ind|target|offsets", name) and rng.random() < 0.8:
        dtype = "int64"
    if re.search("mask|cond", name):
        dtype = "bool"
    return np.array(np.arange(int(np.prod(shape))).reshape(shape) % 4 % 3, dtype)


def draw(rng, kind, name, shape, length):
    if kind.startswith("Optional["):
        absent = name in OPTIONS or rng.random() < 0.6
        return None if absent else draw(rng, kind[9:-1], name, shape, length)
    if kind.startswith("List["):
        count = length if rng.random() < 0.7 else rng.randint(1, 4)
        return [draw(rng, kind[5:-1], name, shape, length) for _ in range(count)]
    choices = {
        "int": [6] if name == "dtype" else [0, 1, 1, 1, 2, 3],
        "float": [0.5, 1.0, 2.0],
        "number": [1, 2, 0.5],
        "bool": [False, True],
        "str": ["a b", "sum", "mean", "constant", "ij,jk->ik"],
        "Device": ["cpu"],
    }
    return rng.choice(choices[kind]) if kind in choices else tensor(rng, shape, name)


def one_call(rng, schema, parsed):
    writer, shape, inputs = handmade.Writer(), rng.choice(SHAPES), []
    length = max(1, len(shape) - rng.choice([0, 2]))
    for argument in parsed.arguments:
        value = argument.default_value
        if not argument.has_default_value() or rng.random() < 0.2:
            value = draw(rng, str(argument.type), argument.name, shape, argument.N or length)
        # The other inputs are constants, which the passes fold and pack.
        written = argument.alias_info and argument.alias_info.is_write
        inputs.append(writer.argument(value) if written or not inputs else value)
    kinds = [handmade.TENSOR if str(r.type) == "Tensor" else handmade.ANY for r in parsed.returns]
    results = writer.call(schema, inputs, kinds)
    return writer.file(results[0] if results else None)


def runs(contents):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            tvmlite.load(io.BytesIO(contents))()
    except (tvmlite.Error, MemoryError):
        return False
    return True


def operator_seeds(schema):
    rng, parsed = random.Random(schema), torch._C.parse_schema(schema)
    accepted = []
    for _ in range(TRIALS):
        contents = one_call(rng, schema, parsed)
        if runs(contents):
            accepted.append(contents)
        if len(accepted) == SEEDS_PER_OPERATOR:
            break
    return accepted or [contents]


def main(folder):
    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(specimen.VERSION_1, folder)
    shutil.copy(specimen.VERSION_2, folder)
    for index, (schema, _, _) in enumerate(tvmlite._core.operators()):
        if "..." not in schema:
            for number, contents in enumerate(operator_seeds(schema)):
                (folder / f"operator-{index}-{number}").write_bytes(contents)
    for case in CASES:
        contents = io.BytesIO()
        tvmlite.compile(case.scripted()).save(contents)
        if contents.tell() < 16384:
            (folder / case.name).write_bytes(contents.getvalue())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
