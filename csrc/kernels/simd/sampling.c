#include "kernels/sampling.h"

#include <math.h>

#include "base/status.h"
#include "kernels/simd/vec.h"

/* `vectors` full vectors, or if that is 0 the first `lanes` of one. */
TL_INLINE void blend_vectors(float *to, const float *from, tl_taps taps, bool adds, int vectors,
                             int lanes) {
    tl_vf sums[4] = {{0}};
    TL_UNROLL
    for (int v = 0; v < vectors; v++)
        if (adds) sums[v] = tl_vf_load(to + v * TL_LANES);
    if (!vectors && adds) sums[0] = tl_vf_load_first(to, lanes);
    for (int64_t t = 0; t < taps.count; t++) {
        const float *source = from + taps.offsets[t];
        tl_vf weight = tl_vf_splat((float)taps.weights[t]);
        TL_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = tl_vf_fma(tl_vf_load(source + v * TL_LANES), weight, sums[v]);
        if (!vectors) sums[0] = tl_vf_fma(tl_vf_load_first(source, lanes), weight, sums[0]);
    }
    TL_UNROLL
    for (int v = 0; v < vectors; v++) tl_vf_store(to + v * TL_LANES, sums[v]);
    if (!vectors) tl_vf_store_first(to, sums[0], lanes);
}

static void blend_float32(void *to_data, const void *from_data, const tl_taps *given,
                          int64_t length, bool adds) {
    const tl_taps taps = *given;
    float *to = to_data;
    const float *from = from_data;
    int64_t i = 0;
    for (; i + 4 * TL_LANES <= length; i += 4 * TL_LANES)
        blend_vectors(to + i, from + i, taps, adds, 4, 0);
    for (; i + TL_LANES <= length; i += TL_LANES) blend_vectors(to + i, from + i, taps, adds, 1, 0);
    if (i < length) blend_vectors(to + i, from + i, taps, adds, 0, (int)(length - i));
}

static void blend_float64(void *to_data, const void *from, const tl_taps *taps, int64_t length,
                          bool adds) {
    double *restrict to = to_data;
    if (!adds) memset(to, 0, (size_t)length * sizeof *to);
    for (int64_t t = 0; t < taps->count; t++) {
        const double *source = (const double *)from + taps->offsets[t], weight = taps->weights[t];
        for (int64_t i = 0; i < length; i++) to[i] += weight * source[i];
    }
}

/* Two rows by two columns, the commonest, are summed in place of a call. */
#define BLEND_PIXELS(name, type, blend)                                                            \
    static void name(const tl_resample_job *job, const tl_taps *rows) {                            \
        const int64_t channels = job->channels;                                                    \
        const type *from = job->from;                                                              \
        for (int64_t x = 0; x < job->to_pixels; x++) {                                             \
            const tl_taps *columns = &job->taps[x];                                                \
            type *to = (type *)job->to + x * channels;                                             \
            if (rows->count == 2 && columns->count == 2) {                                         \
                const type *corners[4];                                                            \
                type weights[4];                                                                   \
                TL_UNROLL                                                                          \
                for (int t = 0; t < 4; t++) {                                                      \
                    corners[t] = from + rows->offsets[t / 2] + columns->offsets[t % 2];            \
                    weights[t] = (type)(rows->weights[t / 2] * columns->weights[t % 2]);           \
                }                                                                                  \
                TL_INDEPENDENT                                                                     \
                for (int64_t c = 0; c < channels; c++)                                             \
                    to[c] = (weights[0] * corners[0][c] + weights[1] * corners[1][c]) +            \
                            (weights[2] * corners[2][c] + weights[3] * corners[3][c]);             \
                continue;                                                                          \
            }                                                                                      \
            int64_t offsets[TL_MOST_JOINED_TAPS];                                                  \
            double weights[TL_MOST_JOINED_TAPS];                                                   \
            tl_taps taps = {0, offsets, weights};                                                  \
            for (int64_t i = 0; i < rows->count; i++) {                                            \
                for (int64_t j = 0; j < columns->count; j++) {                                     \
                    offsets[taps.count] = rows->offsets[i] + columns->offsets[j];                  \
                    weights[taps.count++] = rows->weights[i] * columns->weights[j];                \
                }                                                                                  \
            }                                                                                      \
            blend(to, from, &taps, channels, false);                                               \
        }                                                                                          \
    }
BLEND_PIXELS(blend_pixels_float32, float, blend_float32)
BLEND_PIXELS(blend_pixels_float64, double, blend_float64)

#ifdef __AVX2__
enum { BYTE_LANES = 32, MOST_BYTE_TAPS = 64 };

/* One instruction weighs and adds the bytes of two taps. Packing undoes the order of unpacking. */
static void blend_byte_vectors(uint8_t *to, const uint8_t *from, const tl_taps *taps,
                               int64_t length, int fraction_bits) {
    int64_t offsets[MOST_BYTE_TAPS], pairs = (taps->count + 1) / 2;
    int16_t weights[MOST_BYTE_TAPS];
    for (int64_t t = 0; t < 2 * pairs; t++) {
        offsets[t] = taps->offsets[TL_MIN(t, taps->count - 1)];
        weights[t] = (int16_t)(t < taps->count ? taps->weights[t] : 0);
    }
    const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(1 << (fraction_bits - 1));
    for (int64_t start = 0; start < length; start += BYTE_LANES) {
        int64_t at = TL_MIN(start, length - BYTE_LANES);
        __m256i sums[] = {half, half, half, half};
        for (int64_t t = 0; t < 2 * pairs; t += 2) {
            int32_t both;
            memcpy(&both, weights + t, sizeof both);
            __m256i first = _mm256_loadu_si256((const void *)(from + offsets[t] + at));
            __m256i second = _mm256_loadu_si256((const void *)(from + offsets[t + 1] + at));
            __m256i mixed[] = {_mm256_unpacklo_epi8(first, second),
                               _mm256_unpackhi_epi8(first, second)};
            TL_UNROLL
            for (int k = 0; k < 4; k++) {
                __m256i wide = k % 2 ? _mm256_unpackhi_epi8(mixed[k / 2], zero)
                                     : _mm256_unpacklo_epi8(mixed[k / 2], zero);
                sums[k] =
                    _mm256_add_epi32(sums[k], _mm256_madd_epi16(wide, _mm256_set1_epi32(both)));
            }
        }
        TL_UNROLL
        for (int k = 0; k < 4; k++) sums[k] = _mm256_srai_epi32(sums[k], fraction_bits);
        _mm256_storeu_si256((void *)(to + at),
                            _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                                _mm256_packs_epi32(sums[2], sums[3])));
    }
}
#endif

static void blend_bytes(uint8_t *to, const uint8_t *from, const tl_taps *taps, int64_t length,
                        int fraction_bits) {
#ifdef __AVX2__
    if (length >= BYTE_LANES && taps->count <= MOST_BYTE_TAPS) {
        blend_byte_vectors(to, from, taps, length, fraction_bits);
        return;
    }
#endif
    enum { BLOCK = 256 };
    for (int64_t start = 0; start < length; start += BLOCK) {
        uint32_t sums[BLOCK]; /* unsigned, so that they may wrap on the way */
        int64_t count = TL_MIN(BLOCK, length - start);
        for (int64_t i = 0; i < count; i++) sums[i] = 1U << (fraction_bits - 1);
        for (int64_t t = 0; t < taps->count; t++) {
            const uint8_t *source = from + start + taps->offsets[t];
            int16_t weight = (int16_t)taps->weights[t];
            for (int64_t i = 0; i < count; i++) sums[i] += (uint32_t)(weight * source[i]);
        }
        for (int64_t i = 0; i < count; i++)
            to[start + i] =
                (uint8_t)TL_MIN(TL_MAX((int32_t)sums[i] >> fraction_bits, 0), UINT8_MAX);
    }
}

/* Several rows at a time share the reading of the taps. A pixel of several channels is read as a
 * vector of four, which may reach into the next row; so the last row goes channel by channel. */
#define RESAMPLE(name, type)                                                                       \
    TL_INLINE void name##_rows(const tl_resample_job *job, int64_t first, int rows,                \
                               bool by_pixel) {                                                    \
        typedef type quad __attribute__((vector_size(TL_NARROW_PIXEL * sizeof(type))));            \
        const int64_t channels = job->channels, pixels = job->to_pixels;                           \
        const int64_t from_length = job->from_pixels * channels, to_length = pixels * channels;    \
        const type *from = (const type *)job->from + first * from_length;                          \
        type *to = (type *)job->to + first * to_length;                                            \
        for (int64_t c = 0; c < (by_pixel ? 1 : channels); c++) {                                  \
            for (int64_t i = 0; i < pixels; i++) {                                                 \
                const tl_taps taps = job->taps[i];                                                 \
                type sums[RESAMPLED_ROWS] = {0};                                                   \
                quad quads[RESAMPLED_ROWS] = {{0}};                                                \
                for (int64_t t = 0; t < taps.count; t++) {                                         \
                    const type *at = from + taps.offsets[t] + c;                                   \
                    type weight = (type)taps.weights[t];                                           \
                    TL_UNROLL                                                                      \
                    for (int r = 0; r < rows; r++, at += from_length) {                            \
                        if (by_pixel) quads[r] += weight * (quad){at[0], at[1], at[2], at[3]};     \
                        else sums[r] += weight * *at;                                              \
                    }                                                                              \
                }                                                                                  \
                TL_UNROLL                                                                          \
                for (int r = 0; r < rows; r++) {                                                   \
                    type *pixel = to + r * to_length + i * channels;                               \
                    if (!by_pixel) pixel[c] = sums[r];                                             \
                    TL_UNROLL                                                                      \
                    for (int k = 0; by_pixel && k < TL_NARROW_PIXEL; k++)                          \
                        if (k < channels) pixel[k] = quads[r][k];                                  \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void name(const tl_resample_job *job) {                                                 \
        int64_t row = 0;                                                                           \
        for (; job->channels > 1 && row + RESAMPLED_ROWS < job->rows; row += RESAMPLED_ROWS)       \
            name##_rows(job, row, RESAMPLED_ROWS, true);                                           \
        for (; row + RESAMPLED_ROWS <= job->rows; row += RESAMPLED_ROWS)                           \
            name##_rows(job, row, RESAMPLED_ROWS, false);                                          \
        for (; row < job->rows; row++) name##_rows(job, row, 1, false);                            \
    }
enum { RESAMPLED_ROWS = 6 };
RESAMPLE(resample_float32, float)
RESAMPLE(resample_float64, double)

/* The comparisons are ordered as torchvision's, which decides what a NaN does. */
#define OVERLAPS_EARLIER(name, type)                                                               \
    static bool name(const void *boxes, int64_t stride, int64_t count, double threshold) {         \
        enum { BLOCK = 128 };                                                                      \
        const type *left = boxes, *top = left + stride, *right = top + stride;                     \
        const type *bottom = right + stride, *area = bottom + stride;                              \
        const type x1 = left[count], y1 = top[count], x2 = right[count], y2 = bottom[count];       \
        type limit = (type)threshold;                                                              \
        if (limit > threshold) limit = nextafterf((float)limit, -INFINITY);                        \
        for (int64_t start = 0; start < count; start += BLOCK) {                                   \
            int found = 0;                                                                         \
            for (int64_t i = start, end = TL_MIN(start + BLOCK, count); i < end; i++) {            \
                type width = TL_MIN(x2, right[i]) - TL_MAX(x1, left[i]);                           \
                type height = TL_MIN(y2, bottom[i]) - TL_MAX(y1, top[i]);                          \
                type shared = TL_MAX(width, 0) * TL_MAX(height, 0);                                \
                found |= shared / (area[i] + area[count] - shared) > limit;                        \
            }                                                                                      \
            if (found) return true;                                                                \
        }                                                                                          \
        return false;                                                                              \
    }
OVERLAPS_EARLIER(overlaps_earlier_float32, float)
OVERLAPS_EARLIER(overlaps_earlier_float64, double)

const tl_sampling_kernels TL_FOR_THIS_ISA(tl_sampling) = {
    .blend = {[TL_FLOAT32] = blend_float32, [TL_FLOAT64] = blend_float64},
    .resample = {[TL_FLOAT32] = resample_float32, [TL_FLOAT64] = resample_float64},
    .blend_pixels = {[TL_FLOAT32] = blend_pixels_float32, [TL_FLOAT64] = blend_pixels_float64},
    .overlaps_earlier =
        {[TL_FLOAT32] = overlaps_earlier_float32, [TL_FLOAT64] = overlaps_earlier_float64},
    .blend_bytes = blend_bytes,
};
