#include "ir/graph.h"

#include <string.h>

#include "base/alloc.h"

bool tl_calls_any(const tl_node *node, const char *const *names) {
    for (; node->kind == TL_NODE_CALL && *names; names++) {
        tl_callee callee = tl_callee_named(*names);
        if (node->callee.op == callee.op && node->callee.form == callee.form) return true;
    }
    return false;
}

tl_node *tl_defined_by(const tl_var *var, const char *name) {
    tl_node *producer = var->producer;
    return producer && TL_CALLS(producer, name) ? producer : NULL;
}

tl_var *tl_named_input(const tl_node *node, const char *name) {
    const tl_operator *op = node->callee.op;
    for (int i = 0; i < op->arg_count && i < node->input_count; i++)
        if (op->args[i].name && strcmp(op->args[i].name, name) == 0) return tl_input(node, i);
    return NULL;
}

tl_node *tl_walk_next(const tl_node *node, const tl_block *block) {
    if (node->block_count > 0) return node->blocks[0]->first;
    if (node->next) return node->next;
    if (node->block == block) return NULL;
    const tl_node *owner = node->block->owner;
    bool has_second = owner->block_count == 2 && node->block == owner->blocks[0];
    return has_second ? owner->blocks[1]->first : owner->next;
}

/* Use lists. */

static void link_use(tl_use *use, tl_node *user, tl_var *var) {
    *use = (tl_use){.var = var, .user = user, .next = var->uses};
    if (var->uses) var->uses->previous = use;
    var->uses = use;
    var->use_count++;
}

static void unlink_use(tl_use *use) {
    if (use->previous) use->previous->next = use->next;
    else use->var->uses = use->next;
    if (use->next) use->next->previous = use->previous;
    use->var->use_count--;
}

static void move_use(tl_use *to, tl_use *from) {
    unlink_use(from);
    link_use(to, from->user, from->var);
}

/* Building. A node's or block's arrays have room for a power of two of items, so that their
 * capacity follows from their count. */

static bool is_full(int count) { return (count & (count - 1)) == 0; }

static size_t capacity_for(int count) {
    size_t capacity = 1;
    while (capacity < (size_t)count) capacity *= 2;
    return capacity;
}

static tl_var *new_var(tl_graph *graph, const tl_type *type) {
    tl_var *var = TL_ARENA_NEW(&graph->arena, tl_var, 1);
    if (var) *var = (tl_var){.id = graph->var_count++, .type = type};
    return var;
}

static tl_var *append_var(tl_graph *graph, tl_var ***vars, int *count, const tl_type *type) {
    if (is_full(*count)) {
        tl_var **grown = TL_ARENA_NEW(&graph->arena, tl_var *, capacity_for(*count + 1));
        if (!grown) return NULL;
        for (int i = 0; i < *count; i++) grown[i] = (*vars)[i];
        *vars = grown;
    }
    tl_var *var = new_var(graph, type);
    if (!var) return NULL;
    var->index = (*count)++;
    (*vars)[var->index] = var;
    return var;
}

static tl_block *new_block(tl_graph *graph, tl_node *owner) {
    tl_block *block = TL_ARENA_NEW(&graph->arena, tl_block, 1);
    tl_node *yield = block ? tl_node_new(graph, TL_NODE_YIELD, NULL, 0) : NULL;
    if (!yield) return NULL;
    *block = (tl_block){.owner = owner, .first = yield, .yield = yield};
    yield->block = block;
    return block;
}

tl_graph *tl_graph_new(void) {
    tl_graph *graph = tl_calloc(1, sizeof *graph);
    if (!graph) return NULL;
    graph->body = new_block(graph, NULL);
    if (graph->body) return graph;
    tl_graph_free(graph);
    return NULL;
}

void tl_graph_free(tl_graph *graph) {
    if (!graph) return;
    tl_arena_release(&graph->arena);
    tl_free(graph);
}

static void release_constant(void *var) { tl_release(((tl_var *)var)->constant); }

tl_var *tl_constant_new(tl_graph *graph, tl_value value, const tl_type *type) {
    tl_var *var = new_var(graph, type);
    if (!var) return NULL;
    tl_freeze(value);
    var->is_constant = true;
    var->constant = tl_retain(value);
    if (tl_is_counted(value) && !tl_arena_defer(&graph->arena, release_constant, var)) return NULL;
    return var;
}

tl_var *tl_undefined_new(tl_graph *graph, const tl_type *type) {
    tl_var *var = tl_constant_new(graph, tl_none(), type);
    if (var) var->is_undefined = true;
    return var;
}

tl_node *tl_node_new(tl_graph *graph, tl_node_kind kind, tl_var *const *inputs, int input_count) {
    tl_node *node = TL_ARENA_NEW(&graph->arena, tl_node, 1);
    if (!node) return NULL;
    node->kind = kind;
    node->id = graph->node_count++;
    if (input_count > 0) {
        node->inputs = TL_ARENA_NEW(&graph->arena, tl_use, capacity_for(input_count));
        if (!node->inputs) return NULL;
    }
    node->block_count = kind == TL_NODE_IF ? 2 : kind == TL_NODE_LOOP || kind == TL_NODE_REGION;
    for (int b = 0; b < node->block_count; b++) {
        node->blocks[b] = new_block(graph, node);
        if (!node->blocks[b]) return NULL;
    }
    node->input_count = input_count;
    for (int i = 0; i < input_count; i++) link_use(&node->inputs[i], node, inputs[i]);
    return node;
}

tl_var *tl_add_output(tl_graph *graph, tl_node *node, const tl_type *type) {
    tl_var *var = append_var(graph, &node->outputs, &node->output_count, type);
    if (var) var->producer = node;
    return var;
}

tl_var *tl_add_parameter(tl_graph *graph, tl_block *block, const tl_type *type) {
    tl_var *var = append_var(graph, &block->parameters, &block->parameter_count, type);
    if (var) var->owner = block;
    return var;
}

bool tl_add_input(tl_graph *graph, tl_node *node, tl_var *var) {
    if (is_full(node->input_count)) {
        tl_use *grown = TL_ARENA_NEW(&graph->arena, tl_use, capacity_for(node->input_count + 1));
        if (!grown) return false;
        for (int i = 0; i < node->input_count; i++) move_use(&grown[i], &node->inputs[i]);
        node->inputs = grown;
    }
    link_use(&node->inputs[node->input_count++], node, var);
    return true;
}

/* Copying. */

static bool enter_copy(tl_var **copies, const tl_var *original, tl_var *copy) {
    if (!copy) return false;
    copy->name = original->name;
    copies[original->id] = copy;
    return true;
}

static bool copy_inputs(tl_graph *graph, tl_node *to, const tl_node *from, tl_var **copies) {
    for (int i = 0; i < from->input_count; i++) {
        tl_var *input = tl_input(from, i);
        if (!tl_add_input(graph, to, copies[input->id] ? copies[input->id] : input)) return false;
    }
    return true;
}

static bool copy_block(tl_graph *graph, tl_block *to, const tl_block *from, tl_var **copies) {
    for (int i = 0; i < from->parameter_count; i++) {
        const tl_var *parameter = from->parameters[i];
        if (!enter_copy(copies, parameter, tl_add_parameter(graph, to, parameter->type)))
            return false;
    }
    for (const tl_node *node = from->first; node != from->yield; node = node->next) {
        tl_node *copy = tl_node_copy(graph, node, copies);
        if (!copy) return false;
        tl_insert_before(copy, to->yield);
    }
    return copy_inputs(graph, to->yield, from->yield, copies);
}

tl_node *tl_node_copy(tl_graph *graph, const tl_node *node, tl_var **copies) {
    tl_node *copy = tl_node_new(graph, node->kind, NULL, 0);
    if (!copy || !copy_inputs(graph, copy, node, copies)) return NULL;
    copy->callee = node->callee;
    copy->label = node->label;
    copy->advice = node->advice;
    copy->payload = node->payload;
    copy->late_inputs = node->late_inputs;
    copy->source = node->source;
    for (int b = 0; b < node->block_count; b++)
        if (!copy_block(graph, copy->blocks[b], node->blocks[b], copies)) return NULL;
    for (int i = 0; i < node->output_count; i++) {
        const tl_var *output = node->outputs[i];
        if (!enter_copy(copies, output, tl_add_output(graph, copy, output->type))) return NULL;
    }
    return copy;
}

static bool copy_constants(tl_graph *to, const tl_graph *from, tl_var **copies) {
    TL_EACH_NODE(node, from->body) {
        for (int i = 0; i < node->input_count; i++) {
            const tl_var *input = tl_input(node, i);
            if (!input->is_constant || copies[input->id]) continue;
            if (!enter_copy(copies, input, tl_constant_new(to, input->constant, input->type)))
                return false;
            copies[input->id]->is_undefined = input->is_undefined;
        }
    }
    return true;
}

tl_graph *tl_graph_clone(const tl_graph *graph) {
    tl_graph *clone = tl_graph_new();
    tl_var **copies = tl_calloc((size_t)graph->var_count, sizeof *copies);
    bool copied = clone && copies && copy_constants(clone, graph, copies) &&
                  copy_block(clone, clone->body, graph->body, copies);
    tl_free(copies);
    if (copied) return clone;
    tl_graph_free(clone);
    return NULL;
}

/* Editing. */

static void leave_block(tl_node *node) {
    if (!node->block) return;
    if (node->previous) node->previous->next = node->next;
    else node->block->first = node->next;
    node->next->previous = node->previous;
    node->block = NULL;
    node->previous = node->next = NULL;
}

void tl_insert_before(tl_node *node, tl_node *position) {
    if (node == position) return;
    leave_block(node);
    node->block = position->block;
    node->previous = position->previous;
    node->next = position;
    if (position->previous) position->previous->next = node;
    else position->block->first = node;
    position->previous = node;
}

void tl_set_input(tl_node *node, int i, tl_var *var) {
    unlink_use(&node->inputs[i]);
    link_use(&node->inputs[i], node, var);
}

void tl_replace_uses(tl_var *old, tl_var *replacement) {
    while (old != replacement && old->uses) {
        tl_use *use = old->uses;
        unlink_use(use);
        link_use(use, use->user, replacement);
    }
}

void tl_remove_input(tl_node *node, int i) {
    unlink_use(&node->inputs[i]);
    node->input_count--;
    for (; i < node->input_count; i++) move_use(&node->inputs[i], &node->inputs[i + 1]);
}

static void remove_var(tl_var **vars, int *count, int i) {
    for (--*count; i < *count; i++) {
        vars[i] = vars[i + 1];
        vars[i]->index = i;
    }
}

void tl_remove_output(tl_node *node, int i) { remove_var(node->outputs, &node->output_count, i); }

void tl_remove_parameter(tl_block *block, int i) {
    remove_var(block->parameters, &block->parameter_count, i);
}

static void drop_inputs(tl_node *node) {
    while (node->input_count > 0) unlink_use(&node->inputs[--node->input_count]);
}

void tl_remove_node(tl_node *node) {
    drop_inputs(node);
    for (int b = 0; b < node->block_count; b++)
        TL_EACH_NODE(inner, node->blocks[b]) drop_inputs(inner);
    leave_block(node);
}
