#include "ops/products/weights.h"

#include <string.h>

#include "base/alloc.h"
#include "base/threads.h"
#include "kernels/half.h"
#include "values/copy.h"
#include "values/mapping.h"

bool tl_same_weights(const tl_packed_weights *a, const tl_packed_weights *b) {
    return a->data == b->data && a->dtype == b->dtype && a->k == b->k && a->n == b->n &&
           a->scale == b->scale && a->row_stride == b->row_stride &&
           a->column_stride == b->column_stride;
}

/* Packing, a panel or a strip at a time. */

typedef struct packing_job {
    tl_packing packing;
    const tl_weight_source *source;
    int64_t k;
    tl_narrowing worst;
    char *packed;
    tl_narrowing outcome; /* atomic, as is the next */
    bool lacks_memory;
} packing_job;

/* Fills floats[k][width] with the columns from `first` on, and with zeros past the last. */
static void read_columns(const packing_job *job, int64_t first, int64_t width, float *floats) {
    tl_layout from = job->source->layout;
    from.sizes[0] = TL_MIN(from.sizes[0] - first, width);
    if (from.sizes[0] < width) memset(floats, 0, (size_t)(job->k * width) * sizeof(float));
    if (from.sizes[0] <= 0) return;
    tl_layout to = from;
    to.dtype = TL_FLOAT32;
    tl_set_contiguous(&to);
    for (int d = 0; d < to.rank; d++) to.strides[d] = d == 0 ? 1 : to.strides[d] * width;
    tl_copy_elements(&to, floats, &from,
                     job->source->data + first * from.strides[0] * tl_dtype_size(from.dtype));
    float scale = job->source->scale;
    for (int64_t i = 0; scale != 1 && i < job->k * width; i++) floats[i] *= scale;
}

static void pack_panels(void *context, int64_t begin, int64_t end) {
    const packing_job *job = context;
    int64_t width = tl_gemms()->panel_width;
    for (int64_t panel = begin; panel < end; panel++)
        read_columns(job, panel * width, width, (float *)job->packed + panel * width * job->k);
}

static void pack_strips(void *context, int64_t begin, int64_t end) {
    packing_job *job = context;
    float *floats =
        tl_calloc((size_t)tl_round_up(job->k, TL_GROUP_DEPTH), TL_STRIP_WIDTH * sizeof(float));
    if (!floats) __atomic_store_n(&job->lacks_memory, true, __ATOMIC_RELAXED);
    for (int64_t strip = begin; floats && strip < end; strip++) {
        tl_narrowing seen = __atomic_load_n(&job->outcome, __ATOMIC_RELAXED);
        if (seen > job->worst) break;
        read_columns(job, strip * TL_STRIP_WIDTH, TL_STRIP_WIDTH, floats);
        char *to = job->packed + strip * tl_strip_bytes(job->packing, job->k);
        tl_narrowing own = tl_strip_coder()->narrow(to, job->packing, floats, job->k);
        while (own > seen && !__atomic_compare_exchange_n(&job->outcome, &seen, own, true,
                                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        }
    }
    tl_free(floats);
}

tl_status tl_pack_as(tl_packing packing, const tl_weight_source *source, tl_narrowing worst,
                     char *packed, tl_narrowing *outcome, tl_error *err) {
    enum { WEIGHTS_PER_THREAD = 1 << 15 };
    *outcome = TL_NARROWED_EXACTLY;
    if (tl_numel(&source->layout) == 0) return TL_OK;
    int64_t n = source->layout.sizes[0];
    packing_job job = {packing, source, tl_numel(&source->layout) / n, .worst = worst};
    job.packed = packed;
    int64_t grain = WEIGHTS_PER_THREAD / TL_STRIP_WIDTH / job.k + 1;
    if (packing == TL_PACKED_FLOAT32)
        tl_parallel_for(tl_ceil_div(n, tl_gemms()->panel_width), grain, pack_panels, &job);
    else tl_parallel_for(tl_strip_count(n), grain, pack_strips, &job);
    *outcome = job.outcome;
    return job.lacks_memory ? tl_fail_memory(err) : TL_OK;
}

/* The copy that a module keeps. */

typedef struct tl_panels {
    tl_packing packing;
    _Alignas(TL_ALIGNMENT) char elements[];
} tl_panels;

/* Leaves `*out` alone if the packing would change a weight. */
static tl_status try_packing(const tl_packed_weights *weights, tl_packing packing, tl_panels **out,
                             tl_error *err) {
    int64_t row_bytes = packing == TL_PACKED_FLOAT32
                            ? tl_packed_count(1, weights->n) * (int64_t)sizeof(float)
                            : tl_strip_count(weights->n) * tl_strip_bytes(packing, 1);
    int64_t bytes;
    tl_panels *panels = tl_checked_mul(weights->k, row_bytes, &bytes)
                            ? tl_malloc_aligned(sizeof(tl_panels) + (size_t)bytes)
                            : NULL;
    if (!panels) return tl_fail_memory(err);
    panels->packing = packing;
    tl_weight_source source = {{weights->dtype,
                                2,
                                {weights->n, weights->k},
                                {weights->column_stride, weights->row_stride}},
                               weights->data,
                               weights->scale};
    /* Weights of 16 bits are packed in their own dtype, which holds infinities too. */
    tl_narrowing worst = tl_dtype_is_half(weights->dtype) ? TL_NOT_FINITE : TL_NARROWED_EXACTLY;
    tl_narrowing outcome;
    tl_status status = tl_pack_as(packing, &source, worst, panels->elements, &outcome, err);
    if (status == TL_OK && outcome <= worst) *out = panels;
    else tl_free(panels);
    return status;
}

/* Weights that were trained or published in 16 bits lose nothing in them, and a product that waits
 * for memory then takes half the time. */
static tl_status pack_without_loss(const tl_packed_weights *weights, tl_panels **out,
                                   tl_error *err) {
    /* Fewer stay in the cache, where widening them would only cost. */
    enum { FEWEST_WEIGHTS = 1 << 16, BITS_THAT_BOTH_LACK = (1 << 13) - 1 };
    if ((double)weights->k * (double)weights->n >= FEWEST_WEIGHTS && weights->n > TL_STRIP_WIDTH) {
        /* Nearly always, the first float32 shows that they need all their bits. */
        bool may_fit =
            weights->dtype == TL_FLOAT32 &&
            !(tl_float_bits(*(const float *)weights->data * weights->scale) & BITS_THAT_BOTH_LACK);
        if (may_fit || weights->dtype == TL_BFLOAT16)
            TL_TRY(try_packing(weights, TL_PACKED_BFLOAT16, out, err));
        if (!*out && (may_fit || weights->dtype == TL_FLOAT16))
            TL_TRY(try_packing(weights, TL_PACKED_FLOAT16, out, err));
    }
    return *out ? TL_OK : try_packing(weights, TL_PACKED_FLOAT32, out, err);
}

tl_status tl_pack_weights(tl_packed_weights *weights, tl_gemm *gemm, tl_error *err) {
    const tl_narrow_weight *narrow = tl_narrow_behind(weights->storage);
    if (narrow) {
        gemm->packed_b = narrow->strips.data;
        gemm->packing = narrow->strips.packing;
        return TL_OK;
    }
    tl_panels *panels = __atomic_load_n(&weights->packed, __ATOMIC_ACQUIRE);
    if (TL_UNLIKELY(!panels)) {
        tl_panels *own = NULL;
        TL_TRY(pack_without_loss(weights, &own, err));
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

tl_status tl_use_weight(tl_call *call, const tl_tensor *weight, tl_gemm *gemm) {
    tl_packed_weights wanted = tl_weights_of(weight, true);
    gemm->n = wanted.n;
    gemm->k = wanted.k;
    if (tl_narrow_behind(wanted.storage)) return tl_pack_weights(&wanted, gemm, call->err);
    const tl_weight_set *set = call->payload;
    for (int i = 0; set && i < set->count; i++)
        if (tl_same_weights(set->at[i], &wanted))
            return tl_pack_weights(set->at[i], gemm, call->err);
    TL_TRY(tl_contiguous_as(call, weight, TL_FLOAT32, &weight));
    gemm->packed_b = NULL;
    gemm->b = (tl_matrix){(const float *)weight->data, 1, wanted.k};
    return TL_OK;
}
