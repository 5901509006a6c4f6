#include "kernels/affine.h"

#include "kernels/simd/activation.h"
#include "kernels/simd/lanes.h"
#include "kernels/simd/prefetch.h"

TL_INLINE void transform(const tl_affine *affine, int64_t c, int lanes, const float *in,
                         const float *residual, float *out) {
    tl_vf x = tl_load_lanes(in + c, lanes);
    if (affine->scale && affine->shift)
        x = tl_vf_fma(x, tl_load_lanes(affine->scale + c, lanes),
                      tl_load_lanes(affine->shift + c, lanes));
    else if (affine->scale) x *= tl_load_lanes(affine->scale + c, lanes);
    else if (affine->shift) x += tl_load_lanes(affine->shift + c, lanes);
    if (residual) x += tl_load_lanes(residual + c, lanes);
    if (affine->activation.kind == TL_ACTIVATION_CLAMP)
        x = tl_vf_clamp(x, affine->activation.low, affine->activation.high);
    tl_store_lanes(out + c, x, lanes);
}

TL_INLINE void transform_pixels(const tl_affine affine, int64_t count, int64_t channels,
                                tl_pixels in, tl_pixels residual, tl_pixels out) {
    enum { FLOATS_AHEAD = 1024 };
    const int64_t pixels_ahead = FLOATS_AHEAD / TL_MAX(channels, 1) + 1;
    for (int64_t p = 0; p < count; p++) {
        const float *added = residual.data ? tl_pixel(residual, p) : NULL;
        int64_t c = 0;
        for (; c + TL_LANES <= channels; c += TL_LANES) {
            tl_fetch_line(tl_floats_after(tl_pixel(in, p), pixels_ahead * in.pitch + c));
            transform(&affine, c, TL_LANES, tl_pixel(in, p), added, tl_pixel(out, p));
        }
        if (c < channels)
            transform(&affine, c, (int)(channels - c), tl_pixel(in, p), added, tl_pixel(out, p));
        tl_activation activation = affine.activation;
        if (activation.kind > TL_ACTIVATION_CLAMP)
            tl_activate_rows(&activation, tl_pixel(out, p), 0, 1, channels);
    }
}

/* A gate, and a norm with a clamp, get loops with no tests in them. */
static void pixels(const tl_affine *affine, int64_t count, int64_t channels, tl_pixels in,
                   tl_pixels residual, tl_pixels out) {
    const float *scale = affine->scale;
    const float *shift = affine->shift;
    tl_activation activation = affine->activation;
    if (scale && !shift && !residual.data && activation.kind == TL_ACTIVATION_NONE)
        transform_pixels((tl_affine){.scale = scale}, count, channels, in, (tl_pixels){0}, out);
    else if (scale && shift && !residual.data && activation.kind == TL_ACTIVATION_CLAMP)
        transform_pixels((tl_affine){scale, shift, activation}, count, channels, in, (tl_pixels){0},
                         out);
    else transform_pixels(*affine, count, channels, in, residual, out);
}

static void plane(float scale, float shift, int64_t count, const float *in, float *out) {
    tl_vf factor = tl_vf_splat(scale);
    tl_vf term = tl_vf_splat(shift);
    int64_t i = 0;
    for (; i + TL_LANES <= count; i += TL_LANES)
        tl_vf_store(out + i, tl_vf_fma(tl_vf_load(in + i), factor, term));
    int rest = (int)(count - i);
    tl_vf_store_first(out + i, tl_vf_fma(tl_vf_load_first(in + i, rest), factor, term), rest);
}

const tl_affine_kernels TL_FOR_THIS_ISA(tl_affines) = {.pixels = pixels, .plane = plane};
