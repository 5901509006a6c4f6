#include "frontend/export/structures.h"

#include <inttypes.h>

/* Reading. A structure is JSON inside a string, and so is each context within it. */

static const tl_json *parse_inner(tl_importer *in, const tl_json *string) {
    const tl_json *inner = NULL;
    if (!tl_json_is(string, TL_JSON_STRING) || tl_import_failed(in)) return string;
    tl_error ignored;
    tl_status status =
        tl_parse_json(string->text, (size_t)string->count, in->scratch, &inner, &ignored);
    if (status == TL_ERR_MEMORY) tl_built(&in->builder, NULL);
    return status == TL_OK ? inner : NULL;
}

static bool are_names(const tl_json *names, int count) {
    if (!tl_json_is(names, TL_JSON_ARRAY) || names->count != count) return false;
    for (int i = 0; i < count; i++)
        if (names->items[i].kind != TL_JSON_STRING) return false;
    return true;
}

static void refuse_keys(tl_importer *in) {
    tl_import_refuse(in, "a dict among the program's arguments or results has a key that is "
                         "neither a string nor a number");
}

static void read_dict(tl_importer *in, const tl_json *context, tl_structure *out) {
    const tl_json *of_default_dict = tl_json_get(context, "dict_context");
    out->kind = TL_STRUCTURE_DICT;
    out->keys = of_default_dict ? of_default_dict : context;
    if (tl_json_count(out->keys) != out->count) refuse_keys(in);
}

static void read_named_tuple(tl_importer *in, const char *name, tl_structure *out) {
    const tl_json *all =
        tl_json_get(tl_json_get(in->program, "graph_module"), "treespec_namedtuple_fields");
    const tl_json *fields = tl_json_get(tl_json_get(all, name), "field_names");
    out->kind = TL_STRUCTURE_TUPLE;
    out->class_name = name;
    if (name && are_names(fields, out->count)) out->keys = fields;
}

static void read_object(const char *name, const tl_json *context, const char *context_text,
                        tl_structure *out) {
    const tl_json *fields = tl_json_item(context, 0), *unset = tl_json_item(context, 1);
    out->kind = TL_STRUCTURE_OBJECT;
    out->class_name = name;
    if (tl_json_count(context) == 2 && are_names(fields, out->count) &&
        are_names(unset, tl_json_count(unset))) {
        out->keys = fields;
        out->unset = unset;
    } else if (are_names(context, out->count)) {
        out->keys = context;
    } else {
        out->context = context_text ? context_text : "null";
    }
}

static void read_structure(tl_importer *in, const tl_json *node, tl_structure *out) {
    const char *type = tl_json_text(tl_json_get(node, "type"));
    const tl_json *children = tl_json_get(node, "children_spec");
    const tl_json *written = tl_json_get(node, "context"), *context = parse_inner(in, written);
    if (!tl_json_is(children, TL_JSON_ARRAY))
        tl_import_damaged(in, "the structure of its arguments or results is malformed");
    if (!type || tl_import_failed(in)) return;
    out->children =
        tl_built(&in->builder, TL_ARENA_NEW(in->scratch, tl_structure, children->count));
    if (!out->children) return;
    out->count = children->count;
    for (int i = 0; i < out->count; i++) read_structure(in, &children->items[i], &out->children[i]);
    if (tl_is_listed(type, "builtins.tuple torch.Size")) out->kind = TL_STRUCTURE_TUPLE;
    else if (tl_is_listed(type, "builtins.list collections.deque "
                                "torch.fx.immutable_collections.immutable_list"))
        out->kind = TL_STRUCTURE_LIST;
    else if (tl_is_listed(type, "builtins.dict collections.OrderedDict collections.defaultdict "
                                "torch.fx.immutable_collections.immutable_dict"))
        read_dict(in, context, out);
    else if (tl_text_is(type, "collections.namedtuple"))
        read_named_tuple(in, tl_json_text(written), out);
    else read_object(type, context, tl_json_text(written), out);
}

static int count_leaves(const tl_structure *structure) {
    int count = structure->kind == TL_STRUCTURE_LEAF;
    for (int i = 0; i < structure->count; i++) count += count_leaves(&structure->children[i]);
    return count;
}

static const tl_json *call_signature(const tl_importer *in) {
    const tl_json *calls =
        tl_json_get(tl_json_get(in->program, "graph_module"), "module_call_graph");
    return tl_json_get(tl_json_item(calls, 0), "signature");
}

static tl_structure read_spec(tl_importer *in, const char *key, int leaf_count) {
    tl_structure structure = {0};
    read_structure(in, tl_json_item(parse_inner(in, tl_json_get(call_signature(in), key)), 1),
                   &structure);
    if (count_leaves(&structure) != leaf_count)
        tl_import_damaged(in, "its %s does not fit its graph", key);
    return structure;
}

/* Keys and types. */

static tl_var *key_constant(tl_importer *in, const tl_json *key) {
    switch (key->kind) {
    case TL_JSON_STRING: return tl_build_string(&in->builder, key->text);
    case TL_JSON_INT: return tl_build_int(&in->builder, key->i);
    case TL_JSON_BOOL: return tl_build_bool(&in->builder, key->i);
    case TL_JSON_FLOAT: return tl_import_float(in, key->f);
    default: refuse_keys(in); return NULL;
    }
}

static tl_vars key_constants(tl_importer *in, const tl_json *keys) {
    tl_vars constants = tl_new_vars(in, tl_json_count(keys));
    for (int i = 0; i < constants.count; i++)
        constants.at[i] = key_constant(in, tl_json_item(keys, i));
    return tl_import_failed(in) ? (tl_vars){0} : constants;
}

/* Names are repeated in paths and types, so a long one would cost far more than its length. */
static const char *kept_name(tl_importer *in, const char *name) {
    enum { MOST_BYTES = 400 };
    if (strnlen(name, MOST_BYTES + 1) > MOST_BYTES)
        tl_import_refuse(in, "the name '%.60s...' is longer than %d bytes", name, MOST_BYTES);
    if (tl_import_failed(in)) return NULL;
    return tl_built(&in->builder, tl_arena_string(&in->builder.script->arena, name, strlen(name)));
}

static const char *class_name_of(tl_importer *in, const tl_structure *structure) {
    return kept_name(in, tl_import_text(in, TL_EXPORTED_CLASS_PREFIX "%s", structure->class_name));
}

static tl_type *new_type(tl_importer *in, tl_type_kind kind, const tl_type *const *items,
                         int count) {
    if (tl_import_failed(in)) return NULL;
    return tl_built(&in->builder, tl_type_new(&in->builder.script->arena, kind, items, count));
}

static const tl_type *common_type(const tl_type *const *types, int count) {
    for (int i = 1; i < count; i++)
        if (!tl_types_equal(types[0], types[i])) return TL_ANY_TYPE;
    return count ? types[0] : TL_ANY_TYPE;
}

static const tl_type *tuple_type(tl_importer *in, const tl_structure *tuple,
                                 const tl_type *const *items) {
    tl_type *type = new_type(in, TL_TYPE_TUPLE, items, tuple->count);
    if (!type || !tuple->keys) return type;
    const char **names = tl_built(
        &in->builder, TL_ARENA_NEW(&in->builder.script->arena, const char *, tuple->count));
    for (int i = 0; names && i < tuple->count; i++)
        names[i] = kept_name(in, tuple->keys->items[i].text);
    type->name = class_name_of(in, tuple);
    type->field_names = names;
    return type;
}

/* An object is of any type, since a dict may stand for it. */
static const tl_type *container_type(tl_importer *in, const tl_structure *container,
                                     const tl_type *const *items) {
    if (tl_import_failed(in)) return NULL;
    if (container->kind == TL_STRUCTURE_OBJECT) return TL_ANY_TYPE;
    if (container->kind == TL_STRUCTURE_TUPLE) return tuple_type(in, container, items);
    const tl_type *item = common_type(items, container->count);
    if (container->kind == TL_STRUCTURE_LIST) return new_type(in, TL_TYPE_LIST, &item, 1);
    const tl_type *key =
        are_names(container->keys, container->count) ? tl_simple_type(TL_TYPE_STRING) : TL_ANY_TYPE;
    return new_type(in, TL_TYPE_DICT, (const tl_type *[]){key, item}, 2);
}

static const tl_type **new_types(tl_importer *in, int count) {
    return tl_built(&in->builder, TL_ARENA_NEW(in->scratch, const tl_type *, count));
}

/* Arguments. */

/* Also enters the leaves in `inputs`, from `*next` on. */
static const tl_type *argument_type(tl_importer *in, tl_structure *argument, tl_inputs *inputs,
                                    int *next) {
    if (argument->kind == TL_STRUCTURE_LEAF) {
        inputs->leaves[*next] = argument;
        return argument->type = tl_argument_type(inputs->placeholders[(*next)++]);
    }
    const tl_type **items = new_types(in, argument->count);
    for (int i = 0; items && i < argument->count; i++)
        items[i] = argument_type(in, &argument->children[i], inputs, next);
    return argument->type = container_type(in, argument, items);
}

static const char *child_path(tl_importer *in, const tl_structure *parent, int i) {
    const tl_json *key = tl_json_item(parent->keys, i);
    if (!tl_json_is(key, TL_JSON_STRING))
        return tl_import_text(in, "%s[%" PRId64 "]", parent->path, tl_json_int_or(key, i));
    if (parent->kind == TL_STRUCTURE_DICT)
        return tl_import_text(in, "%s['%s']", parent->path, key->text);
    return tl_import_text(in, "%s.%s", parent->path, key->text);
}

static const char *key_text(tl_importer *in, const tl_json *key) {
    return key->kind == TL_JSON_STRING ? tl_import_text(in, "'%s", key->text)
                                       : tl_import_text(in, "%" PRId64, tl_json_int_or(key, 0));
}

const tl_structure *tl_child_for(tl_importer *in, const tl_structure *parent, const tl_json *key) {
    if (key->kind == TL_JSON_INT && parent->kind != TL_STRUCTURE_DICT)
        return key->i >= 0 && key->i < parent->count ? &parent->children[key->i] : NULL;
    return tl_map_find_name(&parent->children_by_key, key_text(in, key));
}

static void unpack(tl_importer *in, tl_structure *argument) {
    if (argument->kind == TL_STRUCTURE_LEAF || tl_import_failed(in)) return;
    tl_builder *builder = &in->builder;
    tl_var *path = tl_build_string(builder, argument->path);
    tl_node *node;
    if (argument->context)
        TL_BUILD(builder, "tl::check_context", NULL, argument->var, path,
                 tl_build_string(builder, argument->context));
    if (argument->keys && argument->kind != TL_STRUCTURE_TUPLE) {
        tl_var *keys = tl_import_list(in, TL_ANY_TYPE, key_constants(in, argument->keys));
        tl_var *unset = tl_import_list(in, TL_ANY_TYPE, key_constants(in, argument->unset));
        node = tl_import_node(in, "tl::unpack_argument.by_key",
                              TL_VARS(argument->var, path, keys, unset));
    } else {
        node = tl_import_node(in, "tl::unpack_argument.by_position", TL_VARS(argument->var, path));
    }
    for (int i = 0; i < argument->count; i++) {
        const tl_json *key = tl_json_item(argument->keys, i);
        if (tl_json_is(key, TL_JSON_STRING) || tl_json_is(key, TL_JSON_INT))
            tl_import_remember(in, &argument->children_by_key, key_text(in, key),
                               &argument->children[i]);
        argument->children[i].path = child_path(in, argument, i);
        argument->children[i].var = tl_build_output(builder, node, argument->children[i].type);
    }
    for (int i = 0; i < argument->count; i++) unpack(in, &argument->children[i]);
}

/* The spec is a pair: the tuple of positional arguments, and the dict of keywords. */
static void name_arguments(tl_importer *in, const tl_structure *spec, tl_inputs *inputs) {
    if (spec->count != 2 || spec->children[0].kind != TL_STRUCTURE_TUPLE ||
        spec->children[1].kind != TL_STRUCTURE_DICT ||
        !are_names(spec->children[1].keys, spec->children[1].count)) {
        tl_import_damaged(in, "its in_spec is not of arguments and keywords");
        return;
    }
    const tl_structure *positional = &spec->children[0], *keywords = &spec->children[1];
    const tl_json *names = tl_json_get(call_signature(in), "forward_arg_names");
    int count = positional->count + keywords->count;
    inputs->arguments = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, tl_structure, count));
    if (!inputs->arguments) return;
    inputs->count = count;
    inputs->positional_count = positional->count;
    for (int i = 0; i < count; i++) {
        int k = i - positional->count;
        const char *name =
            tl_json_text(k < 0 ? tl_json_item(names, i) : tl_json_item(keywords->keys, k));
        inputs->arguments[i] = k < 0 ? positional->children[i] : keywords->children[k];
        inputs->arguments[i].path = kept_name(in, name ? name : tl_import_text(in, "arg_%d", i));
    }
}

void tl_import_inputs(tl_importer *in, tl_function *forward, tl_inputs *inputs) {
    tl_builder *builder = &in->builder;
    tl_structure spec = read_spec(in, "in_spec", inputs->leaf_count);
    inputs->leaves =
        tl_built(builder, TL_ARENA_NEW(in->scratch, tl_structure *, inputs->leaf_count));
    if (!tl_import_failed(in)) name_arguments(in, &spec, inputs);
    if (tl_import_failed(in) ||
        !tl_built(builder,
                  tl_reserve_arguments(builder->script, forward, 1 + inputs->count) ? in : NULL))
        return;
    for (int i = 0, next = 0; i < inputs->count; i++) {
        tl_structure *argument = &inputs->arguments[i];
        const tl_type *type = argument_type(in, argument, inputs, &next);
        argument->var = tl_build_parameter(builder, type);
        if (!argument->var) return;
        argument->var->name = argument->path;
        tl_import_remember(in, &inputs->arguments_by_name, argument->path, argument);
        forward->arguments[1 + i] = (tl_argument){
            .name = argument->path, .type = type, .keyword_only = i >= inputs->positional_count};
    }
    for (int i = 0; i < inputs->count; i++) unpack(in, &inputs->arguments[i]);
}

/* Results. */

static tl_var *pack_object(tl_importer *in, const tl_structure *result, tl_vars fields) {
    tl_builder *builder = &in->builder;
    tl_type *type = new_type(in, TL_TYPE_OBJECT, NULL, 0);
    if (!type) return NULL;
    type->name = class_name_of(in, result);
    tl_var *object =
        TL_BUILD(builder, "prim::CreateObject", type, tl_build_string(builder, type->name));
    for (int i = 0; i < fields.count; i++) {
        const char *name = tl_json_text(tl_json_item(result->keys, i));
        tl_build_field_write(builder, object, name ? name : tl_import_text(in, "%d", i),
                             fields.at[i]);
    }
    for (int i = 0; i < tl_json_count(result->unset); i++)
        tl_build_field_write(builder, object, result->unset->items[i].text, tl_build_none(builder));
    if (result->context)
        tl_build_field_write(builder, object, TL_CONTEXT_FIELD,
                             tl_build_string(builder, result->context));
    return object;
}

static tl_var *pack(tl_importer *in, const tl_structure *result, tl_var *const **next_leaf) {
    if (result->kind == TL_STRUCTURE_LEAF) return *(*next_leaf)++;
    tl_vars items = tl_new_vars(in, result->count);
    const tl_type **types = new_types(in, result->count);
    for (int i = 0; i < items.count && !tl_import_failed(in); i++) {
        items.at[i] = pack(in, &result->children[i], next_leaf);
        if (items.at[i]) types[i] = items.at[i]->type;
    }
    const tl_type *type = container_type(in, result, types);
    if (!type) return NULL;
    if (result->kind == TL_STRUCTURE_OBJECT) return pack_object(in, result, items);
    if (result->kind != TL_STRUCTURE_DICT)
        return tl_build_call(&in->builder,
                             result->kind == TL_STRUCTURE_LIST ? "prim::ListConstruct"
                                                               : "prim::TupleConstruct",
                             type, items.at, items.count);
    tl_vars keys = key_constants(in, result->keys), entries = tl_new_vars(in, 2 * keys.count);
    for (int i = 0; i < entries.count; i++) entries.at[i] = (i % 2 ? items : keys).at[i / 2];
    return tl_build_call(&in->builder, "prim::DictConstruct", type, entries.at, entries.count);
}

tl_var *tl_import_result(tl_importer *in, tl_vars leaves) {
    tl_structure spec = read_spec(in, "out_spec", leaves.count);
    tl_var *const *next_leaf = leaves.at;
    return tl_import_failed(in) ? NULL : pack(in, &spec, &next_leaf);
}
