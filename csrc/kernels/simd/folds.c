/* Mostly plain C, which the compiler vectorises. It may reorder integers, but not floats, which are
 * therefore dealt out to several chains. */
#include "kernels/folds.h"

#include "kernels/half.h"
#include "kernels/simd/statistics.h"
#include "kernels/simd/vmath64.h"

enum { CHAINS = 4, CHAINED_DOUBLES = CHAINS * TL_DOUBLE_LANES };

/* Runs the statement for the block's rows, with `rows` of them from `row` on at `in`. That count is
 * a constant, so that a loop over the columns can be vectorised. */
#define FOR_PASSES(type, size, ...)                                                                \
    do {                                                                                           \
        int64_t row = 0;                                                                           \
        for (const int64_t rows = TL_PASS_ROWS; row + rows <= block->length; row += rows) {        \
            const type *in = tl_rows_at(block, row, rows, size);                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        for (const int64_t rows = 1; row < block->length; row++) {                                 \
            const type *in = tl_rows_at(block, row, rows, size);                                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

TL_INLINE tl_vl nan_lanes(tl_vd x) {
    tl_vd same = x;
    return (tl_vl)(x != same);
}

/* How doubles are folded: into a sum of terms, or otherwise. */
typedef struct fold {
    enum { SUM, PRODUCT, SMALLEST, LARGEST } kind;
    tl_term term;
    double parameter;
    bool widens;          /* the elements are floats */
    const double *origin; /* unless NULL, is subtracted from a row */
} fold;

TL_INLINE tl_vd neutral_of(fold how) {
    return tl_vd_splat(how.kind == SUM        ? 0
                       : how.kind == PRODUCT  ? 1
                       : how.kind == SMALLEST ? INFINITY
                                              : -INFINITY);
}

/* As tl_vf_better. */
TL_INLINE tl_vd better_doubles(bool smallest, tl_vd x, tl_vd best) {
    return (tl_vd)((tl_vl)(smallest ? tl_vd_min(x, best) : tl_vd_max(x, best)) | nan_lanes(x));
}

TL_INLINE tl_vd take_in(fold how, tl_vd total, tl_vd x) {
    if (how.kind == PRODUCT) return total * x;
    if (how.kind != SUM) return better_doubles(how.kind == SMALLEST, x, total);
    switch (how.term) {
    case TL_TERM_MAGNITUDE: return total + tl_vd_abs(x);
    case TL_TERM_SQUARE: return total + x * x;
    case TL_TERM_NUMBER: return total + (tl_vd)((tl_vl)x & ~nan_lanes(x));
    case TL_TERM_IS_NAN: return total + (tl_vd)((tl_vl)tl_vd_splat(1) & nan_lanes(x));
    case TL_TERM_SQUARED_DEVIATION: return total + (x - how.parameter) * (x - how.parameter);
    case TL_TERM_POWER: return total + tl_vd_exp(tl_vd_log(tl_vd_abs(x)) * how.parameter);
    default: return total + x;
    }
}

TL_INLINE tl_vd load_lanes(const double *from, int lanes) {
    return lanes == TL_DOUBLE_LANES ? tl_vd_load(from) : tl_vd_load_first(from, lanes);
}

/* Elements [at, at + lanes), and then zeros. */
TL_INLINE tl_vd load_doubles(fold how, const void *in, int64_t at, int lanes) {
    if (how.origin)
        return load_lanes((const double *)in + at, lanes) - load_lanes(how.origin + at, lanes);
    if (!how.widens) return load_lanes((const double *)in + at, lanes);
    tl_vd x = {0};
    TL_UNROLL
    for (int lane = 0; lane < TL_DOUBLE_LANES; lane++)
        if (lane < lanes) x[lane] = ((const float *)in)[at + lane];
    return x;
}

/* A sum or a product. Element i goes to lane i % TL_DOUBLE_LANES. */
TL_INLINE tl_vd fold_to_lanes(fold how, const void *in, int64_t length) {
    const tl_vd neutral = neutral_of(how);
    tl_vd chains[CHAINS] = {neutral, neutral, neutral, neutral};
    int64_t at = 0;
    for (; length - at >= CHAINED_DOUBLES; at += CHAINED_DOUBLES) {
        TL_UNROLL
        for (int64_t k = 0; k < CHAINS; k++)
            chains[k] = take_in(how, chains[k],
                                load_doubles(how, in, at + k * TL_DOUBLE_LANES, TL_DOUBLE_LANES));
    }
    tl_vd total = how.kind == SUM ? (chains[0] + chains[1]) + (chains[2] + chains[3])
                                  : (chains[0] * chains[1]) * (chains[2] * chains[3]);
    for (; length - at >= TL_DOUBLE_LANES; at += TL_DOUBLE_LANES)
        total = take_in(how, total, load_doubles(how, in, at, TL_DOUBLE_LANES));
    if (at == length) return total;
    const int lanes = (int)(length - at);
    return tl_vd_select((tl_vl)(tl_vi_lane_numbers() < 2 * lanes),
                        take_in(how, total, load_doubles(how, in, at, lanes)), total);
}

TL_INLINE double fold_row(fold how, const void *in, int64_t length) {
    tl_vd lanes = fold_to_lanes(how, in, length);
    double total = lanes[0];
    TL_UNROLL
    for (int lane = 1; lane < TL_DOUBLE_LANES; lane++)
        total = how.kind == SUM ? total + lanes[lane] : total * lanes[lane];
    return total;
}

TL_INLINE tl_vd fold_pass(fold how, tl_vd total, const void *in, int64_t at, int64_t rows,
                          int64_t stride, int lanes) {
    /* A sum of sums loses less. */
    tl_vd pass = how.kind == SUM ? tl_vd_splat(-0.0) : total;
    TL_UNROLL
    for (int64_t r = 0; r < rows; r++)
        pass = take_in(how, pass, load_doubles(how, in, r * stride + at, lanes));
    return how.kind == SUM ? total + pass : pass;
}

TL_INLINE void fold_columns(fold how, const tl_column_block *block, double *results) {
    const int64_t width = block->width, stride = block->stride, whole = width / TL_DOUBLE_LANES;
    const int rest = (int)(width % TL_DOUBLE_LANES);
    tl_vd totals[TL_MAX_COLUMNS / TL_DOUBLE_LANES];
    for (int64_t k = 0; k < whole + (rest > 0); k++) totals[k] = neutral_of(how);
    FOR_PASSES(void, how.widens ? sizeof(float) : sizeof(double), {
        for (int64_t k = 0; k < whole; k++)
            totals[k] =
                fold_pass(how, totals[k], in, k * TL_DOUBLE_LANES, rows, stride, TL_DOUBLE_LANES);
        if (rest)
            totals[whole] = fold_pass(how, totals[whole], in, width - rest, rows, stride, rest);
    });
    memcpy(results, totals, (size_t)width * sizeof *results);
    for (int64_t c = 0; how.kind >= SMALLEST && c < width; c++)
        results[c] = isnan(results[c]) ? NAN : results[c];
}

static double sum_terms(tl_term term, const double *in, int64_t length, double parameter) {
    if (term == TL_TERM_POWER)
        return fold_row((fold){SUM, TL_TERM_POWER, .parameter = parameter}, in, length);
    if (term == TL_TERM_SQUARED_DEVIATION)
        return fold_row((fold){SUM, TL_TERM_SQUARED_DEVIATION, .parameter = parameter}, in, length);
    TL_WITH_TERM(term, return fold_row((fold){.term = known}, in, length))
}

static void sum_column_terms(tl_term term, const tl_column_block *block, double parameter,
                             double *sums) {
    if (term == TL_TERM_POWER)
        fold_columns((fold){SUM, TL_TERM_POWER, .parameter = parameter}, block, sums);
    else TL_WITH_TERM(term, fold_columns((fold){.term = known}, block, sums))
}

__attribute__((nonnull)) static void distances(bool euclidean, const double *point,
                                               const tl_row_block *block, double *out) {
    for (int64_t row = 0; row < block->count; row++) {
        const double *in = (const double *)block->data + row * block->stride;
        out[row] =
            euclidean
                ? sqrt(fold_row((fold){.term = TL_TERM_SQUARE, .origin = point}, in, block->length))
                : fold_row((fold){.term = TL_TERM_MAGNITUDE, .origin = point}, in, block->length);
    }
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
#define DOUBLE_SUM(name, parts)                                                                    \
    static void sum_##name(const void *in, int64_t length, void *total) {                          \
        double sums[2] = {0, 0}, lanes[TL_DOUBLE_LANES];                                           \
        const double *x = in;                                                                      \
        length *= (parts);                                                                         \
        if (length >= CHAINED_DOUBLES) {                                                           \
            tl_vd_store(lanes, fold_to_lanes((fold){.kind = SUM}, in, length));                    \
            x = lanes;                                                                             \
            length = TL_DOUBLE_LANES;                                                              \
        }                                                                                          \
        for (int64_t i = 0; i < length; i += (parts))                                              \
            for (int part = 0; part < (parts); part++) sums[part] += x[i + part];                  \
        memcpy(total, sums, (parts) * sizeof *sums);                                               \
    }

/* `op` is + or *, and leaves alone what it combines with `neutral`. */
#define COLUMN_FOLD(name, op, neutral, type, pass_type, total_type, load, parts)                   \
    static void name(const tl_column_block *block, void *out) {                                    \
        const int64_t width = block->width * (parts), stride = block->stride * (parts);            \
        total_type *restrict totals = out;                                                         \
        for (int64_t c = 0; c < width; c++) totals[c] = (neutral);                                 \
        FOR_PASSES(                                                                                \
            type, (parts) * sizeof(type), for (int64_t c = 0; c < width; c++) {                    \
                pass_type pass = (pass_type)load(in[c]);                                           \
                TL_UNROLL                                                                          \
                for (int r = 1; r < rows; r++) pass = pass op(pass_type) load(in[r * stride + c]); \
                totals[c] = totals[c] op(total_type) pass;                                         \
            });                                                                                    \
    }
#define COLUMN_SUM(name, ...) COLUMN_FOLD(sum_columns_##name, +, 0, __VA_ARGS__)

#define FLOAT_PRODUCTS(name, is_single)                                                            \
    static void product_##name(const void *in, int64_t length, void *total) {                      \
        *(double *)total = fold_row((fold){PRODUCT, .widens = (is_single)}, in, length);           \
    }                                                                                              \
    static void product_columns_##name(const tl_column_block *block, void *totals) {               \
        fold_columns((fold){PRODUCT, .widens = (is_single)}, block, totals);                       \
    }

static void product_int64(const void *in, int64_t length, void *total) {
    const uint64_t *x = in;
    uint64_t product = 1;
    int64_t i = 0;
    for (; i + 4 <= length; i += 4) product *= (x[i] * x[i + 1]) * (x[i + 2] * x[i + 3]);
    for (; i < length; i++) product *= x[i];
    *(uint64_t *)total = product;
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

TL_INLINE tl_vl better_integers(bool smallest, tl_vl x, tl_vl best) {
    return (tl_vl)tl_vd_select((tl_vl)(smallest ? x < best : x > best), (tl_vd)x, (tl_vd)best);
}

#define IS_BETTER(smallest, x, best)                                                               \
    (((smallest) ? (x) < (best) : (x) > (best)) | (is_nan(x) & !is_nan(best)))
#define is_nan(x) (has_nans && (x) != (x))

/* Each of these defines a search for both extremes. A caller that drops one does not pay for it. */

#define PLAIN_BOUNDS(name, type)                                                                   \
    TL_INLINE void find_bounds_##name(const type *in, int64_t length, type *low, type *high) {     \
        type lowest = *in, highest = *in;                                                          \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < length; i++) {                             \
            lowest = TL_MIN(in[i], lowest);                                                        \
            highest = TL_MAX(in[i], highest);                                                      \
        }                                                                                          \
        *low = lowest;                                                                             \
        *high = highest;                                                                           \
    }

/* For what the compiler would not vectorise, or only as one slow chain. The last step goes back
 * over elements that were seen already. */
#define CHAINED_BOUNDS(name, type, vector, better, has_nans_)                                      \
    TL_INLINE void find_bounds_##name(const type *in, int64_t length, type *low, type *high) {     \
        enum { LANES = sizeof(vector) / sizeof(type), STEP = CHAINS * LANES };                     \
        const bool has_nans = has_nans_;                                                           \
        type lowest = *in, highest = *in;                                                          \
        if (length >= STEP) {                                                                      \
            const vector first = *in - (vector){0};                                                \
            vector lows[CHAINS] = {first, first, first, first},                                    \
                   highs[CHAINS] = {first, first, first, first}, x;                                \
            for (int64_t at = 0; at < length; at += STEP) {                                        \
                TL_UNROLL                                                                          \
                for (int64_t k = 0; k < CHAINS; k++) {                                             \
                    memcpy(&x, in + TL_MIN(at, length - STEP) + k * LANES, sizeof x);              \
                    lows[k] = better(true, x, lows[k]);                                            \
                    highs[k] = better(false, x, highs[k]);                                         \
                }                                                                                  \
            }                                                                                      \
            x = better(true, better(true, lows[3], lows[2]), better(true, lows[1], lows[0]));      \
            TL_UNROLL                                                                              \
            for (int k = 0; k < LANES; k++)                                                        \
                lowest = is_nan(x[k]) || x[k] < lowest ? x[k] : lowest;                            \
            x = better(false, better(false, highs[3], highs[2]),                                   \
                       better(false, highs[1], highs[0]));                                         \
            TL_UNROLL                                                                              \
            for (int k = 0; k < LANES; k++)                                                        \
                highest = is_nan(x[k]) || x[k] > highest ? x[k] : highest;                         \
        } else {                                                                                   \
            for (int64_t i = 1; i < length; i++) {                                                 \
                lowest = IS_BETTER(true, in[i], lowest) ? in[i] : lowest;                          \
                highest = IS_BETTER(false, in[i], highest) ? in[i] : highest;                      \
            }                                                                                      \
        }                                                                                          \
        *low = is_nan(lowest) ? (type)(has_nans ? NAN : 0) : lowest;                               \
        *high = is_nan(highest) ? (type)(has_nans ? NAN : 0) : highest;                            \
    }

PLAIN_BOUNDS(uint8, uint8_t)
PLAIN_BOUNDS(int8, int8_t)
PLAIN_BOUNDS(int16, int16_t)
PLAIN_BOUNDS(int32, int32_t)
CHAINED_BOUNDS(int64, int64_t, tl_vl, better_integers, false)
CHAINED_BOUNDS(float32, float, tl_vf, tl_vf_better, true)
CHAINED_BOUNDS(float64, double, tl_vd, better_doubles, true)

#define BOUNDS(name, type)                                                                         \
    static void bounds_##name(const void *in, int64_t length, void *values) {                      \
        find_bounds_##name(in, length, values, (type *)values + 1);                                \
    }

/* The search for a position ends within the row even if another thread changes it meanwhile. */
#define EXTREMES(name, type, has_nans_)                                                            \
    BOUNDS(name, type)                                                                             \
    static void extreme_##name(const void *in, int64_t length, bool smallest, void *value,         \
                               int64_t *position) {                                                \
        const bool has_nans = has_nans_;                                                           \
        type best, unwanted;                                                                       \
        if (smallest) find_bounds_##name(in, length, &best, &unwanted);                            \
        else find_bounds_##name(in, length, &unwanted, &best);                                     \
        const type *x = in;                                                                        \
        int64_t at = 0;                                                                            \
        while (position && at < length - 1 && x[at] != best && !is_nan(x[at])) at++;               \
        if (position) *position = at;                                                              \
        *(type *)value = position ? x[at] : best;                                                  \
    }                                                                                              \
    TL_INLINE void best_columns_##name(const tl_column_block *block, bool smallest,                \
                                       type *restrict values, int64_t *positions) {                \
        const bool has_nans = has_nans_;                                                           \
        const int64_t width = block->width, stride = block->stride;                                \
        if (has_nans && !positions) {                                                              \
            fold_columns((fold){.kind = smallest ? SMALLEST : LARGEST}, block, (void *)values);    \
            return;                                                                                \
        }                                                                                          \
        memcpy(values, tl_rows_at(block, 0, 1, sizeof(type)), (size_t)width * sizeof(type));       \
        if (!positions) {                                                                          \
            FOR_PASSES(                                                                            \
                type, sizeof(type), for (int64_t c = 0; c < width; c++) {                          \
                    type best = values[c];                                                         \
                    TL_UNROLL                                                                      \
                    for (int r = 0; r < rows; r++)                                                 \
                        best = smallest ? TL_MIN(in[r * stride + c], best)                         \
                                        : TL_MAX(in[r * stride + c], best);                        \
                    values[c] = best;                                                              \
                });                                                                                \
            return;                                                                                \
        }                                                                                          \
        int32_t places[TL_MAX_COLUMNS];                                                            \
        memset(places, 0, (size_t)width * sizeof *places);                                         \
        for (int32_t row = 1; row < block->length; row++) {                                        \
            const type *x = tl_rows_at(block, row, 1, sizeof(type));                               \
            for (int64_t c = 0; c < width; c++) {                                                  \
                int32_t leader = places[c];                                                        \
                places[c] = IS_BETTER(smallest, x[c], values[c]) ? row : leader;                   \
            }                                                                                      \
            for (int64_t c = 0; c < width; c++) {                                                  \
                type next = x[c], best = values[c];                                                \
                values[c] = IS_BETTER(smallest, next, best) ? next : best;                         \
            }                                                                                      \
        }                                                                                          \
        for (int64_t c = 0; c < width; c++) positions[c] = places[c];                              \
    }                                                                                              \
    static void extreme_columns_##name(const tl_column_block *block, bool smallest, void *values,  \
                                       int64_t *positions) {                                       \
        if (smallest) best_columns_##name(block, true, values, positions);                         \
        else best_columns_##name(block, false, values, positions);                                 \
    }

#define INTEGER_FOLDS(name, type, partial_type)                                                    \
    INTEGER_SUM(name, type, partial_type, AS_IS)                                                   \
    COLUMN_SUM(name, type, partial_type, uint64_t, AS_IS, 1)                                       \
    EXTREMES(name, type, false)
INTEGER_FOLDS(uint8, uint8_t, int32_t)
INTEGER_FOLDS(int8, int8_t, int32_t)
INTEGER_FOLDS(int16, int16_t, int32_t)
INTEGER_FOLDS(int32, int32_t, int64_t)
INTEGER_FOLDS(int64, int64_t, uint64_t)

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

/* Runs are added in float32, and their totals in double. `parts` is 2 for complex numbers. */
#define SINGLE_SUM(name, type, load, load_one, parts)                                              \
    static void sum_##name(const void *in, int64_t length, void *total) {                          \
        enum { STRIDE = CHAINS * TL_LANES, RUN = 32 * STRIDE };                                    \
        const type *x = in;                                                                        \
        double sums[2] = {0, 0};                                                                   \
        int64_t i = 0;                                                                             \
        for (length *= (parts); length - i >= TL_LANES;) {                                         \
            tl_vf chains[CHAINS] = {{0}};                                                          \
            const int64_t end = TL_MIN(length, i + RUN);                                           \
            for (; end - i >= STRIDE; i += STRIDE) {                                               \
                TL_UNROLL                                                                          \
                for (int64_t k = 0; k < CHAINS; k++) chains[k] += load(x + i + k * TL_LANES);      \
            }                                                                                      \
            tl_vf sum = (chains[0] + chains[1]) + (chains[2] + chains[3]);                         \
            for (; end - i >= TL_LANES; i += TL_LANES) sum += load(x + i);                         \
            for (int part = 0; part < (parts); part++)                                             \
                sums[part] +=                                                                      \
                    tl_vf_sum((tl_vf)((tl_vi)sum & (tl_vi_lane_numbers() % (parts) == part)));     \
        }                                                                                          \
        for (; i < length; i += (parts))                                                           \
            for (int part = 0; part < (parts); part++) sums[part] += load_one(x[i + part]);        \
        memcpy(total, sums, (parts) * sizeof *sums);                                               \
    }
SINGLE_SUM(float16, uint16_t, tl_vf_load_float16, tl_float16_to_float, 1)
SINGLE_SUM(bfloat16, uint16_t, tl_vf_load_bfloat16, tl_bfloat16_to_float, 1)
SINGLE_SUM(complex64, float, tl_vf_load, AS_IS, 2)
DOUBLE_SUM(float64, 1)
DOUBLE_SUM(complex128, 2)
COLUMN_SUM(complex128, double, double, double, AS_IS, 2)
FLOAT_PRODUCTS(float32, true)
FLOAT_PRODUCTS(float64, false)
COLUMN_FOLD(product_columns_int64, *, 1, uint64_t, uint64_t, uint64_t, AS_IS, 1)
BOUNDS(float32, float)
EXTREMES(float64, double, true)

#define SUMS(name) .sum = sum_##name, .sum_columns = sum_columns_##name
#define PRODUCTS(name) .product = product_##name, .product_columns = product_columns_##name
#define SEARCHES(name)                                                                             \
    .extreme = extreme_##name, .extreme_columns = extreme_columns_##name, .bounds = bounds_##name

const tl_fold_kernels TL_FOR_THIS_ISA(tl_fold) = {
    .sum_terms = sum_terms,
    .sum_column_terms = sum_column_terms,
    .distances = distances,
    .sum_of_exps = sum_of_exps,
    .by_dtype = {[TL_BOOL] = {SUMS(truths)},
                 [TL_UINT8] = {SUMS(uint8), SEARCHES(uint8)},
                 [TL_INT8] = {SUMS(int8), SEARCHES(int8)},
                 [TL_INT16] = {SUMS(int16), SEARCHES(int16)},
                 [TL_INT32] = {SUMS(int32), SEARCHES(int32)},
                 [TL_INT64] = {SUMS(int64), SEARCHES(int64), PRODUCTS(int64)},
                 [TL_FLOAT16] = {.sum = sum_float16},
                 [TL_BFLOAT16] = {.sum = sum_bfloat16},
                 [TL_FLOAT32] = {PRODUCTS(float32), .bounds = bounds_float32},
                 [TL_FLOAT64] = {.sum = sum_float64, SEARCHES(float64), PRODUCTS(float64)},
                 [TL_COMPLEX64] = {.sum = sum_complex64},
                 [TL_COMPLEX128] = {SUMS(complex128)}}};
