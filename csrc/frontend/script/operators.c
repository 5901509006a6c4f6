/* Calls of PyTorch's operators: ours if we have them, or else code of builtins.h, or else a node
 * that is an error if it is ever needed. */
#include "base/os/numbers.h"
#include "frontend/advice.h"
#include "frontend/script/builtins.h"
#include "frontend/script/compiler.h"

tl_operand tl_call_unknown(tl_reader *reader, const char *label, const char *advice,
                           const tl_actuals *actuals) {
    tl_var **inputs = tl_vars_of(reader, actuals->values, actuals->count);
    if (!inputs) return tl_operand_of(NULL);
    tl_node *node = tl_build_unsupported(&reader->builder, label, advice, inputs, actuals->count);
    return tl_operand_of(tl_build_output(&reader->builder, node, tl_unknown_type));
}

/* An operator with several results gives them as a tuple. */
static tl_operand add_results(tl_reader *reader, tl_node *node, const tl_overload *overload,
                              const tl_type *variable) {
    int count = overload->parsed.result_count;
    if (count == 0) return tl_operand_of(tl_build_none(&reader->builder));
    tl_operand *results = TL_READER_NEW(reader, tl_operand, count);
    if (!results) return tl_operand_of(NULL);
    for (int i = 0; i < count; i++) {
        const tl_type *type = tl_substitute(reader, overload->results[i], variable);
        /* Old quantized layers keep their packed weights in fields that are declared as tensors. */
        if (node && node->kind == TL_NODE_UNSUPPORTED && type->kind == TL_TYPE_OBJECT)
            type = tl_unknown_type;
        results[i] = tl_operand_of(tl_build_output(&reader->builder, node, type));
    }
    return count == 1 ? results[0] : tl_construct_tuple(reader, results, count);
}

static bool call_builtin(tl_reader *reader, const char *name, const tl_actuals *actuals,
                         bool may_convert, tl_operand *result) {
    const tl_definition *function = tl_find_definition(reader, name);
    return function && function->function &&
           tl_call_function(reader, function, actuals, may_convert, result);
}

/* For "ns::f", the function "family.ns.f". */
static __attribute__((noinline)) bool call_stand_in(tl_reader *reader, const char *family,
                                                    const char *name, const tl_actuals *actuals,
                                                    bool may_convert, tl_operand *result) {
    char path[TL_MAX_PATH_LENGTH];
    int length = (int)strcspn(name, ":");
    tl_format(path, sizeof path, "%s.%.*s.%s", family, length, name, name + length + strlen("::"));
    return call_builtin(reader, path, actuals, may_convert, result);
}

bool tl_call_as_before_2_1(tl_reader *reader, const char *name, const tl_actuals *actuals,
                           tl_operand *result) {
    return call_stand_in(reader, "before_2_1", name, actuals, false, result);
}

/* For a call that fits none of the operator's overloads. */
static tl_operand call_misfit(tl_reader *reader, const char *name, const tl_actuals *actuals) {
    enum { MOST_SHOWN = 24 };
    tl_text advice = {0};
    tl_text_put(&advice, "no overload of it takes (");
    for (int i = 0; i < TL_MIN(actuals->count, MOST_SHOWN); i++) {
        if (i > 0) tl_text_put(&advice, ", ");
        if (i >= actuals->positional_count)
            tl_text_printf(&advice, "%s=", actuals->keywords[i]->text);
        tl_print_type(&advice, actuals->values[i].type);
    }
    tl_text_put(&advice, "), so today's PyTorch cannot load this file either");
    tl_built(&reader->builder, advice.failed ? NULL : advice.bytes);
    tl_operand result =
        tl_call_unknown(reader, name, tl_advice_for(name) ? NULL : advice.bytes, actuals);
    tl_text_release(&advice);
    return result;
}

tl_operand tl_call_operator(tl_reader *reader, const char *name, const tl_actuals *actuals,
                            int version) {
    tl_operand result = tl_operand_of(NULL);
    if (!tl_reading(reader)) return result;
    tl_overload *overloads = tl_overloads_of(reader, name);
    for (int i = 0; overloads && i < actuals->count; i++)
        if (tl_is_unknown(actuals->values[i])) return actuals->values[i];
    tl_matched matched;
    const tl_overload *overload = NULL;
    /* Conversions are allowed only once nothing has fitted without them. */
    for (int may_convert = 0; may_convert <= 1 && !overload; may_convert++) {
        overload = tl_match_call(reader, overloads, actuals, may_convert, &matched);
        if (!overload && call_stand_in(reader, "ops", name, actuals, may_convert, &result))
            return result;
    }
    if (!overload)
        return overloads ? call_misfit(reader, name, actuals)
                         : tl_call_unknown(reader, name, NULL, actuals);
    const tl_actuals complete = {matched.count, matched.count, matched.values, NULL};
    const char *upgrader = tl_upgrader_for(overload->parsed.full_name, version);
    if (upgrader && call_builtin(reader, upgrader, &complete, false, &result)) return result;
    tl_var **inputs = tl_vars_of(reader, matched.values, matched.count);
    tl_node *node =
        inputs ? tl_build_schema(&reader->builder, overload->schema, inputs, matched.count) : NULL;
    if (node && node->kind == TL_NODE_UNSUPPORTED &&
        call_stand_in(reader, "ops", name, &complete, false, &result)) {
        tl_remove_node(node);
        return result;
    }
    return add_results(reader, node, overload, matched.variable);
}

tl_operand tl_apply_operator(tl_reader *reader, const char *name, tl_operand *values, int count) {
    return tl_call_operator(reader, name, &(tl_actuals){count, count, values, NULL},
                            TL_NEWEST_VERSION);
}
