/* An exported program spells a quantised layer as a float one, with its input and its weight
 * dequantised, and perhaps with a clamp and a quantise after it. That becomes tl::integer_layer.
 *
 * A script's quantised convolution takes in its clamp too, since PyTorch fuses only a plain ReLU.
 */
#include "passes/integer_layers.h"

#include <math.h>

#include "analysis/observers.h"
#include "analysis/operator_facts.h"
#include "dispatch/exec.h"
#include "ir/rewrite.h"
#include "ops/convolution/convolution.h"
#include "ops/quantized/layers.h"

#define DECOMPOSED "quantized_decomposed::"
enum { INTEGERS, SCALE, ZERO_POINT, MOST_INPUTS = 16 };

typedef struct match {
    tl_node *reshape;        /* between the input's dequantise and the layer, or NULL */
    tl_node *input, *weight; /* the two that dequantise */
    const tl_node *turn;     /* between the weight's and a matrix product, or NULL */
    tl_var *bias;            /* NULL if the layer takes none */
} match;

/* Matching. */

static bool widens_bytes(const tl_node *node, bool may_be_unsigned) {
    const tl_var *dtype = tl_named_input(node, "dtype"), *wide = tl_named_input(node, "out_dtype");
    return (tl_is_constant_int(dtype, TL_INT8) ||
            (may_be_unsigned && tl_is_constant_int(dtype, TL_UINT8))) &&
           (tl_is_constant_of(wide, TL_TAG_NONE) || tl_is_constant_int(wide, TL_FLOAT32));
}

static bool dequantizes_input(const tl_node *node) {
    return node &&
           TL_CALLS(node, DECOMPOSED "dequantize_per_tensor",
                    DECOMPOSED "dequantize_per_tensor.tensor") &&
           widens_bytes(node, true);
}

static bool dequantizes_weight(const tl_node *node) {
    return node &&
           TL_CALLS(node, DECOMPOSED "dequantize_per_tensor",
                    DECOMPOSED "dequantize_per_channel") &&
           widens_bytes(node, false);
}

static bool is_turn(const tl_node *node) {
    return tl_is_plain(node, TL_ROLE_PERMUTE) || (node && TL_CALLS(node, "aten::t"));
}

/* By the operators alone, since folding asks before their other inputs are constants. */
static bool find_layer(const tl_node *node, match *m) {
    tl_role role = node->callee.form == TL_FORM_PLAIN ? tl_role_of(node) : TL_NO_ROLE;
    bool is_sum = role == TL_ROLE_SUM_OF_PRODUCT, is_product = is_sum || role == TL_ROLE_PRODUCT;
    if (!is_product && role != TL_ROLE_LINEAR && role != TL_ROLE_CONVOLUTION) return false;
    *m = (match){.input = tl_input(node, is_sum)->producer,
                 .weight = tl_input(node, is_sum + 1)->producer,
                 .bias = role == TL_ROLE_PRODUCT ? NULL : tl_input(node, is_sum ? 0 : 2)};
    if (is_product) {
        if (tl_facts_of(node).dims != 2 || !is_turn(m->weight)) return false;
        m->turn = m->weight;
        m->weight = tl_input(m->turn, 0)->producer;
    }
    if (is_product && tl_is_plain(m->input, TL_ROLE_RESHAPE)) {
        m->reshape = m->input;
        m->input = tl_input(m->reshape, 0)->producer;
    }
    return dequantizes_input(m->input) && dequantizes_weight(m->weight);
}

static bool feeds_layer(const tl_var *var, const tl_node *weight, bool may_turn) {
    match m;
    for (const tl_use *use = var->uses; use; use = use->next)
        if ((find_layer(use->user, &m) && m.weight == weight) ||
            (may_turn && is_turn(use->user) && feeds_layer(use->user->outputs[0], weight, false)))
            return true;
    return false;
}

bool tl_feeds_integer_layer(const tl_node *node) {
    return dequantizes_weight(node) && feeds_layer(node->outputs[0], node, true);
}

static bool has_constants_from(const tl_node *node, int first) {
    for (int i = first; i < node->input_count; i++)
        if (!tl_input(node, i)->is_constant || tl_input(node, i)->is_undefined) return false;
    return true;
}

static bool is_plain_product(const tl_node *node, const match *m) {
    if (tl_role_of(node) == TL_ROLE_SUM_OF_PRODUCT &&
        !(tl_is_constant_number(tl_input(node, 3), 1) &&
          tl_is_constant_number(tl_input(node, 4), 1)))
        return false;
    if (!m->turn || m->turn->input_count == 1) return true;
    const tl_var *order = tl_input(m->turn, 1);
    const tl_list *dims = tl_is_constant_of(order, TL_TAG_LIST) ? order->constant.list : NULL;
    return dims && dims->count == 2 && dims->items[0].i == 1 && dims->items[1].i == 0;
}

/* Packing. Constants that do not fit leave the layer as it is, to raise if it is ever reached. */

static tl_value evaluate(const char *name, const tl_value *args, int count) {
    tl_error ignored;
    tl_exec exec = {.err = &ignored};
    tl_value result = tl_none();
    (void)tl_invoke(tl_callee_named(name), &exec, args, count, &result, 1);
    tl_exec_release(&exec);
    return result;
}

/* `name` is aten::_to_copy or aten::zeros_like. */
static tl_value vector_of(const char *name, tl_value tensor, tl_dtype dtype) {
    tl_value args[MOST_INPUTS] = {tensor, tl_int(dtype)};
    const tl_operator *op = tl_callee_named(name).op;
    for (int i = 2; i < op->arg_count; i++) args[i] = op->args[i].default_value;
    return evaluate(name, args, op->arg_count);
}

/* The caller owns it; None if it cannot be made. */
static tl_value quantized_weight(const tl_node *node, bool is_one_dimensional) {
    tl_value integers = tl_input(node, INTEGERS)->constant, result = tl_none();
    if (!tl_is_tensor(integers)) return result;
    integers = is_one_dimensional
                   ? evaluate("aten::unsqueeze", (tl_value[]){integers, tl_int(2)}, 2)
                   : tl_retain(integers);
    tl_quantized parts = {integers.tensor, TL_PER_TENSOR, tl_input(node, SCALE)->constant,
                          tl_input(node, ZERO_POINT)->constant};
    const tl_var *axis = tl_named_input(node, "axis");
    if (axis) {
        parts.axis = tl_is_constant_int(axis, 0)   ? 0
                     : tl_is_constant_int(axis, 1) ? 1
                                                   : TL_MAX_RANK;
        parts.zero_point = tl_is_none(parts.zero_point)
                               ? vector_of("aten::zeros_like", parts.scale, TL_INT64)
                               : vector_of("aten::_to_copy", parts.zero_point, TL_INT64);
        parts.scale = vector_of("aten::_to_copy", parts.scale, TL_FLOAT64);
    }
    tl_error ignored;
    if (tl_is_tensor(integers)) (void)tl_quantized_new(&parts, &result, &ignored);
    tl_release(integers);
    if (axis) {
        tl_release(parts.scale);
        tl_release(parts.zero_point);
    }
    return result;
}

static bool read_window(const tl_node *node, const match *m, tl_quantized_layer *layer, int *dims) {
    tl_value args[MOST_INPUTS] = {{0}};
    if (node->input_count > MOST_INPUTS || !has_constants_from(node, TL_CONVOLUTION_BIAS))
        return false;
    const tl_operator *op = node->callee.op;
    for (int i = TL_CONVOLUTION_WEIGHT; i < node->input_count; i++) {
        args[i] = tl_input(i == TL_CONVOLUTION_WEIGHT ? m->weight : node,
                           i == TL_CONVOLUTION_WEIGHT ? INTEGERS : i)
                      ->constant;
        if (!(op->args[i].tags >> args[i].tag & 1)) return false;
    }
    tl_error ignored;
    tl_convolution_shape shape;
    if (tl_read_convolution(&(tl_call){.op = op->row, .args = args, .err = &ignored}, &shape) !=
        TL_OK)
        return false;
    *dims = shape.dims;
    layer->dims = TL_MAX(shape.dims, 2);
    layer->groups = shape.groups;
    layer->is_transposed = shape.transposed;
    for (int d = 0, a = TL_AXES - layer->dims; d < layer->dims; d++, a++) {
        if (shape.extra[a] && !shape.transposed) return false;
        layer->stride[d] = shape.window.axes[a].stride;
        layer->padding[d] = shape.window.axes[a].padding;
        layer->dilation[d] = shape.window.axes[a].dilation;
        layer->output_padding[d] = shape.extra[a];
    }
    return true;
}

/* The caller owns it; None if it cannot be made. */
static tl_value packed_parameters(const tl_node *node, const match *m, int *dims) {
    tl_quantized_layer layer = {.bias = m->bias ? m->bias->constant : tl_none()};
    tl_value packed = tl_none();
    *dims = 0;
    if (!has_constants_from(m->weight, 0) || (m->bias && !m->bias->is_constant) ||
        !(tl_role_of(node) == TL_ROLE_CONVOLUTION ? read_window(node, m, &layer, dims)
                                                  : is_plain_product(node, m)))
        return packed;
    layer.weight = quantized_weight(m->weight, *dims == 1);
    tl_error ignored;
    (void)tl_quantized_layer_new(&layer, &packed, &ignored);
    tl_release(layer.weight);
    return packed;
}

/* The ending. */

typedef struct ending {
    tl_node *clamp, *quantize; /* either may be NULL */
    tl_affine affine;
    int64_t lowest, highest;
} ending;

/* If it is in the same block, takes the result first, and has constants for the rest. */
static tl_node *only_user(const tl_node *node) {
    const tl_var *result = node->outputs[0];
    tl_node *user = result->use_count == 1 ? result->uses->user : NULL;
    bool fits = user && user->kind == TL_NODE_CALL && user->block == node->block &&
                has_constants_from(user, 1);
    return fits ? user : NULL;
}

static bool read_bounds(const tl_node *node, double bounds[2]) {
    tl_role role = tl_role_of(node);
    bounds[0] = role == TL_ROLE_CLAMP ? -INFINITY : 0;
    bounds[1] = role == TL_ROLE_RELU6 ? 6 : INFINITY;
    for (int i = 0; i < 2 && role == TL_ROLE_CLAMP; i++) {
        tl_value bound = tl_input(node, 1 + i)->constant;
        if (bound.tag == TL_TAG_INT || bound.tag == TL_TAG_FLOAT)
            bounds[i] = tl_number_as_float(bound);
        else if (!tl_is_none(bound)) return false;
    }
    return (role == TL_ROLE_RELU || role == TL_ROLE_RELU6 || role == TL_ROLE_CLAMP) &&
           bounds[0] <= bounds[1];
}

static ending find_ending(const tl_node *layer) {
    enum { LOWEST = 3, HIGHEST, DTYPE };
    const ending in_floats = {.affine = {TL_FLOAT32, 1, 0}};
    double bounds[2];
    ending e = {.clamp = only_user(layer)};
    if (e.clamp && read_bounds(e.clamp, bounds)) e.quantize = only_user(e.clamp);
    else e = (ending){.quantize = e.clamp};
    if (!e.quantize || !TL_CALLS(e.quantize, DECOMPOSED "quantize_per_tensor")) return in_floats;
    tl_value args[DTYPE + 1];
    for (int i = SCALE; i <= DTYPE; i++) {
        args[i] = tl_input(e.quantize, i)->constant;
        if (args[i].tag != (i == SCALE ? TL_TAG_FLOAT : TL_TAG_INT)) return in_floats;
    }
    if (args[DTYPE].i != TL_UINT8 && args[DTYPE].i != TL_INT8) return in_floats;
    e.affine = (tl_affine){(tl_dtype)args[DTYPE].i, args[SCALE].f, args[ZERO_POINT].i};
    tl_error ignored;
    if (tl_check_grid(e.affine.dtype, e.affine.scale, e.affine.zero_point, &ignored) != TL_OK)
        return in_floats;
    int64_t range[] = {args[LOWEST].i, args[HIGHEST].i};
    for (int i = 0; i < 2 && e.clamp; i++) {
        double steps =
            rintf((float)bounds[i] * (float)(1 / e.affine.scale)) + (double)e.affine.zero_point;
        range[i] =
            tl_truncate_to_int(fmax(fmin(steps, (double)args[HIGHEST].i), (double)args[LOWEST].i));
    }
    e.lowest = range[0];
    e.highest = range[1];
    return e;
}

/* Rewriting. */

static bool stays_unwritten(const tl_aliases *aliases, const tl_node *node) {
    for (int i = INTEGERS; i <= ZERO_POINT; i++)
        if (tl_may_be_written(aliases, tl_input(node, i))) return false;
    return !tl_may_be_written(aliases, node->outputs[0]);
}

/* The integer kernels give channels-last images, which are reordered only if that could be seen. */
static bool keeps_order(const tl_observers *observers, const tl_node *node, const match *m,
                        int dims) {
    const tl_layout *weight = &tl_input(m->weight, INTEGERS)->constant.tensor->layout;
    return dims > 0 && tl_observation_of(observers, node->outputs[0]) != TL_UNOBSERVED &&
           tl_suggest_memory_format(weight) == TL_CONTIGUOUS_FORMAT;
}

/* Gives whether it made a layer that ignores the strides of its input. */
static bool rewrite(tl_observers *observers, tl_node *node, const match *m, tl_value packed,
                    int dims) {
    tl_pass_context *context = observers->context;
    tl_quantized_layer layer;
    ending e = find_ending(node);
    if (tl_read_quantized_layer(packed, dims == 1 ? 2 : dims, &layer, context->err) != TL_OK ||
        (!e.quantize && tl_is_depthwise_layer(&layer)))
        return false;
    bool is_ordered = keeps_order(observers, node, m, dims);
    tl_var *integers = tl_input(m->input, INTEGERS);
    if (m->reshape)
        integers = TL_NEW_CALL(context, node, "aten::reshape", integers->type, integers,
                               tl_input(m->reshape, 1));
    tl_pass_note(context, node, "%s runs on integers, and gives %s", node->callee.op->name,
                 tl_dtype_name(e.affine.dtype));
    if (!TL_RETARGET(context, node, "tl::integer_layer", integers, tl_input(m->input, SCALE),
                     tl_input(m->input, ZERO_POINT),
                     tl_new_constant(context, packed, tl_simple_type(TL_TYPE_ANY)),
                     tl_new_int(context, dims), tl_new_bool(context, is_ordered),
                     tl_new_int(context, e.affine.dtype),
                     tl_new_constant(context, tl_float(e.affine.scale), NULL),
                     tl_new_int(context, e.affine.zero_point), tl_new_int(context, e.lowest),
                     tl_new_int(context, e.highest)))
        return false;
    if (e.quantize) tl_replace_node(context, e.quantize, node->outputs[0]);
    if (e.clamp) tl_drop_node(context, e.clamp);
    return !is_ordered;
}

static bool visit(tl_observers *observers, tl_node *node) {
    match m;
    int dims;
    if (!find_layer(node, &m) || !stays_unwritten(observers->aliases, m.input) ||
        !stays_unwritten(observers->aliases, m.weight))
        return false;
    tl_value packed = packed_parameters(node, &m, &dims);
    bool ignores_strides = !tl_is_none(packed) && rewrite(observers, node, &m, packed, dims);
    tl_release(packed);
    return ignores_strides;
}

static void take_in_clamp(tl_pass_context *context, tl_node *node) {
    double bounds[2];
    tl_node *clamp = TL_CALLS(node, "quantized::conv2d.new") ? only_user(node) : NULL;
    if (clamp && read_bounds(clamp, bounds) &&
        TL_RETARGET(context, node, "tl::clamped_conv2d", tl_input(node, 0), tl_input(node, 1),
                    tl_input(node, 2), tl_input(node, 3),
                    tl_new_constant(context, tl_float(bounds[0]), NULL),
                    tl_new_constant(context, tl_float(bounds[1]), NULL)))
        tl_replace_node(context, clamp, node->outputs[0]);
}

static tl_status fuse_layers(tl_pass_context *context) {
    bool has_layers = false;
    TL_EACH_NODE(node, context->graph->body) {
        take_in_clamp(context, node);
        has_layers = has_layers || find_layer(node, &(match){0});
    }
    if (!has_layers) return TL_OK;
    tl_aliases *aliases;
    tl_observers observers;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    tl_find_observers(&observers, context, aliases, visit);
    tl_observers_release(&observers);
    tl_aliases_free(aliases);
    return TL_OK;
}

const tl_pass tl_fuse_integer_layers = {"integer_layers", fuse_layers};
