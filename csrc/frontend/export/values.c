/* The arguments of nodes: literals, lists, and the names of variables. An argument is an object
 * whose one key is its tag. */
#include <math.h>

#include "base/os/numbers.h"
#include "frontend/export/importer.h"
#include "values/scalar.h"

bool tl_is_listed(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t listed = strcspn(at, " ");
        if (listed == length && memcmp(at, word, length) == 0) return true;
        at += listed;
    }
    return false;
}

tl_vars tl_new_vars(tl_importer *in, int count) {
    tl_var **at = tl_built(&in->builder, TL_ARENA_NEW(in->scratch, tl_var *, (size_t)count + 1));
    return (tl_vars){at ? count : 0, at};
}

tl_vars tl_joined_vars(tl_importer *in, tl_vars first, tl_vars second) {
    tl_vars all = tl_new_vars(in, first.count + second.count);
    for (int i = 0; i < all.count; i++)
        all.at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
    return all;
}

/* A longer text is cut. It is a part of a message, or a name that then matches nothing. */
const char *tl_import_text(tl_importer *in, const char *format, ...) {
    char text[TL_MESSAGE_CAPACITY / 4];
    va_list arguments;
    va_start(arguments, format);
    tl_format_list(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *kept = tl_built(&in->builder, tl_arena_string(in->scratch, text, strlen(text)));
    return kept ? kept : "";
}

void tl_import_remember(tl_importer *in, tl_map *map, const char *name, void *meaning) {
    if (!tl_map_set_name(map, in->scratch, name, meaning)) tl_built(&in->builder, NULL);
}

int tl_dtype_from_json(const tl_json *number) {
    /* uint16, five kinds of float8, uint32 and uint64. */
    static const int later[] = {27, 24, 23, 26, 25, 44, 28, 29};
    enum { BFLOAT16 = 13, FIRST_LATER = 28 };
    int64_t theirs = tl_json_int_or(number, 0);
    if (theirs >= 1 && theirs <= BFLOAT16)
        return theirs == BFLOAT16 ? TL_BFLOAT16 : (int)theirs - 1;
    bool is_later = theirs >= FIRST_LATER && theirs < FIRST_LATER + (int)TL_COUNT_OF(later);
    return is_later ? later[theirs - FIRST_LATER] : TL_NO_DTYPE;
}

const char *tl_name_in(const tl_json *payload) {
    const tl_json *name = tl_json_get(payload, "name");
    return tl_json_text(name ? name : tl_json_get(payload, "as_name"));
}

const char *tl_argument_name(const tl_json *argument) {
    const tl_json *payload = tl_json_only(argument);
    return payload && !tl_text_is(payload->key, "as_graph") ? tl_name_in(payload) : NULL;
}

/* A list's tag gives the type of its items. */
static const tl_type *type_for_tag(const char *tag) {
    static const struct {
        const char *word;
        tl_type_kind kind;
    } types[] = {{"_tensor", TL_TYPE_TENSOR}, {"_int", TL_TYPE_INT},
                 {"_float", TL_TYPE_FLOAT},   {"_bool", TL_TYPE_BOOL},
                 {"_string", TL_TYPE_STRING}, {"_none", TL_TYPE_NONE}};
    for (size_t i = 0; i < TL_COUNT_OF(types); i++)
        if (strstr(tag, types[i].word)) return tl_simple_type(types[i].kind);
    return TL_ANY_TYPE;
}

const tl_type *tl_argument_type(const tl_json *argument) {
    const tl_json *payload = tl_json_only(argument);
    return payload ? type_for_tag(payload->key) : TL_ANY_TYPE;
}

int tl_recorded_dtype(const tl_importer *in, const char *name) {
    const tl_json *meta = tl_json_get(tl_json_get(in->scope->graph, "tensor_values"), name);
    return tl_dtype_from_json(tl_json_get(meta, "dtype"));
}

/* Old files spell None as an empty array. */
static bool is_list(const tl_json *payload) {
    return tl_json_is(payload, TL_JSON_ARRAY) && !tl_text_is(payload->key, "as_none");
}

/* Names. */

static const char not_computed;

void tl_define_name(tl_importer *in, const char *name, tl_var *var) {
    if (!name || tl_import_failed(in)) return;
    tl_builder *builder = &in->builder;
    if (var && !var->name && !var->is_constant)
        var->name = tl_built(builder, tl_arena_string(&builder->script->arena, name, strlen(name)));
    tl_import_remember(in, &in->scope->vars, name, var ? (void *)var : (void *)&not_computed);
}

static void *meaning_of(const tl_importer *in, const char *name) {
    const tl_name_scope *scope =
        *name == '#' && in->scope->outermost ? in->scope->outermost : in->scope;
    return tl_map_find_name(&scope->vars, name);
}

tl_var *tl_find_name(const tl_importer *in, const char *name) {
    void *meaning = meaning_of(in, name);
    return meaning == &not_computed ? NULL : tl_current_meaning(in, meaning);
}

static tl_var *look_up(tl_importer *in, const char *name) {
    void *meaning = meaning_of(in, name);
    if (!meaning) tl_import_damaged(in, "it uses '%.100s' before it defines that", name);
    if (meaning == &not_computed)
        tl_import_refuse(in, "the program uses '%.100s', a result that only gradients need", name);
    return tl_import_failed(in) ? NULL
                                : tl_autocast_operand(in, tl_current_meaning(in, meaning), name);
}

void tl_define_outputs(tl_importer *in, const tl_json *outputs, tl_vars results) {
    int next = 0;
    for (int i = 0; i < tl_json_count(outputs); i++) {
        const tl_json *output = &outputs->items[i], *list = tl_json_only(output);
        bool are_items = is_list(list);
        for (int k = 0; k < (are_items ? list->count : 1); k++, next++)
            tl_define_name(in, are_items ? tl_name_in(&list->items[k]) : tl_argument_name(output),
                           next < results.count ? results.at[next] : NULL);
    }
}

/* Literals. */

tl_var *tl_import_float(tl_importer *in, double number) {
    return tl_build_constant(&in->builder, tl_float(number), NULL);
}

tl_var *tl_import_cast(tl_importer *in, tl_var *tensor, tl_var *dtype) {
    tl_var *no = tl_build_bool(&in->builder, false);
    return TL_BUILD(&in->builder, "to.dtype", TL_TENSOR_TYPE, tensor, dtype, no, no,
                    tl_build_none(&in->builder));
}

/* Takes `*value`, which `status` says was made. */
static tl_var *new_constant(tl_importer *in, tl_status status, const tl_value *value,
                            const tl_type *type) {
    tl_var *constant = tl_builder_note(&in->builder, status)
                           ? tl_build_constant(&in->builder, *value, type)
                           : NULL;
    if (status == TL_OK) tl_release(*value);
    return constant;
}

static double float_in(tl_importer *in, const tl_json *number) {
    if (tl_json_is(number, TL_JSON_FLOAT)) return number->f;
    if (tl_json_is(number, TL_JSON_INT)) return (double)number->i;
    const char *word = tl_json_text(number);
    if (word && tl_is_listed(word, "Infinity -Infinity NaN")) return tl_parse_float(word, NULL);
    tl_import_damaged(in, "a float is no number");
    return NAN;
}

/* PyTorch's own number for a member of one of the JSON's enums, or -1. */
static int64_t option_in(const char *tag, const tl_json *number) {
    static const int formats[] = {TL_CONTIGUOUS_FORMAT, TL_CHANNELS_LAST, TL_CHANNELS_LAST_3D,
                                  TL_PRESERVE_FORMAT};
    static const int layouts[] = {1, 2, 4, 5, 6, 3, 0};
    int64_t index = tl_wrapping_sub(tl_json_int_or(number, 0), 1);
    if (tl_text_is(tag, "as_scalar_type")) return tl_dtype_from_json(number);
    if (tl_text_is(tag, "as_layout"))
        return index >= 0 && index < (int)TL_COUNT_OF(layouts) ? layouts[index] : -1;
    return index >= 0 && index < (int)TL_COUNT_OF(formats) ? formats[index] : -1;
}

/* With `is_item`, the tag is a list's, and so in the plural. */
static bool is_tag(const char *tag, const char *singular, bool is_item) {
    return tl_text_is(tl_text_after(tag, singular), is_item ? "s" : "");
}

static tl_var *import_value(tl_importer *in, const char *tag, bool is_item,
                            const tl_json *payload) {
    tl_builder *builder = &in->builder;
    const char *name = tl_name_in(payload), *device = tl_json_text(tl_json_get(payload, "type"));
    tl_value value;
    if (tl_import_failed(in)) return NULL;
    if (name && !tl_is_listed(tag, "as_graph as_custom_obj")) return look_up(in, name);
    if (tl_text_after(tag, "as_sym_") || tl_text_after(tag, "as_optional_"))
        return tl_import_argument(in, payload);
    if (tl_text_is(tag, "as_none")) return tl_build_none(builder);
    if (is_tag(tag, "as_float", is_item)) return tl_import_float(in, float_in(in, payload));
    if (is_tag(tag, "as_bool", is_item) && payload->kind == TL_JSON_BOOL)
        return tl_build_bool(builder, payload->i);
    if (is_tag(tag, "as_int", is_item) && tl_json_is(payload, TL_JSON_INT))
        return tl_build_int(builder, payload->i);
    if (is_tag(tag, "as_string", is_item) && payload->kind == TL_JSON_STRING)
        return new_constant(in, tl_string_new(payload->text, payload->count, &value, builder->err),
                            &value, NULL);
    if (tl_text_is(tag, "as_device") && device)
        return new_constant(in, tl_device_new(device, &value, builder->err), &value, NULL);
    if (tl_text_is(tag, "as_complex")) {
        double real = float_in(in, tl_json_get(payload, "real"));
        double imag = float_in(in, tl_json_get(payload, "imag"));
        return new_constant(in, tl_complex_new(real, imag, &value, builder->err), &value, NULL);
    }
    if (tl_text_is(tag, "as_scalar_type") && !tl_dtype_exists(option_in(tag, payload)))
        tl_import_refuse(in, "the program uses a dtype that is not supported, such as float8");
    if (tl_is_listed(tag, "as_scalar_type as_layout as_memory_format") &&
        option_in(tag, payload) >= 0)
        return tl_build_int(builder, option_in(tag, payload));
    tl_import_refuse(in, "the program has an argument '%.100s' that tvmlite cannot read", tag);
    return NULL;
}

/* Lists. */

tl_vars tl_import_items(tl_importer *in, const tl_json *argument) {
    const tl_json *payload = tl_json_only(argument);
    if (!payload) tl_import_damaged(in, "an argument is missing or malformed");
    bool are_items = is_list(payload);
    tl_vars items = tl_new_vars(in, are_items ? payload->count : 1);
    for (int i = 0; payload && i < items.count; i++)
        items.at[i] =
            import_value(in, payload->key, are_items, are_items ? &payload->items[i] : payload);
    return tl_import_failed(in) ? (tl_vars){0} : items;
}

const tl_type *tl_list_type(tl_importer *in, const tl_type *item) {
    return tl_built(&in->builder, tl_type_new(&in->builder.script->arena, TL_TYPE_LIST, &item, 1));
}

tl_var *tl_import_list(tl_importer *in, const tl_type *item_type, tl_vars items) {
    return tl_build_call(&in->builder, "prim::ListConstruct", tl_list_type(in, item_type), items.at,
                         items.count);
}

tl_var *tl_import_ints(tl_importer *in, const int64_t *ints, int count) {
    const tl_type *type = tl_list_type(in, TL_INT_TYPE);
    tl_value list;
    return type
               ? new_constant(in, tl_int_list_new(ints, count, &list, in->builder.err), &list, type)
               : NULL;
}

/* A list's tag can be wrong about its items, so they decide. */
static const tl_type *item_type_of(tl_importer *in, const tl_json *argument, tl_vars items) {
    const tl_type *members[] = {NULL, NULL};
    for (int i = 0; i < items.count; i++) {
        const tl_type *type = items.at[i]->type, **member = &members[type->kind == TL_TYPE_NONE];
        *member = !*member || (*member)->kind == type->kind ? type : TL_ANY_TYPE;
    }
    if (!members[0]) members[0] = tl_argument_type(argument);
    if (!members[1]) return members[0];
    return tl_built(&in->builder,
                    tl_type_new(&in->builder.script->arena, TL_TYPE_UNION, members, 2));
}

tl_var *tl_import_argument(tl_importer *in, const tl_json *argument) {
    tl_vars items = tl_import_items(in, argument);
    if (tl_import_failed(in)) return NULL;
    if (!is_list(tl_json_only(argument))) return items.at[0];
    const tl_type *item_type = item_type_of(in, argument, items);
    return item_type ? tl_import_list(in, item_type, items) : NULL;
}
