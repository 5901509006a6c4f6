#include "kernels/simd/statistics.h"

enum {
    ACCUMULATORS = 4, /* independent accumulators, to hide the latency of an addition */
    STRIDE = ACCUMULATORS * TL_LANES,
    BLOCK = 32 * STRIDE, /* elements summed in float32 before the total moves to float64 */
};

/* `first` in the first lanes, and `rest` in the others. */
TL_INLINE tl_vf join(tl_vf first, tl_vf rest, int lanes) {
    return lanes == TL_LANES ? first : tl_vf_select(tl_vi_lane_numbers() < lanes, first, rest);
}

/* Elements from `at` on, less those of `origin` unless that is NULL. */
TL_INLINE tl_vf load_offsets(const float *in, const float *origin, int64_t at, int lanes) {
    tl_vf x = tl_load_lanes(in + at, lanes);
    return origin ? x - tl_load_lanes(origin + at, lanes) : x;
}

TL_INLINE float sum_block(tl_term term, const float *in, const float *origin, int64_t length,
                          tl_vf center) {
    tl_vf sums[ACCUMULATORS] = {{0}};
    int64_t done = 0;
    for (; length - done >= STRIDE; done += STRIDE) {
        TL_UNROLL
        for (int64_t k = 0; k < ACCUMULATORS; k++)
            sums[k] = tl_add_term(term, sums[k],
                                  load_offsets(in, origin, done + k * TL_LANES, TL_LANES), center);
    }
    tl_vf sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    TL_FOR_VECTORS(
        length - done,
        sum = join(tl_add_term(term, sum, load_offsets(in, origin, done + at, lanes), center), sum,
                   lanes));
    return tl_vf_sum(sum);
}

TL_INLINE double sum_offsets(tl_term term, const float *in, const float *origin, int64_t length,
                             float center) {
    double total = 0;
    for (int64_t at = 0; at < length; at += BLOCK)
        total += sum_block(term, in + at, origin ? origin + at : NULL, TL_MIN(length - at, BLOCK),
                           tl_vf_splat(center));
    return total;
}

TL_INLINE double sum_terms(tl_term term, const float *in, int64_t length, float center) {
    return sum_offsets(term, in, NULL, length, center);
}

TL_INLINE double sum(const float *in, int64_t length) {
    /* Pairs and triples are common, and cheaper without a vector. */
    if (length == 2 || length == 3) return 0 + in[0] + in[1] + (length == 3 ? in[2] : 0);
    return sum_terms(TL_TERM_VALUE, in, length, 0);
}

static void sums(tl_term term, const tl_row_block *block, double *totals) {
    const int64_t length = block->length, stride = block->stride, count = block->count;
    TL_WITH_TERM(
        term, for (int64_t row = 0; row < count; row++) {
            const float *in = (const float *)block->data + row * stride;
            totals[row] =
                known == TL_TERM_VALUE ? sum(in, length) : sum_terms(known, in, length, 0);
        })
}

__attribute__((nonnull)) static void distances(bool euclidean, const float *point,
                                               const tl_row_block *block, float *out) {
    for (int64_t row = 0; row < block->count; row++) {
        const float *in = (const float *)block->data + row * block->stride;
        out[row] = euclidean
                       ? sqrtf((float)sum_offsets(TL_TERM_SQUARE, in, point, block->length, 0))
                       : (float)sum_offsets(TL_TERM_MAGNITUDE, in, point, block->length, 0);
    }
}

static double sum_of_exps(const float *in, int64_t length, float shift) {
    return sum_terms(TL_TERM_EXP, in, length, shift);
}

static tl_moments moments_in_double(const float *in, int64_t length) {
    tl_moments moments = {0, 0};
    for (int64_t i = 0; i < length; i++) moments.mean += in[i];
    moments.mean /= (double)length;
    for (int64_t i = 0; i < length; i++)
        moments.squares += (in[i] - moments.mean) * (in[i] - moments.mean);
    return moments;
}

static tl_moments moments(const float *in, int64_t length) {
    tl_moments result = {.mean = sum(in, length) / (double)length};
    result.squares = sum_terms(TL_TERM_SQUARED_DEVIATION, in, length, (float)result.mean);
    return tl_moments_are_sound(result, length) ? result : moments_in_double(in, length);
}

/* The largest lane; none is NaN. */
TL_INLINE float largest_lane(tl_vf v) {
    TL_UNROLL
    for (int distance = TL_LANES / 2; distance > 0; distance /= 2) {
        tl_vf swapped;
        TL_UNROLL
        for (int lane = 0; lane < TL_LANES; lane++) swapped[lane] = v[lane ^ distance];
        v = tl_vf_max(v, swapped);
    }
    return v[0];
}

/* Of the row or its negation. Unless `sees_nan`, NaNs are passed over. */
TL_INLINE float largest(const float *in, int64_t length, bool negate, bool sees_nan) {
    const tl_vf lowest = tl_vf_splat(-INFINITY);
    tl_vf peaks[ACCUMULATORS] = {lowest, lowest, lowest, lowest};
    tl_vi nan = {0};
    for (; length >= STRIDE; in += STRIDE, length -= STRIDE) {
        TL_UNROLL
        for (int64_t k = 0; k < ACCUMULATORS; k++) {
            tl_vf x = tl_negate_if(negate, tl_vf_load(in + k * TL_LANES));
            peaks[k] = tl_vf_max(x, peaks[k]);
            nan |= tl_vf_is_nan(x);
        }
    }
    tl_vf peak = tl_vf_max(tl_vf_max(peaks[0], peaks[1]), tl_vf_max(peaks[2], peaks[3]));
    TL_FOR_VECTORS(length, {
        tl_vf x = join(tl_negate_if(negate, tl_load_lanes(in + at, lanes)), lowest, lanes);
        peak = tl_vf_max(x, peak);
        nan |= tl_vf_is_nan(x);
    });
    return sees_nan && tl_vi_any(nan) ? NAN : largest_lane(peak);
}

static float extreme(const float *in, int64_t length, bool smallest) {
    return smallest ? -largest(in, length, true, true) : largest(in, length, false, true);
}

static int64_t find_extreme(const float *in, int64_t length, bool smallest) {
    float wanted = extreme(in, length, smallest);
    int64_t at = 0;
    /* The bounds hold even if another thread changes the row meanwhile. */
    if (wanted != wanted) {
        while (at < length - 1 && in[at] == in[at]) at++;
        return at;
    }
    while (at + TL_LANES < length && !tl_vi_any(tl_vf_load(in + at) == wanted)) at += TL_LANES;
    while (at < length - 1 && in[at] != wanted) at++;
    return at;
}

static void softmax(float *out, const float *in, int64_t length) {
    float peak = largest(in, length, false, false);
    double total = 0;
    for (int64_t start = 0; start < length; start += BLOCK) {
        tl_vf partial = {0};
        TL_FOR_VECTORS(TL_MIN(length - start, BLOCK), {
            tl_vf power = tl_vf_exp(tl_load_lanes(in + start + at, lanes) - peak);
            tl_store_lanes(out + start + at, power, lanes);
            partial = join(partial + power, partial, lanes);
        });
        total += tl_vf_sum(partial);
    }
    float scale = 1 / (float)total;
    TL_FOR_VECTORS(length, tl_store_lanes(out + at, tl_load_lanes(out + at, lanes) * scale, lanes));
}

static void log_softmax(float *out, const float *in, int64_t length) {
    float peak = largest(in, length, false, false);
    float log_total = logf((float)sum_of_exps(in, length, peak));
    TL_FOR_VECTORS(
        length, tl_store_lanes(out + at, tl_load_lanes(in + at, lanes) - peak - log_total, lanes));
}

TL_INLINE void normalize(float *out, const float *in, int64_t length, const float *weight,
                         const float *bias, float mean, float scale, float *statistics) {
    TL_FOR_VECTORS(length, {
        tl_vf y = (tl_load_lanes(in + at, lanes) - mean) * scale;
        if (weight) y *= tl_load_lanes(weight + at, lanes);
        if (bias) y += tl_load_lanes(bias + at, lanes);
        tl_store_lanes(out + at, y, lanes);
    });
    if (!statistics) return;
    statistics[0] = mean;
    statistics[1] = scale;
}

static void layer_norm(float *out, const float *in, int64_t length, const float *weight,
                       const float *bias, float eps, float *statistics) {
    double share = 1 / (double)length;
    tl_moments row = {.mean = sum_terms(TL_TERM_VALUE, in, length, 0) * share};
    row.squares = sum_terms(TL_TERM_SQUARED_DEVIATION, in, length, (float)row.mean);
    /* A constant row must come out as zeros, which takes its exact mean. */
    if (TL_UNLIKELY(row.squares * share < row.mean * row.mean * 1e-9))
        row = moments_in_double(in, length);
    float scale = 1 / sqrtf((float)(row.squares * share) + eps);
    normalize(out, in, length, weight, bias, (float)row.mean, scale, statistics);
}

static void rms_norm(float *out, const float *in, int64_t length, const float *weight, float eps,
                     float *statistics) {
    float scale = 1 / sqrtf((float)sum_terms(TL_TERM_SQUARE, in, length, 0) / (float)length + eps);
    normalize(out, in, length, weight, NULL, 0, scale, statistics);
}

static void rescale(float *out, const float *in, int64_t length, float center, float scale,
                    float shift) {
    TL_FOR_VECTORS(
        length,
        tl_store_lanes(out + at, (tl_load_lanes(in + at, lanes) - center) * scale + shift, lanes));
}

static void rescale_each(float *out, const float *in, int64_t length, int64_t rows,
                         const float *center, const float *scale, const float *shift) {
    for (; rows > 0; rows--, in += length, out += length)
        TL_FOR_VECTORS(length, {
            tl_vf deviation = tl_load_lanes(in + at, lanes) - tl_load_lanes(center + at, lanes);
            tl_store_lanes(out + at,
                           deviation * tl_load_lanes(scale + at, lanes) +
                               tl_load_lanes(shift + at, lanes),
                           lanes);
        });
}

const tl_row_kernels TL_FOR_THIS_ISA(tl_rows) = {
    .sum = sum,
    .sums = sums,
    .distances = distances,
    .sum_of_exps = sum_of_exps,
    .moments = moments,
    .extreme = extreme,
    .find_extreme = find_extreme,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .layer_norm = layer_norm,
    .rms_norm = rms_norm,
    .rescale = rescale,
    .rescale_each = rescale_each,
};
