#include "analysis/knowledge.h"

#include <string.h>

#include "analysis/flow.h"
#include "base/alloc.h"
#include "ir/rewrite.h"

typedef struct tl_var_knowledge {
    tl_var *value;     /* what it equals, or NULL */
    tl_kinds excluded; /* of a tensor, or of each tensor in a list */
    bool was_exposed;
} var_knowledge;

typedef struct tl_undo {
    int id;
    var_knowledge before;
} undo;

void tl_knowledge_release(tl_knowledge *knowledge) {
    tl_free(knowledge->of_var);
    tl_free(knowledge->log);
}

static var_knowledge known_of(const tl_knowledge *knowledge, const tl_var *var) {
    return (size_t)var->id < knowledge->var_count ? knowledge->of_var[var->id] : (var_knowledge){0};
}

/* NULL means no memory. */
static var_knowledge *entry_for(tl_knowledge *knowledge, const tl_var *var) {
    size_t count = (size_t)knowledge->context->graph->var_count;
    if ((size_t)var->id >= knowledge->var_count) {
        if (!tl_grow(&knowledge->of_var, &knowledge->var_capacity, count, sizeof(var_knowledge)))
            return tl_allocated(knowledge->context, NULL);
        memset(knowledge->of_var + knowledge->var_count, 0,
               (count - knowledge->var_count) * sizeof(var_knowledge));
        knowledge->var_count = count;
    }
    return &knowledge->of_var[var->id];
}

/* The same, for a change that lasts to the end of the scope. */
static var_knowledge *scoped_entry_for(tl_knowledge *knowledge, const tl_var *var) {
    var_knowledge *entry = entry_for(knowledge, var);
    if (!entry ||
        !tl_grow(&knowledge->log, &knowledge->log_capacity, knowledge->log_count + 1, sizeof(undo)))
        return tl_allocated(knowledge->context, NULL);
    knowledge->log[knowledge->log_count++] = (undo){var->id, *entry};
    return entry;
}

void tl_close_scope(tl_knowledge *knowledge, size_t scope) {
    while (knowledge->log_count > scope) {
        undo last = knowledge->log[--knowledge->log_count];
        last.before.was_exposed = knowledge->of_var[last.id].was_exposed;
        knowledge->of_var[last.id] = last.before;
    }
}

void tl_assume_equal(tl_knowledge *knowledge, const tl_var *var, tl_var *value) {
    var_knowledge *entry = var->is_constant ? NULL : scoped_entry_for(knowledge, var);
    if (entry) entry->value = value;
}

void tl_substitute_known_inputs(tl_knowledge *knowledge, tl_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        tl_var *input = tl_input(node, i), *value = input;
        while (known_of(knowledge, value).value) value = known_of(knowledge, value).value;
        if (value == input) continue;
        if (value != known_of(knowledge, input).value) tl_assume_equal(knowledge, input, value);
        tl_set_input(node, i, value);
    }
}

/* Ranks and dtypes. */

tl_kinds tl_known_kinds(const tl_knowledge *knowledge, const tl_var *tensor) {
    if (tl_is_constant_of(tensor, TL_TAG_TENSOR)) {
        const tl_layout *layout = &tensor->constant.tensor->layout;
        return (tl_kinds){1U << layout->rank, 1U << layout->dtype};
    }
    tl_kinds excluded = known_of(knowledge, tensor).excluded;
    return (tl_kinds){TL_ANY_RANK & ~excluded.ranks, TL_ANY_DTYPE & ~excluded.dtypes};
}

/* How many definitions deep a question goes. */
enum { MOST_DEPTH = 6 };

static void narrow(tl_knowledge *knowledge, const tl_var *tensor, tl_kinds kinds) {
    for (int depth = 0; tensor && depth < MOST_DEPTH; depth++) {
        tl_kinds known = tl_known_kinds(knowledge, tensor);
        tl_kinds left = {known.ranks & kinds.ranks, known.dtypes & kinds.dtypes};
        /* If nothing is left, the code cannot be reached. */
        if (!left.ranks || !left.dtypes || tensor->is_constant) return;
        if (left.ranks == known.ranks && left.dtypes == known.dtypes) return;
        var_knowledge *entry = tl_may_be_reshaped(knowledge->aliases, tensor)
                                   ? NULL
                                   : scoped_entry_for(knowledge, tensor);
        if (!entry) return;
        entry->excluded = (tl_kinds){~left.ranks, ~left.dtypes};
        tensor = tensor->producer ? tl_input_of_same_rank(knowledge, tensor->producer) : NULL;
        kinds.dtypes = TL_ANY_DTYPE;
    }
}

enum { SET_BITS = 32 };

/* A condition that holds just if the rank, or the dtype, of a tensor is in a set. One that is
 * constant has no tensor, and the full or the empty set. */
typedef struct test {
    const tl_var *tensor;
    bool of_dtype;
    uint32_t set;
} test;

/* How a comparison of two ints comes out. */
typedef struct comparison {
    bool if_less, if_equal, if_greater;
} comparison;

/* It comes out false every way if the node is none. */
static comparison comparison_of(const tl_node *node) {
    return (comparison){TL_CALLS(node, "aten::ne.int", "aten::lt.int", "aten::le.int"),
                        TL_CALLS(node, "aten::eq.int", "aten::le.int", "aten::ge.int"),
                        TL_CALLS(node, "aten::ne.int", "aten::gt.int", "aten::ge.int")};
}

static bool holds_for(comparison c, int64_t a, int64_t b) {
    return a < b ? c.if_less : a == b ? c.if_equal : c.if_greater;
}

static bool read_query(const tl_var *var, test *t) {
    const tl_node *dtype = tl_defined_by(var, "prim::dtype");
    const tl_node *query = dtype ? dtype : tl_defined_by(var, "aten::dim");
    if (query) *t = (test){tl_input(query, 0), dtype != NULL, 0};
    return query != NULL;
}

static bool read_comparison(const tl_node *node, comparison c, test *t) {
    int side = tl_input(node, 0)->is_constant;
    const tl_var *limit = tl_input(node, !side);
    if (!tl_is_constant_of(limit, TL_TAG_INT) || !read_query(tl_input(node, side), t)) return false;
    for (int n = 0; n < SET_BITS; n++)
        if (side ? holds_for(c, limit->constant.i, n) : holds_for(c, n, limit->constant.i))
            t->set |= 1U << n;
    return true;
}

static bool read_membership(const tl_node *node, test *t) {
    if (!tl_is_constant_of(tl_input(node, 0), TL_TAG_LIST) || !read_query(tl_input(node, 1), t))
        return false;
    const tl_list *list = tl_input(node, 0)->constant.list;
    for (int64_t i = 0; i < list->count; i++)
        if (list->items[i].i >= 0 && list->items[i].i < SET_BITS) t->set |= 1U << list->items[i].i;
    return true;
}

static bool read_test(const tl_var *condition, int depth_left, test *t);

/* `and`, `or` and conditional expressions. */
static bool read_choice(const tl_var *condition, int depth_left, test *t) {
    const tl_node *node = condition->producer;
    if (!read_test(tl_input(node, 0), depth_left, t)) return false;
    uint32_t set = 0;
    for (int b = 0; b < 2; b++) {
        test way;
        if (!read_test(tl_input(node->blocks[b]->yield, condition->index), depth_left, &way))
            return false;
        if (way.tensor && (way.tensor != t->tensor || way.of_dtype != t->of_dtype)) return false;
        set |= way.set & (b == 0 ? t->set : ~t->set);
    }
    t->set = set;
    return true;
}

static bool read_test(const tl_var *condition, int depth_left, test *t) {
    *t = (test){.set = condition->constant.i ? ~0U : 0};
    const tl_node *node = condition->producer;
    if (!node || depth_left == 0) return tl_is_constant_of(condition, TL_TAG_BOOL);
    if (node->kind == TL_NODE_IF) return read_choice(condition, depth_left - 1, t);
    comparison c = comparison_of(node);
    if (c.if_less || c.if_equal || c.if_greater) return read_comparison(node, c, t);
    if (TL_CALLS(node, "aten::__contains__.int_list")) return read_membership(node, t);
    if (TL_CALLS(node, "aten::is_floating_point")) {
        *t = (test){tl_input(node, 0), true, TL_FLOAT_DTYPES};
        return true;
    }
    if (!TL_CALLS(node, "aten::__not__") || !read_test(tl_input(node, 0), depth_left - 1, t))
        return false;
    t->set = ~t->set;
    return true;
}

bool tl_decide(const tl_knowledge *knowledge, const tl_var *condition, bool *holds) {
    test t;
    if (!read_test(condition, MOST_DEPTH, &t) || !t.tensor) return false;
    tl_kinds known = tl_known_kinds(knowledge, t.tensor);
    uint32_t possible = t.of_dtype ? known.dtypes : known.ranks;
    *holds = (possible & t.set) != 0;
    return !*holds || (possible & ~t.set) == 0;
}

static void assume(tl_knowledge *knowledge, const tl_var *condition, bool holds, int depth_left) {
    if (condition->is_constant) return;
    tl_assume_equal(knowledge, condition, tl_new_bool(knowledge->context, holds));
    test t;
    if (read_test(condition, depth_left, &t) && t.tensor) {
        uint32_t set = holds ? t.set : ~t.set;
        narrow(knowledge, t.tensor,
               t.of_dtype ? (tl_kinds){TL_ANY_RANK, set} : (tl_kinds){set, TL_ANY_DTYPE});
    }
    const tl_node *node = condition->producer;
    if (!node || depth_left == 0) return;
    if (TL_CALLS(node, "aten::__not__"))
        assume(knowledge, tl_input(node, 0), !holds, depth_left - 1);
    if (TL_CALLS(node, holds ? "aten::eq.int" : "aten::ne.int") &&
        tl_is_constant_of(tl_input(node, 1), TL_TAG_INT))
        tl_assume_equal(knowledge, tl_input(node, 0), tl_input(node, 1));
    /* If one way gives the opposite, the If went the other. */
    for (int b = 0; node->kind == TL_NODE_IF && b < 2; b++) {
        const tl_var *result = tl_input(node->blocks[b]->yield, condition->index);
        if (!tl_is_constant_of(result, TL_TAG_BOOL) || (result->constant.i != 0) == holds) continue;
        assume(knowledge, tl_input(node, 0), b == 1, depth_left - 1);
        assume(knowledge, tl_input(node->blocks[!b]->yield, condition->index), holds,
               depth_left - 1);
        break;
    }
}

void tl_assume(tl_knowledge *knowledge, const tl_var *condition, bool holds) {
    assume(knowledge, condition, holds, MOST_DEPTH);
}

/* What is known in a block ends with it, so what is known of its results is noted on its yield's
 * behalf: for each output of an If, what both ways exclude. */
static void learn_from_yield(tl_knowledge *knowledge, const tl_node *yield) {
    const tl_node *owner = yield->block->owner;
    for (int i = 0; owner && owner->kind == TL_NODE_IF && i < owner->output_count; i++) {
        const tl_var *result = tl_input(yield, i);
        tl_kinds kinds =
            result->is_undefined ? (tl_kinds){0, 0} : tl_known_kinds(knowledge, result);
        var_knowledge *entry = entry_for(knowledge, owner->outputs[i]);
        if (!entry) return;
        if (yield->block == owner->blocks[0]) entry->excluded = (tl_kinds){~0U, ~0U};
        entry->excluded.ranks &= ~kinds.ranks;
        entry->excluded.dtypes &= ~kinds.dtypes;
        if (yield->block == owner->blocks[1] && entry->excluded.ranks == ~0U)
            entry->excluded = (tl_kinds){0, 0};
    }
}

/* These calls raise unless their input is of a certain kind. */
static void learn_of_input(tl_knowledge *knowledge, const tl_node *node) {
    if (TL_CALLS(node, "prim::ListUnpack")) {
        const tl_node *sizes = tl_made_by(tl_input(node, 0), TL_ROLE_SIZES);
        if (sizes && node->output_count <= TL_MAX_RANK &&
            !tl_may_be_rearranged(knowledge->aliases, tl_input(node, 0)))
            narrow(knowledge, tl_input(sizes, 0),
                   (tl_kinds){1U << node->output_count, TL_ANY_DTYPE});
    } else if (TL_CALLS(node, "tl::check_tensor")) {
        const tl_var *dtype = tl_input(node, 2), *least = tl_input(node, 3);
        if (tl_is_constant_of(dtype, TL_TAG_INT) && tl_dtype_exists(dtype->constant.i) &&
            tl_is_constant_of(least, TL_TAG_LIST) && least->constant.list->count <= TL_MAX_RANK)
            narrow(knowledge, tl_input(node, 0),
                   (tl_kinds){1U << least->constant.list->count, 1U << dtype->constant.i});
    }
}

void tl_learn_from_node(tl_knowledge *knowledge, const tl_node *node) {
    if (node->kind == TL_NODE_YIELD) learn_from_yield(knowledge, node);
    for (int b = 0; node->kind == TL_NODE_IF && b < 2; b++)
        if (tl_block_raises(node->blocks[b])) tl_assume(knowledge, tl_input(node, 0), b == 1);
    if (node->kind != TL_NODE_CALL) return;
    learn_of_input(knowledge, node);
    if (node->output_count == 0) return;
    tl_kinds kinds = tl_infer_kinds(knowledge, node);
    for (int i = 0; i < node->output_count; i++)
        if (!tl_may_be_rearranged(knowledge->aliases, node->outputs[i]))
            narrow(knowledge, node->outputs[i], kinds);
}

/* Uses. */

bool tl_list_is_as_made(const tl_knowledge *knowledge, const tl_var *list, const tl_node *node) {
    if (!tl_may_be_rearranged(knowledge->aliases, list)) return true;
    if (!list->producer || tl_was_exposed(knowledge, list)) return false;
    for (const tl_block *block = node->block; block != list->producer->block;
         block = block->owner->block)
        if (block->owner->kind == TL_NODE_LOOP) return false;
    return true;
}

bool tl_was_exposed(const tl_knowledge *knowledge, const tl_var *var) {
    return known_of(knowledge, var).was_exposed;
}

static bool only_reads(const tl_node *node, int input) {
    if (node->kind != TL_NODE_CALL || (tl_own_effects(node) & TL_EFFECT_WRITES)) return false;
    for (int i = 0; i < node->output_count; i++)
        if ((tl_type_tags(node->outputs[i]->type) & TL_CONTAINER_TAGS) &&
            tl_output_may_share(node, i, input))
            return false;
    return true;
}

void tl_note_exposed_inputs(tl_knowledge *knowledge, const tl_node *node) {
    enum { MOST_READ = 16 };
    for (int i = 0; i < node->input_count; i++) {
        const tl_var *input = tl_input(node, i);
        if (input->type->kind != TL_TYPE_LIST ||
            (node->input_count <= MOST_READ && only_reads(node, i)))
            continue;
        var_knowledge *entry = entry_for(knowledge, input);
        if (entry) entry->was_exposed = true;
    }
}
