/* Elements of every real dtype as unsigned keys in the same order, so that one sort serves all. */
#ifndef TL_OPS_SORTING_KEYS_H
#define TL_OPS_SORTING_KEYS_H

#include "dispatch/op.h"
#include "kernels/half.h"

/* Above every number. Zeros of either sign share a key too. */
#define TL_NAN_KEY UINT64_MAX

static inline uint64_t tl_key_of_float(float x) {
    uint32_t bits = tl_float_bits(x + 0.0F);
    return x != x ? TL_NAN_KEY : bits ^ ((0 - (bits >> 31)) | 1U << 31);
}

static inline uint64_t tl_key_of_double(double x) {
    uint64_t bits;
    x += 0.0;
    memcpy(&bits, &x, sizeof bits);
    return x != x ? TL_NAN_KEY : bits ^ ((0 - (bits >> 63)) | 1ULL << 63);
}

static inline uint64_t tl_key_of(tl_dtype dtype, const char *element) {
    if (dtype == TL_FLOAT32) return tl_key_of_float(*(const float *)element);
    if (dtype == TL_FLOAT64) return tl_key_of_double(*(const double *)element);
    if (tl_dtype_is_half(dtype)) return tl_key_of_float((float)tl_load_as_float(dtype, element));
    int64_t integer =
        dtype == TL_INT64 ? *(const int64_t *)element : tl_load_as_int(dtype, element);
    return (uint64_t)integer ^ (uint64_t)(dtype != TL_UINT64) << 63;
}

static inline bool tl_key_is_nan(tl_dtype dtype, uint64_t key) {
    return key == TL_NAN_KEY && tl_dtype_is_float(dtype);
}

typedef struct tl_keyed {
    uint64_t key;
    int64_t index;
} tl_keyed;

/* Numbers `count` elements that are `step` bytes apart. For a descending order the keys are
 * complemented. */
void tl_load_keys(tl_keyed *items, tl_dtype dtype, const char *elements, int64_t step,
                  int64_t count, bool descending);
/* Stable. `spare` has room for `count` items. */
void tl_sort_keys(tl_keyed *items, tl_keyed *spare, int64_t count);
/* Makes the first `wanted` items what tl_sort_keys would, and spoils the others. */
void tl_sort_first_keys(tl_keyed *items, tl_keyed *spare, int64_t count, int64_t wanted);
/* A line of `count` elements that are `step` bytes apart, and the range of its keys. */
typedef struct tl_key_line {
    tl_dtype dtype;
    const char *elements;
    int64_t step, count;
    uint64_t least, greatest; /* of the numbers */
    int64_t numbers;          /* elements that are not NaN */
} tl_key_line;

/* Fills in the last three members. */
void tl_survey_keys(tl_key_line *line);
/* The index of the element that tl_sort_keys would put at `place`. It reads the line a few times
 * instead of copying it, and needs `room` for 2 * TL_FEW_KEYS items. */
int64_t tl_select_key(const tl_key_line *line, int64_t place, tl_keyed *room);
enum { TL_FEW_KEYS = 512 };

/* The sorted keys of a contiguous tensor's elements, in the call's scratch memory. */
tl_status tl_sorted_elements(tl_call *call, const tl_tensor *tensor, tl_keyed **items);

#endif
