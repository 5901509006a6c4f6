/* The operators whose meaning depends on what only a script knows: static types, where a node came
 * from, or the version of PyTorch. */
#include <stdio.h>

#include "frontend/link/linker.h"
#include "values/scalar.h"

/* A trace holds a Python number as a 0-d tensor with a flag that makes it promote as a number, and
 * saving loses the flag. PyTorch's default executor mends that for the second operand of four
 * operators. With no record of its source, a node may be of a trace. */
static void mend_traced_number(tl_linker *linker, const tl_linked_node *node) {
    const tl_source *source = node->original->source;
    const tl_node *stored = tl_input(node->original, 1)->producer;
    if ((source && !source->is_saved_trace) || !stored ||
        tl_script_node_of(stored) != TL_STORED_CONSTANT || !tl_input(stored, 0)->is_constant)
        return;
    tl_value constant = linker->script->constants.list->items[tl_input(stored, 0)->constant.i],
             number;
    if (!tl_is_tensor(constant) || constant.tensor->layout.rank != 0) return;
    tl_builder *builder = &linker->builder;
    if (!tl_builder_note(builder, tl_load_number(constant.tensor->layout.dtype,
                                                 constant.tensor->data, &number, builder->err)))
        return;
    node->inputs[1] = tl_build_wrapped_number(builder, number);
    tl_release(number);
}

/* An empty list does not show its item type at run time. */
static void spell_out_dtype(tl_linker *linker, const tl_linked_node *node) {
    const tl_type *item = tl_input(node->original, 0)->type;
    while (item->kind == TL_TYPE_LIST) item = item->items[0];
    if (!tl_is_constant_of(node->inputs[1], TL_TAG_NONE)) return;
    if (item->kind == TL_TYPE_INT) node->inputs[1] = tl_build_int(&linker->builder, TL_INT64);
    if (item->kind == TL_TYPE_BOOL) node->inputs[1] = tl_build_int(&linker->builder, TL_BOOL);
    if (item->kind == TL_TYPE_COMPLEX)
        node->inputs[1] = tl_build_int(&linker->builder, TL_COMPLEX64);
}

static bool is_arange(const tl_operator *op) {
    return op == tl_callee_named("aten::arange").op ||
           op == tl_callee_named("aten::arange.start").op ||
           op == tl_callee_named("aten::arange.start_step").op;
}

static bool link_fractional_arange(tl_linker *linker, const tl_linked_node *node) {
    const tl_node *original = node->original;
    bool may_be_fractional = false;
    for (int i = 0; i < original->input_count; i++) {
        tl_type_kind kind = tl_input(original, i)->type->kind;
        may_be_fractional |= kind == TL_TYPE_FLOAT || kind == TL_TYPE_NUMBER;
    }
    if (!may_be_fractional || !linker->script->follows_2_14) return false;
    const tl_operator *op = original->callee.op;
    char name[64];
    (void)snprintf(name, sizeof name, "tl::fractional_arange%s", op->full_name + strlen(op->name));
    tl_callee callee = {tl_find_operator(name), original->callee.form};
    if (callee.op) tl_link_as_call(linker, node, callee);
    return callee.op != NULL;
}

/* Asks the sort (ops/language/list_sorting.c) which two items to compare next. Its outputs are
 * whether there are any, and their positions. */
static tl_node *next_comparison(tl_builder *builder, tl_var *state, tl_var *was_less) {
    tl_node *next =
        tl_build_node(builder, tl_callee_named("tl::next_comparison"), TL_VARS(state, was_less));
    tl_build_output(builder, next, tl_simple_type(TL_TYPE_BOOL));
    tl_build_output(builder, next, tl_simple_type(TL_TYPE_INT));
    return tl_build_output(builder, next, tl_simple_type(TL_TYPE_INT)) ? next : NULL;
}

static void sort_objects(tl_linker *linker, tl_var *list, const tl_type *item, tl_var *reverse) {
    tl_builder *builder = &linker->builder;
    const tl_type *integer = tl_simple_type(TL_TYPE_INT);
    const tl_type *integers =
        tl_built(builder, tl_type_new(&linker->module->arena, TL_TYPE_LIST, &integer, 1));
    tl_var *state = TL_BUILD(builder, "tl::begin_sort", integers,
                             TL_BUILD(builder, "aten::len.t", integer, list), reverse);
    const tl_node *first = next_comparison(builder, state, tl_build_bool(builder, false));
    if (!first) return;
    tl_node *loop = tl_build_control(builder, TL_NODE_LOOP,
                                     TL_VARS(tl_build_int(builder, INT64_MAX), first->outputs[0],
                                             first->outputs[1], first->outputs[2]));
    tl_enter_block(builder, loop, 0);
    tl_build_parameter(builder, integer);
    tl_var *pair[2];
    for (int i = 0; i < 2; i++)
        pair[i] = TL_BUILD(builder, "aten::__getitem__.t", item, list,
                           tl_build_parameter(builder, integer));
    const tl_node *next =
        next_comparison(builder, state, tl_link_method_call(linker, item->name, "__lt__", pair, 2));
    if (!next) return;
    tl_leave_block(builder, next->outputs, next->output_count);
    for (int i = 0; i < 2; i++) tl_build_output(builder, loop, integer);
    TL_BUILD(builder, "tl::finish_sort", NULL, list, state);
}

/* A list of objects is sorted by their class's __lt__. */
static bool link_sort(tl_linker *linker, const tl_linked_node *node) {
    const tl_type *type = tl_input(node->original, 0)->type;
    const tl_type *item = type->kind == TL_TYPE_LIST ? type->items[0] : type;
    const tl_class *class = item->kind == TL_TYPE_OBJECT && item->name
                                ? tl_find_class(linker->script, item->name)
                                : NULL;
    if (!class || !tl_find_method(class, "__lt__")) return false;
    if (node->original->output_count == 0) {
        sort_objects(linker, node->inputs[0], item, node->inputs[1]);
        return true;
    }
    node->outputs[0] = TL_BUILD(&linker->builder, "aten::copy.t", type, node->inputs[0]);
    sort_objects(linker, node->outputs[0], item, tl_build_bool(&linker->builder, false));
    return true;
}

bool tl_link_operators(tl_linker *linker, const tl_linked_node *node) {
    const tl_node *original = node->original;
    if (TL_CALLS(original, "aten::sort.any", "aten::sorted.any")) return link_sort(linker, node);
    if (linker->script->follows_2_14 && TL_CALLS(original, "aten::scaled_dot_product_attention")) {
        tl_link_as_call(linker, node, tl_callee_named("tl::scaled_dot_product_attention"));
        return true;
    }
    if (is_arange(original->callee.op)) return link_fractional_arange(linker, node);
    if (TL_CALLS(original, "aten::add.Tensor", "aten::sub.Tensor", "aten::mul.Tensor",
                 "aten::div.Tensor"))
        mend_traced_number(linker, node);
    else if (TL_CALLS(original, "aten::tensor", "aten::as_tensor.list"))
        spell_out_dtype(linker, node);
    return false;
}
