/* Binary searches: searchsorted, bucketize and isin. */
#include "kernels/half.h"
#include "ops/reduction/lines.h"
#include "ops/shorthands.h"
#include "ops/sorting/keys.h"
#include "values/promotion.h"

enum { GRAIN = 1 << 12 };

/* A tensor or a number as a contiguous tensor of `dtype`. */
static tl_status as_array(tl_call *call, tl_value operand, tl_dtype dtype,
                          const tl_tensor **array) {
    if (tl_is_tensor(operand)) return tl_contiguous_as(call, operand.tensor, dtype, array);
    tl_value single = tl_blank(call, dtype, 0, NULL);
    TL_TRY(call->status);
    tl_store_number(dtype, single.tensor->data, operand);
    *array = single.tensor;
    return TL_OK;
}

typedef struct search_job {
    const tl_tensor *bounds, *values;
    int64_t length;        /* of a line of bounds */
    int64_t values_a_line; /* that are looked up in each */
    bool right;
    tl_tensor *places;
} search_job;

/* Each step of a search waits for the last, so several searches advance together. They probe where
 * PyTorch does, which shows if the bounds are not sorted; a NaN on either side leads onwards. */
enum { TOGETHER = 8 };
#define SEARCH_RANGE(name, type, load)                                                             \
    static void name(void *context, int64_t begin, int64_t end) {                                  \
        const search_job *job = context;                                                           \
        const type *values = (const type *)job->values->data;                                      \
        const bool right = job->right;                                                             \
        for (int64_t count; begin < end; begin += count) {                                         \
            const type *bounds =                                                                   \
                (const type *)job->bounds->data + begin / job->values_a_line * job->length;        \
            count = TL_MIN(TL_MIN(end - begin, TOGETHER),                                          \
                           job->values_a_line - begin % job->values_a_line);                       \
            int64_t lows[TOGETHER], lengths[TOGETHER];                                             \
            for (int k = 0; k < count; k++) {                                                      \
                lows[k] = 0;                                                                       \
                lengths[k] = job->length;                                                          \
            }                                                                                      \
            for (int64_t longest = job->length; longest > 0; longest /= 2)                         \
                for (int k = 0; k < count; k++) {                                                  \
                    int64_t length = lengths[k], half = length >> 1, is_open = length > 0;         \
                    type bound = bounds[(lows[k] + half) & -is_open], value = values[begin + k];   \
                    int64_t beyond = is_open & !(right ? load(bound) > load(value)                 \
                                                       : load(bound) >= load(value));              \
                    lows[k] += (half + 1) & -beyond;                                               \
                    lengths[k] = (length - beyond) >> 1;                                           \
                }                                                                                  \
            memcpy((int64_t *)job->places->data + begin, lows, (size_t)count * sizeof *lows);      \
        }                                                                                          \
    }

/* Every dtype has a search of its own, since converting the bounds would read them all. */
#define AS_IS(x) (x)
#define SEARCHED_DTYPES(X)                                                                         \
    X(TL_UINT8, uint8_t, AS_IS)                                                                    \
    X(TL_UINT16, uint16_t, AS_IS)                                                                  \
    X(TL_UINT32, uint32_t, AS_IS)                                                                  \
    X(TL_UINT64, uint64_t, AS_IS)                                                                  \
    X(TL_INT8, int8_t, AS_IS)                                                                      \
    X(TL_INT16, int16_t, AS_IS)                                                                    \
    X(TL_INT32, int32_t, AS_IS)                                                                    \
    X(TL_INT64, int64_t, AS_IS)                                                                    \
    X(TL_FLOAT16, uint16_t, tl_float16_to_float)                                                   \
    X(TL_BFLOAT16, uint16_t, tl_bfloat16_to_float)                                                 \
    X(TL_FLOAT32, float, AS_IS)                                                                    \
    X(TL_FLOAT64, double, AS_IS)
#define DEFINE_SEARCH(dtype, type, load) SEARCH_RANGE(search_##dtype, type, load)
#define SEARCH_ENTRY(dtype, ...) [dtype] = search_##dtype,
SEARCHED_DTYPES(DEFINE_SEARCH)
static tl_range_fn *const searches[TL_DTYPE_LIMIT] = {SEARCHED_DTYPES(SEARCH_ENTRY)};

/* A row's variant: the argument that holds the bounds. The values are the other of the first two.
 */
enum { SEARCHSORTED = 0, BUCKETIZE = 1 };

static tl_status plan_search(tl_call *call) {
    const tl_layout *bounds = tl_arg_layout(call, call->op->variant);
    tl_value wanted = call->args[1 - call->op->variant];
    const tl_layout *values =
        tl_is_tensor(wanted) ? &wanted.tensor->layout : &(tl_layout){.rank = 0};
    TL_REQUIRE(call, bounds->rank == 1 || (call->op->variant == SEARCHSORTED && bounds->rank > 1),
               "boundaries tensor has the wrong number of dimensions: %d", bounds->rank);
    bool lines_match = bounds->rank == 1 || values->rank == bounds->rank;
    for (int d = 0; lines_match && d < bounds->rank - 1; d++)
        lines_match = bounds->sizes[d] == values->sizes[d];
    TL_REQUIRE(call, lines_match,
               "boundaries must have 1 dimension, or match the values in all but the last");
    if (call->op->variant == SEARCHSORTED && tl_has_arg(call, 4)) {
        const tl_string *side = call->args[4].string;
        TL_REQUIRE(call,
                   tl_string_is(side, "right") ||
                       (tl_string_is(side, "left") && !tl_arg_bool(call, 3)),
                   "side must be 'left' or 'right', and agree with right");
    }
    if (call->op->variant == SEARCHSORTED && tl_has_arg(call, 5))
        TL_REQUIRE(call,
                   tl_arg_layout(call, 5)->dtype == TL_INT64 &&
                       tl_same_shape(tl_arg_layout(call, 5), bounds),
                   "sorter must be an int64 tensor of the boundaries' shape");
    TL_NEW_PLAN(call, tl_dtype, dtype);
    *dtype = tl_result_dtype(call->args, 2);
    if (!tl_dtype_exists(*dtype) || tl_dtype_is_complex(*dtype) || *dtype == TL_BOOL)
        return tl_raise_for_dtype(call, *dtype);
    tl_contiguous_layout(tl_plan_result(call, 0), tl_arg_bool(call, 2) ? TL_INT32 : TL_INT64,
                         values->rank, values->sizes);
    return TL_OK;
}

static tl_status run_search(tl_call *call) {
    tl_dtype dtype = *(tl_dtype *)call->plan;
    tl_value bounds = call->args[call->op->variant];
    search_job job = {.right = tl_arg_bool(call, 3)};
    if (call->op->variant == SEARCHSORTED) {
        if (tl_has_arg(call, 4)) job.right = tl_string_is(call->args[4].string, "right");
        if (tl_has_arg(call, 5)) bounds = TL_DO(call, "gather", bounds, tl_int(-1), call->args[5]);
        TL_TRY(call->status);
    }
    TL_TRY(as_array(call, bounds, dtype, &job.bounds));
    TL_TRY(as_array(call, call->args[1 - call->op->variant], dtype, &job.values));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), TL_INT64, &job.places));
    int last = job.bounds->layout.rank - 1;
    job.length = job.bounds->layout.sizes[last];
    job.values_a_line = last ? job.values->layout.sizes[last] : INT64_MAX;
    tl_for_lines(tl_numel(&job.values->layout), 1, GRAIN, searches[dtype], &job);
    return TL_OK;
}

static tl_status plan_isin(tl_call *call) {
    for (int i = 0; i < 2; i++) {
        tl_dtype dtype = tl_is_tensor(call->args[i]) ? tl_arg_layout(call, i)->dtype
                                                     : tl_number_dtype(call->args[i]);
        if (dtype == TL_BOOL || tl_dtype_is_complex(dtype) || tl_dtype_is_wide_unsigned(dtype))
            return tl_raise_for_dtype(call, dtype);
    }
    const tl_layout *elements =
        tl_is_tensor(call->args[0]) ? tl_arg_layout(call, 0) : &(tl_layout){.rank = 0};
    tl_contiguous_layout(tl_plan_result(call, 0), TL_BOOL, elements->rank, elements->sizes);
    return TL_OK;
}

static tl_status run_isin(tl_call *call) {
    tl_dtype dtype = tl_result_dtype(call->args, 2);
    const tl_tensor *elements, *members;
    tl_keyed *sorted;
    TL_TRY(as_array(call, call->args[0], dtype, &elements));
    TL_TRY(as_array(call, call->args[1], dtype, &members));
    TL_TRY(tl_sorted_elements(call, members, &sorted));
    int64_t member_count = tl_numel(&members->layout);
    char *out = tl_result_tensor(call, 0)->data;
    for (int64_t i = 0, count = tl_numel(&elements->layout); i < count; i++) {
        uint64_t key = tl_key_of(dtype, elements->data + i * tl_dtype_size(dtype));
        const tl_keyed *low = sorted;
        for (int64_t left = member_count; left > 1; left -= left / 2)
            low += low[left / 2].key <= key ? left / 2 : 0;
        bool found = member_count > 0 && low->key == key && !tl_key_is_nan(dtype, key);
        out[i] = (char)(found != tl_arg_bool(call, 3));
    }
    return TL_OK;
}

#define SEARCH(type)                                                                                            \
    {                                                                                                           \
        TL_PLANNED(                                                                                             \
            "aten::searchsorted." type "(Tensor sorted_sequence, " type                                         \
            " self, *, bool out_int32=False, bool right=False, str? side=None, Tensor? sorter=None) -> Tensor", \
            TL_PURE, plan_search, run_search),                                                                  \
            .variant = SEARCHSORTED                                                                             \
    }
#define BUCKETS(type)                                                                              \
    {                                                                                              \
        TL_PLANNED(                                                                                \
            "aten::bucketize." type "(" type                                                       \
            " self, Tensor boundaries, *, bool out_int32=False, bool right=False) -> Tensor",      \
            TL_PURE, plan_search, run_search),                                                     \
            .variant = BUCKETIZE                                                                   \
    }
#define ISIN(start)                                                                                \
    {                                                                                              \
        TL_PLANNED("aten::isin." start                                                             \
                   ", *, bool assume_unique=False, bool invert=False) -> Tensor",                  \
                   TL_PURE, plan_isin, run_isin)                                                   \
    }

static const tl_op rows[] = {
    SEARCH("Tensor"),
    SEARCH("Scalar"),
    BUCKETS("Tensor"),
    BUCKETS("Scalar"),
    ISIN("Tensor_Tensor(Tensor elements, Tensor test_elements"),
    ISIN("Tensor_Scalar(Tensor elements, Scalar test_element"),
    ISIN("Scalar_Tensor(Scalar element, Tensor test_elements"),
};
TL_OPERATORS(search, rows);
