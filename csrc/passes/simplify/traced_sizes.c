/* A trace computes with sizes as 0-d tensors. This turns that back into integer arithmetic. */
#include "passes/simplify/simplify.h"

static bool is_int_tensor(tl_value value) {
    return tl_is_tensor(value) && value.tensor->layout.rank == 0 &&
           value.tensor->layout.dtype == TL_INT64;
}

/* The int that a 0-d tensor was made of, and still holds when `node` reads it; or NULL. */
static tl_var *made_of(const tl_simplifier *s, const tl_var *tensor, const tl_node *node) {
    const tl_node *maker = tl_defined_by(tensor, "prim::NumToTensor.Scalar");
    if (!maker || tl_input(maker, 0)->type->kind != TL_TYPE_INT) return NULL;
    return tl_may_be_written_between(s->aliases, tensor, maker, node) ? NULL : tl_input(maker, 0);
}

static tl_var *as_int(tl_simplifier *s, tl_var *operand, const tl_node *node) {
    if (operand->type->kind == TL_TYPE_INT) return operand;
    if (!operand->is_constant || !is_int_tensor(operand->constant))
        return made_of(s, operand, node);
    return tl_new_int(s->context, tl_load_as_int(TL_INT64, operand->constant.tensor->data));
}

static bool rounds_down(const tl_var *mode, const tl_var *a, const tl_var *b) {
    if (!tl_is_constant_of(mode, TL_TAG_STRING)) return false;
    return tl_string_is(mode->constant.string, "floor") ||
           (tl_string_is(mode->constant.string, "trunc") && tl_is_never_negative(a) &&
            tl_is_never_negative(b));
}

/* The operator on ints for a role of two operands; NULL if there is none. */
static const char *integer_form(tl_role role) {
    switch (role) {
    case TL_ROLE_ADD: return "aten::add.int";
    case TL_ROLE_SUBTRACT:
    case TL_ROLE_SUBTRACT_FROM: return "aten::sub.int";
    case TL_ROLE_MULTIPLY: return "aten::mul.int";
    case TL_ROLE_FLOOR_DIVIDE:
    case TL_ROLE_DIVIDE_AND_ROUND: return "aten::floordiv.int";
    case TL_ROLE_REMAINDER: return "aten::remainder.int";
    default: return NULL;
    }
}

static tl_var *integer_result(tl_simplifier *s, tl_node *node) {
    const tl_type *int_type = tl_simple_type(TL_TYPE_INT);
    tl_role role = tl_role_of(node);
    if (role == TL_ROLE_NEGATE)
        return TL_NEW_CALL(s->context, node, "aten::neg.int", int_type,
                           made_of(s, tl_input(node, 0), node));
    const char *name = integer_form(role);
    tl_var *a = name ? as_int(s, tl_input(node, 0), node) : NULL,
           *b = a ? as_int(s, tl_input(node, 1), node) : NULL;
    if (!b) return NULL;
    const tl_var *alpha = tl_named_input(node, "alpha");
    if ((alpha && !tl_is_constant_int(alpha, 1)) ||
        (role == TL_ROLE_DIVIDE_AND_ROUND && !rounds_down(tl_input(node, 2), a, b)))
        return NULL;
    bool swaps = role == TL_ROLE_SUBTRACT_FROM;
    return TL_NEW_CALL(s->context, node, name, int_type, swaps ? b : a, swaps ? a : b);
}

static bool fold_size(tl_simplifier *s, tl_node *node) {
    if (node->input_count == 0 || node->output_count != 1 || node->callee.form == TL_FORM_OUT)
        return false;
    if (TL_CALLS(node, "aten::Int.Tensor", "aten::IntImplicit", "aten::ScalarImplicit",
                 "aten::item"))
        return tl_replace_node(s->context, node, made_of(s, tl_input(node, 0), node));
    if (node->outputs[0]->type->kind != TL_TYPE_TENSOR) return false;
    if (node->callee.form == TL_FORM_IN_PLACE && !tl_is_sole_reference(tl_input(node, 0)))
        return false;
    TL_RETARGET(s->context, node, "prim::NumToTensor.Scalar", integer_result(s, node));
    return false;
}

const tl_simplification tl_fold_traced_sizes = {"traced_sizes", .call = fold_size};
