"""An FX graph of ATen operators, in the JSON that a .pt2 holds for it.

PyTorch's own serializer refuses graphs that it can run: those with `math.ceil` of a size, a loop
that carries an int, a string among the results, or ExecuTorch's operators.
"""

from __future__ import annotations

import operator
import re
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import GraphModule, Node

Json = dict[str, Any]


def _numbered(names: str, first: int = 1) -> dict[object, int]:
    return {getattr(torch, name): number for number, name in enumerate(names.split(), first)}


_DTYPES = (
    _numbered("uint8 int8 int16 int32 int64 float16 float32 float64")
    | _numbered("complex32 complex64 complex128 bool bfloat16", 9)
    | _numbered("uint16", 28)
    | _numbered("uint32 uint64", 34)
)
_LAYOUTS = _numbered("sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn strided")
_FORMATS = _numbered("contiguous_format channels_last channels_last_3d preserve_format")
_OPTIONS = {
    torch.dtype: ("as_scalar_type", _DTYPES),
    torch.layout: ("as_layout", _LAYOUTS),
    torch.memory_format: ("as_memory_format", _FORMATS),
}
_LITERALS = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}
_NUMBERS = {
    "as_sym_bool": (bool, torch.SymBool),
    "as_sym_int": (int, torch.SymInt),
    "as_sym_float": (float, torch.SymFloat),
}
_ROOT_IN_DYNAMO = re.compile(r"^L\['\w+'\]\.?")
_UNKNOWN = object()


def _size(size: Any) -> Json:
    expression = size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)
    if expression.is_number:
        return {"as_int": int(expression)}
    return {"as_expr": {"expr_str": sympy.srepr(expression)}}


def tensor_meta(tensor: torch.Tensor) -> Json:
    return {"dtype": _DTYPES.get(tensor.dtype, 0), "sizes": [_size(size) for size in tensor.shape]}


def _target(target: Any) -> str:
    if isinstance(target, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{target.__name__}"
    if isinstance(target, torch._ops.OpOverloadPacket):
        return f"torch.ops.{target._qualified_op_name.replace('::', '.')}.default"
    if schema := getattr(target, "_schema", None):
        return f"torch.ops.{schema.name.replace('::', '.')}.{schema.overload_name or 'default'}"
    return f"{target.__module__}.{getattr(target, '__name__', type(target).__name__)}"


def _variable(name: str, value: object) -> Json:
    """A result that holds several is named item by item, since `getitem` is no node here."""
    if value is None:
        return {"as_none": True}
    if isinstance(value, (list, tuple)):
        return {"as_tensors": [{"name": f"{name}.{i}"} for i in range(len(value))]}
    tag = next((tag for tag, classes in _NUMBERS.items() if isinstance(value, classes)), None)
    return {tag: {"as_name": name}} if tag else {"as_tensor": {"name": name}}


def _name(node: Any) -> str:
    if node.target is not operator.getitem:
        return str(node.name)
    whole, index = node.args
    return f"{_name(whole)}.{index + len(whole.meta['val']) if index < 0 else index}"


def _metadata(node: Node) -> Json:
    modules = node.meta.get("nn_module_stack", {}).values()
    return {
        "stack_trace": node.meta.get("stack_trace"),
        "nn_module_stack": ";".join(
            f",{_ROOT_IN_DYNAMO.sub('', path)},{getattr(cls, '__name__', cls)}"
            for path, cls in modules
        ),
    }


class GraphWriter:
    """`constants` has the value of each placeholder that was fixed at export."""

    def __init__(self, module: GraphModule, constants: dict[str, object] | None = None) -> None:
        self._module = module
        self._constants = constants or {}
        self._tensors: Json = {}
        self._sizes: Json = {}
        self.attributes: dict[str, torch.Tensor] = {}
        """The tensors that the graph reads from its module. They become its last inputs."""

    def write(self) -> Json:
        inputs, nodes, results = [], [], []
        for node in self._module.graph.nodes:
            if node.op == "placeholder":
                inputs.append(self._input(node))
            elif node.op == "output":
                (result,) = node.args
                results = list(result) if isinstance(result, (list, tuple)) else [result]
            elif node.op != "get_attr" and node.target is not operator.getitem:
                nodes.append(self._node(node))
        return {
            "outputs": [self._argument(result) for result in results],
            "inputs": inputs + [{"as_tensor": {"name": name}} for name in self.attributes],
            "nodes": nodes,
            "tensor_values": self._tensors,
            "sym_int_values": self._sizes,
        }

    def _input(self, node: Node) -> Json:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor):
            self._tensors[node.name] = tensor_meta(value)
        elif isinstance(value, torch.SymInt):
            self._sizes[node.name] = _size(value)
        return self._argument(node)

    def _output(self, name: str, value: object) -> Json:
        if isinstance(value, torch.Tensor):
            self._tensors[name] = {"dtype": _DTYPES.get(value.dtype, 0)}
        for i, item in enumerate(value if isinstance(value, (list, tuple)) else ()):
            self._output(f"{name}.{i}", item)
        return _variable(name, value)

    def _node(self, node: Node) -> Json:
        schema = getattr(node.target, "_schema", None)
        names = (
            [argument.name for argument in schema.arguments] if schema else [""] * len(node.args)
        )
        inputs = [*zip(names, node.args, strict=False), *node.kwargs.items()]
        value = node.meta.get("val", None if schema and not schema.returns else _UNKNOWN)
        if isinstance(value, (list, tuple)) and not (schema and len(schema.returns) == 1):
            outputs = [self._output(f"{node.name}.{i}", item) for i, item in enumerate(value)]
        else:
            outputs = [self._output(node.name, value)]
        return {
            "target": _target(node.target) if callable(node.target) else node.target,
            "inputs": [{"name": name, "arg": self._argument(item)} for name, item in inputs],
            "outputs": outputs,
            "metadata": _metadata(node),
        }

    def _attribute(self, node: Node) -> Json:
        value = operator.attrgetter(str(node.target))(self._module)
        if isinstance(value, GraphModule):
            return {"as_graph": {"graph": GraphWriter(value).write()}}
        if not isinstance(value, torch.Tensor):
            return self._argument(value)
        self.attributes[node.name] = value
        return self._output(node.name, value)

    def _argument(self, value: Any) -> Json:
        if isinstance(value, Node):
            if value.op == "get_attr":
                return self._attribute(value)
            if value.name in self._constants:
                return self._argument(self._constants[value.name])
            return _variable(_name(value), value.meta.get("val", _UNKNOWN))
        if isinstance(value, (list, tuple)):  # The one kind of list whose items have tags.
            return {"as_optional_tensors": [self._argument(item) for item in value]}
        if value is None:
            return {"as_none": True}
        for cls, tag in _LITERALS.items():
            if isinstance(value, cls):
                return {tag: value}
        if isinstance(value, complex):
            return {"as_complex": {"real": value.real, "imag": value.imag}}
        if isinstance(value, torch.device):
            return {"as_device": {"type": value.type}}
        if isinstance(value, torch._ops.OperatorBase):
            return {"as_operator": _target(value)}
        tag, numbers = _OPTIONS.get(type(value), (type(value).__name__, {}))
        return {tag: numbers.get(value, 0) if numbers else 0}
