/* Tensors whose inner sizes vary, as lines of elements. */
#include "regions/loop/lowering/tensors.h"

int64_t tl_usual_flat_size(const tl_lowering *state, const tl_symbol *tensor) {
    if (tensor->usual_flat_size) return tensor->usual_flat_size;
    int64_t count = 1;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (!tl_reg_is(state->program, tensor->strides[d], count) || count == 0 ||
            (d > 0 && !tl_is_constant_reg(state->program, tensor->sizes[d])) ||
            !tl_checked_mul(count, tensor->usual_sizes[d], &count))
            return 0;
    }
    return TL_MAX(count, 1);
}

void tl_check_flat(tl_lowering *state, const tl_symbol *tensor) {
    if (tensor->flat_size) return;
    tl_reg count = tl_int_of(state, 1);
    for (int d = tensor->rank - 1; d >= 0; d--) {
        tl_check(state, TL_IF_EQ, tensor->strides[d], count);
        if (d > 0) count = tl_put_binary(state->program, TL_TYPED_MUL, count, tensor->sizes[d]);
    }
    tl_check(state, TL_IF_NE, count, tl_int_of(state, 0));
}

tl_symbol tl_flat_view(tl_lowering *state, const tl_symbol *tensor) {
    tl_symbol line = *tensor;
    line.rank = 1;
    line.sizes[0] = tensor->flat_size ? tensor->flat_size : tl_count_elements(state, tensor);
    line.strides[0] = tl_int_of(state, 1);
    line.usual_sizes[0] = tl_usual_flat_size(state, tensor);
    return line;
}

/* The first that has dims, if all such are expected to be flat and of one shape. */
static const tl_symbol *find_shape(const tl_lowering *state, const tl_symbol *const *tensors,
                                   int count) {
    const tl_symbol *shape = NULL;
    for (int i = 0; i < count; i++) {
        const tl_symbol *tensor = tensors[i];
        tl_value constant;
        if (tensor->rank == 0) continue;
        if (!shape) shape = tensor;
        if (tensor->rank != shape->rank || !tl_usual_flat_size(state, tensor) ||
            tl_constant_of(state, tensor, &constant))
            return NULL;
        for (int d = 0; d < shape->rank; d++)
            if ((tensor->usual_sizes[d] == 1) != (shape->usual_sizes[d] == 1)) return NULL;
    }
    return shape;
}

bool tl_sample_or_flatten(tl_lowering *state, const tl_symbol **tensors, int count,
                          bool keeps_strides, tl_layout *layouts, tl_extent *extent,
                          const tl_symbol **shape) {
    *shape = NULL;
    if (tl_sample_layouts(state, tensors, count, keeps_strides, layouts, extent)) return true;
    if (!(*shape = find_shape(state, tensors, count))) return false;
    tl_symbol first = tl_flat_view(state, *shape);
    /* A failed check costs more than a call, so none is made for what will be called anyway. */
    if (tl_is_constant_reg(state->program, first.sizes[0]) ||
        first.usual_sizes[0] > tl_most_varying(state, true))
        return false;
    for (int i = 0; i < count; i++) {
        if (tensors[i]->rank == 0) continue;
        tl_check_flat(state, tensors[i]);
        for (int d = 0; d < tensors[i]->rank; d++)
            tl_check(state, TL_IF_EQ, tensors[i]->sizes[d], (*shape)->sizes[d]);
        tl_symbol *line = TL_LOWERING_NEW(state, tl_symbol, 1);
        *line = tl_flat_view(state, tensors[i]);
        line->sizes[0] = first.sizes[0];
        tensors[i] = line;
    }
    return tl_sample_layouts(state, tensors, count, keeps_strides, layouts, extent);
}
