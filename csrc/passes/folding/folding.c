/* The folding that every compile does. Attributes decide branches, and dead branches hide writes to
 * attributes (a norm's running statistics, behind `training`), so the two take turns. */
#include "ir/inspect.h"
#include "passes/autograd.h"
#include "passes/folding/attributes.h"
#include "passes/folding/catalogue.h"
#include "passes/folding/conjugates.h"
#include "passes/pipeline.h"
#include "passes/simplify/simplify.h"

/* Real models need four. Stopping early leaves more to do at run time, and is never wrong. */
enum { MOST_ROUNDS = 32 };

static const tl_simplification *const always_on[] = {&tl_fold_constants, &tl_fold_branches,
                                                     &tl_fold_type_tests, &tl_fold_tuples,
                                                     &tl_fold_split_sizes};

static tl_status fold_in_rounds(tl_module *module, tl_folded_calls *folded, tl_error *err) {
    bool changed = true;
    for (int round = 0; changed && round < MOST_ROUNDS; round++) {
        changed = false;
        TL_TRY(tl_fold_attributes(module, &changed, err));

        for (int m = 0; m < module->method_count; m++) {
            tl_pass_context context = {
                .module = module, .graph = module->methods[m].graph, .err = err};
            TL_TRY(tl_simplify(&context, always_on, TL_COUNT_OF(always_on), folded, NULL));
            changed |= context.change_count > 0;
        }
    }
    return TL_OK;
}

static tl_status fold_until_stable(tl_module *module, tl_error *err) {
    tl_folded_calls folded = {0};
    tl_status status = fold_in_rounds(module, &folded, err);
    tl_arena_release(&folded.arena);
    return status;
}

/* How surely a method can never run. The surest are given up first, since the writes that they
 * would have made may be all that keeps a branch of another alive. */
typedef enum doom { RUNS, REQUIRED, IN_A_BRANCH, CERTAIN } doom;

static doom doom_of(const tl_method *method) {
    doom worst = RUNS;
    bool does_more = false;
    TL_EACH_NODE(node, method->graph->body) {
        if (node->kind != TL_NODE_UNSUPPORTED) does_more |= node->kind != TL_NODE_YIELD;
        else if (!node->block->owner) worst = CERTAIN;
        else worst = TL_MAX(worst, method->required ? REQUIRED : IN_A_BRANCH);
    }
    return does_more ? worst : RUNS;
}

/* Leaves nothing of a method but its unsupported nodes, which are all that anyone will ask of it.
 */
static tl_status give_up(tl_graph *graph, tl_error *err) {
    tl_node *yield = graph->body->yield, *last = yield->previous;
    tl_var *undefined = tl_undefined_new(graph, tl_input(yield, 0)->type);
    if (!undefined) return tl_fail_memory(err);
    tl_set_input(yield, 0, undefined);
    for (const tl_node *node = graph->body->first; node != last->next;
         node = tl_walk_next(node, graph->body)) {
        if (node->kind != TL_NODE_UNSUPPORTED) continue;
        tl_node *bare = tl_node_new(graph, TL_NODE_UNSUPPORTED, NULL, 0);
        if (!bare) return tl_fail_memory(err);
        bare->label = node->label;
        bare->advice = node->advice;
        bare->source = node->source;
        tl_insert_before(bare, yield);
    }
    for (const tl_node *kept = last->next; kept->previous;) tl_remove_node(kept->previous);
    return TL_OK;
}

/* A clone holds none of the nodes and constants that were dropped. */
tl_status tl_compact_method(tl_method *method, tl_error *err) {
    tl_graph *clone = tl_graph_clone(method->graph);
    if (!clone) return tl_fail_memory(err);
    tl_graph_free(method->graph);
    method->graph = clone;
    TL_TRY(tl_verify_graph(clone, err));
    return tl_mark_written_conjugates(clone, err);
}

/* What is unsupported may be in a branch that only gradients take. A plain call then still runs. */
static tl_status settle_without_gradients(tl_module *module, tl_error *err) {
    bool any = false;
    for (int m = 0; m < module->method_count; m++) {
        tl_graph *graph = module->methods[m].graph;
        bool has_changed = false;
        if (doom_of(&module->methods[m]) != RUNS && !tl_takes_gradients(graph))
            TL_TRY(tl_drop_autograd(graph, &has_changed, err));
        if (has_changed)
            TL_TRY(tl_note_lost_gradient_modes(
                graph, "with gradients on, it needs operators that tvmlite does not support", err));
        any |= has_changed;
    }
    return any ? fold_until_stable(module, err) : TL_OK;
}

static tl_status fold_module(tl_module *module, tl_error *err) {
    for (int m = 0; m < module->method_count; m++)
        if (tl_takes_gradients(module->methods[m].graph))
            TL_TRY(tl_expose_requirements(module->methods[m].graph, err));
    TL_TRY(fold_until_stable(module, err));
    TL_TRY(settle_without_gradients(module, err));
    for (doom level = CERTAIN; level > REQUIRED; level--) {
        bool any = false;
        for (int m = 0; m < module->method_count; m++) {
            if (doom_of(&module->methods[m]) < level) continue;
            TL_TRY(give_up(module->methods[m].graph, err));
            any = true;
        }
        if (any) TL_TRY(fold_until_stable(module, err));
    }
    for (int m = 0; m < module->method_count; m++)
        TL_TRY(tl_compact_method(&module->methods[m], err));
    return TL_OK;
}

tl_status tl_fold_module(tl_module *module, tl_error *err) {
    return tl_fold_with_catalogue(module, fold_module, err);
}
