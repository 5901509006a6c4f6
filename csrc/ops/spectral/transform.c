#include "ops/spectral/transform.h"

#include <math.h>

#include "base/threads.h"
#include "dispatch/exec.h"
#include "values/iterator.h"

enum {
    GROUP_BYTES = 5 << 19, /* of work space; lines that would need more go one by one */
    GRAIN = 1 << 13,
};

typedef struct line_job {
    tl_fft fft;
    const tl_fft_kernels *kernels;
    tl_iterator lines;
    char *data[2];
    int64_t steps[2];
    int64_t group, share; /* lines that share vectors, and lines for a task */
    const void *tables;
    char *work;
    int64_t work_bytes; /* for a thread */
} line_job;

typedef struct line_worker {
    const line_job *job;
    void *work;
} line_worker;

static void transform_row(void *context, char *const *data, const int64_t *steps, int64_t count) {
    const line_worker *worker = context;
    const line_job *job = worker->job;
    tl_fft_lines lines = {.in = data[0],
                          .out = data[1],
                          .count = count,
                          .in_stride = job->steps[0],
                          .out_stride = job->steps[1],
                          .in_line_stride = steps[0],
                          .out_line_stride = steps[1],
                          .in_groups = job->group > 1};
    job->kernels->transform(&job->fft, job->tables, &lines, worker->work);
}

static void transform_share(void *context, int64_t task, int thread) {
    const line_job *job = context;
    tl_iterate_range(&job->lines, job->data, task * job->share,
                     TL_MIN((task + 1) * job->share, job->lines.count), transform_row,
                     &(line_worker){job, job->work + thread * job->work_bytes});
}

/* Along one dim. `out` may be `in`. */
static tl_status transform_dim(tl_call *call, const tl_tensor *in, const tl_tensor *out, int dim,
                               tl_fft_kind kind, const tl_transform *transform) {
    if (call->exec->dry) return TL_OK;
    int64_t length = (kind == TL_FFT_TO_REAL ? out : in)->layout.sizes[dim];
    if (length >> 40) return tl_fail_memory(call->err);
    double divisors[] = {1, sqrt((double)length), (double)length};
    tl_dtype part = tl_dtype_real(in->layout.dtype);
    line_job job = {
        .fft = {.kind = kind,
                .inverse = transform->inverse,
                .length = length,
                .outputs = out->layout.sizes[dim],
                .scale = 1 / divisors[transform->scaling]},
        .kernels = part == TL_FLOAT32 ? tl_fft_float() : tl_fft_double(),
        .data = {in->data, out->data},
        .steps = {tl_wrapping_mul(in->layout.strides[dim], tl_dtype_size(in->layout.dtype)),
                  out->layout.strides[dim] * tl_dtype_size(out->layout.dtype)}};
    tl_fft_plan(&job.fft);
    tl_iterator_init_lines(&job.lines, (const tl_layout *[]){&in->layout, &out->layout}, 2, dim);
    int64_t lanes = job.kernels->lanes, line_bytes = job.fft.work_size * tl_dtype_size(part);
    int64_t fewest = length < 64 ? 2 : lanes / 4 + 1;
    job.group = job.lines.sizes[0] >= fewest && lanes * line_bytes <= GROUP_BYTES ? lanes : 1;
    job.share = tl_round_up(tl_ceil_div(GRAIN, length), job.group);
    int64_t tasks = tl_ceil_div(job.lines.count, job.share);
    int threads = (int)TL_MIN(tasks, tl_thread_count());
    job.work_bytes = tl_round_up(job.group * line_bytes, 64);
    void *tables = tl_scratch(call, job.fft.table_size, (size_t)tl_dtype_size(part));
    job.work = tl_scratch(call, job.work_bytes, (size_t)threads);
    if (!tables || !job.work) return TL_ERR_MEMORY;
    job.kernels->fill_tables(&job.fft, tables, job.work);
    job.tables = tables;
    tl_stoppable_tasks(tasks, threads, transform_share, &job);
    return TL_OK;
}

static void sort_by_stride(int *dims, int count, const tl_layout *layout) {
    for (int i = 1; i < count; i++)
        for (int k = i; k > 0 && layout->strides[dims[k]] > layout->strides[dims[k - 1]]; k--) {
            int moved = dims[k];
            dims[k] = dims[k - 1];
            dims[k - 1] = moved;
        }
}

/* The other dims come first and the transformed ones last, each in the input's order. */
static void set_result_strides(tl_layout *result, const tl_layout *input,
                               const tl_transform *transform) {
    uint32_t transformed = 0;
    for (int k = 0; k < transform->count; k++) transformed |= 1U << transform->dims[k];
    int order[TL_MAX_RANK], others = input->rank - transform->count;
    /* Where strides tie, the order is the one that std::partition leaves. */
    for (int d = 0, last = input->rank; d < others; d++) {
        order[d] = d;
        while (transformed >> order[d] & 1) order[d] = --last;
    }
    for (int k = 0; k < transform->count; k++) order[others + k] = transform->dims[k];
    sort_by_stride(order, others, input);
    sort_by_stride(order + others, transform->count - (transform->kind != TL_FFT_COMPLEX), input);
    tl_set_dim_order(result, order);
}

static tl_status transform_tensor(tl_call *call, const tl_tensor *in, const tl_transform *transform,
                                  tl_value *result) {
    tl_layout layout = in->layout;
    int last = transform->dims[transform->count - 1];
    TL_REQUIRE(call,
               transform->kind == TL_FFT_FROM_REAL
                   ? layout.dtype == TL_FLOAT32 || layout.dtype == TL_FLOAT64
                   : tl_dtype_is_complex(layout.dtype),
               "unsupported dtype %s", tl_dtype_name(layout.dtype));
    TL_REQUIRE(call, tl_numel(&layout) > 0, "cannot transform an empty tensor");
    layout.dtype = tl_complex_dtype_for(layout.dtype);
    if (transform->kind == TL_FFT_FROM_REAL && transform->onesided)
        layout.sizes[last] = layout.sizes[last] / 2 + 1;
    if (transform->kind == TL_FFT_TO_REAL) {
        TL_REQUIRE(call, transform->length > 0 && transform->length / 2 < layout.sizes[last],
                   "invalid number of data points");
        layout.dtype = tl_dtype_real(layout.dtype);
        layout.sizes[last] = transform->length;
    }
    set_result_strides(&layout, &in->layout, transform);
    *result = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    TL_TRY(transform_dim(call, in, result->tensor, last, transform->kind, transform));
    for (int k = 0; k < transform->count - 1; k++)
        TL_TRY(transform_dim(call, result->tensor, result->tensor, transform->dims[k],
                             TL_FFT_COMPLEX, transform));
    return TL_OK;
}

tl_value tl_fourier(tl_call *call, tl_value input, const tl_transform *transform) {
    if (transform->count == 0) return TL_DO(call, "clone", input);
    tl_transform rest = *transform;
    if (transform->kind == TL_FFT_TO_REAL && transform->count > 1) {
        tl_transform first = *transform;
        first.kind = TL_FFT_COMPLEX;
        first.count--;
        input = tl_fourier(call, input, &first);
        rest.dims[0] = transform->dims[first.count];
        rest.count = 1;
    }
    tl_value result = input;
    if (call->status == TL_OK) call->status = transform_tensor(call, input.tensor, &rest, &result);
    return result;
}
