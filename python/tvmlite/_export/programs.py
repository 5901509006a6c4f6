"""The transcript of a program: its JSON, the config of its tensors, and their storages."""

from __future__ import annotations

import collections
import ctypes
import enum
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from tvmlite._errors import UnsupportedError
from tvmlite._export.graphs import GraphWriter, Json, tensor_meta
from tvmlite._export.objects import registered_name, remembered_context

Transcript = tuple[object, ...]
"""Its buffers are the model's own memory, which the converter copies."""

_STATE = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def bytes_of(storage: Any) -> Any:
    """Not by way of NumPy, which would keep PyTorch from ever resizing the storage."""
    view: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    view.owner = storage
    return view


def _plain_tensor(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor):
        raise UnsupportedError(f"{name} has no data: export the model with its real weights")
    is_special = tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested
    if torch.utils._python_dispatch.is_traceable_wrapper_subclass(tensor) and not is_special:
        raise UnsupportedError(
            f"{name} is a tensor subclass: call run_decompositions() on the program, which "
            "replaces it with plain tensors"
        )
    if is_special or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        raise UnsupportedError(
            f"{name} is sparse, quantized, nested or a derivative of torch.func, which only "
            "PyTorch can run: export the model with plain tensors"
        )
    return tensor.detach().cpu().resolve_conj().resolve_neg()


def _weights(tensors: Mapping[str, torch.Tensor]) -> Transcript:
    config, numbers, storages = {}, dict[tuple[int, int], int](), list[Any]()
    for name, original in tensors.items():
        tensor = _plain_tensor(name, original)
        storage = tensor.untyped_storage()
        number = numbers.setdefault((storage.data_ptr(), storage.nbytes()), len(storages))
        if number == len(storages):
            storages.append(bytes_of(storage))
        meta = tensor_meta(tensor) | {
            "strides": [{"as_int": stride} for stride in tensor.stride()],
            "storage_offset": {"as_int": tensor.storage_offset()},
        }
        config[name] = {"path_name": str(number), "tensor_meta": meta}
    return json.dumps({"config": config}), *storages


def _structure(spec: Any, named_tuples: Json) -> Json:
    """As `treespec_dumps`, which fails on a class that was registered without a name."""
    # Up to PyTorch 2.9 there is only the attribute, which later releases warn of.
    specs = spec.children() if hasattr(spec, "children") else spec.children_specs
    children = [_structure(child, named_tuples) for child in specs]
    if spec.is_leaf():
        return {"children_spec": []}
    if spec.type is collections.namedtuple:
        name = f"{spec.context.__module__}.{spec.context.__qualname__}"
        named_tuples[name] = {"field_names": spec.context._fields}
        return {"type": "collections.namedtuple", "context": name, "children_spec": children}
    context = remembered_context(spec.type, spec.context)
    return {"type": registered_name(spec.type), "context": context, "children_spec": children}


def _transcript(
    writer: GraphWriter,
    graph: Json,
    inputs: list[Json],
    outputs: list[Json],
    tensors: Mapping[str, torch.Tensor],
    structures: Iterable[Any],
    argument_names: list[str] | None = None,
    **members: object,
) -> Transcript:
    named_tuples: Json = {}
    in_spec, out_spec = (json.dumps([1, _structure(spec, named_tuples)]) for spec in structures)
    call = {"in_spec": in_spec, "out_spec": out_spec, "forward_arg_names": argument_names}
    inputs = inputs + [_state_spec(name) for name in writer.attributes]
    module = {
        "graph": graph,
        "signature": {"input_specs": inputs, "output_specs": outputs},
        "module_call_graph": [{"signature": call}],
        "treespec_namedtuple_fields": named_tuples,
    }
    program = {"graph_module": module, "torch_version": torch.__version__, **members}
    return json.dumps(program), *_weights({**tensors, **writer.attributes})


def _state_spec(name: str | None) -> Json:
    return {"buffer": {"buffer_name": name}}


def _output_spec(spec: Any) -> Json:
    kind = spec.kind.name.lower()
    return {kind: {f"{kind.removesuffix('_mutation')}_name": spec.target}}


def _bound(bound: Any) -> int | None:
    return int(bound) if isinstance(bound, sympy.Integer) else None


def transcribe_program(program: ExportedProgram) -> Transcript:
    specs = program.graph_signature.input_specs
    state: dict[Any, Any] = {**program.constants, **program.state_dict}
    constants: dict[str, object] = {}
    for argument in (spec.arg for spec in specs):
        if isinstance(argument, ConstantArgument):
            constants[argument.name] = argument.value
        elif isinstance(member := getattr(argument, "fake_val", None), enum.Enum):
            constants[argument.name] = member
    call = program.module_call_graph[0].signature
    assert call is not None
    writer = GraphWriter(program.graph_module, constants)
    return _transcript(
        writer,
        writer.write(),
        [_state_spec(s.target) if s.kind in _STATE else {s.kind.name.lower(): {}} for s in specs],
        [_output_spec(spec) for spec in program.graph_signature.output_specs],
        {str(spec.target): state[spec.target] for spec in specs if spec.kind in _STATE},
        (call.in_spec, call.out_spec),
        call.forward_arg_names,
        guards_code=getattr(program, "_guards_code", []),  # which PyTorch 2.6 lacks
        range_constraints={
            str(size): {"min_val": _bound(bounds.lower), "max_val": _bound(bounds.upper)}
            for size, bounds in program.range_constraints.items()
        },
    )


def transcribe_graph(
    module: GraphModule, inputs: Sequence[Any], weights: Collection[int], unused: torch.Tensor
) -> Transcript:
    """The `inputs` at the positions in `weights` are kept, and the rest stay arguments.

    The arguments start with one more, `unused`: results are torch tensors only if an argument is.
    """
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    tokens = [name for name, value in zip(names, inputs, strict=False) if value is None]
    writer = GraphWriter(module, dict.fromkeys(tokens))
    graph = writer.write()
    graph["inputs"].insert(0, {"as_tensor": {"name": "#unused"}})
    graph["tensor_values"]["#unused"] = tensor_meta(unused)
    arguments = ["unused", *(name for i, name in enumerate(names) if i not in weights)]
    given: Json = {"user_input": {}}
    return _transcript(
        writer,
        graph,
        [given, *(_state_spec(name) if i in weights else given for i, name in enumerate(names))],
        [{"user_output": {}} for _ in graph["outputs"]],
        {names[i]: inputs[i] for i in weights},
        map(pytree.tree_structure, ((tuple(arguments), {}), (0,) * len(graph["outputs"]))),
        arguments,
    )
