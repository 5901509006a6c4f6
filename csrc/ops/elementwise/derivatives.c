/* The derivatives of elementwise operators. */
#include "ops/derivative.h"

/* clang-format off */
#define SLOPE(expression) "self: grad * (" expression ")"
#define WHERE(condition) "where(" condition ", grad, 0)"
#define FLAT "self: zeros_like(grad)"
/* Of two equal operands, each gets half. */
#define EXTREME(beats) \
    "g = where(self == other, grad / 2, grad); self: where(other " beats " self, 0, g);" \
    "other: where(self " beats " other, 0, g)"
#define EXTREME_OF_NUMBERS(matches) \
    "wins = (self " matches " other) | isnan(other); self: where(wins, grad, 0);" \
    "other: where(wins, 0, grad)"
#define X_LOG(logarithm, argument, pole) \
    "self: grad * where((self == 0) & (other <= " pole "), 0, " logarithm "(other));" \
    "other: grad * self / " argument
#define PI "3.141592653589793"
#define LOG_2 "0.6931471805599453"

const tl_derivative tl_elementwise_derivatives[] = {
    /* arithmetic.c */
    {"add", "self: grad; other: grad * alpha"},
    {"sub subtract", "self: grad; other: -grad * alpha"},
    {"rsub", "self: -grad * alpha; other: grad"},
    {"mul multiply", "self: grad * other; other: grad * self"},
    {"div divide true_divide",
     "self: given(rounding_mode) ? zeros_like(grad) : grad / other;"
     "other: given(rounding_mode) ? zeros_like(grad) : -grad * (self / other / other)"},
    {"remainder.Scalar_Tensor", "other: -grad * floor(self / other)"},
    {"remainder", "self: grad; other: -grad * div(self, other, 'floor')"},
    {"fmod", "self: grad; other: -grad * div(self, other, 'trunc')"},
    {"pow.Tensor_Scalar float_power.Tensor_Scalar",
     "self: exponent == 0 ? zeros_like(grad)"
     " : grad * (exponent * pow(to(self, dtype(result)), exponent - 1))"},
    {"pow.Scalar float_power.Scalar",
     "g = grad * (result * log(self * 1.0));"
     "exponent: self == 0 ? where(exponent >= 0, 0, grad * result * -inf) : g"},
    {"pow float_power",
     "x = to(self, dtype(result));"
     "self: where(exponent == 0, 0, grad * (exponent * pow(x, exponent - 1)));"
     "exponent: grad * where((self == 0) & (exponent >= 0), 0, result * log(x))"},
    {"square", SLOPE("2 * self")},
    {"addcmul", "self: grad; tensor1: grad * (tensor2 * value); tensor2: grad * (tensor1 * value)"},
    {"addcdiv",
     "self: grad; tensor1: grad * (value / tensor2);"
     "tensor2: -grad * (value * tensor1 / (tensor2 * tensor2))"},
    {"lerp", "self: grad * (1 - weight); end: grad * weight; weight: grad * (end - self)"},
    {"ldexp", "self: ldexp(grad, other); other: grad * result * " LOG_2},
    {"_add_relu", TL_BY_PARTS},
    {"positive conj_physical _conj_physical frac", "self: grad"},

    /* elementary.c */
    {"abs absolute", SLOPE("sgn(self)")},
    {"neg negative", "self: -grad"},
    {"sign sgn floor ceil trunc fix round special_round angle", FLAT},
    {"frexp", "self: grad / exp2(to(result1, dtype(self)))"},
    {"reciprocal", "self: -grad * (result * result)"},
    {"sqrt", "self: grad / (2 * result)"},
    {"rsqrt", "self: -0.5 * grad * pow(result, 3)"},
    {"exp", SLOPE("result")},
    {"exp2 special_exp2", SLOPE("result * " LOG_2)},
    {"expm1 special_expm1", SLOPE("result + 1")},
    {"log", "self: grad / self"},
    {"log2", "self: grad / (self * " LOG_2 ")"},
    {"log10", "self: grad / (self * 2.302585092994046)"},
    {"log1p special_log1p", "self: grad / (self + 1)"},
    {"sin", SLOPE("cos(self)")},
    {"cos", SLOPE("-sin(self)")},
    {"tan", SLOPE("1 + result * result")},
    {"sinh", SLOPE("cosh(self)")},
    {"cosh", SLOPE("sinh(self)")},
    {"tanh", SLOPE("1 - result * result")},
    {"asin arcsin", SLOPE("rsqrt(1 - self * self)")},
    {"acos arccos", SLOPE("-rsqrt(1 - self * self)")},
    {"atan arctan", "self: grad / (self * self + 1)"},
    {"asinh arcsinh", SLOPE("rsqrt(self * self + 1)")},
    {"acosh arccosh", SLOPE("rsqrt(self * self - 1)")},
    {"atanh arctanh", "self: grad / (1 - self * self)"},
    {"sinc special_sinc",
     "x = self * " PI ";" SLOPE("where(self == 0, 0, (x * cos(x) - sin(x)) / (x * self))")},
    {"deg2rad", "self: deg2rad(grad)"},
    {"rad2deg", "self: rad2deg(grad)"},
    {"copysign", SLOPE("where(self == 0, 0, result / self)") "; other: zeros_like(grad)"},
    {"nextafter", "self: where(self != other, grad, 0); other: zeros_like(grad)"},
    {"hypot", "self: grad * self / result; other: grad * other / result"},
    {"logaddexp", "self: grad / (1 + exp(other - self)); other: grad / (1 + exp(self - other))"},
    {"logaddexp2", "self: grad / (1 + exp2(other - self)); other: grad / (1 + exp2(self - other))"},
    {"atan2 arctan2",
     "r = self * self + other * other; g = grad * where(r == 0, 0, 1 / r); self: g * other;"
     "other: -g * self"},

    /* selection.c */
    {"where.self where.ScalarOther where.ScalarSelf",
     "self: where(condition, grad, 0); other: where(condition, 0, grad)"},
    {"masked_fill.Scalar", "self: where(mask, 0, grad)"},
    {"masked_fill.Tensor",
     "self: sum_to_size(where(mask, 0, grad), shape(self)); value: sum(where(mask, grad, 0))"},
    {"maximum max.other", EXTREME(">")},
    {"minimum min.other", EXTREME("<")},
    {"fmax", EXTREME_OF_NUMBERS(">=")},
    {"fmin", EXTREME_OF_NUMBERS("<=")},
    {"clamp clip clamp_min clamp_max",
     "g = given(min) ? " WHERE("self >= min") " : grad;"
     "self: given(max) ? where(self <= max, g, 0) : g;"
     "min: " WHERE("given(max) ? (self < min) & (min < max) : self < min") ";"
     "max: " WHERE("given(min) ? (self > max) | (max < min) : self > max")},
    {"nan_to_num", SLOPE("isfinite(self)")},

    /* activation.c */
    {"relu", "self: where(result <= 0, 0, grad)"},
    {"relu6", "self: where((self <= 0) | (self >= 6), 0, grad)"},
    {"hardtanh", "self: where((self <= min_val) | (self >= max_val), 0, grad)"},
    {"threshold", "self: where(self <= threshold, 0, grad)"},
    {"leaky_relu", "self: where(self > 0, grad, grad * negative_slope)"},
    {"_prelu_kernel",
     "self: where(self > 0, grad, grad * weight); weight: where(self > 0, 0, grad * self)"},
    {"sigmoid special_expit", "self: grad * (1 - result) * result"},
    {"silu", "s = sigmoid(self); self: grad * s * (1 + self * (1 - s))"},
    /* PyTorch's sixth is a float32 one in every dtype. */
    {"hardsigmoid", "self: where((self > -3) & (self < 3), grad * 0.1666666716337204, 0)"},

    {"hardswish", "self: where(self <= -3, 0, where(self < 3, grad * (self / 3 + 0.5), grad))"},
    {"mish", "t = tanh(softplus(self));" SLOPE("t + self * sigmoid(self) * (1 - t * t)")},
    {"log_sigmoid", SLOPE("sigmoid(-self)")},
    {"gelu",
     "k = 0.7978845608028654; x2 = self * self; t = tanh(k * self * (1 + 0.044715 * x2));"
     SLOPE("approximate == 'tanh' ? 0.5 * (1 + t + self * (1 - t * t) * k * (1 + 0.134145 * x2))"
           " : 0.5 * (1 + erf(self * 0.7071067811865476) + self * k * exp(-0.5 * x2))")},
    {"softplus", "x = self * beta; self: where(x > threshold, grad, grad * sigmoid(x))"},
    {"elu",
     "self: grad * scale * where(self > 0, 1, exp(clamp_max(self, 0) * input_scale) * (alpha * "
     "input_scale))"},
    /* PyTorch rounds this divisor to float32. */
    {"celu",
     "k = 1 / Float(scalar_tensor(alpha, 6));"
     SLOPE("where(self > 0, 1, exp(clamp_max(self, 0) * k) * (alpha * k))")},
    {"selu",
     SLOPE("1.0507009873554805"
           " * where(self > 0, 1, exp(clamp_max(self, 0)) * 1.6732632423543772)")},
    {"hardshrink softshrink", "self: where((self >= -lambd) & (self <= lambd), 0, grad)"},
    {"prelu rrelu glu", TL_BY_PARTS},

    /* special.c */
    {"erf special_erf", SLOPE("1.1283791670955126 * exp(-(self * self))")},
    {"erfc special_erfc", SLOPE("-1.1283791670955126 * exp(-(self * self))")},
    {"erfinv special_erfinv", SLOPE("0.886226925452758 * exp(result * result)")},
    {"special_erfcx", SLOPE("2 * self * result - 1.1283791670955126")},
    {"special_ndtr", SLOPE("0.3989422804014327 * exp(-0.5 * self * self)")},
    {"special_log_ndtr", SLOPE("0.3989422804014327 * exp(-(result + 0.5 * self * self))")},
    {"special_ndtri", SLOPE("2.5066282746310002 * exp(0.5 * result * result)")},
    {"special_entr", SLOPE("-1 - log(self)")},
    {"lgamma special_gammaln", SLOPE("digamma(self)")},
    {"digamma special_digamma special_psi", SLOPE("polygamma(1, self)")},
    {"polygamma special_polygamma", SLOPE("polygamma(n + 1, self)")},
    {"mvlgamma special_multigammaln",
     SLOPE("sum(digamma(unsqueeze(self, -1) - arange(p, dtype(result)) / 2), [-1])")},
    {"i0 special_i0", SLOPE("special_i1(self)")},
    {"special_i0e", SLOPE("special_i1e(self) - sgn(self) * result")},
    {"special_i1",
     "x = where(self == 0, 1, self);" SLOPE("where(self == 0, 0.5, i0(x) - result / x)")},
    {"special_i1e",
     "x = where(self == 0, 1, self);"
     SLOPE("where(self == 0, 0.5, special_i0e(x) - result * (sgn(x) + 1 / x))")},
    {"logit special_logit",
     "g = grad / (self * (1 - self));"
     "self: given(eps) ? where((self < eps) | (self > 1 - eps), 0, g)"
     " : where((self < 0) | (self > 1), inf - inf, g)"},
    {"xlogy.Scalar_Other special_xlogy.other_scalar",
     "self: grad * (other > 0 ? log(other * 1.0) : xlogy(to(self != 0, dtype(result)), other))"},
    {"special_xlog1py.other_scalar",
     "self: grad * (other > -1 ? log1p(other * 1.0)"
     " : special_xlog1py(to(self != 0, dtype(result)), other))"},
    {"xlogy special_xlogy", X_LOG("log", "other", "0")},
    {"special_xlog1py", X_LOG("log1p", "(other + 1)", "-1")},
    {"special_zeta", "other: grad * -self * special_zeta(self + 1, other)"},
    {"igamma special_gammainc",
     "other: grad * exp((self - 1) * log(other) - other - lgamma(self))"},
    {"igammac special_gammaincc",
     "other: -grad * exp((self - 1) * log(other) - other - lgamma(self))"},
    {0},
};
/* clang-format on */
