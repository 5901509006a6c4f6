/* New tensors and views, and the checks around a write. */
#include "regions/loop/lowering/tensors.h"

static tl_reg new_identity(tl_lowering *state, const tl_symbol *tensor) {
    int64_t own_part = (int64_t)tensor->born << TL_BOX_BITS | tensor->buffer->owner;
    return tl_put_binary(state->program, TL_TYPED_ADD, state->serial, tl_int_of(state, own_part));
}

static tl_symbol *new_tensor(tl_lowering *state, const tl_layout *layout, tl_extent extent) {
    tl_symbol *tensor = tl_new_symbol(state, TL_SYMBOL_TENSOR, TL_TAG_TENSOR);
    tl_set_layout(state, tensor, layout);
    if (extent.size) {
        tensor->sizes[0] = extent.size;
        tensor->usual_sizes[0] = extent.usual;
    }
    if (extent.shape) {
        tensor->rank = extent.shape->rank;
        for (int d = 0; d < tensor->rank; d++) tl_copy_dim(tensor, d, extent.shape, d);
        tensor->flat_size = extent.size;
        tensor->usual_flat_size = TL_MAX(extent.usual, 1);
    }
    tensor->buffer = TL_LOWERING_NEW(state, tl_buffer, 1);
    tensor->buffer->born = tensor->born;
    return tensor;
}

tl_symbol *tl_new_scratch(tl_lowering *state, const tl_layout *layout, tl_extent extent) {
    tl_symbol *tensor = new_tensor(state, layout, extent);
    tl_layout largest;
    tl_layout_assign(&largest, layout);
    if (extent.size) largest.sizes[0] = extent.capacity;
    int64_t low, high;
    tl_byte_extent(&largest, &low, &high);
    tensor->place.slot = tensor->buffer->slot = tl_new_slot(state->program, high);
    tensor->buffer->capacity = tl_numel(&largest);
    tensor->buffer->whole = tensor;
    tensor->buffer->depth = -1;
    tensor->identity = new_identity(state, tensor);
    return tensor;
}

static tl_symbol *new_boxed_tensor(tl_lowering *state, const tl_layout *layout, tl_extent extent) {
    tl_typed_program *program = state->program;
    tl_symbol *tensor = new_tensor(state, layout, extent);
    tensor->box = tensor->buffer->owner = tl_new_boxes(state, 1);
    tensor->buffer->depth = state->depth;
    tensor->identity = tl_int_of(state, tensor->box);
    for (int d = 0; d < tensor->rank; d++) {
        tl_put_publish(program, tensor->sizes[d]);
        tl_put_publish(program, tensor->strides[d]);
    }
    tl_fail_unless_done(state, tl_call_runtime(state, tl_allocate_in_box,
                                               tl_address_reg(program, tensor), tensor->box));
    tl_reg address = tl_put_load(
        program, tl_fixed_place(state, &state->unit->boxes[tensor->box].tensor), TL_INT64, 1);
    tensor->place.base = tl_put_load(program, TL_FIELD(address, tl_tensor, data), TL_INT64, 1);
    return tensor;
}

tl_symbol *tl_new_output(tl_lowering *state, int i, const tl_layout *layout, tl_extent extent) {
    const tl_var *var = state->node->outputs[i];
    tl_symbol *tensor = state->choices[var->id].needs_box ? new_boxed_tensor(state, layout, extent)
                                                          : tl_new_scratch(state, layout, extent);
    tensor->buffer->origin = var;
    return tensor;
}

tl_symbol *tl_new_view(tl_lowering *state, const tl_symbol *base) {
    tl_symbol *view = tl_new_symbol(state, TL_SYMBOL_TENSOR, TL_TAG_TENSOR);
    view->dtype = base->dtype;
    view->rank = base->rank;
    for (int d = 0; d < base->rank; d++) tl_copy_dim(view, d, base, d);
    view->place = base->place;
    view->buffer = base->buffer;
    view->identity = new_identity(state, view);
    return view;
}

tl_place tl_step_from(tl_lowering *state, tl_place place, tl_reg index, tl_reg stride,
                      tl_dtype dtype) {
    tl_typed_program *program = state->program;
    int64_t scale = tl_dtype_size(dtype);
    if (tl_is_constant_reg(program, stride))
        scale = tl_wrapping_mul(scale, tl_int_in(program, stride));
    else if (!tl_reg_is(program, index, 0))
        index = tl_put_binary(program, TL_TYPED_MUL, index, stride);
    return tl_put_step(program, place, index, scale);
}

void tl_select_in(tl_lowering *state, tl_symbol *view, int dim, tl_reg index) {
    view->place = tl_step_from(state, view->place, index, view->strides[dim], view->dtype);
    view->rank--;
    for (int d = dim; d < view->rank; d++) tl_copy_dim(view, d, view, d + 1);
    view->flat_size = TL_NO_REG;
}

/* Writes. */

static bool has_distinct_elements(tl_lowering *state, const tl_symbol *tensor) {
    tl_layout layout;
    if (tl_static_layout(state, tensor, &layout) && tl_is_dense(&layout)) return true;
    int64_t span = 1;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        if (tl_reg_is(state->program, tensor->sizes[d], 1)) continue;
        bool has_stride = tl_is_constant_reg(state->program, tensor->strides[d]);
        if (!has_stride && span == 1)
            tl_check(state, TL_IF_NE, tensor->strides[d], tl_int_of(state, 0));
        else if (!has_stride || tl_wrapping_abs(layout.strides[d]) < span) return false;
        bool is_known = has_stride && tl_is_constant_reg(state->program, tensor->sizes[d]);
        if (!is_known ||
            !tl_checked_mul(tl_wrapping_abs(layout.strides[d]), layout.sizes[d], &span))
            span = INT64_MAX;
    }
    return true;
}

bool tl_check_writable(tl_lowering *state, const tl_symbol *destination) {
    if (!has_distinct_elements(state, destination)) return false;
    tl_reg storage = destination->buffer->storage;
    if (!storage) return true;
    /* The next attempt will check memory of our own once, when it is unboxed. */
    const tl_var *origin = destination->buffer->origin;
    if (origin) state->must_try_again = state->choices[origin->id].is_written = true;
    tl_reg access = tl_put_load(state->program, TL_FIELD(storage, tl_storage, access), TL_INT32, 1);
    tl_check(state, TL_IF_EQ, access, tl_int_of(state, TL_WRITABLE));
    return true;
}

/* The bytes that the elements span around the first are [*low, *high). */
static void find_span(tl_lowering *state, const tl_symbol *tensor, tl_reg *low, tl_reg *high) {
    tl_typed_program *program = state->program;
    int64_t size = tl_dtype_size(tensor->dtype);
    tl_reg zero = *low = tl_int_of(state, 0);
    *high = tl_int_of(state, size);
    for (int d = 0; d < tensor->rank; d++) {
        tl_reg steps = tl_put_binary(program, TL_TYPED_SUB, tensor->sizes[d], tl_int_of(state, 1));
        tl_reg reach = tl_put_binary(program, TL_TYPED_MUL, steps, tensor->strides[d]);
        *low = tl_put_add_scaled(program, *low,
                                 tl_put_binary(program, TL_TYPED_SMALLER, reach, zero), size);
        *high = tl_put_add_scaled(program, *high,
                                  tl_put_binary(program, TL_TYPED_LARGER, reach, zero), size);
    }
}

static bool have_same_layout(const tl_lowering *state, const tl_symbol *a, const tl_symbol *b) {
    const tl_typed_program *program = state->program;
    bool is_same = a->dtype == b->dtype && a->rank == b->rank;
    for (int d = 0; d < a->rank && is_same; d++)
        is_same = tl_are_equal(program, a->sizes[d], b->sizes[d]) &&
                  tl_are_equal(program, a->strides[d], b->strides[d]);
    return is_same;
}

static tl_reg gap_between(tl_lowering *state, tl_place from, tl_place to) {
    tl_typed_program *program = state->program;
    if (from.base == to.base && from.slot == to.slot)
        return tl_int_of(state, tl_wrapping_sub(to.offset, from.offset));
    return tl_put_binary(program, TL_TYPED_SUB, tl_put_address(program, to),
                         tl_put_address(program, from));
}

void tl_check_apart(tl_lowering *state, const tl_symbol *destination, const tl_symbol *source,
                    bool may_coincide) {
    tl_typed_program *program = state->program;
    const tl_buffer *buffer = source->buffer;
    tl_place place = source->place;
    if (buffer != destination->buffer &&
        !(destination->buffer->owner && (buffer->owner || buffer->source)))
        return;
    /* Elements are aligned, so two of one size coincide or are apart. PyTorch allows the first if
     * their strides agree too. */
    may_coincide &= have_same_layout(state, destination, source);
    if (may_coincide && tl_has_one_element(state, destination)) return;
    /* A merge counts as lying where its source does, and an address near 0 is apart from all. */
    if (buffer->source && buffer != destination->buffer) {
        tl_reg offset = gap_between(state, buffer->whole->place, place);
        place = tl_place_at(tl_put_binary(program, TL_TYPED_ADD, buffer->source, offset), 0);
    }
    tl_reg gap = gap_between(state, destination->place, place), low[2], high[2];
    if (may_coincide && tl_reg_is(program, gap, 0)) return;
    int32_t done = tl_new_label(program);
    if (may_coincide) tl_put_branch(program, TL_IF_EQ, gap, tl_int_of(state, 0), done);
    find_span(state, destination, &low[0], &high[0]);
    find_span(state, source, &low[1], &high[1]);
    /* They overlap if the gap is in [least, beyond). */
    tl_reg least =
        tl_put_binary(program, TL_TYPED_ADD, tl_put_binary(program, TL_TYPED_SUB, low[0], high[1]),
                      tl_int_of(state, 1));
    tl_reg beyond = tl_put_binary(program, TL_TYPED_SUB, high[0], low[1]);
    tl_check(state, TL_IF_NOT_BELOW, tl_put_binary(program, TL_TYPED_SUB, gap, least),
             tl_put_binary(program, TL_TYPED_SUB, beyond, least));
    if (may_coincide) tl_put_label(program, done);
}

void tl_end_write(tl_lowering *state, const tl_symbol *destination) {
    tl_buffer *buffer = destination->buffer;
    buffer->last_write = ++state->clock;
    if (buffer->storage)
        tl_put_store(state->program, TL_FIELD(buffer->storage, tl_storage, written), TL_BOOL, 1,
                     tl_int_of(state, true));
    if (buffer->owner) tl_refresh_merges(state);
    else if (buffer->is_merge || buffer->has_been_copied) tl_need_box_for(state, buffer->origin);
}
