/* Mostly plain C, which the compiler vectorises. It may reorder integers, but not floats, which are
 * therefore dealt out to several chains. */
#include "kernels/folds.h"

#include "kernels/half.h"
#include "kernels/simd/vmath64.h"

enum { BAND = 4, CHAINS = BAND * TL_DOUBLE_LANES };

/* Updates one of BAND vectors, `chain`, with each vector `x` of the row in turn, and leaves their
 * lanes in `chains`. Element i goes to chains[i % CHAINS]; `neutral` fills the last vectors. */
#define FOR_CHAINS(type, vector, neutral, ...)                                                     \
    do {                                                                                           \
        typedef type narrow __attribute__((vector_size(TL_DOUBLE_LANES * sizeof(type))));          \
        vector running[BAND];                                                                      \
        type last[CHAINS];                                                                         \
        int64_t rest = length % CHAINS;                                                            \
        for (int k = 0; k < CHAINS; k++)                                                           \
            last[k] = k < rest ? ((const type *)in)[length - rest + k] : (neutral);                \
        TL_UNROLL                                                                                  \
        for (int k = 0; k < BAND; k++) running[k] = (neutral) - (vector){0};                       \
        for (int64_t i = 0; i < length; i += CHAINS) {                                             \
            const type *from = i < length - rest ? (const type *)in + i : last;                    \
            TL_UNROLL                                                                              \
            for (int64_t k = 0; k < BAND; k++) {                                                   \
                narrow given;                                                                      \
                memcpy(&given, from + k * TL_DOUBLE_LANES, sizeof given);                          \
                vector x, chain = running[k];                                                      \
                TL_UNROLL                                                                          \
                for (int lane = 0; lane < TL_DOUBLE_LANES; lane++) x[lane] = given[lane];          \
                running[k] = (__VA_ARGS__);                                                        \
            }                                                                                      \
        }                                                                                          \
        TL_UNROLL                                                                                  \
        for (int64_t k = 0; k < BAND; k++) {                                                       \
            vector chain = running[k];                                                             \
            memcpy(chains + k * TL_DOUBLE_LANES, &chain, sizeof chain);                            \
        }                                                                                          \
    } while (0)

/* Leaves the total of each of `parts` interleaved sets in its first chain. */
TL_INLINE void add_chains(double *chains, int parts) {
    TL_UNROLL
    for (int half = CHAINS / 2; half >= parts; half /= 2)
        for (int k = 0; k < half; k++) chains[k] += chains[k + half];
}

TL_INLINE tl_vl nan_lanes(tl_vd x) {
    tl_vd same = x;
    return (tl_vl)(x != same);
}

#define AS_IS(x) (x)

/* Short integers are added in 32 bits, for as long as those are sure to hold them. */
#define INTEGER_SUM(name, type, partial_type, load)                                                \
    static void sum_##name(const void *in, int64_t length, void *total) {                          \
        enum { RUN = 1 << 15 };                                                                    \
        uint64_t sum = 0;                                                                          \
        for (int64_t start = 0; start < length; start += RUN) {                                    \
            partial_type partial = 0;                                                              \
            for (int64_t i = start, end = TL_MIN(length, start + RUN); i < end; i++)               \
                partial += (partial_type)load(((const type *)in)[i]);                              \
            sum += (uint64_t)partial;                                                              \
        }                                                                                          \
        *(uint64_t *)total = sum;                                                                  \
    }

/* `parts` is 2 for complex numbers. */
#define INEXACT_SUM(name, type, parts)                                                             \
    static void sum_##name(const void *in, int64_t length, void *total) {                          \
        double chains[CHAINS];                                                                     \
        length *= (parts);                                                                         \
        if (length < CHAINS) {                                                                     \
            chains[0] = chains[1] = 0;                                                             \
            for (int k = 0; k < length; k++) chains[k % (parts)] += ((const type *)in)[k];         \
        } else {                                                                                   \
            FOR_CHAINS(type, tl_vd, 0, chain + x);                                                 \
            add_chains(chains, parts);                                                             \
        }                                                                                          \
        memcpy(total, chains, (parts) * sizeof *chains);                                           \
    }

#define COLUMN_SUM(name, type, band_type, total_type, load, parts)                                 \
    static void sum_columns_##name(const tl_column_block *block, void *out) {                      \
        const int64_t width = block->width * (parts), stride = block->stride * (parts);            \
        total_type *restrict totals = out;                                                         \
        const type *in = block->data;                                                              \
        memset(totals, 0, (size_t)width * sizeof *totals);                                         \
        int64_t row = 0;                                                                           \
        for (; row + BAND <= block->length; row += BAND)                                           \
            for (int64_t c = 0; c < width; c++) {                                                  \
                band_type band = 0;                                                                \
                TL_UNROLL                                                                          \
                for (int r = 0; r < BAND; r++)                                                     \
                    band += (band_type)load(in[(row + r) * stride + c]);                           \
                totals[c] += (total_type)band;                                                     \
            }                                                                                      \
        for (; row < block->length; row++)                                                         \
            for (int64_t c = 0; c < width; c++)                                                    \
                totals[c] += (total_type)load(in[row * stride + c]);                               \
    }

#define FLOAT_TOTALS(name, type)                                                                   \
    static double product_##name(const void *in, int64_t length) {                                 \
        double chains[CHAINS], product = 1;                                                        \
        FOR_CHAINS(type, tl_vd, 1, (chain) * (x));                                                 \
        for (int k = 0; k < TL_MIN(length, CHAINS); k++) product *= chains[k];                     \
        return product;                                                                            \
    }                                                                                              \
    static double sum_numbers_##name(const void *in, int64_t length, int64_t *nans) {              \
        double chains[CHAINS];                                                                     \
        tl_vl counts = {0};                                                                        \
        FOR_CHAINS(type, tl_vd, 0,                                                                 \
                   (counts -= nan_lanes(x), chain + (tl_vd)((tl_vl)x & ~nan_lanes(x))));           \
        *nans = 0;                                                                                 \
        for (int lane = 0; lane < TL_DOUBLE_LANES; lane++) *nans += counts[lane];                  \
        add_chains(chains, 1);                                                                     \
        return chains[0];                                                                          \
    }

static double sum_of_squares(const double *in, int64_t length, double center) {
    double chains[CHAINS];
    const int64_t tail_length = length % CHAINS;
    length -= tail_length;
    const double *tail = in + length;
    FOR_CHAINS(double, tl_vd, 0, chain + (x - center) * (x - center));
    add_chains(chains, 1);
    for (int k = 0; k < tail_length; k++) chains[0] += (tail[k] - center) * (tail[k] - center);
    return chains[0];
}

static double sum_of_exps(const double *in, int64_t length, double shift, double *exps) {
    tl_vd sums = {0};
    double total = 0;
    int64_t i = 0;
    for (; length - i >= TL_DOUBLE_LANES; i += TL_DOUBLE_LANES) {
        tl_vd power = tl_vd_exp(tl_vd_load(in + i) - shift);
        if (exps) tl_vd_store(exps + i, power);
        sums += power;
    }
    tl_vd powers = tl_vd_exp(tl_vd_load_first(in + i, (int)(length - i)) - shift);
    if (exps) tl_vd_store_first(exps + i, powers, (int)(length - i));
    for (int lane = 0; lane < TL_DOUBLE_LANES; lane++)
        total += sums[lane] + (lane < length - i ? powers[lane] : 0);
    return total;
}

/* These two narrow a row down to CHAINS candidates for its extreme. */

TL_INLINE void shortlist_doubles(double *chains, const double *in, int64_t length, bool smallest) {
    const double first = *in;
    tl_vl nans = {0};
    FOR_CHAINS(double, tl_vd, first,
               (nans |= nan_lanes(x), smallest ? tl_vd_min(x, chain) : tl_vd_max(x, chain)));
    if (tl_vi_any((tl_vi)nans)) chains[0] = NAN;
}

TL_INLINE void shortlist_integers(int64_t *chains, const int64_t *in, int64_t length,
                                  bool smallest) {
    const int64_t first = *in;
    FOR_CHAINS(
        int64_t, tl_vl, first,
        (tl_vl)tl_vd_select((tl_vl)(smallest ? x < chain : x > chain), (tl_vd)x, (tl_vd)chain));
}

#define IS_BETTER(x, best) ((smallest ? (x) < (best) : (x) > (best)) | (is_nan(x) & !is_nan(best)))
#define is_nan(x) (has_nans && (x) != (x))

/* The search for a position ends within the row even if another thread changes it meanwhile. */
#define EXTREMES(name, type, has_nans_)                                                            \
    TL_INLINE type best_##name(const void *in, int64_t length, bool smallest) {                    \
        const bool has_nans = has_nans_;                                                           \
        type best = *(const type *)in, chains[CHAINS];                                             \
        if (sizeof(type) == 8 && length >= 2 * (int64_t)CHAINS) {                                  \
            if (has_nans) shortlist_doubles((void *)chains, in, length, smallest);                 \
            else shortlist_integers((void *)chains, in, length, smallest);                         \
            in = chains;                                                                           \
            length = CHAINS;                                                                       \
        }                                                                                          \
        for (const type *x = in, *end = x + length; x < end; x++)                                  \
            if (has_nans) best = IS_BETTER(*x, best) ? *x : best;                                  \
            else best = smallest ? TL_MIN(*x, best) : TL_MAX(*x, best);                            \
        return best;                                                                               \
    }                                                                                              \
    static void extreme_##name(const void *in, int64_t length, bool smallest, void *value,         \
                               int64_t *position) {                                                \
        const bool has_nans = has_nans_;                                                           \
        type best = smallest ? best_##name(in, length, true) : best_##name(in, length, false);     \
        const type *x = in;                                                                        \
        int64_t at = 0;                                                                            \
        while (position && at < length - 1 && x[at] != best && !is_nan(x[at])) at++;               \
        if (position) *position = at;                                                              \
        *(type *)value = position ? x[at] : best;                                                  \
    }                                                                                              \
    TL_INLINE void best_columns_##name(const tl_column_block *block, bool smallest,                \
                                       type *restrict values, int32_t *restrict rows) {            \
        const bool has_nans = has_nans_;                                                           \
        const int64_t width = block->width;                                                        \
        for (int32_t row = 1; row < block->length; row++) {                                        \
            const type *x = (const type *)block->data + row * block->stride;                       \
            if (rows)                                                                              \
                for (int64_t c = 0; c < width; c++) {                                              \
                    int32_t leader = rows[c];                                                      \
                    rows[c] = IS_BETTER(x[c], values[c]) ? row : leader;                           \
                }                                                                                  \
            for (int64_t c = 0; c < width; c++) {                                                  \
                type next = x[c], best = values[c];                                                \
                values[c] = IS_BETTER(next, best) ? next : best;                                   \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void extreme_columns_##name(const tl_column_block *block, bool smallest, void *values,  \
                                       int64_t *positions) {                                       \
        int32_t rows[TL_MAX_COLUMNS];                                                              \
        memset(rows, 0, (size_t)block->width * sizeof *rows);                                      \
        memcpy(values, block->data, (size_t)block->width * sizeof(type));                          \
        if (smallest) best_columns_##name(block, true, values, positions ? rows : NULL);           \
        else best_columns_##name(block, false, values, positions ? rows : NULL);                   \
        for (int64_t c = 0; positions && c < block->width; c++) positions[c] = rows[c];            \
    }

#define INTEGERS(X)                                                                                \
    X(TL_UINT8, uint8, uint8_t, int32_t)                                                           \
    X(TL_INT8, int8, int8_t, int32_t)                                                              \
    X(TL_INT16, int16, int16_t, int32_t)                                                           \
    X(TL_INT32, int32, int32_t, int64_t)                                                           \
    X(TL_INT64, int64, int64_t, uint64_t)
#define INTEGER_FOLDS(dtype, name, type, partial_type)                                             \
    INTEGER_SUM(name, type, partial_type, AS_IS)                                                   \
    COLUMN_SUM(name, type, partial_type, uint64_t, AS_IS, 1)                                       \
    EXTREMES(name, type, false)
INTEGERS(INTEGER_FOLDS)

#define TRUTH(x) ((x) != 0)
COLUMN_SUM(truths, uint8_t, uint8_t, uint64_t, TRUTH, 1)
static void sum_truths(const void *in, int64_t length, void *total) {
    enum { RUN = 192 }; /* what a byte can count */
    const uint8_t *x = in;
    int64_t sum = 0;
    for (int64_t start = 0; start < length; start += RUN) {
        uint8_t count = 0;
        for (int64_t i = start, end = TL_MIN(length, start + RUN); i < end; i++) count += x[i] != 0;
        sum += count;
    }
    *(int64_t *)total = sum;
}

TL_INLINE tl_vf load_float16(const uint16_t *from) {
#ifdef __F16C__
    return tl_vf_load_float16(from);
#else
    float lanes[TL_LANES];
    for (int lane = 0; lane < TL_LANES; lane++) lanes[lane] = tl_float16_to_float(from[lane]);
    return tl_vf_load(lanes);
#endif
}

/* Runs are added in float32, and their totals in double. */
#define HALF_SUM(name, load)                                                                       \
    static void sum_##name(const void *in, int64_t length, void *total) {                          \
        enum { STRIDE = BAND * TL_LANES, RUN = 32 * STRIDE };                                      \
        const uint16_t *x = in;                                                                    \
        double sum = 0;                                                                            \
        int64_t i = 0;                                                                             \
        while (length - i >= STRIDE) {                                                             \
            tl_vf sums[BAND] = {{0}};                                                              \
            for (int64_t end = TL_MIN(length, i + RUN); end - i >= STRIDE; i += STRIDE) {          \
                TL_UNROLL                                                                          \
                for (int64_t k = 0; k < BAND; k++) sums[k] += load(x + i + k * TL_LANES);          \
            }                                                                                      \
            sum += tl_vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));                           \
        }                                                                                          \
        for (; length - i >= TL_LANES; i += TL_LANES) sum += tl_vf_sum(load(x + i));               \
        for (; i < length; i++) sum += tl_##name##_to_float(x[i]);                                 \
        *(double *)total = sum;                                                                    \
    }
HALF_SUM(float16, load_float16)
HALF_SUM(bfloat16, tl_vf_load_bfloat16)
COLUMN_SUM(float16, uint16_t, float, double, tl_float16_to_float, 1)
COLUMN_SUM(bfloat16, uint16_t, float, double, tl_bfloat16_to_float, 1)
FLOAT_TOTALS(float32, float)
FLOAT_TOTALS(float64, double)
INEXACT_SUM(float64, double, 1)
COLUMN_SUM(float64, double, double, double, AS_IS, 1)
EXTREMES(float64, double, true)
INEXACT_SUM(complex64, float, 2)
COLUMN_SUM(complex64, float, float, double, AS_IS, 2)
INEXACT_SUM(complex128, double, 2)
COLUMN_SUM(complex128, double, double, double, AS_IS, 2)

#define SUMS(name) .sum = sum_##name, .sum_columns = sum_columns_##name
#define SEARCHES(name) .extreme = extreme_##name, .extreme_columns = extreme_columns_##name
#define TOTALS(name) .product = product_##name, .sum_numbers = sum_numbers_##name
#define INTEGER_ENTRY(dtype, name, ...) [dtype] = {SUMS(name), SEARCHES(name)},

const tl_fold_kernels TL_FOR_THIS_ISA(tl_fold) = {
    .sum_of_squares = sum_of_squares,
    .sum_of_exps = sum_of_exps,
    .by_dtype = {[TL_BOOL] = {SUMS(truths)},
                 [TL_FLOAT16] = {SUMS(float16)},
                 [TL_BFLOAT16] = {SUMS(bfloat16)},
                 [TL_FLOAT32] = {TOTALS(float32)},
                 [TL_FLOAT64] = {SUMS(float64), SEARCHES(float64), TOTALS(float64)},
                 [TL_COMPLEX64] = {SUMS(complex64)},
                 [TL_COMPLEX128] = {SUMS(complex128)},
                 INTEGERS(INTEGER_ENTRY)}};
