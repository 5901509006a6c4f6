/* The text of the IR names an operator without its overload, so the inputs must tell. */
#ifndef TL_FRONTEND_TEXT_OVERLOADS_H
#define TL_FRONTEND_TEXT_OVERLOADS_H

#include "ir/graph.h"

/* The row and form that prints as `name`, takes these inputs, as exactly their types as any does,
 * and accepts the least else. Its operator is NULL if there is none. A string constant may stand
 * for a device. */
tl_callee tl_choose_overload(const char *name, tl_var *const *inputs, int input_count,
                             int output_count);

#endif
