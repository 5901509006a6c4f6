/* What every indexing operator comes down to: a table of offsets into one tensor, and a walk that
 * reads or writes the elements there. The table is made of the indices before any write, so they
 * may share memory with what is written. Indices that are used once can be the table themselves. */
#ifndef TL_OPS_INDEXING_SELECTION_H
#define TL_OPS_INDEXING_SELECTION_H

#include "dispatch/op.h"
#include "kernels/selected.h"

/* The element at an index lies at `data`, plus the index by the strides of `layout`, plus the
 * entry of `offsets` (as `rule` reads it) that the index has by the strides of `table`. Both
 * layouts have the shape of what is selected. */
typedef struct tl_selection {
    char *data;
    tl_layout layout, table;
    const int64_t *offsets;
    tl_entry_rule rule;
} tl_selection;

static inline void tl_begin_selection(tl_selection *selection, const tl_tensor *tensor) {
    selection->data = tensor->data;
    selection->rule = (tl_entry_rule){.last = UINT64_MAX, .scale = 1};
    selection->layout.dtype = tensor->layout.dtype;
    selection->table.dtype = TL_INT64;
    selection->layout.rank = selection->table.rank = 0;
}

static inline void tl_add_selection_dim(tl_selection *selection, int64_t size, int64_t stride,
                                        int64_t table_stride) {
    int d = selection->layout.rank;
    selection->layout.rank = selection->table.rank = d + 1;
    selection->layout.sizes[d] = selection->table.sizes[d] = size;
    selection->layout.strides[d] = stride;
    selection->table.strides[d] = table_stride;
}

/* Adds the dims of `shape`, along which the offsets lie in row-major order. */
static inline void tl_add_table_dims(tl_selection *selection, const tl_layout *shape) {
    for (int d = 0; d < shape->rank; d++)
        tl_add_selection_dim(selection, shape->sizes[d], 0,
                             tl_size_product(shape, d + 1, shape->rank));
}

/* Raises unless `index` is int64 or int32. */
tl_status tl_check_index_dtype(tl_call *call, const tl_tensor *index);

typedef enum tl_negative_indices { TL_REJECT_NEGATIVE, TL_WRAP_NEGATIVE } tl_negative_indices;

/* The offsets along `dim` of `indexed` (which may be 0-d) for each integer in `index`, in row-major
 * order. Raises for one out of range. They live until the call ends. */
tl_status tl_index_offsets(tl_call *call, const tl_tensor *index, const tl_layout *indexed, int dim,
                           tl_negative_indices negative, int64_t **offsets);
/* Completes a selection from `indexed` that has its dims, with a table for `index` as above. None
 * may be negative. The walk may be left to check them, so tl_check_walked must follow it. */
tl_status tl_select_indices(tl_call *call, const tl_tensor *index, const tl_tensor *indexed,
                            int dim, tl_selection *selection);
tl_status tl_check_walked(tl_call *call, const tl_selection *selection, int dim);
/* Checks them at once, for a write that others could see. */
tl_status tl_check_unwalked(tl_call *call, const tl_selection *selection, int dim);
/* The offsets in `indexed` of the places where `mask`, of bytes and broadcast to it, is not zero.
 */
tl_status tl_mask_offsets(tl_call *call, const tl_tensor *mask, const tl_layout *indexed,
                          int64_t **offsets, int64_t *count);

/* Copies the selected elements to `to`, which has their shape and dtype. */
void tl_read_selection(tl_selection *selection, const tl_layout *to, char *to_data);
/* Stores a contiguous copy of the selected elements as the only result. */
tl_status tl_selection_result(tl_call *call, tl_selection *selection);

/* Combines `from` into the selected elements, in the table's order. It has their dtype, broadcasts
 * to their shape, and does not overlap them. */
void tl_write_selection(tl_selection *selection, const tl_layout *from, const char *from_data,
                        tl_combine combine);
/* The same for one number, which is checked to fit. */
tl_status tl_fill_selection(tl_call *call, tl_selection *selection, tl_value number,
                            tl_combine combine);

/* In the variant of an operator that writes: it returns a changed copy of its first argument. */
enum { TL_INTO_CONTIGUOUS_COPY = 1 << 8, TL_INTO_CLONE = 1 << 9 };

static inline bool tl_writes_in_place(const tl_call *call) {
    return !(call->op->variant & (TL_INTO_CONTIGUOUS_COPY | TL_INTO_CLONE));
}
/* Stores the tensor to write, the first argument or its copy, as the result. */
tl_status tl_begin_target(tl_call *call, tl_tensor **target);
/* Raises where PyTorch sees that `*source` overlaps the target, and replaces it by a copy where
 * PyTorch does not. */
tl_status tl_separate_source(tl_call *call, const tl_tensor *target, const tl_tensor **source);

#endif
