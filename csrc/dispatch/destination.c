#include "dispatch/destination.h"

#include "dispatch/temporaries.h"
#include "values/copy.h"
#include "values/promotion.h"

static bool is_elementwise(const tl_call *call) { return call->op->flags & TL_ELEMENTWISE; }

static tl_status check_source(const tl_call *call, const tl_tensor *destination, tl_value source,
                              bool *is_apart) {
    if (!tl_is_tensor(source)) return TL_OK;
    if (source.tensor != destination && !tl_may_overlap(destination, source.tensor)) return TL_OK;
    if (!is_elementwise(call)) {
        *is_apart = false;
        return TL_OK;
    }
    if (source.tensor != destination && !tl_same_elements(destination, source.tensor))
        *is_apart = false;
    return tl_check_no_partial_overlap(destination, source.tensor, call->err);
}

tl_status tl_check_destination(const tl_call *call, const tl_tensor *destination, bool *is_apart) {
    *is_apart = true;
    TL_TRY(tl_begin_write(destination, call->err));
    TL_TRY(tl_check_no_internal_overlap(destination, call->err));
    for (int i = 0; i < call->arg_count; i++) {
        tl_value arg = call->args[i];
        if (arg.tag != TL_TAG_LIST) TL_TRY(check_source(call, destination, arg, is_apart));
        for (int64_t k = 0; arg.tag == TL_TAG_LIST && k < arg.list->count; k++)
            TL_TRY(check_source(call, destination, arg.list->items[k], is_apart));
    }
    return TL_OK;
}

/* Like resize_, it stays in its storage, at its offset, as long as that is large enough. */
static tl_status resize(tl_call *call, tl_tensor *destination, const tl_layout *shape) {
    tl_layout layout;
    int64_t bytes;
    TL_TRY(tl_layout_like(shape, TL_PRESERVE_FORMAT, &layout, call->err));
    layout.dtype = destination->layout.dtype;
    TL_TRY(tl_storage_bytes_for(&layout, &bytes, call->err));
    tl_storage *storage = destination->storage;
    int64_t offset = destination->data - storage->data;
    tl_tensor *resized;
    if (offset >= 0 && (bytes == 0 || bytes <= storage->bytes - offset))
        TL_TRY(tl_tensor_over(storage, offset, &layout, &resized, call->err));
    else if (storage->bytes == 0 || __atomic_load_n(&storage->references, __ATOMIC_RELAXED) == 1)
        TL_TRY(tl_exec_new_tensor(call->exec, &layout, &resized));
    else
        return tl_refuse(
            call,
            "`out=` would have to grow a storage that other tensors share; give it the result's shape");
    tl_status status = tl_tensor_rebind(destination, resized, call->err);
    tl_tensor_release(resized);
    return status;
}

tl_status tl_deliver(tl_call *call, tl_form form, tl_tensor *destination, const tl_tensor *result) {
    tl_dtype from = result->layout.dtype, to = destination->layout.dtype;
    TL_REQUIRE(call, tl_can_cast(from, to),
               "result type %s can't be cast to the desired output type %s", tl_dtype_name(from),
               tl_dtype_name(to));
    /* Some of these raise in PyTorch, and others compute in the destination's dtype. */
    if (from != to && form == TL_FORM_OUT && !is_elementwise(call))
        return tl_refuse(call, "`out=` is %s, and must have the result's dtype, %s",
                         tl_dtype_name(to), tl_dtype_name(from));
    if (!tl_same_shape(&destination->layout, &result->layout)) {
        bool is_also_read = false;
        for (int i = 0; i < call->arg_count; i++)
            is_also_read |= tl_is_tensor(call->args[i]) && call->args[i].tensor == destination;
        TL_REQUIRE(call, form == TL_FORM_OUT && !(is_also_read && is_elementwise(call)),
                   "output with shape %s doesn't match the broadcast shape %s",
                   tl_shape_text(&destination->layout).text, tl_shape_text(&result->layout).text);
        if (call->exec->dry) return tl_decline(call, "it resizes an `out=` tensor");
        TL_TRY(resize(call, destination, &result->layout));
    }
    if (call->exec->dry) return TL_OK;
    if (tl_may_overlap(destination, result)) {
        tl_layout layout;
        tl_tensor *copy;
        tl_contiguous_layout(&layout, from, result->layout.rank, result->layout.sizes);
        TL_TRY(tl_temporary_copy(call->exec, result, &layout, &copy));
        result = copy;
    }
    tl_copy_tensor(destination, result);
    return TL_OK;
}
