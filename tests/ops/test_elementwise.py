"""Elementwise operators: every dtype, promotion, special values, strides and destinations."""

import itertools
import math
import random

import pytest
import torch
from comparison import (
    FROM_2_14,
    SOMETIMES,
    assert_expression,
    compiled_expression,
    run_in_torch,
    script_source,
    tensors_in,
)

import tvmlite

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
REALS = [torch.bool, *INTEGERS, *FLOATS]
DTYPES = [*REALS, torch.complex64, torch.complex128]
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5]


def calls(names, arguments, prefix="torch."):
    return [f"{prefix}{name}({arguments})" for name in names.split()]


UNARY = [
    *calls(
        """abs neg positive sign sgn signbit sqrt rsqrt reciprocal square exp exp2 expm1 log log2
        log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sigmoid logit erf
        erfc erfinv lgamma digamma i0 sinc ceil floor round trunc frac deg2rad rad2deg isnan isinf
        isfinite isposinf isneginf isreal logical_not bitwise_not angle conj_physical frexp
        nan_to_num relu selu celu""",
        "x",
    ),
    *calls(
        """relu6 hardtanh leaky_relu elu gelu silu mish hardswish hardsigmoid softplus softshrink
        hardshrink logsigmoid rrelu""",
        "x",
        "F.",
    ),
    *calls(
        """entr erfcx i0e i1 i1e ndtr ndtri log_ndtr modified_bessel_i0 modified_bessel_i1
        modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0 scaled_modified_bessel_k1
        spherical_bessel_j0""",
        "x",
        "torch.special.",
    ),
    *(f"x ** {exponent}" for exponent in (0, 1, 2, 3, 5, 0.5, -0.5, -1, -2, 1.7)),
    "F.gelu(x, approximate='tanh')",
    "F.softplus(x, 2.0, 1.5)",
    "F.threshold(x, 1.5, 7.0)",
    "F.hardtanh(x, 1.5, 3.5)",
    "torch.celu(x, 0.3)",
    "torch.logit(x, 0.125)",
    "torch.nan_to_num(x, 1.0, 2.0)",
    "torch.polygamma(3, x)",
    "x.clamp(1, 3)",
    "x.clamp(min=0.5)",
    "x.clamp(max=2)",
]
BINARY = [
    *calls(
        """add sub rsub mul div floor_divide remainder fmod pow float_power atan2 hypot copysign
        nextafter logaddexp logaddexp2 maximum minimum fmax fmin gcd lcm heaviside xlogy igamma
        igammac eq ne lt le gt ge isclose logical_and logical_or logical_xor bitwise_and bitwise_or
        bitwise_xor bitwise_left_shift bitwise_right_shift clamp_min""",
        "x, y",
    ),
    *calls(
        """xlog1py zeta chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v
        chebyshev_polynomial_w shifted_chebyshev_polynomial_u hermite_polynomial_h
        hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p""",
        "x, y",
        "torch.special.",
    ),
    "torch.add(x, y, alpha=3)",
    "torch.sub(x, y, alpha=0.5)",
    "torch.div(x, y, rounding_mode='trunc')",
    "torch.div(x, y, rounding_mode='floor')",
    "torch.div(x, y, rounding_mode=None)",
    "torch.addcmul(x, y, x, value=2)",
    "torch.addcdiv(x, x, y, value=0.5)",
    "torch.lerp(x, y, 0.75)",
    "torch.lerp(x, y, x)",
    "torch.clamp(x, y, y * y)",
    "torch.where(x == x.flip(0), x, y)",
]


def sample(dtype, shape=(37,), seed=0):
    """Quarters, which every float type holds exactly; integers are never zero."""
    generator = torch.Generator().manual_seed(seed)
    whole = torch.randint(1, 10, (2, *shape), generator=generator)
    signed = whole * (torch.randint(0, 3, whole.shape, generator=generator).sign() * 2 - 1)
    if dtype.is_complex:
        return torch.complex(signed[0] / 4, signed[1] / 4).to(dtype)
    if dtype.is_floating_point:
        return (signed[0] / 4).to(dtype)
    return (
        whole[0] > 4 if dtype == torch.bool else (signed if dtype.is_signed else whole)[0].to(dtype)
    )


def takes_only_integers(source):
    return any(word in source for word in ("bitwise", "gcd", "lcm"))


def check_all(source, cases):
    ran = [assert_expression(source, **case, raises=SOMETIMES) for case in cases]
    assert any(ran)


@pytest.mark.parametrize("source", UNARY)
def test_unary(source):
    check_all(source, ({"x": sample(dtype)} for dtype in DTYPES))


@pytest.mark.parametrize("source", UNARY)
def test_unary_on_special_values(source):
    # What oneDNN makes of an infinity depends on the processor, so PyTorch's own kernels decide.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        for dtype in (torch.float32, torch.float64):
            assert_expression(
                source,
                x=torch.tensor(SPECIAL_VALUES, dtype=dtype),
                raises=takes_only_integers(source),
            )


@pytest.mark.parametrize("source", BINARY)
def test_binary(source):
    check_all(source, ({"x": sample(dtype), "y": sample(dtype, seed=1)} for dtype in DTYPES))


@pytest.mark.parametrize("source", [source for source in BINARY if "polynomial" not in source])
def test_binary_on_special_values(source):
    x, y = torch.cartesian_prod(*[torch.tensor(SPECIAL_VALUES)] * 2).t().contiguous()
    assert_expression(source, x=x, y=y, raises=takes_only_integers(source))


@pytest.mark.parametrize(
    "source",
    [
        *calls("erfinv digamma lgamma i0 sin cos log1p expm1 log2 log10", "x"),
        *calls(
            "erfcx i1e ndtri log_ndtr scaled_modified_bessel_k0 modified_bessel_k1",
            "x",
            "torch.special.",
        ),
        "torch.polygamma(2, x.abs())",
        "torch.mvlgamma(x.abs() + 2, 3)",
        "torch.igamma(x.abs() * 50, x.abs() * 47)",
        "torch.special.zeta(x.abs() + 1, x.abs().flip(0))",
        "torch.special.chebyshev_polynomial_w(x.sin(), 30)",
        "torch.round(x, decimals=2)",
        "torch.round(x, decimals=-1)",
        "torch.ldexp(x, x.long())",
        "torch.complex(x, -x)",
        "torch.polar(x, -x)",
    ],
)
def test_over_many_magnitudes(source):
    magnitudes = torch.logspace(-6, 1.5, 300, dtype=torch.float64)
    x = torch.cat([magnitudes, -magnitudes])
    check_all(source, [{"x": x}, {"x": x.float()}])


@pytest.mark.parametrize("name", ["bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "airy_ai"])
def test_functions_that_pytorch_has_to_float32_precision(name):
    assert_expression(f"torch.special.{name}(x)", x=torch.linspace(-12, 12, 99))
    scripted = script_source(f"def program(x):\n    return torch.special.{name}(x)\n")
    with pytest.raises(tvmlite.UnsupportedError, match="use float32"):
        tvmlite.compile(scripted)(torch.ones(2, dtype=torch.float64))


# With a complex 0-d tensor these give a complex dtype of their own, which tvmlite lacks.
HALVES_WITH_A_COMPLEX_DTYPE = (torch.float16, torch.bfloat16) if FROM_2_14 else (torch.float16,)


@pytest.mark.parametrize(
    "source", ["x + y", "x * y", "x / y", "x < y", "torch.where(x != x, x, y)"]
)
def test_promotion_of_tensors(source):
    dtypes = [dtype for dtype in DTYPES if dtype not in (torch.int16, torch.complex128)]
    for first, second in itertools.product(dtypes, dtypes):
        assert_expression(
            source, x=sample(first, (5,)), y=sample(second, (5,), seed=1), raises=SOMETIMES
        )
        if second != torch.complex64 or first not in HALVES_WITH_A_COMPLEX_DTYPE:
            assert_expression(
                source, x=sample(first, (5,)), y=sample(second, (), seed=1), raises=SOMETIMES
            )


@pytest.mark.parametrize(
    "source",
    [
        *calls("add sub rsub mul div remainder floor_divide eq gt clamp_min pow", "x, n"),
        "torch.add(x, x, alpha=n)",
        "torch.where(x > 1, x, n)",
        "x.masked_fill(x > 1, n)",
        "x.masked_fill(x > 1, torch.tensor(n))",
    ],
)
def test_numbers_promote_and_must_fit(source):
    dtypes = [torch.bool, torch.uint8, torch.int64, torch.float16, torch.float32]
    numbers = [2, -1, 300, 0.5, 1e5]
    check_all(source, ({"x": sample(dtype, (5,)), "n": n} for dtype in dtypes for n in numbers))


def test_a_number_may_change_under_a_plan():
    source = """
        for i in range(n):
            x = torch.add(x * (i + 0.5), x, alpha=i).clamp(max=100 * i)
        return x
    """
    assert_expression(source, x=sample(torch.float32), n=4)


@pytest.mark.parametrize("source", ["x // y", "x % y", "torch.fmod(x, y)"])
def test_integer_division_by_zero_raises(source):
    assert_expression(source, x=torch.tensor([4, 5]), y=torch.tensor([2, 0]), raises=True)


def scrambled(chance, shape, dtype):
    """Of any dim order, perhaps with gaps, or expanded along a dim."""
    order = chance.sample(range(len(shape)), len(shape))
    steps = [chance.choice([1, 1, 1, 2]) for _ in shape]
    whole = sample(dtype, [shape[d] * steps[d] for d in order], chance.randrange(99))
    tensor = whole.permute([order.index(d) for d in range(len(shape))])
    tensor = tensor[tuple(slice(None, None, step) for step in steps)]
    if shape and shape[0] and chance.random() < 0.1:
        tensor = tensor[:1].expand(shape)
    return tensor


def random_operands(chance):
    shape = [chance.choice([1, 2, 3, 9, 17]) for _ in range(chance.randrange(4))]
    shape.insert(chance.randrange(len(shape) + 1), chance.choice([0, 1, 2, 5, 40, 130]))
    other = [size if chance.random() < 0.7 else 1 for size in shape[chance.randrange(2) :]]
    dtype = chance.choice([torch.float32, torch.float32, torch.float64, torch.int32])
    return scrambled(chance, shape, torch.float32), scrambled(chance, other, dtype)


@pytest.mark.parametrize(
    "source",
    [
        *("x + y", "y * x", "x > y", "torch.rsub(x, y)", "x - 2", "2 ** x", "x.pow(y.abs())"),
        *calls("sigmoid abs isnan isinf isfinite nan_to_num deg2rad logical_not signbit", "x"),
        *calls("relu6 logsigmoid rrelu gelu softplus hardshrink hardswish", "x", "F."),
        "torch.where(y > 0, x, y)",
        "torch.where(y > 0, 1.0, x)",
        "x.masked_fill(y > 0, 2.0)",
        "torch.clamp(x, max=y)",
        "torch.isclose(x, y.float())",
        "torch.mvlgamma(x.abs() + 1, 2)",
        "x.add_(y)",
        "x.clone().masked_fill_(y > 0, 2.0)",
    ],
)
def test_strides_and_broadcasts(source):
    chance = random.Random(source)
    cases = [dict(zip("xy", random_operands(chance))) for _ in range(20)]
    with_strides = f"z = {source}\nreturn z, z.stride() if z.numel() > 0 else [0]"
    check_all(with_strides, cases)


def spread_out(chance, shape):
    """Of any dtype, and expanded along any dims."""
    dtype = chance.choice([torch.float32, torch.float64, torch.int64, torch.bool])
    own = [size if chance.random() < 0.7 else 1 for size in shape]
    return scrambled(chance, own, dtype).expand(shape)


@pytest.mark.parametrize("source", UNARY + BINARY)
def test_strides_of_operands_that_are_converted(source):
    chance = random.Random(source)
    ours, theirs = compiled_expression(source, "x: Tensor, y: Tensor")
    compared = 0
    for _ in range(60):
        shape = [chance.choice([1, 2, 3, 3]) for _ in range(chance.randint(2, 4))]
        args = spread_out(chance, shape), spread_out(chance, shape)
        want = run_in_torch(theirs, *args)
        if isinstance(want, Exception):
            continue
        for a, b in zip(tensors_in(ours(*args)), tensors_in(want), strict=True):
            assert a.stride() == b.stride(), [(t.dtype, t.shape, t.stride()) for t in args]
        compared += 1
    assert compared


@pytest.mark.parametrize(
    ("shape", "other"),
    [((300_001,), ()), ((70_000, 2), (2,)), ((301, 301), (301, 1)), ((9_000, 3, 3), (9_000, 1, 3))],
)
def test_sizes_that_need_threads(shape, other):
    x, y = sample(torch.float32, shape), sample(torch.int64, other)
    assert_expression(
        "x * y, x + x.flip(0).transpose(0, -1).contiguous().transpose(0, -1)", x=x, y=y
    )


@pytest.mark.parametrize(
    "source",
    [
        "x.mul_(y)",
        "x.sub_(x)",
        "x.lt_(y)",
        "x.abs_().polygamma_(2)",
        "torch.add(y, y, out=x)",
        "torch.logical_not(y, out=x)",
        "y.bitwise_and_(6)",
    ],
)
def test_destinations(source):
    assert_expression(source, x=sample(torch.float32), y=sample(torch.int64))


@pytest.mark.parametrize(
    "source",
    [
        "y.mul_(x)",
        "x[1:].add_(x[:-1])",
        "y.sqrt_()",
        "torch.add(x, x, out=y)",
        "x[:1].add_(y)",
        "torch.neg(y, out=x)",
        "torch.where(x > 0, y, y, out=x)",
    ],
)
def test_unfit_destinations(source):
    assert_expression(source, x=sample(torch.float32), y=sample(torch.int64), raises=True)


@pytest.mark.parametrize("shape", [(), (4,), (2, 4), (2, 4, 6), (2, 3, 6)])
def test_prelu_and_glu(shape):
    x = sample(torch.float32, shape)
    check_all("F.prelu(x, w)", ({"x": x, "w": sample(torch.float32, w)} for w in [(), (1,), (4,)]))
    for dim in (1, -1):
        assert_expression("F.glu(x, dim)", x=x, dim=dim, raises=SOMETIMES)


@pytest.mark.parametrize("inner", [(4, 8), (3, 5), (8, 11), (2, 1, 3)])
def test_broadcasts_over_two_short_dims(inner):
    x = torch.randn(70, *inner)
    rows, columns = x[..., :1].double(), x[:, :1].clone()
    assert_expression(
        "x * rows + columns, (rows > columns) & (x > 0)", x=x, rows=rows, columns=columns
    )
    assert_expression("x[:, :, 1:].mul_(y[:, :, :1]).add_(1)", x=x, y=x.clone())


def assert_identical(source, **inputs):
    """To the bit, but for which NaN it is."""
    got = tensors_in(compiled_expression(source, ", ".join(inputs))[0](*inputs.values()))
    wanted = tensors_in(eval(source, {"torch": torch, "F": torch.nn.functional}, inputs))
    for ours, theirs in zip(got, wanted, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(ours.signbit() | ours.isnan(), theirs.signbit() | theirs.isnan())


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
@pytest.mark.parametrize("operator", ["+", "-", "*", "/", "<", ">=", "==", "!=", "&", "<<", ">>"])
def test_one_element_for_a_whole_row(operator, dtype):
    if operator in ("&", "<<", ">>") and dtype.is_floating_point:
        return
    x, y = sample(dtype, (3, 203)), sample(dtype, (3, 1), seed=1)
    wide = "y.expand(3, 203)"
    for a, b in [("x", "y"), ("y", "x"), ("x", "3"), (wide, "y"), (wide, wide), ("x[:, ::2]", "y")]:
        assert_expression(f"{a} {operator} {b}", x=x, y=y)
    assert_expression(f"torch.maximum(x {operator} y, y) * y", x=x, y=y)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_short_integers_over_their_range(dtype):
    x = (torch.arange(1027) * 257 + torch.arange(1027) // 256).to(dtype)
    y = (torch.arange(1027) % 41 - 3).to(dtype)
    for source in [
        *calls("neg abs sign relu square signbit isfinite", "x"),
        *(f"x {shift} {by}" for shift in ("<<", ">>") for by in ("y", 0, 1, 7, 8, 15, 16, 33)),
        "x ** 3",
        "torch.sub(x, y, alpha=77)",
        "torch.addcmul(x, x, y, value=5)",
        *(f"x.to({other})" for other in REALS),
    ]:
        assert_identical(source, x=x, y=y)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_half(dtype):
    x = torch.arange(65536 + 13).to(torch.int16).view(dtype)
    y = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))]
    for source in [
        *calls("neg abs floor ceil trunc round square frexp", "x"),
        *calls("add sub mul div nextafter", "x, y"),
        "x * 0.3",
        "x + 2",
        "F.leaky_relu(x, 0.25)",
        "torch.where(x > y, x, y)",
        "torch.copysign(x, y.nan_to_num())",
        "(x.float() * 1.003).to(x.dtype)",
    ]:
        assert_identical(source, x=x, y=y)
    for source in ("x.relu()", "x.clamp(-1, 2.3)", "torch.maximum(x, y)", "x.clone().mul_(y)"):
        assert_expression(source, x=x, y=y)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_parts_and_neighbours_of_extreme_floats(dtype):
    info = torch.finfo(dtype)
    sizes = [info.max, info.tiny, info.tiny * info.eps, info.tiny / 3]
    values = torch.tensor([*SPECIAL_VALUES, *sizes, *(-size for size in sizes)], dtype=dtype)
    x, y = torch.cartesian_prod(values, values).t().contiguous()
    assert_identical("torch.nextafter(x, y), torch.frexp(x)", x=x, y=y)


@pytest.mark.parametrize(
    "name",
    """i0 i1 i0e i1e modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0
    scaled_modified_bessel_k1 bessel_j0 bessel_j1 bessel_y0 bessel_y1 airy_ai""".split(),
)
def test_bessel_functions_on_both_sides_of_each_method(name):
    source, x = f"torch.special.{name}(x)", torch.linspace(-45, 45, 1003, dtype=torch.float64)
    assert_expression(source, x=x.float())
    assert_expression(source, x=torch.tensor(SPECIAL_VALUES))
    if not name.startswith(("bessel", "airy")):
        got = compiled_expression(source, "x")[0](x)
        wanted = getattr(torch.special, name)(x)
        torch.testing.assert_close(got, wanted, rtol=1e-14, atol=0, equal_nan=True)


@pytest.mark.parametrize("source", [source for source in BINARY if "polynomial" in source])
def test_polynomials_of_mixed_degrees(source):
    points = torch.tensor([-1.5, -1, -0.3, 0, 0.7, 1, 1.25], dtype=torch.float64)
    degrees = torch.tensor([-2, -0.5, 0, 1, 1.9, 2, 7, 32, 33, 40.5, 600], dtype=torch.float64)
    x, y = torch.cartesian_prod(points, degrees[:-1]).t().contiguous()
    assert_expression(source, x=x, y=y)
    assert_expression(source, x=points[1:-1], y=degrees[-1])


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_numbers_of_any_size(dtype):
    parts = torch.tensor([0.0, -0.0, 1e-25, -1e-3, 1, -4, 1e25], dtype=torch.float64)
    x = torch.view_as_complex(torch.cartesian_prod(parts, parts)).to(dtype)
    for source in ("x.sqrt()", "x ** 0.5", "x.sgn()", "x == x.flip(0)", "x != x.conj_physical()"):
        assert_expression(source, x=x)
    for source in ("x.reciprocal()", "x.rsqrt()"):
        assert_expression(source, x=x[x != 0])
    x = torch.complex(*torch.cartesian_prod(*[torch.tensor(SPECIAL_VALUES)] * 2).t()).to(dtype)
    assert_expression("x.isnan(), x.isinf(), x.isfinite(), x.isreal(), x == x, x.sqrt()", x=x)


@pytest.mark.parametrize("length", [1024, 1501])
def test_windows_of_several_pieces(length):
    for name in ("bartlett", "blackman", "hamming", "hann", "kaiser"):
        source = f"torch.{name}_window(n), torch.{name}_window(n, False, dtype=torch.float64)"
        assert_expression(source, n=length)


def test_odd_bessel_functions_of_negative_zero():
    for name in ("i1", "i1e", "modified_bessel_i1"):
        assert_identical(f"torch.special.{name}(x)", x=torch.tensor([0.0, -0.0]))


def test_incomplete_gamma_of_a_tiny_shape():
    shapes = torch.tensor([1e-320, 1e-305, 1e-20], dtype=torch.float64)
    a, x = torch.cartesian_prod(shapes, torch.tensor([2, 11.5, 30]).double()).t()
    assert_expression("torch.igamma(a, x), torch.igammac(a, x)", a=a, x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_strides_of_sizes_and_angles(dtype):
    assert_expression("x.abs(), x.angle()", x=sample(dtype, (3, 5)).t())


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("source", ["x / y", "y.reciprocal()", "y ** -1", "y ** -2", "y.rsqrt()"])
def test_complex_division_by_either_zero(source, dtype):
    zeros = torch.tensor([0.0, -0.0])
    y = torch.view_as_complex(torch.cartesian_prod(zeros, zeros)).to(dtype).repeat(5)
    assert_expression(f"torch.view_as_real({source})", x=sample(dtype, (20,)), y=y)
