#include "ops/products/weights.h"

#include "base/alloc.h"
#include "base/threads.h"
#include "values/mapping.h"

bool tl_same_weights(const tl_packed_weights *a, const tl_packed_weights *b) {
    return a->matrix.data == b->matrix.data && a->k == b->k && a->n == b->n &&
           a->scale == b->scale && a->matrix.row_stride == b->matrix.row_stride &&
           a->matrix.column_stride == b->matrix.column_stride;
}

static void pack_panels(void *context, int64_t begin, int64_t end) {
    const tl_packed_weights *weights = context;
    int64_t width = tl_gemms()->panel_width;
    int64_t first = begin * width;
    tl_matrix part = weights->matrix;
    part.data += first * part.column_stride;
    tl_gemms()->pack(weights->packed + first * weights->k, &part, weights->k,
                     TL_MIN(end * width, weights->n) - first);
    if (weights->scale == 1) return;
    for (int64_t i = first * weights->k; i < end * width * weights->k; i++)
        weights->packed[i] *= weights->scale;
}

tl_status tl_pack_weights(tl_packed_weights *weights, const float **packed, tl_error *err) {
    enum { FLOATS_PER_THREAD = 1 << 15 };
    *packed = __atomic_load_n(&weights->packed, __ATOMIC_ACQUIRE);
    if (TL_LIKELY(*packed)) return TL_OK;

    int64_t width = tl_gemms()->panel_width;
    int64_t panels = tl_ceil_div(weights->n, width);
    int64_t bytes;
    if (!tl_checked_mul(weights->k, panels, &bytes) ||
        !tl_checked_mul(bytes, width * (int64_t)sizeof(float), &bytes))
        return tl_fail_memory(err);
    tl_packed_weights own = {.matrix = weights->matrix,
                             .k = weights->k,
                             .n = weights->n,
                             .scale = weights->scale,
                             .packed = tl_malloc_aligned((size_t)bytes)};
    if (!own.packed) return tl_fail_memory(err);
    tl_parallel_for(panels, FLOATS_PER_THREAD / width / TL_MAX(own.k, 1) + 1, pack_panels, &own);
    tl_evict_storage(weights->storage);

    /* Of threads that race here, the first to finish wins. */
    float *first = NULL;
    if (__atomic_compare_exchange_n(&weights->packed, &first, own.packed, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        first = own.packed;
    else tl_free(own.packed);
    *packed = first;
    return TL_OK;
}

tl_status tl_use_weight(const tl_call *call, const tl_tensor *weight, tl_gemm *gemm) {
    tl_packed_weights wanted = tl_weights_of(weight, true);
    gemm->n = wanted.n;
    gemm->k = wanted.k;
    gemm->b = wanted.matrix;
    gemm->packed_b = NULL;
    const tl_weight_set *set = call->payload;
    for (int i = 0; set && i < set->count; i++)
        if (tl_same_weights(set->at[i], &wanted))
            return tl_pack_weights(set->at[i], &gemm->packed_b, call->err);
    return TL_OK;
}
