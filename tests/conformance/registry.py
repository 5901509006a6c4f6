"""How a conformance program is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Call:
    """A call of an exported method other than forward."""

    method: str
    args: tuple = ()


@dataclass(frozen=True)
class Case:
    name: str
    program: Any
    calls: Callable[[], list]
    raises: bool

    def scripted(self):
        torch.manual_seed(0)
        is_module = isinstance(self.program, type)
        return torch.jit.script(self.program().eval() if is_module else self.program)

    def fresh_calls(self):
        torch.manual_seed(1)
        return [c if isinstance(c, Call) else Call("__call__", c) for c in self.calls()]


CASES = []


def case(calls, *, raises=False):
    """Registers a function or a Module class. `calls` gives the argument tuples, run in order on
    one compiled object. With `raises`, at least one of the calls fails in PyTorch."""

    def register(program):
        family = program.__module__.rpartition(".")[2]
        CASES.append(Case(f"{family}.{program.__name__}", program, calls, raises))
        return program

    return register
