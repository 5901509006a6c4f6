#include "kernels/progressions.h"

#include "kernels/move.h"
#include "kernels/simd/vec.h"

static void ramp(void *to, tl_dtype dtype, int64_t count, double start, double step,
                 int64_t first) {
    enum { PIECE = 512 };
    double piece[PIECE];
    for (int64_t at = 0; at < count; at += PIECE) {
        int length = (int)TL_MIN(count - at, PIECE);
        double base = (double)(first + at);
        for (int i = 0; i < length; i++) piece[i] = start + step * (base + i);
        tl_caster()->run((char *)to + at * tl_dtype_size(dtype), dtype, piece, TL_FLOAT64, length);
    }
}

static void count_from(int64_t *to, int64_t count, int64_t start, int64_t step) {
    uint64_t value = (uint64_t)start;
    for (int64_t i = 0; i < count; i++, value += (uint64_t)step) to[i] = (int64_t)value;
}

/* A sign bit marks what is out of range. */
TL_INLINE bool scale_as(bool is_power_of_two, int64_t *restrict to, const int64_t *restrict indices,
                        int64_t count, uint64_t size, uint64_t step) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t index = (uint64_t)indices[i];
        signs |= index | (size - 1 - index);
        to[i] = (int64_t)(is_power_of_two ? index << __builtin_ctzll(step) : index * step);
    }
    return signs >> 63 == 0;
}

static bool scale_indices(int64_t *to, const int64_t *indices, int64_t count, int64_t size,
                          int64_t step) {
    return step > 0 && (step & (step - 1)) == 0
               ? scale_as(true, to, indices, count, (uint64_t)size, (uint64_t)step)
               : scale_as(false, to, indices, count, (uint64_t)size, (uint64_t)step);
}

const tl_progression_kernels TL_FOR_THIS_ISA(tl_progressions) = {ramp, count_from, scale_indices};
