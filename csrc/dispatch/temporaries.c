#include "dispatch/temporaries.h"

#include "base/alloc.h"
#include "values/copy.h"

static void release_temporary(const tl_temporary *temporary) {
    tl_release(temporary->value);
    if (temporary->scratch) tl_pool_free(temporary->scratch, temporary->scratch_bytes);
}

tl_status tl_push_temporary(tl_exec *exec, tl_temporary temporary) {
    if (exec->temporary_count == exec->temporary_capacity &&
        !tl_grow(&exec->temporaries, &exec->temporary_capacity, exec->temporary_count + 1,
                 sizeof temporary)) {
        release_temporary(&temporary);
        return tl_fail_memory(exec->err);
    }
    exec->temporaries[exec->temporary_count++] = temporary;
    return TL_OK;
}

void tl_pop_temporaries(tl_exec *exec, size_t mark, bool succeeded) {
    while (exec->temporary_count > mark) {
        const tl_temporary *temporary = &exec->temporaries[--exec->temporary_count];
        if (temporary->result && succeeded && !exec->dry)
            tl_copy_tensor(temporary->result, temporary->value.tensor);
        tl_tensor_release(temporary->result);
        release_temporary(temporary);
    }
}

void tl_exec_release(tl_exec *exec) {
    tl_pop_temporaries(exec, 0, false);
    tl_free(exec->temporaries);
    exec->temporaries = NULL;
    exec->temporary_capacity = 0;
}

tl_status tl_exec_new_tensor(tl_exec *exec, const tl_layout *layout, tl_tensor **out) {
    if (!exec->dry) return tl_tensor_new(layout, out, exec->err);
    /* No process has memory up here. The ranges are apart, so that overlap checks come out right.
     */
    const uint64_t base = (uint64_t)1 << 61;
    int64_t bytes;
    TL_TRY(tl_storage_bytes_for(layout, &bytes, exec->err));
    if ((uint64_t)bytes + exec->phantom_bytes > base) return tl_fail_memory(exec->err);
    void *address =
        (void *)(uintptr_t)(base + exec->phantom_bytes); /* NOLINT(performance-no-int-to-ptr) */
    exec->phantom_bytes += (uint64_t)tl_round_up(bytes + 1, TL_ALIGNMENT);
    tl_storage *storage;
    TL_TRY(tl_storage_wrap(address, bytes, TL_WRITABLE, tl_release_nothing, NULL, &storage,
                           exec->err));
    tl_status status = tl_tensor_over(storage, 0, layout, out, exec->err);
    tl_storage_release(storage);
    return status;
}

tl_status tl_temporary_copy(tl_exec *exec, const tl_tensor *source, const tl_layout *layout,
                            tl_tensor **out) {
    TL_TRY(tl_exec_new_tensor(exec, layout, out));
    if (!exec->dry) tl_copy_tensor(*out, source);
    return tl_push_temporary(exec, (tl_temporary){.value = tl_tensor_value(*out)});
}

void *tl_scratch(tl_call *call, int64_t count, size_t item_size) {
    size_t bytes;
    void *block =
        count < 0 || __builtin_mul_overflow(count, item_size, &bytes) ? NULL : tl_pool_alloc(bytes);
    if (!block) tl_error_set(call->err, "out of memory");
    else if (tl_push_temporary(call->exec,
                               (tl_temporary){.scratch = block, .scratch_bytes = bytes}) != TL_OK)
        return NULL;
    return block;
}

static bool is_contiguous_as(const tl_tensor *tensor, tl_dtype dtype, tl_layout *wanted) {
    if (tensor->layout.dtype == dtype && tl_is_contiguous(&tensor->layout)) return true;
    tl_contiguous_layout(wanted, dtype, tensor->layout.rank, tensor->layout.sizes);
    return false;
}

tl_status tl_contiguous_as(tl_call *call, const tl_tensor *tensor, tl_dtype dtype,
                           const tl_tensor **out) {
    tl_layout layout;
    tl_tensor *copy = (tl_tensor *)tensor;
    if (tensor && !is_contiguous_as(tensor, dtype, &layout))
        TL_TRY(tl_temporary_copy(call->exec, tensor, &layout, &copy));
    *out = copy;
    return TL_OK;
}

tl_status tl_contiguous_result(tl_call *call, tl_tensor *result, tl_dtype dtype, tl_tensor **out) {
    tl_layout layout;
    *out = result;
    if (is_contiguous_as(result, dtype, &layout)) return TL_OK;
    tl_exec *exec = call->exec;
    TL_TRY(tl_tensor_new(&layout, out, call->err));
    TL_TRY(tl_push_temporary(exec, (tl_temporary){.value = tl_tensor_value(*out)}));
    exec->temporaries[exec->temporary_count - 1].result = tl_retain(tl_tensor_value(result)).tensor;
    return TL_OK;
}

tl_status tl_new_result(tl_call *call, int i, const tl_layout *layout, tl_tensor **out) {
    TL_TRY(tl_tensor_new(layout, out, call->err));
    call->results[i] = tl_tensor_value(*out);
    return TL_OK;
}
