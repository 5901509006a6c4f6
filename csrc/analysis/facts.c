#include "analysis/facts.h"

#include <string.h>

#include "analysis/flow.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

typedef struct tl_fact {
    tl_var *value;     /* what it equals, or NULL */
    tl_kinds excluded; /* of a tensor, or of each tensor in a list */
    bool was_exposed;
} fact;

typedef struct tl_undo {
    int id;
    fact before;
} undo;

void tl_facts_release(tl_facts *facts) {
    tl_free(facts->of_var);
    tl_free(facts->log);
}

static fact fact_of(const tl_facts *facts, const tl_var *var) {
    return (size_t)var->id < facts->var_count ? facts->of_var[var->id] : (fact){0};
}

/* NULL means no memory. */
static fact *entry_for(tl_facts *facts, const tl_var *var) {
    size_t count = (size_t)facts->context->graph->var_count;
    if ((size_t)var->id >= facts->var_count) {
        if (!tl_grow(&facts->of_var, &facts->var_capacity, count, sizeof(fact)))
            return tl_allocated(facts->context, NULL);
        memset(facts->of_var + facts->var_count, 0, (count - facts->var_count) * sizeof(fact));
        facts->var_count = count;
    }
    return &facts->of_var[var->id];
}

/* The same, for a change that lasts to the end of the scope. */
static fact *scoped_entry_for(tl_facts *facts, const tl_var *var) {
    fact *entry = entry_for(facts, var);
    if (!entry || !tl_grow(&facts->log, &facts->log_capacity, facts->log_count + 1, sizeof(undo)))
        return tl_allocated(facts->context, NULL);
    facts->log[facts->log_count++] = (undo){var->id, *entry};
    return entry;
}

void tl_close_scope(tl_facts *facts, size_t scope) {
    while (facts->log_count > scope) {
        undo last = facts->log[--facts->log_count];
        last.before.was_exposed = facts->of_var[last.id].was_exposed;
        facts->of_var[last.id] = last.before;
    }
}

void tl_assume_equal(tl_facts *facts, const tl_var *var, tl_var *value) {
    fact *entry = var->is_constant ? NULL : scoped_entry_for(facts, var);
    if (entry) entry->value = value;
}

void tl_substitute_known_inputs(tl_facts *facts, tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        tl_var *input = tl_input(node, i), *value = input;
        while (fact_of(facts, value).value) value = fact_of(facts, value).value;
        if (value == input) continue;
        if (value != fact_of(facts, input).value) tl_assume_equal(facts, input, value);
        tl_set_input(node, i, value);
    }
}

/* Ranks and dtypes. */

tl_kinds tl_known_kinds(const tl_facts *facts, const tl_var *tensor) {
    if (tl_is_constant_of(tensor, TL_TAG_TENSOR)) {
        const tl_layout *layout = &tensor->constant.tensor->layout;
        return (tl_kinds){1U << layout->rank, 1U << layout->dtype};
    }
    tl_kinds excluded = fact_of(facts, tensor).excluded;
    return (tl_kinds){TL_ANY_RANK & ~excluded.ranks, TL_ANY_DTYPE & ~excluded.dtypes};
}

/* How far a question follows definitions. */
enum { MOST_STEPS = 6 };

static void narrow(tl_facts *facts, const tl_var *tensor, tl_kinds kinds) {
    for (int step = 0; tensor && step < MOST_STEPS; step++) {
        tl_kinds known = tl_known_kinds(facts, tensor);
        tl_kinds left = {known.ranks & kinds.ranks, known.dtypes & kinds.dtypes};
        /* If nothing is left, the code cannot be reached. */
        if (!left.ranks || !left.dtypes || tensor->is_constant) return;
        if (left.ranks == known.ranks && left.dtypes == known.dtypes) return;
        fact *entry =
            tl_may_be_reshaped(facts->aliases, tensor) ? NULL : scoped_entry_for(facts, tensor);
        if (!entry) return;
        entry->excluded = (tl_kinds){~left.ranks, ~left.dtypes};
        tensor = tensor->producer ? tl_input_of_same_rank(facts, tensor->producer) : NULL;
        kinds.dtypes = TL_ANY_DTYPE;
    }
}

/* A condition that holds just if the rank, or the dtype, of a tensor is in a set. One that is
 * constant has no tensor, and the full or the empty set. */
typedef struct test {
    const tl_var *tensor;
    bool of_dtype;
    uint32_t set;
} test;

static bool holds_for(const tl_node *node, int64_t a, int64_t b) {
    if (tl_node_is_one_of(node, "eq le ge") && a == b) return true;
    return (a < b && tl_node_is_one_of(node, "ne lt le")) ||
           (a > b && tl_node_is_one_of(node, "ne gt ge"));
}

static bool read_query(const tl_var *var, test *t) {
    const tl_node *dtype = tl_defined_by(var, "prim::dtype");
    const tl_node *query = dtype ? dtype : tl_defined_by(var, "aten::dim");
    if (query) *t = (test){tl_input(query, 0), dtype != NULL, 0};
    return query != NULL;
}

static bool read_comparison(const tl_node *node, test *t) {
    int side = tl_input(node, 0)->is_constant;
    const tl_var *limit = tl_input(node, !side);
    if (!tl_is_constant_of(limit, TL_TAG_INT) || !read_query(tl_input(node, side), t)) return false;
    for (int n = 0; n <= TL_MAX_RANK; n++)
        if (side ? holds_for(node, limit->constant.i, n) : holds_for(node, n, limit->constant.i))
            t->set |= 1U << n;
    return true;
}

static bool read_membership(const tl_node *node, test *t) {
    if (!tl_is_constant_of(tl_input(node, 0), TL_TAG_LIST) || !read_query(tl_input(node, 1), t))
        return false;
    const tl_list *list = tl_input(node, 0)->constant.list;
    for (int64_t i = 0; i < list->count; i++)
        if (list->items[i].i >= 0 && list->items[i].i <= TL_MAX_RANK)
            t->set |= 1U << list->items[i].i;
    return true;
}

static bool read_test(const tl_var *condition, int steps, test *t);

/* `and`, `or` and conditional expressions. */
static bool read_choice(const tl_var *condition, int steps, test *t) {
    const tl_node *node = condition->producer;
    if (!read_test(tl_input(node, 0), steps, t)) return false;
    uint32_t set = 0;
    for (int b = 0; b < 2; b++) {
        test way;
        if (!read_test(tl_input(node->blocks[b]->yield, condition->index), steps, &way))
            return false;
        if (way.tensor && (way.tensor != t->tensor || way.of_dtype != t->of_dtype)) return false;
        set |= way.set & (b == 0 ? t->set : ~t->set);
    }
    t->set = set;
    return true;
}

static bool read_test(const tl_var *condition, int steps, test *t) {
    *t = (test){.set = condition->constant.i ? ~0U : 0};
    const tl_node *node = condition->producer;
    if (!node || steps == 0) return tl_is_constant_of(condition, TL_TAG_BOOL);
    if (node->kind == TL_NODE_IF) return read_choice(condition, steps - 1, t);
    if (tl_node_is_one_of(node, "eq.int ne.int lt.int le.int gt.int ge.int"))
        return read_comparison(node, t);
    if (tl_node_is_one_of(node, "__contains__.int_list")) return read_membership(node, t);
    if (tl_node_is_one_of(node, "is_floating_point")) {
        *t = (test){tl_input(node, 0), true, TL_FLOAT_DTYPES};
        return true;
    }
    if (!tl_node_is_one_of(node, "__not__") || !read_test(tl_input(node, 0), steps - 1, t))
        return false;
    t->set = ~t->set;
    return true;
}

bool tl_decide(const tl_facts *facts, const tl_var *condition, bool *holds) {
    test t;
    if (!read_test(condition, MOST_STEPS, &t) || !t.tensor) return false;
    tl_kinds known = tl_known_kinds(facts, t.tensor);
    uint32_t possible = t.of_dtype ? known.dtypes : known.ranks;
    *holds = (possible & t.set) != 0;
    return !*holds || (possible & ~t.set) == 0;
}

static void assume(tl_facts *facts, const tl_var *condition, bool holds, int steps) {
    if (condition->is_constant) return;
    tl_assume_equal(facts, condition, tl_new_bool(facts->context, holds));
    test t;
    if (read_test(condition, steps, &t) && t.tensor) {
        uint32_t set = holds ? t.set : ~t.set;
        narrow(facts, t.tensor,
               t.of_dtype ? (tl_kinds){TL_ANY_RANK, set} : (tl_kinds){set, TL_ANY_DTYPE});
    }
    const tl_node *node = condition->producer;
    if (!node || steps == 0) return;
    if (tl_node_is_one_of(node, "__not__")) assume(facts, tl_input(node, 0), !holds, steps - 1);
    if (tl_node_is_one_of(node, holds ? "eq.int" : "ne.int") &&
        tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        tl_assume_equal(facts, tl_input(node, 0), tl_input(node, 1));
    /* If one way gives the opposite, the If went the other. */
    for (int b = 0; node->kind == TL_NODE_IF && b < 2; b++) {
        const tl_var *result = tl_input(node->blocks[b]->yield, condition->index);
        if (!tl_is_constant_of(result, TL_TAG_BOOL) || (result->constant.i != 0) == holds) continue;
        assume(facts, tl_input(node, 0), b == 1, steps - 1);
        assume(facts, tl_input(node->blocks[!b]->yield, condition->index), holds, steps - 1);
        break;
    }
}

void tl_assume(tl_facts *facts, const tl_var *condition, bool holds) {
    assume(facts, condition, holds, MOST_STEPS);
}

/* A block's facts end with it, so those of its results are noted on its yield's behalf: for each
 * output of an If, what both ways exclude. */
static void learn_from_yield(tl_facts *facts, const tl_node *yield) {
    const tl_node *owner = yield->block->owner;
    for (int i = 0; owner && owner->kind == TL_NODE_IF && i < owner->output_count; i++) {
        const tl_var *result = tl_input(yield, i);
        tl_kinds kinds = result->is_undefined ? (tl_kinds){0, 0} : tl_known_kinds(facts, result);
        fact *entry = entry_for(facts, owner->outputs[i]);
        if (!entry) return;
        if (yield->block == owner->blocks[0]) entry->excluded = (tl_kinds){~0U, ~0U};
        entry->excluded.ranks &= ~kinds.ranks;
        entry->excluded.dtypes &= ~kinds.dtypes;
        if (yield->block == owner->blocks[1] && entry->excluded.ranks == ~0U)
            entry->excluded = (tl_kinds){0, 0};
    }
}

void tl_learn_from_node(tl_facts *facts, const tl_node *node) {
    if (node->kind == TL_NODE_YIELD) learn_from_yield(facts, node);
    for (int b = 0; node->kind == TL_NODE_IF && b < 2; b++)
        if (tl_block_raises(node->blocks[b])) tl_assume(facts, tl_input(node, 0), b == 1);
    if (node->kind != TL_NODE_CALL) return;
    const tl_node *sizes = tl_node_calls(node, "prim::ListUnpack", TL_FORM_PLAIN)
                               ? tl_defined_by(tl_input(node, 0), "aten::size")
                               : NULL;
    if (sizes && node->output_count <= TL_MAX_RANK &&
        !tl_may_be_rearranged(facts->aliases, tl_input(node, 0)))
        narrow(facts, tl_input(sizes, 0), (tl_kinds){1U << node->output_count, TL_ANY_DTYPE});
    if (node->output_count == 0) return;
    tl_kinds kinds = tl_infer_kinds(facts, node);
    for (int i = 0; i < node->output_count; i++)
        if (!tl_may_be_rearranged(facts->aliases, node->outputs[i]))
            narrow(facts, node->outputs[i], kinds);
}

/* Uses. */

bool tl_list_is_as_made(const tl_facts *facts, const tl_var *list, const tl_node *node) {
    if (!tl_may_be_rearranged(facts->aliases, list)) return true;
    if (!list->producer || tl_was_exposed(facts, list)) return false;
    for (const tl_block *block = node->block; block != list->producer->block;
         block = block->owner->block)
        if (block->owner->kind == TL_NODE_LOOP) return false;
    return true;
}

bool tl_was_exposed(const tl_facts *facts, const tl_var *var) {
    return fact_of(facts, var).was_exposed;
}

static bool only_reads(const tl_node *node, int input) {
    if (node->kind != TL_NODE_CALL || (tl_own_effects(node) & TL_EFFECT_WRITES)) return false;
    for (int i = 0; i < node->output_count; i++)
        if ((tl_type_tags(node->outputs[i]->type) & TL_CONTAINER_TAGS) &&
            tl_output_may_share(node, i, input))
            return false;
    return true;
}

void tl_note_exposed_inputs(tl_facts *facts, const tl_node *node) {
    enum { MOST_READ = 16 };
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (input->type->kind != TL_TYPE_LIST ||
            (node->input_count <= MOST_READ && only_reads(node, i)))
            continue;
        fact *entry = entry_for(facts, input);
        if (entry) entry->was_exposed = true;
    }
}
