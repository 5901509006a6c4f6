/* Reading PyTorch's operator schemas. */
#ifndef TL_DISPATCH_SCHEMA_H
#define TL_DISPATCH_SCHEMA_H

#include "base/arena.h"
#include "dispatch/table.h"

/* Fills in all of `op` but its row and family, with memory and defaults that `arena` owns. Fails
 * with TL_ERR_UNSUPPORTED for text that it cannot read. */
tl_status tl_parse_schema(const char *schema, tl_arena *arena, tl_operator *op, tl_error *err);

#endif
