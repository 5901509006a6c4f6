/* The integer tile. It holds one chunk of a panel in registers, 16 weights deep, and passes the
 * rows of a block by it. Their sums stay in L1. The rows are first laid out in one of two forms:
 *
 * - Bytes, for the dot-product instructions.
 * - Wide: 16-bit differences from the zero point, which any processor can multiply exactly.
 *
 * AVX2 can multiply bytes only into 16-bit sums, and widening those takes as long as multiplying.
 * So it adds up a whole chunk in 16 bits, and widens once. That is exact if the eight activations
 * that share a sum are less than 255 steps from the zero point in all, as nearly all real ones are.
 * The other chunks are outliers: they are blanked, and multiplied in the wide form afterwards. A
 * block with many of them widens twice in a chunk, and failing that is wide throughout. */
#include "kernels/integer_product.h"

#include "kernels/simd/lanes.h"
#include "kernels/simd/requantize.h"
#include "kernels/simd/window_rows.h"

enum {
    VECTORS = 2,
    WIDTH = VECTORS * TL_LANES,
    QUADS = 4,
    CHUNK = 4 * QUADS,
    CHUNKS_IN_A_VECTOR = TL_VEC_BYTES / CHUNK,
    /* With so few rows, each goes through a panel alone. */
    THIN_ROWS = 3,
    /* With more outliers than one chunk in so many, the next form is faster for the whole block. */
    CHUNKS_FOR_AN_OUTLIER = 20,
    CHUNKS_FOR_AN_OUTLIER_OF_HALVES = 7,
};

/* Panels. */

typedef struct chunk {
    tl_vb quads[QUADS][VECTORS];
} chunk;

typedef struct panel {
    tl_vu sums[VECTORS], zero_points[VECTORS];
    tl_vf scales[VECTORS];
    chunk chunks[];
} panel;

static int64_t panel_bytes(int64_t k) {
    return (int64_t)sizeof(panel) + tl_ceil_div(k, CHUNK) * (int64_t)sizeof(chunk);
}

static void pack(void *panels, const tl_integer_weights *weights) {
    int64_t k = weights->k, bytes = panel_bytes(k);
    memset(panels, 0, (size_t)(tl_ceil_div(weights->n, WIDTH) * bytes));
    for (int64_t j = 0; j < weights->n; j++) {
        panel *to = (panel *)((char *)panels + j / WIDTH * bytes);
        const int8_t *row = weights->rows + j * k;
        char *quads = (char *)to->chunks + j % WIDTH * 4;
        uint32_t sum = 0;
        for (int64_t i = 0; i < k; i++) sum += (uint32_t)row[i];
        for (int64_t i = 0; i + 4 <= k; i += 4) memcpy(quads + i * WIDTH, row + i, 4);
        if (k % 4) memcpy(quads + (k - k % 4) * WIDTH, row + k - k % 4, (size_t)(k % 4));
        int v = (int)(j % WIDTH / TL_LANES), lane = (int)(j % TL_LANES);
        to->sums[v][lane] = sum;
        to->zero_points[v][lane] = (uint32_t)weights->zero_points[j];
        to->scales[v][lane] = weights->scales[j];
    }
}

/* Laying out a block of A. */

typedef enum form { THIN, BYTES, BYTES_IN_HALVES, WIDE } form;

typedef struct outlier {
    int64_t row, chunk;
    int16_t even[CHUNK / 2], odd[CHUNK / 2];
} outlier;

typedef struct block_of_a {
    form form;
    int64_t rows, chunks, vectors;
    /* THIN has row after row. The others have each row's first vector, then each one's second and
     * so on, `pitch` apart; a wide vector is its even bytes and then its odd ones. */
    tl_vb *data;
    int64_t pitch;
    uint8_t *buffers; /* for two rows */
    outlier *outliers;
    int64_t outlier_count;
    uint8_t centre;   /* what the zero point has become in BYTES */
    bool is_small;    /* no byte of THIN is above 127 */
    uint32_t residue; /* so many times a column's sum is left in each of its results */
    uint32_t row_sums[TL_INTEGER_BLOCK_ROWS]; /* less the zero points, if the weights have any */
} block_of_a;

/* An odd pitch spreads a row over the sets of the cache. */
static int64_t data_vectors(int64_t rows, int64_t k) {
    return 2 * (rows | 1) * tl_ceil_div(k, TL_VEC_BYTES);
}
static int64_t buffer_vectors(int64_t k) { return tl_ceil_div(k, TL_VEC_BYTES) + 1; }
static int64_t most_outliers(int64_t rows, int64_t k, form kind) {
    int64_t chunks = rows * tl_ceil_div(k, CHUNK);
    return kind == BYTES ? chunks / CHUNKS_FOR_AN_OUTLIER
                         : chunks / CHUNKS_FOR_AN_OUTLIER_OF_HALVES;
}

static int64_t scratch_bytes(int64_t rows, int64_t k) {
    return (data_vectors(rows, k) + 2 * buffer_vectors(k)) * TL_VEC_BYTES +
           most_outliers(rows, k, BYTES_IN_HALVES) * (int64_t)sizeof(outlier);
}

TL_INLINE tl_vb choose(tl_vb mask, tl_vb yes, tl_vb no) { return (mask & yes) | (~mask & no); }

#if defined(TL_VEC_BYTE_PAIRS)
/* Pairs of products saturate unless the bytes are small, so a zero point is moved down to 64. */
typedef struct screen {
    tl_vb zero_point, centre, lowest, highest;
} screen;

static screen screen_for(int zero_point, int centre) {
    int lowest = zero_point - centre, highest = centre ? TL_MIN(lowest + 127, 255) : 255;
    tl_vb none = {0};
    return (screen){(uint8_t)zero_point + none, (uint8_t)centre + none, (uint8_t)lowest + none,
                    (uint8_t)highest + none};
}

TL_INLINE tl_vb excess(tl_vb a, tl_vb b) {
    return (tl_vb)TL_X86(subs_epu8, (tl_x86_bits)a, (tl_x86_bits)b);
}

/* Not zero in the quads that share a sum which could overflow. */
TL_INLINE tl_vi find_outliers(const screen *by, tl_vb bytes, form kind, bool is_centred) {
    tl_vb distances = bytes;
    if (is_centred)
        distances = excess(bytes, by->zero_point) | excess(by->zero_point, bytes) |
                    (tl_vb)((excess(bytes, by->highest) | excess(by->lowest, bytes)) != 0);
    tl_vs sums = tl_vb_pair_products(distances, 1 + (tl_vb){0});
    sums += (tl_vs)TL_X86(shuffle_epi32, (tl_x86_bits)sums, 0xb1); /* neighbouring quads */
    if (kind == BYTES)
        sums += (tl_vs)TL_X86(shuffle_epi32, (tl_x86_bits)sums, 0x4e); /* the chunk's halves */
    return (tl_vi)(sums > 254);
}

/* Moves the quads that were found to the outliers. False if there is no room for them. */
static __attribute__((noinline)) bool set_aside(block_of_a *a, int64_t room, int64_t row,
                                                int64_t vector, tl_vb bytes, tl_vi found,
                                                int zero_point) {
    tl_vs even = (tl_vb_even(bytes) - (int16_t)zero_point) & (tl_vs)(found != 0);
    tl_vs odd = (tl_vb_odd(bytes) - (int16_t)zero_point) & (tl_vs)(found != 0);
    for (int64_t c = 0; c < CHUNKS_IN_A_VECTOR; c++) {
        if (!(found[c * QUADS] | found[c * QUADS + QUADS / 2])) continue;
        if (a->outlier_count >= room) return false;
        outlier *next = &a->outliers[a->outlier_count++];
        next->row = row;
        next->chunk = vector * CHUNKS_IN_A_VECTOR + c;
        memcpy(next->even, (const char *)&even + c * CHUNK, CHUNK);
        memcpy(next->odd, (const char *)&odd + c * CHUNK, CHUNK);
    }
    return true;
}
#endif

#if defined(TL_VEC_NEON) && defined(TL_VEC_DOT)
enum { SIGN_OF_BYTES = 0x80 }; /* NEON's factors are both signed */
#define dot_of_bytes(sums, a, b) vdotq_s32((sums), (int8x16_t)(a), (int8x16_t)(b))
#else
enum { SIGN_OF_BYTES = 0 };
#define dot_of_bytes tl_dot
#endif

static uint32_t sum_of_row(const uint8_t *row, int64_t k, int zero_point) {
    uint32_t sum = 0;
    for (int64_t i = 0; i < k; i++) sum += (uint32_t)(row[i] - zero_point);
    return sum;
}

/* False if there are too many outliers. */
TL_INLINE bool lay_out(block_of_a *a, const tl_integer_product *product,
                       const tl_integer_block *block, form kind, bool is_centred) {
    int64_t k = tl_integer_product_depth(product), vectors = a->vectors, pitch = a->pitch;
    int zero_point = product->a_zero_point;
    tl_vb padding = (uint8_t)zero_point + (tl_vb){0}, is_in_last = {0}, all_bits = {0};
    memset(&is_in_last, 0xff, (size_t)(k - (vectors - 1) * TL_VEC_BYTES));
    tl_vb *data = a->data;
    a->form = kind;
    a->outlier_count = 0;
    a->residue = kind == WIDE ? 0 : (uint32_t)zero_point - (kind == BYTES ? SIGN_OF_BYTES : 0);
#if defined(TL_VEC_BYTE_PAIRS)
    screen by = screen_for(zero_point, a->centre);
    if (kind != THIN) a->residue = 0;
#else
    (void)is_centred;
#endif
    tl_row_reader reader = tl_read_rows_from(product, block->group, block->row);
    /* A row is gathered one ahead, so that its small stores have ended when it is read. */
    uint8_t *buffers[] = {a->buffers, a->buffers + buffer_vectors(k) * TL_VEC_BYTES};
    const uint8_t *next = tl_next_row(&reader, buffers[0]);
    bool sums_rows = product->has_weight_zero_points;
    for (int64_t r = 0, rows = block->rows; r < rows; r++) {
        const uint8_t *row = next;
        if (r + 1 < rows) next = tl_next_row(&reader, buffers[(r + 1) & 1]);
        if (sums_rows) a->row_sums[r] = sum_of_row(row, k, zero_point);
        for (int64_t v = 0; v < vectors; v++) {
            tl_vb bytes = tl_vb_load(row + v * TL_VEC_BYTES);
            if (v == vectors - 1) bytes = choose(is_in_last, bytes, padding);
            if (kind == THIN) {
                all_bits |= data[r * vectors + v] = bytes;
            } else if (kind == WIDE) {
                data[2 * (v * pitch + r)] = (tl_vb)(tl_vb_even(bytes) - (int16_t)zero_point);
                data[2 * (v * pitch + r) + 1] = (tl_vb)(tl_vb_odd(bytes) - (int16_t)zero_point);
            } else {
#if defined(TL_VEC_BYTE_PAIRS)
                tl_vi found = find_outliers(&by, bytes, kind, is_centred);
                if (TL_UNLIKELY(tl_vb_any((tl_vb)found))) {
                    /* Giving up early wastes less. */
                    int64_t room = most_outliers(TL_MIN(2 * r + 8, rows), k, kind);
                    if (!set_aside(a, room, r, v, bytes, found, zero_point)) return false;
                    bytes = choose((tl_vb)(found != 0), padding, bytes);
                }
                if (is_centred) bytes -= by.lowest;
#endif
                data[v * pitch + r] = bytes ^ SIGN_OF_BYTES;
            }
        }
    }
    a->is_small = !tl_vb_any((tl_vb)(all_bits > 127));
    return true;
}

static __attribute__((noinline)) void
lay_out_block(block_of_a *a, const tl_integer_product *product, const tl_integer_block *block) {
    if (block->rows <= THIN_ROWS) {
        lay_out(a, product, block, THIN, false);
        return;
    }
#if defined(TL_VEC_BYTE_PAIRS)
    a->centre = (uint8_t)TL_MIN(product->a_zero_point, 64);
    if (a->centre ? lay_out(a, product, block, BYTES, true)
                  : lay_out(a, product, block, BYTES, false))
        return;
    if (lay_out(a, product, block, BYTES_IN_HALVES, a->centre)) return;
#elif defined(TL_VEC_DOT)
    if (lay_out(a, product, block, BYTES, false)) return;
#endif
    lay_out(a, product, block, WIDE, false);
}

/* Multiplying. */

typedef struct row_sums {
    tl_vi at[VECTORS];
} row_sums;

/* Where the first row has a chunk. `spread` is how many vectors stand for one of bytes. */
TL_INLINE const uint8_t *chunk_of(const block_of_a *a, int64_t c, int64_t spread) {
    uint64_t index = (uint64_t)c;
    return (const uint8_t *)(a->data + spread * a->pitch * (int64_t)(index / CHUNKS_IN_A_VECTOR)) +
           index % CHUNKS_IN_A_VECTOR * CHUNK;
}

TL_INLINE void multiply_thin(row_sums *sums, int64_t rows, const block_of_a *a, const panel *b,
                             bool is_small) {
    for (int64_t r = 0; r < rows; r++) {
        const uint8_t *row = (const uint8_t *)(a->data + r * a->vectors);
        tl_vi parts[QUADS][VECTORS] = {0};
        for (int64_t c = 0; c < a->chunks; c++, row += CHUNK) {
            TL_UNROLL
            for (int64_t q = 0; q < QUADS; q++) {
                tl_vb quad = tl_vb_splat_quad(row + 4 * q);
                TL_UNROLL
                for (int v = 0; v < VECTORS; v++)
                    parts[q][v] = is_small
                                      ? tl_dot_small(parts[q][v], quad, b->chunks[c].quads[q][v])
                                      : tl_dot(parts[q][v], quad, b->chunks[c].quads[q][v]);
            }
        }
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[r].at[v] =
                tl_vi_add(tl_vi_add(parts[0][v], parts[1][v]), tl_vi_add(parts[2][v], parts[3][v]));
    }
}

/* One vector of a chunk's columns, for `rows` rows whose halves are `step` bytes apart. */
TL_INLINE void add_wide(row_sums *sums, int64_t rows, const uint8_t *even, const uint8_t *odd,
                        int64_t step, const chunk *b, int v) {
    tl_vs evens[QUADS], odds[QUADS];
    TL_UNROLL
    for (int q = 0; q < QUADS; q++) {
        evens[q] = tl_vb_signed_even(b->quads[q][v]);
        odds[q] = tl_vb_signed_odd(b->quads[q][v]);
    }
    for (int64_t r = 0; r < rows; r++, even += step, odd += step) {
        tl_vi sum = sums[r].at[v];
        TL_UNROLL
        for (int64_t q = 0; q < QUADS; q++)
            sum = tl_vi_add(sum, tl_vs_dot((tl_vs)tl_vb_splat_quad(even + 4 * q), evens[q]) +
                                     tl_vs_dot((tl_vs)tl_vb_splat_quad(odd + 4 * q), odds[q]));
        sums[r].at[v] = sum;
    }
}

static void multiply_wide(row_sums *sums, const block_of_a *a, const panel *b) {
    memset(sums, 0, (size_t)a->rows * sizeof *sums);
    for (int64_t c = 0; c < a->chunks; c++) {
        const uint8_t *even = chunk_of(a, c, 2);
        for (int v = 0; v < VECTORS; v++)
            add_wide(sums, a->rows, even, even + TL_VEC_BYTES, 2 * (int64_t)TL_VEC_BYTES,
                     &b->chunks[c], v);
    }
}

#if defined(TL_VEC_BYTE_PAIRS)
/* The quads [first, end) of a chunk. The 16-bit sums start as those of the centre, negated, so they
 * come right although they may wrap on the way. */
TL_INLINE void add_quads(tl_vi *sums, const uint8_t *bytes, const chunk *b, const tl_vus *start,
                         int64_t first, int64_t end) {
    tl_vus pairs[VECTORS] = {start[0], start[1]};
    TL_UNROLL
    for (int64_t q = first; q < end; q++) {
        tl_vb quad = tl_vb_splat_quad(bytes + 4 * q);
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            pairs[v] += (tl_vus)tl_vb_pair_products(quad, b->quads[q][v]);
            TL_KEEP_IN_REGISTER(pairs[v]);
        }
    }
    TL_UNROLL
    for (int v = 0; v < VECTORS; v++)
        sums[v] = tl_vi_add(sums[v], tl_vs_dot((tl_vs)pairs[v], 1 + (tl_vs){0}));
}
#else
TL_INLINE void add_quads(tl_vi *sums, const uint8_t *bytes, const chunk *b, const tl_vus *start,
                         int64_t first, int64_t end) {
    (void)start;
    TL_UNROLL
    for (int64_t q = first; q < end; q++) {
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[v] = dot_of_bytes(sums[v], tl_vb_splat_quad(bytes + 4 * q), b->quads[q][v]);
    }
}
#endif

/* `span` quads share a sum. */
TL_INLINE void add_bytes(row_sums *sums, const block_of_a *a, int64_t c, const chunk *weights,
                         bool is_first, int span, bool is_centred) {
    const uint8_t *bytes = chunk_of(a, c, 1);
    chunk b;
    tl_vus starts[QUADS][VECTORS] = {0};
    TL_UNROLL
    for (int i = 0; i < QUADS * VECTORS; i++) {
        int q = i / VECTORS, v = i % VECTORS;
        b.quads[q][v] = weights->quads[q][v];
#if defined(TL_VEC_BYTE_PAIRS)
        if (is_centred)
            starts[q / span][v] -=
                (tl_vus)tl_vb_pair_products(a->centre + (tl_vb){0}, b.quads[q][v]);
#else
        (void)is_centred;
#endif
    }
    const row_sums *end = sums + a->rows;
#pragma GCC unroll 2
    for (; sums < end; sums++, bytes += TL_VEC_BYTES) {
        tl_vi sum[VECTORS];
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++) sum[v] = is_first ? (tl_vi){0} : sums->at[v];
        TL_UNROLL
        for (int q = 0; q < QUADS; q += span)
            add_quads(sum, bytes, &b, starts[q / span], q, q + span);
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++) sums->at[v] = sum[v];
    }
}

TL_INLINE void multiply_bytes(row_sums *sums, const block_of_a *a, const panel *b, int span,
                              bool is_centred) {
    enum { CHUNKS_AHEAD = 4, LINE = 64 };
    add_bytes(sums, a, 0, b->chunks, true, span, is_centred);
    for (int64_t c = 1; c < a->chunks; c++) {
        TL_UNROLL
        for (size_t i = 0; i < sizeof(chunk); i += LINE)
            tl_fetch_line((uintptr_t)&b->chunks[c] + CHUNKS_AHEAD * sizeof(chunk) + i);
        add_bytes(sums, a, c, &b->chunks[c], false, span, is_centred);
    }
    for (const outlier *at = a->outliers; at < a->outliers + a->outlier_count; at++) {
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++)
            add_wide(sums + at->row, 1, (const uint8_t *)at->even, (const uint8_t *)at->odd, 0,
                     &b->chunks[at->chunk], v);
    }
}

static __attribute__((noinline)) void multiply_panel(row_sums *sums, const block_of_a *a,
                                                     const panel *b) {
    if (a->form == THIN && a->is_small) multiply_thin(sums, a->rows, a, b, true);
    else if (a->form == THIN) multiply_thin(sums, a->rows, a, b, false);
    else if (a->form == WIDE) multiply_wide(sums, a, b);
#if defined(TL_VEC_BYTE_PAIRS)
    else if (a->form == BYTES_IN_HALVES && a->centre) multiply_bytes(sums, a, b, QUADS / 2, true);
    else if (a->form == BYTES_IN_HALVES) multiply_bytes(sums, a, b, QUADS / 2, false);
    else if (a->centre) multiply_bytes(sums, a, b, QUADS, true);
#endif
    else multiply_bytes(sums, a, b, QUADS, false);
}

/* Ending. */

TL_INLINE void take_off_zero_points(row_sums *sums, int64_t rows, const block_of_a *a,
                                    const panel *b, bool has_weight_zero_points) {
    TL_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        tl_vu residue = b->sums[v] * a->residue;
        for (int64_t r = 0; r < rows; r++) {
            tl_vu sum = (tl_vu)sums[r].at[v] - residue;
            if (has_weight_zero_points) sum -= b->zero_points[v] * a->row_sums[r];
            sums[r].at[v] = (tl_vi)sum;
        }
    }
}

/* Where a panel's results go. */
typedef struct corner {
    int64_t channel, offset, pitch;
    int columns;
} corner;

TL_INLINE int lanes_of(const corner *at, int v) {
    return TL_MAX(0, TL_MIN(TL_LANES, at->columns - v * TL_LANES));
}

TL_INLINE tl_vf bias_of(const tl_integer_product *product, const corner *at, int v) {
    const float *bias = product->ending.bias;
    if (!bias || !lanes_of(at, v)) return (tl_vf){0};
    return tl_load_lanes(bias + at->channel + (int64_t)v * TL_LANES, lanes_of(at, v));
}

TL_INLINE void store_bytes(const tl_integer_product *product, const row_sums *sums, int64_t rows,
                           const panel *b, corner at) {
    tl_vgrid grid = tl_vgrid_of(&product->ending.output);
    tl_vending low = tl_vending_of(&product->ending, b->scales[0], bias_of(product, &at, 0));
    tl_vending high = tl_vending_of(&product->ending, b->scales[1], bias_of(product, &at, 1));
    uint8_t *to = product->bytes + at.offset;
    for (int64_t r = 0; r < rows; r++) {
        uint8_t whole[WIDTH];
        tl_vi first = tl_requantize(sums[r].at[0], &low, &grid);
        tl_vi_store_bytes(at.columns == WIDTH ? to + r * at.pitch : whole, first,
                          at.columns == TL_LANES ? first
                                                 : tl_requantize(sums[r].at[1], &high, &grid));
        if (at.columns < WIDTH) memcpy(to + r * at.pitch, whole, (size_t)at.columns);
    }
}

TL_INLINE void store_floats(const tl_integer_product *product, const row_sums *sums, int64_t rows,
                            const panel *b, corner at) {
    tl_vf least = tl_vf_splat(product->rectifies ? 0 : -__builtin_inff());
    tl_vf units[VECTORS], biases[VECTORS];
    TL_UNROLL
    for (int v = 0; v < VECTORS; v++) {
        units[v] = b->scales[v] * product->ending.input_scale;
        biases[v] = bias_of(product, &at, v);
    }
    const float *residual = product->residual;
    float *floats = product->floats;
    for (int64_t r = 0; r < rows; r++) {
        TL_UNROLL
        for (int v = 0; v < VECTORS; v++) {
            int lanes = lanes_of(&at, v);
            if (lanes == 0) continue;
            int64_t offset = at.offset + r * at.pitch + (int64_t)v * TL_LANES;
            tl_vf result = tl_vf_fma(tl_vi_to_floats(sums[r].at[v]), units[v], biases[v]);
            if (residual) result += tl_load_lanes(residual + offset, lanes);
            tl_store_lanes(floats + offset, tl_vf_max(least, result), lanes);
        }
    }
}

static __attribute__((noinline)) void store_last_panel(const tl_integer_product *product,
                                                       const row_sums *sums, int64_t rows,
                                                       const panel *b, corner at) {
    if (product->floats) store_floats(product, sums, rows, b, at);
    else if (at.columns != TL_LANES) store_bytes(product, sums, rows, b, at);
    else store_bytes(product, sums, rows, b, (corner){at.channel, at.offset, at.pitch, TL_LANES});
}

/* `is_a_step` is for the one row of small bytes that a recurrent layer has at each step. */
TL_INLINE void multiply_panels(const tl_integer_product *whole, const tl_integer_block *block,
                               const block_of_a *a, bool is_a_step) {
    const tl_integer_product product = *whole; /* which no store of bytes can change */
    int64_t bytes = panel_bytes(tl_integer_product_depth(&product)), rows = is_a_step ? 1 : a->rows;
    int64_t pitch = product.groups * product.n, first = block->panel, end = block->end_panel;
    const char *panels =
        (const char *)product.panels + block->group * tl_ceil_div(product.n, WIDTH) * bytes;
    for (int64_t i = first; i < end; i++) {
        int64_t index = product.backwards ? first + end - 1 - i : i;
        const panel *b = (const panel *)(panels + index * bytes);
        _Alignas(64) row_sums sums[TL_INTEGER_BLOCK_ROWS];
        if (is_a_step) multiply_thin(sums, 1, a, b, true);
        else multiply_panel(sums, a, b);
        if (product.has_weight_zero_points) take_off_zero_points(sums, rows, a, b, true);
        else if (a->residue) take_off_zero_points(sums, rows, a, b, false);
        int64_t channel = block->group * product.n + index * WIDTH,
                left = product.n - index * WIDTH;
        corner at = {channel, block->row * pitch + channel, pitch, WIDTH};
        if (left < WIDTH)
            store_last_panel(whole, sums, rows, b, (corner){channel, at.offset, pitch, (int)left});
        else if (product.floats) store_floats(&product, sums, rows, b, at);
        else store_bytes(&product, sums, rows, b, at);
    }
}

static void multiply(const tl_integer_product *product, const tl_integer_block *block,
                     void *scratch) {
    int64_t k = tl_integer_product_depth(product), rows = block->rows;
    block_of_a a;
    a.rows = rows;
    a.chunks = tl_ceil_div(k, CHUNK);
    a.vectors = tl_ceil_div(k, TL_VEC_BYTES);
    a.data = scratch;
    a.pitch = rows | 1;
    a.buffers = (uint8_t *)(a.data + data_vectors(rows, k));
    a.outliers = (outlier *)(a.data + data_vectors(rows, k) + 2 * buffer_vectors(k));
    a.centre = 0;
    lay_out_block(&a, product, block);
    if (rows == 1 && a.is_small) multiply_panels(product, block, &a, true);
    else multiply_panels(product, block, &a, false);
}

const tl_integer_product_kernels TL_FOR_THIS_ISA(tl_integer_products) = {WIDTH, panel_bytes, pack,
                                                                         scratch_bytes, multiply};
