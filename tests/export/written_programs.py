"""Writes small .pt2 archives directly, which takes microseconds where exporting takes a second."""

import io
import json

import archive_files
import numpy as np
import torch

FLOAT32 = 7
LEAF = {"type": None, "context": None, "children_spec": []}


def tensor(name):
    return {"as_tensor": {"name": name}}


def tensors(*names):
    return {"as_tensors": [{"name": name} for name in names]}


def symbol(name):
    return f"Symbol('{name}', positive=True, integer=True)"


def meta(sizes, dtype=FLOAT32):
    """A size is an int, or an expression in SymPy's long form."""
    return {
        "dtype": dtype,
        "sizes": [
            {"as_int": n} if isinstance(n, int) else {"as_expr": {"expr_str": n}} for n in sizes
        ],
    }


def node(target, result, /, *positional, **named):
    inputs = [*(("", argument) for argument in positional), *named.items()]
    return {
        "target": target if target.startswith(("_", "executorch")) else f"torch.ops.{target}",
        "inputs": [{"name": name, "arg": argument} for name, argument in inputs],
        "outputs": [tensor(result) if isinstance(result, str) else result],
        "metadata": {},
    }


def graph(inputs, nodes, outputs):
    return {"inputs": [*map(tensor, inputs)], "nodes": nodes, "outputs": [*map(tensor, outputs)]}


def container(kind, children, context=None):
    return {"type": kind, "context": json.dumps(context), "children_spec": children}


def program(nodes=(), result="x", shapes=None, weights=(), **members):
    """Its arguments are the float32 tensors in `shapes`, and it returns one tensor."""
    shapes = shapes or {"x": [symbol("s0")]}
    arguments = container("builtins.tuple", [LEAF] * len(shapes))
    in_spec = container("builtins.tuple", [arguments, container("builtins.dict", [], [])])
    call = {
        "in_spec": json.dumps([1, in_spec]),
        "out_spec": json.dumps([1, LEAF]),
        "forward_arg_names": list(shapes),
    }
    inputs = [{"parameter": {"parameter_name": name}} for name in weights]
    module = {
        "graph": graph([*weights, *shapes], list(nodes), [result])
        | {"tensor_values": {name: meta(sizes) for name, sizes in shapes.items()}},
        "signature": {
            "input_specs": inputs + [{"user_input": {}} for _ in shapes],
            "output_specs": [{"user_output": {}}],
        },
        "module_call_graph": [{"fqn": "", "signature": call}],
    }
    return {"graph_module": module, "schema_version": {"major": 8, "minor": 20}, **members}


def zipped(records, root="model/"):
    """A record is bytes, a string, or what JSON can hold; None leaves it out."""
    texts = {
        name: content if isinstance(content, (bytes, str)) else json.dumps(content)
        for name, content in records.items()
        if content is not None
    }
    return archive_files.zipped(texts, root)


def records(document, weights=None):
    """In today's layout. The weights are float32 vectors."""
    files = {"archive_format": "pt2", "archive_version": "0", "models/model.json": document}
    config = {}
    for number, (name, values) in enumerate((weights or {}).items()):
        layout = {"strides": [{"as_int": 1}], "storage_offset": {"as_int": 0}, "layout": 7}
        config[name] = {
            "path_name": f"weight_{number}",
            "tensor_meta": meta([len(values)]) | layout,
        }
        files[f"data/weights/weight_{number}"] = np.float32(values).tobytes()
    return files | {"data/weights/model_weights_config.json": {"config": config}}


def torch_saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


def scaling_program(**members):
    """x * w"""
    product = node("aten.mul.Tensor", "y", self=tensor("x"), other=tensor("w"))
    return program([product], "y", weights=["w"], **members)


def scaling_records(**members):
    return records(scaling_program(**members), {"w": [2, 3]})
