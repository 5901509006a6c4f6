/* Arithmetic on positions in an image. It is written once in double, and rounded after each step
 * where PyTorch would compute in float32, since a last bit can decide which pixel is read. */
#ifndef TL_OPS_VISION_COORDINATES_H
#define TL_OPS_VISION_COORDINATES_H

#include <math.h>

#include "kernels/dtype.h"

/* `dtype` is float32 or float64. */
static inline double tl_rounded(tl_dtype dtype, double x) {
    return dtype == TL_FLOAT32 ? (float)x : x;
}

/* The cubic convolution kernel of slope `a`. */
static inline double tl_cubic_weight(double distance, double a) {
    double x = fabs(distance);
    if (x >= 2) return 0;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

#endif
