"""Compiled modules, their methods and their state."""

from __future__ import annotations

import collections
import copyreg
import io
import re
import types
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tvmlite import _core
from tvmlite._attributes import Attributes, assign_attribute, has_attribute, read_attribute
from tvmlite._files import PathOrFile
from tvmlite._interop import raise_unsupported
from tvmlite._options import Options
from tvmlite._saving import write_instance

# The displays are imported when they are used, which keeps `import tvmlite` quick.
if TYPE_CHECKING:
    from tvmlite._display.profile import Profile

_STAGES = ("converted", "optimized", "bytecode")
_SETUP_METHODS = ("eval", "train", "to", "cpu", "float", "double", "half", "load_state_dict")


class _PerInstance:
    """An attribute that each instance works out for itself, and that the class has too."""

    def __init__(self, of_instance: Callable[[Any], object], of_class: object = None) -> None:
        self._of_instance = of_instance
        self._of_class = of_class

    def __get__(self, instance: object, owner: type) -> Any:
        return self._of_class if instance is None else self._of_instance(instance)


def _signature(caller: _core.Caller) -> object:
    from tvmlite._display.signatures import signature_of

    return signature_of(caller)


def _profile(caller: _core.Caller, /, *args: Any, **kwargs: Any) -> Profile:
    """Makes one call, and reports its time by operator and by source line."""
    from tvmlite._display.profile import Profile

    return Profile(*_core.profile(caller, *args, **kwargs))


class Method(_core.Caller):
    """A compiled method, bound to its module's state. Call it as the script's."""

    __module__ = "tvmlite"
    __doc__ = _PerInstance(lambda method: "\n".join(signature_texts(method)), __doc__)
    __signature__ = _PerInstance(_signature)

    profile = _profile

    def __reduce__(self) -> tuple[object, ...]:
        return Method, _core.target(self)

    def __repr__(self) -> str:
        return f"<tvmlite.Method {' | '.join(signature_texts(self))}>"


class Module(_core.Caller):
    """A compiled model with its state, made by `tvmlite.compile` or `tvmlite.load`.

    Call it, or any of its exported methods, as the script's. Any number of threads may. The
    script's attributes and submodules are its attributes too.
    """

    # Every public name here hides an exported method of that name, so there are never to be more.
    __module__ = "tvmlite"
    __signature__ = _PerInstance(_signature)

    profile = _profile
    methods: Mapping[str, Method]
    """Every method by name, also those whose names the module's own members take."""

    @property
    def attributes(self) -> Attributes:
        """What the program writes or `mutable` names, to read or assign by dotted path."""
        return Attributes(instance_of(self))

    def copy(self) -> Module:
        """A module with the same weights, and a copy of the state for its own."""
        return make_module(_core.copy(instance_of(self)))

    def ir(self, method: str = "forward", stage: str = "optimized") -> str:
        """A method as text: "converted", "optimized" or "bytecode"."""
        if stage not in _STAGES:
            raise ValueError(f"stage must be one of {', '.join(_STAGES)}, not {stage!r}")
        instance, overloads = _core.target(find_method(self, method))
        return "\n".join(_core.ir(instance, index, stage) for index in overloads)

    def op_counts(self, method: str = "forward") -> dict[str, int]:
        """How often each operator occurs after the passes, under its name in the source."""
        instance, overloads = _core.target(find_method(self, method))
        counts: collections.Counter[str] = collections.Counter()
        blocks = [_core.graph(instance, index) for index in overloads]
        while blocks:
            for _, kind, name, _, _, _, inner in blocks.pop()[1]:
                blocks += inner
                if kind != "region":
                    counts[name] += 1
        return dict(sorted(counts.items()))

    def graph(self, method: str = "forward", depth: int | None = None) -> Any:
        """A method as a `graphviz.Digraph`, which a notebook draws. This needs the extra `viz`.

        Submodules `depth` names deep are folded into one box; by default, as few as will fit.
        """
        from tvmlite._display.drawing import draw

        return draw(find_method(self, method), depth)

    def explain(self, method: str = "forward") -> str:
        """What each pass did to a method, why each clone stayed and each fast path was missed."""
        from tvmlite._display.explanation import explain

        return explain(find_method(self, method))

    def save(self, file: PathOrFile) -> None:
        """Writes every method, the weights and the current state, for `tvmlite.load`.

        A path is written as `open` would write it, but a failure leaves the old file whole.
        """
        write_instance(instance_of(self), file)

    def __reduce__(self) -> tuple[object, ...]:
        return checked_module, (instance_of(self),)

    def __copy__(self) -> Module:
        return self.copy()

    def __repr__(self) -> str:
        from tvmlite._display.summary import summarize

        return summarize(self).text()

    def _repr_html_(self) -> str:
        from tvmlite._display.summary import summarize

        return summarize(self).html()

    def __getattr__(self, name: str) -> Any:
        """Reached only for a name that is missing: exported methods are in the instance's dict."""
        if has_attribute(instance_of(self), name):
            return read_attribute(instance_of(self), name)
        if name in _SETUP_METHODS:
            hint = f"call {name}() on the PyTorch module, before you compile it"
        else:
            hint = (
                f"its methods are {', '.join(vars(self).get('methods', ()))}; others need "
                "@torch.jit.export. dir() lists its attributes, and the state is in .attributes"
            )
        raise AttributeError(f"a compiled module has no attribute {name!r}: {hint}")

    def __setattr__(self, name: str, value: object) -> None:
        if has_attribute(instance_of(self), name):
            assign_attribute(instance_of(self), name, value)
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *_core.attribute_names(instance_of(self), "")})


def instance_of(caller: _core.Caller) -> _core.Instance:
    return _core.target(caller)[0]


def find_method(module: Module, name: str) -> Method:
    if name not in module.methods:
        raise ValueError(f"no method {name!r}: this module has {', '.join(module.methods)}")
    return module.methods[name]


def signature_texts(caller: _core.Caller) -> list[str]:
    """A line such as `forward(x: Tensor, n: int = 3) -> Tensor` for each overload."""
    instance, overloads = _core.target(caller)
    signatures = _core.signatures(instance)
    texts = []
    for name, arguments, result, *_ in (signatures[index] for index in overloads):
        parts: list[str] = []
        for argument, annotation, default, keyword_only in arguments:
            if keyword_only and "*" not in parts:
                parts.append("*")
            parts.append(f"{argument}: {annotation}" + (f" = {default}" if default else ""))
        texts.append(f"{name}({', '.join(parts)}) -> {result}")
    return texts


def make_module(instance: _core.Instance) -> Module:
    indices = {signature[0]: (i,) for i, signature in enumerate(_core.signatures(instance))}
    overloads: dict[str, tuple[int, ...]] = {}
    for name, index in sorted(indices.items()):
        if match := re.fullmatch(r"(.+)__\d+", name):
            overloads[match[1]] = overloads.get(match[1], ()) + index
    overloads.update(indices)
    module = Module(instance, overloads.pop("__call__", ()) or overloads.get("forward", ()))
    methods = {name: Method(instance, overloads[name]) for name in sorted(overloads)}
    vars(module).update({name: methods[name] for name in methods.keys() - dir(Module)})
    vars(module)["methods"] = types.MappingProxyType(methods)
    return module


def checked_module(instance: _core.Instance) -> Module:
    """The module of a new instance, unless a method that must compile did not."""
    failures = [
        failure
        for index, (*_, required, _) in enumerate(_core.signatures(instance))
        if required and (failure := _core.unsupported(instance, index))
    ]
    if failures:
        raise_unsupported(failures)
    return make_module(instance)


def extra_files(module: Module) -> dict[str, bytes]:
    """The files that were stored beside the model, such as the `_extra_files` of a `.pt`."""
    if not isinstance(module, _core.Caller):
        raise TypeError(f"expected a module from tvmlite.load, not {type(module).__name__}")
    files = _core.extra_files(instance_of(module))
    return {name.decode(errors="surrogateescape"): content for name, content in files}


def _reduce_instance(instance: _core.Instance) -> tuple[Any, ...]:
    """A module and its methods pickle as views of one instance, which pickle stores once."""
    contents = io.BytesIO()
    write_instance(instance, contents)
    return unpickle_instance, (contents.getvalue(),)


copyreg.pickle(_core.Instance, _reduce_instance)


# Pickles, new or old, name these functions and `checked_module`, which keep their names and places.
def unpickle_instance(contents: bytes) -> _core.Instance:
    return _core.load_bytes(contents, Options())


def unpickle_module(contents: bytes) -> Module:
    return checked_module(_core.load_bytes(contents, Options()))


def unpickle_method(module: Module, overloads: tuple[int, ...]) -> Method:
    return Method(instance_of(module), overloads)
