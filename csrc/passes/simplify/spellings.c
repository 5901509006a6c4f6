/* A spelling that differs only in its name needs nothing here: its row states the same facts. */
#include "passes/simplify/spellings.h"

#include <math.h>

/* Results that nobody uses. */

/* The second of a pair gives the first result of the first, and no other. It takes the arguments of
 * the same names, and False for any others. */
static const char *const shorter_forms[][2] = {
    {"aten::native_batch_norm", "aten::batch_norm"},
    {"aten::_native_batch_norm_legit_no_training", "aten::batch_norm"},
    {"aten::_batch_norm_no_update", "aten::batch_norm"},
    {"aten::native_layer_norm", "aten::layer_norm"},
    {"aten::_fused_rms_norm", "aten::rms_norm"},
    {"aten::max_pool2d_with_indices", "aten::max_pool2d"},
    {"aten::max_pool3d_with_indices", "aten::max_pool3d"},
};

static void drop_unused_results(tl_simplifier *s, tl_node *node) {
    enum { MOST_ARGS = 16 };
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i]->use_count > 0) return;
    const char *name = NULL;
    for (size_t i = 0; i < TL_COUNT_OF(shorter_forms); i++)
        if (TL_CALLS(node, shorter_forms[i][0])) name = shorter_forms[i][1];
    if (!name || !tl_node_is_pure(node)) return;
    const tl_operator *shorter = tl_callee_named(name).op;
    tl_var *inputs[MOST_ARGS];
    for (int i = 0; i < shorter->arg_count; i++) {
        inputs[i] = tl_named_input(node, shorter->args[i].name);
        if (!inputs[i]) inputs[i] = tl_new_bool(s->context, false);
    }
    if (!tl_retarget(s->context, node, name, inputs, shorter->arg_count)) return;
    while (node->output_count > 1) tl_remove_output(node, node->output_count - 1);
}

/* Reading expressions. Each of these accepts NULL and then gives NULL, so they nest. */

/* The call that defines `var`, if nothing writes its result or its first input. The expression then
 * has the same value wherever it is worked out. */
static const tl_node *maker_of(const tl_simplifier *s, const tl_var *var) {
    const tl_node *maker = var ? var->producer : NULL;
    if (!maker || maker->kind != TL_NODE_CALL || maker->callee.form != TL_FORM_PLAIN ||
        maker->input_count == 0)
        return NULL;
    return tl_may_be_written(s->aliases, var) || tl_may_be_written(s->aliases, tl_input(maker, 0))
               ? NULL
               : maker;
}

/* The first input of a call of this operator. */
static tl_var *input_of(const tl_node *node, const char *name) {
    return node && TL_CALLS(node, name) ? tl_input(node, 0) : NULL;
}

/* A trace holds a number as a 0-d tensor. */
static bool is_number(const tl_var *var, double number) {
    if (!tl_is_constant_of(var, TL_TAG_TENSOR)) return tl_is_constant_number(var, number);
    const tl_tensor *tensor = var->constant.tensor;
    return tensor->wrapped_number && !tl_dtype_is_complex(tensor->layout.dtype) &&
           tl_load_as_float(tensor->layout.dtype, tensor->data) == number;
}

/* The first input of a call with this role, whose second is this number. */
static tl_var *operand_of(const tl_node *node, tl_role role, double number) {
    return tl_is_plain(node, role) && is_number(tl_input(node, 1), number) ? tl_input(node, 0)
                                                                           : NULL;
}

/* Activations. */

/* Whether it is float32, with the strides that a layer gives a new tensor. One elementwise operator
 * then rounds about as several do, and gives their result's strides, for dims of length 1 too. */
static bool is_layer_result(const tl_simplifier *s, const tl_var *x) {
    if (!x || tl_known_kinds(s->knowledge, x).dtypes != 1U << TL_FLOAT32) return false;
    const tl_node *view = tl_made_by(x, TL_ROLE_RESHAPE);
    const tl_node *layer = view ? tl_input(view, 0)->producer : x->producer;
    if (!layer || !tl_is_dense_tensor(s->aliases, layer->outputs[0])) return false;
    return tl_has_trait(layer, TL_FORGETS_DIM_ORDER) ||
           (!view &&
            (tl_has_trait(layer, TL_SUITS_IMAGES) || tl_role_of(layer) == TL_ROLE_CONVOLUTION));
}

/* The x of clamp(clamp(x + 3, 0, None), None, 6). */
static tl_var *ramp_input(const tl_simplifier *s, const tl_var *ramp) {
    const tl_node *upper = maker_of(s, ramp);
    if (!tl_is_plain(upper, TL_ROLE_CLAMP) || !tl_is_constant_of(tl_input(upper, 1), TL_TAG_NONE) ||
        !is_number(tl_input(upper, 2), 6))
        return NULL;
    const tl_node *lower = maker_of(s, tl_input(upper, 0));
    const tl_node *sum = maker_of(s, operand_of(lower, TL_ROLE_CLAMP, 0));
    tl_var *x = operand_of(sum, TL_ROLE_ADD, 3);
    return x && tl_is_constant_of(tl_input(lower, 2), TL_TAG_NONE) && is_number(tl_input(sum, 2), 1)
               ? x
               : NULL;
}

/* x * sigmoid(x), either way round. */
static void respell_silu(tl_simplifier *s, tl_node *product) {
    for (int i = 0; i < 2; i++) {
        tl_var *x = tl_input(product, i), *gate = tl_input(product, !i);
        const tl_node *sigmoid = gate->use_count == 1 ? maker_of(s, gate) : NULL;
        if (tl_is_plain(sigmoid, TL_ROLE_SIGMOID) && tl_input(sigmoid, 0) == x &&
            is_layer_result(s, x)) {
            TL_RETARGET(s->context, product, "aten::silu", x);
            return;
        }
    }
}

/* ramp(x) / 6, and x * ramp(x) / 6. */
static void respell_hard_activation(tl_simplifier *s, tl_node *quotient) {
    const tl_var *dividend = operand_of(quotient, TL_ROLE_DIVIDE, 6);
    const tl_node *product = maker_of(s, dividend);
    bool is_swish = tl_is_plain(product, TL_ROLE_MULTIPLY);
    tl_var *x = ramp_input(s, is_swish ? tl_input(product, 1) : dividend);
    if (is_layer_result(s, x) && (!is_swish || x == tl_input(product, 0)))
        TL_RETARGET(s->context, quotient, is_swish ? "aten::hardswish" : "aten::hardsigmoid", x);
}

/* Attention and products. */

static bool is_zeros_like(const tl_node *node, const tl_var *tensor) {
    if (input_of(node, "aten::full_like") != tensor || !tl_is_constant_int(tl_input(node, 1), 0))
        return false;
    const tl_var *format = tl_named_input(node, "memory_format");
    return tl_is_constant_of(tl_named_input(node, "dtype"), TL_TAG_NONE) &&
           (tl_is_constant_of(format, TL_TAG_NONE) ||
            tl_is_constant_int(format, TL_PRESERVE_FORMAT));
}

/* where(not any(not x == -inf, dim, keepdim=True), zeros_like(y), y), where y is softmax(x, dim).
 */
static void respell_safe_softmax(tl_simplifier *s, tl_node *where) {
    const tl_var *weights = tl_input(where, 2);
    const tl_node *softmax = maker_of(s, weights);
    tl_var *x = input_of(softmax, "aten::_softmax");
    if (!x || !tl_is_constant_bool(tl_input(softmax, 2), false) ||
        !is_zeros_like(maker_of(s, tl_input(where, 1)), weights))
        return;
    const tl_node *any =
        maker_of(s, input_of(maker_of(s, tl_input(where, 0)), "aten::logical_not"));
    const tl_node *seen = maker_of(s, input_of(any, "aten::any.dim"));
    const tl_node *hidden = maker_of(s, input_of(seen, "aten::logical_not"));
    if (input_of(hidden, "aten::eq.Scalar") == x && is_number(tl_input(hidden, 1), -INFINITY) &&
        tl_same_var(tl_input(any, 1), tl_input(softmax, 1)) &&
        tl_is_constant_bool(tl_input(any, 2), true))
        TL_RETARGET(s->context, where, "aten::_safe_softmax", x, tl_input(softmax, 1),
                    tl_new_constant(s->context, tl_none(), NULL));
}

/* Whether the node views or expands its input by a list of three sizes; if so, gives them. */
static bool read_three_sizes(tl_simplifier *s, const tl_node *node, tl_var *sizes[3]) {
    if (!tl_is_plain(node, TL_ROLE_RESHAPE) && !tl_is_plain(node, TL_ROLE_EXPAND)) return false;
    const tl_var *list = tl_input(node, 1);
    const tl_node *maker = tl_defined_by(list, "prim::ListConstruct");
    if (maker ? maker->input_count != 3 || tl_may_be_rearranged(s->aliases, list)
              : !tl_is_constant_of(list, TL_TAG_LIST) || list->constant.list->count != 3)
        return false;
    for (int i = 0; i < 3; i++)
        sizes[i] =
            maker ? tl_input(maker, i) : tl_new_int(s->context, list->constant.list->items[i].i);
    return !s->context->out_of_memory && !tl_may_be_reshaped(s->aliases, node->outputs[0]);
}

/* The constant matrix of which `stack` is `batch` copies; NULL if it is no such thing. */
static tl_var *repeated_matrix(tl_simplifier *s, tl_node *bmm, tl_var *stack, const tl_var *batch) {
    if (tl_is_constant_of(stack, TL_TAG_TENSOR)) {
        const tl_layout *layout = &stack->constant.tensor->layout;
        if (layout->rank != 3 || !tl_is_constant_int(batch, layout->sizes[0]) ||
            layout->sizes[0] == 0 || (layout->sizes[0] > 1 && layout->strides[0] != 0))
            return NULL;
        tl_var *zero = tl_new_int(s->context, 0);
        return TL_NEW_CALL(s->context, bmm, "aten::select.int", stack->type, stack, zero, zero);
    }
    /* With a batch that varies, the expand and the view after it are still there. */
    const tl_node *view = tl_made_by(stack, TL_ROLE_RESHAPE);
    const tl_node *expand = tl_made_by(view ? tl_input(view, 0) : stack, TL_ROLE_EXPAND);
    if (!expand || !tl_is_constant_of(tl_input(expand, 0), TL_TAG_TENSOR)) return NULL;
    const tl_layout *matrix = &tl_input(expand, 0)->constant.tensor->layout;
    const tl_node *nodes[] = {expand, view ? view : expand};
    for (int i = 0; i < 2; i++) {
        tl_var *sizes[3];
        if (matrix->rank != 2 || !read_three_sizes(s, nodes[i], sizes) ||
            !tl_same_var(sizes[0], batch) || !tl_is_constant_int(sizes[1], matrix->sizes[0]) ||
            !tl_is_constant_int(sizes[2], matrix->sizes[1]))
            return NULL;
    }
    return tl_input(expand, 0);
}

/* bmm(x.view(batch, m, k), weight.expand(batch, k, n)), which a linear layer becomes when its input
 * is not contiguous. The view makes sure of the batch, as bmm would have. */
static void respell_repeated_weight(tl_simplifier *s, tl_node *bmm) {
    tl_var *x = tl_input(bmm, 0), *sizes[3];
    if (read_three_sizes(s, x->producer, sizes) && tl_is_never_negative(sizes[0]))
        TL_RETARGET(s->context, bmm, "aten::matmul", x,
                    repeated_matrix(s, bmm, tl_input(bmm, 1), sizes[0]));
}

void tl_respell(tl_simplifier *s, tl_node *node) {
    if (node->output_count > 1) drop_unused_results(s, node);
    else if (tl_is_plain(node, TL_ROLE_MULTIPLY)) respell_silu(s, node);
    else if (tl_is_plain(node, TL_ROLE_DIVIDE)) respell_hard_activation(s, node);
    else if (TL_CALLS(node, "aten::where.self")) respell_safe_softmax(s, node);
    else if (TL_CALLS(node, "aten::bmm")) respell_repeated_weight(s, node);
}
