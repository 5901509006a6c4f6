#include "passes/autograd.h"

#include <string.h>

#include "ir/rewrite.h"

bool tl_takes_gradients(const tl_graph *graph) {
    TL_EACH_NODE(node, graph->body) {
        if (TL_CALLS(node, "aten::grad", "aten::backward", "aten::backward.TensorList"))
            return true;
    }
    return false;
}

/* torch.tensor(..., requires_grad=True) becomes two calls. */
static void split_off_requirement(tl_pass_context *context, tl_node *node) {
    tl_var *flag = node->kind == TL_NODE_CALL ? tl_named_input(node, "requires_grad") : NULL;
    if (!flag || node->callee.op->written_args || node->output_count != 1 ||
        tl_is_constant_bool(flag, false))
        return;
    tl_var *made = node->outputs[0], *no = tl_new_bool(context, false);
    tl_var *marked = TL_NEW_CALL(context, node->next, "tl::requires_grad_", made->type, made, flag);
    if (!marked || !no) return;
    marked->producer->source = node->source;
    tl_replace_uses(made, marked);
    tl_set_input(marked->producer, 0, made);
    tl_set_input(node, node->input_count - 1, no);
}

tl_status tl_expose_requirements(tl_graph *graph, tl_error *err) {
    tl_pass_context context = {.graph = graph, .err = err};
    TL_EACH_NODE(node, graph->body) {
        if (TL_CALLS(node, "aten::requires_grad_"))
            node->callee = tl_callee_named("tl::requires_grad_");
        else if (TL_CALLS(node, "aten::detach_")) node->callee = tl_callee_named("tl::detach_");
        else split_off_requirement(&context, node);
    }
    return context.out_of_memory ? tl_fail_memory(err) : TL_OK;
}

tl_status tl_drop_autograd(tl_graph *graph, bool *has_changed, tl_error *err) {
    tl_pass_context context = {.graph = graph, .err = err};
    for (tl_node *node = graph->body->first, *next; node; node = next) {
        next = tl_walk_next(node, graph->body);
        if (TL_CALLS(node, "tl::requires_grad_", "tl::detach_"))
            tl_replace_node(&context, node, tl_input(node, 0));
        else if (TL_CALLS(node, "aten::set_grad_enabled", "aten::retain_grad",
                          "tl::lost_grad_modes"))
            tl_drop_node(&context, node);
        else if (TL_CALLS(node, "tl::swap_grad_mode", "aten::is_grad_enabled",
                          "prim::requires_grad", "aten::retains_grad", "aten::is_leaf"))
            tl_replace_node(&context, node, tl_new_bool(&context, TL_CALLS(node, "aten::is_leaf")));
    }
    *has_changed = context.change_count > 0;
    return context.out_of_memory ? tl_fail_memory(err) : TL_OK;
}

tl_status tl_note_lost_gradient_modes(tl_graph *graph, const char *reason, tl_error *err) {
    tl_value text;
    TL_TRY(tl_string_new(reason, (int64_t)strlen(reason), &text, err));
    tl_var *input = tl_constant_new(graph, text, tl_simple_type(TL_TYPE_STRING));
    tl_release(text);
    tl_node *note = input ? tl_node_new(graph, TL_NODE_CALL, &input, 1) : NULL;
    if (!note) return tl_fail_memory(err);
    note->callee = tl_callee_named("tl::lost_grad_modes");
    tl_insert_before(note, graph->body->first);
    return TL_OK;
}

const char *tl_lost_gradient_modes(const tl_graph *graph) {
    const tl_node *first = graph->body->first;
    bool is_noted = TL_CALLS(first, "tl::lost_grad_modes") &&
                    tl_is_constant_of(tl_input(first, 0), TL_TAG_STRING);
    return is_noted ? tl_input(first, 0)->constant.string->bytes : NULL;
}
