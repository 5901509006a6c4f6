/* The inner loops of products with int8 and int4 weights. A group is summed in integers, and then
 * added to floats at its own scale. */
#include "kernels/simd/strip_sums.h"

enum { BYTES_AHEAD = 1536 };

/* Draws `bytes` at an offset of the panel's strips into the cache. They may lie past any buffer. */
TL_INLINE void prefetch(const tl_strip_panel *panel, int64_t offset, int64_t bytes) {
    for (int64_t strip = 0; strip * TL_STRIP_WIDTH < TL_PANEL_WIDTH; strip++) {
        uintptr_t at = (uintptr_t)panel->strip + (uintptr_t)(strip * panel->strip_bytes + offset);
        TL_UNROLL
        for (int64_t i = 0; i < bytes; i += TL_LINE_BYTES) tl_fetch_line(at + (uintptr_t)i);
    }
}

TL_INLINE int64_t to_next_panel(const tl_strip_panel *panel) {
    return tl_ceil_div(TL_PANEL_WIDTH, TL_STRIP_WIDTH) * panel->strip_bytes;
}

/* A term is a vector of weights that meets one quad of A: two weights of int8 in 16 bits each, or
 * four of int4 in a byte each. */
TL_INLINE int terms_in_group(tl_packing packing) {
    return TL_GROUP_DEPTH / (packing == TL_PACKED_INT8 ? 2 : 4);
}

/* An even term and the next, of the group whose codes start at the panel's `strip`. */
TL_INLINE void read_two_terms(tl_packing packing, const tl_strip_panel *codes, int v, int64_t term,
                              tl_vb *terms) {
    int64_t offset = term * 2 * TL_STRIP_WIDTH;
    if (packing == TL_PACKED_INT8) {
        terms[0] = (tl_vb)tl_vs_load_signed_bytes(tl_in_panel(codes, v, offset, 2));
        terms[1] =
            (tl_vb)tl_vs_load_signed_bytes(tl_in_panel(codes, v, offset + 2L * TL_STRIP_WIDTH, 2));
        return;
    }
    tl_vus both = (tl_vus)tl_vb_load(tl_in_panel(codes, v, offset, 4));
    TL_KEEP_IN_REGISTER(both);
    terms[0] = (tl_vb)(both & 0x0f0f);
    terms[1] = (tl_vb)(both >> 4 & 0x0f0f);
}

/* Where bytes are multiplied in pairs, a whole group of int4 fits in their 16 bits. */
TL_INLINE tl_vi add_term(tl_packing packing, tl_vi sum, tl_vb weights, tl_vb a) {
    if (packing == TL_PACKED_INT8) return tl_vi_add(sum, tl_vs_dot((tl_vs)weights, (tl_vs)a));
#if defined(TL_VEC_BYTE_PAIRS)
    return (tl_vi)((tl_vus)sum + (tl_vus)tl_vb_pair_products(weights, a));
#else
    return tl_dot_small(sum, weights, a);
#endif
}

TL_INLINE tl_vf total_of(tl_packing packing, tl_vi sum) {
#if defined(TL_VEC_BYTE_PAIRS)
    if (packing == TL_PACKED_INT4) sum = tl_vs_dot((tl_vs)sum, 1 + (tl_vs){0});
#endif
    (void)packing;
    return tl_vi_to_floats(sum);
}

typedef struct group_scales {
    tl_vf squared_steps[TL_TILE_VECTORS], zeros[TL_TILE_VECTORS];
} group_scales;

TL_INLINE void read_scales(tl_packing packing, const tl_strip_panel *panel, int64_t group,
                           group_scales *scales) {
    int64_t offset = tl_steps_offset(packing, group);
    TL_UNROLL
    for (int v = 0; v < TL_TILE_VECTORS; v++) {
        const uint8_t *steps = tl_in_panel(panel, v, offset, 1);
        scales->squared_steps[v] = tl_load_squared_steps(steps);
        if (packing == TL_PACKED_INT4)
            scales->zeros[v] = tl_vi_to_floats(tl_vi_load_bytes(steps + TL_STRIP_WIDTH));
    }
}

TL_INLINE int64_t bytes_of_group_of_a(tl_packing packing) {
    return packing == TL_PACKED_INT8 ? sizeof(tl_short_group) : sizeof(tl_byte_group);
}

TL_INLINE tl_vf add_group(tl_packing packing, tl_vf sum, tl_vi products, const char *a,
                          const group_scales *scales, int v) {
    tl_vf total = total_of(packing, products);
    if (packing == TL_PACKED_INT4) {
        const tl_byte_group *group = (const tl_byte_group *)a;
        total = tl_vf_fma(-scales->zeros[v], tl_vf_splat(group->sum), total * group->scale);
    }
    return tl_vf_fma(total, scales->squared_steps[v], sum);
}

/* What the panel's sums are still to be multiplied by. */
TL_INLINE tl_vf units_of(tl_packing packing, const tl_strip_panel *panel, int v) {
    return tl_vf_load(tl_in_panel(panel, v, 0, sizeof(float))) * tl_unit_of_peak(packing);
}

/* One row reads the strips where they lie, as fast as memory gives them. */

/* Keeps gcc from working out every address that follows from a pointer ahead of a loop. */
TL_INLINE const char *settled(const char *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

/* `codes` is the panel with its strip moved on to the group's codes. */
TL_INLINE void add_group_of_row(tl_packing packing, const tl_strip_panel *codes,
                                const group_scales *scales, const char *a, tl_vf *sums) {
    prefetch(codes, BYTES_AHEAD, tl_group_bytes(packing));
    tl_vi products[TL_TILE_VECTORS] = {0};
    TL_UNROLL
    for (int64_t term = 0; term < terms_in_group(packing); term += 2) {
        tl_vb x[] = {tl_vb_splat_quad(a + 4 * term), tl_vb_splat_quad(a + 4 * term + 4)};
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++) {
            tl_vb weights[2];
            read_two_terms(packing, codes, v, term, weights);
            products[v] = add_term(packing, products[v], weights[0], x[0]);
            products[v] = add_term(packing, products[v], weights[1], x[1]);
            TL_KEEP_IN_REGISTER(products[v]);
        }
    }
    TL_UNROLL
    for (int v = 0; v < TL_TILE_VECTORS; v++)
        sums[v] = add_group(packing, sums[v], products[v], a, scales, v);
}

TL_INLINE void multiply_row_as(tl_packing packing, const tl_strip_product *product,
                               const tl_strip_panel *panels, int64_t count) {
    const tl_strip_product p = *product;
    const int64_t head_bytes = p.codes_offset - p.first_group * tl_group_bytes(packing);
    tl_vf *sums = (tl_vf *)p.sums;
    for (int64_t i = 0; i < count; i++) {
        memset(sums + i * TL_TILE_VECTORS, 0, TL_PANEL_WIDTH * sizeof(float));
        /* The groups draw in what lies ahead of their codes; this is for the scales before them. */
        for (int64_t at = 0; at < head_bytes; at += TL_LINE_BYTES)
            prefetch(&panels[i], BYTES_AHEAD + at, TL_LINE_BYTES);
    }
    for (int64_t group = 0; group < p.groups; group++)
        for (int64_t i = 0; i < count; i++) {
            tl_strip_panel codes = panels[i];
            group_scales scales;
            read_scales(packing, &codes, p.first_group + group, &scales);
            codes.strip = settled(codes.strip + p.codes_offset + group * tl_group_bytes(packing));
            add_group_of_row(packing, &codes, &scales,
                             settled((const char *)p.a + group * bytes_of_group_of_a(packing)),
                             sums + i * TL_TILE_VECTORS);
        }
    float scale = packing == TL_PACKED_INT8 ? p.row_scales[0] : 1;
    for (int64_t i = 0; i < count; i++, sums += TL_TILE_VECTORS) {
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++)
            sums[v] = sums[v] * units_of(packing, &panels[i], v) * scale;
    }
}

static void multiply_row(const tl_strip_product *product, const tl_strip_panel *panels, int count) {
    if (product->packing == TL_PACKED_INT8) multiply_row_as(TL_PACKED_INT8, product, panels, count);
    else multiply_row_as(TL_PACKED_INT4, product, panels, count);
}

/* Several rows share the unpacking. */

enum { ROOM_TERMS = TL_PASS_GROUPS_OF_INT8 * TL_GROUP_DEPTH / 2 };
_Static_assert(TL_PASS_GROUPS_OF_INT4 <= 2 * TL_PASS_GROUPS_OF_INT8, "int4 fits the room too");

typedef struct unpacked_panel {
    tl_vb terms[ROOM_TERMS * TL_TILE_VECTORS];
    group_scales scales[TL_PASS_GROUPS_OF_INT4];
    tl_vf units[TL_TILE_VECTORS];
} unpacked_panel;

TL_INLINE void unpack(tl_packing packing, const tl_strip_product *p, tl_strip_panel panel,
                      unpacked_panel *room) {
    const int64_t to_next = to_next_panel(&panel);
    tl_vb *terms = room->terms;
    for (int64_t group = 0; group < p->groups; group++) {
        tl_strip_panel codes = panel;
        codes.strip = settled(codes.strip + p->codes_offset + group * tl_group_bytes(packing));
        prefetch(&codes, to_next, tl_group_bytes(packing));
        prefetch(&panel, to_next + tl_steps_offset(packing, p->first_group + group), 1);
        read_scales(packing, &panel, p->first_group + group, &room->scales[group]);
        TL_UNROLL
        for (int term = 0; term < terms_in_group(packing);
             term += 2, terms += 2L * TL_TILE_VECTORS) {
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++) {
                tl_vb two[2];
                read_two_terms(packing, &codes, v, term, two);
                terms[v] = two[0];
                terms[TL_TILE_VECTORS + v] = two[1];
            }
        }
    }
    prefetch(&panel, to_next, 1);
    for (int v = 0; v < TL_TILE_VECTORS; v++) room->units[v] = units_of(packing, &panel, v);
}

TL_INLINE void multiply_tile(tl_packing packing, int rows, const tl_strip_product *p,
                             const unpacked_panel *room, int64_t row) {
    const int64_t size = bytes_of_group_of_a(packing), groups = p->groups;
    const char *a = (const char *)p->a + row * groups * size;
    const tl_vb *terms = room->terms;
    tl_vf sums[TL_STRIP_TILE_ROWS][TL_TILE_VECTORS] = {0};
    for (int64_t group = 0; group < groups; group++, a += rows * size) {
        tl_vi products[TL_STRIP_TILE_ROWS][TL_TILE_VECTORS] = {0};
        TL_UNROLL
        for (int64_t term = 0; term < terms_in_group(packing); term++, terms += TL_TILE_VECTORS) {
            TL_UNROLL
            for (int r = 0; r < rows; r++) {
                tl_vb x = tl_vb_splat_quad(a + r * size + 4 * term);
                TL_UNROLL
                for (int v = 0; v < TL_TILE_VECTORS; v++) {
                    products[r][v] = add_term(packing, products[r][v], terms[v], x);
                    TL_KEEP_IN_REGISTER(products[r][v]);
                }
            }
        }
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++)
                sums[r][v] = add_group(packing, sums[r][v], products[r][v], a + r * size,
                                       &room->scales[group], v);
        }
    }
    tl_vf *to = (tl_vf *)p->sums + row * TL_TILE_VECTORS;
    TL_UNROLL
    for (int r = 0; r < rows; r++) {
        float scale = packing == TL_PACKED_INT8 ? p->row_scales[row + r] : 1;
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++) *to++ = sums[r][v] * room->units[v] * scale;
    }
}

typedef void tile_fn(const tl_strip_product *p, const unpacked_panel *room, int64_t row);

#define DEFINE_TILE(name, packing, rows)                                                           \
    static void name##_of_##rows(const tl_strip_product *p, const unpacked_panel *room,            \
                                 int64_t row) {                                                    \
        multiply_tile(packing, rows, p, room, row);                                                \
    }
#define DEFINE_TILES(rows)                                                                         \
    DEFINE_TILE(int8_tile, TL_PACKED_INT8, rows) DEFINE_TILE(int4_tile, TL_PACKED_INT4, rows)
TL_EACH_STRIP_TILE_HEIGHT(DEFINE_TILES)
#define NAME_TILES(rows) [rows] = {int8_tile_of_##rows, int4_tile_of_##rows},
static tile_fn *const tiles[][2] = {TL_EACH_STRIP_TILE_HEIGHT(NAME_TILES)};

static void multiply_rows(const tl_strip_product *product, const tl_strip_panel *panel) {
    unpacked_panel room;
    if (product->packing == TL_PACKED_INT8) unpack(TL_PACKED_INT8, product, *panel, &room);
    else unpack(TL_PACKED_INT4, product, *panel, &room);
    for (int64_t row = 0, rows; row < product->rows; row += rows) {
        rows = tl_strip_tile_height(product->rows - row);
        tiles[rows][product->packing == TL_PACKED_INT4](product, &room, row);
    }
}

const tl_strip_sum_kernels TL_FOR_THIS_ISA(tl_strip_sums) = {multiply_row, multiply_rows};
