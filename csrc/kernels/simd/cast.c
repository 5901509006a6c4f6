/* Casts. Every real dtype converts directly to and from the hubs float32, float64 and int64, as
 * bool and the shorter integers do among themselves. Other pairs go through a hub that holds the
 * source exactly. */
#include <math.h>

#include "base/checked.h"
#include "kernels/move.h"
#include "kernels/simd/dot.h"
#include "kernels/simd/halves.h"

enum { PIECE = 256 };

typedef void cast_fn(void *restrict to, const void *restrict from, int64_t count);

/* A trip of one vector is too short to keep up with the cache. Clang unrolls by itself. */
#ifdef __clang__
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 4")
#endif

#define CAST(name, to_type, from_type, expression)                                                 \
    static void name(void *restrict to, const void *restrict from, int64_t count) {                \
        UNROLLED                                                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            from_type x = ((const from_type *)from)[i];                                            \
            ((to_type *)to)[i] = (to_type)(expression);                                            \
        }                                                                                          \
    }

/* NaN and what is out of range give the lowest value, as x86 does; C leaves them undefined. */
#define TRUNCATE_TO_INT32(f, x) ((int32_t)(fabs##f(x) < 0x1p31F ? (x) : -0x1p31F))

/* Negative numbers wrap. */
static inline uint64_t truncate_to_uint64(double x) {
    return x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)tl_truncate_to_int(x);
}

#define HUB(hub, type, as_int32, as_int64, as_uint64)                                              \
    CAST(hub##_from_bool, type, uint8_t, x != 0)                                                   \
    CAST(hub##_from_int8, type, int8_t, x)                                                         \
    CAST(hub##_from_int16, type, int16_t, x)                                                       \
    CAST(hub##_from_int32, type, int32_t, x)                                                       \
    CAST(hub##_from_uint16, type, uint16_t, x)                                                     \
    CAST(hub##_from_uint32, type, uint32_t, x)                                                     \
    CAST(hub##_from_uint64, type, uint64_t, x)                                                     \
    CAST(hub##_to_uint16, uint16_t, type, as_int32)                                                \
    CAST(hub##_to_uint32, uint32_t, type, as_int64)                                                \
    CAST(hub##_to_uint64, uint64_t, type, as_uint64)                                               \
    CAST(hub##_to_bool, uint8_t, type, x != 0)                                                     \
    CAST(hub##_to_int8, int8_t, type, as_int32)                                                    \
    CAST(hub##_to_int16, int16_t, type, as_int32)                                                  \
    CAST(hub##_to_int32, int32_t, type, as_int32)

HUB(float32, float, TRUNCATE_TO_INT32(f, x), tl_truncate_to_int(x), truncate_to_uint64(x))
HUB(float64, double, TRUNCATE_TO_INT32(, x), tl_truncate_to_int(x), truncate_to_uint64(x))
HUB(int64, int64_t, x, x, x)
CAST(float32_to_uint8, uint8_t, float, TRUNCATE_TO_INT32(f, x))
CAST(int64_to_uint8, uint8_t, int64_t, x)
CAST(int64_from_uint8, int64_t, uint8_t, x)
CAST(float64_from_uint8, double, uint8_t, x)

/* Every image takes this way. GCC would widen in two steps, with shuffles across the lanes. */
static void float32_from_uint8(void *restrict to, const void *restrict from, int64_t count) {
    float *floats = to;
    const uint8_t *bytes = from;
    int64_t i = 0;
    UNROLLED
    for (; i <= count - TL_LANES; i += TL_LANES)
        tl_vf_store(floats + i, __builtin_convertvector(tl_vi_load_bytes(bytes + i), tl_vf));
    for (; i < count; i++) floats[i] = bytes[i];
}

#define INTEGERS(wide, narrow)                                                                     \
    CAST(wide##_from_##narrow, wide##_t, narrow##_t, x)                                            \
    CAST(wide##_to_##narrow, narrow##_t, wide##_t, x)
#define SHORT_HUB(hub)                                                                             \
    CAST(hub##_from_bool, hub##_t, uint8_t, x != 0)                                                \
    CAST(hub##_to_bool, uint8_t, hub##_t, x != 0)                                                  \
    INTEGERS(hub, uint8)
SHORT_HUB(int8)
SHORT_HUB(int16)
SHORT_HUB(int32)
INTEGERS(int16, int8)
INTEGERS(int32, int8)
INTEGERS(int32, int16)

/* Few instruction sets convert vectors between floats and int64, so a piece whose numbers are all
 * small goes by way of int32. */
#define CAST_THROUGH_INT32(name, to_type, from_type, flag_type, expression)                        \
    CAST(name##_any, to_type, from_type, expression)                                               \
    CAST(name##_small, to_type, from_type, (int32_t)x)                                             \
    static void name(void *restrict to, const void *restrict from, int64_t count) {                \
        for (int64_t at = 0; at < count; at += PIECE) {                                            \
            const from_type *x = (const from_type *)from + at;                                     \
            int64_t length = TL_MIN(count - at, PIECE);                                            \
            flag_type is_small = -1;                                                               \
            for (int64_t i = 0; i < length; i++)                                                   \
                is_small &= -(flag_type)((x[i] > -(1 << 30)) & (x[i] < (1 << 30)));                \
            (is_small ? name##_small : name##_any)((to_type *)to + at, x, length);                 \
        }                                                                                          \
    }
CAST_THROUGH_INT32(float32_to_int64, int64_t, float, int32_t, tl_truncate_to_int(x))
CAST_THROUGH_INT32(float64_to_int64, int64_t, double, int64_t, tl_truncate_to_int(x))
CAST_THROUGH_INT32(float64_to_uint8, uint8_t, double, int64_t, tl_truncate_to_int(x))
CAST_THROUGH_INT32(int64_to_float32, float, int64_t, int64_t, x)
CAST_THROUGH_INT32(int64_to_float64, double, int64_t, int64_t, x)

#define COMPLEX_CASTS(name, type)                                                                  \
    static void name##_to_complex(void *restrict to, const void *restrict from, int64_t count) {   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            ((type *)to)[2 * i] = ((const type *)from)[i];                                         \
            ((type *)to)[2 * i + 1] = 0;                                                           \
        }                                                                                          \
    }                                                                                              \
    static void name##_from_complex(void *restrict to, const void *restrict from, int64_t count) { \
        for (int64_t i = 0; i < count; i++) ((type *)to)[i] = ((const type *)from)[2 * i];         \
    }
COMPLEX_CASTS(float32, float)
COMPLEX_CASTS(float64, double)

CAST(float32_to_float64, double, float, x)
CAST(float64_to_float32, float, double, x)

#define HALF_CASTS(name, dtype)                                                                    \
    static void float32_from_##name(void *restrict to, const void *restrict from, int64_t count) { \
        float *floats = to;                                                                        \
        const uint16_t *halves = from;                                                             \
        int64_t i = 0;                                                                             \
        UNROLLED                                                                                   \
        for (; i <= count - TL_LANES; i += TL_LANES)                                               \
            tl_vf_store(floats + i, tl_load_halves(dtype, halves + i));                            \
        for (; i < count; i++) floats[i] = tl_##name##_to_float(halves[i]);                        \
    }                                                                                              \
    static void float32_to_##name(void *restrict to, const void *restrict from, int64_t count) {   \
        uint16_t *halves = to;                                                                     \
        const float *floats = from;                                                                \
        int64_t i = 0;                                                                             \
        for (; i <= count - TL_HALF_LANES; i += TL_HALF_LANES)                                     \
            tl_store_halves(dtype, halves + i, tl_vf_load(floats + i),                             \
                            tl_vf_load(floats + i + TL_LANES));                                    \
        for (; i < count; i++) halves[i] = tl_##name##_from_float(floats[i]);                      \
    }
HALF_CASTS(float16, TL_FLOAT16)
HALF_CASTS(bfloat16, TL_BFLOAT16)

#define SPOKE(hub, hub_dtype, name, dtype)                                                         \
    [hub_dtype][dtype] = hub##_to_##name, [dtype][hub_dtype] = hub##_from_##name
#define BOOL_SPOKE(hub, dtype) [dtype][TL_BOOL] = hub##_to_bool, [TL_BOOL][dtype] = hub##_from_bool
#define SPOKES(hub, dtype)                                                                         \
    BOOL_SPOKE(hub, dtype), SPOKE(hub, dtype, uint8, TL_UINT8), SPOKE(hub, dtype, int8, TL_INT8),  \
        SPOKE(hub, dtype, int16, TL_INT16), SPOKE(hub, dtype, int32, TL_INT32),                    \
        SPOKE(hub, dtype, uint16, TL_UINT16), SPOKE(hub, dtype, uint32, TL_UINT32),                \
        SPOKE(hub, dtype, uint64, TL_UINT64)

/* By source, then destination. */
static cast_fn *const direct_casts[TL_DTYPE_LIMIT][TL_DTYPE_LIMIT] = {
    SPOKES(float32, TL_FLOAT32),
    SPOKES(float64, TL_FLOAT64),
    SPOKES(int64, TL_INT64),
    SPOKE(float32, TL_FLOAT32, float16, TL_FLOAT16),
    SPOKE(float32, TL_FLOAT32, bfloat16, TL_BFLOAT16),
    SPOKE(float32, TL_FLOAT32, complex, TL_COMPLEX64),
    SPOKE(float64, TL_FLOAT64, complex, TL_COMPLEX128),
    BOOL_SPOKE(int32, TL_INT32),
    SPOKE(int32, TL_INT32, uint8, TL_UINT8),
    SPOKE(int32, TL_INT32, int8, TL_INT8),
    SPOKE(int32, TL_INT32, int16, TL_INT16),
    BOOL_SPOKE(int16, TL_INT16),
    SPOKE(int16, TL_INT16, uint8, TL_UINT8),
    SPOKE(int16, TL_INT16, int8, TL_INT8),
    BOOL_SPOKE(int8, TL_INT8),
    BOOL_SPOKE(int8, TL_UINT8),
    SPOKE(int8, TL_INT8, uint8, TL_UINT8),
    [TL_FLOAT32][TL_FLOAT64] = float32_to_float64,
    [TL_FLOAT32][TL_INT64] = float32_to_int64,
    [TL_FLOAT64][TL_FLOAT32] = float64_to_float32,
    [TL_FLOAT64][TL_INT64] = float64_to_int64,
    [TL_INT64][TL_FLOAT32] = int64_to_float32,
    [TL_INT64][TL_FLOAT64] = int64_to_float64,
};

static void cast(void *to, tl_dtype to_dtype, const void *from, tl_dtype from_dtype, int64_t count);

/* At most PIECE elements, between dtypes that have no direct cast. */
static void cast_piece(char *to, tl_dtype to_dtype, const char *from, tl_dtype from_dtype,
                       int64_t count) {
    _Alignas(64) char between[PIECE * sizeof(double)];
    if (tl_dtype_is_complex(from_dtype) && to_dtype == TL_BOOL) {
        cast(between, TL_BOOL, from, tl_dtype_real(from_dtype), 2 * count);
        for (int64_t i = 0; i < count; i++) to[i] = (char)(between[2 * i] | between[2 * i + 1]);
    } else {
        /* PyTorch too reaches the half types through float32. */
        tl_dtype hub = tl_dtype_is_complex(from_dtype) ? tl_dtype_real(from_dtype)
                       : tl_dtype_is_complex(to_dtype) ? tl_dtype_real(to_dtype)
                       : tl_dtype_is_half(from_dtype) || tl_dtype_is_half(to_dtype) ? TL_FLOAT32
                                                                                    : TL_INT64;
        cast(between, hub, from, from_dtype, count);
        cast(to, to_dtype, between, hub, count);
    }
}

static void cast(void *to, tl_dtype to_dtype, const void *from, tl_dtype from_dtype,
                 int64_t count) {
    if (direct_casts[from_dtype][to_dtype]) {
        direct_casts[from_dtype][to_dtype](to, from, count);
    } else if (to_dtype == from_dtype) {
        memcpy(to, from, (size_t)(count * tl_dtype_size(to_dtype)));
    } else if (tl_dtype_is_complex(to_dtype) && tl_dtype_is_complex(from_dtype)) {
        cast(to, tl_dtype_real(to_dtype), from, tl_dtype_real(from_dtype), 2 * count);
    } else {
        for (int64_t i = 0; i < count; i += PIECE)
            cast_piece((char *)to + i * tl_dtype_size(to_dtype), to_dtype,
                       (const char *)from + i * tl_dtype_size(from_dtype), from_dtype,
                       TL_MIN(count - i, PIECE));
    }
}

const tl_cast_kernels TL_FOR_THIS_ISA(tl_caster) = {cast};
