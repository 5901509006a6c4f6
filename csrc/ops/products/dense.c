/* The region of linear layers with constant weights. */
#include "ops/products/dense.h"

#include "ops/products/operand.h"
#include "ops/products/slots.h"

typedef struct dense_plan {
    tl_operand input;
    bool has_residual; /* only the first layer can */
    tl_operand residual;
    bool reorders; /* its residual gives the first result another dim order */
    tl_gemm gemms[];
} dense_plan;

static tl_status plan_dense(tl_call *call) {
    const tl_dense *dense = call->payload;
    if (!dense) return tl_refuse(call, "only the optimizer may call this operator");
    const tl_recipe *recipe = dense->recipe;
    const tl_value *slots;
    TL_TRY(tl_replay_recipe(call, recipe, &slots));
    const tl_layout *input = &slots[dense->input].tensor->layout;
    int last = input->rank - 1;
    dense_plan *plan =
        tl_plan_alloc(call, sizeof(dense_plan) + (size_t)dense->layer_count * sizeof(tl_gemm));
    if (!plan) return TL_ERR_MEMORY;
    if (input->dtype != TL_FLOAT32 || tl_numel(input) == 0) return TL_DECLINED;
    tl_plan_rows(&plan->input, input, TL_FLOAT32);

    for (int i = 0; i < dense->layer_count; i++) {
        const tl_dense_layer *layer = &dense->layers[i];
        tl_layout *result = tl_plan_result(call, i);
        tl_layout_assign(result, &slots[recipe->results[i]].tensor->layout);
        /* A residual may have promoted the product, or broadcast it. */
        if (result->dtype != TL_FLOAT32 || result->rank != input->rank ||
            result->sizes[last] != layer->weights->n ||
            tl_size_product(result, 0, last) != plan->input.layout.sizes[0])
            return TL_DECLINED;
        tl_gemm *gemm = &plan->gemms[i];
        *gemm = (tl_gemm){.m = plan->input.layout.sizes[0],
                          .n = layer->weights->n,
                          .k = layer->weights->k,
                          .a_stride = plan->input.layout.strides[0],
                          .c_stride = layer->weights->n,
                          .epilogue = {.bias = layer->bias, .activation = layer->activation}};
        TL_TRY(tl_pack_weights(layer->weights, &gemm->packed_b, call->err));
    }

    const tl_layout *first = tl_plan_result(call, 0);
    plan->reorders = !tl_is_contiguous(first);
    plan->has_residual = dense->layers[0].residual >= 0;
    if (!plan->has_residual) return TL_OK;
    const tl_tensor *residual = tl_slot_tensor(call, recipe, dense->layers[0].residual);
    tl_layout expanded;
    if (!residual || tl_broadcast_to(&residual->layout, first, &expanded, call->err) != TL_OK)
        return TL_DECLINED;
    tl_plan_rows(&plan->residual, &expanded, TL_FLOAT32);
    plan->gemms[0].epilogue.residual_stride = plan->residual.layout.strides[0];
    return TL_OK;
}

static tl_status read_rows(tl_call *call, const tl_operand *operand, int slot, const float **rows) {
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
        if (i == 0 && plan->reorders)
            TL_TRY(tl_contiguous_result(call, result, TL_FLOAT32, &result));
        plan->gemms[i].a = input;
        plan->gemms[i].c = (float *)result->data;
        plan->gemms[i].backwards = !plan->gemms[i].backwards;
    }
    tl_gemm_parallel_all(plan->gemms, dense->layer_count);
    return TL_OK;
}

static const tl_op rows[] = {
    {TL_PLANNED("tl::linear(...) -> ...", TL_PURE, plan_dense, run_dense)},
};
TL_OPERATORS(dense, rows);
