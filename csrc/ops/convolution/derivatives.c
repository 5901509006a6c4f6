/* The derivatives of convolution, pooling and resizing. */
#include "ops/derivative.h"

/* clang-format off */
/* size() keeps the input, as PyTorch does, where shape() would not. */
#define CONVOLUTION(is_transposed) \
    "input: tl::convolve_back(grad, weight, size(input), stride, padding, dilation, groups, " \
    is_transposed ");" \
    "weight: tl::filter_gradient(grad, input, shape(weight), stride, padding, dilation, groups, " \
    is_transposed ");" \
    "bias: sum(flatten(movedim(grad, 1 - (rank(weight) - rank(input)), 0), 1), [1])"
/* `indices` count through the last `dims` dims. */
#define PICKED(indices, dims) \
    "self: reshape(scatter_add(flatten(new_zeros(grad, shape(self)), -" dims "), -1, flatten(" \
    indices ", -" dims "), flatten(grad, -" dims ")), shape(self))"
#define MAX_POOL(dims)                                                                             \
    {"max_pool" dims "d",                                                                          \
     PICKED("max_pool" dims                                                                        \
            "d_with_indices(self, kernel_size, stride, padding, dilation, ceil_mode)@1",           \
            dims)},                                                                                \
    {                                                                                              \
        "max_pool" dims "d_with_indices adaptive_max_pool" dims "d fractional_max_pool" dims "d",  \
            PICKED("result1", dims) "; random_samples: none"                                       \
    }
#define AVERAGE_POOL(dims)                                                                         \
    {"avg_pool" dims "d", "self: tl::spread_windows(grad, shape(self), " dims                      \
                          ", kernel_size, stride, padding, count_include_pad, divisor_override)"}, \
    {                                                                                              \
        "adaptive_avg_pool" dims "d _adaptive_avg_pool" dims "d",                                  \
            "self: tl::spread_windows(grad, shape(self), " dims ")"                                \
    }
#define UNPOOL(dims)                                                                               \
    {                                                                                              \
        "max_unpool" dims "d", "self: reshape(gather(flatten(grad, -" dims                         \
                               "), -1, flatten(indices, -" dims ")), shape(self))"                 \
    }
#define INTERPOLATED(taps, scales) \
    "self: tl::spread_samples(grad, shape(self), " taps ", align_corners, " scales ")"

const tl_derivative tl_convolution_derivatives[] = {
    {"conv1d conv2d conv3d _convolution_mode", CONVOLUTION("false")},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", CONVOLUTION("true")},
    {"convolution _convolution", CONVOLUTION("transposed")},
    {"im2col", TL_MOVES_ELEMENTS},
    {"col2im", "self: im2col(grad, kernel_size, dilation, padding, stride)"},
    MAX_POOL("1"),
    MAX_POOL("2"),
    MAX_POOL("3"),
    AVERAGE_POOL("1"),
    AVERAGE_POOL("2"),
    AVERAGE_POOL("3"),
    UNPOOL("2"),
    UNPOOL("3"),

    /* vision/ */
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d "
     "_upsample_nearest_exact2d _upsample_nearest_exact3d",
     TL_MOVES_ELEMENTS},
    {"upsample_linear1d.vec upsample_bilinear2d.vec upsample_trilinear3d.vec",
     INTERPOLATED("2", "scale_factors")},
    {"upsample_bicubic2d.vec", INTERPOLATED("4", "scale_factors")},
    {"upsample_linear1d", INTERPOLATED("2", "[scales]")},
    {"upsample_bilinear2d", INTERPOLATED("2", "[scales_h, scales_w]")},
    {"upsample_trilinear3d", INTERPOLATED("2", "[scales_d, scales_h, scales_w]")},
    {"upsample_bicubic2d", INTERPOLATED("4", "[scales_h, scales_w]")},

    {"conv_tbc affine_grid_generator tl::convolve_back tl::filter_gradient tl::spread_windows "
     "tl::spread_samples",
     TL_BY_PARTS},
    {0},
};
/* clang-format on */

enum { MOST_DIMS = 3 };

/* Convolution. Both operators take (grad, a factor, the other factor's sizes, stride, padding,
 * dilation, groups, transposed). */

typedef struct geometry {
    int dims;
    bool is_batched;
    int64_t padding[MOST_DIMS]; /* before the first element */
    tl_value stride, dilation, zeros;
} geometry;

static tl_status read_geometry(tl_call *call, const tl_layout *filter, geometry *g) {
    int64_t stride[MOST_DIMS], dilation[MOST_DIMS], zeros[MOST_DIMS] = {0};
    g->dims = filter->rank - 2;
    g->is_batched = tl_arg_layout(call, 0)->rank == filter->rank;
    TL_REQUIRE(call, g->dims >= 1 && g->dims <= MOST_DIMS, "a filter has 3 to 5 dims");
    TL_TRY(tl_arg_ints_exactly(call, 3, g->dims, "stride", stride));
    TL_TRY(tl_arg_ints_exactly(call, 5, g->dims, "dilation", dilation));
    if (call->args[4].tag == TL_TAG_LIST)
        TL_TRY(tl_arg_ints_exactly(call, 4, g->dims, "padding", g->padding));
    for (int d = 0; call->args[4].tag == TL_TAG_STRING && d < g->dims; d++)
        g->padding[d] = tl_string_is(call->args[4].string, "same")
                            ? tl_wrapping_mul(dilation[d], filter->sizes[d + 2] - 1) / 2
                            : 0;
    g->stride = tl_make_ints(call, stride, g->dims);
    g->dilation = tl_make_ints(call, dilation, g->dims);
    g->zeros = tl_make_ints(call, zeros, g->dims);
    return call->status;
}

static tl_value as_batch(tl_call *call, const geometry *g, tl_value images) {
    return g->is_batched ? images : TL_DO(call, "unsqueeze", images, tl_int(0));
}

/* The window of the last dims that starts at `starts`, which may be NULL, and has the sizes that
 * end `shape`. It has zeros where it reaches outside. */
static tl_value window_of(tl_call *call, tl_value images, int dims, const int64_t *starts,
                          const tl_layout *shape) {
    const tl_layout *layout = &images.tensor->layout;
    int64_t padding[2 * MOST_DIMS] = {0};
    for (int i = 0; i < dims && i < layout->rank && i < shape->rank; i++) {
        int64_t start = starts ? starts[dims - 1 - i] : 0;
        padding[2 * i] = tl_wrapping_sub(0, start);
        padding[2 * i + 1] = tl_wrapping_add(start, shape->sizes[shape->rank - 1 - i] -
                                                        layout->sizes[layout->rank - 1 - i]);
    }
    return TL_DO(call, "constant_pad_nd", images, tl_make_ints(call, padding, 2 * (int64_t)dims));
}

static tl_status run_convolve_back(tl_call *call) {
    geometry g;
    tl_layout input;
    TL_TRY(read_geometry(call, tl_arg_layout(call, 1), &g));
    TL_TRY(tl_arg_shape(call, 2, TL_BOOL, &input));
    if (tl_numel(&input) == 0)
        return tl_return(call, TL_DO(call, "new_zeros", call->args[0], call->args[2]));
    bool was_transposed = tl_arg_bool(call, 7);
    tl_value padding = was_transposed ? tl_make_ints(call, g.padding, g.dims) : g.zeros;
    tl_value whole =
        TL_DO(call, "convolution", as_batch(call, &g, call->args[0]), call->args[1], tl_none(),
              g.stride, padding, g.dilation, tl_bool(!was_transposed), g.zeros, call->args[6]);
    tl_value part = window_of(call, whole, g.dims, was_transposed ? NULL : g.padding, &input);
    return tl_return(call, TL_DO(call, "reshape", part, call->args[2]));
}

/* A convolution over the batch, whose filter is the gradient. */
static tl_status run_filter_gradient(tl_call *call) {
    geometry g;
    tl_layout filter;
    TL_TRY(tl_arg_shape(call, 2, TL_BOOL, &filter));
    TL_TRY(read_geometry(call, &filter, &g));
    if (tl_numel(tl_arg_layout(call, 0)) == 0)
        return tl_return(call, TL_DO(call, "new_zeros", call->args[0], call->args[2]));
    bool was_transposed = tl_arg_bool(call, 7);
    tl_value wide = as_batch(call, &g, call->args[!was_transposed]),
             narrow = as_batch(call, &g, call->args[was_transposed]);
    int64_t padding[2 * MOST_DIMS];
    for (int i = 0; i < g.dims; i++) {
        padding[2 * i] = g.padding[g.dims - 1 - i];
        padding[2 * i + 1] = tl_wrapping_add(padding[2 * i], call->args[4].tag == TL_TAG_STRING);
    }
    tl_value zero = tl_int(0), one = tl_int(1), two = tl_int(2);
    wide = TL_DO(call, "constant_pad_nd", wide, tl_make_ints(call, padding, 2 * (int64_t)g.dims));
    wide = TL_DO(call, "unflatten.int", wide, one,
                 TL_INTS(call, tl_arg_int(call, 6), filter.sizes[1]));
    wide =
        TL_DO(call, "flatten.using_ints", TL_DO(call, "transpose.int", wide, zero, two), one, two);
    tl_value whole =
        TL_DO(call, "convolution", wide, TL_DO(call, "transpose.int", narrow, zero, one), tl_none(),
              g.dilation, g.zeros, g.stride, tl_bool(false), g.zeros, call->args[6]);
    return tl_return(call, window_of(call, TL_DO(call, "transpose.int", whole, zero, one), g.dims,
                                     NULL, &filter));
}

/* Averages and interpolations, which are undone one dim at a time. */

/* Along `dim`, each tap adds its weight times one element of `grad` to one of `length` sums. */
static tl_value spread(tl_call *call, tl_value grad, int dim, int64_t length, tl_value from,
                       tl_value to, tl_value weights) {
    tl_value last = tl_int(-1), lines = TL_DO(call, "transpose.int", grad, tl_int(dim), last);
    tl_layout shape = lines.tensor->layout;
    shape.sizes[shape.rank - 1] = length;
    tl_value taps = TL_DO(call, "mul.Tensor", TL_DO(call, "index_select", lines, last, from),
                          tl_cast(call, weights, shape.dtype));
    tl_value sums = TL_DO(call, "new_zeros", grad, tl_make_ints(call, shape.sizes, shape.rank));
    return TL_DO(call, "transpose.int", TL_DO(call, "index_add_", sums, last, to, taps),
                 tl_int(dim), last);
}

/* With a `size` of 0, the windows adapt to the lengths. */
typedef struct windows {
    int64_t length, count, size, stride, padding;
    bool counts_padding, is_sum;
} windows;

static int64_t find_window(const windows *w, int64_t i, int64_t *start, int64_t *end) {
    *start = w->size ? i * w->stride - w->padding : i * w->length / w->count;
    *end = w->size ? TL_MIN(*start + w->size, w->length + w->padding)
                   : ((i + 1) * w->length + w->count - 1) / w->count;
    int64_t padded = *end - *start;
    *start = TL_MAX(*start, 0);
    *end = TL_MAX(TL_MIN(*end, w->length), *start);
    return w->is_sum ? 1 : w->counts_padding ? padded : *end - *start;
}

static tl_value spread_windows(tl_call *call, tl_value grad, int dim, const windows *w) {
    int64_t total = 0, start, end;
    for (int64_t i = 0; i < w->count; i++, total += end - start) find_window(w, i, &start, &end);
    tl_value from = tl_make_tensor(call, &(tl_layout){TL_INT64, 1, {total}, {1}});
    tl_value to = tl_make_tensor(call, &(tl_layout){TL_INT64, 1, {total}, {1}});
    tl_value weights = tl_make_tensor(call, &(tl_layout){TL_FLOAT64, 1, {total}, {1}});
    for (int64_t i = 0, tap = 0; call->status == TL_OK && i < w->count; i++) {
        for (int64_t divisor = find_window(w, i, &start, &end); start < end; tap++) {
            ((int64_t *)from.tensor->data)[tap] = i;
            ((int64_t *)to.tensor->data)[tap] = start++;
            ((double *)weights.tensor->data)[tap] = 1 / (double)divisor;
        }
    }
    return spread(call, grad, dim, w->length, from, to, weights);
}

static bool is_moderate(int64_t number) { return number >= 0 && number <= INT32_MAX; }

static tl_status run_spread_windows(tl_call *call) {
    tl_value grad = call->args[0];
    tl_layout input;
    TL_TRY(tl_arg_shape(call, 1, TL_BOOL, &input));
    int64_t dims = tl_arg_int(call, 2), sizes[MOST_DIMS] = {0}, strides[MOST_DIMS] = {0},
            padding[MOST_DIMS] = {0};
    TL_REQUIRE(call,
               dims >= 1 && dims <= TL_MIN(MOST_DIMS, input.rank) &&
                   input.rank == grad.tensor->layout.rank,
               "the ranks do not fit");
    if (tl_has_arg(call, 3)) {
        bool has_stride = tl_has_arg(call, 4) && tl_arg_list(call, 4)->count > 0;
        TL_TRY(tl_arg_ints_exactly(call, 3, (int)dims, "kernel_size", sizes));
        TL_TRY(tl_arg_ints_exactly(call, has_stride ? 4 : 3, (int)dims, "stride", strides));
        if (tl_has_arg(call, 5))
            TL_TRY(tl_arg_ints_exactly(call, 5, (int)dims, "padding", padding));
    }
    for (int i = 0; call->status == TL_OK && i < dims; i++) {
        int dim = input.rank - (int)dims + i;
        windows w = {
            input.sizes[dim], grad.tensor->layout.sizes[dim], sizes[i],           strides[i],
            padding[i],       tl_arg_bool(call, 6),           tl_has_arg(call, 7)};
        if (!is_moderate(w.length) || !is_moderate(w.count) || !is_moderate(w.size) ||
            !is_moderate(w.stride) || !is_moderate(w.padding))
            return tl_refuse(call, "these windows are too large to be differentiated");
        grad = spread_windows(call, grad, dim, &w);
    }
    return tl_return(call,
                     tl_has_arg(call, 7) ? TL_DO(call, "div.Scalar", grad, call->args[7]) : grad);
}

/* Resizes each row of a matrix as the operator did along one dim. */
static tl_value resize_rows(tl_call *call, tl_value rows, int64_t count, tl_value scale) {
    tl_value images =
        TL_DO(call, "unsqueeze", TL_DO(call, "unsqueeze", rows, tl_int(0)), tl_int(2));
    const char *name = tl_arg_int(call, 2) == 4 ? "upsample_bicubic2d" : "upsample_bilinear2d";
    return TL_DO(
        call, "ravel",
        TL_DO(call, name, images, TL_INTS(call, 1, count), call->args[3], tl_none(), scale));
}

/* A sample reads at most `taps` neighbours. So resizing a comb whose teeth are that far apart gives
 * the weight of one of them, and the same with numbered teeth tells which. */
static tl_value spread_samples(tl_call *call, tl_value grad, int dim, int64_t length,
                               tl_value scale) {
    tl_value taps = call->args[2], count = tl_int(grad.tensor->layout.sizes[dim]);
    tl_value places = TL_DO(call, "arange", tl_int(length), tl_int(TL_FLOAT64));
    tl_value phases = TL_DO(call, "unsqueeze", TL_DO(call, "arange", taps), tl_int(1));
    tl_value combs = tl_cast(
        call, TL_DO(call, "eq.Tensor", TL_DO(call, "remainder.Scalar", places, taps), phases),
        TL_FLOAT64);
    tl_value weights = resize_rows(call, combs, count.i, scale);
    tl_value to =
        TL_DO(call, "div.Tensor",
              resize_rows(call, TL_DO(call, "mul.Tensor", combs, places), count.i, scale), weights);
    to = TL_DO(call, "clamp", TL_DO(call, "round", TL_DO(call, "nan_to_num", to)), tl_int(0),
               tl_int(length - 1));
    tl_value from = TL_DO(call, "repeat", TL_DO(call, "arange", count), TL_LIST(call, taps));
    return spread(call, grad, dim, length, from, tl_cast(call, to, TL_INT64), weights);
}

static tl_status run_spread_samples(tl_call *call) {
    tl_value grad = call->args[0], scales = call->args[4];
    tl_layout input;
    TL_TRY(tl_arg_shape(call, 1, TL_BOOL, &input));
    TL_REQUIRE(call, input.rank == grad.tensor->layout.rank, "the ranks do not fit");
    for (int dim = 2; call->status == TL_OK && dim < input.rank; dim++)
        grad = spread_samples(call, grad, dim, input.sizes[dim],
                              tl_is_none(scales) ? scales : tl_item(call, scales, dim - 2));
    return tl_return(call, grad);
}

#define CONVOLVED(name, padding)                                                                   \
    "tl::" name "(Tensor grad, Tensor factor, int[] sizes, int[] stride, " padding                 \
    " padding, int[] dilation, int groups, bool transposed) -> Tensor"

static const tl_op rows[] = {
    {TL_DIRECT(CONVOLVED("convolve_back", "int[]"), TL_PURE, run_convolve_back)},
    {TL_DIRECT(CONVOLVED("convolve_back.padding", "str"), TL_PURE, run_convolve_back)},
    {TL_DIRECT(CONVOLVED("filter_gradient", "int[]"), TL_PURE, run_filter_gradient)},
    {TL_DIRECT(CONVOLVED("filter_gradient.padding", "str"), TL_PURE, run_filter_gradient)},
    {TL_DIRECT(
        "tl::spread_windows(Tensor grad, int[] sizes, int dims, int[]? kernel_size=None, int[]? stride=None, "
        "int[]? padding=None, bool count_include_pad=False, int? divisor=None) -> Tensor",
        TL_DATA_DEPENDENT, run_spread_windows)},
    {TL_DIRECT(
        "tl::spread_samples(Tensor grad, int[] sizes, int taps, bool align_corners, Any scales) -> Tensor",
        TL_PURE, run_spread_samples)},
};
TL_OPERATORS(convolution_derivatives, rows);
