/* The inside of a tl_tiling, shared by the files that build it and run it.
 *
 * A value is one tile's worth of elements of one dtype. It comes from a stream or a uniform, or a
 * tile op computes it. While a tile runs, each value's slot points at its elements: into a tensor
 * if they are contiguous there, and otherwise into a buffer on the thread's stack. */
#ifndef TL_TILES_PARTS_H
#define TL_TILES_PARTS_H

#include "tiles/tiling.h"

enum {
    /* An operand and its two casts; a result and its three. */
    TL_TILING_VALUES = 3 * TL_TILING_OPERANDS + 4 * TL_TILING_FORMULAS,
    TL_TILING_STREAMS = TL_TILING_OPERANDS + TL_TILING_FORMULAS,
    TL_TILE_MEMORY = 32 << 10,
};

/* Strided memory that is read or written. */
typedef struct tl_stream {
    tl_address address;
    uint8_t value, size;
    bool is_written, is_shared;
    bool is_direct;               /* the value's slot points into it */
    int64_t piece_stride;         /* see tl_tiling.piece */
    int64_t strides[TL_MAX_RANK]; /* bytes */
} tl_stream;

/* A value that is the same everywhere: a number, or a tensor of one element. */
typedef struct tl_uniform {
    tl_element element;
    tl_address address; /* a base of -1 stands for `element` */
    uint8_t value;
    int late_arg; /* -1 unless `element` is made of this argument on each call */
    /* A tensor's element is `stored` as one dtype; it or a number is converted to the others in
     * turn. */
    tl_dtype stored, through, dtype;
    bool must_fit;
} tl_uniform;

typedef struct tl_tiling_value {
    uint8_t dtype;
    uint8_t buffer;
    uint8_t last_use; /* a tile op, or TL_LIVES_ON */
    bool is_computed;
    bool is_unused_uniform; /* no formula has yet said what to convert it to */
    bool is_placed;         /* it needs no buffer */
    bool is_single;         /* one element stands for its tile, which only some tile ops take */
    bool needs_memory;      /* more than the next link of a chain uses it */
} tl_tiling_value;
enum { TL_LIVES_ON = UINT8_MAX };

struct tl_tiling {
    int rank; /* dim 0 is the innermost; once finished there are at least two */
    int stream_count, uniform_count, op_count, value_count;
    bool has_late_numbers;
    bool is_direct;       /* every stream is */
    int64_t cost;         /* of an element, in units of one float32 addition */
    int64_t buffer_bytes; /* from one buffer to the next */
    /* If not 0, dim 0 is two short dims in one: pieces of this length, each stream's a
     * `piece_stride` apart. A tile then holds all of it. */
    int64_t piece;
    int64_t tile[2];  /* a tile's extent along dims 0 and 1 */
    int64_t tiles[2]; /* and how many there are along them */
    int64_t tile_count, tiles_per_thread;
    tl_stream *streams;
    tl_uniform *uniforms;
    tl_tile_op *ops;
    tl_tiling_value *values;
    struct tl_link *links;
    int64_t sizes[TL_MAX_RANK];
    /* While building: each dim's place in a layout, counted from its end. */
    int8_t axes[TL_MAX_RANK];
};

/* Whether the stream's stride along dim 0 holds only within each piece. */
static inline bool tl_has_pieces(const tl_tiling *tiling, const tl_stream *stream) {
    return tiling->piece &&
           stream->piece_stride != tl_wrapping_mul(stream->strides[0], tiling->piece);
}

enum { TL_LINKS_PER_OP = 4 };
/* Decides which tile ops go into chains, and gives final values to `is_single` and `needs_memory`.
 * Returns whether any does, or takes a single element by itself. */
bool tl_mark_chains(tl_tiling *tiling);
/* Replaces each run of such tile ops with one. */
void tl_link_chains(tl_tiling *tiling);

/* The tile op of a cast. Its data is the tiling's values. */
bool tl_run_cast(const tl_tile_op *op, char *const *slots, int64_t count);

/* Converts `number` into the uniform's element. */
tl_status tl_set_uniform(tl_uniform *uniform, tl_value number, tl_error *err);

#endif
