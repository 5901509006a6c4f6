/* The largest and smallest elements, and where they are. A NaN wins, and of equals the first. */
#include <math.h>

#include "dispatch/compose.h"
#include "kernels/folds.h"
#include "ops/reduction/reduce.h"

/* A row's variant and the reduction's mode. The value comes before the position. */
enum { SMALLEST = 1, VALUE = 2, POSITION = 4 };

/* A partial holds the value in `real` or in `integer`, and its `position`. */

static bool beats(double x, double best, bool smallest) {
    return !isnan(best) && !(smallest ? x >= best : x <= best);
}

static void search_floats(const tl_reduction *reduction, const void *elements,
                          tl_partial *partial) {
    const float *x = elements;
    int mode = reduction->request.mode;
    if (mode & POSITION) {
        partial->position = tl_rows()->find_extreme(x, partial->count, mode & SMALLEST);
        partial->real = x[partial->position];
    } else {
        partial->real = tl_rows()->extreme(x, partial->count, mode & SMALLEST);
    }
}

static void search_others(const tl_reduction *reduction, const void *elements,
                          tl_partial *partial) {
    tl_dtype dtype = reduction->reads;
    int mode = reduction->request.mode;
    tl_element best;
    tl_folds_of(dtype)->extreme(elements, partial->count, mode & SMALLEST, &best,
                                mode & POSITION ? &partial->position : NULL);
    if (dtype == TL_FLOAT64) partial->real = tl_load_as_float(dtype, &best);
    else partial->integer = tl_load_as_int(dtype, &best);
}

static void keep_better(const tl_reduction *reduction, tl_partial *partial,
                        const tl_partial *next) {
    bool smallest = reduction->request.mode & SMALLEST;
    if (!beats(next->real, partial->real, smallest) &&
        (smallest ? next->integer >= partial->integer : next->integer <= partial->integer))
        return;
    partial->real = next->real;
    partial->integer = next->integer;
    partial->position = partial->count + next->position;
}

static void finish(const tl_reduction *reduction, const tl_partial *partial, tl_line_results to) {
    tl_dtype dtype = reduction->input_dtype;
    if (reduction->request.mode & POSITION) *(int64_t *)to.second = partial->position;
    if (!(reduction->request.mode & VALUE)) return;
    if (tl_dtype_is_float(dtype)) tl_store_real(dtype, to.first, partial->real);
    else tl_store_number(dtype, to.first, tl_int(partial->integer));
}

static void search_columns(const tl_reduction *reduction, const tl_column_block *block,
                           tl_line_results to) {
    int mode = reduction->request.mode;
    double unwanted[TL_MAX_COLUMNS];
    void *values = mode & VALUE ? (void *)to.first : unwanted;
    int64_t *positions = mode & POSITION ? (int64_t *)to.second : NULL;
    if (reduction->reads == TL_FLOAT32)
        tl_columns()->extreme(block, mode & SMALLEST, values, positions);
    else tl_folds_of(reduction->reads)->extreme_columns(block, mode & SMALLEST, values, positions);
}

static const tl_reducer FLOAT_SEARCH = {TL_FLOAT32, search_floats, keep_better, finish,
                                        search_columns};
static const tl_reducer OTHER_SEARCH = {TL_AS_CAST, search_others, keep_better, finish,
                                        search_columns};
static const tl_reducer TRUTH_SEARCH = {TL_UINT8, search_others, keep_better, finish, NULL};

static tl_status plan_extreme(tl_call *call) {
    int mode = call->op->variant;
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (tl_dtype_is_complex(dtype) || tl_dtype_is_wide_unsigned(dtype) ||
        (dtype == TL_BOOL && !(mode & VALUE)))
        return tl_raise_for_dtype(call, dtype);
    tl_reduction_request request = {.reducer = dtype == TL_BOOL ? &TRUTH_SEARCH : &OTHER_SEARCH,
                                    .ordered = mode & POSITION,
                                    .cast = dtype,
                                    .dtypes = {mode & VALUE ? dtype : TL_INT64, TL_INT64},
                                    .mode = mode};
    if (tl_dtype_computed(dtype) == TL_FLOAT32) request.reducer = &FLOAT_SEARCH;
    TL_TRY(tl_arg_reduced_dims(call, 1, &request));
    TL_TRY(tl_check_lines_not_empty(call, request.dims));
    return tl_plan_reduction(call, &request);
}

static tl_status run_aminmax(tl_call *call) {
    tl_value self = call->args[0];
    bool has_dim = call->arg_count > 1 && tl_has_arg(call, 1);
    tl_value dims = tl_make_list(call, call->args + has_dim, has_dim);
    tl_value keepdim = call->arg_count > 2 ? call->args[2] : tl_bool(false);
    return tl_return_items(call, TL_TUPLE(call, TL_DO(call, "amin", self, dims, keepdim),
                                          TL_DO(call, "amax", self, dims, keepdim)));
}

#define EXTREME(schema, ...)                                                                       \
    { TL_PLANNED("aten::" schema, TL_PURE, plan_extreme, tl_run_reduction), .variant = __VA_ARGS__ }

static const tl_op rows[] = {
    EXTREME("max(Tensor self) -> Tensor", VALUE),
    EXTREME("min(Tensor self) -> Tensor", SMALLEST | VALUE),
    EXTREME("amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", VALUE,
            TL_FACTS(TL_REDUCED, TL_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    EXTREME("amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", SMALLEST | VALUE,
            TL_FACTS(TL_REDUCED, TL_SAME_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    EXTREME("argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", POSITION,
            TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    EXTREME("argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", SMALLEST | POSITION,
            TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE, .traits = TL_FORGETS_DIM_ORDER)),
    EXTREME("max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
            VALUE | POSITION, TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE)),
    EXTREME("min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
            SMALLEST | VALUE | POSITION, TL_FACTS(TL_REDUCED, TL_UNKNOWN_DTYPE)),
    {TL_DIRECT(
        "aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
        TL_PURE, run_aminmax)},
    {TL_DIRECT("aten::_aminmax(Tensor self) -> (Tensor, Tensor)", TL_PURE, run_aminmax)},
    {TL_DIRECT("aten::_aminmax.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
               TL_PURE, run_aminmax)},
};
TL_OPERATORS(extremes, rows);
