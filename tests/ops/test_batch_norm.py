import itertools

import pytest
import torch
from comparison import assert_expression

NORM = "torch.batch_norm(x, w, b, mean, var, training, 0.25, 1e-3, False)"
NATIVE = "torch.native_batch_norm(x, w, b, mean, var, training, 0.25, 1e-3)"


def parameters(dtype=torch.float32):
    return {name: (torch.rand(11) + 0.5).to(dtype) for name in ("w", "b", "mean", "var")}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_layouts(training, dtype):
    x = torch.randn(3, 11, 4, 5, dtype=dtype) + 2
    last = x.contiguous(memory_format=torch.channels_last)
    inputs = [
        x,
        last,
        last[..., ::2],
        x.transpose(2, 3),
        x[:, :, 0],
        last[:, :, 0],
        x[:, :, 0, 0],
        last[:, :, :1, :1],
        last.unsqueeze(2),
    ]
    for call, given in itertools.product([NORM, NATIVE], inputs):
        assert_expression(call, x=given, training=training, **parameters(dtype))
    for empty in [x[:0], x.flatten()[:0]]:
        assert_expression(NORM, x=empty, training=training, **parameters(dtype))


@pytest.mark.parametrize("training", [False, True])
def test_optional_and_mixed_parameters(training):
    x = torch.randn(3, 11, 4)
    assert_expression(NATIVE, x=x, training=training, **{**parameters(), "w": None, "b": None})
    assert_expression(
        NORM,
        x=x,
        training=training,
        **{**parameters(), "mean": None, "var": None},
        raises=not training,
    )
    assert_expression(NATIVE, x=x.bfloat16(), training=training, **parameters())
    assert_expression(NORM, x=x.half(), training=training, **parameters())


def test_spellings():
    for call in [
        "_native_batch_norm_legit(x, w, b, mean, var, True, 0.1, 1e-5)",
        "_native_batch_norm_legit(x, w, b, True, 0.1, 1e-5)",
        "_native_batch_norm_legit_no_training(x, w, b, mean, var, 0.1, 1e-5)",
        "_batch_norm_with_update(x, w, b, mean, var, 0.1, 1e-5)",
        "_batch_norm_no_update(x, w, b, mean, var, 0.1, 1e-5)",
    ]:
        assert_expression("torch.ops.aten." + call, x=torch.randn(3, 11, 4), **parameters())


def test_errors():
    for x in [
        torch.randn(11),
        torch.randn(2, 10),
        torch.randn(2, 11).double(),
        torch.ones(2, 11, dtype=torch.int64),
    ]:
        assert_expression(NORM, x=x, training=False, **parameters(), raises=True)
