"""Random graphs of layers, to try the fusions and the memory plan in combinations nobody chose."""

import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from comparison import compare_programs
from torch import nn

import tvmlite


class RandomNetwork(nn.Module):
    """Draws the same layers and weights on every call. All images have the input's size."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.weights = seed, []

    def weight(self, *sizes):
        if self.drawn == len(self.weights):
            self.weights.append(torch.randn(sizes) / torch.Size(sizes[1:]).numel() ** 0.5)
        self.drawn += 1
        return self.weights[self.drawn - 1]

    def convolve(self, x, outputs=None, size=None, groups=1):
        outputs = outputs or self.random.choice([3, 8, 16, 20, 128])
        size = size or self.random.choice([1, 1, 3])
        weight = self.weight(outputs, int(x.size(1)) // groups, size, size)
        if self.random.random() < 0.2:
            return F.conv2d(F.pad(x, [size - 1, 0, 0, size - 1]), weight, groups=groups)
        return F.conv2d(x, weight, self.weight(outputs), padding=size // 2, groups=groups)

    def layer(self, x, images):
        channels, choose = int(x.size(1)), self.random.choice
        alike = choose([image for image in images if image.size(1) == channels])

        def per_channel():
            return self.weight(channels)

        def gated():
            gate = self.convolve(F.adaptive_avg_pool2d(x, 1), channels, 1).sigmoid()
            return self.convolve(choose([lambda: x * gate, lambda: gate * alike])(), size=1)

        def normalized():
            return F.batch_norm(x, per_channel(), per_channel().abs() + 1, per_channel())

        layers = [
            lambda: self.convolve(x),
            lambda: self.convolve(x, channels) + alike,
            lambda: self.convolve(x, channels).add_(alike).relu_(),
            lambda: self.convolve(x, channels, choose([3, 5]), channels),
            lambda: self.convolve(self.convolve(x, 24, 1).relu(), 24, 3, 24),
            lambda: torch.cat([*self.random.choices(images, k=choose([0, 1, 2])), x], 1),
            lambda: torch.cat(images[-3:], 1),
            lambda: choose([F.relu, F.silu, F.elu, torch.relu_, torch.tanh_])(x),
            lambda: choose([torch.add, torch.Tensor.add_, torch.maximum])(x, alike),
            lambda: choose([F.max_pool2d, F.avg_pool2d])(x, 3, 1, 1),
            lambda: F.prelu(x, per_channel()),
            gated,
            normalized,
        ]
        return choose(layers)()

    def forward(self, x):
        self.random, self.drawn = random.Random(self.seed), 0
        images = [x, self.convolve(x)]
        for _ in range(self.random.randint(2, 12)):
            source = images[-1] if self.random.random() < 0.6 else self.random.choice(images)
            images.append(self.layer(source, images))
        last = images[-1] if self.random.random() < 0.5 else self.convolve(images[-1])
        return last, *self.random.sample(images, self.random.randint(0, 2))


@pytest.mark.parametrize("seed", range(25))
def test_random_network(seed):
    torch.manual_seed(seed)
    model, x = RandomNetwork(seed), torch.randn(2, 8, 7, 6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model(x.clone())
        traced = torch.jit.trace(model, x.clone(), check_trace=False)
    compiled = tvmlite.compile(traced)
    assert "aten::_convolution" not in compiled.ir() or "tl::convolutional_network" in compiled.ir()
    for image in [x, x.contiguous(memory_format=torch.channels_last), x[:1, :, :1, :1].clone()]:
        compare_programs(compiled, traced, (image,))
