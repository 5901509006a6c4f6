/* The error function's relatives, and the normal distribution. */
#include <math.h>

#include "kernels/special/special.h"

double tl_scaled_erfc(double x) {
    if (x < 20) return exp(x * x) * erfc(x);
    double series = 1;
    for (int k = 10; k >= 1; k--) series = 1 - series * (k - 0.5) / (x * x);
    return series * (M_2_SQRTPI / 2) / x;
}

double tl_normal_cdf(double x) { return (1 + erf(x * M_SQRT1_2)) / 2; }

double tl_log_normal_cdf(double x) {
    double t = x * M_SQRT1_2;
    return x < -1 ? log(tl_scaled_erfc(-t) / 2) - t * t : log1p(-erfc(t) / 2);
}

/* Both inverses take Halley's steps, each of which triples the digits, from a guess of two. */
enum { HALLEY_STEPS = 3 };

/* For 0 < q <= 1/2. It solves log erfc(x) = log q, which stays well scaled down to subnormal q. */
static double inverse_erfc(double q) {
    double target = log(q), x = sqrt(-target - 0.5 * log(1 - M_PI * target));
    for (int step = 0; step < HALLEY_STEPS; step++) {
        double scaled = tl_scaled_erfc(x), slope = -M_2_SQRTPI / scaled;
        double newton = (log(scaled) - x * x - target) / slope;
        x -= newton / (1 + newton * (x + slope / 2));
    }
    return x;
}

double tl_inverse_erf(double y) {
    if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
    if (fabs(y) > 0.5) return copysign(inverse_erfc(1 - fabs(y)), y);
    double x = y / M_2_SQRTPI * (1 + M_PI / 12 * y * y);
    for (int step = 1; step < HALLEY_STEPS && y != 0; step++) {
        double newton = (erf(x) - y) * exp(x * x) / M_2_SQRTPI;
        x -= newton / (1 + newton * x);
    }
    return x;
}

double tl_normal_quantile(double p) {
    return M_SQRT2 * (p > 0 && p < 0.25 ? -inverse_erfc(2 * p)
                      : p < 0           ? NAN
                                        : tl_inverse_erf(2 * p - 1));
}
