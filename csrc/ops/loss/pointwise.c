/* Losses that are a formula of a prediction and a target. */
#include <math.h>

#include "ops/loss/loss.h"
#include "values/promotion.h"

/* A row's data is its formula, and its variant the position of `reduction`. */
typedef struct loss {
    tl_status (*formula)(tl_call *call, tl_value x, tl_value y, tl_value *losses);
} loss;

static tl_status run_loss(tl_call *call) {
    const loss *row = call->op->data;
    tl_value losses;
    TL_TRY(row->formula(call, call->args[0], call->args[1], &losses));
    return tl_return(call, tl_reduce_loss(call, losses, tl_arg_int(call, call->op->variant)));
}

static tl_status check_floats(tl_call *call) {
    tl_dtype dtype = tl_result_dtype(call->args, 2);
    return tl_dtype_is_float(dtype) ? TL_OK : tl_raise(call, "expected floating point tensors");
}

/* Unlike subtraction, this takes a bool operand. */
static tl_value error_of(tl_call *call, tl_value x, tl_value y) {
    tl_dtype dtype = tl_result_dtype(call->args, 2);
    return tl_dtype_exists(dtype) ? tl_minus(call, tl_cast(call, x, dtype), tl_cast(call, y, dtype))
                                  : x;
}

static tl_value one_minus(tl_call *call, tl_value x) {
    return TL_DO(call, "rsub.Scalar", x, tl_int(1));
}

static tl_status absolute_error(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    *losses = TL_DO(call, "abs", tl_minus(call, x, y));
    return TL_OK;
}

static tl_status squared_error(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    tl_value error = error_of(call, x, y);
    *losses = tl_times(call, error, error);
    return check_floats(call);
}

/* Quadratic up to an error of `knee`, and beyond it a line of this slope. */
static tl_status blend(tl_call *call, tl_value x, tl_value y, double knee, double slope,
                       tl_value *losses) {
    tl_value error = TL_DO(call, "abs", error_of(call, x, y));
    *losses = TL_DO(call, "where.self", TL_DO(call, "lt.Scalar", error, tl_float(knee)),
                    tl_times(call, tl_times(call, error, error), tl_float(0.5 * slope / knee)),
                    tl_times(call, tl_minus(call, error, tl_float(0.5 * knee)), tl_float(slope)));
    return check_floats(call);
}

static tl_status smooth_error(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    TL_REQUIRE(call, tl_arg_float(call, 3) >= 0, "negative values for beta are not supported");
    return blend(call, x, y, tl_arg_float(call, 3), 1, losses);
}

/* For the losses that PyTorch writes into a tensor like the input. */
static tl_value laid_out_like(tl_call *call, tl_value x, tl_value losses) {
    const tl_layout *like = &x.tensor->layout, *own = &losses.tensor->layout;
    if (tl_same_layout(like, own) || !tl_same_shape(like, own))
        return tl_cast(call, losses, like->dtype);
    return TL_DO(call, "copy_", TL_DO(call, "empty_like", x), losses);
}

static tl_status huber(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    TL_REQUIRE(call, tl_arg_float(call, 3) > 0, "non-positive values for delta are not supported");
    TL_REQUIRE(call, tl_dtype_is_float(x.tensor->layout.dtype), "expected a floating point input");
    TL_TRY(blend(call, x, y, tl_arg_float(call, 3), tl_arg_float(call, 3), losses));
    *losses = laid_out_like(call, x, *losses);
    return TL_OK;
}

static tl_status soft_margin(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    tl_value margins = TL_DO(call, "mul_.Tensor", TL_DO(call, "neg", x), y);
    *losses = TL_DO(call, "log1p_", TL_DO(call, "exp_", margins));
    return TL_OK;
}

static tl_status divergence(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    TL_REQUIRE(call,
               tl_dtype_is_float(x.tensor->layout.dtype) &&
                   tl_dtype_is_float(y.tensor->layout.dtype),
               "expected floating point tensors");
    *losses = tl_arg_bool(call, 3)
                  ? tl_times(call, TL_DO(call, "exp", y), tl_minus(call, y, x))
                  : tl_minus(call, TL_DO(call, "xlogy.Tensor", y, y), tl_times(call, y, x));
    return TL_OK;
}

static tl_status binary_entropy(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    TL_TRY(check_floats(call));
    TL_REQUIRE(call, x.tensor->layout.dtype == y.tensor->layout.dtype,
               "expected input and target of one dtype");
    for (int i = 0; i < 2; i++) {
        tl_value clamped = TL_DO(call, "clamp", call->args[i], tl_int(0), tl_int(1));
        TL_REQUIRE(call, !tl_holds_anywhere(call, TL_DO(call, "ne.Tensor", clamped, call->args[i])),
                   "all elements of input and target should be between 0 and 1");
    }
    tl_value lowest = tl_int(-100);
    tl_value misses = TL_DO(call, "clamp_min", TL_DO(call, "log1p", TL_DO(call, "neg", x)), lowest);
    tl_value hits = TL_DO(call, "clamp_min", TL_DO(call, "log", x), lowest);
    *losses = tl_minus(call, tl_times(call, misses, tl_minus(call, y, tl_int(1))),
                       tl_times(call, hits, y));
    *losses = laid_out_like(call, x, *losses);
    if (tl_has_arg(call, 2)) TL_DO(call, "mul_.Tensor", *losses, call->args[2]);
    return TL_OK;
}

static tl_status logit_entropy(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    tl_value log_odds = TL_DO(call, "log_sigmoid", x);
    if (tl_has_arg(call, 3))
        TL_DO(
            call, "mul_.Tensor", log_odds,
            tl_plus(call, tl_times(call, tl_minus(call, call->args[3], tl_int(1)), y), tl_int(1)));
    *losses =
        TL_DO(call, "sub_.Tensor",
              TL_DO(call, "mul_.Tensor", laid_out_like(call, y, one_minus(call, y)), x), log_odds);
    if (tl_has_arg(call, 2)) TL_DO(call, "mul_.Tensor", *losses, call->args[2]);
    return TL_OK;
}

static tl_status poisson(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    *losses =
        tl_arg_bool(call, 2)
            ? tl_minus(call, TL_DO(call, "exp", x), tl_times(call, y, x))
            : tl_minus(call, x,
                       tl_times(call, y, TL_DO(call, "log", tl_plus(call, x, call->args[4]))));
    if (!tl_arg_bool(call, 3)) return TL_OK;
    tl_value spread =
        tl_times(call, TL_DO(call, "log", tl_times(call, y, tl_float(2 * M_PI))), tl_float(0.5));
    tl_value stirling =
        tl_plus(call, tl_minus(call, tl_times(call, y, TL_DO(call, "log", y)), y), spread);
    TL_DO(call, "add_.Tensor", *losses,
          TL_DO(call, "masked_fill.Scalar", stirling, TL_DO(call, "le.Scalar", y, tl_int(1)),
                tl_int(0)));
    return TL_OK;
}

static tl_status hinge_embedding(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    tl_value apart = tl_hinge(call, tl_minus(call, TL_DO(call, "full_like", x, call->args[2]), x));
    *losses = tl_plus(call, tl_only_where(call, TL_DO(call, "ne.Scalar", y, tl_int(1)), apart),
                      tl_only_where(call, TL_DO(call, "ne.Scalar", y, tl_int(-1)), x));
    return TL_OK;
}

static tl_status margin_ranking(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    *losses = tl_hinge(
        call, tl_plus(call, tl_times(call, TL_DO(call, "neg", call->args[2]), tl_minus(call, x, y)),
                      call->args[3]));
    return TL_OK;
}

static tl_status triplet_margin(tl_call *call, tl_value anchor, tl_value positive,
                                tl_value *losses) {
    TL_REQUIRE(call,
               tl_arg_layout(call, 0)->rank == tl_arg_layout(call, 1)->rank &&
                   tl_arg_layout(call, 0)->rank == tl_arg_layout(call, 2)->rank,
               "all input tensors should have the same number of dimensions");
    tl_value negative = call->args[2], order = call->args[4], eps = call->args[5];
    tl_value near = TL_DO(call, "pairwise_distance", anchor, positive, order, eps);
    tl_value far = TL_DO(call, "pairwise_distance", anchor, negative, order, eps);
    if (tl_arg_bool(call, 6))
        far = TL_DO(call, "minimum", far,
                    TL_DO(call, "pairwise_distance", positive, negative, order, eps));
    *losses = tl_hinge(call, tl_minus(call, tl_plus(call, near, call->args[3]), far));
    return TL_OK;
}

static tl_value dot_last(tl_call *call, tl_value a, tl_value b) {
    return TL_DO(call, "sum.dim_IntList", tl_times(call, a, b), TL_INTS(call, -1));
}

static tl_status cosine_embedding(tl_call *call, tl_value x, tl_value y, tl_value *losses) {
    tl_value target = call->args[2], tiny = tl_float(1e-12);
    int rank = target.tensor->layout.rank + 1;
    TL_REQUIRE(call, rank <= 2 && x.tensor->layout.rank == rank && y.tensor->layout.rank == rank,
               "expected a 0D or 1D target, and inputs with one more dimension");
    tl_value lengths = tl_times(call, tl_plus(call, dot_last(call, x, x), tiny),
                                tl_plus(call, dot_last(call, y, y), tiny));
    tl_value cosine = tl_over(call, dot_last(call, x, y), TL_DO(call, "sqrt", lengths));
    *losses = tl_plus(
        call,
        tl_only_where(call, TL_DO(call, "eq.Scalar", target, tl_int(1)), one_minus(call, cosine)),
        tl_only_where(call, TL_DO(call, "eq.Scalar", target, tl_int(-1)),
                      tl_hinge(call, tl_minus(call, cosine, call->args[3]))));
    return TL_OK;
}

#define ROW(schema, flags, formula, reduction)                                                     \
    {                                                                                              \
        TL_DIRECT("aten::" schema " -> Tensor", flags, run_loss), .variant = (reduction),          \
                                                                  .data = &(const loss) {          \
            formula                                                                                \
        }                                                                                          \
    }
#define LOSS(schema, formula, reduction) ROW(schema, TL_PURE, formula, reduction)

static const tl_op rows[] = {
    LOSS("l1_loss(Tensor self, Tensor target, int reduction=1)", absolute_error, 2),
    LOSS("mse_loss(Tensor self, Tensor target, int reduction=1)", squared_error, 2),
    LOSS("smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.)", smooth_error,
         2),
    LOSS("huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.)", huber, 2),
    LOSS("soft_margin_loss(Tensor self, Tensor target, int reduction=1)", soft_margin, 2),
    LOSS("kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False)",
         divergence, 2),
    ROW("binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=1)",
        TL_DATA_DEPENDENT, binary_entropy, 3),
    LOSS(
        "binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=1)",
        logit_entropy, 4),
    LOSS(
        "poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction)",
        poisson, 5),
    LOSS("hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1)",
         hinge_embedding, 3),
    LOSS(
        "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1)",
        margin_ranking, 4),
    LOSS(
        "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., float p=2., float eps=1e-06, bool swap=False, int reduction=1)",
        triplet_margin, 7),
    LOSS(
        "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., int reduction=1)",
        cosine_embedding, 4),
};
TL_OPERATORS(pointwise_losses, rows);
