"""A compiled module's attributes: its state, and the constants that stay readable."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np

from tvmlite import _core


class Attributes(Mapping[str, Any]):
    """The attributes that a program writes or that were named in `mutable`, by dotted path.

    A tensor that is read is a view of the state. One that is assigned is copied.
    """

    def __init__(self, instance: _core.Instance) -> None:
        self._instance = instance

    def __getitem__(self, path: str) -> Any:
        if not isinstance(path, str):
            raise KeyError(path)
        return _core.get_attribute(self._instance, path)

    def __setitem__(self, path: str, value: object) -> None:
        _core.set_attribute(self._instance, path, value)

    def __iter__(self) -> Iterator[str]:
        return iter(_core.attribute_paths(self._instance))

    def __len__(self) -> int:
        return len(_core.attribute_paths(self._instance))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<tvmlite attributes {list(self)}>"


class Submodule:
    """A submodule or another object of a compiled module, with its attributes."""

    # Mangled, so that they hide no attribute of the script's.
    __slots__ = ("__instance", "__path")
    __instance: _core.Instance
    __path: str

    def __init__(self, instance: _core.Instance, path: str) -> None:
        object.__setattr__(self, "_Submodule__instance", instance)
        object.__setattr__(self, "_Submodule__path", path)

    def __getattr__(self, name: str) -> Any:
        path = f"{self.__path}.{name}"
        if not has_attribute(self.__instance, path):
            raise AttributeError(
                f"{self.__path} has no attribute {name!r}; of a submodule, a compiled module keeps "
                "the attributes and no methods"
            )
        return read_attribute(self.__instance, path)

    def __setattr__(self, name: str, value: object) -> None:
        assign_attribute(self.__instance, f"{self.__path}.{name}", value)

    def __getitem__(self, key: int | slice | str) -> Any:
        """A child, as of a Sequential, a ModuleList, a ModuleDict or a ParameterList."""
        if isinstance(key, str):
            if key not in self:
                raise KeyError(key)
            return getattr(self, key)
        return list(self)[key] if isinstance(key, slice) else getattr(self, self.__children()[key])

    def __children(self) -> list[str]:
        return [
            name
            for name in self.__dir__()
            if name.isdigit()
            or _core.attribute_kind(self.__instance, f"{self.__path}.{name}") == "object"
        ]

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self.__children())

    def __len__(self) -> int:
        return len(self.__children())

    def __contains__(self, name: object) -> bool:
        return name in self.__dir__()

    def __bool__(self) -> bool:
        return True

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"{self.__path} is compiled into its callers, and cannot be called by itself: give the "
            "model a method that calls it, marked @torch.jit.export"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"cannot copy or pickle {self.__path} by itself, only the whole module")

    def __dir__(self) -> list[str]:
        return _core.attribute_names(self.__instance, self.__path)

    def __repr__(self) -> str:
        return f"<tvmlite submodule {self.__path}: {', '.join(self.__dir__())}>"


def has_attribute(instance: _core.Instance, path: str) -> bool:
    return path.isprintable() and _core.attribute_kind(instance, path) is not None


def read_attribute(instance: _core.Instance, path: str) -> Any:
    kind = _core.attribute_kind(instance, path)
    if kind == "object":
        return Submodule(instance, path)
    if kind == "state":
        return _core.get_attribute(instance, path)
    if kind == "folded":
        raise AttributeError(
            f"{path} was folded into other weights, or no compiled method needs it, so it was not "
            f"kept: compile the original model with mutable=[{path!r}] to keep it"
        )
    value = _core.get_constant(instance, path)
    if isinstance(value, np.ndarray):
        value.flags.writeable = False  # it is a copy, so a write would be lost
    return value


def assign_attribute(instance: _core.Instance, path: str, value: object) -> None:
    kind = _core.attribute_kind(instance, path)
    if kind is None:
        raise AttributeError(f"the model has no attribute {path!r}")
    if kind == "object":
        raise AttributeError(f"{path} cannot be replaced: assign its attributes instead")
    if kind != "state":
        raise AttributeError(
            f"{path} is a constant of the compiled program: to assign it, pass "
            f"mutable=[{path!r}] to tvmlite.compile or tvmlite.load of the original model"
        )
    _core.set_attribute(instance, path, value)
