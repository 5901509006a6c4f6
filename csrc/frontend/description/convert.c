/* The classes and functions of a description. */
#include "frontend/description/convert.h"

#include "frontend/builder.h"
#include "frontend/description/tables.h"

static tl_status convert_class(tl_tables *tables, tl_value row) {
    const char *name;
    int64_t kind;
    const tl_list *fields;
    tl_value constants;
    TL_TRY(tl_read_row(tables, row, "kilv", &name, &kind, &fields, &constants));
    if (kind < TL_CLASS_PLAIN || kind > TL_CLASS_ENUM || constants.tag != TL_TAG_DICT)
        return tl_malformed(tables, "class");
    tl_class *class = tl_add_class(tables->script, name, (tl_class_kind)kind);
    if (class)
        class->fields = TL_ARENA_NEW(&tables->script->arena, tl_field, (size_t)fields->count);
    if (!class || !class->fields) return tl_fail_memory(tables->err);
    for (; class->field_count < fields->count; class->field_count++) {
        tl_field *field = &class->fields[class->field_count];
        TL_TRY(tl_read_row(tables, fields->items[class->field_count], "st", &field->name,
                           &field->type));
    }
    tl_release(class->constants);
    class->constants = tl_retain(constants);
    return TL_OK;
}

static tl_status convert_signature(tl_tables *tables, tl_value row, tl_function *function) {
    const tl_list *arguments;
    TL_TRY(tl_read_row(tables, row, "lt", &arguments, &function->result_type));
    if (!tl_reserve_arguments(tables->script, function, (int)arguments->count))
        return tl_fail_memory(tables->err);
    for (int i = 0; i < function->argument_count; i++) {
        tl_argument *argument = &function->arguments[i];
        tl_value given, value;
        int64_t length;
        TL_TRY(tl_read_row(tables, arguments->items[i], "stb*i", &argument->name, &argument->type,
                           &argument->keyword_only, &given, &length));
        if (length < 0 || length > TL_MAX_RANK) return tl_malformed(tables, "argument");
        argument->broadcast_length = (int)length;
        argument->has_default = !tl_is_none(given);
        if (!argument->has_default) continue;
        TL_TRY(tl_read_row(tables, given, "v", &value));
        argument->default_value = tl_retain(value);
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

static tl_status convert_script(tl_tables *tables, tl_value description) {
    tl_script *script = tables->script;
    const tl_list *types, *values, *sources, *operators, *classes, *rows, *before, *after;
    tl_value root_field, root;
    TL_TRY(tl_read_row(tables, description, "llllll*llb", &types, &values, &sources, &operators,
                       &classes, &rows, &root_field, &before, &after, &script->follows_2_14));
    TL_TRY(tl_convert_tables(tables, types, values, sources));
    TL_TRY(tl_convert_operators(tables, operators));
    for (int64_t i = 0; i < classes->count; i++) TL_TRY(convert_class(tables, classes->items[i]));
    tl_function **functions = TL_ARENA_NEW(&tables->scratch, tl_function *, (size_t)rows->count);
    if (!functions) return tl_fail_memory(tables->err);
    for (int64_t i = 0; i < rows->count; i++)
        TL_TRY(convert_function(tables, rows->items[i], &functions[i]));

    TL_TRY(tl_read_field(tables, root_field, 'v', &root));
    if (tl_is_none(root) && rows->count > 0)
        return tl_make_root_for(script, functions[0], tables->err);
    tl_class *class =
        root.tag == TL_TAG_OBJECT ? tl_find_class(script, root.object->class_name->bytes) : NULL;
    if (!class) return tl_malformed(tables, "root");
    script->root = tl_retain(root);
    TL_TRY(convert_hooks(tables, before, functions, rows->count, &class->hooks_before));
    return convert_hooks(tables, after, functions, rows->count, &class->hooks_after);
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
