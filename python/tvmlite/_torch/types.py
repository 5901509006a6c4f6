"""TorchScript's types as rows of a description."""

import io
import re
import zipfile
from collections.abc import Hashable
from typing import Any

import torch

_C: Any = torch._C
# The position of a kind is its tl_type_kind.
_KINDS = (
    *("Any", "None", "Bool", "Int", "Float", "Complex", "Number", "String", "DeviceObj", "Tensor"),
    *("List", "Tuple", "Dict", "Union", "Class", "Enum"),
)
_NUMBERS = {f"{kind}Type": number for number, kind in enumerate(_KINDS)}
_ALIKE = {"SymInt": "Int", "Optional": "Union", "Interface": "Class", "AnyList": "List"}
_NUMBERS |= {f"{kind}Type": _KINDS.index(alike) for kind, alike in _ALIKE.items()}
UNIONS = ("OptionalType", "UnionType")
OBJECTS = ("ClassType", "InterfaceType")


class Table(dict[Hashable, int]):
    """Numbers its keys, which are rows, in the order that they are first asked for."""

    def __missing__(self, row: Hashable) -> int:
        return self.setdefault(row, len(self))


def is_scripted_class(type_: Any) -> bool:
    return type_.kind() == "ClassType" and "torch.classes." not in type_.annotation_str


def items(type_: Any) -> list[Any]:
    """The types of what its values hold directly, outside the fields of objects."""
    kind = type_.kind()
    implied = {"OptionalType": [_C.NoneType.get()], "AnyListType": [_C.AnyType.get()]}.get(kind, [])
    return [] if kind in (*OBJECTS, "EnumType") else [*type_.containedTypes(), *implied]


def declared(type_: Any, separator: str) -> dict[str, str]:
    """The lines `name<separator>text` of a class or an enum. The type does not tell its members,
    but a saved function that mentions it does."""
    graph = _C.Graph()
    graph.registerOutput(graph.addInput().setType(type_))
    saved = _C._create_function_from_graph("identity", graph).save_to_buffer()
    module, _, name = type_.annotation_str.rpartition(".")
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        path = f"/code/{module.replace('.', '/')}.py"
        code = archive.read(next(entry for entry in archive.namelist() if entry.endswith(path)))
    (body,) = re.findall(rf"^class {name}\b.*\n((?: .*\n)*)", code.decode(), re.MULTILINE)
    return dict(re.findall(rf"^  (\w+){separator}(.*)", body, re.MULTILINE))


def _field_names(named_tuple: Any) -> tuple[str, ...]:
    """They show only in the type's text: "NamedTuple(a : Tensor, b : int)"."""
    names, depth = [], 0
    for token in re.finditer(r"[()]|(\w+) : ", named_tuple.str()):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[1] and depth == 1:
            names.append(token[1])
    return tuple(names)


class Types:
    def __init__(self) -> None:
        self.rows = Table()
        self.classes: dict[str, Any] = {}
        """Every class, interface and enum met so far, by qualified name."""
        self._by_name: dict[str, int] = {}

    def of(self, type_: Any) -> int:
        name = type_.annotation_str
        if name not in self._by_name:
            self._by_name[name] = self._describe(type_, type_.kind(), name)
        return self._by_name[name]

    def implementations(self, interface: Any) -> list[Any]:
        classes = self.classes.values()
        return [t for t in classes if t.kind() == "ClassType" and t.isSubtypeOf(interface)]

    def _describe(self, type_: Any, kind: str, name: str) -> int:
        if kind == "FutureType":
            return self.of(*items(type_))
        if kind in (*OBJECTS, "EnumType"):
            self.classes[name] = type_
        fields = _field_names(type_) if kind == "TupleType" else ()
        is_named = fields or kind in ("ClassType", "EnumType")
        held = tuple(map(self.of, items(type_))) if kind in _NUMBERS else ()
        return self.rows[_NUMBERS.get(kind, 0), held, name if is_named else None, fields]
