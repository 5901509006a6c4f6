/* Finding the heads of attention that is written with einsum, whose dims may come in any order.
 *
 *   scores = einsum("bqhd,bkhd->bhqk", query, key)
 *   result = einsum("bhqk,bkhw->bqhw", softmax(scores, -1), value)
 *
 * Every tensor is first viewed in the dims of the scores, with its features after them. The dim of
 * the softmax is then that of the keys. The queries' dim is one along which the keys and the values
 * do not change, and the rest count heads. */
#include "ops/linalg/einsum.h"
#include "regions/attention/attention.h"

typedef struct product {
    tl_contraction contraction;
    tl_layout factors[2]; /* with a dim for each place */
} product;

/* False if a subscript is repeated, or the product does not sum along just one dim of both. */
static bool read_product(tl_call *call, const tl_value *slots, int equation,
                         const tl_value factors[2], product *out) {
    const char *text = equation < 0 ? "...ij,...jk->...ik" : slots[equation].string->bytes;
    const tl_contraction *contraction = &out->contraction;
    if (tl_read_contraction(call, text, factors, &out->contraction) != TL_OK ||
        contraction->rank != contraction->result_rank + 1)
        return false;
    for (int i = 0; i < 2; i++) {
        const tl_layout *source = &factors[i].tensor->layout;
        tl_layout *factor = &out->factors[i];
        *factor = (tl_layout){.dtype = source->dtype, .rank = contraction->rank};
        for (int d = 0; d < source->rank; d++) {
            int place = contraction->places[i][d];
            if (factor->sizes[place] != 0 || source->sizes[d] == 0) return false;
            factor->sizes[place] = source->sizes[d];
            factor->strides[place] = source->sizes[d] > 1 ? source->strides[d] : 0;
        }
        for (int d = 0; d < factor->rank; d++) factor->sizes[d] = TL_MAX(factor->sizes[d], 1);
    }
    int summed = contraction->result_rank;
    return out->factors[0].sizes[summed] == out->factors[1].sizes[summed];
}

/* Gives `view` the dims of `source` that `dims` lists. Any beyond its rank have the size 1. */
static void pick_dims(tl_layout *view, const tl_layout *source, const int *dims, int count) {
    tl_layout picked = {.dtype = source->dtype, .rank = count};
    for (int d = 0; d < count; d++) {
        picked.sizes[d] = dims[d] < source->rank ? source->sizes[dims[d]] : 1;
        picked.strides[d] = dims[d] < source->rank ? source->strides[dims[d]] : 0;
    }
    *view = picked;
}

/* Views the values and the result in the dims of the scores, and then that of their features. */
static bool view_as_scores(const product *second, int weights, int keys, tl_layout *value,
                           tl_layout *result, int rank) {
    const tl_contraction *contraction = &second->contraction;
    if (contraction->rank != rank + 1 || contraction->places[weights][keys] != rank) return false;
    int dims[TL_MAX_RANK];
    dims[rank] = rank * (rank + 1) / 2; /* the place that is left over */
    for (int d = 0; d < rank; d++) dims[rank] -= dims[d] = contraction->places[weights][d];
    pick_dims(value, &second->factors[!weights], dims, rank + 1);
    pick_dims(result, result, dims, rank + 1);
    return true;
}

/* The longest that will do, or one that no tensor has. */
static int dim_of_queries(const tl_layout *scores, int keys, const tl_attention_layouts *layouts) {
    int best = TL_MAX_RANK;
    for (int d = 0; d < scores->rank; d++)
        if (d != keys && layouts->key.sizes[d] == 1 && layouts->value.sizes[d] == 1 &&
            (best == TL_MAX_RANK || scores->sizes[d] >= scores->sizes[best]))
            best = d;
    return best;
}

/* The dims of the scores that count heads, and then these two. */
static void view_as_heads(tl_layout *layout, const tl_layout *scores, int queries, int keys,
                          int rows, int columns) {
    int dims[TL_MAX_RANK], count = 0;
    for (int d = 0; d < scores->rank; d++)
        if (d != queries && d != keys) dims[count++] = d;
    dims[count++] = rows;
    dims[count++] = columns;
    pick_dims(layout, layout, dims, count);
}

bool tl_arrange_subscripts(tl_call *call, const tl_value *slots, tl_attention_layouts *layouts,
                           tl_layout *masks, tl_layout *result, bool *keys_come_first) {
    const tl_spelled_attention *spelled = call->payload;
    const tl_layout *scores = &slots[spelled->scores].tensor->layout;
    tl_value factors[2][2] = {
        {slots[spelled->operands[TL_QUERY].slots[0]], slots[spelled->operands[TL_KEY].slots[0]]}};
    int weights = spelled->values_come_first, rank = scores->rank;
    factors[1][weights] = slots[spelled->weights];
    factors[1][!weights] = slots[spelled->operands[TL_VALUE].slots[0]];
    product first, second;
    int keys = (int)(spelled->softmax_dim < 0 ? spelled->softmax_dim + rank : spelled->softmax_dim);
    if (rank == 0 || !read_product(call, slots, spelled->equations[0], factors[0], &first) ||
        !read_product(call, slots, spelled->equations[1], factors[1], &second) ||
        first.contraction.result_rank != rank ||
        !view_as_scores(&second, weights, keys, &layouts->value, result, rank))
        return false;
    for (int d = 0; d < rank; d++)
        if (scores->sizes[d] != TL_MAX(first.factors[0].sizes[d], first.factors[1].sizes[d]) ||
            layouts->value.sizes[d] > scores->sizes[d])
            return false;
    *keys_come_first = first.factors[0].sizes[keys] > 1;
    layouts->query = first.factors[*keys_come_first];
    layouts->key = first.factors[!*keys_come_first];
    if (layouts->query.sizes[keys] > 1) return false;

    int queries = dim_of_queries(scores, keys, layouts);
    view_as_heads(&layouts->query, scores, queries, keys, queries, rank);
    view_as_heads(&layouts->key, scores, queries, keys, keys, rank);
    view_as_heads(&layouts->value, scores, queries, keys, keys, rank);
    view_as_heads(result, scores, queries, keys, queries, rank);
    for (int i = 0; i < spelled->mask_count; i++) {
        tl_layout own = masks[i];
        if (tl_broadcast_to(&own, scores, &masks[i], call->err) != TL_OK) return false;
        view_as_heads(&masks[i], scores, queries, keys, queries, keys);
    }
    return true;
}
