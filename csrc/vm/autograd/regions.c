/* Regions on the tape. A region computes as it always does, and the calls of its plain subgraph are
 * then noted on metadata alone. tl_expose_saved_values has made results of all that they save. */
#include "vm/autograd/regions.h"

#include "analysis/effects.h"
#include "vm/autograd/tape.h"

enum { MOST_VARS = 256, MOST_INPUTS = 16 };

/* The places that the node's derivative may read. */
static uint32_t saved_places(const tl_gradient_rule *rule, const tl_node *node) {
    tl_term_needs needs = {0};
    for (int i = 0; i < TL_MIN(rule->op->arg_count, node->input_count); i++)
        if (rule->clauses[i] && rule->tensor_places >> i & 1 && !tl_input(node, i)->is_constant)
            tl_add_needs(&needs, rule->clauses[i]->needs);
    return needs.values;
}

static tl_status expose_in_block(tl_graph *graph, tl_block *block, tl_error *err) {
    tl_node *keeper = NULL;
    for (tl_node *node = block->first; node != block->yield && node != keeper; node = node->next) {
        for (int b = 0; b < node->block_count; b++)
            TL_TRY(expose_in_block(graph, node->blocks[b], err));
        if (node->kind != TL_NODE_CALL) continue;
        const tl_gradient_rule *rule;
        TL_TRY(tl_gradient_rule_of(node->callee.op, &rule, err));
        uint32_t exposed = saved_places(rule, node);
        /* A view that cannot raise could move into a region from the other side of a no_grad. */
        if (node->output_count == 1 && tl_node_has_flag(node, TL_NEVER_RAISES) &&
            rule->tensor_places)
            exposed |= 1U << rule->op->arg_count;
        for (uint32_t rest = exposed; rest; rest &= rest - 1) {
            int place = __builtin_ctz(rest), result = place - rule->op->arg_count;
            if (result < 0 && place >= node->input_count) continue;
            tl_var *var = result < 0 ? tl_input(node, place) : node->outputs[result];
            if (!var->producer || !tl_is_tensor_var(var)) continue;
            if (!keeper) {
                keeper = tl_node_new(graph, TL_NODE_CALL, NULL, 0);
                if (!keeper) return tl_fail_memory(err);
                keeper->callee = tl_callee_named("tl::keep");
                tl_insert_before(keeper, block->yield);
            }
            if (!tl_add_input(graph, keeper, var)) return tl_fail_memory(err);
        }
    }
    return TL_OK;
}

tl_status tl_expose_saved_values(tl_graph *graph, tl_error *err) {
    return expose_in_block(graph, graph->body, err);
}

void tl_end_exposure(tl_graph *graph) {
    for (tl_node *node = graph->body->first, *next; node; node = next) {
        next = tl_walk_next(node, graph->body);
        if (TL_CALLS(node, "tl::keep")) tl_remove_node(node);
    }
}

/* Running. */

typedef struct replay {
    const tl_node *region;
    const tl_value *args;
    tl_value *results;
    int count;
    const tl_var *vars[MOST_VARS];
    tl_value values[MOST_VARS];
} replay;

/* The region's result for a variable of its subgraph, or NULL. */
static tl_value *result_for(const replay *r, const tl_var *var) {
    const tl_node *yield = r->region->blocks[0]->yield;
    for (int i = 0; i < yield->input_count; i++)
        if (tl_input(yield, i) == var) return &r->results[i];
    return NULL;
}

static tl_value value_of(const replay *r, const tl_var *var) {
    if (var->is_constant) return var->constant;
    for (int i = r->count; i-- > 0;)
        if (r->vars[i] == var) return r->values[i];
    for (int i = 0; i < r->region->input_count; i++)
        if (tl_input(r->region, i) == var) return r->args[i];
    return tl_none();
}

static bool is_computed_inside(const replay *r, const tl_var *var) {
    return var->producer && var->producer->block == r->region->blocks[0] && tl_is_tensor_var(var) &&
           !result_for(r, var);
}

/* Says why the region's calls cannot be noted after the fact, or gives NULL. */
static tl_status find_obstacle(const replay *r, const char **obstacle, tl_error *err) {
    const tl_block *plain = r->region->blocks[0];
    int var_count = 0;
    for (const tl_node *node = plain->first; node != plain->yield; node = node->next) {
        if (node->kind != TL_NODE_CALL) continue;
        const tl_gradient_rule *rule;
        TL_TRY(tl_gradient_rule_of(node->callee.op, &rule, err));
        var_count += node->output_count;
        bool fits = rule->kind == TL_RULE_FORMULA && var_count <= MOST_VARS &&
                    node->input_count <= MOST_INPUTS && node->output_count <= MOST_INPUTS;
        for (uint32_t rest = saved_places(rule, node); fits && rest; rest &= rest - 1) {
            int place = __builtin_ctz(rest), result = place - rule->op->arg_count;
            fits =
                !is_computed_inside(r, result < 0 ? tl_input(node, place) : node->outputs[result]);
        }
        if (!fits) *obstacle = "one of its operators is differentiated step by step";
    }
    return TL_OK;
}

static tl_status replay_call(replay *r, const tl_node *node, tl_exec *exec) {
    tl_value args[MOST_INPUTS], *results = r->values + r->count;
    tl_site site = {
        .callee = node->callee, .arg_count = node->input_count, .result_count = node->output_count};
    for (int i = 0; i < node->input_count; i++) {
        args[i] = value_of(r, tl_input(node, i));
        site.constant_args |= (uint64_t)tl_input(node, i)->is_constant << i;
    }
    if (node->output_count != 1 || !result_for(r, node->outputs[0])) {
        tl_recorder *recorder = exec->recorder;
        exec->recorder = NULL;
        exec->dry = true;
        tl_status status =
            tl_invoke(node->callee, exec, args, node->input_count, results, node->output_count);
        exec->dry = false;
        exec->recorder = recorder;
        TL_TRY(status);
    }
    for (int i = 0; i < node->output_count; i++) {
        const tl_value *real = result_for(r, node->outputs[i]);
        if (real && node->output_count > 1) tl_release(results[i]);
        if (real) results[i] = tl_retain(*real);
        r->vars[r->count++] = node->outputs[i];
    }
    tl_tape_of(exec)->source = node->source;
    return tl_record_done_call(&site, exec, args, results);
}

static tl_status replay_region(replay *r, tl_exec *exec) {
    const tl_block *plain = r->region->blocks[0];
    tl_status status = TL_OK;
    exec->phantom_bytes = 0;
    for (const tl_node *node = plain->first; status == TL_OK && node != plain->yield;
         node = node->next)
        if (node->kind == TL_NODE_CALL) status = replay_call(r, node, exec);
    while (r->count > 0) tl_release(r->values[--r->count]);
    for (int i = 0; status != TL_OK && i < r->region->output_count; i++) {
        tl_release(r->results[i]);
        r->results[i] = tl_none();
    }
    return status;
}

static bool has_history(tl_value value) {
    for (int64_t i = 0; value.tag == TL_TAG_LIST && i < value.list->count; i++)
        if (has_history(value.list->items[i])) return true;
    const tl_history *history = tl_is_tensor(value) ? tl_history_of(value.tensor) : NULL;
    return history && (history->origin.step || (history->base && history->base->origin.step));
}

static tl_status decline(tl_site *site, tl_exec *exec, const char *reason) {
    return tl_decline(&(tl_call){.exec = exec, .site = site}, reason);
}

static __attribute__((noinline)) tl_status record_region(const tl_node *region, tl_site *site,
                                                         tl_exec *exec, const tl_value *args,
                                                         tl_value *results) {
    tl_tape *tape = tl_tape_of(exec);
    if (tl_node_effects(region) & TL_EFFECT_WRITES)
        return decline(site, exec, "it writes a tensor in a method that is being differentiated");
    bool is_tracked = false;
    for (int i = 0; tape->is_enabled && i < region->input_count; i++)
        is_tracked |= has_history(args[i]);
    replay r;
    r.region = region;
    r.args = args;
    r.results = results;
    r.count = 0;
    if (is_tracked) {
        const char *obstacle = NULL;
        TL_TRY(find_obstacle(&r, &obstacle, exec->err));
        if (obstacle) return decline(site, exec, obstacle);
    }
    exec->recorder = NULL;
    tl_status status = tl_site_call(site, exec, args, results);
    exec->recorder = &tape->recorder;
    return status == TL_OK && is_tracked ? replay_region(&r, exec) : status;
}

tl_status tl_record_node(const tl_node *node, tl_site *site, tl_exec *exec, const tl_value *args,
                         tl_value *results) {
    tl_tape_of(exec)->source = node->source;
    return node->kind == TL_NODE_REGION ? record_region(node, site, exec, args, results)
                                        : tl_record_call(site, exec, args, results);
}
