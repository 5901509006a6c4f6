"""matmul, linear and their kin against PyTorch."""

import itertools

import pytest
import torch
from comparison import SOMETIMES, assert_expression, compare, script_source
from torch import randn

import tvmlite

DTYPES = [
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.complex64,
    torch.complex128,
    torch.int64,
    torch.int16,
    torch.uint8,
]


def small(*shape, dtype=torch.float32):
    """Whole numbers, whose sums do not depend on the order or the precision of adding."""
    real = torch.randint(0, 3, shape).to(dtype)
    return real + 1j * real.flip(-1) if dtype.is_complex and shape else real


def layouts(*shape):
    yield randn(shape)
    yield randn(shape[::-1]).permute(*reversed(range(len(shape))))
    yield randn(*shape, 2)[..., 0]
    yield randn(shape[-1]).expand(shape)
    yield randn(*shape[:-1], 1).expand(shape)


def test_matmul_ranks_and_broadcasting():
    left = [(), (9,), (8,), (5, 9), (1, 9), (0, 9), (3, 5, 9), (2, 1, 5, 9), (0, 5, 9), (5, 0)]
    right = [(), (9,), (9, 7), (9, 1), (9, 0), (3, 9, 7), (1, 9, 1), (4, 9, 7), (0, 7), (0,)]
    pairs = itertools.product(left, right)
    assert (
        sum(assert_expression("a @ b", a=randn(a), b=randn(b), raises=SOMETIMES) for a, b in pairs)
        > 30
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "shapes",
    [
        ((13, 20), (20, 19)),
        ((2, 3, 20), (20, 19)),
        ((4, 9, 20), (4, 20, 1)),
        ((150,), (150,)),
        ((50, 3), (3,)),
    ],
)
def test_any_strides(shapes, dtype):
    def cast(x):
        storage = torch.empty(0).set_(x.untyped_storage()).to(dtype)
        return storage.as_strided(x.shape, x.stride())

    for a, b in itertools.product(layouts(*shapes[0]), layouts(*shapes[1])):
        assert_expression("a @ b", a=cast(a), b=cast(b))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_few_rows_times_a_large_matrix(dtype):
    for m, k, n in (1, 139, 301), (1, 19, 4203), (3, 203, 91), (1, 20011, 1), (1, 9001, 2):
        a, b = small(m, k, dtype=dtype), small(k, n, dtype=dtype)
        a[:, 50:-10] *= torch.rand(a[:, 50:-10].shape) < 10 / k  # keeps the sums exact
        for factor in b, b.t().contiguous().t():
            source = (
                "a @ b, b.t() @ a[0], torch.addmm(b[0], a, b, alpha=2), torch.addmm(b[0], a, b)"
            )
            assert_expression(source, a=a, b=factor)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_batches_of_tiny_matrices(dtype):
    for n in range(1, 6):
        a, b = small(2, 9, 3, n, dtype=dtype), small(9, n, n, dtype=dtype)
        assert_expression("a @ b, a @ b.mT", a=a, b=b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_negative_strides(dtype):
    body = "a @ b.mT, a[0, 0] @ b.mT, a.mT @ b, F.scaled_dot_product_attention(a, b, b)"
    scripted = script_source(f"def program(a, b):\n    return {body}\n")
    compiled = tvmlite.compile(scripted)
    a, b = randn(2, 3, 21, 19, dtype=dtype)
    for dim in range(3):
        backwards = (slice(None),) * dim + (slice(None, None, -1),)
        got = compiled(a.numpy()[backwards], b.numpy()[backwards])
        compare(got, scripted(a.flip(dim), b.flip(dim)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    def make(*shape):
        return small(*shape, dtype=dtype)

    a, b, v = make(2, 6, 9), make(2, 9, 10), make(9)
    for source in [
        "torch.bmm(a, b), a[0].mm(b[0]), a[1].mv(v), v.dot(v), torch.vdot(v, b[0, :, 1])",
        "torch.addmm(b[0, 0], a[0], b[1], beta=2, alpha=3), torch.addmv(v[:6], a[0], v)",
        "torch.baddbmm(a[:, :, :1], a, b, beta=2), torch.addbmm(v[0], a, b, alpha=2)",
        "torch.addr(a[0], v[:6], v, beta=2, alpha=3), torch.outer(v, v), torch.inner(a, a[0])",
        "F.linear(a, a[0], v[:6]), F.bilinear(a[0], a[1, :, :6], b.mT[:, :9, :6], v[:2])",
    ]:
        assert_expression(source, a=a, b=b, v=v)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
def test_products_large_enough_for_threads(dtype):
    for a, b in [((70, 90), (90, 130)), ((300, 40), (40, 33)), ((9, 30, 40), (9, 40, 31))]:
        a, b = small(*a, dtype=dtype), small(*b, dtype=dtype)
        assert_expression(
            "a @ b, F.linear(a, a.flatten(0, -2), a.sum(-1).flatten().to(a.dtype))", a=a, b=b
        )


def test_product_large_enough_for_openblas():
    a, b = small(520, 512), small(513, 512).T
    assert_expression("torch.addmm(b[0], a, b, alpha=2)", a=a, b=b)


def test_a_vector_times_a_small_matrix():
    for k, n in [(8, 1), (20, 3), (24, 24), (9, 37), (130, 17)]:
        v, w, bias = torch.randn(k), torch.randn(n, k), torch.randn(n)
        for m in (w, w.t().contiguous().t()):
            assert_expression("m @ v, v @ m.t(), torch.addmv(c, m, v, alpha=2)", m=m, v=v, c=bias)
        for batch in (torch.randn(3, n, k), torch.randn(n, 3, k).transpose(0, 1)):
            assert_expression("a @ v", a=batch, v=torch.randn(2 * k)[::2])


def test_long_dot_product_is_accurate():
    x = torch.rand(1 << 21)
    assert_expression("x.dot(x)", x=x)


def test_addends():
    a, b = randn(6, 9), randn(9, 7)
    source = "torch.addmm(c, a, b, beta=beta, alpha=alpha)"
    for c in [randn(()), randn(7), randn(6, 1), randn(7, 6).T, randn(5), randn(1, 6, 7)]:
        for beta, alpha in [(1.0, 1.0), (0.5, 1.0), (0.0, -2.0)]:
            assert_expression(source, a=a, b=b, c=c, beta=beta, alpha=alpha, raises=SOMETIMES)
    nan = torch.full((6, 7), torch.nan)
    assert_expression(source, a=a, b=b, c=nan, beta=0.0, alpha=1.0)
    assert_expression(source, a=a[:, :0], b=b[:0], c=randn(7), beta=2.0, alpha=1.0)
    assert_expression("c.addmm_(a, b)", a=a, b=b, c=randn(6, 7))
    assert_expression("torch.mm(a, b, out=c)", a=a, b=b, c=randn(7, 6).T)


def test_linear():
    inputs = [randn(9), randn(4, 9), randn(2, 4, 9), randn(4, 2, 9).transpose(0, 1), randn(0, 9)]
    for x in inputs:
        for bias in [None, randn(7), randn(1), randn(()), randn(6), randn(7).double()]:
            assert_expression(
                "F.linear(x, w, bias)", x=x, w=randn(7, 9), bias=bias, raises=SOMETIMES
            )
        assert_expression("F.linear(x, w)", x=x, w=randn(9))


def test_errors():
    a = randn(4, 4)
    for source in [
        "a.mm(a.double())",
        "a.mm(a[0])",
        "a.mv(a)",
        "a.dot(a)",
        "torch.bmm(a[None], a.expand(2, 4, 4))",
        "torch.addmm(a.double(), a, a)",
        "torch.addbmm(a, a[None], a.expand(2, 4, 4))",
        "torch.outer(a, a[0])",
        "torch.inner(a, a[:, :3])",
        "torch.addr(a.long(), a[0].long(), a[0].long(), alpha=0.5)",
        "(a > 0) @ (a > 0)",
        "F.linear(a, a[None])",
        "F.bilinear(a, a[:3], a.expand(2, 4, 4))",
    ]:
        assert_expression(source, a=a, raises=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_batches_of_tiny_products(dtype, thread_count):
    source = "a @ b, a @ b.mT.contiguous().mT, a[:, :1] @ b, a[::2, 1::2] @ b[0, ::2]"
    for m, n, k in [(4, 4, 4), (3, 3, 3), (2, 2, 5), (3, 1, 3), (1, 1, 4), (2, 9, 2), (2, 3, 0)]:
        a, b = torch.randn(3, 250, m, k, dtype=dtype), torch.randn(3, 250, k, n, dtype=dtype)
        assert assert_expression(source, a=a, b=b)
