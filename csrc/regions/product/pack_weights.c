/* Gives the recurrent, transformer and quantised operators their constant weights in packed form.
 * The calls stay as they are, and find the weights in their payload. */
#include "ops/quantized/layers.h"
#include "regions/matching.h"

/* The constants that input `i` stands for, if it is for weights: itself, or the items of a list. */
static int64_t constants_of(const tl_node *node, int i, const tl_value **values) {
    const tl_var *var = tl_input(node, i);
    if (!(tl_facts_of(node).weights >> i & 1)) return 0;
    *values = &var->constant;
    if (!tl_is_constant_of(var, TL_TAG_LIST)) return var->is_constant;
    *values = var->constant.list->items;
    return var->constant.list->count;
}

static tl_status attach_weights(tl_pass_context *context, tl_node *node) {
    const tl_value *values = NULL;
    int64_t most = 0;
    for (int i = 0; i < node->input_count; i++) most += 2 * constants_of(node, i, &values);
    tl_weight_set *set = TL_ARENA_NEW(&context->graph->arena, tl_weight_set, 1);
    if (set) set->at = TL_ARENA_NEW(&context->graph->arena, tl_packed_weights *, (size_t)most);
    if (!set || !set->at) return tl_fail_memory(context->err);
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = constants_of(node, i, &values);
        for (int64_t j = 0; j < count; j++) {
            const tl_tensor *weight = tl_weight_matrix(values[j]);
            tl_packed_weights found[2];
            if (weight) found[0] = tl_weights_of(weight, true);
            for (int left = weight ? 1 : tl_weights_of_parameters(values[j], found); left-- > 0;) {
                set->at[set->count] = tl_intern_weights(context->module, found[left]);
                if (!set->at[set->count++]) return tl_fail_memory(context->err);
            }
        }
    }
    if (set->count == 0) return TL_OK;
    node->payload = set;
    tl_pass_note(context, node, "%s has %d constant matrices", node->callee.op->name, set->count);
    return TL_OK;
}

static tl_status pack_weights(tl_pass_context *context) {

    TL_EACH_NODE(node, context->graph->body)
    if (tl_has_trait(node, TL_READS_PACKED_WEIGHTS)) TL_TRY(attach_weights(context, node));
    return TL_OK;
}

const tl_pass tl_pack_weights_pass = {"pack_weights", pack_weights};
