"""The layouts of .pt2 archives, and what is said of those that cannot be run."""

import json
import math
import random

import numpy as np
import pytest
import torch
from archive_files import load
from written_programs import (
    graph,
    node,
    program,
    records,
    scaling_program,
    scaling_records,
    tensor,
    tensors,
    torch_saved,
    zipped,
)

import tvmlite
from tvmlite import _core

X = np.float32([1, 10])
CONFIG = "data/weights/model_weights_config.json"
WEIGHTS = {"w": torch.nn.Parameter(torch.tensor([2.0, 3.0]))}


def layouts():
    old = {
        "serialized_exported_program.json": scaling_program(
            schema_version={"major": 7, "minor": 3}
        ),
        "serialized_state_dict.pt": torch_saved(WEIGHTS),
        "serialized_constants.pt": torch_saved({}),
        "version": "7.3",
    }
    pickled = records(scaling_program()) | {
        CONFIG: None,
        "data/weights/model.pt": torch_saved(WEIGHTS),
    }
    renamed = {
        name.replace("model_", "net_").replace("model.", "net."): content
        for name, content in scaling_records().items()
    }
    return {
        "2.5": zipped(old, root=""),
        "2.8": zipped(pickled),
        "today": zipped(scaling_records()),
        "one program of another name": zipped(renamed),
    }


@pytest.mark.parametrize("layout", layouts())
def test_every_layout_opens(layout):
    module = load(layouts()[layout])
    assert module(X).tolist() == [2, 30]
    assert module.w.tolist() == [2, 3]


def changed_weight(**changes):
    files = scaling_records()
    entry = files[CONFIG]["config"]["w"]
    for key, value in changes.items():
        (entry["tensor_meta"] if key in entry["tensor_meta"] else entry)[key] = value
    return files


def with_json(text):
    return scaling_records() | {"models/model.json": text}


def with_spec(kind, spec):
    document = scaling_program()
    document["graph_module"]["signature"][kind][0] = spec
    return with_json(document)


TEXT = json.dumps(scaling_program())
BAD_FILES = {
    "AOTInductor package": {"archive_format": "pt2", "data/aotinductor/model/a.so": "ELF"},
    "schema 9.1, which is newer": scaling_records(schema_version={"major": 9, "minor": 1}),
    "schema 5.1, which is older": scaling_records(schema_version={"major": 5, "minor": 1}),
    "version 1, which is newer": scaling_records() | {"archive_version": "1"},
    "holds no program": {"archive_format": "pt2"},
    "several programs.*models/a.json": {
        "archive_format": "pt2",
        "models/a.json": TEXT,
        "models/b.json": TEXT,
    },
    "JSON ends too early": with_json(TEXT[:-9]),
    "JSON is malformed at byte 1": with_json("{{" + TEXT),
    "repeats the key 'a'": with_json('{"a": 1, "a": 2}'),
    "nests more than 256 deep": with_json("[" * 100_000),
    "no schema version": with_json("[]"),
    "lacks the record data/weights/weight_0": scaling_records() | {"data/weights/weight_0": None},
    "lacks the tensor 'w'": scaling_records() | {CONFIG: None},
    "fake or meta weights": scaling_records() | {"data/weights/weight_0": b""},
    "does not fit its record": changed_weight(storage_offset={"as_int": 1}),
    "impossible shape": changed_weight(sizes=[{"as_int": -2}]),
    "uses 'z' before it defines": records(program(result="z")),
    "two inputs are named 'x'": records(program(weights=["x"]), {"x": [1]}),
    "unknown kind 'surprise'": with_spec("input_specs", {"surprise": {}}),
    "nowhere to go": with_spec("output_specs", {"buffer_mutation": {"buffer_name": "v"}}),
}
REFUSED_FILES = {
    "tensor subclass": changed_weight(use_pickle=True),
    "dtype that is not supported": changed_weight(dtype=29),
    "custom C\\+\\+ class": with_spec("input_specs", {"custom_obj": {}}),
    "training step": with_spec("output_specs", {"loss_output": {}}),
    "mine::magic": records(program([node("mine.magic.default", "y", x=tensor("x"))], "y")),
    "aten::relu": records(
        program([node("aten.relu.default", "y", self=tensor("x"), new=tensor("x"))], "y")
    ),
    "tl.write_back": records(
        program([node("tl.write_back.default", "y", tensor("x"), tensor("x"))], "y")
    ),
    "such as float8": records(
        program([node("aten.to.dtype", "y", tensor("x"), {"as_scalar_type": 29})], "y")
    ),
    "longer than 400 bytes": records(program(result="x" * 401, shapes={"x" * 401: [2]})),
    "before to_executorch": records(program([node("executorch.exir.memory.alloc", "y")], "y")),
    "before to_backend": records(
        program([node("higher_order.executorch_call_delegate", "y")], "y")
    ),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_named(message):
    with pytest.raises(tvmlite.FormatError, match=message):
        load(zipped(BAD_FILES[message]))


@pytest.mark.parametrize("message", REFUSED_FILES)
def test_what_cannot_run_is_refused(message):
    with pytest.raises(tvmlite.UnsupportedError, match=message):
        load(zipped(REFUSED_FILES[message]))


def test_an_executorch_file_is_named():
    with pytest.raises(tvmlite.FormatError, match=r"ExecuTorch program \(.pte\)"):
        load(b"\x1c\0\0\0ET12" + bytes(64))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"as_float": -Infinity}', -math.inf),
        ('{"as_float": "Infinity"}', math.inf),
        ('{"as_float": 1e-07}', 1e-7),
        ('{"as_float": 3}', 3.0),
        ('{"as_int": -9223372036854775808}', -(2**63)),
        ('{"as_int": 9223372036854775807}', 2**63 - 1),
        ('{"as_none": []}', None),
        (r'{"as_string": "\u00e9\ud83d\ude00\n\"\\é"}', 'é😀\n"\\é'),
    ],
)
def test_literals_are_read_exactly(text, value):
    document = program()
    document["graph_module"]["graph"]["outputs"] = ["HERE"]
    result = load(zipped(records(json.dumps(document).replace('"HERE"', text))))(X)
    assert (type(result), result) == (type(value), value)


def test_loops_nested_in_tests_cannot_multiply_the_work():
    def loop(test):
        body = {"as_graph": {"graph": graph(["x"], [], ["x"])}}
        inner = node(
            "higher_order.while_loop",
            "y",
            {"as_graph": {"graph": test}},
            body,
            tensors("x"),
            tensors(),
        )
        return graph(["x"], [inner], ["y"])

    nested = graph(["x"], [], ["x"])
    for _ in range(30):
        nested = loop(nested)
    with pytest.raises(tvmlite.UnsupportedError, match="nest more than 3 deep"):
        load(zipped(records(program(nested["nodes"], "y"))))


def test_a_scan_of_no_rows_gives_the_initial_values_and_empty_results():
    body = graph(
        ["h", "r"], [node("aten.outer.default", "o", tensor("h"), tensor("r"))], ["r", "o"]
    )
    inputs = [{"as_graph": {"graph": body}}, tensors("h"), tensors("x"), tensors()]
    scan = node("higher_order.scan", tensors("last", "stacked"), *inputs)
    for result, want in (("last", np.float32([1, 2, 3])), ("stacked", np.empty((0, 3, 3), "f"))):
        module = load(zipped(records(program([scan], result, {"h": [3], "x": [0, 3]}))))
        got = module(np.float32([1, 2, 3]), np.empty((0, 3), "f"))
        np.testing.assert_array_equal(got, want, strict=True)


def places_in(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places_in(value[key])


def test_any_part_of_the_json_may_be_wrong():
    files = scaling_records(guards_code=["L['x'].size()[0] > 1"])
    before = _core.live_allocation_count()
    for holder, key in list(places_in(files)):
        original = holder[key]
        for wrong in random.Random(str(key)).sample(
            [None, -1, 2**62, "", "x", [], [[]], {}, 0.5], 4
        ):
            holder[key] = wrong
            try:
                load(zipped(files))(X)
            except (tvmlite.Error, TypeError):
                pass
        holder[key] = original
    assert _core.live_allocation_count() == before
