/* Scaling and shifting by channel, in float32. */
#ifndef TL_KERNELS_AFFINE_H
#define TL_KERNELS_AFFINE_H

#include "kernels/activation.h"
#include "kernels/isa.h"
#include "kernels/window.h"

/* activation(x * scale + shift). All zeros changes nothing. */
typedef struct tl_affine {
    const float *scale, *shift; /* one for each channel; either may be NULL */
    tl_activation activation;
} tl_affine;

static inline bool tl_affine_acts(const tl_affine *affine) {
    return affine->scale || affine->shift || affine->activation.kind != TL_ACTIVATION_NONE;
}

typedef struct tl_affine_kernels {
    /* Adds `residual`, unless its data is NULL, before the activation. `out` may be either input.
     */
    void (*pixels)(const tl_affine *affine, int64_t count, int64_t channels, tl_pixels in,
                   tl_pixels residual, tl_pixels out);
    /* For `count` adjacent floats of one channel. */
    void (*plane)(float scale, float shift, int64_t count, const float *in, float *out);
} tl_affine_kernels;
TL_DECLARE_KERNELS(tl_affine_kernels, tl_affines)

#endif
