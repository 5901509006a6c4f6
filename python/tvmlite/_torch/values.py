"""Attributes and constants as rows of a description, with all their sharing kept."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import torch

from tvmlite._interop import option_numbers
from tvmlite._torch.description import Table
from tvmlite._torch.places import Place
from tvmlite._torch.types import OBJECTS, UNIONS, Types, declared, items

_C: Any = torch._C
_MAX_RANK = 16
_WITH_IDENTITY = ("ListType", "DictType", *OBJECTS)
_ANY_CLASS = _C.parse_schema("prim::id(AnyClassType x) -> int").arguments[0].type


def _holds_references(type_: Any) -> bool:
    """Whether reading a value into Python would fail on what it holds, or lose their identity."""
    kinds = ("EnumType", *_WITH_IDENTITY)
    return any(item.kind() in kinds or _holds_references(item) for item in items(type_))


class Values(Table):
    def __init__(self, types: Types) -> None:
        super().__init__()
        self.fields: dict[str, dict[str, Any]] = {}
        """The types of the fields of each class, by name."""
        self.modules: dict[str, Any] = {}
        """An instance of each class of module."""
        self.constants: dict[str, dict[str, Any]] = {}
        self._types = types
        self._seen: dict[Hashable, tuple[int, object]] = {}  # with what keeps its address in use

    def _once(self, key: Hashable, owner: object, describe: Callable[[], int]) -> int:
        if key not in self._seen:
            self._seen[key] = describe(), owner
        return self._seen[key][0]

    def refused(self, label: str, advice: str | None = None) -> int:
        return self.add(("refused", label, advice))

    def entries(self, pairs: Iterable[tuple[Any, Any]]) -> list[int]:
        return [self.of_python(part) for pair in pairs for part in pair]

    def of_python(self, value: Any) -> int:
        if value is None or isinstance(value, (int, float, complex, str)):
            return self.intern(("plain", value), key=repr(value))  # 1 is neither 1.0 nor True
        if isinstance(value, torch.Tensor):
            return self._once(value._cdata, value, lambda: self._tensor(value))
        if isinstance(value, torch.device):
            return self.intern(("device", str(value)))
        if isinstance(value, (list, tuple)):
            kind = "list" if isinstance(value, list) else "tuple"
            return self.add((kind, [self.of_python(item) for item in value]))
        if isinstance(value, dict):
            return self.add(("dict", self.entries(value.items())))
        if isinstance(value, _C.Generator):
            fields = {"seed": ctypes.c_int64(value.initial_seed()).value, "draws": 0}
            row = ("object", self.entries(fields.items()), "torch.Generator")
            return self._once(value._cdata, value, lambda: self.add(row))
        return self.refused(f"a value of type {type(value).__name__}", "keep it out of the model")

    def enum_member(self, class_name: str, name: str, value: Any) -> int:
        fields = self.entries([("name", name), ("value", value)])
        return self.intern(("enum", tuple(fields), class_name))

    def of_module(self, module: Any, concrete: Any = None) -> int:
        """`concrete` lists the attributes of its class; making one visits all classes under it."""
        class_name = module._type().annotation_str
        concrete = concrete or _C.ConcreteModuleType.from_jit_type(module._type())
        fields = {name: type_ for name, (type_, _) in sorted(concrete.get_attributes().items())}
        places = {name: Place.of_attribute(module, name, t) for name, t in fields.items()}
        rows = {name: self.of_place(place) for name, place in places.items()}
        for name, child_concrete in concrete.get_modules():
            child = module.getattr(name)
            fields[name] = child._type()
            is_interface = child_concrete.jit_type.kind() != "ClassType"
            rows[name] = self._module_once(child, None if is_interface else child_concrete)
        if class_name not in self.modules:
            self._types.of(module._type())
            self.modules[class_name], self.fields[class_name] = module, fields
            self.constants[class_name] = concrete.get_constants()
        return self._object(class_name, rows)

    def _module_once(self, module: Any, concrete: Any = None) -> int:
        return self._once(hash(module), module, lambda: self.of_module(module, concrete))

    def _object(self, class_name: str, rows: dict[str, int]) -> int:
        entries = [row for name in rows for row in (self.of_python(name), rows[name])]
        return self.add(("object", entries, class_name))

    def of_place(self, place: Place) -> int:
        kind = place.type.kind()
        if kind == "EnumType":
            name = place.apply("prim::EnumName", _C.StringType.get()).read()
            value = place.apply("prim::EnumValue", place.type.containedTypes()[0]).read()
            return self.enum_member(place.type.annotation_str, name, value)
        if kind == "InterfaceType" or (kind in UNIONS and _holds_references(place.type)):
            return self._narrowed(place)
        if kind in _WITH_IDENTITY:
            identity = place.apply("prim::unchecked_cast", _ANY_CLASS)
            address = identity.apply("prim::id", _C.IntType.get()).read()
            return self._once(("at", address), None, lambda: self._contents(place))
        if kind == "TupleType":
            return self._contents(place)
        try:
            row = self.of_python(place.read())
        except (RuntimeError, AttributeError):  # Python lacks its class
            return self._narrowed(place)
        return self._narrowed(place) if kind == "AnyType" and self[row][0] == "refused" else row

    def _narrowed(self, place: Place) -> int:
        """Finds the type of the value that is there."""
        is_union = place.type.kind() in UNIONS
        for type_ in items(place.type) if is_union else self._types.implementations(place.type):
            if place.apply("prim::isinstance", _C.BoolType.get(), mark=type_).read():
                return self.of_place(place.apply("prim::unchecked_cast", type_))
        label = f"a {place.type.annotation_str} of unknown class"
        return self.refused(label, "annotate it with its own class")

    def _contents(self, place: Place) -> int:
        kind = place.type.kind()
        if kind == "ClassType":
            return self._instance(place)
        if not _holds_references(place.type):
            return self.of_python(place.read())
        if kind != "DictType":
            return self.add((kind[:-4].lower(), [self.of_place(item) for item in place.items()]))
        keys, values = (
            place.apply(operator, _C.ListType(type_)).items()
            for operator, type_ in zip(
                ("aten::keys", "aten::values"), items(place.type), strict=True
            )
        )
        pairs = zip(keys, values, strict=True)
        return self.add(("dict", [self.of_place(part) for pair in pairs for part in pair]))

    def _instance(self, place: Place) -> int:
        name = place.type.annotation_str
        if name.startswith("__torch__.torch.classes."):
            return self.refused(name)
        if name in self.modules:
            return self._module_once(place.read())
        if name not in self.fields:
            self._types.of(place.type)
            try:
                names = declared(place.type, " : ")
            except RuntimeError:  # it calls into Python, so this process has its class
                names = vars(place.read())
            self.fields[name] = dict(zip(names, place.type.containedTypes(), strict=False))
        places = {n: place.apply("prim::GetAttr", t, mark=n) for n, t in self.fields[name].items()}
        return self._object(name, {n: self.of_place(field) for n, field in places.items()})

    def _tensor(self, tensor: torch.Tensor) -> int:
        for kind in ("quantized", "mkldnn", "nested"):
            if getattr(tensor, f"is_{kind}"):
                return self.refused(f"a {kind} tensor")
        if tensor.layout != torch.strided or tensor.is_meta:
            return self.refused("a tensor on meta" if tensor.is_meta else "a sparse tensor")
        if tensor.dtype not in option_numbers():
            return self.refused(
                f"a {tensor.dtype} tensor", "convert it to a common dtype with .to()"
            )
        if tensor.dim() > _MAX_RANK:
            return self.refused(f"a tensor of {tensor.dim()} dims", f"use at most {_MAX_RANK}")
        tensor = tensor.cpu().resolve_conj().resolve_neg()
        storage = tensor.untyped_storage()
        address, size = storage.data_ptr(), storage.nbytes()
        # Tensor.numpy would do, but leaves the user's storage unable to grow for good.
        memory: Any = (ctypes.c_char * size).from_address(address)
        memory.owner = storage
        row = (
            self.intern(("plain", memory), key=(address, size))
            if size
            else self.add(("plain", b""))
        )
        layout = option_numbers()[tensor.dtype], tuple(tensor.shape), tensor.stride()
        return self.add(("tensor", row, tensor.storage_offset(), *layout))
