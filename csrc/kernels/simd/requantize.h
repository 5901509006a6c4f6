/* Rounding vectors to a grid, and the ending of a quantised layer. */
#ifndef TL_KERNELS_SIMD_REQUANTIZE_H
#define TL_KERNELS_SIMD_REQUANTIZE_H

#include "kernels/quantized.h"
#include "kernels/simd/dot.h"

typedef struct tl_vgrid {
    tl_vf least_steps, most_steps;
    tl_vi zero_point;
} tl_vgrid;

TL_INLINE tl_vgrid tl_vgrid_of(const tl_grid *grid) {
    return (tl_vgrid){tl_vf_splat((float)grid->lowest - (float)grid->zero_point),
                      tl_vf_splat((float)grid->highest - (float)grid->zero_point),
                      grid->zero_point + (tl_vi){0}};
}

/* `steps` counts from the zero point. NaN gives the highest integer. */
TL_INLINE tl_vi tl_round_to_grid(tl_vf steps, const tl_vgrid *grid) {
    return tl_vf_to_nearest(tl_vf_max(tl_vf_min(steps, grid->most_steps), grid->least_steps)) +
           grid->zero_point;
}

/* For some channels: steps = (bias * bias_factor + sum) * factor. */
typedef struct tl_vending {
    tl_vf bias, bias_factor, factor;
} tl_vending;

TL_INLINE tl_vending tl_vending_of(const tl_requantization *ending, tl_vf weight_scales,
                                   tl_vf bias) {
    tl_vf unit = weight_scales * ending->input_scale, factor = unit / ending->output.scale;
    return ending->has_one_weight_scale ? (tl_vending){bias, 1 / unit, factor}
                                        : (tl_vending){bias / unit, tl_vf_splat(1), factor};
}

TL_INLINE tl_vi tl_requantize(tl_vi sums, const tl_vending *ending, const tl_vgrid *grid) {
    tl_vf biased = tl_vf_fma(ending->bias, ending->bias_factor, tl_vi_to_floats(sums));
    return tl_round_to_grid(biased * ending->factor, grid);
}

#endif
