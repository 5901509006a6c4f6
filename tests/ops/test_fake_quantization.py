"""Rounding float tensors to a grid, as models that were trained for quantisation do."""

import itertools

import pytest
import torch
from comparison import assert_expression, compare, run_in_torch
from samples import layouts, sample
from torch.ao.quantization import FakeQuantize, FusedMovingAvgObsFakeQuantize, observer

import tvmlite

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


@pytest.mark.parametrize(
    "call",
    [
        "fake_quantize_per_tensor_affine(x, 0.03, 3, -8, 127)",
        "fake_quantize_per_tensor_affine_cachemask(x, 0.5, 1, 0, 4)",
        "fake_quantize_per_tensor_affine(x, s[1], z[1], -128, 127)",
        "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams(x, s[0], z[0], z[1], 0, 9)",
        "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams(x, s[0], z[0], z[0], 0, 9)",
        "_fake_quantize_learnable_per_tensor_affine(x, s[:1], z[2:] * 1.3, 0, 15)",
        "fake_quantize_per_channel_affine(x, s, z, 1, -8, 7)",
        "fake_quantize_per_channel_affine_cachemask(x, s, z + 0.3, 1, 0, 15)",
        "_fake_quantize_learnable_per_channel_affine(x, s, z * 1.3, 1, 0, 15)",
    ],
)
def test_rounding(call):
    scales, zeros = torch.tensor([0.5, 0.01, 0.3]), torch.tensor([0, 1, 5], dtype=torch.int32)
    ties = torch.tensor([[0.25, 0.75, -0.25], [1e9, -1e9, torch.nan]])
    for x in [*layouts(2, 3, 20), ties, sample(0, 3), *(sample(9, 3, dtype=d) for d in FLOATS)]:
        assert_expression(f"torch.ops.aten.{call}", x=x, s=scales, z=zeros)


@pytest.mark.parametrize(
    "call",
    [
        "fake_quantize_per_tensor_affine(x, 0.1, 300, 0, 255)",
        "fake_quantize_per_tensor_affine(x.long(), 0.1, 0, 0, 255)",
        "fake_quantize_per_tensor_affine(x, x, x, 0, 255)",
        "fake_quantize_per_channel_affine(x, x, x.int(), 1, 0, 255)",
        "fake_quantize_per_channel_affine(x, x[1:], x[1:].int(), 0, 0, 255)",
        "fake_quantize_per_channel_affine(x, x, x.int(), 0, 2, 255)",
        "fake_quantize_per_channel_affine(x, x, x.long(), 0, 0, 255)",
    ],
)
def test_bad_grids(call):
    assert_expression(f"torch.{call}", x=torch.ones(3), raises=True)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
def test_observer_fits_its_grid(per_channel, symmetric):
    source = """
    ys = [torch.fused_moving_avg_obs_fake_quant(
        x * (i + 1), on[i % 2], on[i // 2], low, high, s, z, 0.1, lowest, highest, 0, c, symmetric
    ) for i in [3, 2, 1, 0, 3]]
    return ys, low, high, s, z
    """
    rows = 40 if per_channel else 1
    noise = sample(40, 6)
    inputs = [
        noise,
        noise.abs(),
        -noise.abs(),
        noise * 1e-4,
        noise * 0,
        noise.sign() * noise[:, :1],
    ]
    for x, (lowest, highest) in itertools.product(inputs, [(0, 255), (-128, 127), (-127, 127)]):
        state = {
            "low": torch.full((rows,), torch.inf),
            "high": torch.full((rows,), -torch.inf),
            "s": torch.ones(rows),
            "z": torch.zeros(rows, dtype=torch.int32),
        }
        options = {"lowest": lowest, "highest": highest, "c": per_channel, "symmetric": symmetric}
        assert_expression(source, x=x, on=torch.tensor([[0], [1]]), **state, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [FakeQuantize, FusedMovingAvgObsFakeQuantize])
@pytest.mark.parametrize("watcher", ["MovingAverageMinMax", "MovingAveragePerChannelMinMax"])
def test_modules_keep_observing(kind, watcher):
    def scripted():
        return torch.jit.script(kind(getattr(observer, f"{watcher}Observer"), 0, 255).eval())

    compiled, reference = tvmlite.compile(scripted()), scripted()
    for x in sample(3, 4, 2, 5):
        compare(compiled(x), run_in_torch(reference, x))
