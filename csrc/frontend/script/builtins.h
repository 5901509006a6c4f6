/* TorchScript of our own, for what an archive names and does not hold:
 *
 * - `ops.ns.f` stands in for the operator ns::f where we have no row for it, or none that the call
 *   fits. The linker expands it, so the passes see ordinary operators.
 * - A class under `__torch__.torch.classes` stands in for one that PyTorch has in C++. Its fields
 * are the items of its pickled state, in order.
 * - `before_2_1.ns.f` is ns::f in a file of PyTorch 2.0 or earlier. It differs only where today's
 *   operator raises.
 * - `upgraders.f` is what an operator meant in files of an old version. */
#ifndef TL_FRONTEND_SCRIPT_BUILTINS_H
#define TL_FRONTEND_SCRIPT_BUILTINS_H

/* The code that defines the names under a qualifier such as "ops.prepacked"; NULL if there is none.
 */
const char *tl_builtin_code(const char *qualifier);

/* For an overload such as "aten::div.Tensor", the qualified name of the function that has its
 * meaning in a file of this version, and takes all of its arguments. NULL if that is today's
 * meaning. */
const char *tl_upgrader_for(const char *overload, int version);

#endif
