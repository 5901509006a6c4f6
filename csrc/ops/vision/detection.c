/* torchvision's operators. Those that sample read the image channels-last, so that all the
 * channels of a pixel are blended as vectors. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "kernels/sampling.h"
#include "ops/vision/coordinates.h"
#include "values/copy.h"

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

typedef struct image {
    tl_dtype dtype;
    const char *data;
    int64_t channels, height, width;
} image;

static tl_status channels_last_image(tl_call *call, image *out) {
    const tl_layout *given = tl_arg_layout(call, 0);
    tl_dtype dtype = tl_dtype_computed(given->dtype);
    tl_value pixels = TL_DO(call, "permute", call->args[0], TL_INTS(call, 0, 2, 3, 1));
    TL_TRY(call->status);
    const tl_tensor *dense;
    TL_TRY(tl_contiguous_as(call, pixels.tensor, dtype, &dense));
    *out = (image){dtype, dense->data, given->sizes[1], given->sizes[2], given->sizes[3]};
    return TL_OK;
}

/* Adds the pixels around (y, x) that lie inside image `n`: at most four. */
static void add_bilinear_taps(const image *from, int64_t n, double y, double x, double weight,
                              tl_taps *taps) {
    if (!(y > -1 && y < (double)from->height && x > -1 && x < (double)from->width)) return;
    int64_t top = (int64_t)y - (y < 0), left = (int64_t)x - (x < 0);
    for (int64_t row = TL_MAX(top, 0); row < TL_MIN(top + 2, from->height); row++) {
        for (int64_t column = TL_MAX(left, 0); column < TL_MIN(left + 2, from->width); column++) {
            taps->offsets[taps->count] =
                ((n * from->height + row) * from->width + column) * from->channels;
            taps->weights[taps->count++] =
                weight * (1 - fabs(y - (double)row)) * (1 - fabs(x - (double)column));
        }
    }
}

enum { ROI_SCALE = 2, ROI_HEIGHT, ROI_WIDTH, ROI_SAMPLES, ROI_ALIGNED };
enum { ROI_FIELDS = 5, MOST_SAMPLES = 1 << 14, BATCH_TAPS = 64 };

/* A region's bins along one dim. */
typedef struct roi_axis {
    double start, bin, samples;
    int64_t size; /* the image's */
} roi_axis;

typedef struct roi {
    int64_t image;
    roi_axis y, x;
} roi;

typedef struct roi_job {
    image from;
    const roi *regions;
    tl_tensor *result;
    char *tiles; /* one region's result, channels-last, for each thread */
} roi_job;

static roi_axis read_axis(const tl_call *call, tl_dtype dtype, double low, double high,
                          int64_t bins, int64_t size) {
    bool aligned = tl_arg_bool(call, ROI_ALIGNED);
    double scale = tl_rounded(dtype, tl_arg_float(call, ROI_SCALE)), shift = aligned ? 0.5 : 0;
    double start = tl_rounded(dtype, tl_rounded(dtype, low * scale) - shift);
    double extent =
        tl_rounded(dtype, tl_rounded(dtype, tl_rounded(dtype, high * scale) - shift) - start);
    double bin = tl_rounded(dtype, (aligned ? extent : fmax(extent, 1)) / (double)bins);
    int64_t samples = tl_arg_int(call, ROI_SAMPLES);
    return (roi_axis){start, bin, samples > 0 ? (double)samples : fmax(ceil(bin), 0), size};
}

/* Within a pixel of the edge a sample moves onto it. Further out it stays, and reads nothing. */
static double sample_position(tl_dtype dtype, const roi_axis *axis, int64_t bin, int64_t sample) {
    double start = tl_rounded(dtype, axis->start + tl_rounded(dtype, (double)bin * axis->bin));
    double at = tl_rounded(
        dtype, start + tl_rounded(dtype, tl_rounded(dtype, ((double)sample + 0.5) * axis->bin) /
                                             axis->samples));
    return at >= -1 && at <= (double)axis->size ? TL_MIN(TL_MAX(at, 0), (double)(axis->size - 1))
                                                : at;
}

static void average_bin(const image *from, const roi *region, int64_t row, int64_t column,
                        char *to) {
    tl_blend_fn *blend = tl_sampling()->blend[from->dtype];
    int64_t offsets[BATCH_TAPS];
    double weights[BATCH_TAPS], share = 1 / (region->y.samples * region->x.samples);
    tl_taps taps = {0, offsets, weights};
    bool adds = false;
    for (int64_t i = 0; i < (int64_t)region->y.samples; i++) {
        double y = sample_position(from->dtype, &region->y, row, i);
        for (int64_t j = 0; j < (int64_t)region->x.samples; j++) {
            add_bilinear_taps(from, region->image, y,
                              sample_position(from->dtype, &region->x, column, j), share, &taps);
            if (taps.count + 4 <= BATCH_TAPS) continue;
            blend(to, from->data, &taps, from->channels, adds);
            taps.count = 0;
            adds = true;
        }
    }
    blend(to, from->data, &taps, from->channels, adds);
}

static void align_region(void *context, int64_t k, int thread) {
    const roi_job *job = context;
    const tl_layout *result = &job->result->layout;
    int64_t channels = result->sizes[1], width = result->sizes[3], bins = result->sizes[2] * width;
    int64_t pixel = channels * tl_dtype_size(job->from.dtype);
    char *tile = job->tiles + thread * bins * pixel;
    for (int64_t bin = 0; bin < bins; bin++)
        average_bin(&job->from, &job->regions[k], bin / width, bin % width, tile + bin * pixel);
    tl_layout to = {result->dtype, 2, {channels, bins}, {bins, 1}},
              from = {job->from.dtype, 2, {channels, bins}, {1, channels}};
    tl_copy_elements(&to, job->result->data + k * channels * bins * tl_dtype_size(result->dtype),
                     &from, tile);
}

static tl_status plan_roi_align(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0), *regions = tl_arg_layout(call, 1);
    TL_REQUIRE(call, input->rank == 4 && regions->rank == 2 && regions->sizes[1] == ROI_FIELDS,
               "expected a 4-d input and regions of shape [K, 5]");
    TL_REQUIRE(call, tl_dtype_is_float(input->dtype) && regions->dtype == input->dtype,
               "the input and the regions must have one float dtype");
    int64_t sizes[] = {regions->sizes[0], input->sizes[1], tl_arg_int(call, ROI_HEIGHT),
                       tl_arg_int(call, ROI_WIDTH)};
    tl_contiguous_layout(tl_plan_result(call, 0), input->dtype, 4, sizes);
    return TL_OK;
}

static tl_status run_roi_align(tl_call *call) {
    roi_job job = {.result = tl_result_tensor(call, 0)};
    const tl_layout *result = &job.result->layout;
    if (tl_numel(result) == 0) return TL_OK;
    const tl_tensor *given;
    TL_TRY(channels_last_image(call, &job.from));
    TL_TRY(tl_contiguous_as(call, tl_arg_tensor(call, 1), TL_FLOAT64, &given));
    tl_dtype dtype = job.from.dtype;
    int threads = tl_thread_count();
    roi *regions = tl_scratch(call, result->sizes[0], sizeof *regions);
    job.tiles =
        tl_scratch(call, tl_size_product(result, 1, 4), (size_t)(threads * tl_dtype_size(dtype)));
    if (!regions || !job.tiles) return TL_ERR_MEMORY;
    for (int64_t k = 0; k < result->sizes[0]; k++) {
        const double *box = (const double *)given->data + k * ROI_FIELDS;
        roi *region = &regions[k];
        *region = (roi){tl_truncate_to_int(box[0]),
                        read_axis(call, dtype, box[2], box[4], result->sizes[2], job.from.height),
                        read_axis(call, dtype, box[1], box[3], result->sizes[3], job.from.width)};
        TL_REQUIRE(call, region->image >= 0 && region->image < tl_arg_layout(call, 0)->sizes[0],
                   "region %lld names image %g, which is not in the batch", (long long)k, box[0]);
        if (fmax(region->y.samples, region->x.samples) > MOST_SAMPLES)
            return tl_refuse(call, "region %lld needs more than %d samples along a side of a bin",
                             (long long)k, MOST_SAMPLES);
    }
    job.regions = regions;
    tl_parallel_tasks(result->sizes[0], threads, align_region, &job);
    return TL_OK;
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
    image from;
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
                add_bilinear_taps(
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
    TL_TRY(channels_last_image(call, &job.from));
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
    if (depth > 0) tl_parallel_for(pixels, tl_ceil_div(4096, depth), gather_columns, &job);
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
    {TL_PLANNED(
        "torchvision::roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width, int sampling_ratio, bool aligned) -> Tensor",
        TL_PURE, plan_roi_align, run_roi_align)},
    {TL_DIRECT(
        "torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) -> Tensor",
        TL_PURE, deform_conv2d)},
};
TL_OPERATORS(detection, rows);
