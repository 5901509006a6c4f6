"""Dataclasses and other containers of a library's own, among a program's arguments and results.

A program names such a class as PyTorch's registry of containers ("pytrees") does. A file can make
us call only a class that is registered there, and import nothing.
"""

from __future__ import annotations

import dataclasses
import json
import sys
from typing import Any

# As in frontend/export/structures.h.
CLASS_PREFIX, _CONTEXT = "__export__.", "#context"


class Record(dict[str, Any]):
    """A result whose class is not loaded. Read its fields by name, by key or by position."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"this result has no field {name!r}, only {', '.join(self)}")
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


def _pytree() -> Any:
    """None in a process that has not imported PyTorch."""
    return sys.modules.get("torch.utils._pytree")


def registered_name(cls: type) -> str:
    registration = _pytree().SUPPORTED_SERIALIZED_TYPES.get(cls)
    if (
        registration
        and registration.serialized_type_name != _pytree().NO_SERIALIZED_TYPE_NAME_FOUND
    ):
        return str(registration.serialized_type_name)
    return f"{cls.__module__}.{cls.__qualname__}"


def _registered_class(name: str) -> Any:
    if not (pytree := _pytree()):
        return None
    name = name.removeprefix(CLASS_PREFIX)
    unnamed = (cls for cls in reversed(pytree.SUPPORTED_NODES) if registered_name(cls) == name)
    return pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name) or next(unnamed, None)


def named_tuple_class(name: str, fields: list[str]) -> Any:
    """The class of an exported program's named tuple, if this process has it; otherwise None."""
    if not name.startswith(CLASS_PREFIX):
        return None
    module, _, own_name = name.removeprefix(CLASS_PREFIX).rpartition(".")
    cls = _registered_class(name) or getattr(sys.modules.get(module), "__dict__", {}).get(own_name)
    is_tuple = isinstance(cls, type) and issubclass(cls, tuple)
    return cls if is_tuple and getattr(cls, "_fields", None) == tuple(fields) else None


def rebuild(name: str, fields: dict[str, Any]) -> object:
    """The result of this class, or a stand-in for it."""
    cls, written = _registered_class(name), fields.pop(_CONTEXT, None)
    if cls is None or written == "unknown":
        return Record(fields) if written is None else tuple(fields.values())
    if written is None and dataclasses.is_dataclass(cls):
        return cls(**fields)  # type: ignore[operator]
    read = _pytree().SUPPORTED_SERIALIZED_TYPES[cls].from_dumpable_context or json.loads
    context = list(fields) if written is None else read(written)
    return _pytree().SUPPORTED_NODES[cls].unflatten_fn(list(fields.values()), context)


def fields_of(value: object) -> dict[str, Any]:
    """An argument's attributes, or the children that its registration gives it."""
    registration = _pytree() and _pytree().SUPPORTED_NODES.get(type(value))
    if not registration or dataclasses.is_dataclass(value):
        return vars(value)
    children, context = registration.flatten_fn(value)
    are_names = isinstance(context, (list, tuple)) and all(isinstance(n, str) for n in context)
    names = context if are_names and len(context) == len(children) else range(len(children))
    return dict(zip(map(str, names), children, strict=True))
