"""Dataclasses and other containers of a library's own, among a program's arguments and results.

A program names such a class as PyTorch's registry of containers ("pytrees") does. A file can make
us call only a class that is registered there, and import nothing.
"""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from typing import Any

# As in frontend/export/structures.h.
CLASS_PREFIX, _CONTEXT = "__export__.", "#context"

# A container's context is what its class needs, beside the children, to make it again. These are
# those of live programs, by their texts in the transcript.
_live_contexts: dict[type, dict[Any, object]] = {}
_UNSAVED = "of one process, #"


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


def _dumped(cls: type, context: object) -> Any:
    """As a .pt2 holds it, which is mostly JSON in a string. None if it could not be saved."""
    registration = _pytree().SUPPORTED_SERIALIZED_TYPES.get(cls)
    try:
        if registration and registration.to_dumpable_context:
            return json.loads(json.dumps(registration.to_dumpable_context(context)))
        return json.dumps(context, cls=_pytree().EnumEncoder)
    except TypeError:
        live = _live_contexts.get(cls, {})
        return next((text for text, known in live.items() if known == context), None)


def remembered_context(cls: type, context: object) -> Any:
    """A live program's context in its transcript. One that JSON cannot hold gets a unique name."""
    dumped = _dumped(cls, context)
    if dumped is None:
        dumped = f"{context!r:.200} {_UNSAVED}{os.urandom(8).hex()}"
    if isinstance(dumped, str) and cls not in (dict, list, tuple):
        _live_contexts.setdefault(cls, {})[dumped] = context
    return dumped


def _are_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _field_names(dumped: Any) -> list[str] | None:
    """The names of the children, if that is what the context says. As `read_object` in C."""
    try:
        context = json.loads(dumped) if isinstance(dumped, str) else dumped
    except ValueError:
        return None
    is_pair = isinstance(context, list) and len(context) == 2 and all(map(_are_names, context))
    return context[0] if is_pair else context if _are_names(context) else None


def rebuild(name: str, fields: dict[str, Any]) -> object:
    """The result of this class, or a stand-in for it."""
    cls, written = _registered_class(name), fields.pop(_CONTEXT, None)
    live = _live_contexts.get(cls, {})
    if cls is None or (written is not None and _UNSAVED in written and written not in live):
        return Record(fields) if written is None else tuple(fields.values())
    if written is None and dataclasses.is_dataclass(cls):
        return cls(**fields)  # type: ignore[operator]
    if written is None or written in live:
        context = live.get(written, list(fields))
    else:
        read = _pytree().SUPPORTED_SERIALIZED_TYPES[cls].from_dumpable_context or json.loads
        context = read(written)
    return _pytree().SUPPORTED_NODES[cls].unflatten_fn(list(fields.values()), context)


def is_container(cls: type) -> bool:
    return bool(_pytree()) and cls in _pytree().SUPPORTED_NODES


def fields_of(value: object) -> dict[str, Any]:
    """An argument's attributes, or the children and the context that its registration gives it."""
    cls = type(value)
    if not is_container(cls):
        return vars(value)
    children, context = _pytree().SUPPORTED_NODES[cls].flatten_fn(value)
    dumped = _dumped(cls, context)
    names = _field_names(dumped)
    if names is not None and len(names) == len(children):
        return dict(zip(names, children, strict=True))
    text = repr(context) if dumped is None else dumped if isinstance(dumped, str) else "null"
    return {str(i): child for i, child in enumerate(children)} | {_CONTEXT: text}
