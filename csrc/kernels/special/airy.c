/* Airy's function, by way of the Bessel functions of order 1/3, to the accuracy of float32. */
#include <float.h>
#include <math.h>

#include "kernels/special/special.h"

enum { HANKEL_START = 12, HANKEL_TERMS = 14 };

/* The ratio of term k to term k - 1 in Hankel's asymptotic series. */
static double hankel_ratio(int k, double x) {
    return (4.0 / 9 - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
}

/* K(x) exp(x), which is the integral of exp(x - x cosh t) cosh(t / 3) over t > 0. The integrand is
 * even and analytic, so the trapezoid rule converges exponentially. */
static double scaled_bessel_k(double x) {
    if (x >= HANKEL_START) {
        double series = 1;
        for (int k = HANKEL_TERMS; k >= 1; k--) series = 1 + series * hankel_ratio(k, x);
        return series * sqrt(M_PI / (2 * x));
    }
    const double spacing = 0.25;
    double sum = 0.5, term = 1, up = 1, down = 1; /* exp(t / 3) and its reciprocal */
    while (term > 1e-9) {
        up *= exp(spacing / 3);
        down *= exp(-spacing / 3);
        term = exp(x - x * (up * up * up + down * down * down) / 2) * (up + down) / 2;
        sum += term;
    }
    return sum * spacing;
}

static double airy_by_series(double x) {
    double even = 0.35502805388781724, odd = -0.25881940379280680 * x, sum = even + odd;
    for (int k = 3; fabs(even) + fabs(odd) > DBL_EPSILON / 16; k += 3) {
        even *= x * x * x / (k * (k - 1));
        odd *= x * x * x / (k * (k + 1));
        sum += even + odd;
    }
    return sum;
}

double tl_airy_ai(double x) {
    if (!isfinite(x)) return NAN;
    double zeta = 2.0 / 3 * fabs(x) * sqrt(fabs(x));
    if (x > 4) return sqrt(x / 3) / M_PI * scaled_bessel_k(zeta) * exp(-zeta);
    if (x > -7) return airy_by_series(x);
    /* Hankel's series at an imaginary argument: its terms go to the cosine and the sine in turn. */
    double parts[2] = {1, 0}, term = 1;
    for (int k = 1; k <= HANKEL_TERMS; k++) {
        term *= hankel_ratio(k, zeta) * (k % 2 ? -1 : 1);
        parts[k % 2] += term;
    }
    return (cos(zeta - M_PI_4) * parts[0] + sin(zeta - M_PI_4) * parts[1]) / sqrt(M_PI * sqrt(-x));
}
