#include "regions/region.h"

#include "analysis/effects.h"
#include "values/containers.h"

bool tl_is_check(const tl_node *node) {
    if (node->kind != TL_NODE_IF || node->output_count > 0) return false;
    return (tl_block_is_empty(node->blocks[0]) && tl_block_raises(node->blocks[1])) ||
           (tl_block_is_empty(node->blocks[1]) && tl_block_raises(node->blocks[0]));
}

typedef struct builder {
    tl_pass_context *context;
    tl_node *const *nodes;
    int count;
    tl_node *region;
    tl_recipe *recipe;
    tl_dict *slots; /* by variable id; a table for the whole graph would make fusing quadratic */
} builder;

static const tl_value *slot_of(const builder *it, const tl_var *var) {
    return tl_dict_find(it->slots, tl_int(var->id));
}

static bool give_slot(builder *it, const tl_var *var) {
    return tl_dict_set(it->slots, tl_int(var->id), tl_int(it->recipe->slot_count++),
                       it->context->err) == TL_OK;
}

static bool is_inside(const tl_node *node, const tl_node *region) {
    while (node && node->block != region->blocks[0] && node->block != region->block)
        node = node->block->owner;
    return node && node->block == region->blocks[0];
}

static bool add_inputs(builder *it) {
    for (int n = 0; n < it->count; n++) {
        for (int i = 0; i < it->nodes[n]->input_count; i++) {
            tl_var *var = tl_input(it->nodes[n], i);
            if (var->is_constant || slot_of(it, var) || is_inside(var->producer, it->region))
                continue;
            if (!give_slot(it, var) || !tl_add_input(it->context->graph, it->region, var))
                return false;
        }
    }
    it->recipe->arg_count = it->recipe->slot_count;
    return true;
}

/* The plain subgraph keeps them alive. */
static bool add_constants(builder *it) {
    int most = 0;
    for (int n = 0; n < it->count; n++)
        for (int i = 0; i < it->nodes[n]->input_count; i++)
            most += tl_input(it->nodes[n], i)->is_constant;
    tl_value *constants = TL_ARENA_NEW(&it->context->graph->arena, tl_value, most);
    it->recipe->constants = constants;
    for (int n = 0; constants && n < it->count; n++) {
        for (int i = 0; i < it->nodes[n]->input_count; i++) {
            const tl_var *var = tl_input(it->nodes[n], i);
            if (!var->is_constant || slot_of(it, var)) continue;
            constants[it->recipe->constant_count++] = var->constant;
            if (!give_slot(it, var)) return false;
        }
    }
    return constants != NULL;
}

static bool add_steps(builder *it) {
    tl_arena *arena = &it->context->graph->arena;
    tl_recipe_step *steps = TL_ARENA_NEW(arena, tl_recipe_step, it->count);
    it->recipe->steps = steps;
    it->recipe->step_count = it->count;
    for (int n = 0; steps && n < it->count; n++) {
        const tl_node *node = it->nodes[n];
        int *inputs = TL_ARENA_NEW(arena, int, node->input_count);
        if (!inputs) return false;
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = (int)slot_of(it, tl_input(node, i))->i;
        steps[n] = (tl_recipe_step){.input_count = node->input_count,
                                    .output_count = node->output_count,
                                    .inputs = inputs,
                                    .first_output = it->recipe->slot_count};
        if (node->kind == TL_NODE_CALL) steps[n].callee = node->callee;
        else steps[n].expected = tl_block_is_empty(node->blocks[0]);
        for (int i = 0; i < node->output_count; i++)
            if (!give_slot(it, node->outputs[i])) return false;
    }
    return steps != NULL;
}

/* Sends the uses of `var` that are outside the region through an output of it. */
static bool export_var(builder *it, tl_var *var, int *results) {
    tl_graph *graph = it->context->graph;
    tl_var *output = NULL;
    for (tl_use *use = var->uses, *next; use; use = next) {
        next = use->next;
        if (is_inside(use->user, it->region)) continue;
        if (!output) output = tl_add_output(graph, it->region, var->type);
        if (!output) return false;
        tl_set_input(use->user, (int)(use - use->user->inputs), output);
    }
    if (!output) return true;
    output->name = var->name;
    results[it->recipe->result_count++] = (int)slot_of(it, var)->i;
    return tl_add_input(graph, it->region->blocks[0]->yield, var);
}

static bool add_outputs(builder *it) {
    tl_recipe *recipe = it->recipe;
    int *results = TL_ARENA_NEW(&it->context->graph->arena, int,
                                recipe->slot_count - recipe->arg_count - recipe->constant_count);
    recipe->results = results;
    for (int n = 0; results && n < it->count; n++)
        for (int i = 0; i < it->nodes[n]->output_count; i++)
            if (!export_var(it, it->nodes[n]->outputs[i], results)) return false;
    return results != NULL;
}

tl_status tl_make_region(tl_pass_context *context, tl_node *const *nodes, int count,
                         const char *operator_name, tl_node **region, const tl_recipe **recipe) {
    const tl_operator *op = tl_find_operator(operator_name);
    if (!op)
        return tl_fail(context->err, TL_ERR_INTERNAL, "no operator is called %s", operator_name);
    builder it = {context,
                  nodes,
                  count,
                  tl_node_new(context->graph, TL_NODE_REGION, NULL, 0),
                  TL_ARENA_NEW(&context->graph->arena, tl_recipe, 1),
                  NULL};
    tl_value slots;
    if (!it.region || !it.recipe) return tl_fail_memory(context->err);
    TL_TRY(tl_dict_new(&slots, context->err));
    it.slots = slots.dict;
    it.region->callee = (tl_callee){op, TL_FORM_PLAIN};
    it.region->source = nodes[count - 1]->source;
    tl_insert_before(it.region, nodes[count - 1]);
    for (int n = 0; n < count; n++) tl_insert_before(nodes[n], it.region->blocks[0]->yield);
    bool built = add_inputs(&it) && add_constants(&it) && add_steps(&it) && add_outputs(&it);
    tl_release(slots);
    *region = it.region;
    *recipe = it.recipe;
    return built ? TL_OK : tl_fail_memory(context->err);
}
