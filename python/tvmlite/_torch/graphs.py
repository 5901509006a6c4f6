"""Walks TorchScript graphs, and expands every call in them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tvmlite._description import Description
from tvmlite._torch import advice, schemas
from tvmlite._torch.branches import BranchBuilder
from tvmlite._torch.calls import Callees, inline
from tvmlite._torch.places import Place, is_native_class
from tvmlite._torch.sources import Caller, Sources
from tvmlite._torch.traces import MENDED_KINDS, lost_number
from tvmlite._torch.types import OBJECTS, Types, parts, short_name
from tvmlite._torch.values import DTYPES, Field, FieldAt, Values

_C: Any = torch._C
_NO_GRAD = "__torch__.torch.autograd.grad_mode."
_PLAIN_TYPES = frozenset(("IntType", "BoolType", "FloatType", "StringType"))
# The source of an If is the text of all that it holds, so deeper ones take their condition's line.
_SHALLOW = 16
_READ_LISTS = frozenset(("aten::tensor", "aten::as_tensor"))
_DTYPE_OF_ITEMS = {"IntType": torch.int64, "BoolType": torch.bool, "ComplexType": torch.complex64}


class Model:
    """What the methods of one model share."""

    def __init__(self, modules: Sequence[Any], methods: Sequence[Any]) -> None:
        self.description = Description()
        self.types = Types(self.description, modules)
        self.values = Values(self.description, self.types)
        self.sources = Sources(self.description)
        self.callees = Callees(self.types.modules)
        self.constants: list[FieldAt] = []
        """Those that hold tensors or objects, and so become fields of the root."""
        self.operator_kinds: set[str] = set()
        self._methods = methods

    @functools.cached_property
    def _whole_graphs(self) -> list[Any]:
        """A call through an interface depends on code that is walked after it."""
        return [inline(method.graph.copy()) for method in self._methods]

    def _all_nodes(self, kind: str) -> list[Any]:
        return [node for graph in self._whole_graphs for node in graph.findAllNodes(kind)]

    @functools.cached_property
    def reassigned(self) -> set[str]:
        """The names of the attributes that some method sets to an object."""
        stores = self._all_nodes("prim::SetAttr")
        return {node.s("name") for node in stores if node.inputsAt(1).type().kind() in OBJECTS}

    def implementations(self, interface: Any) -> list[Any]:
        for node in self._all_nodes("prim::CreateObject"):
            self.types.of(node.output().type())
        return self.types.implementations(interface)

    def field(self, class_type: Any, name: str) -> Field:
        return self.values.fields[class_type.annotation_str][name]


@dataclass(frozen=True)
class Submodule:
    """A module that a variable is known to hold."""

    module: Any
    path: tuple[str, ...]

    def child(self, name: str) -> Submodule:
        return Submodule(self.module.getattr(name), (*self.path, name))


@dataclass
class Frame:
    """One expansion of a graph: our variable for each of its values."""

    scope: str
    caller: Caller = None
    variables: dict[int, int] = field(default_factory=dict)


# pybind ends each iteration with a C++ exception, which costs more than the rest of a node.
def _keeps_fractions(arange: Any) -> bool:
    may_be_fractional = any(v.type().kind() in ("FloatType", "NumberType") for v in _inputs(arange))
    return may_be_fractional and torch.__version__ >= "2.14"


def _inputs(node: Any) -> list[Any]:
    return [node.inputsAt(i) for i in range(node.inputsSize())]


def _outputs(node: Any) -> list[Any]:
    return [node.outputsAt(i) for i in range(node.outputsSize())]


def _is_grad_or_autocast(class_name: str) -> bool:
    return class_name.startswith("__torch__.torch.") and (
        class_name.startswith(_NO_GRAD) or short_name(class_name) == "autocast"
    )


class Walker:
    """Describes one method."""

    def __init__(self, model: Model, module: Any, root_type: int) -> None:
        self.model = model
        self.builder = BranchBuilder(model.description)
        self.root = self.builder.variable(root_type, "self")
        self._frame = Frame("")
        self._depth = 0
        self._modules = {} if module is None else {self.root: Submodule(module, ())}
        # For a run-time index into a container: the container, and for each name whether it is it.
        self._choices: dict[int, tuple[int, dict[str, int]]] = {}
        # no_grad and autocast objects leave no trace but the variables stored in their fields.
        self._erased: dict[int, dict[str, int]] = {}
        self._entered: list[tuple[int, Any]] = []
        self._expanding: list[tuple[str, str, str]] = []
        self._handlers: dict[str, Callable[[Any], None]] = {
            "prim::Constant": self._constant,
            "prim::Uninitialized": self._uninitialized,
            "prim::If": self._control,
            "prim::Loop": self._control,
            "prim::GetAttr": self._get_attribute,
            "prim::SetAttr": self._set_attribute,
            "prim::CreateObject": self._create_object,
            "prim::isinstance": self._isinstance,
            "prim::CallFunction": self._call_function,
            "prim::CallMethod": self._call_method,
            "prim::ModuleContainerIndex": self._index_container,
            "prim::Enter": self._enter,
            "prim::Exit": self._exit,
            "prim::RaiseException": self._raise,
            "prim::fork": self._fork,
            "aten::wait": self._wait,
            "prim::PythonOp": self._python_call,
        }

    def expand(self, graph: Any, arguments: Sequence[int], scope: str = "") -> int:
        """Emits a graph's nodes, and returns its result."""
        outer, source = self._frame, self.builder.source
        self._frame = Frame(scope, self.model.sources.as_caller(source))
        for value, variable in zip(graph.inputs(), arguments, strict=True):
            self._bind(value, variable)
        (result,) = self._walk(graph.block())
        self._frame, self.builder.source = outer, source
        return result

    # Variables.

    def _bind(self, value: Any, variable: int) -> None:
        self._frame.variables[value.unique()] = variable

    def _use(self, values: Sequence[Any]) -> list[int]:
        return [self._frame.variables[value.unique()] for value in values]

    def _define(self, values: Sequence[Any]) -> list[int]:
        variables = []
        for value in values:
            name = value.debugName().partition(".")[0]
            type_ = self.model.types.of(value.type())
            variables.append(self.builder.variable(type_, None if name.isdigit() else name))
            self._bind(value, variables[-1])
        return variables

    # Nodes.

    def _walk(self, block: Any) -> list[int]:
        depth = len(self._entered)
        for node in block.nodes():
            kind = node.kind()
            if kind != "prim::Constant" and (kind != "prim::If" or self._depth < _SHALLOW):
                self.builder.source = self.model.sources.of(
                    node, self._frame.scope, self._frame.caller
                )
            if kind in self._handlers:
                self._handlers[kind](node)
            else:
                self._operator(node, kind)
        del self._entered[depth:]  # a `with` that always raises has no exit
        return self._use(_inputs(block.returnNode()))

    def _operator(self, node: Any, kind: str) -> None:
        schema = schemas.CONTAINERS.get(kind) or node.schema()
        schema = schemas.SYNONYMS.get(schema, schema)
        if schema == "(no schema)":
            self._unsupported(node, kind, advice.for_name(kind))
            return
        self.model.operator_kinds.add(kind)
        inputs = self._use(_inputs(node))
        if kind in MENDED_KINDS and (number := lost_number(node)) is not None:
            inputs[1] = self._wrapped_number(number)
        elif kind == "aten::arange" and _keeps_fractions(node):
            schema = schema.replace(kind, schemas.FRACTIONAL_ARANGE, 1)
        elif kind in _READ_LISTS and inputs[1] == self.builder.literal(None):
            # An empty list does not show its item type at run time.
            if dtype := _DTYPE_OF_ITEMS.get(parts(node.inputsAt(0).type())[-1].kind()):
                inputs[1] = self.builder.literal(DTYPES[dtype])
        self.builder.call(schema, inputs, self._define(_outputs(node)), advice.for_name(kind))

    def _unsupported(self, node: Any, label: str, hint: str | None) -> None:
        operator = self.model.description.unsupported(label, hint)
        self.builder.emit(operator, self._use(_inputs(node)), self._define(_outputs(node)))

    def _python_call(self, node: Any) -> None:
        self._unsupported(node, f"prim::PythonOp[{node.pyname()}]", advice.PYTHON)

    def _control(self, node: Any) -> None:
        source, blocks = self.builder.source, []
        self._depth += 1
        for inner in node.blocks():
            with self.builder.block(self._define(_outputs(inner.paramNode()))) as block:
                block.results += self._walk(inner)
            blocks.append(block)
        self._depth -= 1
        self.builder.source = source
        kind = node.kind().removeprefix("prim::").lower()
        self.builder.control(kind, self._use(_inputs(node)), self._define(_outputs(node)), blocks)

    def _isinstance(self, node: Any) -> None:
        (value,), tests = self._use(_inputs(node)), []
        for type_ in node.tys("types"):
            if type_.kind() == "AnyTupleType":
                tests.append(self.builder.test(schemas.IS_TUPLE, value))
            else:
                tests.append(self.builder.has_type(value, self.model.types.of(type_)))
        self._bind(node.output(), self.builder.any_of(tests))

    # Constants.

    def _uninitialized(self, node: Any) -> None:
        value = node.output()
        self._bind(value, self.builder.undefined(self.model.types.of(value.type())))

    def _constant(self, node: Any) -> None:
        value, model = node.output(), self.model
        type_ = value.type()
        kind = type_.kind()
        if kind == "FunctionType":
            return
        if not node.hasAttributes():
            self._bind(value, self.builder.literal(None))
            return
        if kind in _PLAIN_TYPES:
            row = model.description.plain(value.toIValue())
        elif kind == "TensorType" and not isinstance(number := value.toIValue(), torch.Tensor):
            row = model.values.wrapped_number(number)
        elif any(
            part.kind() in ("TensorType", "AnyType", "GeneratorType", *OBJECTS)
            for part in parts(type_)
        ):
            self._constant_field(node, type_)
            return
        else:
            try:
                row = model.values.of_place(Place.of_constant(node))
            except advice.Refused as refusal:
                self._unsupported(node, refusal.what, refusal.advice)
                return
        self._bind(value, self.builder.constant(model.types.of(type_), row))

    def _constant_field(self, node: Any, type_: Any) -> None:
        name, use = f"#{len(self.model.constants)}", Field(type_)
        self.model.constants.append((name, Place.of_constant(node), use))
        inputs = [self.root, self.builder.literal(name)]
        use.readers.append(
            self.builder.call(schemas.GET_ATTR, inputs, self._define(_outputs(node)))
        )

    def _wrapped_number(self, number: complex) -> int:
        tensor = self.model.description.type("tensor")
        return self.builder.constant(tensor, self.model.values.wrapped_number(number))

    # Objects.

    def _create_object(self, node: Any) -> None:
        value = node.output()
        class_name = value.type().annotation_str
        if is_native_class(value.type()):
            self._unsupported(node, class_name, advice.CUSTOM_CLASS)
        elif _is_grad_or_autocast(class_name):
            erased = self.builder.undefined(self.model.types.of(value.type()))
            self._erased[erased] = {}
            self._bind(value, erased)
        else:
            inputs = [self.builder.literal(class_name)]
            self.builder.call(schemas.CREATE_OBJECT, inputs, self._define([value]))

    def _get_attribute(self, node: Any) -> None:
        (owner,), name, value = self._use(_inputs(node)), node.s("name"), node.output()
        if owner in self._erased:
            self._bind(value, self._erased[owner][name])
        else:
            (result,) = self._define([value])
            self._read_field(owner, node.inputsAt(0).type(), name, value.type(), result)

    def _read_field(self, owner: int, class_type: Any, name: str, type_: Any, result: int) -> None:
        reader = self.builder.call(schemas.GET_ATTR, [owner, self.builder.literal(name)], [result])
        use = self.model.field(class_type, name)
        use.type = type_
        use.readers.append(reader)
        known = self._modules.get(owner)
        if known and type_.kind() in OBJECTS and _C.ModuleDict(known.module).contains(name):
            self._modules[result] = known.child(name)

    def _set_attribute(self, node: Any) -> None:
        (owner, value), name = self._use(_inputs(node)), node.s("name")
        if owner in self._erased:
            self._erased[owner][name] = value
            return
        self.model.field(node.inputsAt(0).type(), name)
        self.builder.call(schemas.SET_ATTR, [owner, self.builder.literal(name), value])

    # Calls.

    def _inline(
        self, class_type: Any, name: str, receiver: int, arguments: Sequence[tuple[int, Any]] = ()
    ) -> int:
        """Emits a call of a method. The arguments come with their types."""
        known = self._modules.get(receiver)
        scope = ".".join(known.path) if known else self._frame.scope
        call = (class_type.annotation_str, name, scope)
        if call in self._expanding:
            self.builder.refuse(f"recursive calls of {name} through an interface are not supported")
            return self.builder.undefined(self.model.description.type("any"))
        self._expanding.append(call)
        graph = self.model.callees.method(class_type, name, [type_ for _, type_ in arguments])
        result = self.expand(graph, [receiver, *(variable for variable, _ in arguments)], scope)
        self._expanding.pop()
        return result

    def _call_function(self, node: Any) -> None:
        function, *values = _inputs(node)
        graph = self.model.callees.function(function, [value.type() for value in values])
        self._bind(node.output(), self.expand(graph, self._use(values), self._frame.scope))

    def _call_method(self, node: Any) -> None:
        values, name = _inputs(node), node.s("name")
        (receiver, owner), *arguments = zip(
            self._use(values), (v.type() for v in values), strict=True
        )

        def call(class_type: Any, target: int) -> int:
            return self._inline(class_type, name, target, arguments)

        if owner.kind() != "ClassType":
            type_ = self.model.types.of(node.output().type())
            self._bind(node.output(), self._dispatch(owner, receiver, call, type_))
        elif is_native_class(owner):
            hint = advice.for_name(owner.annotation_str) or advice.CUSTOM_CLASS
            self._unsupported(node, f"{short_name(owner.annotation_str)}.{name}", hint)
        else:
            self._bind(node.output(), call(owner, receiver))

    def _is_settled(self, variable: int) -> bool:
        """Whether it holds the module that it holds now in every run."""
        known = self._modules.get(variable)
        return known is not None and self.model.reassigned.isdisjoint(known.path)

    def _dispatch(
        self, interface: Any, receiver: int, call: Callable[[Any, int], int], type_: int
    ) -> int:
        """Emits a call through an interface, as a call of each class that the receiver may have."""
        builder = self.builder

        def call_module(target: int) -> int:
            return call(self._modules[target].module._type(), target)

        def call_child(container: int, name: str) -> int:
            return call_module(self._child(container, name))

        if self._is_settled(receiver):
            return call_module(receiver)
        self._modules.pop(receiver, None)
        if receiver in self._choices:
            container, tests = self._choices[receiver]
            cases = [
                (tests[name], functools.partial(call_child, container, name)) for name in tests
            ]
        else:
            cases = [
                (
                    builder.has_type(receiver, self.model.types.of(each)),
                    functools.partial(call, each, receiver),
                )
                for each in self.model.implementations(interface)
            ]
            with builder.when(builder.none_of([test for test, _ in cases])):
                builder.refuse(
                    f"this {interface.annotation_str} is of a class that was not compiled"
                )
        return builder.select(cases, type_, builder.undefined(type_))

    def _child(self, container: int, name: str) -> int:
        known = self._modules[container]
        child = known.child(name)
        type_ = child.module._type()
        result = self.builder.variable(self.model.types.of(type_))
        self._read_field(container, known.module._type(), name, type_, result)
        self._modules[result] = child
        return result

    def _index_container(self, node: Any) -> None:
        builder, value = self.builder, node.output()
        container, key = self._use(_inputs(node))
        if not self._is_settled(container):
            self._unsupported(node, node.kind(), "index the container through self")
            return
        by_position = node.inputsAt(1).type().kind() == "IntType"
        equal = schemas.INTS_EQUAL if by_position else schemas.STRINGS_EQUAL
        tests = {}
        for name, _ in _C.ModuleDict(self._modules[container].module).items():
            if name.isdigit() or not by_position:
                label = builder.literal(int(name) if by_position else name)
                tests[name] = builder.test(equal, key, label)
        with builder.when(builder.none_of(list(tests.values()))):
            inputs = [builder.literal("the container has no module {}"), key]
            message = builder.compute(schemas.FORMAT, inputs, self.model.description.type("str"))
            builder.call(schemas.RAISE, [message, builder.literal("builtins.RuntimeError")])
        type_ = self.model.types.of(value.type())
        # Calls pick the module for themselves, which keeps its attributes foldable.
        result = builder.undefined(type_)
        if any(use.user.kind() != "prim::CallMethod" or use.offset for use in value.uses()):
            cases = [
                (tests[name], functools.partial(self._child, container, name)) for name in tests
            ]
            result = builder.select(cases, type_, result)
        self._choices[result] = (container, tests)
        self._bind(value, result)

    def _fork(self, node: Any) -> None:
        inputs = self._use(_inputs(node))
        self._bind(node.output(), self.expand(node.g("Subgraph"), inputs, self._frame.scope))

    def _wait(self, node: Any) -> None:
        self._bind(node.output(), *self._use(_inputs(node)))

    # `with`.

    def _enter(self, node: Any) -> None:
        (manager,), class_type = self._use(_inputs(node)), node.inputsAt(0).type()
        result = None
        if manager not in self._erased:
            result = self._inline(class_type, "__enter__", manager)
            self._entered.append((manager, class_type))
        elif "_enabled" in self._erased[manager]:
            with self.builder.when(self._erased[manager]["_enabled"]):
                operator = self.model.description.unsupported("torch.autocast", advice.AUTOCAST)
                self.builder.emit(operator, (), ())
        self._bind(node.output(), self.builder.literal(None) if result is None else result)

    def _exit(self, node: Any) -> None:
        if self._use(_inputs(node))[0] not in self._erased:
            self._leave_innermost()

    def _leave_innermost(self) -> None:
        manager, class_type = self._entered.pop()
        self._inline(
            class_type, "__exit__", manager, [(self.builder.literal(None), _C.AnyType.get())] * 3
        )

    def _raise(self, node: Any) -> None:
        entered = list(self._entered)
        while self._entered:
            self._leave_innermost()
        self._entered = entered
        self._operator(node, node.kind())
