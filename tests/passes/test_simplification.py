"""Each simplification: where it must fire, and where it must not."""

import pytest
import torch
import torch.nn.functional as F
from comparison import SOMETIMES
from rewriting import compiled, counts, left, optimized, ramp
from torch import Tensor, nn

import tvmlite

CHECK = "if x.dim() != 2:; \traise ValueError('rank'); "
LOOP = "for i in range(n):; \t"

# The pass, the lines, and an operator that goes only with that pass.
FIRES = [
    ("lists", "l = [x]; l.append(x + 1); l += [x]; l[0] = x * 3; return torch.cat(l)", "append"),
    ("lists", "l = [x]; l.append(torch.cat(l)); l.append(torch.cat(l)); return l", "append"),
    ("lists", "a, b = [x, x + 1, x + 2][1:]; return a * b", "ListUnpack"),
    ("lists", "return x.shape[1] + len(x.shape)", "__getitem__"),
    ("lists", CHECK + "return x.view(x.shape[:1] + [1, -1])", "slice"),
    ("split_tuples", "t = (x, n) if n > 1 else (x + 1, 2); return t[0] * t[1]", "TupleConstruct"),
    (
        "split_tuples",
        "t = (x, x); " + LOOP + "t = (t[1], t[0] + t[1]); return t[0]",
        "TupleConstruct",
    ),
    ("ranks_and_dtypes", CHECK + "return x.relu().unsqueeze(0).dim() * 7", "mul"),
    ("ranks_and_dtypes", CHECK + "return x + 1 if x.exp().dim() in [1, 3] else x * 2", "add"),
    ("ranks_and_dtypes", "a, b = x.shape; return x + a if x.dim() == 3 else x * b", "add"),
    ("ranks_and_dtypes", "return (x.double() * 2).type_as(x.double()) + 1", "type_as"),
    ("sizes", "return x.view(-1, 2).relu().transpose(0, 1).size(0)", "size"),
    ("sizes", "a, b = F.linear(x, torch.ones(6, 3)).chunk(2, -1); return a / b.size(-1)", "size"),
    ("sizes", "return torch.zeros(n, 2).size(0)", "size"),
    ("identities", "return torch.dropout(x, 0.5, False)", "dropout"),
    ("identities", "return x.detach() + 1", "detach"),
    ("identities", "return x[:, 0]", "slice"),
    ("unroll", "s = 1; for i in range(2):; \ts *= x.size(i); return s", "Loop"),
    ("unroll", "l = [x, x + 1]; for y in l:; \tx = x * y; return x", "Loop"),
    ("in_place", "return (x + 1).relu_().sum()", "relu_"),
    ("in_place", "return (x.float() + 1).mul_(0.5).sum()", "mul_"),
    ("dead_code", "y = x.exp(); z = y if n > 1 else x; return x + len([z])", "exp"),
    ("dead_code", "y = x; " + LOOP + "x = x + 1; \ty = y.exp(); return x + len([y])", "exp"),
]


OTHER_CALLS = [(ramp(2, 3).long(), 0), (ramp(3), 1), (ramp(3, 2).t(), 3), (ramp(), 2)]


@pytest.mark.parametrize(("name", "source", "operator"), FIRES)
def test_fires(name, source, operator):
    calls = [] if name == "sizes" or "x.shape;" in source else OTHER_CALLS
    assert left(source, *calls, x=ramp(2, 3), n=2, raises=SOMETIMES)[operator] == 0
    assert left(source, x=ramp(2, 3), n=2, disable=[name])[operator] > 0


@pytest.mark.parametrize(
    ("source", "operator"),
    [
        ("l = [x]; " + LOOP + "l.append(l[-1] + len(l)); return l", "len"),
        ("l = [x]; if n > 1:; \tl.append(x + 1); return l[-1]", "__getitem__"),
        ("l = [x]; k = [l]; l.append(x + 1); return k[n - n], len(l)", "append"),
        ("l = [x]; k = l if n > 1 else [x]; l.append(x + 1); return k", "append"),
        ("y = x + 1; s = y.shape; y.unsqueeze_(0); return s[0], y", "__getitem__"),
        ("s = x.size(); s.append(4); return len(s)", "len"),
        ("if n > 1:; \t" + CHECK.replace("\t", "\t\t") + "return x.dim() * 7", "mul"),
        ("y = x.view(1, -1) + 1; y.squeeze_(0); return y.dim()", "dim"),
        ("return torch.cat([torch.zeros(0), x]).dim()", "dim"),
        ("return (x.long() * 0.5).type_as(x.long())", "type_as"),
        ("return x.view(n - 3, 1).size(0)", "size"),
        ("return (torch.zeros(1) + x).size(-1)", "size"),
        ("return x.detach() is x", "detach"),
        ("y = x + 1; z = y.detach(); z.unsqueeze_(0); return y", "detach"),
        ("return x[:] + 1", "slice"),
        ("for _ in range(3):; \tx = x + 1; return x", "Loop"),
        ("return x.relu_().sum()", "relu_"),
        ("y = x + 1; z = y[0]; return y.relu_().sum() + z", "relu_"),
        ("return (x + 1).mul_(0.5).sum()", "mul_"),
        ("return x.float().sum(0).add_(x).sum()", "add_"),
        ("return (x + 1).relu_().stride()", "relu_"),
        ("y = x + 1; s = x.sum(); " + LOOP + "s = s + y.neg_().sum(); return s", "neg_"),
        ("x.add_(1); return n", "add_"),
    ],
)
def test_does_not_fire(source, operator):
    assert left(source, *OTHER_CALLS, x=ramp(2, 3), n=2, raises=SOMETIMES)[operator] > 0


@pytest.mark.parametrize(
    ("source", "operator"),
    [
        ("l = [x, x]; return l[2]", "__getitem__"),
        ("return x.view(2, 3).transpose(0, 1).size(2)", "size"),
        ("return torch.dropout(x, 1.5, False)", "dropout"),
    ],
)
def test_what_must_raise_stays(source, operator):
    assert left(source, *OTHER_CALLS, x=ramp(2, 3), n=2, raises=True)[operator] > 0


def test_in_place_calls_in_a_row_read_each_output():
    module = optimized("y = x + 1\ny.add_(x)\ny.mul_(x)\nreturn y", x=ramp(3))
    destination = module.ir().splitlines()[1].split(":")[0].strip()
    assert module.ir().count(destination) == 2


def test_an_endless_loop_is_no_dead_code():
    assert left("while n > 5:\n    n += 1\nreturn 0", n=1)["Loop"] == 1


def test_only_the_first_rank_check_of_a_network_stays():
    layers = [
        [nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU(True), nn.Dropout()] for _ in range(3)
    ]
    scripted = torch.jit.script(nn.Sequential(*[m for layer in layers for m in layer]).eval())
    module = compiled(scripted, (ramp(1, 2, 3, 3),), (ramp(2, 3, 3),), raises=SOMETIMES)
    assert (counts(module)["If"], counts(module)["dropout"]) == (1, 0)
    with pytest.raises(tvmlite.ExecutionError, match="expected 4D input"):
        module(ramp(2, 3, 3))


def test_interpolate_loses_its_checks_once_the_rank_is_known():
    def enlarge(x: Tensor):
        assert x.dim() == 4
        return F.interpolate(x, scale_factor=2.0)

    found = counts(compiled(torch.jit.script(enlarge), (ramp(1, 2, 3, 3),)))
    assert (found["If"], found["Loop"], found["upsample_nearest2d"]) == (1, 0, 1)


def test_traced_sizes_become_ints():
    def regroup(x):
        rows, columns = x.size(0), x.size(1)
        rows += 1
        half = torch.div(columns, 2, rounding_mode="trunc")
        return x.reshape(-(1 - rows) * 2, half + columns % 2), columns // 2

    traced = torch.jit.trace(regroup, ramp(3, 4))
    found = counts(compiled(traced, (ramp(3, 4),), (ramp(5, 6),)))
    assert (found["Int"], found["NumToTensor"]) == (0, 1)
    assert counts(compiled(traced, disable=["traced_sizes"]))["Int"] > 0


class Accumulator(nn.Module):
    def __init__(self, forgets: bool):
        super().__init__()
        self.total, self.forgets = ramp(3), forgets

    def forward(self, x: Tensor, n: int):
        with torch.no_grad():
            self.total = self.total + x
        y = x
        for _ in range(n):
            y = y + self.total
            if self.forgets:
                self.total = y
        return y * self.total


@pytest.mark.parametrize(("forgets", "reads"), [(False, 1), (True, 3)])
def test_fields_are_read_once_unless_assigned_in_between(forgets, reads):
    found = counts(compiled(torch.jit.script(Accumulator(forgets)), (ramp(3), 2), (ramp(3), 0)))
    assert (found["GetAttr"], found["CreateObject"]) == (reads, 0)


def test_type_tests_see_through_branches():
    def either(x: Tensor, n: int):
        y: Tensor | None = None
        if x.is_cpu:
            y = x + n
        return x if y is None else y

    assert counts(compiled(torch.jit.script(either), (ramp(3), 1))) == {"add": 1}


def test_passes_have_distinct_names_and_report_their_changes():
    assert len(set(tvmlite.passes())) == len(tvmlite.passes())
    assert "identities\n  1 change" in str(optimized("return x.detach() + 1", x=ramp(3)).explain())
