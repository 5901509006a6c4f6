/* A contiguous tensor, seen as lines along one dim. */
#ifndef TL_OPS_REDUCTION_LINES_H
#define TL_OPS_REDUCTION_LINES_H

#include "base/threads.h"
#include "dispatch/op.h"
#include "kernels/columns.h"

/* The elements of a line are `inner` apart, and that many lines start side by side. */
typedef struct tl_lines {
    int64_t count, length, inner;
} tl_lines;

/* A 0-d tensor is one line of one element. */
static inline tl_lines tl_lines_along(const tl_layout *layout, int dim) {
    if (layout->rank == 0) return (tl_lines){1, 1, 1};
    int64_t inner = tl_size_product(layout, dim + 1, layout->rank);
    return (tl_lines){tl_wrapping_mul(tl_size_product(layout, 0, dim), inner), layout->sizes[dim],
                      inner};
}

/* In elements. */
static inline int64_t tl_line_start(tl_lines lines, int64_t line) {
    if (lines.inner == 1) return line * lines.length;
    return line / lines.inner * lines.length * lines.inner + line % lines.inner;
}

/* How many of the lines [begin, end) a column kernel takes at once. */
static inline int64_t tl_neighbouring_lines(tl_lines lines, int64_t begin, int64_t end) {
    return TL_MIN(TL_MIN(end - begin, lines.inner - begin % lines.inner), TL_MAX_COLUMNS);
}

static inline tl_column_block tl_column_block_at(const float *data, tl_lines lines, int64_t begin,
                                                 int64_t end) {
    return (tl_column_block){data + tl_line_start(lines, begin), lines.length, lines.inner,
                             .width = tl_neighbouring_lines(lines, begin, end)};
}

/* Covers `count` items of `size` elements each, on threads if they make more than two `grain`s of
 * elements. Does nothing if there is no element. */
static inline void tl_for_lines(int64_t count, int64_t size, int64_t grain, tl_range_fn *range,
                                void *context) {
    if (count == 0 || size == 0) return;
    if (count * size < 2 * grain) range(context, 0, count);
    else tl_stoppable_for(count, tl_ceil_div(grain, size), range, context);
}

/* The memory of argument 0 and result 0 as contiguous arrays of `dtype`; see tl_contiguous_as and
 * tl_contiguous_result. Elements pass through the result's dtype on the way in. */
static inline tl_status tl_contiguous_operands(tl_call *call, tl_dtype dtype, const void **in,
                                               void **out) {
    const tl_tensor *input = tl_arg_tensor(call, 0);
    tl_tensor *result = tl_result_tensor(call, 0);
    tl_dtype cast = result->layout.dtype;
    if (cast != input->layout.dtype && cast != dtype)
        TL_TRY(tl_contiguous_as(call, input, cast, &input));
    TL_TRY(tl_contiguous_as(call, input, dtype, &input));
    TL_TRY(tl_contiguous_result(call, result, dtype, &result));
    *in = input->data;
    *out = result->data;
    return TL_OK;
}

#endif
