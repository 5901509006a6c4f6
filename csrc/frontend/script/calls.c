/* Calls of functions and methods, and the forms that only look like calls. */
#include "base/os/numbers.h"
#include "frontend/script/compiler.h"

/* With `object` first, unless it is NULL. Empty after a failure. */
static tl_actuals compile_actuals(tl_compiler *compiler, const tl_syntax *call,
                                  const tl_operand *object) {
    tl_reader *reader = compiler->reader;
    tl_actuals actuals = {.values = TL_READER_NEW(reader, tl_operand, call->count + 1),
                          .keywords = TL_READER_NEW(reader, const tl_name *, call->count + 1)};
    if (!tl_reading(reader)) return (tl_actuals){0};
    if (object) actuals.values[actuals.count++] = *object;
    actuals.positional_count = actuals.count;
    TL_EACH_SYNTAX(item, call->items) {
        bool has_keyword = item->kind == TL_SYNTAX_KEYWORD;
        if (has_keyword) actuals.keywords[actuals.count] = item->name;
        else if (actuals.positional_count++ < actuals.count)
            tl_reject(reader, item->at, "a positional argument follows a keyword");
        actuals.values[actuals.count++] =
            tl_compile_value(compiler, has_keyword ? item->subject : item, NULL);
    }
    tl_locate(compiler, call->at);
    return tl_reading(reader) ? actuals : (tl_actuals){0};
}

/* Functions and methods. */

bool tl_call_function(tl_reader *reader, const tl_definition *definition, const tl_actuals *actuals,
                      bool may_convert, tl_operand *result) {
    const tl_function *function = definition->function;
    tl_overload signature = {function->argument_count, .arguments = function->arguments};
    tl_matched matched;
    if (!tl_match_call(reader, &signature, actuals, may_convert, &matched)) return false;
    tl_var **vars = tl_vars_of(reader, matched.values, matched.count);
    if (!vars) return false;
    tl_builder *builder = &reader->builder;
    *result =
        tl_operand_of(definition->owner && !definition->is_detached
                          ? tl_build_method_call(builder, definition->owner->name, function->name,
                                                 function->result_type, vars, matched.count)
                          : tl_build_function_call(builder, function->name, function->result_type,
                                                   vars, matched.count));
    return true;
}

static tl_operand call_function(tl_compiler *compiler, const tl_syntax *call,
                                const tl_definition *function, const tl_operand *object) {
    tl_actuals actuals = compile_actuals(compiler, call, object);
    tl_operand result = tl_operand_of(NULL);
    if (!tl_call_function(compiler->reader, function, &actuals, true, &result))
        tl_reject(compiler->reader, call->at, "the arguments do not fit %s", function->name);
    return result;
}

/* Only the annotation around `x.tolist()` tells how deep its lists are, and what they hold. */
static tl_operand call_tolist(tl_compiler *compiler, const tl_syntax *call, tl_operand tensor,
                              const tl_type *type) {
    static const tl_type_kind kinds[] = {TL_TYPE_INT, TL_TYPE_FLOAT, TL_TYPE_BOOL, TL_TYPE_COMPLEX};
    tl_builder *builder = &compiler->reader->builder;
    const tl_type *item = type;
    int rank = 0;
    for (; item && item->kind == TL_TYPE_LIST; item = item->items[0]) rank++;
    tl_locate(compiler, call->at);
    for (int i = 0; item && i < (int)TL_COUNT_OF(kinds); i++)
        if (item->kind == kinds[i])
            return tl_operand_of(TL_BUILD(builder, "prim::tolist", type, tensor.var,
                                          tl_build_int(builder, rank), tl_build_int(builder, i)));
    tl_reject(compiler->reader, call->at, "tolist() needs an annotation with a type of number");
    return tl_operand_of(NULL);
}

static tl_operand call_method(tl_compiler *compiler, const tl_syntax *call, const tl_type *hint) {
    tl_reader *reader = compiler->reader;
    const char *name = call->subject->name->text;
    tl_operand object = tl_compile_value(compiler, call->subject->subject, NULL);
    if (tl_is_unknown(object)) return object;
    if (object.type->kind == TL_TYPE_TENSOR && !strcmp(name, "tolist") && call->count == 0)
        return call_tolist(compiler, call, object, hint);
    tl_definition *class = tl_definition_of(object.type);
    const tl_definition *method = class ? tl_find_member_function(reader, class, name) : NULL;
    if (method) return call_function(compiler, call, method, &object);
    if (!class || (class->file && class->file->path)) {
        tl_reject(reader, call->at, "%s has no method '%s'", class ? class->name : "this value",
                  name);
        return tl_operand_of(NULL);
    }
    tl_actuals actuals = compile_actuals(compiler, call, &object);
    tl_text label = {0};
    tl_text_printf(&label, "%s.%s", class->name, name);
    tl_operand result = tl_call_unknown(reader, label.failed ? NULL : label.bytes, NULL, &actuals);
    tl_text_release(&label);
    return result;
}

/* Special forms. Each gets its arguments, whose number is right. */

static tl_operand annotate(tl_compiler *compiler, const tl_syntax *call) {
    const tl_type *type = tl_annotated_type(compiler->reader, call->items);
    tl_operand value = tl_compile_value(compiler, call->items->next, type);
    tl_locate(compiler, call->at);
    value = tl_convert_operand(compiler->reader, value, type, call->at);
    if (value.type->kind == TL_TYPE_NONE) value.type = type;
    return value;
}

static tl_operand unchecked_cast(tl_compiler *compiler, const tl_syntax *call) {
    const tl_type *type = tl_annotated_type(compiler->reader, call->items);
    tl_operand value = tl_compile_value(compiler, call->items->next, NULL);
    tl_locate(compiler, call->at);
    return tl_operand_of(
        TL_BUILD(&compiler->reader->builder, "prim::unchecked_cast", type, value.var));
}

static tl_operand uninitialized(tl_compiler *compiler, const tl_syntax *call) {
    const tl_type *type = tl_annotated_type(compiler->reader, call->items);
    return tl_operand_of(tl_build_undefined(&compiler->reader->builder, type));
}

static tl_operand is_instance(tl_compiler *compiler, const tl_syntax *call) {
    static const tl_type any_tuple = {.kind = TL_TYPE_TUPLE, .count = -1};
    tl_reader *reader = compiler->reader;
    tl_operand value = tl_compile_value(compiler, call->items, NULL);
    const tl_syntax *wanted = call->items->next;
    bool has_many = wanted->kind == TL_SYNTAX_TUPLE;
    const tl_type **types = TL_READER_NEW(reader, const tl_type *, has_many ? wanted->count : 1);
    if (!types) return value;
    int count = 0;
    TL_EACH_SYNTAX(each, has_many ? wanted->items : wanted)
    types[count++] = tl_is_name(each, "tuple") ? &any_tuple : tl_annotated_type(reader, each);
    tl_locate(compiler, call->at);
    return tl_operand_of(tl_build_isinstance(&reader->builder, value.var, types, count));
}

static tl_operand get_attribute(tl_compiler *compiler, const tl_syntax *call) {
    tl_operand object = tl_compile_value(compiler, call->items, NULL);
    const tl_syntax *name = call->items->next;
    if (name->kind == TL_SYNTAX_STRING)
        return tl_compile_field(compiler, object, name->string.bytes, call->at);
    tl_reject(compiler->reader, name->at, "expected a string");
    return object;
}

static tl_operand start_closure(tl_compiler *compiler, const tl_syntax *call) {
    tl_reader *reader = compiler->reader;
    const tl_closure *closure = tl_compile_operand(compiler, call->items, NULL).closure;
    if (!closure) {
        tl_reject(reader, call->at, "expected a closure");
        return tl_operand_of(NULL);
    }
    const tl_function *function = closure->function;
    tl_locate(compiler, call->at);
    tl_var *result = tl_build_function_call(&reader->builder, function->name, function->result_type,
                                            closure->captured, closure->count);
    if (result && tl_is_name(call->subject, "awaitable")) {
        result->producer->callee = tl_script_callee(TL_AWAIT_LATER);
        result->type = tl_await_type(reader, function->result_type);
    }
    return tl_operand_of(result);
}

static tl_operand wait_for_future(tl_compiler *compiler, const tl_syntax *call) {
    return tl_compile_value(compiler, call->items, NULL);
}

static tl_operand finished_await(tl_compiler *compiler, const tl_syntax *call) {
    tl_operand value = tl_compile_value(compiler, call->items, NULL);
    const tl_type *type = tl_await_type(compiler->reader, value.type);
    return tl_operand_of(
        tl_build_script_node(&compiler->reader->builder, TL_AWAIT_DONE, type, &value.var, 1));
}

static tl_operand wait_for_await(tl_compiler *compiler, const tl_syntax *call) {
    tl_operand await = tl_compile_value(compiler, call->items, NULL);
    const tl_type *type = tl_awaited_type(await.type);
    if (!type && !tl_is_unknown(await)) tl_reject(compiler->reader, call->at, "expected an Await");
    if (!type) return await;
    tl_locate(compiler, call->at);
    return tl_operand_of(
        tl_build_script_node(&compiler->reader->builder, TL_AWAIT_VALUE, type, &await.var, 1));
}

/* Old files have it, also on a plain None in a branch that is never taken. */
static tl_operand unwrap_optional(tl_compiler *compiler, const tl_syntax *call) {
    tl_operand value = tl_compile_value(compiler, call->items, NULL);
    const tl_type *type = value.type->kind == TL_TYPE_NONE
                              ? tl_unknown_type
                              : tl_without_none(compiler->reader, value.type);
    tl_locate(compiler, call->at);
    return tl_operand_of(
        TL_BUILD(&compiler->reader->builder, "prim::unchecked_cast", type, value.var));
}

static tl_operand create_object(tl_compiler *compiler, const tl_syntax *call) {
    tl_reader *reader = compiler->reader;
    const tl_type *type = tl_annotated_type(reader, call->items);
    const tl_definition *class = tl_definition_of(type);
    tl_locate(compiler, call->at);
    if (class && class->kind == TL_DEFINES_NATIVE)
        return tl_call_unknown(reader, class->name, NULL, &(tl_actuals){0});
    if (!class || type->kind != TL_TYPE_OBJECT || !type->name)
        tl_reject(reader, call->at, "expected a class");
    return tl_operand_of(TL_BUILD(&reader->builder, "prim::CreateObject", type,
                                  tl_build_string(&reader->builder, type->name)));
}

typedef tl_operand special_form(tl_compiler *compiler, const tl_syntax *call);

static special_form *find_special_form(const char *path, int argument_count) {
    static const struct {
        const char *path;
        int argument_count;
        special_form *compile;
    } forms[] = {
        {"annotate", 2, annotate},
        {"unchecked_cast", 2, unchecked_cast},
        {"uninitialized", 1, uninitialized},
        {"isinstance", 2, is_instance},
        {"getattr", 2, get_attribute},
        {"fork", 1, start_closure},
        {"awaitable", 1, start_closure},
        {"torch.wait", 1, wait_for_future},
        {"ops.prim.awaitable_nowait", 1, finished_await},
        {"ops.prim.awaitable_wait", 1, wait_for_await},
        {"ops.prim.unchecked_unwrap_optional", 1, unwrap_optional},
    };
    for (size_t i = 0; i < TL_COUNT_OF(forms); i++)
        if (forms[i].argument_count == argument_count && !strcmp(forms[i].path, path))
            return forms[i].compile;
    const char *dot = strrchr(path, '.');
    return dot && argument_count == 1 && !strcmp(dot, ".__new__") ? create_object : NULL;
}

/* Operators. */

/* The operator that a path calls, in the reader's arena or static; NULL if it calls none. */
static const char *operator_name(tl_reader *reader, const char *path) {
    static const char *const aliases[][2] = {
        {"int", "aten::Int"},
        {"float", "aten::Float"},
        {"bool", "aten::Bool"},
        {"str", "aten::str"},
        {"print", "prim::Print"},
        {"sorted", "aten::sorted"},
        {"torch.autograd.grad", "aten::grad"},
        {"torch.autograd.backward", "aten::backward"},
    };
    for (size_t i = 0; i < TL_COUNT_OF(aliases); i++)
        if (path[0] == aliases[i][0][0] && !strcmp(path, aliases[i][0])) return aliases[i][1];
    const char *in_aten = tl_after_prefix(path, "torch."), *rest = tl_after_prefix(path, "ops.");
    const char *dot = rest ? strchr(rest, '.') : NULL;
    if (!in_aten && !dot) return NULL;
    size_t size = strlen(path) + 1;
    char *name = TL_READER_NEW(reader, char, size);
    if (name && in_aten) stpcpy(stpcpy(name, "aten::"), in_aten);
    else if (name) tl_format(name, size, "%.*s::%s", (int)(dot - rest), rest, dot + 1);
    return name;
}

static bool casts_to_own_type(const char *name, const tl_actuals *actuals) {
    if (actuals->count != 1) return false;
    tl_type_kind kind = actuals->values[0].type->kind;
    return !strcmp(name, kind == TL_TYPE_INT     ? "aten::Int"
                         : kind == TL_TYPE_FLOAT ? "aten::Float"
                         : kind == TL_TYPE_BOOL  ? "aten::Bool"
                                                 : "");
}

static tl_operand call_operator(tl_compiler *compiler, const tl_syntax *call, const char *name) {
    tl_actuals actuals = compile_actuals(compiler, call, NULL);
    if (casts_to_own_type(name, &actuals)) return actuals.values[0];
    tl_operand result;
    if (compiler->reader->is_before_2_1 && compiler->file->path &&
        tl_call_as_before_2_1(compiler->reader, name, &actuals, &result))
        return result;
    int version = compiler->upgrades ? compiler->reader->version : TL_NEWEST_VERSION;
    return tl_call_operator(compiler->reader, name, &actuals, version);
}

static tl_operand construct_named_tuple(tl_compiler *compiler, const tl_syntax *call,
                                        const tl_type *type) {
    tl_actuals actuals = compile_actuals(compiler, call, NULL);
    if (actuals.positional_count != type->count || actuals.count != type->count)
        tl_reject(compiler->reader, call->at, "%s has %d fields", type->name, type->count);
    for (int i = 0; i < type->count && tl_reading(compiler->reader); i++)
        actuals.values[i] =
            tl_convert_operand(compiler->reader, actuals.values[i], type->items[i], call->at);
    return tl_construct(compiler->reader, type, actuals.values, type->count);
}

/* What a call of a global name is, if it is not of a function. */
typedef struct global_callee {
    bool is_global;
    special_form *form;
    const char *operator_name;
    const tl_type *named_tuple;
} global_callee;

/* Apart, so that its buffer is not on the stack at every level of an expression. */
static __attribute__((noinline)) global_callee find_global(tl_reader *reader,
                                                           const tl_syntax *call) {
    char path[TL_MAX_PATH_LENGTH];
    const tl_syntax *callee = call->subject;
    /* A variable may be called `str` or `sorted`, and hides those only if it holds a function. */
    bool is_plain = callee->kind == TL_SYNTAX_NAME && !callee->name->binding.operand.function;
    global_callee found = {.is_global = is_plain ? tl_spell_path(callee, path)
                                                 : tl_spell_global(reader, callee, path)};
    if (!found.is_global || (found.form = find_special_form(path, call->count)) ||
        (found.operator_name = operator_name(reader, path)))
        return found;
    const tl_definition *definition = tl_find_definition(reader, path);
    if (definition && definition->kind == TL_DEFINES_TUPLE) found.named_tuple = definition->type;
    return found;
}

tl_operand tl_compile_call(tl_compiler *compiler, const tl_syntax *call, const tl_type *hint) {
    global_callee global = find_global(compiler->reader, call);
    if (global.form) return global.form(compiler, call);
    if (global.operator_name) return call_operator(compiler, call, global.operator_name);
    if (global.named_tuple) return construct_named_tuple(compiler, call, global.named_tuple);
    if (!global.is_global && call->subject->kind == TL_SYNTAX_ATTRIBUTE)
        return call_method(compiler, call, hint);
    const tl_definition *function = tl_compile_operand(compiler, call->subject, NULL).function;
    if (function) return call_function(compiler, call, function, NULL);
    tl_reject(compiler->reader, call->at, "this cannot be called");
    return tl_operand_of(NULL);
}
