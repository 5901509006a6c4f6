/* Orthogonal polynomials of x and a degree. */
#include "tiles/formula.h"

static tl_status refine_chebyshev(tl_formula *formula) {
    tl_add_constant(formula, tl_int(1));
    return TL_OK;
}

static tl_status refine_shifted(tl_formula *formula) {
    tl_add_constant(formula, tl_int(2));
    return TL_OK;
}

/* The highest degree that PyTorch computes. */
static tl_status refine_hermite(tl_formula *formula) {
    tl_add_constant(formula, tl_int(formula->common == TL_FLOAT64 ? 512 : 128));
    return TL_OK;
}

#define OVERLOADS(name, rule)                                                                      \
    TL_ROW("special_" name "(Tensor x, Tensor n)", rule),                                          \
        TL_ROW("special_" name ".x_scalar(Scalar x, Tensor n)", rule),                             \
        TL_ROW("special_" name ".n_scalar(Tensor x, Scalar n)", rule)
#define POLYNOMIAL_ROWS(name, primitive_, refine)                                                  \
    OVERLOADS(name,                                                                                \
              TL_RULE("xx", TL_ON_FULL_FLOATS | TL_TO_FLOAT, {.primitive = (primitive_)}, refine))
#define CHEBYSHEV_ROWS(kind, primitive)                                                            \
    POLYNOMIAL_ROWS("chebyshev_polynomial_" kind, primitive, refine_chebyshev),                    \
        POLYNOMIAL_ROWS("shifted_chebyshev_polynomial_" kind, primitive, refine_shifted)

static const tl_op rows[] = {
    CHEBYSHEV_ROWS("t", TL_CHEBYSHEV_T),
    CHEBYSHEV_ROWS("u", TL_CHEBYSHEV_U),
    CHEBYSHEV_ROWS("v", TL_CHEBYSHEV_V),
    CHEBYSHEV_ROWS("w", TL_CHEBYSHEV_W),
    POLYNOMIAL_ROWS("hermite_polynomial_h", TL_HERMITE_H, refine_hermite),
    POLYNOMIAL_ROWS("hermite_polynomial_he", TL_HERMITE_HE, refine_hermite),
    POLYNOMIAL_ROWS("laguerre_polynomial_l", TL_LAGUERRE, NULL),
    POLYNOMIAL_ROWS("legendre_polynomial_p", TL_LEGENDRE, NULL),
};
TL_OPERATORS(elementwise_polynomials, rows);
