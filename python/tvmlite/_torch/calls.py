"""The graphs of the functions and methods that a graph calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tvmlite._torch.places import append_node, is_native_class

_C: Any = torch._C


def _is_inlinable(call: Any) -> bool:
    owner = call.inputsAt(0).type()
    return bool(owner.kind() == "ClassType" and not is_native_class(owner))


def inline(graph: Any) -> Any:
    """One round is not enough for a callee that has run with PyTorch's optimizations off."""
    while graph.findNode("prim::CallFunction") or any(
        map(_is_inlinable, graph.findAllNodes("prim::CallMethod"))
    ):
        _C._jit_pass_inline(graph)
    return graph


class Callees:
    """A module's method comes as it was written, so that each call in it shows its line. Python
    can reach other callees only by inlining a call of them."""

    def __init__(self, modules: dict[str, Any]) -> None:
        self._modules = modules
        self._graphs: dict[tuple[str, ...], Any] = {}

    def method(self, class_type: Any, name: str, argument_types: Sequence[Any]) -> Any:
        key = (class_type.annotation_str, name, *map(str, argument_types))
        if key not in self._graphs:
            module = self._modules.get(key[0])
            if module is not None and module._has_method(name):
                self._graphs[key] = module._get_method(name).graph
            else:
                graph = _C.Graph()
                inputs = [graph.addInput().setType(t) for t in (class_type, *argument_types)]
                result = append_node(graph, "prim::CallMethod", inputs, _C.AnyType.get())
                result.node().s_("name", name)
                graph.registerOutput(result)
                self._graphs[key] = inline(graph)
        return self._graphs[key]

    def function(self, function: Any, argument_types: Sequence[Any]) -> Any:
        """`function` is the constant that names it."""
        key = (function.type().annotation_str, *map(str, argument_types))
        if key not in self._graphs:
            graph = _C.Graph()
            inputs = [graph.addInput().setType(type_) for type_ in argument_types]
            callee = graph.insertNode(graph.createClone(function.node(), lambda value: value))
            inputs.insert(0, callee.output())
            graph.registerOutput(append_node(graph, "prim::CallFunction", inputs, _C.AnyType.get()))
            self._graphs[key] = inline(graph)
        return self._graphs[key]
