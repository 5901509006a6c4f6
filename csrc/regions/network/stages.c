/* Deciding, from the shapes, which layers run as one. A stage absorbs earlier ones whose results
 * nothing else reads; no image changes once it is made, so their work can always wait. */
#include "ops/convolution/images.h"
#include "regions/network/plan.h"

/* A window that is wider than this makes neighbouring strips repeat too much of an expansion. */
enum { WIDEST_EXPANDED_WINDOW = 16 };

static const tl_layout *layout_of(const tl_network_plan *plan, int image) {
    return &plan->images[image].layout;
}

static bool suits_kernels(const tl_layout *layout) {
    return layout->dtype == TL_FLOAT32 && layout->rank >= 2;
}

static bool has_one_pixel_for_each(const tl_layout *pixels, const tl_layout *images) {
    return suits_kernels(pixels) && suits_kernels(images) && pixels->rank == images->rank &&
           pixels->sizes[0] == images->sizes[0] && pixels->sizes[1] == images->sizes[1] &&
           tl_size_product(pixels, 2, pixels->rank) == 1;
}

/* The stage that makes the image, if it has just one reader and is of this kind; or else NULL. */
static tl_stage *sole_source(const tl_network_plan *plan, int image, tl_layer_kind kind) {
    int producer = plan->images[image].producer;
    if (producer < 0 || plan->network->images[image].readers != 1) return NULL;
    tl_stage *stage = &plan->stages[producer];
    return stage->kind == kind && stage->output == image ? stage : NULL;
}

/* The same for a call that stands for a layer of this kind. */
static tl_stage *sole_call(const tl_network_plan *plan, int image, tl_layer_kind kind) {
    tl_stage *stage = sole_source(plan, image, TL_LAYER_CALL);
    return stage && stage->layer->kind == kind ? stage : NULL;
}

static void absorb_padding(const tl_network_plan *plan, const tl_value *slots, tl_stage *stage) {
    tl_stage *padding = sole_call(plan, stage->input, TL_LAYER_PADDING);
    if (!padding || stage->layer->filter.transposed) return;
    const tl_list *amounts = slots[padding->layer->step->inputs[1]].list;
    if (amounts->count > (int64_t)2 * stage->layer->dims) return;
    tl_window window = stage->convolution.window;
    for (int64_t i = 0; i < amounts->count; i++) {
        tl_axis *axis = &window.axes[TL_WIDTH - i / 2];
        int64_t amount = amounts->items[i].i;
        if (amount < 0 || amount > axis->size * axis->dilation) return;
        axis->in -= amount;
        if (i % 2 == 0) axis->padding += amount;
    }
    stage->convolution.window = window;
    stage->input = padding->layer->inputs[0];
    padding->is_absorbed = true;
}

static void absorb_prologue(const tl_network_plan *plan, tl_stage *stage) {
    tl_stage *affine = sole_source(plan, stage->input, TL_LAYER_AFFINE);
    tl_stage *product = sole_call(plan, stage->input, TL_LAYER_PRODUCT);
    if (affine && affine->residual == TL_NO_IMAGE) {
        stage->convolution.prologue = affine->affine;
        stage->input = affine->input;
        affine->is_absorbed = true;
    }
    for (int i = 0; product && !product->is_absorbed && i < 2; i++) {
        const int *factors = product->layer->inputs;
        if (!has_one_pixel_for_each(layout_of(plan, factors[i]), layout_of(plan, factors[1 - i])))
            continue;
        stage->gate = factors[i];
        stage->input = factors[1 - i];
        product->is_absorbed = true;
    }
}

static void absorb_expansion(const tl_network_plan *plan, tl_stage *stage) {
    tl_stage *source = sole_source(plan, stage->input, TL_LAYER_CONVOLUTION);
    if (!source) return;
    const tl_convolution *expansion = &source->convolution;
    const tl_filter *filter = expansion->filter;
    const tl_axis *axes = stage->convolution.window.axes;
    if (!tl_is_pointwise(filter, &expansion->window) || filter->inputs > filter->block ||
        filter->inputs > filter->outputs || source->residual != TL_NO_IMAGE ||
        source->gate != TL_NO_IMAGE || tl_affine_acts(&expansion->prologue) ||
        axes[TL_DEPTH].size > 1 ||
        axes[TL_WIDTH].size * axes[TL_WIDTH].dilation > WIDEST_EXPANDED_WINDOW)
        return;
    stage->convolution.expansion = filter;
    stage->convolution.expansion_activation = expansion->activation;
    stage->input = source->input;
    source->is_absorbed = true;
}

static tl_status plan_convolution(tl_call *call, const tl_network_plan *plan, const tl_value *slots,
                                  tl_stage *stage) {
    const tl_layer *layer = stage->layer;
    const tl_layout *input = layout_of(plan, stage->input);
    const tl_layout *output = layout_of(plan, stage->output);
    if (tl_dtype_computed(input->dtype) != TL_FLOAT32 || output->dtype != input->dtype)
        return tl_decline(call, "the input of a convolution does not have its weight's dtype");
    if (input->rank != layer->dims + 2)
        return tl_decline(
            call, "the input of a convolution has no batch dim; add one with .unsqueeze(0)");
    tl_convolution *convolution = &stage->convolution;
    *convolution = (tl_convolution){.filter = &layer->filter,
                                    .window = layer->window,
                                    .images = input->sizes[0],
                                    .allows_winograd =
                                        plan->network->allows_winograd && !layer->must_be_exact};
    for (int d = 0; d < layer->dims; d++) {
        tl_axis *axis = tl_window_axis(&convolution->window, layer->dims, d);
        axis->in = input->sizes[2 + d];
        axis->out = output->sizes[2 + d];
    }
    absorb_padding(plan, slots, stage);
    if (!suits_kernels(input)) return TL_OK;
    if (tl_is_pointwise(&layer->filter, &convolution->window)) absorb_prologue(plan, stage);
    if (layer->filter.form == TL_FILTER_DEPTHWISE && layer->filter.outputs == 1 &&
        !layer->filter.transposed)
        absorb_expansion(plan, stage);
    convolution->planar_input = layer->filter.form == TL_FILTER_BY_ROWS &&
                                plan->images[stage->input].producer < 0 &&
                                plan->network->images[stage->input].readers == 1 &&
                                tl_is_contiguous(layout_of(plan, stage->input));
    return TL_OK;
}

/* Makes a stage that only adds or activates the end of the one that makes `image`. */
static bool become_epilogue(const tl_network_plan *plan, tl_stage *stage, int image, int residual) {
    tl_stage *source = sole_source(plan, image, TL_LAYER_CONVOLUTION);
    bool convolves = source != NULL;
    if (!convolves) source = sole_source(plan, image, TL_LAYER_AFFINE);
    if (!source) return false;
    tl_stage merged = *source;
    tl_activation *activation =
        convolves ? &merged.convolution.activation : &merged.affine.activation;
    if (activation->kind != TL_ACTIVATION_NONE) return false;
    if (residual != TL_NO_IMAGE) {
        if (merged.residual != TL_NO_IMAGE ||
            (convolves && merged.layer->filter.form == TL_FILTER_DEPTHWISE))
            return false;
        merged.residual = residual;
    }
    *activation = stage->affine.activation;
    merged.output = stage->output;
    *stage = merged;
    source->is_absorbed = true;
    return true;
}

static void plan_sum(const tl_network_plan *plan, tl_stage *stage) {
    const int *terms = stage->layer->inputs;
    const tl_layout *first = layout_of(plan, terms[0]);
    const tl_layout *second = layout_of(plan, terms[1]);
    if (!suits_kernels(first) || !suits_kernels(second) || !tl_same_shape(first, second)) return;
    int later = plan->images[terms[1]].producer > plan->images[terms[0]].producer;
    if (become_epilogue(plan, stage, terms[later], terms[1 - later]) ||
        become_epilogue(plan, stage, terms[1 - later], terms[later]))
        return;
    stage->kind = TL_LAYER_AFFINE;
    stage->residual = terms[1];
}

static void plan_affine(const tl_network_plan *plan, tl_stage *stage) {
    if (!suits_kernels(layout_of(plan, stage->input))) return;
    stage->kind = TL_LAYER_AFFINE;
    stage->affine = stage->layer->affine;
    if (!stage->affine.scale) become_epilogue(plan, stage, stage->input, TL_NO_IMAGE);
}

/* A depthwise convolution sums its outputs while they are in L1. */
static void plan_mean(const tl_network_plan *plan, tl_stage *stage) {
    int producer = plan->images[stage->input].producer;
    tl_stage *source = producer < 0 ? NULL : &plan->stages[producer];
    if (!source || source->kind != TL_LAYER_CONVOLUTION || source->output != stage->input ||
        source->layer->filter.form != TL_FILTER_DEPTHWISE || source->means != TL_NO_IMAGE ||
        !has_one_pixel_for_each(layout_of(plan, stage->output), layout_of(plan, stage->input)))
        return;
    source->means = stage->output;
    plan->images[stage->output].producer = producer;
    stage->is_absorbed = true;
}

static tl_status check_concatenation(tl_call *call, const tl_network_plan *plan,
                                     const tl_layer *layer) {
    const tl_layout *output = layout_of(plan, layer->output);
    for (int i = 0; i < layer->input_count; i++)
        if (layout_of(plan, layer->inputs[i])->rank != output->rank)
            return tl_decline(call, "it concatenates tensors of different ranks");
    return TL_OK;
}

tl_status tl_plan_stages(tl_call *call, tl_network_plan *plan, const tl_value *slots) {
    for (int s = 0; s < plan->network->layer_count; s++) {
        const tl_layer *layer = &plan->network->layers[s];
        tl_stage *stage = &plan->stages[s];
        *stage =
            (tl_stage){.kind = layer->kind <= TL_LAYER_CONCATENATION ? layer->kind : TL_LAYER_CALL,
                       .layer = layer,
                       .input = layer->inputs[0],
                       .residual = TL_NO_IMAGE,
                       .gate = TL_NO_IMAGE,
                       .output = layer->output,
                       .means = TL_NO_IMAGE};
        plan->images[layer->output].producer = s;
        switch (layer->kind) {
        case TL_LAYER_CONVOLUTION: TL_TRY(plan_convolution(call, plan, slots, stage)); break;
        case TL_LAYER_CONCATENATION: TL_TRY(check_concatenation(call, plan, layer)); break;
        case TL_LAYER_AFFINE: plan_affine(plan, stage); break;
        case TL_LAYER_SUM: plan_sum(plan, stage); break;
        case TL_LAYER_MEAN: plan_mean(plan, stage); break;
        default: break;
        }
    }
    return TL_OK;
}
