/* Between the C API's values and the core's. */
#ifndef TL_API_VALUES_H
#define TL_API_VALUES_H

#include "base/arena.h"
#include "include/tvmlite.h"
#include "values/value.h"

/* Converts `count` values into a list. `*list` starts as None, and the caller owns it also after a
 * failure. Every tensor's `release` is then in the hands of its storage, or has been called. */
tl_status tl_import_values(const tvmlite_value *values, size_t count, tl_value *list,
                           tl_error *err);
/* Calls `release` for the tensors in values that are not going to be converted. */
void tl_discard_values(const tvmlite_value *values, size_t count);

/* `out` points into `arena`, which keeps its tensors' memory alive and needs nothing else. */
tl_status tl_export_value(tl_value value, tl_arena *arena, tvmlite_value *out, tl_error *err);
/* The same as something for tvmlite_free_result. A failure leaves `*result` alone. */
tl_status tl_export_result(tl_value value, tvmlite_value **result, tl_error *err);

#endif
