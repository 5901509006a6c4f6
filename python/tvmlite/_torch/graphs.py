"""Transcribes TorchScript graphs node by node, and finds the graphs that they call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tvmlite._torch.description import Table
from tvmlite._torch.places import Place, append_constant, append_node
from tvmlite._torch.sources import Sources
from tvmlite._torch.types import Types, items
from tvmlite._torch.values import Values

_C: Any = torch._C
_PLAIN_TYPES = frozenset(("IntType", "BoolType", "FloatType", "StringType"))
# The source of an If is the text of all that it holds, so deeper ones take their condition's line.
_SHALLOW = 16


def _is_scripted_class(type_: Any) -> bool:
    is_native = type_.annotation_str.startswith("__torch__.torch.classes.")
    return bool(type_.kind() == "ClassType" and not is_native)


def _graph_of_call(callee: Any, types: Sequence[Any]) -> Any:
    """Python can reach a function, or a plain class's method, only by inlining a call of it.
    `callee` is the method's name, or the node of the constant that is the function."""
    graph, result = _C.Graph(), _C.AnyType.get()
    inputs = [graph.addInput().setType(type_) for type_ in types]
    if isinstance(callee, str):
        graph.registerOutput(append_node(graph, "prim::CallMethod", inputs, result, callee))
    else:
        inputs.insert(0, append_constant(graph, callee))
        graph.registerOutput(append_node(graph, "prim::CallFunction", inputs, result))
    # One round is not enough for a callee that has run with PyTorch's optimizations off.
    while graph.findNode("prim::CallFunction") or any(
        _is_scripted_class(call.inputsAt(0).type())
        for call in graph.findAllNodes("prim::CallMethod")
    ):
        _C._jit_pass_inline(graph)
    return graph


class Graphs:
    def __init__(self, types: Types, values: Values) -> None:
        self.sources, self.operators, self.functions = Sources(), Table(), Table()
        self.interface_calls: dict[tuple[str, str], Any] = {}
        self._types, self._values = types, values
        self._rows: dict[tuple[str | None, str], list[Any]] = {}
        self._waiting: list[tuple[list[Any], Any]] = []

    def add(self, owner: str | None, name: str, graph: Any) -> list[Any]:
        """Returns the function's row, whose blocks `transcribe` fills in."""
        row = self._rows[owner, name] = [owner, name, None, []]
        self.functions.append(row)
        self._waiting += [(row[3], graph)] if graph else []
        return row

    def method(self, name: str, types: Sequence[Any], alias: str | None = None) -> list[Any]:
        """The row of a method that is called on arguments of these types, its object first."""
        key = (types[0].annotation_str, alias or name)
        if key in self._rows:
            return self._rows[key]
        module = self._values.modules.get(key[0])
        is_written = module is not None and module._has_method(name)
        return self.add(
            *key, module._get_method(name).graph if is_written else _graph_of_call(name, types)
        )

    def transcribe(self) -> bool:
        """Does all the graphs that wait, and says whether there were any."""
        were_any = bool(self._waiting)
        while self._waiting:
            rows, graph = self._waiting.pop()
            blocks = [(graph.block(), 0)]
            for block, depth in blocks:  # it grows
                nodes = [row for node in block.nodes() if (row := self._node(node, blocks, depth))]
                results = [value.unique() for value in _inputs(block.returnNode())]
                rows.append((self._definitions(block.paramNode())[0], nodes, results))
        return were_any

    def _definitions(self, node: Any) -> tuple[list[Any], bool]:
        rows, has_example_types = [], False
        for i in range(node.outputsSize()):
            value = node.outputsAt(i)
            type_, name = value.type(), value.debugName().partition(".")[0]
            has_example_types = type_.kind() == "TensorType" and type_.dim() is not None
            rows.append((value.unique(), self._types.of(type_), None if name.isdigit() else name))
        return rows, has_example_types

    def _node(self, node: Any, blocks: list[Any], depth: int) -> Any:
        kind = node.kind()
        if kind == "prim::Constant":
            return self._constant(node)
        inputs, attribute, inner = _inputs(node), None, []
        if kind in ("prim::If", "prim::Loop"):
            for block in node.blocks():
                inner.append(len(blocks))
                blocks.append((block, depth + 1))
        elif not kind.startswith("aten::") or kind in ("aten::sort", "aten::sorted"):
            attribute = self._attribute(node, kind, inputs)
        schema = node.schema()
        operator = self.operators.intern((kind, None if schema == "(no schema)" else schema))
        outputs, has_example_types = self._definitions(node)
        is_placed = kind != "prim::If" or depth < _SHALLOW
        source = self.sources.of(node, has_example_types) if is_placed else None
        return operator, attribute, [value.unique() for value in inputs], outputs, inner, source

    def _constant(self, node: Any) -> Any:
        value = node.output()
        type_, attribute = value.type(), None
        if type_.kind() == "FunctionType":
            return None
        if type_.kind() in _PLAIN_TYPES:
            attribute = value.toIValue()
        elif node.hasAttributes():
            attribute = (self._values.of_place(Place.of_constant(node)),)
        outputs = [(value.unique(), self._types.of(type_), None)]
        return self.operators.intern(("prim::Constant", None)), attribute, (), outputs, (), None

    def _attribute(self, node: Any, kind: str, inputs: list[Any]) -> Any:
        """Also adds the functions that the node calls, and takes a function out of `inputs`."""
        if kind in ("prim::GetAttr", "prim::SetAttr"):
            return node.s("name")
        if kind == "prim::PythonOp":
            return node.pyname()
        if kind == "prim::isinstance":
            tested = node.tys("types")
            return [None if t.kind() == "AnyTupleType" else self._types.of(t) for t in tested]
        if kind in ("prim::fork", "prim::awaitable"):
            return self.add(None, f"{kind} {len(self.functions)}", node.g("Subgraph"))[1]
        types = [value.type() for value in inputs]
        if kind == "prim::CallMethod":
            return self._method_call(node.s("name"), types)
        if kind == "prim::CallFunction":
            name, function = " ".join(t.annotation_str for t in types), inputs.pop(0).node()
            if (None, name) not in self._rows:
                self.add(None, name, _graph_of_call(function, types[1:]))
            return name
        if kind == "prim::Enter" and _is_scripted_class(types[0]):
            self.method("__enter__", types)
            self.method("__exit__", [*types, *[_C.AnyType.get()] * 3])
        if kind.startswith("aten::sort") and types[0].kind() == "ListType":
            for item in filter(_is_scripted_class, items(types[0])):
                self.method("__lt__", [item, item])
        return None

    def _method_call(self, name: str, types: list[Any]) -> tuple[str, str]:
        owner = types[0].annotation_str
        if types[0].kind() == "InterfaceType":
            self.interface_calls[owner, name] = types[0]
        elif owner in self._values.modules:
            self.method(name, types)
        elif _is_scripted_class(types[0]):
            # PyTorch picks the overloads in an inlined call by the types that it is given.
            name = self.method(name, types, f"{name} {[t.annotation_str for t in types]}")[1]
        return owner, name


def _inputs(node: Any) -> list[Any]:
    # pybind ends each iteration with a C++ exception, which costs more than the rest of a node.
    return [node.inputsAt(i) for i in range(node.inputsSize())]
