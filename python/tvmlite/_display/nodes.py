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


def read_block(listed: Any) -> Block:
    parameters, nodes, results = listed
    named = [
        Node(
            id_,
            kind,
            operator,
            source,
            _variables(ins),
            _variables(outs),
            [*map(read_block, inner)],
        )
        for id_, kind, operator, source, ins, outs, inner in nodes
    ]
    return Block(_variables(parameters), named, _variables(results))


def all_within(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from all_within(block.nodes)


def operator_count(nodes: Sequence[Node]) -> int:
    """A fused region counts as one."""
    inner = (block for node in nodes if node.kind != "region" for block in node.blocks)
    return len(nodes) + sum(operator_count(block.nodes) for block in inner)
