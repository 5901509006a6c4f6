/* A classifier reads one token of its last layer, and a language model the scores of its last one.
 * Layers that treat each row on its own then need to compute only that row:
 *
 *   (x + mlp(norm(x)))[:, 0]   becomes   (r + mlp(norm(r)))[:, 0],  where r = x[:, 0].unsqueeze(1)
 *
 * Every tensor keeps its rank and dtype, so what the walk knows of them stays true. */
#include "passes/simplify/simplify.h"

enum { FARTHEST = 64, MOST_NEEDED = 4 };

/* A tensor whose rows the nodes taken so far read. */
typedef struct needed_tensor {
    tl_var *var;
    int reads;
} needed_tensor;

typedef struct row_search {
    int node_count, needed_count;
    tl_node *nodes[FARTHEST];
    needed_tensor needed[MOST_NEEDED];
} row_search;

static int constant_rank(const tl_var *var) {
    return tl_is_constant_of(var, TL_TAG_TENSOR) ? var->constant.tensor->layout.rank : -1;
}

/* None of these raises for the elements of another row. */
static bool treats_rows_alone(const tl_simplifier *s, const tl_node *node) {
    tl_role role = tl_role_of(node);
    if (node->kind != TL_NODE_CALL || node->callee.form != TL_FORM_PLAIN) return false;
    if (role == TL_ROLE_LINEAR)
        return tl_only_member(tl_known_kinds(s->knowledge, tl_input(node, 1)).ranks) == 2;
    if (TL_CALLS(node, "aten::layer_norm", "aten::rms_norm"))
        return tl_is_constant_of(tl_input(node, 1), TL_TAG_LIST) &&
               tl_input(node, 1)->constant.list->count == 1;
    return (role >= TL_ROLE_ADD && role <= TL_ROLE_DIVIDE) ||
           (role >= TL_ROLE_RELU && role <= TL_ROLE_TANH);
}

/* The inputs that have rows, and not weights. */
static int operand_count(const tl_node *node) {
    return tl_node_has_flag(node, TL_ELEMENTWISE) ? node->input_count : 1;
}

static int find_needed(const row_search *search, const tl_var *var) {
    int i = 0;
    while (i < search->needed_count && search->needed[i].var != var) i++;
    return i;
}

static bool take(const tl_simplifier *s, row_search *search, tl_node *node) {
    search->nodes[search->node_count++] = node;
    for (int i = 0; i < node->input_count; i++) {
        tl_var *input = tl_input(node, i);
        if (!(tl_type_tags(input->type) & 1U << TL_TAG_TENSOR) ||
            tl_is_constant_of(input, TL_TAG_NONE) ||
            (constant_rank(input) >= 0 && constant_rank(input) <= 1))
            continue;
        if (i >= operand_count(node)) {
            bool is_vector = tl_only_member(tl_known_kinds(s->knowledge, input).ranks) == 1;
            if (input != tl_weight_of(node) && !is_vector) return false;
            continue;
        }
        int at = find_needed(search, input);
        if (at == MOST_NEEDED || !tl_is_tensor_var(input)) return false;
        if (at == search->needed_count)
            search->needed[search->needed_count++] = (needed_tensor){input, 0};
        search->needed[at].reads++;
    }
    return true;
}

/* The earliest tensor from whose rows alone the selected ones follow, by way of a linear layer; or
 * NULL. Leaves the nodes in between in `search`, the last one first. */
static tl_var *find_source(const tl_simplifier *s, const tl_node *select, row_search *search) {
    tl_var *source = NULL;
    int count = 0, passed = 0;
    bool multiplies = false;
    *search = (row_search){.needed_count = 1, .needed = {{tl_input(select, 0), 1}}};
    for (tl_node *node = select->previous; node && passed++ < FARTHEST && tl_node_is_pure(node);
         node = node->previous) {
        int at =
            node->output_count == 1 ? find_needed(search, node->outputs[0]) : search->needed_count;
        if (at == search->needed_count) continue;
        if (search->needed[at].reads != node->outputs[0]->use_count || !treats_rows_alone(s, node))
            break;
        search->needed[at] = search->needed[--search->needed_count];
        if (!take(s, search, node)) break;
        multiplies |= tl_role_of(node) == TL_ROLE_LINEAR;
        if (!multiplies || search->needed_count != 1) continue;
        source = search->needed[0].var;
        count = search->node_count;
    }
    search->node_count = count;
    return source;
}

static bool select_early(tl_simplifier *s, tl_node *select) {
    if (!TL_CALLS(select, "aten::select.int")) return false;
    tl_var *dim = tl_input(select, 1), *index = tl_input(select, 2);
    if (!tl_is_constant_of(dim, TL_TAG_INT) || !tl_is_constant_of(index, TL_TAG_INT)) return false;
    row_search search;
    tl_var *source = find_source(s, select, &search);
    if (!source || tl_may_be_reshaped(s->aliases, source)) return false;
    const tl_node *earlier = tl_made_by(source, TL_ROLE_UNSQUEEZE);
    int least_rank = __builtin_ctz(tl_known_kinds(s->knowledge, source).ranks | 1U << TL_MAX_RANK);
    if (dim->constant.i == -1 || dim->constant.i >= TL_MAX(least_rank - 1, 0) ||
        (earlier && tl_same_var(tl_input(earlier, 1), dim)))
        return false;
    if (!s->observers.levels) tl_find_observers(&s->observers, s->context, s->aliases, NULL);
    if (tl_observation_of(&s->observers, select->outputs[0]) != TL_UNOBSERVED) return false;

    tl_node *first = search.nodes[search.node_count - 1];
    tl_var *row =
        TL_NEW_CALL(s->context, first, "aten::select.int", source->type, source, dim, index);
    if (row) row->producer->source = select->source;
    row = TL_NEW_CALL(s->context, first, "aten::unsqueeze", source->type, row, dim);
    tl_var *zero = tl_new_int(s->context, 0);
    if (!row || !zero) return false;
    for (int n = 0; n < search.node_count; n++)
        for (int i = 0; i < operand_count(search.nodes[n]); i++)
            if (tl_input(search.nodes[n], i) == source) tl_set_input(search.nodes[n], i, row);
    tl_set_input(select, 2, zero);
    s->context->change_count++;
    return false;
}

const tl_simplification tl_select_early = {"early_selects", .call = select_early};
