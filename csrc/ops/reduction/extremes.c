/* The largest and smallest elements, and where they are. A NaN wins, and of equals the first. */
#include <math.h>

#include "kernels/folds.h"
#include "kernels/move.h"
#include "ops/reduction/reduce.h"

/* A row's variant and the reduction's mode. The value comes before the position. */
enum { SMALLEST = 1, VALUE = 2, POSITION = 4, BOTH_VALUES = 8 };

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

/* Either result may be NULL. */
static void search_block(const tl_reduction *reduction, const tl_column_block *block, bool smallest,
                         void *values, int64_t *positions) {
    double staged[TL_MAX_COLUMNS];
    tl_dtype dtype = reduction->reads;
    void *found = values && dtype == reduction->input_dtype ? values : staged;
    if (dtype == TL_FLOAT32) tl_columns()->extreme(block, smallest, found, positions);
    else tl_folds_of(dtype)->extreme_columns(block, smallest, found, positions);
    if (values && found != values)
        tl_caster()->run(values, reduction->input_dtype, found, dtype, block->width);
}

static void search_columns(const tl_reduction *reduction, const tl_column_block *block,
                           tl_line_results to) {
    int mode = reduction->request.mode;
    search_block(reduction, block, mode & SMALLEST, mode & VALUE ? to.first : NULL,
                 mode & POSITION ? (int64_t *)to.second : NULL);
}

static void search_float_rows(const tl_reduction *reduction, const tl_row_block *block,
                              tl_line_results to) {
    const tl_row_kernels *kernels = tl_rows();
    int mode = reduction->request.mode;
    float values[TL_MAX_COLUMNS];
    for (int64_t row = 0; row < block->count; row++) {
        const float *x = (const float *)block->data + row * block->stride;
        if (mode & POSITION) {
            int64_t position = kernels->find_extreme(x, block->length, mode & SMALLEST);
            ((int64_t *)to.second)[row] = position;
            values[row] = x[position];
        } else {
            values[row] = kernels->extreme(x, block->length, mode & SMALLEST);
        }
    }
    if (mode & VALUE)
        tl_caster()->run(to.first, reduction->input_dtype, values, TL_FLOAT32, block->count);
}

/* With both values, the largest is in `imag` or in `position`. */

static void search_bounds(const tl_reduction *reduction, const void *elements,
                          tl_partial *partial) {
    tl_dtype dtype = reduction->reads;
    tl_element bounds;
    tl_folds_of(dtype)->bounds(elements, partial->count, &bounds);
    const char *largest = bounds.bytes + tl_dtype_size(dtype);
    if (tl_dtype_is_float(dtype)) {
        partial->real = tl_load_as_float(dtype, &bounds);
        partial->imag = tl_load_as_float(dtype, largest);
    } else {
        partial->integer = tl_load_as_int(dtype, &bounds);
        partial->position = tl_load_as_int(dtype, largest);
    }
}

static void widen_bounds(const tl_reduction *reduction, tl_partial *partial,
                         const tl_partial *next) {
    (void)reduction;
    if (beats(next->real, partial->real, true)) partial->real = next->real;
    if (beats(next->imag, partial->imag, false)) partial->imag = next->imag;
    partial->integer = TL_MIN(partial->integer, next->integer);
    partial->position = TL_MAX(partial->position, next->position);
}

static void finish_bounds(const tl_reduction *reduction, const tl_partial *partial,
                          tl_line_results to) {
    finish(reduction, partial, to);
    finish(reduction, &(tl_partial){.real = partial->imag, .integer = partial->position},
           (tl_line_results){to.second, to.second});
}

static void bound_columns(const tl_reduction *reduction, const tl_column_block *block,
                          tl_line_results to) {
    search_block(reduction, block, true, to.first, NULL);
    search_block(reduction, block, false, to.second, NULL);
}

static const tl_reducer *choose_reducer(tl_dtype dtype, int mode) {
    static const tl_reducer searches[] = {
        {TL_FLOAT32, search_floats, keep_better, finish, search_columns, search_float_rows},
        {TL_UINT8, search_others, keep_better, finish, search_columns, NULL},
        {TL_AS_CAST, search_others, keep_better, finish, search_columns, NULL},
    };
    static const tl_reducer bounds[] = {
        {TL_FLOAT32, search_bounds, widen_bounds, finish_bounds, bound_columns, NULL},
        {TL_UINT8, search_bounds, widen_bounds, finish_bounds, bound_columns, NULL},
        {TL_AS_CAST, search_bounds, widen_bounds, finish_bounds, bound_columns, NULL},
    };
    const tl_reducer *reducers = mode & BOTH_VALUES ? bounds : searches;
    return &reducers[tl_dtype_computed(dtype) == TL_FLOAT32 ? 0 : dtype == TL_BOOL ? 1 : 2];
}

static tl_status plan_extreme(tl_call *call) {
    int mode = call->op->variant;
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (tl_dtype_is_complex(dtype) || tl_dtype_is_wide_unsigned(dtype) ||
        (dtype == TL_BOOL && !(mode & VALUE)))
        return tl_raise_for_dtype(call, dtype);
    tl_reduction_request request = {
        .reducer = choose_reducer(dtype, mode),
        .ordered = mode & POSITION,
        .cast = dtype,
        .dtypes = {mode & VALUE ? dtype : TL_INT64, mode & BOTH_VALUES ? dtype : TL_INT64},
        .mode = mode};
    TL_TRY(tl_arg_reduced_dims(call, 1, &request));
    TL_TRY(tl_check_lines_not_empty(call, request.dims));
    return tl_plan_reduction(call, &request);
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
    EXTREME(
        "aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)",
        VALUE | BOTH_VALUES),
    EXTREME("_aminmax(Tensor self) -> (Tensor, Tensor)", VALUE | BOTH_VALUES),
    EXTREME("_aminmax.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor, Tensor)",
            VALUE | BOTH_VALUES),
};
TL_OPERATORS(extremes, rows);
