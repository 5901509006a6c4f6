/* Copying a value with all that it holds. */
#ifndef TL_VALUES_DEEP_COPY_H
#define TL_VALUES_DEEP_COPY_H

#include "values/value.h"

/* What is shared within the value is shared within the copy, storage included. What cannot change
 * (frozen values, constant storage, strings) is shared with the original. */
tl_status tl_deep_copy(tl_value value, tl_value *out, tl_error *err);

#endif
