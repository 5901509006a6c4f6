#include "analysis/liveness.h"

typedef struct walker {
    tl_liveness *liveness;
    const tl_node **path; /* by depth: the node being visited, and those that enclose it */
} walker;

static void file_under_last_user(tl_liveness *liveness, tl_var *const *vars, int count) {
    for (int i = 0; i < count; i++) {
        tl_lifetime *lifetime = &liveness->lifetimes[vars[i]->id];
        if (!lifetime->last_user) continue;
        lifetime->next_dying = liveness->first_dying[lifetime->last_user->id];
        liveness->first_dying[lifetime->last_user->id] = vars[i];
    }
}

static void walk_block(walker *walk, const tl_block *block, int depth) {
    tl_lifetime *lifetimes = walk->liveness->lifetimes;
    for (int i = 0; i < block->parameter_count; i++)
        lifetimes[block->parameters[i]->id].depth = depth;
    for (const tl_node *node = block->first; node; node = node->next) {
        walk->path[depth] = node;
        for (int i = 0; i < node->input_count; i++) {
            if (tl_input(node, i)->is_constant) continue;
            tl_lifetime *lifetime = &lifetimes[tl_input(node, i)->id];
            /* A node's own inputs are visited before its blocks. */
            lifetime->last_user = walk->path[lifetime->depth];
            lifetime->used_inside = lifetime->depth < depth;
        }
        for (int b = 0; b < node->block_count; b++) walk_block(walk, node->blocks[b], depth + 1);
        for (int i = 0; i < node->output_count; i++) lifetimes[node->outputs[i]->id].depth = depth;
    }
    file_under_last_user(walk->liveness, block->parameters, block->parameter_count);
    for (const tl_node *node = block->first; node; node = node->next)
        file_under_last_user(walk->liveness, node->outputs, node->output_count);
}

bool tl_analyse_liveness(const tl_graph *graph, tl_arena *arena, tl_liveness *liveness) {
    liveness->lifetimes = TL_ARENA_NEW(arena, tl_lifetime, graph->var_count);
    liveness->first_dying = TL_ARENA_NEW(arena, const tl_var *, graph->node_count);
    /* Every level of nesting takes a node. */
    walker walk = {liveness, TL_ARENA_NEW(arena, const tl_node *, graph->node_count + 1)};
    if (!liveness->lifetimes || !liveness->first_dying || !walk.path) return false;
    walk_block(&walk, graph->body, 0);
    return true;
}
