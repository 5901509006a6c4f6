#include "kernels/columns.h"

#include "kernels/simd/statistics.h"

/* The block is read in bands of rows, each from left to right, so that memory streams. A band is
 * also what is summed in float32 before the total moves to float64. */
enum { BAND = 32 };

TL_INLINE const float *floats_of(const tl_column_block *block) { return block->data; }

TL_INLINE tl_vf sum_band(tl_term term, const float *in, int64_t rows, int64_t stride, int lanes,
                         tl_vf center) {
    tl_vf even = {0}, odd = {0};
    int64_t row = 0;
    for (; row + 2 <= rows; row += 2) {
        even = tl_add_term(term, even, tl_load_lanes(in + row * stride, lanes), center);
        odd = tl_add_term(term, odd, tl_load_lanes(in + (row + 1) * stride, lanes), center);
    }
    if (rows == 3)
        return tl_add_term(term, even + odd, tl_load_lanes(in + 2 * stride, lanes), center);
    if (row < rows) even = tl_add_term(term, even, tl_load_lanes(in + row * stride, lanes), center);
    return even + odd;
}

TL_INLINE void sum_terms(tl_term term, const tl_column_block *block, const float *centers,
                         double *sums) {
    const int64_t width = block->width, stride = block->stride;
    float partial[TL_MAX_COLUMNS];
    for (int64_t row = 0; row < block->length; row += BAND) {
        const float *band = floats_of(block) + row * stride;
        int64_t rows = TL_MIN(block->length - row, BAND);
        TL_FOR_VECTORS(width, {
            tl_vf center = centers ? tl_load_lanes(centers + at, lanes) : (tl_vf){0};
            tl_vf_store(partial + at, sum_band(term, band + at, rows, stride, lanes, center));
        });
        if (row == 0)
            for (int64_t c = 0; c < width; c++) sums[c] = partial[c];
        else
            for (int64_t c = 0; c < width; c++) sums[c] += partial[c];
    }
}

static void sum(const tl_column_block *block, double *sums) {
    sum_terms(TL_TERM_VALUE, block, NULL, sums);
}

static void sum_of_squares(const tl_column_block *block, double *sums) {
    sum_terms(TL_TERM_SQUARE, block, NULL, sums);
}

static void sum_of_exps(const tl_column_block *block, const float *shifts, double *sums) {
    sum_terms(TL_TERM_EXP, block, shifts, sums);
}

static void moments(const tl_column_block *block, tl_moments *results) {
    double sums[TL_MAX_COLUMNS];
    float means[TL_MAX_COLUMNS];
    sum(block, sums);
    for (int64_t c = 0; c < block->width; c++) {
        results[c].mean = sums[c] / (double)block->length;
        means[c] = (float)results[c].mean;
    }
    sum_terms(TL_TERM_SQUARED_DEVIATION, block, means, sums);
    for (int64_t c = 0; c < block->width; c++) {
        results[c].squares = sums[c];
        if (!tl_moments_are_sound(results[c], block->length))
            results[c] = tl_moments_in_double(floats_of(block) + c, block->length, block->stride);
    }
}

/* The search so far, in one vector of columns. */
typedef struct leader {
    tl_vf value;
    tl_vi row;
} leader;

/* Passes over NaNs, and returns the lanes that had one. */
TL_INLINE tl_vi search_band(leader *best, const float *in, int64_t begin, int64_t end,
                            int64_t stride, int lanes, bool smallest) {
    tl_vf value = begin ? best->value : tl_vf_splat(smallest ? INFINITY : -INFINITY);
    tl_vi where = begin ? best->row : (tl_vi){0};
    tl_vi here = (tl_vi){0} + (int32_t)begin, nan = {0};
    for (int64_t row = begin; row < end; row++, here += 1) {
        tl_vf x = tl_load_lanes(in + row * stride, lanes);
        where = (tl_vi)tl_vf_select(smallest ? x < value : x > value, (tl_vf)here, (tl_vf)where);
        value = smallest ? tl_vf_min(x, value) : tl_vf_max(x, value);
        nan |= tl_vf_is_nan(x);
    }
    *best = (leader){value, where};
    return nan;
}

static void report_first_nans(const tl_column_block *block, float *values, int64_t *positions) {
    for (int64_t row = block->length - 1; row >= 0; row--)
        for (int64_t c = 0; c < block->width; c++) {
            if (!isnan(floats_of(block)[row * block->stride + c])) continue;
            values[c] = NAN;
            if (positions) positions[c] = row;
        }
}

TL_INLINE void search(const tl_column_block *block, bool smallest, float *values,
                      int64_t *positions) {
    leader leaders[TL_MAX_COLUMNS / TL_LANES];
    tl_vi nan = {0};
    for (int64_t row = 0; row < block->length; row += BAND) {
        int64_t end = TL_MIN(block->length, row + BAND);
        TL_FOR_VECTORS(block->width, {
            leader *best = &leaders[at / TL_LANES];
            nan |=
                search_band(best, floats_of(block) + at, row, end, block->stride, lanes, smallest);
            if (end == block->length) {
                tl_store_lanes(values + at, best->value, lanes);
                if (positions)
                    for (int lane = 0; lane < lanes; lane++) positions[at + lane] = best->row[lane];
            }
        });
    }
    if (TL_UNLIKELY(tl_vi_any(nan))) report_first_nans(block, values, positions);
}

static void extreme(const tl_column_block *block, bool smallest, float *values,
                    int64_t *positions) {
    if (smallest) search(block, true, values, positions);
    else search(block, false, values, positions);
}

static void softmax(const tl_column_block *block, bool logarithm, float *out) {
    float peaks[TL_MAX_COLUMNS], factors[TL_MAX_COLUMNS];
    double totals[TL_MAX_COLUMNS];
    const int64_t width = block->width, stride = block->stride;
    extreme(block, false, peaks, NULL);
    for (int64_t row = 0; row < block->length; row++)
        TL_FOR_VECTORS(width, {
            tl_vf x = tl_load_lanes(floats_of(block) + row * stride + at, lanes) -
                      tl_load_lanes(peaks + at, lanes);
            tl_store_lanes(out + row * stride + at, logarithm ? x : tl_vf_exp(x), lanes);
        });
    if (logarithm) sum_of_exps(block, peaks, totals);
    else sum(&(tl_column_block){out, block->length, stride, width}, totals);
    for (int64_t c = 0; c < width; c++)
        factors[c] = logarithm ? logf((float)totals[c]) : 1 / (float)totals[c];
    for (int64_t row = 0; row < block->length; row++, out += stride)
        TL_FOR_VECTORS(width, {
            tl_vf x = tl_load_lanes(out + at, lanes), factor = tl_load_lanes(factors + at, lanes);
            tl_store_lanes(out + at, logarithm ? x - factor : x * factor, lanes);
        });
}

const tl_column_kernels TL_FOR_THIS_ISA(tl_columns) = {
    .sum = sum,
    .sum_of_squares = sum_of_squares,
    .sum_of_exps = sum_of_exps,
    .moments = moments,
    .extreme = extreme,
    .softmax = softmax,
};
