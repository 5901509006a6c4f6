"""Each operator's derivative, on the samples of PyTorch's operator database."""

import itertools

import pytest
import torch
from comparison import TORCH_ERRORS, compare, to_numpy, twin
from differentiating import assert_differentiates_itself, assert_same_vjp, script_of, torch_vjp
from test_opinfo import ENTRIES, MISSING, TIES, each_of, samples_of, spread, trace

import tvmlite

pytestmark = pytest.mark.filterwarnings("ignore")

# May be refused, as may those that go through complex numbers. docs/gradients.md lists them too.
WITHOUT_DERIVATIVE = (
    *("fft.", "stft", "istft", "complex", "polar", "view_as_complex", "cfloat", "cdouble", "chalf"),
    *("lu", "linalg.lu", "qr", "linalg.qr", "ormqr", "linalg.householder_product", "linalg.lstsq"),
    *("triangular_solve", "linalg.eigvals", "quantile", "nanquantile", "index_reduce"),
    *("scatter_reduce.prod", "_segment_reduce", "as_strided_copy", "as_strided_scatter"),
    *(
        "nn.functional.embedding",
        "nn.functional.ctc_loss",
    ),
    *("nn.functional.multilabel_margin_loss", "_upsample_bilinear2d_aa"),
    *("nn.functional.grid_sample", "grid_sampler"),
    *("linalg.matrix_sqrth", "linalg.polar"),
    *MISSING,
)
LEFT_OUT = (*TIES, "bfloat16")  # NumPy has no bfloat16.
DIFFERENTIABLE = [
    op
    for op in ENTRIES
    if op.supports_autograd and op.supports_dtype(torch.float64, "cpu") and op.name not in LEFT_OUT
]


def check_sample(op, sample):
    """False if PyTorch cannot trace the sample, or differentiate it."""
    try:
        traced, args = trace(op, sample)
        seeds, want = torch_vjp(traced, args)
        compare(torch_vjp(traced, args)[1], want, strides=False)
    except (*TORCH_ERRORS, AssertionError, AttributeError):
        return False
    try:
        got = tvmlite.vjp(tvmlite.compile(traced), *to_numpy(twin(args)))[1](to_numpy(seeds))
    except tvmlite.UnsupportedError:
        if op.full_name.startswith(WITHOUT_DERIVATIVE):
            pytest.skip("refused")
        raise
    compare(got, want, sample.summary()[:200], strides=False)
    return True


def check_samples(op, samples):
    if not sum(check_sample(op, sample) for sample in samples):
        pytest.skip("no sample can be differentiated")


@each_of(DIFFERENTIABLE)
def test_one_sample(op):
    check_samples(op, list(itertools.islice(samples_of(op, torch.float64), 3))[-1:])


@pytest.mark.slow
@each_of(DIFFERENTIABLE)
def test_many_samples(op):
    check_samples(op, spread(samples_of(op, torch.float64), 16))


@pytest.mark.parametrize(
    "expression",
    [
        "x[1] * x[:, 1:].sum() + x.narrow(0, -2, 2).sum(0)",
        "x[torch.tensor([0, 0, 2])] * x.index_select(0, torch.tensor([1, 1, 0]))",
        "torch.cat([x, x.roll(1, 0) * x]).softmax(1).gather(1, torch.tensor([[0, 0], [2, 1]]))",
        "torch.einsum('ij,jk,kk->i', x, x, x) + x.prod(0) + x.norm(2, 1) + x.var(0)",
        "torch.det(x) * torch.inverse(x + 4 * torch.eye(3))",
        "F.glu(F.layer_norm(x, [3]).repeat(1, 2)).amax(0) + F.silu(x).sort(1)[0][:, 0]",
        "F.avg_pool2d(torch.conv2d(x[None, None], x[None, None, :2, :2], None, 1, 1), 2)",
        "x ** x.abs().detach().round() + x.abs() ** x + F.softplus(x) * F.celu(x, 0.1)",
    ],
)
def test_second_derivatives(expression):
    body = f"x.requires_grad_(True)\nreturn grad(grad(({expression}).sin(), x, True).cos(), x)"
    torch.manual_seed(0)
    x = torch.randn(3, 3, dtype=torch.float64)
    assert_differentiates_itself(script_of(body, "x: Tensor"), (x,))


def test_distances_of_many_points_to_themselves():
    points = torch.randint(9, (30, 3)).double()
    assert_same_vjp(script_of("return torch.cdist(x, x)", "x: Tensor"), points)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5, 3), (2, 4)])
@pytest.mark.parametrize(
    "lines",
    [
        "u, s, v = torch.linalg.svd(x, False)\nreturn u @ v, s",
        "u, s, v = torch.linalg.svd(x)\nreturn u[..., :2] ** 2, v[..., :2, :] ** 2",
        "u, s, v = torch.svd(x)\nreturn u @ v.mT",
        "s, v = torch.linalg.eigh(x @ x.mT + torch.arange(x.size(-2)).diag())\nreturn s, v * v",
    ],
)
def test_spectra_whatever_the_signs_of_their_vectors(lines, shape):
    torch.manual_seed(0)
    assert_same_vjp(script_of(lines, "x: Tensor"), torch.randn(shape, dtype=torch.float64))
