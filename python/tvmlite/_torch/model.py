"""Describes a live model: its classes, its values, and every graph that its methods reach."""

from __future__ import annotations

import ast
import re
from typing import Any

import torch

from tvmlite._torch.graphs import Graphs
from tvmlite._torch.types import Types, declared, items
from tvmlite._torch.values import Values

# As tl_class_kind numbers them.
_PLAIN, _MODULE, _INTERFACE, _ENUM = range(4)


class Model:
    def __init__(self, scripted: Any) -> None:
        self._types = Types()
        self._values = Values(self._types)
        self._graphs = Graphs(self._types, self._values)
        self._members: dict[str, dict[str, int]] = {}  # of the enums in signatures
        self._hooks: dict[str, list[list[int]]] = {}
        self._root = None
        if isinstance(scripted, torch.jit.ScriptFunction):
            self._add_function(None, scripted.qualified_name, scripted)
        else:
            self._root = self._add_module(scripted._c)
        while self._graphs.transcribe():
            self._add_implementations()

    def description(self) -> object:
        classes = [self._class(name, type_) for name, type_ in list(self._types.classes.items())]
        graphs = self._graphs
        tables = (self._types, self._values, graphs.sources, graphs.operators)
        return (*tables, classes, graphs.functions, self._root, torch.__version__ >= "2.14")

    def _add_module(self, module: Any) -> int:
        root, owner = self._values.of_module(module), module._type().annotation_str
        for name in module._method_names():
            self._add_function(owner, name, module._get_method(name))
        self._hooks[owner] = [
            [self._add_function(None, f"{when} {i}", hook) for i, hook in enumerate(hooks)]
            for when, hooks in (
                ("before", module._get_forward_pre_hooks()),
                ("after", module._get_forward_hooks()),
            )
        ]
        return root

    def _add_function(self, owner: str | None, name: str, function: Any) -> int:
        """With its signature. Returns its position."""
        self._graphs.add(owner, name, function.graph)[2] = self._signature(function.schema)
        return len(self._graphs.functions) - 1

    def _add_implementations(self) -> None:
        """Any class met so far may be behind a call through an interface."""
        for (owner, name), interface in self._graphs.interface_calls.items():
            schema = interface.getMethod(name)
            types = [argument.type for argument in schema.arguments[1:]]
            classes = self._types.implementations(interface)
            rows = [self._graphs.method(name, [each, *types]) for each in classes]
            for row in (self._graphs.add(owner, name, None), *rows):
                row[2] = row[2] or self._signature(schema)

    def _signature(self, schema: Any) -> tuple[list[Any], int]:
        arguments = [self._argument(argument, schema) for argument in schema.arguments]
        return arguments, self._types.of(schema.returns[0].type)

    def _argument(self, argument: Any, schema: Any) -> tuple[Any, ...]:
        members, default = self._enum_members(argument.type), None
        if argument.has_default_value():
            # Python cannot see an enum whose class it lacks, so that is read from the signature.
            member = re.search(rf" {argument.name}=Enum<\w+\.(\w+)>", str(schema))
            default = (
                members[member[1]] if member else self._values.of_python(argument.default_value)
            )
        type_ = self._types.of(argument.type)
        return argument.name, type_, argument.kwarg_only, default, argument.N or 0

    def _enum_members(self, type_: Any) -> dict[str, int]:
        """Of every enum in the type, by name."""
        name = type_.annotation_str
        if type_.kind() != "EnumType":
            return {k: v for item in items(type_) for k, v in self._enum_members(item).items()}
        if name not in self._members:
            member, pairs = self._values.enum_member, declared(type_, " = ").items()
            self._members[name] = {k: member(name, k, ast.literal_eval(v)) for k, v in pairs}
        return self._members[name]

    def _class(self, name: str, type_: Any) -> tuple[Any, ...]:
        values = self._values
        kinds = {"InterfaceType": _INTERFACE, "EnumType": _ENUM}
        kind = _MODULE if name in values.modules else kinds.get(type_.kind(), _PLAIN)
        fields = [(key, self._types.of(each)) for key, each in values.fields.get(name, {}).items()]
        constants = values.entries(values.constants.get(name, {}).items())
        for key, member in self._members.get(name, {}).items():
            constants += [values.of_python(key), member]
        return name, kind, fields, constants, *self._hooks.get(name, ((), ()))
