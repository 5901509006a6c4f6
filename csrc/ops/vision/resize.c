/* The operators behind torch.nn.functional.interpolate. Nearest neighbours are a table lookup;
 * every other mode is a weighted sum along one dim after another. */
#include "base/threads.h"
#include "kernels/move.h"
#include "kernels/sampling.h"
#include "ops/shape/remap.h"
#include "ops/vision/coordinates.h"
#include "values/copy.h"

typedef enum resize_mode {
    NEAREST,
    NEAREST_EXACT,
    LINEAR,
    CUBIC,
    LINEAR_AA,
    CUBIC_AA,
    LANCZOS_AA
} resize_mode;

enum { MODES = 8, FIRST_SPATIAL = 2, MOST_DIMS = 5, THREAD_WORK = 32 << 10, TALLEST_BAND = 64 };

typedef struct resizing {
    resize_mode mode;
    bool align_corners;
    tl_dtype precision; /* of coordinates */
    const tl_layout *from, *to;
    double factors[MOST_DIMS]; /* as given, or 0 */
    bool by_pixel;             /* PyTorch takes its channels-last kernel, whose indices differ */
} resizing;

static tl_status read_scaled_sizes(tl_call *call, const tl_list *factors, resizing *job,
                                   tl_layout *result) {
    TL_REQUIRE(call, factors->count == result->rank - FIRST_SPATIAL,
               "expected a scale factor for each spatial dim");
    for (int d = FIRST_SPATIAL; d < result->rank; d++) {
        job->factors[d] = tl_number_as_float(factors->items[d - FIRST_SPATIAL]);
        result->sizes[d] = tl_truncate_to_int((double)result->sizes[d] * job->factors[d]);
    }
    return TL_OK;
}

/* The scale factors end the arguments: one list, or a float for each dim. */
static tl_status read_resizing(tl_call *call, resizing *job) {
    const tl_layout *self = tl_arg_layout(call, 0);
    tl_layout *result = tl_plan_result(call, 0);
    int rank = FIRST_SPATIAL + call->op->variant / MODES;
    *job = (resizing){.mode = (resize_mode)(call->op->variant % MODES), .from = self, .to = result};
    job->align_corners = job->mode >= LINEAR && tl_arg_bool(call, 2);
    TL_REQUIRE(call, self->rank == rank, "expected a %d-d input", rank);

    bool in_doubles = self->dtype == TL_FLOAT64 || (self->dtype == TL_UINT8 && job->mode >= LINEAR);
    job->precision = in_doubles ? TL_FLOAT64 : TL_FLOAT32;
    tl_layout_assign(result, self);
    int first_factor = job->mode < LINEAR ? 2 : 3;
    tl_value factors = call->args[first_factor];
    TL_REQUIRE(call, tl_has_arg(call, 1) != (factors.tag == TL_TAG_LIST),
               "expected either an output size or scale factors");
    if (factors.tag == TL_TAG_LIST) {
        TL_TRY(read_scaled_sizes(call, factors.list, job, result));
    } else {
        TL_REQUIRE(call, tl_arg_list(call, 1)->count == rank - FIRST_SPATIAL,
                   "expected an output size for each spatial dim");
        for (int d = FIRST_SPATIAL, i = first_factor; d < rank; d++, i++) {
            result->sizes[d] = tl_arg_list(call, 1)->items[d - FIRST_SPATIAL].i;
            if (i < call->arg_count) job->factors[d] = tl_arg_float_or(call, i, 0);
        }
    }
    for (int d = 1; d < rank; d++)
        TL_REQUIRE(call, self->sizes[d] > 0 && result->sizes[d] > 0,
                   "only the batch dim may be empty, but the output would be %s",
                   tl_shape_text(result).text);
    TL_TRY(tl_check_sizes(result, call->err));
    bool takes_bytes = job->mode < LINEAR || rank == 4;
    bool only_copies = job->mode >= LINEAR_AA && tl_same_shape(self, result);
    if (!tl_dtype_is_float(self->dtype) && !(self->dtype == TL_UINT8 && takes_bytes) &&
        !only_copies)
        return tl_raise_for_dtype(call, self->dtype);
    return tl_set_memory_format(result, tl_suggest_memory_format(self), call->err);
}

/* Input pixels for each output pixel. */
static double scale_of(const resizing *job, int dim, tl_dtype precision) {
    double from = (double)job->from->sizes[dim], to = (double)job->to->sizes[dim];
    if (job->align_corners) return to > 1 ? tl_rounded(precision, (from - 1) / (to - 1)) : 0;
    return tl_rounded(precision, job->factors[dim] > 0 ? 1 / job->factors[dim] : from / to);
}

static double source_position(const resizing *job, double scale, int64_t index) {
    return tl_rounded(job->precision, job->align_corners ? scale * (double)index
                                                         : fma(scale, (double)index + 0.5, -0.5));
}

static int64_t bounded_index(double position, int64_t low, int64_t high) {
    return position >= (double)high ? high : position > (double)low ? (int64_t)position : low;
}

static int64_t nearest_index(const void *context, int dim, int64_t index) {
    const resizing *job = context;
    int64_t from = job->from->sizes[dim], to = job->to->sizes[dim];
    double scale = scale_of(job, dim, job->by_pixel ? TL_FLOAT32 : job->precision), position;
    if (job->mode == NEAREST) {
        if (job->by_pixel && (to == from || to - from == from))
            return to == from ? index : index / 2;
        position = scale * (double)index;
    } else {
        position = job->by_pixel ? scale * ((double)index + 0.5)
                                 : source_position(job, scale, index) + 0.5;
    }
    return bounded_index((float)position, 0, from - 1);
}

static tl_status plan_nearest(tl_call *call) {
    resizing job;
    TL_TRY(read_resizing(call, &job));
    int rank = job.from->rank;
    job.by_pixel =
        (job.from->sizes[1] > 3 &&
         tl_is_contiguous_as(job.from, rank == 5 ? TL_CHANNELS_LAST_3D : TL_CHANNELS_LAST)) ||
        (rank == 4 && job.to->sizes[2] <= 128 - job.to->sizes[3]);
    return tl_plan_remap(call, job.to, FIRST_SPATIAL, nearest_index, &job);
}

/* One dim's resizing, of a dense array of shape (outer, from, inner). */
typedef struct resize_pass {
    int64_t outer, from, to, inner;
    tl_taps *taps; /* for each output index */
    int64_t most_taps;
    /* For bytes. Rows of narrow pixels are turned on their side in bands, whose rows then fill
     * vectors; the taps' offsets are those of a turned band. Otherwise the band is 1. */
    int64_t band;
    int fraction_bits;
} resize_pass;

typedef struct resize_plan {
    tl_layout source; /* in the result's dim order, and the dtype that is computed in */
    int pass_count;
    resize_pass passes[MOST_DIMS - FIRST_SPATIAL];
} resize_plan;

/* Beyond an edge the edge's pixel repeats, so neighbouring taps may merge. */
static void add_tap(tl_taps *taps, const resize_pass *pass, int64_t index, double weight) {
    int64_t offset = TL_MIN(TL_MAX(index, 0), pass->from - 1) * pass->inner * pass->band;
    if (taps->count == 0 || taps->offsets[taps->count - 1] != offset) {
        taps->offsets[taps->count] = offset;
        taps->weights[taps->count++] = 0;
    }
    taps->weights[taps->count - 1] += weight;
}

static void interpolating_taps(const resizing *job, const resize_pass *pass, double scale,
                               int64_t index) {
    double position = source_position(job, scale, index);
    if (job->mode == LINEAR) position = fmax(position, 0);
    int64_t low = bounded_index(floorf((float)position), -1, pass->from - 1);
    double fraction = fmin(fmax(position - (double)low, 0), 1);
    int reach = job->mode == CUBIC;
    for (int k = -reach; k <= 1 + reach; k++)
        add_tap(&pass->taps[index], pass, low + k,
                reach ? tl_cubic_weight(k - fraction, TL_CUBIC_SLOPE) : 1 - fabs(k - fraction));
}

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

static double filter_weight(resize_mode mode, double distance) {
    if (mode == LINEAR_AA) return fmax(1 - fabs(distance), 0);
    if (mode == CUBIC_AA) return tl_cubic_weight(distance, -0.5);
    return fabs(distance) < 3 ? sinc(distance) * sinc(distance / 3) : 0;
}

/* How far the filter reaches each way; it widens when the image shrinks. */
static double filter_support(const resizing *job, double scale) {
    return tl_rounded(job->precision, (1 + job->mode - LINEAR_AA) * fmax(scale, 1));
}

static void antialiasing_taps(const resizing *job, const resize_pass *pass, double scale,
                              int64_t index, int64_t width) {
    tl_taps *taps = &pass->taps[index];
    double centre = tl_rounded(job->precision, scale * ((double)index + 0.5)),
           support = filter_support(job, scale), total = 0;
    int64_t begin =
        bounded_index(tl_rounded(job->precision, centre - support) + 0.5, 0, pass->from);
    int64_t end = bounded_index(tl_rounded(job->precision, centre + support) + 0.5, 0, pass->from);
    for (int64_t at = begin; at < TL_MIN(end, begin + width); at++) {
        double weight =
            filter_weight(job->mode, ((double)at - centre + 0.5) * (1 / fmax(scale, 1)));
        add_tap(taps, pass, at, weight);
        total += weight;
    }
    for (int64_t t = 0; t < taps->count && total != 0; t++) taps->weights[t] /= total;
}

/* PyTorch weighs bytes by int16s, with as many fraction bits as the largest weight leaves. */
static void quantise_weights(resize_pass *pass) {
    double largest = 0;
    for (const tl_taps *taps = pass->taps; taps < pass->taps + pass->to; taps++)
        for (int64_t t = 0; t < taps->count; t++) largest = fmax(largest, taps->weights[t]);
    int bits = 1;
    while (bits < TL_BYTE_WEIGHT_BITS && 0.5 + ldexp(largest, bits + 1) < (1 << 15)) bits++;
    pass->fraction_bits = bits;
    for (const tl_taps *taps = pass->taps; taps < pass->taps + pass->to; taps++)
        for (int64_t t = 0; t < taps->count; t++)
            taps->weights[t] =
                fmin(fmax(round(ldexp(taps->weights[t], bits)), INT16_MIN), INT16_MAX);
}

static tl_status plan_taps(tl_call *call, const resizing *job, int dim, resize_pass *pass) {
    double scale = scale_of(job, dim, job->precision);
    int64_t width = job->mode == LINEAR ? 2 : 4, entries, bytes;
    if (job->mode >= LINEAR_AA)
        width = bounded_index(2 * ceil(filter_support(job, scale)) + 1, 1, pass->from);
    if (!tl_checked_mul(width, pass->to, &entries) ||
        !tl_checked_mul(entries, sizeof(tl_taps), &bytes))
        return tl_fail_memory(call->err);
    pass->most_taps = width;
    pass->taps = tl_plan_alloc(call, (size_t)pass->to * sizeof(tl_taps));
    int64_t *offsets = tl_plan_alloc(call, (size_t)entries * sizeof *offsets);
    double *weights = tl_plan_alloc(call, (size_t)entries * sizeof *weights);
    if (!pass->taps || !offsets || !weights) return TL_ERR_MEMORY;
    for (int64_t i = 0; i < pass->to; i++) {
        pass->taps[i] = (tl_taps){0, offsets + i * width, weights + i * width};
        if (job->mode >= LINEAR_AA) antialiasing_taps(job, pass, scale, i, width);
        else interpolating_taps(job, pass, scale, i);
    }
    if (job->from->dtype == TL_UINT8) quantise_weights(pass);
    return TL_OK;
}

/* `shape` has the sizes that the passes so far leave. */
static tl_status plan_pass(tl_call *call, const resizing *job, int dim, tl_layout *shape) {
    resize_plan *plan = call->plan;
    bool cubic_float = job->mode == CUBIC && job->from->dtype != TL_UINT8;
    if (job->from->sizes[dim] == job->to->sizes[dim] &&
        (!cubic_float || scale_of(job, dim, job->precision) == 1))
        return TL_OK;
    resize_pass *pass = &plan->passes[plan->pass_count++];
    pass->from = shape->sizes[dim];
    pass->to = job->to->sizes[dim];
    pass->inner = tl_size_product(shape, dim + 1, shape->rank);
    if (tl_suggest_memory_format(job->from) != TL_CONTIGUOUS_FORMAT) pass->inner *= shape->sizes[1];
    pass->outer = tl_numel(shape) / pass->inner / pass->from;
    bool turns = shape->dtype == TL_UINT8 && pass->inner < TALLEST_BAND / 2;
    pass->band = turns ? TL_MIN(pass->outer, TALLEST_BAND) : 1;
    shape->sizes[dim] = pass->to;
    TL_TRY(tl_check_sizes(shape, call->err));
    return plan_taps(call, job, dim, pass);
}

static tl_status plan_weighted(tl_call *call) {
    resizing job;
    TL_TRY(read_resizing(call, &job));
    TL_NEW_PLAN(call, resize_plan, plan);
    plan->pass_count = 0;
    TL_TRY(tl_layout_like(job.from, tl_suggest_memory_format(job.from), &plan->source, call->err));
    plan->source.dtype = tl_dtype_computed(job.from->dtype);
    if (tl_numel(job.to) == 0) return TL_OK;
    /* The last dim is the slowest to resize, so its turn comes when the others are smallest. Bytes
     * are rounded after each pass, and must keep PyTorch's order. */
    tl_layout shape = plan->source;
    uint32_t done = 0;
    for (int d = FIRST_SPATIAL; d < shape.rank && shape.dtype != TL_UINT8; d++) {
        if (job.to->sizes[d] >= job.from->sizes[d]) continue;
        TL_TRY(plan_pass(call, &job, d, &shape));
        done |= 1U << d;
    }
    for (int d = shape.rank - 1; d >= FIRST_SPATIAL; d--)
        if (!(done >> d & 1)) TL_TRY(plan_pass(call, &job, d, &shape));
    return TL_OK;
}

typedef struct pass_job {
    const resize_pass *pass;
    tl_dtype dtype;
    char *to;
    const char *from;
    uint8_t *bands; /* room for each thread to turn one, before and after */
} pass_job;

static void resample_rows(void *context, int64_t begin, int64_t end) {
    const pass_job *job = context;
    const resize_pass *pass = job->pass;
    int64_t pixel = pass->inner * tl_dtype_size(job->dtype);
    tl_resample_job rows = {.to = job->to + begin * pass->to * pixel,
                            .from = job->from + begin * pass->from * pixel,
                            .rows = end - begin,
                            .to_pixels = pass->to,
                            .from_pixels = pass->from,
                            .channels = pass->inner,
                            .taps = pass->taps};
    tl_sampling()->resample[job->dtype](&rows);
}

static void blend_lines(void *context, int64_t begin, int64_t end) {
    const pass_job *job = context;
    const resize_pass *pass = job->pass;
    tl_blend_fn *blend = tl_sampling()->blend[job->dtype];
    int64_t line = pass->inner * tl_dtype_size(job->dtype), index = begin % pass->to;
    const char *from = job->from + begin / pass->to * pass->from * line;
    for (int64_t i = begin; i < end; i++) {
        if (blend) blend(job->to + i * line, from, &pass->taps[index], pass->inner, false);
        else
            tl_sampling()->blend_bytes((uint8_t *)job->to + i * line, (const uint8_t *)from,
                                       &pass->taps[index], pass->inner, pass->fraction_bits);
        if (++index < pass->to) continue;
        index = 0;
        from += pass->from * line;
    }
}

/* Two passes that shrink wide pixels are faster as one, whose taps are the products of theirs. */
static bool joins_next(const resize_plan *plan, const resize_pass *pass) {
    const resize_pass *next = pass + 1;
    if (next == plan->passes + plan->pass_count || plan->source.dtype == TL_UINT8 ||
        next->inner <= TL_NARROW_PIXEL || pass->inner != next->from * next->inner ||
        pass->most_taps > TL_MOST_JOINED_TAPS / next->most_taps)
        return false;
    return (double)(pass->most_taps - 1) * (double)next->most_taps * (double)next->to <=
           (double)pass->most_taps * (double)next->from;
}

static void blend_pixels(void *context, int64_t begin, int64_t end) {
    const pass_job *job = context;
    const resize_pass *down = job->pass, *across = down + 1;
    int64_t pixel = across->inner * tl_dtype_size(job->dtype);
    for (int64_t line = begin; line < end; line++) {
        tl_resample_job row = {.to = job->to + line * across->to * pixel,
                               .from =
                                   job->from + line / down->to * down->from * across->from * pixel,
                               .to_pixels = across->to,
                               .channels = across->inner,
                               .taps = across->taps};
        tl_sampling()->blend_pixels[job->dtype](&row, &down->taps[line % down->to]);
    }
}

/* The last band overlaps the one before if it must, but writes only its own rows. */
static void resample_band(void *context, int64_t index, int thread) {
    const pass_job *job = context;
    const resize_pass *pass = job->pass;
    int64_t band = pass->band, from_length = pass->from * pass->inner,
            to_length = pass->to * pass->inner;
    int64_t own = index * band, first = TL_MIN(own, pass->outer - band), pixel = pass->inner * band;
    uint8_t *before = job->bands + thread * (from_length + to_length) * band,
            *after = before + from_length * band;
    tl_mover(1)((char *)before, (tl_plane){1, band}, job->from + first * from_length,
                (tl_plane){from_length, 1}, band, from_length);
    for (int64_t i = 0; i < pass->to; i++)
        tl_sampling()->blend_bytes(after + i * pixel, before, &pass->taps[i], pixel,
                                   pass->fraction_bits);
    tl_mover(1)(job->to + own * to_length, (tl_plane){1, to_length}, (char *)after + (own - first),
                (tl_plane){band, 1}, to_length, first + band - own);
}

static tl_status run_pass(tl_call *call, pass_job *job) {
    const resize_pass *pass = job->pass;
    if (pass->band > 1) {
        int64_t bands = tl_ceil_div(pass->outer, pass->band),
                room = (pass->from + pass->to) * pass->inner * pass->band;
        int threads =
            (int)TL_MIN(tl_thread_count(), TL_MIN(bands, 1 + bands * room / (4 * THREAD_WORK)));
        if (!(job->bands = tl_scratch(call, room, (size_t)threads))) return TL_ERR_MEMORY;
        tl_stoppable_tasks(bands, threads, resample_band, job);
    } else if (pass->inner <= TL_NARROW_PIXEL && job->dtype != TL_UINT8) {
        tl_stoppable_for(pass->outer, tl_ceil_div(THREAD_WORK / 4, pass->to), resample_rows, job);
    } else {
        tl_stoppable_for(pass->outer * pass->to, tl_ceil_div(THREAD_WORK, pass->inner), blend_lines,
                         job);
    }
    return TL_OK;
}

static tl_status run_weighted(tl_call *call) {
    const resize_plan *plan = call->plan;
    const tl_tensor *self = tl_arg_tensor(call, 0);
    tl_tensor *result = tl_result_tensor(call, 0);
    if (tl_numel(&result->layout) == 0) return TL_OK;
    pass_job job = {.dtype = plan->source.dtype, .to = self->data};
    size_t size = (size_t)tl_dtype_size(job.dtype);
    if (!tl_same_layout(&self->layout, &plan->source)) {
        if (!(job.to = tl_scratch(call, tl_numel(&plan->source), size))) return TL_ERR_MEMORY;
        tl_copy_elements(&plan->source, job.to, &self->layout, self->data);
    }
    for (int i = 0; i < plan->pass_count; i++) {
        job.pass = &plan->passes[i];
        bool joins = joins_next(plan, job.pass);
        i += joins;
        const resize_pass *pass = &plan->passes[i];
        bool is_final = i + 1 == plan->pass_count && job.dtype == result->layout.dtype;
        job.from = job.to;
        job.to =
            is_final ? result->data : tl_scratch(call, pass->outer * pass->to * pass->inner, size);
        if (!job.to) return TL_ERR_MEMORY;
        if (joins)
            tl_stoppable_for(pass->outer, tl_ceil_div(THREAD_WORK, pass->to * pass->inner),
                             blend_pixels, &job);
        else TL_TRY(run_pass(call, &job));
    }
    if (job.to != result->data) {
        tl_layout computed = result->layout;
        computed.dtype = job.dtype;
        tl_copy_elements(&result->layout, result->data, &computed, job.to);
    }
    return TL_OK;
}

#define RESIZES TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_SUITS_IMAGES)
#define PICKS(schema, mode, dims)                                                                  \
    {                                                                                              \
        TL_PLANNED(schema, TL_PURE, plan_nearest, tl_run_remap), .variant = (mode) + (dims)*MODES, \
                                                                 RESIZES                           \
    }
#define WEIGHS(schema, mode, dims)                                                                 \
    {                                                                                              \
        TL_PLANNED(schema, TL_PURE, plan_weighted, run_weighted),                                  \
            .variant = (mode) + (dims)*MODES, RESIZES                                              \
    }

static const tl_op rows[] = {
    PICKS(
        "aten::upsample_nearest1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor",
        NEAREST, 1),
    PICKS(
        "aten::_upsample_nearest_exact1d(Tensor self, SymInt[1] output_size, float? scales=None) -> Tensor",
        NEAREST_EXACT, 1),
    PICKS(
        "aten::upsample_nearest2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor",
        NEAREST, 2),
    PICKS(
        "aten::_upsample_nearest_exact2d(Tensor self, SymInt[2] output_size, float? scales_h=None, float? scales_w=None) -> Tensor",
        NEAREST_EXACT, 2),
    PICKS(
        "aten::upsample_nearest3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor",
        NEAREST, 3),
    PICKS(
        "aten::_upsample_nearest_exact3d(Tensor self, SymInt[3] output_size, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor",
        NEAREST_EXACT, 3),
    WEIGHS(
        "aten::upsample_linear1d(Tensor self, SymInt[1] output_size, bool align_corners, float? scales=None) -> Tensor",
        LINEAR, 1),
    WEIGHS(
        "aten::upsample_bilinear2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
        LINEAR, 2),
    WEIGHS(
        "aten::upsample_trilinear3d(Tensor self, SymInt[3] output_size, bool align_corners, float? scales_d=None, float? scales_h=None, float? scales_w=None) -> Tensor",
        LINEAR, 3),
    WEIGHS(
        "aten::upsample_bicubic2d(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
        CUBIC, 2),
    WEIGHS(
        "aten::_upsample_bilinear2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
        LINEAR_AA, 2),
    WEIGHS(
        "aten::_upsample_bicubic2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
        CUBIC_AA, 2),
    WEIGHS(
        "aten::_upsample_lanczos2d_aa(Tensor self, SymInt[2] output_size, bool align_corners, float? scales_h=None, float? scales_w=None) -> Tensor",
        LANCZOS_AA, 2),
    PICKS(
        "aten::upsample_nearest1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST, 1),
    PICKS(
        "aten::_upsample_nearest_exact1d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST_EXACT, 1),
    PICKS(
        "aten::upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST, 2),
    PICKS(
        "aten::_upsample_nearest_exact2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST_EXACT, 2),
    PICKS(
        "aten::upsample_nearest3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST, 3),
    PICKS(
        "aten::_upsample_nearest_exact3d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) -> Tensor",
        NEAREST_EXACT, 3),
    WEIGHS(
        "aten::upsample_linear1d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        LINEAR, 1),
    WEIGHS(
        "aten::upsample_bilinear2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        LINEAR, 2),
    WEIGHS(
        "aten::upsample_trilinear3d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        LINEAR, 3),
    WEIGHS(
        "aten::upsample_bicubic2d.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        CUBIC, 2),
    WEIGHS(
        "aten::_upsample_bilinear2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        LINEAR_AA, 2),
    WEIGHS(
        "aten::_upsample_bicubic2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        CUBIC_AA, 2),
    WEIGHS(
        "aten::_upsample_lanczos2d_aa.vec(Tensor input, SymInt[]? output_size, bool align_corners, float[]? scale_factors) -> Tensor",
        LANCZOS_AA, 2),
};
TL_OPERATORS(resize, rows);
