"""Reductions, scans, softmax and the normalisations."""

import numpy as np
import pytest
import torch
from comparison import assert_expression, compiled_expression
from samples import OTHER_DTYPES, check_everywhere, layouts, sample

import tvmlite

SHAPES = [(3, 5, 4), (2, 19, 3, 37), (4, 0, 3), (7,), ()]
# PyTorch rounds intermediate results to the half types, and we do not.
WIDE_DTYPES = [d for d in OTHER_DTYPES if d not in (torch.float16, torch.bfloat16)]
WIDE_REAL_DTYPES = [dtype for dtype in WIDE_DTYPES if not dtype.is_complex]


@pytest.mark.parametrize(
    "source",
    [
        "x.sum()",
        "x.sum([0, -1], keepdim=True)",
        "x.sum(1), x.sum(-1, dtype=torch.float64)",
        "x.sum(0, dtype=torch.bool), x.sum(0, dtype=torch.int8)",
        "x.mean(), x.mean(1), x.mean([2, 3]) if x.dim() == 4 else x",
        "x.nansum(0)",
        "x.nanmean(-1)",
        "x.amax(0), x.amin([0, -1])",
        "x.max(), x.min()",
        "x.max(0), x.min(-1, True)",
        "x.argmax(), x.argmin(keepdim=True)",
        "x.argmax(1), x.argmin(-1)",
        "x.aminmax(dim=0)",
        "x.any(), x.all(0), torch.any(x, dim=[0, -1])",
        "x.count_nonzero(), x.count_nonzero(-1)",
        "x.var(), x.std(1)",
        "torch.var_mean(x, [0], correction=0, keepdim=True), torch.std_mean(x, -1)",
        "torch.linalg.vector_norm(x, 2, 0), x.norm(2, [-1], True)",
        "torch.linalg.vector_norm(x, float('inf'), -1)",
        "x.cumsum(0), x.cumsum(-1)",
        "x.cummax(0), x.cummin(-1)",
        "x.diff()",
    ],
)
def test_reduction(source):
    check_everywhere(source, SHAPES)


@pytest.mark.parametrize(
    "source",
    [
        "x.prod(0), x.prod(-1, True)",
        "x.cumprod(0)",
        "x.diff(2, 0, x, x)",
        "x.norm(1, [0]), x.norm(0, [0]), x.norm(-1.5, [-1])",
        "x.renorm(2, 1, 1.5)",
        "torch.trapezoid(x), torch.cumulative_trapezoid(x, dx=2.0, dim=0)",
        "torch.gradient(x, spacing=2.0, edge_order=2)",
    ],
)
def test_formula(source):
    check_everywhere(source, [(3, 5, 4), (4, 0, 3), (7,), ()], WIDE_DTYPES)


@pytest.mark.parametrize(
    "source",
    [
        "x.softmax(-1), x.softmax(0)",
        "x.log_softmax(-1), x.log_softmax(1)",
        "x.softmax(0, torch.float64)",
        "x.logsumexp(-1), x.logsumexp(0, True)",
        "x.logcumsumexp(0)",
        "F.layer_norm(x, x.shape[-1:]), torch.native_layer_norm(x, x.shape[1:], None, None, 0.1)",
        "torch.rms_norm(x, x.shape[-1:]), torch.rms_norm(x, x.shape[1:], x.sum(0))",
        "torch.group_norm(x, 1)",
        "torch.instance_norm(x, None, None, None, None, True, 0.1, 1e-5, False)",
    ],
)
def test_normalization(source):
    check_everywhere(source, [(3, 5, 4), (2, 19, 3, 37), (0, 4, 3), (7,), ()], WIDE_REAL_DTYPES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_normalization_with_parameters(dtype):
    weight, bias = sample(6, dtype=dtype), sample(6, dtype=dtype)
    for x in layouts(2, 6, 5, 6, dtype=dtype):
        for source in (
            "torch.layer_norm(x, [6], w, b), torch.layer_norm(x, [6], None, b)",
            "torch.native_group_norm(x.contiguous(), w, b, 2, 6, 30, 3, 1e-5)",
            "torch.group_norm(x, 2, w, b)",
            "torch.instance_norm(x, w, b, b.clone(), w.abs(), False, 0.1, 1e-5, False)",
            "torch._weight_norm(x, x[:, :1, :1, :1].contiguous(), 0)",
        ):
            assert_expression(source, x=x, w=weight, b=bias)
        updating = "torch.instance_norm(x, None, None, mean, var, True, 0.3, 1e-5, False)"
        assert_expression(updating, x=x, mean=bias, var=weight.abs())
    assert_expression("torch.layer_norm(x, [5], w, b)", x=x, w=weight, b=bias, raises=True)
    assert_expression("torch.group_norm(x, 4, w, b)", x=x, w=weight, b=bias, raises=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_normalize_in_float32(dtype):
    source = "x.softmax(-1), torch.layer_norm(x, [8]), torch.rms_norm(x, [8])"
    assert_expression(source, x=sample(3, 8, dtype=dtype))


@pytest.mark.parametrize("length", [1, 2, 7, 8, 9, 17, 31, 33, 64, 70, 513, 1100])
def test_vector_tails_ties_and_special_values(length):
    source = (
        "x.max(d), x.min(d), x.amax(d), x.argmin(d), x.sum(d), x.var(d), x.logsumexp(d), "
        "x.softmax(d), x.log_softmax(d), x.cummax(d), x.nansum(d), x.norm(2, [d])"
    )
    x = torch.randint(-3, 3, (19, length)).float()
    x[1], x[2] = -torch.inf, torch.inf
    for row, special in enumerate((torch.nan, torch.inf, -torch.inf), 3):
        x[row, -1] = x[row + 3, length // 2] = special
    assert_expression(source, x=x, d=1)
    assert_expression(source, x=x.t().contiguous(), d=0)


@pytest.mark.parametrize("shape", [(70_001, 3), (3, 70_001), (300, 700), (40, 9, 600), (2000, 70)])
def test_large_inputs_do_not_depend_on_the_thread_count(shape):
    source = "x.sum(d), x.max(d), x.var(d), x.logsumexp(d), (x > 0).sum(d), x.double().mean(d)"
    compiled, _ = compiled_expression(source, "x: Tensor, d: int")
    x, before = sample(*shape) + 1, tvmlite.get_num_threads()
    try:
        for dim in (0, -1):
            assert_expression(source, x=x, d=dim)
            results = []
            for threads in (1, 3):
                tvmlite.set_num_threads(threads)
                results.append(compiled(x.numpy(), dim))
            np.testing.assert_equal(*results)
    finally:
        tvmlite.set_num_threads(before)


def test_sums_keep_their_accuracy():
    compiled, _ = compiled_expression(
        "x.sum(), x.view(-1, 4).sum(0), x[::2].mean(), x.var(), x.cumsum(0)[-1]", "x: Tensor"
    )
    x = np.full(10_000_000, 0.1, np.float32)
    x[::3] = 1000.3
    exact = x.astype(np.float64)
    wanted = exact.sum(), exact.reshape(-1, 4).sum(0), exact[::2].mean(), exact.var(ddof=1)
    for got, want in zip(compiled(x), (*wanted, wanted[0]), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1.0), (0.0, 1e25), (0.0, 1e-25), (0.1, 0.0)])
def test_deviations_beyond_float32_squares(offset, scale):
    compiled, _ = compiled_expression("x.std(0), x.std(1)", "x: Tensor")
    x = (sample(40, 40) * scale + offset).numpy()
    for axis, got in enumerate(compiled(x)):
        np.testing.assert_allclose(got, x.astype(np.float64).std(axis, ddof=1), rtol=1e-5)


def test_negative_strides():
    compiled, _ = compiled_expression(
        "x.sum(0), x.argmax(0), x.argmax(), x.sort(1)[1]", "x: Tensor"
    )
    x = sample(9, 11).numpy()
    for view in (x[::-1], x[:, ::-1]):
        for got, want in zip(compiled(view), compiled(view.copy()), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize(
    "source", ["x.sum([0, -2])", "x.mean(2)", "x.softmax(-3)", "x[:0].norm(-1, [0])", "x[:0].max()"]
)
def test_bad_dims(source):
    assert_expression(source, x=sample(2, 3), raises=True)


@pytest.mark.parametrize("source", ["x.sum(2)", "x.all(2)", "x.mean(2)", "x.sort(2)[0]"])
def test_empty_lines_with_wild_strides(source):
    """Under `make sanitize`, following such strides would overflow a pointer."""
    compiled = compiled_expression(source, "x: Tensor")[0]
    tame = np.zeros((3, 2, 0), np.float32)
    wild = np.lib.stride_tricks.as_strided(tame, strides=(-(2**62), 2**62, 4))
    np.testing.assert_array_equal(compiled(wild), compiled(tame))


@pytest.mark.parametrize("how", ["sum", "mean", "prod", "max", "amin"])
def test_segment_reduce(how):
    lengths = torch.tensor([[1, 0, 4], [2, 3, 0]])
    for x in [*layouts(2, 5, 3), torch.full((2, 5), torch.nan, dtype=torch.float64)]:
        for call in (
            "x, how, lengths=n, axis=1",
            "x[0], how, lengths=n[0].int(), initial=2",
            "x, how, offsets=n.cumsum(1), axis=1",
            "x[0], how, lengths=n[0, :2], unsafe=True",
        ):
            assert_expression(f"torch.segment_reduce({call})", x=x, n=lengths, how=how)
    for bad in [2, 2], [6, -1]:
        source = "torch.segment_reduce(x, how, lengths=n)"
        assert_expression(source, x=sample(5), n=torch.tensor(bad), how=how, raises=True)


def test_complex_logsumexp():
    for x in layouts(3, 700, dtype=torch.complex128):
        assert_expression("x.logsumexp(0), (x * 300).logsumexp([0, 1]), x.logcumsumexp(1)", x=x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float32, torch.complex64])
def test_scans_of_several_pieces(dtype):
    for x in layouts(700, 2, dtype=dtype):
        assert_expression("x.cumsum(0), x.t().cumsum(1, dtype=x.dtype)", x=x)
        if not dtype.is_complex:
            assert_expression("x.cummax(0), x.t().cummin(1), x.float().logcumsumexp(0)", x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16])
def test_products_of_many_short_lines(dtype):
    x = (torch.rand(2, 600, 3) + 0.5).to(dtype)
    assert_expression("x.prod(0), x.prod(2), x.prod(0, dtype=torch.float32)", x=x)


def side_by_side(dtype):
    """Inputs and their dims, for each way that neighbouring lines are read and written."""
    for length, width in (1, 40), (3, 1030), (12, 9), (13, 33), (70, 3), (131, 32), (70, 1061):
        yield sample(length, width, dtype=dtype), [0]
    yield sample(67, 200, dtype=dtype)[:, 1::3], [0]
    yield sample(1100, 7, dtype=dtype), [1]
    yield sample(1100, 67, dtype=dtype), [1]
    yield sample(5, 3, 15, 70, dtype=dtype), [0, 2]
    yield sample(3, 70, 50, dtype=dtype), [0, 2]
    yield sample(9, 3, 300, dtype=dtype).permute(0, 2, 1), [0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, *OTHER_DTYPES])
def test_lines_side_by_side(dtype):
    sources = ["x.sum(d), x.any(d[0]), x.count_nonzero(d)"]
    if not dtype.is_complex:
        sources += ["x.amax(d), x.amin(d), x.max(d[0]), x.min(d[0]), x.aminmax(dim=d[0])"]
    if dtype.is_floating_point:
        sources += ["x.mean(d), torch.var_mean(x, d, correction=0), x.norm(2, d), x.norm(1, d)"]
    if dtype in (torch.float32, torch.float64):
        sources += ["x.logsumexp(d), x.norm(3, d), x.norm(-0.5, d), (x / 9 + 1).prod(d[0])"]
    if not dtype.is_floating_point and not dtype.is_complex:
        sources += ["(x | 1).prod(d[0]), x.sum(d, dtype=torch.float64)"]
    for x, dims in side_by_side(dtype):
        if dtype in (torch.float16, torch.bfloat16):
            x.copy_((x * 2).round() / 8)  # eighths add up exactly, in any order
        assert_expression(", ".join(sources), x=x, d=dims)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_values_side_by_side(dtype):
    source = (
        "x.nansum(d), x.nanmean(d), x.amax(d), x.min(d[0]), x.aminmax(dim=d[0]), x.aminmax(), "
        "x.norm(3, d), x.norm(-1, d), x.var(d, correction=0)"
    )
    for x, dims in side_by_side(dtype):
        for special in torch.nan, torch.inf, -torch.inf, 0:
            x[torch.rand(x.shape) < 0.01] = special
        assert_expression(source, x=x, d=dims)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64, torch.int8])
@pytest.mark.parametrize("length", [15, 16, 33, 129, 70_001])
def test_both_extremes_anywhere_in_a_line(dtype, length):
    for place in 0, length // 2, length - 1:
        x = sample(length, dtype=dtype)
        x[place], x[place - 1] = 120, -120
        assert_expression("x.aminmax(), x.max(0), x.amin()", x=x)
        if dtype.is_floating_point:
            x[place] = torch.nan
            assert_expression("x.aminmax(), x.max(0), x.amin()", x=x)


@pytest.mark.parametrize("dtype", [torch.float32, *WIDE_DTYPES])
def test_scans_of_neighbouring_lines(dtype):
    for shape in (7, 37), (5, 1030), (2, 6, 3):
        x = sample(*shape, dtype=dtype)
        assert_expression("x.cumsum(0), x.cumsum(1), x.cumprod(0), x[:, :9].cumprod(1)", x=x)
        if not dtype.is_complex:
            assert_expression("x.cummax(0), x.cummin(1), x.cumsum(1, dtype=torch.int16)", x=x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(9, 1000), (2, 4096), (2, 4097), (3, 0)])
def test_half_rows_are_normalized_in_batches(dtype, shape):
    source = "torch.native_layer_norm(x, w.shape, w, w, 1e-5)[0], torch.rms_norm(x, w.shape)"
    for x in layouts(*shape, dtype=dtype):
        assert_expression(source, x=x, w=sample(shape[1], dtype=dtype))


@pytest.mark.parametrize("shape", [(1, 3), (2, 1), (7, 37), (8, 1100), (150, 40), (4, 0)])
def test_distances_between_all_pairs(shape):
    for x in *layouts(*shape), sample(*shape, dtype=torch.float64):
        assert_expression("torch.pdist(x), torch.pdist(x, 1.0), torch.pdist(x, 3.0)", x=x)
