/* torchvision's operators that cut each region of interest into a grid of bins, and give a value
 * for each bin and channel. In the position-sensitive forms, each bin has input channels of its
 * own. */
#include <float.h>

#include "base/threads.h"
#include "ops/vision/coordinates.h"
#include "ops/vision/feature_maps.h"
#include "values/copy.h"

enum { ROI_SCALE = 2, ROI_HEIGHT, ROI_WIDTH, ROI_SAMPLES, ROI_ALIGNED };
enum { ROI_FIELDS = 5, MOST_SAMPLES = 1 << 14, BATCH_TAPS = 64 };

/* A row's variant. A bin either averages samples between pixels, or pools whole pixels. */
enum { POOLS = 1, IS_POSITION_SENSITIVE = 2 };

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
    int form;
    tl_feature_maps from;
    const roi *regions;
    tl_tensor *result;
    int32_t *sources; /* the second result: the pixel of a maximum, or the input channel */
    char *tiles;      /* one region's result, channels-last, for each thread */
} roi_job;

/* One bin of a region, in all of the result's channels. */
typedef struct roi_bin {
    const roi *region;
    int64_t row, column, channels;
    const char *from; /* the first of its channels in the first pixel */
    char *to;
} roi_bin;

static roi_axis read_sampled_axis(const tl_call *call, tl_dtype dtype, double low, double high,
                                  int64_t bins, int64_t size) {
    bool aligned = call->op->variant & IS_POSITION_SENSITIVE || tl_arg_bool(call, ROI_ALIGNED);
    double shift = aligned ? 0.5 : 0, start = tl_rounded(dtype, low - shift);
    double extent = tl_rounded(dtype, tl_rounded(dtype, high - shift) - start);
    double bin = tl_rounded(dtype, (aligned ? extent : fmax(extent, 1)) / (double)bins);
    int64_t samples = tl_arg_int(call, ROI_SAMPLES);
    return (roi_axis){start, bin, samples > 0 ? (double)samples : fmax(ceil(bin), -1), size};
}

static roi_axis read_axis(const tl_call *call, tl_dtype dtype, double low, double high,
                          int64_t bins, int64_t size) {
    double scale = tl_rounded(dtype, tl_arg_float(call, ROI_SCALE));
    low = tl_rounded(dtype, low * scale);
    high = tl_rounded(dtype, high * scale);
    if (!(call->op->variant & POOLS)) return read_sampled_axis(call, dtype, low, high, bins, size);
    /* The position-sensitive form leaves out the last pixel, of the region and of the image. */
    bool drops_last = call->op->variant & IS_POSITION_SENSITIVE;
    double extent = fmax(round(high) - round(low) + !drops_last, 1);
    return (roi_axis){round(low), tl_rounded(dtype, extent / (double)bins), 0, size - drops_last};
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

static void average_samples(const roi_job *job, const roi_bin *bin) {
    const roi *region = bin->region;
    tl_dtype dtype = job->from.dtype;
    tl_blend_fn *blend = tl_sampling()->blend[dtype];
    int64_t offsets[BATCH_TAPS];
    double weights[BATCH_TAPS], share = 1 / (region->y.samples * region->x.samples);
    tl_taps taps = {0, offsets, weights};
    bool adds = false;
    for (int64_t i = 0; i < (int64_t)region->y.samples; i++) {
        double y = sample_position(dtype, &region->y, bin->row, i);
        for (int64_t j = 0; j < (int64_t)region->x.samples; j++) {
            tl_add_bilinear_taps(&job->from, region->image, y,
                                 sample_position(dtype, &region->x, bin->column, j), share, &taps);
            if (taps.count + 4 <= BATCH_TAPS) continue;
            blend(bin->to, bin->from, &taps, bin->channels, adds);
            taps.count = 0;
            adds = true;
        }
    }
    blend(bin->to, bin->from, &taps, bin->channels, adds);
    /* Only the position-sensitive form divides by a count of 0. */
    for (int64_t c = 0; job->form & IS_POSITION_SENSITIVE && isinf(share) && c < bin->channels; c++)
        tl_set_real(dtype, bin->to, c, NAN);
}

/* The pixels [ends[0], ends[1]) that a bin touches. */
static void find_pixels(tl_dtype dtype, const roi_axis *axis, int64_t bin, int64_t ends[2]) {
    for (int k = 0; k < 2; k++) {
        double edge = tl_rounded(dtype, (double)(bin + k) * axis->bin);
        ends[k] = (int64_t)fmax(
            fmin(axis->start + (k ? ceil(edge) : floor(edge)), (double)axis->size), 0);
    }
}

/* Takes the maxima, and stores their pixels `step` apart. Without `pixels`, takes the means. */
static void pool_pixels(const roi_job *job, const roi_bin *bin, int32_t *pixels, int64_t step) {
    const tl_feature_maps *from = &job->from;
    tl_dtype dtype = from->dtype;
    int64_t rows[2], columns[2];
    find_pixels(dtype, &bin->region->y, bin->row, rows);
    find_pixels(dtype, &bin->region->x, bin->column, columns);
    int64_t area = TL_MAX(rows[1] - rows[0], 0) * TL_MAX(columns[1] - columns[0], 0);
    for (int64_t c = 0; c < bin->channels; c++) {
        tl_set_real(dtype, bin->to, c, pixels && area ? -FLT_MAX : 0);
        if (pixels) pixels[c * step] = -1;
    }
    for (int64_t y = rows[0]; y < rows[1]; y++) {
        for (int64_t x = columns[0]; x < columns[1]; x++) {
            int64_t first =
                ((bin->region->image * from->height + y) * from->width + x) * from->channels;
            for (int64_t c = 0; c < bin->channels; c++) {
                double value = tl_real_at(dtype, bin->from, first + c),
                       so_far = tl_real_at(dtype, bin->to, c);
                if (pixels && !(value > so_far)) continue;
                tl_set_real(dtype, bin->to, c, pixels ? value : so_far + value / (double)area);
                if (pixels) pixels[c * step] = (int32_t)(y * from->width + x);
            }
        }
    }
}

static void fill_region(void *context, int64_t k, int thread) {
    const roi_job *job = context;
    const tl_layout *result = &job->result->layout;
    int64_t channels = result->sizes[1], width = result->sizes[3], bins = result->sizes[2] * width;
    int64_t pixel = channels * tl_dtype_size(job->from.dtype), first = k * channels * bins;
    bool has_own_channels = job->form & IS_POSITION_SENSITIVE;
    char *tile = job->tiles + thread * bins * pixel;
    for (int64_t b = 0; b < bins; b++) {
        roi_bin bin = {&job->regions[k],
                       b / width,
                       b % width,
                       channels,
                       job->from.data + (has_own_channels ? b * pixel : 0),
                       tile + b * pixel};
        if (job->form & POOLS)
            pool_pixels(job, &bin, has_own_channels ? NULL : job->sources + first + b, bins);
        else average_samples(job, &bin);
    }
    for (int64_t i = 0; has_own_channels && i < channels * bins; i++)
        job->sources[first + i] = (int32_t)i;
    tl_layout to = {result->dtype, 2, {channels, bins}, {bins, 1}},
              from = {job->from.dtype, 2, {channels, bins}, {1, channels}};
    tl_copy_elements(&to, job->result->data + first * tl_dtype_size(result->dtype), &from, tile);
}

static tl_status plan_regions(tl_call *call) {
    const tl_layout *input = tl_arg_layout(call, 0), *regions = tl_arg_layout(call, 1);
    TL_REQUIRE(call, input->rank == 4 && regions->rank == 2 && regions->sizes[1] == ROI_FIELDS,
               "expected a 4-d input and regions of shape [K, 5]");
    TL_REQUIRE(call, tl_dtype_is_float(input->dtype) && regions->dtype == input->dtype,
               "the input and the regions must have one float dtype");
    int64_t sizes[] = {regions->sizes[0], input->sizes[1], tl_arg_int(call, ROI_HEIGHT),
                       tl_arg_int(call, ROI_WIDTH)};
    if (call->op->variant & IS_POSITION_SENSITIVE) {
        TL_REQUIRE(call,
                   sizes[2] > 0 && sizes[3] > 0 && sizes[1] % sizes[2] == 0 &&
                       sizes[1] / sizes[2] % sizes[3] == 0,
                   "the channels must be a multiple of the number of bins");
        sizes[1] = sizes[1] / sizes[2] / sizes[3];
    }
    for (int i = 0; i < call->result_count; i++)
        tl_contiguous_layout(tl_plan_result(call, i), i ? TL_INT32 : input->dtype, 4, sizes);
    return TL_OK;
}

static tl_status run_regions(tl_call *call) {
    roi_job job = {.form = call->op->variant, .result = tl_result_tensor(call, 0)};
    if (call->result_count > 1) job.sources = (int32_t *)tl_result_tensor(call, 1)->data;
    const tl_layout *result = &job.result->layout;
    if (tl_numel(result) == 0) return TL_OK;
    const tl_tensor *given;
    TL_TRY(tl_read_feature_maps(
        call, job.form & IS_POSITION_SENSITIVE ? tl_size_product(result, 2, 4) : 1, &job.from));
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
    tl_stoppable_tasks(result->sizes[0], threads, fill_region, &job);
    return TL_OK;
}

#define ROW(name, rest, form)                                                                                  \
    {                                                                                                          \
        TL_PLANNED(                                                                                            \
            "torchvision::" name                                                                               \
            "(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width" rest, \
            TL_PURE, plan_regions, run_regions),                                                               \
            .variant = (form)                                                                                  \
    }

static const tl_op rows[] = {
    ROW("roi_align", ", int sampling_ratio, bool aligned) -> Tensor", 0),
    ROW("ps_roi_align", ", int sampling_ratio) -> (Tensor, Tensor)", IS_POSITION_SENSITIVE),
    ROW("roi_pool", ") -> (Tensor, Tensor)", POOLS),
    ROW("ps_roi_pool", ") -> (Tensor, Tensor)", POOLS | IS_POSITION_SENSITIVE),
};
TL_OPERATORS(regions_of_interest, rows);
