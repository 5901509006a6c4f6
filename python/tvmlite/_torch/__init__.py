"""Describes live TorchScript, as csrc/frontend/description/convert.h specifies. No other package
knows its graph objects."""

import ast
import gc
import re
from typing import Any

import torch

from tvmlite._torch.graphs import Graphs
from tvmlite._torch.scripting import as_scripted
from tvmlite._torch.types import Types, declared, items
from tvmlite._torch.values import Values

_PLAIN, _MODULE, _INTERFACE, _ENUM = range(4)  # as tl_class_kind numbers them


def describe(obj: object) -> object:
    """Its buffers are the model's own memory, which the converter copies."""
    scripted, was_collecting = as_scripted(obj), gc.isenabled()
    gc.disable()  # each of many rounds would visit all of PyTorch's objects
    try:
        return _Model().describe(scripted)
    finally:
        if was_collecting:
            gc.enable()


class _Model:
    def __init__(self) -> None:
        self._types = Types()
        self._values = Values(self._types)
        self._graphs = Graphs(self._types, self._values)
        self._members: dict[str, dict[str, Any]] = {}  # of the enums in signatures

    def describe(self, scripted: Any) -> object:
        graphs, root = self._graphs, None
        hooks: tuple[list[int], list[int]] = ([], [])
        if isinstance(scripted, torch.jit.ScriptFunction):
            self._add_function(None, scripted.qualified_name, scripted)
        else:
            module = scripted._c
            root = self._values.of_module(module)
            for name in module._method_names():
                self._add_function(module._type().annotation_str, name, module._get_method(name))
            for when, own in enumerate(
                (module._get_forward_pre_hooks(), module._get_forward_hooks())
            ):
                hooks[when].extend(self._add_function(None, hook.name, hook) for hook in own)
        while graphs.transcribe():
            self._add_implementations()
        classes = [self._class(name, type_) for name, type_ in list(self._types.classes.items())]
        tables = [*self._types.rows], self._values.shared, [*graphs.sources], [*graphs.operators]
        return *tables, classes, graphs.functions, root, *hooks, torch.__version__ >= "2.14"

    def _add_function(self, owner: str | None, name: str, function: Any) -> int:
        """With its signature. Returns its position."""
        self._graphs.add(owner, name, function.graph)[2] = self._signature(function.schema)
        return len(self._graphs.functions) - 1

    def _add_implementations(self) -> None:
        """Any class met so far may be behind a call through an interface."""
        for (owner, name), interface in self._graphs.interface_calls.items():
            schema, classes = interface.getMethod(name), self._types.implementations(interface)
            types = [argument.type for argument in schema.arguments[1:]]
            rows = [self._graphs.method(name, [each, *types]) for each in classes]
            for row in (self._graphs.add(owner, name, None), *rows):
                row[2] = row[2] or self._signature(schema)

    def _signature(self, schema: Any) -> tuple[list[Any], int]:
        rows = []
        for each in schema.arguments:
            members, default = self._enum_members(each.type), None
            if each.has_default_value():
                # Python cannot see an enum whose class it lacks, so that is read from the text.
                found = re.search(rf" {each.name}=Enum<\w+\.(\w+)>", str(schema))
                default = [
                    members[found[1]] if found else self._values.of_python(each.default_value)
                ]
            rows.append(
                (each.name, self._types.of(each.type), each.kwarg_only, default, each.N or 0)
            )
        return rows, self._types.of(schema.returns[0].type)

    def _enum_members(self, type_: Any) -> dict[str, Any]:
        """Of every enum in the type, by name."""
        name = type_.annotation_str
        if type_.kind() != "EnumType":
            return {k: v for item in items(type_) for k, v in self._enum_members(item).items()}
        if name not in self._members:
            self._members[name] = {
                key: ("enum", [("name", key), ("value", ast.literal_eval(text))], name)
                for key, text in declared(type_, " = ").items()
            }
        return self._members[name]

    def _class(self, name: str, type_: Any) -> tuple[Any, ...]:
        fields = [(key, self._types.of(t)) for key, t in self._values.fields.get(name, {}).items()]
        if name in self._values.modules:
            return name, _MODULE, fields, self._values.modules[name][1]
        kind = {"InterfaceType": _INTERFACE, "EnumType": _ENUM}.get(type_.kind(), _PLAIN)
        return name, kind, fields, ("dict", [*self._members.get(name, {}).items()])
