"""The operators on quantised tensors: exact where `steps` is not given."""

import pytest
import torch
from comparison import FROM_2_14
from quantizing import assert_operator, both, quantized, weight

import tvmlite

DTYPES = (torch.quint8, torch.qint8, torch.qint32)
# Before 2.14, PyTorch added the zero point before it rounded.
AT_TIES = int(not FROM_2_14)


def images(*shape, **options):
    """Contiguous and channels-last."""
    image = quantized(*shape, **options)
    last = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    return image, image.contiguous(memory_format=last)


def near_ties(count, scale):
    halves = (torch.randint(-140, 300, (count,)) + 0.5) * scale
    return torch.cat([halves, halves.nextafter(halves + 1), halves.nextafter(halves - 1)])


@pytest.mark.parametrize("dtype", DTYPES)
def test_quantizing_and_back(dtype):
    source = f"""
        q = torch.quantize_per_tensor(x, 0.07, 9, {dtype})
        return q, q.dequantize(), q.int_repr(), q.q_scale(), q.q_zero_point(), q.dtype
    """
    last = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    for x in (torch.randn(201), last, torch.randn(3, 5).t(), torch.tensor(1.5), torch.empty(0, 2)):
        assert_operator(source, x=x)
    assert_operator(
        f"torch.quantize_per_tensor(x, 0.07, 9, {dtype})", AT_TIES, x=near_ties(67, 0.07)
    )
    x, scales, points = torch.randn(2, 3, 5), torch.rand(3) / 20, torch.tensor([0, 5, 9])
    source = f"""
        q = torch.quantize_per_channel(x, scales, points, 1, {dtype})
        return q, q.dequantize(), q.q_per_channel_scales(), q.q_per_channel_axis(), q.clone()
    """
    assert_operator(source, x=x, scales=scales, points=points)
    assert_operator(f"torch.quantize_per_tensor(x, s[0], z[1], {dtype})", x=x, s=scales, z=points)


def test_a_dtype_is_an_argument():
    x = torch.randn(5)
    compiled, _ = both("torch.quantize_per_tensor(x, 0.1, 3, dtype)", x=x, dtype=0)
    assert [compiled(x, dtype).dtype for dtype in DTYPES] == list(DTYPES)


def test_what_is_beyond_the_grid_is_clamped():
    x = torch.tensor([float("nan"), float("inf"), -float("inf"), 1e30, -1e30] * 8)
    assert_operator(
        "torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)", x=x[x == x].clamp(-1e6, 1e6)
    )
    compiled, _ = both("torch.quantize_per_tensor(x, 0.1, 3, torch.quint8).int_repr()", x=x)
    assert compiled(x).tolist() == [255, 255, 0, 255, 0] * 8


@pytest.mark.parametrize("reduced", [False, True])
def test_choosing_a_grid(reduced):
    x = torch.randn(150)
    for values in (x, x.abs(), -x.abs(), x * 0, x * 1e-4, x.abs() * 1e-5, -x.abs() * 1e-5):
        assert_operator("torch._choose_qparams_per_tensor(x, r)", x=values, r=reduced)
        for dtype in DTYPES[:2]:
            assert_operator(
                f"torch.quantize_per_tensor_dynamic(x, {dtype}, r)", x=values, r=reduced
            )


@pytest.mark.parametrize(
    "source",
    [
        "x.view(6, -1), x.reshape(-1, 5), x.flatten(1), x.unsqueeze(0)",
        "x.permute(0, 2, 3, 1).contiguous(), x.transpose(1, 2), x[1], x[:, 1:, ::2], x.detach()",
        "x.chunk(2, 1), x.split(2, 3), x.unbind(0), x.flip(2), x[:1].expand(4, -1, -1, -1)",
        "x.size(), x.dim(), x.numel(), x.stride(), x.is_contiguous(), len(x), x.is_quantized",
        "x.index_select(1, torch.tensor([2, 0])), x[torch.tensor([1])], x.repeat(1, 2, 1, 1)",
        "torch.relu(x), F.relu6(x), F.hardtanh(x, -0.3, 2.), x.clamp(min=1.), ops.relu6(x)",
        "torch.relu_(x)",
        "F.hardtanh(x[:, 1], 0., 3., inplace=True), ops.relu6(x[0], True)",
        "x.max(), x.min(), x.max(1)[0], x.sort(2)[0], x.topk(2)[0]",
        "x > 1, x == x.flip(0), x.dequantize() <= x",
        "torch.equal(x, x), isinstance([x], List[Tensor])",
        "F.pad(x, [1, 2], value=1.), F.pad(x, [1, 1, 2, 0], 'reflect'), F.dropout(x, 0.5, False)",
        "F.interpolate(x, scale_factor=2.), x.masked_fill(x > 3, 1.)",
        "torch.cat([x, x.relu()], 1), torch.stack([x, x]), torch.dequantize([x, x])",
    ],
)
def test_moving_and_picking_elements(source):
    assert_operator(source, strides=False, x=quantized(2, 3, 4, 5))


@pytest.mark.parametrize(
    "source",
    [
        "torch.sigmoid(x), torch.tanh(x), F.hardsigmoid(x), F.gelu(x), F.leaky_relu(x, 0.2)",
        "F.leaky_relu(x, 0.2, True)",
        "ops.hardswish(x, 0.03, 5), ops.sigmoid(x, 0.01, 5)",
        "ops.leaky_relu(x, 0.1, False, 0.04, 9)",
        "ops.elu(x, 0.04, 30, 1.5), ops.celu(x, 0.04, 30, 0.7), ops.softmax(x, 1, 0.004, 0)",
        "ops.threshold(x, 0.52, 2.), ops.clamp(x, 0.3, 2.), ops.dropout(x, 0.04, 3, 0.5, False)",
        "x.mean([2, 3]), x.mean(1, True), F.interpolate(x, [7, 9], mode='bilinear')",
        "ops.layer_norm(x, [4], w, b, 1e-5, 0.02, 90), ops.group_norm(x, 2, w, b, 1e-5, 0.02, 90)",
        "ops.instance_norm(x, w, b, 1e-5, 0.02, 90), ops.matmul(x, x.transpose(2, 3), 0.9, 11)",
        "ops.batch_norm2d(x, w, b, b, w.abs(), 1e-3, 0.1, 60)",
        "ops.batch_norm1d_relu(x[0], w[:3], b[:3], b[:3], w[:3].abs(), 1e-3, 0.1, 60)",
        "ops.prelu(x, torch.quantize_per_tensor(w, 0.02, 128, torch.quint8), 0.04, 50)",
    ],
)
def test_activations_and_norms(source):
    for x in images(2, 4, 3, 4, zero_point=100):
        assert_operator(source, steps=1, strides=False, x=x, w=torch.randn(4), b=torch.randn(4))


@pytest.mark.parametrize("name", ["add", "add_relu", "mul", "mul_relu"])
def test_arithmetic(name):
    source = f"ops.{name}(a, b, 0.11, 40)"
    # PyTorch's sums depend on the width of its vectors, unless there are too few to fill one.
    for shape, steps in (((1, 3, 2, 5), 0), ((2, 5, 7, 9), name.startswith("add"))):
        for a in images(*shape):
            for b in images(*shape, scale=0.02, zero_point=130):
                assert_operator(source, steps, a=a, b=b)
    for dtype in DTYPES:
        a, b = quantized(3, 1, 5, dtype=dtype), quantized(4, 1, scale=0.01, dtype=dtype)
        assert_operator(source, 1, a=a, b=b)
    for number in (0.0, 0.4, -0.4, 3.0, -20.0):
        for dtype in DTYPES[:2]:
            assert_operator(f"ops.{name}(a, c)", a=quantized(5, 7, dtype=dtype), c=number)


def test_results_into_out():
    source = """
        out = torch._empty_affine_quantized([2, 5], scale=0.1, zero_point=7, dtype=13)
        ops.add_relu(a, b, out=out)
        return out, ops.mul_out(a, b, torch.empty_like(out))
    """
    assert_operator(source, AT_TIES, a=quantized(2, 5), b=quantized(2, 5, scale=0.01))


def test_views_with_a_scale_for_each_channel():
    source = "w[1], w[1:3], w[::2, 1:], w.unsqueeze(0), w[None].squeeze(0)"
    assert_operator(source, strides=False, w=weight(4, 3, 2, per_channel=True, symmetric=False))


def test_joining_tensors_of_different_scales():
    a, b = quantized(2, 3, 4, 5), quantized(2, 6, 4, 5, scale=0.021, zero_point=99)
    source = (
        "ops.cat([a, b], 1, 0.04, 50), ops.cat_relu([a, b], 1, None, None), torch.cat([b, a], 1)"
    )
    assert_operator(source, a=a, b=b)
    a, b = (x.contiguous(memory_format=torch.channels_last) for x in (a, b))
    assert_operator(source, steps=1, a=a, b=b)


@pytest.mark.parametrize("dtype", DTYPES)
def test_pooling(dtype):
    flat = """
        return (F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, [2, 3], 1, 0, 2, True),
            F.avg_pool2d(x, 2),
            F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x, 2, divisor_override=3),
            F.adaptive_avg_pool2d(x, [1, 1]), F.adaptive_avg_pool2d(x, [3, 4]))
    """
    for channels in (3, 70):
        for x in images(2, channels, 7, 8, dtype=dtype):
            assert_operator(flat, steps=AT_TIES or dtype == torch.qint32, x=x)
    source = "F.avg_pool3d(x, 2), F.adaptive_avg_pool3d(x, [2, 2, 3]), F.max_pool3d(x, 2)"
    for x in images(2, 3, 4, 5, 6, dtype=dtype):
        assert_operator(source, steps=1, strides=False, x=x)
    assert_operator("F.max_pool1d(x, 3, 2), F.max_pool2d(x, 2)", x=quantized(2, 4, 9, dtype=dtype))


WEIGHTS = pytest.mark.parametrize(
    "form",
    [{}, {"per_channel": True}, {"symmetric": False}, {"per_channel": True, "symmetric": False}],
    ids=str,
)


@WEIGHTS
def test_linear(form):
    packing = "p = ops.linear_prepack(w, b)\nreturn "
    static = packing + "ops.linear(x, p, 0.2, 90), ops.linear_relu(x, p, 0.2, 9)"
    dynamic = packing + "ops.linear_dynamic(x, p, True), ops.linear_relu_dynamic(x, p, True)"
    for rows, inputs, outputs in (((1,), 5, 3), ((2, 35), 70, 41), ((0,), 4, 4), ((7,), 256, 32)):
        w, b = weight(outputs, inputs, **form), torch.randn(outputs)
        assert_operator(static, x=quantized(*rows, inputs, top=127), w=w, b=b)
        assert_operator(dynamic, x=torch.randn(*rows, inputs), w=w, b=b)
    assert_operator("ops.linear_unpack(ops.linear_prepack(w, b))", w=w, b=b)


def test_sums_never_saturate():
    """PyTorch's x86 engine gives 128 for the first where the processor lacks VNNI."""
    source = "ops.linear(x, ops.linear_prepack(w), s, 0).int_repr()"
    make = torch._make_per_tensor_quantized_tensor
    for rows, inputs in ((1, 2), (9, 2), (9, 64)):
        x = make(torch.full((rows, inputs), 255, dtype=torch.uint8), 1.0, 0)
        w = make(torch.full((1, inputs), 127, dtype=torch.int8), 1.0, 0)
        compiled, _ = both(source, x=x, w=w, s=1.0)
        assert compiled(x, w, 128.0 * inputs).tolist() == [[253]] * rows


def test_float16_linear():
    source = "ops.linear_dynamic_fp16(x, ops.linear_prepack_fp16(w.clone(), b))"
    w = torch.randn(9, 20)
    w[0, 0] = 1e6
    assert_operator(source, steps=1, x=torch.randn(3, 2, 20), w=w, b=torch.randn(9))


@WEIGHTS
@pytest.mark.parametrize(
    ("image", "kernel", "options"),
    [
        ((2, 3, 11, 9), (8, 3, 5, 5), "[2, 2], [2, 2], [1, 1], 1"),
        ((1, 40, 9, 9), (20, 40, 1, 1), "[1, 1], [0, 0], [1, 1], 1"),
        ((1, 12, 8, 9), (6, 4, 3, 2), "[1, 2], [1, 0], [2, 1], 3"),
        ((2, 72, 7, 6), (72, 1, 3, 3), "[2, 2], [1, 1], [1, 1], 72"),
        ((1, 4, 5, 6), (8, 1, 3, 3), "[1, 1], [1, 1], [1, 1], 4"),
        ((1, 24, 5, 6), (24, 1, 3, 3), "[1, 1], [1, 1], [1, 1], 24"),
        ((2, 6, 20), (5, 6, 3), "[2], [1], [2], 1"),
        ((1, 64, 20), (64, 1, 7), "[1], [3], [1], 64"),
        ((1, 3, 4, 5, 6), (4, 3, 2, 3, 2), "[1, 2, 1], [1, 0, 1], [1, 1, 1], 1"),
    ],
    ids=str,
)
def test_convolution(image, kernel, options, form):
    name = f"ops.conv{len(image) - 2}d"
    source = f"""
        p = {name}_prepack(w, b, {options})
        return {name}(x, p, 0.1, 100), {name}_relu(x, p, 0.1, 10)
    """
    x, w, b = quantized(*image, top=127), weight(*kernel, **form), torch.randn(kernel[0])
    assert_operator(source, steps=kernel[1] == 1, x=x, w=w, b=b)


@pytest.mark.parametrize(
    ("image", "kernel", "options"),
    [
        ((2, 4, 5, 6), (4, 3, 3, 2), "[2, 1], [1, 0], [1, 0], [1, 2], 2"),
        ((1, 5, 7), (5, 6, 4), "[2], [1], [0], [1], 1"),
    ],
)
def test_transposed_and_dynamic_convolution(image, kernel, options):
    name = f"ops.conv_transpose{len(image) - 2}d"
    packing = f"p = {name}_prepack(w, None, {options})\nreturn "
    x, w = quantized(*image, top=127), weight(*kernel)
    assert_operator(f"{packing}{name}(x, p, 0.1, 100)", x=x, w=w)
    assert_operator(f"{packing}{name}_dynamic(x, p, True)", x=torch.randn(image), w=w)
    asked = (f"ops.conv_transpose2d_{option}(p)" for option in ("stride", "padding", "groups"))
    assert_operator(packing + ", ".join(asked), w=w)
    assert_operator(f"{packing}{name}_unpack(p)", strides=False, w=w)


@pytest.mark.parametrize("bits", ["byte", "4bit", "2bit"])
def test_fused_embedding_tables(bits):
    name, table = f"ops.embedding_bag_{bits}", torch.randn(9, 16)
    assert_operator(f"{name}_prepack(w)", w=table)
    source = f"""
        p = {name}_prepack(w)
        return ({name}_unpack(p), {name}_rowwise_offsets(p, i, o, per_sample_weights=f),
            {name}_rowwise_offsets(p, i, o, include_last_offset=True),
            {name}_rowwise_offsets(p, i.view(2, 3)))
    """
    indices, offsets = torch.tensor([8, 0, 3, 3, 1, 2]), torch.tensor([0, 2, 2, 6])
    assert_operator(source, steps=1, w=table, i=indices, o=offsets, f=torch.randn(6))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "torch.quantize_per_tensor(x.dequantize(), 0., 0, torch.quint8)",
            "scale must be positive",
        ),
        ("torch.quantize_per_tensor(x.dequantize(), 1., 256, torch.quint8)", "zero point 256"),
        ("torch.quantize_per_tensor(x.dequantize().double(), 1., 0, torch.quint8)", "only float32"),
        ("ops.linear(x.dequantize(), ops.linear_prepack(w), 1., 0)", "expected a quantised tensor"),
        ("ops.linear(x.t(), ops.linear_prepack(w), 1., 0)", "4 channels"),
        ("ops.linear_unpack(ops.linear_prepack(w, torch.zeros(2)))", "bias must be"),
        ("ops.linear_dynamic(x.dequantize() * 0 / 0, ops.linear_prepack(w))", "NaN"),
        (
            "ops.conv2d(x, ops.conv2d_prepack(w, None, [1, 1], [0, 0], [1, 1], 1), 1., 0)",
            "does not fit",
        ),
        ("ops.add(x, x.t(), 1., 0)", "size"),
        ("x + x", "aten::add is not supported on quantised tensors"),
        ("torch.exp(x * 2).sum()", "aten::mul is not supported on quantised tensors"),
        ("x.float()", "cannot be cast"),
        ("w.t()", "quantised per channel"),
        ("w.q_scale()", "quantised per channel"),
    ],
)
def test_errors(source, message):
    args = {"x": quantized(2, 4), "w": weight(3, 4, per_channel=True)}
    compiled, _ = both(source, **args)
    with pytest.raises(tvmlite.Error, match=message):
        compiled(*args.values())
