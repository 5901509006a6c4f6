/* Moving elements: between strided planes of one dtype, and between dtypes in contiguous runs. */
#ifndef TL_KERNELS_MOVE_H
#define TL_KERNELS_MOVE_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* Element i of row r is at `r * row_stride + i * stride` bytes. */
typedef struct tl_plane {
    int64_t stride, row_stride;
} tl_plane;

/* The two do not overlap. */
typedef void tl_move_fn(char *to, tl_plane to_plane, const char *from, tl_plane from_plane,
                        int64_t count, int64_t rows);

/* Rows of `bytes` that follow one another. */
typedef struct tl_runs {
    const char *data;
    int64_t bytes;
} tl_runs;
enum { TL_SHORTEST_JOINED_RUN = 64 };

typedef struct tl_move_kernels {
    tl_move_fn *by_size[5]; /* for elements of 1, 2, 4, 8 and 16 bytes */
    /* Fills `to` in order: for each of rows [begin, end), with that run of every part. */
    void (*join)(char *to, const tl_runs *parts, int64_t count, int64_t begin, int64_t end);
} tl_move_kernels;
TL_DECLARE_KERNELS(tl_move_kernels, tl_move)

static inline tl_move_fn *tl_mover(int64_t element_size) {
    return tl_move()->by_size[__builtin_ctzll((uint64_t)element_size)];
}

typedef struct tl_cast_kernels {
    /* Converts as copy_ does. The two do not overlap. */
    void (*run)(void *to, tl_dtype to_dtype, const void *from, tl_dtype from_dtype, int64_t count);
} tl_cast_kernels;
TL_DECLARE_KERNELS(tl_cast_kernels, tl_caster)

#endif
