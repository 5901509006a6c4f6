/* Copying a model's weights. Buffers that overlap, as those of slices of one array do, get one
 * storage, so that a write to one is still seen through the others. These need no GIL. */
#ifndef TL_BINDING_SNAPSHOT_H
#define TL_BINDING_SNAPSHOT_H

#include "values/tensor.h"

/* Zero-initialise to start one. */
typedef struct tl_snapshot {
    struct tl_snapshot_buffer *buffers;
    size_t count, capacity;
} tl_snapshot;

/* `bytes` and `out` must stay where they are until the snapshot is taken. */
tl_status tl_add_to_snapshot(tl_snapshot *snapshot, const void *bytes, size_t size, tl_value *out,
                             tl_error *err);
/* Stores each buffer's copy, a tensor of bytes, in its `out`. After a failure some may be stored.
 */
tl_status tl_take_snapshot(tl_snapshot *snapshot, tl_error *err);
void tl_snapshot_release(tl_snapshot *snapshot);

#endif
