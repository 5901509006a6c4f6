/* Quantiles, read off sorted lines. */
#include <math.h>

#include "ops/shorthands.h"

enum { KEEPS_NAN, SKIPS_NAN };

typedef enum interpolation {
    LINEAR,
    LOWER,
    HIGHER,
    MIDPOINT,
    NEAREST,
    INTERPOLATION_COUNT
} interpolation;
static const char *const INTERPOLATIONS[] = {"linear", "lower", "higher", "midpoint", "nearest"};

typedef struct quantile_job {
    tl_dtype dtype;
    interpolation method;
    bool skips_nan;
    int64_t length;
} quantile_job;

static double quantile_of(const quantile_job *job, const char *line, double fraction) {
    int64_t size = tl_dtype_size(job->dtype), numbers = 0;
    for (int64_t end = job->length; numbers < end;) {
        int64_t middle = numbers + (end - numbers) / 2;
        if (isnan(tl_load_as_float(job->dtype, line + middle * size))) end = middle;
        else numbers = middle + 1;
    }
    if (numbers == 0 || (numbers < job->length && !job->skips_nan)) return NAN;
    /* PyTorch rounds the rank to the input's dtype, which decides between neighbours. */
    double rank = fraction * (double)(numbers - 1);
    if (job->dtype == TL_FLOAT32) rank = fmin((float)rank, (double)(numbers - 1));
    if (job->method == LOWER) rank = floor(rank);
    if (job->method == HIGHER) rank = ceil(rank);
    if (job->method == NEAREST) rank = nearbyint(rank);
    double below = tl_load_as_float(job->dtype, line + (int64_t)rank * size);
    if (job->method != LINEAR && job->method != MIDPOINT) return below;
    double above = tl_load_as_float(job->dtype, line + (int64_t)ceil(rank) * size);
    double weight = job->method == MIDPOINT ? 0.5 : rank - floor(rank);
    return weight < 0.5 ? below + weight * (above - below) : above - (above - below) * (1 - weight);
}

static tl_status run_quantile(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0);
    quantile_job job = {.dtype = input->dtype, .skips_nan = call->op->variant == SKIPS_NAN};
    while (job.method < INTERPOLATION_COUNT &&
           !tl_string_is(call->args[4].string, INTERPOLATIONS[job.method]))
        job.method++;
    TL_REQUIRE(call, job.method < INTERPOLATION_COUNT,
               "interpolation must be one of linear, lower, higher, midpoint or nearest");
    TL_REQUIRE(call, tl_numel(input) > 0, "input tensor must be non-empty");
    TL_REQUIRE(call, job.dtype == TL_FLOAT32 || job.dtype == TL_FLOAT64,
               "input tensor must be either float or double dtype");
    tl_value q = call->args[1], self = call->args[0];
    if (!tl_is_tensor(q)) q = TL_DO(call, "fill_.Scalar", tl_blank(call, job.dtype, 0, NULL), q);
    TL_TRY(call->status);
    const tl_layout *fractions = &q.tensor->layout;
    TL_REQUIRE(call, fractions->rank <= 1 && fractions->dtype == job.dtype,
               "q must be a scalar or 1D tensor of the input's dtype");

    int dim = -1, rank = 0;
    if (tl_has_arg(call, 2)) TL_TRY(tl_arg_dim(call, 2, input->rank, &dim));
    int64_t sizes[TL_MAX_RANK + 1], count = tl_numel(fractions);
    for (int d = 0; d < input->rank; d++) {
        bool reduced = dim < 0 || d == dim;
        if (!reduced || tl_arg_bool(call, 3)) sizes[rank++] = reduced ? 1 : input->sizes[d];
    }
    /* The quantiles come first in the shape, and last in memory. */
    if (fractions->rank) sizes[rank++] = count;
    TL_TRY(tl_check_rank(rank, call->err));
    self = dim < 0 || input->rank == 0 ? TL_DO(call, "reshape", self, TL_INTS(call, -1))
                                       : TL_DO(call, "movedim.int", self, tl_int(dim), tl_int(-1));
    tl_value sorted = tl_item(call, TL_DO(call, "sort", TL_DO(call, "contiguous", self)), 0);
    tl_value result = tl_blank(call, job.dtype, rank, sizes);
    TL_TRY(call->status);
    job.length = sorted.tensor->layout.sizes[sorted.tensor->layout.rank - 1];
    int64_t size = tl_dtype_size(job.dtype), lines = tl_numel(input) / job.length;
    for (int64_t k = 0; k < count; k++) {
        double fraction = tl_load_as_float(
            job.dtype, q.tensor->data + (k ? k * fractions->strides[0] * size : 0));
        TL_REQUIRE(call, fraction >= 0 && fraction <= 1, "q values must be in the range [0, 1]");
        for (int64_t line = 0; line < lines; line++)
            tl_store_number(job.dtype, result.tensor->data + (line * count + k) * size,
                            tl_float(quantile_of(
                                &job, sorted.tensor->data + line * job.length * size, fraction)));
    }
    return tl_return(
        call, fractions->rank ? TL_DO(call, "movedim.int", result, tl_int(-1), tl_int(0)) : result);
}

#define ROW(name, q, nans)                                                                         \
    {                                                                                              \
        TL_DIRECT(                                                                                 \
            "aten::" name "(Tensor self, " q                                                       \
            " q, int? dim=None, bool keepdim=False, *, str interpolation=\"linear\") -> Tensor",   \
            TL_DATA_DEPENDENT, run_quantile),                                                      \
            .variant = (nans)                                                                      \
    }

static const tl_op rows[] = {
    ROW("quantile", "Tensor", KEEPS_NAN),
    ROW("quantile.scalar", "float", KEEPS_NAN),
    ROW("nanquantile", "Tensor", SKIPS_NAN),
    ROW("nanquantile.scalar", "float", SKIPS_NAN),
};
TL_OPERATORS(quantile, rows);
