#include "kernels/columns.h"

#include "kernels/half.h"
#include "kernels/simd/statistics.h"

/* A block is read from left to right in bands of BAND rows, or in passes of TL_PASS_ROWS. The
 * arithmetic is the same either way. */
enum {
    RUN = 64, /* rows summed in float32 before the total moves to float64 */
    BAND = 32,
    SHORT = 12, /* rows that are summed in one pass, as compiled loops do it */
};

TL_INLINE const float *floats_at(const tl_column_block *block, int64_t row, int64_t rows) {
    return tl_rows_at(block, row, rows, sizeof(float));
}

/* Rows that follow one another stream best a few at a time, and rows whose stride is a large power
 * of two would drive each other out of the cache. Other rows gain from being read many at once, and
 * narrow ones from keeping their totals in registers. A wide block with `fetch` has no gaps. */
TL_INLINE bool takes_passes(const tl_column_block *block, size_t size) {
    enum { NARROW = 32, CLASHING_BYTES = 1024 };
    return block->width > NARROW &&
           (block->stride == block->width || (size_t)block->stride * size % CLASHING_BYTES == 0);
}

/* TL_FOR_VECTORS across each band of rows [begin, end): `rows` of them from `row` on, at `in`. */
#define FOR_BANDS(size, begin, end, ...)                                                           \
    do {                                                                                           \
        int64_t row = (begin);                                                                     \
        const bool in_passes = takes_passes(block, size);                                          \
        for (const int64_t rows = TL_PASS_ROWS; in_passes && row + rows <= (end); row += rows) {   \
            const void *in = tl_rows_at(block, row, rows, size);                                   \
            TL_FOR_VECTORS(width, __VA_ARGS__);                                                    \
        }                                                                                          \
        for (; row < (end); row += BAND) {                                                         \
            const int64_t rows = TL_MIN((end)-row, BAND);                                          \
            const void *in = tl_rows_at(block, row, rows, size);                                   \
            TL_FOR_VECTORS(width, __VA_ARGS__);                                                    \
        }                                                                                          \
    } while (0)

/* `dtype` is float32 or a half type. */
TL_INLINE tl_vf load(tl_dtype dtype, const void *in, int64_t at, int lanes) {
    if (dtype == TL_FLOAT32) return tl_load_lanes((const float *)in + at, lanes);
    const uint16_t *halves = (const uint16_t *)in + at;
    if (lanes == TL_LANES)
        return dtype == TL_FLOAT16 ? tl_vf_load_float16(halves) : tl_vf_load_bfloat16(halves);
    tl_vf x = {0};
    TL_UNROLL
    for (int lane = 0; lane < TL_LANES - 1; lane++) {
        if (lane == lanes) break;
        x[lane] = dtype == TL_FLOAT16 ? tl_float16_to_float(halves[lane])
                                      : tl_bfloat16_to_float(halves[lane]);
    }
    return x;
}

/* What is summed. */
typedef struct addends {
    tl_term term;
    tl_dtype dtype;
    const float *centers;
} addends;

TL_INLINE tl_vf sum_pass(addends of, const void *in, int64_t rows, int64_t stride, int64_t at,
                         int lanes) {
    const tl_vf center = of.centers ? tl_load_lanes(of.centers + at, lanes) : (tl_vf){0};
    tl_vf even = tl_vf_splat(-0.0F), odd = even; /* adding to -0 takes no instruction */
    int64_t row = 0;
    _Pragma("GCC unroll 2") for (; row + 2 <= rows; row += 2) {
        even = tl_add_term(of.term, even, load(of.dtype, in, row * stride + at, lanes), center);
        odd = tl_add_term(of.term, odd, load(of.dtype, in, (row + 1) * stride + at, lanes), center);
    }
    if (row == rows) return even + odd;
    tl_vf last = load(of.dtype, in, row * stride + at, lanes);
    tl_vf sum = tl_add_term(of.term, rows == 3 ? even + odd : even, last, center);
    return rows == 3 ? sum : sum + odd;
}

TL_INLINE void sum_terms(addends of, const tl_column_block *block, double *sums) {
    const int64_t width = block->width, stride = block->stride, length = block->length;
    const int64_t size = of.dtype == TL_FLOAT32 ? 4 : 2;
    _Alignas(tl_vf) float partial[2 * TL_MAX_COLUMNS];
    if (of.dtype == TL_FLOAT32 && length <= (block->fetch ? TL_PASS_ROWS : SHORT)) {
        const float *in = floats_at(block, 0, length);
        TL_FOR_VECTORS(width,
                       tl_vf_store(partial + at, 0 + sum_pass(of, in, length, stride, at, lanes)));
        for (int64_t c = 0; c < width; c++) sums[c] = partial[c];
        return;
    }
    for (int64_t run = 0; run < length; run += RUN) {
        for (int64_t at = 0; at < width; at += TL_LANES) tl_vf_store(partial + at, (tl_vf){0});
        FOR_BANDS(size, run, TL_MIN(length, run + RUN), {
            tl_vf sum = tl_vf_load(partial + at);
            int64_t r = 0;
            for (; r + TL_PASS_ROWS <= rows; r += TL_PASS_ROWS)
                sum += sum_pass(of, (const char *)in + r * stride * size, TL_PASS_ROWS, stride, at,
                                lanes);
            for (; r < rows; r++)
                sum += sum_pass(of, (const char *)in + r * stride * size, 1, stride, at, lanes);
            tl_vf_store(partial + at, sum);
        });
        if (run == 0)
            for (int64_t c = 0; c < width; c++) sums[c] = partial[c];
        else
            for (int64_t c = 0; c < width; c++) sums[c] += partial[c];
    }
}

static void sums(tl_term term, const tl_column_block *block, const float *centers, double *totals) {
    if (term == TL_TERM_EXP) sum_terms((addends){TL_TERM_EXP, TL_FLOAT32, centers}, block, totals);
    else TL_WITH_TERM(term, sum_terms((addends){known, TL_FLOAT32, NULL}, block, totals))
}

static void sums_of_dtype(tl_dtype dtype, const tl_column_block *block, double *totals) {
    if (dtype == TL_FLOAT16) {
        sum_terms((addends){TL_TERM_VALUE, TL_FLOAT16, NULL}, block, totals);
    } else if (dtype == TL_BFLOAT16) {
        sum_terms((addends){TL_TERM_VALUE, TL_BFLOAT16, NULL}, block, totals);
    } else {
        tl_column_block parts = *block;
        parts.stride *= 2;
        parts.width *= 2;
        sums(TL_TERM_VALUE, &parts, NULL, totals);
    }
}

/* Starts again on the listed columns. */
static void moments_in_double(const tl_column_block *block, const int16_t *columns, int64_t count,
                              tl_moments *results) {
    for (int64_t k = 0; k < count; k++) results[columns[k]] = (tl_moments){0, 0};
    for (int64_t row = 0; row < block->length; row++) {
        const float *in = floats_at(block, row, 1);
        for (int64_t k = 0; k < count; k++) results[columns[k]].mean += in[columns[k]];
    }
    for (int64_t k = 0; k < count; k++) results[columns[k]].mean /= (double)block->length;
    for (int64_t row = 0; row < block->length; row++) {
        const float *in = floats_at(block, row, 1);
        for (int64_t k = 0; k < count; k++) {
            double deviation = in[columns[k]] - results[columns[k]].mean;
            results[columns[k]].squares += deviation * deviation;
        }
    }
}

static void moments(const tl_column_block *block, tl_moments *results) {
    const int64_t width = block->width;
    double totals[TL_MAX_COLUMNS];
    float means[TL_MAX_COLUMNS];
    sums(TL_TERM_VALUE, block, NULL, totals);
    for (int64_t c = 0; c < width; c++) {
        results[c].mean = totals[c] / (double)block->length;
        means[c] = (float)results[c].mean;
    }
    sum_terms((addends){TL_TERM_SQUARED_DEVIATION, TL_FLOAT32, means}, block, totals);
    int16_t unsound[TL_MAX_COLUMNS];
    int64_t count = 0;
    for (int64_t c = 0; c < width; c++) {
        results[c].squares = totals[c];
        if (!tl_moments_are_sound(results[c], block->length)) unsound[count++] = (int16_t)c;
    }
    if (count) moments_in_double(block, unsound, count, results);
}

/* `positions` is only used if `locates`. If `is_hasty`, it says false when it has passed over a
 * NaN, and the results do not count. */
TL_INLINE bool search(const tl_column_block *block, bool smallest, bool locates, bool is_hasty,
                      float *values, int64_t *positions) {
    tl_vi nans = {0};
    const int64_t width = block->width, stride = block->stride;
    const tl_vf worst = tl_vf_splat(smallest ? INFINITY : -INFINITY);
    tl_vf leaders[TL_MAX_COLUMNS / TL_LANES];
    tl_vi places[TL_MAX_COLUMNS / TL_LANES];
    FOR_BANDS(sizeof(float), 0, block->length, {
        tl_vf best = row ? leaders[(size_t)at / TL_LANES] : worst;
        tl_vi place = row && locates ? places[(size_t)at / TL_LANES] : (tl_vi){0};
        tl_vi here = (tl_vi){0} + (int32_t)row;
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < rows; r++, here += 1) {
            tl_vf x = load(TL_FLOAT32, in, r * stride + at, lanes);
            tl_vi stays = smallest ? x >= best : x <= best;
            if (is_hasty) nans |= tl_vf_is_nan(x);
            else stays |= tl_vf_is_nan(best);
            place = (tl_vi)tl_vf_select(stays, (tl_vf)place, (tl_vf)here);
            if (is_hasty) best = smallest ? tl_vf_min(x, best) : tl_vf_max(x, best);
            else best = tl_vf_better(smallest, x, best);
        }
        leaders[(size_t)at / TL_LANES] = best;
        if (locates) places[(size_t)at / TL_LANES] = place;
    });
    TL_FOR_VECTORS(width, {
        tl_vf best = leaders[at / TL_LANES];
        tl_store_lanes(values + at, tl_vf_select(tl_vf_is_nan(best), tl_vf_splat(NAN), best),
                       lanes);
        for (int lane = 0; locates && lane < lanes; lane++)
            positions[at + lane] = places[at / TL_LANES][lane];
    });
    return !tl_vi_any(nans);
}

TL_INLINE void locate(const tl_column_block *block, bool smallest, float *values,
                      int64_t *positions) {
    if (TL_UNLIKELY(!search(block, smallest, true, true, values, positions)))
        search(block, smallest, true, false, values, positions);
}

static void extreme(const tl_column_block *block, bool smallest, float *values,
                    int64_t *positions) {
    if (positions && smallest) locate(block, true, values, positions);
    else if (positions) locate(block, false, values, positions);
    else if (smallest) search(block, true, false, false, values, NULL);
    else search(block, false, false, false, values, NULL);
}

static void softmax(const tl_column_block *block, bool logarithm, float *out) {
    float peaks[TL_MAX_COLUMNS], factors[TL_MAX_COLUMNS];
    double totals[TL_MAX_COLUMNS];
    const int64_t width = block->width, stride = block->stride;
    extreme(block, false, peaks, NULL);
    for (int64_t row = 0; row < block->length; row++)
        TL_FOR_VECTORS(width, {
            tl_vf x = tl_load_lanes((const float *)block->data + row * stride + at, lanes) -
                      tl_load_lanes(peaks + at, lanes);
            tl_store_lanes(out + row * stride + at, logarithm ? x : tl_vf_exp(x), lanes);
        });
    if (logarithm) sums(TL_TERM_EXP, block, peaks, totals);
    else
        sums(TL_TERM_VALUE, &(tl_column_block){out, block->length, stride, .width = width}, NULL,
             totals);
    for (int64_t c = 0; c < width; c++)
        factors[c] = logarithm ? logf((float)totals[c]) : 1 / (float)totals[c];
    for (int64_t row = 0; row < block->length; row++, out += stride)
        TL_FOR_VECTORS(width, {
            tl_vf x = tl_load_lanes(out + at, lanes), factor = tl_load_lanes(factors + at, lanes);
            tl_store_lanes(out + at, logarithm ? x - factor : x * factor, lanes);
        });
}

const tl_column_kernels TL_FOR_THIS_ISA(tl_columns) = {
    .sums = sums,
    .sums_of_dtype = sums_of_dtype,
    .moments = moments,
    .extreme = extreme,
    .softmax = softmax,
};
