/* Differentiating a method from outside: its vector-Jacobian product. */
#ifndef TL_VM_AUTOGRAD_VJP_H
#define TL_VM_AUTOGRAD_VJP_H

#include "vm/program.h"

/* What a call has noted. It shares no memory with the arguments, the result or the state, and may
 * outlive the instance. One thread uses it at a time. */
typedef struct tl_pullback tl_pullback;

/* tl_instance_call, with gradients required of every floating tensor among the arguments. Hold the
 * instance's lock, whether or not the method uses the state. */
tl_status tl_instance_vjp(tl_instance *instance, int method, const tl_value *args,
                          const tl_host *host, tl_value *result, tl_pullback **pullback,
                          tl_error *err);

/* `cotangent` has the structure of the result, and None anywhere in it stands for zeros. A number
 * may stand for a 0-d tensor. The caller
 * owns `gradients`: a tuple with the structure of the arguments, and None for all that is not a
 * floating tensor. Fails with TL_ERR_ARGUMENT for a cotangent that does not fit. */
tl_status tl_pullback_call(tl_pullback *pullback, tl_value cotangent, const tl_host *host,
                           tl_value *gradients, tl_error *err);

/* Accepts NULL. */
void tl_pullback_free(tl_pullback *pullback);

#endif
