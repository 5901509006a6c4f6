"""Attributes and constants as rows of a description, with all their sharing kept."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from tvmlite._description import Description, Node
from tvmlite._torch import advice
from tvmlite._torch.places import Place, is_native_class
from tvmlite._torch.types import OBJECTS, UNIONS, Types, alternatives, class_fields, parts

_C: Any = torch._C
DTYPES = {
    torch.uint8: 0,
    torch.int8: 1,
    torch.int16: 2,
    torch.int32: 3,
    torch.int64: 4,
    torch.float16: 5,
    torch.float32: 6,
    torch.float64: 7,
    torch.complex64: 9,
    torch.complex128: 10,
    torch.bool: 11,
    torch.bfloat16: 15,
    torch.uint16: 27,
    torch.uint32: 28,
    torch.uint64: 29,
}
_MAX_RANK = 16
_WITH_IDENTITY = ("ListType", "DictType", "ClassType")
_ROW_OF_KIND = {"ListType": "list", "TupleType": "tuple"}


@dataclass
class Field:
    """An attribute that some graph uses, and the nodes that read it."""

    type: Any = field(default_factory=_C.AnyType.get)  # only a read tells the type
    readers: list[Node] = field(default_factory=list)


FieldAt = tuple[str, Place, Field]


def _holds_references(type_: Any) -> bool:
    """Whether reading a value into Python would fail on what it holds, or lose their identity."""
    return any(part.kind() in ("EnumType", *OBJECTS, *_WITH_IDENTITY) for part in parts(type_)[1:])


def _check_tensor(tensor: torch.Tensor) -> None:
    if tensor.is_quantized:
        raise advice.Refused("a quantized tensor", advice.QUANTIZED)
    if tensor.is_mkldnn:
        raise advice.Refused("an mkldnn tensor", advice.MKLDNN)
    if tensor.is_nested:
        raise advice.Refused("a nested tensor", "use a padded tensor and a mask")
    if tensor.layout != torch.strided:
        raise advice.Refused("a sparse tensor", advice.SPARSE)
    if tensor.is_meta:
        raise advice.Refused(f"a tensor on {tensor.device}", advice.NOT_CPU)
    if tensor.dtype not in DTYPES:
        raise advice.Refused(f"a {tensor.dtype} tensor", "convert it to a common dtype with .to()")
    if tensor.dim() > _MAX_RANK:
        raise advice.Refused(f"a tensor of {tensor.dim()} dims", f"use at most {_MAX_RANK}")


class Values:
    """Modules get only the fields in `fields`, so fill that in before describing any."""

    def __init__(self, description: Description, types: Types) -> None:
        self.fields: dict[str, dict[str, Field]] = defaultdict(lambda: defaultdict(Field))
        """By the qualified name of the class, then by the attribute's."""
        self._description = description
        self._rows = description.values
        self._types = types
        self._any_class = _C.parse_schema("prim::id(AnyClassType x) -> int").arguments[0].type
        self._seen: dict[Hashable, int] = {}
        self._complete: set[str] = set()
        self._alive: list[object] = []  # so that no address in a key is used twice

    def of_python(self, value: Any) -> int:
        if value is None or isinstance(value, (int, float, complex, str)):
            return self._description.plain(value)
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, torch.device):
            return self._rows.intern(("device", str(value)))
        if isinstance(value, torch.Generator):
            return self._generator(value)
        if isinstance(value, (list, tuple)):
            kind = "list" if isinstance(value, list) else "tuple"
            return self._rows.add((kind, [self.of_python(item) for item in value]))
        if isinstance(value, dict):
            entries = [self.of_python(part) for entry in value.items() for part in entry]
            return self._rows.add(("dict", entries))
        raise advice.Refused(f"a value of type {type(value).__name__}", "keep it out of the model")

    def wrapped_number(self, number: complex) -> int:
        """The tensor that stands for a Python number in a trace."""
        key = ("wrapped", repr(number))
        if key not in self._seen:
            dtypes = {float: torch.float64, complex: torch.complex128}
            tensor = torch.tensor(number, dtype=dtypes.get(type(number)), device="cpu")
            self._seen[key] = self._tensor(tensor, wrapped=True)
        return self._seen[key]

    def enum_member(self, class_name: str, name: str, value: Any) -> int:
        fields = ("name", name, "value", value)
        return self._rows.intern(("enum", tuple(map(self.of_python, fields)), class_name))

    def of_place(self, place: Place) -> int:
        kind = place.type.kind()
        if kind == "TensorType":
            return self.of_python(place.read())
        if kind in UNIONS and not _holds_references(place.type):
            return self.of_python(place.read())
        if kind in UNIONS or kind == "InterfaceType":
            return self.of_place(self._narrow(place))
        if kind == "AnyType":
            try:
                return self.of_python(place.read())
            except (advice.Refused, RuntimeError, AttributeError):
                return self.of_place(self._narrow(place))
        if kind == "EnumType":
            name = place.apply("prim::EnumName", _C.StringType.get()).read()
            value = place.apply("prim::EnumValue", place.type.containedTypes()[0]).read()
            return self.enum_member(place.type.annotation_str, name, value)
        if kind not in _WITH_IDENTITY:
            return self._contents(place)
        address = place.address(self._any_class)
        if address not in self._seen:
            self._seen[address] = self._contents(place)
        return self._seen[address]

    def of_root(self, class_name: str, module: Any, constants: list[FieldAt]) -> int:
        """`module` is None for a function."""
        own = [] if module is None else self._module_fields(module)
        return self._object(class_name, own + constants)

    def _narrow(self, place: Place) -> Place:
        """The same place, with the type of the value that is there."""
        if place.type.kind() in UNIONS:
            candidates = alternatives(place.type)
        else:
            candidates = self._types.implementations(place.type)
        for candidate in candidates:
            if place.has_type(candidate):
                return place.cast(candidate)
        raise advice.Refused(
            f"a {place.type.annotation_str} of unknown class", "annotate it with its own class"
        )

    def _contents(self, place: Place) -> int:
        kind = place.type.kind()
        if kind == "ClassType":
            return self._instance(place)
        if not _holds_references(place.type):
            return self.of_python(place.read())
        if kind in _ROW_OF_KIND:
            items = [self.of_place(item) for item in place.items()]
            return self._rows.add((_ROW_OF_KIND[kind], items))
        key_type, value_type = place.type.containedTypes()
        keys = place.apply("aten::keys", _C.ListType(key_type)).items()
        values = place.apply("aten::values", _C.ListType(value_type)).items()
        entries = zip(keys, values, strict=True)
        return self._rows.add(("dict", [self.of_place(p) for entry in entries for p in entry]))

    def _instance(self, place: Place) -> int:
        class_name = place.type.annotation_str
        if is_native_class(place.type):
            raise advice.Refused(class_name, advice.for_name(class_name) or advice.CUSTOM_CLASS)
        if class_name in self._types.modules:
            return self._object(class_name, self._module_fields(place.read()))
        if class_name not in self._complete:  # a caller may be handed the whole of an instance
            self._complete.add(class_name)
            for name, type_ in class_fields(place.type).items():
                self.fields[class_name][name].type = type_
        fields = self.fields[class_name].items()
        return self._object(class_name, [(n, place.field(n, f.type), f) for n, f in fields])

    def _module_fields(self, module: Any) -> list[FieldAt]:
        fields = self.fields[module._type().annotation_str].items()
        return [(name, Place.of_attribute(module, name, f.type), f) for name, f in fields]

    def _object(self, class_name: str, fields: list[FieldAt]) -> int:
        entries = []
        for name, place, use in fields:
            try:
                value = self.of_place(place)
            except advice.Refused as refusal:
                value = self._description.plain(None)
                operator = self._description.unsupported(refusal.what, refusal.advice)
                for node in use.readers:
                    node[:2] = operator, ()
            entries += [self._description.plain(name), value]
        return self._rows.add(("object", entries, class_name))

    def _tensor(self, tensor: torch.Tensor, wrapped: bool = False) -> int:
        key = ("tensor", tensor._cdata)
        if key not in self._seen:
            _check_tensor(tensor)
            self._alive.append(tensor)
            tensor = tensor.cpu().resolve_conj().resolve_neg()
            layout = (DTYPES[tensor.dtype], tuple(tensor.shape), tensor.stride())
            storage = self._storage(tensor.untyped_storage())
            row = ("tensor", storage, tensor.storage_offset(), *layout, wrapped)
            self._seen[key] = self._rows.add(row)
        return self._seen[key]

    def _generator(self, generator: torch.Generator) -> int:
        key = ("generator", generator._cdata)  # type: ignore[attr-defined]
        if key not in self._seen:
            self._alive.append(generator)
            fields = ("seed", ctypes.c_int64(generator.initial_seed()).value, "draws", 0)
            entries = [self.of_python(part) for part in fields]
            self._seen[key] = self._rows.add(("object", entries, "torch.Generator"))
        return self._seen[key]

    def _storage(self, storage: Any) -> int:
        address, size = storage.data_ptr(), storage.nbytes()
        if size == 0:
            return self._rows.add(("plain", b""))
        # Tensor.numpy would do, but leaves the user's storage unable to grow for good.
        memory: Any = (ctypes.c_char * size).from_address(address)
        memory.owner = storage
        return self._rows.intern(("plain", memory), key=(address, size))
