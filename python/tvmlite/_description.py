"""Builds the plain description of a model, which csrc/frontend/description/convert.h specifies."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

# The position of a kind is its tl_type_kind.
TYPE_KINDS = (
    *("any", "none", "bool", "int", "float", "complex", "number", "str", "device", "tensor"),
    *("list", "tuple", "dict", "union", "object", "enum"),
)

Node = list[Any]


class Table:
    """Rows that other rows name by their position."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._positions: dict[Hashable, int] = {}

    def add(self, row: Any) -> int:
        self.rows.append(row)
        return len(self.rows) - 1

    def intern(self, row: Any, key: Hashable = None) -> int:
        """Adds the row unless one with the same key, by default the row itself, is there."""
        key = row if key is None else key
        position = self._positions.get(key)
        if position is None:
            position = self._positions[key] = self.add(row)
        return position


class Argument(NamedTuple):
    name: str
    type: int
    keyword_only: bool
    default: int | None


class Description:
    """The tables that a model's methods share."""

    def __init__(self) -> None:
        self.types = Table()
        self.values = Table()
        self.sources = Table()
        self.operators = Table()
        self.methods: list[tuple[Any, ...]] = []

    def type(
        self,
        kind: str,
        items: Sequence[int] = (),
        name: str | None = None,
        field_names: Sequence[str] = (),
    ) -> int:
        return self.types.intern((TYPE_KINDS.index(kind), tuple(items), name, tuple(field_names)))

    def plain(self, value: complex | str | None) -> int:
        # The repr tells 1 from 1.0 and True, and 0.0 from -0.0.
        return self.values.intern(("plain", value), key=repr(value))

    def unsupported(self, label: str, advice: str | None) -> int:
        return self.operators.intern(("unsupported", None, label, advice))

    def finish(self, name: str, root: int, enum_members: Sequence[int]) -> object:
        members = self.values.add(("list", enum_members))
        tables = (self.types, self.values, self.sources, self.operators)
        return (name, *(table.rows for table in tables), root, members, self.methods)


@dataclass
class Block:
    position: int
    nodes: list[Node]
    results: list[int]


class GraphBuilder:
    """The variables and blocks of one method. Nodes go to the end of the innermost open block."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.variables = Table()
        self.blocks = Table()
        self.source: int | None = None
        self._nodes: list[Node] = []

    def variable(self, type_: int, name: str | None = None) -> int:
        return self.variables.add(("defined", type_, name))

    def constant(self, type_: int, value: int) -> int:
        return self.variables.intern(("constant", type_, value))

    def undefined(self, type_: int) -> int:
        return self.variables.add(("undefined", type_, None))

    def literal(self, value: int | str | None) -> int:
        kind = "none" if value is None else type(value).__name__
        return self.constant(self.description.type(kind), self.description.plain(value))

    @contextmanager
    def block(self, parameters: Sequence[int] = ()) -> Iterator[Block]:
        block = Block(len(self.blocks.rows), [], [])
        self.blocks.add((parameters, block.nodes, block.results))
        outer, self._nodes = self._nodes, block.nodes
        yield block
        self._nodes = outer

    def emit(
        self,
        operator: int,
        inputs: Sequence[int],
        outputs: Sequence[int],
        blocks: Sequence[Block] = (),
    ) -> Node:
        node = [operator, inputs, outputs, [block.position for block in blocks], self.source]
        self._nodes.append(node)
        return node

    def control(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], blocks: Sequence[Block]
    ) -> None:
        operator = self.description.operators.intern((kind, None, None, None))
        self.emit(operator, inputs, outputs, blocks)

    def call(
        self,
        schema: str,
        inputs: Sequence[int],
        outputs: Sequence[int] = (),
        advice: str | None = None,
    ) -> Node:
        row = ("call", schema, schema.partition("(")[0], advice)
        return self.emit(self.description.operators.intern(row, key=schema), inputs, outputs)

    def compute(self, schema: str, inputs: Sequence[int], type_: int) -> int:
        """A call with one result, which it returns."""
        result = self.variable(type_)
        self.call(schema, inputs, [result])
        return result

    def finish(
        self, name: str, required: bool, arguments: Sequence[Argument], result_type: int
    ) -> None:
        """Adds the method, whose body is the first block that was opened."""
        self.description.methods.append(
            (name, required, arguments, result_type, self.variables.rows, self.blocks.rows)
        )
