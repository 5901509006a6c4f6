"""The operators that exported and decomposed graphs are made of."""

import pytest
import torch
from archive_files import load
from comparison import assert_expression, compare, twin
from exporting import compiled_graph, traced
from torch._higher_order_ops.out_dtype import out_dtype
from written_programs import node, program, records, tensor, zipped

import tvmlite
from tvmlite import _core

aten = torch.ops.aten


def test_every_core_operator_of_inference_has_a_row():
    core = []
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, name = schema.name.partition("::")
        overload = getattr(getattr(aten, name, None), schema.overload_name or "default", None)
        if namespace == "aten" and overload and torch.Tag.core in overload.tags:
            core.append(str(schema))
    assert len(core) > 150
    assert [s for s in core if "backward" not in s and not _core.resolves(s)] == []


def run_graph(graph, args):
    return compiled_graph(graph)(torch.empty(0), *args)


def statistics():
    return torch.randn(5, 3), torch.randn(3), torch.randn(3), torch.randn(3), torch.rand(3)


def bags():
    return torch.randn(5, 3), torch.tensor([4, 1, 1, 0]), torch.tensor([0, 3])


def heads():
    return torch.randn(1, 4, 3, 2), torch.randn(1, 2, 5, 2), torch.randn(1, 2, 5, 2)


def matrix():
    return (torch.randn(4, 3),)


def for_each(x):
    rows = list(x.clone())
    torch._foreach_add_(rows[:2], rows[2:], alpha=2)
    return (
        torch._foreach_addcmul(rows, rows, rows, [1, 2, 3, 4]),
        torch._foreach_pow(2, rows),
        torch._foreach_maximum(rows, 0.5),
        torch._foreach_mul(rows, x[0, 0]),
        torch._foreach_norm(rows, 1),
    )


LOWERED = {
    "_pdist_forward": (lambda x: aten._pdist_forward(x, 1.5), matrix),
    "_euclidean_dist": (lambda x: aten._euclidean_dist(x, x[:2] + 1), matrix),
    "_is_all_true": (lambda x: (aten._is_all_true(x > 0), aten._is_any_true(x > 0)), matrix),
    "_conj_copy": (lambda x: aten._conj_copy(x * 1j), matrix),
    "resize": (lambda x: aten.resize(x, [2, 5]), matrix),
    "_reshape_alias": (lambda x: aten._reshape_alias(x[1:], [3, 3], [1, 3]), matrix),
    "_trilinear": (lambda x: aten._trilinear(x, x[:3], x, [2], [0], [1], [2]), matrix),
    "embedding_renorm": (lambda w, i, _: aten.embedding_renorm(w, i, 1.0, 2.0), bags),
    "_embedding_bag": (lambda *a: aten._embedding_bag(*a, False, 1)[0], bags),
    "_embedding_bag_forward_only": (
        lambda *a: aten._embedding_bag_forward_only(*a, padding_idx=1)[0],
        bags,
    ),
    "_native_batch_norm_legit_functional": (
        lambda *a: aten._native_batch_norm_legit_functional(*a, True, 0.1, 1e-5),
        statistics,
    ),
    "_batch_norm_with_update_functional": (
        lambda *a: aten._batch_norm_with_update_functional(*a, 0.1, 1e-5),
        statistics,
    ),
    "_weight_norm_interface": (lambda x: aten._weight_norm_interface(x, x[:, :1] + 1)[0], matrix),
    "log_sigmoid_forward": (lambda x: aten.log_sigmoid_forward(x)[0], matrix),
    "nll_loss_forward": (lambda x: aten.nll_loss_forward(x, x.argmax(1), None, 1, -100)[0], matrix),
    "_histogramdd_from_bin_tensors": (
        lambda x: aten._histogramdd_from_bin_tensors(x, [torch.arange(-2.0, 3)] * 3),
        matrix,
    ),
    "rrelu_with_noise_functional": (
        lambda x: aten.rrelu_with_noise_functional(x, x.clone(), 0.2, 0.4)[0],
        matrix,
    ),
    "unfold_backward": (lambda x: aten.unfold_backward(x, [9], 0, 3, 2), matrix),
    "_foreach_": (for_each, matrix),
    "out_dtype": (
        lambda x: (
            out_dtype(aten.mm.default, torch.int32, x, x.t()),
            out_dtype(aten.mul.Scalar, torch.int32, x, 2.5),
        ),
        lambda: (torch.randint(-99, 99, (4, 3), dtype=torch.int8),),
    ),
    "_scaled_dot_product_flash": (
        lambda *a: aten._scaled_dot_product_flash_attention_for_cpu(*a, is_causal=True, scale=0.3)[
            0
        ],
        heads,
    ),
}


@pytest.mark.parametrize("name", LOWERED)
def test_a_lowered_operator(name):
    function, make_args = LOWERED[name]
    args = make_args()
    graph = traced(function, args)
    assert name in graph.code
    compare(run_graph(graph, twin(args)), tuple(graph(*args)))


def test_a_result_that_only_gradients_need_is_refused():
    with pytest.raises(tvmlite.UnsupportedError, match="only gradients need"):
        run_graph(traced(aten.log_sigmoid_forward, matrix()), matrix())


X, NONE, ONE = tensor("x"), {"as_none": True}, {"as_int": 1}
IS_POSITIVE, FIRST = tensor("is_positive"), {"as_sym_int": {"as_name": "first"}}
TOO_SMALL = {"as_string": "too small"}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("_assert_async.default", [IS_POSITIVE], "not zero"),
        ("_assert_async.msg", [IS_POSITIVE, TOO_SMALL], "too small"),
        ("_assert_scalar.default", [{"as_sym_bool": {"as_name": "holds"}}, TOO_SMALL], "too small"),
        ("sym_constrain_range.default", [FIRST, ONE], "Invalid value range for -2"),
        ("sym_constrain_range_for_size.default", [FIRST], "Invalid value range for -2"),
    ],
)
def test_an_assertion_on_data(name, arguments, message):
    nodes = [
        node("aten.select.int", "element", X, {"as_int": 0}, {"as_int": 0}),
        node("aten.gt.Scalar", "is_positive", tensor("element"), ONE),
        node("aten.Int.Tensor", FIRST, tensor("element")),
        node("_operator.gt", {"as_sym_bool": {"as_name": "holds"}}, FIRST, ONE),
    ]
    assert_fails_on_negatives([*nodes, node(f"aten.{name}", NONE, *arguments)], message)


@pytest.mark.parametrize("what", ["size", "stride"])
def test_an_assertion_on_layout(what):
    check = node("aten._assert_tensor_metadata.default", NONE, a=X, **{what: {"as_ints": [1]}})
    assert_fails_on_negatives([check], f"{what}s mismatch")


def assert_fails_on_negatives(nodes, message):
    module = load(zipped(records(program(nodes))))
    module(torch.tensor([2.0]))
    with pytest.raises(tvmlite.ExecutionError, match=message):
        module(torch.full((4,), -2.0)[::2])


@pytest.mark.parametrize(
    "call", ["sym_stride(x, 0)", "sym_storage_offset(x)", "sym_is_contiguous(x)"]
)
def test_a_question_about_layout(call):
    x = torch.randn(4, 3)[:, :2]
    assert_expression(f"torch.ops.aten.{call}", x=x)
