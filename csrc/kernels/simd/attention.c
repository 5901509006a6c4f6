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
static float weigh(const tl_head *head, int64_t query, float *scores, int64_t keys,
                   bool is_masked) {
    const tl_attention_rules *rules = &head->rules;
    int64_t seen = rules->causal ? TL_MIN(query + 1, keys) : keys;
    if (rules->cap != 0)
        TL_FOR_VECTORS(seen,
                       tl_store_lanes(scores + at,
                                      tl_vf_tanh(tl_load_lanes(scores + at, lanes)) * rules->cap,
                                      lanes));
    apply_mask(scores, seen, rules->prior_mask, rules->prior_fill, head->prior_mask,
               query * head->prior_mask_stride);
    if (!is_masked)
        apply_mask(scores, seen, rules->mask, rules->fill, head->mask, query * head->mask_stride);
    float peak = TL_FOR_THIS_ISA(tl_rows).extreme(scores, seen, false);
    if (rules->blind_rows_are_0 && peak == -INFINITY) seen = 0;
    if (seen < keys) memset(scores + seen, 0, (size_t)(keys - seen) * sizeof(float));
    return seen > 0 ? 1 / exponentiate(scores, seen, peak) : 1;
}

/* A few queries, as in a decoder's step. A matrix product would spend more time on adding up the
 * lanes of its short dot products, and on its tiles' edges, than on multiplying. */

enum {
    FEW_QUERIES = 8,
    /* The sums that stay in registers. */
    BLOCK_ROWS = 3,
    BLOCK_VECTORS = 4,
    BLOCK_WIDTH = BLOCK_VECTORS * TL_LANES,
    VALUES_AT_A_TIME = 32,
};

static bool has_few_queries(const tl_head *head, int64_t count) {
    return count <= FEW_QUERIES && head->key.row_stride == 1 && head->value.column_stride == 1 &&
           head->depth % TL_LANES == 0 && head->width % BLOCK_WIDTH == 0;
}

/* Lane i of the result is the sum of the lanes of vectors[i]. Each round halves their number. */
TL_INLINE tl_vf sum_each(tl_vf *vectors) {
    TL_UNROLL
    for (int half = TL_LANES / 2; half > 0; half /= 2) {
        tl_vi upper = (tl_vi_lane_numbers() & half) != 0;
        TL_UNROLL
        for (int i = 0; i < half; i++) {
            tl_vf kept = tl_vf_select(upper, vectors[i + half], vectors[i]);
            tl_vf given = tl_vf_select(upper, vectors[i], vectors[i + half]), swapped;
            TL_UNROLL
            for (int lane = 0; lane < TL_LANES; lane++) swapped[lane] = given[lane ^ half];
            vectors[i] = kept + swapped;
        }
    }
    return vectors[0];
}

/* The scores of `rows` queries for a vector's worth of keys from `first` on. */
TL_INLINE void score_block(const tl_head *head, const float *queries, int rows, int64_t first,
                           int64_t keys, float *scores) {
    int64_t depth = head->depth;
    int lanes = (int)TL_MIN(keys - first, TL_LANES);
    tl_vf products[BLOCK_ROWS][TL_LANES];
    for (int j = 0; j < TL_LANES; j += BLOCK_VECTORS) {
        const float *key[BLOCK_VECTORS];
        tl_vf sums[BLOCK_ROWS][BLOCK_VECTORS];
        TL_UNROLL
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            key[v] = head->key.data + (first + TL_MIN(j + v, lanes - 1)) * head->key.column_stride;
            TL_UNROLL
            for (int r = 0; r < rows; r++) sums[r][v] = (tl_vf){0};
        }
        for (int64_t d = 0; d < depth; d += TL_LANES) {
            tl_vf query[BLOCK_ROWS];
            TL_UNROLL
            for (int r = 0; r < rows; r++) query[r] = tl_vf_load(queries + r * depth + d);
            TL_UNROLL
            for (int v = 0; v < BLOCK_VECTORS; v++) {
                tl_vf features = tl_vf_load(key[v] + d);
                TL_UNROLL
                for (int r = 0; r < rows; r++)
                    sums[r][v] = tl_vf_fma(query[r], features, sums[r][v]);
            }
        }
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < BLOCK_VECTORS; v++) products[r][j + v] = sums[r][v];
        }
    }
    for (int r = 0; r < rows; r++)
        tl_store_lanes(scores + r * keys + first, sum_each(products[r]), lanes);
}

static void score_few(const tl_head *head, const float *queries, int64_t count, int64_t keys,
                      float *scores) {
    for (int64_t first = 0; first < keys; first += TL_LANES)
        for (int64_t i = 0; i < count; i += BLOCK_ROWS) {
            const float *own = queries + i * head->depth;
            if (count - i == 1) score_block(head, own, 1, first, keys, scores + i * keys);
            else if (count - i == 2) score_block(head, own, 2, first, keys, scores + i * keys);
            else score_block(head, own, BLOCK_ROWS, first, keys, scores + i * keys);
        }
}

/* Adds the weighted values of the keys [first, end) to `rows` rows of the result. */
TL_INLINE void mix_block(const tl_head *head, const float *weights, int rows, int64_t first,
                         int64_t end, int64_t keys, float *result) {
    for (int64_t at = 0; at < head->width; at += BLOCK_WIDTH) {
        tl_vf sums[BLOCK_ROWS][BLOCK_VECTORS];
        TL_UNROLL
        for (int i = 0; i < rows * BLOCK_VECTORS; i++)
            sums[i / BLOCK_VECTORS][i % BLOCK_VECTORS] = (tl_vf){0};
        for (int64_t j = first; j < end; j++) {
            const float *value = head->value.data + j * head->value.row_stride + at;
            tl_vf weight[BLOCK_ROWS];
            TL_UNROLL
            for (int r = 0; r < rows; r++) weight[r] = tl_vf_splat(weights[r * keys + j]);
            TL_UNROLL
            for (int64_t v = 0; v < BLOCK_VECTORS; v++) {
                tl_vf features = tl_vf_load(value + v * TL_LANES);
                TL_UNROLL
                for (int r = 0; r < rows; r++)
                    sums[r][v] = tl_vf_fma(weight[r], features, sums[r][v]);
            }
        }
        TL_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * BLOCK_VECTORS; i++) {
            float *out = result + i / BLOCK_VECTORS * head->result_stride + at +
                         i % BLOCK_VECTORS * TL_LANES;
            tl_vf_store(out, tl_vf_load(out) + sums[i / BLOCK_VECTORS][i % BLOCK_VECTORS]);
        }
    }
}

static void mix_few(const tl_head *head, const float *weights, int64_t count, int64_t keys,
                    float *result) {
    for (int64_t i = 0; i < count; i++)
        memset(result + i * head->result_stride, 0, (size_t)head->width * sizeof(float));
    for (int64_t first = 0; first < keys; first += VALUES_AT_A_TIME)
        for (int64_t i = 0; i < count; i += BLOCK_ROWS) {
            int64_t end = TL_MIN(first + VALUES_AT_A_TIME, keys);
            float *out = result + i * head->result_stride;
            if (count - i == 1) mix_block(head, weights + i * keys, 1, first, end, keys, out);
            else if (count - i == 2) mix_block(head, weights + i * keys, 2, first, end, keys, out);
            else mix_block(head, weights + i * keys, BLOCK_ROWS, first, end, keys, out);
        }
}

/* Any number of queries. */

static void attend(const tl_head *head, int64_t first, int64_t count, float *room) {
    const tl_gemm_kernels *gemms = &TL_FOR_THIS_ISA(tl_gemms);
    const tl_attention_rules *rules = &head->rules;
    int64_t keys = rules->causal ? TL_MIN(first + count, head->keys) : head->keys;
    int64_t depth = head->depth;
    float *scores = room, *result = head->result + first * head->result_stride;
    float *restrict scaled = room + count * head->keys;
    for (int64_t i = 0; i < count; i++) {
        const float *query = head->query + (first + i) * head->query_stride;
        for (int64_t d = 0; d < depth; d++) scaled[i * depth + d] = query[d] * rules->scale;
    }

    bool are_few = has_few_queries(head, count);
    bool adds_mask = !are_few && rules->mask == TL_MASK_ADDED &&
                     rules->prior_mask == TL_MASK_NONE && rules->cap == 0;
    tl_gemm gemm = {.m = count,
                    .n = keys,
                    .k = depth,
                    .a = scaled,
                    .a_stride = depth,
                    .packed_b = head->packed_key,
                    .b = head->key,
                    .c = scores,
                    .c_stride = keys};
    if (adds_mask) {
        gemm.epilogue.residual = (const float *)head->mask + first * head->mask_stride;
        gemm.epilogue.residual_stride = head->mask_stride;
    }
    if (are_few) score_few(head, scaled, count, keys, scores);
    else gemms->multiply(&gemm);
    float shares[TL_QUERY_BLOCK];
    for (int64_t i = 0; i < count; i++)
        shares[i] = weigh(head, first + i, scores + i * keys, keys, adds_mask);
    if (are_few) mix_few(head, scores, count, keys, result);
    else
        gemms->multiply(&(tl_gemm){.m = count,
                                   .n = head->width,
                                   .k = keys,
                                   .a = scores,
                                   .a_stride = keys,
                                   .packed_b = head->packed_value,
                                   .unused_rows = head->keys - keys,
                                   .b = head->value,
                                   .c = result,
                                   .c_stride = head->result_stride});
    for (int64_t i = 0; i < count; i++) {
        float *row = result + i * head->result_stride;
        TL_FOR_VECTORS(head->width,
                       tl_store_lanes(row + at, tl_load_lanes(row + at, lanes) * shares[i], lanes));
    }
}

const tl_attention_kernels TL_FOR_THIS_ISA(tl_attentions) = {.keys_that_count = keys_that_count,
                                                             .attend = attend};
