"""Arguments and results that are not tensors, and how a call finds its method."""

import enum
import pickle
import warnings
from typing import Any, Dict, List, NamedTuple, Optional, Tuple, Union

import numpy as np
import pytest
import torch
from torch.jit.annotations import BroadcastingList2, BroadcastingList3

import tvmlite


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Pair(NamedTuple):
    left: int
    right: str


@torch.jit.script
class Box:
    def __init__(self, size: float):
        self.size = size


def echo(annotation):
    """A function that returns its argument, in PyTorch and in tvmlite."""
    source = f"def echo(value: {annotation}):\n    return value\n"
    function = torch.jit.CompilationUnit(source).echo
    return function, tvmlite.compile(function)


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        ("int", [3, -(2**63), True, np.int32(4), torch.float64, torch.channels_last, 2**63, 1.5]),
        ("float", [1.5, 2, True, np.float32(0.5), "1", None]),
        ("bool", [True, 0, np.True_, "yes"]),
        ("complex", [1j, 2.0, "1j"]),
        ("number", [1, 1.5, 1j, "1"]),
        ("str", ["", "naïve\0", b"bytes", 1]),
        ("Device", ["cpu", torch.device("cpu"), 1.5]),
        ("Optional[float]", [None, 1, "1"]),
        ("Union[float, int, str]", [1, 1.0, "1", None, [1]]),
        ("Union[List[int], List[str]]", [[1], ["1"], [1.5]]),
        ("List[float]", [[], [1, 2.5], (1.0,), [None], "12", 3]),
        ("Tuple[int, str]", [(1, "a"), [1, "a"], (1,), ("a", 1)]),
        ("Dict[str, List[int]]", [{}, {"b": [1], "a": []}, {1: [1]}]),
        ("Any", [None, True, 1, 1.5, "a", (1, [2.5]), {"a": 1}, object()]),
    ],
)
def test_values_convert_as_in_pytorch(annotation, values):
    theirs, ours = echo(annotation)
    for value in values:
        try:
            expected = theirs(value)
        except (RuntimeError, TypeError):
            with pytest.raises(TypeError, match="argument 'value' must be"):
                ours(value)
        else:
            assert repr(ours(value)) == repr(expected)


def test_keywords_and_defaults():
    def affine(x, scale: float = 2.0, shift: Optional[int] = None):
        return x * scale + (0 if shift is None else shift)

    module, x = tvmlite.compile(affine), np.ones(1)
    assert module(x) == 2 and module(x, 3) == 3 and module(shift=1, x=x) == 3
    for args, kwargs, message in [
        ((), {}, "missing the argument 'x'"),
        ((x, 1.0, 1, 1), {}, "at most 3 positional arguments, but got 4"),
        ((x,), {"x": x}, "multiple values for argument 'x'"),
        ((x,), {"size": 1}, "unexpected keyword argument 'size'"),
        (([1.0],), {}, r"argument 'x' must be Tensor, not list \[1.0\]"),
    ]:
        with pytest.raises(TypeError, match=message):
            module(*args, **kwargs)


def test_keyword_only_arguments():
    def subtract(a: int, *, b: int):
        return a - b

    module = tvmlite.compile(subtract)
    assert module(3, b=1) == 2
    with pytest.raises(TypeError, match="at most 1 positional argument,"):
        module(3, 1)


def test_many_arguments():
    names = [f"a{i}" for i in range(40)]
    source = f"def total({', '.join(names)}):\n    return {' + '.join(names)}\n"
    module = tvmlite.compile(torch.jit.CompilationUnit(source).total)
    assert module(*(np.array(i) for i in range(40))) == sum(range(40))


def test_containers_go_by_value_and_their_tensors_by_reference():
    def change(items: List[torch.Tensor], table: Dict[str, torch.Tensor]):
        items.pop().add_(1)
        table.clear()

    items, table = [np.zeros(1)], {"a": np.zeros(1)}
    tvmlite.compile(change)(items, table)
    assert items == [1] and list(table) == ["a"]


class Mood(enum.Enum):
    CALM = "calm"


class Level(enum.IntEnum):
    HIGH = 3


@pytest.mark.parametrize(
    "value", [Colour.GREEN, Mood.CALM, Level.HIGH, [Mood.CALM], (1, Colour.RED)]
)
def test_an_enum_may_be_passed_for_any(value):
    def inspect(value: Any):
        return value, isinstance(value, int), str(value)

    scripted = torch.jit.script(inspect)
    assert tvmlite.compile(scripted)(value) == scripted(value)


def test_an_enum_passed_for_any_is_the_scripts_own():
    def is_red(value: Any):
        return value == Colour.RED if isinstance(value, Colour) else None

    module = tvmlite.compile(is_red)
    assert [module(value) for value in (*Colour, Mood.CALM, 1)] == [True, False, None, None]


def test_one_number_may_be_passed_for_a_broadcasting_list():
    def sizes(a: BroadcastingList2[int], b: BroadcastingList3[float]):
        return a, b

    scripted = torch.jit.script(sizes)
    for module in (
        tvmlite.compile(scripted),
        pickle.loads(pickle.dumps(tvmlite.compile(scripted))),
    ):
        for a, b in ((4, 0.5), ([1, 2], (1.0, 2.0, 3.0))):
            assert module(a, b=b) == scripted(a, b=b)
        with pytest.raises(TypeError, match="'a' must be List"):
            module(0.5, 0.5)


def test_named_tuples_enums_and_objects():
    def step(pairs: List[Pair], colour: Colour, box: Box) -> Tuple[List[Pair], Colour, Box]:
        other = Colour.GREEN if colour == Colour.RED else Colour.RED
        return [Pair(pairs[0].left + 1, "b")], other, Box(box.size + 1)

    module = tvmlite.compile(step)
    box = Box(4)
    box.foreign = object()
    pairs, colour, box = module([Pair(1, "a")], Colour.RED, box)
    assert (pairs[0].left, pairs[0].right) == (2, "b")
    assert colour is Colour.GREEN and isinstance(box, Box) and box.size == 5
    with pytest.raises(TypeError, match="'colour' must be Colour"):
        module(pairs, 1, box)
    with pytest.raises(TypeError, match="'box' must be Box"):
        module(pairs, colour, pairs[0])


def test_a_numpy_scalar_fits_either_side_of_a_union():
    def is_tensor(a: Union[int, torch.Tensor], b: Union[str, torch.Tensor]):
        return isinstance(a, torch.Tensor), isinstance(b, torch.Tensor)

    assert tvmlite.compile(is_tensor)(np.int64(1), np.int64(1)) == (False, True)


def test_a_list_that_holds_itself_is_refused():
    def take(value: Any):
        return 1

    endless = []
    endless.append(endless)
    with pytest.raises(TypeError, match="nested too deeply"):
        tvmlite.compile(take)(endless)


def test_printing_and_warning_go_through_python(capsys):
    def talk(n: int):
        print("n is", n)
        warnings.warn("careful")  # noqa: B028

    module = tvmlite.compile(talk)
    with pytest.warns(UserWarning, match="careful") as caught:
        module(3)
    assert capsys.readouterr().out == "n is 3\n" and caught[0].filename == __file__


class Exported(torch.nn.Module):
    def forward(self, x):
        return x + 1

    @torch.jit.export
    def save(self, n: int):
        return n + 1

    @torch.jit.export
    def rare(self, x):
        return x.to_sparse()


def test_exported_methods():
    module = tvmlite.compile(Exported())
    assert module.forward(np.zeros(1)) == 1 and module.methods["save"](1) == 2
    assert sorted(module.methods) == ["forward", "rare", "save"]
    assert module.save.__func__ is tvmlite.Module.save
    with pytest.raises(AttributeError):
        module.absent()
    with pytest.raises(tvmlite.UnsupportedError) as caught:
        module.rare(np.zeros(1))
    assert caught.value.operators == ["aten::to_sparse"]


def test_chosen_methods_must_compile():
    with pytest.raises(tvmlite.UnsupportedError, match="to_sparse"):
        tvmlite.compile(Exported(), methods=["rare"])
    with pytest.raises(TypeError, match="no forward method"):
        tvmlite.compile(Exported(), methods=["save"])(1)


def test_a_modules_own_members_are_fixed():
    members = {name for name in dir(tvmlite.compile(Exported())) if not name.startswith("_")}
    allowed = {"attributes", "copy", "explain", "graph", "ir", "methods", "op_counts", "profile"}
    assert members - allowed == {"forward", "rare", "save", "training"}


def test_calling_runs_hooks_and_forward_does_not():
    def double(module, args: Tuple[torch.Tensor], result):
        return result * 2

    model = Exported()
    model.register_forward_hook(double)
    module = tvmlite.compile(model)
    assert module(np.ones(1)) == 4 and module.forward(np.ones(1)) == 2


def test_overloads_are_chosen_by_their_arguments():
    lstm = torch.nn.LSTM(2, 3).eval()
    module, x = tvmlite.compile(lstm), torch.randn(4, 2, 2)
    packed = torch.nn.utils.rnn.pack_padded_sequence(x, [4, 2])
    torch.testing.assert_close(module(x)[0], lstm(x)[0])
    torch.testing.assert_close(module(packed)[0].data, lstm(packed)[0].data)


def test_half_a_character_cannot_be_returned():
    def initials(words: List[str]):
        return {word: [word[0]] for word in words}

    module = tvmlite.compile(initials)
    assert module(["caf\xe9"]) == {"caf\xe9": ["c"]}
    with pytest.raises(UnicodeDecodeError):
        torch.jit.script(initials)(["\xe9clair"])
    with pytest.raises(tvmlite.ExecutionError, match="not UTF-8"):
        module(["\xe9clair"])


def test_options_are_checked():
    with pytest.raises(ValueError, match="no pass is named 'absent'"):
        tvmlite.compile(Exported(), disable=["absent"])
    module = tvmlite.compile(Exported(), disable=tvmlite.passes())
    assert module.op_counts() == {"aten::add": 1}
    assert all("add" in module.ir(stage=stage) for stage in ("converted", "optimized", "bytecode"))
    with pytest.raises(ValueError, match="stage must be"):
        module.ir(stage="absent")
    with pytest.raises(ValueError, match="no method 'absent'"):
        module.op_counts("absent")
    with pytest.raises(ValueError, match="from 1 to"):
        tvmlite.set_num_threads(0)


def test_the_build_describes_itself(capsys):
    tvmlite.show_config()
    assert "instruction set" in capsys.readouterr().out
    assert "aten::add" in tvmlite.supported_ops()
