/* The inner loops of products with int8 and int4 weights. A group is summed in integers, and then
 * added to floats at its own scale. */
#include "kernels/simd/strip_sums.h"

enum { CACHE_LINE = 64, BYTES_AHEAD = 2048 };

/* Draws `bytes` at an offset of the panel's strips into the cache. They may lie past any buffer. */
TL_INLINE void prefetch(const tl_strip_panel *panel, int64_t offset, int64_t bytes) {
    for (int64_t strip = 0; strip * TL_STRIP_WIDTH < TL_PANEL_WIDTH; strip++) {
        uintptr_t at = (uintptr_t)panel->strip + (uintptr_t)(strip * panel->strip_bytes + offset);
        TL_UNROLL
        for (int64_t i = 0; i < bytes; i += CACHE_LINE)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its buffer */
            __builtin_prefetch((const void *)(at + (uintptr_t)i), 0, 3);
    }
}

/* With few registers to spare, gcc spills sums if it may regroup the additions. */
#if defined(TL_VEC_AVX2)
#define SETTLE(sum) __asm__ volatile("" : "+x"(sum))
#elif defined(TL_VEC_AVX512)
#define SETTLE(sum) __asm__ volatile("" : "+v"(sum))
#else
#define SETTLE(sum) (void)(sum)
#endif

/* A term is a vector of weights that meets one quad of A: two weights of int8 in 16 bits each, or
 * four of int4 in a byte each. */
TL_INLINE int terms_in_group(tl_packing packing) {
    return TL_GROUP_DEPTH / (packing == TL_PACKED_INT8 ? 2 : 4);
}

TL_INLINE tl_vb read_term(tl_packing packing, const tl_strip_panel *panel, int v, int64_t codes,
                          int64_t term) {
    if (packing == TL_PACKED_INT8)
        return (tl_vb)tl_vs_load_signed_bytes(
            tl_in_panel(panel, v, codes + term * 2 * TL_STRIP_WIDTH, 2));
    tl_vus both =
        (tl_vus)tl_vb_load(tl_in_panel(panel, v, codes + term / 2 * 4 * TL_STRIP_WIDTH, 4));
    return (tl_vb)((term % 2 ? both >> 4 : both) & 0x0f0f);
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

TL_INLINE void read_scales(tl_packing packing, const tl_strip_product *p, int64_t group,
                           group_scales *scales) {
    int64_t offset = tl_steps_offset(packing, p->first_group + group);
    TL_UNROLL
    for (int v = 0; v < TL_TILE_VECTORS; v++) {
        const uint8_t *steps = tl_in_panel(&p->panel, v, offset, 1);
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

TL_INLINE void apply_units(tl_packing packing, const tl_strip_product *p) {
    tl_vf units[TL_TILE_VECTORS], *sums = (tl_vf *)p->sums;
    TL_UNROLL
    for (int v = 0; v < TL_TILE_VECTORS; v++)
        units[v] =
            tl_vf_load(tl_in_panel(&p->panel, v, 0, sizeof(float))) * tl_unit_of_peak(packing);
    for (int64_t row = 0; row < p->rows; row++, sums += TL_TILE_VECTORS) {
        float scale = packing == TL_PACKED_INT8 ? p->row_scales[row] : 1;
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++) sums[v] = sums[v] * units[v] * scale;
    }
}

/* One row reads the strips where they lie, as fast as memory gives them. */
TL_INLINE void multiply_row(tl_packing packing, const tl_strip_product *p) {
    const tl_strip_panel panel = p->panel;
    tl_vf sums[TL_TILE_VECTORS] = {0};
    const char *a = p->a;
    int64_t codes = p->codes_offset;
    prefetch(&panel, BYTES_AHEAD, codes - p->first_group * tl_group_bytes(packing));
    for (int64_t group = 0; group < p->groups; group++) {
        prefetch(&panel, codes + BYTES_AHEAD, tl_group_bytes(packing));
        tl_vi products[TL_TILE_VECTORS] = {0};
        TL_UNROLL
        for (int64_t term = 0; term < terms_in_group(packing); term++) {
            tl_vb x = tl_vb_splat_quad(a + 4 * term);
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++) {
                products[v] =
                    add_term(packing, products[v], read_term(packing, &panel, v, codes, term), x);
                SETTLE(products[v]);
            }
        }
        group_scales scales;
        read_scales(packing, p, group, &scales);
        TL_UNROLL
        for (int v = 0; v < TL_TILE_VECTORS; v++)
            sums[v] = add_group(packing, sums[v], products[v], a, &scales, v);
        a += bytes_of_group_of_a(packing);
        codes += tl_group_bytes(packing);
    }
    memcpy(p->sums, sums, sizeof sums);
}

/* Several rows share the unpacking. */

enum { ROOM_TERMS = TL_PASS_GROUPS_OF_INT8 * TL_GROUP_DEPTH / 2 };
_Static_assert(TL_PASS_GROUPS_OF_INT4 <= 2 * TL_PASS_GROUPS_OF_INT8, "int4 fits the room too");

typedef struct unpacked_panel {
    tl_vb terms[ROOM_TERMS * TL_TILE_VECTORS];
    group_scales scales[TL_PASS_GROUPS_OF_INT4];
} unpacked_panel;

TL_INLINE void unpack(tl_packing packing, const tl_strip_product *p, unpacked_panel *room) {
    const tl_strip_panel panel = p->panel;
    const int64_t to_next = tl_ceil_div(TL_PANEL_WIDTH, TL_STRIP_WIDTH) * panel.strip_bytes;
    tl_vb *terms = room->terms;
    for (int64_t group = 0; group < p->groups; group++) {
        int64_t codes = p->codes_offset + group * tl_group_bytes(packing);
        prefetch(&panel, to_next + codes, tl_group_bytes(packing));
        prefetch(&panel, to_next + tl_steps_offset(packing, p->first_group + group), 1);
        read_scales(packing, p, group, &room->scales[group]);
        TL_UNROLL
        for (int term = 0; term < terms_in_group(packing); term++) {
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++)
                *terms++ = read_term(packing, &panel, v, codes, term);
        }
    }
    prefetch(&panel, to_next, 1);
}

TL_INLINE void multiply_tile(tl_packing packing, int rows, const unpacked_panel *room,
                             int64_t groups, const char *a, tl_vf *sums) {
    const int64_t size = bytes_of_group_of_a(packing);
    const tl_vb *terms = room->terms;
    TL_UNROLL
    for (int i = 0; i < rows * TL_TILE_VECTORS; i++) sums[i] = (tl_vf){0};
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
                    SETTLE(products[r][v]);
                }
            }
        }
        TL_UNROLL
        for (int r = 0; r < rows; r++) {
            TL_UNROLL
            for (int v = 0; v < TL_TILE_VECTORS; v++) {
                tl_vf *sum = &sums[r * TL_TILE_VECTORS + v];
                *sum =
                    add_group(packing, *sum, products[r][v], a + r * size, &room->scales[group], v);
            }
        }
    }
}

typedef void tile_fn(const unpacked_panel *room, int64_t groups, const char *a, tl_vf *sums);

#define DEFINE_TILES(rows)                                                                         \
    static void int8_tile_of_##rows(const unpacked_panel *room, int64_t groups, const char *a,     \
                                    tl_vf *sums) {                                                 \
        multiply_tile(TL_PACKED_INT8, rows, room, groups, a, sums);                                \
    }                                                                                              \
    static void int4_tile_of_##rows(const unpacked_panel *room, int64_t groups, const char *a,     \
                                    tl_vf *sums) {                                                 \
        multiply_tile(TL_PACKED_INT4, rows, room, groups, a, sums);                                \
    }
TL_EACH_STRIP_TILE_HEIGHT(DEFINE_TILES)
#define NAME_TILES(rows) [rows] = {int8_tile_of_##rows, int4_tile_of_##rows},
static tile_fn *const tiles[][2] = {TL_EACH_STRIP_TILE_HEIGHT(NAME_TILES)};

TL_INLINE void multiply_rows(tl_packing packing, const tl_strip_product *p) {
    unpacked_panel room;
    unpack(packing, p, &room);
    for (int64_t row = 0, rows; row < p->rows; row += rows) {
        rows = tl_strip_tile_height(p->rows - row);
        tiles[rows][packing == TL_PACKED_INT4](
            &room, p->groups, (const char *)p->a + row * p->groups * bytes_of_group_of_a(packing),
            (tl_vf *)p->sums + row * TL_TILE_VECTORS);
    }
}

TL_INLINE void multiply_as(tl_packing packing, const tl_strip_product *product) {
    if (product->rows == 1) multiply_row(packing, product);
    else multiply_rows(packing, product);
    apply_units(packing, product);
}

static void multiply(const tl_strip_product *product) {
    if (product->packing == TL_PACKED_INT8) multiply_as(TL_PACKED_INT8, product);
    else multiply_as(TL_PACKED_INT4, product);
}

const tl_strip_sum_kernels TL_FOR_THIS_ISA(tl_strip_sums) = {multiply};
