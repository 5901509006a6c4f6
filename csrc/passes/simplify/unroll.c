/* Unrolls short loops of a constant number of trips, where that lets list and shape work fold. */
#include <string.h>

#include "base/alloc.h"
#include "passes/simplify/simplify.h"

enum { MOST_TRIPS = 16, MOST_NODES = 512 };

static bool indexes_known_list(const tl_node *node) {
    if (!TL_CALLS(node, "aten::__getitem__.t") || tl_input(node, 1)->is_constant) return false;
    return tl_input(node, 0)->is_constant ||
           tl_defined_by(tl_input(node, 0), "prim::ListConstruct");
}

static bool is_worth_unrolling(const tl_block *body, int64_t trips) {
    bool computes_tensors = false, indexes = false;
    int64_t size = 0;
    TL_EACH_NODE(node, body) {
        size += trips;
        if (size > MOST_NODES || node->kind == TL_NODE_LOOP) return false;
        indexes |= indexes_known_list(node);
        for (int i = 0; i < node->output_count; i++)
            computes_tensors |= node->outputs[i]->type->kind == TL_TYPE_TENSOR;
    }
    return trips == 1 || indexes || !computes_tensors;
}

/* Entries that earlier loops left are for variables that are gone. */
static bool make_room_for_copies(tl_simplifier *s) {
    size_t count = (size_t)s->context->graph->var_count;
    if (!tl_grow(&s->copies, &s->copy_capacity, count, sizeof *s->copies))
        return tl_allocated(s->context, NULL);
    memset(s->copies + s->copy_count, 0, (count - s->copy_count) * sizeof *s->copies);
    s->copy_count = count;
    return true;
}

/* Puts a copy of the body before the loop, and has the loop start from its results. */
static bool peel(tl_simplifier *s, tl_node *loop, int64_t trip) {
    const tl_block *body = loop->blocks[0];
    s->copies[body->parameters[0]->id] = tl_new_int(s->context, trip);
    for (int i = 0; i < loop->output_count; i++)
        s->copies[body->parameters[i + 1]->id] = tl_input(loop, i + 2);
    for (const tl_node *node = body->first; node != body->yield; node = node->next) {
        tl_node *copy = tl_allocated(s->context, tl_node_copy(s->context->graph, node, s->copies));
        if (!copy) return false;
        tl_insert_before(copy, loop);
    }
    for (int i = 0; i < loop->output_count; i++) {
        tl_var *result = tl_input(body->yield, i + 1);
        tl_set_input(loop, i + 2, s->copies[result->id] ? s->copies[result->id] : result);
    }
    return true;
}

static bool unroll(tl_simplifier *s, tl_node *node) {
    if (node->kind != TL_NODE_LOOP || !tl_is_constant_of(tl_input(node, 0), TL_TAG_INT))
        return false;
    int64_t trips = tl_input(node, 0)->constant.i;
    const tl_block *body = node->blocks[0];
    if (trips < 1 || trips > MOST_TRIPS || !tl_is_constant_bool(tl_input(node, 1), true) ||
        !tl_is_constant_bool(tl_input(body->yield, 0), true) || !is_worth_unrolling(body, trips) ||
        !make_room_for_copies(s))
        return false;
    for (int64_t trip = 0; trip < trips; trip++)
        if (!peel(s, node, trip)) return false;
    for (int i = 0; i < node->output_count; i++)
        tl_replace_uses(node->outputs[i], tl_input(node, i + 2));
    return tl_drop_node(s->context, node);
}

const tl_simplification tl_unroll_loops = {"unroll", .control = unroll};
