/* Edits to a layout, and to where a view starts. The callers have checked dims and indices. */
#ifndef TL_OPS_SHAPE_GEOMETRY_H
#define TL_OPS_SHAPE_GEOMETRY_H

#include "dispatch/op.h"

/* Beyond this a stride, which can only be that of a dim never stepped along, would overflow when
 * counted in bytes. */
#define TL_LARGEST_STRIDE (INT64_MAX / 32)

/* The address `index` steps along `dim`. It wraps, since an empty view may start anywhere. */
static inline char *tl_address_along(const tl_layout *layout, const char *data, int dim,
                                     int64_t index) {
    uint64_t elements = (uint64_t)index * (uint64_t)layout->strides[dim];
    uintptr_t address = (uintptr_t)data + elements * (uint64_t)tl_dtype_size(layout->dtype);
    return (char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

static inline void tl_narrow(tl_tensor *view, int dim, int64_t start, int64_t length) {
    view->data = tl_address_along(&view->layout, view->data, dim, start);
    view->layout.sizes[dim] = length;
}

static inline void tl_remove_dim(tl_layout *layout, int dim) {
    /* Carrying each entry down keeps compilers from calling memmove, which costs more. */
    int last = --layout->rank;
    int64_t size = layout->sizes[last], stride = layout->strides[last];
    for (int d = last - 1; d >= dim; d--) {
        int64_t next_size = layout->sizes[d], next_stride = layout->strides[d];
        layout->sizes[d] = size;
        layout->strides[d] = stride;
        size = next_size;
        stride = next_stride;
    }
}

/* The rank is below TL_MAX_RANK. */
static inline void tl_insert_dim(tl_layout *layout, int dim, int64_t size, int64_t stride) {
    for (int d = dim; d < layout->rank; d++) {
        int64_t next_size = layout->sizes[d], next_stride = layout->strides[d];
        layout->sizes[d] = size;
        layout->strides[d] = stride;
        size = next_size;
        stride = next_stride;
    }
    layout->sizes[layout->rank] = size;
    layout->strides[layout->rank++] = stride;
}

static inline tl_status tl_unsqueeze(tl_layout *layout, int dim, tl_error *err) {
    if (TL_UNLIKELY(layout->rank == TL_MAX_RANK)) return tl_check_rank(TL_MAX_RANK + 1, err);
    int64_t stride =
        dim < layout->rank ? tl_wrapping_mul(layout->sizes[dim], layout->strides[dim]) : 1;
    tl_insert_dim(layout, dim, 1, stride);
    return TL_OK;
}

/* A 0-d tensor counts as having one element along dim 0. */
static inline int64_t tl_size_or_one(const tl_layout *layout, int dim) {
    return layout->rank ? layout->sizes[dim] : 1;
}

/* The sizes of `shape`, which are not checked, as a list that lives until the call ends. */
#define tl_sizes_of(call, shape) tl_make_ints((call), (shape)->sizes, (shape)->rank)

#endif
