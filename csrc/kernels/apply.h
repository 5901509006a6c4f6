/* For operators that need an elementary function of some doubles along the way. */
#ifndef TL_KERNELS_APPLY_H
#define TL_KERNELS_APPLY_H

#include "kernels/primitive.h"

/* The primitive takes one operand. */
static inline void tl_apply_in_place(tl_primitive primitive, double *numbers, int64_t count) {
    tl_find_primitive(primitive, TL_FLOAT64)(&(tl_tile_op){0}, (char *[]){(char *)numbers}, count);
}

#endif
