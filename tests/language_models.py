"""Modules that use the corners of TorchScript, each with the calls to try on it."""

import enum
from typing import Any, Dict, List, NamedTuple, Optional, Tuple, Union

import torch
from torch import Tensor, nn

MODELS = {}


def model(*calls):
    def register(cls):
        MODELS[cls.__name__] = (cls, calls)
        return cls

    return register


X = torch.arange(6.0).view(2, 3) - 2


class Mode(enum.Enum):
    ADD = 1
    SCALE = 2


class Unit(enum.Enum):
    METRE = "m"
    FOOT = "ft"


class Pair(NamedTuple):
    first: Tensor
    rest: Tuple[int, float]


@torch.jit.script
class Counter:
    def __init__(self, step: int):
        self.step = step
        self.total = 0
        self.history: List[int] = []

    def advance(self) -> int:
        self.total += self.step
        self.history.append(self.total)
        return self.total

    @property
    def doubled(self) -> int:
        return 2 * self.total

    def __add__(self, other: int) -> int:
        return self.total + other


@torch.jit.script
class Bracket:
    def __init__(self, log: Tensor):
        self.log = log

    def __enter__(self) -> int:
        self.log.add_(1)
        return 7

    def __exit__(self, kind: Any, value: Any, traceback: Any):
        self.log.mul_(10)


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


@torch.jit.interface
class Shape:
    def area(self) -> float:
        pass


@torch.jit.script
class Square:
    def __init__(self, side: float):
        self.side = side

    def area(self) -> float:
        return self.side * self.side


@torch.jit.script
class Circle:
    def __init__(self, radius: float):
        self.radius = radius

    def area(self) -> float:
        return 3.0 * self.radius**2


class Shift(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = torch.tensor(amount)
        self.calls = 0

    def forward(self, input: Tensor) -> Tensor:
        self.calls += 1
        return input + self.amount * self.calls


class Wrapper(nn.Module):
    inner: Layer

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, input: Tensor) -> Tensor:
        return self.inner.forward(input) * 2


@model((X, 0), (X, 3), (X, 9), (X, 5))
class Jumps(nn.Module):
    def forward(self, x, n: int):
        for i in range(n, 0, -1):
            if i % 2 == 0:
                continue
            if i == 9:
                return x, i
            while True:
                x = x + i
                if bool(x.sum() > 10):
                    break
        assert n != 5, "not five"
        return x, -1


@model((X,), (X,))
class Enums(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode = Mode.ADD
        self.units = [Unit.FOOT, Unit.METRE]

    def forward(self, x, mode: Mode = Mode.SCALE):
        x = x + self.mode.value if self.mode == Mode.ADD else x * mode.value
        self.mode = mode
        return x, [u.value for u in self.units], [u.name for u in Unit], str(mode), mode != Mode.ADD


@model((X,), (X,), (X,))
class Instances(nn.Module):
    spare: Optional[Counter]
    absent: Optional[Counter]

    def __init__(self):
        super().__init__()
        self.counter = Counter(2)
        self.spare = Counter(5)
        self.absent = None
        self.by_name = {"a": [Counter(3)], "b": [Counter(4), Counter(1)]}
        self.both = (Counter(6), Mode.SCALE)

    def forward(self, x):
        same, spare = self.counter, self.spare
        same.advance()
        if spare is not None:
            x = x * spare.advance()
        was_absent = self.absent is None
        self.absent = Counter(1)
        steps = [c.advance() for c in self.by_name["b"]]
        return (
            x + self.counter.doubled,
            same + 1,
            same.history[:],
            steps,
            was_absent,
            self.both[0].step,
        )


@model((X, 0), (X, 1), (X, 2))
class Contexts(nn.Module):
    def forward(self, x, way: int):
        with torch.no_grad(), Bracket(x) as seven:
            with Bracket(x[0]):
                if way == 1:
                    return x + seven
                if way == 2:
                    raise ValueError("inside")
            x.sub_(seven)
        with torch.autocast("cpu", enabled=False):
            return x * 2


@model((X, 0, "up"), (X, 2, "down"), (X, 0, "up"), (X, 3, "up"), (X, -1, "up"), (X, 1, "?"))
class Interfaces(nn.Module):
    def __init__(self):
        super().__init__()
        self.nested = Wrapper(Wrapper(Shift(0.5)))
        self.layers = nn.ModuleList([Shift(1.0), nn.ReLU(), Shift(2.0)])
        self.named = nn.ModuleDict({"up": Shift(3.0), "down": Wrapper(Shift(-3.0))})

    def forward(self, x, i: int, key: str):
        layer: Layer = self.layers[i]
        chosen: Layer = self.named[key]
        either: Layer = layer if i == 0 else chosen
        return either.forward(chosen.forward(layer.forward(self.nested(x))))


@model((1.5, True), (1.5, False))
class ClassInterfaces(nn.Module):
    def forward(self, size: float, is_round: bool):
        shapes: List[Shape] = [Square(size)]
        if is_round:
            shapes.append(Circle(size))
        return [shape.area() for shape in shapes]


def double_input(module, input: Tuple[Tensor, int]) -> Tuple[Tensor, int]:
    return input[0] * 2, input[1] + 1


def count_calls(module, input: Tuple[Tensor, int]) -> None:
    module.calls += 1


def add_input(module, input: Tuple[Tensor, int], output: Tensor) -> Tuple[Tensor, int]:
    return output + input[0], module.calls


def negate_input(module, input: Tuple[Tensor]) -> Tensor:
    return -input[0]


@model((X, 1), (X, 4))
class Hooks(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0
        self.shift = Shift(1.0)
        self.shift.register_forward_pre_hook(negate_input)
        self.register_forward_pre_hook(double_input)
        self.register_forward_pre_hook(count_calls)
        self.register_forward_hook(add_input)

    def forward(self, x, n: int = 1):
        return self.shift(x) * n


@model((X,))
class OneArgumentHook(Shift):
    def __init__(self):
        super().__init__(1.0)
        self.register_forward_pre_hook(negate_input)


def twice(x: Tensor, n: int) -> Tensor:
    return torch.jit.wait(torch.jit.fork(torch.mul, x, n)) * 2


@model((X,))
class Forks(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = Shift(1.0)

    def forward(self, x):
        futures = [torch.jit.fork(twice, x, n) for n in range(3)]
        futures.append(torch.jit.fork(self.shift, x))
        return [torch.jit.wait(future) for future in futures]


@model((None, 1), (3, "a"), (X, [1]), ("s", (1, 2)), (3, {"a": 1}), (X, X), (None, 2.5))
class Refinement(nn.Module):
    def forward(self, value: Union[None, int, str, Tensor], anything: Any):
        if value is None:
            size = 0
        elif isinstance(value, int):
            size = value
        elif isinstance(value, str):
            size = len(value)
        else:
            size = value.numel()
        return size, [
            isinstance(anything, (int, float)),
            isinstance(anything, list),
            isinstance(anything, tuple),
            torch.jit.isinstance(anything, Dict[str, int]),
            torch.jit.isinstance(anything, Optional[Tensor]),
        ]


@model((X, [3, 1, 2]), (X, []))
class Containers(nn.Module):
    seen: Dict[str, List[int]]

    def __init__(self):
        super().__init__()
        self.seen = {"start": [0]}
        self.pair = Pair(X, (1, 2.0))
        self.device = torch.device("cpu")

    def forward(self, x, items: List[int]):
        alias, copy = items, items[:]
        alias += [len(items)]
        self.seen.setdefault("start", [9]).extend(sorted(items))
        ranked = sorted([(-n, str(i)) for i, n in enumerate(items)])
        first, rest = Pair(x, self.pair[1])
        squares = {n: n * n for n in copy}
        identities = alias is items, copy is items, first is x
        seen = self.seen["start"][::-1]
        return Pair(first, rest), items, ranked, squares, identities, seen, str(self.device)


@model((X,), (X,))
class SharedWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.arange(12.0).view(4, 3))
        self.register_buffer("rows", self.whole[1::2])
        self.tied = self.whole

    def forward(self, x):
        self.rows.add_(x)
        return self.whole.clone(), self.tied is self.whole


@model((X,), (X.long(),), (X.double(),))
class Scalars(nn.Module):
    def forward(self, x):
        n = x[1, 2].item()
        empty: List[int] = []
        return (
            n + 1,
            n / 2,
            -n,
            n // 2,
            max(n, 1.5),
            abs(x),
            n > 2,
            complex(n) * 2j,
            torch.tensor(empty),
        )


def add_in_place(x: Tensor, amount: float) -> Tensor:
    return x.add_(amount) * 2


@model((X, True), (X, False))
class Awaits(nn.Module):
    """An Await runs when it is first waited for, and never again."""

    def forward(self, x, lazily: bool):
        x = x.clone()
        if lazily:
            result = torch.jit._awaitable(add_in_place, x, 1.5)
        else:
            result = torch.jit._awaitable_nowait(x + 1)
        never = torch.jit._awaitable(add_in_place, x, 100.0)
        before = x.mul_(3).clone()
        first = torch.jit._awaitable_wait([result, never][0])
        return before, first, torch.jit._awaitable_wait(result), x


class Ranked:
    def __init__(self, score: int, name: str):
        self.score = score
        self.name = name

    def __lt__(self, other: "Ranked") -> bool:
        return self.score < other.score


@model(([3, -1, 7, 2, 5],), ([4],))
class SortsObjects(nn.Module):
    def forward(self, scores: List[int]):
        items = [Ranked(score, str(i)) for i, score in enumerate(scores)]
        rising = sorted(items)
        names = [item.name for item in items]
        items.sort(reverse=True)
        return names, [item.name for item in rising], [item.name for item in items]


@model((X,))
class ProfilerRange(nn.Module):
    def forward(self, x):
        with torch.autograd.profiler.record_function("outer"):
            x = x + 1
        return x
