/* Reductions over runs of neighbouring slices, which are given by their lengths or their offsets.
 */
#include <math.h>

#include "kernels/sampling.h"
#include "ops/shorthands.h"

enum { HOW = 1, LENGTHS, INDICES, OFFSETS, AXIS, UNCHECKED, INITIAL };

typedef enum reduction { SUM, MEAN, PRODUCT, MAXIMUM, MINIMUM, REDUCTION_COUNT } reduction;

static const struct {
    const char *name, *other_name;
    double identity;
} reductions[] = {{"sum", "sum", 0},
                  {"mean", "mean", 0},
                  {"prod", "prod", 1},
                  {"max", "amax", -INFINITY},
                  {"min", "amin", INFINITY}};

typedef struct segment_job {
    reduction how;
    const tl_tensor *data;
    tl_tensor *result;
    int64_t inner;  /* elements in a slice */
    double *totals; /* one for each */
} segment_job;

static double combine(reduction how, double total, double x) {
    if (how <= PRODUCT) return how == PRODUCT ? total * x : total + x;
    return isnan(x) || (how == MAXIMUM ? x > total : x < total) ? x : total;
}

/* Slices are numbered through the whole tensor. */
static void reduce_segment(const tl_call *call, const segment_job *job, int64_t first,
                           int64_t count, int64_t to) {
    tl_dtype dtype = job->data->layout.dtype;
    for (int64_t k = 0; k < job->inner; k++)
        job->totals[k] = tl_arg_float_or(call, INITIAL, reductions[job->how].identity);
    for (int64_t slice = first; slice < first + count; slice++)
        for (int64_t k = 0; k < job->inner; k++)
            job->totals[k] = combine(job->how, job->totals[k],
                                     tl_real_at(dtype, job->data->data, slice * job->inner + k));
    bool divides = job->how == MEAN && (count > 0 || !tl_has_arg(call, INITIAL));
    for (int64_t k = 0; k < job->inner; k++)
        tl_set_real(dtype, job->result->data, to * job->inner + k,
                    job->totals[k] / (divides ? (double)count : 1));
}

static tl_status plan_segments(tl_call *call) {
    TL_NEW_PLAN(call, reduction, how);
    const tl_string *name = call->args[HOW].string;
    for (*how = SUM; *how < REDUCTION_COUNT; ++*how)
        if (tl_string_is(name, reductions[*how].name) ||
            tl_string_is(name, reductions[*how].other_name))
            break;
    TL_REQUIRE(call, *how < REDUCTION_COUNT, "unknown reduction \"%s\"", name->bytes);
    bool by_offsets = tl_has_arg(call, OFFSETS);
    TL_REQUIRE(call, !tl_has_arg(call, INDICES) && (by_offsets || tl_has_arg(call, LENGTHS)),
               "expected lengths or offsets, and no indices");
    const tl_layout *data = tl_arg_layout(call, 0),
                    *bounds = tl_arg_layout(call, by_offsets ? OFFSETS : LENGTHS);
    if (!tl_dtype_is_float(data->dtype)) return tl_raise_for_dtype(call, data->dtype);
    int axis;
    TL_TRY(tl_arg_dim(call, AXIS, data->rank, &axis));
    bool fits = (bounds->dtype == TL_INT64 || bounds->dtype == TL_INT32) && data->rank > 0 &&
                bounds->rank == axis + 1;
    for (int d = 0; fits && d < axis; d++) fits = bounds->sizes[d] == data->sizes[d];
    TL_REQUIRE(
        call, fits,
        "expected int64 or int32 bounds whose last dim is the axis, and whose other dims are the data's");
    tl_layout *result = tl_plan_result(call, 0);
    tl_layout_assign(result, data);
    result->sizes[axis] = bounds->sizes[axis] - by_offsets;
    tl_set_contiguous(result);
    return TL_OK;
}

static tl_status run_segments(tl_call *call) {
    bool by_offsets = tl_has_arg(call, OFFSETS);
    segment_job job = {.how = *(reduction *)call->plan};
    tl_dtype dtype = tl_dtype_computed(tl_arg_layout(call, 0)->dtype);
    const tl_tensor *given;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, by_offsets ? OFFSETS : LENGTHS), TL_INT64,
                            &given));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 0), dtype, &job.data));
    TL_TRY(tl_contiguous_result(call, tl_result_tensor(call, 0), dtype, &job.result));
    const tl_layout *data = &job.data->layout;
    int axis = given->layout.rank - 1;
    job.inner = tl_size_product(data, axis + 1, data->rank);
    if (!(job.totals = tl_scratch(call, job.inner, sizeof(double)))) return TL_ERR_MEMORY;
    int64_t size = data->sizes[axis], segments = job.result->layout.sizes[axis];
    for (int64_t row = 0; tl_numel(&given->layout) > 0 && row < tl_size_product(data, 0, axis);
         row++) {
        const int64_t *bounds = (const int64_t *)given->data + row * given->layout.sizes[axis];
        int64_t end = by_offsets ? bounds[0] : 0;
        for (int64_t s = 0; s < segments; s++) {
            int64_t start = end;
            end = by_offsets ? bounds[s + 1] : tl_wrapping_add(start, bounds[s]);
            TL_REQUIRE(call, start >= 0 && start <= end && end <= size,
                       "a segment has a negative length, or lies outside the data");
            reduce_segment(call, &job, row * size + start, end - start, row * segments + s);
        }
        TL_REQUIRE(call, by_offsets || tl_arg_bool(call, UNCHECKED) || end == size,
                   "the lengths must add up to the size of the axis");
    }
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED(
        "aten::segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) -> Tensor",
        TL_PURE, plan_segments, run_segments)},
};
TL_OPERATORS(segments, rows);
