/* Asks the operators' own rules what layout a result has. */
#include "regions/loop/lowering/tensors.h"

void tl_set_layout(tl_lowering *state, tl_symbol *tensor, const tl_layout *layout) {
    tensor->dtype = layout->dtype;
    tensor->rank = layout->rank;
    for (int d = 0; d < layout->rank; d++) {
        tensor->sizes[d] = tl_int_of(state, layout->sizes[d]);
        tensor->strides[d] = tl_int_of(state, layout->strides[d]);
        tensor->usual_sizes[d] = layout->sizes[d];
    }
}

bool tl_static_layout(const tl_lowering *state, const tl_symbol *tensor, tl_layout *layout) {
    const tl_typed_program *program = state->program;
    bool is_static = true;
    layout->dtype = tensor->dtype;
    layout->rank = tensor->rank;
    for (int d = 0; d < tensor->rank; d++) {
        bool has_size = tl_is_constant_reg(program, tensor->sizes[d]);
        bool has_stride = tl_is_constant_reg(program, tensor->strides[d]);
        layout->sizes[d] = has_size ? tl_int_in(program, tensor->sizes[d]) : tensor->usual_sizes[d];
        layout->strides[d] = has_stride ? tl_int_in(program, tensor->strides[d]) : 2;
        is_static &= has_size && has_stride;
    }
    return is_static;
}

bool tl_has_one_element(const tl_lowering *state, const tl_symbol *tensor) {
    for (int d = 0; d < tensor->rank; d++)
        if (!tl_reg_is(state->program, tensor->sizes[d], 1)) return false;
    return true;
}

tl_reg tl_count_elements(tl_lowering *state, const tl_symbol *tensor) {
    tl_reg count = tl_int_of(state, 1);
    for (int d = 0; d < tensor->rank; d++)
        count = tl_put_binary(state->program, TL_TYPED_MUL, count, tensor->sizes[d]);
    return count;
}

static bool varies(const tl_lowering *state, tl_reg reg) {
    return !tl_is_constant_reg(state->program, reg);
}

/* Whether every size of dim 0 from 2 on, and every stride of a vector, leads to the same decisions.
 */
static bool can_be_sampled(const tl_lowering *state, const tl_symbol *tensor,
                           const tl_layout *layout, int rank, bool keeps_strides) {
    if (tensor->rank == 0) return true;
    bool size_varies = varies(state, tensor->sizes[0]);
    if (size_varies && tensor->rank < rank) return false;
    if (varies(state, tensor->strides[0]) && (rank > 1 || keeps_strides)) return false;
    for (int d = 1; d < tensor->rank; d++) {
        if (varies(state, tensor->sizes[d]) || varies(state, tensor->strides[d])) return false;
        bool is_inner = layout->strides[d] >= 0 &&
                        layout->strides[d] < layout->strides[0] + (layout->sizes[d] == 1);
        if (size_varies && !is_inner) return false;
    }
    return true;
}

bool tl_sample_layouts(tl_lowering *state, const tl_symbol **tensors, int count, bool keeps_strides,
                       tl_layout *layouts, tl_extent *extent) {
    int rank = 0;
    for (int i = 0; i < count; i++) rank = TL_MAX(rank, tensors[i]->rank);
    *extent = (tl_extent){0};
    tl_reg size = TL_NO_REG; /* of dim 0, a known one if there is any */
    for (int i = 0; i < count; i++) {
        tl_static_layout(state, tensors[i], &layouts[i]);
        if (!can_be_sampled(state, tensors[i], &layouts[i], rank, keeps_strides)) return false;
        if (rank == 0 || tensors[i]->rank < rank ||
            tl_reg_is(state->program, tensors[i]->sizes[0], 1))
            continue;
        if (!size || !varies(state, tensors[i]->sizes[0])) size = tensors[i]->sizes[0];
        extent->usual = TL_MAX(extent->usual, layouts[i].sizes[0]);
    }
    if (!size) return true;
    bool has_odd_strides = rank > 1;
    for (int i = 0; i < count; i++) {
        if (tensors[i]->rank == 0 || !varies(state, tensors[i]->sizes[0])) continue;
        tl_check(state, TL_IF_EQ, tensors[i]->sizes[0], size);
        tl_symbol *checked = TL_LOWERING_NEW(state, tl_symbol, 1);
        *checked = *tensors[i];
        checked->sizes[0] = size;
        tensors[i] = checked;
        layouts[i].sizes[0] =
            varies(state, size) ? TL_SAMPLE_SIZE : tl_int_in(state->program, size);
        has_odd_strides |= keeps_strides && layouts[i].strides[0] != 1;
    }
    if (!varies(state, size)) return true;
    extent->size = size;
    /* PyTorch has other rules for the strides of a dim of length 0 or 1. */
    if (has_odd_strides) tl_check(state, TL_IF_NOT_LT, size, tl_int_of(state, TL_SAMPLE_SIZE));
    return true;
}

/* In elements. A call has wider kernels, but must plan again for each new size. */
enum { ONE_BY_ONE = 192, IN_LANES = 2048, VARYING = 4096, ROOM = 256, INTERPRETED_PIECES = 3 };

int64_t tl_most_varying(const tl_lowering *state, bool has_lanes) {
    return state->makes_machine_code ? VARYING
                                     : INTERPRETED_PIECES * (has_lanes ? TL_TYPED_LANES : 1);
}

bool tl_admit_size(tl_lowering *state, const tl_layout *result, tl_extent *extent, bool has_lanes) {
    int64_t most = tl_most_varying(state, has_lanes);
    if (!extent->size) most = TL_MIN(most, has_lanes ? IN_LANES : ONE_BY_ONE);
    if (result->rank > TL_TYPED_RANK) return false;
    for (int d = 0; d < result->rank; d++)
        if (result->sizes[d] > most) return false;
    if (!extent->size) return tl_numel(result) <= most;
    tl_layout contiguous;
    tl_contiguous_layout(&contiguous, result->dtype, result->rank, result->sizes);
    int64_t row = tl_size_product(result, 1, result->rank);
    if (!tl_same_layout(result, &contiguous) || row == 0 || TL_MAX(extent->usual, 1) > most / row)
        return false;
    extent->capacity = TL_MAX(2 * extent->usual, ROOM / row + 1);
    tl_check(state, TL_IF_LE, extent->size, tl_int_of(state, extent->capacity));
    return true;
}

/* Stand-ins have an owner to spare, so nothing frees them or takes them over. */
enum { SPARE_OWNER = 2 };

tl_tensor *tl_stand_in(tl_lowering *state, const tl_layout *layout) {
    tl_storage *storage = TL_LOWERING_NEW(state, tl_storage, 1);
    /* It spans all addresses, and counts as foreign, so that overlap goes by address. */
    *storage =
        (tl_storage){.references = SPARE_OWNER, .bytes = INT64_MAX, .release = tl_release_nothing};
    tl_tensor *tensor = TL_LOWERING_NEW(state, tl_tensor, 1);
    tensor->counted.references = SPARE_OWNER;
    tensor->storage = storage;
    tensor->data = (char *)(UINTPTR_MAX / 4 + 1); /* NOLINT(performance-no-int-to-ptr) */
    tl_layout_assign(&tensor->layout, layout);
    return tensor;
}

tl_value tl_stand_in_list(tl_lowering *state, tl_tag tag, int count) {
    tl_list *list = TL_LOWERING_NEW(state, tl_list, 1);
    *list = (tl_list){
        {.references = SPARE_OWNER}, count, count, TL_LOWERING_NEW(state, tl_value, count)};
    return (tl_value){.tag = tag, .list = list};
}

bool tl_stand_in_for(tl_lowering *state, const tl_symbol *symbol, tl_value *value) {
    tl_layout layout;
    if (symbol->kind == TL_SYMBOL_TENSOR) {
        if (!tl_static_layout(state, symbol, &layout)) return false;
        bool is_wrapped = tl_constant_of(state, symbol, value) && value->tensor->wrapped_number;
        *value = tl_tensor_value(tl_stand_in(state, &layout));
        value->tensor->wrapped_number = is_wrapped;
        return true;
    }
    if (symbol->kind != TL_SYMBOL_ITEMS) return tl_constant_of(state, symbol, value);
    *value = tl_stand_in_list(state, symbol->tag, symbol->count);
    for (int i = 0; i < symbol->count; i++)
        if (!tl_stand_in_for(state, symbol->items[i], &value->list->items[i])) return false;
    return true;
}

static void release_value(void *value) { tl_release(*(tl_value *)value); }

bool tl_dry_run_as(tl_lowering *state, tl_callee callee, const tl_value *args, int count,
                   tl_value *result) {
    const tl_node *node = state->node;
    if (node->output_count != 1 || node->payload) return false;
    tl_value *kept = TL_LOWERING_NEW(state, tl_value, 1);
    if (!tl_arena_defer(&state->unit->arena, release_value, kept)) tl_abandon(state, true);
    tl_error ignored;
    tl_exec exec = {.err = &ignored, .dry = true};
    tl_status status = tl_invoke(callee, &exec, args, count, kept, 1);
    tl_exec_release(&exec);
    *result = *kept;
    return status == TL_OK;
}

bool tl_find_result(tl_lowering *state, const tl_var *data, tl_layout *layout) {
    const tl_node *node = state->node;
    tl_value *args = TL_LOWERING_NEW(state, tl_value, node->input_count), result;
    for (int i = 0; i < node->input_count; i++) {
        const tl_symbol *arg = state->args[i];
        if (tl_stand_in_for(state, arg, &args[i])) continue;
        if (tl_input(node, i) != data ||
            (arg->kind != TL_SYMBOL_NUMBER && arg->kind != TL_SYMBOL_ITEMS))
            return false;
        for (int k = 0; k < arg->count; k++) {
            if (arg->items[k]->kind != TL_SYMBOL_NUMBER) return false;
            args[i].list->items[k] = (tl_value){.tag = arg->items[k]->tag};
        }
        for (int other = 0; other < node->input_count; other++)
            if (other != i && tl_input(node, other) == data) return false;
    }
    if (!tl_dry_run(state, args, &result) || !tl_is_tensor(result)) return false;
    tl_layout_assign(layout, &result.tensor->layout);
    return tl_is_typed_dtype(layout->dtype) &&
           tl_admit_size(state, layout, &(tl_extent){0}, tl_has_lanes(layout->dtype));
}
