/* The one operator for copies that may reorder a tensor's dims in memory:
 *
 *   tl::clone_dim_order(Tensor self, int[]? order, str when, ScalarType? dtype, ...)
 *
 * `order` lists the dims from outermost to innermost. An empty list is the contiguous order of any
 * rank, and None is the input's own. `when` is one of the words below. More triples of (order,
 * when, dtype) may follow: the result is what each step in turn would give, but one copy is made at
 * most.
 *
 * The overload `always` is for steps of which one surely copies; `if_needed` may return `self`. */
#ifndef TL_OPS_DIM_ORDER_CLONE_DIM_ORDER_H
#define TL_OPS_DIM_ORDER_CLONE_DIM_ORDER_H

enum { TL_STEP_ORDER, TL_STEP_WHEN, TL_STEP_DTYPE, TL_STEP_ARGS };

#define TL_COPY_ALWAYS "always"             /* clone */
#define TL_COPY_UNLESS_DENSE "unless dense" /* contiguous: unless it is dense in that order */
#define TL_COPY_UNLESS_SIMILAR                                                                     \
    "unless similar" /* to: unless its dtype fits, and its strides suggest it */

#endif
