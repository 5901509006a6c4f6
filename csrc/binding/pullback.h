/* What tvmlite.vjp has noted, as a Python callable. */
#ifndef TL_BINDING_PULLBACK_H
#define TL_BINDING_PULLBACK_H

#include "binding/bridge.h"

#include "vm/autograd/vjp.h"

/* Takes a cotangent, and gives a tuple of gradients. Its caller sees to one call at a time. */
extern PyTypeObject tl_pullback_type;

/* Takes `pullback`, also when it fails. With `gives_torch`, its gradients are torch tensors. */
PyObject *tl_pullback_to_python(tl_pullback *pullback, const tl_instance *instance,
                                bool gives_torch);

#endif
