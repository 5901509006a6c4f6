"""Reading and writing by indices and masks."""

import itertools

import numpy as np
import pytest
import torch
from comparison import (
    SOMETIMES,
    assert_expression,
    assert_same,
    compare,
    compiled_expression,
    script_source,
)
from samples import OTHER_DTYPES, check_everywhere, layouts, sample

import tvmlite

SHAPES = [(3, 4, 5), (), (3,), (3, 4), (3, 0, 5), (3, 4, 2, 2), (3, 4, 1, 1)]
ROWS = torch.tensor([2, 0, -2])
GRID = torch.tensor([[0, 1, 1], [1, 0, -1]])
MASK = torch.tensor([True, False, True])
PLANE = torch.arange(12).view(3, 4) % 3 == 1

INDEX_LISTS = {
    "rows": [ROWS],
    "one row": [ROWS[:1]],
    "0-d": [torch.tensor(1)],
    "int32": [None, ROWS.int()],
    "none of them": [ROWS[:0]],
    "2-d": [None, GRID],
    "transposed": [GRID.t()],
    "neighbours": [ROWS, GRID],
    "apart": [GRID, None, torch.tensor(1)],
    "mask": [MASK],
    "2-d mask": [PLANE],
    "empty mask": [MASK & False],
    "mask and rows": [MASK, None, torch.tensor([0, -1])],
}


@pytest.mark.parametrize("name", INDEX_LISTS)
def test_index_lists(name):
    indices = INDEX_LISTS[name]
    check_everywhere(
        "y = torch.ops.aten.index(x, i)\nreturn y, y.stride() if y.numel() else [0]",
        SHAPES,
        i=indices,
    )
    check_everywhere(
        "torch.ops.aten.index_put_(x, i, torch.full([], 1, dtype=x.dtype))", SHAPES, [], i=indices
    )
    check_everywhere(
        "torch.ops.aten.index_put(x, i, torch.ops.aten.index(x, i), True)", SHAPES, i=indices
    )


@pytest.mark.parametrize(
    "indices",
    [
        [torch.tensor([3])],
        [torch.tensor(-4)],
        [torch.tensor([2**62])],
        [ROWS.float()],
        [ROWS.short()],
        [ROWS, ROWS[:2]],
        [PLANE.t()],
        [ROWS] * 3,
    ],
)
def test_bad_index_lists(indices):
    x = sample(3, 4)
    assert_expression("torch.ops.aten.index(x, i)", x=x, i=indices, raises=True)
    assert_expression("x.index_put_(i, x[0, 0].clone())", x=x, i=indices, raises=True)


def test_a_0d_mask_can_only_fill():
    for mask in torch.tensor([False, True]):
        assert_expression("x[m] = 1.0\nreturn x", x=sample(2, 3), m=mask)
        assert_expression("x[m]", x=sample(2, 3), m=mask, raises=True)
        assert_expression("x[m] = 1.0\nreturn x", x=torch.ones(()), m=mask, raises=True)


def test_values_to_put():
    for values, index in itertools.product(
        [
            sample(4),
            sample(2, 1),
            sample(5),
            sample(1, 2, 4),
            sample(1).double(),
            sample(4).double(),
        ],
        [MASK, ROWS[:2]],
    ):
        assert_expression("x[i] = v\nreturn x", x=sample(3, 4), i=index, v=values, raises=SOMETIMES)
    assert_expression("x[i] = x\nreturn x", x=sample(3, 4), i=ROWS, raises=True)
    assert_expression("x[i] = v\nreturn x", x=sample(3), i=GRID, v=sample(2, 3))


ALONG_A_DIM = """
x.index_select(d, i)
x.index_select(d, i[0])
x.index_fill(d, i - 1, 1)
x.index_fill_(d, i, torch.tensor(1))
x.index_copy_(d, i[:2], x.index_select(d, i[1:]))
x.index_add(d, i, x.index_select(d, i), alpha=2)
x.index_add_(d, i.int(), x.index_select(d, i))
x.index_reduce(d, i, x.index_select(d, i.flip(0) // 2), "mean")
x.index_reduce_(d, i, x.index_select(d, i // 2), "amax", include_self=False)
x.repeat_interleave(2, d), x.repeat_interleave(torch.arange(x.size(d)), d)
""".strip().splitlines()


@pytest.mark.parametrize("source", ALONG_A_DIM)
def test_slices(source):
    for d in 0, -1:
        check_everywhere(
            source, SHAPES, [torch.int32, torch.float64], d=d, i=torch.tensor([2, 0, 2])
        )


@pytest.mark.parametrize(
    "source",
    [
        "x.gather(d, i)",
        "x.take_along_dim(i[:1], d), x.contiguous().take_along_dim(i.contiguous())",
        "x.scatter(d, i, 1)",
        "x.scatter_(d, i, x.flip(0))",
        "x.scatter(d, i, 2, reduce='multiply')",
        "x.scatter_add_(d, i, x.flip(0))",
    ],
)
def test_elements(source):
    for shape, d in itertools.product([(3, 4), (2, 3), (5, 1), (0, 2), (2,), ()], [0, 1]):
        for x, i in itertools.product(layouts(3, 4), layouts(*shape, dtype=torch.int64)):
            assert_expression(source, x=x, d=d, i=i % 3, raises=SOMETIMES)
    assert_expression(source, x=sample(3, 4), d=0, i=torch.full((1, 4), 30), raises=True)
    assert_expression(source, x=sample(), d=0, i=torch.tensor([0]), raises=SOMETIMES)
    assert_expression(source, x=sample(3, 4), d=0, i=torch.tensor([[2], [0]]).expand(2, 4))


@pytest.mark.parametrize("reduction", ["sum", "prod", "mean", "amin", "amax"])
def test_scatter_reduce(reduction):
    source = "x.scatter_reduce(0, i, y, r, include_self=own)"
    index = torch.tensor([[0, 1, 2], [0, 2, 2]])
    for dtype, own in itertools.product([torch.float32, *OTHER_DTYPES], [False, True]):
        x, y = sample(3, 4, dtype=dtype), sample(2, 4, dtype=dtype)
        if dtype == torch.float32:
            y[0, 0] = torch.nan
        assert_expression(source, x=x, i=index, y=y, r=reduction, own=own, raises=SOMETIMES)


@pytest.mark.parametrize(
    "source",
    [
        "x.take(i)",
        "x.put_(i, x.take(i + 1), True)",
        "x.put(i, x.take(i + 1))",
        "x.masked_select(torch.arange(x.size(-1)) % 2 == 0)",
        "x[:1].masked_select(x != 0)",
        "x.masked_scatter_(x.flip(0) != x, x.flip(-1))",
        "x.masked_scatter(torch.ones(2, 1, 1, 1) > 0, torch.ones(200, dtype=x.dtype))",
        "x.nonzero(), (x.abs() > 0.5).nonzero()",
        "torch.where(x.abs() > 0.5)",
        "torch.nonzero_static(x, size=7)",
    ],
)
def test_flat_indexing(source):
    check_everywhere(source, SHAPES, [torch.uint8, torch.float16, torch.complex64], i=GRID)


def test_large_selections_use_threads():
    x, i = sample(300, 300), torch.randint(0, 300, (300, 300))
    assert_expression("x[i[0]], x[:, i[0]], x.gather(1, i), x[x > 0]", x=x, i=i)


def test_negative_strides():
    source = "x[i], x[x > 0], x.take(i), x.index_select(1, i.abs()), x.index_put([i], x, True)"
    compiled, scripted = compiled_expression(source, "x: Tensor, i: Tensor")
    x = sample(3, 4)
    got = compiled(x.flip(0, 1).numpy()[::-1, ::-1], ROWS.flip(0).numpy()[::-1])
    compare(got, scripted(x, ROWS), strides=False)


def test_writing_to_a_read_only_array():
    x = np.zeros(3, np.float32)
    x.flags.writeable = False
    with pytest.raises(tvmlite.Error, match="read-only"):
        compiled_expression("x.index_fill_(0, i, 1)", "x: Tensor, i: Tensor")[0](x, ROWS.numpy())


def test_embedding():
    for index in GRID.abs(), GRID.abs().int().t(), GRID, torch.tensor(1), ROWS[:0], ROWS.float():
        for weight in layouts(3, 4):
            assert_expression("F.embedding(i, w)", i=index, w=weight, raises=SOMETIMES)
        assert_expression(
            "F.embedding(i, w, max_norm=1.0)", i=index, w=sample(3, 4), raises=SOMETIMES
        )
        assert_expression("F.one_hot(i), F.one_hot(i, 5)", i=index, raises=SOMETIMES)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    index, offsets = torch.tensor([1, 2, 4, 2, 0, 3]), torch.tensor([0, 2, 2, 6])
    for last, padding in itertools.product([False, True], [None, 2]):
        bag = torch.nn.EmbeddingBag(5, 3, mode=mode, include_last_offset=last, padding_idx=padding)
        assert_same(bag, index, offsets, sample(6) if mode == "sum" else None)
        assert_same(bag, index + 3, offsets, raises=True)
    for weight in *layouts(5, 43), torch.rand(5, 3).half(), sample(5, 3).double():
        assert_expression("F.embedding_bag(i, w, mode=m)", i=index.view(2, 3), w=weight, m=mode)


def test_combinations():
    for n, r, again in itertools.product([0, 1, 4], [0, 1, 3], [False, True]):
        assert_expression("torch.combinations(x, r, again)", x=sample(n), r=r, again=again)


@pytest.mark.parametrize(
    "write", ["x[x > 0] = 2", "x[x[..., 0] > 0] = 2", "x[:, x[0] > 0] = 2", "x[(x > 0).byte()] = 2"]
)
@pytest.mark.filterwarnings("ignore")
def test_assignment_through_a_large_mask(write):
    for x in layouts(70, 70, 60):
        assert_expression(f"{write}\nreturn x, x[x < 0]", x=x, raises="byte" in write)


@pytest.mark.parametrize("dtype", [torch.float32, *OTHER_DTYPES])
def test_long_rows_of_every_combination(dtype):
    x, rows, places = sample(5, 67, dtype=dtype), torch.tensor([3, 0, 4, 1, 2]), torch.rand(5, 67)
    args = {"x": x, "y": x.flip(1), "rows": rows, "i": places.argsort(1)}
    if dtype.is_floating_point:
        x[0, 3] = x[1, 66] = torch.nan
    assert_expression(
        "x.gather(1, i), x.scatter(1, i, y), x.scatter_add(1, i, y), x.index_add(1, i[0], y)",
        **args,
    )
    for how, own in itertools.product(["prod", "amin", "amax", "mean"], [False, True]):
        for source in (
            "x.index_reduce(0, rows, y, how, include_self=own)",
            "x.scatter_reduce(1, i, y, how, include_self=own)",
            "x.scatter_reduce(0, rows[:, None].expand(5, 67), y, how, include_self=own)",
            "x.scatter_reduce(0, rows[:3, None].expand(3, 60), y, how, include_self=own)",
        ):
            assert_expression(source, **args, how=how, own=own, raises=SOMETIMES)


def test_means_count_repeated_indices():
    source = """
    wide = rows[None, :, None].expand(2, 5, 9)
    return x.index_reduce(1, rows, x, "mean"), x.scatter_reduce(1, wide, x, "mean")
    """
    assert_expression(source, x=sample(2, 5, 9), rows=torch.tensor([3, 0, 3, 3, 0]))


@pytest.mark.parametrize("bad", [-1, 301, 2**62, -(2**63)])
@pytest.mark.parametrize("place", [0, 150, 300])
def test_indices_that_the_walk_checks(bad, place):
    index = torch.randint(301, (301, 301))
    index[place, place] = bad
    for source in (
        "x.gather(1, i)",
        "x.gather(0, i)",
        "x.scatter(1, i, 2.0)",
        "x.scatter_add(0, i, x)",
        "x.scatter_reduce(1, i, x, 'mean', include_self=False)",
        "x[0].index_select(0, i.diagonal())",
    ):
        assert_expression(source, x=sample(301, 301), i=index, raises=True)


@pytest.mark.parametrize("bad", [-1, 70, -(2**63)])
@pytest.mark.parametrize("place", [1, 40, 69])
@pytest.mark.parametrize(
    "write",
    ["scatter_(0, i, 2.0)", "scatter_add_(0, i, y)", "index_add_(0, i, y)", "index_copy_(0, i, y)"],
)
def test_a_bad_index_leaves_the_destination_as_it_was(write, bad, place):
    program = tvmlite.compile(script_source(f"def program(x, i, y):\n    x.{write}\n"))
    x, index = torch.zeros(70), torch.arange(70)
    index[place] = bad
    with pytest.raises(tvmlite.Error, match=str(bad)):
        program(x, index, torch.ones(70))
    assert not x.any()
