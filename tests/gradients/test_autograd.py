"""Scripts that differentiate themselves."""

import concurrent.futures

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from archive_files import load, saved
from comparison import compare, to_numpy
from differentiating import assert_differentiates_itself, script_of, with_gradients_on
from torch import Tensor, nn

import tvmlite
from tvmlite import _core

SAME = {
    "all the arguments of grad": """
        y, z = x.sin(), x * x
        seeds: List[Optional[Tensor]] = [x.detach() + 1, torch.ones_like(z)]
        unused = torch.ones(2).requires_grad_(True)
        first = torch.autograd.grad([y, z], [x, y, unused], seeds, True, False, True)
        return first, torch.autograd.grad([y], [x], seeds[:1])""",
    "backward adds up": """
        y = x.exp()
        y.retain_grad()
        (y * y).sum().backward(retain_graph=True)
        kept = x.grad
        torch.autograd.backward([y.sum(), x.prod()])
        return x.grad, kept, y.grad, y.retains_grad, y.is_leaf, x.is_leaf""",
    "a recorded backward": """
        x.pow(3).sum().backward(create_graph=True)
        return grad(x.grad, x)""",
    "what stops gradients": """
        with torch.no_grad():
            scale, was_on = x.abs().max(), torch.is_grad_enabled()
        before = torch.is_grad_enabled()
        torch.set_grad_enabled(False)
        shift = x.sin()
        torch.set_grad_enabled(before)
        cut = x * 2
        early = cut.clone().square()
        cut.detach_()
        y = x * x.detach() * scale * x.data + shift * x.sin() + early + cut
        return grad(y, x), was_on, before, y.requires_grad, scale.requires_grad""",
    "equal calls and copies stay apart": """
        a, b, c = x.exp(), x.exp(), x.clone()
        return torch.autograd.grad([(a + 2 * b + 3 * c + x).sum()], [a, b, c, x])""",
    "new leaves are not constants": """
        zero, one = torch.zeros(3).requires_grad_(True), torch.tensor(1.5, requires_grad=True)
        y = (x + zero + torch.zeros(3)).sin() * one
        return torch.autograd.grad([y.sum()], [zero, one])""",
    "views and writes": """
        table = torch.zeros(4, 3, dtype=x.dtype)
        early = table[1:].t()
        table[0] = x[0].sin()
        table[1:, 1:].add_(x[:3, :2]).mul_(x[1:, 1:])
        table.t_().unsqueeze_(0)
        table[0, 2] = 5
        return grad(table.cos(), x, True) + grad(early.exp(), x)""",
    "gradients can be written": """
        seeds: List[Optional[Tensor]] = [torch.ones_like(x)]
        slope = torch.autograd.grad([x * 1], [x], seeds)[0]
        assert slope is not None
        return grad(x.mean(), x).add_(1), slope.mul_(3), seeds""",
    "a factor that matmul has copied": """
        a = (x * 2).view(2, 2, 1, 3).transpose(0, 1)
        y = a @ a.mT
        return grad(y * a.relu_(), x)""",
    "a write under no_grad": """
        y = x * 3
        with torch.no_grad():
            y[0] = 1
            x.sub_(0.5)
        return grad(y.sin() * x, x)""",
    "third derivatives": "return grad(grad(grad((x @ x.t()).tanh(), x, True).sin(), x, True), x)",
    "descent in a loop": """
        for _ in range(40):
            slope = grad((x[1:] - x[:-1]).norm(2, -1).cos(), x)
            x = (x - 0.1 * slope).detach().requires_grad_(True)
        return x""",
    "branches that differ from trip to trip": """
        y = x
        for _ in range(30):
            y = (y * 1.5).sin() + x if bool(y.sum() > 1) else y.cos() * 0.9
        return grad(y, x)""",
}
RAISES = {
    "modified by an inplace operation": "y = x.exp()\ny[1:].add_(1)\nreturn grad(y, x)",
    "aten::sin saved it": "y = x + 1\nz = y.sin()\ny.detach().zero_()\nreturn grad(z, x), y",
    "leaf Variable": "x[0].add_(1)\nreturn grad(x, x)",
    "several views": "y = (x * 2).unbind(0)[0].add_(1)\nreturn grad(y, x)",
    "single memory location": (
        "y = x.neg().expand(2, 4, 3).detach()\ny[1].add_(x.sin())\nreturn grad(y, x)"
    ),
    "out=": "return grad(torch.exp(x, out=torch.empty_like(x)), x)",
    "a second time": "y = x.sin()\nreturn grad(y, x) + grad(y, x)",
    "allow_unused": "return grad(x, torch.ones(1).requires_grad_(True))",
    "does not require grad": "return grad(x.detach(), x)",
    "only for scalar outputs": "return torch.autograd.grad([x * 2], [x])",
    "floating point": "return grad(x, x.long().requires_grad_(True))",
    "flags of leaf": "return grad((x * 2).requires_grad_(False), x)",
}


def of_x(body):
    lines = [line.removeprefix(" " * 8) for line in body.strip("\n").splitlines()]
    return script_of("\n".join(["x.requires_grad_(True)", *lines]), "x: Tensor")


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("name", SAME)
def test_as_in_pytorch(name):
    torch.manual_seed(0)
    assert_differentiates_itself(of_x(SAME[name]), (torch.randn(4, 3, dtype=torch.float64),))


@pytest.mark.parametrize("message", RAISES)
def test_raises_as_in_pytorch(message):
    scripted, x = of_x(RAISES[message]), torch.randn(4, 3)
    assert isinstance(with_gradients_on(scripted, (x,)), Exception)
    with pytest.raises(tvmlite.ExecutionError, match=message):
        tvmlite.compile(scripted)(x.numpy())


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = torch.linspace(0, 3, 16)
        self.net = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 8), nn.ReLU())

    def energy(self, positions: Tensor) -> Tensor:
        pairs = torch.triu_indices(positions.size(0), positions.size(0), 1)
        r = (positions[pairs[0]] - positions.index_select(0, pairs[1])).norm(2, -1)
        r = r[r < 3].unsqueeze(1)
        basis = torch.exp(-4 * (r - self.centres) ** 2) * (torch.cos(r) + 1)
        return F.softplus(self.net(basis)).sum()

    def forward(self, positions: Tensor):
        energy = self.energy(positions.requires_grad_(True))
        return energy, torch.autograd.grad([energy], [positions])[0]

    @torch.jit.export
    def of_marked(self, positions: Tensor):
        return torch.autograd.grad([self.energy(positions)], [positions])[0]

    @torch.jit.export
    def of_a_weight(self, positions: Tensor):
        energy = self.energy(positions.requires_grad_(True))
        return torch.autograd.grad([energy], [self.net[0].weight])[0]


@pytest.fixture(scope="module")
def potential():
    torch.manual_seed(0)
    return torch.jit.script(Potential().eval())


def test_shapes_change_under_fused_and_packed_code(potential):
    calls = [(torch.randn(count, 3),) for count in (80, 3, 2, 90, 1)]
    assert_differentiates_itself(potential, *calls)
    text = tvmlite.compile(potential).ir()
    assert "fused_elementwise" in text and "tl::keep" not in text


def test_from_saved_files(potential, tmp_path):
    x = torch.randn(9, 3)
    load(saved(potential)).save(tmp_path / "potential.tvml")
    got = tvmlite.load(tmp_path / "potential.tvml")(x.numpy())
    compare(got, with_gradients_on(potential, (x,)), strides=False)


@pytest.mark.filterwarnings("error")
def test_a_torch_argument_brings_its_requirement(potential):
    x, module = torch.randn(5, 3), tvmlite.compile(potential)
    compare(module.of_marked(x.clone().requires_grad_()), module(x)[1], strides=False)
    with pytest.raises(tvmlite.ExecutionError, match="requires_grad_"):
        module.of_marked(x)


@pytest.mark.parametrize("mutable", [[], ["net.0.weight"]])
def test_gradients_of_weights_are_refused(potential, mutable):
    with pytest.raises(tvmlite.UnsupportedError, match="weights"):
        tvmlite.compile(potential, mutable=mutable).of_a_weight(np.ones((2, 3), np.float32))


def without_a_derivative(x: Tensor, is_used: bool):
    y = torch.special.bessel_j0(x.requires_grad_(True))
    return torch.autograd.grad([(x * (y if is_used else y.detach())).sum()], [x])


def test_a_missing_derivative_is_refused_only_where_it_is_needed():
    scripted, x = torch.jit.script(without_a_derivative), torch.randn(3)
    assert_differentiates_itself(scripted, (x, False))
    with pytest.raises(tvmlite.UnsupportedError, match=r"(?s)bessel_j0.*line \d+: y = torch\.spe"):
        tvmlite.compile(scripted)(x.numpy(), True)


def test_a_method_without_gradients_keeps_nothing_of_autograd():
    body = "with torch.no_grad():\n    y = x.detach() + 1\nreturn y * 2 if y.requires_grad else y"
    assert tvmlite.compile(script_of(body, "x: Tensor")).op_counts() == {"aten::add": 1}


def test_a_long_chain_is_freed_without_recursion():
    body = "y = x\nfor _ in range(60000):\n    y = y * 1.0\nreturn grad(x * 2, x), y"
    assert tvmlite.compile(of_x(body))(np.ones(1))[0] == 2


def test_threads_share_a_module(potential):
    module, frames = tvmlite.compile(potential), to_numpy([torch.randn(12, 3) for _ in range(40)])
    want = [module(frame) for frame in frames]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        compare(list(pool.map(module, frames)), want, strides=False)


@pytest.mark.parametrize("name", ["views and writes", "backward adds up"])
def test_any_allocation_may_fail(name):
    module, x = tvmlite.compile(of_x(SAME[name])), np.ones((4, 3))
    want, successes = module(x), 0
    while True:
        _core.fail_allocation_after(successes)
        try:
            got = module(x)
        except MemoryError:
            got = want
        finally:
            was_unused = _core.fail_allocation_after(-1)
        compare(got, want, strides=False)
        if was_unused:
            break
        successes += 1
    assert successes > 20


@pytest.mark.parametrize("name", SAME)
def test_a_backward_program_that_has_become_machine_code(name):
    module, x = tvmlite.compile(of_x(SAME[name])), np.linspace(-1, 2, 12).reshape(4, 3)
    want = module(x.copy())
    previous = _core.set_warm_up_trips(0)
    try:
        for _ in range(4):
            compare(module(x.copy()), want, strides=False)
    finally:
        _core.set_warm_up_trips(previous)
