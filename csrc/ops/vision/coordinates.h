/* Arithmetic on positions in an image. It is written once in double, and rounded after each step
 * where PyTorch would compute in float32, since a last bit can decide which pixel is read. */
#ifndef TL_OPS_VISION_COORDINATES_H
#define TL_OPS_VISION_COORDINATES_H

#include <math.h>

#include "kernels/dtype.h"

/* `dtype` is float32 or float64, here and below. */
static inline double tl_rounded(tl_dtype dtype, double x) {
    return dtype == TL_FLOAT32 ? (float)x : x;
}

static inline double tl_real_at(tl_dtype dtype, const void *data, int64_t i) {
    return dtype == TL_FLOAT32 ? ((const float *)data)[i] : ((const double *)data)[i];
}

static inline void tl_set_real(tl_dtype dtype, void *data, int64_t i, double x) {
    if (dtype == TL_FLOAT32) ((float *)data)[i] = (float)x;
    else ((double *)data)[i] = x;
}

/* The slope `a` of the cubic convolution kernel: without antialiasing, and with it. */
#define TL_CUBIC_SLOPE (-0.75)
#define TL_ANTIALIASED_CUBIC_SLOPE (-0.5)

static inline double tl_cubic_weight(double distance, double a) {
    double x = fabs(distance);
    if (x >= 2) return 0;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

#endif
