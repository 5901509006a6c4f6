/* Moving elements between tensors of any strides and dtypes. */
#ifndef TL_VALUES_COPY_H
#define TL_VALUES_COPY_H

#include "values/tensor.h"

/* Casts as copy_ does. `from` is known to broadcast to `to`, and not to overlap it. */
void tl_copy_elements(const tl_layout *to, void *to_data, const tl_layout *from,
                      const void *from_data);
static inline void tl_copy_tensor(tl_tensor *to, const tl_tensor *from) {
    tl_copy_elements(&to->layout, to->data, &from->layout, from->data);
}

/* Converts as tl_store_number does. */
void tl_fill_tensor(tl_tensor *to, tl_value number);

#endif
