/* Elementwise operators, by the formulas in their rows. */
#include "regions/loop/lowering/tensors.h"
#include "tiles/formula.h"
#include "values/promotion.h"

enum { MOST_ARGS = TL_MAX_ARITY + 2 };

typedef struct elementwise_call {
    const tl_symbol *args[MOST_ARGS];
    const tl_symbol *destination; /* of an in-place or `out=` form */
    tl_extent extent;
    const tl_symbol *shape; /* if the arguments have been flattened */
    tl_layout result;
    tl_formula formula;
    tl_value values[MOST_ARGS];
} elementwise_call;

/* Gives each argument a value for the rule to look at. */
static bool find_stand_ins(tl_lowering *state, elementwise_call *call, bool keeps_strides,
                           uint64_t *late_args) {
    const tl_node *node = state->node;
    const tl_symbol *tensors[MOST_ARGS];
    tl_layout layouts[MOST_ARGS];
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        const tl_symbol *arg = call->args[i] = state->args[i];
        bool is_constant = tl_constant_of(state, arg, &call->values[i]);
        if (tl_is_typed_tensor(arg)) tensors[count++] = arg;
        else if (arg->kind == TL_SYMBOL_TENSOR || (!is_constant && arg->kind != TL_SYMBOL_NUMBER))
            return false;
        else if (!tl_input(node, i)->is_constant && arg->kind == TL_SYMBOL_NUMBER &&
                 node->callee.op->row->flags & TL_LATE_SCALARS &&
                 node->callee.op->scalar_args >> i & 1)
            *late_args |= (uint64_t)1 << i;
        else if (!is_constant) return false;
    }
    if (!tl_sample_or_flatten(state, tensors, count, keeps_strides, layouts, &call->extent,
                              &call->shape))
        return false;
    for (int i = 0, next = 0; i < node->input_count; i++) {
        if (call->args[i]->kind != TL_SYMBOL_TENSOR) continue;
        if (!tl_constant_of(state, call->args[i], &call->values[i]))
            call->values[i] = tl_tensor_value(tl_stand_in(state, &layouts[next]));
        call->args[i] = tensors[next++];
    }
    return true;
}

static bool derive(tl_lowering *state, const tl_elementwise_rule *rule, elementwise_call *call) {
    tl_callee callee = state->node->callee;
    uint64_t late_args = 0;
    tl_error ignored;
    if (state->node->input_count > MOST_ARGS || state->node->output_count != 1 ||
        !find_stand_ins(state, call, rule->flags & TL_LIKE_SELF, &late_args) ||
        tl_derive_formula(rule, call->values, late_args, &call->formula, &call->result, &ignored) !=
            TL_OK)
        return false;
    call->formula.err = NULL;
    if (callee.form == TL_FORM_PLAIN) return true;
    int index = callee.form == TL_FORM_OUT ? callee.op->first_out_arg : 0;
    call->destination = call->args[index];
    if (call->destination->kind != TL_SYMBOL_TENSOR) return false;
    const tl_layout *destination = &call->values[index].tensor->layout;
    if (!tl_same_shape(destination, &call->result)) return false;
    tl_set_contiguous(&call->result);
    if (callee.form == TL_FORM_OUT && call->formula.flags & TL_EXACT_OUT)
        return destination->dtype == call->result.dtype;
    return tl_can_cast(call->result.dtype, destination->dtype);
}

static bool describe_mapping(tl_lowering *state, const elementwise_call *call,
                             tl_mapping *mapping) {
    const tl_formula *formula = &call->formula;
    *mapping = (tl_mapping){.primitive = formula->is_primitive ? formula->function->primitive
                                                               : TL_NO_PRIMITIVE,
                            .count = formula->arity,
                            .computed = formula->computed,
                            .result_dtype = formula->result_dtype};
    /* Their kernels take bool as bytes, which have no lanes here. */
    bool stays_bool =
        formula->common == TL_BOOL && mapping->primitive >= TL_AND && mapping->primitive <= TL_XOR;
    if (stays_bool) mapping->computed = TL_BOOL;
    for (int i = 0; i < formula->arity; i++) {
        const tl_operand *operand = &formula->operands[i];
        tl_map_input *input = &mapping->inputs[i];
        *input = (tl_map_input){.through = operand->through,
                                .dtype = stays_bool ? TL_BOOL : operand->dtype};
        if (!tl_is_typed_dtype(input->through) || !tl_is_typed_dtype(input->dtype)) return false;
        if (tl_is_tensor(operand->value)) {
            input->tensor = call->args[operand->arg];
            continue;
        }
        const tl_symbol *number = tl_is_late(formula, operand->arg)
                                      ? call->args[operand->arg]
                                      : tl_constant_symbol(state, operand->value);
        tl_reg value = tl_convert_number(state, number, input->through, operand->must_fit);
        if (!value) return false;
        input->value = tl_convert_element(state, value, input->through, input->dtype);
    }
    return tl_is_typed_dtype(mapping->computed) && tl_is_typed_dtype(mapping->result_dtype);
}

/* Whether the program can compute it by itself, which is tried on constants. */
static bool is_built_in(tl_lowering *state, const elementwise_call *call,
                        const tl_mapping *mapping) {
    if (call->formula.run && !call->formula.is_primitive) return false;
    /* Its check would come after the first elements were written. */
    if (tl_primitive_may_fail(mapping->primitive) && call->destination &&
        tl_numel(&call->result) > 1)
        return false;
    tl_reg ones[TL_MAX_ARITY] = {0};
    for (int i = 0; i < mapping->count; i++)
        ones[i] = tl_number_reg(state->program, tl_reg_type_for(mapping->inputs[i].dtype), 1);
    return tl_put_primitive(state, mapping->primitive, ones) != TL_NO_REG;
}

/* Kernels. */

typedef struct kernel_call {
    tl_tile_op op;
    char *slots[TL_MAX_ARITY + 1]; /* the inputs, and the output last */
} kernel_call;

static int64_t run_kernel(void *data, void *unused, int64_t count) {
    (void)unused;
    kernel_call *kernel = data;
    return kernel->op.run(&kernel->op, kernel->slots, count);
}

static tl_symbol *new_operand(tl_lowering *state, const elementwise_call *call, tl_dtype dtype) {
    tl_layout layout;
    tl_contiguous_layout(&layout, dtype, call->result.rank, call->result.sizes);
    return tl_new_scratch(state, &layout, call->extent);
}

/* The input as a kernel takes it: contiguous, of the result's shape, and converted. */
static const tl_symbol *prepare_operand(tl_lowering *state, const elementwise_call *call,
                                        const tl_map_input *input, const tl_operand *operand) {
    if (input->tensor && input->tensor->dtype == input->dtype && input->through == input->dtype &&
        tl_same_shape(&operand->value.tensor->layout, &call->result))
        return tl_as_contiguous(state, input->tensor, call->extent);
    tl_symbol *copy = new_operand(state, call, input->dtype);
    tl_map_elements(state, copy,
                    &(tl_mapping){TL_NO_PRIMITIVE, 1, {*input}, input->dtype, input->dtype});
    return copy;
}

static void call_kernel(tl_lowering *state, const elementwise_call *call, const tl_mapping *mapping,
                        const tl_symbol *out) {
    tl_typed_program *program = state->program;
    const tl_formula *formula = &call->formula;
    kernel_call *kernel = TL_LOWERING_NEW(state, kernel_call, 1);
    kernel->op = (tl_tile_op){.run = formula->run,
                              .data = formula->function,
                              .out = TL_MAX_ARITY,
                              .arity = (uint8_t)formula->arity,
                              .primitive = (uint8_t)mapping->primitive};
    bool is_direct = !call->destination && tl_is_contiguous(&call->result) &&
                     mapping->computed == mapping->result_dtype;
    const tl_symbol *computed = is_direct ? out : new_operand(state, call, mapping->computed);
    for (int i = 0; i <= formula->arity; i++) {
        bool is_input = i < formula->arity;
        const tl_symbol *operand =
            is_input ? prepare_operand(state, call, &mapping->inputs[i], &formula->operands[i])
                     : computed;
        if (is_input) kernel->op.in[i] = (uint8_t)i;
        tl_put_store(program, tl_fixed_place(state, &kernel->slots[is_input ? i : TL_MAX_ARITY]),
                     TL_INT64, 1, tl_put_address(program, operand->place));
    }
    tl_reg count = tl_count_elements(state, out);
    tl_reg succeeded =
        tl_put_call(program, run_kernel, tl_address_reg(program, kernel), TL_NO_REG, count);
    if (tl_primitive_may_fail(mapping->primitive))
        tl_check(state, TL_IF_NE, succeeded, tl_int_of(state, 0));
    enum { WORK_PER_ELEMENT = 32 };
    state->extra_work += WORK_PER_ELEMENT * tl_numel(&call->result) * TL_MAX(call->extent.usual, 1);
    tl_dtype dtype = mapping->result_dtype;
    if (!is_direct)
        tl_map_elements(
            state, out,
            &(tl_mapping){TL_NO_PRIMITIVE, 1, {{computed, TL_NO_REG, dtype, dtype}}, dtype, dtype});
}

static bool check_write(tl_lowering *state, const elementwise_call *call) {
    if (!tl_check_writable(state, call->destination)) return false;
    for (int i = 0; i < state->node->input_count; i++)
        if (call->args[i]->kind == TL_SYMBOL_TENSOR)
            tl_check_apart(state, call->destination, call->args[i], true);
    return true;
}

bool tl_lower_formula(tl_lowering *state) {
    tl_callee callee = state->node->callee;
    const tl_elementwise_rule *rule = tl_rule_of(callee.op->row);
    elementwise_call call = {0};
    tl_mapping mapping;
    if (!rule || !derive(state, rule, &call) || !describe_mapping(state, &call, &mapping))
        return false;
    bool has_lanes = tl_share_lanes(call.formula.common, mapping.computed);
    if (!tl_admit_size(state, &call.result, &call.extent, has_lanes)) return false;
    if (call.destination && !check_write(state, &call)) return false;
    tl_extent shaped = call.extent;
    shaped.shape = call.shape;
    tl_symbol *result = call.destination
                            ? state->args[callee.form == TL_FORM_OUT ? callee.op->first_out_arg : 0]
                            : tl_new_output(state, 0, &call.result, shaped);
    tl_symbol whole = call.shape && !call.destination ? tl_flat_view(state, result) : *result;
    const tl_symbol *out = call.destination ? call.destination : &whole;
    if (is_built_in(state, &call, &mapping)) tl_map_elements(state, out, &mapping);
    else call_kernel(state, &call, &mapping, out);
    if (call.destination) tl_end_write(state, result);
    return tl_yield_symbol(state, result);
}
