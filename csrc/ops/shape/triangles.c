/* The triangles and diagonals of matrices. */
#include "dispatch/compose.h"
#include "dispatch/exec.h"
#include "ops/shape/copies.h"
#include "ops/shape/geometry.h"
#include "values/copy.h"

enum { LOWER, UPPER };

typedef struct span {
    int64_t begin, end;
} span;

/* The columns of one row that lie in the triangle. */
static span triangle_span(const tl_call *call, int64_t row, int64_t columns, int64_t diagonal) {
    bool lower = call->op->variant == LOWER;
    int64_t edge = diagonal >= columns - row ? columns : TL_MAX(row + diagonal + lower, 0);
    return lower ? (span){0, edge} : (span){edge, columns};
}

static tl_status plan_triangle(tl_call *call) {
    const tl_layout *self = tl_arg_layout(call, 0);
    TL_REQUIRE(call, self->rank >= 2, "expected at least 2 dims");
    tl_contiguous_layout(tl_plan_result(call, 0), self->dtype, self->rank, self->sizes);
    return TL_OK;
}

/* Zeroes what lies outside the triangle, one row of all the matrices at a time. */
static void clear_outside(const tl_call *call, const tl_tensor *tensor) {
    const tl_layout *layout = &tensor->layout;
    if (tl_numel(layout) == 0) return;
    int last = layout->rank - 1;
    int64_t columns = layout->sizes[last];
    tl_tensor part = *tensor;
    for (int64_t row = 0; row < layout->sizes[last - 1]; row++) {
        span kept = triangle_span(call, row, columns, tl_arg_int(call, 1));
        part.data = tensor->data;
        tl_narrow(&part, last - 1, row, 1);
        tl_narrow(&part, last, kept.begin ? 0 : kept.end, columns - (kept.end - kept.begin));
        if (part.layout.sizes[last]) tl_fill_tensor(&part, tl_int(0));
    }
}

static tl_status run_triangle(tl_call *call) {
    TL_TRY(tl_run_copy(call));
    clear_outside(call, tl_result_tensor(call, 0));
    return TL_OK;
}

/* Unlike most writes, this one accepts an expanded tensor. */
static tl_status triangle_in_place(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    TL_REQUIRE(call, self->layout.rank >= 2, "expected at least 2 dims");
    TL_TRY(tl_begin_write(self, call->err));
    if (!call->exec->dry) clear_outside(call, self);
    return tl_return(call, call->args[0]);
}

static tl_status triangle_indices(tl_call *call) {
    int64_t rows = tl_arg_int(call, 0), columns = tl_arg_int(call, 1),
            diagonal = tl_arg_int(call, 2);
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, 3, TL_INT64, &dtype));
    if (dtype != TL_INT64 && dtype != TL_INT32) return tl_raise_for_dtype(call, dtype);
    int64_t area;
    TL_REQUIRE(call, rows >= 0 && columns >= 0 && tl_checked_mul(rows, columns, &area),
               "the matrix's sizes are out of range");
    /* Only rows that have a part in the triangle are visited. */
    diagonal = TL_MIN(TL_MAX(diagonal, -rows), columns);
    bool lower = call->op->variant == LOWER;
    int64_t first = lower ? TL_MAX(-diagonal, 0) : 0;
    int64_t end = area == 0 ? 0 : lower || diagonal <= columns - rows ? rows : columns - diagonal;
    int64_t sizes[] = {2, 0};
    if (end - first > INT32_MAX) return tl_fail_memory(call->err);
    for (int64_t row = first; row < end; row++) {
        span kept = triangle_span(call, row, columns, diagonal);
        sizes[1] += kept.end - kept.begin;
    }
    tl_layout layout;
    tl_tensor *result;
    tl_contiguous_layout(&layout, dtype, 2, sizes);
    TL_TRY(tl_new_result(call, 0, &layout, &result));
    TL_TRY(tl_contiguous_result(call, result, TL_INT64, &result));
    int64_t *to = (int64_t *)result->data;
    for (int64_t row = first; row < end; row++) {
        span kept = triangle_span(call, row, columns, diagonal);
        for (int64_t column = kept.begin; column < kept.end; column++, to++) {
            to[0] = row;
            to[sizes[1]] = column;
        }
    }
    return TL_OK;
}

static tl_status diag_embed(tl_call *call) {
    tl_layout shape = *tl_arg_layout(call, 0);
    int64_t side, offset = tl_arg_int(call, 1);
    int first, second;
    TL_REQUIRE(call, shape.rank > 0, "expected at least 1 dim");
    TL_TRY(tl_check_rank(shape.rank + 1, call->err));
    TL_TRY(tl_arg_dim(call, 2, shape.rank + 1, &first));
    TL_TRY(tl_arg_dim(call, 3, shape.rank + 1, &second));
    TL_REQUIRE(call, first != second, "the two dims of a diagonal must differ");
    TL_REQUIRE(call, tl_checked_add(shape.sizes[--shape.rank], tl_wrapping_abs(offset), &side),
               "the offset is too large");
    tl_insert_dim(&shape, TL_MIN(first, second), side, 0);
    tl_insert_dim(&shape, TL_MAX(first, second), side, 0);
    tl_value result = TL_DO(call, "zeros", tl_sizes_of(call, &shape), tl_int(shape.dtype));
    TL_DO(call, "copy_",
          TL_DO(call, "diagonal", result, call->args[1], call->args[2], call->args[3]),
          call->args[0]);
    return tl_return(call, result);
}

static tl_status diag(tl_call *call) {
    int rank = tl_arg_layout(call, 0)->rank;
    TL_REQUIRE(call, rank == 1 || rank == 2, "expected a 1-d or 2-d tensor, but got %d dims", rank);
    return tl_return(call, tl_do(call, rank == 1 ? "diag_embed" : "diagonal_copy", call->args, 2));
}

static tl_status diagflat(tl_call *call) {
    return tl_return(call,
                     TL_DO(call, "diag_embed", TL_DO(call, "ravel", call->args[0]), call->args[1]));
}

static tl_status fill_diagonal(tl_call *call) {
    const tl_tensor *self = tl_arg_tensor(call, 0);
    const tl_layout *layout = &self->layout;
    TL_REQUIRE(call, layout->rank >= 2, "expected at least 2 dims");
    int64_t height = layout->sizes[0], width = layout->sizes[1], stride = 0;
    for (int d = 0; d < layout->rank; d++) {
        TL_REQUIRE(call, layout->rank == 2 || layout->sizes[d] == height,
                   "all dims must have the same size");
        stride = tl_wrapping_add(stride, layout->strides[d]);
    }
    TL_TRY(tl_check_number_fits(layout->dtype, call->args[1], call->err));
    TL_TRY(tl_begin_write(self, call->err));
    bool wraps = tl_arg_bool(call, 2) && height - 1 > width;
    if (wraps && !tl_is_contiguous(layout))
        return tl_refuse(call, "wrap=True needs a contiguous tensor");
    tl_tensor diagonal = *self;
    diagonal.layout.rank = 1;
    diagonal.layout.sizes[0] =
        wraps ? tl_ceil_div(height * width, width + 1) : TL_MIN(height, width);
    diagonal.layout.strides[0] = wraps ? width + 1 : stride;
    tl_fill_tensor(&diagonal, call->args[1]);
    return tl_return(call, call->args[0]);
}

static const tl_op rows[] = {
    {TL_DIRECT("aten::tril_(Tensor(a!) self, SymInt diagonal=0) -> Tensor(a!)", TL_PURE,
               triangle_in_place),
     .variant = LOWER},
    {TL_DIRECT("aten::triu_(Tensor(a!) self, SymInt diagonal=0) -> Tensor(a!)", TL_PURE,
               triangle_in_place),
     .variant = UPPER},
    {TL_PLANNED("aten::tril(Tensor self, SymInt diagonal=0) -> Tensor", TL_PURE, plan_triangle,
                run_triangle),
     .variant = LOWER, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_PLANNED("aten::triu(Tensor self, SymInt diagonal=0) -> Tensor", TL_PURE, plan_triangle,
                run_triangle),
     .variant = UPPER, TL_FACTS(TL_SAME_SIZES, TL_SAME_DTYPE)},
    {TL_DIRECT(
         "aten::tril_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, triangle_indices),
     .variant = LOWER},
    {TL_DIRECT(
         "aten::triu_indices(int row, int col, int offset=0, *, ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor",
         TL_PURE, triangle_indices),
     .variant = UPPER},
    {TL_DIRECT("aten::diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor",
               TL_PURE, diag_embed)},
    {TL_DIRECT("aten::diag(Tensor self, int diagonal=0) -> Tensor", TL_PURE, diag)},
    {TL_DIRECT("aten::diagflat(Tensor self, int offset=0) -> Tensor", TL_PURE, diagflat)},
    {TL_DIRECT(
        "aten::fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)",
        TL_PURE, fill_diagonal)},
};
TL_OPERATORS(triangles, rows);
