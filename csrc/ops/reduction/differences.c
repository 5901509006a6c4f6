/* Finite differences and the trapezoidal rule. */
#include "ops/shorthands.h"

static tl_value heads(tl_call *call, tl_value x, int64_t dim) {
    return tl_slice_along(call, x, dim, 0, -1);
}
static tl_value tails(tl_call *call, tl_value x, int64_t dim) {
    return tl_slice_along(call, x, dim, 1, INT64_MAX);
}
static tl_value steps_of(tl_call *call, tl_value x, int64_t dim) {
    return tl_minus(call, tails(call, x, dim), heads(call, x, dim));
}

static tl_status run_diff(tl_call *call) {
    tl_value x = call->args[0];
    int rank = x.tensor->layout.rank, dim, count = 0;
    TL_REQUIRE(call, rank >= 1, "expected input to be at least one-dimensional");
    TL_REQUIRE(call, tl_arg_int(call, 1) >= 0, "order must be non-negative");
    TL_TRY(tl_arg_dim(call, 2, rank, &dim));
    tl_value all[] = {call->args[3], x, call->args[4]}, parts[3];
    for (int k = 0; k < 3; k++) {
        if (tl_is_none(all[k])) continue;
        TL_REQUIRE(call, all[k].tensor->layout.rank == rank,
                   "expected prepend and append to have the input's rank");
        parts[count++] = all[k];
    }
    if (tl_arg_int(call, 1) == 0) return tl_return(call, TL_DO(call, "clone", x));
    if (count > 1) x = TL_DO(call, "cat", tl_make_list(call, parts, count), tl_int(dim));
    TL_TRY(call->status);
    int64_t order = TL_MIN(tl_arg_int(call, 1), x.tensor->layout.sizes[dim]);
    if (tl_numel(&x.tensor->layout) == 0)
        return tl_return(call,
                         tl_contiguous_clone(call, tl_slice_along(call, x, dim, order, INT64_MAX)));
    const char *subtract = x.tensor->layout.dtype == TL_BOOL ? "logical_xor" : "sub.Tensor";
    size_t mark = tl_mark(call);
    for (int64_t k = 0; k < order && call->status == TL_OK; k++) {
        x = tl_retain(TL_DO(call, subtract, tails(call, x, dim), heads(call, x, dim)));
        tl_release_to_mark(call, mark);
        x = tl_keep(call, x);
    }
    return tl_return(call, x);
}

/* A vector as a tensor of `rank` dims that runs along `dim`. */
static tl_value laid_along(tl_call *call, tl_value vector, int rank, int dim) {
    int64_t sizes[TL_MAX_RANK];
    for (int d = 0; d < rank; d++) sizes[d] = d == dim ? tl_numel(&vector.tensor->layout) : 1;
    return tl_reshaped(call, vector, sizes, rank);
}

enum { TOTAL, CUMULATIVE };

static tl_status run_trapezoid(tl_call *call) {
    tl_value y = call->args[0], x = call->args[1];
    const tl_layout *layout = &y.tensor->layout;
    bool cumulative = call->op->variant == CUMULATIVE;
    int dim;
    TL_REQUIRE(call, layout->rank > 0, "expected at least one dimension");
    TL_TRY(tl_arg_dim(call, 2, layout->rank, &dim));
    tl_value dims = TL_INTS(call, dim);
    if (!cumulative && layout->sizes[dim] == 0)
        return tl_return(call,
                         tl_cast(call, TL_DO(call, "sum.dim_IntList", y, dims), layout->dtype));
    TL_REQUIRE(call,
               layout->dtype != TL_BOOL && x.tag != TL_TAG_BOOL && x.tag != TL_TAG_COMPLEX &&
                   (!tl_is_tensor(x) || x.tensor->layout.dtype != TL_BOOL),
               "expected no bool input, and a real dx");
    tl_value sides = tl_plus(call, heads(call, y, dim), tails(call, y, dim));
    if (!tl_is_tensor(x) && !cumulative) {
        tl_value ends = tl_plus(call, TL_DO(call, "select.int", y, tl_int(dim), tl_int(0)),
                                TL_DO(call, "select.int", y, tl_int(dim), tl_int(-1)));
        tl_value area = tl_minus(call, TL_DO(call, "sum.dim_IntList", y, dims),
                                 tl_times(call, ends, tl_float(0.5)));
        return tl_return(call, tl_times(call, area, x));
    }
    if (!tl_is_tensor(x))
        return tl_return(call, TL_DO(call, "cumsum",
                                     tl_times(call, sides, tl_float(tl_number_as_float(x) / 2)),
                                     tl_int(dim)));
    if (x.tensor->layout.rank == 1) {
        TL_REQUIRE(call, x.tensor->layout.sizes[0] == layout->sizes[dim],
                   "there must be one x value for each sample point");
        x = laid_along(call, x, layout->rank, dim);
    }
    while (call->status == TL_OK && x.tensor->layout.rank < layout->rank)
        x = tl_unsqueezed(call, x, 0);
    tl_value areas = tl_times(call, sides, steps_of(call, x, dim));
    areas = cumulative ? TL_DO(call, "cumsum", areas, tl_int(dim))
                       : TL_DO(call, "sum.dim_IntList", areas, dims);
    return tl_return(call, tl_over(call, areas, tl_float(2)));
}

/* The slope of the parabola through three neighbours, which are `before` and `after` apart, at the
 * first (0), the middle (1) or the last (2). The first neighbours are y[begin:end]. */
static tl_value parabola_slope(tl_call *call, tl_value y, int dim, int64_t begin, int64_t end,
                               tl_value before, tl_value after, int place) {
    tl_value whole = tl_plus(call, before, after), zero = tl_times(call, before, tl_int(0));
    tl_value nodes[] = {zero, before, whole}, slope = tl_none();
    for (int k = 0; k < 3; k++) {
        tl_value a = nodes[(k + 1) % 3], b = nodes[(k + 2) % 3];
        tl_value rise =
            tl_plus(call, tl_minus(call, nodes[place], a), tl_minus(call, nodes[place], b));
        tl_value run = tl_times(call, tl_minus(call, nodes[k], a), tl_minus(call, nodes[k], b));
        tl_value term = tl_times(call, tl_over(call, rise, run),
                                 tl_slice_along(call, y, dim, begin + k, end + k));
        slope = k ? tl_plus(call, slope, term) : term;
    }
    return slope;
}

/* At the first (`place` 0) or the last (2) point. `gaps` is a tensor along `dim`, or a number. */
static tl_value edge_slope(tl_call *call, tl_value y, int dim, tl_value gaps, int64_t order,
                           int place) {
    static const double WEIGHTS[3][3] = {{-1.5, 2, -0.5}, {0}, {0.5, -2, 1.5}};
    int64_t first = place ? y.tensor->layout.sizes[dim] - 1 - order : 0;
    tl_value gap = tl_is_tensor(gaps) ? tl_slice_along(call, gaps, dim, first, first + 1) : gaps;
    if (order == 1)
        return tl_over(call, steps_of(call, tl_slice_along(call, y, dim, first, first + 2), dim),
                       gap);
    if (tl_is_tensor(gaps))
        return parabola_slope(call, y, dim, first, first + 1, gap,
                              tl_slice_along(call, gaps, dim, first + 1, first + 2), place);
    tl_value rise = tl_none();
    for (int k = 0; k < 3; k++) {
        tl_value term = tl_times(call, tl_slice_along(call, y, dim, first + k, first + k + 1),
                                 tl_float(WEIGHTS[place][k]));
        rise = k ? tl_plus(call, rise, term) : term;
    }
    return tl_over(call, rise, gap);
}

/* `spacing` is a number, or a vector of coordinates. */
static tl_value slopes(tl_call *call, tl_value y, int dim, tl_value spacing, int64_t order) {
    int64_t length = y.tensor->layout.sizes[dim];
    tl_value gaps = spacing, inside;
    if (tl_is_tensor(spacing)) {
        gaps = steps_of(call, laid_along(call, spacing, y.tensor->layout.rank, dim), dim);
        inside = parabola_slope(call, y, dim, 0, length - 2, heads(call, gaps, dim),
                                tails(call, gaps, dim), 1);
    } else {
        tl_value rise = tl_minus(call, tl_slice_along(call, y, dim, 2, length),
                                 tl_slice_along(call, y, dim, 0, -2));
        inside = tl_over(call, tl_over(call, rise, gaps), tl_int(2));
    }
    return TL_DO(call, "cat",
                 TL_LIST(call, edge_slope(call, y, dim, gaps, order, 0), inside,
                         edge_slope(call, y, dim, gaps, order, 2)),
                 tl_int(dim));
}

/* The schema is (self[, spacing], dim, edge_order). */
static tl_status run_gradient(tl_call *call) {
    const tl_layout *layout = tl_arg_layout(call, 0);
    int dim_arg = call->arg_count - 2;
    int64_t order = tl_arg_int(call, dim_arg + 1);
    tl_value spacing = dim_arg == 2 && tl_has_arg(call, 1) ? call->args[1] : tl_int(1);
    TL_REQUIRE(call, layout->dtype != TL_UINT8, "uint8 input is not supported");
    TL_REQUIRE(call, order == 1 || order == 2, "edge_order must be 1 or 2");
    tl_ints dims = {.count = layout->rank};
    for (int d = 0; d < layout->rank; d++) dims.at[d] = d;
    if (call->args[dim_arg].tag == TL_TAG_INT) dims = (tl_ints){1, {tl_arg_int(call, dim_arg)}};
    if (call->args[dim_arg].tag == TL_TAG_LIST) {
        uint32_t distinct;
        TL_TRY(tl_arg_dim_set(call, dim_arg, layout->rank, &distinct));
        TL_TRY(tl_arg_ints(call, dim_arg, &dims));
    }
    TL_REQUIRE(call, spacing.tag != TL_TAG_LIST || spacing.list->count == dims.count,
               "expected a spacing for each dim");
    tl_value results[TL_COUNT_OF(dims.at)];
    for (int k = 0; k < dims.count; k++) {
        int dim;
        TL_TRY(tl_wrap_dim(dims.at[k], layout->rank, &dim, call->err));
        TL_REQUIRE(call, layout->rank > 0 && layout->sizes[dim] > order,
                   "expected each dimension size to be at least edge_order+1");
        tl_value step = spacing.tag == TL_TAG_LIST ? spacing.list->items[k] : spacing;
        TL_REQUIRE(call, !tl_is_tensor(step) || step.tensor->layout.rank == 1,
                   "expected each element of spacing to have one dimension");
        if (tl_is_tensor(step) && step.tensor->layout.sizes[0] != layout->sizes[dim])
            return tl_refuse(call, "coordinates that do not match the samples in number");
        results[k] = slopes(call, call->args[0], dim, step, order);
    }
    return tl_return(call, tl_make_list(call, results, dims.count));
}

#define TRAPEZOID(schema, kind)                                                                    \
    { TL_DIRECT("aten::" schema " -> Tensor", TL_PURE, run_trapezoid), .variant = (kind) }
#define GRADIENT(overload, arguments)                                                              \
    {                                                                                              \
        TL_DIRECT("aten::gradient." overload "(Tensor self, *, " arguments                         \
                  ", int edge_order=1) -> Tensor[]",                                               \
                  TL_PURE, run_gradient)                                                           \
    }

static const tl_op rows[] = {
    {TL_DIRECT(
        "aten::diff(Tensor self, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None) -> Tensor",
        TL_PURE, run_diff)},
    TRAPEZOID("trapezoid.x(Tensor y, Tensor x, *, int dim=-1)", TOTAL),
    TRAPEZOID("trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1)", TOTAL),
    TRAPEZOID("trapz.x(Tensor y, Tensor x, *, int dim=-1)", TOTAL),
    TRAPEZOID("trapz.dx(Tensor y, *, float dx=1., int dim=-1)", TOTAL),
    TRAPEZOID("cumulative_trapezoid.x(Tensor y, Tensor x, *, int dim=-1)", CUMULATIVE),
    TRAPEZOID("cumulative_trapezoid.dx(Tensor y, *, Scalar dx=1, int dim=-1)", CUMULATIVE),
    GRADIENT("scalarint", "Scalar? spacing=None, int? dim=None"),
    GRADIENT("scalararray", "Scalar spacing, int[] dim"),
    GRADIENT("array", "int[] dim"),
    GRADIENT("scalarrayint", "Scalar[] spacing, int? dim=None"),
    GRADIENT("scalarrayarray", "Scalar[] spacing, int[] dim"),
    GRADIENT("tensorarrayint", "Tensor[] spacing, int? dim=None"),
    GRADIENT("tensorarray", "Tensor[] spacing, int[] dim"),
};
TL_OPERATORS(differences, rows);
