"""The updates of a functional graph become writes again, where no one can tell."""

import random

import pytest
import torch
from comparison import compare, sharing, twin
from exporting import compiled_graph, traced
from torch import randn

aten = torch.ops.aten
COPIES = {"aten::copy", "aten::select_scatter", "aten::slice_scatter", "aten::diagonal_scatter"}
COPIES |= {"aten::index_put", "aten::index_copy", "aten::copy_", "aten::scatter"}


def check(graph, args):
    """Gives the operators that still copy a whole tensor."""
    ours, theirs = twin(args), twin(args)
    module = compiled_graph(graph)
    got, want = module(torch.empty(0), *ours), tuple(graph(*theirs))
    compare((got, ours), (want, theirs))
    assert sharing((got, ours)) == sharing((want, theirs))
    return COPIES & module.op_counts().keys()


def arguments():
    return randn(3, 4, 4), randn(4), torch.tensor([2])


def assign_rows(cache, x, at):
    cache[:, :, at] = x[0]
    seen = cache.sum()
    cache[1, 1:3] = x
    cache[2].index_copy_(0, at, x[None])
    return seen, cache * 2


def add_through_views(cache, x, at):
    cache.view(-1)[2:6].add_(x)
    cache.transpose(0, 2)[1, 2].mul_(x[:3])
    cache[0].diagonal().copy_(x)
    return cache.sum(0)


def fill_a_new_tensor(cache, x, at):
    out = cache + 1
    for i in range(3):
        out[i, 1] = out[i - 1, 1] * x
    out[0][at] = x
    return out


@pytest.mark.parametrize("function", [assign_rows, add_through_views, fill_a_new_tensor])
def test_nothing_is_copied_whole(function):
    graph = traced(torch.func.functionalize(function), arguments())
    assert "_scatter" in graph.code
    assert check(graph, arguments()) == set()


def read_the_old_elements(cache, x, at):
    new = cache.index_put([at], x)
    old = cache.sum()
    cache.copy_(new)
    return old


def read_them_through_a_list(cache, x, at):
    views = torch.broadcast_tensors(cache, x)
    new = cache.index_put([at], x)
    old = torch.cat([views[0], views[1]])
    cache.copy_(new)
    return old


def return_a_view_of_the_update(cache, x, at):
    new = cache.select_scatter(x.expand(4, 4), 0, 1)
    cache.copy_(new)
    return new[1]


def update_from_itself(cache, x, at):
    return cache.copy_(cache.index_put([torch.tensor([1, 0]).add(0)], cache[:2])).sum()


def shift_from_itself(cache, x, at):
    return cache.copy_(cache.slice_scatter(cache[:2], 0, 1)).sum()


def write_back_transposed(cache, x, at):
    return cache.copy_(cache.index_put([at], x).transpose(1, 2)).sum()


def write_back_elsewhere(cache, x, at):
    return cache[0].copy_(cache[1].index_put([at], x)).sum()


def update_an_expanded_tensor(cache, x, at):
    return (x + 1).expand(4, 4).index_put([at], x)


def keep_an_intermediate(cache, x, at):
    old = cache + 1
    return old.select_scatter(cache[0], 0, 1), old


@pytest.mark.parametrize(
    "function",
    [
        read_the_old_elements,
        read_them_through_a_list,
        return_a_view_of_the_update,
        update_from_itself,
        shift_from_itself,
        write_back_transposed,
        write_back_elsewhere,
        update_an_expanded_tensor,
        keep_an_intermediate,
    ],
)
def test_a_write_that_would_show_is_not_made(function):
    check(traced(function, arguments()), arguments())


def random_function(seed):
    """Updates, views, writes and reads of 4 x 4 matrices, on one another at random."""

    def function(a, b, at):
        draw, matrices, seen = random.Random(seed), [a, b], []

        def pick():
            return matrices[-min(len(matrices), int(draw.expovariate(0.5)) + 1)]

        steps = [
            lambda: pick().index_put([at], pick()[0]),
            lambda: pick().select_scatter(pick()[1], draw.randrange(2), 2),
            lambda: pick().slice_scatter(pick()[:2], 0, 1, 3),
            lambda: (x := pick()).slice_scatter(x[1:].index_put([at], pick()[0]), 0, 1),
            lambda: aten.copy(pick(), pick()),
            lambda: pick().t(),
            lambda: pick() + 1,
            lambda: pick().mul_(2),
            lambda: draw.choice(matrices[:2]),
            lambda: draw.choice(matrices[:2]).copy_(pick().index_put([at], pick()[3] * 2)),
            lambda: seen.append(torch.stack([pick(), draw.choice(matrices)])) or pick(),
        ]
        for _ in range(draw.randrange(2, 8)):
            matrices.append(draw.choice(steps)())
        if draw.random() < 0.7:
            target, last = draw.choice(matrices[:2]), matrices[-1]
            target.copy_(last if last._base is None else last.clone())
        return [*seen, draw.choice(matrices) if draw.random() < 0.5 else a + b]

    return function


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1500), marks=pytest.mark.slow)]
)
def test_random_functional_graphs(seeds):
    args = randn(4, 4), randn(4, 4), torch.tensor([2])
    compared = 0
    for seed in seeds:
        try:
            graph = traced(random_function(seed), args)
        except RuntimeError:  # a copy between tensors that overlap
            continue
        check(graph, args)
        compared += 1
    assert compared > len(seeds) // 2
