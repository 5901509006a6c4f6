/* scaled_dot_product_attention. */
#include <math.h>

#include "ops/products/heads.h"
#include "ops/shorthands.h"

enum { QUERY, KEY, VALUE, MASK, DROPOUT, IS_CAUSAL, SCALE, GROUPED };

static double scale_of(const tl_value *args) {
    const tl_layout *query = &args[QUERY].tensor->layout;
    int64_t depth = query->sizes[query->rank - 1];
    return tl_is_none(args[SCALE]) ? 1 / sqrt((double)TL_MAX(depth, 1))
                                   : tl_number_as_float(args[SCALE]);
}

tl_status tl_read_scaled_dot_product(const tl_value *args, tl_attention_layouts *layouts,
                                     tl_attention_rules *rules, tl_layout *result, tl_error *err) {
    const tl_layout *mask = tl_is_none(args[MASK]) ? NULL : &args[MASK].tensor->layout;
    tl_layout_assign(&layouts->query, &args[QUERY].tensor->layout);
    tl_layout_assign(&layouts->key, &args[KEY].tensor->layout);
    tl_layout_assign(&layouts->value, &args[VALUE].tensor->layout);
    TL_TRY(tl_arrange_heads(layouts, mask, args[GROUPED].i != 0, result, err));
    *rules = (tl_attention_rules){.scale = (float)scale_of(args),
                                  .fill = -INFINITY,
                                  .causal = args[IS_CAUSAL].i != 0,
                                  .blind_rows_are_0 = true};
    if (mask) rules->mask = mask->dtype == TL_BOOL ? TL_MASK_KEEPS : TL_MASK_ADDED;
    return TL_OK;
}

/* A row's variant: the version of PyTorch. The linker names the later one's row where that applies.
 */
enum { UNTIL_2_13, FROM_2_14 };

/* Whether PyTorch picks its flash kernel, whose result is laid out as the query is. From 2.14 on,
 * it does so for inputs with no batch too, and where one head of keys serves all. */
static bool goes_to_flash(const tl_call *call, int version) {
    const tl_layout *query = tl_arg_layout(call, QUERY);
    int rank = version == FROM_2_14 && query->rank == 3 ? 3 : 4, heads = rank - 3, last = rank - 1;
    for (int i = QUERY; i <= VALUE; i++) {
        const tl_layout *layout = tl_arg_layout(call, i);
        if (layout->rank != rank || layout->strides[last] != 1 || tl_numel(layout) == 0 ||
            (rank == 4 && layout->sizes[0] != query->sizes[0]) ||
            layout->sizes[last] != query->sizes[last])
            return false;
    }
    int64_t key_heads = tl_arg_layout(call, KEY)->sizes[heads];
    bool are_shared = tl_arg_bool(call, GROUPED) || (version == FROM_2_14 && key_heads == 1);
    if (key_heads != tl_arg_layout(call, VALUE)->sizes[heads] ||
        (key_heads != query->sizes[heads] && !are_shared))
        return false;
    int mask_rank = tl_has_arg(call, MASK) ? tl_arg_layout(call, MASK)->rank : 2;
    return (rank == 3 || mask_rank == 2 || mask_rank == 4) && !(tl_arg_float(call, DROPOUT) > 0);
}

static tl_status plan_scaled_dot_product(tl_call *call) {
    const tl_layout *query = tl_arg_layout(call, QUERY);
    tl_dtype dtype = query->dtype;
    TL_REQUIRE(call,
               tl_arg_layout(call, KEY)->dtype == dtype &&
                   tl_arg_layout(call, VALUE)->dtype == dtype,
               "query, key and value must have one dtype");
    if (!tl_dtype_is_float(dtype)) return tl_raise_for_dtype(call, dtype);
    const tl_layout *mask = tl_has_arg(call, MASK) ? tl_arg_layout(call, MASK) : NULL;
    bool is_causal = tl_arg_bool(call, IS_CAUSAL);
    bool is_flash = goes_to_flash(call, UNTIL_2_13);
    if (mask) {
        TL_REQUIRE(call,
                   mask->dtype == TL_BOOL || mask->dtype == TL_FLOAT32 || mask->dtype == dtype,
                   "the mask must be bool, float32 or of the query's dtype");
        TL_REQUIRE(call, mask->rank >= 2 || query->rank != 4, "the mask needs 2 dims");
        TL_REQUIRE(call, is_flash || !is_causal, "there can be no mask when is_causal is set");
    }
    double dropout = tl_arg_float(call, DROPOUT);
    TL_REQUIRE(call, dropout <= 1 && (dropout == 0 || !is_flash), "dropout_p must be in [0, 1]");

    tl_layout *result = tl_plan_result(call, 0);
    tl_attention_layouts layouts;
    tl_attention_rules rules;
    TL_TRY(tl_read_scaled_dot_product(call->args, &layouts, &rules, result, call->err));
    if (goes_to_flash(call, call->op->variant))
        TL_TRY(tl_layout_like(tl_arg_layout(call, QUERY), TL_PRESERVE_FORMAT, result, call->err));
    TL_NEW_PLAN(call, tl_heads, heads);
    tl_plan_heads(heads, &layouts, rules);
    return TL_OK;
}

/* The argument in the dtype of the arithmetic, with a head for each of the query's. */
static tl_value ungrouped(tl_call *call, int i) {
    const tl_layout *query = tl_arg_layout(call, QUERY);
    const tl_layout *layout = tl_arg_layout(call, i);
    tl_value tensor = tl_cast(call, call->args[i], tl_dtype_computed(layout->dtype));
    if (!tl_arg_bool(call, GROUPED)) return tensor;
    int64_t group = query->sizes[query->rank - 3] / layout->sizes[layout->rank - 3];
    return TL_DO(call, "repeat_interleave.self_int", tensor, tl_int(group), tl_int(-3));
}

/* The rows of a matrix, or of a batch of them, that belong to some queries. One row serves all. */
static tl_value rows_for(tl_call *call, tl_value x, int64_t first, int64_t end) {
    const tl_layout *layout = &x.tensor->layout;
    return layout->rank < 2 || layout->sizes[layout->rank - 2] == 1
               ? x
               : tl_slice_along(call, x, -2, first, end);
}

/* The weights of the keys for queries [first, end). */
static tl_value weigh_keys(tl_call *call, tl_value key_columns, int64_t first, int64_t end) {
    const tl_value hidden = tl_float(-INFINITY);
    tl_value query = tl_cast(call, rows_for(call, call->args[QUERY], first, end),
                             key_columns.tensor->layout.dtype);
    tl_value scores = TL_DO(call, "matmul", query, key_columns);
    scores = TL_DO(call, "mul_.Scalar", scores, tl_float(scale_of(call->args)));
    if (tl_has_arg(call, MASK)) {
        tl_value mask = rows_for(call, call->args[MASK], first, end);
        scores = mask.tensor->layout.dtype == TL_BOOL
                     ? TL_DO(call, "where.ScalarOther", mask, scores, hidden)
                     : TL_DO(call, "add.Tensor", scores, mask);
    }
    if (tl_arg_bool(call, IS_CAUSAL)) {
        tl_value later = TL_DO(call, "triu", TL_DO(call, "ones_like", scores, tl_int(TL_BOOL)),
                               tl_int(first + 1));
        scores = TL_DO(call, "masked_fill_.Scalar", scores, later, hidden);
    }
    tl_value blind =
        TL_DO(call, "all.dim", TL_DO(call, "eq.Scalar", scores, hidden), tl_int(-1), tl_bool(true));
    tl_value weights = TL_DO(call, "softmax.int", scores, tl_int(-1));
    weights = TL_DO(call, "masked_fill_.Scalar", weights, blind, tl_int(0));
    if (tl_arg_float(call, DROPOUT) > 0)
        weights = TL_DO(call, "dropout", weights, call->args[DROPOUT], tl_bool(true));
    return weights;
}

/* For float64, and for dropout. A block of queries at a time, so that memory grows with the number
 * of tokens and not with its square. */
static tl_status compose_scaled_dot_product(tl_call *call) {
    enum { SCORES_AT_A_TIME = 1 << 17, FEWEST_QUERIES = 16 };
    const tl_layout *result = &tl_result_tensor(call, 0)->layout, *key = tl_arg_layout(call, KEY);
    int64_t heads = tl_size_product(result, 0, result->rank - 2), keys = key->sizes[key->rank - 2];
    int64_t block = TL_MAX(SCORES_AT_A_TIME / heads / TL_MAX(keys, 1), FEWEST_QUERIES);
    tl_value key_columns = tl_transposed(call, ungrouped(call, KEY)),
             values = ungrouped(call, VALUE);
    size_t mark = tl_mark(call);
    for (int64_t first = 0; call->status == TL_OK && first < result->sizes[result->rank - 2];
         first += block) {
        tl_value mixed =
            TL_DO(call, "matmul", weigh_keys(call, key_columns, first, first + block), values);
        TL_DO(call, "copy_", rows_for(call, call->results[0], first, first + block), mixed);
        tl_release_to_mark(call, mark);
    }
    return call->status;
}

static tl_status run_scaled_dot_product(tl_call *call) {
    tl_tensor *result = tl_result_tensor(call, 0);
    if (tl_numel(&result->layout) == 0) return TL_OK;
    if (result->layout.dtype == TL_FLOAT64 || tl_arg_float(call, DROPOUT) > 0)
        return compose_scaled_dot_product(call);
    tl_attention_data data = {tl_arg_tensor(call, QUERY)->data, tl_arg_tensor(call, KEY)->data,
                              tl_arg_tensor(call, VALUE)->data,
                              tl_has_arg(call, MASK) ? tl_arg_tensor(call, MASK)->data : NULL,
                              NULL};
    return tl_run_heads(call, call->plan, data, result);
}

#define ROW(namespace, version)                                                                                                                                                                                          \
    {                                                                                                                                                                                                                    \
        TL_PLANNED(                                                                                                                                                                                                      \
            namespace "::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor", \
            TL_RANDOM, plan_scaled_dot_product, run_scaled_dot_product),                                                                                                                                                 \
            .variant = (version),                                                                                                                                                                                        \
            TL_FACTS(TL_UNKNOWN_SHAPE, TL_SAME_DTYPE, .role = TL_ROLE_ATTENTION)                                                                                                                                         \
    }

static const tl_op rows[] = {ROW("aten", UNTIL_2_13), ROW("tl", FROM_2_14)};
TL_OPERATORS(attention, rows);
