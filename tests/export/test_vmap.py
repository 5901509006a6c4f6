"""vmap, which an exported graph holds as marks around nodes that are written for one item."""

import pytest
import torch
import torch.nn.functional as F
from exporting import assert_program_matches, export, module_of
from torch import arange, randn, vmap

import tvmlite


def test_a_mask_is_made_without_a_loop_over_its_elements():
    def forward(m, padding):
        def is_seen(b, i, j):
            return (j <= i).to(padding.device) & torch.ops.aten.index(padding, [b, j]).bool()

        for dims in ((None, None, 0), (None, 0, None), (0, None, None)):
            is_seen = vmap(is_seen, dims)
        return is_seen(arange(padding.size(0)), arange(3), arange(padding.size(1)))

    calls = [(torch.randint(2, shape),) for shape in ((4, 5), (2, 7))]
    module = assert_program_matches(export(module_of(forward), calls), calls)
    assert "tl::join_batch" not in module.op_counts()


def any_operators(m, x, w):
    def on_item(item):
        return item.sum(0) + w[0], F.linear(item, w), item * item.size(1), w * 2, *item.split(2)

    return vmap(on_item, 1)(x), vmap(vmap(torch.dot, (1, None)), (2, None))(x, w[0, :3])


def promotion(m, x, w):
    numbers, wide = x[0, 0], w[0, 0].double()
    return (
        vmap(torch.mul)(numbers.double(), x.permute(2, 0, 1)),
        vmap(lambda number: number * wide)(numbers),
        vmap(lambda number: torch.where(number > 0, number, w.int()))(numbers.long()),
    )


def writes(m, x, w):
    def on_item(item):
        made = item.new_zeros(2, 5)
        made[1] = item[0]
        item[2].mul_(2)
        return made, item[1:3]

    made, view = vmap(on_item)(x)
    return made, view.add_(1).sum()


@pytest.mark.parametrize("forward", [any_operators, promotion, writes])
def test_each_item_is_treated_as_a_tensor_of_its_own(forward):
    call = (randn(3, 4, 5), randn(2, 5))
    program = torch.export.export(module_of(forward), call)
    assert_program_matches(program, [call], through_file=False, strides=False)


def test_random_numbers_need_the_decomposed_program():
    noisy = vmap(lambda row: row + torch.rand(2), randomness="different")
    program = torch.export.export(module_of(lambda m, x: noisy(x)), (randn(3, 2),))
    with pytest.raises(tvmlite.UnsupportedError, match=r"random numbers.*run_decompositions"):
        tvmlite.compile(program)
