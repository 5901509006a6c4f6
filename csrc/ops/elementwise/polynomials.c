/* Orthogonal polynomials of x and a degree, which is truncated; a negative degree gives 0. */
#include <math.h>

#include "tiles/formula.h"

/* The four kinds share a recurrence, and differ in their first degree: 2x + offset, or x for T. */
typedef enum chebyshev_kind { KIND_T, KIND_U, KIND_V, KIND_W } chebyshev_kind;

/* In constant time, for |x| <= 1. */
static double chebyshev_by_angle(chebyshev_kind kind, double x, int64_t degree) {
    double n = (double)degree, angle = acos(x), sign = x < 0 && degree % 2 ? -1 : 1;
    switch (kind) {
    case KIND_T: return fabs(x) == 1 ? sign : cos(n * angle);
    case KIND_U: return fabs(x) == 1 ? sign * (n + 1) : sin((n + 1) * angle) / sin(angle);
    case KIND_V: return x == -1 ? sign * (2 * n + 1) : cos((n + 0.5) * angle) / cos(angle / 2);
    case KIND_W: return x == 1 ? 2 * n + 1 : sin((n + 0.5) * angle) / sin(angle / 2);
    }
    return NAN;
}

static double chebyshev(chebyshev_kind kind, double x, double degree) {
    enum { LONGEST_RECURRENCE = 8 };
    int64_t n = tl_truncate_to_int(degree);
    if (n <= 0) return n == 0;
    if (n > LONGEST_RECURRENCE && fabs(x) <= 1) return chebyshev_by_angle(kind, x, n);
    double before = 1, value = kind == KIND_T ? x : 2 * x + (kind == KIND_W) - (kind == KIND_V);
    for (int64_t k = 1; k < n && !isnan(value); k++) {
        double next = 2 * x * value - before;
        before = value;
        value = next;
    }
    return value;
}

#define CHEBYSHEV(name, kind)                                                                      \
    static double chebyshev_##name(double x, double n) { return chebyshev(kind, x, n); }           \
    static double shifted_chebyshev_##name(double x, double n) {                                   \
        return chebyshev(kind, 2 * x - 1, n);                                                      \
    }
CHEBYSHEV(t, KIND_T)
CHEBYSHEV(u, KIND_U)
CHEBYSHEV(v, KIND_V)
CHEBYSHEV(w, KIND_W)

/* The operands are x, the degree, and the highest degree that PyTorch computes. */
static double hermite(const double *operands, double scale) {
    int64_t n = tl_truncate_to_int(operands[1]);
    if (n <= 0) return n == 0;
    if ((double)n > operands[2]) return NAN;
    double x = operands[0], before = 1, value = scale * x;
    for (int64_t k = 1; k < n; k++) {
        double next = scale * (x * value - (double)k * before);
        before = value;
        value = next;
    }
    return value;
}
static double hermite_h(const double *operands) { return hermite(operands, 2); }
static double hermite_he(const double *operands) { return hermite(operands, 1); }

static tl_status refine_hermite(tl_formula *formula) {
    tl_add_constant(formula, tl_int(formula->common == TL_FLOAT64 ? 512 : 128));
    return TL_OK;
}

static double laguerre(double x, double degree) {
    int64_t n = tl_truncate_to_int(degree);
    if (n <= 0 || x == 0) return n >= 0;
    double before = 1, value = 1 - x;
    for (int64_t k = 1; k < n && !isnan(value); k++) {
        double next = ((2 * (double)k + 1 - x) * value - (double)k * before) / ((double)k + 1);
        before = value;
        value = next;
    }
    return value;
}

static double legendre(double x, double degree) {
    int64_t n = tl_truncate_to_int(degree);
    if (n <= 0) return n == 0;
    if (fabs(x) == 1) return n % 2 ? x : 1;
    double before = 1, value = x;
    for (int64_t k = 1; k < n && !isnan(value); k++) {
        double next = ((2 * (double)k + 1) * x * value - (double)k * before) / ((double)k + 1);
        before = value;
        value = next;
    }
    return value;
}

#define OVERLOADS(name, rule)                                                                      \
    TL_ROW("special_" name "(Tensor x, Tensor n)", rule),                                          \
        TL_ROW("special_" name ".x_scalar(Scalar x, Tensor n)", rule),                             \
        TL_ROW("special_" name ".n_scalar(Tensor x, Scalar n)", rule)
#define POLYNOMIAL_ROWS(name, ...)                                                                 \
    OVERLOADS(name, TL_RULE("xx", TL_ON_FULL_FLOATS | TL_TO_FLOAT, __VA_ARGS__))
#define CHEBYSHEV_ROWS(kind)                                                                       \
    POLYNOMIAL_ROWS("chebyshev_polynomial_" #kind, .function.real2 = chebyshev_##kind),            \
        POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_" #kind,                                     \
                        .function.real2 = shifted_chebyshev_##kind)

static const tl_op rows[] = {
    CHEBYSHEV_ROWS(t),
    CHEBYSHEV_ROWS(u),
    CHEBYSHEV_ROWS(v),
    CHEBYSHEV_ROWS(w),
    POLYNOMIAL_ROWS("hermite_polynomial_h", {.real_n = hermite_h}, refine_hermite),
    POLYNOMIAL_ROWS("hermite_polynomial_he", {.real_n = hermite_he}, refine_hermite),
    POLYNOMIAL_ROWS("laguerre_polynomial_l", .function.real2 = laguerre),
    POLYNOMIAL_ROWS("legendre_polynomial_p", .function.real2 = legendre),
};
TL_OPERATORS(elementwise_polynomials, rows);
