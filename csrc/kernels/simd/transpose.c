#include "kernels/simd/transpose.h"

#include "base/checked.h"
#include "kernels/simd/vec.h"

enum { QUAD_BYTES = 16, LINE_BYTES = 64 };
typedef uint8_t quad __attribute__((vector_size(QUAD_BYTES)));

/* The elements of the low or the high halves of `a` and `b`, in turn. */
#define ZIP_BYTE(i, size, high)                                                                    \
    ((i) / (size) % 2 * QUAD_BYTES + (high)*8 + (i) / (2 * (size)) * (size) + (i) % (size))
#define ZIP_FOUR(i, ...)                                                                           \
    ZIP_BYTE(i, __VA_ARGS__), ZIP_BYTE((i) + 1, __VA_ARGS__), ZIP_BYTE((i) + 2, __VA_ARGS__),      \
        ZIP_BYTE((i) + 3, __VA_ARGS__)
#define ZIP_ORDER(...)                                                                             \
    ZIP_FOUR(0, __VA_ARGS__), ZIP_FOUR(4, __VA_ARGS__), ZIP_FOUR(8, __VA_ARGS__),                  \
        ZIP_FOUR(12, __VA_ARGS__)
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif
#define ZIP(size) (high ? SHUFFLE(a, b, ZIP_ORDER(size, 1)) : SHUFFLE(a, b, ZIP_ORDER(size, 0)))

TL_INLINE quad zip(quad a, quad b, int64_t size, bool high) {
    return size == 1 ? ZIP(1) : size == 2 ? ZIP(2) : size == 4 ? ZIP(4) : ZIP(8);
}

/* Zipping the two halves of n rows, log2(n) times over, transposes them. */
TL_INLINE void transpose_quads(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                               int64_t size) {
    int64_t side = QUAD_BYTES / size;
    quad rows[QUAD_BYTES], zipped[QUAD_BYTES];
    TL_UNROLL
    for (int64_t r = 0; r < side; r++) memcpy(&rows[r], from + r * from_stride, QUAD_BYTES);
    TL_UNROLL
    for (int round = 0; round < __builtin_ctzll((uint64_t)side); round++) {
        TL_UNROLL
        for (int64_t r = 0; r < side; r++)
            zipped[r] = zip(rows[r / 2], rows[r / 2 + side / 2], size, r % 2);
        TL_UNROLL
        for (int64_t r = 0; r < side; r++) rows[r] = zipped[r];
    }
    TL_UNROLL
    for (int64_t r = 0; r < side; r++) memcpy(to + r * to_stride, &rows[r], QUAD_BYTES);
}

#ifdef __AVX2__
/* Eight rows of eight words, or four of four pairs. Loading the two halves of a vector from
 * different rows saves the slow shuffle across them. */
TL_INLINE void transpose_octets(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                int64_t size) {
    int64_t half_side = QUAD_BYTES / size;
    TL_UNROLL
    for (int64_t half = 0; half < 2; half++) {
        __m256 rows[4];
        TL_UNROLL
        for (int64_t r = 0; r < half_side; r++)
            rows[r] = _mm256_loadu2_m128(
                (const void *)(from + (r + half_side) * from_stride + QUAD_BYTES * half),
                (const void *)(from + r * from_stride + QUAD_BYTES * half));
        __m256 pairs[4] = {rows[0], rows[1]};
        if (size == 4) {
            pairs[0] = _mm256_unpacklo_ps(rows[0], rows[1]);
            pairs[1] = _mm256_unpacklo_ps(rows[2], rows[3]);
            pairs[2] = _mm256_unpackhi_ps(rows[0], rows[1]);
            pairs[3] = _mm256_unpackhi_ps(rows[2], rows[3]);
        }
        TL_UNROLL
        for (int64_t r = 0; r < half_side; r += 2) {
            char *at = to + (half * half_side + r) * to_stride;
            _mm256_storeu_ps((void *)at, _mm256_shuffle_ps(pairs[r], pairs[r + 1], 0x44));
            _mm256_storeu_ps((void *)(at + to_stride),
                             _mm256_shuffle_ps(pairs[r], pairs[r + 1], 0xee));
        }
    }
}
#endif

#ifdef TL_VEC_AVX512
/* Rows of a whole cache line, zipped like quads. Each line is then read or written just once, so it
 * does not matter if they all fall into one set of the cache. */
TL_INLINE void transpose_lines(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                               int64_t size) {
    int64_t side = LINE_BYTES / size;
    int words = (int)size / 4;
    tl_vi lane = tl_vi_lane_numbers();
    tl_vi low = lane / words % 2 * TL_LANES + lane / (2 * words) * words + lane % words;
    tl_vi high = low + TL_LANES / 2;
    tl_vf rows[TL_LANES], zipped[TL_LANES];
    TL_UNROLL
    for (int64_t r = 0; r < side; r++) rows[r] = _mm512_loadu_ps(from + r * from_stride);
    TL_UNROLL
    for (int round = 0; round < __builtin_ctzll((uint64_t)side); round++) {
        TL_UNROLL
        for (int64_t r = 0; r < side; r++)
            zipped[r] = _mm512_permutex2var_ps(rows[r / 2], (__m512i)(r % 2 ? high : low),
                                               rows[r / 2 + side / 2]);
        TL_UNROLL
        for (int64_t r = 0; r < side; r++) rows[r] = zipped[r];
    }
    TL_UNROLL
    for (int64_t r = 0; r < side; r++) _mm512_storeu_ps(to + r * to_stride, rows[r]);
}
#endif

TL_INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                int64_t size, __attribute__((unused)) int64_t side) {
#ifdef TL_VEC_AVX512
    if (side * size == LINE_BYTES) {
        transpose_lines(to, to_stride, from, from_stride, size);
        return;
    }
#endif
#ifdef __AVX2__
    if (side * size > QUAD_BYTES) {
        transpose_octets(to, to_stride, from, from_stride, size);
        return;
    }
#endif
    transpose_quads(to, to_stride, from, from_stride, size);
}

/* Covers the plane with squares, the last of which overlap their neighbours. They go in strips a
 * cache line wide, along the runs that lie furthest apart, so that few of those are open at once.
 */
TL_INLINE bool transpose_squares(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                 int64_t count, int64_t rows, int64_t size, int64_t side) {
    if (count < side || rows < side) return false;
    bool along_to = tl_wrapping_abs(to_stride) >= tl_wrapping_abs(from_stride);
    int64_t width = along_to ? rows : count, length = along_to ? count : rows;
    int64_t to_across = along_to ? to_stride : size, to_along = along_to ? size : to_stride;
    int64_t from_across = along_to ? size : from_stride, from_along = along_to ? from_stride : size;
    for (int64_t strip = 0; strip < width; strip += LINE_BYTES / size) {
        int64_t strip_end = TL_MIN(strip + LINE_BYTES / size, width);
        for (int64_t along = 0; along < length; along += side) {
            int64_t i = TL_MIN(along, length - side);
            for (int64_t across = strip; across < strip_end; across += side) {
                int64_t k = TL_MIN(across, width - side);
                char *square_to = to + i * to_along + k * to_across;
                const char *square_from = from + i * from_along + k * from_across;
                transpose_square(square_to, to_stride, square_from, from_stride, size, side);
            }
        }
    }
    return true;
}

/* Between planes and pixels of `channels` elements. With that constant, compilers vectorise these.
 */
#define CHANNEL_LOOPS(type, channels)                                                              \
    static void interleave_##type##_##channels(type *restrict to, const char *restrict from,       \
                                               int64_t from_stride, int64_t pixels) {              \
        for (int64_t i = 0; i < pixels; i++) {                                                     \
            TL_UNROLL                                                                              \
            for (int64_t c = 0; c < (channels); c++)                                               \
                to[i * (channels) + c] =                                                           \
                    ((const type *)(const void *)(from + c * from_stride))[i];                     \
        }                                                                                          \
    }                                                                                              \
    static void separate_##type##_##channels(char *restrict to, int64_t to_stride,                 \
                                             const type *restrict from, int64_t pixels) {          \
        for (int64_t i = 0; i < pixels; i++) {                                                     \
            TL_UNROLL                                                                              \
            for (int64_t c = 0; c < (channels); c++)                                               \
                ((type *)(void *)(to + c * to_stride))[i] = from[i * (channels) + c];              \
        }                                                                                          \
    }
typedef uint8_t byte;
typedef uint32_t __attribute__((may_alias)) word;
#define THIN_SHAPES(X) X(byte, 3) X(byte, 4) X(word, 2) X(word, 3)
THIN_SHAPES(CHANNEL_LOOPS)

#define TRY_THIN(type, channels)                                                                   \
    if (size == sizeof(type) && count == (channels) && to_stride == count * size) {                \
        interleave_##type##_##channels((void *)to, from, from_stride, rows);                       \
        return true;                                                                               \
    }                                                                                              \
    if (size == sizeof(type) && rows == (channels) && from_stride == rows * size) {                \
        separate_##type##_##channels(to, to_stride, (const void *)from, count);                    \
        return true;                                                                               \
    }

#define SQUARES(size, side)                                                                        \
    transpose_squares(to, to_stride, from, from_stride, count, rows, size, side)
#define PARAMETERS                                                                                 \
    char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,             \
        int64_t rows, int64_t size

__attribute__((noinline)) static bool transpose_any(PARAMETERS) {
    THIN_SHAPES(TRY_THIN)
#ifdef TL_VEC_AVX512
    if (size == 4 ? SQUARES(4, 16) : size == 8 && SQUARES(8, 8)) return true;
#endif
#ifdef __AVX2__
    if (size == 4 ? SQUARES(4, 8) : size == 8 && SQUARES(8, 4)) return true;
#endif
    return size == 1   ? SQUARES(1, 16)
           : size == 2 ? SQUARES(2, 8)
           : size == 4 ? SQUARES(4, 4)
                       : SQUARES(8, 2);
}

/* A strip one vector wide has no use for the setup of the others, which would show if it is short.
 */
TL_INLINE void transpose_strip(PARAMETERS, int64_t side) {
    const int64_t length = TL_MAX(count, rows);
    const int64_t to_step = rows == side ? size : to_stride,
                  from_step = rows == side ? from_stride : size;
    for (int64_t along = 0; along < length; along += side) {
        int64_t i = TL_MIN(along, length - side);
        transpose_square(to + i * to_step, to_stride, from + i * from_step, from_stride, size,
                         side);
    }
}

#define TRY_STRIP(constant_size, side)                                                             \
    if (size == (constant_size) && TL_MIN(count, rows) == (side)) {                                \
        transpose_strip(to, to_stride, from, from_stride, count, rows, constant_size, side);       \
        return true;                                                                               \
    }

bool tl_transpose(PARAMETERS) {
#ifdef TL_VEC_AVX512
    TRY_STRIP(4, 16)
    TRY_STRIP(8, 8)
#endif
#ifdef __AVX2__
    TRY_STRIP(4, 8)
    TRY_STRIP(8, 4)
#endif
    TRY_STRIP(4, 4)
    TRY_STRIP(8, 2)
    return transpose_any(to, to_stride, from, from_stride, count, rows, size);
}
