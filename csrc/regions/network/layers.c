#include "regions/network/layers.h"

#include "analysis/effects.h"
#include "base/alloc.h"
#include "regions/activation.h"
#include "regions/network/weights.h"
#include "regions/packing.h"

static bool pads_with_zeros(const tl_node *node) {
    if (TL_CALLS(node, "aten::constant_pad_nd")) return tl_is_constant_number(tl_input(node, 2), 0);
    return TL_CALLS(node, "aten::pad") && tl_is_constant_of(tl_input(node, 2), TL_TAG_STRING) &&
           tl_string_is(tl_input(node, 2)->constant.string, "constant") &&
           (tl_is_constant_of(tl_input(node, 3), TL_TAG_NONE) ||
            tl_is_constant_number(tl_input(node, 3), 0));
}

static bool concatenates_channels(const tl_node *node) {
    if (!tl_is_plain(node, TL_ROLE_CONCATENATION)) return false;
    const tl_node *list = tl_defined_by(tl_input(node, 0), "prim::ListConstruct");
    for (int i = 0; list && i < list->input_count; i++)
        if (!tl_is_tensor_var(tl_input(list, i))) return false;
    return list && list->input_count > 0 && tl_is_constant_number(tl_input(node, 1), 1);
}

static bool can_be_called(const tl_node *node) {
    const tl_operator *op = node->callee.op;
    uint32_t allowed =
        TL_EFFECT_MAY_RAISE | (node->callee.form == TL_FORM_IN_PLACE ? TL_EFFECT_WRITES : 0);
    bool suits = tl_has_trait(node, TL_SUITS_IMAGES) ||
                 (op->row->plan && tl_node_has_flag(node, TL_ELEMENTWISE));
    return suits &&
           !(tl_node_effects(node) & ~allowed || op->written_args ||
             op->first_out_arg != op->arg_count || op->variadic_args || op->results[0].alias_set ||
             tl_node_has_flag(node, TL_MAY_ALIAS | TL_SEES_LAYOUT | TL_DATA_DEPENDENT));
}

bool tl_layer_kind_of(const tl_node *node, tl_layer_kind *kind) {
    tl_convolution_shape shape;
    tl_activation activation;
    if (node->kind != TL_NODE_CALL || node->callee.form == TL_FORM_OUT || node->input_count == 0 ||
        node->output_count != 1 || !tl_is_tensor_var(node->outputs[0]))
        return false;
    *kind = TL_LAYER_CONCATENATION;
    if (concatenates_channels(node)) return true;
    if (!tl_is_tensor_var(tl_input(node, 0))) return false;
    *kind = TL_LAYER_CONVOLUTION;
    if (tl_is_constant_convolution(node, &shape)) return true;
    if (!can_be_called(node)) return false;
    tl_role role = tl_role_of(node);
    bool has_two_images = node->input_count > 1 && tl_is_tensor_var(tl_input(node, 1));
    if (tl_match_activation(node, &activation) || tl_constant_norm_channels(node))
        *kind = TL_LAYER_AFFINE;
    else if (role == TL_ROLE_ADD && has_two_images && tl_is_constant_number(tl_input(node, 2), 1))
        *kind = TL_LAYER_SUM;
    else if (role == TL_ROLE_MULTIPLY && has_two_images) *kind = TL_LAYER_PRODUCT;
    else if (role == TL_ROLE_MEAN) *kind = TL_LAYER_MEAN;
    else *kind = pads_with_zeros(node) ? TL_LAYER_PADDING : TL_LAYER_CALL;
    return true;
}

/* What only building needs to know of a layer. */
typedef struct layer_source {
    const tl_node *node;
    int folds;
    tl_shared_filter *shared;
    /* What the layer packs: its filter's weights, unless another does, and its bias or its norm. */
    int64_t filter_floats, floats;
} layer_source;

typedef struct network_builder {
    tl_module *module;
    tl_arena *arena;
    tl_node *const *nodes;
    tl_network *network;
    layer_source *sources; /* by layer */
    bool *is_folded;       /* by step */
} network_builder;

static int image_in(tl_network *network, int slot) {
    if (network->image_in_slot[slot] < 0) {
        network->image_in_slot[slot] = network->image_count;
        network->images[network->image_count++].slot = slot;
    }
    return network->image_in_slot[slot];
}

/* The region holds the node; the search starts at step `from` and goes in the direction `by`. */
static int step_of(const network_builder *builder, const tl_node *node, int from, int by) {
    while (builder->nodes[from] != node) from += by;
    return from;
}

static bool read_inputs(const network_builder *builder, int s, tl_layer *layer) {
    if (layer->kind == TL_LAYER_CONCATENATION)
        s = step_of(builder, tl_input(builder->nodes[s], 0)->producer, s, -1);
    const tl_recipe *recipe = builder->network->recipe;
    const tl_recipe_step *step = &recipe->steps[s];
    bool has_weights = layer->kind == TL_LAYER_CONVOLUTION || layer->kind == TL_LAYER_AFFINE;
    int count = has_weights ? 1 : step->input_count;
    layer->inputs = TL_ARENA_NEW(builder->arena, int, count);
    for (int i = 0; layer->inputs && i < count; i++) {
        if (!tl_is_tensor_var(tl_input(builder->nodes[s], i)) &&
            builder->network->image_in_slot[step->inputs[i]] < 0)
            continue;
        int image = image_in(builder->network, step->inputs[i]);
        layer->inputs[layer->input_count++] = image;
        builder->network->images[image].readers++;
    }
    return layer->inputs != NULL;
}

/* Returns the last step that is folded into it, or -1 for no memory. */
static int read_convolution(const network_builder *builder, int s, tl_layer *layer,
                            layer_source *source) {
    tl_convolution_shape shape;
    tl_is_constant_convolution(source->node, &shape);
    layer->window = shape.window;
    layer->dims = shape.dims;
    layer->filter = tl_describe_filter(&shape.window, shape.transposed, shape.groups, shape.inputs,
                                       shape.outputs);
    layer->must_be_exact = tl_has_round_weights(source->node);
    const tl_tensor *weight = tl_weight_of(source->node)->constant.tensor;
    /* In 16 bits, the result is rounded before anything follows. */
    bool may_fold =
        weight->layout.dtype == TL_FLOAT32 && tl_may_fold_scale(builder->module, weight->data);
    for (const tl_node *reader;
         may_fold && (reader = tl_foldable_reader(builder->nodes[s]->outputs[0], &shape));
         source->folds++) {
        s = step_of(builder, reader, s, 1);
        builder->is_folded[s] = true;
    }
    source->shared = tl_share_filter(builder->module, source->node, source->folds, &layer->filter);
    if (!source->shared ||
        !tl_keep_filter_narrow(builder->module, source->node, source->shared, &layer->filter))
        return -1;
    source->filter_floats = source->shared->has_packer ? 0 : tl_filter_floats(&layer->filter);
    source->floats = tl_bias_floats(&layer->filter);
    if (layer->filter.strips) {
        source->filter_floats = 0;
        source->floats *= 2;
    }
    source->shared->has_packer = true;
    return s;
}

static bool read_layers(const network_builder *builder) {
    tl_network *network = builder->network;
    const tl_recipe *recipe = network->recipe;
    for (int s = 0; s < recipe->step_count; s++) {
        tl_layer layer = {.step = &recipe->steps[s]};
        layer_source source = {.node = builder->nodes[s]};
        if (builder->is_folded[s] || !tl_layer_kind_of(source.node, &layer.kind)) continue;
        if (!read_inputs(builder, s, &layer)) return false;
        int last =
            layer.kind == TL_LAYER_CONVOLUTION ? read_convolution(builder, s, &layer, &source) : s;
        if (last < 0) return false;
        if (layer.kind == TL_LAYER_AFFINE &&
            !tl_match_activation(source.node, &layer.affine.activation))
            source.floats = tl_round_up(2 * tl_constant_norm_channels(source.node),
                                        TL_ALIGNMENT / sizeof(float));
        layer.output = image_in(network, recipe->steps[last].first_output);
        builder->sources[network->layer_count] = source;
        network->layers[network->layer_count++] = layer;
    }
    for (int i = 0; i < recipe->result_count; i++)
        if (network->image_in_slot[recipe->results[i]] >= 0)
            network->images[network->image_in_slot[recipe->results[i]]].readers++;
    return true;
}

/* Into one block, in the order that a run reads them. */
static bool pack_weights(const network_builder *builder) {
    int64_t floats = 0;
    for (int i = 0; i < builder->network->layer_count; i++)
        floats += builder->sources[i].filter_floats + builder->sources[i].floats;
    float *packed = tl_malloc_aligned((size_t)floats * sizeof(float));
    if (!packed || !tl_arena_defer(&builder->module->arena, tl_free, packed)) return false;
    for (int i = 0; i < builder->network->layer_count; i++) {
        tl_layer *layer = &builder->network->layers[i];
        const layer_source *source = &builder->sources[i];
        if (layer->kind == TL_LAYER_CONVOLUTION) {
            float *weights = source->filter_floats ? packed : NULL;
            packed += source->filter_floats;
            if (!tl_pack_convolution(source->node, source->folds, &layer->filter, weights, packed))
                return false;
            if (weights) {
                source->shared->weights = weights;
                source->shared->is_finite = layer->filter.is_finite;
            }
            layer->filter.is_finite = source->shared->is_finite;
            layer->filter.weights = source->shared->weights;
        } else if (source->floats > 0) {
            tl_pack_norm(source->node, &layer->affine, packed);
        }
        packed += source->floats;
    }
    return true;
}

tl_network *tl_build_network(tl_pass_context *context, tl_node *const *nodes,
                             const tl_recipe *recipe) {
    tl_arena *arena = &context->graph->arena;
    tl_network *network = TL_ARENA_NEW(arena, tl_network, 1);
    if (!network) return NULL;
    *network = (tl_network){.recipe = recipe,
                            .layers = TL_ARENA_NEW(arena, tl_layer, recipe->step_count),
                            .images = TL_ARENA_NEW(arena, tl_network_image, recipe->slot_count),
                            .image_in_slot = TL_ARENA_NEW(arena, int, recipe->slot_count)};
    network_builder builder = {context->module,
                               arena,
                               nodes,
                               network,
                               TL_ARENA_NEW(arena, layer_source, recipe->step_count),
                               TL_ARENA_NEW(arena, bool, recipe->step_count)};
    if (!network->layers || !network->images || !network->image_in_slot || !builder.sources ||
        !builder.is_folded)
        return NULL;
    for (int slot = 0; slot < recipe->slot_count; slot++) network->image_in_slot[slot] = -1;
    return read_layers(&builder) && pack_weights(&builder) ? network : NULL;
}
