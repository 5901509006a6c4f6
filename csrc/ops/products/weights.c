#include "ops/products/weights.h"

#include "base/alloc.h"
#include "base/threads.h"
#include "kernels/half.h"
#include "values/mapping.h"

bool tl_same_weights(const tl_packed_weights *a, const tl_packed_weights *b) {
    return a->matrix.data == b->matrix.data && a->k == b->k && a->n == b->n &&
           a->scale == b->scale && a->matrix.row_stride == b->matrix.row_stride &&
           a->matrix.column_stride == b->matrix.column_stride;
}

typedef struct tl_panels {
    tl_packing packing;
    _Alignas(TL_ALIGNMENT) char elements[];
} tl_panels;

typedef struct packing_job {
    const tl_packed_weights *weights;
    tl_panels *panels;
    bool is_inexact; /* atomic */
} packing_job;

static void pack_panels(void *context, int64_t begin, int64_t end) {
    packing_job *job = context;
    const tl_packed_weights *weights = job->weights;
    tl_packing packing = job->panels->packing;
    int64_t width = tl_gemms()->panel_width;
    int64_t first = begin * width;
    tl_matrix part = weights->matrix;
    part.data += first * part.column_stride;
    if (!tl_gemms()->pack_as(job->panels->elements + first * weights->k * tl_packed_size(packing),
                             packing, &part, weights->scale, weights->k,
                             TL_MIN(end * width, weights->n) - first))
        __atomic_store_n(&job->is_inexact, true, __ATOMIC_RELAXED);
}

/* Leaves `*out` alone if the packing would change a weight. */
static tl_status try_packing(const tl_packed_weights *weights, tl_packing packing, tl_panels **out,
                             tl_error *err) {
    enum { FLOATS_PER_THREAD = 1 << 15 };
    int64_t width = tl_gemms()->panel_width;
    int64_t count = tl_ceil_div(weights->n, width);
    int64_t bytes;
    if (!tl_checked_mul(weights->k, count, &bytes) ||
        !tl_checked_mul(bytes, width * tl_packed_size(packing), &bytes))
        return tl_fail_memory(err);
    packing_job job = {weights, tl_malloc_aligned(sizeof(tl_panels) + (size_t)bytes), false};
    if (!job.panels) return tl_fail_memory(err);
    job.panels->packing = packing;
    tl_parallel_for(count, FLOATS_PER_THREAD / width / TL_MAX(weights->k, 1) + 1, pack_panels, &job);
    if (job.is_inexact) tl_free(job.panels);
    else *out = job.panels;
    return TL_OK;
}

/* Small weights stay in the cache, where widening them would only cost. The first of the others
 * shows, all but once in thousands of times, if they need 32 bits. */
static bool may_fit_16_bits(const tl_packed_weights *weights) {
    enum { FEWEST_WEIGHTS = 1 << 16, BITS_THAT_BOTH_LACK = (1 << 13) - 1 };
    return (double)weights->k * (double)weights->n >= FEWEST_WEIGHTS &&
           !(tl_float_bits(weights->matrix.data[0] * weights->scale) & BITS_THAT_BOTH_LACK);
}

tl_status tl_pack_weights(tl_packed_weights *weights, tl_gemm *gemm, tl_error *err) {
    tl_panels *panels = __atomic_load_n(&weights->packed, __ATOMIC_ACQUIRE);
    if (TL_UNLIKELY(!panels)) {
        static const tl_packing packings[] = {TL_PACKED_BFLOAT16, TL_PACKED_FLOAT16, TL_PACKED_FLOAT32};
        tl_panels *own = NULL;
        for (size_t i = may_fit_16_bits(weights) ? 0 : TL_COUNT_OF(packings) - 1; !own; i++)
            TL_TRY(try_packing(weights, packings[i], &own, err));
        tl_evict_storage(weights->storage);
        /* Of threads that race here, the first to finish wins. */
        if (__atomic_compare_exchange_n(&weights->packed, &panels, own, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE))
            panels = own;
        else tl_free(own);
    }
    gemm->packed_b = panels->elements;
    gemm->packing = panels->packing;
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
            return tl_pack_weights(set->at[i], gemm, call->err);
    return TL_OK;
}
