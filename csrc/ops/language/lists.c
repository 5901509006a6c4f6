/* Lists and tuples: indexing, joining and changing them. */
#include <string.h>

#include "ops/language/sequence.h"

static tl_status run_length(tl_call *call) {
    return tl_return(call, tl_int(tl_arg_list(call, 0)->count));
}

static tl_status run_get(tl_call *call) {
    tl_tag tag = call->args[0].tag;
    TL_REQUIRE(call, tag == TL_TAG_LIST || tag == TL_TAG_TUPLE, "cannot index a %s",
               tl_tag_name(tag));
    const tl_list *list = tl_arg_list(call, 0);
    int64_t at;
    TL_TRY(tl_arg_position(call, 1, list->count, tag == TL_TAG_LIST ? "list" : "tuple", &at));
    return tl_return(call, list->items[at]);
}

static tl_status return_span(tl_call *call, const tl_list *list, tl_slice_range span) {
    TL_TRY(tl_list_new(span.count, &call->results[0], call->err));
    for (int64_t i = 0; i < span.count; i++)
        call->results[0].list->items[i] = tl_retain(list->items[span.first + i * span.step]);
    return TL_OK;
}

static tl_status run_slice(tl_call *call) {
    tl_slice_range span;
    TL_TRY(tl_arg_span(call, tl_arg_list(call, 0)->count, &span));
    return return_span(call, tl_arg_list(call, 0), span);
}

static tl_status run_copy(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    return return_span(call, list, (tl_slice_range){0, list->count, 1});
}

/* Adds `times` copies of what `more`, which may be the list itself, holds now. */
static tl_status extend(tl_call *call, tl_list *list, const tl_list *more, int64_t times) {
    int64_t count = more->count, total;
    if (count == 0 || times <= 0) return TL_OK;
    if (!tl_checked_mul(count, times, &total) || !tl_checked_add(total, list->count, &total))
        return tl_fail_memory(call->err);
    if (total > list->capacity)
        TL_TRY(tl_list_reserve(list, TL_MAX(total, 2 * list->count), call->err));
    while (list->count < total)
        for (int64_t i = 0; i < count; i++) list->items[list->count++] = tl_retain(more->items[i]);
    return TL_OK;
}

static tl_status run_join(tl_call *call) {
    bool grows = tl_first_arg_is_dying(call) && tl_has_one_holder(call->args[0].counted);
    TL_TRY(grows ? tl_return(call, call->args[0]) : run_copy(call));
    return extend(call, call->results[0].list, tl_arg_list(call, 1), 1);
}

/* The variant is the position of the list among the two arguments. */
static tl_status run_repeat(tl_call *call) {
    int list = call->op->variant;
    TL_REQUIRE(call, tl_arg_int(call, 1 - list) >= 0 || tl_arg_list(call, list)->count == 0,
               "cannot repeat a list a negative number of times");
    TL_TRY(tl_list_new(0, &call->results[0], call->err));
    return extend(call, call->results[0].list, tl_arg_list(call, list), tl_arg_int(call, 1 - list));
}

static tl_status run_range(tl_call *call) {
    TL_REQUIRE(call, tl_arg_int(call, 0) >= 0, "a list cannot have a negative length");
    TL_TRY(tl_list_new(tl_arg_int(call, 0), &call->results[0], call->err));
    tl_list *list = call->results[0].list;
    for (int64_t i = 0; i < list->count; i++) list->items[i] = tl_int(i);
    return TL_OK;
}

static tl_status run_broadcast_sizes(tl_call *call) {
    const tl_list *a = tl_arg_list(call, 0), *b = tl_arg_list(call, 1);
    int64_t rank = TL_MAX(a->count, b->count);
    TL_TRY(tl_list_new(rank, &call->results[0], call->err));
    for (int64_t back = 1; back <= rank; back++) {
        int64_t x = back <= a->count ? a->items[a->count - back].i : 1;
        int64_t y = back <= b->count ? b->items[b->count - back].i : 1;
        TL_REQUIRE(call, x == y || x == 1 || y == 1,
                   "sizes %" PRId64 " and %" PRId64 " do not broadcast at dim %" PRId64, x, y,
                   rank - back);
        call->results[0].list->items[rank - back] = tl_int(x == 1 ? y : x);
    }
    return TL_OK;
}

/* Changes. Some of these operators return the list, and others nothing. */

static tl_status end_change(tl_call *call) {
    return call->result_count ? tl_return(call, call->args[0]) : TL_OK;
}

static tl_status run_append(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    TL_TRY(tl_list_append(tl_arg_list(call, 0), tl_retain(call->args[1]), call->err));
    return end_change(call);
}

static tl_status run_extend(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    TL_TRY(extend(call, tl_arg_list(call, 0), tl_arg_list(call, 1), 1));
    return end_change(call);
}

static tl_status run_clear(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    for (tl_list *list = tl_arg_list(call, 0); list->count;) tl_release(list->items[--list->count]);
    return end_change(call);
}

static tl_status run_repeat_in_place(tl_call *call) {
    if (tl_arg_int(call, 1) <= 0) return run_clear(call);
    TL_TRY(tl_begin_change(call));
    TL_TRY(extend(call, tl_arg_list(call, 0), tl_arg_list(call, 0), tl_arg_int(call, 1) - 1));
    return end_change(call);
}

static tl_status run_set(tl_call *call) {
    tl_list *list = tl_arg_list(call, 0);
    int64_t at;
    TL_TRY(tl_begin_change(call));
    TL_TRY(tl_arg_position(call, 1, list->count, "list", &at));
    tl_value old = list->items[at];
    list->items[at] = tl_retain(call->args[2]);
    tl_release(old);
    return end_change(call);
}

static tl_status run_insert(tl_call *call) {
    tl_list *list = tl_arg_list(call, 0);
    int64_t count = list->count, at = tl_arg_int(call, 1);
    at = at < 0 ? TL_MAX(at + count, 0) : TL_MIN(at, count);
    TL_TRY(tl_begin_change(call));
    TL_TRY(tl_list_append(list, tl_none(), call->err));
    memmove(&list->items[at + 1], &list->items[at], (size_t)(count - at) * sizeof(tl_value));
    list->items[at] = tl_retain(call->args[2]);
    return TL_OK;
}

/* Serves `del` too. */
static tl_status run_pop(tl_call *call) {
    tl_list *list = tl_arg_list(call, 0);
    int64_t at;
    TL_TRY(tl_begin_change(call));
    TL_TRY(tl_arg_position(call, 1, list->count, "pop", &at));
    tl_value item = list->items[at];
    memmove(&list->items[at], &list->items[at + 1],
            (size_t)(--list->count - at) * sizeof(tl_value));
    if (call->result_count) call->results[0] = item;
    else tl_release(item);
    return TL_OK;
}

static tl_status run_reverse(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    tl_list *list = tl_arg_list(call, 0);
    for (int64_t low = 0, high = list->count - 1; low < high; low++, high--) {
        tl_value item = list->items[low];
        list->items[low] = list->items[high];
        list->items[high] = item;
    }
    return TL_OK;
}

/* Items go in and out of these by reference, and no tensor's elements are touched. */
#define SHARING (TL_MAY_ALIAS | TL_METADATA_ONLY)

static const tl_op rows[] = {
    {TL_DIRECT("aten::len.t(t[] a) -> int", TL_NEVER_RAISES | TL_METADATA_ONLY, run_length)},
    {TL_DIRECT("aten::len.any(Any[] a) -> int", TL_NEVER_RAISES | TL_METADATA_ONLY, run_length)},
    {TL_DIRECT("aten::__getitem__.t(t[](a) list, int idx) -> t(*)", SHARING, run_get),
     TL_FACTS(TL_TAKEN_FROM_INPUT, TL_SAME_DTYPE)},
    {TL_DIRECT("aten::select.t(t[](a) list, int idx) -> t(*)", SHARING, run_get)},
    {TL_DIRECT("prim::TupleIndex(Any tup, int i) -> Any", SHARING, run_get)},
    {TL_DIRECT("aten::slice.t(t[] l, int? start=None, int? end=None, int step=1) -> t[]", SHARING,
               run_slice)},
    {TL_DIRECT("aten::copy.t(t[](a) self) -> t[]", SHARING, run_copy)},
    {TL_DIRECT("aten::list.t(t[] l) -> t[]", SHARING, run_copy)},
    {TL_DIRECT("aten::add.t(t[] a, t[] b) -> t[]", SHARING, run_join)},
    {TL_DIRECT("aten::mul.left_t(t[] l, int n) -> t[]", SHARING, run_repeat), .variant = 0},
    {TL_DIRECT("aten::mul.right_(int n, t[] l) -> t[]", SHARING, run_repeat), .variant = 1},
    {TL_DIRECT("prim::rangelist(int n) -> int[]", TL_PURE, run_range)},
    {TL_DIRECT("aten::_infer_size(int[] a, int[] b) -> int[]", TL_PURE, run_broadcast_sizes)},
    {TL_DIRECT("aten::broadcast_shapes(int[] a, int[] b) -> int[]", TL_PURE, run_broadcast_sizes)},
    {TL_DIRECT("aten::append.t(t[](a!) self, t(c -> *) el) -> t[](a!)", SHARING, run_append)},
    {TL_DIRECT("aten::extend.t(t[](a!) self, t[] other) -> ()", SHARING, run_extend)},
    {TL_DIRECT("aten::add_.t(t[](a!) self, t[] b) -> t[](a!)", SHARING, run_extend)},
    {TL_DIRECT("aten::mul_.t(t[](a!) l, int n) -> t[](a!)", SHARING, run_repeat_in_place)},
    {TL_DIRECT("aten::_set_item.t(t[](a!) l, int idx, t(b -> *) el) -> t[](a!)", SHARING, run_set)},
    {TL_DIRECT("aten::insert.t(t[](a!) self, int idx, t(b -> *) el) -> ()", SHARING, run_insert)},
    {TL_DIRECT("aten::pop.t(t[](a!) self, int idx=-1) -> t(*)", SHARING, run_pop)},
    {TL_DIRECT("aten::Delete.t(t[](a!) self, int idx) -> ()", TL_METADATA_ONLY, run_pop)},
    {TL_DIRECT("aten::clear.t(t[](a!) self) -> ()", TL_METADATA_ONLY, run_clear)},
    {TL_DIRECT("aten::reverse.t(t[](a!) self) -> ()", TL_METADATA_ONLY, run_reverse)},
};
TL_OPERATORS(lists, rows);
