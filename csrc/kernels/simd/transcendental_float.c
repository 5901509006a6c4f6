#define TL_IN_DOUBLE 0
#include "kernels/simd/transcendental.h"

/* It is computed in double, so a power that float32 can hold comes out exactly. */
TL_INLINE tl_vf vector_power(tl_vf x, tl_vf y) {
    typedef double doubles __attribute__((vector_size(TL_LANES * 8)));
    union {
        doubles all;
        tl_vd halves[2];
    } base = {__builtin_convertvector(tl_vf_abs(x), doubles)},
      exponent = {__builtin_convertvector(y, doubles)};
    TL_UNROLL
    for (int k = 0; k < 2; k++)
        base.halves[k] = tl_vd_exp(exponent.halves[k] * tl_vd_log(base.halves[k]));
    tl_vf size = __builtin_convertvector(base.all, tl_vf), rounded = y + ROUNDER;
    mask is_whole = (rounded - ROUNDER == y) & (tl_vf_abs(y) < ROUNDER / 4);
    tl_vf power = negated_by_sign_of(size, (tl_vf)((bits)x & (bits)rounded << SIGN_BIT));
    return or_else_binary((is_whole | ~has_sign_bit(x)) & ~is_nan(size), power, powf, x, y);
}
LOOP(TL_POW, vector_power(IN(0), IN(1)))

const tl_transcendental_kernels TL_FOR_THIS_ISA(tl_transcendental_float) = {
    {[TL_POW] = run_TL_POW, PRIMITIVES(ENTRY)}, {COMPLEX_ENTRIES}};
