/* One head of attention in float32, a block of queries at a time, so that the scores never leave
 * the cache. */
#ifndef TL_KERNELS_ATTENTION_H
#define TL_KERNELS_ATTENTION_H

#include "kernels/gemm.h"

enum { TL_QUERY_BLOCK = 48 };

typedef enum tl_mask_kind {
    TL_MASK_NONE = 0,
    TL_MASK_ADDED, /* floats */
    TL_MASK_KEEPS, /* bools: where one is false, the score becomes `fill` */
    TL_MASK_HIDES, /* the same where one is true */
} tl_mask_kind;

/* What becomes of the scores before the softmax, in this order. */
typedef struct tl_attention_rules {
    float scale;
    float cap;                     /* unless it is 0, a score x becomes cap * tanh(x) */
    tl_mask_kind prior_mask, mask; /* a single one is `mask` */
    float prior_fill, fill;
    bool causal;           /* query i sees the keys up to i */
    bool blind_rows_are_0; /* with every score -inf; otherwise they are NaN, as softmax has it */
} tl_attention_rules;

/* No size but `depth` is 0. Rows of the queries, the mask and the result are contiguous. */
typedef struct tl_head {
    tl_attention_rules rules;
    int64_t keys, depth, width; /* a query or a key has `depth` features, a value `width` */
    const float *query;
    int64_t query_stride;
    tl_matrix key;                          /* depth by keys */
    tl_matrix value;                        /* keys by width */
    const float *packed_key, *packed_value; /* the same, packed; may be NULL */
    const char *prior_mask, *mask;
    int64_t prior_mask_stride, mask_stride; /* in elements */
    float *result;
    int64_t result_stride;
} tl_head;

typedef struct tl_attention_kernels {
    /* How many of the keys, 1 at least, give these queries the same result as all of them. The rest
     * are hidden by the mask, as the unused end of a static cache is, and their values are finite:
     * a weight of 0 does not hide a NaN. */
    int64_t (*keys_that_count)(const tl_head *head, int64_t first, int64_t count);
    /* For `count` queries from `first` on, TL_QUERY_BLOCK at most, with room for count * (keys +
     * depth) floats. */
    void (*attend)(const tl_head *head, int64_t first, int64_t count, float *room);
} tl_attention_kernels;
TL_DECLARE_KERNELS(tl_attention_kernels, tl_attentions)

#endif
