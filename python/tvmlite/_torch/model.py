"""Chooses a model's methods, and describes each with its signature."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from tvmlite._description import Argument
from tvmlite._errors import UnsupportedError
from tvmlite._torch import advice, schemas
from tvmlite._torch.graphs import Model, Walker
from tvmlite._torch.types import enum_members, parts, short_name

_C: Any = torch._C
_ADDED_TO_CONTAINERS = {"__len__", "__contains__"}
_HOOKED = "__call__"
_MODE_DEPENDENT_OPERATOR = re.compile("dropout|batch_norm")
_MODE_DEPENDENT_MODULE = re.compile("Dropout|BatchNorm")


def describe_scripted(scripted: Any, names: Sequence[str] | None) -> object:
    is_function = isinstance(scripted, torch.jit.ScriptFunction)
    module = None if is_function else scripted._c
    class_name = scripted.qualified_name if module is None else module._type().annotation_str
    modules = [] if module is None else list(_modules_under(module))
    if module is None:
        available = {"forward": scripted}
    else:
        available = {name: module._get_method(name) for name in module._method_names()}
    methods = {name: available[name] for name in _choose(available, names)}

    model = Model(modules, list(methods.values()))
    writer = _MethodWriter(model, module, class_name)
    for name, method in methods.items():
        writer.method(name, method.schema, method.graph, names is not None or name == "forward")
    if module is not None and "forward" in methods:
        writer.hooked_forward(methods["forward"].schema, methods["forward"].graph)

    root = model.values.of_root(class_name, module, model.constants)
    _warn_if_training(model, modules)
    return model.description.finish(short_name(class_name), root, list(writer.members.values()))


def _modules_under(module: Any) -> Iterator[Any]:
    yield module
    for _, child in _C.ModuleDict(module).items():
        yield from _modules_under(child)


def _private_helpers(methods: dict[str, Any]) -> set[str]:
    """Such as torchvision's _forward_impl, which would double compile time and memory."""
    graphs = [method.graph for method in methods.values()]
    return {
        call.s("name")
        for graph in graphs
        for call in graph.findAllNodes("prim::CallMethod")
        if call.s("name").startswith("_")
        and call.inputsAt(0).node().kind() == "prim::Param"
        and call.inputsAt(0).offset() == 0
    }


def _choose(available: dict[str, Any], names: Sequence[str] | None) -> list[str]:
    """A name stands for all of its overloads: forward__0, forward__1 and so on."""
    if not available.keys() - _ADDED_TO_CONTAINERS:
        raise UnsupportedError(
            "this module has no compiled methods: give it a forward, or mark one @torch.jit.export"
        )
    if names is None:
        helpers = _private_helpers(available) | _ADDED_TO_CONTAINERS
        return [name for name in available if name not in helpers]
    chosen = []
    for name in names:
        found = [known for known in available if re.fullmatch(rf"{re.escape(name)}(__\d+)?", known)]
        if not found:
            raise ValueError(
                f"the model has no compiled method {name!r}, only {', '.join(available)}; "
                "@torch.jit.export has a method compiled"
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def _warn_if_training(model: Model, modules: list[Any]) -> None:
    if not any(map(_MODE_DEPENDENT_OPERATOR.search, model.operator_kinds)):
        return
    for module in modules:
        class_name = module._type().annotation_str
        reads_mode = "training" in model.values.fields[class_name]
        if reads_mode or _MODE_DEPENDENT_MODULE.search(short_name(class_name)):
            if module.hasattr("training") and module.getattr("training"):
                warnings.warn(
                    "the model is in training mode, so dropout is random and batch norm uses each "
                    "batch's statistics: call .eval() on it before you trace or compile it",
                    stacklevel=5,  # the caller of tvmlite.compile
                )
                return


class _MethodWriter:
    def __init__(self, model: Model, module: Any, class_name: str) -> None:
        self._model = model
        self._module = module
        self._root_type = model.description.type("object", name=class_name)
        self.members: dict[tuple[str, str], int] = {}
        """Of the enums in signatures, by the names of the class and the member."""

    def method(self, name: str, schema: Any, graph: Any, required: bool) -> None:
        walker, arguments, variables = self._begin(schema)
        inputs = variables if self._module is None else [walker.root, *variables]
        with walker.builder.block([walker.root, *variables]) as body:
            body.results.append(walker.expand(graph, inputs))
        result_type = self._model.types.of(schema.returns[0].type)
        walker.builder.finish(name, required, arguments, result_type)

    def hooked_forward(self, schema: Any, graph: Any) -> None:
        """What calling the module does, if that is more than `forward`."""
        before, after = self._module._get_forward_pre_hooks(), self._module._get_forward_hooks()
        if not before and not after:
            return
        walker, arguments, variables = self._begin(schema)
        builder, root, types = walker.builder, walker.root, self._model.types
        argument_types = [argument.type for argument in arguments]
        tuple_type = self._model.description.type("tuple", argument_types)

        def packed() -> int:
            return builder.compute(
                schemas.CONTAINERS["prim::TupleConstruct"], variables, tuple_type
            )

        with builder.block([root, *variables]) as body:
            for hook in before:
                returned = hook.schema.returns[0].type
                value = walker.expand(hook.graph, [root, packed()])
                if returned.kind() == "TupleType":
                    variables = [builder.variable(type_) for type_ in argument_types]
                    builder.call(schemas.CONTAINERS["prim::TupleUnpack"], [value], variables)
                elif returned.kind() != "NoneType":
                    variables = [builder.unless_none(value, variables[0], argument_types[0])]
            result = walker.expand(graph, [root, *variables])
            result_type = types.of(schema.returns[0].type)
            for hook in after:
                returned = hook.schema.returns[0].type
                value = walker.expand(hook.graph, [root, packed(), result])
                if returned.kind() != "NoneType":
                    result_type = types.after_hook(returned, result_type)
                    result = builder.unless_none(value, result, result_type)
            body.results.append(result)
        builder.finish(_HOOKED, True, arguments, result_type)

    def _begin(self, schema: Any) -> tuple[Walker, list[Argument], list[int]]:
        walker = Walker(self._model, self._module, self._root_type)
        declared = schema.arguments[0 if self._module is None else 1 :]
        arguments = [self._argument(argument, schema) for argument in declared]
        variables = [walker.builder.variable(each.type, each.name) for each in arguments]
        return walker, arguments, variables

    def _argument(self, argument: Any, schema: Any) -> Argument:
        enums = [part for part in parts(argument.type) if part.kind() == "EnumType"]
        for enum in enums:
            for name, value in enum_members(enum).items():
                key = (enum.annotation_str, name)
                self.members[key] = self._model.values.enum_member(*key, value)
        default = None
        if argument.has_default_value():
            # Python cannot see an enum whose class it lacks, so that is read from the signature.
            member = re.search(rf" {argument.name}=Enum<\w+\.(\w+)>", str(schema))
            if member:
                default = self.members[enums[0].annotation_str, member[1]]
            else:
                default = self._default(argument)
        return Argument(
            argument.name, self._model.types.of(argument.type), argument.kwarg_only, default
        )

    def _default(self, argument: Any) -> int:
        try:
            return self._model.values.of_python(argument.default_value)
        except advice.Refused as refusal:
            raise UnsupportedError(f"the default of {argument.name} is {refusal}") from None
