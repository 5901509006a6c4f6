#include "regions/region.h"

#include "analysis/effects.h"
#include "analysis/operator_facts.h"
#include "values/containers.h"

bool tl_is_check(const tl_node *node) {
    if (node->kind != TL_NODE_IF || node->output_count > 0) return false;
    return (tl_block_is_empty(node->blocks[0]) && tl_block_raises(node->blocks[1])) ||
           (tl_block_is_empty(node->blocks[1]) && tl_block_raises(node->blocks[0]));
}

typedef struct recipe_builder {
    tl_pass_context *context;
    tl_node *const *nodes;
    int count;
    tl_node *region;
    tl_recipe *recipe;
    tl_dict *slots; /* by variable id; a table for the whole graph would make fusing quadratic */
} recipe_builder;

static const tl_value *slot_of(const recipe_builder *builder, const tl_var *var) {
    return tl_dict_find(builder->slots, tl_int(var->id));
}

static bool give_slot(recipe_builder *builder, const tl_var *var) {
    return tl_dict_set(builder->slots, tl_int(var->id), tl_int(builder->recipe->slot_count++),
                       builder->context->err) == TL_OK;
}

static bool is_inside(const tl_node *node, const tl_node *region) {
    while (node && node->block != region->blocks[0] && node->block != region->block)
        node = node->block->owner;
    return node && node->block == region->blocks[0];
}

static bool add_inputs(recipe_builder *builder) {
    for (int n = 0; n < builder->count; n++) {
        for (int i = 0; i < builder->nodes[n]->input_count; i++) {
            tl_var *var = tl_input(builder->nodes[n], i);
            if (var->is_constant || slot_of(builder, var) ||
                is_inside(var->producer, builder->region))
                continue;
            if (!give_slot(builder, var) ||
                !tl_add_input(builder->context->graph, builder->region, var))
                return false;
        }
    }
    builder->recipe->arg_count = builder->recipe->slot_count;
    return true;
}

/* The plain subgraph keeps them alive. */
static bool add_constants(recipe_builder *builder) {
    int most = 0;
    for (int n = 0; n < builder->count; n++)
        for (int i = 0; i < builder->nodes[n]->input_count; i++)
            most += tl_input(builder->nodes[n], i)->is_constant;
    tl_value *constants = TL_ARENA_NEW(&builder->context->graph->arena, tl_value, most);
    builder->recipe->constants = constants;
    for (int n = 0; constants && n < builder->count; n++) {
        for (int i = 0; i < builder->nodes[n]->input_count; i++) {
            const tl_var *var = tl_input(builder->nodes[n], i);
            if (!var->is_constant || slot_of(builder, var)) continue;
            constants[builder->recipe->constant_count++] = var->constant;
            if (!give_slot(builder, var)) return false;
        }
    }
    return constants != NULL;
}

static bool add_steps(recipe_builder *builder) {
    tl_arena *arena = &builder->context->graph->arena;
    tl_recipe_step *steps = TL_ARENA_NEW(arena, tl_recipe_step, builder->count);
    builder->recipe->steps = steps;
    builder->recipe->step_count = builder->count;
    for (int n = 0; steps && n < builder->count; n++) {
        const tl_node *node = builder->nodes[n];
        int *inputs = TL_ARENA_NEW(arena, int, node->input_count);
        if (!inputs) return false;
        builder->recipe->most_inputs = TL_MAX(builder->recipe->most_inputs, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = (int)slot_of(builder, tl_input(node, i))->i;
        steps[n] = (tl_recipe_step){.input_count = node->input_count,
                                    .output_count = node->output_count,
                                    .inputs = inputs,
                                    .first_output = builder->recipe->slot_count};
        if (node->kind == TL_NODE_CALL) steps[n].callee = node->callee;
        else steps[n].expected = tl_block_is_empty(node->blocks[0]);
        for (int i = 0; i < node->output_count; i++)
            if (!give_slot(builder, node->outputs[i])) return false;
    }
    return steps != NULL;
}

/* Sends the uses of `var` that are outside the region through an output of it. */
static bool export_var(recipe_builder *builder, tl_var *var, int *results) {
    tl_graph *graph = builder->context->graph;
    tl_var *output = NULL;
    for (tl_use *use = var->uses, *next; use; use = next) {
        next = use->next;
        if (is_inside(use->user, builder->region)) continue;
        if (!output) output = tl_add_output(graph, builder->region, var->type);
        if (!output) return false;
        tl_set_input(use->user, (int)(use - use->user->inputs), output);
    }
    if (!output) return true;
    output->name = var->name;
    results[builder->recipe->result_count++] = (int)slot_of(builder, var)->i;
    return tl_add_input(graph, builder->region->blocks[0]->yield, var);
}

static bool add_outputs(recipe_builder *builder) {
    tl_recipe *recipe = builder->recipe;
    int *results = TL_ARENA_NEW(&builder->context->graph->arena, int,
                                recipe->slot_count - recipe->arg_count - recipe->constant_count);
    recipe->results = results;
    for (int n = 0; results && n < builder->count; n++)
        for (int i = 0; i < builder->nodes[n]->output_count; i++)
            if (!export_var(builder, builder->nodes[n]->outputs[i], results)) return false;
    return results != NULL;
}

tl_status tl_make_region(tl_pass_context *context, tl_node *const *nodes, int count,
                         const char *operator_name, tl_node **region, const tl_recipe **recipe) {
    const tl_operator *op = tl_callee_named(operator_name).op;
    if (!op)
        return tl_fail(context->err, TL_ERR_INTERNAL, "no operator is called %s", operator_name);
    recipe_builder builder = {context,
                              nodes,
                              count,
                              tl_node_new(context->graph, TL_NODE_REGION, NULL, 0),
                              TL_ARENA_NEW(&context->graph->arena, tl_recipe, 1),
                              NULL};
    tl_value slots;
    if (!builder.region || !builder.recipe) return tl_fail_memory(context->err);
    TL_TRY(tl_dict_new(&slots, context->err));
    builder.slots = slots.dict;
    builder.region->callee = (tl_callee){op, TL_FORM_PLAIN};
    builder.region->source = nodes[count - 1]->source;
    tl_insert_before(builder.region, nodes[count - 1]);
    for (int n = 0; n < count; n++) tl_insert_before(nodes[n], builder.region->blocks[0]->yield);
    bool built = add_inputs(&builder) && add_constants(&builder) && add_steps(&builder) &&
                 add_outputs(&builder);
    tl_release(slots);
    *region = builder.region;
    *recipe = builder.recipe;
    return built ? TL_OK : tl_fail_memory(context->err);
}

tl_status tl_plan_region(tl_call *call) {
    const tl_region_operator *region = call->op->data;
    if (!call->payload) return tl_refuse(call, "only a region can call this operator");
    call->exec->decline_reason = NULL;
    tl_status status = region->plan(call);
    if (status == TL_OK || status == TL_ERR_MEMORY) return status;
    const char *reason = status == TL_DECLINED ? call->exec->decline_reason : NULL;
    return tl_decline(call,
                      reason ? reason : "one of its operators does not accept these arguments");
}

const tl_node *tl_main_node(const tl_node *region) {
    const tl_region_operator *op = region->callee.op->row->data;
    if (op->main_node) return op->main_node(region);
    const tl_block *block = region->blocks[0];
    for (const tl_node *node = block->first; node != block->yield; node = node->next)
        if (node->kind != TL_NODE_CALL ||
            !(tl_node_has_flag(node, TL_METADATA_ONLY) || tl_role_of(node) == TL_ROLE_WIDENING))
            return node;
    return block->first;
}
