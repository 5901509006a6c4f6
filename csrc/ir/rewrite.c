#include "ir/rewrite.h"

#include <assert.h>

void *tl_allocated(tl_pass_context *context, void *pointer) {
    if (!pointer) context->out_of_memory = true;
    return pointer;
}

tl_var *tl_new_constant(tl_pass_context *context, tl_value value, const tl_type *type) {
    return tl_allocated(context,
                        tl_constant_new(context->graph, value, tl_type_of_constant(value, type)));
}

/* NULL if one of the inputs is missing. */
static const tl_operator *operator_for(const char *name, tl_var *const *inputs, int input_count) {
    for (int i = 0; i < input_count; i++)
        if (!inputs[i]) return NULL;
    tl_callee callee = tl_callee_named(name);
    assert(callee.op && callee.form == TL_FORM_PLAIN);
    return callee.op;
}

tl_var *tl_new_call(tl_pass_context *context, tl_node *position, const char *name,
                    const tl_type *type, tl_var *const *inputs, int input_count) {
    const tl_operator *op = operator_for(name, inputs, input_count);
    if (!op) return NULL;
    tl_node *node = tl_node_new(context->graph, TL_NODE_CALL, inputs, input_count);
    if (!tl_allocated(context, node)) return NULL;
    node->callee.op = op;
    node->source = position->source;
    tl_insert_before(node, position);
    return tl_allocated(context, tl_add_output(context->graph, node, type));
}

bool tl_append_input(tl_pass_context *context, tl_node *node, tl_var *input) {
    return input && tl_allocated(context, tl_add_input(context->graph, node, input) ? node : NULL);
}

bool tl_replace_var(tl_pass_context *context, tl_var *old, tl_var *replacement) {
    if (!replacement || replacement == old || old->use_count == 0) return false;
    tl_replace_uses(old, replacement);
    context->change_count++;
    return true;
}

bool tl_replace_node(tl_pass_context *context, tl_node *node, tl_var *replacement) {
    if (!replacement || node->output_count != 1) return false;
    tl_replace_uses(node->outputs[0], replacement);
    return tl_drop_node(context, node);
}

bool tl_drop_node(tl_pass_context *context, tl_node *node) {
    tl_remove_node(node);
    context->change_count++;
    return true;
}

bool tl_retarget(tl_pass_context *context, tl_node *node, const char *name, tl_var *const *inputs,
                 int input_count) {
    const tl_operator *op = operator_for(name, inputs, input_count);
    if (!op) return false;
    node->callee = (tl_callee){op, TL_FORM_PLAIN};
    while (node->input_count > 0) tl_remove_input(node, node->input_count - 1);
    for (int i = 0; i < input_count; i++)
        if (!tl_append_input(context, node, inputs[i])) return false;
    context->change_count++;
    return true;
}

void tl_move_block_before(tl_block *block, tl_node *position) {
    while (block->first != block->yield) tl_insert_before(block->first, position);
}

void tl_append_layout(tl_text *key, const tl_layout *layout) {
    const int64_t head[] = {layout->dtype, layout->rank};
    tl_text_append(key, head, sizeof head);
    tl_text_append(key, layout->sizes, (size_t)layout->rank * sizeof *layout->sizes);
    tl_text_append(key, layout->strides, (size_t)layout->rank * sizeof *layout->strides);
}

/* Floats compare by their bits. What is counted compares by address, strings apart. */
static bool same_item(tl_value a, tl_value b) {
    if (a.tag != b.tag) return false;
    if (a.tag == TL_TAG_STRING || a.tag == TL_TAG_DEVICE)
        return tl_strings_equal(a.string, b.string);
    return a.tag == TL_TAG_NONE || a.i == b.i;
}

static uint64_t hash_item(tl_value value) {
    if (value.tag == TL_TAG_STRING || value.tag == TL_TAG_DEVICE)
        return tl_string_hash(value.string);
    return value.tag == TL_TAG_NONE ? 0 : (uint64_t)value.i;
}

static bool is_short_list(tl_value value) {
    return value.tag == TL_TAG_LIST && value.list->count <= 2 * TL_MAX_RANK;
}

bool tl_same_var(const tl_var *a, const tl_var *b) {
    if (a == b) return true;
    if (!a->is_constant || !b->is_constant || a->is_undefined != b->is_undefined) return false;
    if (!is_short_list(a->constant) || !is_short_list(b->constant))
        return same_item(a->constant, b->constant);
    const tl_list *first = a->constant.list, *second = b->constant.list;
    if (first->count != second->count) return false;
    for (int64_t i = 0; i < first->count; i++)
        if (!same_item(first->items[i], second->items[i])) return false;
    return true;
}

uint64_t tl_hash_var(const tl_var *var) {
    if (!var->is_constant) return ~(uint64_t)var->id;
    if (!is_short_list(var->constant)) return hash_item(var->constant);
    uint64_t hash = 1;
    for (int64_t i = 0; i < var->constant.list->count; i++)
        hash = hash * 0x100000001b3U + hash_item(var->constant.list->items[i]);
    return hash;
}
