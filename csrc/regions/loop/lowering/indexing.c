/* Reading and writing by tensors: 0-d indices, and a vector of indices or a mask along dim 0. */
#include "regions/loop/lowering/tensors.h"

static bool is_index(const tl_symbol *symbol) {
    return symbol->kind == TL_SYMBOL_TENSOR &&
           (symbol->dtype == TL_INT64 || symbol->dtype == TL_INT32);
}

static tl_reg load_index(tl_lowering *state, tl_place place, tl_dtype dtype, tl_reg size,
                         bool wraps) {
    return tl_check_index(state, tl_put_load(state->program, place, dtype, 1), size, wraps);
}

/* The part of the first argument that a list of 0-d tensors and Nones picks; NULL for other lists.
 */
static tl_symbol *pick(tl_lowering *state, const tl_symbol *indices) {
    const tl_symbol *base = state->args[0];
    int picked = 0;
    for (int i = 0; i < indices->count; i++) {
        const tl_symbol *index = indices->items[i];
        if (is_index(index) && index->rank == 0) picked++;
        else if (!tl_is_none_symbol(state, index)) return NULL;
    }
    if (picked == 0 || indices->count > base->rank) return NULL;
    tl_symbol *part = tl_new_view(state, base);
    for (int d = indices->count - 1; d >= 0; d--) {
        const tl_symbol *index = indices->items[d];
        if (is_index(index))
            tl_select_in(state, part, d,
                         load_index(state, index->place, index->dtype, base->sizes[d], true));
    }
    return part;
}

/* Whether indexing gives such a part as a contiguous tensor, whatever else has a say. */
static bool is_plainly_laid_out(const tl_layout *part) {
    for (int d = 0; d < part->rank; d++)
        if (part->sizes[d] < 2) return false;
    return tl_is_contiguous(part);
}

static bool read_part(tl_lowering *state, const tl_symbol *part) {
    tl_layout layout;
    tl_extent extent;
    if (!tl_sample_layouts(state, &part, 1, false, &layout, &extent) ||
        (layout.rank > 1 && !is_plainly_laid_out(&layout)))
        return false;
    tl_set_contiguous(&layout);
    if (!tl_admit_size(state, &layout, &extent, tl_has_lanes(layout.dtype))) return false;
    tl_symbol *result = tl_new_output(state, 0, &layout, extent);
    tl_copy_all(state, result, part);
    return tl_yield_symbol(state, result);
}

static tl_symbol row_of(tl_lowering *state, const tl_symbol *tensor, tl_reg index) {
    tl_symbol row = *tensor;
    tl_select_in(state, &row, 0, index);
    return row;
}

/* `is_indexing` is for x[indices], which counts negative ones from the end and has rules for its
 * strides. The others give a contiguous result. */
static bool gather_rows(tl_lowering *state, const tl_symbol *indices, bool is_indexing) {
    const tl_symbol *base = state->args[0];
    if (!is_index(indices) || indices->rank != 1 || base->rank == 0) return false;
    tl_symbol first = row_of(state, base, tl_int_of(state, 0));
    tl_layout row, layout;
    tl_extent extent;
    if (!tl_static_layout(state, &first, &row) ||
        !tl_sample_layouts(state, &indices, 1, false, &layout, &extent))
        return false;
    if (is_indexing && row.rank > 0) {
        if (!is_plainly_laid_out(&row)) return false;
        tl_check(state, TL_IF_NOT_LT, indices->sizes[0], tl_int_of(state, 2));
    }
    for (int d = 0; d < row.rank; d++) layout.sizes[layout.rank++] = row.sizes[d];
    layout.dtype = base->dtype;
    tl_set_contiguous(&layout);
    if (!tl_admit_size(state, &layout, &extent, true)) return false;
    tl_symbol *result = tl_new_output(state, 0, &layout, extent);
    bool is_single = tl_has_one_element(state, indices);
    tl_counter counter = {.index = tl_int_of(state, 0)};
    if (!is_single) counter = tl_begin_count(state, counter.index, indices->sizes[0], 1);
    tl_reg index = load_index(state, row_of(state, indices, counter.index).place, indices->dtype,
                              base->sizes[0], is_indexing);
    tl_symbol to = row_of(state, result, counter.index), from = row_of(state, base, index);
    tl_copy_all(state, &to, &from);
    if (!is_single) tl_end_count(state, counter);
    state->extra_work += tl_numel(&layout) * TL_MAX(extent.usual, 1);
    return tl_yield_symbol(state, result);
}

/* Every element is written to the next free place, which only the chosen ones keep. */
static bool keep_where(tl_lowering *state, const tl_symbol *mask) {
    tl_typed_program *program = state->program;
    const tl_symbol *pair[] = {state->args[0], mask};
    tl_layout layouts[2];
    tl_extent extent;
    if (pair[0]->rank != 1 || mask->rank != 1 ||
        !tl_sample_layouts(state, pair, 2, false, layouts, &extent) ||
        layouts[0].sizes[0] != layouts[1].sizes[0])
        return false;
    tl_layout *layout = &layouts[0];
    tl_set_contiguous(layout);
    if (!tl_admit_size(state, layout, &extent, true)) return false;
    if (!extent.size) extent.usual = extent.capacity = layout->sizes[0];
    tl_symbol *kept = tl_new_scratch(state, layout, extent);
    tl_reg zero = tl_int_of(state, 0), count = tl_put_variable(program, zero);
    tl_counter counter = tl_begin_count(state, zero, pair[0]->sizes[0], 1);
    tl_symbol to = row_of(state, kept, count), from = row_of(state, pair[0], counter.index);
    tl_copy_all(state, &to, &from);
    tl_reg is_chosen =
        tl_put_load(program, row_of(state, pair[1], counter.index).place, TL_BOOL, 1);
    tl_put_move(program, count, tl_put_binary(program, TL_TYPED_ADD, count, is_chosen));
    tl_end_count(state, counter);
    state->extra_work += extent.usual;
    kept->sizes[0] = extent.size = count;
    tl_symbol *result = tl_new_output(state, 0, layout, extent);
    tl_copy_all(state, result, kept);
    return tl_yield_symbol(state, result);
}

static bool lower_read(tl_lowering *state, const tl_symbol *indices) {
    const tl_symbol *part = pick(state, indices);
    if (part) return read_part(state, part);
    if (indices->count != 1 || indices->items[0]->kind != TL_SYMBOL_TENSOR) return false;
    const tl_symbol *index = indices->items[0];
    return index->dtype == TL_BOOL ? keep_where(state, index) : gather_rows(state, index, true);
}

static bool lower_put(tl_lowering *state, const tl_symbol *indices) {
    tl_symbol *target = state->args[0];
    const tl_symbol *values = state->args[2];
    tl_value accumulates;
    if (values->kind != TL_SYMBOL_TENSOR || values->dtype != target->dtype ||
        !tl_constant_of(state, state->args[3], &accumulates) || accumulates.i)
        return false;
    const tl_symbol *part = pick(state, indices);
    if (!part) return false;
    tl_check_apart(state, target, values, false);
    for (int i = 0; i < indices->count; i++)
        if (is_index(indices->items[i])) tl_check_apart(state, target, indices->items[i], false);
    return tl_lower_write(state, part, values) && tl_yield_symbol(state, target);
}

bool tl_lower_indexing(tl_lowering *state) {
    const tl_node *node = state->node;
    if (node->input_count < 2 || node->output_count != 1 || !tl_is_typed_tensor(state->args[0]))
        return false;
    if (TL_CALLS(node, "aten::index.Tensor", "aten::index.Tensor_hacked_twin"))
        return state->args[1]->kind == TL_SYMBOL_ITEMS && lower_read(state, state->args[1]);
    if (TL_CALLS(node, "aten::index_put_", "aten::index_put_.hacked_twin"))
        return state->args[1]->kind == TL_SYMBOL_ITEMS && lower_put(state, state->args[1]);
    int64_t dim;
    if (TL_CALLS(node, "aten::index_select"))
        return tl_known_int(state, state->args[1], &dim) && dim == 0 &&
               gather_rows(state, state->args[2], false);
    return tl_is_plain(node, TL_ROLE_EMBEDDING) && !node->payload && state->args[0]->rank == 2 &&
           gather_rows(state, state->args[1], false);
}
