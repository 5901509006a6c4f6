/* A tensor's metadata (dtype, sizes, strides) and PyTorch's rules for dim order. */
#ifndef TL_VALUES_LAYOUT_H
#define TL_VALUES_LAYOUT_H

#include "base/status.h"
#include "kernels/dtype.h"

enum { TL_MAX_RANK = 16 };

/* Strides count elements. They may be zero, and negative in a caller's array. Entries from `rank`
 * on are garbage. */
typedef struct tl_layout {
    tl_dtype dtype;
    int32_t rank;
    int64_t sizes[TL_MAX_RANK];
    int64_t strides[TL_MAX_RANK];
} tl_layout;

/* Numbered as in PyTorch. */
typedef enum tl_memory_format {
    TL_CONTIGUOUS_FORMAT = 0,
    TL_PRESERVE_FORMAT = 1,
    TL_CHANNELS_LAST = 2,
    TL_CHANNELS_LAST_3D = 3,
} tl_memory_format;

/* Cheaper than assignment, which moves the unused entries too. */
static inline void tl_layout_assign(tl_layout *to, const tl_layout *from) {
    enum { COMMON_RANK = 4 };
    to->dtype = from->dtype;
    to->rank = from->rank;
    if (to == from) return;
    __builtin_memcpy(to->sizes, from->sizes, COMMON_RANK * sizeof(int64_t));
    __builtin_memcpy(to->strides, from->strides, COMMON_RANK * sizeof(int64_t));
    for (int d = COMMON_RANK; d < from->rank; d++) {
        to->sizes[d] = from->sizes[d];
        to->strides[d] = from->strides[d];
    }
}

/* The product of sizes[begin:end]. It cannot overflow for the layout of a tensor. */
static inline int64_t tl_size_product(const tl_layout *layout, int begin, int end) {
    uint64_t product = 1;
    for (int d = begin; d < end; d++) product *= (uint64_t)layout->sizes[d];
    return (int64_t)product;
}
static inline int64_t tl_numel(const tl_layout *layout) {
    return tl_size_product(layout, 0, layout->rank);
}

static inline bool tl_same_shape(const tl_layout *a, const tl_layout *b) {
    if (a->rank != b->rank) return false;
    for (int d = 0; d < a->rank; d++)
        if (a->sizes[d] != b->sizes[d]) return false;
    return true;
}

/* The same dtype, sizes and strides. */
static inline bool tl_same_layout(const tl_layout *a, const tl_layout *b) {
    if (a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int d = 0; d < a->rank; d++)
        if (a->sizes[d] != b->sizes[d] || a->strides[d] != b->strides[d]) return false;
    return true;
}

/* Refuses a rank above TL_MAX_RANK. */
tl_status tl_check_rank(int64_t rank, tl_error *err);
/* Raises for a negative size, and for sizes whose product overflows. */
tl_status tl_check_sizes(const tl_layout *layout, tl_error *err);
/* Raises for a dim out of range, and counts a negative one from the end. Rank 0 accepts 0 and -1.
 */
tl_status tl_wrap_dim(int64_t dim, int rank, int *wrapped, tl_error *err);

/* Broadcasts the sizes of `shape` with those of `other`, in place; strides are left alone. */
tl_status tl_broadcast_shape(tl_layout *shape, const tl_layout *other, tl_error *err);
/* `from` expanded to the sizes of `shape`, with zero strides; raises if it cannot be. */
tl_status tl_broadcast_to(const tl_layout *from, const tl_layout *shape, tl_layout *expanded,
                          tl_error *err);

/* The bytes that the elements span around the first one: [*low, *high). Both 0 when empty. False on
 * overflow. */
bool tl_byte_extent(const tl_layout *layout, int64_t *low, int64_t *high);

/* "[2, 3]", for messages: tl_shape_text(layout).text lives to the end of the statement. */
typedef struct tl_ints_text {
    char text[TL_MAX_RANK * 22 + 3];
} tl_ints_text;
tl_ints_text tl_format_ints(const int64_t *ints, int count);
static inline tl_ints_text tl_shape_text(const tl_layout *layout) {
    return tl_format_ints(layout->sizes, layout->rank);
}

/* Dim order. The setters fill in strides from the sizes, and wrap on overflow: a layout is checked
 * when a tensor is made of it. */

void tl_set_contiguous(tl_layout *layout);
/* `rank` is at most TL_MAX_RANK. */
void tl_contiguous_layout(tl_layout *layout, tl_dtype dtype, int rank, const int64_t *sizes);
/* `order` lists the dims from outermost to innermost. */
void tl_set_dim_order(tl_layout *layout, const int *order);
/* Raises for a rank that the format does not fit, and for preserve_format or an unknown number. */
tl_status tl_set_memory_format(tl_layout *layout, int64_t format, tl_error *err);
/* The layout that empty_like, clone and to give a copy of `source`, preserve_format included. */
tl_status tl_layout_like(const tl_layout *source, int64_t format, tl_layout *like, tl_error *err);
/* The strides of an elementwise result, whose sizes are the broadcast of its operands'. Numbers
 * count as 0-d operands where PyTorch wraps them in tensors. */
void tl_set_elementwise_strides(tl_layout *result, const tl_layout *const *operands, int count);

bool tl_is_contiguous(const tl_layout *layout);
/* Tensor.is_contiguous(memory_format=...). */
bool tl_is_contiguous_as(const tl_layout *layout, tl_memory_format format);
/* Whether the elements fill one block of memory, each once, in any dim order. */
bool tl_is_dense(const tl_layout *layout);
/* The format that convolution, pooling and the like read from an input's strides. */
tl_memory_format tl_suggest_memory_format(const tl_layout *layout);

/* Whether a view of `source` can have the sizes in `view` (of the same element count); if so, fills
 * in its strides. */
bool tl_view_strides(const tl_layout *source, tl_layout *view);

#endif
