/* Removes the copies that nobody can tell from their source, and notes why each of the others
 * stays.
 *
 * The walk goes up the graph, so a copy is judged by its uses as they are once the later copies
 * have gone. */
#include "analysis/lowered_copies.h"
#include "analysis/observers.h"
#include "ir/rewrite.h"

typedef struct judgement {
    const tl_aliases *aliases;
    const tl_node *copy;
    const char *objection;
} judgement;

/* The rank that the steps insist on: 0 for any, -1 if they disagree. */
static int required_rank(const tl_node *copy) {
    int64_t rank = 0;
    for (int step = 0; step < tl_step_count(copy); step++) {
        tl_value order = tl_step_arg(copy, step, TL_STEP_ORDER);
        if (tl_is_none(order) || order.list->count == 0) continue;
        if (rank && rank != order.list->count) return -1;
        rank = order.list->count;
    }
    return (int)rank;
}

static bool reorders(const tl_node *copy) {
    for (int step = 0; step < tl_step_count(copy); step++)
        if (!tl_is_none(tl_step_arg(copy, step, TL_STEP_ORDER))) return true;
    return false;
}

static bool is_in_inner_loop(const tl_node *user, const tl_node *copy) {
    for (const tl_block *block = user->block; block != copy->block; block = block->owner->block)
        if (block->owner->kind == TL_NODE_LOOP) return true;
    return false;
}

static bool only_reads(void *data, const tl_node *user, int input) {
    judgement *j = data;
    const tl_var *source = tl_input(j->copy, 0);
    if (tl_node_writes(user, input)) j->objection = "it is written";
    else if (tl_may_be_identified(j->aliases, tl_input(user, input)))
        j->objection = "its identity is compared";
    else if (tl_node_may_write(j->aliases, user, source) ||
             tl_may_be_written_between(j->aliases, source, j->copy, user))
        j->objection = "its source may be written while it lives";
    else if (reorders(j->copy) && is_in_inner_loop(user, j->copy))
        j->objection = "it arranges memory for a loop";
    return !j->objection;
}

/* The copy's one user, if that maps each element to one of a new tensor. */
static tl_node *unary_user(const tl_var *result) {
    tl_node *user = result->use_count == 1 ? result->uses->user : NULL;
    bool is_unary = user && tl_node_has_flag(user, TL_ELEMENTWISE) &&
                    user->callee.form == TL_FORM_PLAIN && user->input_count == 1;
    return is_unary ? user : NULL;
}

static bool changes_strides(const tl_observers *observers, const tl_node *copy) {
    tl_observation level = tl_observation_of(observers, copy->outputs[0]);
    if (level == TL_UNOBSERVED) return false;
    return reorders(copy) || (level == TL_STRIDES_OBSERVED &&
                              !tl_is_dense_tensor(observers->aliases, tl_input(copy, 0)));
}

/* NULL if the source can stand for the copy, strides apart. */
static const char *objection_to_sharing(const tl_aliases *aliases, const tl_node *copy) {
    const tl_var *source = tl_input(copy, 0), *result = copy->outputs[0];
    if (tl_copy_may_cast(copy)) return "it may change the dtype";
    if (required_rank(copy) < 0 || source->is_constant)
        return "it could not be worked out in advance";
    if (tl_is_sole_reference(source) && tl_is_dense_tensor(aliases, source) &&
        !tl_may_be_identified(aliases, result) && !tl_may_be_reshaped(aliases, result))
        return NULL;
    judgement j = {aliases, copy, NULL};
    if (tl_all_uses(result, only_reads, &j)) return NULL;
    return j.objection ? j.objection : "it is returned, stored or carried out of its block";
}

static bool settle_after(tl_pass_context *context, tl_node *user) {
    tl_var *result = user->outputs[0];
    tl_var *settled = TL_NEW_CALL(context, user->next, "tl::settle_strides", result->type, result);
    if (!settled) return false;
    tl_replace_uses(result, settled);
    tl_set_input(settled->producer, 0, result);
    return true;
}

static bool remove_clone(tl_observers *observers, tl_node *node) {
    if (!tl_is_lowered_copy(node)) return false;
    tl_pass_context *context = observers->context;
    tl_var *source = tl_input(node, 0), *result = node->outputs[0];
    const char *objection = objection_to_sharing(observers->aliases, node);
    if (!objection && changes_strides(observers, node)) {
        tl_node *user = reorders(node) ? NULL : unary_user(result);
        if (!user || !settle_after(context, user))
            objection = "the strides that it gives can be observed";
    }
    if (objection) {
        tl_pass_note(context, node, "%s stays: %s", node->label, objection);
        return false;
    }
    tl_pass_note(context, node, "%s removed", node->label);
    tl_observe(observers, source, tl_observation_of(observers, result));
    int rank = required_rank(node);
    if (rank > 0)
        source = TL_NEW_CALL(context, node, "tl::require_rank", result->type, source,
                             tl_new_int(context, rank));
    return tl_replace_node(context, node, source);
}

static tl_status remove_clones(tl_pass_context *context) {
    tl_aliases *aliases = NULL;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    tl_observers observers;
    tl_find_observers(&observers, context, aliases, remove_clone);
    tl_observers_release(&observers);
    tl_aliases_free(aliases);
    return TL_OK;
}

const tl_pass tl_remove_clones = {"remove_clones", remove_clones};
