/* Random permutations, and draws of categories by weight. */
#include <math.h>

#include "ops/random/generator.h"
#include "ops/sorting/keys.h"

static tl_status plan_randperm(tl_call *call) {
    int64_t count = tl_arg_int(call, 0);
    tl_dtype dtype;
    TL_TRY(tl_arg_tensor_options(call, call->arg_count - 4, TL_INT64, &dtype));
    TL_REQUIRE(call, count >= 0, "n must be non-negative");
    if (dtype == TL_BOOL || tl_dtype_is_complex(dtype)) return tl_raise_for_dtype(call, dtype);
    TL_TRY(tl_check_number_fits(dtype, tl_int(TL_MAX(count - 1, 0)), call->err));
    tl_contiguous_layout(tl_plan_result(call, 0), dtype, 1, &count);
    return TL_OK;
}

static tl_status run_randperm(tl_call *call) {
    tl_tensor *result;
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), TL_INT64, &result));
    int64_t *order = (int64_t *)result->data;
    tl_random_stream stream;
    TL_TRY(tl_next_random_stream(call, &stream));
    for (int64_t i = 0; i < result->layout.sizes[0]; i++) {
        uint64_t place = tl_random_below(&stream, (uint64_t)i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
    return TL_OK;
}

static tl_status plan_multinomial(tl_call *call) {
    const tl_layout *weights = tl_arg_layout(call, 0);
    int64_t samples = tl_arg_int(call, 1);
    TL_REQUIRE(call,
               tl_dtype_is_float(weights->dtype) && (weights->rank == 1 || weights->rank == 2),
               "expected a 1D or 2D tensor of floating point weights");
    int64_t categories = weights->sizes[weights->rank - 1];
    TL_REQUIRE(call, samples > 0, "cannot sample n_sample <= 0 samples");
    TL_REQUIRE(call, tl_arg_bool(call, 2) || samples <= categories,
               "cannot sample more than there are categories without replacement");
    TL_REQUIRE(call, categories <= 1 << 24, "number of categories cannot exceed 2^24");
    int64_t sizes[] = {weights->sizes[0], samples};
    tl_contiguous_layout(tl_plan_result(call, 0), TL_INT64, weights->rank,
                         sizes + 2 - weights->rank);
    return TL_OK;
}

/* The first category whose running total exceeds a uniform share of the whole. */
static int64_t draw_category(tl_random_stream *stream, const double *totals, int64_t count) {
    double target = tl_random_unit(stream) * totals[count - 1];
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        int64_t middle = low + (high - low) / 2;
        if (totals[middle] > target) high = middle;
        else low = middle + 1;
    }
    return low;
}

static tl_status run_multinomial(tl_call *call) {
    const tl_tensor *weights;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), TL_FLOAT64, &weights));
    int64_t count = weights->layout.sizes[weights->layout.rank - 1], samples = tl_arg_int(call, 1);
    bool independent = tl_arg_bool(call, 2) || samples == 1;
    double *totals = tl_scratch(call, count, sizeof(double));
    tl_keyed *arrivals = tl_scratch(call, independent ? 0 : count, 2 * sizeof(tl_keyed));
    if (!totals || !arrivals) return TL_ERR_MEMORY;
    tl_random_stream stream;
    TL_TRY(tl_next_random_stream(call, &stream));
    int64_t *out = (int64_t *)tl_result_tensor(call, 0)->data;
    for (int64_t row = 0; row < tl_size_product(&weights->layout, 0, weights->layout.rank - 1);
         row++) {
        const double *weight = (const double *)weights->data + row * count;
        double total = 0;
        for (int64_t k = 0; k < count; k++) {
            TL_REQUIRE(call, weight[k] >= 0 && weight[k] < INFINITY,
                       "probability tensor contains either inf, nan or element < 0");
            totals[k] = total += weight[k];
        }
        TL_REQUIRE(call, total > 0, "invalid multinomial distribution (sum of probabilities <= 0)");
        /* Without replacement, categories are drawn as exponential clocks of their rates ring. */
        for (int64_t k = 0; k < count && !independent; k++)
            arrivals[k] = (tl_keyed){
                tl_key_of_double(-log(tl_random_open_unit(&stream)) / fabs(weight[k])), k};
        if (!independent) tl_sort_first_keys(arrivals, arrivals + count, count, samples);
        for (int64_t i = 0; i < samples; i++)
            *out++ = independent ? draw_category(&stream, totals, count) : arrivals[i].index;
    }
    return TL_OK;
}

#define OPTIONS                                                                                    \
    "ScalarType? dtype=4, Layout? layout=None, Device? device=None, bool? pin_memory=None) -> Tensor"

static const tl_op rows[] = {
    {TL_PLANNED("aten::randperm(SymInt n, *, " OPTIONS, TL_RANDOM, plan_randperm, run_randperm)},
    {TL_PLANNED("aten::randperm.generator(SymInt n, *, Generator? generator, " OPTIONS, TL_RANDOM,
                plan_randperm, run_randperm)},
    {TL_PLANNED(
        "aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, Generator? generator=None) -> Tensor",
        TL_RANDOM, plan_multinomial, run_multinomial)},
};
TL_OPERATORS(choices, rows);
