"""Reads values that live in TorchScript, by running small graphs in its interpreter.

Python sees only copies of lists and dicts, and cannot see an enum or an instance at all unless its
class was scripted in this process. The interpreter can reach inside them all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

_C: Any = torch._C


def append_node(graph: Any, kind: str, inputs: list[Any], type_: Any, mark: Any = None) -> Any:
    """Returns the new node's only output. `mark` is its name, or for isinstance its type."""
    node = graph.insertNode(graph.create(kind, inputs, 1))
    if mark is not None:
        node.s_("name", mark) if isinstance(mark, str) else node.tys_("types", [mark])
    return node.output().setType(type_)


def append_constant(graph: Any, node: Any) -> Any:
    return graph.insertNode(graph.createClone(node, lambda value: value)).output()


class Place(NamedTuple):
    """Where a value is: `reach` adds the nodes that fetch it to a graph that takes `arguments`."""

    type: Any
    reach: Callable[[Any], Any]
    arguments: tuple[Any, ...] = ()
    shortcut: Callable[[], Any] | None = None

    @staticmethod
    def of_attribute(module: Any, name: str, type_: Any) -> Place:
        def reach(graph: Any) -> Any:
            owner = graph.addInput().setType(module._type())
            return append_node(graph, "prim::GetAttr", [owner], type_, name)

        return Place(type_, reach, (module,), lambda: module.getattr(name))

    @staticmethod
    def of_constant(node: Any) -> Place:
        value = node.output()
        return Place(value.type(), lambda graph: append_constant(graph, node), (), value.toIValue)

    def read(self) -> Any:
        if self.shortcut:
            return self.shortcut()
        graph = _C.Graph()
        graph.registerOutput(self.reach(graph))
        return _C._jit_interpret_graph(graph, self.arguments)

    def apply(self, kind: str, type_: Any, *constants: Any, mark: Any = None) -> Place:
        """The result of an operator on this value."""

        def reach(graph: Any) -> Any:
            inputs = [self.reach(graph), *map(graph.insertConstant, constants)]
            return append_node(graph, kind, inputs, type_, mark)

        return Place(type_, reach, self.arguments)

    def items(self) -> list[Place]:
        """Of a list or a tuple."""
        types = self.type.containedTypes()
        if self.type.kind() == "TupleType":
            return [self.apply("prim::TupleIndex", type_, i) for i, type_ in enumerate(types)]
        count = self.apply("aten::len", _C.IntType.get()).read()
        return [self.apply("aten::__getitem__", types[0], i) for i in range(count)]
