/* The table of PyTorch's schemas. It is one sorted text, so nothing is prepared at start-up, and
 * only the schemas of the operators that a model names are ever parsed. */
#include "base/os/numbers.h"
#include "dispatch/schema.h"
#include "frontend/script/definitions.h"
#include "frontend/script/overloads.h"
#include "frontend/script/types.h"

/* A schema a line, sorted by name, with no "aten::". */
static const char table[] =
#include "frontend/script/schemas.inc"
    ;

static int compare_name(const char *line, const char *name) {
    size_t length = strcspn(line, ".(");
    int order = strncmp(line, name, length);
    return order ? order : name[length] ? -1 : 0;
}

static const char *next_line(const char *line) { return strchr(line, '\n') + 1; }

/* The first line whose name is not before this one, or the end of the table. */
static const char *first_line_from(const char *name) {
    const char *low = table, *high = table + sizeof table - 1;
    while (low < high) {
        const char *line = low + (high - low) / 2;
        while (line > low && line[-1] != '\n') line--;
        if (compare_name(line, name) < 0) low = next_line(line);
        else high = line;
    }
    return low;
}

/* Reads a type as tl_parameter spells it: "Tensor?[]", "Dict(str, t)" or "(str, tVal)[]". */
static const tl_type *read_type(tl_reader *reader, const char **at) {
    const char *word = *at;
    size_t length = strcspn(word, "(),?[");
    const tl_type *type = length ? tl_type_of_word(reader, word, length) : NULL;
    *at += length;
    if (**at == '(') { /* every tuple in a schema is a pair */
        const tl_type *items[2];
        *at += strlen("(");
        items[0] = read_type(reader, at);
        *at += strlen(", ");
        items[1] = read_type(reader, at);
        *at += strlen(")");
        type = tl_container_type(reader, length ? TL_TYPE_DICT : TL_TYPE_TUPLE, items, 2);
    } else if (!type) { /* `t1` and `t2` occur once each, so they bind nothing */
        bool is_variable = word[0] == 't' && word[1] != '1' && word[1] != '2';
        type = is_variable ? tl_type_variable : tl_simple_type(TL_TYPE_ANY);
    }
    for (; **at == '?' || **at == '['; *at += **at == '?' ? strlen("?") : strlen("[]"))
        type = **at == '?' ? tl_optional_type(reader, type) : tl_list_type(reader, type);
    return type;
}

static const tl_type *type_of_parameter(tl_reader *reader, const tl_parameter *parameter) {
    const char *text = parameter->type;
    return read_type(reader, &text);
}

static tl_overload *read_overload(tl_reader *reader, const char *prefix, const char *line) {
    size_t size = strlen(prefix) + (size_t)(next_line(line) - line);
    char *schema = TL_READER_NEW(reader, char, size);
    tl_overload *overload = TL_READER_NEW(reader, tl_overload, 1);
    if (!overload) return NULL;
    tl_format(schema, size, "%s%.*s", prefix, (int)(next_line(line) - line - 1), line);
    const tl_operator *op = &overload->parsed;
    tl_status status =
        tl_parse_schema(schema, &reader->arena, &overload->parsed, reader->builder.err);
    if (!tl_builder_note(&reader->builder, status)) return NULL;
    tl_argument *arguments = TL_READER_NEW(reader, tl_argument, op->arg_count);
    overload->results = TL_READER_NEW(reader, const tl_type *, op->result_count);
    if (!overload->results) return NULL;
    for (int i = 0; i < op->arg_count; i++) {
        const tl_parameter *parameter = &op->args[i];
        arguments[i] = (tl_argument){.name = parameter->name,
                                     .type = type_of_parameter(reader, parameter),
                                     .keyword_only = parameter->keyword_only,
                                     .has_default = parameter->has_default,
                                     .default_value = parameter->default_value};
    }
    for (int i = 0; i < op->result_count; i++)
        overload->results[i] = type_of_parameter(reader, &op->results[i]);
    overload->schema = schema;
    overload->argument_count = op->arg_count;
    overload->arguments = arguments;
    return overload;
}

tl_overload *tl_overloads_of(tl_reader *reader, const char *name) {
    tl_overload *first = tl_map_find_name(&reader->operators, name), **place = &first;
    if (first) return first;
    const char *in_aten = tl_after_prefix(name, "aten::"), *key = in_aten ? in_aten : name;
    for (const char *line = first_line_from(key); *line && compare_name(line, key) == 0;
         line = next_line(line)) {
        *place = read_overload(reader, in_aten ? "aten::" : "", line);
        if (!*place) return NULL;
        place = &(*place)->next;
    }
    void **slot = tl_reader_slot(reader, &reader->operators, name, strlen(name));
    return slot ? *slot = first : NULL;
}
