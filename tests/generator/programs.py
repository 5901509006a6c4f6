"""Writes a random program, a statement for each seed, so that Hypothesis can shrink it.

The writer runs each statement eagerly on sample values as it goes. That tells it the shapes, and
lets it keep most programs free of errors.
"""

import contextlib
import functools
import textwrap
import types
from dataclasses import dataclass
from random import Random

import torch
import torch.nn.functional as F
from comparison import script_source, twin
from hypothesis import strategies

from generator import expressions, inputs

ATTEMPTS, MAX_DEPTH, MAX_ELEMENTS = 6, 2, 2000


@functools.lru_cache(256)
def parsed(expression):
    return compile(expression, "<generated>", "eval")


@dataclass(frozen=True)
class Program:
    source: str
    attributes: dict  # None for a function
    calls: list

    def __repr__(self):
        def describe(value):
            if not isinstance(value, torch.Tensor):
                return repr(value)
            place = f"{value.untyped_storage()._cdata % 9973}+{value.storage_offset()}"
            return f"{value.dtype}{list(value.shape)}/{value.stride()}@{place}"

        calls = [", ".join(map(describe, call)) for call in self.calls]
        fields = [f"{name} = {describe(value)}" for name, value in (self.attributes or {}).items()]
        return "\n".join(["", self.source, *fields, *calls])

    def scripted(self):
        """A new one each time, with the first state."""
        if self.attributes is None:
            return script_source(self.source)
        program = self

        class Generated(torch.jit.ScriptModule):
            def __init__(self):
                super().__init__()
                for name, value in twin(program.attributes).items():
                    setattr(self, name, value)
                self.define(program.source)

        return Generated()


class Writer:
    def __init__(self, seed):
        self.random = random = Random(seed)
        shape = inputs.random_shape(random)
        others = [shape, shape, shape, shape[1:], inputs.random_shape(random)]
        self.shapes = [shape, *(random.choice(others) for _ in range(2))]
        samples = inputs.arguments(random, self.shapes, plain=True)
        self.calls = [twin(samples)] + [inputs.arguments(random, self.shapes) for _ in range(2)]
        self.values = dict(zip(["a", "b", "c", "n", "flag"], samples))
        self.values.update(torch=torch, F=F, items=[samples[0].clone()], seen=[])
        self.tensors, self.ints = ["a", "b", "c"], ["n"]
        self.unread = []  # each is read in the end, so that no error can go with dead code
        self.lines = ["items = [a.clone()]", "seen: List[int] = []", "total = torch.zeros([])"]
        self.values["total"] = torch.zeros([])
        self.depth = self.names = 0
        self.in_loop = False
        self.attributes = None
        if random.random() < 0.35:
            state = inputs.laid_out(random, shape, torch.float32).clone()
            tied = random.choice([state[...], inputs.whole_numbers(random, shape)])
            self.attributes = {"state": state, "other": tied}
            self.values["self"] = types.SimpleNamespace(**twin(self.attributes))
            self.tensors += ["self.state", "self.other"]

    # What expressions.py asks for.

    def choice(self, options):
        return self.random.choice(options)

    def integer(self, low, high):
        return self.random.randint(low, high)

    def flip(self):
        return self.random.random() < 0.5

    def shape(self, text):
        return list(eval(parsed(text), self.values).shape)

    def rank(self, text):
        return len(self.shape(text))

    def dim(self, text):
        return self.integer(0, max(self.rank(text) - 1, 0))

    def permutation(self, rank):
        return self.random.sample(range(rank), rank)

    def regrouped(self, shape):
        if len(shape) < 2:
            return [1, *shape]
        at = self.integer(0, len(shape) - 2)
        return self.choice([[*shape[:at], -1, *shape[at + 2 :]], shape[::-1]])

    def tensor(self):
        """Recent ones more often, which makes chains."""
        return self.choice(self.choice([self.tensors, self.tensors[-2:], self.tensors[-1:]]))

    def twin(self, text):
        shape = self.shape(text)
        return self.choice([name for name in self.tensors if self.shape(name) == shape] or [text])

    def partner(self, text):
        """A tensor that broadcasts to the shape of `text`."""
        shape = self.shape(text)[::-1]
        shapes = {name: self.shape(name)[::-1] for name in self.tensors}
        fitting = [
            name
            for name, own in shapes.items()
            if len(own) <= len(shape) and all(n in (1, m) for n, m in zip(own, shape))
        ]
        return self.choice(fitting or [f"torch.ones({shape[::-1]})"])

    def scalar_int(self):
        return self.choice(self.ints)

    def scalar(self):
        return self.choice(["2", "-1", "1", "0", "0.5", "1.0", self.scalar_int()])

    def weight(self, shape):
        name = self.new_name("w")
        self.attributes[name] = inputs.whole_numbers(self.random, shape).sign()
        setattr(self.values["self"], name, self.attributes[name].clone())
        return f"self.{name}"

    # Statements.

    def new_name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def put(self, line):
        self.lines.append("    " * self.depth + line)

    def run(self, line):
        exec(line, self.values)
        self.put(line)

    def expression(self, x):
        makers = expressions.MAKERS + [expressions.layer] * 4 * (self.attributes is not None)
        text = self.choice(makers)(self, x)
        if eval(text, self.values).numel() > MAX_ELEMENTS:
            raise ValueError("too large")
        self.unread = [name for name in self.unread if name != x]
        return text

    def define(self, text):
        name = self.new_name("v")
        self.run(f"{name} = {text}")
        self.tensors.append(name)
        self.unread.append(name)
        return name

    def definition(self):
        self.define(self.expression(self.tensor()))

    def write(self):
        x = self.tensor()
        if x.startswith("self."):  # `+=` on an attribute would also assign it
            x = self.define(x)
        self.run(expressions.write(self, x))

    def assignment(self):
        """In a branch or a loop, this makes a result or a carried value."""
        name = self.tensor()
        source = self.twin(name)
        if "self." not in name + source and self.integer(0, 4) == 0:
            self.run(f"{name}, {source} = {source}, {name}")
        else:
            operand = self.choice([None, source, name])
            text = self.expression(operand) if operand else source
            if self.shape(text) != self.shape(name):
                raise ValueError("the shape would change")
            if operand != name:  # the old value may be unread, in this block or an outer one
                self.unread.append(name)
                self.consume(name)
            self.run(f"{name} = {text}")
        self.unread += [name, source]

    def private_change(self):
        """What is refused or may raise on an argument, on a tensor of the program's own."""
        name = self.define(
            self.choice([expressions.clone, expressions.elementwise])(self, self.tensor())
        )
        if self.flip():
            self.run(f"items.append({name})")
        changes = [f"transpose_({self.dim(name)}, -1)", "unsqueeze_(0)", "squeeze_()"]
        if self.flip():
            self.run(f"{name}.{self.choice(changes)}")
        else:
            self.define(f"{name}.as_strided([{name}.numel()], [1])")

    def list_statement(self):
        x, index = self.tensor(), self.choice(["0", "-1", f"{self.scalar_int()} % len(items)"])
        kind = self.integer(0, 5)
        if kind < 3:
            self.run(
                self.choice(
                    [f"items.append({x})", f"items[{index}] = {x}", f"items.insert(0, {x})"]
                )
            )
        elif kind == 3:
            self.define(
                self.choice([f"items[{index}]", f"[{x}, {self.twin(x)}][{self.scalar_int()} % 2]"])
            )
        elif kind == 4:
            self.define(
                self.choice(
                    [f"({x}, n)[0]", f"{{'k': {x}}}['k']", f"({x} if flag else {self.twin(x)})"]
                )
            )
        else:
            self.run(f"items[{index}].add_(1)")

    def observation(self):
        self.run(f"seen.extend({expressions.observation(self, self.tensor())})")

    def condition(self):
        x = self.tensor()
        return self.choice(
            ["flag", "not flag", f"{self.scalar_int()} % 2 == 0", f"{self.scalar_int()} > 1",
             f"bool({x}.sum() > 0)", f"{x}.is_contiguous()", f"{x}.dim() == {self.rank(x)}",
             f"{x}.dtype == torch.float32"]
        )  # fmt: skip

    def exit_statement(self):
        exits = ["break", "continue"] * 2 * self.in_loop + ["raise ValueError('stop')"]
        self.put(f"if {self.condition()} and {self.condition()}:")
        self.put(f"    {self.choice(exits)}")

    @contextlib.contextmanager
    def block(self, header):
        self.put(header)
        outer, ints, unread = list(self.tensors), list(self.ints), self.unread
        self.depth, self.unread = self.depth + 1, []
        self.put("pass")
        yield
        for _ in range(self.integer(1, 4)):
            self.statement()
        for name in set(self.unread) - set(outer):
            self.consume(name)
        self.unread = unread + [name for name in self.unread if name in outer]
        self.tensors, self.ints, self.depth = outer, ints, self.depth - 1

    def branch(self):
        with self.block(f"if {self.condition()}:"):
            pass
        if self.flip():
            with self.block("else:"):
                pass

    def loop(self):
        index, was_in_loop = self.new_name("i"), self.in_loop
        trips = self.choice(["n", "n", "2", "3", "0"])
        counts = self.integer(0, 3) == 0
        if counts:
            self.put(f"{index} = 0")
        with self.block(
            f"while {index} < {trips}:" if counts else f"for {index} in range({trips}):"
        ):
            if counts:
                self.put(f"{index} += 1")
            self.values[index], self.in_loop = 1, True
            self.ints.append(index)
        self.in_loop = was_in_loop

    def consume(self, name):
        """Reads the values without seeing the layout."""
        if name in self.unread:
            self.put(f"total = total + {name}.float().sum()")
            self.unread = [other for other in self.unread if other != name]

    def statement(self):
        kinds = [self.definition] * 9 + [self.write] * 6 + [self.list_statement] * 2
        kinds += [self.observation, self.private_change] + [self.assignment] * (1 + 4 * self.depth)
        if self.depth < MAX_DEPTH and self.integer(0, 6) == 0:
            self.choice([self.branch, self.loop])()
        elif self.integer(0, 12 if self.in_loop else 80) == 0:
            self.exit_statement()
        else:
            for _ in range(ATTEMPTS):
                unread = list(self.unread)
                with contextlib.suppress(RuntimeError, IndexError, ValueError, TypeError):
                    return self.choice(kinds)()
                self.unread = list(dict.fromkeys(unread + self.unread))  # it has read nothing

    def finish(self):
        returned = sorted({self.tensor() for _ in range(self.integer(0, 3))})
        for name in sorted(set(self.unread) - set(returned)):
            self.consume(name)
        results = ["total", "seen", *returned, *["items"] * (self.integer(0, 3) == 0)]
        body = textwrap.indent("\n".join([*self.lines, f"return {', '.join(results)}"]), "    ")
        name = "program(" if self.attributes is None else "forward(self, "
        source = f"def {name}a: Tensor, b: Tensor, c: Tensor, n: int, flag: bool):\n{body}\n"
        return Program(source, self.attributes, self.calls)


def write_program(seed, statement_seeds):
    writer = Writer(seed)
    for statement_seed in statement_seeds:
        writer.random = Random(statement_seed)
        writer.statement()
    writer.random = Random(seed)
    return writer.finish()


def programs():
    seeds = strategies.binary(min_size=4, max_size=4)
    # Runs of statements, as a flat list would mostly be short.
    runs = strategies.lists(strategies.lists(seeds, min_size=1, max_size=4), min_size=1, max_size=9)
    return strategies.builds(lambda seed, runs: write_program(seed, sum(runs, [])), seeds, runs)
