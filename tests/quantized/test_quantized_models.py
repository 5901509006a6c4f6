"""Whole quantised models, by each of the routes that they can arrive on."""

import os
import pickle
import random
import re
import struct

import numpy as np
import pytest
import torch
from archive_files import load, records_of, saved, zipped
from comparison import compare, run_in_torch, to_numpy
from quantizing import assert_within, eagerly, quantized, weight, with_fx
from torch import Tensor, nn
from torch.ao import quantization
from torch.ao.nn.quantized import FloatFunctional

import tvmlite


def on_every_route(model, *args):
    """Pairs of our result and PyTorch's."""
    scripted = torch.jit.script(model).eval()
    frozen = torch.jit.freeze(scripted)
    want = run_in_torch(scripted, *args)
    live = tvmlite.compile(scripted)
    routes = [live, tvmlite.compile(frozen), load(saved(scripted)), load(saved(frozen))]
    routes += [pickle.loads(pickle.dumps(live)), tvmlite.compile(scripted, optimize=False)]
    return [(compiled(*to_numpy(args)), want) for compiled in routes]


def assert_model(model, *args):
    for got, want in on_every_route(model, *args):
        compare(got, want)


def assert_close(model, *args, tolerance):
    """For a model in which a difference of one step can grow."""
    for got, want in on_every_route(model, *args):
        torch.testing.assert_close(torch.from_numpy(got), want, atol=tolerance, rtol=0)


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor):
        return self.layer(x)


class Packed(Recurrent):
    def forward(self, x: Tensor):
        packed, state = self.layer(nn.utils.rnn.pack_padded_sequence(x, torch.tensor([5, 3, 2])))
        return packed.data, state


@pytest.mark.parametrize("dtype", [torch.qint8, torch.float16])
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (lambda: nn.Sequential(nn.Linear(6, 40), nn.ReLU(), nn.Linear(40, 3, False)), (2, 5, 6)),
        (lambda: Recurrent(nn.LSTM(6, 9, 2, bidirectional=True, batch_first=True)), (3, 5, 6)),
        (lambda: Recurrent(nn.GRU(6, 20)), (5, 4, 6)),
        (lambda: Packed(nn.LSTM(6, 5, bidirectional=True)), (5, 3, 6)),
        (lambda: Recurrent(nn.LSTMCell(6, 7)), (2, 6)),
        (lambda: Recurrent(nn.GRUCell(6, 7)), (2, 6)),
        (lambda: Recurrent(nn.RNNCell(6, 7)), (1, 6)),
        (lambda: Recurrent(nn.RNNCell(6, 7, nonlinearity="relu")), (5, 6)),
    ],
    ids=["linear", "lstm", "gru", "packed", "lstm cell", "gru cell", "tanh cell", "relu cell"],
)
def test_dynamic(model, shape, dtype):
    assert_model(quantization.quantize_dynamic(model(), dtype=dtype), torch.randn(shape))


class Embeds(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.bags = nn.Embedding(11, 6), nn.EmbeddingBag(11, 8, mode="sum")

    def forward(self, indices: Tensor):
        return self.words(indices), self.bags(indices.flatten(), torch.tensor([0, 1, 4]))


def test_embeddings():
    indices = torch.randint(11, (2, 3))
    specification = dict.fromkeys(["words", "bags"], quantization.float_qparams_weight_only_qconfig)
    assert_model(quantization.quantize_dynamic(Embeds(), specification), indices)
    specification = dict.fromkeys(
        specification, quantization.float_qparams_weight_only_qconfig_4bit
    )
    model = quantization.quantize_dynamic(Embeds(), specification)
    model.words.dtype = model.bags.dtype = torch.quint4x2  # PyTorch forgets to set these
    scripted = torch.jit.script(model)
    compiled = tvmlite.compile(scripted)
    compare(compiled(indices), scripted(indices))
    with pytest.raises(tvmlite.ExecutionError, match="out of bounds"):
        compiled(indices + 11)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.leave = quantization.QuantStub(), quantization.DeQuantStub()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU6(), nn.MaxPool2d(2))
        self.branch = nn.Sequential(
            nn.Conv2d(32, 32, 3, padding=1, groups=32), nn.ReLU(), nn.Conv2d(32, 32, 1)
        )
        self.sum, self.join = FloatFunctional(), FloatFunctional()
        self.head = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(64, 5)
        )

    def forward(self, x: Tensor):
        x = self.stem(self.enter(x))
        return self.leave(self.head(self.join.cat([self.sum.add_relu(x, self.branch(x)), x], 1)))


def test_static(thread_count):
    x = torch.randn(2, 3, 12, 12)
    make = {1: eagerly, 2: with_fx}.get(thread_count)
    model = (
        make(Residual(), x)
        if make
        else eagerly(Residual(), x, qconfig=quantization.default_qconfig)
    )
    assert_close(model, x, tolerance=model(x).abs().max().item() / 40)


def test_wide_convolutions(thread_count):
    """Large enough for Winograd's method and for several threads, and exact all the same."""
    layer = torch.ao.nn.intrinsic.quantized.ConvReLU2d(32, 64, 3, padding=1)
    layer.set_weight_bias(weight(64, 32, 3, 3, per_channel=True), torch.randn(64))
    layer.scale, layer.zero_point = 0.2, 5
    scripted, x = torch.jit.script(nn.Sequential(layer)), quantized(2, 32, 19, 22, top=127)
    assert_within(tvmlite.compile(scripted)(x), scripted(x))


def test_a_convolution_takes_in_its_clamp():
    x = torch.randn(2, 3, 6, 6) * 9
    model = with_fx(nn.Sequential(nn.Conv2d(3, 5, 3), nn.Hardtanh(-1.0, 2.5, inplace=True)), x)
    scripted = torch.jit.script(model)
    fused, plain = (tvmlite.compile(scripted, disable=off) for off in ([], ["integer_layers"]))
    assert "tl::clamped_conv2d" in fused.ir() and "hardtanh" in plain.ir()
    assert torch.equal(fused(x), plain(x))
    compare(fused(x), scripted(x))


def small_model():
    layers = nn.Conv1d(2, 3, 3, padding=1, padding_mode="reflect"), nn.ConvTranspose1d(3, 2, 2, 2)
    model = quantization.QuantWrapper(nn.Sequential(*layers, nn.Linear(8, 3)))
    x = torch.randn(2, 2, 4)
    return eagerly(model, x, qconfig=quantization.default_qconfig), x


def test_traced():
    model, x = small_model()
    assert_model(model, x)
    traced = torch.jit.trace(model, x)
    compare(tvmlite.compile(traced)(x), model(x))
    compare(load(saved(traced))(x), model(x))


def test_an_old_file_declares_packed_parameters_as_tensors():
    model, x = small_model()
    records = records_of(saved(torch.jit.script(model)))
    declaration = re.compile(rb"(_packed_params : )\S+PackedParamsBase")
    old = {name: declaration.sub(rb"\1Tensor", contents) for name, contents in records.items()}
    assert old != records
    compare(load(zipped(old))(x), model(x))


def test_weights_are_packed_once():
    model, _ = small_model()
    explanation = tvmlite.compile(torch.jit.script(model)).explain()
    assert explanation.count("has 1 constant matrices") == 3


class Scales(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("factor", quantized(4, scale=0.0625, zero_point=77))

    def forward(self, x: Tensor):
        return torch.ops.quantized.mul(x, self.factor, 0.5, 3)

    @torch.jit.export
    def enter(self, x: Tensor):
        return torch.quantize_per_tensor(x, 0.25, 8, torch.quint8)


def test_quantised_tensors_cross_the_boundary():
    scripted, x = torch.jit.script(Scales()), torch.randn(2, 4)
    compiled, want = load(saved(scripted)), scripted(scripted.enter(x))
    assert_within(compiled(compiled.enter(x)), want)
    got = compiled(compiled.enter(x.numpy()))
    assert (got.scale, got.zero_point, got.axis) == (0.5, 3, None)
    np.testing.assert_array_equal(got.integers, want.int_repr())
    got.scale = -1
    with pytest.raises(tvmlite.Error, match="scale must be positive"):
        compiled(got)


def test_a_quantised_attribute_is_one_value():
    scripted, x = torch.jit.script(Scales()), quantized(4)
    compiled = tvmlite.compile(scripted, mutable=["factor"])
    np.testing.assert_array_equal(compiled.factor.integers, scripted.factor.int_repr())
    compiled.factor = scripted.factor = quantized(4, scale=0.25)
    assert_within(pickle.loads(pickle.dumps(compiled))(x), scripted(x))


class Rectifies(Scales):
    def forward(self, x: Tensor):
        return self.factor.dequantize() + self.factor.relu_().dequantize() + x


def test_a_quantised_attribute_that_is_written_is_state():
    scripted, x = torch.jit.script(Rectifies()), torch.zeros(4)
    scripted.factor = quantized(4, zero_point=200)
    compiled = load(saved(scripted))
    for _ in range(2):
        compare(compiled(x), scripted(x))


def with_pickle_edited(archive, old, new):
    records = records_of(archive)
    assert records["data.pkl"].count(old) == 1
    return zipped(records | {"data.pkl": records["data.pkl"].replace(old, new)})


@pytest.mark.parametrize("scale", [0.0, -1.0, float("nan"), float("inf"), 1e-60])
def test_a_bad_scale_in_a_file(scale):
    archive = saved(torch.jit.script(Scales()))
    with pytest.raises(tvmlite.FormatError, match="scale must be positive"):
        load(with_pickle_edited(archive, struct.pack(">d", 0.0625), struct.pack(">d", scale)))


def test_a_bad_zero_point_in_a_file():
    archive, scale = saved(torch.jit.script(Scales())), struct.pack(">d", 0.0625)
    with pytest.raises(tvmlite.FormatError, match="zero point 300"):
        load(with_pickle_edited(archive, scale + b"KM", scale + b"M" + struct.pack("<H", 300)))


@pytest.mark.parametrize("frozen", [False, True])
def test_bad_shapes_in_a_file(frozen):
    """Each vector of 13 elements in turn has one too few: the scales, zero points and biases."""
    x = torch.randn(1, 2, 3, 3)
    layers = nn.Sequential(nn.Conv2d(2, 13, 3), nn.Flatten(), nn.Linear(13, 13))
    scripted = torch.jit.script(eagerly(quantization.QuantWrapper(layers), x))
    records = records_of(saved(torch.jit.freeze(scripted) if frozen else scripted))
    name = "constants.pkl" if frozen else "data.pkl"
    parts = records[name].split(b"(K\x0dt")
    assert len(parts) > 6
    for i in range(1, len(parts)):
        edited = b"(K\x0ct".join(b"(K\x0dt".join(half) for half in (parts[:i], parts[i:]))
        with pytest.raises(tvmlite.FormatError):
            load(zipped(records | {name: edited}))


def test_edited_files_raise_or_run():
    model, x = small_model()
    frozen = torch.jit.freeze(torch.jit.script(model))
    records, outcomes = records_of(saved(frozen)), set()
    names = [name for name in records if name.startswith("constants")]
    for _ in range(int(os.environ.get("QUANTIZED_EDITS", "300"))):
        name = random.choice([*names, *["constants.pkl"] * len(names)])
        edited = bytearray(records[name])
        edited[random.randrange(len(edited))] = random.choice([0, 1, 2, 3, 9, 127, 255])
        try:
            load(zipped(records | {name: bytes(edited)}))(x)
            outcomes.add(None)
        except (tvmlite.Error, MemoryError) as error:
            outcomes.add(type(error))
    assert {None, tvmlite.FormatError} <= outcomes
