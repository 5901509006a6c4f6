"""Writes the tests and branches that stand for dynamic calls and for hooks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tvmlite._description import Block, GraphBuilder
from tvmlite._torch import schemas


class BranchBuilder(GraphBuilder):
    def test(self, schema: str, *inputs: int) -> int:
        return self.compute(schema, inputs, self.description.type("bool"))

    def has_type(self, value: int, type_: int) -> int:
        operand = self.description.values.intern(("type", type_))
        return self.test(
            schemas.IS_INSTANCE, value, self.constant(self.description.type("any"), operand)
        )

    def any_of(self, conditions: Sequence[int]) -> int:
        if not conditions:
            return self.literal(False)
        return functools.reduce(functools.partial(self.test, schemas.OR), conditions)

    def none_of(self, conditions: Sequence[int]) -> int:
        return self.test(schemas.NOT, self.any_of(conditions))

    @contextmanager
    def when(
        self, condition: int, otherwise: Sequence[int] = (), outputs: Sequence[int] = ()
    ) -> Iterator[Block]:
        with self.block() as taken:
            yield taken
        with self.block() as skipped:
            skipped.results += otherwise
        self.control("if", [condition], outputs, [taken, skipped])

    def select(
        self, cases: Sequence[tuple[int, Callable[[], int]]], type_: int, otherwise: int
    ) -> int:
        """What the case whose condition holds makes. Cases follow each other and never nest."""
        for condition, make in cases:
            result = self.variable(type_)
            with self.when(condition, [otherwise], [result]) as block:
                block.results.append(make())
            otherwise = result
        return otherwise

    def unless_none(self, value: int, otherwise: int, type_: int) -> int:
        given = self.test(schemas.IS_NOT, value, self.literal(None))
        return self.select([(given, lambda: value)], type_, otherwise)

    def refuse(self, message: str) -> None:
        self.call(schemas.REFUSE, [self.literal(message)])
