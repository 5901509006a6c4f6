#include "values/borrow.h"

#include "base/checked.h"
#include "values/copy.h"

static tl_status wrap(const tl_borrowed_memory *memory, tl_storage **storage, int64_t *offset,
                      tl_error *err) {
    int64_t low, high, bytes;
    if (!tl_byte_extent(&memory->layout, &low, &high) ||
        !tl_checked_sub(low, high > 0 ? memory->lead : 0, &low) ||
        !tl_checked_sub(high, low, &bytes))
        return tl_fail(err, TL_ERR_ARGUMENT,
                       "an argument's strides reach beyond the address space");
    /* An empty tensor may have no address, or a misaligned one. */
    static _Alignas(tl_layout) char nowhere;
    *offset = -low;
    return tl_storage_wrap(bytes ? memory->data + low : &nowhere, bytes, memory->access,
                           memory->release, memory->owner, storage, err);
}

tl_status tl_tensor_borrow(const tl_borrowed_memory *memory, tl_tensor **out, tl_error *err) {
    tl_storage *storage;
    int64_t offset;
    tl_status status = wrap(memory, &storage, &offset, err);
    if (status != TL_OK) {
        memory->release(memory->owner);
        return status;
    }
    status = tl_tensor_over(storage, offset, &memory->layout, out, err);
    tl_storage_release(storage);
    if (status == TL_OK) (*out)->is_argument = true;
    return status;
}

tl_status tl_end_borrowing(tl_tensor *tensor, tl_error *err) {
    tl_layout layout;
    tl_tensor *copy;
    TL_TRY(tl_layout_like(&tensor->layout, TL_PRESERVE_FORMAT, &layout, err));
    TL_TRY(tl_tensor_new(&layout, &copy, err));
    tl_copy_tensor(copy, tensor);
    tensor->is_argument = tensor->requires_grad = false;
    tl_status status = tl_tensor_rebind(tensor, copy, err);
    tl_tensor_release(copy);
    return status;
}
