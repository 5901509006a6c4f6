/* Moves what every trip of a loop would compute alike to before the loop.
 *
 * What may raise moves only if the first trip would have reached it before any print, any check of
 * the script's and any write that outlasts an error; and then under a test that there is a first
 * trip. */
#include "analysis/reuse.h"
#include "ir/rewrite.h"

/* A guard adds a level, and each level looks at all that it holds. */
enum { MOST_DEPTH = 16 };

typedef struct hoisting {
    tl_pass_context *context;
    const tl_aliases *aliases;
    tl_node *loop;
    bool is_guarded; /* whether reaching the loop means that it runs */
} hoisting;

static bool is_invariant(const hoisting *h, const tl_node *node) {
    uint32_t allowed = TL_EFFECT_MAY_RAISE | (tl_node_raises(node) ? TL_EFFECT_VISIBLE : 0);
    if (node->kind == TL_NODE_LOOP || (tl_own_effects(node) & ~allowed)) return false;
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (tl_is_defined_in(input, h->loop->blocks[0])) return false;
        if (tl_may_see_write(h->aliases, node, i) && tl_node_may_write(h->aliases, h->loop, input))
            return false;
    }
    for (int b = 0; b < node->block_count; b++)
        for (const tl_node *inner = node->blocks[b]->first; inner; inner = inner->next)
            if (!is_invariant(h, inner)) return false;
    return true;
}

static bool must_precede_errors(const hoisting *h, const tl_node *node) {
    if (tl_own_effects(node) & TL_EFFECT_VISIBLE) return true;
    for (int i = 0; i < node->input_count; i++)
        if (tl_node_writes(node, i) && tl_may_be_outside(h->aliases, tl_input(node, i)))
            return true;
    for (int b = 0; b < node->block_count; b++)
        for (const tl_node *inner = node->blocks[b]->first; inner; inner = inner->next)
            if (must_precede_errors(h, inner)) return true;
    return false;
}

static bool is_positive(const tl_var *var) {
    return (tl_is_constant_of(var, TL_TAG_INT) || tl_is_constant_of(var, TL_TAG_BOOL)) &&
           var->constant.i > 0;
}

static tl_var *has_first_trip(tl_pass_context *context, tl_node *loop) {
    const tl_type *type = tl_simple_type(TL_TYPE_BOOL);
    tl_var *trips = tl_input(loop, 0), *condition = tl_input(loop, 1);
    if (is_positive(trips)) return condition;
    tl_var *any = TL_NEW_CALL(context, loop, "aten::gt.int", type, trips, tl_new_int(context, 0));
    return is_positive(condition)
               ? any
               : TL_NEW_CALL(context, loop, "aten::__and__.bool", type, any, condition);
}

/* Puts the loop in an If that otherwise gives the initial values. */
static bool guard(hoisting *h) {
    tl_pass_context *context = h->context;
    tl_node *loop = h->loop;
    tl_var *runs = has_first_trip(context, loop);
    tl_node *choice =
        runs ? tl_allocated(context, tl_node_new(context->graph, TL_NODE_IF, &runs, 1)) : NULL;
    if (!choice) return false;
    choice->source = loop->source;
    tl_insert_before(choice, loop);
    tl_insert_before(loop, choice->blocks[0]->yield);
    for (int i = 0; i < loop->output_count; i++) {
        tl_var *last = loop->outputs[i];
        tl_var *output = tl_allocated(context, tl_add_output(context->graph, choice, last->type));
        if (!output) return false;
        output->name = last->name;
        tl_replace_uses(last, output);
        tl_append_input(context, choice->blocks[0]->yield, last);
        tl_append_input(context, choice->blocks[1]->yield, tl_input(loop, i + 2));
    }
    return h->is_guarded = !context->out_of_memory;
}

static void hoist_from(hoisting *h) {
    const tl_block *body = h->loop->blocks[0];
    bool errors_can_move = true;
    for (tl_node *node = body->first, *next; node != body->yield; node = next) {
        next = node->next;
        bool moves = is_invariant(h, node) && tl_outputs_are_interchangeable(h->aliases, node);
        /* A cast holds only after the check that justifies it, and its users rely on it. */
        bool may_fail = tl_node_effects(node) ||
                        TL_CALLS(node, "prim::unchecked_cast", "prim::unchecked_unwrap_optional");
        if (moves && may_fail) moves = errors_can_move && (h->is_guarded || guard(h));
        if (moves) {
            tl_insert_before(node, h->loop);
            h->context->change_count++;
        } else if (errors_can_move) {
            errors_can_move = !must_precede_errors(h, node);
        }
    }
}

/* Returns whether the blocks in `block` are few enough levels deep for loops to be looked at. */
static bool hoist_in_block(tl_pass_context *context, const tl_aliases *aliases, tl_block *block,
                           int depth) {
    if (depth > MOST_DEPTH) return false;
    bool all_shallow = true;
    for (tl_node *node = block->first, *next; node && !context->out_of_memory; node = next) {
        next = node->next;
        bool shallow = true;
        for (int b = 0; b < node->block_count; b++)
            shallow &= hoist_in_block(context, aliases, node->blocks[b], depth + 1);
        if (shallow && node->kind == TL_NODE_LOOP && !context->out_of_memory)
            hoist_from(
                &(hoisting){context, aliases, node,
                            is_positive(tl_input(node, 0)) && is_positive(tl_input(node, 1))});
        all_shallow &= shallow;
    }
    return all_shallow;
}

static tl_status hoist_invariants(tl_pass_context *context) {
    tl_aliases *aliases = NULL;
    TL_TRY(tl_analyse_aliases(context->graph, &aliases, context->err));
    hoist_in_block(context, aliases, context->graph->body, 0);
    tl_aliases_free(aliases);
    return TL_OK;
}

const tl_pass tl_hoist_invariants = {"loop_invariants", hoist_invariants};
