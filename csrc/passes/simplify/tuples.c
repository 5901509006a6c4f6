/* Reads the items of a tuple from where it was built. */
#include "passes/simplify/simplify.h"

static bool fold_read(tl_simplifier *s, tl_node *node) {
    const tl_node *tuple =
        node->input_count > 0 ? tl_defined_by(tl_input(node, 0), "prim::TupleConstruct") : NULL;
    if (!tuple) return false;
    int count = tuple->input_count;
    if (TL_CALLS(node, "prim::TupleUnpack") && node->output_count == count) {
        for (int i = 0; i < count; i++) tl_replace_uses(node->outputs[i], tl_input(tuple, i));
        return tl_drop_node(s->context, node);
    }
    if (!TL_CALLS(node, "prim::TupleIndex") || !tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        return false;
    int64_t index = tl_input(node, 1)->constant.i;
    return index >= -count && index < count &&
           tl_replace_node(s->context, node,
                           tl_input(tuple, (int)(index < 0 ? index + count : index)));
}

const tl_simplification tl_fold_tuples = {"tuples", .call = fold_read};
