/* Fitting the values of a call to a schema or a signature. Each overload is tried on types alone;
 * the one that fits is then gone through again, to emit what it needs. */
#include "frontend/script/compiler.h"

typedef struct attempt {
    tl_reader *reader;
    bool may_convert, emits;
    const tl_type *variable; /* NULL until it is bound */
} attempt;

/* The first use of `t` binds it. */
static void bind_variable(attempt *a, const tl_type *pattern, const tl_type *type) {
    if (a->variable || !tl_has_type_variable(pattern)) return;
    if (pattern == tl_type_variable) {
        a->variable = type;
    } else if (pattern->kind == TL_TYPE_UNION) {
        if (type->kind != TL_TYPE_NONE)
            bind_variable(a, pattern->items[0], tl_without_none(a->reader, type));
    } else if (pattern->kind == TL_TYPE_LIST && type->kind == TL_TYPE_TUPLE) {
        const tl_type *item = tl_unknown_type;
        for (int i = 0; i < type->count; i++) item = tl_join_types(a->reader, item, type->items[i]);
        bind_variable(a, pattern->items[0], item);
    } else if (pattern->kind == type->kind && pattern->count == type->count) {
        for (int i = 0; i < type->count; i++) bind_variable(a, pattern->items[i], type->items[i]);
    }
}

/* The operator that turns one into the other where conversions are allowed; NULL if none does. */
static const char *conversion(tl_type_kind from, tl_type_kind to) {
    static const struct {
        tl_type_kind from, to;
        const char *name;
    } conversions[] = {
        {TL_TYPE_TENSOR, TL_TYPE_INT, "aten::IntImplicit"},
        {TL_TYPE_TENSOR, TL_TYPE_FLOAT, "aten::FloatImplicit"},
        {TL_TYPE_TENSOR, TL_TYPE_COMPLEX, "aten::ComplexImplicit"},
        {TL_TYPE_TENSOR, TL_TYPE_NUMBER, "aten::ScalarImplicit"},
        {TL_TYPE_NUMBER, TL_TYPE_INT, "aten::Int"},
        {TL_TYPE_NUMBER, TL_TYPE_FLOAT, "aten::Float"},
        {TL_TYPE_NUMBER, TL_TYPE_COMPLEX, "aten::Complex"},
        {TL_TYPE_BOOL, TL_TYPE_INT, "aten::Int"},
        {TL_TYPE_BOOL, TL_TYPE_FLOAT, "aten::Float"},
        {TL_TYPE_BOOL, TL_TYPE_NUMBER, "aten::Int"},
        {TL_TYPE_STRING, TL_TYPE_DEVICE, "aten::device"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(conversions); i++)
        if (conversions[i].from == from && conversions[i].to == to) return conversions[i].name;
    return NULL;
}

static bool items_fit(const tl_type *tuple, const tl_type *list) {
    for (int i = 0; i < tuple->count; i++)
        if (!tl_is_subtype(tuple->items[i], list->items[0])) return false;
    return true;
}

static bool fit(attempt *a, tl_operand *value, const tl_type *type);

static bool fit_tuple(attempt *a, tl_operand *value, const tl_type *type) {
    const tl_type *tuple = value->type;
    bool to_list = type->kind == TL_TYPE_LIST;
    if (to_list ? !items_fit(tuple, type)
                : type->kind != TL_TYPE_TUPLE || type->count != tuple->count)
        return false;
    tl_operand *items = a->emits ? tl_unpack(a->reader, *value, tuple->count, NULL) : NULL;
    for (int i = 0; !to_list && i < tuple->count; i++) {
        tl_operand item = {.type = tuple->items[i]};
        if (!fit(a, items ? &items[i] : &item, type->items[i])) return false;
    }
    if (items) *value = tl_construct(a->reader, type, items, tuple->count);
    return true;
}

static bool fit(attempt *a, tl_operand *value, const tl_type *type) {
    if (tl_is_subtype(value->type, type)) return true;
    type = tl_without_none(a->reader, type);
    if (value->type->kind == TL_TYPE_TUPLE) return fit_tuple(a, value, type);
    if (type->kind == TL_TYPE_LIST && value->is_bare_list) {
        if (a->emits) *value = tl_construct(a->reader, type, NULL, 0);
        return true;
    }
    const char *name = a->may_convert ? conversion(value->type->kind, type->kind) : NULL;
    if (name && a->emits) *value = tl_apply_operator(a->reader, name, value, 1);
    return name != NULL;
}

tl_operand tl_convert_operand(tl_reader *reader, tl_operand value, const tl_type *type,
                              const char *at) {
    if (!fit(&(attempt){reader, .may_convert = true, .emits = true}, &value, type))
        tl_reject_type(reader, at, value.type, type);
    return value;
}

static int list_length(const tl_overload *overload, int i) {
    return overload->schema ? overload->parsed.args[i].list_length : 0;
}

static bool fit_argument(attempt *a, const tl_overload *overload, int i, tl_operand *value) {
    const tl_type *type = overload->arguments[i].type;
    int length = list_length(overload, i);
    if (length && (value->type->kind == TL_TYPE_INT || value->type->kind == TL_TYPE_FLOAT)) {
        const tl_type *list = tl_without_none(a->reader, type);
        if (list->items[0] != value->type) return false;
        tl_operand *copies = a->emits ? TL_READER_NEW(a->reader, tl_operand, length) : NULL;
        for (int c = 0; copies && c < length; c++) copies[c] = *value;
        if (copies) *value = tl_construct(a->reader, list, copies, length);
        return true;
    }
    if (!tl_has_type_variable(type)) return fit(a, value, type);
    bind_variable(a, type, value->type);
    return a->variable && fit(a, value, tl_substitute(a->reader, type, a->variable));
}

/* Whether the positional values from this one on are the items of argument `i`: view(x, 2, 1). */
static bool takes_the_rest(const attempt *a, const tl_overload *overload, int i, tl_operand first) {
    const tl_type *type = overload->arguments[i].type;
    return a->may_convert && type->kind == TL_TYPE_LIST && !tl_has_type_variable(type) &&
           !list_length(overload, i) &&
           (i + 1 == overload->argument_count || overload->arguments[i + 1].keyword_only) &&
           first.type->kind != TL_TYPE_LIST && !tl_is_unknown(first) &&
           !(first.type->kind == TL_TYPE_TUPLE && items_fit(first.type, type));
}

static bool fit_the_rest(attempt *a, const tl_type *list, tl_operand *items, int count,
                         tl_operand *value) {
    for (int i = 0; i < count; i++)
        if (!fit(a, &items[i], list->items[0])) return false;
    if (a->emits) *value = tl_construct(a->reader, list, items, count);
    return true;
}

static const tl_operand *find_keyword(const tl_actuals *actuals, const char *name) {
    for (int i = actuals->positional_count; i < actuals->count; i++)
        if (tl_name_is(actuals->keywords[i], name)) return &actuals->values[i];
    return NULL;
}

static tl_operand default_of(tl_reader *reader, const tl_argument *argument) {
    tl_value value = argument->default_value;
    const tl_type *type = tl_type_of_constant(value, NULL);
    if (!type) type = tl_without_none(reader, argument->type);
    return (tl_operand){tl_build_constant(&reader->builder, value, type), .type = type};
}

/* `matched` has room for every value if the attempt emits, and is otherwise left alone. */
static bool fit_call(attempt *a, const tl_overload *overload, const tl_actuals *actuals,
                     tl_matched *matched) {
    int next = 0, keywords_left = actuals->count - actuals->positional_count;
    if (keywords_left > overload->argument_count) return false;
    for (int i = 0; i < overload->argument_count; i++) {
        const tl_argument *argument = &overload->arguments[i];
        bool is_positional = !argument->keyword_only && next < actuals->positional_count;
        const tl_operand *given =
            is_positional ? &actuals->values[next] : find_keyword(actuals, argument->name);
        tl_operand value = given ? *given : (tl_operand){.type = tl_unknown_type};
        if (!given) {
            if (!argument->has_default) return false;
            if (a->emits) value = default_of(a->reader, argument);
        } else if (is_positional && takes_the_rest(a, overload, i, value)) {
            int count = actuals->positional_count - next;
            if (!fit_the_rest(a, argument->type, &actuals->values[next], count, &value))
                return false;
            next += count;
        } else {
            if (!fit_argument(a, overload, i, &value)) return false;
            if (is_positional) next++;
            else keywords_left--;
        }
        if (a->emits) matched->values[matched->count++] = value;
    }
    for (; overload->parsed.variadic_args && next < actuals->positional_count; next++)
        if (a->emits) matched->values[matched->count++] = actuals->values[next];
    return next == actuals->positional_count && keywords_left == 0;
}

tl_overload *tl_match_call(tl_reader *reader, tl_overload *overloads, const tl_actuals *actuals,
                           bool may_convert, tl_matched *matched) {
    tl_overload *overload = overloads;
    while (overload &&
           !fit_call(&(attempt){reader, .may_convert = may_convert}, overload, actuals, NULL))
        overload = overload->next;
    if (!overload) return NULL;
    int room = overload->argument_count + (overload->parsed.variadic_args ? actuals->count : 0);
    *matched = (tl_matched){.values = TL_READER_NEW(reader, tl_operand, room)};
    if (!matched->values) return NULL;
    attempt a = {reader, may_convert, .emits = true};
    fit_call(&a, overload, actuals, matched);
    matched->variable = a.variable ? a.variable : tl_unknown_type;
    return tl_reading(reader) ? overload : NULL;
}
