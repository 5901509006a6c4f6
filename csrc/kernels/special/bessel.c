/* Modified Bessel functions, and Airy's. */
#include <float.h>
#include <math.h>

#include "kernels/special/special.h"

/* The ratio of term k to term k - 1 in Hankel's asymptotic series. */
static double hankel_ratio(double order, int k, double x) {
    return (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
}

enum { HANKEL_START = 20, HANKEL_TERMS = 24 };

/* With the sign of x: positive for K, negative for I. */
static double hankel_series(double order, double x) {
    double sum = 1;
    for (int k = HANKEL_TERMS; k >= 1; k--) sum = 1 + sum * hankel_ratio(order, k, x);
    return sum;
}

double tl_scaled_bessel_i(int order, double x) {
    double a = fabs(x), sign = order == 1 && x < 0 ? -1 : 1;
    if (!(a < HANKEL_START)) return sign * hankel_series(order, -a) / sqrt(2 * M_PI * a);
    double term = order == 1 ? a / 2 : 1, sum = term;
    for (int k = 1; term > sum * DBL_EPSILON; k++) {
        term *= a * a / (4 * k * (k + order));
        sum += term;
    }
    return sign * sum * exp(-a);
}

/* The integral of exp(x - x cosh t) cosh(order t) over t > 0. The integrand is even and analytic,
 * so the trapezoid rule converges exponentially. */
double tl_scaled_bessel_k(double order, double x) {
    const double euler_gamma = 0.57721566490153286;
    if (!(x > 0)) return x == 0 ? INFINITY : NAN;
    if (x >= HANKEL_START) return hankel_series(order, x) * sqrt(M_PI / (2 * x));
    if (x < 1e-9) return (1 + x) * (order == 0 ? M_LN2 - log(x) - euler_gamma : 1 / x);
    double spacing = x < 4 ? 0.22 : 0.14, sum = 0.5, term = 1;
    for (int k = 1; term > sum * DBL_EPSILON; k++) {
        term = exp(x - x * cosh(k * spacing)) * cosh(order * k * spacing);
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
    if (x > 1) return sqrt(x / 3) / M_PI * tl_scaled_bessel_k(1.0 / 3, zeta) * exp(-zeta);
    if (x > -7) return airy_by_series(x);
    /* Hankel's series at an imaginary argument: its terms go to the cosine and the sine in turn. */
    double parts[2] = {1, 0}, term = 1;
    for (int k = 1; k <= HANKEL_TERMS; k++) {
        term *= hankel_ratio(1.0 / 3, k, zeta) * (k % 2 ? -1 : 1);
        parts[k % 2] += term;
    }
    return (cos(zeta - M_PI_4) * parts[0] + sin(zeta - M_PI_4) * parts[1]) / sqrt(M_PI * sqrt(-x));
}
