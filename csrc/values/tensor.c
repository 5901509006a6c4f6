#include "values/tensor.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/checked.h"

/* Our own storage is one block: the header, then the data. */
enum { HEADER_BYTES = TL_ALIGNMENT };
_Static_assert(sizeof(tl_storage) <= HEADER_BYTES, "the header fits before the data");

tl_status tl_storage_new(int64_t bytes, tl_storage **out, tl_error *err) {
    tl_storage *storage = tl_pool_alloc(HEADER_BYTES + (size_t)bytes);
    if (TL_UNLIKELY(!storage))
        return tl_fail(err, TL_ERR_MEMORY, "out of memory for a tensor of %" PRId64 " bytes",
                       bytes);
    *storage =
        (tl_storage){.references = 1, .data = (char *)storage + HEADER_BYTES, .bytes = bytes};
    *out = storage;
    return TL_OK;
}

tl_status tl_storage_wrap(void *data, int64_t bytes, tl_access access, void (*release)(void *owner),
                          void *owner, tl_storage **out, tl_error *err) {
    tl_storage *storage = tl_pool_alloc(HEADER_BYTES);
    if (!storage) return tl_fail_memory(err);
    *storage = (tl_storage){.references = 1,
                            .is_shared = access == TL_CONSTANT,
                            .access = access,
                            .data = data,
                            .bytes = bytes,
                            .release = release,
                            .owner = owner};
    *out = storage;
    return TL_OK;
}

static inline tl_storage *hold(tl_storage *storage) {
    if (storage->is_shared) return tl_storage_retain(storage);
    storage->references++;
    return storage;
}

void tl_release_nothing(void *owner) { (void)owner; }

void tl_storage_release(tl_storage *storage) {
    uint32_t left = storage->is_shared
                        ? __atomic_sub_fetch(&storage->references, 1, __ATOMIC_ACQ_REL)
                        : --storage->references;
    if (left > 0) return;
    if (storage->release) storage->release(storage->owner);
    tl_pool_free(storage, HEADER_BYTES + (storage->release ? 0 : (size_t)storage->bytes));
}

/* Takes the reference to `storage`, also when it fails. */
static inline tl_status describe(tl_storage *storage, char *data, const tl_layout *layout,
                                 tl_tensor **out, tl_error *err) {
    tl_tensor *tensor = tl_pool_alloc(sizeof *tensor);
    if (TL_UNLIKELY(!tensor)) {
        tl_storage_release(storage);
        return tl_fail_memory(err);
    }
    tensor->counted = (tl_counted){.references = 1};
    tensor->wrapped_number = tensor->is_argument = tensor->requires_grad = false;
    tensor->history = NULL;
    tensor->data = data;
    tensor->storage = storage;
    tl_layout_assign(&tensor->layout, layout);
    *out = tensor;
    return TL_OK;
}

static tl_status checked_extent(const tl_layout *layout, int64_t *low, int64_t *high,
                                tl_error *err) {
    if (TL_UNLIKELY(!tl_dtype_exists(layout->dtype)))
        return tl_fail(err, TL_ERR_UNSUPPORTED, "dtype number %d is not supported (8 is complex32)",
                       layout->dtype);
    TL_TRY(tl_check_sizes(layout, err));
    if (TL_LIKELY(tl_byte_extent(layout, low, high))) return TL_OK;
    return tl_fail(err, TL_ERR_RUNTIME, "Storage size calculation overflowed with sizes=%s",
                   tl_shape_text(layout).text);
}

tl_status tl_storage_bytes_for(const tl_layout *layout, int64_t *bytes, tl_error *err) {
    int64_t low;
    TL_TRY(checked_extent(layout, &low, bytes, err));
    if (TL_LIKELY(low == 0)) return TL_OK;
    return tl_fail(err, TL_ERR_RUNTIME, "a new tensor cannot have the negative strides %s",
                   tl_format_ints(layout->strides, layout->rank).text);
}

tl_status tl_tensor_allocate(const tl_layout *layout, int64_t bytes, tl_tensor **out,
                             tl_error *err) {
    tl_storage *storage;
    TL_TRY(tl_storage_new(bytes, &storage, err));
    return describe(storage, storage->data, layout, out, err);
}

tl_status tl_tensor_new(const tl_layout *layout, tl_tensor **out, tl_error *err) {
    int64_t bytes;
    TL_TRY(tl_storage_bytes_for(layout, &bytes, err));
    return tl_tensor_allocate(layout, bytes, out, err);
}

tl_status tl_tensor_over(tl_storage *storage, int64_t byte_offset, const tl_layout *layout,
                         tl_tensor **out, tl_error *err) {
    int64_t low, high;
    TL_TRY(checked_extent(layout, &low, &high, err));
    if (byte_offset < 0 ||
        (high > 0 && (byte_offset + low < 0 || high > storage->bytes - byte_offset)))
        return tl_fail(err, TL_ERR_RUNTIME,
                       "sizes %s, strides %s and byte offset %" PRId64
                       " are out of bounds for storage of %" PRId64 " bytes",
                       tl_shape_text(layout).text,
                       tl_format_ints(layout->strides, layout->rank).text, byte_offset,
                       storage->bytes);
    return describe(hold(storage), storage->data + byte_offset, layout, out, err);
}

tl_status tl_tensor_alias(const tl_tensor *base, tl_tensor **out, tl_error *err) {
    return describe(hold(base->storage), base->data, &base->layout, out, err);
}

tl_status tl_tensor_rebind(tl_tensor *tensor, const tl_tensor *other, tl_error *err) {
    if (tensor->data == other->data && tensor->storage == other->storage &&
        tl_same_layout(&tensor->layout, &other->layout))
        return TL_OK;
    if (tensor->is_argument)
        return tl_fail(err, TL_ERR_UNSUPPORTED,
                       "the program changes an argument's shape or strides in place, which the "
                       "caller's array cannot follow; work on a view or a clone of it");
    if (tensor->counted.frozen)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "the program reshapes a constant in place");
    tl_storage *old = tensor->storage;
    tensor->storage = hold(other->storage);
    tensor->data = other->data;
    tensor->wrapped_number = false;
    tl_layout_assign(&tensor->layout, &other->layout);
    tl_storage_release(old);
    return TL_OK;
}

void tl_tensor_free(tl_tensor *tensor) {
    if (TL_UNLIKELY(tensor->history)) tensor->history->forget(tensor);
    tl_storage_release(tensor->storage);
    tl_pool_free(tensor, sizeof *tensor);
}

tl_status tl_begin_write(const tl_tensor *tensor, tl_error *err) {
    tl_storage *storage = tensor->storage;
    if (TL_UNLIKELY(storage->access == TL_READ_ONLY))
        return tl_fail(
            err, TL_ERR_RUNTIME,
            "the program writes to a read-only array; pass a writable one, such as x.copy()");
    if (TL_UNLIKELY(storage->access == TL_CONSTANT))
        return tl_fail(err, TL_ERR_UNSUPPORTED, "the program writes to one of its constants");
    if (storage->release) storage->written = true;
    return TL_OK;
}

bool tl_may_overlap(const tl_tensor *a, const tl_tensor *b) {
    if (a->storage != b->storage && !a->storage->release && !b->storage->release) return false;
    int64_t a_low, a_high, b_low, b_high;
    tl_byte_extent(&a->layout, &a_low, &a_high);
    tl_byte_extent(&b->layout, &b_low, &b_high);
    int64_t gap = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data);
    return a_high > 0 && b_high > 0 && a_low < gap + b_high && gap + b_low < a_high;
}

bool tl_same_elements(const tl_tensor *a, const tl_tensor *b) {
    const tl_layout *x = &a->layout, *y = &b->layout;
    if (a->data != b->data || tl_dtype_size(x->dtype) != tl_dtype_size(y->dtype) ||
        !tl_same_shape(x, y))
        return false;
    for (int d = 0; d < x->rank; d++)
        if (x->sizes[d] > 1 && x->strides[d] != y->strides[d]) return false;
    return true;
}

tl_status tl_check_no_internal_overlap(const tl_tensor *written, tl_error *err) {
    const tl_layout *layout = &written->layout;
    for (int d = 0; d < layout->rank; d++)
        if (TL_UNLIKELY(layout->strides[d] == 0) && layout->sizes[d] > 1 && tl_numel(layout) > 0)
            return tl_fail(err, TL_ERR_RUNTIME,
                           "unsupported operation: more than one element of the written-to tensor "
                           "refers to a single memory location. Please clone() the tensor before "
                           "performing the operation.");
    return TL_OK;
}

static bool visibly_overlap(const tl_tensor *a, const tl_tensor *b) {
    return tl_may_overlap(a, b) && tl_is_dense(&a->layout) && tl_is_dense(&b->layout);
}

static tl_status raise_overlap(tl_error *err) {
    return tl_fail(err, TL_ERR_RUNTIME,
                   "unsupported operation: some elements of the input tensor and the written-to "
                   "tensor refer to a single memory location. Please clone() the tensor before "
                   "performing the operation.");
}

tl_status tl_check_no_partial_overlap(const tl_tensor *written, const tl_tensor *read,
                                      tl_error *err) {
    if (written == read || !visibly_overlap(written, read)) return TL_OK;
    const tl_layout *a = &written->layout, *b = &read->layout;
    bool complete = written->data == read->data && a->rank == b->rank &&
                    tl_numel(a) * tl_dtype_size(a->dtype) == tl_numel(b) * tl_dtype_size(b->dtype);
    for (int d = 0; complete && d < a->rank; d++) complete = a->strides[d] == b->strides[d];
    return complete ? TL_OK : raise_overlap(err);
}

tl_status tl_check_no_overlap(const tl_tensor *written, const tl_tensor *read, tl_error *err) {
    return written == read || visibly_overlap(written, read) ? raise_overlap(err) : TL_OK;
}
