"""einsum, distances, and the factorisations."""

import itertools
import textwrap

import pytest
import torch
from comparison import assert_expression
from samples import layouts, sample

DTYPES = (torch.float32, torch.float64, torch.complex128)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 5)]),
        ("ij,jk->ki", [(3, 4), (4, 5)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 1, 6, 5)]),
        ("bqhd, bkhd -> bhqk", [(2, 4, 3, 5), (2, 6, 3, 5)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("ii", [(3, 3)]),
        ("i,J", [(3,), (4,)]),
        ("...a,...ab->b", [(2, 1, 3), (4, 3, 5)]),
        ("ab,cd,bd->ca", [(2, 3), (4, 5), (3, 5)]),
        ("ab,bc->a", [(2, 0), (0, 3)]),
        (",i->", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    for first in layouts(*shapes[0]):
        operands = [first, *(sample(*shape) for shape in shapes[1:])]
        assert_expression("torch.einsum(e, xs)", e=equation, xs=operands)


@pytest.mark.parametrize(
    "equation", ["ij", "ij,ij", "i,jk", "ij,jk->ii", "ij,jk->z", "i.,jk", "ij,jk,"]
)
def test_bad_equation(equation):
    assert_expression(
        "torch.einsum(e, xs)", e=equation, xs=[sample(2, 3), sample(3, 4)], raises=True
    )


@pytest.mark.parametrize(
    "source",
    [
        "torch.ops.aten.tensordot(x, y, [0, 2], [0, -1])",
        "torch.kron(x.contiguous(), y[0])",
        "torch.linalg.cross(x, y[:, :1]), torch.linalg.vecdot(x, y[:, :1])",
        "torch.linalg.multi_dot([x[0, 0], y[0].t(), y[1], x[1].t()]), x[0].trace()",
        "torch.ops.aten.cdist(x, y), torch.ops.aten.cdist(x, y[0], 1.0)",
        "torch.ops.aten.cdist(x, y, 2.0, 1)",
        "torch.pdist(x[0], 3.0), torch.pairwise_distance(x, y[:, :1])",
        "torch.cosine_similarity(x, y[:, :1], -1)",
        "torch.cov(x[0]), torch.corrcoef(x[0])",
        "torch.linalg.norm(x), torch.linalg.norm(x, 1, [2, 0]), torch.linalg.matrix_norm(x, 'nuc')",
        "torch.linalg.svdvals(x), torch.linalg.pinv(x), torch.linalg.matrix_rank(x)",
        "torch.linalg.lstsq(x, x[..., :2] + 1, driver='gelsd')[0]",
        "torch.linalg.qr(x), torch.linalg.lu(x)",
    ],
)
def test_rectangular(source):
    for x in layouts(2, 5, 3, dtype=torch.float64):
        assert_expression(source, x=x, y=sample(2, 4, 3, dtype=torch.float64))


@pytest.mark.parametrize(
    "source",
    [
        "torch.linalg.inv(a), torch.linalg.det(a), torch.linalg.slogdet(a), torch.logdet(a)",
        "torch.linalg.solve(a, b), torch.linalg.solve(a, b.transpose(-1, -2), left=False)",
        "torch.linalg.lu_factor(a)",
        "torch.linalg.cholesky(a), torch.linalg.cholesky_ex(a, upper=True)",
        "torch.cholesky_solve(b, a.tril()), torch.cholesky_inverse(torch.linalg.cholesky(a))",
        "torch.linalg.solve_triangular(a, b, upper=True)",
        "torch.linalg.solve_triangular(a, b.transpose(-1, -2), upper=False, left=False)",
        "torch.linalg.matrix_power(a, 5), torch.linalg.matrix_power(a, -1), torch.matrix_exp(a)",
        "torch.linalg.qr(b, 'complete')",
    ],
)
def test_square(source):
    for dtype in DTYPES:
        for *batch, size in [(4,), (2, 3, 3), (0, 2), (3, 0)]:
            root = sample(*batch, size, size, dtype=dtype) / 3
            a = root @ root.mH + torch.eye(size)
            assert_expression(source, a=a, b=sample(size, 2, dtype=dtype))


def test_indefinite_symmetric_system():
    a = sample(2, 5, 5, dtype=torch.float64).tril(-1)
    source = "ld, pivots = torch.linalg.ldl_factor(a)\nreturn torch.linalg.ldl_solve(ld, pivots, a)"
    assert_expression(source, a=a + a.mT)


def test_spectra_rebuild_the_matrix():
    source = """
    u, s, vh = torch.linalg.svd(a, False)
    w, q = torch.linalg.eigh(a[:, :4], "U")
    return s, u * s @ vh, w, q * w @ q.t()
    """
    assert_expression(source, a=sample(4, 6, dtype=torch.float64))


@pytest.mark.parametrize(
    "source",
    [
        "torch.linalg.inv(a * 0)",
        "torch.linalg.inv(a[:2])",
        "torch.linalg.inv(a.long())",
        "torch.linalg.solve(a, a[:2])",
        "torch.linalg.cholesky(-a)",
        "torch.linalg.cholesky(a / 0 * 0)",
        "torch.linalg.svdvals(a / 0)",
        "torch.linalg.lu_solve(a, torch.tensor([1, 2, 9]).int(), a)",
    ],
)
def test_bad_matrices(source):
    assert_expression(source, a=torch.eye(3), raises=True)


@pytest.mark.parametrize(
    "source",
    [
        "u, s, vh = torch.linalg.svd(x, False)\nreturn s, u * s[..., None, :] @ vh",
        "u, s, v = torch.svd(x)\nreturn s, u * s[..., None, :] @ v.mH, v.abs()",
        "w, q = torch.linalg.eigh(x @ x.mH, 'U')\nreturn w, q * w[..., None, :] @ q.mH",
        "torch.linalg.pinv(x), torch.linalg.pinv(x @ x.mH, hermitian=True, rtol=1e-9)",
        "torch.linalg.matrix_rank(x), torch.linalg.matrix_norm(x, 2), torch.linalg.svdvals(x)",
        "torch.linalg.lstsq(x, x[..., :2].sin(), driver='gelsd')",
        "torch.linalg.eigvalsh(x @ x.mH), torch.ops.aten._linalg_svd(x, False, False)",
        "torch.ops.aten._linalg_eigh(x @ x.mH, 'L', False)",
    ],
)
def test_complex_spectra(source):
    for shape in (5, 3), (2, 3, 40), (1, 1), (0, 3, 2):
        assert_expression(source, x=sample(*shape, dtype=torch.complex128))


@pytest.mark.parametrize("order", [0.0, 1.0, 2.0, 3.0, float("inf")])
def test_distances_between_points_with_no_coordinates(order):
    source = "torch.pdist(x, order), torch.ops.aten.cdist(x, y, order)"
    assert_expression(source, x=torch.zeros(3, 0), y=torch.zeros(2, 4, 0), order=order)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_singular_values_of_tiny_matrices(dtype):
    extreme = torch.finfo(dtype).max ** 0.9
    for shape, scale in itertools.product(
        [(4, 4), (2, 4), (4, 3), (1, 3)], [1, extreme, 1 / extreme]
    ):
        x = torch.randn(50, *shape, dtype=dtype)
        x[0], x[1], x[2, :, 0] = 0, 1, 0
        source = "torch.linalg.svdvals(x) / scale, torch.linalg.matrix_rank(x)"
        assert_expression(source, x=x * scale, scale=float(scale))


@pytest.mark.parametrize("hermitian", [False, True])
def test_complex_indefinite_system(hermitian):
    a = sample(2, 5, 5, dtype=torch.complex128).tril(-1)
    source = """
    ld, pivots = torch.linalg.ldl_factor(a, hermitian=h)
    return torch.linalg.ldl_solve(ld, pivots, a.sin(), hermitian=h)
    """
    assert_expression(source, a=a + (a.mH if hermitian else a.mT), h=hermitian)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.complex64])
def test_general_eigenvalues(dtype):
    """Their order and the vectors' phases are LAPACK's choice."""
    source = """
    w, v = torch.linalg.eig(a)
    sizes = torch.linalg.eigvals(a).abs().sort()[0]
    rebuilt = v * w[..., None, :] @ v.inverse()
    return sizes, rebuilt, v.abs().square().sum(-2), w.stride(), v.stride()
    """
    for shape in (4, 4), (2, 3, 5, 5), (1, 1), (0, 2, 2), (2, 0, 0):
        assert_expression(source, a=sample(*shape, dtype=dtype))
    assert_expression(source, a=sample(2, 3, dtype=dtype), raises=True)
    assert_expression(source, a=torch.full((2, 2), torch.nan, dtype=dtype), raises=True)


# Up to a side of 16, or 4 if complex, these are our own loops, and beyond it LAPACK's.
@pytest.mark.filterwarnings("ignore:torch.triangular_solve is deprecated")
@pytest.mark.parametrize("side", [1, 2, 3, 4, 7, 16, 17])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_matrices_that_need_pivoting(side, dtype):
    source = """
        lu, pivots = torch.linalg.lu_factor(a)
        square = a @ a.mH + torch.eye(a.size(-1))
        return (
            lu, pivots, torch.linalg.inv(a), torch.linalg.det(a), torch.linalg.lu_factor(b),
            torch.linalg.lu_factor(b.mT), torch.linalg.solve(a[0], b), torch.linalg.solve(a, b[0]),
            torch.linalg.lu_solve(lu, pivots, b, adjoint=True),
            torch.linalg.lu_solve(lu, pivots, b.mT, left=False),
            torch.linalg.cholesky(square), torch.linalg.cholesky(square, upper=True),
            torch.cholesky_solve(b, square, True), torch.cholesky_solve(b, square),
            torch.triangular_solve(b, a, False, True, True)[0],
        )
    """
    a, b = torch.randn(11, side, side, dtype=dtype), torch.randn(11, side, 5, dtype=dtype)
    assert assert_expression(textwrap.dedent(source).strip(), a=a, b=b)


def test_small_matrices_that_have_no_factors(thread_count):
    a = torch.eye(3) + torch.rand(3000, 3, 3) / 4
    a[5, 1] = a[5, 0] * 2
    a[2000] = 0
    source = "torch.linalg.inv_ex(a)[1] > 0, torch.linalg.det(a), torch.linalg.cholesky_ex(a)[1]"
    a[5, 0, 0], a[5, 1, 0] = 1, 2
    assert assert_expression(source, a=a)
    assert_expression("torch.linalg.inv(a)", a=a, raises=True)
