/* Placing a network's images in one arena, by their lifetimes. */
#include "base/alloc.h"
#include "kernels/gemm.h"
#include "ops/convolution/images.h"
#include "regions/network/plan.h"

enum {
    /* Pixels a multiple of this apart crowd into a few sets of the cache, so they get a gap. */
    CROWDING_PITCH = 128,
};

static int host_of(const tl_network_plan *plan, int image) {
    while (plan->images[image].host != image) image = plan->images[image].host;
    return image;
}

/* If the parts already lie side by side, as those of a dense block's layers do in its result, their
 * concatenation is there too. */
static void find_in_place(tl_network_plan *plan, const tl_layer *layer) {
    tl_planned_image *whole = &plan->images[layer->output];
    const tl_planned_image *first = &plan->images[layer->inputs[0]];
    if (whole->host != layer->output || first->host == layer->inputs[0] ||
        first->layout.dtype != whole->layout.dtype)
        return;
    int64_t channel = first->channel;
    for (int i = 0; i < layer->input_count; i++) {
        const tl_planned_image *part = &plan->images[layer->inputs[i]];
        if (part->host != first->host || part->channel != channel) return;
        channel += part->layout.sizes[1];
    }
    whole->host = first->host;
    whole->channel = first->channel;
}

/* The parts of a concatenation are made where they belong; later ones choose first, as they tend
 * to be the wider. */
static void nest_concatenations(tl_network_plan *plan) {
    for (int s = plan->network->layer_count - 1; s >= 0; s--) {
        const tl_layer *layer = plan->stages[s].layer;
        if (plan->stages[s].kind != TL_LAYER_CONCATENATION) continue;
        find_in_place(plan, layer);
        int64_t channel = 0;
        for (int i = 0; i < layer->input_count; i++) {
            tl_planned_image *part = &plan->images[layer->inputs[i]];
            if (part->producer >= 0 && part->host == layer->inputs[i] &&
                part->layout.dtype == plan->images[layer->output].layout.dtype) {
                part->host = layer->output;
                part->channel = channel;
            }
            channel += part->layout.sizes[1];
        }
    }
}

static void touch(tl_network_plan *plan, int image, int stage) {
    if (image == TL_NO_IMAGE) return;
    tl_planned_image *host = &plan->images[host_of(plan, image)];
    if (host->first_stage < 0) host->first_stage = stage;
    host->last_stage = stage;
}

/* Calls and concatenations read what comes from outside where it lies, so that does not count. */
static void find_lifetimes(tl_network_plan *plan) {
    for (int s = 0; s < plan->network->layer_count; s++) {
        const tl_stage *stage = &plan->stages[s];
        if (stage->is_absorbed) continue;
        if (stage->kind == TL_LAYER_CALL || stage->kind == TL_LAYER_CONCATENATION) {
            for (int i = 0; i < stage->layer->input_count; i++)
                if (plan->images[stage->layer->inputs[i]].producer >= 0)
                    touch(plan, stage->layer->inputs[i], s);
        } else if (!stage->convolution.planar_input) {
            touch(plan, stage->input, s);
        }
        touch(plan, stage->residual, s);
        touch(plan, stage->gate, s);
        touch(plan, stage->output, s);
        touch(plan, stage->means, s);
    }
}

static void choose_home(tl_planned_image *image) {
    tl_layout *layout = &image->layout;
    tl_layout pixels;
    image->is_in_arena = true;
    if (layout->rank < 2) {
        tl_set_contiguous(layout);
        return;
    }
    image->pitch = tl_pixel_layout(layout, 1, &pixels);
    if ((image->producer < 0 || image->result >= 0) && tl_addresses_alike(layout, &pixels)) {
        image->is_in_arena = false;
        return;
    }
    image->pitch = layout->sizes[1];
    if (image->pitch % CROWDING_PITCH == 0) image->pitch += TL_LINE_FLOATS;
    tl_set_pixel_strides(layout, 1, image->pitch);
}

/* An output takes the place of an image that dies as it is read, element by element. */
static bool overwrite(tl_network_plan *plan, int s, int read) {
    const tl_stage *stage = &plan->stages[s];
    tl_planned_image *output = &plan->images[stage->output];
    if (read == TL_NO_IMAGE || output->host != stage->output || !output->is_in_arena) return false;
    int host = host_of(plan, read);
    tl_planned_image *old = &plan->images[host];
    if (!old->is_in_arena || old->last_stage != s || !tl_same_shape(&old->layout, &output->layout))
        return false;
    if (stage->kind == TL_LAYER_CONVOLUTION &&
        (host_of(plan, stage->input) == host ||
         (stage->gate != TL_NO_IMAGE && host_of(plan, stage->gate) == host)))
        return false;
    output->host = host;
    old->last_stage = output->last_stage;
    return true;
}

/* `live` lists the placed images that may still be in use, by offset. The lowest gap is also the
 * one most likely to be in the cache. */
static tl_status place(tl_call *call, tl_network_plan *plan, tl_planned_image *image, int *live,
                       int *live_count) {
    TL_TRY(tl_storage_bytes_for(&image->layout, &image->bytes, call->err));
    if (image->bytes > INT64_MAX / 4 || plan->arena_bytes > INT64_MAX / 4)
        return tl_fail_memory(call->err);
    image->bytes = tl_round_up(image->bytes, TL_ALIGNMENT);
    int count = 0;
    for (int i = 0; i < *live_count; i++)
        if (plan->images[live[i]].last_stage >= image->first_stage) live[count++] = live[i];
    int at = 0;
    for (; at < count && image->offset + image->bytes > plan->images[live[at]].offset; at++)
        image->offset = plan->images[live[at]].offset + plan->images[live[at]].bytes;
    for (int i = count; i > at; i--) live[i] = live[i - 1];
    live[at] = (int)(image - plan->images);
    *live_count = count + 1;
    plan->arena_bytes = TL_MAX(plan->arena_bytes, image->offset + image->bytes);
    return TL_OK;
}

static tl_status place_all(tl_call *call, tl_network_plan *plan) {
    const tl_network *network = plan->network;
    int *live = tl_scratch(call, network->image_count, sizeof *live);
    if (!live) return TL_ERR_MEMORY;
    int live_count = 0;
    for (int s = 0; s < network->layer_count; s++) {
        const tl_stage *stage = &plan->stages[s];
        const int touched[] = {stage->input, stage->residual, stage->gate, stage->output,
                               stage->means};
        for (size_t i = 0; !stage->is_absorbed && i < TL_COUNT_OF(touched); i++) {
            if (touched[i] == TL_NO_IMAGE) continue;
            tl_planned_image *host = &plan->images[host_of(plan, touched[i])];
            if (host->is_in_arena && host->first_stage == s && host->bytes == 0)
                TL_TRY(place(call, plan, host, live, &live_count));
        }
    }
    return TL_OK;
}

tl_status tl_plan_memory(tl_call *call, tl_network_plan *plan) {
    const tl_network *network = plan->network;
    nest_concatenations(plan);
    find_lifetimes(plan);
    for (int i = 0; i < network->image_count; i++)
        if (plan->images[i].first_stage >= 0) choose_home(&plan->images[i]);
    for (int s = 0; s < network->layer_count; s++) {
        const tl_stage *stage = &plan->stages[s];
        if (!stage->is_absorbed && !overwrite(plan, s, stage->residual) &&
            stage->kind == TL_LAYER_AFFINE)
            overwrite(plan, s, stage->input);
    }
    TL_TRY(place_all(call, plan));
    for (int i = 0; i < network->image_count; i++) {
        tl_planned_image *image = &plan->images[i];
        if (image->host == i) continue;
        for (const tl_planned_image *host = &plan->images[image->host]; host->host != image->host;
             host = &plan->images[image->host]) {
            image->channel += host->channel;
            image->host = host->host;
        }
        image->pitch = plan->images[image->host].pitch;
        tl_set_pixel_strides(&image->layout, 1, image->pitch);
    }
    return TL_OK;
}
