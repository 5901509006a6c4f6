/* Giving what a host has passed the type that the program declares. */
#ifndef TL_API_CONVERSION_H
#define TL_API_CONVERSION_H

#include "ir/module.h"

/* Makes the conversions that tvmlite.h lists, and leaves `value` as it is. A value that does not
 * fit gives TL_DECLINED. `*out` starts as None, and the caller owns it also after a failure. */
tl_status tl_convert_value(const tl_module *module, tl_value value, const tl_type *type,
                           tl_value *out, tl_error *err);

/* Fails with "`lead` as `type`", where the caller has put the lead in `err`. */
tl_status tl_fail_needing(const tl_type *type, tl_error *err);

/* Finds the method that a host means by `name` (see tvmlite_call) and that accepts the list
 * `given`.
 * `*arguments` is then a list with a value for each of its arguments, on the terms of `*out`. */
tl_status tl_bind_call(const tl_module *module, const char *name, const tl_list *given, int *method,
                       tl_value *arguments, tl_error *err);

#endif
