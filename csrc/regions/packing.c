#include "regions/packing.h"

#include "base/alloc.h"

enum { MOST_SCALED_COPIES = 8 };

/* The module's table leads from a weight's address to one of these, and that from a form to a copy.
 */
typedef tl_map copies_by_form;

void **tl_packed_copy(tl_module *module, const void *data, const void *form, size_t length) {
    void **copies = tl_map_slot(&module->packed_weights, &module->arena, &data, sizeof data);
    if (copies && !*copies) *copies = TL_ARENA_NEW(&module->arena, copies_by_form, 1);
    return copies && *copies ? tl_map_slot(*copies, &module->arena, form, length) : NULL;
}

bool tl_may_fold_scale(const tl_module *module, const void *data) {
    const copies_by_form *copies = tl_map_find(&module->packed_weights, &data, sizeof data);
    return !copies || copies->count < MOST_SCALED_COPIES;
}

static void free_packed(void *weights) { tl_free(((tl_packed_weights *)weights)->packed); }

tl_packed_weights *tl_intern_weights(tl_module *module, tl_packed_weights weights) {
    const double form[] = {(double)weights.k,
                           (double)weights.n,
                           (double)weights.row_stride,
                           (double)weights.column_stride,
                           weights.scale,
                           weights.dtype};
    void **place = tl_packed_copy(module, weights.data, form, sizeof form);
    if (!place || *place) return place ? *place : NULL;
    tl_packed_weights *copy = TL_ARENA_NEW(&module->arena, tl_packed_weights, 1);
    if (!copy || !tl_arena_defer(&module->arena, free_packed, copy)) return NULL;
    *copy = weights;
    return *place = copy;
}
