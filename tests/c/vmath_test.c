/* Sweeps the vector primitives of both precisions against libm on every instruction set that runs
 * here, and prints each one's worst error. An argument sets the stride through the floats; 1 tries
 * them all. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/half.h"
#include "kernels/move.h"
#include "kernels/primitive.h"
#include "kernels/special/special.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double silu(double x) { return x / (1 + exp(-x)); }
static double gelu(double x) { return x * (erfc(-x * M_SQRT1_2) / 2); }
static double gelu_tanh(double x) {
    return x * sigmoid(2 * M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x));
}
static double mish(double x) { return x * tanh(log1p(exp(x))); }
static double mantissa(double x) { return frexp(x, &(int){0}); }
static double binary_exponent(double x) { return isfinite(x) && x != 0 ? ilogb(x) + 1 : 0; }
static double log_sigmoid(double x) { return fmin(x, 0) - log1p(exp(-fabs(x))); }

/* Errors count in the precision's epsilon times the result's size, or times `least_scale` if that
 * is larger. A bound for float64 includes the error of the reference. */
static const struct function {
    const char *name;
    tl_primitive primitive;
    double (*unary)(double);
    double bounds[2], least_scale;
    double (*binary)(double, double);
} functions[] = {
#define UNARY(name, primitive, single, twice, least)                                               \
    { #name, primitive, name, {single, twice }, least, NULL }
#define BINARY(name, primitive, single, twice)                                                     \
    { #name, primitive, NULL, {single, twice }, 0, name }
    UNARY(exp, TL_EXP, 1, 1.5, 0),
    UNARY(exp2, TL_EXP2, 1.5, 1.5, 0),
    UNARY(expm1, TL_EXPM1, 3, 2, 0),
    UNARY(log, TL_LOG, 1.5, 1, 0),
    UNARY(log2, TL_LOG2, 1.5, 1, 0),
    UNARY(log10, TL_LOG10, 1.5, 2, 0),
    UNARY(log1p, TL_LOG1P, 2, 2, 0),
    UNARY(sin, TL_SIN, 2, 2, 0),
    UNARY(cos, TL_COS, 2, 2, 0),
    UNARY(tan, TL_TAN, 3, 3, 0),
    UNARY(asin, TL_ASIN, 3, 3, 0),
    UNARY(acos, TL_ACOS, 2, 2, 0),
    UNARY(atan, TL_ATAN, 2, 2, 0),
    UNARY(sinh, TL_SINH, 3, 3, 0),
    UNARY(cosh, TL_COSH, 2, 2, 0),
    UNARY(tanh, TL_TANH, 2.5, 3, 0),
    UNARY(asinh, TL_ASINH, 3, 3, 0),
    UNARY(acosh, TL_ACOSH, 3, 3, 0),
    UNARY(atanh, TL_ATANH, 3, 3, 0),
    UNARY(erf, TL_ERF, 1.5, 2, 0),
    UNARY(erfc, TL_ERFC, 4, 5, 0),
    UNARY(tl_inverse_erf, TL_INVERSE_ERF, 3, 5, 0),
    UNARY(tl_normal_quantile, TL_NORMAL_QUANTILE, 3, 6, 0),
    UNARY(tl_log_gamma, TL_LOG_GAMMA, 5, 6, 0),
    UNARY(tl_digamma, TL_DIGAMMA, 10, 12, 1), /* near its root, two terms above 2 cancel */
    UNARY(tl_trigamma, TL_TRIGAMMA, 3, 5, 0),
    UNARY(sigmoid, TL_SIGMOID, 8, 3, 1e-4),
    UNARY(silu, TL_SILU, 8, 3, 1e-3),
    UNARY(gelu, TL_GELU, 2, 2, 1),
    UNARY(gelu_tanh, TL_GELU_TANH, 2, 2, 1),
    UNARY(mish, TL_MISH, 3.5, 4, 1e-30),
    UNARY(log_sigmoid, TL_LOG_SIGMOID, 2.5, 3, 1e-30),
    UNARY(mantissa, TL_MANTISSA, 0, 0, 0),
    UNARY(binary_exponent, TL_EXPONENT, 0, 0, 0),
    BINARY(atan2, TL_ATAN2, 2.5, 2.5),
    BINARY(hypot, TL_HYPOT, 1.5, 1.5),
    BINARY(pow, TL_POW, 0.51, 0),
    BINARY(fmod, TL_FMOD, 0, 0),
};

static double rounded(tl_dtype dtype, double x) { return dtype == TL_FLOAT32 ? (float)x : x; }

static double error_of(const struct function *function, tl_dtype dtype, double got, double want) {
    bool single = dtype == TL_FLOAT32;
    if (isnan(got) || isnan(want)) return isnan(got) && isnan(want) ? 0 : INFINITY;
    if (want == 0 && got == 0) return !signbit(got) == !signbit(want) ? 0 : INFINITY;
    if (isinf(rounded(dtype, want))) return got == rounded(dtype, want) ? 0 : INFINITY;
    double scale = fmax(fabs(want), fmax(function->least_scale, single ? FLT_MIN : DBL_MIN));
    return fabs(got - want) / scale / (single ? FLT_EPSILON : DBL_EPSILON);
}

/* Not a multiple of any vector's length, so that tails are covered. */
enum { BATCH = 1021 };

static void compute(tl_primitive primitive, tl_dtype dtype, const double *x, const double *y,
                    double *results, int count) {
    double slots[3][BATCH];
    tl_caster()->run(slots[0], dtype, x, TL_FLOAT64, count);
    tl_caster()->run(slots[1], dtype, y, TL_FLOAT64, count);
    tl_find_primitive(primitive, dtype)(
        &(tl_tile_op){.out = 2, .in = {0, 1}},
        (char *[]){(char *)slots[0], (char *)slots[1], (char *)slots[2]}, count);
    tl_caster()->run(results, TL_FLOAT64, slots[2], dtype, count);
}

static void measure(const struct function *function, tl_dtype dtype, const double *x,
                    const double *y, int count, double *worst) {
    double wanted[BATCH], results[BATCH];
    for (int i = 0; i < count; i++)
        wanted[i] = function->unary ? function->unary(rounded(dtype, x[i]))
                                    : function->binary(rounded(dtype, x[i]), rounded(dtype, y[i]));
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        compute(function->primitive, dtype, x, y, results, count);
        for (int i = 0; i < count; i++)
            worst[isa] = fmax(worst[isa], error_of(function, dtype, results[i], wanted[i]));
    }
}

static void sweep(const struct function *function, tl_dtype dtype, uint64_t stride, double *worst) {
    static const double special[] = {
        NAN,  INFINITY, -INFINITY, 0.0,     -0.0,     1,       -1,           2,
        -3,   0.5,      7.5,       FLT_MAX, -FLT_MAX, FLT_MIN, FLT_TRUE_MIN, 88.72F,
        89.3, -103.9F,  709.7,     710.3,   -745,     DBL_MAX, DBL_MIN,      DBL_TRUE_MIN};
    double x[BATCH], y[BATCH];
    for (size_t k = 0; k < TL_COUNT_OF(special); k++) {
        for (size_t i = 0; i < TL_COUNT_OF(special); i++) y[i] = special[k];
        measure(function, dtype, special, y, TL_COUNT_OF(special), worst);
    }
    for (uint64_t bits = 0; stride > 0 && bits <= UINT32_MAX;) {
        for (int i = 0; i < BATCH; i++, bits += stride) {
            /* The factor fills the digits that only a double has. */
            x[i] = tl_float_from_bits((uint32_t)bits) * (1 + i * 1.234567e-11);
            y[i] = (i % 41 - 20) * (i % 3 == 0 ? 1 : i % 3 == 1 ? 0.0731 : x[i] * 0.0917);
        }
        measure(function, dtype, x, y, BATCH, worst);
    }
}

/* People take the floor of these. */
static int count_inexact_powers(void) {
    int failures = 0;
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        for (int k = -300; k <= 300; k++) {
            double exponent = k, ten = pow(10, k), two = ldexp(1, k), got[3];
            compute(TL_LOG10, TL_FLOAT64, &ten, &ten, &got[0], 1);
            compute(TL_LOG2, TL_FLOAT64, &two, &two, &got[1], 1);
            compute(TL_EXP2, TL_FLOAT64, &exponent, &exponent, &got[2], 1);
            if (got[0] == k && got[1] == k && got[2] == two) continue;
            printf("a power of %d is inexact on %s\n", k, tl_isa_name((tl_isa)isa));
            failures++;
        }
    }
    return failures;
}

int main(int argc, char **argv) {
    uint64_t stride = argc > 1 ? strtoull(argv[1], NULL, 10) : 32749;
    int failures = count_inexact_powers();
    for (size_t f = 0; f < TL_COUNT_OF(functions); f++) {
        printf("%-20s", functions[f].name);
        for (int twice = 0; twice < 2; twice++) {
            double worst[TL_ISA_COUNT] = {0};
            sweep(&functions[f], twice ? TL_FLOAT64 : TL_FLOAT32, stride, worst);
            printf(twice ? "  float64:" : "float32:");
            for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
                if (!tl_isa_runs_here((tl_isa)isa)) continue;
                bool holds = worst[isa] <= functions[f].bounds[twice];
                printf(" %s %.2f%s", tl_isa_name((tl_isa)isa), worst[isa],
                       holds ? "" : " (too large)");
                failures += !holds;
            }
        }
        printf("\n");
    }
    return failures != 0;
}
