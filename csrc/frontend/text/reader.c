#include "frontend/text/reader.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/os/numbers.h"
#include "values/scalar.h"

#define DIGITS "0123456789"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_.:" DIGITS

/* Words. */

void tl_ir_reject(tl_ir_reader *reader, const char *what, const char *detail) {
    int line = 1;
    for (const char *at = reader->text; at < reader->at; at++) line += *at == '\n';
    tl_builder_fail(&reader->builder, TL_ERR_FORMAT, "line %d of the IR: %s%s", line, what, detail);
}

static void skip_spaces(tl_ir_reader *reader) { reader->at += strspn(reader->at, " "); }

bool tl_ir_accept(tl_ir_reader *reader, const char *token) {
    skip_spaces(reader);
    if (!tl_ir_is_readable(reader) || strncmp(reader->at, token, strlen(token)) != 0) return false;
    reader->at += strlen(token);
    return true;
}

void tl_ir_expect(tl_ir_reader *reader, const char *token) {
    if (!tl_ir_accept(reader, token)) tl_ir_reject(reader, "expected ", token);
}

bool tl_ir_next_item(tl_ir_reader *reader, const char *closer, int64_t count) {
    if (tl_ir_accept(reader, closer)) return false;
    if (count > 0) tl_ir_expect(reader, ",");
    return tl_ir_is_readable(reader);
}

const char *tl_ir_read_name(tl_ir_reader *reader) {
    skip_spaces(reader);
    size_t length = strspn(reader->at, NAME_LETTERS);
    if (length > 0 && reader->at[length - 1] == ':') length--;
    if (length == 0) tl_ir_reject(reader, "expected a name", "");
    const char *name = tl_built(
        &reader->builder, tl_arena_string(&reader->builder.script->arena, reader->at, length));
    reader->at += length;
    return name ? name : "";
}

static bool descend(tl_ir_reader *reader) {
    if (++reader->depth > TL_MAX_NESTING) tl_ir_reject(reader, "brackets nest too deeply", "");
    return tl_ir_is_readable(reader);
}

/* Types. */

static tl_type *new_type(tl_ir_reader *reader, tl_type_kind kind, const tl_type *const *items,
                         int count) {
    return tl_built(&reader->builder,
                    tl_type_new(&reader->builder.script->arena, kind, items, count));
}

static const tl_type *read_compound_type(tl_ir_reader *reader, tl_type_kind kind,
                                         bool is_optional) {
    const tl_type **items = NULL;
    size_t count = 0, capacity = 0;
    bool has_items = tl_ir_accept(reader, "[") && descend(reader);
    while (has_items && tl_ir_next_item(reader, "]", (int64_t)count)) {
        if (tl_grow((void *)&items, &capacity, count + 2, sizeof *items))
            items[count++] = tl_ir_read_type(reader);
        else tl_built(&reader->builder, NULL);
    }
    reader->depth -= has_items;
    size_t wanted = kind == TL_TYPE_DICT ? 2 : kind == TL_TYPE_LIST || is_optional ? 1 : count;
    if (count != wanted) tl_ir_reject(reader, "a type has the wrong number of items", "");
    else if (is_optional) items[count++] = tl_simple_type(TL_TYPE_NONE);
    const tl_type *type = new_type(reader, kind, items, (int)count);
    tl_free((void *)items);
    return type;
}

static const tl_type *read_type(tl_ir_reader *reader) {
    const char *name = tl_ir_read_name(reader);
    if (strcmp(name, "Optional") == 0) return read_compound_type(reader, TL_TYPE_UNION, true);
    for (tl_type_kind kind = 0; kind < TL_TYPE_KIND_COUNT; kind++) {
        if (strcmp(name, tl_type_kind_name(kind)) != 0) continue;
        bool is_compound = kind >= TL_TYPE_LIST && kind <= TL_TYPE_UNION;
        return is_compound ? read_compound_type(reader, kind, false) : tl_simple_type(kind);
    }
    tl_type *class = new_type(reader, TL_TYPE_OBJECT, NULL, 0);
    if (class) class->name = name;
    return class;
}

const tl_type *tl_ir_read_type(tl_ir_reader *reader) {
    const tl_type *type = read_type(reader);
    return type ? type : tl_simple_type(TL_TYPE_ANY);
}

/* Constants. The caller owns what these give, which after a failure may be anything. */

static tl_value read_value(tl_ir_reader *reader);

static tl_value read_number(tl_ir_reader *reader) {
    char *float_end, *int_end;
    double real = tl_parse_float(reader->at, &float_end);
    int64_t integer = strtoll(reader->at, &int_end, 10);
    if (float_end == reader->at) tl_ir_reject(reader, "expected a variable or a constant", "");
    reader->at = float_end;
    return int_end == float_end ? tl_int(integer) : tl_float(real);
}

static tl_value read_string(tl_ir_reader *reader) {
    tl_text bytes = {0};
    for (; *reader->at && *reader->at != '"' && *reader->at != '\n'; reader->at++) {
        char byte = *reader->at;
        if (byte == '\\' && reader->at[1] == 'x' && strspn(reader->at + 2, DIGITS "abcdef") >= 2) {
            byte = (char)strtol((char[]){reader->at[2], reader->at[3], 0}, NULL, 16);
            reader->at += 3;
        } else if (byte == '\\' && reader->at[1]) {
            byte = *++reader->at;
        }
        tl_text_append(&bytes, &byte, 1);
    }
    tl_ir_expect(reader, "\"");
    tl_value string = tl_none();
    if (tl_built(&reader->builder, bytes.failed ? NULL : &bytes))
        tl_builder_note(&reader->builder,
                        tl_string_new(tl_text_string(&bytes), (int64_t)bytes.length, &string,
                                      reader->builder.err));
    tl_text_release(&bytes);
    return string;
}

static tl_value read_sequence(tl_ir_reader *reader, tl_tag tag, const char *closer) {
    tl_builder *builder = &reader->builder;
    tl_value sequence = tl_none();
    if (!descend(reader) || !tl_builder_note(builder, tl_list_new(0, &sequence, builder->err)))
        return tl_none();
    while (tl_ir_next_item(reader, closer, sequence.list->count))
        tl_builder_note(builder, tl_list_append(sequence.list, read_value(reader), builder->err));
    reader->depth--;
    sequence.tag = tag;
    return sequence;
}

/* A tuple, unless it is a complex number: (1+2j). */
static tl_value read_parenthesised(tl_ir_reader *reader) {
    char *real_end, *imag_end;
    double real = tl_parse_float(reader->at, &real_end), imag = tl_parse_float(real_end, &imag_end);
    if (real_end == reader->at || strncmp(imag_end, "j)", 2) != 0)
        return read_sequence(reader, TL_TAG_TUPLE, ")");
    reader->at = imag_end + 2;
    tl_value number = tl_none();
    tl_builder_note(&reader->builder, tl_complex_new(real, imag, &number, reader->builder.err));
    return number;
}

static tl_value read_tensor(tl_ir_reader *reader) {
    tl_builder *builder = &reader->builder;
    const char *name = tl_ir_read_name(reader);
    tl_layout layout = {0};
    while (layout.dtype < TL_DTYPE_LIMIT &&
           !(tl_dtype_exists(layout.dtype) && strcmp(tl_dtype_name(layout.dtype), name) == 0))
        layout.dtype++;
    if (layout.dtype == TL_DTYPE_LIMIT) tl_ir_reject(reader, "cannot read a constant of ", name);
    tl_ir_expect(reader, "[");
    while (tl_ir_next_item(reader, "]", layout.rank)) {
        tl_value size = read_number(reader);
        if (size.tag != TL_TAG_INT || layout.rank == TL_MAX_RANK)
            tl_ir_reject(reader, "a bad shape", "");
        else layout.sizes[layout.rank++] = size.i;
    }
    tl_ir_expect(reader, ">");
    tl_tensor *tensor = NULL;
    if (!tl_ir_is_readable(reader) ||
        !tl_builder_note(builder, tl_check_sizes(&layout, builder->err)))
        return tl_none();
    tl_set_contiguous(&layout);
    if (!tl_builder_note(builder, tl_tensor_new(&layout, &tensor, builder->err))) return tl_none();
    memset(tensor->data, 0, (size_t)tensor->storage->bytes);
    return tl_tensor_value(tensor);
}

static tl_value read_value(tl_ir_reader *reader) {
    if (tl_ir_accept(reader, "None")) return tl_none();
    if (tl_ir_accept(reader, "True")) return tl_bool(true);
    if (tl_ir_accept(reader, "False")) return tl_bool(false);
    if (tl_ir_accept(reader, "\"")) return read_string(reader);
    if (tl_ir_accept(reader, "[")) return read_sequence(reader, TL_TAG_LIST, "]");
    if (tl_ir_accept(reader, "(")) return read_parenthesised(reader);
    if (tl_ir_accept(reader, "<")) return read_tensor(reader);
    return read_number(reader);
}

/* A list has the type of its first item, and an empty one is of ints. */
static const tl_type *type_of(tl_ir_reader *reader, tl_value value) {
    if (value.tag != TL_TAG_LIST && value.tag != TL_TAG_TUPLE)
        return tl_type_of_constant(value, NULL);
    bool is_list = value.tag == TL_TAG_LIST;
    int count = is_list ? 1 : (int)value.list->count;
    const tl_type **items = tl_built(
        &reader->builder, TL_ARENA_NEW(&reader->builder.script->scratch, const tl_type *, count));
    for (int i = 0; items && i < count; i++)
        items[i] = i < value.list->count ? type_of(reader, value.list->items[i])
                                         : tl_simple_type(TL_TYPE_INT);
    return items ? new_type(reader, is_list ? TL_TYPE_LIST : TL_TYPE_TUPLE, items, count) : NULL;
}

tl_var *tl_ir_read_constant(tl_ir_reader *reader) {
    if (tl_ir_accept(reader, "undefined"))
        return tl_build_undefined(&reader->builder, tl_simple_type(TL_TYPE_ANY));
    tl_value value = read_value(reader);
    tl_var *var = tl_ir_is_readable(reader)
                      ? tl_build_constant(&reader->builder, value, type_of(reader, value))
                      : NULL;
    tl_release(value);
    return var;
}
