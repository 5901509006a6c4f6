"""Transcribes TorchScript graphs node by node, and finds the graphs that they call."""

import linecache
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch

from tvmlite import _core
from tvmlite._torch.places import Place, append_constant, append_node
from tvmlite._torch.types import Table, Types, is_scripted_class, items
from tvmlite._torch.values import Values

_C: Any = torch._C
_PLAIN_TYPES = frozenset(("IntType", "BoolType", "FloatType", "StringType"))
# The source of an If is the text of all that it holds, so deeper ones take their condition's line.
_SHALLOW = 16
_BLOCK_COUNTS = {"prim::If": 2, "prim::Loop": 1}


# pybind ends an iteration with a C++ exception, which costs as much as ten nodes, so none ends.
def _inputs(node: Any) -> list[Any]:
    return [node.inputsAt(i) for i in range(node.inputsSize())]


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
        is_scripted_class(call.inputsAt(0).type())
        for call in graph.findAllNodes("prim::CallMethod")
    ):
        _C._jit_pass_inline(graph)
    return graph


class Graphs:
    def __init__(self, types: Types, values: Values) -> None:
        self.sources, self.operators = Table(), Table()
        self.functions: list[list[Any]] = []
        self.interface_calls: dict[tuple[str, str], Any] = {}
        self._types, self._values = types, values
        self._rows: dict[tuple[str | None, str], list[Any]] = {}
        self._lines: dict[str, str] = {}
        self._traced_ranges: dict[str, str] = {}  # by the place that a printed node ends with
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
        module, _ = self._values.modules.get(key[0], (None, None))
        return self.add(
            *key,
            module._get_method(name).graph if module is not None else _graph_of_call(name, types),
        )

    def transcribe(self) -> bool:
        """Does all the graphs that wait, and says whether there were any."""
        were_any = bool(self._waiting)
        while self._waiting:
            rows, graph = self._waiting.pop()
            blocks = [(graph.block(), 0)]
            for block, depth in blocks:  # it grows
                nodes, node = [], block.returnNode()
                results = [value.unique() for value in _inputs(node)]
                while (kind := (node := node.prev()).kind()) != "prim::Param":
                    nodes += self._node(node, kind, blocks, depth)
                rows.append((self._definitions(block.paramNode()), nodes[::-1], results))
        return were_any

    def _definitions(self, node: Any) -> list[Any]:
        values = map(node.outputsAt, range(node.outputsSize()))
        return [(v.unique(), self._types.of(v.type()), v.debugName()) for v in values]

    def _node(self, node: Any, kind: str, blocks: list[Any], depth: int) -> list[Any]:
        """Its row, if it has one."""
        if kind == "prim::Constant":
            return self._constant(node)
        inputs, outputs, first = _inputs(node), self._definitions(node), len(blocks)
        if kind in _BLOCK_COUNTS:
            blocks += [(block, depth + 1) for block in islice(node.blocks(), _BLOCK_COUNTS[kind])]
        may_call = not kind.startswith("aten::") or kind.startswith("aten::sort")
        attribute = self._attribute(node, kind, inputs) if may_call else None
        operator = self.operators[kind, None if attribute else node.schema()]
        source = (
            self._source(node, bool(outputs)) if kind != "prim::If" or depth < _SHALLOW else None
        )
        ids = [value.unique() for value in inputs]
        return [(operator, attribute, ids, outputs, [*range(first, len(blocks))], source)]

    def _source(self, node: Any, has_outputs: bool) -> int:
        # For a loaded trace, PyTorch copies all the code to give one range. Printing is cheap.
        is_printed = self._traced_ranges and node.kind().startswith("aten::")
        place = str(node).rpartition(" # ")[2] if is_printed else ""
        text = self._traced_ranges.get(place) or node.sourceRange()
        if text not in self._lines:  # a trace names its lines, but does not hold them
            file, line = _core.traced_place(text) or ("", 0)
            self._lines[text] = linecache.getline(file, line) if file.endswith(".py") else ""
            if (
                text.startswith(f"{file}({line})")
                and "/torch/" not in file
                and "Serialized" in text
            ):
                self._traced_ranges[f"{file}:{line}:0\n"] = text
        has_example_types = has_outputs and node.outputsAt(0).isCompleteTensor()
        return self.sources[text, self._lines[text], node.getModuleHierarchy(), has_example_types]

    def _constant(self, node: Any) -> list[Any]:
        value = node.output()
        kind, attribute = value.type().kind(), None
        if kind == "FunctionType":
            return []
        if kind in _PLAIN_TYPES:
            attribute = value.toIValue()
        elif node.hasAttributes():
            attribute = self._values.of_place(Place.of_constant(node))
        operator = self.operators["prim::Constant", None]
        return [(operator, attribute, (), self._definitions(node), (), None)]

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
        if kind == "prim::Enter" and is_scripted_class(types[0]):
            self.method("__enter__", types)
            self.method("__exit__", [*types, *[_C.AnyType.get()] * 3])
        if kind.startswith("aten::sort") and types[0].kind() == "ListType":
            for item in filter(is_scripted_class, items(types[0])):
                self.method("__lt__", [item, item])
        return None

    def _method_call(self, name: str, types: list[Any]) -> tuple[str, str]:
        owner = types[0].annotation_str
        if types[0].kind() == "InterfaceType":
            self.interface_calls[owner, name] = types[0]
        elif owner in self._values.modules:
            self.method(name, types)
        elif is_scripted_class(types[0]):
            # PyTorch picks the overloads in an inlined call by the types that it is given.
            name = self.method(name, types, f"{name} {[t.annotation_str for t in types]}")[1]
        return owner, name
