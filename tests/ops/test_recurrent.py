"""Recurrent networks, their cells and packed sequences against PyTorch."""

import functools

import pytest
import torch
from comparison import assert_expression, assert_same, compare_programs
from torch import nn, randn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import tvmlite

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def network(kind, batch, dtype, directions=2, biases=True, projection=0, layers=2):
    """The state and parameters of a network from 5 features to 11."""
    make = functools.partial(randn, dtype=dtype)
    outputs, gates, parameters = projection or 11, 11 * GATES[kind], []
    for sweep in range(layers * directions):
        inputs = 5 if sweep < directions else directions * outputs
        parameters += [make(gates, inputs), make(outputs, gates).T]
        parameters += [make(gates), make(gates)] * biases + [make(outputs, 11)] * bool(projection)
    state = make(batch, layers * directions, outputs).transpose(0, 1)
    return {
        "state": [state, make(layers * directions, batch, 11)] if kind == "lstm" else state,
        "parameters": [0.1 * parameter for parameter in parameters],
        "biases": biases,
        "layers": layers,
        "both": directions == 2,
    }


def run(kind, x, batch_first=False, raises=False, **arguments):
    source = f"torch.{kind}(x, state, parameters, biases, layers, 0.5, False, both, batch_first)"
    return assert_expression(source, x=x, batch_first=batch_first, **arguments, raises=raises)


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_networks(kind, dtype):
    x = randn(70, 3, 5, dtype=dtype)
    assert run(kind, x, **network(kind, 3, dtype))
    assert run(kind, randn(400, 2, 5, dtype=dtype), **network(kind, 2, dtype, 1, layers=3))
    assert run(kind, x[:4], True, **network(kind, 4, dtype, directions=1, biases=False))
    assert run(kind, x[:, :0], **network(kind, 0, dtype))
    packed = pack_padded_sequence(randn(90, 4, 5, dtype=dtype), [90, 80, 80, 1])
    source = f"torch.{kind}(x, sizes, state, parameters, biases, layers, 0.0, False, both)"
    for directions in (1, 2):
        arguments = network(kind, 4, dtype, directions)
        assert_expression(source, x=packed.data, sizes=packed.batch_sizes, **arguments)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("biases", [False, True])
def test_projections(biases):
    arguments = network("lstm", 3, torch.float32, biases=biases, projection=4)
    assert run("lstm", randn(6, 3, 5), **arguments)
    arguments = network("lstm", 21, torch.float32, biases=biases, projection=4)
    packed = pack_padded_sequence(randn(84, 21, 5), list(range(84, 0, -4)))
    source = "torch.lstm(x, sizes, state, parameters, biases, layers, 0.0, False, both)"
    assert_expression(source, x=packed.data, sizes=packed.batch_sizes, **arguments)


def test_errors():
    arguments = network("gru", 3, torch.float32)
    x = randn(6, 3, 5)
    run("gru", x[:0], **arguments, raises=True)
    run("gru", x[..., :4], **arguments, raises=True)
    run("gru", x[:, :2], **arguments, raises=True)
    run("gru", x.double(), **arguments, raises=True)
    run("gru", x, **{**arguments, "parameters": arguments["parameters"][:-1]}, raises=True)
    run("gru", x, **{**arguments, "layers": 3}, raises=True)


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_cells(kind, dtype):
    make = functools.partial(randn, dtype=dtype)
    gates, state = 11 * GATES[kind], make(11, 3).T
    arguments = {
        "state": [state, make(3, 11)] if kind == "lstm" else state,
        "w": make(gates, 5),
        "u": make(gates, 11),
    }
    source = f"torch.{kind}_cell(x, state, w, u, b, b)"
    assert_expression(source, x=make(3, 5), b=make(gates), **arguments)
    assert_expression(source, x=make(5, 3).T, b=None, **arguments)
    assert_expression(source, x=make(2, 5), b=None, **arguments, raises=True)
    assert_expression(source, x=make(3, 6), b=None, **arguments, raises=True)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(5, 20, 2, batch_first=True, bidirectional=True)
        self.cell = nn.GRUCell(40, 7)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        padded = pad_packed_sequence(self.lstm(packed)[0], True, -1.0, x.size(1))
        return padded, self.cell(padded[0][:, 0])


def test_modules_on_packed_weights():
    scripted = torch.jit.script(Tagger().eval())
    compiled = tvmlite.compile(scripted)
    assert compiled.explain().count("constant matrices") == 2
    x = randn(3, 6, 5)
    compare_programs(compiled, scripted, (x, torch.tensor([2, 5, 3])))
    compare_programs(compiled, scripted, (x, torch.tensor([2, 0, 3])), raises=True)


@pytest.mark.parametrize("batch", [1, 5, 50])
@pytest.mark.parametrize("kind, size", [(nn.LSTM, 144), (nn.GRU, 160), (nn.GRU, 150)])
def test_steps_large_enough_for_threads(kind, size, batch):
    module = kind(3, size)
    state = randn(1, batch, size)
    name = kind.__name__.lower()
    state = [state, randn(1, batch, size)] if name == "lstm" else state
    parameters = [parameter.data for parameter in module.parameters()]
    options = {"biases": True, "layers": 1, "both": False}
    assert run(name, randn(3, batch, 3), state=state, parameters=parameters, **options)


@pytest.mark.parametrize("batch", [1, 8, 11, 24])
@pytest.mark.parametrize(("layers", "both"), [(2, False), (3, False), (4, False), (2, True)])
def test_threads_share_layers_directions_or_the_batch(layers, both, batch, thread_count):
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(5, 48, layers, bidirectional=both)

        def forward(self, x):
            return self.lstm(x)

    assert_same(Stack().eval(), randn(30, batch, 5))


@pytest.mark.parametrize(("steps", "batch"), [(1, 1), (6, 1), (201, 1), (67, 3)])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_threads_share_each_step(kind, steps, batch, thread_count):
    class Wide(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kind(5, 576 if kind is nn.RNN else 320, bidirectional=True)

        def forward(self, x):
            return self.layer(x)

    assert_same(Wide().eval(), randn(steps, batch, 5))


def test_half_precision():
    class Small(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.RNN(2, 3, nonlinearity="relu")

        def forward(self, x):
            return self.rnn(x)

    module = Small().to(torch.bfloat16).eval()
    for parameter in module.parameters():
        parameter.data.abs_()
    assert_same(module, torch.rand(3, 2, 2).bfloat16())
