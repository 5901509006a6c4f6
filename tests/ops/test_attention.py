"""scaled_dot_product_attention and the fast path of nn.Transformer against PyTorch."""

import pytest
import torch
from comparison import (
    assert_expression,
    assert_same,
    compare,
    compare_programs,
    compiled_expression,
    script_source,
)
from torch import Tensor, nn, randn

import tvmlite

ATTEND = (
    "F.scaled_dot_product_attention("
    "q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=grouped)"
)


def attend(q, k, v, mask=None, causal=False, scale=None, grouped=False, raises=False):
    return assert_expression(
        ATTEND, q=q, k=k, v=v, mask=mask, causal=causal, scale=scale, grouped=grouped, raises=raises
    )


@pytest.mark.parametrize("queries, keys", [(1, 9), (5, 7), (7, 5), (110, 101)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_masks(queries, keys, dtype):
    q = randn(2, queries, 3, 12, dtype=dtype).transpose(1, 2)
    k, v = randn(2, 2, 3, keys, 12, dtype=dtype)
    keeps = randn(queries, keys) > 0
    keeps[0] = False
    added = randn(2, 1, queries, keys, dtype=dtype).masked_fill(~keeps, -torch.inf)
    for mask in [None, keeps, keeps.T.contiguous().T, added, added[..., :1], added[0]]:
        assert attend(q, k, v, mask)
    assert attend(q, k, v, causal=True, scale=0.3)
    # Both apply, as in PyTorch 2.13. Later versions raise, so the masks are joined for PyTorch.
    both = "F.scaled_dot_product_attention(q, k, v, mask, is_causal=True)"
    compiled, _ = compiled_expression(both, "q: Tensor, k: Tensor, v: Tensor, mask: Tensor")
    joined = torch.nn.functional.scaled_dot_product_attention(q, k, v, keeps.tril())
    compare(compiled(q, k, v, keeps), joined)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_shapes(dtype):
    for q, k, v, grouped in [
        ((5, 8), (7, 8), (7, 3), False),
        ((4, 5, 8), (7, 8), (2, 1, 7, 3), False),
        ((2, 6, 5, 8), (2, 2, 7, 8), (2, 2, 7, 8), True),
        ((6, 5, 8), (2, 3, 7, 8), (1, 7, 4), True),
        ((2, 3, 5, 8), (2, 3, 0, 8), (2, 3, 0, 8), False),
        ((2, 3, 0, 8), (2, 3, 7, 8), (2, 3, 7, 8), False),
        ((3, 5, 0), (3, 7, 0), (3, 7, 4), False),
    ]:
        assert attend(*(randn(shape, dtype=dtype) for shape in (q, k, v)), grouped=grouped)
    x = randn(2, 3, 8, 5, dtype=dtype).mT
    assert attend(x, x, x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types(dtype):
    assert attend(*torch.rand(3, 2, 3, 5, 8).to(dtype), causal=True)


def test_errors():
    x = randn(2, 3, 5, 8)
    attend(x, x.double(), x, raises=True)
    attend(x, x[..., :4], x, raises=True)
    attend(x[0, 0], x[0, 0], x[0, 0, :4], raises=True)
    attend(x, x[:, :2], x[:, :2], grouped=True, raises=True)
    attend(x, x, x, randn(4, 5), raises=True)
    attend(x, x, x, randn(5, 5).long(), raises=True)
    attend(x[0], x[0], x[0], randn(5, 5), causal=True, raises=True)
    attend(x.long(), x.long(), x.long(), raises=True)


def test_dropout_keeps_the_mean():
    source = "def program(x):\n    return F.scaled_dot_product_attention(x, x, x, None, 0.5)\n"
    result = tvmlite.compile(script_source(source))(torch.ones(400, 1))
    assert result.std() > 0.01 and abs(result.mean() - 1) < 0.02


def randomised(module):
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module.eval()


PADDING = torch.arange(6) >= torch.tensor([[4], [1], [5]])


class Attention(nn.Module):
    """Hides the undefined tensor that PyTorch's fast path gives for weights not asked for."""

    def __init__(self):
        super().__init__()
        self.heads = nn.MultiheadAttention(12, 2, batch_first=True)

    def forward(
        self, x, key, padding: Tensor | None, weighs: bool, mask: Tensor | None, averages: bool
    ):
        mixed, weights = self.heads(x, key, key, padding, weighs, mask, averages)
        return mixed, weights if weighs else None


def test_multi_head_attention():
    scripted = torch.jit.script(randomised(Attention()))
    compiled = tvmlite.compile(scripted)
    x, y = randn(2, 3, 6, 12)
    later = torch.ones(6, 6, dtype=torch.bool).triu(1)
    for padding, weighs, mask, averages in [
        (None, True, None, True),
        (PADDING, False, None, True),
        (PADDING, True, later, False),
        (None, False, later, True),
    ]:
        for key in (x, y):
            args = (x, key, padding, weighs, mask, averages)
            compare_programs(compiled, scripted, args)


@pytest.mark.parametrize(
    "norm_first, activation, dtype",
    [(False, "gelu", torch.float32), (True, "relu", torch.float32), (False, "relu", torch.float64)],
)
@pytest.mark.filterwarnings("ignore:.*nested")
def test_encoder(norm_first, activation, dtype):
    layer = nn.TransformerEncoderLayer(
        12, 2, 20, activation=activation, batch_first=True, norm_first=norm_first
    )
    scripted = torch.jit.script(randomised(nn.TransformerEncoder(layer, 2)).to(dtype))
    compiled = tvmlite.compile(scripted)
    x = randn(6, 3, 12, dtype=dtype).transpose(0, 1)
    later = torch.ones(6, 6, dtype=torch.bool).triu(1)
    for args in [(x,), (x[0],), (x, later), (x, None, PADDING), (x, None, PADDING.flip(1))]:
        compare_programs(compiled, scripted, args)
    compare_programs(compiled, scripted, (x[..., :8],), raises=True)


def test_fast_path_without_packed_weights():
    layer = randomised(nn.TransformerEncoderLayer(12, 2, 20, batch_first=True))
    assert_same(layer, randn(3, 6, 12), None, PADDING, optimize=False)


def test_a_nested_tensor_is_refused_after_another_operator():
    source = (
        "def program(x, mask):\n"
        "    return (torch._nested_tensor_from_mask(x, mask) * 2).to_padded_tensor(0.0)\n"
    )
    with pytest.raises(tvmlite.UnsupportedError, match="nested"):
        tvmlite.compile(script_source(source))(randn(3, 6, 4), ~PADDING)


def test_float64_in_several_blocks_of_queries():
    q, k, v = torch.randn(3, 1, 2, 500, 4, dtype=torch.float64)
    for mask in None, torch.rand(500, 500) > 0.5, torch.randn(1, 500, dtype=torch.float64):
        source = "F.scaled_dot_product_attention(q, k, v, mask, 0.0, causal)"
        assert_expression(source, q=q, k=k, v=v, mask=mask, causal=mask is None)
