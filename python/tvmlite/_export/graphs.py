"""An FX graph of ATen operators, in the JSON that a .pt2 holds for it.

PyTorch's own serializer refuses graphs that it can run: those with `math.ceil` of a size, a loop
that carries an int, a string among the results, or ExecuTorch's operators.
"""

from __future__ import annotations

import enum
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


def _plain_call(node: Node) -> tuple[Any, tuple[Any, ...]]:
    """The graphs of flex_attention index a tensor through an autograd function."""
    if getattr(node.target, "__name__", "") == "flat_apply" and len(node.args) > 3:
        _, _, function, tensor, *indices = node.args
        if function == "torch._dynamo._trace_wrapped_higher_order_op.ModIndex":
            aten = torch.ops.aten
            return (
                (aten.index.Tensor, (tensor, indices))
                if indices
                else (aten.alias.default, (tensor,))
            )
    return node.target, node.args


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

    def __init__(
        self,
        module: GraphModule,
        constants: dict[str, object] | None = None,
        outer: GraphWriter | None = None,
    ) -> None:
        self._module = module
        self._constants = constants or {}
        self._tensors: Json = {}
        self._sizes: Json = {}
        self._is_nested = outer is not None
        self.attributes: dict[str, torch.Tensor] = outer.attributes if outer else {}
        """The tensors that graphs read from their modules: the outermost graph's last inputs."""
        self._attribute_names: dict[object, str] = {}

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
        outputs = [self._argument(result) for result in results]
        if not self._is_nested:
            inputs += [{"as_tensor": {"name": f"#{name}"}} for name in self.attributes]
        return {
            "outputs": outputs,
            "inputs": inputs,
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
        target, args = _plain_call(node)
        schema = getattr(target, "_schema", None)
        names = [argument.name for argument in schema.arguments] if schema else [""] * len(args)
        inputs = [*zip(names, args, strict=False), *node.kwargs.items()]
        value = node.meta.get("val", None if schema and not schema.returns else _UNKNOWN)
        if isinstance(value, (list, tuple)) and not (schema and len(schema.returns) == 1):
            outputs = [self._output(f"{node.name}.{i}", item) for i, item in enumerate(value)]
        else:
            outputs = [self._output(node.name, value)]
        return {
            "target": _target(target) if callable(target) else target,
            "inputs": [{"name": name, "arg": self._argument(item)} for name, item in inputs],
            "outputs": outputs,
            "metadata": _metadata(node),
        }

    def _attribute(self, node: Node) -> Json:
        value = operator.attrgetter(str(node.target))(self._module)
        if isinstance(value, GraphModule):
            return {"as_graph": {"graph": GraphWriter(value, outer=self).write()}}
        if not isinstance(value, torch.Tensor):
            return self._argument(value)
        name = self._attribute_names.setdefault(node.target, f"_constant{len(self.attributes)}")
        self.attributes[name] = value
        return self._output(f"#{name}", value)  # Nested graphs see the names that start so.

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
        if isinstance(value, enum.Enum) and not isinstance(value, tuple(_LITERALS)):
            return {"as_enum": value.name}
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
