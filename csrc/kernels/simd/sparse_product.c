#include "kernels/convolution/sparse.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/tile.h"

enum { ROW_BYTES = TL_PANEL_WIDTH * sizeof(float), ROWS_AHEAD = 6 };

/* Measured with AVX2. The others have a margin for their wider loads, or their slower listing. */
#if defined(TL_VEC_AVX2)
#define MOST_DENSITY 0.67
#elif defined(TL_VEC_AVX512)
#define MOST_DENSITY 0.58
#else
#define MOST_DENSITY 0.45
#endif

/* Segments are about equally deep. */
static int64_t segment_depth(int64_t depth) {
    return tl_round_up(tl_ceil_div(depth, tl_ceil_div(depth, TL_SEGMENT_DEPTH)), TL_LANES);
}

/* Listing. */

#if defined(TL_VEC_AVX2)
/* For each mask of eight lanes, the numbers of those that are set, in four bits each. */
#define LANE(mask, i) (((mask) >> (i)&1U) * (i) << 4 * __builtin_popcount((mask) % (1U << (i))))
#define LANES(m)                                                                                   \
    LANE(m, 1) | LANE(m, 2) | LANE(m, 3) | LANE(m, 4) | LANE(m, 5) | LANE(m, 6) | LANE(m, 7)
#define LANES_4(m) LANES(m), LANES((m) + 1), LANES((m) + 2), LANES((m) + 3)
#define LANES_16(m) LANES_4(m), LANES_4((m) + 4), LANES_4((m) + 8), LANES_4((m) + 12)
#define LANES_64(m) LANES_16(m), LANES_16((m) + 16), LANES_16((m) + 32), LANES_16((m) + 48)
static const uint32_t set_lanes[] = {LANES_64(0), LANES_64(64), LANES_64(128), LANES_64(192)};
#endif

/* Stores the lanes that are not zero, and counts them. Lane 0 meets the row at offset `first`. */
TL_INLINE int list_vector(tl_vf x, int32_t first, float *values, uint16_t *offsets) {
#if defined(TL_VEC_AVX512)
    __mmask16 mask = _mm512_cmp_ps_mask(x, (tl_vf){0}, _CMP_NEQ_UQ);
    tl_vi rows = tl_vi_lane_numbers() * ROW_BYTES + first;
    tl_vf_store(values, _mm512_maskz_compress_ps(mask, x));
    _mm256_storeu_si256((void *)offsets,
                        _mm512_cvtepi32_epi16(_mm512_maskz_compress_epi32(mask, (__m512i)rows)));
    return __builtin_popcount(mask);
#elif defined(TL_VEC_AVX2)
    unsigned mask = (unsigned)_mm256_movemask_ps((__m256)(x != 0));
    tl_vi lanes = (tl_vi)(set_lanes[mask] >> (tl_vu)tl_vi_lane_numbers() * 4 & 7);
    tl_vi rows = lanes * ROW_BYTES + first;
    tl_vf_store(values, _mm256_permutevar8x32_ps(x, (__m256i)lanes));
    _mm_storeu_si128((void *)offsets, _mm_packs_epi32(_mm256_castsi256_si128((__m256i)rows),
                                                      _mm256_extracti128_si256((__m256i)rows, 1)));
    return __builtin_popcount(mask);
#else
    int count = 0;
    TL_UNROLL
    for (int lane = 0; lane < TL_LANES; lane++) {
        values[count] = x[lane];
        offsets[count] = (uint16_t)(first + lane * ROW_BYTES);
        count += x[lane] != 0;
    }
    return count;
#endif
}

TL_INLINE int64_t list_row(const float *a, int depth, float *values, uint16_t *offsets) {
    int64_t count = 0;
    TL_UNROLL
    for (int i = 0; i < TL_SEGMENT_DEPTH; i += TL_LANES) {
        if (i >= depth) break;
        tl_vf x = tl_load_lanes(a + i, TL_MIN(depth - i, TL_LANES));
        count += list_vector(x, i * ROW_BYTES, values + count, offsets + count);
    }
    return count;
}

/* A part of the depth, in one tap. */
typedef struct segment {
    int64_t tap, k;
} segment;

static inline const float *inputs_of(const tl_panel_product *product, segment at, int64_t row) {
    if (!product->sources) return product->a + row * product->a_stride + at.k;
    return product->sources[at.tap * product->rows + row] + product->source_offset + at.k;
}

static const float *weights_of(const tl_panel_product *product, segment at) {
    int64_t tap = product->sources ? product->taps[at.tap] : 0;
    return product->panel + (tap * product->depth + at.k) * TL_PANEL_WIDTH;
}

static segment segment_after(const tl_panel_product *product, segment at) {
    at.k += segment_depth(product->depth);
    return at.k < product->depth ? at : (segment){at.tap + 1, 0};
}

TL_INLINE void fetch_inputs(const float *a) {
    TL_UNROLL
    for (int i = 0; i < TL_SEGMENT_DEPTH; i += TL_LINE_FLOATS) tl_fetch_line(tl_floats_after(a, i));
}

static void list(const tl_panel_product *product, const tl_nonzeros *nonzeros) {
    const int64_t rows = product->rows, most_depth = segment_depth(product->depth);
    float *values = nonzeros->values;
    uint16_t *offsets = nonzeros->offsets;
    int32_t *starts = nonzeros->starts;
    int64_t count = 0;
    for (segment at = {0}, next; at.tap < product->tap_count; at = next) {
        next = segment_after(product, at);
        int depth = (int)TL_MIN(most_depth, product->depth - at.k);
        for (int64_t row = 0; row < rows; row++) {
            int64_t later = row + ROWS_AHEAD;
            if (later < rows) fetch_inputs(inputs_of(product, at, later));
            else if (later < 2 * rows && next.tap < product->tap_count)
                fetch_inputs(inputs_of(product, next, later - rows));
            const float *a = inputs_of(product, at, row);
            *starts++ = (int32_t)count;
            if (depth == TL_SEGMENT_DEPTH)
                count += list_row(a, TL_SEGMENT_DEPTH, values + count, offsets + count);
            else count += list_row(a, depth, values + count, offsets + count);
        }
    }
    *starts = (int32_t)count;
}

/* Multiplying. */

typedef struct segment_product {
    const int32_t *starts;
    const float *weights;
    int64_t panel_stride;
    bool is_first, is_last;
    uintptr_t next_weights; /* to fetch meanwhile */
} segment_product;

#define EACH_SUM(v)                                                                                \
    TL_UNROLL                                                                                      \
    for (int64_t v = 0; v < (int64_t)panels * TL_TILE_VECTORS; v++)

TL_INLINE void finish_row(const tl_panel_product *product, int64_t row, int panels, tl_vf *sums) {
    const tl_epilogue *epilogue = &product->epilogue;
    const tl_activation *activation = &epilogue->activation;
    if (epilogue->residual) {
        const float *residual = epilogue->residual + row * epilogue->residual_stride;
        EACH_SUM(v) sums[v] += tl_vf_load(residual + v * TL_LANES);
    }
    if (activation->kind == TL_ACTIVATION_CLAMP)
        EACH_SUM(v) sums[v] = tl_vf_clamp(sums[v], activation->low, activation->high);
    float *c = product->c + row * product->c_stride;
    EACH_SUM(v) tl_vf_store(c + v * TL_LANES, sums[v]);
}

TL_INLINE void claim_row(const tl_panel_product *product, int64_t row, int panels) {
    const float *residual = product->epilogue.residual;
    TL_UNROLL
    for (int64_t at = 0; at < (int64_t)panels * TL_PANEL_WIDTH; at += TL_LINE_FLOATS) {
        tl_claim_line(tl_floats_after(product->c, row * product->c_stride + at));
        if (residual && residual != product->c)
            tl_fetch_line(tl_floats_after(residual, row * product->epilogue.residual_stride + at));
    }
}

TL_INLINE void multiply_segment(const tl_panel_product *product, const tl_nonzeros *nonzeros,
                                int panels, segment_product part) {
    enum { SEGMENT_BYTES = TL_SEGMENT_DEPTH * ROW_BYTES };
    _Alignas(TL_LINE_BYTES) static const float zeros[TL_MOST_SPARSE_PANELS * TL_PANEL_WIDTH];
    const float *bias = product->epilogue.bias ? product->epilogue.bias : zeros;
    const float *values = nonzeros->values;
    const uint16_t *offsets = nonzeros->offsets;
    const char *weights[TL_MOST_SPARSE_PANELS];
    TL_UNROLL
    for (int p = 0; p < panels; p++) {
        weights[p] = (const char *)(part.weights + p * part.panel_stride);
        __asm__("" : "+r"(weights[p])); /* or gcc adds up each address anew */
    }
    const int64_t rows = product->rows, bytes_per_row = tl_ceil_div(SEGMENT_BYTES, rows);
    float *kept = nonzeros->sums;
    for (int64_t row = 0, fetched = 0; row < rows;
         row++, kept += (int64_t)panels * TL_PANEL_WIDTH) {
        for (; fetched < (row + 1) * bytes_per_row; fetched += TL_LINE_BYTES) {
            TL_UNROLL
            for (int p = 0; p < panels; p++)
                tl_fetch_line_to_l2(part.next_weights +
                                    (uintptr_t)(fetched + p * part.panel_stride * 4));
        }
        if (part.is_last) claim_row(product, row + ROWS_AHEAD, panels);
        tl_vf sums[TL_MOST_SPARSE_PANELS * TL_TILE_VECTORS];
        const float *start = part.is_first ? bias : kept;
        EACH_SUM(v) sums[v] = tl_vf_load(start + v * TL_LANES);
        for (int64_t i = part.starts[row], end = part.starts[row + 1]; i < end; i++) {
            tl_vf x = tl_vf_splat(values[i]);
            int64_t offset = offsets[i];
            EACH_SUM(v) {
                const float *at = (const float *)(weights[v / TL_TILE_VECTORS] + offset);
                sums[v] = tl_vf_fma(x, tl_vf_load(at + v % TL_TILE_VECTORS * TL_LANES), sums[v]);
            }
        }
        if (part.is_last) finish_row(product, row, panels, sums);
        else EACH_SUM(v) tl_vf_store(kept + v * TL_LANES, sums[v]);
    }
}

static __attribute__((noinline)) void multiply_any_segment(const tl_panel_product *product,
                                                           const tl_nonzeros *nonzeros, int panels,
                                                           segment_product part) {
    if (panels == 3) multiply_segment(product, nonzeros, 3, part);
    else if (panels == 4) multiply_segment(product, nonzeros, 4, part);
    else if (panels == 5) multiply_segment(product, nonzeros, 5, part);
    else multiply_segment(product, nonzeros, TL_MOST_SPARSE_PANELS, part);
}

static void multiply(const tl_panel_product *product, const tl_nonzeros *nonzeros, int panels,
                     int64_t panel_stride) {
    segment_product part = {.starts = nonzeros->starts, .panel_stride = panel_stride};
    for (segment at = {0}, next; !part.is_last; at = next, part.starts += product->rows) {
        next = segment_after(product, at);
        part.weights = weights_of(product, at);
        part.is_first = part.starts == nonzeros->starts;
        part.is_last = next.tap == product->tap_count;
        part.next_weights = part.is_last ? product->ahead : (uintptr_t)weights_of(product, next);
        multiply_any_segment(product, nonzeros, panels, part);
    }
    if (product->epilogue.activation.kind > TL_ACTIVATION_CLAMP)
        tl_activate_rows(&product->epilogue.activation, product->c, product->c_stride,
                         product->rows, (int64_t)panels * TL_PANEL_WIDTH);
}

const tl_sparse_kernels TL_FOR_THIS_ISA(tl_sparse) = {
    .most_density = MOST_DENSITY, .list = list, .multiply = multiply};
