/* Reads an item from where it was put into a dict that the script has just built, as
 * `dict(self.named_buffers())[name]` does. */
#include "passes/simplify/simplify.h"

enum { MOST_NODES_PASSED = 256 };

static bool has_known_key(const tl_node *node) {
    return TL_CALLS(node, "aten::_set_item.str", "aten::__getitem__.Dict_str") &&
           tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING);
}

/* Whether the node may change the dict in a way that we cannot follow, or let others at it. */
static bool loses_track(const tl_node *node, const tl_var *dict) {
    for (int i = has_known_key(node) ? 1 : 0; i < node->input_count; i++)
        if (tl_input(node, i) == dict) return true;
    return node->block_count > 0;
}

static bool fold_item(tl_simplifier *s, tl_node *node) {
    if (node->output_count != 1 || !has_known_key(node)) return false;
    const tl_var *dict = tl_input(node, 0), *key = tl_input(node, 1);
    const tl_node *maker = tl_defined_by(dict, "prim::DictConstruct"), *earlier = node->previous;
    tl_var *item = NULL;
    for (int passed = 0; maker && earlier != maker; earlier = earlier->previous) {
        if (!earlier || ++passed > MOST_NODES_PASSED || loses_track(earlier, dict)) return false;
        if (!item && earlier->input_count == 3 && tl_input(earlier, 0) == dict &&
            tl_same_var(tl_input(earlier, 1), key))
            item = tl_input(earlier, 2);
    }
    for (int i = maker ? maker->input_count - 2 : -1; !item && i >= 0; i -= 2) {
        if (!tl_input(maker, i)->is_constant) return false;
        if (tl_same_var(tl_input(maker, i), key)) item = tl_input(maker, i + 1);
    }
    return item && tl_replace_node(s->context, node, item);
}

const tl_simplification tl_fold_dicts = {"dicts", .call = fold_item};
