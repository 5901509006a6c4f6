"""torchaudio's recursive filters, against their difference equations."""

import contextlib
import inspect
import io
import itertools

import pytest
import torch
from comparison import assert_expression, compare, compiled_expression
from samples import layouts, sample

import tvmlite


def feed_back(signal, weights, out):
    order = weights.size(1)
    for i in range(signal.size(2)):
        out[..., i + order - 1] = signal[..., i] - (out[..., i : i + order] * weights).sum(2)
    return out


def overdrive(clean, distorted, last_in, last_out, out):
    for i in range(clean.size(1)):
        last_out.copy_(distorted[:, i] - last_in + 0.995 * last_out)
        last_in.copy_(distorted[:, i])
        out[:, i] = clean[:, i] * 0.5 + last_out * 0.75
    return last_in, last_out, out


def lfilter(signal, a, b):
    a, b = (a / a[:, :1]).flip(1), (b / a[:, :1]).flip(1)
    padded = torch.nn.functional.pad(signal, [a.size(1) - 1, 0])
    forward = (padded.unfold(2, a.size(1), 1) * b[:, None]).sum(3)
    return feed_back(forward, a, torch.zeros_like(padded))[..., a.size(1) - 1 :]


OPERATORS = {
    "_lfilter_core_loop(Tensor x, Tensor a, Tensor(a!) y) -> Tensor(a!)": feed_back,
    "_overdrive_core_loop(Tensor x, Tensor t, Tensor(a!) i, Tensor(b!) o, Tensor(c!) y)"
    " -> (Tensor(a!), Tensor(b!), Tensor(c!))": overdrive,
    "_lfilter(Tensor x, Tensor a, Tensor b) -> Tensor": lfilter,
}


# TorchScript knows operators by their id() for good. If one were freed, whatever took its address
# would pass for it, in any later test.
EVER_REGISTERED = []


@contextlib.contextmanager
def registered(operators):
    """torchaudio's schemas, so that the tests need no torchaudio."""
    compiled_expression.cache_clear()  # its scripts hold the operators of an earlier registration
    with torch.library._scoped_library("torchaudio", "FRAGMENT") as library:
        for schema, function in operators.items():
            analysis = "CONSERVATIVE" if "_0" in schema else ""
            name = library.define(schema, alias_analysis=analysis)
            library.impl(name, function, "CPU")
            EVER_REGISTERED.append(getattr(torch.ops.torchaudio, name))
        yield


@pytest.fixture
def library():
    with registered(OPERATORS):
        yield


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lfilter(library, dtype):
    for order, length in itertools.product([1, 2, 3, 6], [1, 30]):
        a, b = sample(2, 3, order, dtype=dtype) / (3 * order)
        for x in layouts(2, 3, length, dtype=dtype):
            y = sample(length + order - 1, 3, 2, dtype=dtype).permute(2, 1, 0)
            assert_expression("torch.ops.torchaudio._lfilter_core_loop(x, a, y)", x=x, a=a, y=y)
        a[:, 0] = 2
        assert_expression("torch.ops.torchaudio._lfilter(x, a, b)", x=x.contiguous(), a=a, b=b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_overdrive(library, dtype):
    source = "torch.ops.torchaudio._overdrive_core_loop(x, x.sin(), i, o, torch.zeros_like(x))"
    for x in layouts(3, 40, dtype=dtype):
        assert_expression(source, x=x, i=sample(3, dtype=dtype), o=sample(6, dtype=dtype)[::2])


def test_an_output_that_is_too_short_is_an_error(library):
    source = "torch.ops.torchaudio._lfilter_core_loop(x, a, x.clone())"
    assert_expression(source, x=sample(1, 2, 9), a=sample(2, 3), raises=True)


def both_loops(x, a):
    filtered, driven = torch.zeros(1, 2, 11), torch.zeros(2, 9)
    torch.ops.torchaudio._lfilter_core_loop(x, a, filtered)
    torch.ops.torchaudio._overdrive_core_loop(
        x[0], x[0].sin(), torch.ones(2), torch.ones(2), driven
    )
    return filtered, driven


def without_result(function):
    def call(*args):
        function(*args)

    return call


OLD_OPERATORS = {
    "_lfilter_core_loop(Tensor _0, Tensor _1, Tensor _2) -> ()": without_result(feed_back),
    "_overdrive_core_loop(Tensor _0, Tensor _1, Tensor _2, Tensor _3, Tensor _4)"
    " -> ()": without_result(overdrive),
}


@pytest.mark.parametrize("operators", [OLD_OPERATORS, OPERATORS], ids=["until 2.9", "later"])
def test_the_schemas_of_each_release_work_live_and_from_files(operators):
    args = sample(1, 2, 9), sample(2, 3) / 9
    with registered(operators):
        scripted = torch.jit.CompilationUnit(inspect.getsource(both_loops)).both_loops
        for source in (scripted, io.BytesIO(scripted.save_to_buffer())):
            compare(tvmlite.compile(source)(*args), both_loops(*args))
