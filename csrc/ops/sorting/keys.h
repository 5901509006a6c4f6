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

static inline uint64_t tl_key_of_half(uint16_t bits, uint16_t infinity) {
    int64_t magnitude = bits & 0x7fff, sign = -(int64_t)(bits >> 15);
    return magnitude > infinity ? TL_NAN_KEY : (uint64_t)(0x8000 + (magnitude ^ sign) - sign);
}

static inline uint64_t tl_key_of_signed(int64_t x) { return (uint64_t)x ^ 1ULL << 63; }

/* Keys of different dtypes do not compare. */
static inline __attribute__((always_inline)) uint64_t tl_key_of(tl_dtype dtype,
                                                                const char *element) {
    switch (dtype) {
    case TL_FLOAT32: return tl_key_of_float(*(const float *)element);
    case TL_FLOAT64: return tl_key_of_double(*(const double *)element);
    case TL_FLOAT16: return tl_key_of_half(*(const uint16_t *)element, 0x7c00);
    case TL_BFLOAT16: return tl_key_of_half(*(const uint16_t *)element, 0x7f80);
    case TL_INT64: return tl_key_of_signed(*(const int64_t *)element);
    case TL_INT32: return tl_key_of_signed(*(const int32_t *)element);
    case TL_INT16: return tl_key_of_signed(*(const int16_t *)element);
    case TL_INT8: return tl_key_of_signed(*(const int8_t *)element);
    case TL_UINT64: return *(const uint64_t *)element;
    case TL_UINT32: return *(const uint32_t *)element;
    case TL_UINT16: return *(const uint16_t *)element;
    case TL_BOOL: return *element != 0;
    default: return *(const uint8_t *)element;
    }
}

/* Runs the statements with `known` equal to `dtype`, as a constant for all but the rare dtypes. */
#define TL_WITH_KNOWN_DTYPE(dtype, ...)                                                            \
    switch (dtype) {                                                                               \
        TL_KNOWN_CASE(TL_FLOAT32, __VA_ARGS__)                                                     \
        TL_KNOWN_CASE(TL_FLOAT64, __VA_ARGS__)                                                     \
        TL_KNOWN_CASE(TL_FLOAT16, __VA_ARGS__)                                                     \
        TL_KNOWN_CASE(TL_BFLOAT16, __VA_ARGS__)                                                    \
        TL_KNOWN_CASE(TL_INT64, __VA_ARGS__)                                                       \
        TL_KNOWN_CASE(TL_INT32, __VA_ARGS__)                                                       \
        TL_KNOWN_CASE(TL_INT16, __VA_ARGS__)                                                       \
        TL_KNOWN_CASE(TL_INT8, __VA_ARGS__)                                                        \
        TL_KNOWN_CASE(TL_UINT8, __VA_ARGS__)                                                       \
        TL_KNOWN_CASE(TL_BOOL, __VA_ARGS__)                                                        \
    default: {                                                                                     \
        const tl_dtype known = (dtype);                                                            \
        __VA_ARGS__;                                                                               \
    }                                                                                              \
    }
#define TL_KNOWN_CASE(constant, ...)                                                               \
    case constant: {                                                                               \
        const tl_dtype known = (constant);                                                         \
        __VA_ARGS__;                                                                               \
    } break;

static inline bool tl_key_is_nan(tl_dtype dtype, uint64_t key) {
    return key == TL_NAN_KEY && tl_dtype_is_float(dtype);
}

typedef struct tl_keyed {
    uint64_t key;
    int64_t index;
} tl_keyed;

/* Stable. `spare` has room for `count` items. */
void tl_sort_keys(tl_keyed *items, tl_keyed *spare, int64_t count);
/* Makes the first `wanted` items what tl_sort_keys would, and spoils the others. */
void tl_sort_first_keys(tl_keyed *items, tl_keyed *spare, int64_t count, int64_t wanted);
/* The item that tl_sort_keys would put at `place`, of at most TL_FEW_KEYS. Spoils them all. */
tl_keyed tl_pick_key(tl_keyed *items, int64_t count, int64_t place);

/* A line of `count` elements that are `step` bytes apart, and the range of its keys. */
typedef struct tl_key_line {
    tl_dtype dtype;
    const char *elements;
    int64_t step, count;
    uint64_t least, greatest; /* of the numbers */
    int64_t numbers;          /* elements that are not NaN */
} tl_key_line;

/* Numbers the elements, and returns how many items it has made, in the line's order. It may leave
 * out any but the first `wanted` of the sorted line. For a descending order the keys are
 * complemented. There is room for twice the line. */
int64_t tl_load_keys(tl_keyed *items, const tl_key_line *line, int64_t wanted, bool descending);
/* Fills in the last three members. */
void tl_survey_keys(tl_key_line *line);
/* The index of the element that tl_sort_keys would put at `place`. It reads the line a few times
 * instead of copying it, and needs `room` for TL_FEW_KEYS items. */
int64_t tl_select_key(const tl_key_line *line, int64_t place, tl_keyed *room);
enum { TL_FEW_KEYS = 512 };

/* The sorted keys of a contiguous tensor's elements, in the call's scratch memory. */
tl_status tl_sorted_elements(tl_call *call, const tl_tensor *tensor, tl_keyed **items);

#endif
