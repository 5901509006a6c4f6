/* Integer arithmetic that is defined for every input, since sizes and indices come from users. */
#ifndef TL_BASE_CHECKED_H
#define TL_BASE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

/* False on overflow. */
static inline bool tl_checked_add(int64_t a, int64_t b, int64_t *sum) {
    return !__builtin_add_overflow(a, b, sum);
}
static inline bool tl_checked_sub(int64_t a, int64_t b, int64_t *difference) {
    return !__builtin_sub_overflow(a, b, difference);
}
static inline bool tl_checked_mul(int64_t a, int64_t b, int64_t *product) {
    return !__builtin_mul_overflow(a, b, product);
}

/* Modulo 2^64, as TorchScript's int behaves. */
static inline int64_t tl_wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t tl_wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}
static inline int64_t tl_wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}
static inline int64_t tl_wrapping_abs(int64_t a) { return a < 0 ? tl_wrapping_sub(0, a) : a; }

/* SplitMix64's bijection: every bit of the answer depends on every bit of `x`. */
static inline uint64_t tl_scramble(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

/* Python's // and %. The divisor is not zero. */
static inline int64_t tl_floor_div(int64_t a, int64_t b) {
    if (b == -1) return tl_wrapping_sub(0, a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t tl_floor_mod(int64_t a, int64_t b) {
    if (b == -1) return 0;
    int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* For a >= 0 and b > 0. */
static inline int64_t tl_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t tl_round_up(int64_t a, int64_t b) { return tl_ceil_div(a, b) * b; }

/* Truncates. NaN and what is out of range give INT64_MIN, as x86 does; C leaves them undefined. */
static inline int64_t tl_truncate_to_int(double x) {
    return x >= -0x1p63 && x < 0x1p63 ? (int64_t)x : INT64_MIN;
}

#endif
