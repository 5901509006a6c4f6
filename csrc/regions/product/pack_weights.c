/* Gives the recurrent and transformer operators their constant weights in packed form. The calls
 * stay as they are, and find the weights in their payload. */
#include "regions/matching.h"

static bool takes_weight_set(const tl_node *node) {
    static const char *const names[] = {"aten::lstm",
                                        "aten::gru",
                                        "aten::rnn_tanh",
                                        "aten::rnn_relu",
                                        "aten::lstm_cell",
                                        "aten::gru_cell",
                                        "aten::rnn_tanh_cell",
                                        "aten::rnn_relu_cell",
                                        "aten::_native_multi_head_attention",
                                        "aten::_transformer_encoder_layer_fwd"};
    for (size_t i = 0; i < TL_COUNT_OF(names); i++)
        if (tl_node_calls(node, names[i], TL_FORM_PLAIN)) return true;
    return false;
}

/* The constants that an input stands for: itself, or the items of a list. */
static int64_t constants_of(const tl_var *var, const tl_value **values) {
    *values = &var->constant;
    if (!tl_is_constant_of(var, TL_TAG_LIST)) return var->is_constant;
    *values = var->constant.list->items;
    return var->constant.list->count;
}

static tl_status attach_weights(tl_pass_context *context, tl_weight_index *index, tl_node *node) {
    const tl_value *values;
    int64_t most = 0;
    for (int i = 0; i < node->input_count; i++) most += constants_of(tl_input(node, i), &values);
    tl_weight_set *set = TL_ARENA_NEW(&context->graph->arena, tl_weight_set, 1);
    if (set) set->at = TL_ARENA_NEW(&context->graph->arena, tl_packed_weights *, (size_t)most);
    if (!set || !set->at) return tl_fail_memory(context->err);
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = constants_of(tl_input(node, i), &values);
        for (int64_t j = 0; j < count; j++) {
            const tl_tensor *weight = tl_weight_matrix(values[j]);
            if (!weight) continue;
            set->at[set->count] = tl_intern_weights(context, index, tl_weights_of(weight, true));
            if (!set->at[set->count++]) return tl_fail_memory(context->err);
        }
    }
    if (set->count == 0) return TL_OK;
    node->payload = set;
    tl_pass_note(context, node, "%s has %d constant matrices", node->callee.op->name, set->count);
    return TL_OK;
}

static tl_status pack_weights(tl_pass_context *context) {
    tl_weight_index index = {0};
    TL_EACH_NODE(node, context->graph->body)
    if (takes_weight_set(node)) TL_TRY(attach_weights(context, &index, node));
    return TL_OK;
}

const tl_pass tl_pack_weights_pass = {"pack_weights", pack_weights};
