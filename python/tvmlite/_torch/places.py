"""Reads values that live in TorchScript, by running small graphs in its interpreter.

Python sees only copies of lists and dicts, and cannot see an enum or an instance at all unless its
class was scripted in this process. The interpreter can reach inside them all.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

_C: Any = torch._C


def append_node(graph: Any, kind: str, inputs: list[Any], type_: Any) -> Any:
    """Returns the new node's only output."""
    output = graph.insertNode(graph.create(kind, inputs, 1)).output()
    output.setType(type_)
    return output


@dataclass(frozen=True)
class Place:
    """Where a value is: `reach` adds the nodes that fetch it to a graph that takes `arguments`."""

    type: Any
    reach: Callable[[Any], Any]
    arguments: tuple[Any, ...] = ()
    shortcut: Callable[[], Any] | None = None

    @staticmethod
    def of_attribute(module: Any, name: str, type_: Any) -> Place:
        owner = Place(None, lambda graph: graph.addInput().setType(module._type()))
        return Place(type_, owner.field(name, type_).reach, (module,), lambda: module.getattr(name))

    @staticmethod
    def of_constant(node: Any) -> Place:
        def reach(graph: Any) -> Any:
            return graph.insertNode(graph.createClone(node, lambda value: value)).output()

        return Place(node.output().type(), reach, (), node.output().toIValue)

    def read(self) -> Any:
        if self.shortcut:
            return self.shortcut()
        graph = _C.Graph()
        graph.registerOutput(self.reach(graph))
        return _C._jit_interpret_graph(graph, self.arguments)

    def apply(
        self, kind: str, type_: Any, *constants: Any, mark: Callable[[Any], Any] | None = None
    ) -> Place:
        """The result of an operator on this value; `mark` sets the node's attributes."""

        def reach(graph: Any) -> Any:
            inputs = [self.reach(graph), *map(graph.insertConstant, constants)]
            output = append_node(graph, kind, inputs, type_)
            if mark:
                mark(output.node())
            return output

        return Place(type_, reach, self.arguments)

    def field(self, name: str, type_: Any) -> Place:
        return self.apply("prim::GetAttr", type_, mark=lambda node: node.s_("name", name))

    def cast(self, type_: Any) -> Place:
        return self.apply("prim::unchecked_cast", type_)

    def has_type(self, type_: Any) -> bool:
        test = self.apply(
            "prim::isinstance", _C.BoolType.get(), mark=lambda node: node.tys_("types", [type_])
        )
        return bool(test.read())

    def items(self) -> list[Place]:
        """Of a list or a tuple."""
        types = self.type.containedTypes()
        if self.type.kind() == "TupleType":
            return [self.apply("prim::TupleIndex", type_, i) for i, type_ in enumerate(types)]
        count = self.apply("aten::len", _C.IntType.get()).read()
        return [self.apply("aten::__getitem__", types[0], i) for i in range(count)]

    def address(self, any_class: Any) -> int:
        """The identity of a list, a dict or an object. The operator's schema asks for a class."""
        return int(self.cast(any_class).apply("prim::id", _C.IntType.get()).read())


def is_native_class(class_type: Any) -> bool:
    return bool(class_type.annotation_str.startswith("__torch__.torch.classes."))
