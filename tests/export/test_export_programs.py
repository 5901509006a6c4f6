"""A few real programs that have many features each. The catalogue has one for every feature."""

import copy
import dataclasses
import enum
import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np
import pytest
import torch
from archive_files import load
from comparison import compare
from exporting import assert_program_matches, assert_runs_alike, export, module_of, saved
from torch import nn, randn
from torch._higher_order_ops import scan, while_loop
from torch.utils import _pytree as pytree

import tvmlite
from tvmlite._cli import main


@dataclasses.dataclass
class Answer:
    scores: Any
    length: Any
    extra: Any = None


torch.export.register_dataclass(Answer, serialized_type_name="tests.Answer")


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 4))
        self.cache = nn.Buffer(torch.zeros(16, 4))
        self.position = nn.Buffer(torch.tensor(0), persistent=False)

    def forward(self, batch, *, scale):
        x = self.layers(batch["ids"]) * batch["gains"][0]
        self.cache.index_copy_(0, self.position + torch.arange(x.size(0)), x)
        self.position.add_(x.size(0))
        with torch.autocast("cpu"):
            exact = x.round() @ torch.eye(4)
        return Answer((x @ self.cache.T * scale).softmax(-1) + exact[:, :1] / x.size(0), x.size(0))


def call(length):
    return {"batch": {"ids": torch.randint(9, (length,)), "gains": [randn(4)]}, "scale": 0.5}


@pytest.fixture(scope="module")
def program():
    torch.manual_seed(0)
    return export(Decoder().eval(), [call(2), call(3)])


@pytest.fixture(scope="module")
def path(program, tmp_path_factory):
    file = tmp_path_factory.mktemp("exported") / "decoder.pt2"
    file.write_bytes(saved(program))
    return file


def test_a_program_matches_live_and_from_its_file(program):
    module = assert_program_matches(program, [call(3), call(2)], refused=[call(2) | {"scale": 2.0}])
    assert set(module.attributes) == {"cache", "position"}
    compare(module.layers[1].weight, program.state_dict["layers.1.weight"])


def test_a_pickle_keeps_the_state_the_structures_and_the_checks(program):
    ours, theirs = tvmlite.compile(program), copy.deepcopy(program.module())
    assert_runs_alike(ours, theirs, [call(3)])
    again = pickle.loads(pickle.dumps(ours))
    assert_runs_alike(again, theirs, [call(2)], refused=[call(2) | {"scale": 2.0}])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gains": None}, "'batch\\['gains'\\]' must be a list or a tuple, not None"),
        ({"gains": []}, "must have 1 items, as at export, not 0"),
        ({"ids": 3}, "'batch\\['ids'\\]' must be a tensor, not int"),
        ({"more": 3}, "must have 2 keys, as at export, not 3"),
    ],
)
def test_another_structure_is_a_type_error(path, change, message):
    with pytest.raises(TypeError, match=message):
        tvmlite.load(path)(batch=call(2)["batch"] | change, scale=0.5)


def test_an_error_has_the_line_and_the_submodule(program, path):
    arguments = call(2)
    arguments["batch"]["ids"][0] = 9
    for module in (tvmlite.compile(program), tvmlite.load(path)):
        with pytest.raises(tvmlite.ExecutionError, match=r"line \d+, in layers.0: x = self.layers"):
            module(**arguments)


def test_a_result_is_read_by_name_without_pytorch(path):
    script = """
import sys, pickle, numpy as np, tvmlite
batch = {"ids": np.arange(3), "gains": [np.ones(4, "f")]}
result = tvmlite.load(sys.argv[1])(batch=batch, scale=0.5)
result = pickle.loads(pickle.dumps(result))
assert result.scores.shape == (3, 16) and result["length"] == result[1] == 3
assert result.extra is None
assert "torch" not in sys.modules and not hasattr(result, "other")
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, path], check=True, env=environment)


def test_the_testing_helper_takes_a_program_or_its_file(program, path):
    for model in (program, path):
        tvmlite.testing.assert_matches(model, kwargs=call(3))


class Mode(enum.Enum):
    PLAIN = 1
    DOUBLE = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    shift: int


@dataclasses.dataclass
class Scaled:
    values: Any
    scale: Any


pytree.register_constant(Settings)
pytree.register_pytree_node(
    Scaled,
    lambda scaled: ([scaled.values], scaled.scale),
    lambda children, scale: Scaled(children[0], scale),
    flatten_with_keys_fn=lambda scaled: (
        [(pytree.GetAttrKey("values"), scaled.values)],
        scaled.scale,
    ),
)


def test_what_a_container_holds_beside_tensors_is_checked_and_given_back():
    def forward(m, x, settings, mode):
        return Scaled(x.values * x.scale * mode.value + settings.shift, (1, 2)), Settings(7)

    given = (Scaled(randn(2), 3), Settings(1), Mode.DOUBLE)
    refused = [(Scaled(randn(2), 4), *given[1:]), (given[0], Settings(2), given[2])]
    program = torch.export.export(module_of(forward), given)
    module, (want, _) = tvmlite.compile(program), forward(None, *given)
    got, settings = module(*copy.deepcopy(given))
    compare(got.values, want.values)
    assert (got.scale, settings) == ((1, 2), Settings(7))
    for arguments in refused:
        with pytest.raises(TypeError, match="differs from the one at export"):
            module(*arguments)
    with pytest.raises(tvmlite.ExecutionError, match=r"mode must be 'DOUBLE'.* not 'PLAIN'"):
        module(*given[:2], Mode.PLAIN)


@dataclasses.dataclass
class Cache:
    """Its context is as that of the DynamicCache of transformers."""

    keys: Any
    windows: Any


pytree.register_pytree_node(
    Cache,
    lambda cache: ([cache.keys], [["keys"], cache.windows]),
    lambda children, context: Cache(children[0], context[1]),
    serialized_type_name="tests.Cache",
    flatten_with_keys_fn=lambda c: ([(pytree.GetAttrKey("keys"), c.keys)], [["keys"], c.windows]),
)


def test_a_container_that_a_file_returns_can_be_passed_back():
    step = module_of(lambda m, cache: Cache(cache.keys + 1, cache.windows))
    program = torch.export.export(step, (cache := Cache(torch.zeros(1), [None, 4]),))
    program.example_inputs = None
    module = load(saved(program))
    assert module(module(cache)) == Cache(torch.full((1,), 2.0), [None, 4])


def test_control_flow_by_the_command_line(tmp_path):
    def forward(m, x):
        x = torch.cond(x.size(0) > 2, lambda: x + 1, lambda: x - 1)
        (total,) = while_loop(lambda a: a.abs().sum() < 99, lambda a: (a * 2,), (x[0].clone(),))
        return scan(lambda carried, row: (carried + row, carried * row), total, x)[1]

    module, x = module_of(forward), randn(3, 2)
    program = export(module, [(x,), (randn(2, 2),)])
    assert_program_matches(program, [(x,), (x[1:],)], through_file=False)
    model, compiled, given, made = (
        tmp_path / name for name in ("a.pt2", "a.tvml", "x.npy", "y.npy")
    )
    model.write_bytes(saved(program))
    np.save(given, x.numpy())
    assert main(["compile", str(model)]) == 0
    assert main(["run", str(compiled), str(given), "-o", str(made)]) == 0
    compare(np.load(made), program.module()(x))


def test_a_module_that_cannot_be_scripted_is_told_how_to_export():
    with pytest.raises(tvmlite.UnsupportedError, match=r"program = torch\.export\.export\("):
        tvmlite.compile(module_of(lambda m, *xs: xs))
