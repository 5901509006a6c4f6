#include "frontend/export/writes.h"

#include <limits.h>
#include <string.h>

#include "analysis/effects.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

/* Nodes are numbered from 1 in the order of a walk. */
enum { NEVER = INT_MAX, MOST_VIEWS = 32 };

/* The memory that a variable brings into the graph, and that its views share. */
typedef struct memory {
    enum { UNKNOWN, FRESH, GIVEN } origin; /* given: an argument, or state */
    int last_touch; /* of its elements, among the nodes that the walk has passed */
    int lost_at;    /* from here on it may have aliases that we do not follow */
    bool is_layout_seen;
} memory;

typedef struct var_entry {
    tl_var *root; /* the variable that brought its memory; NULL for itself */
    memory memory;
} var_entry;

typedef struct node_entry {
    int position;
    int previous_touch; /* the last node before it to touch the memory of its first input */
    bool goes_in_place, was_followed;
} node_entry;

/* The tables have no room for what the rewriting adds, which is never looked up. */
typedef struct analysis {
    tl_pass_context context;
    var_entry *vars;
    node_entry *nodes;
    tl_node **in_order;
    int node_count;
} analysis;

/* Operators. */

/* The view whose elements a call replaces; "" for all of them, and NULL for another call. The
 * result of these has the operand's very strides. */
static const char *replaced_view(const tl_node *node) {
    if (TL_CALLS(node, "aten::select_scatter")) return "aten::select.int";
    if (TL_CALLS(node, "aten::slice_scatter")) return "aten::slice.Tensor";
    if (TL_CALLS(node, "aten::diagonal_scatter")) return "aten::diagonal";
    return TL_CALLS(node, "aten::copy") ? "" : NULL;
}

static bool updates_some_elements(const tl_node *node) {
    return TL_CALLS(node, "aten::index_put", "aten::index_put.hacked_twin", "aten::index_copy",
                    "aten::index_add", "aten::index_fill.int_Scalar", "aten::index_fill.int_Tensor",
                    "aten::index_reduce", "aten::put", "aten::scatter.src", "aten::scatter.value",
                    "aten::scatter_add", "aten::scatter_reduce.two", "aten::masked_scatter");
}

static bool is_update(const tl_node *node) {
    return node && node->output_count == 1 && (replaced_view(node) || updates_some_elements(node));
}

/* Whether its result is surely some of its operand's elements, each once. */
static bool narrows(const tl_node *node) {
    return node &&
           TL_CALLS(node, "aten::alias", "aten::detach", "aten::diagonal", "aten::narrow",
                    "aten::permute", "aten::select.int", "aten::slice.Tensor", "aten::squeeze.dim",
                    "aten::squeeze.dims", "aten::t", "aten::transpose.int", "aten::unsqueeze",
                    "aten::view", "aten::_unsafe_view");
}

static bool is_given(const tl_node *node) {
    return TL_CALLS(node, "prim::GetAttr", "tl::unpack_argument.by_position",
                    "tl::unpack_argument.by_key");
}

/* The walk that finds the memories and their uses. */

static tl_var *root_of(const analysis *a, tl_var *var) {
    return a->vars[var->id].root ? a->vars[var->id].root : var;
}

static memory *memory_of(const analysis *a, tl_var *var) {
    return &a->vars[root_of(a, var)->id].memory;
}

static int position_of(const analysis *a, const tl_node *node) {
    return a->nodes[node->id].position;
}

static bool may_hold_tensors(const tl_var *var) {
    tl_type_kind kind = var->type->kind;
    if (kind == TL_TYPE_LIST) kind = var->type->items[0]->kind;
    return !var->is_constant && (kind == TL_TYPE_ANY || kind >= TL_TYPE_TENSOR);
}

static bool any_output_shares(const tl_node *node, int input) {
    enum { ENOUGH = 8 }; /* more outputs than these are the items of one list */
    for (int i = 0; i < TL_MIN(node->output_count, ENOUGH); i++)
        if (may_hold_tensors(node->outputs[i]) && tl_output_may_share(node, i, input)) return true;
    return false;
}

/* A list that one call only reads, such as that of `cat`: its items are that call's operands. */
static bool is_operand_list(const tl_var *var) {
    if (!tl_defined_by(var, "prim::ListConstruct") || var->use_count != 1) return false;
    const tl_node *user = var->uses->user;
    int input = (int)(var->uses - user->inputs);
    return user->kind == TL_NODE_CALL && !any_output_shares(user, input) &&
           !tl_node_writes(user, input);
}

static void note_use(const analysis *a, const tl_node *user, tl_var *var, bool loses_it) {
    if (is_operand_list(var)) {
        for (int i = 0; i < var->producer->input_count; i++)
            note_use(a, user, tl_input(var->producer, i), loses_it);
        return;
    }
    memory *used = memory_of(a, var);
    int position = position_of(a, user);
    if (!tl_node_has_flag(user, TL_METADATA_ONLY)) used->last_touch = position;
    used->is_layout_seen |= tl_node_has_flag(user, TL_SEES_LAYOUT);
    /* In a loop, the next trip comes after this one. */
    if (loses_it) used->lost_at = TL_MIN(used->lost_at, user->block->owner ? 0 : position);
}

static void note_node(const analysis *a, tl_node *node) {
    bool is_call = node->kind == TL_NODE_CALL;
    if (is_call && node->output_count == 1 && is_operand_list(node->outputs[0])) return;
    if (node->input_count > 0)
        a->nodes[node->id].previous_touch = memory_of(a, tl_input(node, 0))->last_touch;
    bool is_view = is_call && !is_given(node) && !tl_node_reshapes(node) && node->input_count > 0 &&
                   may_hold_tensors(tl_input(node, 0)) && any_output_shares(node, 0);
    bool is_fresh = is_call && !is_view && !tl_node_reshapes(node);
    for (int i = 1; is_call && i < node->input_count; i++)
        if (may_hold_tensors(tl_input(node, i)) && any_output_shares(node, i))
            is_view = is_fresh = false;
    bool stores = TL_CALLS(node, "prim::SetAttr");
    for (int i = 0; i < node->input_count; i++)
        note_use(a, node, tl_input(node, i), stores || (!is_view && !is_fresh));
    for (int i = 0; i < node->output_count; i++) {
        var_entry *output = &a->vars[node->outputs[i]->id];
        if (is_view) output->root = root_of(a, tl_input(node, 0));
        else output->memory.origin = is_given(node) ? GIVEN : is_fresh ? FRESH : UNKNOWN;
    }
}

static void analyse(analysis *a, const tl_graph *graph) {
    for (int i = 0; i < graph->var_count; i++) a->vars[i].memory.lost_at = NEVER;
    for (int i = 0; i < graph->body->parameter_count; i++)
        a->vars[graph->body->parameters[i]->id].memory.origin = GIVEN;
    TL_EACH_NODE(node, graph->body) {
        a->in_order[a->node_count++] = node;
        a->nodes[node->id].position = a->node_count;
        note_node(a, node);
    }
}

/* Judging. */

/* Whether writing to the update's operand gives the result that the update would. */
static bool can_write_operand(const analysis *a, const tl_node *update) {
    tl_var *operand = tl_input(update, 0), *root = root_of(a, operand);
    if (replaced_view(update)) return true;
    for (int i = 1; i < update->input_count; i++) {
        tl_var *input = tl_input(update, i);
        for (int k = 0; is_operand_list(input) && k < input->producer->input_count; k++)
            if (root_of(a, tl_input(input->producer, k)) == root) return false;
        if (root_of(a, input) == root) return false;
    }
    /* The result would have been dense. */
    const memory *result = memory_of(a, update->outputs[0]);
    return operand == root || (!result->is_layout_seen && result->lost_at == NEVER);
}

static tl_var *without_views(tl_var *var) {
    for (int step = 0; step < MOST_VIEWS && narrows(var->producer); step++)
        var = tl_input(var->producer, 0);
    return var;
}

static bool has_dying_operand(const analysis *a, const tl_node *update) {
    tl_var *root = root_of(a, tl_input(update, 0));
    const memory *old = memory_of(a, root);
    return old->origin == FRESH && root->producer->block == update->block &&
           old->last_touch == position_of(a, update) && old->lost_at == NEVER &&
           without_views(tl_input(update, 0)) == root && can_write_operand(a, update);
}

static bool same_argument(const tl_var *a, const tl_var *b) {
    if (tl_same_var(a, b)) return true;
    const tl_node *left = tl_defined_by(a, "prim::ListConstruct"),
                  *right = tl_defined_by(b, "prim::ListConstruct");
    if (!left || !right || left->input_count != right->input_count) return false;
    for (int i = 0; i < left->input_count; i++)
        if (!tl_same_var(tl_input(left, i), tl_input(right, i))) return false;
    return true;
}

/* Whether the two are made from one tensor by the same views. */
static bool same_view(const tl_var *a, const tl_var *b) {
    for (int step = 0; a != b; step++) {
        const tl_node *left = a->producer, *right = b->producer;
        if (step == MOST_VIEWS || !narrows(left) || !narrows(right) ||
            left->callee.op != right->callee.op)
            return false;
        for (int i = 1; i < left->input_count; i++)
            if (!same_argument(tl_input(left, i), tl_input(right, i))) return false;
        a = tl_input(left, 0);
        b = tl_input(right, 0);
    }
    return true;
}

static bool lies_within(const tl_var *part, const tl_var *whole) {
    for (int step = 0; !same_view(part, whole); step++) {
        if (step == MOST_VIEWS || !narrows(part->producer)) return false;
        part = tl_input(part->producer, 0);
    }
    return true;
}

/* `write` is about to fill `destination`, a view of its first input, with its second. If that comes
 * from an update of these same elements, the update may as well write them. */
static bool pull_into_place(const analysis *a, const tl_node *write, const tl_var *destination) {
    const memory *target = memory_of(a, tl_input(write, 0)),
                 *source = memory_of(a, tl_input(write, 1));
    int position = position_of(a, write);
    if (target->origin == UNKNOWN || target->lost_at <= position ||
        source->last_touch != position || source->lost_at != NEVER)
        return false;
    tl_node *update = root_of(a, tl_input(write, 1))->producer;
    for (;; update = root_of(a, tl_input(update, 0))->producer) {
        if (!is_update(update) || update->block != write->block ||
            a->nodes[update->id].was_followed)
            return false;
        a->nodes[update->id].was_followed = true;
        if (memory_of(a, tl_input(update, 0)) == target) break;
        if (!has_dying_operand(a, update)) return false;
    }
    return a->nodes[update->id].goes_in_place =
               a->nodes[write->id].previous_touch == position_of(a, update) &&
               lies_within(tl_input(update, 0), destination) && can_write_operand(a, update);
}

/* Rewriting. Each node keeps its output, so that the tables stay true of the nodes before it. */

static void write_replaced_view(analysis *a, tl_node *update) {
    enum { MOST_VIEW_INPUTS = 5 };
    tl_pass_context *context = &a->context;
    const char *view = replaced_view(update);
    tl_var *operand = tl_input(update, 0), *destination = operand,
           *inputs[MOST_VIEW_INPUTS] = {operand};
    for (int i = 2; *view && i < update->input_count; i++) inputs[i - 1] = tl_input(update, i);
    if (*view)
        destination =
            tl_new_call(context, update, view, operand->type, inputs, update->input_count - 1);
    if (!destination) return;
    pull_into_place(a, update, destination);
    TL_NEW_CALL(context, update, "tl::write_back", operand->type, destination, tl_input(update, 1));
    TL_RETARGET(context, update, "aten::alias", operand);
}

static void write_some_elements(analysis *a, tl_node *update) {
    const tl_operator *op = update->callee.op;
    tl_text name = {0};
    tl_text_printf(&name, "%s_%s", op->name, op->full_name + strlen(op->name));
    tl_callee callee;
    if (name.failed) tl_allocated(&a->context, NULL);
    else if (tl_find_callee(name.bytes, &callee)) update->callee = callee;
    tl_text_release(&name);
}

static void rewrite(analysis *a) {
    for (int i = a->node_count; i-- > 0 && !a->context.out_of_memory;) {
        tl_node *node = a->in_order[i];
        if (TL_CALLS(node, "aten::copy_")) {
            if (pull_into_place(a, node, tl_input(node, 0)))
                TL_RETARGET(&a->context, node, "tl::write_back", tl_input(node, 0),
                            tl_input(node, 1));
        } else if (is_update(node) &&
                   (a->nodes[node->id].goes_in_place || has_dying_operand(a, node))) {
            (replaced_view(node) ? write_replaced_view : write_some_elements)(a, node);
        }
    }
}

tl_status tl_restore_writes(tl_graph *graph, tl_error *err) {
    analysis a = {.context = {.graph = graph, .err = err},
                  .vars = tl_calloc((size_t)graph->var_count, sizeof *a.vars),
                  .nodes = tl_calloc((size_t)graph->node_count, sizeof *a.nodes),
                  .in_order = (tl_node **)tl_calloc((size_t)graph->node_count, sizeof *a.in_order)};
    a.context.out_of_memory = !a.vars || !a.nodes || !a.in_order;
    if (!a.context.out_of_memory) {
        analyse(&a, graph);
        rewrite(&a);
    }
    tl_free(a.vars);
    tl_free(a.nodes);
    tl_free((void *)a.in_order);
    return a.context.out_of_memory ? tl_fail_memory(err) : TL_OK;
}
