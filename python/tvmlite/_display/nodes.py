"""The extension's listing of a graph, with names for its parts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Var(NamedTuple):
    id: int
    name: str | None
    type: str
    constant: str | None


class Block(NamedTuple):
    parameters: list[Var]
    nodes: list[Node]
    results: list[Var]


class Node(NamedTuple):
    id: int
    kind: str
    operator: str
    source: Any
    inputs: list[Var]
    outputs: list[Var]
    blocks: list[Block]

    @property
    def scope(self) -> list[str]:
        """The path of the submodule; for a fused region, of the one that holds all of it."""
        if self.kind == "region":
            return list(os.path.commonprefix([inner.scope for inner in self.blocks[0].nodes]))
        return self.source[3].split(".") if self.source and self.source[3] else []


def _variables(listed: Sequence[Any]) -> list[Var]:
    return [Var(*variable) for variable in listed]


# Blocks may nest deeper than Python's stack, so nothing here recurses into them.


def read_block(listed: Any) -> Block:
    unread: list[tuple[list[Node], Any]] = []

    def start_block(listed: Any) -> Block:
        parameters, nodes, results = listed
        block = Block(_variables(parameters), [], _variables(results))
        unread.append((block.nodes, nodes))
        return block

    body = start_block(listed)
    while unread:
        named, nodes = unread.pop()
        for id_, kind, operator, source, inputs, outputs, inner in nodes:
            variables = _variables(inputs), _variables(outputs)
            named.append(Node(id_, kind, operator, source, *variables, [*map(start_block, inner)]))
    return body


def all_within(nodes: Sequence[Node], opens_regions: bool = True) -> Iterator[Node]:
    """In the order of the text."""
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        yield node
        if opens_regions or node.kind != "region":
            waiting += (inner for block in node.blocks[::-1] for inner in block.nodes[::-1])


def operator_count(nodes: Sequence[Node]) -> int:
    """A fused region counts as one."""
    return sum(1 for _ in all_within(nodes, opens_regions=False))
