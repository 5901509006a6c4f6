"""The quantise and dequantise operators of exported programs, alone and fused into layers."""

import io
import pickle

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from archive_files import load
from comparison import compare
from torch import nn

import tvmlite

ops = torch.ops.quantized_decomposed
RANGES = {torch.uint8: (0, 255, torch.uint8), torch.int8: (-128, 127, torch.int8)}


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def through_a_file(program, **options):
    file = io.BytesIO()
    torch.export.save(program, file)
    return load(file.getvalue(), **options)


def every_operator(x):
    results = []
    scales, points = x.abs().amax(1) / 100, torch.tensor([3, -2, 0, 5])
    for grid in (
        (0.03, 9, 0, 127, torch.uint8),
        (0.03, -9, -127, 127, torch.int8),
        (1e-3, 2, -900, 900, torch.int32),
    ):
        for values in (x, x.t(), x[:, ::2]):
            integers = ops.quantize_per_tensor(values, *grid)
            results += [integers, ops.dequantize_per_tensor(integers, *grid)]
    for choose in (ops.choose_qparams.tensor, ops.choose_qparams_symmetric.tensor):
        grid = *choose(x, 0, 255, 1e-7, torch.uint8), *RANGES[torch.uint8]
        integers = ops.quantize_per_tensor.tensor(x, *grid)
        results += [*grid[:2], integers, ops.dequantize_per_tensor.tensor(integers, *grid)]
    signed = RANGES[torch.int8]
    integers = ops.quantize_per_channel(x, scales, points, 0, *signed)
    results += [integers, ops.dequantize_per_channel(integers, scales, None, 0, *signed)]
    for choose in (ops.choose_qparams_per_token, ops.choose_qparams_per_token_asymmetric):
        grid = *choose(x, torch.int8), *signed
        integers = ops.quantize_per_token(x, *grid)
        results += [*grid[:2], integers, ops.dequantize_per_token(integers, *grid, torch.float32)]
    grid = (
        x.view(4, 2, 4).abs().amax(2) / 7,
        torch.ones(4, 2, dtype=torch.int8),
        -8,
        7,
        torch.int8,
        4,
    )
    integers = ops.quantize_per_channel_group(x, *grid)
    return *results, integers, ops.dequantize_per_channel_group(integers, *grid, torch.float32)


def test_every_operator():
    x = torch.randn(4, 8)
    compare(through_a_file(torch.export.export(Calls(every_operator), (x,)))(x), every_operator(x))


class Layer(nn.Module):
    """From integers to integers, as a quantiser spells it. With no activation it gives floats."""

    def __init__(self, function, shape, dtype, activation, axis):
        super().__init__()
        self.function, self.dtype, self.activation, self.axis = function, dtype, activation, axis
        self.weight = nn.Buffer(torch.randint(-127, 128, shape, dtype=torch.int8))
        self.scales = nn.Buffer(torch.rand(shape[axis or 0]) / 500 + 0.001)
        self.bias = nn.Buffer(torch.randn(shape[axis or 0]))

    def forward(self, x):
        signed, own = RANGES[torch.int8], RANGES[self.dtype]
        if self.axis is None:
            weight = ops.dequantize_per_tensor(self.weight, 0.002, 3, *signed)
        else:
            weight = ops.dequantize_per_channel(self.weight, self.scales, None, self.axis, *signed)
        y = self.function(ops.dequantize_per_tensor(x, 0.02, 70, *own), weight, self.bias)
        return ops.quantize_per_tensor(self.activation(y), 0.05, 20, *own) if self.activation else y


LAYERS = [
    (F.linear, (9, 20), (2, 3, 20), torch.uint8, F.relu, 0),
    (F.linear, (9, 20), (5, 20), torch.int8, None, None),
    (lambda *args: F.conv2d(*args, 2, 1), (8, 3, 3, 3), (2, 3, 7, 6), torch.int8, F.relu6, 0),
    (lambda *args: F.conv2d(*args, groups=64), (64, 1, 3, 3), (64, 4, 5), torch.uint8, F.relu_, 0),
    (lambda *args: F.conv1d(*args, dilation=2), (4, 3, 3), (2, 3, 9), torch.uint8, None, 0),
    (
        lambda *args: F.conv_transpose2d(*args, 2, 1, 1),
        (3, 4, 3, 3),
        (1, 3, 4, 4),
        torch.uint8,
        F.hardtanh,
        1,
    ),
]


class Layers(nn.ModuleList):
    def forward(self, inputs):
        return [layer(x) for layer, x in zip(self, inputs)]


@pytest.mark.parametrize("decomposed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_layers_run_on_integers(decomposed):
    model = Layers(Layer(function, shape, *rest) for function, shape, _, *rest in LAYERS)
    inputs = [torch.randint(256, shape).to(dtype) for _, _, shape, dtype, *_ in LAYERS]
    program = torch.export.export(model, (inputs,))
    program = program.run_decompositions() if decomposed else program
    fused, plain = tvmlite.compile(program), through_a_file(program, disable=["integer_layers"])
    fused_count = len(LAYERS) - decomposed  # decomposing puts views around an unbatched layer
    assert "tl::integer_layer" not in plain.ir()
    for compiled in (fused, through_a_file(program), pickle.loads(pickle.dumps(fused)), plain):
        assert compiled is plain or compiled.ir().count("tl::integer_layer") == fused_count
        for got, want in zip(compiled(inputs), model(inputs), strict=True):
            assert (got.dtype, got.stride()) == (want.dtype, want.stride())
            step = 1e-4 if want.is_floating_point() else 1
            torch.testing.assert_close(got.float(), want.float(), atol=step, rtol=0)


def test_images_stay_channels_last_where_nobody_sees_it():
    first, second = (Layer(F.conv2d, (4, 4, 3, 3), torch.uint8, F.relu, 0) for _ in range(2))
    last = Layer(F.linear, (3, 16), torch.uint8, None, 0)
    model, x = (
        nn.Sequential(first, second, nn.Flatten(), last),
        torch.randint(256, (1, 4, 6, 6)).byte(),
    )
    compiled = tvmlite.compile(torch.export.export(model, (x,)))
    assert compiled.ir().count("2, False") == 2
    torch.testing.assert_close(compiled(x), model(x), atol=0.02, rtol=0)
