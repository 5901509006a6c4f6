/* A product with a constant matrix becomes a region on packed weights, which takes in what follows:
 * views that keep its rows, constant factors and vectors, one residual, one activation. Products of
 * one input, such as the queries, keys and values of attention, share a region. So does a product
 * with the item of a sequence that a loop selects for it, to be computed several trips ahead.
 *
 * Each value inside has one use, so no view or write sees it, and an in-place call changes nothing
 * else. */
#include <math.h>

#include "ir/rewrite.h"
#include "regions/activation.h"
#include "regions/explaining.h"
#include "regions/matching.h"
#include "regions/product/dense.h"
#include "regions/slots.h"
#include "regions/stand_ins.h"

enum { MOST_LAYER_NODES = 6, FARTHEST_SIBLING = 32 };

/* Applied to the bias in order. */
typedef struct bias_change {
    double factor;
    const tl_tensor *addend; /* may be NULL */
} bias_change;

typedef struct matched_layer {
    tl_var *input, *residual;
    tl_packed_weights weights;
    tl_activation activation;
    int count;
    tl_node *nodes[MOST_LAYER_NODES];
    bias_change bias_changes[MOST_LAYER_NODES]; /* one for each node */
} matched_layer;

static const tl_tensor *constant_bias(const matched_layer *layer, const tl_var *var) {
    if (!tl_is_constant_of(var, TL_TAG_TENSOR)) return NULL;
    const tl_layout *layout = &var->constant.tensor->layout;
    bool fits = layout->dtype == layer->weights.dtype && layout->rank == 1 &&
                layout->sizes[0] == layer->weights.n;
    return fits ? var->constant.tensor : NULL;
}

static float element_of(const tl_tensor *vector, int64_t i) {
    return (float)tl_load_as_float(vector->layout.dtype,
                                   vector->data + i * vector->layout.strides[0] *
                                                      tl_dtype_size(vector->layout.dtype));
}

static bool is_small(const tl_tensor *vector) {
    for (int64_t i = 0; i < vector->layout.sizes[0]; i++)
        if (!(fabsf(element_of(vector, i)) <= TL_LARGEST_FOLDED)) return false;
    return true;
}

/* The product's own bias may be of any size. A later vector that is large is the residual, which is
 * added on its own. */
static bool take_addend(matched_layer *layer, tl_var *addend) {
    const tl_tensor *bias = constant_bias(layer, addend);
    if (bias && (layer->count == 0 || is_small(bias))) {
        layer->bias_changes[layer->count].addend = bias;
        return true;
    }
    if (layer->residual) return false;
    layer->residual = addend;
    return true;
}

static bool match_product(tl_node *node, matched_layer *layer) {
    bool is_linear = tl_is_plain(node, TL_ROLE_LINEAR);
    bool is_addmm = tl_is_plain(node, TL_ROLE_SUM_OF_PRODUCT) &&
                    tl_is_constant_number(tl_input(node, 3), 1) &&
                    tl_is_constant_number(tl_input(node, 4), 1);
    const tl_var *matrix = tl_weight_of(node);
    if (!matrix || (!is_linear && !is_addmm && !tl_is_plain(node, TL_ROLE_PRODUCT))) return false;
    const tl_tensor *weight = matrix->is_constant ? tl_weight_matrix(matrix->constant) : NULL;
    if (!weight || node->output_count != 1 || node->outputs[0]->use_count == 0) return false;
    *layer = (matched_layer){.input = tl_input(node, is_addmm),
                             .weights = tl_weights_of(weight, is_linear),
                             .nodes = {node},
                             .bias_changes = {{.factor = 1}}};
    tl_var *addend = is_linear ? tl_input(node, 2) : is_addmm ? tl_input(node, 0) : NULL;
    if (addend && !tl_is_constant_of(addend, TL_TAG_NONE)) take_addend(layer, addend);
    layer->count = 1;
    return true;
}

static bool take_factor(const tl_module *module, matched_layer *layer, const tl_node *node,
                        const tl_var *product) {
    bool divides;
    const tl_var *var = tl_factor_of(node, product, &divides);
    double factor;
    if (!var || layer->residual || !var->is_constant ||
        !tl_as_real_factor(var->constant, &factor) || !tl_is_moderate_factor(factor) ||
        tl_narrow_behind(layer->weights.storage) || !tl_may_fold_scale(module, layer->weights.data))
        return false;
    layer->bias_changes[layer->count].factor = divides ? 1 / factor : factor;
    layer->weights.scale *= (float)layer->bias_changes[layer->count].factor;
    return true;
}

/* Whether the node only arranges the product's rows in other dims, as a decomposed linear does. */
static bool regroups_rows(const matched_layer *layer, const tl_node *node) {
    if (!tl_is_plain(node, TL_ROLE_RESHAPE) || layer->residual) return false;
    const tl_var *sizes = tl_input(node, 1);
    const tl_node *maker = tl_defined_by(sizes, "prim::ListConstruct");
    if (maker)
        return maker->input_count > 0 &&
               tl_is_constant_int(tl_input(maker, maker->input_count - 1), layer->weights.n);
    const tl_list *list = tl_is_constant_of(sizes, TL_TAG_LIST) ? sizes->constant.list : NULL;
    return list && list->count > 0 && list->items[list->count - 1].i == layer->weights.n;
}

/* What a layer may take in besides constants and an activation. */
enum { VIEWS = 1, RESIDUAL = 2 };

static void extend(const tl_module *module, const tl_aliases *aliases, matched_layer *layer,
                   int allowed) {
    while (layer->count < MOST_LAYER_NODES && layer->activation.kind == TL_ACTIVATION_NONE) {
        tl_node *last = layer->nodes[layer->count - 1];
        tl_node *node = tl_sole_user(last);
        if (!node || node->outputs[0]->use_count == 0) return;
        matched_layer longer = *layer;
        longer.nodes[layer->count] = node;
        longer.bias_changes[layer->count].factor = 1;
        tl_var *addend = tl_added_to(node, last->outputs[0]);
        bool matches = (allowed & VIEWS) && regroups_rows(layer, node);
        /* In other dtypes, each operator's result is rounded to that dtype. */
        if (!matches && layer->weights.dtype == TL_FLOAT32)
            matches = addend ? take_addend(&longer, addend)
                             : take_factor(module, &longer, node, last->outputs[0]) ||
                                   tl_match_activation(node, &longer.activation);
        longer.count++;
        if (!matches || (longer.residual && !(allowed & RESIDUAL)) ||
            !tl_can_gather(aliases, longer.nodes, longer.count))
            return;
        *layer = longer;
    }
}

/* Whether the layer's nodes can all move up to just after `position`. */
static bool can_raise(const tl_aliases *aliases, const matched_layer *layer,
                      const tl_node *position) {
    int next = 0;
    for (const tl_node *node = position->next; next < layer->count; node = node->next) {
        if (node == layer->nodes[next]) {
            next++;
            continue;
        }
        for (int i = next; i < layer->count; i++)
            if (!tl_nodes_commute(aliases, node, layer->nodes[i])) return false;
    }
    return true;
}

/* Finds a later layer over the same input, and moves it up to just after `last`. */
static bool raise_sibling(const tl_module *module, const tl_aliases *aliases, const tl_var *input,
                          tl_node *last, matched_layer *sibling) {
    tl_node *node = last->next;
    for (int distance = 0; node && distance < FARTHEST_SIBLING; distance++, node = node->next) {
        if (!match_product(node, sibling) || sibling->input != input || sibling->residual) continue;
        extend(module, aliases, sibling, VIEWS);
        if (!can_raise(aliases, sibling, last)) return false;
        for (int i = 0; i < sibling->count; last = sibling->nodes[i++])
            if (last->next != sibling->nodes[i]) tl_insert_before(sibling->nodes[i], last->next);
        return true;
    }
    return false;
}

static bool fold_bias(tl_pass_context *context, const matched_layer *layer, const float **folded) {
    float *bias = NULL;
    for (int i = 0; i < layer->count; i++) {
        const tl_tensor *addend = layer->bias_changes[i].addend;
        if (addend && !bias) {
            bias = TL_ARENA_NEW(&context->graph->arena, float, (size_t)layer->weights.n);
            if (!bias) return false;
        }
        for (int64_t j = 0; bias && j < layer->weights.n; j++) {
            bias[j] *= (float)layer->bias_changes[i].factor;
            if (addend) bias[j] += element_of(addend, j);
        }
    }
    *folded = bias;
    return true;
}

/* `select`, unless it is NULL, makes the one layer's input and joins the region. */
static tl_status make_region(tl_pass_context *context, const matched_layer *layers, int layer_count,
                             tl_node *select) {
    tl_node *nodes[TL_MOST_GEMMS_AT_ONCE * MOST_LAYER_NODES];
    int count = 0;
    if (select) nodes[count++] = select;
    for (int i = 0; i < layer_count; i++)
        for (int j = 0; j < layers[i].count; j++) nodes[count++] = layers[i].nodes[j];
    tl_dense *dense = TL_ARENA_NEW(&context->graph->arena, tl_dense, 1);
    if (!dense) return tl_fail_memory(context->err);
    tl_node *region;
    TL_TRY(tl_make_region(context, nodes, count, select ? "tl::linear_ahead" : "tl::linear",
                          &region, &dense->recipe));
    region->payload = dense;
    dense->input =
        tl_slot_of(region, dense->recipe, select ? tl_input(select, 0) : layers[0].input);
    if (select) {
        dense->trip = tl_slot_of(region, dense->recipe, tl_input(select, 2));
        dense->sequence_dim = tl_input(select, 1)->constant.i;
        region->late_inputs = (uint64_t)1 << dense->trip;
    }
    dense->layer_count = layer_count;
    for (int i = 0; i < layer_count; i++) {
        tl_dense_layer *fused = &dense->layers[i];
        fused->weights = tl_intern_weights(context->module, layers[i].weights);
        fused->residual = tl_slot_of(region, dense->recipe, layers[i].residual);
        fused->activation = layers[i].activation;
        if (!fused->weights || !fold_bias(context, &layers[i], &fused->bias))
            return tl_fail_memory(context->err);
    }
    tl_pass_note(context, nodes[0], "%d packed, from %d calls%s", layer_count, count,
                 select ? ", ahead of its loop" : "");
    return TL_OK;
}

/* Whether `node` takes one item of a sequence on every trip of a loop that leaves the sequence
 * alone.
 */
static bool selects_item(const tl_aliases *aliases, const tl_node *node) {
    const tl_block *body = node->block;
    if (!TL_CALLS(node, "aten::select.int") || !body->owner || body->owner->kind != TL_NODE_LOOP)
        return false;
    const tl_var *sequence = tl_input(node, 0);
    const tl_var *dim = tl_input(node, 1);
    return tl_input(node, 2) == body->parameters[0] && tl_is_constant_of(dim, TL_TAG_INT) &&
           dim->constant.i >= 0 && !tl_is_defined_in(sequence, body) &&
           !tl_node_may_write(aliases, body->owner, sequence);
}

/* The input product of a recurrent cell that is written out as a loop. */
static tl_status match_ahead(tl_pass_context *context, const tl_aliases *aliases, tl_node *select) {
    tl_node *node = tl_sole_user(select);
    matched_layer layer;
    if (!node || !match_product(node, &layer) || layer.input != select->outputs[0] ||
        layer.residual || layer.weights.dtype != TL_FLOAT32 || tl_facts_of(node).dims != 0 ||
        !selects_item(aliases, select))
        return TL_OK;
    extend(context->module, aliases, &layer, 0);
    tl_node *nodes[1 + MOST_LAYER_NODES] = {select};
    for (int i = 0; i < layer.count; i++) nodes[1 + i] = layer.nodes[i];
    if (!tl_can_gather(aliases, nodes, 1 + layer.count)) return TL_OK;
    return make_region(context, &layer, 1, select);
}

static tl_status match_layers(tl_pass_context *context, const tl_aliases *aliases, tl_node *node) {
    matched_layer layers[TL_MOST_GEMMS_AT_ONCE];
    if (!match_product(node, &layers[0])) return match_ahead(context, aliases, node);
    extend(context->module, aliases, &layers[0], VIEWS | RESIDUAL);
    int count = 1;
    for (; count < TL_MOST_GEMMS_AT_ONCE; count++) {
        const matched_layer *previous = &layers[count - 1];
        if (!raise_sibling(context->module, aliases, previous->input,
                           previous->nodes[previous->count - 1], &layers[count]))
            break;
    }
    return make_region(context, layers, count, NULL);
}

static bool is_product(const tl_node *call) {
    tl_role role = tl_role_of(call);
    return role == TL_ROLE_LINEAR || role == TL_ROLE_PRODUCT || role == TL_ROLE_SUM_OF_PRODUCT;
}

static tl_status match_products(tl_pass_context *context) {
    return tl_match_calls(context, match_layers);
}

static tl_status fuse_linear(tl_pass_context *context) {
    return tl_match_with_stand_ins(context, is_product, match_products);
}

static const tl_pass *const passes[] = {&(const tl_pass){"fuse_linear", fuse_linear},
                                        &tl_pack_weights_pass, NULL};
const tl_region_kind tl_product_regions = {.passes = passes, .explain = tl_explain_product};
