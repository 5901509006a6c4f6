/* Mostly plain C, which the compiler vectorises. It may reorder integers, but not floats, which are
 * therefore dealt out to several chains. */
#include "kernels/folds.h"

#include "kernels/half.h"
#include "kernels/simd/vec.h"

enum { CHAINS = 16, BAND = 4 };

/* Updates chains[k] with each x in turn. Element i goes to chain i % CHAINS. */
#define FOR_CHAINS(type, ...)                                                                      \
    do {                                                                                           \
        const type *at = in, *end = at + length;                                                   \
        for (; end - at >= CHAINS; at += CHAINS)                                                   \
            _Pragma("GCC unroll 1") for (int k = 0; k < CHAINS; k++) {                             \
                type x = at[k];                                                                    \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        for (int k = 0; k < end - at; k++) {                                                       \
            type x = at[k];                                                                        \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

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
        double chains[CHAINS] = {0}, sums[parts] = {0};                                            \
        length *= (parts);                                                                         \
        FOR_CHAINS(type, chains[k] += x);                                                          \
        for (int k = 0; k < TL_MIN(length, CHAINS); k++) sums[k % (parts)] += chains[k];           \
        memcpy(total, sums, sizeof sums);                                                          \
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
        for (int k = 0; k < CHAINS; k++) chains[k] = 1;                                            \
        FOR_CHAINS(type, chains[k] *= x);                                                          \
        for (int k = 0; k < TL_MIN(length, CHAINS); k++) product *= chains[k];                     \
        return product;                                                                            \
    }                                                                                              \
    static double sum_numbers_##name(const void *in, int64_t length, int64_t *nans) {              \
        double chains[CHAINS] = {0}, sum = 0;                                                      \
        FOR_CHAINS(type, chains[k] += x == x ? x : 0);                                             \
        for (int k = 0; k < TL_MIN(length, CHAINS); k++) sum += chains[k];                         \
        int64_t count = 0;                                                                         \
        for (const type *x = in, *end = x + length; x < end; x++) count += *x != *x;               \
        *nans = count;                                                                             \
        return sum;                                                                                \
    }

#define IS_BETTER(x, best) ((smallest ? (x) < (best) : (x) > (best)) | (is_nan(x) & !is_nan(best)))
#define is_nan(x) (has_nans && (x) != (x))

/* The search for a position ends within the row even if another thread changes it meanwhile. */
#define EXTREMES(name, type, has_nans_)                                                            \
    TL_INLINE type best_##name(const void *in, int64_t length, bool smallest) {                    \
        const bool has_nans = has_nans_;                                                           \
        type best = *(const type *)in, chains[CHAINS];                                             \
        if (sizeof(type) == 8 && length >= 2 * (int64_t)CHAINS) {                                  \
            for (int k = 0; k < CHAINS; k++) chains[k] = best;                                     \
            FOR_CHAINS(type, chains[k] = (smallest ? x < chains[k] : x > chains[k]) | is_nan(x)    \
                                             ? x                                                   \
                                             : chains[k]);                                         \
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
    {[TL_BOOL] = {SUMS(truths)},
     [TL_FLOAT16] = {SUMS(float16)},
     [TL_BFLOAT16] = {SUMS(bfloat16)},
     [TL_FLOAT32] = {TOTALS(float32)},
     [TL_FLOAT64] = {SUMS(float64), SEARCHES(float64), TOTALS(float64)},
     [TL_COMPLEX64] = {SUMS(complex64)},
     [TL_COMPLEX128] = {SUMS(complex128)},
     INTEGERS(INTEGER_ENTRY)}};
