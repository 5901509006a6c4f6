/* Attention and recurrent gates against plain loops in double, on every instruction set that runs
 * here. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "guarded.h"
#include "kernels/attention.h"
#include "kernels/gates.h"

static bool is_close(float got, double expected) { return fabs(got - expected) <= 2e-6; }

static double attended(const tl_head *head, int64_t query, int64_t feature) {
    double total = 0;
    double sum = 0;
    for (int64_t key = 0; key < head->keys && (key <= query || !head->rules.causal); key++) {
        double score = 0;
        for (int64_t d = 0; d < head->depth; d++)
            score += (double)head->query[query * head->depth + d] *
                     head->key.data[key * head->depth + d] * head->rules.scale;
        int64_t at = query * head->mask_stride + key;
        if (head->rules.mask == TL_MASK_ADDED) score += ((const float *)head->mask)[at];
        if (head->rules.mask == TL_MASK_KEEPS && !head->mask[at]) continue;
        total += exp(score);
        sum += exp(score) * head->value.data[key * head->width + feature];
    }
    return total > 0 ? sum / total : 0;
}

static bool attention_is_right(int64_t queries, int64_t keys, int64_t depth, tl_mask_kind mask,
                               bool packs) {
    int64_t width = depth % 16 == 0 ? 4 * depth : depth + 3;
    enum { QUERY, KEY, VALUE, MASK, RESULT, ROOM, PACKED_KEY, PACKED_VALUE, COUNT };
    const int64_t counts[COUNT] = {queries * depth,
                                   keys * depth,
                                   keys * width,
                                   queries * keys,
                                   queries * width,
                                   queries * (keys + depth),
                                   tl_packed_count(depth, keys),
                                   tl_packed_count(keys, width)};
    guarded_floats at[COUNT];
    for (int i = 0; i < COUNT; i++) at[i] = guarded_random_floats(counts[i]);
    char *bytes = (char *)(at[MASK].data + counts[MASK]) - counts[MASK];
    for (int64_t i = 0; mask == TL_MASK_KEEPS && i < counts[MASK]; i++)
        bytes[i] = (char)(next_random_float() > 0);
    tl_head head = {.rules = {.scale = 0.5F,
                              .mask = mask,
                              .fill = -INFINITY,
                              .causal = mask == TL_MASK_NONE,
                              .blind_rows_are_0 = true},
                    .keys = keys,
                    .depth = depth,
                    .width = width,
                    .query = at[QUERY].data,
                    .query_stride = depth,
                    .key = {at[KEY].data, 1, depth},
                    .value = {at[VALUE].data, width, 1},
                    .mask = mask == TL_MASK_KEEPS ? bytes : (const char *)at[MASK].data,
                    .mask_stride = keys,
                    .result = at[RESULT].data,
                    .result_stride = width};
    if (packs) {
        tl_gemms()->pack(at[PACKED_KEY].data, &head.key, depth, keys);
        tl_gemms()->pack(at[PACKED_VALUE].data, &head.value, keys, width);
        head.packed_key = at[PACKED_KEY].data;
        head.packed_value = at[PACKED_VALUE].data;
    }
    tl_attentions()->attend(&head, 0, 1, at[ROOM].data);
    tl_attentions()->attend(&head, 1, queries - 1, at[ROOM].data);
    bool right = true;
    for (int64_t i = 0; i < counts[RESULT]; i++)
        right &= is_close(head.result[i], attended(&head, i / width, i % width));
    for (int i = 0; i < COUNT; i++) guarded_free(at[i]);
    return right;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static bool gates_are_right(tl_cell cell, int64_t size) {
    enum { FROM_INPUT, FROM_HIDDEN, SPOILED, HIDDEN, MEMORY, NEXT, COUNT };
    guarded_floats at[COUNT];
    for (int i = 0; i < COUNT; i++)
        at[i] = guarded_random_floats(i < HIDDEN ? tl_gate_count(cell) * size : size);
    memcpy(at[SPOILED].data, at[FROM_HIDDEN].data,
           (size_t)(tl_gate_count(cell) * size) * sizeof(float));
    memcpy(at[MEMORY].data, at[HIDDEN].data, (size_t)size * sizeof(float));
    tl_gates()->update(
        &(tl_gate_row){cell, size, size, cell == TL_CELL_GRU ? at[FROM_INPUT].data : NULL,
                       at[SPOILED].data, at[HIDDEN].data, at[NEXT].data, at[MEMORY].data});
    bool right = true;
    for (int64_t j = 0; j < size; j++) {
        const float *x = at[FROM_INPUT].data + j;
        const float *h = at[FROM_HIDDEN].data + j;
        double before = at[HIDDEN].data[j];
        double next = cell == TL_CELL_TANH ? tanh((double)h[0]) : fmax(h[0], 0);
        if (cell == TL_CELL_LSTM) {
            double memory = sigmoid(h[size]) * before + sigmoid(h[0]) * tanh((double)h[2 * size]);
            right &= is_close(at[MEMORY].data[j], memory);
            next = sigmoid(h[3 * size]) * tanh(memory);
        } else if (cell == TL_CELL_GRU) {
            double update = sigmoid(x[size] + h[size]);
            next = update * before +
                   (1 - update) * tanh(x[2 * size] + sigmoid(x[0] + h[0]) * h[2 * size]);
        }
        right &= is_close(at[NEXT].data[j], next);
    }
    for (int i = 0; i < COUNT; i++) guarded_free(at[i]);
    return right;
}

int main(void) {
    static const int64_t sizes[] = {1, 5, 16, 37};
    int failures = 0;
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        int before = failures;
        for (size_t i = 0; i < TL_COUNT_OF(sizes); i++) {
            for (tl_cell cell = TL_CELL_TANH; cell <= TL_CELL_LSTM; cell++)
                failures += !gates_are_right(cell, sizes[i]);
            for (size_t j = 0; j < TL_COUNT_OF(sizes); j++)
                for (tl_mask_kind mask = TL_MASK_NONE; mask <= TL_MASK_KEEPS; mask++)
                    for (int64_t queries = 3; queries <= 12; queries += 3)
                        for (int packs = 0; packs < 2; packs++)
                            failures +=
                                !attention_is_right(queries, sizes[i], sizes[j], mask, packs);
        }
        if (failures > before)
            printf("%s: %d wrong\n", tl_isa_name(tl_active_isa), failures - before);
    }
    return failures != 0;
}
