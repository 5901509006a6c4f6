/* torch.special, but for the polynomials. Those without a primitive are computed in double,
 * whatever the dtype. */
#include "kernels/special/special.h"

#include <math.h>

#include "dispatch/compose.h"
#include "tiles/formula.h"

static tl_status refine_logit(tl_formula *formula) {
    static const tl_function clamped = {.primitive = TL_CLAMPED_LOGIT};
    tl_value eps = formula->args[1];
    if (tl_is_none(eps) || eps.f < 0) return TL_OK;
    formula->function = &clamped;
    tl_add_constant(formula, eps);
    tl_add_constant(formula,
                    tl_float(formula->common == TL_FLOAT64 ? 1 - eps.f : 1 - (float)eps.f));
    return TL_OK;
}

static tl_status refine_polygamma(tl_formula *formula) {
    static const tl_function lowest[] = {{.primitive = TL_DIGAMMA}, {.primitive = TL_TRIGAMMA}};
    int64_t order = formula->args[0].i;
    TL_REQUIRE(formula, order >= 0, "the order must not be negative, got %lld", (long long)order);
    if (order < 2) formula->function = &lowest[order];
    else tl_add_constant(formula, formula->args[0]);
    return TL_OK;
}

/* The in-place form takes its arguments in another order. */
static tl_status run_polygamma_in_place(tl_call *call) {
    tl_dtype dtype = tl_arg_layout(call, 0)->dtype;
    if (!tl_dtype_is_inexact(dtype)) return tl_raise_for_dtype(call, dtype);
    return tl_return(call, TL_DO(call, "copy_", call->args[0],
                                 TL_DO(call, "polygamma", call->args[1], call->args[0])));
}

static double multivariate_log_gamma(double x, double dimension) {
    double sum = dimension * (dimension - 1) / 4 * log(M_PI);
    for (int64_t k = 0; k < (int64_t)dimension; k++) sum += tl_log_gamma(x - (double)k / 2);
    return sum;
}

static tl_status refine_mvlgamma(tl_formula *formula) {
    enum { LARGEST_DIMENSION = 1 << 20 };
    int64_t dimension = formula->args[1].i;
    TL_REQUIRE(formula, formula->args[0].tensor->layout.dtype != TL_BOOL,
               "the input must not be a bool tensor");
    TL_REQUIRE(formula, dimension >= 1, "p must be at least 1, got %lld", (long long)dimension);
    if (dimension > LARGEST_DIMENSION)
        return tl_refuse(formula, "p may be at most %d", LARGEST_DIMENSION);
    return TL_OK;
}

/* PyTorch's own approximations of these are off by up to 1e-5, which float64 would show. */
static tl_status refuse_float64(tl_formula *formula) {
    if (formula->common != TL_FLOAT64) return TL_OK;
    return tl_refuse(
        formula,
        "PyTorch's float64 results have only float32's accuracy here and cannot be reproduced; use float32");
}

enum { ANY_FLOAT = TL_ON_FLOATS | TL_TO_FLOAT, FULL_FLOAT = TL_ON_FULL_FLOATS | TL_TO_FLOAT };

typedef const tl_elementwise_rule rule;
static rule xlogy = {"xx", ANY_FLOAT, .function.primitive = TL_X_LOG_Y};
static rule xlog1py = {"xx", ANY_FLOAT, .function.primitive = TL_X_LOG1P_Y};
static rule zeta = {"xx", FULL_FLOAT, .function.real2 = tl_hurwitz_zeta};
static rule lower_gamma = {"xx", TL_ON_FLOATS, .function.real2 = tl_lower_gamma};
static rule upper_gamma = {"xx", TL_ON_FLOATS, .function.real2 = tl_upper_gamma};
static rule polygamma = {"-x", ANY_FLOAT, {.real2 = tl_polygamma}, refine_polygamma};
static rule mvlgamma = {
    "xp", ANY_FLOAT | TL_CONTIGUOUS, {.real2 = multivariate_log_gamma}, refine_mvlgamma};
static rule log_odds = {"x-", ANY_FLOAT, {.primitive = TL_LOGIT}, refine_logit};

#define SPECIAL_ROW(name, flags, real)                                                             \
    TL_UNARY_ROW("special_" name, flags, .function.real1 = (real))
#define VECTOR_ROW(name, flags, primitive_)                                                        \
    TL_UNARY_ROW(name, flags, .function.primitive = (primitive_))
#define TWICE_NAMED_ROWS(name, primitive)                                                          \
    VECTOR_ROW(name, ANY_FLOAT, primitive), VECTOR_ROW("special_" name, ANY_FLOAT, primitive)
#define ROW_OF_X(name, primitive_)                                                                 \
    TL_ROW("special_" name "(Tensor x)",                                                           \
           TL_RULE("x", FULL_FLOAT, .function.primitive = (primitive_)))
#define SPECIAL_BINARY_ROWS(name, rule)                                                            \
    TL_BINARY_ROW("special_" name, rule), TL_SCALAR_ROW("special_" name ".other_scalar", rule),    \
        TL_SCALAR_FIRST_ROW("special_" name ".self_scalar", rule)

static const tl_op rows[] = {
    TWICE_NAMED_ROWS("erf", TL_ERF),
    TWICE_NAMED_ROWS("erfc", TL_ERFC),
    TWICE_NAMED_ROWS("erfinv", TL_INVERSE_ERF),
    SPECIAL_ROW("erfcx", FULL_FLOAT, tl_scaled_erfc),
    VECTOR_ROW("special_ndtr", ANY_FLOAT | TL_COMPOSITE, TL_NORMAL_CDF),
    SPECIAL_ROW("log_ndtr", FULL_FLOAT, tl_log_normal_cdf),
    VECTOR_ROW("special_ndtri", FULL_FLOAT, TL_NORMAL_QUANTILE),
    VECTOR_ROW("special_entr", ANY_FLOAT, TL_ENTROPY),
    TL_ROW("logit(Tensor self, float? eps=None)", &log_odds),
    TL_ROW("special_logit(Tensor self, float? eps=None)", &log_odds),
    TL_BINARY_ROW("xlogy.Tensor", &xlogy),
    TL_SCALAR_ROW("xlogy.Scalar_Other", &xlogy),
    TL_SCALAR_FIRST_ROW("xlogy.Scalar_Self", &xlogy),
    SPECIAL_BINARY_ROWS("xlogy", &xlogy),
    SPECIAL_BINARY_ROWS("xlog1py", &xlog1py),
    SPECIAL_BINARY_ROWS("zeta", &zeta),
    VECTOR_ROW("lgamma", ANY_FLOAT, TL_LOG_GAMMA),
    VECTOR_ROW("special_gammaln", ANY_FLOAT, TL_LOG_GAMMA),
    TWICE_NAMED_ROWS("digamma", TL_DIGAMMA),
    VECTOR_ROW("special_psi", ANY_FLOAT, TL_DIGAMMA),
    TL_ROW("polygamma(int n, Tensor self)", &polygamma),
    TL_ROW("special_polygamma(int n, Tensor self)", &polygamma),
    {TL_DIRECT("aten::polygamma_(Tensor(a!) self, int n) -> Tensor(a!)", TL_PURE,
               run_polygamma_in_place)},
    TL_ROW("mvlgamma(Tensor self, int p)", &mvlgamma),
    TL_ROW("special_multigammaln(Tensor self, int p)", &mvlgamma),
    TL_BINARY_ROW("igamma", &lower_gamma),
    TL_BINARY_ROW("special_gammainc", &lower_gamma),
    TL_BINARY_ROW("igammac", &upper_gamma),
    TL_BINARY_ROW("special_gammaincc", &upper_gamma),
    TWICE_NAMED_ROWS("i0", TL_BESSEL_I0),
    VECTOR_ROW("special_i1", ANY_FLOAT, TL_BESSEL_I1),
    VECTOR_ROW("special_i0e", ANY_FLOAT, TL_SCALED_BESSEL_I0),
    VECTOR_ROW("special_i1e", ANY_FLOAT, TL_SCALED_BESSEL_I1),
    TL_UNARY_ROW("special_bessel_j0", FULL_FLOAT, {.primitive = TL_BESSEL_J0}, refuse_float64),
    TL_UNARY_ROW("special_bessel_j1", FULL_FLOAT, {.primitive = TL_BESSEL_J1}, refuse_float64),
    TL_UNARY_ROW("special_bessel_y0", FULL_FLOAT, {.primitive = TL_BESSEL_Y0}, refuse_float64),
    TL_UNARY_ROW("special_bessel_y1", FULL_FLOAT, {.primitive = TL_BESSEL_Y1}, refuse_float64),
    VECTOR_ROW("special_modified_bessel_i0", FULL_FLOAT, TL_BESSEL_I0),
    VECTOR_ROW("special_modified_bessel_i1", FULL_FLOAT, TL_BESSEL_I1),
    VECTOR_ROW("special_modified_bessel_k0", FULL_FLOAT, TL_BESSEL_K0),
    VECTOR_ROW("special_modified_bessel_k1", FULL_FLOAT, TL_BESSEL_K1),
    ROW_OF_X("scaled_modified_bessel_k0", TL_SCALED_BESSEL_K0),
    ROW_OF_X("scaled_modified_bessel_k1", TL_SCALED_BESSEL_K1),
    ROW_OF_X("spherical_bessel_j0", TL_SPHERICAL_BESSEL_J0),
    TL_ROW("special_airy_ai(Tensor x)",
           TL_RULE("x", FULL_FLOAT, {.real1 = tl_airy_ai}, refuse_float64)),
};
TL_OPERATORS(elementwise_special, rows);
