/* Telling the user where in the script something went wrong. */
#ifndef TL_VM_DIAGNOSTICS_H
#define TL_VM_DIAGNOSTICS_H

#include "vm/program.h"

/* Adds the operator, its arguments' shapes and the source line to the message of a failed call. */
void tl_locate_failure(tl_error *err, const tl_node *node, const tl_value *args);
/* Adds a source line, which may be NULL, to the message. */
void tl_locate_source(tl_error *err, const tl_source *source);

#endif
