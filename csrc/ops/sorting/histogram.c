/* Counting elements into bins. */
#include <math.h>

#include "ops/shorthands.h"

/* Elements that are binned at a time, so that the temporaries stay in the cache. */
enum { PIECE = 1 << 14 };

/* Gives the bin of each of some rows of the input. A bin outside the histogram is passed over. */
typedef tl_value binning(tl_call *call, tl_value rows, const void *rule);

/* Says whether every bin was in the histogram. `sums` are doubles if there are `amounts`. */
#define ADD_TO_BINS(type)                                                                          \
    static bool add_to_##type##_bins(void *sums, int64_t size, const void *bins,                   \
                                     const double *amounts, int64_t count) {                       \
        const type *places = bins;                                                                 \
        bool all_inside = true;                                                                    \
        if (amounts)                                                                               \
            for (int64_t i = 0; i < count; i++) {                                                  \
                uint64_t place = (uint64_t)places[i];                                              \
                if (TL_UNLIKELY(place >= (uint64_t)size)) all_inside = false;                      \
                else ((double *)sums)[place] += amounts[i];                                        \
            }                                                                                      \
        else _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {                         \
                uint64_t place = (uint64_t)places[i];                                              \
                if (TL_UNLIKELY(place >= (uint64_t)size)) all_inside = false;                      \
                else ((int64_t *)sums)[place]++;                                                   \
            }                                                                                      \
        return all_inside;                                                                         \
    }
ADD_TO_BINS(uint8_t)
ADD_TO_BINS(int32_t)
ADD_TO_BINS(int64_t)

static bool add_to_totals(tl_call *call, tl_value totals, tl_value bins, tl_value weights) {
    bool weighted = !tl_is_none(weights);
    tl_dtype dtype = bins.tensor->layout.dtype;
    if (dtype != TL_UINT8) dtype = dtype <= TL_INT32 ? TL_INT32 : TL_INT64;
    bins = TL_DO(call, "contiguous", tl_cast(call, bins, dtype));
    if (weighted) weights = TL_DO(call, "contiguous", tl_cast(call, weights, TL_FLOAT64));
    if (call->status != TL_OK) return true;
    return (dtype == TL_UINT8   ? add_to_uint8_t_bins
            : dtype == TL_INT32 ? add_to_int32_t_bins
                                : add_to_int64_t_bins)(
        totals.tensor->data, totals.tensor->layout.sizes[0], bins.tensor->data,
        weighted ? (const double *)weights.tensor->data : NULL, tl_numel(&bins.tensor->layout));
}

/* The totals of `weights`, or the counts, of the rows in each of `size` bins. Without `find_bins`,
 * the rows are their own bins, and none may be negative. */
static tl_value tally(tl_call *call, tl_value rows, tl_value weights, int64_t size,
                      binning *find_bins, const void *rule) {
    bool weighted = !tl_is_none(weights);
    tl_value totals =
        TL_DO(call, "zero_", tl_blank(call, weighted ? TL_FLOAT64 : TL_INT64, 1, &size));
    if (weighted) weights = TL_DO(call, "flatten.using_ints", weights);
    size_t mark = tl_mark(call);
    for (int64_t first = 0; call->status == TL_OK && first < rows.tensor->layout.sizes[0];
         first += PIECE) {
        tl_value piece = tl_slice_along(call, rows, 0, first, first + PIECE);
        bool all_inside = add_to_totals(
            call, totals, find_bins ? find_bins(call, piece, rule) : piece,
            weighted ? tl_slice_along(call, weights, 0, first, first + PIECE) : weights);
        if (!all_inside && !find_bins)
            call->status = tl_fail(call->err, TL_ERR_RUNTIME, "elements must be non-negative");
        tl_release_to_mark(call, mark);
    }
    return totals;
}

/* The least and the greatest element; zeros after a failure. */
static void find_range(tl_call *call, tl_value x, double range[2]) {
    for (int k = 0; k < 2; k++) {
        tl_value end = TL_DO(call, k ? "max" : "min", x);
        range[k] = call->status == TL_OK
                       ? tl_load_as_float(end.tensor->layout.dtype, end.tensor->data)
                       : 0;
    }
}

static tl_status run_bincount(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    tl_value weights = call->args[1];
    int64_t size = tl_arg_int(call, 2);
    if (!tl_dtype_is_integer(input->dtype)) return tl_raise_for_dtype(call, input->dtype);
    TL_REQUIRE(call, size >= 0, "minlength should be >= 0");
    TL_REQUIRE(call, input->rank == 1, "only 1-d non-negative integral inputs are supported");
    if (input->sizes[0] == 0)
        return tl_return(call, tally(call, call->args[0], tl_none(), size, NULL, NULL));
    TL_REQUIRE(call, tl_is_none(weights) || tl_same_shape(input, &weights.tensor->layout),
               "weights should be 1-d and have the same length as input");
    tl_value largest = TL_DO(call, "max", call->args[0]);
    TL_TRY(call->status);
    double last = tl_load_as_float(input->dtype, largest.tensor->data);
    TL_REQUIRE(call, last < 0x1p53, "the elements are too large to count");
    tl_value totals =
        tally(call, call->args[0], weights, TL_MAX(size, (int64_t)last + 1), NULL, NULL);
    TL_TRY(call->status);
    bool single = !tl_is_none(weights) && weights.tensor->layout.dtype == TL_FLOAT32;
    return tl_return(call, single ? tl_cast(call, totals, TL_FLOAT32) : totals);
}

static tl_status check_range(tl_call *call, const double range[2]) {
    TL_TRY(call->status);
    TL_REQUIRE(call, isfinite(range[0]) && isfinite(range[1]) && range[0] <= range[1],
               "range of [%g, %g] is not finite and in order", range[0], range[1]);
    return TL_OK;
}

/* The bin is computed in the input's dtype, whose rounding decides at the edges. */
static tl_value find_even_bins(tl_call *call, tl_value x, const void *rule) {
    const double *range = rule;
    int64_t size = tl_arg_int(call, 1);
    tl_value low = tl_float(range[0]), high = tl_float(range[1]);
    double width = x.tensor->layout.dtype == TL_FLOAT32 ? (float)range[1] - (float)range[0]
                                                        : range[1] - range[0];
    tl_value scaled =
        tl_over(call, tl_times(call, tl_minus(call, x, low), tl_int(size)), tl_float(width));
    tl_value bins = TL_DO(call, "clamp_max", tl_cast(call, scaled, TL_INT64), tl_int(size - 1));
    tl_value inside = TL_DO(call, "logical_and", TL_DO(call, "ge.Scalar", x, low),
                            TL_DO(call, "le.Scalar", x, high));
    return TL_DO(call, "where.ScalarOther", inside, bins, tl_int(-1));
}

static tl_status run_histc(tl_call *call) {
    tl_value x = call->args[0];
    tl_dtype dtype = x.tensor->layout.dtype;
    int64_t size = tl_arg_int(call, 1);
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    if (tl_dtype_is_half(dtype))
        return tl_refuse(call, "histc of %s tensors", tl_dtype_name(dtype));
    TL_REQUIRE(call, size > 0, "bins must be > 0");
    double range[2] = {tl_arg_float(call, 2), tl_arg_float(call, 3)};
    if (range[0] == range[1] && tl_numel(&x.tensor->layout) > 0) find_range(call, x, range);
    double margin = range[0] == range[1];
    range[0] -= margin;
    range[1] += margin;
    TL_TRY(check_range(call, range));
    tl_value counts =
        tally(call, TL_DO(call, "flatten.using_ints", x), tl_none(), size, find_even_bins, range);
    return tl_return(call, tl_cast(call, counts, dtype));
}

/* The edges for one coordinate. `bins` is their count or the edges; `limits` is two floats, or
 * NULL. */
static tl_status make_edges(tl_call *call, tl_value column, tl_value bins, const tl_value *limits,
                            tl_value *edges) {
    tl_dtype dtype = column.tensor->layout.dtype;
    if (tl_is_tensor(bins)) {
        const tl_layout *layout = &bins.tensor->layout;
        TL_REQUIRE(call, layout->dtype == dtype && layout->rank == 1 && layout->sizes[0] > 1,
                   "bins must be a vector of at least two edges, of the input's dtype");
        *edges = tl_contiguous_clone(call, bins);
        return call->status;
    }
    TL_REQUIRE(call, bins.i > 0 && bins.i < INT64_MAX, "bins must be > 0");
    double range[2] = {limits ? limits[0].f : 0, limits ? limits[1].f : 1};
    if (!limits && tl_numel(&column.tensor->layout) > 0) find_range(call, column, range);
    TL_TRY(check_range(call, range));
    double margin = range[0] == range[1] ? 0.5 : 0;
    *edges = TL_DO(call, "linspace", tl_float(range[0] - margin), tl_float(range[1] + margin),
                   tl_int(bins.i + 1), tl_int(dtype));
    return call->status;
}

/* Guesses each bin as though the edges were even. Says false if a guess was off by more than one.
 */
#define GUESS_BINS(type)                                                                           \
    static bool guess_##type##_bins(int64_t *bins, const tl_tensor *column,                        \
                                    const tl_tensor *limits) {                                     \
        const type *edges = (const type *)limits->data, *values = (const type *)column->data;      \
        const int64_t last = limits->layout.sizes[0] - 2, stride = column->layout.strides[0];      \
        const double low = edges[0], high = edges[last + 1],                                       \
                     scale = (double)(last + 1) / (high - low);                                    \
        for (int64_t i = 0, count = column->layout.sizes[0]; i < count; i++) {                     \
            double x = values[i * stride], guess = (x - low) * scale;                              \
            int64_t bin = guess > 0 && guess < (double)last ? (int64_t)guess                       \
                          : guess > 0                       ? last                                 \
                                                            : 0;                                                         \
            if (TL_UNLIKELY(!(x >= edges[bin] && x < edges[bin + 1])) && x >= low && x <= high) {  \
                bin += x < edges[bin] ? -1 : bin < last;                                           \
                if (bin < 0 || x < edges[bin] || (bin < last && x >= edges[bin + 1]))              \
                    return false;                                                                  \
            }                                                                                      \
            bins[i] = bin;                                                                         \
        }                                                                                          \
        return true;                                                                               \
    }
GUESS_BINS(float)
GUESS_BINS(double)

/* What a value outside the edges gets does not matter. */
static tl_value find_bins_between(tl_call *call, tl_value column, tl_value edges, bool are_even) {
    tl_dtype dtype = edges.tensor->layout.dtype;
    if (are_even && !tl_dtype_is_half(dtype) && call->status == TL_OK) {
        tl_value bins = tl_blank(call, TL_INT64, 1, column.tensor->layout.sizes);
        if (call->status != TL_OK || (dtype == TL_FLOAT32 ? guess_float_bins : guess_double_bins)(
                                         (int64_t *)bins.tensor->data, column.tensor, edges.tensor))
            return bins;
    }
    return TL_DO(call, "bucketize.Tensor", column, tl_slice_along(call, edges, 0, 1, -1),
                 tl_bool(false), tl_bool(true));
}

/* `rule` is the edges for each column of `points`. */
static tl_value find_cells(tl_call *call, tl_value points, const void *rule) {
    const tl_value *edges = rule;
    tl_value cell = tl_none(), inside = tl_none();
    for (int d = 0; call->status == TL_OK && d < points.tensor->layout.sizes[1]; d++) {
        tl_value column = TL_DO(call, "select.int", points, tl_int(1), tl_int(d));
        tl_value given =
            call->args[1].tag == TL_TAG_LIST ? call->args[1].list->items[d] : call->args[1];
        tl_value bin = find_bins_between(call, column, edges[d], !tl_is_tensor(given));
        tl_value within = TL_DO(
            call, "logical_and",
            TL_DO(call, "ge.Tensor", column, tl_slice_along(call, edges[d], 0, 0, 1)),
            TL_DO(call, "le.Tensor", column, tl_slice_along(call, edges[d], 0, -1, INT64_MAX)));
        cell = d ? tl_plus(call, tl_times(call, cell, tl_int(edges[d].tensor->layout.sizes[0] - 1)),
                           bin)
                 : bin;
        inside = d ? TL_DO(call, "logical_and", inside, within) : within;
    }
    return TL_DO(call, "where.ScalarOther", inside, cell, tl_int(-1));
}

/* `points` is a matrix with a column for each coordinate. The schema ends (weight, density). */
static tl_status count_points(tl_call *call, tl_value points, tl_value range, tl_value *edges,
                              tl_value *histogram) {
    tl_value bins = call->args[1], weights = call->args[call->arg_count - 2];
    tl_dtype dtype = points.tensor->layout.dtype;
    int rank = (int)points.tensor->layout.sizes[1];
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    TL_REQUIRE(call, bins.tag != TL_TAG_LIST || bins.list->count == rank,
               "expected bins for each coordinate");
    TL_REQUIRE(call, tl_is_none(range) || range.list->count == 2 * (int64_t)rank,
               "expected a range for each coordinate");
    TL_REQUIRE(call,
               tl_is_none(weights) ||
                   (weights.tensor->layout.dtype == dtype &&
                    tl_numel(&weights.tensor->layout) == points.tensor->layout.sizes[0]),
               "expected a weight of the input's dtype for each point");
    int64_t sizes[TL_MAX_RANK], total = 1;
    tl_value volumes = tl_none();
    for (int d = 0; d < rank; d++) {
        tl_value column = TL_DO(call, "select.int", points, tl_int(1), tl_int(d));
        TL_TRY(call->status);
        TL_TRY(make_edges(call, column, bins.tag == TL_TAG_LIST ? bins.list->items[d] : bins,
                          tl_is_none(range) ? NULL : &range.list->items[2 * (int64_t)d],
                          &edges[d]));
        sizes[d] = edges[d].tensor->layout.sizes[0] - 1;
        TL_REQUIRE(call, tl_checked_mul(total, sizes[d], &total), "too many bins");
        tl_value widths = TL_DO(call, "diff", edges[d]);
        volumes = d ? tl_times(call, tl_unsqueezed(call, volumes, -1), widths) : widths;
    }
    tl_value totals = tally(call, points, weights, total, find_cells, edges);
    *histogram = tl_reshaped(call, tl_cast(call, totals, dtype), sizes, rank);
    if (tl_arg_bool(call, call->arg_count - 1))
        *histogram =
            tl_over(call, tl_over(call, *histogram, TL_DO(call, "sum", *histogram)), volumes);
    return call->status;
}

static tl_status run_histogram(tl_call *call) {
    tl_value points =
        TL_DO(call, "reshape", call->args[0], TL_INTS(call, tl_numel(tl_arg_layout(call, 0)), 1));
    TL_TRY(call->status);
    tl_value edges, histogram;
    TL_TRY(count_points(call, points, call->arg_count == 5 ? call->args[2] : tl_none(), &edges,
                        &histogram));
    return tl_return_items(call, TL_TUPLE(call, histogram, edges));
}

static tl_status run_histogramdd(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    TL_REQUIRE(call, input->rank >= 2, "input tensor should have at least 2 dimensions");
    int64_t rank = input->sizes[input->rank - 1];
    if (rank == 0) return tl_refuse(call, "a histogram of points with no coordinate");
    TL_TRY(tl_check_rank(rank, call->err));
    tl_value points =
        TL_DO(call, "reshape", call->args[0], TL_INTS(call, tl_numel(input) / rank, rank));
    TL_TRY(call->status);
    tl_value edges[TL_MAX_RANK], histogram;
    TL_TRY(count_points(call, points, call->args[2], edges, &histogram));
    return tl_return_items(call, TL_TUPLE(call, histogram, tl_make_list(call, edges, rank)));
}

#define WEIGHT_AND_DENSITY "Tensor? weight=None, bool density=False) -> (Tensor hist, "
#define POINTS(overload, bins)                                                                     \
    {                                                                                              \
        TL_DIRECT("aten::histogramdd" overload "(Tensor self, " bins                               \
                  " bins, float[]? range=None, " WEIGHT_AND_DENSITY "Tensor[] bin_edges)",         \
                  TL_DATA_DEPENDENT, run_histogramdd)                                              \
    }

static const tl_op rows[] = {
    {TL_DIRECT("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
               TL_DATA_DEPENDENT, run_bincount)},
    {TL_DIRECT("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
               TL_DATA_DEPENDENT, run_histc)},
    {TL_DIRECT("aten::histogram.bins_tensor(Tensor self, Tensor bins, *, " WEIGHT_AND_DENSITY
               "Tensor bin_edges)",
               TL_DATA_DEPENDENT, run_histogram)},
    {TL_DIRECT(
        "aten::histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None, " WEIGHT_AND_DENSITY
        "Tensor bin_edges)",
        TL_DATA_DEPENDENT, run_histogram)},
    POINTS("", "int[]"),
    POINTS(".int_bins", "int"),
    POINTS(".TensorList_bins", "Tensor[]"),
};
TL_OPERATORS(histogram, rows);
