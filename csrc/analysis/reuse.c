#include "analysis/reuse.h"

bool tl_may_see_write(const tl_aliases *aliases, const tl_node *node, int i) {
    const tl_var *input = tl_input(node, i);
    bool reads_metadata = tl_node_has_flag(node, TL_METADATA_ONLY) || tl_is_template_input(node, i);
    if (reads_metadata && input->type->kind == TL_TYPE_TENSOR)
        return tl_may_be_reshaped(aliases, input);
    if (reads_metadata && input->type->kind == TL_TYPE_LIST &&
        TL_CALLS(node, "aten::len.t", "aten::len.any", "aten::__getitem__.t"))
        return tl_may_be_rearranged(aliases, input);
    return tl_may_be_written(aliases, input);
}

bool tl_outputs_are_interchangeable(const tl_aliases *aliases, const tl_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const tl_var *output = node->outputs[i];
        if (tl_is_plain_value(aliases, output)) continue;
        /* Two such views are of the same elements, so it does not matter who writes to which. */
        bool is_view = tl_node_has_flag(node, TL_METADATA_ONLY) &&
                       output->type->kind == TL_TYPE_TENSOR && !tl_is_fresh(output);
        if (!is_view || tl_may_be_told_apart(aliases, output)) return false;
    }
    return true;
}
