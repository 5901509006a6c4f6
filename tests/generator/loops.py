"""Writes a random program of the kind that the loop compiler takes on, with calls for it.

Every variable keeps to one family of values, so most programs run without error and need no sample
run while they are written. The arguments vary instead: in dtype, strides, sharing and size.
"""

from dataclasses import dataclass
from random import Random

import numpy as np
import torch

HEADER = """\
def program(x: Tensor, y: Tensor, v: Tensor, order: Tensor, mask: Tensor, n: int, s: float):
    rows, width = x.size(0), x.size(1)
    a, b, c = {scalars}
    u, w = {vectors}
    z, p = x * 1, v[:1] * 1
    k, m, f, g = 0, n, s, 0.5
    state, flag = torch.zeros(1, dtype=torch.int64)[0], n > 1
    ints, floats, kept, trace = [n, 1, 2], [s], [v], [{first_row}]
"""
FOOTER = """\
    same = [a is b, b is c, a is c, u is w, u is v, kept[-1] is a, kept[-1] is u, z is x, p is v]
    return a, b, c, u, w, z, p, k, m, f, g, state, flag, ints[-5:], floats[-5:], kept[-3:], same, (
        torch.{join}(trace, {dim}))
"""
FIRST_SCALARS = ["torch.zeros(())", "x[0, 0]", "v[0] * 2", "torch.tensor(s)", "y[-1, -1].clone()"]
FIRST_VECTORS = ["v", "v.clone()", "x[0]", "torch.zeros(width)", "torch.ones_like(v)", "y[-1] * 2"]

# Each {name} is filled from the family of that name: S a scalar tensor, V a vector, I an int, F a
# float, B a bool, M a mask, J an index tensor, R a row, C a column, P a part of varying length, N a
# number, X a matrix, and s and v a variable.
# A form that starts with ~ may round differently in PyTorch.
LEAVES = {
    "s": "a; b; c",
    "v": "u; w",
    "S": "a; b; c; x[{R}, {C}]; y[{R}, {C}]; v[{C}]; u[{C}]; w[{C}]",
    "V": "u; w; v; x[{R}]; y[{R}]",
    "I": "k; m; n; {trip}; {trip}; 1; 2; 3; (-1); 7",
    "F": "f; g; s; 0.5; 2.0; (-0.25)",
    "B": "flag; {trip} % 3 == 0; {trip} > 5; {trip} == 9",
    "M": "mask[{R}]",
    "J": "order[{R}]; state",
    "R": "{trip} % rows; {trip} % rows; ({trip} + 1) % rows; 0; -1",
    "C": "{trip} % width; 0; -1",
    "P": "x[{R}, :{C} + 1]; v[{C}:]; y[:{R}, {C}]; p",
    "X": "x; y; z; z",
    "N": "0.5; 2; -1",
    "op": "+; -; *",
    "test": "<; <=; >; >=; ==; !=",
    "dtype": "float(); double(); long(); int(); to(torch.int16); to(torch.uint8); to(torch.int8)",
    "unary": "abs(); neg(); relu(); floor(); ceil(); round(); trunc(); sign(); square(); clone()",
    "curve": "tanh(); sigmoid(); sin(); exp(); erf(); atan(); abs().sqrt(); abs().rsqrt()",
    "extreme": "max; min",
}
ELEMENTWISE = """
    ({T} {op} {T}); ({T} {op} {T}); ({T} {op} {N}); ({N} {op} {T}); ({T} {op} {S}); ({T} / 4);
    ~({T} / {T}); {T}.{unary}; {T}.{unary}; ~{T}.{curve}; torch.{extreme}({T}, {T});
    {T}.clamp(-2.0, 3.0); {T}.clamp(min={F}); torch.where({T} {test} {T}, {T}, {S});
    {T}.clamp(-9.0, 9.0).nan_to_num().{dtype}.to(x.dtype); ({T} {test} {N}).to(x.dtype);
    ~torch.add({T}, {T}, alpha={I}); ~torch.addcmul({T}, {T}, {T}, value=2); ~({T} ** 3);
    ~torch.lerp({T}.float(), {T}.float(), {F}); ~F.leaky_relu({T}.float(), 0.25); ~({T} % 3);
    ~torch.div({T}, {I} * 2 + 1, rounding_mode="floor"); ~{T}.half().{unary}.float();
    torch.zeros_like({T}); torch.full_like({T}, {N}); {T}.contiguous(); {T}.detach(); ~{T}.{dtype};
    {T}.unsqueeze(0)[0]; ({T} if {B} else {T})
"""
FORMS = {
    "S": """
        ~{V}.sum(); ~{V}.float().mean(); {V}.{extreme}(); ~torch.dot({V}.float(), {V}.float());
        ~{P}.sum(); ~torch.dot({P}.flatten()[:2].float(), {V}[:2].float()); ~{P}.float().mean();
        {P}.{extreme}(); {V}.{extreme}(0)[0]; {V}.long().amax(-1).to(x.dtype);
        ~(x[{R}, {C}:] @ v[{C}:]); {V}.int().sum(0).to(x.dtype); {V}[{C}]; {V}[{J} % width];
        ~torch.dot(u.float(), v.float()); ~(u.float() @ y[{R}].float());
        ~{V}[:{I} % 17 + 1].sum(); torch.stack([{S}, {S}, {S}]).{extreme}(); v[{trip} % 4 - 1];
        x[{J}, {C}]; y[{J}, {J} % width]; torch.tensor({F}); torch.tensor({I}).to(x.dtype);
        {M}.sum().to(x.dtype); {V}.median(); ({S} * 2).view(1).squeeze(0);
        ~(x[{R}, :{trip} % width] * v[:{trip} % width]).sum(); {V}.chunk(2)[0][0];
        kept[-1].flatten()[0]; ~{V}[{M}].sum(); ~(y[order[{R}:]] * {S})[:, 0].sum();
        ~{V}.narrow(0, {C}, 1).sum()
    """,
    "V": """
        ({S} {op} {V}); torch.where({M}, {V}, {V}); ({V} * {M}); {V}.masked_fill({M}, 1.0); x[{J}];
        {V}.flip(0); {V}.roll(1); {V}.roll(-2, 0); torch.outer({V}, {V})[{C}]; ~{V}.cumsum(0);
        ~{V}.float().softmax(0); {V}[order[:1] % width].expand(width);
        ({V}.unsqueeze(1) {op} {V}).{extreme}(0)[0]; ({V}.unsqueeze(1) {op} {V}).t()[{C}];
        ~({V}.float() @ torch.outer({V}, {V}).float());
        ~(torch.outer({V}, {V}).float() @ {V}.float()); torch.stack([{V}, {V}])[{I} % 2];
        torch.stack([{V}, {V}], 1).reshape(-1)[:width]; torch.cat([{V}[1:], {S}.view(1)]);
        torch.full([width], {F}); y.index_select(0, order[:2])[-1]; {V}.view(1, -1).squeeze(0);
        ~({X} * 0.3).sum(0); ~({X}[:3].t() / 3).sum(-1, keepdim=True)[:, 0];
        ~(x[:, {C}] @ y); ~(x[:2].t() @ y[:2])[{C}]; ~((x @ v) @ y); x.t()[:, {R}]
    """,
    "I": """
        ({I} {op} {I}); ({I} // {I}); ({I} % 5); ({I} // 3); ({I} % ({trip} + 1));
        {extreme}({I}, {I}); abs({I}); (-k); ({I} & {I}); ({I} ^ {I}); ({I} >> 1);
        ({I} << ({trip} % 4)); int({J}); len(kept); ints[{I} % len(ints)]; ints[-1]; int({B});
        ~int({S}.clamp(-9.0, 9.0)); {P}.size(0); {P}.numel(); ~int({F}); ({I} if {B} else {I});
        int({V}.argmax()); int({V}.int().{extreme}(0)[1]); math.gcd({I}, {I}); int({P}.argmin())
    """,
    "F": """
        ({F} {op} {F}); ({F} {op} {I}); ({F} / 4.0); ({I} / 2); float({I}); float({S}); abs({F});
        {extreme}({F}, {F}); (-f); floats[-1]; ~math.sin({F}); math.sqrt(abs({F})); ({F} // 2.0);
        float({S}.item()); ({F} if {B} else {F}); ~float(math.floor({F})); ~({F} ** 2);
        ~math.atan2({F}, {F})
    """,
    "B": """
        {I} {test} {I}; {F} {test} {F}; bool({S} {test} {S}); bool({S} {test} {N});
        (not ({B}));
        ({B} and {B}); ({B} or {B}); bool({M}.any()); bool({M}.all()); bool(mask[{R}, {C}]);
        bool({S})
    """,
    "M": """
        ({V} {test} {V}); ({V} {test} {N}); ({V} {test} {S}); (~{M}); ({M} & {M}); ({M} | {M});
        ({M} ^ mask[{R}, {C}]); {V}.isnan(); {V}.to(torch.bool); torch.logical_and({V}, {M})
    """,
    "J": """
        (({J} {op} {I}) % rows); order[{J}]; ({V}.argmin() % rows); ({M}.sum() % rows);
        ({J} - rows); {J}.int().long(); torch.{extreme}({J}, {J}); ({J} // 2)
    """,
    "R": "{I} % rows; -1 - {trip} % rows; int({J}); {trip} % rows; {trip} % rows; {trip} // 2",
    "C": "{I} % width; -1 - {trip} % width; {trip} % width",
    "P": "({P} * {N}); {P}.{unary}; {V}[::2]; {V}[{I}:{I}]; x[{R}:, {C}]; ~{P}.{curve}; x[{R}:]",
    "X": """
        ({X} {op} {V}); ({X} {op} x[:, :1]); {X}.t().contiguous().t(); [x, y][{I} % 2];
        torch.cat([{X}[1:] {op} {X}[:-1], {X}[:1]]); ({X}[:, ::2].repeat(1, 2)[:, :width] {op} {X})
    """,
    "N": "{F}; {I} % 4",
}
for family in "SVX":
    FORMS[family] += ";" + ELEMENTWISE.replace("{T}", f"{{{family}}}")
STATEMENTS = """
    {s} = {S}; {s} = {S}; {s} = {S}.clamp(-4.0, 4.0); {v} = {V}; {v} = {V}.clamp(-4.0, 4.0);
    {s} = {s}; {s} = x[{R}, {C}]; {v} = y[{R}]; a, b, c = b, c, {S}; a, b = b, a; u, w = w, u;
    {s} += {S}; {s}.mul_(0.5); {v} += {V}; {v} -= {N}; {v}[{C}] = {S}; {v}.clamp_(-3.0, 3.0);
    x[{R}, {C}] = {S}; y[{R}, {C}] = {S}; y[{R}, {C}] += {S}; x[{R}, {C}] = {F};
    y[{R}, {C}] = {I} % 9; x[{R}] = {V}; y[{R}] = {V}; y[{R}] += {V}; y[{R}] = {S};
    x[{R}].fill_({N}); y[{R}, {C}:].zero_(); y[{J}] = {V}.to(y.dtype);
    x[{J}, {J} % width] = {S}.to(x.dtype); mask[{R}] = {M};
    y[{R}, :{trip} % width] = {V}[:{trip} % width]; x[{R}, 1:] = x[{R}, :-1].clone();
    torch.amax({X}.to(u.dtype) * 1, 0, out=u);
    torch.amin({X}.to(y.dtype) * 1, 0, out=y[{R}]);
    torch.add({V}, {V}, out=y[{R}]); {v}.masked_fill_({M}, 0.0); {v}.copy_({V}); y[:, {C}] *= 0.5;
    k = {I} % 11; m = {I} % 100 - 50; k += 1; f = {F}; g = max(min({F}, 8.0), -8.0); flag = {B};
    state = {J}; ints.append({I} % 50); floats.append({F}); ints[{I} % 3] = {I} % 9;
    kept.append({S}); kept.append({V}); kept.append({s}); kept.append({P}); kept[0] = {v};
    kept += [{S}, {v}]; ints.extend([{I} % 7, k]); flag = {S}.dim() in (0, 2);
    x[{R}, {C}] = x[{R}, {C}] + {S}; y[0, {trip}] += x[0, width - 1 - {trip}];
    y[{trip} % rows, 0] = y[{trip} % rows - 1, 0] * 0.5 + {S};
    {v} = {V}.clone().unsqueeze_(0)[0]; flag = a is b; assert k != 10 or {trip} < 12;
    z = {X}; z = {X}.clamp(-4.0, 4.0); z = ({X} {op} {X}) * 0.25 + {S}; z += {X}; y.copy_({X});
    z, y = y, z; p = {P}; p = {P}.abs() * 0.5; p, k = p[1:] * 1, p.numel(); p.mul_(0.5);
    y[1:, 1:] = ({X}[:-1, 1:] + {X}[1:, :-1]) * 0.25 - {S}; {v} = ({V} {op} {V}) * 0.25 - {V} * {S};
    {v}[1:] += 0.25 * ({v}[:-1] - {V}[1:]); {v} = {X}[{R}]; kept.append({X})
"""
DTYPES = [torch.float32] * 8 + [torch.float64] * 3 + [torch.int64, torch.int32]


def choices(text):
    return [form.strip() for form in text.split(";")]


@dataclass(frozen=True)
class LoopProgram:
    source: str
    calls: list
    rounds_as_pytorch: bool


class Writer:
    def __init__(self, seed):
        self.random = Random(seed)
        self.rounds_as_pytorch = self.random.random() < 0.5
        self.trips = []
        # A few statements each, so that one that is never compiled does not mask the others.
        self.statements = self.random.sample(choices(STATEMENTS), 12)
        self.row = self.random.choice(["{S} * 1", "{V} * 1", "{V}[None] + {V}", "{V}"])
        self.statements.append(f"trace.append({self.row})")

    def pick(self, text):
        forms = choices(text)
        if self.rounds_as_pytorch:
            forms = [form for form in forms if not form.startswith("~")]
        return self.random.choice(forms).removeprefix("~")

    def fill(self, form, depth):
        head, brace, rest = form.partition("{")
        if not brace:
            return form
        name, _, tail = rest.partition("}")
        return head + self.member(name, depth) + self.fill(tail, depth)

    def member(self, name, depth):
        if name == "trip":
            return self.random.choice(self.trips)
        grows = name in FORMS and self.random.random() < 0.7 / (1 + depth * depth)
        return self.fill(self.pick((FORMS if grows else LEAVES)[name]), depth + 1)

    def block(self, depth):
        lines = []
        for _ in range(self.random.randint(1, 6 - 2 * min(depth, 2))):
            draw = self.random.random()
            if draw < 0.17 and depth < 3:
                lines += self.branch(depth + 1)
            elif draw < 0.25 and depth < 2:
                lines += self.loop(depth + 1)
            else:
                lines.append(self.fill(self.random.choice(self.statements), 0))
        return ["    " + line for line in lines]

    def branch(self, depth):
        lines = [self.fill("if {B}:", 0), *self.block(depth)]
        draw = self.random.random()
        if draw < 0.25:
            return [*lines, "    continue" if draw < 0.15 else "    break"]
        return [*lines, "else:", *self.block(depth)] if draw < 0.65 else lines

    def loop(self, depth):
        trip = f"t{self.random.getrandbits(20)}"
        if self.trips:
            limit = self.fill(self.pick("3; width % 5; {trip} % 4; 2 + n % 3; min(width, 6)"), 0)
        else:
            limit = self.pick("14; rows + 9; 12 + n")
        heads = [
            [f"for {trip} in range({limit}):"],
            [f"for {trip} in range({limit}, -1, -1):"],
            [f"for {trip} in range(1, 2 * ({limit}), 2):"],
            [f"{trip} = -1", f"while {trip} < {limit}:", f"    {trip} += 1"],
        ]
        self.trips.append(trip)
        lines = self.random.choice(heads) + self.block(depth)
        self.trips.pop()
        return lines

    def source(self):
        def some(forms, count):
            return ", ".join(self.random.choice(forms) for _ in range(count))

        if self.random.random() < 0.1:  # a method without loops
            self.trips = ["n"]
            body = [self.fill(self.random.choice(self.statements), 0) for _ in range(6)]
        else:
            body = self.loop(0)
        join = "stack" if "S" in self.row else self.random.choice(["stack", "cat"])
        header = HEADER.format(
            scalars=some(FIRST_SCALARS, 3),
            vectors=some(FIRST_VECTORS, 2),
            first_row=self.row.format(S="a", V="u"),
        )
        return (
            header
            + "".join(f"    {line}\n" for line in body)
            + FOOTER.format(join=join, dim=self.pick("0; 0; -1; x.dim() - 2"))
        )

    def matrix(self, rows, width, dtype):
        def values(*sizes):
            draws = np.frombuffer(self.random.randbytes(sizes[0] * sizes[1]), np.uint8)
            numbers = (draws % 25 - 12.0) / 4
            if dtype.is_floating_point and self.random.random() < 0.1:
                odd = self.random.choice([float("nan"), float("inf"), -0.0, 1e-40])
                numbers[self.random.randrange(len(numbers))] = odd
            return torch.from_numpy(numbers).view(sizes).to(dtype, copy=True)

        draw = self.random.random()
        if draw < 0.75:
            return values(rows, width)
        if draw < 0.85:
            return values(width, rows).t()
        return (
            values(rows + 1, 2 * width)[1:, ::2]
            if draw < 0.97
            else values(1, width).expand(rows, -1)
        )

    def call(self, rows, width, dtype):
        x, y = self.matrix(rows, width, dtype), self.matrix(rows, width, dtype)
        v = self.matrix(1, width, dtype)[0]
        draw = self.random.random()
        if draw < 0.08:
            y = x
        elif draw < 0.16:
            v = y[rows // 2]
        elif draw < 0.2:
            both = self.matrix(rows + 1, width, dtype)
            x, y = both[1:], both[:-1]
        order = torch.tensor([self.random.randrange(rows) for _ in range(rows)])
        mask = self.matrix(rows, width, torch.float32) > 0
        return x, y, v, order, mask, self.random.randint(0, 9), self.random.randint(-6, 6) / 4

    def calls(self):
        """Mostly of one kind, so that compiled code is used again as well as turned down."""

        def kind():
            width = self.random.choice([1, 2, 3, 4, 5, 7, 8, 9, 16, 19, 31, 43, 75])
            return self.random.randint(2, 12), width, self.random.choice(DTYPES)

        first, second = kind(), kind()
        mixed = [first, (second[0], *first[1:]), (*second[:2], first[2]), second]
        return [self.call(*(first if i < 2 else self.random.choice(mixed))) for i in range(4)]


def loop_program(seed):
    writer = Writer(seed)
    return LoopProgram(writer.source(), writer.calls(), writer.rounds_as_pytorch)
