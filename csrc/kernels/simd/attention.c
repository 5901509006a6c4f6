#include "kernels/attention.h"

#include <math.h>

#include "kernels/rows.h"
#include "kernels/simd/vec.h"

static void fill_where(float *restrict scores, const uint8_t *restrict mask, int64_t count,
                       bool where, float fill) {
    for (int64_t j = 0; j < count; j++) scores[j] = (mask[j] != 0) == where ? fill : scores[j];
}

/* Turns one query's scores for `keys` keys into weights. */
static void weigh(const tl_head *head, int64_t query, float *scores, int64_t keys) {
    const tl_attention_rules *rules = &head->rules;
    const tl_row_kernels *rows = &TL_FOR_THIS_ISA(tl_rows);
    int64_t seen = rules->causal ? TL_MIN(query + 1, keys) : keys;
    if (rules->mask >= TL_MASK_KEEPS)
        fill_where(scores, (const uint8_t *)head->mask + query * head->mask_stride, seen,
                   rules->mask == TL_MASK_HIDES, rules->fill);
    if (rules->blind_rows_are_0 && scores[0] == -INFINITY &&
        rows->extreme(scores, seen, false) == -INFINITY)
        seen = 0;
    else rows->softmax(scores, scores, seen);
    if (seen < keys) memset(scores + seen, 0, (size_t)(keys - seen) * sizeof(float));
}

static void attend(const tl_head *head, int64_t first, int64_t count, float *room) {
    const tl_gemm_kernels *gemms = &TL_FOR_THIS_ISA(tl_gemms);
    int64_t keys = head->rules.causal ? TL_MIN(first + count, head->keys) : head->keys;
    int64_t depth = head->depth;
    float *scores = room;
    float *restrict scaled = room + count * head->keys;
    for (int64_t i = 0; i < count; i++) {
        const float *query = head->query + (first + i) * head->query_stride;
        for (int64_t d = 0; d < depth; d++) scaled[i * depth + d] = query[d] * head->rules.scale;
    }

    tl_gemm gemm = {.m = count,
                    .n = keys,
                    .k = depth,
                    .a = scaled,
                    .a_stride = depth,
                    .packed_b = head->packed_key,
                    .b = head->key,
                    .c = scores,
                    .c_stride = keys};
    if (head->rules.mask == TL_MASK_ADDED) {
        gemm.epilogue.residual = (const float *)head->mask + first * head->mask_stride;
        gemm.epilogue.residual_stride = head->mask_stride;
    }
    gemms->multiply(&gemm);
    for (int64_t i = 0; i < count; i++) weigh(head, first + i, scores + i * keys, keys);
    gemms->multiply(&(tl_gemm){.m = count,
                               .n = head->width,
                               .k = keys,
                               .a = scores,
                               .a_stride = keys,
                               .packed_b = head->packed_value,
                               .unused_rows = head->keys - keys,
                               .b = head->value,
                               .c = head->result + first * head->result_stride,
                               .c_stride = head->result_stride});
}

const tl_attention_kernels TL_FOR_THIS_ISA(tl_attentions) = {.attend = attend};
