/* Finishes a tiling: decides how its shape is cut into tiles, and where each value's tile lies.
 *
 *   1. Dims that every stream walks as one are merged, so a contiguous tensor becomes a single row.
 *   2. A tile spans dims 0 and 1. The dim that suits it best becomes dim 1, after two very short
 *      dims have been joined into dim 0.
 *   3. A stream whose tile is contiguous is direct: the tile ops use it where it lies.
 *   4. Runs of simple tile ops become chains (chains.c), whose inner values stay in registers.
 *   5. Every other value gets a buffer, and tiles are made as large as lets those fit in L1. */
#include "tiles/parts.h"

enum {
    WORKING_SET = 16 << 10, /* bytes of buffers to aim for */
    LONGEST_TILE = 1024,
    UNBUFFERED_TILE = 8192, /* only a unit of work for threads */
    SHORT_ROW = 96,         /* below it, gathering rows costs less than a tile for each */
    TRANSPOSED_ROW = 32,
    MOST_PIECES = 8,
    THREAD_COST = 128 << 10, /* the least that is worth handing to another thread */
};

/* What the first two phases decide. */
typedef struct row_shape {
    int64_t length; /* the most of dim 0 that a tile may hold */
    bool is_whole;  /* that is all of dim 0 */
    bool is_alone;  /* a tile has a single row */
} row_shape;

static int64_t widest_element(const tl_tiling *tiling) {
    int64_t widest = 1;
    for (int v = 0; v < tiling->value_count; v++)
        widest = TL_MAX(widest, tl_dtype_size(tiling->values[v].dtype));
    return widest;
}

/* The dims. */

static void move_dim(tl_tiling *tiling, int to, int from) {
    tiling->sizes[to] = tiling->sizes[from];
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->streams[s].strides[to] = tiling->streams[s].strides[from];
}

/* Merges the neighbours that every stream allows, and leaves at least two dims. */
static void merge_dims(tl_tiling *tiling) {
    int rank = TL_MIN(tiling->rank, 1);
    for (int d = 1; d < tiling->rank; d++) {
        bool merges = true;
        for (int s = 0; s < tiling->stream_count; s++) {
            const int64_t *strides = tiling->streams[s].strides;
            merges &= strides[d] == tl_wrapping_mul(strides[rank - 1], tiling->sizes[rank - 1]);
        }
        if (merges)
            tiling->sizes[rank - 1] = tl_wrapping_mul(tiling->sizes[rank - 1], tiling->sizes[d]);
        else move_dim(tiling, rank++, d);
    }
    for (; rank < 2; rank++) {
        tiling->sizes[rank] = 1;
        for (int s = 0; s < tiling->stream_count; s++)
            tiling->streams[s].strides[rank] = tiling->streams[s].size;
    }
    tiling->rank = rank;
}

static void make_second_dim(tl_tiling *tiling, int dim) {
    int64_t size = tiling->sizes[1];
    tiling->sizes[1] = tiling->sizes[dim];
    tiling->sizes[dim] = size;
    for (int s = 0; s < tiling->stream_count; s++) {
        int64_t *strides = tiling->streams[s].strides, stride = strides[1];
        strides[1] = strides[dim];
        strides[dim] = stride;
    }
}

/* So the streams that are contiguous stay direct, and only what is broadcast is gathered. */
static void join_short_dims(tl_tiling *tiling) {
    if (tiling->rank < 3 || tiling->sizes[0] >= SHORT_ROW || tiling->sizes[1] > MOST_PIECES) return;
    int64_t length = tiling->sizes[0] * tiling->sizes[1];
    if (length >= SHORT_ROW ||
        2 * length * widest_element(tiling) * tiling->value_count > WORKING_SET)
        return;
    tiling->piece = tiling->sizes[0];
    tiling->sizes[0] = length;
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->streams[s].piece_stride = tiling->streams[s].strides[1];
    tiling->rank--;
    for (int d = 1; d < tiling->rank; d++) move_dim(tiling, d, d + 1);
}

/* Picks the dim that joins the innermost in a tile, and returns the longest row that a tile should
 * have: a short one if a stream runs across the rows, to move it by transposing. */
static int64_t choose_second_dim(tl_tiling *tiling) {
    if (tiling->sizes[1] == 1) return INT64_MAX;
    for (int s = 0; s < tiling->stream_count; s++) {
        const tl_stream *stream = &tiling->streams[s];
        if (stream->strides[0] <= stream->size) continue;
        for (int d = 1; d < tiling->rank; d++) {
            if (stream->strides[d] != stream->size || tiling->sizes[d] < TRANSPOSED_ROW / 4)
                continue;
            make_second_dim(tiling, d);
            return TRANSPOSED_ROW;
        }
    }
    join_short_dims(tiling);
    for (int d = 2; d < tiling->rank && tiling->sizes[0] * tiling->sizes[1] < SHORT_ROW; d++)
        if (tiling->sizes[d] > tiling->sizes[1]) make_second_dim(tiling, d);
    return INT64_MAX;
}

static row_shape choose_rows(tl_tiling *tiling) {
    merge_dims(tiling);
    int64_t longest = choose_second_dim(tiling), length = TL_MIN(tiling->sizes[0], longest);
    return (row_shape){.length = length,
                       .is_whole = length == tiling->sizes[0],
                       .is_alone = tiling->sizes[1] == 1 || length >= SHORT_ROW};
}

/* The places of values. */

static bool has_contiguous_tiles(const tl_tiling *tiling, const tl_stream *stream, row_shape rows) {
    if (stream->strides[0] != stream->size || tl_has_pieces(tiling, stream)) return false;
    return rows.is_alone ||
           (rows.is_whole && stream->strides[1] == tiling->sizes[0] * stream->size);
}

/* Whether the tile op that makes a written stream's value may put it straight into the stream. */
static bool can_write_directly(const tl_tiling *tiling, const tl_stream *stream) {
    const tl_tiling_value *value = &tiling->values[stream->value];
    if (!value->is_computed || value->is_placed) return false;
    if (!stream->is_shared) return true;
    /* Only the last tile op may overwrite what others read, and a cast cannot work in place. */
    const tl_tile_op *last = &tiling->ops[tiling->op_count - 1];
    return last->out == stream->value &&
           (last->run != tl_run_cast || tiling->values[last->in[0]].is_computed);
}

/* Whether a later stream writes out the very value that stream `s` reads. */
static bool is_stored_as_read(const tl_tiling *tiling, int s) {
    for (int other = s + 1; other < tiling->stream_count; other++)
        if (tiling->streams[other].value == tiling->streams[s].value) return true;
    return false;
}

static void place_streams(tl_tiling *tiling, row_shape rows) {
    int writes = 0;
    bool any_shared = false;
    for (int s = 0; s < tiling->stream_count; s++) {
        writes += tiling->streams[s].is_written;
        any_shared |= tiling->streams[s].is_shared;
    }
    for (int s = 0; s < tiling->stream_count; s++) {
        tl_stream *stream = &tiling->streams[s];
        tl_tiling_value *value = &tiling->values[stream->value];
        bool direct = has_contiguous_tiles(tiling, stream, rows);
        if (stream->is_written) direct = direct && can_write_directly(tiling, stream);
        /* What is stored as it was read must be taken before another store changes it. */
        else if (any_shared && writes > 1) direct = direct && !is_stored_as_read(tiling, s);
        stream->is_direct = direct;
        value->is_placed |= direct;
        value->is_single =
            !stream->is_written && rows.is_alone && stream->strides[0] == 0 && !tiling->piece;
        value->needs_memory = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* A single element is used where it lies, and what stays in a chain's registers lies nowhere. */
static void place_chained_values(tl_tiling *tiling) {
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->streams[s].is_direct |= tiling->values[tiling->streams[s].value].is_single;
    for (tl_tiling_value *value = tiling->values; value < tiling->values + tiling->value_count;
         value++) {
        if (!value->is_single && (value->needs_memory || !value->is_computed)) continue;
        value->is_placed = true;
        value->last_use = TL_LIVES_ON;
    }
}

/* Gives a buffer to each value that has no place in memory, and returns how many there are. What is
 * gathered or uniform keeps its own, since it may serve several tiles. */
static int assign_buffers(tl_tiling *tiling) {
    tl_tiling_value *values = tiling->values;
    bool needs_any = false;
    for (int v = 0; v < tiling->value_count; v++) needs_any |= !values[v].is_placed;
    if (!needs_any) return 0;
    int count = 0, free_count = 0;
    uint8_t free_buffers[TL_TILING_VALUES];
    for (int v = 0; v < tiling->value_count; v++)
        if (!values[v].is_computed && !values[v].is_placed) values[v].buffer = (uint8_t)count++;
    for (int i = 0; i < tiling->op_count; i++)
        for (int k = 0; k < tiling->ops[i].arity; k++) {
            tl_tiling_value *input = &values[tiling->ops[i].in[k]];
            if (input->last_use != TL_LIVES_ON) input->last_use = (uint8_t)i;
        }
    /* A computed value's buffer is free again after its last use. */
    for (int i = 0; i < tiling->op_count; i++) {
        const tl_tile_op *op = &tiling->ops[i];
        if (!values[op->out].is_placed)
            values[op->out].buffer = free_count ? free_buffers[--free_count] : (uint8_t)count++;
        for (int k = 0; k < op->arity; k++) {
            tl_tiling_value *input = &values[op->in[k]];
            if (!input->is_computed || input->last_use != i) continue;
            input->last_use = TL_LIVES_ON;
            free_buffers[free_count++] = input->buffer;
        }
    }
    return count;
}

/* The size of tiles. */

/* The elements in a tile, a power of two that lets all the buffers fit. */
static int64_t size_tiles(tl_tiling *tiling, int buffers) {
    tiling->buffer_bytes = 0;
    if (buffers == 0) return UNBUFFERED_TILE;
    int64_t widest = widest_element(tiling), elements = LONGEST_TILE;
    while (elements * widest * buffers > WORKING_SET) elements /= 2;
    /* The odd cache line keeps buffers from falling into the same sets. */
    tiling->buffer_bytes = elements * widest + 64;
    return elements;
}

static bool fits_one_tile(const tl_tiling *tiling, row_shape rows, int64_t elements) {
    if (tiling->rank > 2 || !rows.is_whole || (rows.is_alone && tiling->sizes[1] > 1)) return false;
    int64_t total = rows.length * tiling->sizes[1];
    return total <= elements && total * tiling->cost < THREAD_COST;
}

/* Into tiles of at most `elements`. */
static void cut_into_tiles(tl_tiling *tiling, row_shape rows, int64_t elements) {
    /* This spares a small tensor the divisions below. */
    if (fits_one_tile(tiling, rows, elements)) {
        tiling->tile[0] = rows.length;
        tiling->tile[1] = tiling->sizes[1];
        tiling->tiles[0] = tiling->tiles[1] = tiling->tile_count = tiling->tiles_per_thread = 1;
        return;
    }
    /* Costly tiles are kept short, so that threads can share them evenly. */
    if (tiling->cost >= TL_SCALAR_COST) elements = TL_MIN(elements, LONGEST_TILE / 2);
    tiling->tile[0] = TL_MIN(rows.length, elements);
    tiling->tile[1] = rows.is_alone ? 1 : TL_MIN(tiling->sizes[1], elements / tiling->tile[0]);
    tiling->tile_count = 1;
    for (int d = 0; d < tiling->rank; d++) {
        if (d < 2) tiling->tiles[d] = tl_ceil_div(tiling->sizes[d], tiling->tile[d]);
        tiling->tile_count *= d < 2 ? tiling->tiles[d] : tiling->sizes[d];
    }
    int64_t tile_cost = tiling->tile[0] * tiling->tile[1] * (tiling->cost + tiling->stream_count);
    tiling->tiles_per_thread = tl_ceil_div(THREAD_COST, tile_cost);
}

void tl_tiling_finish(tl_tiling *tiling) {
    tiling->tile_count = tiling->piece = 0;
    for (int d = 0; d < tiling->rank; d++)
        if (tiling->sizes[d] == 0) return;
    row_shape rows = choose_rows(tiling);
    place_streams(tiling, rows);
    bool has_chains = tl_mark_chains(tiling);
    if (has_chains) place_chained_values(tiling);
    int64_t elements = size_tiles(tiling, assign_buffers(tiling));
    if (has_chains) tl_link_chains(tiling);
    tiling->is_direct = true;
    for (int s = 0; s < tiling->stream_count; s++)
        tiling->is_direct &= tiling->streams[s].is_direct;
    cut_into_tiles(tiling, rows, elements);
}
