/* flex_attention, as PyTorch computes it without a compiler. Its two graphs change one score and
 * mask one score, so they run as a vmap over the four dims of all scores. */
#include <math.h>

#include "frontend/export/importer.h"

enum { QUERY, KEY, VALUE, SCORE_GRAPH, BLOCK_MASK, SCALE, OPTIONS, SCORE_OPERANDS, MASK_OPERANDS };
enum { RANK = 4, ALL_LEVELS = (1 << RANK) - 1 };

#define CALL(name, ...) TL_BUILD(&in->builder, name, TL_TENSOR_TYPE, __VA_ARGS__)
#define INT(number) tl_build_int(&in->builder, number)
#define NONE tl_build_none(&in->builder)

static tl_var *size_of(tl_importer *in, tl_var *tensor, int dim) {
    return TL_BUILD(&in->builder, "size.int", TL_INT_TYPE, tensor, INT(dim));
}

/* Each group of query heads shares one of these. */
static tl_var *for_each_head(tl_importer *in, tl_var *shared, tl_var *query) {
    tl_var *group = TL_BUILD(&in->builder, "floordiv.int", TL_INT_TYPE, size_of(in, query, 1),
                             size_of(in, shared, 1));
    return CALL("repeat_interleave.self_int", shared, group, INT(1), NONE);
}

static tl_var *only_result(tl_importer *in, const tl_json *graph, tl_vars own,
                           const tl_json *extra) {
    tl_vars results = tl_import_graph(in, tl_graph_in(graph),
                                      tl_joined_vars(in, own, tl_import_items(in, extra)));
    if (results.count != 1) tl_import_damaged(in, "flex_attention is malformed");
    return tl_import_failed(in) ? NULL : results.at[0];
}

static tl_var *modified_scores(tl_importer *in, const tl_json *node, tl_var *scores) {
    tl_var *inputs[1 + RANK] = {tl_mark_batch(in, scores, ALL_LEVELS)};
    for (int d = 0; d < RANK; d++)
        inputs[1 + d] = tl_mark_batch(
            in, CALL("arange", size_of(in, scores, d), NONE, NONE, NONE, NONE), 1U << d);
    const tl_json *block_mask = tl_json_only(tl_argument_at(node, BLOCK_MASK));
    tl_var *is_kept = only_result(in, tl_json_item(block_mask, tl_json_count(block_mask) - 1),
                                  (tl_vars){RANK, inputs + 1}, tl_argument_at(node, MASK_OPERANDS));
    tl_var *changed =
        only_result(in, tl_argument_at(node, SCORE_GRAPH), (tl_vars){1 + RANK, inputs},
                    tl_argument_at(node, SCORE_OPERANDS));
    tl_var *masked =
        CALL("full_like", scores, tl_import_float(in, -INFINITY), NONE, NONE, NONE, NONE, NONE);
    tl_vars aligned = tl_align_batches(
        in, (tl_vars){3, (tl_var *[]){is_kept, changed, tl_mark_batch(in, masked, ALL_LEVELS)}},
        true);
    return tl_build_call(&in->builder, "where.self", TL_TENSOR_TYPE, aligned.at, aligned.count);
}

tl_vars tl_import_flex_attention(tl_importer *in, const tl_json *node) {
    tl_var *query = tl_import_argument(in, tl_argument_at(node, QUERY));
    tl_var *key = for_each_head(in, tl_import_argument(in, tl_argument_at(node, KEY)), query);
    tl_var *value = for_each_head(in, tl_import_argument(in, tl_argument_at(node, VALUE)), query);
    tl_var *wide =
        TL_BUILD(&in->builder, "promote_types", TL_INT_TYPE,
                 TL_BUILD(&in->builder, "prim::dtype", TL_INT_TYPE, query), INT(TL_FLOAT32));
    tl_var *scores = CALL("matmul", tl_import_cast(in, query, wide),
                          CALL("transpose.int", tl_import_cast(in, key, wide), INT(-2), INT(-1)));
    scores = modified_scores(
        in, node, CALL("mul.Scalar", scores, tl_import_argument(in, tl_argument_at(node, SCALE))));

    tl_vars results = tl_new_vars(in, 3);
    if (results.count == 0) return results;
    results.at[0] =
        CALL("matmul", CALL("type_as", CALL("_safe_softmax", scores, INT(-1), NONE), query),
             CALL("type_as", value, query));
    /* The other two are logarithms to base 2. */
    tl_var *last_dim = tl_import_ints(in, (int64_t[]){-1}, 1),
           *no = tl_build_bool(&in->builder, false);
    tl_var *log_of_2 = tl_import_float(in, log(2));
    results.at[1] = CALL("div.Scalar", CALL("logsumexp", scores, last_dim, no), log_of_2);
    results.at[2] = CALL("div.Scalar", CALL("amax", scores, last_dim, no), log_of_2);
    return results;
}
