/* The readers of dispatch/op.h for arguments that need checking. */
#include <inttypes.h>
#include <string.h>

#include "dispatch/op.h"

tl_status tl_arg_ints(const tl_call *call, int i, tl_ints *ints) {
    ints->count = 0;
    if (!tl_has_arg(call, i)) return TL_OK;
    const tl_list *list = tl_arg_list(call, i);
    if (TL_UNLIKELY(list->count > (int64_t)TL_COUNT_OF(ints->at)))
        return tl_refuse(call,
                         "a list of %" PRId64 " sizes or dims; tensors have at most %d dimensions",
                         list->count, TL_MAX_RANK);
    ints->count = (int)list->count;
    for (int k = 0; k < ints->count; k++) ints->at[k] = list->items[k].i;
    return TL_OK;
}

tl_status tl_arg_ints_exactly(const tl_call *call, int i, int count, const char *name,
                              int64_t *ints) {
    const tl_list *list = tl_has_arg(call, i) ? tl_arg_list(call, i) : NULL;
    TL_REQUIRE(call, list && (list->count == 1 || list->count == count),
               "expected %s to be a single integer or a list of %d, but got %" PRId64 " values",
               name, count, list ? list->count : 0);
    for (int k = 0; k < count; k++) ints[k] = list->items[list->count == 1 ? 0 : k].i;
    return TL_OK;
}

tl_status tl_arg_shape(const tl_call *call, int i, tl_dtype dtype, tl_layout *layout) {
    tl_ints sizes;
    TL_TRY(tl_arg_ints(call, i, &sizes));
    TL_TRY(tl_check_rank(sizes.count, call->err));
    tl_contiguous_layout(layout, dtype, sizes.count, sizes.at);
    return tl_check_sizes(layout, call->err);
}

tl_status tl_arg_dim_set(const tl_call *call, int i, int rank, uint32_t *dims) {
    *dims = 0;
    for (int64_t k = 0; tl_has_arg(call, i) && k < tl_arg_list(call, i)->count; k++) {
        int dim;
        TL_TRY(tl_wrap_dim(tl_arg_list(call, i)->items[k].i, rank, &dim, call->err));
        TL_REQUIRE(call, !(*dims >> dim & 1), "dim %d appears multiple times in the list of dims",
                   dim);
        *dims |= 1U << dim;
    }
    return TL_OK;
}

tl_status tl_arg_dtype(const tl_call *call, int i, tl_dtype absent, tl_dtype *dtype) {
    int64_t number = tl_arg_int_or(call, i, absent);
    if (tl_has_arg(call, i) && !tl_dtype_exists(number))
        return tl_refuse(call,
                         "dtype number %" PRId64 " is not supported: there are no float8 or "
                         "complex32 tensors, and only quantising makes quantised ones",
                         number);
    *dtype = (tl_dtype)number;
    return TL_OK;
}

tl_status tl_check_device(const tl_call *call, int i) {
    if (!tl_has_arg(call, i)) return TL_OK;
    if (strncmp(tl_arg_string(call, i), "meta", 4) != 0) return TL_OK;
    return tl_refuse(call, "the device 'meta' is not supported: every tensor here has elements");
}

tl_status tl_arg_tensor_options(const tl_call *call, int first, tl_dtype absent, tl_dtype *dtype) {
    TL_TRY(tl_arg_dtype(call, first, absent, dtype));
    if (tl_arg_int_or(call, first + 1, 0) != 0)
        return tl_refuse(call, "sparse and mkldnn layouts are not supported; use dense tensors");
    return tl_check_device(call, first + 2);
}
