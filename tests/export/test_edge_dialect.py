"""ExecuTorch's edge dialect: operators that name a dim order, and views spelled as copies."""

import itertools

import numpy as np
import pytest
import torch
from archive_files import load
from comparison import compare
from exporting import module_of, saved
from written_programs import node, program, records, tensor, zipped

import tvmlite

SHAPE = [2, 3, 4, 5]
CHANNELS_LAST = [0, 2, 3, 1]
FLOAT64 = {"as_scalar_type": 8}


def edge(name, result, /, **arguments):
    return node(f"executorch.exir.dialects.edge._ops.{name}", result, **arguments)


def in_order(name, result, order, **arguments):
    order = {"as_none": True} if order is None else {"as_ints": list(order)}
    return edge(f"dim_order_ops.{name}.default", result, **arguments, dim_order=order)


def compiled(*nodes):
    return load(zipped(records(program(nodes, "y", {"x": SHAPE}))))


def reordered(x, order):
    return x.permute(order).contiguous().permute(np.argsort(order).tolist())


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_each_operator_gives_any_order(order):
    x = torch.randn(SHAPE).mT.contiguous().mT
    want = reordered(x, order)
    compare(compiled(in_order("_clone_dim_order", "y", order, self=tensor("x")))(x), want)
    cast = compiled(in_order("_to_dim_order_copy", "y", order, self=tensor("x"), dtype=FLOAT64))
    compare(cast(x), want.double())
    empty = compiled(in_order("_empty_dim_order", "y", order, size={"as_ints": SHAPE}))(x)
    assert (empty.shape, empty.stride()) == (want.shape, want.stride())


def test_a_file_names_only_the_keywords():
    clone = in_order("_clone_dim_order", "y", CHANNELS_LAST, self=tensor("x"))
    clone["inputs"][0]["name"] = ""
    x = torch.randn(SHAPE)
    compare(compiled(clone)(x), reordered(x, CHANNELS_LAST))


def test_no_order_keeps_that_of_the_input():
    x = reordered(torch.randn(SHAPE), [3, 0, 2, 1])
    y = compiled(in_order("_clone_dim_order", "y", None, self=tensor("x")))(x)
    compare(y, x)
    assert y.data_ptr() != x.data_ptr()


@pytest.mark.parametrize(("reader", "copies"), [("sum", 0), ("relu", 1)])
def test_a_clone_goes_only_if_its_order_cannot_be_seen(reader, copies):
    module = compiled(
        in_order("_clone_dim_order", "copy", CHANNELS_LAST, self=tensor("x")),
        edge(f"aten.{reader}.default", "y", self=tensor("copy")),
    )
    x = torch.randn(SHAPE)
    compare(module(x), getattr(reordered(x, CHANNELS_LAST), reader)())
    assert module.op_counts().get("aten::clone", 0) == copies


def test_a_view_spelled_as_a_copy_is_copied_only_where_that_shows():
    permute = edge(
        "aten.permute_copy.default", "t", self=tensor("x"), dims={"as_ints": CHANNELS_LAST}
    )
    x = torch.randn(SHAPE)
    summed = compiled(permute, edge("aten.sum.default", "y", self=tensor("t")))
    compare(summed(x), x.sum())
    assert "aten::clone" not in summed.op_counts()
    flat = compiled(
        permute, edge("aten.view_copy.default", "y", self=tensor("t"), size={"as_ints": [-1]})
    )
    compare(flat(x), x.permute(CHANNELS_LAST).flatten())


def test_an_order_must_be_a_permutation():
    with pytest.raises(tvmlite.FormatError, match="no permutation"):
        compiled(in_order("_clone_dim_order", "y", [0, 1, 1, 3], self=tensor("x")))


@pytest.mark.slow
def test_a_program_that_executorch_made():
    exir = pytest.importorskip("executorch.exir")

    def forward(m, x):
        y = m.conv(x.clone(memory_format=torch.channels_last)).to(torch.float64)
        m.total[:, :2] += y.sum((2, 3))[:, :2].float()
        return y.contiguous().flatten(1)[:, 1:], torch.empty(2, 3).fill_(1) + m.total[:, :3], y * 2

    module = module_of(forward, conv=torch.nn.Conv2d(3, 4, 2), total=torch.zeros(2, 4))
    x = torch.randn(SHAPE)
    manager = exir.to_edge(torch.export.export(module, (x,)))
    assert "dim_order_ops" in manager.exported_program().graph_module.code
    compiled_modules = tvmlite.compile(manager), load(saved(manager.exported_program()))
    for _ in range(2):
        with torch.no_grad():
            want = module(x)
        for ours in compiled_modules:
            compare(ours(x), (want[0].contiguous(), *want[1:]))
