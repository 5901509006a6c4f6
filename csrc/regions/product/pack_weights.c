/* Gives the recurrent, transformer and quantised operators their constant weights in packed form.
 * The calls stay as they are, and find the weights in their payload. */
#include "ops/quantized/layers.h"
#include "passes/folding/narrowing.h"
#include "regions/matching.h"
#include "regions/stand_ins.h"

static tl_status attach_weights(tl_pass_context *context, tl_node *node) {
    const tl_value *values = NULL;
    int64_t most = 0;
    for (int i = 0; i < node->input_count; i++) most += 2 * tl_constant_weights(node, i, &values);
    tl_weight_set *set = TL_ARENA_NEW(&context->graph->arena, tl_weight_set, 1);
    if (set) set->at = TL_ARENA_NEW(&context->graph->arena, tl_packed_weights *, (size_t)most);
    if (!set || !set->at) return tl_fail_memory(context->err);
    for (int i = 0; i < node->input_count; i++) {
        int64_t count = tl_constant_weights(node, i, &values);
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

static bool reads_packed_weights(const tl_node *node) {
    return tl_has_trait(node, TL_READS_PACKED_WEIGHTS);
}

static tl_status pack_weights(tl_pass_context *context) {
    TL_TRY(tl_give_stand_ins(context, reads_packed_weights));
    TL_EACH_NODE(node, context->graph->body)
    if (reads_packed_weights(node)) TL_TRY(attach_weights(context, node));
    return TL_OK;
}

const tl_pass tl_pack_weights_pass = {"pack_weights", pack_weights};
