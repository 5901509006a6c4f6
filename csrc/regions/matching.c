#include "regions/matching.h"

static tl_status match_in(tl_pass_context *context, const tl_aliases *aliases, tl_block *block,
                          tl_match_fn *match) {
    for (tl_node *node = block->first, *next; node; node = next) {
        for (int i = 0; node->kind != TL_NODE_REGION && i < node->block_count; i++)
            TL_TRY(match_in(context, aliases, node->blocks[i], match));
        /* A match takes the node away, and may take its neighbours. */
        tl_node *previous = node->previous;
        if (node->kind == TL_NODE_CALL) TL_TRY(match(context, aliases, node));
        if (node->block == block) next = node->next;
        else if (!previous) next = block->first;
        else next = previous->block == block ? previous->next : node->block->owner;
    }
    return TL_OK;
}

tl_status tl_match_calls(tl_pass_context *context, tl_match_fn *match) {
    tl_aliases *aliases;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    tl_status status = match_in(context, aliases, context->graph->body, match);
    tl_aliases_free(aliases);
    return status;
}

tl_node *tl_sole_user(const tl_node *node) {
    if (node->output_count != 1 || node->outputs[0]->use_count != 1) return NULL;
    tl_node *user = node->outputs[0]->uses->user;
    return user->kind == TL_NODE_CALL && user->block == node->block && user->output_count == 1
               ? user
               : NULL;
}

tl_node *tl_private_producer(const tl_var *var) {
    tl_node *node = var->producer;
    return node && node->kind == TL_NODE_CALL && node->callee.form == TL_FORM_PLAIN &&
                   tl_sole_user(node)
               ? node
               : NULL;
}

/* The operand that `node`, which has this role, takes beside `var`, as long as it writes nothing
 * else; or NULL. */
static tl_var *partner_of(const tl_node *node, tl_role role, const tl_var *var) {
    if (tl_role_of(node) != role) return NULL;
    if (tl_input(node, 0) == var) return tl_input(node, 1);
    bool commutes = role != TL_ROLE_DIVIDE && node->callee.form == TL_FORM_PLAIN;
    return commutes && tl_input(node, 1) == var ? tl_input(node, 0) : NULL;
}

tl_var *tl_added_to(const tl_node *node, const tl_var *var) {
    tl_var *addend = partner_of(node, TL_ROLE_ADD, var);
    return addend && tl_is_tensor_var(addend) && tl_is_constant_number(tl_input(node, 2), 1)
               ? addend
               : NULL;
}

tl_var *tl_factor_of(const tl_node *node, const tl_var *var, bool *divides) {
    *divides = tl_role_of(node) == TL_ROLE_DIVIDE;
    return partner_of(node, *divides ? TL_ROLE_DIVIDE : TL_ROLE_MULTIPLY, var);
}

/* How many other nodes may stand among those of a region. */
enum { FARTHEST = 256 };

static bool is_among(const tl_node *node, tl_node *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (nodes[i] == node) return true;
    return false;
}

bool tl_can_gather(const tl_aliases *aliases, tl_node *const *nodes, int count) {
    int moving = 0;
    int passed = 0;
    for (const tl_node *node = nodes[0]; node != nodes[count - 1]; node = node->next) {
        if (is_among(node, nodes, count)) {
            moving++;
            continue;
        }
        if (++passed > FARTHEST) return false;
        for (int i = 0; i < moving; i++)
            if (!tl_nodes_commute(aliases, nodes[i], node)) return false;
    }
    return true;
}

bool tl_can_gather_tree(const tl_aliases *aliases, tl_node **nodes, int count,
                        const tl_node *last) {
    int left = count;
    for (int passed = 0; last && left > 0 && passed < count + FARTHEST;
         passed++, last = last->previous)
        for (int i = 0; i < left; i++) {
            tl_node *node = nodes[i];
            if (node != last) continue;
            nodes[i] = nodes[--left];
            nodes[left] = node;
            break;
        }
    return left == 0 && tl_can_gather(aliases, nodes, count);
}

int tl_slot_of(const tl_node *region, const tl_recipe *recipe, const tl_var *var) {
    const tl_node *node = region->blocks[0]->first;
    for (int step = 0; step < recipe->step_count; step++, node = node->next)
        for (int i = 0; i < node->input_count; i++)
            if (tl_input(node, i) == var) return recipe->steps[step].inputs[i];
    return -1;
}

const tl_tensor *tl_weight_matrix(tl_value value) {
    if (!tl_is_tensor(value)) return NULL;
    const tl_layout *layout = &value.tensor->layout;
    bool packs =
        tl_dtype_computed(layout->dtype) == TL_FLOAT32 || tl_narrow_behind(value.tensor->storage);
    return packs && layout->rank == 2 && tl_numel(layout) > 0 ? value.tensor : NULL;
}
