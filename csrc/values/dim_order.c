/* PyTorch's rules for the strides of new tensors. Only magnitudes decide an order: PyTorch has no
 * negative strides, and a reversed array keeps the order of the one that it reverses. */
#include <inttypes.h>

#include "base/checked.h"
#include "values/layout.h"

static const int channels_last_order[] = {0, 2, 3, 1};
static const int channels_last_3d_order[] = {0, 2, 3, 4, 1};

/* NULL unless the format is a channels-last one that fits the rank. */
static const int *order_of(int64_t format, int rank) {
    if (format == TL_CHANNELS_LAST && rank == 4) return channels_last_order;
    return format == TL_CHANNELS_LAST_3D && rank == 5 ? channels_last_3d_order : NULL;
}

void tl_set_contiguous(tl_layout *layout) {
    int64_t stride = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        layout->strides[d] = stride;
        stride = tl_wrapping_mul(stride, TL_MAX(layout->sizes[d], 1));
    }
}

void tl_contiguous_layout(tl_layout *layout, tl_dtype dtype, int rank, const int64_t *sizes) {
    layout->dtype = dtype;
    layout->rank = rank;
    for (int d = 0; d < rank; d++) layout->sizes[d] = sizes[d];
    tl_set_contiguous(layout);
}

/* PyTorch's rules disagree on whether an empty dim counts as 0 or as 1 in the strides outside it.
 */
static void set_strides(tl_layout *layout, const int *order, int64_t least_size) {
    int64_t stride = 1;
    for (int i = layout->rank - 1; i >= 0; i--) {
        layout->strides[order[i]] = stride;
        stride = tl_wrapping_mul(stride, TL_MAX(layout->sizes[order[i]], least_size));
    }
}

void tl_set_dim_order(tl_layout *layout, const int *order) { set_strides(layout, order, 1); }

tl_status tl_set_memory_format(tl_layout *layout, int64_t format, tl_error *err) {
    const int *order = order_of(format, layout->rank);
    if (format == TL_CONTIGUOUS_FORMAT) tl_set_contiguous(layout);
    else if (order) set_strides(layout, order, 0);
    else if (format == TL_CHANNELS_LAST)
        return tl_fail(err, TL_ERR_RUNTIME, "required rank 4 tensor to use channels_last format");
    else if (format == TL_CHANNELS_LAST_3D)
        return tl_fail(err, TL_ERR_RUNTIME,
                       "required rank 5 tensor to use channels_last_3d format");
    else return tl_fail(err, TL_ERR_RUNTIME, "unsupported memory format %" PRId64, format);
    return TL_OK;
}

bool tl_is_contiguous(const tl_layout *layout) {
    int64_t expected = 1;
    for (int d = layout->rank - 1; d >= 0; d--) {
        if (layout->sizes[d] != 1 && layout->strides[d] != expected) return tl_numel(layout) == 0;
        expected = tl_wrapping_mul(expected, layout->sizes[d]);
    }
    return true;
}

bool tl_is_contiguous_as(const tl_layout *layout, tl_memory_format format) {
    if (format != TL_CHANNELS_LAST && format != TL_CHANNELS_LAST_3D)
        return tl_is_contiguous(layout);
    const int *order = order_of(format, layout->rank);
    if (!order) return false;
    int64_t expected = 1;
    for (int i = layout->rank - 1; i >= 0; i--) {
        int d = order[i];
        if (layout->sizes[d] != 1 && layout->strides[d] != expected) return false;
        expected = tl_wrapping_mul(expected, layout->sizes[d]);
    }
    return true;
}

bool tl_is_dense(const tl_layout *layout) {
    if (tl_is_contiguous(layout)) return true;
    /* Each round finds the dim that steps over all those found before. */
    int64_t count = tl_numel(layout);
    for (int64_t covered = 1; covered < count;) {
        int d = 0;
        while (d < layout->rank && (layout->sizes[d] == 1 || layout->strides[d] != covered)) d++;
        if (d == layout->rank) return false;
        covered *= layout->sizes[d];
    }
    return true;
}

tl_memory_format tl_suggest_memory_format(const tl_layout *layout) {
    tl_memory_format format = layout->rank == 4 ? TL_CHANNELS_LAST : TL_CHANNELS_LAST_3D;
    const int *order = order_of(format, layout->rank);
    if (!order || layout->strides[1] == 0) return TL_CONTIGUOUS_FORMAT;
    int64_t least = 0;
    for (int i = layout->rank - 1; i >= 0; i--) {
        int d = order[i];
        int64_t stride = tl_wrapping_abs(layout->strides[d]);
        if (layout->sizes[d] == 0 || stride < least) return TL_CONTIGUOUS_FORMAT;
        /* With one element an image, the strides fit both formats, and contiguous wins. */
        if (d == 0 && least == tl_wrapping_abs(layout->strides[1])) return TL_CONTIGUOUS_FORMAT;
        least = tl_wrapping_mul(stride, layout->sizes[d]);
    }
    return format;
}

/* The operand's step along a dim of the broadcast shape; 0 where it has no say. */
static int64_t step_along(const tl_layout *operand, const tl_layout *shape, int d) {
    int own = d - (shape->rank - operand->rank);
    if (own < 0 || (operand->sizes[own] == 1 && shape->sizes[d] != 1)) return 0;
    return tl_wrapping_abs(operand->strides[own]);
}

/* Positive if dim `a` belongs outside dim `b`, negative if inside, 0 if no operand tells. */
static int compare_dims(const tl_layout *shape, const tl_layout *const *operands, int count, int a,
                        int b) {
    for (int i = 0; i < count; i++) {
        int64_t step_a = step_along(operands[i], shape, a),
                step_b = step_along(operands[i], shape, b);
        if (step_a == 0 || step_b == 0) continue;
        if (step_a != step_b) return step_a > step_b ? 1 : -1;
        if (shape->sizes[a] > shape->sizes[b]) return 1;
    }
    return 0;
}

/* The comparison is no total order, so the result depends on how one sorts. PyTorch inserts from
 * the innermost dim outwards, looking past the dims that it cannot compare. Returns whether any
 * moved. */
static bool infer_order(const tl_layout *shape, const tl_layout *const *operands, int count,
                        int *order) {
    bool moved = false;
    for (int d = 0; d < shape->rank; d++) order[d] = d;
    for (int start = shape->rank - 2; start >= 0; start--) {
        for (int outer = start, inner = start + 1; inner < shape->rank; inner++) {
            int verdict = compare_dims(shape, operands, count, order[inner], order[outer]);
            if (verdict < 0) break;
            if (verdict == 0) continue;
            int sinking = order[outer];
            order[outer] = order[inner];
            order[inner] = sinking;
            outer = inner;
            moved = true;
        }
    }
    return moved;
}

tl_status tl_layout_like(const tl_layout *source, int64_t format, tl_layout *like, tl_error *err) {
    tl_layout_assign(like, source);
    if (format != TL_PRESERVE_FORMAT) return tl_set_memory_format(like, format, err);
    if (!tl_is_dense(source)) {
        int order[TL_MAX_RANK];
        infer_order(source, &source, 1, order);
        tl_set_dim_order(like, order);
    }
    for (int d = 0; d < like->rank; d++) like->strides[d] = tl_wrapping_abs(like->strides[d]);
    return TL_OK;
}

static bool same_strides(const tl_layout *a, const tl_layout *b) {
    for (int d = 0; d < a->rank; d++)
        if (a->strides[d] != b->strides[d]) return false;
    return true;
}

/* Operands that all have the result's shape and one dense layout pass it on without sorting. That
 * differs from the sort's answer in the strides of dims of size 1. */
static bool adopt_common_layout(tl_layout *result, const tl_layout *const *operands, int count) {
    bool contiguous = true;
    for (int i = 0; i < count; i++) {
        if (!tl_same_shape(operands[i], result)) return false;
        contiguous = contiguous && tl_is_contiguous(operands[i]);
    }
    if (contiguous) {
        tl_set_contiguous(result);
        return true;
    }
    bool channels_last = true, identical = tl_is_dense(operands[0]);
    for (int i = 0; i < count; i++) {
        channels_last = channels_last && tl_is_contiguous_as(operands[i], TL_CHANNELS_LAST);
        identical = identical && same_strides(operands[i], operands[0]);
    }
    if (channels_last) set_strides(result, channels_last_order, 0);
    else if (identical)
        for (int d = 0; d < result->rank; d++)
            result->strides[d] = tl_wrapping_abs(operands[0]->strides[d]);
    return channels_last || identical;
}

void tl_set_elementwise_strides(tl_layout *result, const tl_layout *const *operands, int count) {
    int order[TL_MAX_RANK];
    if (adopt_common_layout(result, operands, count)) return;
    if (infer_order(result, operands, count, order)) set_strides(result, order, 0);
    else tl_set_contiguous(result);
}
