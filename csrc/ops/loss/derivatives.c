/* The derivatives of losses. */
#include "ops/derivative.h"

/* clang-format off */
const tl_derivative tl_loss_derivatives[] = {
    {"l1_loss mse_loss soft_margin_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy "
     "binary_cross_entropy_with_logits poisson_nll_loss hinge_embedding_loss margin_ranking_loss "
     "cosine_embedding_loss triplet_margin_loss cross_entropy_loss multi_margin_loss",
     TL_BY_PARTS},
    {"nll_loss nll_loss2d nll_loss_nd",
     "counts = target != ignore_index; classes = where(counts, target, 0);"
     "w = given(weight) ? where(counts, take(weight, classes), 0) : to(counts, dtype(result));"
     "g = where(counts, -w * (reduction == 1 ? grad / sum(w) : grad), 0);"
     "dim = rank(self) == 1 ? 0 : 1;"
     "self: tl::add_along(sum, shape(self), rank(self) == rank(target) ? g"
     " : unsqueeze(g, dim), dim, rank(self) == rank(target) ? classes : unsqueeze(classes, dim))"},
    {0},
};
/* clang-format on */
