/* The operator of a convolutional network's region. */
#include "base/threads.h"
#include "dispatch/compose.h"
#include "ops/convolution/images.h"
#include "regions/network/plan.h"
#include "values/copy.h"

enum { FLOATS_PER_THREAD = 1 << 14 };

/* Planning. */

/* A list is rebuilt in the plan's memory, where it is only ever borrowed. */
static tl_status keep_fact(tl_call *call, tl_value value, tl_value *fact) {
    *fact = tl_is_counted(value) ? tl_none() : value;
    if (value.tag != TL_TAG_LIST) return TL_OK;
    int64_t count = value.list->count;
    for (int64_t i = 0; i < count; i++)
        if (tl_is_counted(value.list->items[i])) return TL_OK;
    tl_list *list = tl_plan_alloc(call, sizeof *list + (size_t)count * sizeof(tl_value));
    if (!list) return TL_ERR_MEMORY;
    *list = (tl_list){.counted.references = 1,
                      .count = count,
                      .capacity = count,
                      .items = (tl_value *)(list + 1)};
    for (int64_t i = 0; i < count; i++) list->items[i] = value.list->items[i];
    *fact = (tl_value){.tag = TL_TAG_LIST, .list = list};
    return TL_OK;
}

static tl_status read_slots(tl_call *call, tl_network_plan *plan, const tl_value *slots) {
    const tl_network *network = plan->network;
    const tl_recipe *recipe = network->recipe;
    for (int i = 0; i < network->image_count; i++) {
        tl_value value = slots[network->images[i].slot];
        if (!tl_is_tensor(value) || tl_numel(&value.tensor->layout) == 0)
            return tl_decline(call, "one of its images is empty");
        plan->images[i] = (tl_planned_image){.layout = value.tensor->layout,
                                             .producer = -1,
                                             .result = -1,
                                             .host = i,
                                             .first_stage = -1};
    }
    for (int slot = recipe->arg_count + recipe->constant_count; slot < recipe->slot_count; slot++)
        TL_TRY(keep_fact(call, slots[slot], &plan->facts[slot]));
    for (int i = 0; i < recipe->result_count; i++) {
        int image = network->image_in_slot[recipe->results[i]];
        if (image == TL_NO_IMAGE) {
            if (plan->facts[recipe->results[i]].tag != slots[recipe->results[i]].tag)
                return tl_decline(call,
                                  "one of its results is neither an image nor made of numbers");
            continue;
        }
        plan->images[image].result = i;
        tl_layout_assign(tl_plan_result(call, i), &plan->images[image].layout);
    }
    return TL_OK;
}

static tl_status plan_network(tl_call *call) {
    const tl_network *network = call->payload;
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, network->recipe, &slots));
    TL_NEW_PLAN(call, tl_network_plan, plan);
    *plan = (tl_network_plan){
        .network = network,
        .stages = tl_plan_alloc(call, (size_t)network->layer_count * sizeof(tl_stage)),
        .images = tl_plan_alloc(call, (size_t)network->image_count * sizeof(tl_planned_image)),
        .facts = tl_plan_alloc(call, (size_t)network->recipe->slot_count * sizeof(tl_value)),
    };
    if (!plan->stages || !plan->images || !plan->facts) return TL_ERR_MEMORY;
    TL_TRY(read_slots(call, plan, slots));
    TL_TRY(tl_plan_stages(call, plan, slots));
    return tl_plan_memory(call, plan);
}

/* Running. */

typedef struct network_run {
    tl_call *call;
    const tl_network_plan *plan;
    tl_storage *arena;
    tl_workspace workspace;
} network_run;

/* What a slot holds, unless that is an image that a stage makes. */
static tl_value given_value(const network_run *run, int slot) {
    const tl_recipe *recipe = run->plan->network->recipe;
    if (slot < recipe->arg_count) return run->call->args[slot];
    if (slot < recipe->arg_count + recipe->constant_count)
        return recipe->constants[slot - recipe->arg_count];
    return run->plan->facts[slot];
}

/* The argument, constant or result that an image stands for. */
static tl_tensor *outer_tensor(const network_run *run, int image) {
    int result = run->plan->images[image].result;
    if (result >= 0) return tl_result_tensor(run->call, result);
    return given_value(run, run->plan->network->images[image].slot).tensor;
}

static char *address_of(const network_run *run, int image) {
    const tl_planned_image *planned = &run->plan->images[image];
    const tl_planned_image *host = &run->plan->images[planned->host];
    char *data = host->is_in_arena ? run->arena->data + host->offset
                                   : outer_tensor(run, planned->host)->data;
    return data + planned->channel * tl_dtype_size(planned->layout.dtype);
}

static tl_pixels pixels_of(const network_run *run, int image) {
    if (image == TL_NO_IMAGE) return (tl_pixels){0};
    return (tl_pixels){(float *)address_of(run, image), run->plan->images[image].pitch};
}

/* Lives until the stage ends. */
static tl_value tensor_of(const network_run *run, int image) {
    const tl_planned_image *planned = &run->plan->images[image];
    if (planned->producer < 0) return tl_tensor_value(outer_tensor(run, image));
    tl_call *call = run->call;
    tl_storage *storage = run->plan->images[planned->host].is_in_arena
                              ? run->arena
                              : outer_tensor(run, planned->host)->storage;
    tl_tensor *tensor = NULL;
    if (call->status == TL_OK)
        call->status = tl_tensor_over(storage, address_of(run, image) - storage->data,
                                      &planned->layout, &tensor, call->err);
    return tensor ? tl_keep(call, tl_tensor_value(tensor)) : tl_none();
}

static void import_image(const network_run *run, int image, int stage) {
    if (image == TL_NO_IMAGE) return;
    const tl_planned_image *planned = &run->plan->images[image];
    if (planned->producer >= 0 || !planned->is_in_arena || planned->first_stage != stage) return;
    const tl_tensor *tensor = outer_tensor(run, image);
    tl_copy_elements(&planned->layout, address_of(run, image), &tensor->layout, tensor->data);
}

static void export_image(const network_run *run, int image) {
    if (image == TL_NO_IMAGE || run->plan->images[image].result < 0) return;
    tl_tensor *result = outer_tensor(run, image);
    if (address_of(run, image) != result->data)
        tl_copy_elements(&result->layout, result->data, &run->plan->images[image].layout,
                         address_of(run, image));
}

/* Room for an image in float32, until the call's temporaries are released. */
static tl_pixels floats_for(const network_run *run, int image, tl_layout *layout) {
    tl_layout_assign(layout, &run->plan->images[image].layout);
    layout->dtype = TL_FLOAT32;
    tl_set_pixel_strides(layout, 1, layout->sizes[1]);
    return (tl_pixels){tl_scratch(run->call, tl_numel(layout), sizeof(float)), layout->sizes[1]};
}

/* The images of a 16-bit network keep their dtype, so each layer rounds as it does in PyTorch. */
static tl_status convolve_halves(network_run *run, const tl_stage *stage) {
    const tl_planned_image *images = run->plan->images;
    size_t mark = tl_mark(run->call);
    tl_convolution convolution = stage->convolution;
    tl_layout in, out;
    convolution.in = floats_for(run, stage->input, &in);
    convolution.out = floats_for(run, stage->output, &out);
    if (!convolution.in.data || !convolution.out.data) return TL_ERR_MEMORY;
    tl_copy_elements(&in, convolution.in.data, &images[stage->input].layout,
                     address_of(run, stage->input));
    if (!tl_convolve(&convolution, &run->workspace)) return tl_fail_memory(run->call->err);
    tl_copy_elements(&images[stage->output].layout, address_of(run, stage->output), &out,
                     convolution.out.data);
    tl_release_to_mark(run->call, mark);
    return TL_OK;
}

static tl_status run_convolution(network_run *run, const tl_stage *stage) {
    if (run->plan->images[stage->input].layout.dtype != TL_FLOAT32)
        return convolve_halves(run, stage);
    tl_convolution convolution = stage->convolution;
    convolution.in = pixels_of(run, stage->input);
    convolution.residual = pixels_of(run, stage->residual);
    convolution.out = pixels_of(run, stage->output);
    convolution.means = pixels_of(run, stage->means);
    if (stage->gate != TL_NO_IMAGE) {
        tl_pixels gate = pixels_of(run, stage->gate);
        convolution.prologue.scale = gate.data;
        convolution.scale_stride = gate.pitch;
    }
    return tl_convolve(&convolution, &run->workspace) ? TL_OK : tl_fail_memory(run->call->err);
}

typedef struct affine_job {
    const tl_affine *affine;
    int64_t channels;
    tl_pixels in, residual, out;
} affine_job;

static tl_pixels from_pixel(tl_pixels pixels, int64_t first) {
    return (tl_pixels){pixels.data ? tl_pixel(pixels, first) : NULL, pixels.pitch};
}

static void transform_pixels(void *context, int64_t begin, int64_t end) {
    const affine_job *job = context;
    tl_affines()->pixels(job->affine, end - begin, job->channels, from_pixel(job->in, begin),
                         from_pixel(job->residual, begin), from_pixel(job->out, begin));
}

static void run_affine(const network_run *run, const tl_stage *stage) {
    const tl_layout *layout = &run->plan->images[stage->output].layout;
    affine_job job = {&stage->affine, layout->sizes[1], pixels_of(run, stage->input),
                      pixels_of(run, stage->residual), pixels_of(run, stage->output)};
    tl_parallel_for(tl_numel(layout) / job.channels, FLOATS_PER_THREAD / job.channels + 1,
                    transform_pixels, &job);
}

/* Copies the parts that were not made in their place. */
static void run_concatenation(const network_run *run, const tl_stage *stage) {
    tl_layout place = run->plan->images[stage->output].layout;
    char *to = address_of(run, stage->output);
    for (int i = 0; i < stage->layer->input_count; i++) {
        int image = stage->layer->inputs[i];
        const tl_planned_image *part = &run->plan->images[image];
        const tl_tensor *given = part->producer < 0 ? outer_tensor(run, image) : NULL;
        const char *from = given ? given->data : address_of(run, image);
        place.sizes[1] = part->layout.sizes[1];
        if (from != to) tl_copy_elements(&place, to, given ? &given->layout : &part->layout, from);
        to += place.sizes[1] * place.strides[1] * tl_dtype_size(place.dtype);
    }
}

/* The operator keeps its plans in the part that has the number of its stage. */
static tl_status run_call(const network_run *run, const tl_stage *stage) {
    tl_call *call = run->call;
    const tl_recipe_step *step = stage->layer->step;
    size_t mark = tl_mark(call);
    tl_value *args = tl_scratch(call, step->input_count + 1, sizeof *args);
    if (!args) return TL_ERR_MEMORY;
    for (int i = 0; i < step->input_count; i++) {
        int image = run->plan->network->image_in_slot[step->inputs[i]];
        args[i] = image == TL_NO_IMAGE ? given_value(run, step->inputs[i]) : tensor_of(run, image);
    }
    args[step->input_count] = tensor_of(run, stage->output);
    TL_TRY(call->status);
    tl_site *part = tl_part_site(call, (size_t)(stage - run->plan->stages));
    if (!part) return TL_ERR_MEMORY;
    if (!part->callee.op)
        *part = (tl_site){.callee = {step->callee.op, TL_FORM_OUT},
                          .arg_count = step->input_count + 1,
                          .result_count = 1};
    tl_value result;
    TL_TRY(tl_site_call(part, call->exec, args, &result));
    tl_release(result);
    tl_release_to_mark(call, mark);
    return TL_OK;
}

static tl_status run_stages(network_run *run) {
    for (int s = 0; s < run->plan->network->layer_count; s++) {
        const tl_stage *stage = &run->plan->stages[s];
        if (stage->is_absorbed) continue;
        TL_TRY(tl_poll(run->call->err));
        import_image(run, stage->input, s);
        import_image(run, stage->residual, s);
        import_image(run, stage->gate, s);
        if (stage->kind == TL_LAYER_CONVOLUTION) TL_TRY(run_convolution(run, stage));
        else if (stage->kind == TL_LAYER_AFFINE) run_affine(run, stage);
        else if (stage->kind == TL_LAYER_CONCATENATION) run_concatenation(run, stage);
        else TL_TRY(run_call(run, stage));
        export_image(run, stage->output);
        export_image(run, stage->means);
        if (run->call->exec->end_lap) tl_end_stage_lap(run->call->exec, run->plan, stage);
    }
    return TL_OK;
}

static tl_status return_facts(tl_call *call, const tl_network_plan *plan) {
    const tl_recipe *recipe = plan->network->recipe;
    for (int i = 0; i < recipe->result_count; i++) {
        if (plan->network->image_in_slot[recipe->results[i]] != TL_NO_IMAGE) continue;
        tl_value fact = plan->facts[recipe->results[i]];
        if (fact.tag == TL_TAG_LIST) fact = tl_make_list(call, fact.list->items, fact.list->count);
        call->results[i] = tl_retain(fact);
    }
    return call->status;
}

static tl_status run_network(tl_call *call) {
    network_run run = {.call = call, .plan = call->plan};
    TL_TRY(tl_storage_new(run.plan->arena_bytes, &run.arena, call->err));
    tl_status status = run_stages(&run);
    tl_workspace_release(&run.workspace);
    tl_storage_release(run.arena);
    return status == TL_OK ? return_facts(call, run.plan) : status;
}

static const tl_op rows[] = {
    {TL_REGION_ROW(TL_NETWORK_OPERATOR, TL_PURE, run_network, .plan = plan_network)},
};
TL_OPERATORS(convolutional_network, rows);
