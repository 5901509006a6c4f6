import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from comparison import compare_programs
from torch import Tensor, nn

import tvmlite

REGION = "tl::convolutional_network"


def unit(inputs, outputs, size=1, stride=1, groups=1, activation=nn.Identity):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        activation(inplace=True),
    )


def prepared(model):
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                tensor.data.uniform_(0.5, 1.5)
    return model.eval()


def images(channels):
    last = torch.randn(2, 12, 8, channels).permute(0, 3, 1, 2)
    return [
        torch.randn(1, channels, 16, 20),
        last,
        last[:, :, ::3],
        last[:0],
        torch.randn(2, channels, 4, 4),
    ]


def regions(compiled):
    return compiled.ir().count(REGION)


def check(model, inputs, count=1, **options):
    """Compares on every input, and returns the compiled model."""
    scripted = torch.jit.script(prepared(model))
    compiled = tvmlite.compile(scripted, **options)
    assert regions(compiled) == count
    for args in inputs:
        compare_programs(compiled, scripted, args if isinstance(args, tuple) else (args,))
    return compiled


def runs_as_a_region(compiled, x):
    """The plain subgraph would show the norms, which the region takes into its convolutions."""
    return "aten::batch_norm" not in str(compiled.profile(x.numpy()))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(unit(3, 32, 7, 2, activation=nn.ReLU), nn.MaxPool2d(3, 1, 1))
        self.first = unit(32, 32, 3, activation=nn.ReLU)
        self.second, self.third = unit(32, 32, 3), unit(32, 128, 3, 2)
        self.shortcut = unit(32, 128, 1, 2)
        self.pool = nn.AdaptiveAvgPool2d((1, 1))

    def forward(self, x: Tensor):
        x = self.stem(x)
        y = self.second(self.first(x))
        y += x
        y = y.relu_()
        z = self.third(y)
        z += self.shortcut(y)
        return self.pool(z.relu_()), y


class Inverted(nn.Module):
    def __init__(self, size, stride, activation):
        super().__init__()
        self.body = nn.Sequential(
            unit(8, 36, activation=activation), unit(36, 36, size, stride, 36, activation)
        )
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(36, 4, 1),
            activation(),
            nn.Conv2d(4, 36, 1),
            nn.Sigmoid(),
        )
        self.project = unit(36, 8)
        self.adds = stride == 1

    def forward(self, x: Tensor):
        y = self.body(x)
        y = self.project(self.gate(y) * y)
        return x + y if self.adds else y


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = unit(4, 5, 3, activation=nn.ReLU), unit(4, 16)
        self.dense = nn.Sequential(nn.BatchNorm2d(25), nn.ReLU(inplace=True), nn.Conv2d(25, 6, 1))
        self.up = nn.ConvTranspose2d(36, 3, 4, 2, 1)

    def forward(self, x: Tensor):
        left = self.left(x)
        inner = torch.cat([left, x, F.max_pool2d(self.right(x), 3, 1, 1)], 1)
        outer = torch.cat([inner, self.dense(inner), left], 1)
        return self.up(outer), inner, left


class DenseBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = unit(4, 5), unit(5, 3, 3), unit(8, 3, 3)

    def forward(self, x: Tensor):
        a = self.first(x)
        b = self.second(torch.cat([a], 1).relu_())
        both = torch.cat([a, b], 1)
        c = self.third(both)
        return torch.cat([b, a], 1), both, torch.cat([a, b, c], 1).relu_()


class Around(nn.Module):
    """Two convolutions with something in between."""

    def __init__(self, between):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 6, 3, padding=1), unit(6, 5, 3, 2)
        self.between = between
        self.scale = nn.Parameter(torch.randn(6, 1, 1))

    def forward(self, x: Tensor):
        return self.second(self.between(self.first(x), self.scale))


def test_residual_network():
    compiled = check(Residual(), images(3))
    assert runs_as_a_region(compiled, images(3)[0])


def test_traced_network():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(prepared(Residual()), images(3)[0])
    compiled = tvmlite.compile(traced)
    assert regions(compiled) == 1
    assert all(compare_programs(compiled, traced, (x,)) for x in images(3))


@pytest.mark.parametrize(
    ("size", "stride", "activation"), [(3, 1, nn.ReLU6), (5, 2, nn.SiLU), (7, 1, nn.Hardswish)]
)
def test_inverted_residual_with_a_gate(size, stride, activation):
    compiled = check(Inverted(size, stride, activation), images(8))
    assert runs_as_a_region(compiled, images(8)[0])


@pytest.mark.parametrize("model", [Branches, DenseBlock])
def test_concatenations(model):
    compiled = check(model(), images(4))
    assert runs_as_a_region(compiled, images(4)[0])


def test_channels_last_weights():
    check(Branches().to(memory_format=torch.channels_last), images(4))


def test_one_and_three_dimensions():
    line = nn.Sequential(
        nn.Conv1d(1, 8, 16, 4),
        nn.BatchNorm1d(8),
        nn.GELU(),
        nn.Conv1d(8, 8, 5, padding=4, dilation=2, groups=8),
        nn.AvgPool1d(2),
    )
    scripted = torch.jit.script(prepared(line))
    compiled = tvmlite.compile(scripted)
    assert regions(compiled) >= 1
    compare_programs(compiled, scripted, (torch.randn(2, 1, 900),))
    volume = nn.Sequential(
        nn.Conv3d(2, 8, 3, padding=1), nn.BatchNorm3d(8), nn.ReLU(), nn.Conv3d(8, 8, 3, groups=8)
    )
    check(volume, [torch.randn(1, 2, 4, 5, 6)])


def scaled(x: Tensor, scale: Tensor):
    return (scale * x + 2 - scale) / 3


def zero_padded(x: Tensor, scale: Tensor):
    return F.pad(x, [0, x.size(3) % 3, 2, 1])


def reflected(x: Tensor, scale: Tensor):
    return F.pad(x, [1, 1, 1, 1], mode="reflect")


def cropped(x: Tensor, scale: Tensor):
    return F.pad(x, [-1, 0, 0, -1])


def broadcast(x: Tensor, scale: Tensor):
    return x + x.mean([2, 3], keepdim=True) * x.mean([1], keepdim=True)


def masked(x: Tensor, scale: Tensor):
    return F.elu(x) * (x > scale)


def read_and_then_written(x: Tensor, scale: Tensor):
    y = x.sigmoid()
    x.add_(y).add_(x)
    return x * y


@pytest.mark.parametrize(
    "between", [scaled, zero_padded, reflected, cropped, broadcast, masked, read_and_then_written]
)
def test_a_region_spans(between):
    compiled = check(Around(between), images(4)[:3])
    assert runs_as_a_region(compiled, images(4)[0])


def written_through_a_view(x: Tensor, scale: Tensor):
    x[:, 0] = 1.0
    return x


def sees_strides(x: Tensor, scale: Tensor):
    return x * x.stride(1)


def reshaped(x: Tensor, scale: Tensor):
    return x.reshape(-1).flip(0).view_as(x)


@pytest.mark.parametrize("between", [written_through_a_view, sees_strides, reshaped])
def test_a_region_ends_at(between):
    check(Around(between), images(4)[:3], count=2)


class WritesItsArgument(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 1)

    def forward(self, x: Tensor, other: Tensor):
        y = self.conv(x)
        sizes = y.size()
        other += y
        return self.conv(x).relu_(), sizes


def test_writes_to_an_argument_keep_their_place():
    x = torch.randn(1, 4, 3, 3)
    check(WritesItsArgument(), [(x, x), (x, x.clone())], count=2)


def test_inputs_that_the_region_declines():
    scripted = torch.jit.script(prepared(unit(4, 4, 3)))
    compiled = tvmlite.compile(scripted)
    for x in [torch.randn(4, 4, 4), torch.randn(1, 3, 4, 4), torch.randn(1, 4, 4, 4).double()]:
        compare_programs(compiled, scripted, (x,), raises=True)
    compare_programs(compiled, scripted, (torch.randn(1, 4, 4, 4),))
    check(nn.Conv2d(4, 4, 3), [torch.randn(4, 5, 5)])


def test_no_region_without_constant_float32_weights():
    check(nn.Conv2d(2, 2, 1).double(), [torch.randn(1, 2, 3, 3).double()], count=0)
    compiled = check(unit(2, 2), images(2), count=0, disable=["convolutional_networks"])
    assert not runs_as_a_region(compiled, images(2)[0])


def test_a_norm_that_is_not_finite_is_not_folded():
    model = prepared(unit(4, 4, 3))
    model[1].eps = 0.0
    model[1].running_var[1] = float("nan")
    scripted = torch.jit.script(model)
    compare_programs(tvmlite.compile(scripted), scripted, (images(4)[0],))


def test_a_transposed_depthwise_layer_between_others():
    widen = nn.ConvTranspose2d(24, 24, 4, 2, 1, groups=24)
    model = nn.Sequential(unit(4, 24, activation=nn.ReLU), widen, nn.BatchNorm2d(24), nn.SiLU())
    check(model.append(nn.AdaptiveAvgPool2d(1)), images(4))


def test_a_stencil_with_a_residual():
    class Diffusion(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(3, 2, 3, padding=1), nn.Conv2d(2, 2, 5, padding=2)

        def forward(self, x):
            x = self.first(x).relu()
            return torch.tanh(self.second(x) + x)

    check(Diffusion(), [torch.randn(2, 3, 7, 90), torch.randn(1, 6, 33, 3).permute(0, 3, 1, 2)])


def mostly_zero(*shape):
    return (torch.randn(*shape) - 1).relu()


@pytest.mark.parametrize("size, stride", [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.SiLU])
def test_inputs_that_are_mostly_zero(size, stride, activation, thread_count):
    spoiled = mostly_zero(2, 100, 11, 13)
    spoiled[1, 99, 4, 4] = float("nan")
    inputs = [mostly_zero(1, 100, 14, 14), spoiled, torch.zeros(1, 100, 12, 12)]
    check(unit(100, 288, size, stride, activation=activation), inputs)


def test_a_norm_and_relu_that_leave_mostly_zeros():
    model = nn.Sequential(unit(4, 80), nn.MaxPool2d(1), nn.BatchNorm2d(80), nn.ReLU6())
    model = prepared(model.append(nn.Conv2d(80, 128, 1)))
    model[2].bias.data -= 2
    scripted, x = torch.jit.script(model), torch.randn(2, 4, 9, 9)
    assert (model[:4](x) == 0).float().mean() > 0.6
    compare_programs(tvmlite.compile(scripted), scripted, (x,))


@pytest.mark.parametrize("weight", [float("inf"), float("nan")])
def test_a_zero_input_does_not_hide_a_weight_that_is_not_finite(weight):
    layer = nn.Conv2d(128, 128, 1)
    layer.weight.data[127, 5] = weight
    x = mostly_zero(1, 128, 8, 8)
    x[:, 5] = 0
    assert np.isnan(check(layer, [x])(x.numpy())[:, 127]).all()


@pytest.mark.parametrize("size, stride", [(7, 2), (6, 2), (11, 4), (8, 2)])
def test_a_tall_first_layer_keeps_extreme_inputs_in_their_place(size, stride, thread_count):
    model = nn.Conv2d(3, 40, size, stride, size // 2)
    x = torch.randn(2, 3, 101, 131)
    spoiled = x.clone()
    spoiled[0, 1, 50, 50], spoiled[1, 2, 100, 0] = float("nan"), float("inf")
    inputs = [x, spoiled, x.contiguous(memory_format=torch.channels_last)]
    fast, plain = check(model, inputs), check(model, inputs, disable=["winograd"])
    assert not np.array_equal(fast(x.numpy()), plain(x.numpy()))
    for row in range(40, 40 + 4 * stride):
        raster = x.clone()
        raster[0, 0, row, 60] = -1e6
        want = model(raster).detach()
        is_beyond_reach = (want == model(x)).numpy()
        got = fast(raster.numpy())
        np.testing.assert_allclose(got[is_beyond_reach], want.numpy()[is_beyond_reach], atol=1e-5)


def test_winograd_can_be_switched_off_and_keeps_nan_in_its_place():
    model = nn.Conv2d(64, 64, 3, padding=1)
    x = torch.randn(1, 64, 14, 15)
    spoiled = x.clone()
    spoiled[0, 3, 5, 5], spoiled[0, 9, 12, 0] = float("nan"), float("inf")
    fast, plain = check(model, [x, spoiled]), check(model, [x, spoiled], disable=["winograd"])
    unoptimized = tvmlite.compile(torch.jit.script(model), optimize=False)(x.numpy())
    assert np.array_equal(plain(x.numpy()), unoptimized)
    assert not np.array_equal(fast(x.numpy()), unoptimized)
