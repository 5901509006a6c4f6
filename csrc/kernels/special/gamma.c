/* The gamma function's relatives. */
#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "kernels/special/special.h"

/* From here on the asymptotic series reach the precision of double. */
enum { ASYMPTOTIC = 12, BERNOULLI_COUNT = 10 };

/* B(2), B(4), ... */
static const double bernoulli[BERNOULLI_COUNT] = {
    1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
    -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330,
};

double tl_log_gamma(double x) {
    int sign = 0; /* lgamma would write it to a global */
    return lgamma_r(x, &sign);
}

double tl_digamma(double x) {
    if (x == 0) return copysign(INFINITY, -x);
    if (x < 0 && x == trunc(x)) return NAN;
    double sum = 0;
    if (x < 0) {
        sum = -M_PI / tan(M_PI * (x - trunc(x)));
        x = 1 - x;
    }
    while (x < ASYMPTOTIC) sum -= 1 / x++;
    double series = 0;
    for (int k = BERNOULLI_COUNT; k >= 1; k--)
        series = (series + bernoulli[k - 1] / (2 * k)) / (x * x);
    return sum + log(x) - 0.5 / x - series;
}

double tl_trigamma(double x) {
    if (x == INFINITY) return 0;
    if (x <= 0) {
        double sine = sin(M_PI * x);
        return M_PI * M_PI / (sine * sine) - tl_trigamma(1 - x);
    }
    double sum = 0;
    while (x < ASYMPTOTIC) {
        sum += 1 / (x * x);
        x++;
    }
    double share = 1 / x, series = 0;
    for (int k = BERNOULLI_COUNT - 1; k >= 0; k--)
        series = (series + bernoulli[k]) * (share * share);
    return sum + share * (1 + share / 2 + series);
}

double tl_polygamma(double x, double order) {
    return (fmod(order, 2) == 1 ? 1 : -1) * exp(tl_log_gamma(order + 1)) *
           tl_hurwitz_zeta(order + 1, x);
}

/* Euler and Maclaurin's formula, for q > 0. */
static double zeta_of_positive(double s, double q) {
    double sum = 0;
    while (q < ASYMPTOTIC + s) {
        double term = pow(q++, -s);
        sum += term;
        if (!(term * q > sum * (s - 1) * DBL_EPSILON)) return sum;
    }
    double power = pow(q, -s);
    if (isinf(q)) return NAN;
    sum += power * (q / (s - 1) + 0.5);
    double factor = power * s / (2 * q);
    for (int k = 1; k <= BERNOULLI_COUNT; k++) {
        sum += bernoulli[k - 1] * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
    }
    return sum;
}

double tl_hurwitz_zeta(double s, double q) {
    if (s == 1) return INFINITY;
    if (s < 1) return NAN;
    if (isinf(s)) return q < 1 ? INFINITY : q == 1 ? 1 : NAN;
    if (!(q <= 0)) return zeta_of_positive(s, q);
    if (q == floor(q)) return INFINITY;
    if (s != floor(s)) return NAN;
    /* The terms with k + q < 0, in reverse, are the head of another such sum. */
    double first_positive = q - floor(q), sign = fmod(s, 2) == 0 ? 1 : -1;
    return zeta_of_positive(s, first_positive) +
           sign * (zeta_of_positive(s, 1 - first_positive) - zeta_of_positive(s, 1 - q));
}

/* log(1 + t) - t. */
static double log1p_minus_identity(double t) {
    if (fabs(t) > 0.1) return log1p(t) - t;
    double series = 0;
    for (int k = 18; k >= 2; k--) series = series * -t + 1.0 / k;
    return -t * t * series;
}

/* x^a e^-x / a!. For a large `a`, Stirling's series keeps its huge terms from cancelling. */
static double poisson_term(double a, double x) {
    if (a < ASYMPTOTIC) return exp(a * log(x) - x - tl_log_gamma(a + 1));
    double series = 0;
    for (int k = BERNOULLI_COUNT; k >= 1; k--)
        series = series / (a * a) + bernoulli[k - 1] / (2 * k * (2 * k - 1));
    double exponent = x < a / 2 ? a * log(x / a) + a - x : a * log1p_minus_identity((x - a) / a);
    return exp(exponent - series / a) / sqrt(2 * M_PI * a);
}

static double lower_by_series(double a, double x) {
    double term = 1, sum = term;
    for (int k = 1; term > sum * DBL_EPSILON; k++) {
        term *= x / (a + k);
        sum += term;
    }
    return sum * poisson_term(a, x);
}

/* Legendre's continued fraction, by Lentz's method. No denominator vanishes for x >= a + 1. */
static double upper_by_fraction(double a, double x) {
    enum { MOST_TERMS = 100000 };
    double b = x + 1 - a, c = INFINITY, d = 1 / b, fraction = d;
    for (int k = 1; k < MOST_TERMS; k++) {
        double numerator = k * (a - k);
        b += 2;
        d = 1 / (b + numerator * d);
        c = b + numerator / c;
        fraction *= c * d;
        if (!(fabs(c * d - 1) > 2 * DBL_EPSILON)) break;
    }
    return fraction * a * poisson_term(a, x);
}

/* The first term of Temme's uniform expansion. Its error is below a^-1.5 / 1000. */
static double incomplete_for_huge(double a, double x, bool upper) {
    double t = (x - a) / a, eta = copysign(sqrt(-2 * log1p_minus_identity(t)), t);
    double correction = fabs(t) < 1e-4 ? -1.0 / 3 + eta / 12 : 1 / t - 1 / eta;
    double rest = correction * exp(-a * eta * eta / 2) / sqrt(2 * M_PI * a);
    return upper ? erfc(eta * sqrt(a / 2)) / 2 + rest : erfc(-eta * sqrt(a / 2)) / 2 - rest;
}

static double incomplete_gamma(double a, double x, bool upper) {
    if (a < 0 || x < 0) return NAN;
    if (a == 0) return x > 0 ? (double)!upper : NAN;
    if (x == 0) return upper;
    if (isinf(a)) return isinf(x) ? NAN : (double)upper;
    if (isinf(x)) return !upper;
    if (isnan(a) || isnan(x)) return NAN;
    if (a > 1e6) return incomplete_for_huge(a, x, upper);
    /* The fraction converges slowly at first, so it is put off unless Q is what is wanted. */
    bool is_upper = x >= a + (upper ? 1 : ASYMPTOTIC);
    double part = is_upper ? upper_by_fraction(a, x) : lower_by_series(a, x);
    return is_upper == upper ? part : 1 - part;
}

double tl_lower_gamma(double a, double x) { return incomplete_gamma(a, x, false); }
double tl_upper_gamma(double a, double x) { return incomplete_gamma(a, x, true); }
