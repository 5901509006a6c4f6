/* Finds the lists that can keep their items as rows. */
#include "analysis/alias.h"
#include "analysis/operator_facts.h"
#include "ir/rewrite.h"
#include "regions/loop/rows.h"

static bool stacks(const tl_node *node) { return tl_facts_of(node).shape == TL_STACKED; }

static bool joins(const tl_node *node) {
    return (stacks(node) || tl_role_of(node) == TL_ROLE_CONCATENATION) &&
           node->callee.form == TL_FORM_PLAIN && node->input_count == 2;
}

static bool is_in_loop_within(const tl_node *node, const tl_block *block) {
    for (; node->block != block; node = node->block->owner)
        if (node->block->owner->kind == TL_NODE_LOOP) return true;
    return false;
}

static bool is_steady_tensor(const tl_aliases *aliases, const tl_var *item) {
    return tl_is_tensor_var(item) && !tl_may_be_written(aliases, item);
}

/* The one node that reads the list, if all its other uses are appends and a loop makes some. */
static tl_node *find_join(const tl_aliases *aliases, const tl_node *construction) {
    tl_node *join = NULL;
    bool grows_in_loop = false;
    for (int i = 0; i < construction->input_count; i++)
        if (!is_steady_tensor(aliases, tl_input(construction, i))) return NULL;
    for (const tl_use *use = construction->outputs[0]->uses; use; use = use->next) {
        tl_node *user = use->user;
        if (use != &user->inputs[0]) return NULL;
        if (!join && user->block == construction->block && joins(user)) join = user;
        else if (TL_CALLS(user, "aten::append.t") && user->outputs[0]->use_count == 0 &&
                 is_steady_tensor(aliases, tl_input(user, 1)))
            grows_in_loop |= is_in_loop_within(user, construction->block);
        else return NULL;
    }
    return grows_in_loop ? join : NULL;
}

/* With no outputs yet; NULL means no memory. */
static tl_node *insert(tl_pass_context *context, tl_node *position, const char *name,
                       tl_var *const *inputs, int count) {
    tl_node *node = tl_allocated(
        context, tl_node_new(context->graph, name ? TL_NODE_CALL : TL_NODE_IF, inputs, count));
    if (!node) return NULL;
    if (name) node->callee = tl_callee_named(name);
    node->source = position->source;
    tl_insert_before(node, position);
    return node;
}

static tl_var *add_output(tl_pass_context *context, tl_node *node, const tl_type *type) {
    return node ? tl_allocated(context, tl_add_output(context->graph, node, type)) : NULL;
}

static void finish_before(tl_pass_context *context, tl_node *join) {
    tl_var *list = tl_input(join, 0), *result = join->outputs[0],
           *flag = tl_new_bool(context, stacks(join));
    tl_node *finish =
        flag ? insert(context, join, "tl::finish_rows", TL_VARS(list, flag, tl_input(join, 1)))
             : NULL;
    tl_var *is_joined = add_output(context, finish, tl_simple_type(TL_TYPE_BOOL));
    tl_var *joined = add_output(context, finish, result->type),
           *items = add_output(context, finish, list->type);
    tl_node *choice =
        context->out_of_memory ? NULL : insert(context, join, NULL, TL_VARS(is_joined));
    if (!tl_replace_var(context, result, add_output(context, choice, result->type))) return;
    tl_set_input(join, 0, items);
    tl_insert_before(join, choice->blocks[1]->yield);
    tl_append_input(context, choice->blocks[0]->yield, joined);
    tl_append_input(context, choice->blocks[1]->yield, result);
}

static void keep_as_rows(tl_pass_context *context, tl_node *construction, tl_node *join) {
    tl_var *list = construction->outputs[0];
    finish_before(context, join);
    for (tl_use *use = list->uses; use; use = use->next) {
        if (!TL_CALLS(use->user, "aten::append.t")) continue;
        use->user->callee = tl_callee_named("tl::append_row");
        tl_remove_output(use->user, 0);
    }
    while (construction->input_count > 0) {
        int last = construction->input_count - 1;
        insert(context, construction->next, "tl::append_row",
               TL_VARS(list, tl_input(construction, last)));
        tl_remove_input(construction, last);
    }
    tl_pass_note(context, join, "gathered a list's items as rows");
}

tl_status tl_gather_rows(tl_pass_context *context) {
    tl_aliases *aliases;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    TL_EACH_NODE(node, context->graph->body) {
        tl_node *join = TL_CALLS(node, "prim::ListConstruct") ? find_join(aliases, node) : NULL;
        if (join && !context->out_of_memory) keep_as_rows(context, node, join);
    }
    tl_aliases_free(aliases);
    return TL_OK;
}
