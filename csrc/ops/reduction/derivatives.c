/* The derivatives of reductions, scans and norms, and of sorting. */
#include "ops/derivative.h"

/* clang-format off */
/* `d` lists the reduced dims, and KEPT puts them back with length 1. */
#define DIMS "d = tl::dims(rank(self), dim);"
#define KEPT(tensor) "tl::keep_dims(" tensor ", d, keepdim)"
#define REDUCED DIMS "g = " KEPT("grad") "; r = " KEPT("result") ";"
#define COUNT "tl::count(shape(self), d)"
/* The elements that equal the result share its gradient. */
#define SHARED(g, is_extreme) "where(" is_extreme ", " g " / sum(" is_extreme ", d, true), 0)"
#define PICKED(g, indices) \
    "self: rank(self) == 0 ? grad : tl::add_along(sum, shape(self), " g ", dim, " indices ")"
#define FREEDOM \
    "n = " COUNT " - (given(unbiased) ? (unbiased ? 1 : 0) : given(correction) ? correction : 1);" \
    "c = self - mean(self, d, true);"
#define VARIANCE "g * c * (2.0 / prim::max(n * 1.0, 0.0))"
#define DEVIATION "where(r == 0, 0, g / r) * c * (1.0 / prim::max(n * 1.0, 0.0))"
#define MEAN_TOO " + " KEPT("grad1") " / " COUNT
#define VECTOR_NORM(p) REDUCED "p = " p "; x = to(self, dtype(result)); self: " TL_NORM_GRADIENT
#define SUM_FROM_END(x) "flip(cumsum(flip(" x ", [dim]), dim), [dim])"
/* For a layer that scales `x` to variance 1 over the dims `d`: `n` is the result, and `dx` the
 * gradient of `x` if `g` is that of `n`. */
#define STANDARDIZED \
    "c = x - mean(x, d, true); s = rsqrt(mean(c * c, d, true) + eps); n = c * s;" \
    "dx = s * (g - mean(g, d, true) - n * mean(g * n, d, true));"
#define CONSTANT_STATISTICS "result1: none; result2: none"
#define LAST_DIMS \
    "d = tl::last_dims(len(normalized_shape)); x = input;" \
    "g = given(weight) ? grad * weight : grad;"
#define LAST_AFFINE \
    "weight: sum_to_size(grad * n, shape(weight)); bias: sum_to_size(grad, shape(bias));" \
    CONSTANT_STATISTICS
#define BY_CHANNEL(tensor) "tl::by_channel(" tensor ", rank(input))"
#define CHANNEL_SUM(tensor) "sum(" tensor ", tl::dims_but_channels(rank(input)))"
#define WEIGHTED "(given(weight) ? grad * " BY_CHANNEL("weight") " : grad)"
#define GROUPS(tensor, count) \
    "flatten(unflatten(" tensor ", 1, [" count ", floordiv(size(input, 1), " count ")]), 2)"
#define GROUP_NORM(count, more) \
    "d = [2]; x = " GROUPS("input", count) "; g = " GROUPS(WEIGHTED, count) ";" \
    STANDARDIZED "input: reshape(dx" more ", shape(input));" \
    "weight: " CHANNEL_SUM("grad * reshape(n, shape(input))") "; bias: " CHANNEL_SUM("grad")
#define BATCH_NORM(trains) \
    "d = tl::dims_but_channels(rank(input)); x = input; g = " WEIGHTED ";" \
    STANDARDIZED "fixed = " BY_CHANNEL("rsqrt(running_var + eps)") ";" \
    "input: " trains " ? dx : g * fixed;" \
    "weight: sum(grad * (" trains " ? n : (x - " BY_CHANNEL("running_mean") ") * fixed), d);" \
    "bias: sum(grad, d); running_mean: none; running_var: none;" CONSTANT_STATISTICS

const tl_derivative tl_reduction_derivatives[] = {
    /* sums.c, extremes.c, logsumexp.c and variance.c */
    {"sum", REDUCED "self: expand(g, shape(self))"},
    {"mean", REDUCED "self: expand(g / " COUNT ", shape(self))"},
    {"nansum", REDUCED "self: g * (self == self)"},
    {"nanmean", REDUCED "counts = self == self; self: g / sum(counts, d, true) * counts"},
    {"prod", REDUCED "self: g * tl::product_of_others(to(self, dtype(result)), d, r)"},
    {"max min median nanmedian",
     REDUCED "top = (self == r) | (isnan(self) & isnan(r)); self: " SHARED("g", "top")},
    {"amax amin", REDUCED "top = self == r; self: g / sum(top, d, true) * top"},
    {"aminmax", REDUCED "low = self == r; top = self == " KEPT("result1") ";"
     "self: g / sum(low, d, true) * low + " KEPT("grad1") " / sum(top, d, true) * top"},
    {"max.dim min.dim median.dim nanmedian.dim mode kthvalue",
     DIMS PICKED(KEPT("grad"), KEPT("result1"))},
    {"logsumexp special_logsumexp", REDUCED "self: g * exp(self - r)"},
    {"var", REDUCED FREEDOM "self: " VARIANCE},
    {"std", REDUCED FREEDOM "self: " DEVIATION},
    {"var_mean", REDUCED FREEDOM "self: " VARIANCE MEAN_TOO},
    {"std_mean", REDUCED FREEDOM "self: " DEVIATION MEAN_TOO},

    /* vector_norm.c */
    {"norm frobenius_norm", VECTOR_NORM("given(p) ? p : 2")},
    {"linalg_vector_norm", VECTOR_NORM("ord")},
    {"dist renorm norm_except_dim _weight_norm", TL_BY_PARTS},

    /* scans.c, softmax.c and differences.c */
    {"cumsum", "self: rank(self) == 0 ? grad : " SUM_FROM_END("grad")},
    {"cumprod",
     "x = to(self, dtype(result)); zeros = cumsum(x == 0, dim);"
     "is_first = (x == 0) & (zeros == 1);"
     "self: rank(self) == 0 ? grad : where(zeros == 0, " SUM_FROM_END("grad * result")
     " / where(x == 0, 1, x), where(is_first, "
     SUM_FROM_END("grad * cumprod(where(is_first, x + 1, x), dim)") ", 0))"},
    {"logcumsumexp",
     "size = log(abs(grad)) - result;"
     "gains = flip(logcumsumexp(flip(where(grad > 0, size, -inf), [dim]), dim), [dim]);"
     "losses = flip(logcumsumexp(flip(where(grad < 0, size, -inf), [dim]), dim), [dim]);"
     "self: rank(self) == 0 ? grad : exp(gains + self) - exp(losses + self)"},
    {"cummax cummin sort topk", PICKED("grad", "result1")},
    {"softmax special_softmax _softmax _safe_softmax",
     "g = grad * result; self: g - result * sum(g, [dim], true)"},
    {"log_softmax special_log_softmax _log_softmax",
     "self: grad - exp(result) * sum(grad, [dim], true)"},
    {"diff trapezoid trapz cumulative_trapezoid gradient msort instance_norm", TL_BY_PARTS},

    /* layer_norm.c, group_norm.c and convolution/batch_norm.c */
    {"layer_norm native_layer_norm", LAST_DIMS STANDARDIZED "input: dx;" LAST_AFFINE},
    {"rms_norm _fused_rms_norm",
     LAST_DIMS "e = given(eps) ? eps : dtype(input) == 7 ? 2.220446049250313e-16"
     " : 1.1920928955078125e-7; s = rsqrt(mean(x * x, d, true) + e); n = x * s;"
     "input: s * (g - n * mean(g * n, d, true));" LAST_AFFINE},
    {"group_norm", GROUP_NORM("num_groups", "")},
    {"native_group_norm",
     GROUP_NORM("group",
                " + (unsqueeze(grad1, 2) - unsqueeze(grad2, 2) * s * s * n) / size(x, 2)")},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_batch_norm_no_update",
     BATCH_NORM("training")},
    {"_batch_norm_with_update", BATCH_NORM("true")},

    {"tl::by_channel", "self: reshape(grad, shape(self))"},
    {"tl::product_of_others", TL_BY_PARTS},
    {0},
};
/* clang-format on */

static tl_status return_dims(tl_call *call, int64_t rank, uint32_t chosen) {
    int64_t dims[TL_MAX_RANK];
    int count = 0;
    for (int d = 0; d < rank; d++)
        if (chosen >> d & 1) dims[count++] = d;
    return tl_int_list_new(dims, count, call->results, call->err);
}

static tl_status read_rank(tl_call *call, int i, int *rank) {
    TL_REQUIRE(call, tl_arg_int(call, i) >= 0 && tl_arg_int(call, i) <= TL_MAX_RANK,
               "no tensor has this rank");
    *rank = (int)tl_arg_int(call, i);
    return TL_OK;
}

/* The dims that a reduction's argument names, in order. None and [] name all. */
static tl_status run_dims(tl_call *call) {
    int rank, dim;
    uint32_t chosen;
    TL_TRY(read_rank(call, 0, &rank));
    if (call->args[1].tag == TL_TAG_LIST || !tl_has_arg(call, 1)) {
        TL_TRY(tl_arg_dim_set(call, 1, rank, &chosen));
        return return_dims(call, rank, chosen ? chosen : ~0U);
    }
    TL_TRY(tl_arg_dim(call, 1, rank, &dim));
    return return_dims(call, rank, 1U << dim);
}

static tl_status run_dims_but_channels(tl_call *call) {
    int rank;
    TL_TRY(read_rank(call, 0, &rank));
    return return_dims(call, rank, ~2U);
}

static tl_status run_last_dims(tl_call *call) {
    int count;
    int64_t dims[TL_MAX_RANK];
    TL_TRY(read_rank(call, 0, &count));
    for (int i = 0; i < count; i++) dims[i] = i - count;
    return tl_int_list_new(dims, count, call->results, call->err);
}

static tl_status run_count(tl_call *call) {
    tl_layout layout;
    uint32_t dims;
    TL_TRY(tl_arg_shape(call, 0, TL_BOOL, &layout));
    TL_TRY(tl_arg_dim_set(call, 1, layout.rank, &dims));
    int64_t count = 1;
    for (int d = 0; d < layout.rank; d++)
        count = tl_wrapping_mul(count, dims >> d & 1 ? layout.sizes[d] : 1);
    return tl_return(call, tl_int(count));
}

/* A view with dims of length 1 put in at these places of the result. */
static tl_status return_with_unit_dims(tl_call *call, int64_t rank, uint32_t units) {
    const tl_layout *source = tl_arg_layout(call, 0);
    TL_REQUIRE(call, rank <= TL_MAX_RANK && source->rank + __builtin_popcount(units) == rank,
               "the dims do not fit the tensor");
    tl_tensor *view;
    TL_TRY(tl_view_result(call, 0, tl_arg_tensor(call, 0), &view));
    view->layout.rank = (int32_t)rank;
    for (int d = 0, from = 0; d < rank; d++) {
        bool is_unit = units >> d & 1;
        view->layout.sizes[d] = is_unit ? 1 : source->sizes[from];
        view->layout.strides[d] = is_unit ? 1 : source->strides[from++];
    }
    return TL_OK;
}

static tl_status run_keep_dims(tl_call *call) {
    int rank = tl_arg_layout(call, 0)->rank;
    if (tl_has_arg(call, 2) && tl_arg_bool(call, 2)) return return_with_unit_dims(call, rank, 0);
    uint32_t dims;
    int64_t full_rank = rank + tl_arg_list(call, 1)->count;
    TL_TRY(tl_check_rank(full_rank, call->err));
    TL_TRY(tl_arg_dim_set(call, 1, (int)full_rank, &dims));
    return return_with_unit_dims(call, full_rank, dims);
}

static tl_status run_by_channel(tl_call *call) {
    int rank;
    TL_TRY(read_rank(call, 1, &rank));
    if (rank < 2) return return_with_unit_dims(call, 1, 0);
    return return_with_unit_dims(call, rank, ((1U << rank) - 1) & ~2U);
}

/* The product of all that is before each element along the last dim. */
static tl_value products_before(tl_call *call, tl_value x) {
    tl_value last = tl_int(-1),
             shifted = TL_DO(call, "constant_pad_nd", x, TL_INTS(call, 1, 0), tl_int(1));
    return TL_DO(call, "slice.Tensor", TL_DO(call, "cumprod", shifted, last), last, tl_int(0),
                 last);
}

/* `dims` is one dim, or all. As in PyTorch, it divides the product unless there is a zero. */
static tl_status run_product_of_others(tl_call *call) {
    const tl_list *dims = tl_arg_list(call, 1);
    tl_value self = call->args[0], last = TL_INTS(call, -1);
    if (tl_has_arg(call, 2) && TL_DO(call, "item", TL_DO(call, "all", self)).i &&
        call->status == TL_OK)
        return tl_return(call, TL_DO(call, "div.Tensor", call->args[2], self));
    bool is_along = dims->count == 1;
    tl_value x = is_along ? TL_DO(call, "transpose.int", self, dims->items[0], tl_int(-1))
                          : TL_DO(call, "ravel", self);
    tl_value after = TL_DO(call, "flip", products_before(call, TL_DO(call, "flip", x, last)), last);
    tl_value others = TL_DO(call, "mul.Tensor", products_before(call, x), after);
    return tl_return(call, is_along
                               ? TL_DO(call, "transpose.int", others, dims->items[0], tl_int(-1))
                               : TL_DO(call, "reshape_as", others, self));
}

static const tl_op rows[] = {
    {TL_DIRECT("tl::dims(int rank, int[]? dim) -> int[]", TL_PURE, run_dims)},
    {TL_DIRECT("tl::dims.int(int rank, int dim) -> int[]", TL_PURE, run_dims)},
    {TL_DIRECT("tl::dims_but_channels(int rank) -> int[]", TL_PURE, run_dims_but_channels)},
    {TL_DIRECT("tl::last_dims(int count) -> int[]", TL_PURE, run_last_dims)},
    {TL_DIRECT("tl::count(int[] sizes, int[] dims) -> int", TL_PURE, run_count)},
    {TL_DIRECT("tl::keep_dims(Tensor(a) self, int[] dims, bool? are_kept) -> Tensor(a)",
               TL_METADATA_ONLY, run_keep_dims)},
    {TL_DIRECT("tl::by_channel(Tensor(a) self, int rank) -> Tensor(a)", TL_METADATA_ONLY,
               run_by_channel)},
    {TL_DIRECT("tl::product_of_others(Tensor self, int[] dims, Tensor? product=None) -> Tensor",
               TL_DATA_DEPENDENT, run_product_of_others)},
};
TL_OPERATORS(reduction_derivatives, rows);
