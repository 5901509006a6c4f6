"""TorchScript's types as rows of a description."""

from __future__ import annotations

import ast
import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import torch

from tvmlite._description import Description

_C: Any = torch._C
_SIMPLE = {
    "TensorType": "tensor",
    "NoneType": "none",
    "BoolType": "bool",
    "IntType": "int",
    "SymIntType": "int",
    "FloatType": "float",
    "ComplexType": "complex",
    "NumberType": "number",
    "StringType": "str",
    "DeviceObjType": "device",
}
UNIONS = ("OptionalType", "UnionType")
OBJECTS = ("ClassType", "InterfaceType")


def alternatives(union: Any) -> list[Any]:
    members: list[Any] = union.containedTypes()
    return [*members, _C.NoneType.get()] if union.kind() == "OptionalType" else members


def parts(type_: Any) -> list[Any]:
    """The type, and those of all that its values may hold outside the fields of objects."""
    if type_.kind() in OBJECTS:
        return [type_]
    return [type_, *(part for item in type_.containedTypes() for part in parts(item))]


def short_name(qualified_name: str) -> str:
    return qualified_name.rpartition(".")[2]


def _field_names(named_tuple: Any) -> list[str]:
    """They show only in the type's text: "NamedTuple(a : Tensor, b : int)"."""
    names, depth = [], 0
    for token in re.finditer(r"[()]|(\w+) : ", named_tuple.str()):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[1] and depth == 1:
            names.append(token[1])
    return names


def _declaration(type_: Any) -> list[str]:
    """The lines of a class's or an enum's body.

    The type does not tell its members, but a saved function that mentions it does.
    """
    graph = _C.Graph()
    graph.registerOutput(graph.addInput().setType(type_))
    saved = _C._create_function_from_graph("identity", graph).save_to_buffer()
    module, _, name = type_.annotation_str.rpartition(".")
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        path = f"/code/{module.replace('.', '/')}.py"
        code = archive.read(next(entry for entry in archive.namelist() if entry.endswith(path)))
    body = re.search(rf"^class {name}\b.*\n((?: .*\n)*)", code.decode(), re.MULTILINE)
    return body[1].splitlines() if body else []


def enum_members(enum: Any) -> dict[str, Any]:
    pairs = (line.strip().partition(" = ") for line in _declaration(enum))
    return {name: ast.literal_eval(literal) for name, _, literal in pairs}


def class_fields(class_type: Any) -> dict[str, Any]:
    """The type of each field by its name, or nothing for a class that cannot be saved."""
    try:
        matches = (re.match(r"  (\w+) : ", line) for line in _declaration(class_type))
    except RuntimeError:
        return {}
    names = [match[1] for match in matches if match]
    return dict(zip(names, class_type.containedTypes(), strict=False))


class Types:
    def __init__(self, description: Description, modules: Sequence[Any]) -> None:
        self._description = description
        self._simple = {kind: description.type(name) for kind, name in _SIMPLE.items()}
        self._compound: dict[str, int] = {}
        self.classes: dict[str, Any] = {}
        """Every class and enum met so far, by qualified name."""
        self.modules = {module._type().annotation_str: module for module in modules}
        """An instance of each class of module, by qualified name."""
        for module in self.modules.values():
            self.of(module._type())

    def implementations(self, interface: Any) -> list[Any]:
        return [known for known in self.classes.values() if known.isSubtypeOf(interface)]

    def of(self, type_: Any) -> int:
        kind = type_.kind()
        if kind in self._simple:
            return self._simple[kind]
        name = type_.annotation_str
        if name not in self._compound:
            self._compound[name] = self._describe(type_, kind, name)
        return self._compound[name]

    def after_hook(self, returned: Any, before: int) -> int:
        """The type of a result that a hook replaces, unless it returns None."""
        if _C.NoneType.get().isSubtypeOf(returned):
            return self._description.type("union", [self.of(returned), before])
        return self.of(returned)

    def _describe(self, type_: Any, kind: str, name: str) -> int:
        row = self._description.type
        if kind in ("ClassType", "EnumType"):
            self.classes[name] = type_
            return row("object" if kind == "ClassType" else "enum", name=name)
        if kind == "InterfaceType":
            return row("object")
        if kind == "AnyListType":
            return row("list", [row("any")])
        if kind in UNIONS:
            return row("union", [self.of(member) for member in alternatives(type_)])
        items = [self.of(item) for item in type_.containedTypes()]
        if kind == "FutureType":  # forks run at once, so a future is its value
            return items[0]
        if kind == "TupleType":
            fields = _field_names(type_)
            return row("tuple", items, name if fields else None, fields)
        if kind in ("ListType", "DictType"):
            return row(kind.removesuffix("Type").lower(), items)
        return row("any")
