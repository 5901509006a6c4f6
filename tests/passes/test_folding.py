"""Which attributes are constants, and the folding that every compile does."""

import pickle

import numpy as np
import pytest
import torch
from comparison import SOMETIMES, compare_programs
from rewriting import body_of, compiled, counts, left, ramp, script
from torch import Tensor, nn

import tvmlite


def holder(body):
    """A class of its own each time, since instances of one class share their methods."""

    class Holder(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            base = ramp(6)
            self.a, self.b = ramp(3), ramp(3) * 2
            self.head, self.tail = base[:3], base[3:]
            self.held = torch.zeros(3)
            self.items = [ramp(3), ramp(3)]
            self.count, self.flag = 0, False
            self.define(f"def forward(self, x):\n{body_of(body)}\n")

    return Holder()


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("return x + self.a * self.b", set()),
        ("return self.a", set()),
        ("self.a.add_(x); return self.a + self.b", {"a"}),
        ("self.a[1:].mul_(2); return self.a + self.b", {"a"}),
        ("self.head.add_(x); return self.tail + self.head", {"head", "tail"}),
        ("self.a.reshape(-1).add_(1); return self.a + self.b", {"a"}),
        ("return torch.dropout(self.a, 0.5, False).add_(1) + self.a", {"a"}),
        ("(self.a + self.b).add_(x); return self.a + 0", set()),
        ("x.type_as(self.a).add_(1); return self.a + 0", set()),
        ("y = x + 1; y.relu_(); return torch.cat([self.a, y])", set()),
        ("l = [self.a, self.b]; l[x.dim()].add_(1); return self.b + 0", {"a", "b"}),
        ("y = self.a if x.dim() == 1 else x + 1; y.add_(1); return self.a + self.b", {"a"}),
        ("y = x + 1; y.add_(1); z = self.a if x.dim() == 1 else y; return z + 0", set()),
        ("self.held.add_(1); self.held = self.a; return self.a + self.b", {"held", "a"}),
        ("y = self.held + x; self.held = self.a; return y", {"held"}),
        ("self.items.append(x + 1); return torch.stack(self.items) + self.a", {"items"}),
        ("self.items[0].add_(1); return torch.stack(self.items) + self.a", {"items"}),
        ("self.count += 1; return self.a * self.count", {"count"}),
        ("if self.flag:; \tself.a.add_(1); return self.a + x", set()),
        ("if self.flag:; \tself.count = 1; if self.count:; \tself.a.zero_(); return x", set()),
    ],
)
def test_state_is_what_a_method_may_write(body, state, optimize):
    module = compiled(holder(body), *[(ramp(3),)] * 3, optimize=optimize)
    assert set(module.attributes) == state


@pytest.mark.parametrize("training", [False, True])
def test_norms_write_their_statistics_only_in_training(training):
    norms = nn.Sequential(nn.BatchNorm1d(3), nn.InstanceNorm1d(3, track_running_stats=True))
    module = compiled(torch.jit.script(norms.train(training)), *[(torch.randn(2, 3, 4),)] * 2)
    statistics = {f"{i}.running_{what}" for i in "01" for what in ("mean", "var")}
    assert set(module.attributes) == (statistics | {"0.num_batches_tracked"} if training else set())


class Trainable(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.sparse = ramp(3), False

    def forward(self, x: Tensor):
        if self.sparse:
            return x.to_sparse() * self.weight
        return x * self.weight

    @torch.jit.export
    def step(self, x: Tensor):
        self.sparse = True
        self.weight.add_(x.to_sparse())


def test_a_method_that_cannot_run_writes_nothing():
    module = compiled(torch.jit.script(Trainable()), (ramp(3),))
    assert not module.attributes
    with pytest.raises(tvmlite.UnsupportedError, match="to_sparse"):
        module.step(ramp(3))


@pytest.mark.parametrize(
    "condition",
    ["x.is_cuda", "x.device.type != 'cpu'", "[1, 2][1] > 5", "(x, None)[1] is not None"],
)
def test_dead_branches_hide_unsupported_operators(condition):
    source = script(f"if {condition}:\n    x = x.to_sparse()\nreturn x + 1", x=ramp(3))
    assert counts(compiled(source, (ramp(3),), optimize=False))["If"] == 0


def test_constant_tensors_fold():
    assert left("return x + torch.ones(3).cumsum(0) * 2", x=ramp(3)) == {"add": 1}


@pytest.mark.parametrize(
    ("source", "stays"),
    [
        ("return torch.ones(3)", "ones"),
        ("y = torch.ones(3)\ny[0] += x[0]\nreturn y + 0", "ones"),
        ("return torch.ones(3) is torch.ones(3)", "ones"),
        ("return x + torch.rand(3) * 0", "rand"),
        ("return x + torch.ones(3)[5]", "select"),
        ("return x if x.dim() == 1 else x + torch.ones(1000000, 1000000)", "ones"),
        ("return x if x.dim() == 1 else x + torch.ones(1).expand(1 << 50).sum()", "sum"),
        ("l = [1]\nfor _ in range(x.size(0)):\n    l.append(2)\nreturn len(l)", "ListConstruct"),
    ],
)
def test_what_must_not_fold(source, stays):
    assert left(source, (ramp(3),), x=ramp(3), raises="[5]" in source)[stays] > 0


def test_what_follows_a_check_is_not_in_a_branch():
    source = """
        if n > 0:
            y = x + 1
        else:
            raise ValueError("no")
        return y * 2
    """
    text = compiled(
        script(source, x=ramp(3), n=1), (ramp(3), 1), (ramp(3), 0), raises=SOMETIMES
    ).ir()
    assert "\n  prim::If" in text and "undefined" not in text and "yield" not in text


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.spare = nn.Linear(3, 3), nn.Linear(3, 3)
        self.scale, self.total = 1.0, torch.zeros(3)

    def forward(self, x):
        self.total += x
        return self.layer(x) * self.scale + self.total


class Exposes(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Head()

    def forward(self, x):
        return self.head(x)

    @property
    def part(self):
        return self.head

    @torch.jit.export
    def set_scale(self, scale: float):
        self.head.scale = scale


def test_a_submodule_that_is_returned_keeps_its_weights_constant():
    scripted = torch.jit.script(Exposes().eval())
    module = tvmlite.compile(scripted)
    assert "tl::linear" in module.ir()
    for scale in 2.0, 3.0:
        module.set_scale(scale), scripted.set_scale(scale)
        module = pickle.loads(pickle.dumps(module))
        compare_programs(module, scripted, (ramp(3),))


@torch.jit.script
class Box:
    def __init__(self, a: Tensor, b: Tensor):
        self.a, self.b = a, b


@torch.jit.script
class Crate:
    def __init__(self, box: Box):
        self.box = box


@pytest.mark.parametrize(
    "change",
    [
        "either.box.a = x + 1",
        "either.box.a.add_(1)",
        "either.box.a = self.free; self.one.box.a.add_(1)",
        "self.one.box.a = self.free; either.box.a.add_(1)",
        "either.box = self.two.box; self.one.box.b = x * 2",
        "either.box = self.two.box; self.one.box.b.add_(1)",
        "self.one.box = self.two.box; self.one.box.a = x * 2",
    ],
)
def test_a_change_through_an_object_of_unknown_origin_is_seen(change):
    class Crates(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.one, self.two = (Crate(Box(ramp(3) + i, ramp(3) * i)) for i in (2, 3))
            self.free = ramp(3)
            read = "[self.one.box.a, self.one.box.b, self.two.box.a, self.two.box.b, self.free]"
            body = f"either = self.one if first else self.two; {change}; return torch.stack({read})"
            self.define(f"def forward(self, x, first: bool):\n{body_of(body)}\n")

    compiled(Crates(), (ramp(3), True), (ramp(3), False), (ramp(3), True))


class Overlapping(nn.Module):
    def __init__(self, table):
        super().__init__()
        self.lower, self.upper = torch.from_numpy(table[2:]), torch.from_numpy(table[:2])
        self.middle, self.apart = torch.from_numpy(table[1:3]), torch.ones(2, 3)

    def forward(self, x):
        self.middle.add_(x)
        return self.upper @ x + self.lower @ x + self.apart @ x


def test_attributes_whose_storages_overlap_share_their_writes():
    scripted = torch.jit.script(Overlapping(np.ones((4, 3), np.float32)).eval())
    module = compiled(scripted, (ramp(3),), (ramp(3),))
    assert set(module.attributes) == {"lower", "upper", "middle"}
