/* Works out at compile time what is done to lists whose items are known one by one: constants,
 * lists that the script builds, and the sizes of a tensor of known rank. */
#include "passes/simplify/simplify.h"

/* Longer lists are left to the run. */
enum { MOST_ITEMS = 128 };

typedef struct items {
    int count;
    tl_var *at[MOST_ITEMS];
} items;

/* The tensor whose sizes the list holds when `node` reads it; NULL if there is none. */
static tl_var *sized_tensor(const tl_simplifier *s, const tl_var *list, const tl_node *node) {
    const tl_node *size = tl_made_by(list, TL_ROLE_SIZES);
    if (!size || tl_may_be_reshaped(s->aliases, tl_input(size, 0))) return NULL;
    return tl_list_is_as_made(s->knowledge, list, node) ? tl_input(size, 0) : NULL;
}

/* -1 if the items are not known. */
static int count_of(const tl_simplifier *s, const tl_var *list, const tl_node *node) {
    const tl_var *tensor = sized_tensor(s, list, node);
    if (tensor) return tl_only_member(tl_known_kinds(s->knowledge, tensor).ranks);
    int64_t count = -1;
    if (tl_is_constant_of(list, TL_TAG_LIST) && list->type->kind == TL_TYPE_LIST)
        count = list->constant.list->count;
    else if (tl_defined_by(list, "prim::ListConstruct") &&
             tl_list_is_as_made(s->knowledge, list, node))
        count = list->producer->input_count;
    return count <= MOST_ITEMS ? (int)count : -1;
}

/* Of a list whose count is known. */
static tl_var *item_of(tl_simplifier *s, const tl_var *list, int i, tl_node *node) {
    if (list->is_constant)
        return tl_new_constant(s->context, list->constant.list->items[i], list->type->items[0]);
    if (!tl_made_by(list, TL_ROLE_SIZES)) return tl_input(list->producer, i);
    return TL_NEW_CALL(s->context, node, "aten::size.int", tl_simple_type(TL_TYPE_INT),
                       tl_input(list->producer, 0), tl_new_int(s->context, i));
}

static void gather(tl_simplifier *s, items *to, const tl_var *list, int begin, int end,
                   tl_node *node) {
    for (int i = begin; i < end; i++) to->at[to->count++] = item_of(s, list, i, node);
}

/* -1 unless it is a constant within the list. */
static int position_of(const tl_var *index, int count) {
    if (!tl_is_constant_of(index, TL_TAG_INT) || index->constant.i < -count ||
        index->constant.i >= count)
        return -1;
    return (int)(index->constant.i < 0 ? index->constant.i + count : index->constant.i);
}

/* -1 unless it is a constant. */
static int bound_of(const tl_var *bound, int count, int if_none) {
    if (tl_is_constant_of(bound, TL_TAG_NONE)) return if_none;
    if (!tl_is_constant_of(bound, TL_TAG_INT)) return -1;
    int64_t i = bound->constant.i;
    return (int)(i < 0 ? TL_MAX(i + count, 0) : TL_MIN(i, count));
}

/* Turns a copy, a slice or a concatenation into the construction of its result. */
static void rebuild(tl_simplifier *s, tl_node *node, int count) {
    int begin = 0, end = count, more = 0;
    if (TL_CALLS(node, "aten::slice.t")) {
        begin = bound_of(tl_input(node, 1), count, 0);
        end = bound_of(tl_input(node, 2), count, count);
        if (!tl_is_constant_of(tl_input(node, 3), TL_TAG_INT) || tl_input(node, 3)->constant.i != 1)
            return;
    } else if (TL_CALLS(node, "aten::add.t")) {
        more = count_of(s, tl_input(node, 1), node);
    }
    if (begin < 0 || end < 0 || more < 0 || count + more > MOST_ITEMS) return;
    items result = {0};
    gather(s, &result, tl_input(node, 0), begin, end, node);
    if (more) gather(s, &result, tl_input(node, 1), 0, more, node);
    tl_retarget(s->context, node, "prim::ListConstruct", result.at, result.count);
}

/* A write to a list that has no other name makes a new list, which takes its place from here on. */
static bool absorb_write(tl_simplifier *s, tl_node *node, int count) {
    tl_var *list = tl_input(node, 0), *last = tl_input(node, node->input_count - 1);
    if (!list->producer || list->producer->block != node->block ||
        tl_was_exposed(s->knowledge, list) || last == list)
        return false;
    bool sets = TL_CALLS(node, "aten::_set_item.t"), appends = TL_CALLS(node, "aten::append.t");
    int position = sets ? position_of(tl_input(node, 1), count) : count;
    int more = sets ? 0 : appends ? 1 : count_of(s, last, node);
    if (position < 0 || more < 0 || count + more > MOST_ITEMS) return false;
    items result = {0};
    gather(s, &result, list, 0, count, node);
    if (sets || appends) result.at[position] = last;
    else gather(s, &result, last, 0, more, node);
    tl_var *successor =
        tl_new_call(s->context, node, "prim::ListConstruct", list->type, result.at, count + more);
    if (!successor) return false;
    tl_assume_equal(s->knowledge, list, successor);
    if (node->output_count == 1) tl_replace_uses(node->outputs[0], successor);
    return tl_drop_node(s->context, node);
}

static bool unpack(tl_simplifier *s, tl_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        tl_var *item = item_of(s, tl_input(node, 0), i, node);
        if (!item) return false;
        tl_replace_uses(node->outputs[i], item);
    }
    return tl_drop_node(s->context, node);
}

static bool fold_list(tl_simplifier *s, tl_node *node) {
    if (node->input_count == 0 || tl_input(node, 0)->type->kind != TL_TYPE_LIST) return false;
    tl_var *list = tl_input(node, 0), *tensor = sized_tensor(s, list, node);
    bool is_length = TL_CALLS(node, "aten::len.t", "aten::len.any"),
         is_item = TL_CALLS(node, "aten::__getitem__.t");
    if (tensor && (is_length || is_item)) {
        tl_var *result =
            is_length ? TL_NEW_CALL(s->context, node, "aten::dim", node->outputs[0]->type, tensor)
                      : TL_NEW_CALL(s->context, node, "aten::size.int", node->outputs[0]->type,
                                    tensor, tl_input(node, 1));
        return tl_replace_node(s->context, node, result);
    }
    int count = count_of(s, list, node);
    if (count < 0) return false;
    if (is_length) return tl_replace_node(s->context, node, tl_new_int(s->context, count));
    if (is_item) {
        int position = position_of(tl_input(node, 1), count);
        return position >= 0 && tl_replace_node(s->context, node, item_of(s, list, position, node));
    }
    if (TL_CALLS(node, "prim::ListUnpack")) return node->output_count == count && unpack(s, node);
    if (TL_CALLS(node, "aten::list.t", "aten::copy.t", "aten::slice.t", "aten::add.t"))
        rebuild(s, node, count);
    return TL_CALLS(node, "aten::append.t", "aten::extend.t", "aten::add_.t",
                    "aten::_set_item.t") &&
           absorb_write(s, node, count);
}

const tl_simplification tl_fold_lists = {"lists", .call = fold_list};
