/* The callable base of tvmlite's Module and Method. */
#ifndef TL_BINDING_CALLER_H
#define TL_BINDING_CALLER_H

#include "binding/instance.h"

/* Caller(instance, overloads): a call runs the first of these methods that its arguments fit. It
 * has no attributes, since any name could be one of a model's methods. */
extern PyTypeObject tl_caller_type;
extern PyMethodDef tl_caller_functions[];

#endif
