/* torchvision's non-maximum suppression and deformable convolution. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/sampling.h"
#include "ops/vision/coordinates.h"
#include "ops/vision/feature_maps.h"

static tl_status nms(tl_call *call) {
    const tl_tensor *boxes = tl_arg_tensor(call, 0);
    const tl_layout *scores = tl_arg_layout(call, 1);
    tl_dtype dtype = boxes->layout.dtype;
    TL_REQUIRE(call,
               boxes->layout.rank == 2 && boxes->layout.sizes[1] == 4 && scores->rank == 1 &&
                   scores->sizes[0] == boxes->layout.sizes[0],
               "expected boxes of shape [N, 4] and scores of shape [N]");
    TL_REQUIRE(call, (dtype == TL_FLOAT32 || dtype == TL_FLOAT64) && scores->dtype == dtype,
               "the boxes and the scores must both be float32 or float64");
    int64_t count = scores->sizes[0], kept = 0;
    tl_value order = tl_item(
        call, TL_DO(call, "sort.stable", call->args[1], tl_bool(true), tl_int(0), tl_bool(true)),
        1);
    order = TL_DO(call, "contiguous", order);
    TL_TRY(call->status);
    TL_TRY(tl_contiguous_as(call, boxes, dtype, &boxes));
    void *columns = tl_scratch(call, count, 5 * (size_t)tl_dtype_size(dtype));
    if (!columns) return TL_ERR_MEMORY;
    int64_t *indices = (int64_t *)order.tensor->data;
    for (int64_t i = 0; i < count; i++) {
        double edges[4];
        for (int k = 0; k < 4; k++) {
            edges[k] = tl_real_at(dtype, boxes->data, 4 * indices[i] + k);
            tl_set_real(dtype, columns, k * count + kept, edges[k]);
        }
        tl_set_real(dtype, columns, 4 * count + kept,
                    tl_rounded(dtype, edges[2] - edges[0]) *
                        tl_rounded(dtype, edges[3] - edges[1]));
        if (!tl_sampling()->overlaps_earlier[dtype](columns, count, kept, tl_arg_float(call, 2)))
            indices[kept++] = indices[i];
    }
    return tl_return(call, TL_DO(call, "narrow", order, tl_int(0), tl_int(0), tl_int(kept)));
}

enum {
    WEIGHT = 1,
    OFFSET,
    MASK,
    BIAS,
    STRIDE,
    PADDING = 7,
    DILATION = 9,
    GROUPS = 11,
    OFFSET_GROUPS,
    USE_MASK
};

typedef struct deform_job {
    const tl_call *call;
    tl_feature_maps from;
    const tl_tensor *offsets, *mask; /* contiguous; the mask may be NULL */
    int64_t out[2];
    char *columns; /* for each output pixel, for each place in the kernel, the channels */
} deform_job;

static void gather_columns(void *context, int64_t begin, int64_t end) {
    const deform_job *job = context;
    const tl_call *call = job->call;
    const int64_t *kernel = &tl_arg_layout(call, WEIGHT)->sizes[2];
    tl_dtype dtype = job->from.dtype;
    int64_t groups = tl_arg_int(call, OFFSET_GROUPS), members = job->from.channels / groups,
            size = tl_dtype_size(dtype);
    int64_t places = kernel[0] * kernel[1], plane = job->out[0] * job->out[1], offsets[4];
    double weights[4];
    for (int64_t pixel = begin; pixel < end; pixel++) {
        int64_t n = pixel / plane, within = pixel % plane,
                output[] = {within / job->out[1], within % job->out[1]};
        for (int64_t k = 0; k < places; k++) {
            int64_t place[] = {k / kernel[1], k % kernel[1]};
            for (int64_t group = 0; group < groups; group++) {
                int64_t channel = (n * groups + group) * places + k;
                double at[2];
                for (int d = 0; d < 2; d++) {
                    int64_t regular = output[d] * tl_arg_int(call, STRIDE + d) -
                                      tl_arg_int(call, PADDING + d) +
                                      place[d] * tl_arg_int(call, DILATION + d);
                    at[d] = tl_rounded(dtype, (double)regular +
                                                  tl_real_at(dtype, job->offsets->data,
                                                             (2 * channel + d) * plane + within));
                }
                tl_taps taps = {0, offsets, weights};
                tl_add_bilinear_taps(
                    &job->from, n, at[0], at[1],
                    job->mask ? tl_real_at(dtype, job->mask->data, channel * plane + within) : 1,
                    &taps);
                tl_sampling()->blend[dtype](
                    job->columns + ((pixel * places + k) * groups + group) * members * size,
                    job->from.data + group * members * size, &taps, members, false);
            }
        }
    }
}

static bool has_shape(const tl_layout *layout, int64_t batch, int64_t channels,
                      const int64_t *plane) {
    return layout->rank == 4 && layout->sizes[0] == batch && layout->sizes[1] == channels &&
           layout->sizes[2] == plane[0] && layout->sizes[3] == plane[1];
}

static tl_status check_deform_conv2d(tl_call *call, int64_t *out) {
    const tl_layout *input = tl_arg_layout(call, 0), *weight = tl_arg_layout(call, WEIGHT);
    int64_t groups = tl_arg_int(call, GROUPS), offset_groups = tl_arg_int(call, OFFSET_GROUPS),
            places;
    bool masked = tl_arg_bool(call, USE_MASK);
    TL_REQUIRE(call, input->rank == 4 && weight->rank == 4, "the input and the weight must be 4-d");
    for (int i = WEIGHT; i <= (masked ? MASK : OFFSET); i++)
        TL_REQUIRE(call,
                   tl_dtype_is_float(input->dtype) && tl_arg_layout(call, i)->dtype == input->dtype,
                   "the tensors must have one float dtype");
    for (int d = 0; d < 2; d++) {
        int64_t stride = tl_arg_int(call, STRIDE + d), padding = tl_arg_int(call, PADDING + d),
                dilation = tl_arg_int(call, DILATION + d), reach, padded;
        TL_REQUIRE(call,
                   weight->sizes[2 + d] > 0 && stride > 0 && padding >= 0 && dilation > 0 &&
                       tl_checked_mul(dilation, weight->sizes[2 + d] - 1, &reach) &&
                       tl_checked_mul(padding, 2, &padded) &&
                       tl_checked_add(padded, input->sizes[2 + d], &padded) && padded > reach,
                   "the kernel's size, stride, padding and dilation do not fit the input");
        out[d] = (padded - reach - 1) / stride + 1;
    }
    TL_REQUIRE(call,
               groups > 0 && offset_groups > 0 && weight->sizes[0] % groups == 0 &&
                   input->sizes[1] % groups == 0 && input->sizes[1] / groups == weight->sizes[1] &&
                   input->sizes[1] % offset_groups == 0,
               "the channels do not divide into the groups");
    TL_REQUIRE(call,
               tl_checked_mul(offset_groups, tl_size_product(weight, 2, 4), &places) &&
                   places < INT32_MAX &&
                   has_shape(tl_arg_layout(call, OFFSET), input->sizes[0], 2 * places, out) &&
                   (!masked || has_shape(tl_arg_layout(call, MASK), input->sizes[0], places, out)),
               "the offset or the mask does not fit the kernel and an output of %lld by %lld",
               (long long)out[0], (long long)out[1]);
    return TL_OK;
}

static tl_status deform_conv2d(tl_call *call) {
    deform_job job = {.call = call};
    TL_TRY(check_deform_conv2d(call, job.out));
    TL_TRY(tl_read_feature_maps(call, 1, &job.from));
    tl_dtype dtype = job.from.dtype;
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, OFFSET), dtype, &job.offsets));
    if (tl_arg_bool(call, USE_MASK))
        TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, MASK), dtype, &job.mask));
    const tl_layout *weight = tl_arg_layout(call, WEIGHT);
    int64_t batch = tl_arg_layout(call, 0)->sizes[0], pixels = batch * job.out[0] * job.out[1],
            groups = tl_arg_int(call, GROUPS);
    int64_t places = tl_size_product(weight, 2, 4), depth = tl_size_product(weight, 1, 4),
            filters = weight->sizes[0] / groups;
    tl_value columns =
        TL_DO(call, "empty.memory_format", TL_INTS(call, pixels, places, groups, weight->sizes[1]),
              tl_int(dtype));
    TL_TRY(call->status);
    job.columns = columns.tensor->data;
    if (depth > 0) tl_stoppable_for(pixels, tl_ceil_div(4096, depth), gather_columns, &job);
    columns = TL_DO(call, "reshape", TL_DO(call, "permute", columns, TL_INTS(call, 2, 0, 1, 3)),
                    TL_INTS(call, groups, pixels, depth));
    tl_value kernels =
        TL_DO(call, "permute", tl_cast(call, call->args[WEIGHT], dtype), TL_INTS(call, 0, 2, 3, 1));
    kernels = TL_DO(call, "reshape", kernels, TL_INTS(call, groups, filters, depth));
    tl_value sums =
        TL_DO(call, "transpose.int", TL_DO(call, "bmm", columns, TL_DO(call, "mT", kernels)),
              tl_int(0), tl_int(1));
    sums = TL_DO(call, "reshape", sums,
                 TL_INTS(call, batch, job.out[0], job.out[1], weight->sizes[0]));
    TL_DO(call, "add_.Tensor", sums,
          TL_DO(call, "reshape", call->args[BIAS], TL_INTS(call, weight->sizes[0])));
    return tl_return(call, TL_DO(call, "to.dtype",
                                 TL_DO(call, "permute", sums, TL_INTS(call, 0, 3, 1, 2)),
                                 tl_int(weight->dtype), tl_bool(false), tl_bool(true),
                                 tl_int(TL_CONTIGUOUS_FORMAT)));
}

static const tl_op rows[] = {
    {TL_DIRECT("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
               TL_DATA_DEPENDENT, nms)},
    {TL_DIRECT(
        "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
        TL_PURE, deform_conv2d)},
};
TL_OPERATORS(detection, rows);
