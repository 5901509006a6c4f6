"""Calls with thousands of arrays, whose cost must not go by their pairs."""

from typing import List

import numpy as np
import pytest
import torch

import tvmlite


def bump_written(written: List[torch.Tensor], read: List[torch.Tensor]):
    for item in written:
        item.add_(1)
    return len(read)


@pytest.fixture(scope="module")
def bump():
    return tvmlite.compile(bump_written)


@pytest.mark.parametrize("transposed", [False, True], ids=["rows", "columns"])
def test_many_copied_arrays_are_written_without_comparing_pairs(bump, transposed, monkeypatch):
    monkeypatch.delattr(np, "shares_memory")
    table = np.zeros((300, 300), ">f4")
    lines = list(table.T[:, ::-1] if transposed else table)
    bump(lines[::2], lines[1::2] + [line[1:] for line in lines[1::2]] * transposed)
    assert (table.T if transposed else table).sum(1).tolist() == [300, 0] * 150


@pytest.mark.parametrize(
    "intruder",
    [lambda t: t[3], lambda t: t.view("f4")[::-1, 77], lambda t: t.view("u1")[4, 7:8]],
    ids=["copied row", "native column", "one byte"],
)
def test_one_overlap_among_many_is_refused(bump, intruder):
    table = np.zeros((5, 100), ">f4")
    with pytest.raises(
        tvmlite.UnsupportedError, match="'written', which shares memory with 'read'"
    ):
        bump(list(table.T), [intruder(table)])
    assert not table.any()


def test_many_constants_are_returned_and_their_views_still_share():
    class Bank(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.items = [torch.full((3,), i) for i in range(2000)]

        def forward(self, start: int):
            return self.items[start:], [item[1:] for item in self.items]

    items, tails = tvmlite.compile(Bank())(1)
    assert [item[0] for item in items] == list(range(1, 2000))
    assert all(map(np.shares_memory, items, tails[1:])) and tails[0].tolist() == [0, 0]
