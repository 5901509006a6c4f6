"""Attributes and constants as parts of a description, with all their sharing kept."""

import ctypes
from collections.abc import Callable, Hashable
from typing import Any

import torch

from tvmlite import _quantized
from tvmlite._interop import option_numbers
from tvmlite._torch.places import Place
from tvmlite._torch.types import OBJECTS, UNIONS, Types, declared, is_scripted_class, items

_C: Any = torch._C
_WITH_IDENTITY = ("ListType", "DictType", *OBJECTS)
_ANY_CLASS = _C.parse_schema("prim::id(AnyClassType x) -> int").arguments[0].type


def _holds_references(type_: Any) -> bool:
    """Whether reading a value into Python would fail on what it holds, or lose their identity."""
    kinds = ("EnumType", *_WITH_IDENTITY)
    return any(item.kind() in kinds or _holds_references(item) for item in items(type_))


class Values:
    def __init__(self, types: Types) -> None:
        self.shared: list[Any] = []
        self.fields: dict[str, dict[str, Any]] = {}  # the types, by class and name
        self.modules: dict[str, tuple[Any, Any]] = {}  # an instance and the constants, by class
        self._types = types
        self._seen: dict[Hashable, tuple[Any, object]] = {}  # with what keeps its address in use

    def _once(self, key: Hashable, owner: object, describe: Callable[[], Any]) -> Any:
        if key not in self._seen:
            self.shared.append(describe())
            self._seen[key] = ("shared", len(self.shared) - 1), owner
        return self._seen[key][0]

    def of_python(self, value: Any) -> Any:
        if value is None or isinstance(value, (int, float, complex, str)):
            return value
        if isinstance(value, torch.Tensor):
            return self._once(value._cdata, value, lambda: self._tensor(value))
        if isinstance(value, torch.device):
            return "device", str(value)
        if isinstance(value, (list, tuple)):
            return "list" if isinstance(value, list) else "tuple", [*map(self.of_python, value)]
        if isinstance(value, dict):
            return "dict", [(self.of_python(k), self.of_python(v)) for k, v in value.items()]
        if isinstance(value, _C.ScriptObject) and (packed := _quantized.packed_state(value)):
            return "packed", self.of_python(packed[0]), packed[1]
        if isinstance(value, _C.Generator):
            fields = [("seed", ctypes.c_int64(value.initial_seed()).value), ("draws", 0)]
            return self._once(value._cdata, value, lambda: ("object", fields, "torch.Generator"))
        return "refused", f"a value of type {type(value).__name__}", "keep it out of the model"

    def of_module(self, module: Any, concrete: Any = None) -> Any:
        """`concrete` lists the attributes of its class; making one visits all classes under it."""
        class_type = module._type()
        if not concrete or concrete.jit_type.kind() != "ClassType":
            concrete = _C.ConcreteModuleType.from_jit_type(class_type)
        types = {name: type_ for name, (type_, _) in sorted(concrete.get_attributes().items())}
        fields = [(n, self.of_place(Place.of_attribute(module, n, t))) for n, t in types.items()]
        for name, child_concrete in concrete.get_modules():
            types[name] = child_concrete.jit_type
            fields.append((name, self._submodule(module.getattr(name), child_concrete)))
        self._types.of(class_type)
        self.fields[class_type.annotation_str] = types
        self.modules[class_type.annotation_str] = module, self.of_python(concrete.get_constants())
        return "object", fields, class_type.annotation_str

    def _submodule(self, module: Any, concrete: Any = None) -> Any:
        return self._once(hash(module), module, lambda: self.of_module(module, concrete))

    def of_place(self, place: Place) -> Any:
        kind = place.type.kind()
        if kind == "EnumType":
            name = place.apply("prim::EnumName", _C.StringType.get()).read()
            value = place.apply("prim::EnumValue", place.type.containedTypes()[0]).read()
            return "enum", [("name", name), ("value", value)], place.type.annotation_str
        if kind == "InterfaceType" or (kind in UNIONS and _holds_references(place.type)):
            return self._narrowed(place)
        if kind in _WITH_IDENTITY:
            identity = place.apply("prim::unchecked_cast", _ANY_CLASS)
            address = identity.apply("prim::id", _C.IntType.get()).read()
            return self._once(("at", address), None, lambda: self._contents(place))
        try:
            return self._contents(place) if kind == "TupleType" else self.of_python(place.read())
        except (RuntimeError, AttributeError):  # Python lacks its class
            return self._narrowed(place)

    def _narrowed(self, place: Place) -> Any:
        """Finds the type of the value that is there."""
        is_union = place.type.kind() in UNIONS
        for type_ in items(place.type) if is_union else self._types.implementations(place.type):
            if place.apply("prim::isinstance", _C.BoolType.get(), mark=type_).read():
                return self.of_place(place.apply("prim::unchecked_cast", type_))
        label = f"a {place.type.annotation_str} of unknown class"
        return "refused", label, "annotate it with its own class"

    def _contents(self, place: Place) -> Any:
        kind = place.type.kind()
        if kind == "ClassType":
            return self._instance(place)
        if not _holds_references(place.type):
            return self.of_python(place.read())
        if kind != "DictType":
            return kind.removesuffix("Type").lower(), [*map(self.of_place, place.items())]
        pairs = place.apply("aten::items", _C.ListType(_C.TupleType(items(place.type))))
        return "dict", [[*map(self.of_place, pair.items())] for pair in pairs.items()]

    def _instance(self, place: Place) -> Any:
        name = place.type.annotation_str
        if not is_scripted_class(place.type):
            is_packed = name.endswith("ParamsBase") and ".sparse." not in name
            return self.of_python(place.read()) if is_packed else ("refused", name, None)
        if name in self.modules:
            return self._submodule(place.read())
        if name not in self.fields:
            self._types.of(place.type)
            try:
                names = declared(place.type, " : ")
            except RuntimeError:  # it calls into Python, so this process has its class
                names = vars(place.read())
            self.fields[name] = dict(zip(names, place.type.containedTypes(), strict=False))
        places = {n: place.apply("prim::GetAttr", t, mark=n) for n, t in self.fields[name].items()}
        return "object", [(n, self.of_place(field)) for n, field in places.items()], name

    def _tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.is_quantized and (parts := _quantized.parts_of(tensor)):
            return "quantized", self.of_python(parts)
        odd = [kind for kind in ("quantized", "mkldnn", "nested") if getattr(tensor, f"is_{kind}")]
        if odd or tensor.layout != torch.strided:
            return "refused", f"a {odd[0] if odd else 'sparse'} tensor", None
        if tensor.is_meta:
            return "refused", "a tensor on meta", None
        if (dtype := option_numbers().get(tensor.dtype)) is None:
            return "refused", f"a {tensor.dtype} tensor", "convert it to a common dtype with .to()"
        tensor = tensor.cpu().resolve_conj().resolve_neg()
        storage = tensor.untyped_storage()
        # Tensor.numpy would do, but leaves the user's storage unable to grow for good.
        memory: Any = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
        memory.owner, layout = storage, (dtype, tuple(tensor.shape), tensor.stride())
        return "tensor", memory, tensor.storage_offset(), *layout
