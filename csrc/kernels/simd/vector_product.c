#include "kernels/vector_product.h"

#include "kernels/simd/statistics.h"

/* Independent sums, to hide the latency of an addition. */
enum { SETS = 4, HALF_COLUMNS = 8 };

/* For `vectors` vectors of columns, of which the last has `lanes`. */
TL_INLINE void combine_rows(float *c, const float *a, const float *b, int64_t k, int64_t stride,
                            int vectors, int lanes) {
    tl_vf sums[2][SETS] = {0};
#define ADD_ROW(set)                                                                               \
    TL_UNROLL                                                                                      \
    for (int64_t v = 0; v < vectors; v++)                                                          \
    sums[v][set] = tl_vf_fma(tl_vf_splat(*a),                                                      \
                             tl_load_lanes(b + v * TL_LANES, v == vectors - 1 ? lanes : TL_LANES), \
                             sums[v][set])
    for (; k >= SETS; k -= SETS) {
        TL_UNROLL
        for (int set = 0; set < SETS; set++, a++, b += stride) ADD_ROW(set);
    }
    for (; k > 0; k--, a++, b += stride) ADD_ROW(0);
    TL_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        tl_store_lanes(c + v * TL_LANES, (sums[v][0] + sums[v][1]) + (sums[v][2] + sums[v][3]),
                       v == vectors - 1 ? lanes : TL_LANES);
}

static void by_rows(float *c, const float *a, const float *b, int64_t k, int64_t n,
                    int64_t stride) {
    enum { WIDTH = 2 * TL_LANES };
    for (; n >= WIDTH; n -= WIDTH, b += WIDTH, c += WIDTH)
        combine_rows(c, a, b, k, stride, 2, TL_LANES);
    if (n >= TL_LANES && n % TL_LANES == 0) combine_rows(c, a, b, k, stride, 1, TL_LANES);
    else if (n > TL_LANES) combine_rows(c, a, b, k, stride, 2, (int)(n % TL_LANES));
    else if (n > 0) combine_rows(c, a, b, k, stride, 1, (int)(n % TL_LANES));
}

static float dot(const float *a, const float *b, int64_t k) {
    enum { STRIDE = SETS * TL_LANES };
    tl_vf sum = {0};
    if (k >= STRIDE) {
        tl_vf sums[SETS] = {0};
        for (; k >= STRIDE; k -= STRIDE) {
            TL_UNROLL
            for (int set = 0; set < SETS; set++, a += TL_LANES, b += TL_LANES)
                sums[set] = tl_vf_fma(tl_vf_load(a), tl_vf_load(b), sums[set]);
        }
        sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    TL_FOR_VECTORS(
        k, sum = tl_vf_fma(tl_load_lanes(a + at, lanes), tl_load_lanes(b + at, lanes), sum));
    return tl_vf_sum(sum);
}

/* Lane i gets the sum of the lanes of vector i. */
TL_INLINE tl_vf sum_each(tl_vf *vectors) {
    TL_UNROLL
    for (int distance = 1; distance < TL_LANES; distance *= 2) {
        tl_vi is_second = (tl_vi_lane_numbers() & distance) != 0;
        TL_UNROLL
        for (int i = 0; i < TL_LANES; i += 2 * distance) {
            tl_vf others = tl_vf_select(is_second, vectors[i], vectors[i + distance]), swapped;
            TL_UNROLL
            for (int lane = 0; lane < TL_LANES; lane++) swapped[lane] = others[lane ^ distance];
            vectors[i] = tl_vf_select(is_second, vectors[i + distance], vectors[i]) + swapped;
        }
    }
    return vectors[0];
}

static __attribute__((noinline)) void many_dots(float *c, const float *a, const float *b, int64_t k,
                                                int64_t n, int64_t stride) {
    /* The last columns overlap those before them. */
    for (int64_t done = 0; done < n; done += TL_LANES) {
        int64_t first = TL_MIN(done, n - TL_LANES);
        tl_vf sums[TL_LANES] = {0};
        TL_FOR_VECTORS(k, {
            tl_vf x = tl_load_lanes(a + at, lanes);
            const float *column = b + first * stride + at;
            TL_UNROLL
            for (int j = 0; j < TL_LANES; j++, column += stride)
                sums[j] = tl_vf_fma(x, tl_load_lanes(column, lanes), sums[j]);
        });
        tl_vf_store(c + first, sum_each(sums));
    }
}

static void by_columns(float *c, const float *a, const float *b, int64_t k, int64_t n,
                       int64_t stride) {
    if (n >= TL_LANES) many_dots(c, a, b, k, n, stride);
    else
        for (int64_t j = 0; j < n; j++) c[j] = dot(a, b + j * stride, k);
}

TL_INLINE tl_vf load_halves(const uint16_t *from, tl_dtype dtype) {
    return dtype == TL_FLOAT16 ? tl_vf_load_float16(from) : tl_vf_load_bfloat16(from);
}

/* `k` is at least TL_LANES. A last vector overlaps the one before, whose lanes it leaves out. */
TL_INLINE void half_dots(float *c, const float *a, const uint16_t *b, int64_t k, int64_t stride,
                         tl_dtype dtype, int columns) {
    enum { LONGEST_SUM = 512 * TL_LANES };
    const int64_t whole = k - k % TL_LANES, last = k - TL_LANES;
    const tl_vi is_new = tl_vi_lane_numbers() >= (int)(whole - last);
    tl_vf totals[HALF_COLUMNS];
    TL_UNROLL
    for (int j = 0; j < columns; j++)
        totals[j] =
            (tl_vf)((tl_vi)(tl_vf_load(a + last) * load_halves(b + j * stride + last, dtype)) &
                    is_new);
    for (int64_t at = 0; at < whole;) {
        tl_vf sums[HALF_COLUMNS] = {0};
        for (int64_t end = TL_MIN(at + LONGEST_SUM, whole); at < end; at += TL_LANES) {
            TL_UNROLL
            for (int j = 0; j < columns; j++)
                sums[j] =
                    tl_vf_fma(tl_vf_load(a + at), load_halves(b + j * stride + at, dtype), sums[j]);
        }
        TL_UNROLL
        for (int j = 0; j < columns; j++) totals[j] += sums[j];
    }
    TL_UNROLL
    for (int j = 0; j < columns; j++) c[j] = tl_vf_sum(totals[j]);
}

static void by_half_columns(float *c, const float *a, const uint16_t *b, int64_t k, int64_t n,
                            int64_t stride, tl_dtype dtype) {
    for (; n >= HALF_COLUMNS; n -= HALF_COLUMNS, c += HALF_COLUMNS, b += HALF_COLUMNS * stride) {
        if (dtype == TL_FLOAT16) half_dots(c, a, b, k, stride, TL_FLOAT16, HALF_COLUMNS);
        else half_dots(c, a, b, k, stride, TL_BFLOAT16, HALF_COLUMNS);
    }
    for (int64_t j = 0; j < n; j++) half_dots(c + j, a, b + j * stride, k, stride, dtype, 1);
}

const tl_vector_product_kernels TL_FOR_THIS_ISA(tl_vector_products) = {by_rows, by_columns,
                                                                       by_half_columns};
