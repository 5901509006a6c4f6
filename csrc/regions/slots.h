/* Reading a region's arguments and constants by their slots in its recipe. */
#ifndef TL_REGIONS_SLOTS_H
#define TL_REGIONS_SLOTS_H

#include "regions/recipe.h"

static inline tl_value tl_slot_value(const tl_call *call, const tl_recipe *recipe, int slot) {
    return slot < recipe->arg_count ? call->args[slot]
                                    : recipe->constants[slot - recipe->arg_count];
}

/* NULL if it holds anything else. */
static inline const tl_tensor *tl_slot_tensor(const tl_call *call, const tl_recipe *recipe,
                                              int slot) {
    tl_value value = tl_slot_value(call, recipe, slot);
    return tl_is_tensor(value) ? value.tensor : NULL;
}

/* Whether a value is a real number or a real 0-d tensor: a factor that leaves a float32 tensor's
 * shape and dtype alone. */
static inline bool tl_as_real_factor(tl_value value, double *number) {
    if (value.tag == TL_TAG_INT || value.tag == TL_TAG_FLOAT) {
        *number = tl_number_as_float(value);
        return true;
    }
    if (!tl_is_tensor(value) || value.tensor->layout.rank != 0 ||
        tl_dtype_is_complex(value.tensor->layout.dtype))
        return false;
    *number = tl_load_as_float(value.tensor->layout.dtype, value.tensor->data);
    return true;
}

/* Whether a factor may move from a product to one of its operands: it is then far from making
 * either overflow or vanish. */
static inline bool tl_is_moderate_factor(double factor) {
    double size = factor < 0 ? -factor : factor;
    return size >= 0x1p-10 && size <= 0x1p10;
}

/* For a plan function, which may read the elements of constants only. */
static inline bool tl_slot_number(const tl_call *call, const tl_recipe *recipe, int slot,
                                  double *number) {
    tl_value value = tl_slot_value(call, recipe, slot);
    return (slot >= recipe->arg_count || !tl_is_tensor(value)) && tl_as_real_factor(value, number);
}

#endif
