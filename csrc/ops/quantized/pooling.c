/* Pooling on quantised tensors, whose results keep the input's scale and zero point. */
#include "ops/convolution/pooling.h"

#include "base/threads.h"
#include "ops/convolution/images.h"
#include "ops/quantized/quantized.h"

static void pool_range(void *job, int64_t begin, int64_t end) {
    tl_quantizeds()->pool(job, begin, end);
}

/* `plain` is the call with the integers for its input. */
static tl_status read_pooling(tl_call *plain, int kind, tl_pooling *pooling) {
    const tl_layout *input = tl_arg_layout(plain, 0);
    int dims = kind & TL_POOLED_DIMS;
    *pooling = (tl_pooling){.averages = kind & TL_POOL_AVERAGES, .adaptive = kind & TL_POOL_ADAPTS};
    TL_TRY(tl_check_image(plain, input, dims, input->rank - dims - 1));
    return pooling->adaptive ? tl_read_adaptive_pooling(plain, dims, pooling)
                             : tl_read_sliding_pooling(plain, dims, pooling);
}

static tl_status pool_bytes(tl_call *call, tl_quantized_pooling *job, const tl_tensor *input,
                            tl_tensor *result, int dims) {
    enum { READS_PER_THREAD = 1 << 16 };
    int channel_dim = input->layout.rank - dims - 1;
    tl_staged from = {input->layout, NULL}, to = {result->layout, NULL};
    job->channels = input->layout.sizes[channel_dim];
    tl_set_pixel_strides(&from.layout, channel_dim, job->channels);
    tl_set_pixel_strides(&to.layout, channel_dim, job->channels);
    TL_TRY(tl_stage_input(call, input, &from));
    TL_TRY(tl_stage_result(call, result, &to));
    int64_t reads = tl_numel(&from.layout), writes = tl_numel(&to.layout);
    job->input = from.data;
    job->output = to.data;
    if (from.layout.dtype == TL_INT8) {
        uint8_t *flipped = tl_scratch(call, reads, 1);
        if (!flipped) return TL_ERR_MEMORY;
        tl_quantizeds()->flip_signs(flipped, from.data, reads);
        job->input = flipped;
        job->zero_point += 128;
    }
    int64_t pixels = writes / job->channels;
    tl_stoppable_for(pixels, READS_PER_THREAD / (TL_MAX(reads, writes) / pixels) + 1, pool_range,
                     job);
    if (from.layout.dtype == TL_INT8) tl_quantizeds()->flip_signs(to.data, to.data, writes);
    tl_commit_result(result, &to);
    return TL_OK;
}

/* float64 holds every int32. `args` start with the integers. */
static tl_value pool_in_doubles(tl_call *call, int kind, tl_value *args, tl_affine affine) {
    static const char *const names[][TL_AXES] = {
        {"max_pool1d", "max_pool2d", "max_pool3d"},
        {"avg_pool1d", "avg_pool2d", "avg_pool3d"},
        {"adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"}};
    const char *name = names[kind & TL_POOL_ADAPTS     ? 2
                             : kind & TL_POOL_AVERAGES ? 1
                                                       : 0][(kind & TL_POOLED_DIMS) - 1];
    tl_value zero_point = tl_int(affine.zero_point);
    args[0] = TL_DO(call, "sub_.Scalar", tl_cast(call, args[0], TL_FLOAT64), zero_point);
    tl_value steps = TL_DO(call, "round_", tl_do(call, name, args, call->arg_count));
    return tl_make_quantized(
        call, tl_cast(call, TL_DO(call, "add_.Scalar", steps, zero_point), TL_INT32), affine);
}

static tl_status pool(tl_call *call, int kind, tl_value *result) {
    enum { MOST_ARGUMENTS = 7 };
    tl_value args[MOST_ARGUMENTS];
    tl_affine affine;
    for (int i = 0; i < call->arg_count; i++) args[i] = call->args[i];
    TL_TRY(tl_read_affine(call, call->args[0], &args[0], &affine));
    if (affine.dtype == TL_INT32) {
        *result = pool_in_doubles(call, kind, args, affine);
        return call->status;
    }
    tl_call plain = *call;
    plain.args = args;
    tl_quantized_pooling job = {.zero_point = (int32_t)affine.zero_point};
    TL_TRY(read_pooling(&plain, kind, &job.pooling));
    int dims = kind & TL_POOLED_DIMS;
    const tl_tensor *input = args[0].tensor;
    tl_layout layout = input->layout;
    tl_set_pixel_strides(&layout, layout.rank - dims - 1, layout.sizes[layout.rank - dims - 1]);
    bool channels_last = layout.rank == dims + 2 && tl_addresses_alike(&input->layout, &layout);
    job.shifts_first = !channels_last;
    tl_set_image_result(&layout, dims, &job.pooling.window, channels_last);
    tl_value pooled = tl_make_tensor(call, &layout);
    TL_TRY(call->status);
    if (tl_numel(&layout) > 0) TL_TRY(pool_bytes(call, &job, input, pooled.tensor, dims));
    *result = tl_make_quantized(call, pooled, affine);
    return call->status;
}

tl_value tl_pool_quantized(tl_call *call, int kind) {
    tl_value result = tl_none();
    call->status = pool(call, kind, &result);
    return result;
}

static tl_status run_max_pool(tl_call *call) {
    return tl_return(call, tl_pool_quantized(call, call->op->variant));
}

#define MAX_POOL(n)                                                                                \
    {                                                                                              \
        TL_DIRECT("aten::quantized_max_pool" #n "d(QTensor self, int[" #n "] kernel_size, int[" #n \
                  "] stride=[], int[" #n "] padding=0, int[" #n                                    \
                  "] dilation=1, bool ceil_mode=False) -> Tensor",                                 \
                  TL_PURE, run_max_pool),                                                          \
            .variant = (n)                                                                         \
    }
#define OLD_MAX_POOL(n)                                                                            \
    {                                                                                              \
        TL_DIRECT("quantized::max_pool" #n "d(QTensor qx, int[] kernel_size, int[] stride, "       \
                  "int[] padding, int[] dilation, bool ceil_mode) -> Tensor",                      \
                  TL_PURE, run_max_pool),                                                          \
            .variant = (n)                                                                         \
    }

static const tl_op rows[] = {MAX_POOL(1), MAX_POOL(2), MAX_POOL(3), OLD_MAX_POOL(1),
                             OLD_MAX_POOL(2)};
TL_OPERATORS(quantized_pooling, rows);
