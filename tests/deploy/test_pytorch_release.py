"""Each way in from PyTorch, in terms that every release from 2.6 on has. `make test-torches` runs
this on old ones."""

import collections
import io

import pytest
import torch

import tvmlite
from tvmlite._export.backend import compile_graph

pytestmark = pytest.mark.slow
Scores = collections.namedtuple("Scores", "best total")


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Sequential(torch.nn.Conv1d(3, 8, 3), torch.nn.BatchNorm1d(8))
        self.head = torch.nn.Linear(8, 4)

    def forward(self, x):
        y = self.stem(x).relu().transpose(1, 2)
        return self.head(torch.nn.functional.scaled_dot_product_attention(y, y, y))


class Choice(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, batch):
        self.calls.add_(1)
        y = torch.cond(batch["x"].sum() > 0, torch.sin, torch.cos, (batch["x"],))
        return Scores(y.amax(0), y.sum() * self.calls)


def exported(model, x):
    return torch.export.export(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))


def reopened(save, program):
    file = io.BytesIO()
    save(program, file)
    return tvmlite.load(io.BytesIO(file.getvalue()))


ROUTES = {
    "script": lambda model, x: tvmlite.compile(model),
    "trace": lambda model, x: tvmlite.compile(torch.jit.trace(model, x)),
    "freeze": lambda model, x: tvmlite.compile(torch.jit.freeze(torch.jit.script(model))),
    "pt": lambda model, x: reopened(torch.jit.save, torch.jit.script(model)),
    "export": lambda model, x: tvmlite.compile(exported(model, x)),
    "pt2": lambda model, x: reopened(torch.export.save, exported(model, x)),
    "backend": lambda model, x: torch.compile(model, backend=compile_graph),
}


@pytest.mark.filterwarnings("error:tvmlite")
@pytest.mark.parametrize("route", ROUTES)
@torch.no_grad()
def test_a_network(route):
    model, x = Network().eval(), torch.randn(5, 3, 9)
    torch.testing.assert_close(ROUTES[route](model, x[:2])(x), model(x))


def test_a_program_with_structures_a_branch_and_state():
    compiled = tvmlite.compile(torch.export.export(Choice(), ({"x": torch.ones(2, 3)},)))
    model = Choice()
    model.calls.copy_(torch.tensor(compiled.calls))
    for x in (torch.rand(2, 3), -torch.rand(2, 3)):
        torch.testing.assert_close(compiled({"x": x}).total, model({"x": x}).total)
