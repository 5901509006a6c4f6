/* The classes and functions of a description. */
#include "frontend/description/convert.h"

#include "frontend/builder.h"
#include "frontend/description/tables.h"

typedef struct class_row {
    tl_class *class;
    const tl_list *hooks_before, *hooks_after;
} class_row;

static tl_status convert_class(tl_tables *tables, tl_value row, class_row *out) {
    const char *name;
    int64_t kind;
    const tl_list *fields, *constants;
    TL_TRY(tl_read_row(tables, row, "killll", &name, &kind, &fields, &constants, &out->hooks_before,
                       &out->hooks_after));
    if (kind < TL_CLASS_PLAIN || kind > TL_CLASS_ENUM) return tl_malformed(tables, "class");
    tl_class *class = out->class = tl_add_class(tables->script, name, (tl_class_kind)kind);
    if (class)
        class->fields = TL_ARENA_NEW(&tables->script->arena, tl_field, (size_t)fields->count);
    if (!class || !class->fields) return tl_fail_memory(tables->err);
    for (; class->field_count < fields->count; class->field_count++) {
        tl_field *field = &class->fields[class->field_count];
        TL_TRY(tl_read_row(tables, fields->items[class->field_count], "st", &field->name,
                           &field->type));
    }
    return tl_fill_dict(tables, constants, class->constants.dict);
}

static tl_status convert_signature(tl_tables *tables, tl_value row, tl_function *function) {
    const tl_list *arguments;
    TL_TRY(tl_read_row(tables, row, "lt", &arguments, &function->result_type));
    if (!tl_reserve_arguments(tables->script, function, (int)arguments->count))
        return tl_fail_memory(tables->err);
    for (int i = 0; i < function->argument_count; i++) {
        tl_argument *argument = &function->arguments[i];
        tl_value absent = {.tag = TL_TAG_COUNT}, value = absent;
        int64_t length;
        TL_TRY(tl_read_row(tables, arguments->items[i], "stb?vi", &argument->name, &argument->type,
                           &argument->keyword_only, &value, &length));
        if (length < 0 || length > TL_MAX_RANK) return tl_malformed(tables, "argument");
        argument->broadcast_length = (int)length;
        argument->has_default = value.tag != absent.tag;
        if (argument->has_default) argument->default_value = tl_retain(value);
    }
    return TL_OK;
}

static tl_status convert_function(tl_tables *tables, tl_value row, tl_function **out) {
    const char *class_name = NULL, *name;
    tl_value signature;
    const tl_list *blocks;
    TL_TRY(tl_read_row(tables, row, "?kk*l", &class_name, &name, &signature, &blocks));
    tl_class *owner = class_name ? tl_find_class(tables->script, class_name) : NULL;
    if (class_name && !owner) return tl_malformed(tables, "method");
    tl_function *function = *out = tl_add_function(tables->script, owner, name);
    if (!function) return tl_fail_memory(tables->err);
    if (!tl_is_none(signature)) TL_TRY(convert_signature(tables, signature, function));
    return function->graph ? tl_convert_graph(tables, blocks, function->graph) : TL_OK;
}

static tl_status convert_hooks(tl_tables *tables, const tl_list *positions,
                               tl_function *const *functions, int64_t function_count,
                               tl_hooks *hooks) {
    hooks->functions =
        TL_ARENA_NEW(&tables->script->arena, const tl_function *, (size_t)positions->count);
    if (!hooks->functions) return tl_fail_memory(tables->err);
    for (; hooks->count < positions->count; hooks->count++) {
        int64_t position;
        TL_TRY(tl_read_position(tables, positions->items[hooks->count], function_count, &position));
        hooks->functions[hooks->count] = functions[position];
    }
    return TL_OK;
}

static tl_status convert_code(tl_tables *tables, const tl_list *class_rows,
                              const tl_list *function_rows, const tl_function **first) {
    int64_t count = function_rows->count;
    class_row *classes = TL_ARENA_NEW(&tables->scratch, class_row, (size_t)class_rows->count);
    tl_function **functions = TL_ARENA_NEW(&tables->scratch, tl_function *, (size_t)count);
    if (!classes || !functions) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < class_rows->count; i++)
        TL_TRY(convert_class(tables, class_rows->items[i], &classes[i]));
    for (int64_t i = 0; i < count; i++)
        TL_TRY(convert_function(tables, function_rows->items[i], &functions[i]));
    if (count > 0) *first = functions[0];
    for (const class_row *row = classes; row < classes + class_rows->count; row++) {
        tl_class *class = row->class;
        TL_TRY(convert_hooks(tables, row->hooks_before, functions, count, &class->hooks_before));
        TL_TRY(convert_hooks(tables, row->hooks_after, functions, count, &class->hooks_after));
    }
    return TL_OK;
}

static tl_status convert_script(tl_tables *tables, tl_value description) {
    tl_script *script = tables->script;
    const tl_list *types, *values, *sources, *operators, *classes, *functions;
    tl_value root_field, root;
    TL_TRY(tl_read_row(tables, description, "llllll*b", &types, &values, &sources, &operators,
                       &classes, &functions, &root_field, &script->follows_2_14));
    TL_TRY(tl_convert_tables(tables, types, values, sources));
    TL_TRY(tl_convert_operators(tables, operators));
    const tl_function *first = NULL;
    TL_TRY(convert_code(tables, classes, functions, &first));
    if (tl_is_none(root_field))
        return first ? tl_make_root_for(script, first, tables->err) : tl_malformed(tables, "root");
    TL_TRY(tl_read_field(tables, root_field, 'v', &root));
    script->root = tl_retain(root);
    return TL_OK;
}

tl_status tl_convert_description(tl_value description, tl_script **out, tl_error *err) {
    tl_tables tables = {.script = tl_script_new(), .err = err};
    if (!tables.script) return tl_fail_memory(err);
    tl_status status = convert_script(&tables, description);
    tl_tables_release(&tables);
    if (status == TL_OK) *out = tables.script;
    else tl_script_free(tables.script);
    return status;
}
