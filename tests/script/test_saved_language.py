"""The forms of the language that only a saved file has. test_conformance.py covers the rest."""

import enum
import math
from typing import Any, NamedTuple, Optional, Union

import numpy as np
import pytest
import torch
from archive_files import load, records_of, saved, text, zipped
from saved_code import CODE, assert_file_matches, with_forward
from torch import Tensor, nn

import tvmlite

X = torch.arange(6.0).view(2, 3) - 2


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Pair(NamedTuple):
    count: int
    values: Optional[Tensor]


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Counter:
    def __init__(self, count: int):
        self.count = count

    @property
    def doubled(self):
        return 2 * self.count

    @staticmethod
    def start():
        return 5

    def __lt__(self, other: "Counter"):
        return self.count < other.count

    def __enter__(self):
        self.count += 1
        return self.count

    def __exit__(self, kind: Any, error: Any, traceback: Any):
        self.count *= 10


def scaled(x: Tensor, by: int = 2):
    return x * by


def before(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] + 1,)


def after(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output * inputs[0]


class Everything(nn.Module):
    shape: torch.jit.Final[tuple[int, float]]
    pair: Pair

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.ReLU(), nn.Tanh()])
        self.by_name = nn.ModuleDict({"a b": nn.Sigmoid(), "ä": nn.Softplus()})
        self.shape, self.colour, self.pair = (1, 2.0), Colour.GREEN, Pair(3, X)
        self.hooked, self.inf = nn.ELU(), 1e9
        for module in (self.hooked, self):
            module.register_forward_pre_hook(before)
            module.register_forward_hook(after)

    def forward(self, x):
        return self.hooked(x)

    @torch.jit.export
    def interfaces(self, x, i: int, name: str):
        first: Layer = self.layers[i]
        second: Layer = self.by_name[name]
        return second.forward(first.forward(x))

    @torch.jit.export
    def objects(self, n: int):
        counter = Counter(n)
        with torch.no_grad(), counter as entered, torch.autograd.profiler.record_function("inner"):
            n += entered
        ordered = sorted([counter, Counter(Counter.start())])
        return n, [each.doubled for each in ordered]

    @torch.jit.export
    def forks(self, x, n: int):
        futures = [torch.jit.fork(scaled, x, i) for i in range(n)]
        futures.append(torch.jit.fork(self.hooked, x))
        later = torch.jit._awaitable(scaled, x)
        done = torch.jit._awaitable_nowait(x + 1)
        waited = torch.jit._awaitable_wait(later) + torch.jit._awaitable_wait(done)
        return [torch.jit.wait(future) for future in futures], waited

    @torch.jit.export
    def tuples(self, x, i: int):
        pair = Pair(i, x)
        mixed = (x, i, 2.5)
        return pair.values, self.pair.count, mixed[1:], mixed[-1], (i, i + 1)[i], self.shape

    @torch.jit.export
    def enums(self, i: int):
        colour = Colour.RED if i else Colour.GREEN
        return colour.name, colour.value, colour == self.colour

    @torch.jit.export
    def narrows(self, a: Any, u: Union[int, str, None]):
        kinds = [isinstance(a, (int, str)), isinstance(a, list), isinstance(a, tuple)]
        if isinstance(u, int):
            return kinds, u + 1
        return kinds, len(u) if u is not None else -1

    @torch.jit.export
    def literals(self, x):
        rows: list[list[float]] = x.tolist()
        numbers = [-0.0, 1e17, 1e-7, math.inf, -math.inf, math.nan]
        return (
            rows,
            numbers,
            self.inf,
            -9223372036854775807 - 1,
            1 - 2j,
            "q\"\\\n\t\x01'",
            ["é", "e"],
        )

    @torch.jit.export
    def defaults(
        self,
        colour: Colour = Colour.GREEN,
        pair: tuple[int, str] = (1, "é"),
        low: float = -math.inf,
        device: torch.device = torch.device("cpu"),  # noqa: B008
        z: complex = 1 + 2j,
        x: Tensor = X,
    ):
        return colour.value, pair, low, device, z, x + 1


@pytest.fixture(scope="module")
def everything():
    return saved(torch.jit.script(Everything()))


@pytest.mark.parametrize(
    ("method", "calls"),
    {
        "__call__": [(X,)],
        "forward": [(X,)],
        "interfaces": [(X, 0, "a b"), (X, 1, "ä")],
        "objects": [(-1,), (4,)],
        "forks": [(X, 0), (X, 3)],
        "tuples": [(X, 0), (X, 1)],
        "enums": [(0,), (1,)],
        "narrows": [(1, 2), ([1], "abc"), ((1, 2), None)],
        "literals": [(X,)],
    }.items(),
)
def test_a_saved_method_matches_pytorch(everything, method, calls):
    assert_file_matches(everything, *calls, method=method)


def test_defaults_are_kept(everything):
    *plain, x = load(everything).defaults()
    assert [*plain[:3], str(plain[3]), plain[4]] == ["grün", (1, "é"), -math.inf, "cpu", 1 + 2j]
    np.testing.assert_array_equal(x, X + 1)


class Table:
    def __init__(self, size: int):
        self.squares = [i * i for i in range(size)]

    def __getstate__(self):
        return len(self.squares)

    def __setstate__(self, size: int):
        self.squares = [i * i + 1 for i in range(size)]


class Restored(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.calls, self.table = X.clone(), torch.ones(1), Table(3)

    def forward(self, x):
        self.calls += 1
        return x * self.weight + self.calls + self.table.squares[-1]

    @torch.jit.export
    def __getstate__(self):
        return self.weight, self.table, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, Table, bool]):
        self.weight = state[0] * 2
        self.calls = torch.zeros(1)
        self.table, self.training = state[1], state[2]


@pytest.mark.parametrize("make", [Restored, lambda: nn.Sequential(Restored(), Restored())])
def test_setstate_is_run(make):
    assert_file_matches(saved(torch.jit.script(make())), (X,), (X,))


def test_a_field_that_setstate_leaves_unset_is_named():
    records = records_of(saved(torch.jit.script(Restored())))
    (path,) = (
        name for name in records if name.endswith(".py") and b"self.calls =" in records[name]
    )
    records[path] = records[path].replace(b"self.calls = torch.zeros", b"_ = torch.zeros")
    with pytest.raises(tvmlite.FormatError, match="no value for 'calls'"):
        load(zipped(records))


def test_a_loop_assigns_its_variables_in_parallel():
    body = """
        a, b = 0, 1
        for i in range(n):
          a, b = b, torch.add(a, b)
        return a
    """
    assert_file_matches(with_forward("n: int", "int", body), (0,), (10,))


def test_only_a_bare_empty_list_fits_every_list():
    body = """
        indices = annotate(List[Tensor], [])
        _0 = torch.append(indices, torch.tensor([1]))
        return (torch.index(x, indices), torch.zeros([]))
    """
    assert_file_matches(with_forward("x: Tensor", "Tuple[Tensor, Tensor]", body), (X,))


def test_a_branch_under_a_literal_is_not_compiled():
    body = """
        if False:
          y = undefined(x)
        else:
          y = torch.neg(x)
        return y
    """
    assert_file_matches(with_forward("x: Tensor", "Tensor", body), (X,))


def test_a_constant_can_be_looked_into():
    rest = """
        class Size(Enum):
          value = 3
        class Counter:
          count : int
          def twice(self: __torch__.Counter) -> int:
            return torch.mul(self.count, 2)
    """
    body = """
        size = __torch__.Size.value
        counts = [CONSTANTS.c0.count, (CONSTANTS.c0).twice(), (__torch__.Size.value).value]
        return (counts, (size).name, (__torch__.Size.value).name)
    """
    records = records_of(with_forward("x: int", "Tuple[List[int], str, str]", body, rest=rest))
    counter = b"c__torch__\nCounter\n)\x81}(" + text("count") + b"K\x07ub"
    records["constants.pkl"] = b"\x80\x02" + counter + b"\x85."
    assert_file_matches(zipped(records), (0,))


UNDECLARED = """
    class Outer:
      def area(self: __torch__.Outer) -> Tensor:
        return torch.mul(self.box.corners, self.sizes[0])
      def __init__(self: __torch__.Outer, x: Tensor) -> None:
        box = __torch__.Box.__new__(__torch__.Box)
        _0 = (box).__init__(x, )
        self.box = box
        self.sizes = [box.count]
        return None
    class Box:
      def __init__(self: __torch__.Box, corners: Tensor) -> None:
        self.corners = corners
        self.count = 1
        if torch.gt(torch.dim(corners), 1):
          self.count = torch.size(self.corners, 1)
        return None
"""


def with_undeclared_fields(classes):
    body = """
        box = __torch__.Outer.__new__(__torch__.Outer)
        _0 = (box).__init__(x, )
        return torch.add((box).area(), x)
    """
    return with_forward("x: Tensor", "Tensor", body, rest=classes, version=1)


def test_an_old_class_has_the_fields_that_it_assigns():
    assert_file_matches(with_undeclared_fields(UNDECLARED), (X,), (X[0],))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.count = 1", "pass", "no field 'count' to assign"),
        ("self.corners = corners", "self.corners = x", "expected a value"),
        ("self.count = 1", "self.count = self.later", "has no attribute 'later'"),
    ],
)
def test_an_old_class_that_is_malformed(old, new, message):
    with pytest.raises(tvmlite.FormatError, match=message):
        load(with_undeclared_fields(UNDECLARED.replace(old, new)))


def test_the_spellings_of_the_first_versions_are_read():
    body = """
        if torch.__is__(y, None):
          z = x
        else:
          z = torch.add(x, ops.prim.unchecked_unwrap_optional(y), alpha=1)
        return torch.select(ops.prim.shape(z), 0)
    """
    records = records_of(with_forward("x: Tensor, y: Optional[Tensor]", "int", body, version=1))
    records[CODE] = b"op_version_set = 1\nimport __torch__.other\n" + records[CODE]
    assert_file_matches(zipped(records), (X[0], None), (X[0], X))
