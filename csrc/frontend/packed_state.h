/* Quantised values from the states in which PyTorch pickles them, live or in a file. */
#ifndef TL_FRONTEND_PACKED_STATE_H
#define TL_FRONTEND_PACKED_STATE_H

#include "values/quantized.h"

/* Makes `object`, which has no fields and a class for which tl_is_packed_class holds, stand for
 * `state`. A state that we cannot use gives TL_ERR_FORMAT; one of an old kind leaves it empty. */
tl_status tl_set_packed_state(tl_value object, tl_value state, tl_error *err);

/* From a scale, a zero point and perhaps an axis. Bad ones give TL_ERR_FORMAT. */
tl_status tl_rebuild_quantized(tl_tensor *integers, const tl_value *parameters, int64_t count,
                               tl_value *out, tl_error *err);

/* Turns what the functions of values/quantized.h raise into the failure for a damaged file. */
tl_status tl_blame_the_file(tl_status status, tl_error *err);

#endif
