/* Shapes: checking, broadcasting and viewing them. values/dim_order.c has the rules for strides. */
#include "values/layout.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/checked.h"

tl_ints_text tl_format_ints(const int64_t *ints, int count) {
    tl_ints_text out = {"["};
    size_t length = 1;
    for (int i = 0; i < count && i < TL_MAX_RANK; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64,
                                   i ? ", " : "", ints[i]);
    out.text[length] = ']';
    return out;
}

tl_status tl_check_rank(int64_t rank, tl_error *err) {
    if (rank <= TL_MAX_RANK) return TL_OK;
    return tl_fail(err, TL_ERR_UNSUPPORTED, "a tensor of %" PRId64 " dimensions; the limit is %d",
                   rank, TL_MAX_RANK);
}

tl_status tl_check_sizes(const tl_layout *layout, tl_error *err) {
    /* Zeros are left out, so that no partial product of an empty tensor's sizes overflows either.
     */
    int64_t product = 1;
    for (int d = 0; d < layout->rank; d++) {
        if (TL_UNLIKELY(layout->sizes[d] < 0))
            return tl_fail(err, TL_ERR_RUNTIME,
                           "trying to create a tensor with a negative dimension: %s",
                           tl_shape_text(layout).text);
        if (TL_UNLIKELY(!tl_checked_mul(product, TL_MAX(layout->sizes[d], 1), &product)))
            return tl_fail(err, TL_ERR_RUNTIME, "the number of elements overflows with sizes %s",
                           tl_shape_text(layout).text);
    }
    return TL_OK;
}

tl_status tl_wrap_dim(int64_t dim, int rank, int *wrapped, tl_error *err) {
    int count = TL_MAX(rank, 1);
    if (TL_UNLIKELY(dim < -count || dim >= count))
        return tl_fail(
            err, TL_ERR_RUNTIME,
            "Dimension out of range (expected to be in range of [%d, %d], but got %" PRId64 ")",
            -count, count - 1, dim);
    *wrapped = (int)(dim < 0 ? dim + count : dim);
    return TL_OK;
}

tl_status tl_broadcast_shape(tl_layout *shape, const tl_layout *other, tl_error *err) {
    int rank = TL_MAX(shape->rank, other->rank);
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= shape->rank ? shape->sizes[shape->rank - back] : 1;
        int64_t b = back <= other->rank ? other->sizes[other->rank - back] : 1;
        if (TL_UNLIKELY(a != b && a != 1 && b != 1))
            return tl_fail(err, TL_ERR_RUNTIME,
                           "The size of tensor a (%" PRId64
                           ") must match the size of tensor b (%" PRId64
                           ") at non-singleton dimension %d",
                           a, b, rank - back);
        shape->sizes[rank - back] = a == 1 ? b : a;
    }
    shape->rank = rank;
    return TL_OK;
}

tl_status tl_broadcast_to(const tl_layout *from, const tl_layout *shape, tl_layout *expanded,
                          tl_error *err) {
    int rank = shape->rank, added = rank - from->rank;
    bool fits = added >= 0;
    for (int d = 0; fits && d < from->rank; d++)
        fits = from->sizes[d] == 1 || from->sizes[d] == shape->sizes[added + d];
    if (!fits)
        return tl_fail(err, TL_ERR_RUNTIME, "a tensor of shape %s cannot be broadcast to %s",
                       tl_shape_text(from).text, tl_shape_text(shape).text);
    /* Backwards, so that `expanded` may be either of the others. */
    for (int d = rank - 1; d >= 0; d--) {
        bool kept = d >= added && from->sizes[d - added] == shape->sizes[d];
        expanded->strides[d] = kept ? from->strides[d - added] : 0;
        expanded->sizes[d] = shape->sizes[d];
    }
    expanded->dtype = from->dtype;
    expanded->rank = rank;
    return TL_OK;
}

bool tl_byte_extent(const tl_layout *layout, int64_t *low, int64_t *high) {
    int64_t below = 0, above = 1, reach;
    bool fits = true;
    for (int d = 0; d < layout->rank; d++) {
        if (layout->sizes[d] == 0) {
            *low = *high = 0;
            return true;
        }
        fits &= tl_checked_mul(layout->sizes[d] - 1, layout->strides[d], &reach);
        if (reach < 0) fits &= tl_checked_add(below, reach, &below);
        else fits &= tl_checked_add(above, reach, &above);
    }
    int64_t size = tl_dtype_size(layout->dtype);
    fits &= tl_checked_mul(below, size, low);
    return tl_checked_mul(above, size, high) && fits;
}

bool tl_view_strides(const tl_layout *source, tl_layout *view) {
    if (source->rank == 0 || tl_numel(source) == 0) {
        if (tl_same_shape(source, view))
            for (int d = 0; d < view->rank; d++) view->strides[d] = source->strides[d];
        else tl_set_contiguous(view);
        return true;
    }
    /* The source falls into runs of dims that are contiguous among themselves. A view exists when
     * its dims split at the same places. */
    int next = view->rank - 1;
    for (int d = source->rank - 1; d >= 0;) {
        int64_t step = source->strides[d], length = source->sizes[d];
        for (d--; d >= 0; d--) {
            if (source->sizes[d] != 1 && source->strides[d] != tl_wrapping_mul(length, step)) break;
            length *= source->sizes[d];
        }
        int64_t covered = 1;
        for (; next >= 0 && (covered < length || view->sizes[next] == 1); next--) {
            view->strides[next] = tl_wrapping_mul(covered, step);
            covered *= view->sizes[next];
        }
        if (covered != length) return false;
    }
    return next < 0;
}
