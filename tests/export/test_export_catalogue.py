"""Many small programs, at every stage and by every route. Exporting is slow, so these all are."""

import collections
import copy
import dataclasses
import math
import warnings
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from exporting import assert_program_matches, assert_runs_alike, export, module_of
from torch import nn, ones, randint, randn, tensor, zeros
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch._higher_order_ops.associative_scan import associative_scan_op
from torch.export import Dim
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils import _pytree as pytree

from tvmlite._export.backend import compile_graph

pytestmark = pytest.mark.slow


@dataclasses.dataclass
class Case:
    forward: Any
    inputs: Any = lambda n: (randn(n, 4),)
    parts: Any = dict
    refused: tuple = ()  # sizes
    options: dict = dataclasses.field(default_factory=dict)
    skips: str = ""  # what PyTorch itself cannot do with it: "file", "core", "strict", "backend"

    def calls(self, sizes=(4, 6, 4)):
        return [self.inputs(n) for n in sizes]

    def module(self):
        return module_of(self.forward, **self.parts())


@dataclasses.dataclass
class Box:
    low: Any
    high: Any = None


class Couple:
    def __init__(self, first, second):
        self.items, self.first = [second], first


Point = collections.namedtuple("Point", "x y")
torch.export.register_dataclass(Box, serialized_type_name="catalogue.Box")
pytree._register_namedtuple(Point, serialized_type_name="catalogue.Point")
pytree.register_pytree_node(
    Couple,
    lambda couple: ([*couple.items, couple.first], None),
    lambda children, _: Couple(children[1], children[0]),
    serialized_type_name="catalogue.Couple",
    flatten_with_keys_fn=lambda c: (
        [(pytree.SequenceKey(i), x) for i, x in enumerate([*c.items, c.first])],
        None,
    ),
)


def cache():
    return {"cache": zeros(2, 16, 4), "position": tensor(0)}


def layer(make):
    return lambda: {"layer": make().eval()}


def call_layer(m, x):
    return m.layer(x)


def images(n):
    return (randn(n // 2, 3, n + 4, n + 6),)


def write_slice(m, x):
    m.cache[:, 2 : 2 + x.size(0)] = x
    return m.cache.sum(1)


def write_at_item(m, x, start):
    at = start.item()
    torch._check(at >= 0)
    torch._check(at + x.size(0) <= 16)
    m.cache.narrow(1, at, x.size(0)).copy_(x)
    return m.cache.sum(1)


def write_twice(m, x):
    m.cache[0, m.position[None]] = x[0]
    seen = m.cache.sum()
    m.cache[1, :, 1:3][m.position[None] + 1] += x[1, :2]
    m.position.add_(1)
    return seen, m.cache * 2


def write_and_keep_old(m, x):
    old = m.cache.clone()
    m.cache[0, 1] = x[0]
    return old, m.cache[0, :3]


def shift(m, x):
    m.cache[:, 1:] = m.cache[:, :-1].clone()
    m.cache[:, 0] = x[:2]
    return m.cache + 0


def write_through_transpose(m, x):
    m.cache.transpose(0, 2)[1].add_(x.sum())
    m.cache.view(-1)[3:7].sub_(x[0])
    m.cache[0].diagonal().copy_(x[1])
    return m.cache.clone()


def fill_rows(m, x):
    out = zeros(3, 4)
    for i in range(3):
        out[i] = x[i] + out[i - 1]
    out[tensor([0, 2])] = x[:2]
    return out


def assign_buffers(m, x):
    m.position = m.position + 1
    m.cache = m.cache + x[0]
    return m.position, m.cache.mean()


def write_arguments(m, x, batch):
    batch["a"][0] = x[0]
    x[:, 1].zero_()
    return x, batch["a"].sum()


def slice_by_data(m, x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return torch.arange(count) * 2, zeros(count + 1, 2), x.sum().item() * 2


def split_by_data(m, x, lengths):
    return torch.split(x, lengths.tolist())


def assert_positive(m, x):
    torch._assert_async(x.sum() > 0, "the sum must be positive")
    return x + 1


def nested_cond(m, x):
    def inner(x):
        return torch.cond(x[0, 0] > 0, lambda: (m.layer(x), x + 1), lambda: (x * 2, x - 1))

    return torch.cond(x.sum() > 0, inner, lambda x: (x.cos(), x.sin()), (x,))


def count_up(m, x):
    return while_loop(lambda i, a: i < a.size(0), lambda i, a: (i + 1, a * 2), (0, x))


def no_trips(m, x):
    return while_loop(lambda a: a.sum() > 1e9, lambda a: (a + 1,), (x,))[0]


def autocast_layers(m, x):
    with torch.autocast("cpu"):
        y = m.layer(x)
        with torch.autocast("cpu", enabled=False):
            z = m.layer(y.float())
        return (
            y,
            z,
            torch.cat([y, x]),
            F.mse_loss(y, y * 2),
            torch.einsum("ij,kj->ik", x, x),
            y.relu(),
        )


def autocast_around_cond(m, x):
    with torch.autocast("cpu", torch.float16):
        return torch.cond(x.size(0) > 4, lambda: x @ ones(4, 2), lambda: x @ ones(4, 2) + 1)


DOCUMENTS = tensor([0, 0, 0, 1, 1, 2, 2, 2])
EARLIER_IN_DOCUMENT = create_block_mask(
    lambda b, h, i, j: (i > j) & (DOCUMENTS[i] == DOCUMENTS[j]), None, None, 8, 8, "cpu"
)


def flex(m, x):
    def bias(score, b, h, i, j):
        return score + m.bias[h, j] * (i - j)

    shared = x[:, :2] + 1
    return flex_attention(x, shared, shared * 2, bias, EARLIER_IN_DOCUMENT, enable_gqa=True)


def grad_modes(m, x):
    with torch.no_grad():
        y = x + 1
        with torch.enable_grad():
            y = y * 2
    return y.detach()


def with_out(m, x):
    out = torch.empty_like(x)
    torch.add(x, x, alpha=2, out=out)
    return out.pow_(2).pow_(x.abs()).floor_divide_(tensor(0.5)).clamp_(max=9)


def exact_linear():
    linear = nn.Linear(4, 4)
    linear.weight.data, linear.bias.data = randint(3, (4, 4)).float(), ones(4)
    return linear


def tied():
    embedding, head = nn.Embedding(9, 4), nn.Linear(4, 9)
    head.weight = embedding.weight
    return {"blocks": nn.ModuleList([embedding, head]), "unused": nn.Linear(2, 2)}


def attention(m, x):
    q, k = x.view(1, -1, 4, 2).transpose(1, 2), x[:, :4].reshape(1, -1, 2, 2).transpose(1, 2)
    y = F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
    return y.transpose(1, 2).reshape(-1, 8)


size = Dim("size", min=3, max=8)

CASES = {
    # Writes.
    "write_slice": Case(write_slice, parts=cache),
    "write_at_item": Case(
        write_at_item, lambda n: (randn(n, 4), tensor(n)), cache, (9,), skips="backend"
    ),
    "write_twice": Case(write_twice, parts=cache),
    "write_and_keep_old": Case(write_and_keep_old, parts=cache),
    "shift": Case(shift, parts=cache),
    "write_through_transpose": Case(write_through_transpose, parts=cache),
    "fill_rows": Case(fill_rows),
    "assign_buffers": Case(assign_buffers, parts=cache),
    "write_arguments": Case(write_arguments, lambda n: (randn(n, 4), {"a": randn(2, 4)})),
    "with_out": Case(with_out, lambda n: (randint(3, (n, 4)).float(),)),
    "training_batch_norm": Case(
        call_layer,
        parts=lambda: {
            "layer": type("Norm", (nn.BatchNorm1d,), {"train": lambda self, mode: self})(4)
        },
    ),
    # Sizes.
    "derived_sizes": Case(
        lambda m, x, y, z: (x + y[1:], z[::2] + x),
        lambda n: (randn(n), randn(n + 1 + (n == 5)), randn(2 * n)),
        refused=(2, 5, 9),
        options={"dynamic_shapes": ({0: size}, {0: size + 1}, {0: 2 * size})},
    ),
    "hidden_root": Case(
        lambda m, x: x.view(-1, 2).sum(1),
        lambda n: (randn(2 * n + (n == 5)),),
        refused=(5, 9),
        options={"dynamic_shapes": ({0: 2 * size},)},
    ),
    "static_size": Case(lambda m, x: x + 1, lambda n: (randn(2, 4 + n % 2),), refused=(5,)),
    "guard_on_a_ratio": Case(
        lambda m, x, y: x + 1 if x.size(0) / y.size(0) < 0.7 and max(x.size(0), 3) != 5 else x,
        lambda n: (randn(n), randn(n + 4)),
        refused=(5, 20),
    ),
    "guard_in_var_args": Case(
        lambda m, *xs, **named: xs[1] * (xs[1].size(0) % 2 == 0 and 2),
        lambda n: (randn(2), randn(n)),
        refused=(5,),
    ),
    "guard_in_keywords": Case(
        lambda m, *, a, b: b[0] * (b[0].size(0) ** 2 < 40 and 2),
        lambda n: {"a": randn(2), "b": [randn(n)]},
        refused=(7,),
        options={"dynamic_shapes": {"a": None, "b": [{0: Dim.AUTO}]}},
        skips="strict",
    ),
    "rounded_sizes": Case(
        lambda m, x: [
            x.new_ones(f(x.size(0) / 4)) for f in (math.ceil, math.floor, math.trunc, round)
        ],
        lambda n: (randn(3 * n - 2),),
        skips="file",
    ),
    "size_functions": Case(
        lambda m, x: (
            x * torch.sym_max(x.size(0), 5) / torch._sym_sqrt(x.size(0))
            + torch.sym_min(x.size(0), 5),
            x.size(0) ** 2 - x.numel() // 3,
            (x.size(0) > 5) | (x.size(0) == 2),
            torch.sym_float(x.size(0)) * 0.5,
            torch.full((2,), x.size(0)),
            x.int() * (x.size(0) / 8),
        ),
        skips="file",
    ),
    "slice_by_data": Case(slice_by_data, skips="backend"),
    "split_by_data": Case(
        split_by_data, lambda n: (randn(n, 2), tensor([1, n - 3, 2])), skips="backend"
    ),
    "unique_and_masks": Case(
        lambda m, x: (
            x.round().unique(),
            x.masked_select(x > 0),
            torch.where(x > 0),
            x[0].repeat_interleave((x[1] > 0).long()),
        ),
        skips="backend",
    ),
    "assert_positive": Case(assert_positive, lambda n: (ones(n) * (7 - n),), refused=(8,)),
    # Control flow.
    "nested_cond": Case(nested_cond, parts=layer(lambda: nn.Linear(4, 4))),
    "cond_on_sizes": Case(
        lambda m, x: torch.cond(
            x.sum() > 0, lambda: x.new_ones(x.size(0), 2), lambda: x.new_zeros(x.size(0), 2)
        )
    ),
    "count_up": Case(count_up, skips="file"),
    "no_trips": Case(no_trips),
    "scan_backwards": Case(
        lambda m, x: scan(lambda h, row: (h + row, [h * 2, row.sum()]), ones(4), x, reverse=True)
    ),
    "map_with_cond": Case(
        lambda m, x: map_rows(lambda row: torch.cond(row[0] > 0, torch.cos, torch.sin, (row,)), x)
    ),
    "associative_scan": Case(
        lambda m, x: associative_scan_op(lambda a, b: [a + b], [x], ()),
        lambda n: (randn(5, 4),),
        skips="backend",
    ),
    "autocast_layers": Case(
        autocast_layers,
        lambda n: (randint(3, (n, 4)).float(),),
        layer(exact_linear),
        skips="strict",
    ),
    "autocast_around_cond": Case(
        autocast_around_cond, lambda n: (randint(3, (n, 4)).float(),), skips="file core strict"
    ),
    "literals_in_branches": Case(
        lambda m, x: torch.cond(
            x.size(0) > 4, lambda: x + tensor([1.0, 2, 3, 4]), lambda: x * tensor(2.0)
        ),
        skips="file core",
    ),
    "flex_attention": Case(
        flex, lambda n: (randn(2, 4, 8, 16),), lambda: {"bias": randn(4, 8)}, skips="file core"
    ),
    "vmap": Case(
        lambda m, x: torch.vmap(torch.vmap(lambda a, b: (a * b).cumsum(0), (0, None)))(x, x + 1)
    ),
    "for_each": Case(lambda m, x: torch._foreach_add([x, x[0]], [x, x[1]], alpha=2)),
    "grad_modes": Case(grad_modes),
    # Structures.
    "named_tuples": Case(
        lambda m, p: Point(p.y, [Point(p.x + 1, 2)]), lambda n: (Point(randn(n), randn(2)),)
    ),
    "dataclass_with_none": Case(
        lambda m, b: {"box": Box(b.low + 1), 3: Box(1, b.low)},
        lambda n: (Box(randn(n), None if n < 7 else ones(1)),),
        refused=(7,),
    ),
    "own_container": Case(
        lambda m, c: Couple(c.first + 1, c.items[0] * 2),
        lambda n: (Couple(randn(n), randn(2)),),
        skips="strict file",
    ),
    "constants": Case(
        lambda m, x, mode, scale, flag, nothing: x * scale,
        lambda n: (randn(n), "b" if n == 5 else "a", math.inf if n != 7 else 1.0, n != 8, None),
        refused=(5, 7, 8),
    ),
    "literal_results": Case(lambda m, x: (x, None, 1.5, True, "text", [], {}), skips="file"),
    "no_result": Case(lambda m, x: (x.add_(1), None)[1]),
    "no_arguments": Case(lambda m: m.cache[0] + torch.arange(4), lambda n: (), cache),
    "same_result_twice": Case(lambda m, x: ((y := x + 1), y, x, m.cache), parts=cache),
    "return_types": Case(
        lambda m, x: (x.max(1), x.topk(2)[1], x.sort()[0], x.unbind(1)[-1]), skips="file"
    ),
    # Operators.
    "tied_weights": Case(
        lambda m, ids: m.blocks[1](m.blocks[0](ids)), lambda n: (randint(9, (n,)),), tied
    ),
    "attention": Case(attention, lambda n: (randn(n, 8),)),
    "convolutions": Case(
        call_layer,
        images,
        layer(
            lambda: nn.Sequential(
                nn.Conv2d(3, 8, 3, padding="same"),
                nn.BatchNorm2d(8),
                nn.ReLU(True),
                nn.MaxPool2d(2),
                nn.ConvTranspose2d(8, 4, 2),
                nn.GroupNorm(2, 4),
                nn.Upsample(scale_factor=2),
                nn.InstanceNorm2d(4),
                nn.AdaptiveAvgPool2d(1),
                nn.Dropout(),
            )
        ),
    ),
    "encoder_layer": Case(
        call_layer,
        lambda n: (randn(2, n, 8),),
        layer(lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)),
    ),
    "lstm": Case(
        call_layer,
        lambda n: (randn(3, 2, 4),),
        layer(lambda: nn.LSTM(4, 3, bidirectional=True)),
        skips="strict backend",
    ),
    "weight_norm": Case(
        call_layer, parts=layer(lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)))
    ),
    "embedding_bag": Case(
        call_layer, lambda n: (randint(9, (n, 3)),), layer(lambda: nn.EmbeddingBag(9, 4))
    ),
    "losses": Case(
        lambda m, x: (
            F.cross_entropy(x, x.argmin(1)),
            F.logsigmoid(x),
            F.pdist(x),
            torch.cdist(x, x + 1),
        ),
        lambda n: (randn(5, 4),),
    ),
    "inverse": Case(lambda m, x: torch.linalg.inv(x.T @ x + torch.eye(4))),
    "complex": Case(
        lambda m, x: (
            (torch.fft.rfft(x) * 1j).abs() + torch.view_as_complex(x.view(-1, 2, 2)).real.sum()
        )
    ),
}


def cases_for(stage):
    return pytest.mark.parametrize(
        "case",
        [pytest.param(case, id=name) for name, case in CASES.items() if stage not in case.skips],
    )


def check(case, program):
    assert_program_matches(
        program, case.calls(), case.calls(case.refused), "file" not in case.skips
    )


@cases_for("export")
def test_as_exported_and_functional_and_core(case):
    program = export(case.module(), case.calls(), **case.options)
    check(case, program)
    if "core" not in case.skips:
        check(case, program.run_decompositions({}))
        check(case, program.run_decompositions())


@cases_for("strict")
def test_strict(case):
    check(case, export(case.module(), case.calls(), strict=True, **case.options))


@cases_for("backend")
def test_backend(case):
    torch._dynamo.reset()
    module = case.module()
    reference = copy.deepcopy(module)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "tvmlite leaves")
        assert_runs_alike(torch.compile(module, backend=compile_graph), reference, case.calls())
