/* Copies a plane of elements: runs of bytes, repeats of one element, transposes, or one by one. */
#include "kernels/move.h"

#include "kernels/simd/vec.h"

enum { VECTOR_BYTES = sizeof(tl_vf), LIBC_BYTES = 512, BLOCK = 16 };

/* Rows of `width` to 2 * `width` bytes, each as two pieces that may overlap. */
TL_INLINE void move_short_runs(char *to, int64_t to_step, const char *from, int64_t from_step,
                               int64_t bytes, int64_t rows, int64_t width) {
    if (bytes == width) {
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + r * to_step, from + r * from_step, (size_t)width);
        return;
    }
    for (int64_t r = 0; r < rows; r++) {
        memcpy(to + r * to_step, from + r * from_step, (size_t)width);
        memcpy(to + r * to_step + bytes - width, from + r * from_step + bytes - width,
               (size_t)width);
    }
}

TL_INLINE void move_vector(char *to, const char *from) {
    tl_vf vector;
    memcpy(&vector, from, sizeof vector);
    memcpy(to, &vector, sizeof vector);
}

static void move_runs(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t bytes,
                      int64_t rows) {
    if (bytes >= LIBC_BYTES) {
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + r * to_step, from + r * from_step, (size_t)bytes);
    } else if (bytes >= VECTOR_BYTES) {
        int64_t last = bytes - VECTOR_BYTES;
        for (int64_t r = 0; r < rows; r++) {
            for (int64_t i = 0; i < last; i += VECTOR_BYTES)
                move_vector(to + r * to_step + i, from + r * from_step + i);
            move_vector(to + r * to_step + last, from + r * from_step + last);
        }
    } else if (bytes >= 32) move_short_runs(to, to_step, from, from_step, bytes, rows, 32);
    else if (bytes >= 16) move_short_runs(to, to_step, from, from_step, bytes, rows, 16);
    else if (bytes >= 8) move_short_runs(to, to_step, from, from_step, bytes, rows, 8);
    else if (bytes >= 4) move_short_runs(to, to_step, from, from_step, bytes, rows, 4);
    else if (bytes >= 2) move_short_runs(to, to_step, from, from_step, bytes, rows, 2);
    else move_short_runs(to, to_step, from, from_step, bytes, rows, 1);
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
TL_INLINE void fill_runs(char *to, int64_t to_step, const char *from, int64_t from_step,
                         int64_t bytes, int64_t rows, int64_t size) {
    for (int64_t r = 0; r < rows; r++) {
        tl_vu repeated = repeat_element(from + r * from_step, size);
        char *row = to + r * to_step;
        if (bytes >= VECTOR_BYTES) {
            for (int64_t i = 0; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES)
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
        char *to_row = to + r * to_plane.row_step;
        const char *from_row = from + r * from_plane.row_step;
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++)
            memcpy(to_row + i * to_plane.step, from_row + i * from_plane.step, (size_t)size);
    }
}

/* Transposes SQUARE rows of SQUARE four-byte elements. */
#ifdef __AVX2__
enum { SQUARE = 8 };
TL_INLINE void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step) {
    TL_UNROLL
    for (int64_t half = 0; half < 2; half++) {
        /* Loading the two halves of a vector from different rows saves the slow shuffle. */
        __m256 rows[4];
        TL_UNROLL
        for (int64_t r = 0; r < 4; r++)
            rows[r] = _mm256_loadu2_m128((const void *)(from + (r + 4) * from_step + 16 * half),
                                         (const void *)(from + r * from_step + 16 * half));
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]),
               high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]),
               high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        char *at = to + 4 * half * to_step;
        _mm256_storeu_ps((void *)at, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps((void *)(at + to_step), _mm256_shuffle_ps(low01, low23, 0xee));
        _mm256_storeu_ps((void *)(at + 2 * to_step), _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps((void *)(at + 3 * to_step), _mm256_shuffle_ps(high01, high23, 0xee));
    }
}
#else
enum { SQUARE = 4 };
TL_INLINE void transpose_square(char *to, int64_t to_step, const char *from, int64_t from_step) {
    typedef uint32_t quad __attribute__((vector_size(16)));
    quad rows[SQUARE];
    TL_UNROLL
    for (int r = 0; r < SQUARE; r++) memcpy(&rows[r], from + r * from_step, sizeof(quad));
    TL_UNROLL
    for (int c = 0; c < SQUARE; c++) {
        quad column = {rows[0][c], rows[1][c], rows[2][c], rows[3][c]};
        memcpy(to + c * to_step, &column, sizeof column);
    }
}
#endif

/* Both extents are at least SQUARE; the last squares overlap their neighbours. Two squares side by
 * side complete each cache line of the destination. */
static void transpose_words(char *to, int64_t to_step, const char *from, int64_t from_step,
                            int64_t count, int64_t rows) {
    for (int64_t strip = 0; strip < count; strip += BLOCK) {
        int64_t strip_end = TL_MIN(strip + BLOCK, count);
        for (int64_t row = 0; row < rows; row += SQUARE) {
            int64_t r = TL_MIN(row, rows - SQUARE);
            for (int64_t column = strip; column < strip_end; column += SQUARE) {
                int64_t i = TL_MIN(column, count - SQUARE);
                transpose_square(to + r * to_step + 4 * i, to_step, from + i * from_step + 4 * r,
                                 from_step);
            }
        }
    }
}

TL_INLINE void move(char *to, tl_plane to_plane, const char *from, tl_plane from_plane,
                    int64_t count, int64_t rows, int64_t size) {
    if (to_plane.step == size) {
        if (from_plane.step == size) {
            move_runs(to, to_plane.row_step, from, from_plane.row_step, count * size, rows);
            return;
        }
        if (from_plane.step == 0 && count * size >= 16) {
            fill_runs(to, to_plane.row_step, from, from_plane.row_step, count * size, rows, size);
            return;
        }
    }
    if (size == 4 && count >= SQUARE && rows >= SQUARE) {
        if (to_plane.step == 4 && from_plane.row_step == 4) {
            transpose_words(to, to_plane.row_step, from, from_plane.step, count, rows);
            return;
        }
        if (to_plane.row_step == 4 && from_plane.step == 4) {
            transpose_words(to, to_plane.step, from, from_plane.row_step, rows, count);
            return;
        }
    }
    /* A loop over very short rows would be all overhead, so they are walked crosswise. */
    if (count < 8 && rows > count) {
        to_plane = (tl_plane){to_plane.row_step, to_plane.step};
        from_plane = (tl_plane){from_plane.row_step, from_plane.step};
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

const tl_move_kernels TL_FOR_THIS_ISA(tl_move) = {{move_1, move_2, move_4, move_8, move_16}};
