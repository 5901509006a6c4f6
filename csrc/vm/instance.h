/* What a program and its instances need of each other, and nobody else does. */
#ifndef TL_VM_INSTANCE_H
#define TL_VM_INSTANCE_H

#include "vm/program.h"

/* Retains both. */
tl_status tl_instance_new(tl_program *program, tl_value root, tl_instance **out, tl_error *err);
void tl_program_release(tl_program *program);
/* The error for a call of a method that has no code. */
tl_status tl_refuse_method(const tl_compiled_method *compiled, tl_error *err);

/* A place for the host's own object around the instance. It starts as NULL, in a copy too. */
void **tl_instance_wrapper(tl_instance *instance);

#endif
