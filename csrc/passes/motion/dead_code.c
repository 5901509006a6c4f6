/* Removes what no result and no effect needs: calls, outputs of an If, and carried values. */
#include "analysis/effects.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

typedef struct liveness {
    tl_pass_context *context;
    bool *nodes, *vars;
    const tl_var **pending;
    int pending_count;
} liveness;

/* A store into a container that was made here matters only if something else uses the container. */
static bool fills_new_container(const tl_node *node) {
    if (TL_CALLS(node, "prim::SetAttr"))
        return tl_defined_by(tl_input(node, 0), "prim::CreateObject");
    if (TL_CALLS(node, "aten::_set_item.str"))
        return tl_defined_by(tl_input(node, 0), "prim::DictConstruct");
    return TL_CALLS(node, "aten::append.t") &&
           tl_defined_by(tl_input(node, 0), "prim::ListConstruct");
}

static bool is_needed_for_itself(const tl_node *node) {
    if (node->kind == TL_NODE_YIELD) return !node->block->owner;
    /* A `while` may never end. */
    if (node->kind == TL_NODE_LOOP)
        return tl_is_constant_of(tl_input(node, 0), TL_TAG_INT) &&
               tl_input(node, 0)->constant.i == INT64_MAX;
    return (tl_own_effects(node) & ~(uint32_t)TL_EFFECT_MAY_RAISE) && !fills_new_container(node);
}

static void need_var(liveness *live, const tl_var *var) {
    if (live->vars[var->id]) return;
    live->vars[var->id] = true;
    live->pending[live->pending_count++] = var;
}

static void need_node(liveness *live, const tl_node *node) {
    for (; node && !live->nodes[node->id]; node = node->block->owner) {
        live->nodes[node->id] = true;
        bool is_loop = node->kind == TL_NODE_LOOP;
        for (int i = 0; i < (is_loop ? 2 : node->input_count); i++)
            need_var(live, tl_input(node, i));
        if (is_loop) need_var(live, tl_input(node->blocks[0]->yield, 0));
    }
}

static void need_definition(liveness *live, const tl_var *var) {
    const tl_node *node = var->owner ? var->owner->owner : var->producer;
    if (!node) return;
    need_node(live, node);
    if (node->kind == TL_NODE_IF)
        for (int b = 0; b < 2; b++) need_var(live, tl_input(node->blocks[b]->yield, var->index));
    if (node->kind == TL_NODE_LOOP && var->producer)
        need_var(live, node->blocks[0]->parameters[var->index + 1]);
    if (node->kind == TL_NODE_LOOP && var->owner && var->index > 0) {
        need_var(live, tl_input(node, var->index + 1));
        need_var(live, tl_input(var->owner->yield, var->index));
    }
    for (const tl_use *use = var->uses; node->kind == TL_NODE_CALL && use; use = use->next)
        if (use == use->user->inputs && fills_new_container(use->user)) need_node(live, use->user);
}

static void remove_dead_results(liveness *live, tl_node *node) {
    bool is_loop = node->kind == TL_NODE_LOOP;
    for (int i = node->output_count - 1; i >= 0; i--) {
        const tl_var *var = is_loop ? node->blocks[0]->parameters[i + 1] : node->outputs[i];
        if (live->vars[var->id]) continue;
        for (int b = 0; b < node->block_count; b++)
            tl_remove_input(node->blocks[b]->yield, i + is_loop);
        if (is_loop) {
            tl_remove_input(node, i + 2);
            tl_remove_parameter(node->blocks[0], i + 1);
        }
        tl_remove_output(node, i);
        live->context->change_count++;
    }
}

static void sweep(liveness *live, tl_block *block) {
    for (tl_node *node = block->first, *next; node != block->yield; node = next) {
        next = node->next;
        if (!live->nodes[node->id]) {
            tl_drop_node(live->context, node);
        } else if (node->block_count > 0) {
            remove_dead_results(live, node);
            for (int b = 0; b < node->block_count; b++) sweep(live, node->blocks[b]);
        }
    }
}

static tl_status remove_dead_code(tl_pass_context *context) {
    const tl_graph *graph = context->graph;
    liveness live = {context, tl_calloc((size_t)graph->node_count, sizeof(bool)),
                     tl_calloc((size_t)graph->var_count, sizeof(bool)),
                     tl_calloc((size_t)graph->var_count, sizeof(tl_var *)), 0};
    if (live.nodes && live.vars && live.pending) {
        TL_EACH_NODE(node, graph->body) {
            if (is_needed_for_itself(node)) need_node(&live, node);
        }
        while (live.pending_count > 0) need_definition(&live, live.pending[--live.pending_count]);
        sweep(&live, graph->body);
    } else {
        context->out_of_memory = true;
    }
    tl_free(live.nodes);
    tl_free(live.vars);
    tl_free(live.pending);
    return TL_OK;
}

const tl_pass tl_remove_dead_code = {"dead_code", remove_dead_code};
