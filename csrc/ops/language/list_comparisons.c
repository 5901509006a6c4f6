/* The operators that look at a list's items: searching, comparing, sorting and summing. */
#include "dispatch/compose.h"
#include "ops/language/list_sorting.h"
#include "ops/language/numbers.h"
#include "ops/language/sequence.h"

/* A failure of these comparisons is kept in call->status. */

static bool tensors_satisfy(tl_call *call, const char *comparison, tl_value a, tl_value b) {
    size_t mark = tl_mark(call);
    tl_value truth = TL_DO(call, "Bool.Tensor", TL_DO(call, comparison, a, b));
    tl_release_to_mark(call, mark);
    return call->status == TL_OK && truth.i;
}

/* Of two numbers, strings or tensors of one type. */
static bool is_equal(tl_call *call, tl_value a, tl_value b) {
    if (a.tag == TL_TAG_TENSOR) return tensors_satisfy(call, "eq.Tensor", a, b);
    if (a.tag == TL_TAG_STRING) return tl_strings_equal(a.string, b.string);
    return a.tag == TL_TAG_FLOAT ? a.f == b.f : a.i == b.i;
}

static bool is_less(tl_call *call, tl_value a, tl_value b, int depth) {
    if (call->status != TL_OK) return false;
    switch (a.tag == b.tag && depth < TL_MAX_NESTING ? a.tag : TL_TAG_NONE) {
    case TL_TAG_BOOL:
    case TL_TAG_INT: return a.i < b.i;
    case TL_TAG_FLOAT: return a.f < b.f;
    case TL_TAG_STRING: return tl_compare_strings(a.string, b.string) < 0;
    case TL_TAG_TENSOR: return a.tensor != b.tensor && tensors_satisfy(call, "lt.Tensor", a, b);
    case TL_TAG_TUPLE:
    case TL_TAG_LIST:
        for (int64_t i = 0; i < TL_MIN(a.list->count, b.list->count); i++) {
            if (is_less(call, a.list->items[i], b.list->items[i], depth + 1)) return true;
            if (is_less(call, b.list->items[i], a.list->items[i], depth + 1)) return false;
        }
        return a.list->count < b.list->count;
    case TL_TAG_OBJECT:
        call->status = tl_refuse(
            call,
            "sorting objects by their __lt__ is not supported: sort tuples of keys and positions");
        return false;
    default:
        call->status =
            tl_raise(call, "cannot order a %s and a %s", tl_tag_name(a.tag), tl_tag_name(b.tag));
        return false;
    }
}

/* The first position from `start` on that holds the second argument, or the list's length. */
static int64_t find(tl_call *call, int64_t start) {
    const tl_list *list = tl_arg_list(call, 0);
    while (start < list->count && !is_equal(call, list->items[start], call->args[1])) start++;
    return start;
}

static tl_status run_contains(tl_call *call) {
    return tl_return(call, tl_bool(find(call, 0) < tl_arg_list(call, 0)->count));
}

static tl_status run_count(tl_call *call) {
    int64_t count = 0;
    for (int64_t at = find(call, 0); at < tl_arg_list(call, 0)->count; at = find(call, at + 1))
        count++;
    return tl_return(call, tl_int(count));
}

static tl_status find_present(tl_call *call, int64_t *at) {
    *at = find(call, 0);
    TL_TRY(call->status);
    TL_REQUIRE(call, *at < tl_arg_list(call, 0)->count, "ValueError: the item is not in list");
    return TL_OK;
}

static tl_status run_index(tl_call *call) {
    int64_t at;
    TL_TRY(find_present(call, &at));
    return tl_return(call, tl_int(at));
}

static tl_status run_remove(tl_call *call) {
    int64_t at;
    TL_TRY(find_present(call, &at));
    TL_DO(call, "pop.t", call->args[0], tl_int(at));
    return call->status;
}

/* The variant is the answer for equal lists. */
static tl_status run_equal(tl_call *call) {
    const tl_list *a = tl_arg_list(call, 0), *b = tl_arg_list(call, 1);
    bool equal = a->count == b->count;
    for (int64_t i = 0; equal && i < a->count; i++)
        equal = is_equal(call, a->items[i], b->items[i]);
    return tl_return(call, tl_bool(equal == call->op->variant));
}

enum { LEAST, GREATEST };

static bool beats(tl_call *call, tl_value challenger, tl_value best) {
    return call->op->variant == LEAST ? is_less(call, challenger, best, 0)
                                      : is_less(call, best, challenger, 0);
}

static tl_status run_extreme_list(tl_call *call) {
    return tl_return(call, call->args[!beats(call, call->args[0], call->args[1])]);
}

static tl_status run_extreme_item(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    TL_REQUIRE(call, list->count > 0, "ValueError: the list is empty");
    tl_value best = list->items[0];
    for (int64_t i = 1; i < list->count; i++)
        if (beats(call, list->items[i], best)) best = list->items[i];
    return tl_return(call, best);
}

static tl_status sort(tl_call *call, tl_list *list, bool descending) {
    tl_value state;
    TL_TRY(tl_begin_sort(list->count, descending, &state, call->err));
    int64_t asked[2];
    for (bool answer = false; tl_next_comparison(state.list, answer, asked);)
        answer = is_less(call, list->items[asked[0]], list->items[asked[1]], 0);
    tl_status status =
        call->status == TL_OK ? tl_finish_sort(call, list, state.list) : call->status;
    tl_release(state);
    return status;
}

static tl_status run_sort(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    return sort(call, tl_arg_list(call, 0), tl_arg_bool(call, 1));
}

static tl_status run_sorted(tl_call *call) {
    TL_TRY(tl_return(call, TL_DO(call, "copy.t", call->args[0])));
    return sort(call, call->results[0].list, false);
}

/* The variant is the truth that decides: true for any(), false for all(). */
static tl_status run_quantifier(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    bool decisive = call->op->variant;
    for (int64_t i = 0; i < list->count; i++) {
        tl_value item = list->items[i];
        bool truth =
            item.tag == TL_TAG_STRING ? item.string->length > 0 : tl_number_as_float(item) != 0;
        if (truth == decisive) return tl_return(call, tl_bool(decisive));
    }
    return tl_return(call, tl_bool(!decisive));
}

/* PyTorch sums ints in 32 bits. */
static tl_status run_sum_ints(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    int64_t sum = 0;
    for (int64_t i = 0; i < list->count; i++) sum = tl_wrapping_add(sum, list->items[i].i);
    return tl_return(call, tl_int((int32_t)sum));
}

static tl_status run_sum_inexact(tl_call *call) {
    const tl_list *list = tl_arg_list(call, 0);
    double complex sum = 0;
    for (int64_t i = 0; i < list->count; i++) sum += tl_number_as_complex(list->items[i]);
    return call->op->variant == TL_TAG_COMPLEX ? tl_return_complex(call, sum)
                                               : tl_return(call, tl_float(creal(sum)));
}

#define SEARCH_ROWS(T, flags)                                                                      \
    {TL_DIRECT("aten::eq." T "_list(" T "[] a, " T "[] b) -> bool", flags, run_equal),             \
     .variant = true},                                                                             \
        {TL_DIRECT("aten::ne." T "_list(" T "[] a, " T "[] b) -> bool", flags, run_equal),         \
         .variant = false},                                                                        \
        {TL_DIRECT("aten::count." T "(" T "[] self, " T " el) -> int", flags, run_count)},         \
        {TL_DIRECT("aten::index.list_" T "(" T "[] self, " T " el) -> int", flags, run_index)},    \
        {TL_DIRECT("aten::remove." T "(" T "[](a!) self, " T " el) -> ()", flags, run_remove)},    \
        {TL_DIRECT("aten::sort." T "(" T "[](a!) self, bool reverse=False) -> ()", flags,          \
                   run_sort)},                                                                     \
    {                                                                                              \
        TL_DIRECT("aten::sorted." T "(" T "[](a) input) -> " T "[]", (flags) | TL_MAY_ALIAS,       \
                  run_sorted)                                                                      \
    }
#define CONTAINS_ROW(T)                                                                            \
    {                                                                                              \
        TL_DIRECT("aten::__contains__." T "_list(" T "[] l, " T " item) -> bool", TL_NEVER_RAISES, \
                  run_contains)                                                                    \
    }
#define EXTREME_ROWS(name, T, which)                                                               \
    {TL_DIRECT(name ".self_" T "(" T "[] self) -> " T, TL_PURE, run_extreme_item),                 \
     .variant = (which)},                                                                          \
    {                                                                                              \
        TL_DIRECT(name "." T "_list(" T "[] l, " T "[] r) -> " T "[]", TL_MAY_ALIAS,               \
                  run_extreme_list),                                                               \
            .variant = (which)                                                                     \
    }
#define NUMBER_ROWS(T)                                                                             \
    SEARCH_ROWS(T, TL_PURE), EXTREME_ROWS("prim::min", T, LEAST),                                  \
        EXTREME_ROWS("prim::max", T, GREATEST),                                                    \
        {TL_DIRECT("aten::any." T "(" T "[] self) -> bool", TL_NEVER_RAISES, run_quantifier),      \
         .variant = true},                                                                         \
    {                                                                                              \
        TL_DIRECT("aten::all." T "(" T "[] self) -> bool", TL_NEVER_RAISES, run_quantifier),       \
            .variant = false                                                                       \
    }

static const tl_op rows[] = {
    NUMBER_ROWS("bool"),
    NUMBER_ROWS("int"),
    NUMBER_ROWS("float"),
    SEARCH_ROWS("str", TL_PURE),
    SEARCH_ROWS("Tensor", TL_DATA_DEPENDENT),
    CONTAINS_ROW("int"),
    CONTAINS_ROW("float"),
    CONTAINS_ROW("str"),
    {TL_DIRECT("aten::any.str(str[] self) -> bool", TL_NEVER_RAISES, run_quantifier),
     .variant = true},
    {TL_DIRECT("aten::sort.any(t[](a!) self, bool reverse=False) -> ()", TL_DATA_DEPENDENT,
               run_sort)},
    {TL_DIRECT("aten::sorted.any(t[](a) self) -> t[]", TL_DATA_DEPENDENT | TL_MAY_ALIAS,
               run_sorted)},
    {TL_DIRECT("aten::sum.bool(bool[] self) -> int", TL_NEVER_RAISES, run_sum_ints)},
    {TL_DIRECT("aten::sum.int(int[] self) -> int", TL_NEVER_RAISES, run_sum_ints)},
    {TL_DIRECT("aten::sum.float(float[] self) -> float", TL_NEVER_RAISES, run_sum_inexact),
     .variant = TL_TAG_FLOAT},
    {TL_DIRECT("aten::sum.complex(complex[] self) -> complex", TL_PURE, run_sum_inexact),
     .variant = TL_TAG_COMPLEX},
};
TL_OPERATORS(list_comparisons, rows);
