/* A trace computes with sizes as 0-d tensors. This turns that back into integer arithmetic. */
#include "passes/simplify/simplify.h"

static bool is_int_tensor(tl_value value) {
    return tl_is_tensor(value) && value.tensor->layout.rank == 0 &&
           value.tensor->layout.dtype == TL_INT64;
}

/* The int that a 0-d tensor was made of, and still holds when `node` reads it; or NULL. */
static tl_var *made_of(const tl_simplifier *s, const tl_var *tensor, const tl_node *node) {
    const tl_node *maker = tl_defined_by(tensor, "prim::NumToTensor");
    if (!maker || tl_input(maker, 0)->type->kind != TL_TYPE_INT) return NULL;
    return tl_may_be_written_between(s->aliases, tensor, maker, node) ? NULL : tl_input(maker, 0);
}

static tl_var *as_int(tl_simplifier *s, tl_var *operand, const tl_node *node) {
    if (operand->type->kind == TL_TYPE_INT) return operand;
    if (!operand->is_constant || !is_int_tensor(operand->constant))
        return made_of(s, operand, node);
    return tl_new_int(s->context, tl_load_as_int(TL_INT64, operand->constant.tensor->data));
}

/* The operator on ints that does what the node does to these two; NULL if there is none. */
static const char *integer_form(const tl_node *node, const tl_var *a, const tl_var *b) {
    const tl_var *third = node->input_count > 2 ? tl_input(node, 2) : NULL;
    if (tl_node_is_one_of(node, "mul")) return "aten::mul.int";
    if (tl_node_is_one_of(node, "floor_divide")) return "aten::floordiv.int";
    if (tl_node_is_one_of(node, "remainder")) return "aten::remainder.int";
    if (third && tl_is_constant_of(third, TL_TAG_INT) && third->constant.i == 1)
        return tl_node_is_one_of(node, "add") ? "aten::add.int" : "aten::sub.int";
    if (!third || !tl_is_constant_of(third, TL_TAG_STRING)) return NULL;
    bool floors = tl_string_is(third->constant.string, "floor") ||
                  (tl_string_is(third->constant.string, "trunc") && tl_is_never_negative(a) &&
                   tl_is_never_negative(b));
    return floors ? "aten::floordiv.int" : NULL;
}

static tl_var *integer_result(tl_simplifier *s, tl_node *node) {
    const tl_type *int_type = tl_simple_type(TL_TYPE_INT);
    if (tl_node_is_one_of(node, "neg"))
        return TL_NEW_CALL(s->context, node, "aten::neg.int", int_type,
                           made_of(s, tl_input(node, 0), node));
    if (!tl_node_is_one_of(node, "add sub rsub mul div floor_divide remainder")) return NULL;
    tl_var *a = as_int(s, tl_input(node, 0), node),
           *b = a ? as_int(s, tl_input(node, 1), node) : NULL;
    const char *name = b ? integer_form(node, a, b) : NULL;
    bool swaps = tl_node_is_one_of(node, "rsub");
    return name ? TL_NEW_CALL(s->context, node, name, int_type, swaps ? b : a, swaps ? a : b)
                : NULL;
}

static bool fold_size(tl_simplifier *s, tl_node *node) {
    if (node->input_count == 0 || node->output_count != 1 || node->callee.form == TL_FORM_OUT)
        return false;
    if (tl_node_is_one_of(node, "Int.Tensor IntImplicit ScalarImplicit item"))
        return tl_replace_node(s->context, node, made_of(s, tl_input(node, 0), node));
    if (node->outputs[0]->type->kind != TL_TYPE_TENSOR) return false;
    if (node->callee.form == TL_FORM_IN_PLACE && !tl_is_sole_reference(tl_input(node, 0)))
        return false;
    TL_RETARGET(s->context, node, "prim::NumToTensor.Scalar", integer_result(s, node));
    return false;
}

const tl_simplification tl_fold_traced_sizes = {"traced_sizes", .call = fold_size};
