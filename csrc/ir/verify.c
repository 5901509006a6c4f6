#include "base/alloc.h"
#include "ir/inspect.h"

typedef struct var_state {
    const tl_var *var; /* once it was met */
    bool in_scope;
    int uses;
} var_state;

typedef struct verifier {
    const tl_graph *graph;
    var_state *vars;
    tl_error *err;
} verifier;

#define REQUIRE(v, condition, what)                                                                \
    do {                                                                                           \
        if (!(condition)) return tl_fail((v)->err, TL_ERR_FORMAT, "malformed graph: " what);       \
    } while (0)

static tl_status define(verifier *v, const tl_var *var, int index) {
    REQUIRE(v, var->id >= 0 && var->id < v->graph->var_count && var->type, "a bad variable");
    REQUIRE(v, !v->vars[var->id].var && var->index == index, "a variable is defined twice");
    v->vars[var->id] = (var_state){.var = var, .in_scope = true};
    return TL_OK;
}

static tl_status verify_use(verifier *v, const tl_node *node, const tl_use *use) {
    const tl_var *var = use->var;
    REQUIRE(v, var && var->id >= 0 && var->id < v->graph->var_count, "a bad input");
    var_state *state = &v->vars[var->id];
    if (var->is_constant && !state->var) TL_TRY(define(v, var, 0));
    REQUIRE(v, state->var == var && state->in_scope, "a variable is used outside its scope");
    bool linked = use->user == node && (use->previous ? use->previous->next : var->uses) == use &&
                  (!use->next || use->next->previous == use);
    REQUIRE(v, linked, "a list of uses is broken");
    state->uses++;
    return TL_OK;
}

static bool block_fits(const tl_block *block, int parameter_count, int result_count) {
    return block->parameter_count == parameter_count && block->yield->input_count == result_count;
}

static bool counts_fit(const tl_node *node) {
    int outputs = node->output_count;
    switch (node->kind) {
    case TL_NODE_CALL:
        return node->block_count == 0 && node->callee.op &&
               tl_callee_accepts(node->callee, node->input_count, outputs);
    case TL_NODE_IF:
        return node->block_count == 2 && node->input_count == 1 &&
               block_fits(node->blocks[0], 0, outputs) && block_fits(node->blocks[1], 0, outputs);
    case TL_NODE_LOOP:
        return node->block_count == 1 && node->input_count == outputs + 2 &&
               block_fits(node->blocks[0], outputs + 1, outputs + 1);
    case TL_NODE_REGION:
        return node->block_count == 1 && node->callee.op && block_fits(node->blocks[0], 0, outputs);
    case TL_NODE_UNSUPPORTED: return node->block_count == 0;
    case TL_NODE_YIELD: return node->block_count == 0 && outputs == 0;
    }
    return false;
}

static void leave_scope(verifier *v, const tl_block *block) {
    for (int i = 0; i < block->parameter_count; i++)
        v->vars[block->parameters[i]->id].in_scope = false;
    for (const tl_node *node = block->first; node; node = node->next)
        for (int i = 0; i < node->output_count; i++) v->vars[node->outputs[i]->id].in_scope = false;
}

static tl_status verify_block(verifier *v, const tl_block *block, int depth) {
    REQUIRE(v, depth <= TL_MAX_BLOCK_DEPTH, "blocks nest too deeply");
    for (int i = 0; i < block->parameter_count; i++) {
        REQUIRE(v, block->parameters[i]->owner == block, "a parameter is in the wrong block");
        TL_TRY(define(v, block->parameters[i], i));
    }
    const tl_node *previous = NULL;
    for (const tl_node *node = block->first; node; previous = node, node = node->next) {
        REQUIRE(v, node->block == block && node->previous == previous, "a block's list is broken");
        REQUIRE(v, (node->kind == TL_NODE_YIELD) == (node == block->yield), "a misplaced yield");
        REQUIRE(v, counts_fit(node), "a node has the wrong number of inputs, outputs or blocks");
        for (int i = 0; i < node->input_count; i++) TL_TRY(verify_use(v, node, &node->inputs[i]));
        for (int b = 0; b < node->block_count; b++) {
            REQUIRE(v, node->blocks[b]->owner == node, "a block has the wrong owner");
            TL_TRY(verify_block(v, node->blocks[b], depth + 1));
        }
        for (int i = 0; i < node->output_count; i++) {
            REQUIRE(v, node->outputs[i]->producer == node, "an output has the wrong producer");
            TL_TRY(define(v, node->outputs[i], i));
        }
    }
    REQUIRE(v, previous == block->yield, "a block does not end in its yield");
    leave_scope(v, block);
    return TL_OK;
}

static tl_status verify_body(verifier *v) {
    const tl_block *body = v->graph->body;
    REQUIRE(v, body->parameter_count >= 1 && body->yield->input_count == 1,
            "a method takes the root object and yields one value");
    TL_TRY(verify_block(v, body, 0));
    for (int id = 0; id < v->graph->var_count; id++) {
        const var_state *state = &v->vars[id];
        REQUIRE(v, !state->var || state->var->use_count == state->uses,
                "a variable is used by a node that is in no block");
    }
    return TL_OK;
}

tl_status tl_verify_graph(const tl_graph *graph, tl_error *err) {
    verifier v = {graph, tl_calloc((size_t)graph->var_count, sizeof(var_state)), err};
    if (!v.vars) return tl_fail_memory(err);
    tl_status status = verify_body(&v);
    tl_free(v.vars);
    return status;
}
