#include "kernels/attention.h"

#include <math.h>

#include "kernels/simd/statistics.h"

/* `row` counts elements from `mask`. */
static void apply_mask(float *restrict scores, int64_t count, tl_mask_kind kind, float fill,
                       const char *mask, int64_t row) {
    if (kind == TL_MASK_NONE) return;
    if (kind == TL_MASK_ADDED) {
        const float *restrict addends = (const float *)mask + row;
        for (int64_t j = 0; j < count; j++) scores[j] += addends[j];
        return;
    }
    const uint8_t *restrict flags = (const uint8_t *)mask + row;
    bool hidden = kind == TL_MASK_HIDES;
    const uint8_t *first = hidden ? flags : memchr(flags, 0, (size_t)count);
    for (int64_t j = first ? first - flags : count; j < count; j++)
        scores[j] = (flags[j] != 0) == hidden ? fill : scores[j];
}

/* Whether the product that makes the scores adds the mask too. */
static bool mask_is_residual(const tl_attention_rules *rules) {
    return rules->mask == TL_MASK_ADDED && rules->prior_mask == TL_MASK_NONE && rules->cap == 0;
}

/* The length of a mask's row without the `hidden` elements at its end, but `least` at least. */
static int64_t visible_length(const uint8_t *row, int64_t length, int64_t least, bool hidden) {
    enum { RUN = 64 };
    for (; length - RUN >= least; length -= RUN) {
        uint8_t any_visible = 0;
        for (int j = 0; j < RUN; j++) any_visible |= (row[length - RUN + j] != 0) != hidden;
        if (any_visible) break;
    }
    while (length > least && (row[length - 1] != 0) == hidden) length--;
    return length;
}

static int64_t keys_that_count(const tl_head *head, int64_t first, int64_t count) {
    const tl_matrix *value = &head->value;
    if (head->rules.mask < TL_MASK_KEEPS || head->rules.fill != -INFINITY ||
        value->column_stride != 1)
        return head->keys;
    int64_t seen = 1;
    for (int64_t i = head->mask_stride ? count - 1 : 0; i >= 0 && seen < head->keys; i--)
        seen = visible_length((const uint8_t *)head->mask + (first + i) * head->mask_stride,
                              head->keys, seen, head->rules.mask == TL_MASK_HIDES);
    int64_t rows_at_once = value->row_stride == head->width ? head->keys - seen : 1;
    for (int64_t j = seen; j < head->keys; j += rows_at_once)
        if (!isfinite(TL_FOR_THIS_ISA(tl_rows).sum(value->data + j * value->row_stride,
                                                   rows_at_once * head->width)))
            return head->keys;
    return seen;
}

/* Replaces each score x with exp(x - peak), and gives their sum. */
static float exponentiate(float *scores, int64_t count, float peak) {
    tl_vf sum = {0};
    TL_FOR_VECTORS(count, {
        tl_vf power = tl_vf_exp2_flushed((tl_load_lanes(scores + at, lanes) - peak) * TL_LOG2_E);
        tl_store_lanes(scores + at, power, lanes);
        sum += lanes == TL_LANES ? power : (tl_vf)((tl_vi)power & (tl_vi_lane_numbers() < lanes));
    });
    return tl_vf_sum(sum);
}

/* Turns one query's scores for `keys` keys into weights, and gives the factor that would make them
 * add up to 1. That is cheaper to apply to the result. */
static float weigh(const tl_head *head, int64_t query, float *scores, int64_t keys) {
    const tl_attention_rules *rules = &head->rules;
    int64_t seen = rules->causal ? TL_MIN(query + 1, keys) : keys;
    if (rules->cap != 0)
        TL_FOR_VECTORS(seen,
                       tl_store_lanes(scores + at,
                                      tl_vf_tanh(tl_load_lanes(scores + at, lanes)) * rules->cap,
                                      lanes));
    apply_mask(scores, seen, rules->prior_mask, rules->prior_fill, head->prior_mask,
               query * head->prior_mask_stride);
    if (!mask_is_residual(rules))
        apply_mask(scores, seen, rules->mask, rules->fill, head->mask, query * head->mask_stride);
    float peak = TL_FOR_THIS_ISA(tl_rows).extreme(scores, seen, false);
    if (rules->blind_rows_are_0 && peak == -INFINITY) seen = 0;
    if (seen < keys) memset(scores + seen, 0, (size_t)(keys - seen) * sizeof(float));
    return seen > 0 ? 1 / exponentiate(scores, seen, peak) : 1;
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
    if (mask_is_residual(&head->rules)) {
        gemm.epilogue.residual = (const float *)head->mask + first * head->mask_stride;
        gemm.epilogue.residual_stride = head->mask_stride;
    }
    gemms->multiply(&gemm);
    float shares[TL_QUERY_BLOCK];
    for (int64_t i = 0; i < count; i++) shares[i] = weigh(head, first + i, scores + i * keys, keys);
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
    for (int64_t i = 0; i < count; i++) {
        float *row = head->result + (first + i) * head->result_stride;
        TL_FOR_VECTORS(head->width,
                       tl_store_lanes(row + at, tl_load_lanes(row + at, lanes) * shares[i], lanes));
    }
}

const tl_attention_kernels TL_FOR_THIS_ISA(tl_attentions) = {.keys_that_count = keys_that_count,
                                                             .attend = attend};
