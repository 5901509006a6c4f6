"""The whole language against PyTorch: scripted, traced, frozen and loaded."""

import io
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path
from typing import List

import numpy as np
import pytest
import torch
from comparison import SOMETIMES, compare, compare_programs, run_in_torch, script_source, to_numpy
from language_models import MODELS, Counter, Hooks, Mode, Pair, Shift, X
from torch import nn

import tvmlite


def reloaded(scripted):
    return torch.jit.load(io.BytesIO(scripted.save_to_buffer()))


@pytest.mark.filterwarnings("ignore:Creating a tensor from an empty")
@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", MODELS)
def test_scripted(name, optimize):
    cls, calls = MODELS[name]
    scripted = torch.jit.script(cls().eval())
    compiled = tvmlite.compile(scripted, optimize=optimize)
    returned = [compare_programs(compiled, scripted, args, raises=SOMETIMES) for args in calls]
    assert returned[0]


def test_loaded_in_a_process_that_never_saw_the_classes(tmp_path):
    for name, (cls, calls) in MODELS.items():
        torch.jit.script(cls().eval()).save(tmp_path / f"{name}.pt")
        torch.save(calls, tmp_path / f"{name}.calls")
    script = """
        import pathlib, sys, torch, tvmlite
        from comparison import SOMETIMES, compare_programs
        for path in sorted(pathlib.Path(sys.argv[1]).glob("*.pt")):
            print(path.stem)
            compiled, scripted = tvmlite.compile(path), torch.jit.load(path)
            for args in torch.load(path.with_suffix(".calls")):
                compare_programs(compiled, scripted, args, SOMETIMES)
        assert "language_models" not in sys.modules
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.split() == sorted(MODELS)


def test_containers_that_came_to_be_shared_stay_shared():
    class Shares(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = [1], [2]

        @torch.jit.export
        def share(self):
            self.b = self.a

        def forward(self):
            self.a.append(3)
            return self.b[:]

    scripted = torch.jit.script(Shares())
    scripted.share()
    assert tvmlite.compile(scripted, methods=["forward"])() == [1, 3]


def test_enums_named_tuples_and_instances_cross_the_boundary():
    class Crosses(nn.Module):
        def __init__(self):
            super().__init__()
            self.counter = Counter(4)

        def forward(self, pair: Pair, modes: List[Mode]):
            return Pair(pair.first + 1, pair.rest), modes[-1], self.counter

    pair, mode, counter = tvmlite.compile(Crosses())(Pair(X, (1, 2.0)), [Mode.ADD, Mode.SCALE])
    assert pair._fields == ("first", "rest") and pair.rest == (1, 2.0)
    assert mode is Mode.SCALE
    assert vars(counter) == {"step": 4, "total": 0, "history": []}


def test_calls_are_expanded_after_pytorch_has_run_them_unoptimized():
    def inner(x):
        return x + 1

    def middle(x):
        return inner(x) * 2

    def outer(x):
        return middle(x)

    scripted = torch.jit.script(outer)
    want = run_in_torch(scripted, X)
    compare(tvmlite.compile(scripted)(X), want)


def test_forward_skips_the_roots_hooks():
    scripted = torch.jit.script(Hooks())
    compare_programs(tvmlite.compile(scripted).forward, scripted.forward, (X,))


def test_long_chains_of_branches():
    def chain(length):
        cases = "".join(f"  elif k == {i}:\n    r = {2 * i}\n" for i in range(1, length))
        return script_source(
            f"def program(k: int):\n  r = 0\n  if k == 0:\n    pass\n{cases}  return r\n"
        )

    assert tvmlite.compile(chain(400))(399) == 798
    with pytest.raises(tvmlite.UnsupportedError, match="nest"):
        tvmlite.compile(chain(1100))


def test_keywords_and_defaults():
    ones = torch.ones(3)

    def program(x, shift=ones, scale: float = 2.0, name: str = "a"):
        return (x + shift) * scale, name

    compare(tvmlite.compile(program)(X, name="b"), program(X, name="b"))


def test_overloaded_forward():
    lstm = nn.LSTM(3, 2).eval()
    with torch.no_grad():
        compare(tvmlite.compile(lstm)(X.numpy()), lstm(X), strides=False)


def test_private_helpers_are_compiled_on_request():
    class Helped(nn.Module):
        def _helper(self, n: int):
            return n + 1

        def forward(self, n: int):
            return self._helper(n)

    assert list(tvmlite.compile(Helped()).methods) == ["forward"]
    assert tvmlite.compile(Helped(), methods=["_helper"])._helper(1) == 2


def test_module_without_forward():
    class Exports(nn.Module):
        @torch.jit.export
        def first(self, n: int):
            return n + 1

        @torch.jit.export
        def second(self, n: int):
            return n + 2

    assert tvmlite.compile(Exports()).second(1) == 3
    assert list(tvmlite.compile(Exports(), methods=["first"]).methods) == ["first"]
    with pytest.raises(ValueError, match="no compiled method 'third', only first, second"):
        tvmlite.compile(Exports(), methods=["third"])


class Traceable(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = torch.arange(3)

    def forward(self, x):
        return (x * 0.5 + self.offset).view(x.size(0) * 3), (x - 1) / 4, x.sum() * 2


@pytest.mark.parametrize(
    "prepare", [lambda m: m, reloaded, lambda m: reloaded(torch.jit.freeze(m))]
)
def test_traced_numbers_promote_as_numbers(prepare):
    module = Traceable().eval()
    compiled = tvmlite.compile(prepare(torch.jit.trace(module, X)))
    for x in (X.long(), X.int().repeat(2, 1), X.half()):
        compare(compiled(to_numpy(x)), module(x))


def unrolled(x):
    for _ in range(3):
        x = x.cumsum(0)
        x = x.flip(0)
    return x


def test_each_operator_of_a_loaded_trace_has_its_own_line():
    text = tvmlite.compile(reloaded(torch.jit.trace(unrolled, X))).ir(stage="converted")
    first = unrolled.__code__.co_firstlineno + 2
    lines = re.findall(r"aten::(\w+).*# line (\d+)", text)
    assert lines == [("cumsum", str(first)), ("flip", str(first + 1))] * 3


def without_debug_records(scripted):
    stripped = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(scripted.save_to_buffer())) as saved,
        zipfile.ZipFile(stripped, "w") as copy,
    ):
        for name in saved.namelist():
            if not name.endswith(".debug_pkl"):
                copy.writestr(name, saved.read(name))
    return io.BytesIO(stripped.getvalue())


@pytest.mark.parametrize("opener", [torch.jit.load, lambda file: file], ids=["live", "file"])
def test_traced_numbers_need_no_debug_records(opener):
    file = without_debug_records(torch.jit.trace(Traceable().eval(), X))
    compare(tvmlite.compile(opener(file))(to_numpy(X.long())), Traceable()(X.long()))


@torch.jit.ignore
def in_python(n: int) -> int:
    return n


class CannotBeSaved:
    def __init__(self, first: int, second: float):
        self.second, self.first = second, first

    def call_back(self) -> int:
        return in_python(self.first)


def test_instance_of_a_class_that_cannot_be_saved():
    class Holds(nn.Module):
        def __init__(self):
            super().__init__()
            self.held = CannotBeSaved(3, 0.5)

        def forward(self):
            return self.held.first, self.held.second

    assert tvmlite.compile(Holds())() == (3, 0.5)


def test_frozen_module_keeps_its_state_and_its_constants_apart():
    scripted = torch.jit.freeze(torch.jit.script(nn.Sequential(nn.Linear(3, 3), Shift(1.0)).eval()))
    compiled = tvmlite.compile(scripted)
    assert all(compare_programs(compiled, scripted, (X,)) for _ in range(2))


def test_frozen_instances_and_enums():
    for name in ("Instances", "Enums", "Containers"):
        cls, calls = MODELS[name]
        frozen = torch.jit.freeze(torch.jit.script(cls().eval()))
        compiled = tvmlite.compile(frozen)
        assert all(compare_programs(compiled, frozen, args) for args in calls)


def test_compile_takes_a_snapshot_and_leaves_the_module_as_it_was():
    module = Shift(1.0)
    compiled = tvmlite.compile(module)
    module.amount.fill_(5).resize_(100)
    np.testing.assert_array_equal(compiled(X.numpy()), X + 1)
