/* The regions of linear layers with constant weights. */
#include "regions/product/dense.h"

#include <string.h>

#include "ops/products/operand.h"
#include "regions/slots.h"

typedef struct dense_plan {
    tl_factor input;
    bool has_residual; /* only the first layer can */
    tl_factor residual;
    bool reorders; /* its residual gives the first result another dim order */
    bool converts; /* the results are not float32, as the arithmetic is */
    tl_gemm gemms[];
} dense_plan;

static tl_status plan_dense(tl_call *call) {
    const tl_dense *dense = call->payload;
    const tl_recipe *recipe = dense->recipe;
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, recipe, &slots));
    const tl_layout *input = &slots[dense->input].tensor->layout;
    dense_plan *plan =
        tl_plan_alloc(call, sizeof(dense_plan) + (size_t)dense->layer_count * sizeof(tl_gemm));
    if (!plan) return TL_ERR_MEMORY;
    if (input->dtype != dense->layers[0].weights->dtype)
        return tl_decline(call, "its input and its weight have different dtypes");
    if (tl_numel(input) == 0) return tl_decline(call, "its input is empty");
    tl_plan_rows(&plan->input, input, TL_FLOAT32);
    if (plan->input.copied && input->dtype == TL_FLOAT32)
        tl_note_detour(
            call,
            "its input is copied first, as its strides do not make it one matrix of contiguous rows; pass it contiguous, with the features last in memory");

    for (int i = 0; i < dense->layer_count; i++) {
        const tl_dense_layer *layer = &dense->layers[i];
        tl_layout *result = tl_plan_result(call, i);
        tl_layout_assign(result, &slots[recipe->results[i]].tensor->layout);
        /* A residual may have promoted the product, or broadcast it. */
        if (result->dtype != input->dtype)
            return tl_decline(
                call,
                "the tensor added to its product has a wider dtype; convert that to the product's");
        int last = result->rank - 1;
        if (last < 0 || result->sizes[last] != layer->weights->n ||
            tl_size_product(result, 0, last) != plan->input.layout.sizes[0])
            return tl_decline(
                call, "the tensor added to its product broadcasts the product to a larger shape");
        tl_gemm *gemm = &plan->gemms[i];
        *gemm = (tl_gemm){.m = plan->input.layout.sizes[0],
                          .n = layer->weights->n,
                          .k = layer->weights->k,
                          .a_stride = plan->input.layout.strides[0],
                          .c_stride = layer->weights->n,
                          .epilogue = {.bias = layer->bias, .activation = layer->activation}};
        TL_TRY(tl_pack_weights(layer->weights, gemm, call->err));
    }

    const tl_layout *first = tl_plan_result(call, 0);
    plan->converts = input->dtype != TL_FLOAT32;
    plan->reorders = !tl_is_contiguous(first);
    if (plan->reorders)
        tl_note_detour(
            call,
            "its result is copied, to take on the strides of the tensor that is added to it; make that one contiguous");
    plan->has_residual = dense->layers[0].residual >= 0;
    if (!plan->has_residual) return TL_OK;
    const tl_tensor *residual = tl_slot_tensor(call, recipe, dense->layers[0].residual);
    tl_layout expanded;
    if (!residual) return tl_decline(call, "what is added to its product is no tensor");
    TL_TRY(tl_broadcast_to(&residual->layout, first, &expanded, call->err));
    tl_plan_rows(&plan->residual, &expanded, TL_FLOAT32);
    plan->gemms[0].epilogue.residual_stride = plan->residual.layout.strides[0];
    return TL_OK;
}

static tl_status read_rows(tl_call *call, const tl_factor *operand, int slot, const float **rows) {
    const tl_dense *dense = call->payload;
    const char *data = tl_slot_value(call, dense->recipe, slot).tensor->data;
    if (operand->copied) TL_TRY(tl_prepare_operand(call, operand, &data));
    *rows = (const float *)data;
    return TL_OK;
}

static tl_status run_dense(tl_call *call) {
    const tl_dense *dense = call->payload;
    dense_plan *plan = call->plan;
    const float *input;
    TL_TRY(read_rows(call, &plan->input, dense->input, &input));
    if (plan->has_residual)
        TL_TRY(read_rows(call, &plan->residual, dense->layers[0].residual,
                         &plan->gemms[0].epilogue.residual));
    for (int i = 0; i < dense->layer_count; i++) {
        tl_tensor *result = tl_result_tensor(call, i);
        if (plan->converts || (i == 0 && plan->reorders))
            TL_TRY(tl_contiguous_result(call, result, TL_FLOAT32, &result));
        plan->gemms[i].a = input;
        plan->gemms[i].c = (float *)result->data;
        plan->gemms[i].backwards = !plan->gemms[i].backwards;
    }
    tl_gemm_parallel_all(plan->gemms, dense->layer_count);
    return TL_OK;
}

/* Few rows leave a product waiting for its weights, so those of the coming trips are done with
 * them.
 */
enum { TRIPS_AHEAD = 24 };

typedef struct ahead_plan {
    tl_gemm gemm;         /* for one row of the batch */
    int64_t trips, batch; /* the input's sizes */
    int64_t batch_stride;
    int64_t first, end; /* the trips whose results are ready */
    float *results;
} ahead_plan;

static tl_status plan_ahead(tl_call *call) {
    const tl_dense *dense = call->payload;
    const tl_dense_layer *layer = dense->layers;
    const tl_tensor *tensor = tl_slot_tensor(call, dense->recipe, dense->input);
    TL_REQUIRE(call, tensor && tl_slot_value(call, dense->recipe, dense->trip).tag == TL_TAG_INT,
               "select takes a tensor and an int");
    const tl_layout *input = &tensor->layout;
    int last = input->rank - 1;
    int64_t dim = dense->sequence_dim;
    if (input->dtype != TL_FLOAT32) return tl_decline(call, "its input is not float32");
    if (last > 2 || dim >= last)
        return tl_decline(
            call,
            "its sequence is not of 2 or 3 dims with the features last; flatten or permute it before the loop");
    TL_REQUIRE(call, input->sizes[last] == layer->weights->k, "the shapes cannot be multiplied");
    if (input->strides[last] != 1 && layer->weights->k > 1)
        return tl_decline(
            call,
            "the features of its sequence have a stride other than 1; call .contiguous() on it before the loop");

    TL_NEW_PLAN(call, ahead_plan, plan);
    int64_t n = layer->weights->n;
    *plan = (ahead_plan){.trips = input->sizes[dim],
                         .batch = last == 2 ? input->sizes[1 - dim] : 1,
                         .batch_stride = last == 2 ? input->strides[1 - dim] : 0};
    const int64_t sizes[] = {plan->batch, n};
    tl_contiguous_layout(tl_plan_result(call, 0), TL_FLOAT32, last, sizes + 2 - last);
    plan->gemm = (tl_gemm){.n = n,
                           .k = layer->weights->k,
                           .a_stride = input->strides[dim],
                           .epilogue = {.bias = layer->bias, .activation = layer->activation}};
    TL_TRY(tl_pack_weights(layer->weights, &plan->gemm, call->err));
    if (plan->batch > TL_MOST_GEMMS_AT_ONCE) return TL_OK;
    plan->results = tl_plan_alloc(call, (size_t)(TRIPS_AHEAD * plan->batch * n) * sizeof(float));
    return plan->results ? TL_OK : TL_ERR_MEMORY;
}

static tl_status run_ahead(tl_call *call) {
    const tl_dense *dense = call->payload;
    ahead_plan *plan = call->plan;
    int64_t trip = tl_slot_value(call, dense->recipe, dense->trip).i;
    if (trip < 0 || trip >= plan->trips)
        return tl_decline(call, "the loop has run past the end of its sequence");
    if (plan->batch == 0) return TL_OK;
    const float *input = (const float *)tl_slot_tensor(call, dense->recipe, dense->input)->data +
                         trip * plan->gemm.a_stride;
    float *result = (float *)tl_result_tensor(call, 0)->data;
    int64_t n = plan->gemm.n;
    if (!plan->results) {
        tl_gemm gemm = plan->gemm;
        gemm.m = plan->batch;
        gemm.a = input;
        gemm.a_stride = plan->batch_stride;
        gemm.c = result;
        gemm.c_stride = n;
        tl_gemm_parallel(&gemm);
        return TL_OK;
    }
    /* On trip 0 the loop has begun anew, perhaps on other elements. */
    if (trip == 0 || trip < plan->first || trip >= plan->end) {
        plan->first = trip;
        plan->end = trip + TL_MIN(plan->trips - trip, TRIPS_AHEAD);
        tl_gemm gemms[TL_MOST_GEMMS_AT_ONCE];
        for (int64_t i = 0; i < plan->batch; i++) {
            gemms[i] = plan->gemm;
            gemms[i].m = plan->end - trip;
            gemms[i].a = input + i * plan->batch_stride;
            gemms[i].c = plan->results + i * n;
            gemms[i].c_stride = plan->batch * n;
        }
        tl_gemm_parallel_all(gemms, (int)plan->batch);
    }
    memcpy(result, plan->results + (trip - plan->first) * plan->batch * n,
           (size_t)(plan->batch * n) * sizeof(float));
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_REGION_ROW("tl::linear", TL_PURE, run_dense, .plan = plan_dense)},
    {TL_REGION_ROW("tl::linear_ahead", TL_PURE, run_ahead, .plan = plan_ahead)},
};
TL_OPERATORS(dense, rows);
