"""The losses, in each of their reductions."""

import pytest
import torch
from comparison import assert_expression
from samples import layouts, sample


def check_reductions(source, **args):
    for reduction in ("none", "mean", "sum"):
        assert_expression(f"F.{source}, reduction=r)", r=reduction, **args)


@pytest.mark.parametrize(
    "source",
    [
        "l1_loss(x, y",
        "mse_loss(x, y",
        "smooth_l1_loss(x, y, beta=0.5",
        "huber_loss(x, y, delta=0.5",
        "soft_margin_loss(x, y.sign()",
        "kl_div(x, y.abs()",
        "binary_cross_entropy(x.sigmoid(), y.sigmoid(), y[0].abs()",
        "binary_cross_entropy_with_logits(x, y.sigmoid(), pos_weight=y[0].abs()",
        "poisson_nll_loss(x, y.abs() * 3, full=True",
        "hinge_embedding_loss(x, y.sign()",
        "margin_ranking_loss(x, y, (x + y).sign(), 0.5",
        "triplet_margin_loss(x, y, y.flip(0), swap=True",
        "cosine_embedding_loss(x, y, y[:, 0].sign()",
        "cross_entropy(x, y.softmax(1), y[0].abs(), label_smoothing=0.2",
        "cross_entropy(x, y.argmax(1), y[0].abs(), ignore_index=1, label_smoothing=0.2",
        "nll_loss(x, y.argmax(1)",
        "multi_margin_loss(x, y.argmax(1), 2, weight=y[0].abs()",
        "multilabel_margin_loss(x, y.argsort(1) - 1",
    ],
)
def test_loss(source):
    for x in layouts(5, 4):
        check_reductions(source, x=x, y=sample(5, 4))


@pytest.mark.parametrize("name", ["mse_loss", "smooth_l1_loss", "huber_loss"])
def test_target_of_another_dtype(name):
    for dtype in (torch.bool, torch.float64):
        check_reductions(f"{name}(x, y", x=sample(3), y=sample(3, dtype=dtype))


def test_classes_of_pixels():
    labels = torch.randint(0, 3, (2, 4, 5))
    labels[0, 0] = -100
    check_reductions("cross_entropy(x, t, w", x=sample(2, 3, 4, 5), t=labels, w=torch.rand(3))
    for label in (-1, 3):
        assert_expression(
            "F.cross_entropy(x, t)", x=sample(1, 3), t=torch.tensor([label]), raises=True
        )


def test_ctc():
    check_reductions(
        "ctc_loss(x, t, frames, lengths",
        x=sample(9, 3, 4).log_softmax(2),
        t=torch.tensor([[1, 1, 2], [3, 2, 1], [2, 2, 2]]),
        frames=torch.tensor([9, 5, 3]),
        lengths=torch.tensor([3, 0, 3]),
    )
