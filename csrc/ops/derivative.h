/* Derivatives, which each folder of operators lists in its derivatives.c:
 *
 *   {"sin", "self: grad * cos(self)"},
 *   {"mul multiply", "self: grad * other; other: grad * self"},
 *
 * The first string names the operators: one overload ("max.dim"), or all that have no row here of
 * their own ("max"). In-place forms come with them. The second has a clause for each argument,
 * which says what its gradient is. A gradient that has no clause is refused; `name: none` says that
 * none flows, to an argument or from a result. `name = ...` defines a name for the clauses that
 * follow.
 *
 *   grad, result     the first result's gradient and value; grad1, result1 for the second
 *   an argument      by the schema's name; `self` is the first one if none is called so. A name
 *                    that an overload lacks is None
 *   sum              the gradient that the argument has so far, or None. A clause that uses it
 *                    gives the new total
 *   f(a, b)          any operator, with the overload that fits; f(a, b)@1 is its second result
 *   again(a)         this operator, with `a` for its first argument
 *   shape(x), rank(x), dtype(x), given(x), is_tensor(x)     of an argument or a result
 *   + - * / < <= > >= == != & |   [a, b]   1  0.5  'text'  true  false  none  inf
 *   c ? a : b        where `c` follows from those five, and from numbers and strings
 *   refuse('why')    for options that the formula does not cover
 *
 * A tensor that a clause reads is kept until the gradient is taken, and must not be overwritten
 * before then. So read those that PyTorch's formula does. Gradients are cast to their argument's
 * dtype, and those of an elementwise operator are also summed to its shape. */
#ifndef TL_OPS_DERIVATIVE_H
#define TL_OPS_DERIVATIVE_H

#include "dispatch/compose.h"

typedef struct tl_derivative {
    const char *operators, *formula;
} tl_derivative;

/* In the place of a formula. */

/* The operator is composed of others (dispatch/compose.h), and those are differentiated. It must
 * read its arguments, and make its results, through them alone. */
#define TL_BY_PARTS "by parts"
/* A view whose strides say which elements it has. */
#define TL_BY_STRIDES "by strides"
/* What it gives or writes counts as constant: detach, zeros_like. */
#define TL_NO_GRADIENT "no gradient"
/* It says whether its argument requires gradients: (self, bool), or (self) for false. */
#define TL_SETS_REQUIREMENT "sets requirement"

/* Each element of the result is one of the first argument, a tensor or a list of them, or is zero.
 * Running the operator on their numbers tells which. It serves where speed matters little. */
#define TL_MOVES_ELEMENTS                                                                          \
    "self: tl::move_back(grad, again(tl::positions(shape(self))), shape(self))"

/* The gradient of `x`, if `g` is that of `r`, its `p`-norm over the dims `d`, which are kept. */
#define TL_NORM_GRADIENT                                                                                                    \
    "(p == 2 ? x * where(r == 0, 0, g / r) : p == 1 ? g * sgn(x) : p == 0 ? zeros_like(x)"                                  \
    " : (p == inf) | (p == -inf) ? sgn(x) * where((abs(x) == r) | isnan(x), g / sum((abs(x) == r) | isnan(x), d, true), 0)" \
    " : where((x == 0) | (r == 0), 0, sgn(x) * pow(abs(x), p - 1) * g / pow(r, p - 1)))"

/* Each list ends with an empty row. */
extern const tl_derivative tl_convolution_derivatives[], tl_elementwise_derivatives[],
    tl_indexing_derivatives[], tl_linalg_derivatives[], tl_loss_derivatives[],
    tl_product_derivatives[], tl_reduction_derivatives[], tl_shape_derivatives[];

/* Whether its one holder may write each element, and nothing else would change. */
static inline bool tl_owns_its_memory(const tl_tensor *tensor) {
    const tl_storage *storage = tensor->storage;
    return tl_has_one_holder(&tensor->counted) && !storage->release && !storage->is_shared &&
           storage->references == 1 && tl_is_dense(&tensor->layout);
}

/* For an operator (Tensor? sum, int[] sizes, Tensor grad, ...) that adds to `sum`: a tensor with
 * that value which it may write, or zeros for None. */
tl_value tl_writable_sum(tl_call *call);

#endif
