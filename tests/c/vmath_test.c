/* Sweeps the float32 primitives against libm's doubles on every instruction set that runs here, and
 * prints each one's worst error. An argument sets the stride through the floats; 1 tries them all.
 */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/half.h"
#include "kernels/primitive.h"

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double silu(double x) { return x / (1 + exp(-x)); }
static double gelu(double x) { return x * erfc(-x * M_SQRT1_2) / 2; }
static double gelu_tanh(double x) {
    return x * sigmoid(2 * M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x));
}
static double mish(double x) { return x * tanh(log1p(exp(x))); }
static double log_sigmoid(double x) { return fmin(x, 0) - log1p(exp(-fabs(x))); }

/* Errors count in FLT_EPSILON times the result's size, or times `least_scale` if that is larger. */
static const struct function {
    const char *name;
    tl_primitive primitive;
    double (*reference)(double);
    double bound, least_scale;
} functions[] = {
    {"exp", TL_EXP, exp, 1, FLT_MIN},
    {"expm1", TL_EXPM1, expm1, 3, FLT_MIN},
    {"log", TL_LOG, log, 1.5, FLT_MIN},
    {"log2", TL_LOG2, log2, 1.5, FLT_MIN},
    {"log10", TL_LOG10, log10, 1.5, FLT_MIN},
    {"log1p", TL_LOG1P, log1p, 2, FLT_MIN},
    {"sin", TL_SIN, sin, 2, FLT_MIN},
    {"cos", TL_COS, cos, 2, FLT_MIN},
    {"tanh", TL_TANH, tanh, 2.5, FLT_MIN},
    {"erf", TL_ERF, erf, 1.5, FLT_MIN},
    {"sigmoid", TL_SIGMOID, sigmoid, 8, 1e-4},
    {"silu", TL_SILU, silu, 8, 1e-3},
    {"gelu", TL_GELU, gelu, 2, 1},
    {"gelu_tanh", TL_GELU_TANH, gelu_tanh, 2, 1},
    {"mish", TL_MISH, mish, 3.5, 1e-30},
    {"log_sigmoid", TL_LOG_SIGMOID, log_sigmoid, 2.5, 1e-30},
};

static double error_of(const struct function *function, float got, double want) {
    float nearest = (float)want;
    if (isnan(got) || isnan(want)) return isnan(got) && isnan(want) ? 0 : INFINITY;
    if (want == 0 && got == 0) return !signbit(got) == !signbit(want) ? 0 : INFINITY;
    if (isinf(nearest)) return got == nearest ? 0 : INFINITY;
    return fabs(got - want) / (FLT_EPSILON * fmax(fabs(want), function->least_scale));
}

/* Not a multiple of any vector's length, so that tails are covered. */
enum { BATCH = 1021 };

static void measure(const struct function *function, const float *inputs, int count,
                    double *worst) {
    double wanted[BATCH];
    float outputs[BATCH];
    for (int i = 0; i < count; i++) wanted[i] = function->reference(inputs[i]);
    for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
        if (!tl_isa_runs_here((tl_isa)isa)) continue;
        tl_active_isa = (tl_isa)isa;
        tl_tile_op op = {.out = 1};
        tl_find_primitive(function->primitive,
                          TL_FLOAT32)(&op, (char *[]){(char *)inputs, (char *)outputs}, count);
        for (int i = 0; i < count; i++)
            worst[isa] = fmax(worst[isa], error_of(function, outputs[i], wanted[i]));
    }
}

int main(int argc, char **argv) {
    static const float special[] = {NAN,     INFINITY, -INFINITY, 0.0F,         -0.0F,  1,      -1,
                                    FLT_MAX, -FLT_MAX, FLT_MIN,   FLT_TRUE_MIN, 88.72F, -103.9F};
    uint64_t stride = argc > 1 ? strtoull(argv[1], NULL, 10) : 8191;
    int failures = 0;
    for (size_t f = 0; f < TL_COUNT_OF(functions); f++) {
        double worst[TL_ISA_COUNT] = {0};
        measure(&functions[f], special, TL_COUNT_OF(special), worst);
        for (uint64_t bits = 0; stride > 0 && bits <= UINT32_MAX;) {
            float inputs[BATCH];
            for (int i = 0; i < BATCH; i++, bits += stride)
                inputs[i] = tl_float_from_bits((uint32_t)bits);
            measure(&functions[f], inputs, BATCH, worst);
        }
        printf("%-12s", functions[f].name);
        for (int isa = 0; isa < TL_ISA_COUNT; isa++) {
            if (!tl_isa_runs_here((tl_isa)isa)) continue;
            bool holds = worst[isa] <= functions[f].bound;
            printf("  %s %.2f%s", tl_isa_name((tl_isa)isa), worst[isa],
                   holds ? "" : " (too large)");
            failures += !holds;
        }
        printf("\n");
    }
    return failures != 0;
}
