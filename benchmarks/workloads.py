"""The programs that the speed goals are stated on: float32, and all but two with seeded weights.

Each builder returns a module or function and its arguments. None writes to its arguments.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, List

import more_loops
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

Workload = tuple[Any, tuple[Any, ...]]


def counter_loop(x: Tensor, n: int) -> Tensor:
    a, i = x.clone(), 0
    while i < n:
        a += i % 7
        i += 1
    return a


class LayerNormLstm(nn.Module):
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.ih, self.hh = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        h, c = torch.zeros_like(x[0]), torch.zeros_like(x[0])
        out: List[Tensor] = []
        for t in range(x.size(0)):
            i, f, g, o = (self.ih(x[t]) + self.hh(h)).chunk(4, 1)
            c = self.norm(f.sigmoid() * c + i.sigmoid() * g.tanh())
            h = o.sigmoid() * c.tanh()
            out.append(h)
        return torch.stack(out)


class CachedDecoder(nn.Module):
    """Greedy decoding with one attention block, whose cache is written by slice assignment."""

    def __init__(self, width: int = 128, words: int = 512) -> None:
        super().__init__()
        self.width = width
        self.embed, self.place = nn.Embedding(words, width), nn.Embedding(256, width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.head = nn.Linear(width, words)

    def forward(self, token: Tensor, steps: int) -> Tensor:
        keys, values = torch.zeros(steps, self.width), torch.zeros(steps, self.width)
        out: List[Tensor] = []
        for t in range(steps):
            x = self.embed(token) + self.place.weight[t]
            q, k, v = self.qkv(x).chunk(3, 1)
            keys[t] = k[0]
            values[t] = v[0]
            weights = torch.softmax(q @ keys[: t + 1].t() / self.width**0.5, -1)
            x = x + self.mix(weights @ values[: t + 1])
            token = self.head(x + self.mlp(x)).argmax(-1)
            out.append(token)
        return torch.cat(out)


class StockLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


def viterbi(emissions: Tensor, transitions: Tensor) -> Tensor:
    score = emissions[0]
    back: List[Tensor] = []
    for t in range(1, emissions.size(0)):
        best, source = (score.unsqueeze(1) + transitions).max(0)
        score = best + emissions[t]
        back.append(source)
    path = torch.zeros(emissions.size(0), dtype=torch.int64)
    tag = score.argmax()
    path[emissions.size(0) - 1] = tag
    for t in range(len(back) - 1, -1, -1):
        tag = back[t][tag]
        path[t] = tag
    return path


def greedy_nms(boxes: Tensor, scores: Tensor) -> Tensor:
    area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    order = scores.sort(descending=True)[1]
    keep: List[Tensor] = []
    while order.size(0) > 0:
        first, rest = order[0], order[1:]
        keep.append(first)
        low = torch.max(boxes[first][:2], boxes[rest][:, :2])
        high = torch.min(boxes[first][2:], boxes[rest][:, 2:])
        side = (high - low).clamp(min=0.0)
        shared = side[:, 0] * side[:, 1]
        order = rest[shared / (area[first] + area[rest] - shared) <= 0.3]
    return torch.stack(keep)


def jacobi(grid: Tensor, steps: int) -> Tensor:
    u = grid.clone()
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def to_channels_last(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.channels_last)


def to_contiguous(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


def gated_chain(x: Tensor, y: Tensor) -> Tensor:
    return (F.silu(x) * y + torch.tanh(0.5 * x)).clamp(-3.0, 3.0)


def boxes(n: int) -> Tensor:
    corner = torch.rand(n, 2) * 100
    return torch.cat([corner, corner + 10 + torch.rand(n, 2) * 20], 1)


def classifier(name: str, batch: int = 1) -> Workload:
    """Norm layers get statistics from real activations, so that the output depends on the input."""
    import torchvision

    model = torchvision.models.get_model(name)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.train()(randn(4, 3, 224, 224))
    return model, (randn(batch, 3, 224, 224),)


def trained_classifier(name: str) -> Workload:
    """On a photograph. A trained network's activations have more zeros than random weights give."""
    import timm
    import torchvision
    from matplotlib import cbook

    model = torchvision.models.get_model(name)
    model.load_state_dict(timm.create_model(f"{name}.a1_in1k", pretrained=True).state_dict())
    photograph = torchvision.io.decode_image(cbook.get_sample_data("grace_hopper.jpg", False))
    prepare = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    return model, (prepare(photograph).unsqueeze(0).contiguous(),)


class EinsumAttention(nn.Module):
    def __init__(self, width: int = 384, heads: int = 6) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).reshape(x.size(0), x.size(1), 3, self.heads, -1)
        query, key, value = parts.unbind(2)
        scores = torch.einsum("bihd,bjhd->bhij", query, key) * 0.125
        return self.mix(torch.einsum("bhij,bjhd->bihd", scores.softmax(-1), value).flatten(2))


def encoder(width: int, heads: int, layers: int, tokens: int, batch: int = 1) -> Workload:
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True)
    model = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
    for weight in model.parameters():  # the layers start as copies of one another
        weight.data += 0.01 * torch.randn_like(weight)
    return model, (randn(batch, tokens, width),)


def networks(batch: int) -> dict[str, Callable[[], Workload]]:
    names = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0")
    return {
        **{name: partial(classifier, name, batch) for name in names},
        "encoder_6x384": partial(encoder, 384, 12, 6, 128, batch),
        "lstm_2x256": lambda: (StockLstm(), (randn(100, batch, 128),)),
    }


WORKLOADS = {
    "loops": {
        "counter_loop": lambda: (counter_loop, (randn(16), 1000)),
        "layer_norm_lstm": lambda: (LayerNormLstm(), (randn(100, 1, 64),)),
        "cached_decoder": lambda: (CachedDecoder(), (torch.tensor([1]), 64)),
        "viterbi": lambda: (viterbi, (randn(128, 17), randn(17, 17))),
        "greedy_nms": lambda: (greedy_nms, (boxes(300), torch.rand(300))),
        "jacobi": lambda: (jacobi, (randn(256, 256), 20)),
    },
    "memory": {
        "to_channels_last": lambda: (to_channels_last, (randn(1, 64, 112, 112),)),
        "to_contiguous": lambda: (to_contiguous, (randn(1, 112, 112, 64).permute(0, 3, 1, 2),)),
        "gated_chain": lambda: (gated_chain, (randn(512, 2048), randn(512, 2048))),
    },
    "networks": networks(batch=1),
    "batches": {f"{name}_x8": build for name, build in networks(batch=8).items()},
    "more_networks": {
        name: partial(classifier, name)
        for name in (
            "vgg11",
            "squeezenet1_1",
            "densenet121",
            "mobilenet_v3_large",
            "shufflenet_v2_x1_0",
            "regnet_y_400mf",
            "resnext50_32x4d",
        )
    }
    | {"einsum_attention": lambda: (EinsumAttention(), (randn(1, 512, 384),))},
    "trained": {
        f"trained_{name}": partial(trained_classifier, name) for name in ("resnet18", "resnet50")
    },
    "more_loops": more_loops.WORKLOADS,
}
