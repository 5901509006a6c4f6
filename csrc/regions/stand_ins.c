#include "regions/stand_ins.h"

#include "analysis/operator_facts.h"
#include "ir/rewrite.h"
#include "passes/folding/narrowing.h"
#include "regions/packing.h"

static void release_tensor(void *tensor) { tl_tensor_release(tensor); }

/* One for the module, so that its address tells packed copies apart as a weight's would. */
static tl_status intern_stand_in(tl_pass_context *context, const tl_narrow_weight *weight,
                                 tl_value *stand_in) {
    tl_text form = {0};
    tl_text_printf(&form, "stand-in %d %d", weight->strips.packing, weight->transposed);
    tl_append_layout(&form, &weight->layout);
    void **place =
        form.failed ? NULL
                    : tl_packed_copy(context->module, weight->strips.data, form.bytes, form.length);
    tl_text_release(&form);
    if (!place) return tl_fail_memory(context->err);
    if (!*place) {
        tl_tensor *made;
        TL_TRY(tl_make_stand_in(weight, &made, context->err));
        tl_freeze(tl_tensor_value(made));
        if (!tl_arena_defer(&context->module->arena, release_tensor, made))
            return tl_fail_memory(context->err);
        *place = made;
    }
    *stand_in = tl_tensor_value(*place);
    return TL_OK;
}

/* Whether `var` is a narrow weight that lies as `layer` reads it. */
static bool is_narrow_for(const tl_node *layer, const tl_var *var, tl_narrow_weight *weight) {
    const tl_node *widening = tl_made_by(var, TL_ROLE_WIDENING);
    bool transposed;
    return widening && tl_takes_narrow_weights(layer, &transposed) &&
           tl_read_narrow_inputs(widening, weight) && weight->transposed == transposed &&
           !(weight->layout.dtype == TL_FLOAT64 && tl_has_trait(layer, TL_READS_PACKED_WEIGHTS));
}

static void remove_if_unused(tl_var *var) {
    tl_node *producer = var->producer;
    if (!producer || !producer->block || var->use_count > 0) return;
    for (int i = producer->input_count - 1; i >= 0; i--) {
        tl_var *input = tl_input(producer, i);
        tl_remove_input(producer, i);
        remove_if_unused(input);
    }
    tl_remove_node(producer);
}

/* Takes `value`. */
static tl_status replace_input(tl_pass_context *context, tl_node *layer, int i, tl_value value) {
    tl_var *old = tl_input(layer, i), *constant = tl_new_constant(context, value, old->type);
    tl_release(value);
    if (!constant) return tl_fail_memory(context->err);
    tl_set_input(layer, i, constant);
    remove_if_unused(old);
    return TL_OK;
}

/* A list of narrow weights and constants, which only the layer sees. */
static bool is_list_for(const tl_node *layer, const tl_node *list) {
    if (!list || list->outputs[0]->use_count != 1) return false;
    tl_narrow_weight weight;
    int constants = 0;
    for (int j = 0; j < list->input_count; j++) {
        if (tl_is_constant_of(tl_input(list, j), TL_TAG_TENSOR)) constants++;
        else if (!is_narrow_for(layer, tl_input(list, j), &weight)) return false;
    }
    return constants < list->input_count;
}

/* `*value` is the caller's to release. */
static tl_status value_for(tl_pass_context *context, const tl_node *layer, const tl_var *var,
                           tl_value *value) {
    tl_narrow_weight weight;
    tl_value borrowed = var->constant;
    if (is_narrow_for(layer, var, &weight)) TL_TRY(intern_stand_in(context, &weight, &borrowed));
    *value = tl_retain(borrowed);
    return TL_OK;
}

static tl_status give_stand_in(tl_pass_context *context, tl_node *layer, int i) {
    const tl_node *list = tl_defined_by(tl_input(layer, i), "prim::ListConstruct");
    tl_narrow_weight weight;
    tl_value value;
    if (is_narrow_for(layer, tl_input(layer, i), &weight)) {
        TL_TRY(value_for(context, layer, tl_input(layer, i), &value));
        return replace_input(context, layer, i, value);
    }
    if (!tl_has_trait(layer, TL_READS_PACKED_WEIGHTS) || !is_list_for(layer, list)) return TL_OK;
    TL_TRY(tl_list_new(list->input_count, &value, context->err));
    tl_status status = TL_OK;
    for (int j = 0; status == TL_OK && j < list->input_count; j++)
        status = value_for(context, layer, tl_input(list, j), &value.list->items[j]);
    if (status == TL_OK) return replace_input(context, layer, i, value);
    tl_release(value);
    return status;
}

static tl_status give_in_block(tl_pass_context *context, tl_layer_filter *filter, tl_block *block) {
    for (tl_node *node = block->first; node; node = node->next) {
        for (int b = 0; node->kind != TL_NODE_REGION && b < node->block_count; b++)
            TL_TRY(give_in_block(context, filter, node->blocks[b]));
        if (node->kind != TL_NODE_CALL || !filter(node)) continue;
        for (uint32_t rest = tl_facts_of(node).weights; rest; rest &= rest - 1)
            TL_TRY(give_stand_in(context, node, __builtin_ctz(rest)));
    }
    return TL_OK;
}

tl_status tl_give_stand_ins(tl_pass_context *context, tl_layer_filter *filter) {
    return give_in_block(context, filter, context->graph->body);
}

tl_status tl_match_with_stand_ins(tl_pass_context *context, tl_layer_filter *filter,
                                  tl_status (*match)(tl_pass_context *)) {
    TL_TRY(tl_give_stand_ins(context, filter));
    TL_TRY(match(context));
    TL_EACH_NODE(node, context->graph->body) {
        if (node->kind != TL_NODE_CALL || !filter(node)) continue;
        for (int i = 0; i < node->input_count; i++) {
            const tl_var *input = tl_input(node, i);
            const tl_narrow_weight *weight = tl_is_constant_of(input, TL_TAG_TENSOR)
                                                 ? tl_narrow_behind(input->constant.tensor->storage)
                                                 : NULL;
            tl_var *widened = weight ? tl_new_widening(context, node, weight) : NULL;
            if (widened) tl_set_input(node, i, widened);
        }
    }
    return TL_OK;
}
