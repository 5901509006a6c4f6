/* Copies a plane of elements: runs of bytes, repeats of one element, transposes, or one by one. */
#include "kernels/move.h"

#include "kernels/simd/transpose.h"
#include "kernels/simd/vec.h"

enum { VECTOR_BYTES = sizeof(tl_vf), STRIDE = 4 * VECTOR_BYTES };

/* Rows of `width` to 2 * `width` bytes, each as two pieces that may overlap. */
TL_INLINE void move_short_runs(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                               int64_t bytes, int64_t rows, int64_t width) {
    if (bytes == width) {
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + r * to_stride, from + r * from_stride, (size_t)width);
        return;
    }
    for (int64_t r = 0; r < rows; r++) {
        memcpy(to + r * to_stride, from + r * from_stride, (size_t)width);
        memcpy(to + r * to_stride + bytes - width, from + r * from_stride + bytes - width,
               (size_t)width);
    }
}

TL_INLINE void move_vector(char *to, const char *from) {
    tl_vf vector;
    memcpy(&vector, from, sizeof vector);
    memcpy(to, &vector, sizeof vector);
}

/* libc's memcpy is ten times slower than this at some relative alignments, on some processors. */
TL_INLINE void move_long_run(char *to, const char *from, int64_t bytes) {
    move_vector(to, from);
    int64_t i = VECTOR_BYTES - (int64_t)((uintptr_t)to % VECTOR_BYTES);
    for (; i + STRIDE <= bytes; i += STRIDE) {
        TL_UNROLL
        for (int64_t k = 0; k < STRIDE; k += VECTOR_BYTES) move_vector(to + i + k, from + i + k);
    }
    for (; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES) move_vector(to + i, from + i);
    move_vector(to + bytes - VECTOR_BYTES, from + bytes - VECTOR_BYTES);
}

static void move_runs(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t bytes, int64_t rows) {
    if (bytes > 2 * (int64_t)VECTOR_BYTES) {
        for (int64_t r = 0; r < rows; r++)
            move_long_run(to + r * to_stride, from + r * from_stride, bytes);
    } else if (bytes >= VECTOR_BYTES) {
        move_short_runs(to, to_stride, from, from_stride, bytes, rows, VECTOR_BYTES);
    } else if (bytes >= 32) move_short_runs(to, to_stride, from, from_stride, bytes, rows, 32);
    else if (bytes >= 16) move_short_runs(to, to_stride, from, from_stride, bytes, rows, 16);
    else if (bytes >= 8) move_short_runs(to, to_stride, from, from_stride, bytes, rows, 8);
    else if (bytes >= 4) move_short_runs(to, to_stride, from, from_stride, bytes, rows, 4);
    else if (bytes >= 2) move_short_runs(to, to_stride, from, from_stride, bytes, rows, 2);
    else move_short_runs(to, to_stride, from, from_stride, bytes, rows, 1);
}

TL_INLINE tl_vu repeat_element(const char *element, int64_t size) {
    typedef uint64_t pairs __attribute__((vector_size(VECTOR_BYTES)));
    uint64_t wide[2] = {0};
    memcpy(wide, element, (size_t)size);
    if (size <= 4)
        return (tl_vu){0} + (uint32_t)wide[0] * (size == 4 ? 1 : size == 2 ? 0x10001U : 0x1010101U);
    pairs repeated;
    TL_UNROLL
    for (int lane = 0; lane < TL_LANES / 2; lane++) repeated[lane] = wide[size == 16 && lane % 2];
    return (tl_vu)repeated;
}

/* Each row is one element again and again, for at least 16 bytes. */
TL_INLINE void fill_runs(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                         int64_t bytes, int64_t rows, int64_t size) {
    for (int64_t r = 0; r < rows; r++) {
        tl_vu repeated = repeat_element(from + r * from_stride, size);
        char *row = to + r * to_stride;
        if (bytes >= VECTOR_BYTES) {
            int64_t i = 0;
            for (; i + STRIDE <= bytes; i += STRIDE) {
                TL_UNROLL
                for (int64_t k = 0; k < STRIDE; k += VECTOR_BYTES)
                    memcpy(row + i + k, &repeated, VECTOR_BYTES);
            }
            for (; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES)
                memcpy(row + i, &repeated, VECTOR_BYTES);
            memcpy(row + bytes - VECTOR_BYTES, &repeated, VECTOR_BYTES);
        } else {
            for (int64_t i = 0; i < bytes - 16; i += 16) memcpy(row + i, &repeated, 16);
            memcpy(row + bytes - 16, &repeated, 16);
        }
    }
}

TL_INLINE void move_singly(char *to, tl_plane to_plane, const char *from, tl_plane from_plane,
                           int64_t count, int64_t rows, int64_t size) {
    for (int64_t r = 0; r < rows; r++) {
        char *to_row = to + r * to_plane.row_stride;
        const char *from_row = from + r * from_plane.row_stride;
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
            memcpy(to_row + i * to_plane.stride, from_row + i * from_plane.stride, (size_t)size);
    }
}

TL_INLINE void move_reversed(char *restrict to, const char *restrict from, int64_t count,
                             int64_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from - i * size, (size_t)size);
}

TL_INLINE void move_alternate(char *restrict to, const char *restrict from, int64_t count,
                              int64_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + 2 * i * size, (size_t)size);
}

TL_INLINE void move(char *to, tl_plane to_plane, const char *from, tl_plane from_plane,
                    int64_t count, int64_t rows, int64_t size) {
    if (to_plane.stride == size) {
        if (from_plane.stride == size) {
            move_runs(to, to_plane.row_stride, from, from_plane.row_stride, count * size, rows);
            return;
        }
        if (count >= TL_LANES && size <= 8 &&
            (from_plane.stride == -size || from_plane.stride == 2 * size)) {
            for (int64_t r = 0; r < rows; r++) {
                char *to_row = to + r * to_plane.row_stride;
                const char *from_row = from + r * from_plane.row_stride;
                if (from_plane.stride < 0) move_reversed(to_row, from_row, count, size);
                else move_alternate(to_row, from_row, count, size);
            }
            return;
        }
        if (from_plane.stride == 0 && count * size >= 16) {
            fill_runs(to, to_plane.row_stride, from, from_plane.row_stride, count * size, rows,
                      size);
            return;
        }
    }
    if (size <= 8 && count > 1 && rows > 1) {
        if (to_plane.stride == size && from_plane.row_stride == size &&
            tl_transpose(to, to_plane.row_stride, from, from_plane.stride, count, rows, size))
            return;
        if (to_plane.row_stride == size && from_plane.stride == size &&
            tl_transpose(to, to_plane.stride, from, from_plane.row_stride, rows, count, size))
            return;
    }
    /* A loop over very short rows would be all overhead, so they are walked crosswise. */
    if (count < 8 && rows > count) {
        to_plane = (tl_plane){to_plane.row_stride, to_plane.stride};
        from_plane = (tl_plane){from_plane.row_stride, from_plane.stride};
        int64_t columns = count;
        count = rows;
        rows = columns;
    }
    move_singly(to, to_plane, from, from_plane, count, rows, size);
}

#define MOVER(size)                                                                                \
    static void move_##size(char *to, tl_plane to_plane, const char *from, tl_plane from_plane,    \
                            int64_t count, int64_t rows) {                                         \
        move(to, to_plane, from, from_plane, count, rows, size);                                   \
    }
MOVER(1)
MOVER(2)
MOVER(4)
MOVER(8)
MOVER(16)

static void join(char *to, const tl_runs *parts, int64_t count, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row++)
        for (int64_t k = 0; k < count; k++) {
            int64_t bytes = parts[k].bytes;
            move_long_run(to, parts[k].data + row * bytes, bytes);
            to += bytes;
        }
}

const tl_move_kernels TL_FOR_THIS_ISA(tl_move) = {{move_1, move_2, move_4, move_8, move_16}, join};
