"""The spellings of attention, RMS norm and rotary embeddings: each fuses, and nobody can tell."""

import math
import re

import pytest
import torch
from comparison import SOMETIMES, compare_programs, to_numpy, twin
from rewriting import script
from torch import nn, randn

import tvmlite


def work_of(source, **args):
    """Compares with PyTorch. Gives the regions that ran, and the operators that ran alone."""
    scripted, values = script(source, **args), tuple(args.values())
    compiled = tvmlite.compile(scripted)
    compare_programs(compiled, scripted, values)
    profile = compiled.profile(*to_numpy(twin(values)))
    regions = set() if profile.declined else set(re.findall(r"tl::\w+", compiled.ir()))
    return regions, {work.operator.split("::")[1] for work in profile.work if not work.fused}


def sweep(source, calls, names):
    scripted = script(source, **dict(zip(names.split(), calls[0])))
    compiled = tvmlite.compile(scripted)
    assert sum(compare_programs(compiled, scripted, args, raises=SOMETIMES) for args in calls) > 1


def shaped(subscripts, sizes):
    return randn([sizes[letter] for letter in subscripts.replace("...", "bh")])


EINSUMS = [
    ("bhqd,bhkd->bhqk", -1, "bhqk,bhkw->bhqw"),
    ("bqhd,bkhd->bhqk", 3, "bhqk,bkhw->bqhw"),
    ("...qd,...kd->...qk", -1, "...qk,...kw->...qw"),
    ("qbhd,kbhd->qkbh", 1, "qkbh,kbhw->qbhw"),
    ("bdk,bdq->bkq", 1, "bkq,bwk->bwq"),
    ("bhgqd,bhkd->bhgqk", -1, "bhgqk,bhkw->bqhgw"),
    ("bhd,bhkd->bhk", -1, "bhk,bhkw->bhw"),
    ("bhqd,bkd->bhqk", -1, "bhqk,bkw->bhqw"),
]


@pytest.mark.parametrize("first, dim, second", EINSUMS)
@pytest.mark.parametrize("values_first", [False, True])
def test_attention_by_einsum(first, dim, second, values_first):
    (a, b), (weights, v) = (equation.split("->")[0].split(",") for equation in (first, second))
    if values_first:
        second = f"{v},{weights}->{second.split('->')[1]}"
    source = f"""
        p = (torch.einsum("{first}", a, b) * 0.5 + mask).softmax({dim})
        return torch.einsum("{second}", {"v, p" if values_first else "p, v"})
    """
    usual = {"b": 2, "h": 3, "g": 2, "q": 5, "k": 7, "d": 8, "w": 4}
    for changed in ({}, {"q": 1, "b": 1}, {"q": 50, "k": 19}, {"d": 1, "w": 1, "h": 1}):
        args = [shaped(x, usual | changed) for x in (a, b, v)]
        mask = shaped(weights, usual | changed | {"h": 1})
        assert "tl::attention" in work_of(source, **dict(zip("abv", args)), mask=mask)[0]
    odd = [usual | {"k": 1}, usual | {"k": 0}, usual | {"q": 0}, usual | {"d": 0}]
    calls = [tuple(shaped(x, sizes) for x in (a, b, v, weights)) for sizes in odd]
    for operand in range(4):  # einsum broadcasts any subscript
        for letter in usual:
            sizes = [usual | {letter: 1} if i == operand else usual for i in range(4)]
            calls.append(tuple(map(shaped, (a, b, v, weights), sizes)))
    sweep(source, calls, "a b v mask")


@pytest.mark.parametrize(
    "first, dim, second",
    [
        ("hqd,hkd->hqk", 1, "hqk,hkw->hqw"),
        ("hqd,hkd->hqk", 0, "hqk,hkw->qkw"),
        ("hqd,hkd->hqk", -1, "hqk,hkw->qw"),
        ("hqd,hkd->hqk", -1, "hqk,hkq->hq"),
        ("hqd,hkd->hqk", -1, "hqq,hqw->hw"),
        ("hdd,hkd->hdk", -1, "hqk,hkw->hqw"),
        ("hqd,gkd->hqk", -1, "hqk,hkw->hqw"),
        ("hqd,hke->hqk", -1, "hqk,hkw->hqw"),
        ("hqd,hkd->hqk", -1, "hqk,hjw->hqw"),
    ],
)
def test_einsums_that_are_not_attention(first, dim, second):
    source = f'return torch.einsum("{second}", torch.einsum("{first}", q, k).softmax({dim}), v)'
    assert not work_of(source, q=randn(4, 4, 4), k=randn(4, 4, 4), v=randn(4, 4, 4))[0]


@pytest.mark.parametrize(
    "body",
    [
        'torch.einsum("bhqd,bhkd->bhqk", q, k).softmax(-1) @ v',
        'torch.einsum("bhqk,bhkd->bqhd", (q @ k.mT).softmax(-1), v)',
        "((q @ k.mT).masked_fill(mask, -1e20) / 4).softmax(-1) @ v",
        "((q @ k.mT).masked_fill(mask, 2.0) * -0.5).softmax(-1) @ v",
        "torch.where(mask, q @ k.mT * 0.3, -1e9).softmax(-1) @ v",
        "torch.where(mask, -1e9, q @ k.mT).softmax(-1) @ v",
        "(q @ k.mT / 3 + mask.float() + mask[..., :1].cumsum(0).float()).softmax(-1) @ v",
        "((q @ k.mT).masked_fill(mask, 1.0) + mask[..., :1, None].float()[0]).softmax(-1) @ v",
        "(((q @ k.mT).masked_fill(mask, 1.0) * 2).masked_fill(mask[0], -2.0) / 3).softmax(-1) @ v",
        "(torch.tanh(q @ k.mT * 0.5 / 3) * 3 + mask.float()).softmax(-1) @ v",
        'torch.einsum("bhqd,bhkd->bhqk", q, k).tanh().masked_fill(mask, -9.0).softmax(-1) @ v',
        "(q @ k.mT).float().softmax(-1).type_as(v) @ v",
        "(q @ k.mT).softmax(-1, dtype=torch.float32).to(q.dtype) @ v",
        "((q * 0.5).contiguous() @ (k.mT / 3).contiguous()).softmax(-1) @ v.clone()",
    ],
)
def test_other_spellings_of_attention(body):
    (q, k, v), mask = randn(3, 2, 3, 9, 8).transpose(1, 2), randn(9, 9) > 0
    assert "tl::attention" in work_of(f"return {body}", q=q, k=k, v=v, mask=mask)[0]
    dtype = torch.float16 if "float" in body else torch.float64
    calls = [(q.to(dtype), k.to(dtype), v.to(dtype), mask), (q, k[:1], v[:1], mask[0])]
    sweep(f"return {body}", [*calls, (q[:, :, :1], k, v, mask)], "q k v mask")


def test_a_sum_of_products_that_is_regrouped():
    source = """
        scores = torch.baddbmm(slopes, q, k.mT, alpha=0.3).view(2, 3, -1, 9)
        return torch.bmm((scores + mask).softmax(-1).view(6, -1, 9), v)
    """
    q, k, v = randn(3, 6, 9, 8)
    for slopes in (randn(6, 1, 9), randn(9, 9)):
        assert work_of(source, q=q, k=k, v=v, slopes=slopes, mask=randn(2, 1, 9, 9))[0]


def test_weights_that_are_rounded_are_not_fused_away():
    q, k, v = randn(3, 9, 8)
    assert not work_of("return (q @ k.mT).softmax(-1).half().float() @ v", q=q, k=k, v=v)[0]


REPEATS = [
    "X[:, :, None].expand(-1, -1, 3, -1, -1).reshape(2, 6, -1, 8)",
    "X.unsqueeze(2).expand(-1, -1, 3, -1, -1).contiguous().flatten(1, 2)",
    "X.repeat_interleave(3, 1)",
    "X[:, None].expand(-1, 3, -1, -1, -1).reshape(2, 6, -1, 8)",
]


@pytest.mark.parametrize("repeat", REPEATS)
@pytest.mark.parametrize(
    "attention",
    [
        "F.scaled_dot_product_attention(q, k, v, mask)",
        "(q @ k.mT + q.sum(-1, True) * mask).masked_fill(~mask, -math.inf).softmax(-1) @ v",
        'torch.einsum("bhqk,bhkd->bqhd", torch.einsum("bhqd,bhkd->bhqk", q, k).softmax(-1), v)',
    ],
)
def test_repeated_heads_are_not_copied(repeat, attention):
    source = f"k = {repeat.replace('X', 'k')}; v = {repeat.replace('X', 'v')}; return {attention}"
    for queries in (1, 4, 60):
        k, v = randn(2, 2, 150, 2, 8).transpose(2, 3)
        mask = torch.arange(150) <= torch.arange(queries)[:, None] + 5
        regions, alone = work_of(source, q=randn(2, 6, queries, 8), k=k, v=v, mask=mask)
        assert "tl::attention" in regions
        assert not alone & {"reshape", "repeat_interleave", "clone_dim_order"}


@pytest.mark.parametrize(
    "repeat",
    [
        "X.repeat_interleave(2, 2)",
        "X.clone().mul(3).repeat_interleave(2, 3)",
        "X.transpose(1, 2).reshape(2, 2, 6, 4)",
        "X.transpose(2, 3).reshape(2, 2, 6, 4)",
        "X.permute(1, 0, 2, 3).reshape(1, 4, 6, 4)",
        "X.permute(3, 0, 2, 1).reshape(2, 2, 6, 4)",
    ],
)
def test_copies_that_rearrange(repeat):
    operands = ", ".join(repeat.replace("X", name) for name in "qkv")
    q, k, v = randn(3, 2, 2, 6, 4)
    assert work_of(f"return F.scaled_dot_product_attention({operands})", q=q, k=k, v=v)[0]


def test_a_copy_is_taken_before_its_source_is_written():
    source = (
        "c = k.repeat_interleave(2, 1); k.add_(1); return F.scaled_dot_product_attention(q, c, v)"
    )
    work_of(source, q=randn(1, 4, 3, 8), k=randn(1, 2, 5, 8), v=randn(1, 4, 5, 8))


@pytest.mark.parametrize("unused", [0.0, math.nan, math.inf])
@pytest.mark.parametrize("seen", [0, 1, 70, 200])
def test_the_hidden_end_of_a_cache(unused, seen):
    q, (k, v) = randn(1, 4, 1, 64), randn(2, 1, 2, 200, 64)
    v[0, 1, -1, 3] = unused
    source = "return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)"
    if seen or not unused:
        work_of(source, q=q, k=k, v=v, mask=torch.arange(200)[None] < seen)
    source = "return (q[:, :2] @ k.mT).masked_fill(mask, -math.inf).softmax(-1) @ v"
    work_of(source, q=q, k=k, v=v, mask=torch.arange(200) >= seen)


def unusual(x):
    """Other dtypes, strides and sizes of a tensor of 3 dims."""
    return [x.double(), x.half(), x.mT.contiguous().mT, x.transpose(0, 1), x[:0], x[0, 0], x * 0]


@pytest.mark.parametrize(
    "body, fuses",
    [
        ("x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)", True),
        ("torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-2) * x", True),
        ("x / torch.sqrt(x.square().mean(-1, keepdim=True) + 1)", True),
        ("x * (x**2).mean(-1, keepdim=True).pow(-0.5)", True),
        ("x * (1 / (x.to(x.dtype).pow(2).mean(-1, keepdim=True) + 1e-6).sqrt())", True),
        ("x * torch.rsqrt(x.pow(2).mean(-2, keepdim=True) + 1e-6)", False),
        ("x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1e-6)", False),
        ("x * torch.sqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)", False),
        ("x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 1e-6)", False),
        ("(x + 1) * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)", False),
        ("torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * x.add_(1)", False),
    ],
)
def test_rms_norm(body, fuses):
    x = randn(2, 3, 21)
    assert ("tl::rms_norm" in work_of(f"return {body}", x=x)[0]) == fuses
    sweep(f"return {body}", [(y,) for y in (*unusual(x), x * 1e20, x * 1e-25)], "x")


class Norm(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = weight

    def forward(self, x):
        wide = x.to(torch.float32)
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        return self.weight * wide.to(x.dtype)


@pytest.mark.parametrize("weight", [randn(21), randn(42)[::2], randn(3, 1), randn(21).half()])
def test_rms_norm_with_a_weight(weight):
    scripted, x = torch.jit.script(Norm(weight)), randn(2, 3, 21)
    compiled = tvmlite.compile(scripted)
    assert "tl::rms_norm" in compiled.ir()
    compare_programs(compiled, scripted, (x,))
    assert not compiled.profile(x).declined
    for y in (*unusual(x)[1:], x[..., :1], x[..., :5]):
        compare_programs(compiled, scripted, (y,), raises=SOMETIMES)


HALVES, PAIRS = "a, b = x.chunk(2, -1)", "a, b = x[..., ::2], x[..., 1::2]"


@pytest.mark.parametrize(
    "split, body, width",
    [
        (HALVES, "x * cos + torch.cat([-b, a], -1) * sin", 24),
        (HALVES, "sin * torch.cat([b, -a], -1) - cos * x", 24),
        (PAIRS, "x * cos + torch.stack([-b, a], -1).flatten(-2) * sin", 24),
        (HALVES, "torch.cat([a * cos - b * sin, b * cos + a * sin], -1)", 12),
        (PAIRS, "torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)", 12),
        (PAIRS, "torch.stack([a * cos - b * sin, a * sin + b * cos], 0)", 12),
        ("a, b = x[..., :5], x[..., 5:]", "x * cos + torch.cat([-b, a], -1) * sin", 24),
    ],
)
def test_rotary(split, body, width):
    source, x, (cos, sin) = f"{split}; return {body}", randn(3, 3, 24), randn(2, 3, width)
    assert "tl::rotary" in work_of(source, x=x, cos=cos, sin=sin)[0]
    calls = [(y, cos, sin) for y in (*unusual(x), x[..., :2], x[..., :1], x[:, :1], x.long())]
    angles = [cos[0, 0], cos[:, :1], cos.double(), cos[None, None, None], cos[0, 0].double()]
    sweep(
        source,
        [*calls, *((x, y, sin) for y in angles), *((x, cos, y) for y in angles)],
        "x cos sin",
    )


def test_rotary_keeps_the_order_of_writes():
    source = f"{HALVES}; turned = torch.cat([-b, a], -1); return x.add_(1) * cos + turned * sin"
    work_of(source, x=randn(3, 8), cos=randn(8), sin=randn(8))
