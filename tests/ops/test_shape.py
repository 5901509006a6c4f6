"""Queries, views, copies, creation, joining and padding."""

import itertools

import numpy as np
import pytest
import torch
from comparison import SOMETIMES, assert_expression, compare, compiled_expression
from samples import OTHER_DTYPES, check_everywhere, layouts, sample

import tvmlite

SHAPES = [(2, 4, 4, 6), (), (5,), (3, 4), (2, 0, 3), (2, 1, 4), (2, 4, 1, 1), (1, 4, 2, 3, 2)]

# Strides are asked for in the script too, since those of dims of size 1 decide later dim orders.
VIEWS = """
x.select(-1, 1)
x[1:-1]
x[..., -100:100:2]
x.narrow(0, -2, 1)
x.narrow(0, torch.tensor(1), 1)
x.view(-1)
x.view(2, -1, 1)
x.reshape(2, -1)
x.reshape_as(x.numpy_T())
x.flatten()
x.flatten(1, 2)
x.unflatten(-1, [2, -1])
x.ravel()
x.expand([3, 1] + x.size())
x.expand(2, -1, 4, 6)
x.permute(0, 2, 3, 1)
x.movedim(0, -1)
x.movedim([0, 1], [2, 0])
x.transpose(0, -1)
x.t()
x.mT
x.squeeze()
x.squeeze(-1)
x.squeeze([1, 2])
x.unsqueeze(1)
x.unsqueeze(-1)
x.diagonal(1, 0, -1)
x.diagonal(-7)
x.unfold(-1, 2, 3)
x.unfold(0, 1, 1)
x.as_strided([2, 2], [1, 1], 1)
x.detach()
torch.atleast_2d(x)
torch.atleast_3d(x)
torch.real(x)
x.contiguous()
x.contiguous(memory_format=torch.channels_last)
x.clone()
x.clone(memory_format=torch.channels_last_3d)
x.to(torch.float32, memory_format=torch.channels_last)
x.to(torch.float32, memory_format=torch.contiguous_format)
x.to(torch.int32, copy=True).abs()
x.double()
torch.zeros_like(x)
torch.full_like(x, 3, dtype=torch.int8, memory_format=torch.contiguous_format)
x.clone().t_()
x.clone().unsqueeze_(0).squeeze_().transpose_(0, -1)
torch.cat([x, x], -1)
torch.stack([x, x], 1)
torch.stack([x, x, x], -1)
""".strip().splitlines()

OTHERS = """
x.size(), x.dim(), x.numel(), x.is_contiguous(), x.dtype, x.element_size()
x.size(-1), x.stride(0) * x.numel(), len(x), x.is_floating_point(), x.is_complex(), x.is_signed()
x.is_contiguous(memory_format=torch.channels_last), torch.result_type(x, 1.5)
x.item(), bool(x), float(x)
torch.equal(x, x.flip(0)), torch.equal(x, x), torch.allclose(x, x)
x.split(3, -1), x.chunk(3), x.unbind(-1)
x.split([1, 3], 1), x.tensor_split(3, 1), x.tensor_split([3, -3, 9], 1)
x.hsplit(2), x.vsplit([1]), x.dsplit(2), x.tensor_split(torch.tensor([1, 2]))
torch.broadcast_tensors([x, torch.ones(2, 1, 1, 1, 1, 1)])
torch.view_as_real(x), torch.imag(x)
x.sum_to_size(4, 1, 6)
torch.permute_copy(x, [1, 0]), torch.unbind_copy(x), torch.view_copy(x, [-1])
torch.select_scatter(x, x[1], 0, 0), torch.slice_scatter(x, x[:1], 0, 1, 2)
torch.diagonal_scatter(x, torch.ones_like(x.diagonal()))
x.copy_(torch.arange(x.size(-1)) / 2)
x.copy_(x.flip(0))
x[1:].copy_(x[1]), x
x.fill_(3)
x.fill_(-1.5)
x.fill_(1e10)
x.fill_(torch.tensor(2)), x.zero_()
x.type_as(torch.ones(1)), x.to("cpu"), x.cpu(), torch._cast_Double(x), torch.as_tensor(x)
F.dropout(x, 0.5, False), F.alpha_dropout(x, 0.5, False), torch.feature_dropout(x, 0.0, True)
x.new_zeros([2]), x.new_ones([1, 3]), x.new_full([], 7), torch.ones_like(x)
torch.cat([x, torch.ones(0), x.double()], 1)
torch.hstack([x, x]), torch.vstack([x, x]), torch.dstack([x, x]), torch.column_stack([x, x])
torch._chunk_cat([x, x[..., :1]], -1, 4), torch._chunk_cat([x], 0, 3)
torch.block_diag(x, torch.ones(2, 1), x)
torch.meshgrid([x, x[:2], x[0]], indexing="xy"), torch.cartesian_prod(x, x[:2])
torch.nn.utils.rnn.pad_sequence([x, x[:1]], True, 2.0)
x.repeat(2, 1, 3, 1, 2), x.tile([2, 2]), x.repeat(0, 1, 1, 1, 1)
x.flip([0, -1]), x.fliplr(), x.flipud()
x.roll(7), x.roll([1, -2], [0, -1])
x.rot90(1), x.rot90(2, [1, 0]), x.rot90(-1, [0, -1]), x.rot90(4)
x.tril(), x.triu(1), x.tril(-2), x.triu(-100), x.triu(100)
x.triu_(1)
x.diag(1), x.diagflat(-1)
x.diag_embed(1, 2, 0)
x.fill_diagonal_(5)
F.pixel_shuffle(x, 2)
F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2)
F.pad(x, [1, 2], value=3.0), F.pad(x, [-1, 0])
F.pad(x, [0, -1, 2, 1]), torch.constant_pad_nd(x, [2, -1, -1, 1], 1)
""".strip().splitlines()


@pytest.mark.parametrize("source", VIEWS)
def test_views_and_copies(source):
    check_everywhere(
        f"y = {source}\nreturn y, y.stride() if y.numel() else [0]",
        SHAPES,
        [torch.int16, torch.complex64],
    )


@pytest.mark.parametrize("source", OTHERS)
def test_operators(source):
    check_everywhere(source, SHAPES, [torch.bool, torch.uint8, torch.bfloat16, torch.complex128])


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_from_the_source(mode):
    shapes = [(2, 5, 4, 12), (2, 3), (2, 3, 4), (0, 3, 4), (2, 0, 4), (2, 3, 3, 4, 5)]
    for pad in [2, 1], [-1, 2], [4, 4], [0, 2, 1, -1], [1, 1, 2, 0, 1, 2]:
        for shape in shapes:
            for x in [*layouts(*shape), sample(*shape, dtype=torch.uint8)]:
                assert_expression("F.pad(x, pad, mode)", x=x, pad=pad, mode=mode, raises=SOMETIMES)


@pytest.mark.parametrize("dtype", [torch.float32, *OTHER_DTYPES])
def test_creation(dtype):
    witness = sample(dtype=dtype)  # makes the results torch tensors, where NumPy lacks the dtype
    for a, b in [(0, 7), (9, 2), (0.5, 4.2), (-1.5, 2.5), (0.0, -3.000001), (3, 3), (-300, 5)]:
        for source in (
            "torch.full([2], a, dtype=t), torch.scalar_tensor(a, dtype=t)",
            "torch.tensor([[a], [a]], dtype=t), torch.tensor(b, dtype=t)",
            "torch.arange(a, b, dtype=t), torch.arange(a, b, 2, dtype=t)",
            "torch.arange(a, b, -1.5, dtype=t)",
            "torch.linspace(a, b, 5, dtype=t), torch.linspace(a, b, 1, dtype=t)",
        ):
            assert_expression(source, a=a, b=b, t=dtype, x=witness, raises=SOMETIMES)
    assert_expression(
        "torch.eye(3, dtype=t), torch.eye(2, 4, dtype=t), torch.ones(0, 2, dtype=t)",
        t=dtype,
        x=witness,
    )
    assert_expression(
        "torch.logspace(0, 3, 4, 2.0, dtype=t)", t=dtype, x=witness, raises=dtype == torch.bool
    )


@pytest.mark.parametrize("a", [3, 0.1, True, 2j])
def test_dtypes_that_numbers_give(a):
    assert_expression("torch.tensor(a), torch.as_tensor(a)", a=a)
    assert_expression("torch.as_tensor([a, a])", a=a, raises=isinstance(a, complex))
    if not isinstance(a, bool):
        assert_expression("torch.full([1], a), torch.linspace(a, 1, 3)", a=a)
        assert_expression("torch.arange(a)", a=a, raises=isinstance(a, complex))


def test_numbers_from_tensors():
    for x in [sample(dtype=t) for t in OTHER_DTYPES] + [
        torch.tensor(v) for v in (2**40, -2.7, 1e30, [1], [1, 2])
    ]:
        for source in "int(x)", "float(x)", "torch.ones(3).select(0, x)", "torch.full([1], x)":
            assert_expression(source, x=x, raises=SOMETIMES)
    for dtype, item in itertools.product(OTHER_DTYPES, ["int", "float", "bool"]):
        assert_expression(
            f"y: List[List[{item}]] = x.tolist()\nreturn y",
            x=sample(2, 3, dtype=dtype).t(),
            raises=SOMETIMES,
        )


def test_viewing_as_another_dtype():
    for dtype in torch.uint8, torch.int64:
        inputs = layouts(2, 4, dtype=torch.int32)
        assert sum(
            assert_expression("torch.view_copy(x, dtype=t)", x=x, t=dtype, raises=SOMETIMES)
            for x in inputs
        )
    for x in layouts(3, 2):
        assert_expression("torch.view_as_complex(x)", x=x, raises=SOMETIMES)


def test_triangle_indices():
    for rows, columns, k in itertools.product([0, 2, 5], [0, 3], [-9, -1, 0, 2, 9]):
        assert_expression(
            "torch.tril_indices(r, c, k), torch.triu_indices(r, c, k)", r=rows, c=columns, k=k
        )


def test_overlap_errors():
    assert_expression("x[1:].copy_(x[:-1])", x=sample(5), raises=True)
    assert_expression("x.copy_(x.t())", x=sample(3, 3), raises=True)
    assert_expression("x[:, 0].copy_(x[:, 1]), x.copy_(x)", x=sample(3, 3))


def test_resizing_and_rebinding():
    x = sample(2, 3)
    assert_expression(
        "x.clone().resize_(2, 2), x.clone().resize_(9)[:6], x.clone().set_(x[0])", x=x
    )
    for source in "x.t_()", "y = x.clone()\nz = y[0]\nreturn y.resize_(9), z":
        with pytest.raises(tvmlite.UnsupportedError):
            compiled_expression(source, "x: Tensor")[0](x.numpy())


def test_conjugates():
    compiled, scripted = compiled_expression("x.conj(), x.mH, x.H", "x: Tensor")
    for x in layouts(2, 3, dtype=torch.complex64):
        compare(compiled(x), scripted(x), strides=False)


def test_dropout_in_training():
    source = "F.dropout(x, 0.25), F.dropout2d(x, 0.25), F.alpha_dropout(x, 0.25, True)"
    x = np.random.default_rng(0).standard_normal((40, 50, 2, 5), dtype=np.float32)
    plain, by_channel, alpha = compiled_expression(source, "x: Tensor")[0](x)
    for y in plain, by_channel:
        assert (y == 0).mean() == pytest.approx(0.25, abs=0.06)
        np.testing.assert_allclose(y[y != 0], x[y != 0] / 0.75, rtol=1e-5)
    assert np.array_equal((by_channel == 0).any((2, 3)), (by_channel == 0).all((2, 3)))
    assert (alpha.mean(), alpha.std()) == pytest.approx((0, 1), abs=0.06)


def depends_on_values_only(source):
    return not any(word in source for word in ("stride", "is_contiguous", ".view(", "_("))


@pytest.mark.parametrize("source", list(filter(depends_on_values_only, VIEWS + OTHERS)))
def test_negative_strides(source):
    compiled, scripted = compiled_expression(source, "x: Tensor")
    x = sample(2, 4, 4, 6)
    backwards = x.flip(0, 1, 2, 3).numpy()[::-1, ::-1, ::-1, ::-1]
    try:
        want = scripted(x)
    except RuntimeError:
        with pytest.raises(tvmlite.ExecutionError):
            compiled(backwards)
    else:
        compare(compiled(backwards), want, strides=False)


@pytest.mark.parametrize(
    "source",
    [
        "x.select(0, n)",
        "x.narrow(0, n, n)",
        "x.view(n, n)",
        "x.expand(n, n, 2, 3)",
        "x.unfold(0, n, n)",
        "x.as_strided([2, 2], [n, n])",
        "x.as_strided([1], [1], n)",
        "x.repeat(n, n)",
        "x.diag_embed(n)",
        "x.tensor_split(n)",
        "x.split([n, n, 2])",
        "torch.zeros(n, n)",
        "torch.eye(n)",
        "F.pad(x, [n, n])",
        "F.pad(x, [n, 1], 'replicate')",
        "F.pixel_unshuffle(x[None], n)",
        "torch.tril_indices(n, n)",
    ],
)
def test_huge_arguments_are_errors(source):
    compiled = compiled_expression(source, "x: Tensor, n: int")[0]
    for n in 2**63 - 1, -(2**63), 2**62:
        with pytest.raises((tvmlite.Error, MemoryError)):
            compiled(np.zeros((2, 3), np.float32), n)


def test_helpers_of_pytorchs_python_code():
    source = """
    sizes = torch.ops.aten._list_to_tensor([3, 2])
    return (
        torch._dim_arange(x, 1),
        sizes,
        torch.ops.aten._tensor_to_list(sizes),
        torch._reshape_from_tensor(x, sizes.long()),
        torch.ops.aten._pack_sequence(x, sizes, None, None),
        torch._int_mm((x * 40).to(torch.int8), (x * 40).to(torch.int8).t()),
        x.to_dense(),
        torch.ops.aten._no_grad_embedding_renorm_(x, torch.tensor([1]), 0.1, 2.0),
    )
    """
    assert_expression(source, x=sample(2, 3))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.complex128])
def test_moves_of_many_pixels(dtype):
    for channels in 12, 36, 64, 116, 256:
        for x in layouts(2, channels, 12, 22, dtype=dtype):
            source = """
            shuffled = [torch.channel_shuffle(x, n) for n in [2, 4, x.size(1) // 2]]
            joined = torch.cat([x, x + 1, x], 1), torch.cat([x, x[:, :3].clone()], 1)
            return shuffled, joined, F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2)
            """
            assert_expression(source, x=x)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_padding_of_many_short_rows(mode):
    for dtype in torch.uint8, torch.float32, torch.float64:
        for x in layouts(2, 3, 150, 37, dtype=dtype):
            for amounts in [2, 3, 1, 2], [0, 5, 20, 20], [-3, 1, -2, 0]:
                assert_expression("F.pad(x, amounts, mode)", x=x, amounts=amounts, mode=mode)
