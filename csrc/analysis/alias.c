#include "analysis/alias.h"

#include "analysis/flow.h"
#include "base/alloc.h"

struct tl_aliases {
    tl_flow flow;
    int var_count; /* when the graph was analysed */
};

/* The work that one query may do, in nodes looked at; and how many in-place calls it looks through.
 */
enum { BUDGET = 1200, MOST_IN_PLACE_CALLS = 64 };

tl_status tl_analyse_aliases(const tl_graph *graph, tl_aliases **out, tl_error *err) {
    tl_aliases *aliases = tl_calloc(1, sizeof *aliases);
    if (!aliases) return tl_fail_memory(err);
    tl_flow *flow = &aliases->flow;
    aliases->var_count = graph->var_count;
    tl_flow_add_places(flow, graph->var_count);
    tl_place outside = tl_flow_add_outside(flow);
    for (int i = 0; i < graph->body->parameter_count; i++)
        tl_flow_pass(flow, outside, tl_place_of(0, graph->body->parameters[i]));
    TL_EACH_NODE(node, graph->body) tl_flow_add_node(flow, 0, node);
    tl_status status = tl_flow_solve(flow, err);
    if (status == TL_OK) *out = aliases;
    else tl_aliases_free(aliases);
    return status;
}

void tl_aliases_free(tl_aliases *aliases) {
    if (!aliases) return;
    tl_flow_release(&aliases->flow);
    tl_free(aliases);
}

/* With a negative index for a variable that the analysis has not seen. */
static tl_place place_of(const tl_aliases *aliases, const tl_var *var) {
    while (var->id >= aliases->var_count && var->producer && var->producer->kind == TL_NODE_REGION)
        var = tl_input(var->producer->blocks[0]->yield, var->index);
    tl_place place = tl_place_of(0, var);
    if (var->id >= aliases->var_count) place.index = -1;
    return place;
}

static uint32_t fate_of(const tl_aliases *aliases, const tl_var *var, bool deep) {
    tl_place place = place_of(aliases, var);
    if (!place.tags) return 0;
    if (place.index < 0) return var->is_constant ? TL_FATE_ESCAPES | TL_FATE_IDENTIFIED : ~0U;
    uint32_t fate = tl_flow_fate(&aliases->flow, place);
    if (deep) fate |= tl_flow_held_fate(&aliases->flow, place);
    return var->is_constant ? fate & (TL_FATE_ESCAPES | TL_FATE_IDENTIFIED) : fate;
}

static bool may_reach(const tl_aliases *aliases, const tl_var *a, bool deep, const tl_var *b) {
    tl_place first = place_of(aliases, a), second = place_of(aliases, b);
    if (!first.tags || !second.tags) return false;
    return first.index < 0 || second.index < 0 ||
           tl_flow_may_reach(&aliases->flow, first, deep, second);
}

bool tl_may_be_written(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) & TL_FATE_WRITTEN;
}

bool tl_may_be_rearranged(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, false) & TL_FATE_ITEMS_WRITTEN;
}

bool tl_may_be_reshaped(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) & TL_FATE_RESHAPED;
}

bool tl_may_escape(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) & TL_FATE_ESCAPES;
}

bool tl_may_be_outside(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) & TL_FATE_OUTSIDE;
}

bool tl_may_be_identified(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) & TL_FATE_IDENTIFIED;
}

bool tl_is_plain_value(const tl_aliases *aliases, const tl_var *var) {
    return fate_of(aliases, var, true) == 0;
}

bool tl_is_fresh(const tl_var *var) {
    while (var->producer && var->producer->kind == TL_NODE_REGION)
        var = tl_input(var->producer->blocks[0]->yield, var->index);
    const tl_node *node = var->producer;
    if (!node || node->kind != TL_NODE_CALL) return false;
    for (int i = 0; i < node->input_count; i++)
        if (tl_place_of(0, tl_input(node, i)).tags && tl_output_may_share(node, var->index, i))
            return false;
    return true;
}

bool tl_is_sole_reference(const tl_var *var) {
    for (int calls = 0; calls < MOST_IN_PLACE_CALLS; calls++) {
        const tl_node *node = var->producer;
        if (!node || var->use_count != 1 || var->uses->user->block != node->block) return false;
        if (!tl_returns_destination(node)) return tl_is_fresh(var);
        if (tl_node_reshapes(node)) return false;
        var = tl_input(node, 0);
    }
    return false;
}

bool tl_is_dense_tensor(const tl_aliases *aliases, const tl_var *tensor) {
    if (tl_may_be_reshaped(aliases, tensor)) return false;
    const tl_node *maker = tensor->producer;
    for (int calls = 0; maker && calls < MOST_IN_PLACE_CALLS && tl_returns_destination(maker);
         calls++)
        maker = tl_input(maker, 0)->producer;
    return maker && maker->kind == TL_NODE_CALL && maker->callee.form == TL_FORM_PLAIN &&
           maker->callee.op->row->plan && !tl_node_has_flag(maker, TL_MAY_OVERLAP);
}

/* Following uses. */

static bool may_store_into_container(const tl_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (tl_place_of(0, tl_input(node, i)).held_tags && tl_node_writes(node, i)) return true;
    return false;
}

typedef struct pursuit {
    tl_use_test *accept; /* may be NULL */
    void *data;
    bool stops_at_new_views;
    int budget;
} pursuit;

static bool all_uses(pursuit *p, const tl_var *var) {
    for (const tl_use *use = var->uses; use; use = use->next) {
        const tl_node *user = use->user;
        int input = (int)(use - user->inputs);
        p->budget -= 8 + user->input_count + user->output_count;
        if (p->budget < 0 || user->kind != TL_NODE_CALL || may_store_into_container(user))
            return false;
        if (p->accept && !p->accept(p->data, user, input)) return false;
        if (p->stops_at_new_views && tl_has_trait(user, TL_NEW_VIEW)) continue;
        for (int i = 0; i < user->output_count; i++)
            if (tl_place_of(0, user->outputs[i]).tags && tl_output_may_share(user, i, input) &&
                !all_uses(p, user->outputs[i]))
                return false;
    }
    return true;
}

bool tl_all_uses(const tl_var *var, tl_use_test *accept, void *data) {
    return all_uses(&(pursuit){accept, data, false, BUDGET}, var);
}

bool tl_may_be_told_apart(const tl_aliases *aliases, const tl_var *var) {
    pursuit p = {.stops_at_new_views = true, .budget = BUDGET};
    uint32_t fate = fate_of(aliases, var, true);
    return (fate & (TL_FATE_IDENTIFIED | TL_FATE_RESHAPED)) ||
           ((fate & TL_FATE_ESCAPES) && !all_uses(&p, var));
}

/* Searching nodes. */

typedef struct search search;
typedef bool node_test(search *s, const tl_node *node);
struct search {
    const tl_aliases *aliases;
    int *budget;
    const tl_var *var;
    bool deep; /* whether what `var` holds counts */
    const tl_node *other;
    uint32_t effects;
};

/* Whether the test holds for the node or one inside it, or the budget runs out. */
static bool any_within(search *s, const tl_node *node, node_test *test) {
    *s->budget -= 1 + node->input_count / 8;
    if (*s->budget < 0 || test(s, node)) return true;
    for (int b = 0; b < node->block_count; b++)
        for (const tl_node *inner = node->blocks[b]->first; inner; inner = inner->next)
            if (any_within(s, inner, test)) return true;
    return false;
}

static bool writes_var(search *s, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (tl_node_writes(node, i) &&
            may_reach(s->aliases, tl_input(node, i), tl_writes_through(node, i), s->var))
            return true;
    return false;
}

static bool touches_var(search *s, const tl_node *node) {
    if (node->kind != TL_NODE_CALL) return false;
    bool is_steady_tensor =
        s->var->type->kind == TL_TYPE_TENSOR && !tl_may_be_reshaped(s->aliases, s->var);
    if (is_steady_tensor && tl_node_has_flag(node, TL_METADATA_ONLY)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (may_reach(s->aliases, s->var, s->deep, tl_input(node, i))) return true;
    return false;
}

bool tl_node_may_write(const tl_aliases *aliases, const tl_node *node, const tl_var *var) {
    search s = {.aliases = aliases, .budget = &(int){BUDGET}, .var = var};
    return tl_may_be_written(aliases, var) && any_within(&s, node, writes_var);
}

bool tl_may_be_written_between(const tl_aliases *aliases, const tl_var *var, const tl_node *first,
                               const tl_node *last) {
    if (!tl_may_be_written(aliases, var)) return false;
    search s = {.aliases = aliases, .budget = &(int){BUDGET}, .var = var};
    for (const tl_node *node = last; node != first;) {
        if (node->previous) {
            node = node->previous;
            if (node != first && any_within(&s, node, writes_var)) return true;
        } else {
            node = node->block->owner;
            if (!node || (node->kind == TL_NODE_LOOP && any_within(&s, node, writes_var)))
                return true;
        }
    }
    return false;
}

static bool writes_what_other_touches(search *s, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        if (!tl_node_writes(node, i)) continue;
        search inner = {.aliases = s->aliases,
                        .budget = s->budget,
                        .var = tl_input(node, i),
                        .deep = tl_writes_through(node, i)};
        if (any_within(&inner, s->other, touches_var)) return true;
    }
    return false;
}

static bool uses_output_of_other(search *s, const tl_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (tl_input(node, i)->producer == s->other) return true;
    return false;
}

/* As they matter for order: a raise is just an error, and only writes that outlast an error count.
 */
static bool gather_effects(search *s, const tl_node *node) {
    bool is_raise = node->kind == TL_NODE_CALL && tl_node_raises(node);
    s->effects |=
        is_raise ? TL_EFFECT_MAY_RAISE : tl_own_effects(node) & ~(uint32_t)TL_EFFECT_WRITES;
    for (int i = 0; i < node->input_count; i++)
        if (tl_node_writes(node, i) && tl_may_be_outside(s->aliases, tl_input(node, i)))
            s->effects |= TL_EFFECT_WRITES;
    return false;
}

static bool is_lasting(uint32_t effects) {
    return effects & (TL_EFFECT_WRITES | TL_EFFECT_VISIBLE);
}

static bool commute(const tl_aliases *aliases, const tl_node *a, const tl_node *b, int *budget) {
    search sides[2] = {{.aliases = aliases, .budget = budget, .other = b},
                       {.aliases = aliases, .budget = budget, .other = a}};
    for (int side = 0; side < 2; side++) {
        const tl_node *node = side ? b : a;
        if (any_within(&sides[side], node, uses_output_of_other) ||
            any_within(&sides[side], node, writes_what_other_touches) ||
            any_within(&sides[side], node, gather_effects))
            return false;
    }
    uint32_t first = sides[0].effects, second = sides[1].effects;
    return !(first & second & (TL_EFFECT_VISIBLE | TL_EFFECT_RANDOM)) &&
           !(is_lasting(first) && (second & TL_EFFECT_MAY_RAISE)) &&
           !(is_lasting(second) && (first & TL_EFFECT_MAY_RAISE));
}

bool tl_nodes_commute(const tl_aliases *aliases, const tl_node *a, const tl_node *b) {
    return commute(aliases, a, b, &(int){BUDGET});
}

bool tl_can_move_down(const tl_aliases *aliases, const tl_node *node, const tl_node *position) {
    int budget = BUDGET;
    if (node == position) return true;
    for (const tl_node *next = node->next; next != position; next = next->next)
        if (!next || !commute(aliases, node, next, &budget)) return false;
    return true;
}
