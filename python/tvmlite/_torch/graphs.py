"""Walks TorchScript graphs, and expands the calls that PyTorch's inliner leaves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from tvmlite._description import Block, Description, GraphBuilder
from tvmlite._torch import advice, schemas
from tvmlite._torch.places import Place, inlined_method, is_native_class
from tvmlite._torch.sources import Sources, is_traced
from tvmlite._torch.types import OBJECTS, Types, parts, short_name
from tvmlite._torch.values import DTYPES, Field, FieldAt, Values

_C: Any = torch._C
_NO_GRAD = "__torch__.torch.autograd.grad_mode."
_PLAIN_TYPES = frozenset(("IntType", "BoolType", "NoneType", "FloatType", "StringType"))
# PyTorch's default executor treats a 0-d constant as a number when it is their second operand.
_TAKE_NUMBERS = frozenset(("aten::add", "aten::sub", "aten::mul", "aten::div"))
_READ_LISTS = frozenset(("aten::tensor", "aten::as_tensor"))
_DTYPE_OF_ITEMS = {"IntType": torch.int64, "BoolType": torch.bool, "ComplexType": torch.complex64}


class Model:
    """What the methods of one model share."""

    def __init__(self) -> None:
        self.description = Description()
        self.types = Types(self.description)
        self.values = Values(self.description, self.types)
        self.sources = Sources(self.description)
        self.constants: list[FieldAt] = []
        """Those that hold tensors or objects, and so become fields of the root."""
        self.reassigned: set[str] = set()
        """The names of attributes that some method sets to an object."""
        self.operator_kinds: set[str] = set()

    def note_classes_and_assignments(self, graph: Any) -> None:
        """What a call through an interface must know of code that is walked after it."""
        for node in graph.findAllNodes("prim::CreateObject"):
            self.types.of(node.output().type())
        for node in graph.findAllNodes("prim::SetAttr"):
            if node.inputsAt(1).type().kind() in OBJECTS:
                self.reassigned.add(node.s("name"))

    def field(self, class_type: Any, name: str) -> Field:
        return self.values.fields[class_type.annotation_str][name]


@dataclass(frozen=True)
class Submodule:
    """A module that a variable is known to hold."""

    module: Any
    path: str

    def child(self, name: str) -> Submodule:
        return Submodule(self.module.getattr(name), f"{self.path}.{name}".lstrip("."))


@dataclass
class Frame:
    """One expansion of a graph: our variable for each of its values."""

    scope: str
    variables: dict[int, int] = field(default_factory=dict)


# pybind ends each iteration with a C++ exception, which costs more than the rest of a node.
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
        self.builder = GraphBuilder(model.description)
        self.root = self.builder.variable(root_type, "self")
        self._bool = model.description.type("bool")
        self._frame = Frame("")
        self._modules = {} if module is None else {self.root: Submodule(module, "")}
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
        """Emits an inlined graph's nodes, and returns its result."""
        outer, source = self._frame, self.builder.source
        self._frame = Frame(scope)
        for value, variable in zip(graph.inputs(), arguments, strict=True):
            self._bind(value, variable)
        (result,) = self._walk(graph.block())
        self._frame, self.builder.source = outer, source
        return result

    def unless_none(self, value: int, otherwise: int, type_: int) -> int:
        given = self.builder.compute(
            schemas.IS_NOT, [value, self.builder.literal(None)], self._bool
        )
        return self._select(given, lambda: value, otherwise, type_)

    def _select(self, condition: int, make: Callable[[], int], otherwise: int, type_: int) -> int:
        """Emits `make() if condition else otherwise`."""
        result = self.builder.variable(type_)
        with self._when(condition, [otherwise], [result]) as block:
            block.results.append(make())
        return result

    @contextmanager
    def _when(
        self, condition: int, otherwise: Sequence[int] = (), outputs: Sequence[int] = ()
    ) -> Iterator[Block]:
        with self.builder.block() as taken:
            yield taken
        with self.builder.block() as skipped:
            skipped.results += otherwise
        self.builder.control("if", [condition], outputs, [taken, skipped])

    def _any_of(self, conditions: Sequence[int]) -> int:
        def either(a: int, b: int) -> int:
            return self.builder.compute(schemas.OR, [a, b], self._bool)

        return functools.reduce(either, conditions) if conditions else self.builder.literal(False)

    def _none_of(self, conditions: Sequence[int]) -> int:
        return self.builder.compute(schemas.NOT, [self._any_of(conditions)], self._bool)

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
            if kind != "prim::Constant":
                self.builder.source = self.model.sources.of(node, self._frame.scope)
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
        if kind in _TAKE_NUMBERS and (number := self._lost_number(node)) is not None:
            inputs[1] = self._wrapped_number(number)
        elif kind in _READ_LISTS and node.inputsAt(1).node().mustBeNone():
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
        for inner in node.blocks():
            with self.builder.block(self._define(_outputs(inner.paramNode()))) as block:
                block.results += self._walk(inner)
            blocks.append(block)
        self.builder.source = source
        kind = node.kind().removeprefix("prim::").lower()
        self.builder.control(kind, self._use(_inputs(node)), self._define(_outputs(node)), blocks)

    def _isinstance(self, node: Any) -> None:
        (value,), tests = self._use(_inputs(node)), []
        for type_ in node.tys("types"):
            if type_.kind() == "AnyTupleType":
                tests.append(self.builder.compute(schemas.IS_TUPLE, [value], self._bool))
            else:
                tests.append(self._has_type(value, type_))
        self._bind(node.output(), self._any_of(tests))

    def _has_type(self, value: int, type_: Any) -> int:
        description = self.model.description
        operand = description.values.intern(("type", self.model.types.of(type_)))
        constant = self.builder.constant(description.type("any"), operand)
        return self.builder.compute(schemas.IS_INSTANCE, [value, constant], self._bool)

    # Constants.

    def _uninitialized(self, node: Any) -> None:
        value = node.output()
        self._bind(value, self.builder.undefined(self.model.types.of(value.type())))

    def _constant(self, node: Any) -> None:
        if not node.hasUses():
            return
        value, model = node.output(), self.model
        type_ = value.type()
        kind = type_.kind()
        if kind in _PLAIN_TYPES or not node.hasAttributes():
            row = model.description.plain(value.toIValue())
        elif kind == "TensorType" and not isinstance(number := value.toIValue(), torch.Tensor):
            row = model.values.wrapped_number(number)
        elif any(part.kind() in ("TensorType", "AnyType", *OBJECTS) for part in parts(type_)):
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

    def _lost_number(self, node: Any) -> complex | None:
        """The second operand, if it was a Python number until the trace was saved."""
        operand = node.inputsAt(1)
        if operand.node().kind() != "prim::Constant" or operand.type().kind() != "TensorType":
            return None
        tensor = operand.toIValue()
        if not isinstance(tensor, torch.Tensor) or tensor.dim() != 0 or not tensor.is_cpu:
            return None
        is_loaded_trace = node.output().type().dim() is None and is_traced(node)
        return tensor.item() if is_loaded_trace else None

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
        if known and type_.kind() in OBJECTS and name not in self.model.reassigned:
            if _C.ModuleDict(known.module).contains(name):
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
    ) -> int | None:
        """Emits a call of a method; arguments come with their types. None if it would never end."""
        known = self._modules.get(receiver)
        scope = known.path if known else self._frame.scope
        call = (class_type.annotation_str, name, scope)
        if call in self._expanding:
            return None
        self._expanding.append(call)
        graph = inlined_method(class_type, name, [type_ for _, type_ in arguments])
        result = self.expand(graph, [receiver, *(variable for variable, _ in arguments)], scope)
        self._expanding.pop()
        return result

    def _refuse(self, message: str) -> None:
        self.builder.call(schemas.REFUSE, [self.builder.literal(message)])

    def _call_method(self, node: Any) -> None:
        values = _inputs(node)
        (receiver, _), *arguments = zip(self._use(values), (v.type() for v in values), strict=True)
        name, interface = node.s("name"), node.inputsAt(0).type()
        if interface.kind() == "ClassType":
            class_name = interface.annotation_str
            hint = advice.for_name(class_name) or advice.CUSTOM_CLASS
            self._unsupported(node, f"{short_name(class_name)}.{name}", hint)
            return
        type_ = self.model.types.of(node.output().type())
        result = undefined = self.builder.undefined(type_)

        def call(class_type: Any, target: int) -> int:
            value = self._inline(class_type, name, target, arguments)
            if value is None:
                self._refuse(f"recursive calls of {name} through an interface are not supported")
            return undefined if value is None else value

        def call_child(container: int, child: str) -> int:
            target = self._child(container, child)
            return call(self._modules[target].module._type(), target)

        if receiver in self._modules:
            result = call(self._modules[receiver].module._type(), receiver)
        elif receiver in self._choices:
            container, tests = self._choices[receiver]
            for child, test in tests.items():
                result = self._select(
                    test, functools.partial(call_child, container, child), result, type_
                )
        else:
            classes = self.model.types.implementations(interface)
            matches = [self._has_type(receiver, class_type) for class_type in classes]
            with self._when(self._none_of(matches)):
                self._refuse(f"this {interface.annotation_str} is of a class that was not compiled")
            for class_type, test in zip(classes, matches, strict=True):
                result = self._select(
                    test, functools.partial(call, class_type, receiver), result, type_
                )
        self._bind(node.output(), result)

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
        if container not in self._modules:
            self._unsupported(node, node.kind(), "index the container through self")
            return
        by_position = node.inputsAt(1).type().kind() == "IntType"
        equal = schemas.INTS_EQUAL if by_position else schemas.STRINGS_EQUAL
        tests = {}
        for name, _ in _C.ModuleDict(self._modules[container].module).items():
            if name.isdigit() or not by_position:
                label = builder.literal(int(name) if by_position else name)
                tests[name] = builder.compute(equal, [key, label], self._bool)
        with self._when(self._none_of(list(tests.values()))):
            inputs = [builder.literal("the container has no module {}"), key]
            message = builder.compute(schemas.FORMAT, inputs, self.model.description.type("str"))
            builder.call(schemas.RAISE, [message, builder.literal("builtins.RuntimeError")])
        type_ = self.model.types.of(value.type())
        # Calls pick the module for themselves, which keeps its attributes foldable.
        result = builder.undefined(type_)
        if any(use.user.kind() != "prim::CallMethod" or use.offset for use in value.uses()):
            for name, test in tests.items():
                result = self._select(
                    test, functools.partial(self._child, container, name), result, type_
                )
        self._choices[result] = (container, tests)
        self._bind(value, result)

    def _fork(self, node: Any) -> None:
        graph = node.g("Subgraph").copy()
        _C._jit_pass_inline(graph)
        self._bind(node.output(), self.expand(graph, self._use(_inputs(node)), self._frame.scope))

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
            with self._when(self._erased[manager]["_enabled"]):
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
