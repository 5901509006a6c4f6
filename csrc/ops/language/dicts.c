/* Dicts and their methods. */
#include "ops/language/sequence.h"

static tl_dict *self(const tl_call *call) { return call->args[0].dict; }

static tl_status run_length(tl_call *call) { return tl_return(call, tl_int(self(call)->count)); }

static tl_status run_contains(tl_call *call) {
    return tl_return(call, tl_bool(tl_dict_find(self(call), call->args[1])));
}

static tl_status raise_missing(tl_call *call) {
    tl_value key = call->args[1];
    if (key.tag == TL_TAG_STRING) return tl_raise(call, "KeyError: %s", key.string->bytes);
    if (key.tag == TL_TAG_INT) return tl_raise(call, "KeyError: %" PRId64, key.i);
    return tl_raise(call, "KeyError: the dict has no such %s", tl_tag_name(key.tag));
}

/* What a missing key gives where no third argument says. */
enum { RAISES, GIVES_NONE };

static tl_status run_get(tl_call *call) {
    const tl_value *found = tl_dict_find(self(call), call->args[1]);
    if (found) return tl_return(call, *found);
    if (call->arg_count > 2) return tl_return(call, call->args[2]);
    return call->op->variant == GIVES_NONE ? TL_OK : raise_missing(call);
}

static tl_status entry_as_tuple(tl_call *call, const tl_dict_entry *entry, tl_value *out) {
    TL_TRY(tl_tuple_new(2, out, call->err));
    out->list->items[0] = tl_retain(entry->key);
    out->list->items[1] = tl_retain(entry->value);
    return TL_OK;
}

enum { KEYS, VALUES, ITEMS };

static tl_status run_list(tl_call *call) {
    TL_TRY(tl_list_new(self(call)->count, &call->results[0], call->err));
    tl_value *next = call->results[0].list->items;
    const tl_dict_entry *entry;
    for (int64_t at = 0; (entry = tl_dict_next(self(call), &at)); next++) {
        if (call->op->variant == ITEMS) TL_TRY(entry_as_tuple(call, entry, next));
        else *next = tl_retain(call->op->variant == KEYS ? entry->key : entry->value);
    }
    return TL_OK;
}

static tl_status add_entries(tl_call *call, tl_dict *to, const tl_dict *from) {
    const tl_dict_entry *entry;
    for (int64_t at = 0; to != from && (entry = tl_dict_next(from, &at));)
        TL_TRY(tl_dict_set(to, entry->key, entry->value, call->err));
    return TL_OK;
}

static tl_status run_new(tl_call *call) { return tl_dict_new(&call->results[0], call->err); }

static tl_status run_copy(tl_call *call) {
    TL_TRY(run_new(call));
    return add_entries(call, call->results[0].dict, self(call));
}

static tl_status run_from_pairs(tl_call *call) {
    const tl_list *pairs = tl_arg_list(call, 0);
    TL_TRY(run_new(call));
    for (int64_t i = 0; i < pairs->count; i++) {
        tl_value pair = pairs->items[i];
        TL_REQUIRE(call, pair.tag == TL_TAG_TUPLE && pair.list->count == 2, "dict() takes pairs");
        TL_TRY(tl_dict_set(call->results[0].dict, pair.list->items[0], pair.list->items[1],
                           call->err));
    }
    return TL_OK;
}

static tl_status run_set(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    return tl_dict_set(self(call), call->args[1], call->args[2], call->err);
}

static tl_status run_set_default(tl_call *call) {
    if (!tl_dict_find(self(call), call->args[1])) TL_TRY(run_set(call));
    return run_get(call);
}

static tl_status run_update(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    return add_entries(call, self(call), call->args[1].dict);
}

static tl_status run_pop(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    TL_TRY(run_get(call));
    tl_dict_remove(self(call), call->args[1]);
    return TL_OK;
}

static tl_status run_delete(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    return tl_dict_remove(self(call), call->args[1]) ? TL_OK : raise_missing(call);
}

/* The oldest entry, where Python takes the newest. */
static tl_status run_pop_item(tl_call *call) {
    int64_t at = 0;
    const tl_dict_entry *entry = tl_dict_next(self(call), &at);
    TL_REQUIRE(call, entry, "KeyError: popitem(): dictionary is empty");
    TL_TRY(tl_begin_change(call));
    TL_TRY(entry_as_tuple(call, entry, &call->results[0]));
    tl_dict_remove(self(call), call->results[0].list->items[0]);
    return TL_OK;
}

static tl_status run_clear(tl_call *call) {
    TL_TRY(tl_begin_change(call));
    tl_dict_clear(self(call));
    return TL_OK;
}

#define DICT(K) "Dict(" K ", t)"
#define READ(K) "(" DICT(K) " self"
#define CHANGED(K) "(" DICT(K) "(a!) self"
#define ROW(schema, flags, run, which)                                                             \
    { TL_DIRECT("aten::" schema, (flags) | TL_METADATA_ONLY, run), .variant = (which) }
/* `keyed` is for the operators that compare keys, which for tensors goes by identity. */
#define ROWS(K, keyed)                                                                             \
    ROW("len.Dict_" K READ(K) ") -> int", TL_NEVER_RAISES, run_length, 0),                         \
        ROW("__contains__." K READ(K) ", " K " key) -> bool", (keyed) | TL_NEVER_RAISES,           \
            run_contains, 0),                                                                      \
        ROW("__getitem__.Dict_" K READ(K) ", " K " key) -> t(*)", (keyed) | TL_MAY_ALIAS, run_get, \
            RAISES),                                                                               \
        ROW("get." K READ(K) ", " K " key) -> t(*)?", (keyed) | TL_MAY_ALIAS, run_get,             \
            GIVES_NONE),                                                                           \
        ROW("get.default_" K READ(K) ", " K " key, t default_value) -> t(*)",                      \
            (keyed) | TL_MAY_ALIAS, run_get, 0),                                                   \
        ROW("keys." K READ(K) ") -> " K "[](*)", TL_MAY_ALIAS, run_list, KEYS),                    \
        ROW("values." K READ(K) ") -> t[](*)", TL_MAY_ALIAS, run_list, VALUES),                    \
        ROW("items." K READ(K) ") -> ((" K ", t)[])", TL_MAY_ALIAS, run_list, ITEMS),              \
        ROW("copy.Dict_" K READ(K) ") -> " DICT(K), TL_MAY_ALIAS, run_copy, 0),                    \
        ROW("dict.Dict_" K READ(K) ") -> " DICT(K), TL_MAY_ALIAS, run_copy, 0),                    \
        ROW("dict." K "((" K ", tVal)[] inputs) -> Dict(" K ", tVal)", (keyed) | TL_MAY_ALIAS,     \
            run_from_pairs, 0),                                                                    \
        ROW("_set_item." K CHANGED(K) ", " K "(b -> *) idx, t(c -> *) v) -> ()",                   \
            (keyed) | TL_MAY_ALIAS, run_set, 0),                                                   \
        ROW("setdefault." K CHANGED(K) ", " K "(b -> *) key, t(c -> *) default_value) -> t(*)",    \
            (keyed) | TL_MAY_ALIAS, run_set_default, 0),                                           \
        ROW("update." K CHANGED(K) ", " DICT(K) "(a!) to_add) -> ()", (keyed) | TL_MAY_ALIAS,      \
            run_update, 0),                                                                        \
        ROW("pop.Dict_" K CHANGED(K) ", " K " key) -> t(*)", (keyed) | TL_MAY_ALIAS, run_pop,      \
            RAISES),                                                                               \
        ROW("pop.Dict_default_" K CHANGED(K) ", " K " key, t default_value) -> t(*)",              \
            (keyed) | TL_MAY_ALIAS, run_pop, 0),                                                   \
        ROW("Delete.Dict_" K CHANGED(K) ", " K " key) -> ()", keyed, run_delete, 0),               \
        ROW("popitem." K CHANGED(K) ") -> ((" K ", t))", TL_MAY_ALIAS, run_pop_item, 0),           \
        ROW("clear." K CHANGED(K) ") -> ()", TL_PURE, run_clear, 0)

static const tl_op rows[] = {
    {TL_DIRECT("aten::dict() -> Dict(str, Tensor)", TL_PURE, run_new)},
    ROWS("str", TL_PURE),
    ROWS("int", TL_PURE),
    ROWS("bool", TL_PURE),
    ROWS("float", TL_PURE),
    ROWS("complex", TL_PURE),
    ROWS("Tensor", TL_SEES_LAYOUT),
};
TL_OPERATORS(dicts, rows);
