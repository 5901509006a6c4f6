/* Narrowing weights into strips, and widening them again. Each lane works on a column of its own,
 * and nothing is fused or reassociated, so every instruction set gives the same bytes. */
#include "kernels/simd/strips.h"

#include <float.h>
#include <math.h>

#include "kernels/half.h"
#include "kernels/move.h"

/* The largest magnitude in each column, as bits: these order infinity and NaN last. */
static tl_vi peak_bits(const float *floats, int64_t depth) {
    tl_vi peak = {0};
    for (int64_t k = 0; k < depth; k++) {
        tl_vi bits = (tl_vi)tl_vf_abs(tl_vf_load(floats + k * TL_STRIP_WIDTH));
        tl_vi is_larger = bits > peak;
        peak = (is_larger & bits) | (~is_larger & peak);
    }
    return peak;
}

static tl_narrowing check_range(tl_packing packing, const float *floats, int64_t k) {
    /* From these on a weight rounds to infinity, or a sum of integer products may overflow. */
    float limit = packing == TL_PACKED_FLOAT16    ? 65520
                  : packing == TL_PACKED_BFLOAT16 ? 0x1.ffp127F
                                                  : 0x1p90F;
    tl_narrowing worst = TL_NARROWED_EXACTLY;
    for (int j = 0; j < TL_STRIP_WIDTH; j += TL_LANES) {
        tl_vi peak = peak_bits(floats + j, k);
        if (tl_vi_any(peak >= (int32_t)tl_float_bits(INFINITY))) return TL_NOT_FINITE;
        if (tl_vi_any(peak >= (int32_t)tl_float_bits(limit))) worst = TL_TOO_LARGE_TO_NARROW;
    }
    return worst;
}

/* Whether the floats come back bit for bit. */
static bool narrow_to_halves(uint16_t *halves, tl_packing packing, const float *floats,
                             int64_t count) {
    tl_dtype dtype = packing == TL_PACKED_BFLOAT16 ? TL_BFLOAT16 : TL_FLOAT16;
    TL_FOR_THIS_ISA(tl_caster).run(halves, dtype, floats, TL_FLOAT32, count);
    tl_vi changed = {0};
    for (int64_t i = 0; i < count; i += TL_LANES)
        changed |= (tl_vi)tl_vf_load_half(packing, halves + i) != (tl_vi)tl_vf_load(floats + i);
    return !tl_vi_any(changed);
}

/* The integer widths. A group's weights are divided by their column's peak first. */

typedef struct group {
    tl_vf weights[TL_GROUP_DEPTH];
    tl_vf low, high; /* zero is between them */
} group;

static void read_group(group *g, const float *floats, tl_vf peak) {
    tl_vf inverse = 1 / tl_vf_max(peak, tl_vf_splat(FLT_MIN));
    g->low = g->high = (tl_vf){0};
    for (int64_t k = 0; k < TL_GROUP_DEPTH; k++) {
        g->weights[k] = tl_vf_load(floats + k * TL_STRIP_WIDTH) * inverse;
        g->low = tl_vf_min(g->low, g->weights[k]);
        g->high = tl_vf_max(g->high, g->weights[k]);
    }
}

TL_INLINE tl_vf nearest_between(tl_vf x, float low, float high) {
    x = tl_vf_min(tl_vf_max(x, tl_vf_splat(low)), tl_vf_splat(high));
    return (x + 0x1.8p23F) - 0x1.8p23F;
}

/* For a spacing of codes, which is zero in a group of zeros. */
TL_INLINE tl_vf inverse_of(tl_vf spacing) { return 1 / tl_vf_max(spacing, tl_vf_splat(1e-20F)); }

static tl_vf step_for(tl_packing packing, tl_vf spacing) {
    tl_vf step = tl_vf_max(spacing, (tl_vf){0}) / tl_unit_of_peak(packing);
    for (int lane = 0; lane < TL_LANES; lane++) step[lane] = sqrtf(step[lane]);
    return step;
}

static void store_bytes(char *to, tl_vf numbers) {
    for (int lane = 0; lane < TL_LANES; lane++) to[lane] = (char)(int)numbers[lane];
}

static void narrow_to_int8(char *steps, char *codes, const group *g) {
    /* Rounded up, so that no weight is cut off. */
    tl_vf least = step_for(TL_PACKED_INT8, tl_vf_max(g->high, -g->low) / 127);
    tl_vf step = nearest_between(least + 0.5F, 0, 255);
    tl_vf inverse = inverse_of(step * step * tl_unit_of_peak(TL_PACKED_INT8));
    store_bytes(steps, step);
    for (int64_t k = 0; k < TL_GROUP_DEPTH; k += 2) {
        tl_vi even = tl_vf_to_nearest(nearest_between(g->weights[k] * inverse, -127, 127));
        tl_vi odd = tl_vf_to_nearest(nearest_between(g->weights[k + 1] * inverse, -127, 127));
        uint16_t __attribute__((vector_size(TL_LANES * 2))) pairs;
        pairs = __builtin_convertvector(((tl_vu)even & 0xff) | (tl_vu)odd << 8, __typeof__(pairs));
        memcpy(codes + k * TL_STRIP_WIDTH, &pairs, sizeof pairs);
    }
}

/* Sixteen levels: code c stands for lowest + c * spacing. */
typedef struct levels {
    tl_vf lowest, spacing;
    tl_vf error; /* the sum of squares, less that of the weights */
} levels;

/* Gives each weight its nearest level, and then fits the levels to that choice by least squares. */
static levels refit(const group *g, tl_vf total, tl_vf lowest, tl_vf spacing) {
    tl_vf inverse = inverse_of(spacing), codes = {0}, squares = {0}, products = {0};
    for (int k = 0; k < TL_GROUP_DEPTH; k++) {
        tl_vf code = nearest_between((g->weights[k] - lowest) * inverse, 0, 15);
        codes += code;
        squares += code * code;
        products += code * g->weights[k];
    }
    const float count = TL_GROUP_DEPTH;
    tl_vf variance = count * squares - codes * codes;
    spacing = tl_vf_select(variance > 0, (count * products - codes * total) / variance, spacing);
    lowest = (total - spacing * codes) / count;
    /* A zero is a byte, so the levels must span 0. */
    tl_vf allowed = tl_vf_min(tl_vf_max(lowest, spacing * -15), (tl_vf){0});
    spacing = tl_vf_select(lowest > 0, products / tl_vf_max(squares, tl_vf_splat(1)), spacing);
    lowest = allowed;
    return (levels){lowest, spacing,
                    spacing * (spacing * squares + 2 * (lowest * codes - products)) +
                        lowest * (count * lowest - 2 * total)};
}

static void keep_better(levels *best, levels other) {
    tl_vi is_better = other.error < best->error;
    best->lowest = tl_vf_select(is_better, other.lowest, best->lowest);
    best->spacing = tl_vf_select(is_better, other.spacing, best->spacing);
    best->error = tl_vf_select(is_better, other.error, best->error);
}

/* Levels that just span the weights are seldom the best, so each end is tried a little further in
 * and a little further out. */
static levels search_levels(const group *g) {
    static const float insets[] = {0, 0.4F, -0.4F, 0.8F};
    tl_vf total = {0}, spacing = (g->high - g->low) / 15;
    for (int k = 0; k < TL_GROUP_DEPTH; k++) total += g->weights[k];
    levels best = {g->low, spacing, tl_vf_splat(INFINITY)};
    for (size_t i = 0; i < TL_COUNT_OF(insets); i++)
        for (size_t j = 0; j < TL_COUNT_OF(insets); j++)
            keep_better(&best, refit(g, total, g->low + insets[i] * spacing,
                                     spacing * (1 - (insets[i] + insets[j]) / 15)));
    keep_better(&best, refit(g, total, best.lowest, best.spacing));
    return best;
}

static void narrow_to_int4(char *steps, char *codes, const group *g) {
    levels best = search_levels(g);
    tl_vf step = nearest_between(step_for(TL_PACKED_INT4, best.spacing), 0, 255);
    tl_vf inverse = inverse_of(step * step * tl_unit_of_peak(TL_PACKED_INT4));
    /* Rounding the step moves the outer levels, and leaves the middle where it was. */
    tl_vf middle = (best.lowest + 7.5F * best.spacing) * inverse;
    tl_vf zero = nearest_between((7.5F - middle) * 16, 0, 255);
    store_bytes(steps, step);
    store_bytes(steps + TL_STRIP_WIDTH, zero);
    for (int64_t k = 0; k < TL_GROUP_DEPTH; k += 8) {
        tl_vu quads = {0};
        for (int i = 0; i < 8; i++) {
            tl_vf code = nearest_between(g->weights[k + i] * inverse + zero / 16, 0, 15);
            quads |= (tl_vu)tl_vf_to_nearest(code) << (i % 4 * 8 + i / 4 * 4);
        }
        tl_vb_store(codes + k * TL_STRIP_WIDTH / 2, (tl_vb)quads);
    }
}

static void narrow_to_integers(char *strip, tl_packing packing, const float *floats, int64_t k) {
    memset(strip, 0, (size_t)tl_codes_offset(packing, k, 0));
    for (int64_t j = 0; j < TL_STRIP_WIDTH; j += TL_LANES) {
        tl_vf peak = (tl_vf)peak_bits(floats + j, k);
        tl_vf_store((float *)strip + j, peak);
        for (int64_t i = 0; i * TL_GROUP_DEPTH < k; i++) {
            group g;
            read_group(&g, floats + i * TL_GROUP_DEPTH * TL_STRIP_WIDTH + j, peak);
            char *steps = strip + tl_steps_offset(packing, i) + j;
            char *codes = strip + tl_codes_offset(packing, k, i);
            if (packing == TL_PACKED_INT8) narrow_to_int8(steps, codes + 2 * j, &g);
            else narrow_to_int4(steps, codes + 4 * j, &g);
        }
    }
}

static tl_narrowing narrow(char *strip, tl_packing packing, const float *floats, int64_t k) {
    tl_narrowing outcome = check_range(packing, floats, k);
    bool is_exact = false;
    if (!tl_is_integer_packing(packing))
        is_exact = narrow_to_halves((uint16_t *)strip, packing, floats, k * TL_STRIP_WIDTH);
    else if (outcome == TL_NARROWED_EXACTLY) narrow_to_integers(strip, packing, floats, k);
    return is_exact ? outcome : TL_MAX(outcome, TL_NARROWED_ROUGHLY);
}

/* Widening. */

static const char *strip_at(const tl_strips *strips, int64_t strip) {
    return strips->data + strip * tl_strip_bytes(strips->packing, strips->k);
}

static void widen_integers(float *floats, const char *strip, tl_packing packing, int64_t depth,
                           int64_t index, int64_t j) {
    const uint8_t *steps = (const uint8_t *)strip + tl_steps_offset(packing, index) + j;
    const char *codes = strip + tl_codes_offset(packing, depth, index);
    tl_vf spacing = tl_vf_load((const float *)strip + j) * tl_unit_of_peak(packing) *
                    tl_load_squared_steps(steps);
    if (packing == TL_PACKED_INT8) {
        for (int64_t k = 0; k < TL_GROUP_DEPTH; k += 2, floats += 2L * TL_STRIP_WIDTH) {
            tl_vu pairs = (tl_vu)tl_vs_load_signed_bytes(codes + k * TL_STRIP_WIDTH + 2 * j);
            tl_vf_store(floats, tl_vi_to_floats((tl_vi)(pairs << 16) >> 16) * spacing);
            tl_vf_store(floats + TL_STRIP_WIDTH, tl_vi_to_floats((tl_vi)pairs >> 16) * spacing);
        }
        return;
    }
    tl_vf zero = tl_vi_to_floats(tl_vi_load_bytes(steps + TL_STRIP_WIDTH)) / 16;
    for (int64_t k = 0; k < TL_GROUP_DEPTH; k += 8) {
        tl_vi quads = (tl_vi)tl_vb_load(codes + k * TL_STRIP_WIDTH / 2 + 4 * j);
        TL_UNROLL
        for (int i = 0; i < 8; i++)
            tl_vf_store(floats + (k + i) * TL_STRIP_WIDTH,
                        (tl_vi_to_floats(quads >> (i % 4 * 8 + i / 4 * 4) & 15) - zero) * spacing);
    }
}

static void widen(float *floats, const tl_strips *strips, int64_t strip, int64_t index) {
    const char *from = strip_at(strips, strip);
    if (tl_is_integer_packing(strips->packing)) {
        for (int64_t j = 0; j < TL_STRIP_WIDTH; j += TL_LANES)
            widen_integers(floats + j, from, strips->packing, strips->k, index, j);
        return;
    }
    int64_t first = index * TL_GROUP_DEPTH;
    const uint16_t *halves = (const uint16_t *)from + first * TL_STRIP_WIDTH;
    for (int64_t i = 0; i < TL_MIN(strips->k - first, TL_GROUP_DEPTH) * TL_STRIP_WIDTH;
         i += TL_LANES)
        tl_vf_store(floats + i, tl_vf_load_half(strips->packing, halves + i));
}

static void widen_column(float *floats, const tl_strips *strips, int64_t column) {
    _Alignas(64) float rows[TL_GROUP_DEPTH * TL_STRIP_WIDTH];
    for (int64_t first = 0; first < strips->k; first += TL_GROUP_DEPTH) {
        widen(rows, strips, column / TL_STRIP_WIDTH, first / TL_GROUP_DEPTH);
        for (int64_t k = 0; k < TL_MIN(strips->k - first, TL_GROUP_DEPTH); k++)
            floats[first + k] = rows[k * TL_STRIP_WIDTH + column % TL_STRIP_WIDTH];
    }
}

const tl_strip_kernels TL_FOR_THIS_ISA(tl_strip_coder) = {narrow, widen, widen_column};
