/* Losses over a score for each class. */
#include "ops/loss/loss.h"

static int class_dim(const tl_layout *scores) { return scores->rank > 1; }

/* The weight at argument `i` has an item for each class. */
static tl_status check_scores(tl_call *call, int i) {
    const tl_layout *scores = tl_arg_layout(call, 0);
    TL_REQUIRE(call, scores->rank > 0 && tl_dtype_is_float(scores->dtype),
               "expected floating point scores with at least 1 dimension");
    TL_REQUIRE(call,
               !tl_has_arg(call, i) ||
                   (tl_arg_layout(call, i)->rank == 1 &&
                    tl_arg_layout(call, i)->sizes[0] == scores->sizes[class_dim(scores)]),
               "weight tensor should be defined either for all classes or no classes");
    return TL_OK;
}

/* The class weights, shaped to broadcast with the scores. */
static tl_value weights_by_class(tl_call *call) {
    tl_value weights = call->args[2];
    for (int d = 2; d < tl_arg_layout(call, 0)->rank && tl_has_arg(call, 2); d++)
        weights = tl_unsqueezed(call, weights, -1);
    return weights;
}

typedef struct likelihood {
    tl_value counted; /* whether a target is not the ignored one */
    tl_value loss;    /* reduced */
    tl_value total_weight;
} likelihood;

static tl_value reduce_by_weight(tl_call *call, tl_value losses, tl_value total_weight) {
    int64_t reduction = tl_arg_int(call, 3);
    if (reduction == TL_EACH_LOSS) return TL_DO(call, "contiguous", losses);
    return reduction == TL_MEAN_LOSS ? tl_over(call, TL_DO(call, "sum", losses), total_weight)
                                     : TL_DO(call, "sum", losses);
}

/* The schema is (scores, target, weight, reduction, ignore_index). */
static tl_status negative_log_likelihood(tl_call *call, tl_value logs, likelihood *result) {
    const tl_layout *scores = tl_arg_layout(call, 0), *labels = tl_arg_layout(call, 1);
    tl_value target = call->args[1], dim = tl_int(class_dim(scores));
    TL_REQUIRE(call, labels->dtype == TL_INT64 || (labels->dtype == TL_UINT8 && scores->rank <= 2),
               "expected int64 targets");
    TL_REQUIRE(call, !tl_has_arg(call, 2) || tl_arg_layout(call, 2)->dtype == scores->dtype,
               "expected weights of the input's dtype");
    bool fits = scores->rank == 1 ? labels->rank <= 1 && tl_numel(labels) == 1
                                  : labels->rank == scores->rank - 1;
    for (int d = 0; fits && d < scores->rank - 1; d++)
        fits = labels->sizes[d] == scores->sizes[d + (d > 0)];
    TL_REQUIRE(call, fits, "the target's shape does not match the input's");
    target =
        tl_cast(call, scores->rank == 1 ? tl_reshaped(call, target, NULL, 0) : target, TL_INT64);
    result->counted = TL_DO(call, "ne.Scalar", target, call->args[4]);
    target = tl_only_where(call, result->counted, target);
    tl_value picked =
        TL_DO(call, "squeeze.dim",
              TL_DO(call, "gather", logs, dim, tl_unsqueezed(call, target, dim.i)), dim);
    tl_value weights =
        tl_has_arg(call, 2)
            ? tl_only_where(call, result->counted, TL_DO(call, "take", call->args[2], target))
            : tl_cast(call, result->counted, scores->dtype);
    result->total_weight = TL_DO(call, "sum", weights);
    tl_value losses =
        tl_only_where(call, result->counted, tl_times(call, TL_DO(call, "neg", picked), weights));
    result->loss = reduce_by_weight(call, losses, result->total_weight);
    return call->status;
}

/* A row's variant is the set of `1 << rank` that the scores may have. */
static tl_status run_nll_loss(tl_call *call) {
    TL_TRY(check_scores(call, 2));
    TL_REQUIRE(call, call->op->variant >> tl_arg_layout(call, 0)->rank & 1,
               "the input has the wrong number of dimensions");
    likelihood result;
    TL_TRY(negative_log_likelihood(call, call->args[0], &result));
    return tl_return(call, result.loss);
}

static tl_value minus_class_sum(tl_call *call, tl_value x) {
    tl_value dims = TL_INTS(call, class_dim(tl_arg_layout(call, 0)));
    return TL_DO(
        call, "neg",
        TL_DO(call, "sum.dim_IntList", tl_weighted(call, x, weights_by_class(call)), dims));
}

static tl_status run_cross_entropy(tl_call *call) {
    const tl_layout *scores = tl_arg_layout(call, 0);
    TL_TRY(check_scores(call, 2));
    double smoothing = tl_arg_float(call, 5) > 0 ? tl_arg_float(call, 5) : 0;
    TL_REQUIRE(call, smoothing <= 1, "label_smoothing must be between 0.0 and 1.0");
    tl_value logs = TL_DO(call, "log_softmax.int", call->args[0], tl_int(class_dim(scores)));
    tl_value kept = tl_float(1 - smoothing),
             spread = tl_float(smoothing / (double)scores->sizes[class_dim(scores)]);
    if (tl_same_shape(scores, tl_arg_layout(call, 1))) {
        TL_REQUIRE(call,
                   tl_dtype_is_float(tl_arg_layout(call, 1)->dtype) && tl_arg_int(call, 4) < 0,
                   "class probabilities must be floating point, and take no ignore_index");
        tl_value target = smoothing > 0 ? tl_plus(call, tl_times(call, call->args[1], kept), spread)
                                        : call->args[1];
        return tl_return(call,
                         tl_reduce_loss(call, minus_class_sum(call, tl_times(call, logs, target)),
                                        tl_arg_int(call, 3)));
    }
    likelihood result;
    TL_TRY(negative_log_likelihood(call, logs, &result));
    if (smoothing == 0) return tl_return(call, result.loss);
    tl_value uniform =
        reduce_by_weight(call, tl_only_where(call, result.counted, minus_class_sum(call, logs)),
                         result.total_weight);
    return tl_return(
        call, tl_plus(call, tl_times(call, result.loss, kept), tl_times(call, uniform, spread)));
}

/* The scores of the margin losses, as a matrix of samples by classes. */
static tl_status score_matrix(tl_call *call, int64_t sizes[2], tl_value *matrix) {
    const tl_layout *scores = tl_arg_layout(call, 0);
    sizes[0] = scores->rank == 2 ? scores->sizes[0] : 1;
    sizes[1] = scores->rank ? scores->sizes[scores->rank - 1] : 1;
    TL_REQUIRE(call, scores->rank <= 2 && sizes[1] > 0,
               "expected a non-empty vector or matrix, with an optional empty batch");
    TL_REQUIRE(call,
               (scores->dtype == TL_FLOAT32 || scores->dtype == TL_FLOAT64) &&
                   tl_arg_layout(call, 1)->dtype == TL_INT64,
               "expected floating point scores and int64 targets");
    *matrix = tl_reshaped(call, call->args[0], sizes, 2);
    return call->status;
}

static tl_status run_multi_margin(tl_call *call) {
    const tl_layout *labels = tl_arg_layout(call, 1);
    int64_t sizes[2], power = tl_number_as_int(call->args[2]);
    tl_value scores;
    TL_TRY(score_matrix(call, sizes, &scores));
    TL_REQUIRE(call, power == 1 || power == 2, "only p == 1 and p == 2 supported");
    TL_REQUIRE(call, labels->rank <= 1 && tl_numel(labels) == sizes[0], "inconsistent target size");
    TL_REQUIRE(call,
               !tl_has_arg(call, 4) || (tl_arg_layout(call, 4)->rank <= 1 &&
                                        tl_numel(tl_arg_layout(call, 4)) == sizes[1]),
               "inconsistent weight size");
    tl_value target = TL_DO(call, "reshape", call->args[1], TL_INTS(call, sizes[0], 1));
    tl_value gaps =
        tl_plus(call, tl_minus(call, scores, TL_DO(call, "gather", scores, tl_int(1), target)),
                call->args[3]);
    tl_value rivals = TL_DO(call, "ne.Tensor", TL_DO(call, "arange", tl_int(sizes[1])), target);
    gaps = tl_only_where(
        call, TL_DO(call, "logical_and", rivals, TL_DO(call, "gt.Scalar", gaps, tl_int(0))), gaps);
    if (power == 2) gaps = tl_times(call, gaps, gaps);
    if (tl_has_arg(call, 4))
        gaps = tl_times(call, gaps, TL_DO(call, "take", call->args[4], target));
    tl_value losses =
        tl_reshaped(call, TL_DO(call, "mean.dim", gaps, TL_INTS(call, 1)), sizes, labels->rank);
    return tl_return(call, tl_reduce_loss(call, losses, tl_arg_int(call, 5)));
}

/* The labels of a sample end at the first negative one. */
static double multilabel_margin(const double *scores, const int64_t *labels, int64_t classes,
                                bool *is_label) {
    int64_t count = 0;
    for (int64_t k = 0; k < classes; k++) is_label[k] = false;
    for (; count < classes && labels[count] >= 0; count++) is_label[labels[count]] = true;
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < classes; k++) {
            double gap = 1 - scores[labels[i]] + scores[k];
            if (!is_label[k] && gap > 0) total += gap;
        }
    return total / (double)classes;
}

static tl_status run_multilabel_margin(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0), *target = tl_arg_layout(call, 1);
    int64_t sizes[2];
    tl_value matrix;
    TL_TRY(score_matrix(call, sizes, &matrix));
    TL_REQUIRE(call,
               input->rank == 2 ? tl_same_shape(input, target)
                                : target->rank <= 1 && tl_numel(target) == sizes[1],
               "inconsistent target size");
    const tl_tensor *scores;
    TL_TRY(tl_contiguous_as(call, matrix.tensor, TL_FLOAT64, &scores));
    tl_value copy = tl_contiguous_clone(call, call->args[1]),
             losses = tl_blank(call, TL_FLOAT64, input->rank == 2, sizes);
    TL_TRY(call->status);
    const int64_t *labels = (const int64_t *)copy.tensor->data;
    for (int64_t i = 0; i < tl_numel(target); i++)
        TL_REQUIRE(call, labels[i] >= -1 && labels[i] < sizes[1], "target is out of range");
    bool *is_label = tl_scratch(call, sizes[1], sizeof(bool));
    if (!is_label) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < sizes[0]; i++)
        ((double *)losses.tensor->data)[i] = multilabel_margin(
            (const double *)scores->data + i * sizes[1], labels + i * sizes[1], sizes[1], is_label);
    return tl_return(
        call, tl_cast(call, tl_reduce_loss(call, losses, tl_arg_int(call, 2)), input->dtype));
}

#define LABELLED                                                                                   \
    "(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, SymInt ignore_index=-100"
#define NLL(name, ranks)                                                                           \
    { TL_DIRECT("aten::" name LABELLED ") -> Tensor", TL_PURE, run_nll_loss), .variant = (ranks) }

static const tl_op rows[] = {
    NLL("nll_loss", 1 << 1 | 1 << 2),
    NLL("nll_loss2d", 1 << 4),
    NLL("nll_loss_nd", INT32_MAX),
    {TL_DIRECT("aten::cross_entropy_loss" LABELLED ", float label_smoothing=0.) -> Tensor", TL_PURE,
               run_cross_entropy)},
    {TL_DIRECT(
        "aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, int reduction=1) -> Tensor",
        TL_PURE, run_multi_margin)},
    {TL_DIRECT(
        "aten::multilabel_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
        TL_DATA_DEPENDENT, run_multilabel_margin)},
};
TL_OPERATORS(class_losses, rows);
