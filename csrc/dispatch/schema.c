#include "dispatch/schema.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TAG(name) (1U << TL_TAG_##name)
#define ANY_TAG (TAG(COUNT) - 1)

enum { MAX_PARAMETERS = 48, MAX_TYPE_LENGTH = 192, MAX_DEFAULT_LENGTH = 32 };

typedef struct reader {
    const char *at;
    tl_arena *arena;
    tl_error *err;
} reader;

static bool accept(reader *in, const char *text) {
    size_t length = strlen(text);
    if (strncmp(in->at, text, length) != 0) return false;
    in->at += length;
    return true;
}

static size_t word_length(const char *at) {
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
    return length;
}

static tl_status unreadable(reader *in) {
    return tl_fail(in->err, TL_ERR_UNSUPPORTED, "cannot read a schema at \"%.40s\"", in->at);
}

typedef struct base_type {
    const char *spelling, *plain;
    uint32_t tags;
} base_type;

/* NULL for a type variable, and for the types that no value of ours has. */
static const base_type *find_base_type(const char *word, size_t length) {
    static const base_type types[] = {
        {"Tensor", "Tensor", TAG(TENSOR)},
        {"QTensor", "Tensor", TAG(TENSOR) | TAG(OBJECT)}, /* may be quantised */
        {"int", "int", TAG(INT) | TAG(BOOL)},
        {"SymInt", "int", TAG(INT) | TAG(BOOL)},
        {"bool", "bool", TAG(BOOL) | TAG(INT)},
        {"Scalar", "Scalar", TAG(BOOL) | TAG(INT) | TAG(FLOAT) | TAG(COMPLEX)},
        {"float", "float", TAG(FLOAT) | TAG(INT)},
        {"str", "str", TAG(STRING)},
        {"ScalarType", "int", TAG(INT)},
        {"Layout", "int", TAG(INT)},
        {"MemoryFormat", "int", TAG(INT)},
        {"Device", "Device", TAG(DEVICE)},
        {"complex", "complex", TAG(COMPLEX)},
        {"SymBool", "bool", TAG(BOOL) | TAG(INT)},
        {"Dict", "Dict", TAG(DICT)},
        {"AnyEnumType", "AnyEnumType", TAG(ENUM)},
        {"AnyClassType", "AnyClassType", TAG(OBJECT)},
        {"NoneType", "NoneType", TAG(NONE)},
        {"Generator", "Generator", TAG(OBJECT)},
    };
    for (size_t i = 0; i < TL_COUNT_OF(types); i++)
        if (types[i].spelling[0] == word[0] && strncmp(types[i].spelling, word, length) == 0 &&
            !types[i].spelling[length])
            return &types[i];
    return NULL;
}

/* Steps over a parenthesised group, and gives its length; 0 if it never closes. */
static size_t skip_group(reader *in) {
    int depth = 0;
    for (size_t i = 0; in->at[i]; i++) {
        depth += (in->at[i] == '(') - (in->at[i] == ')');
        if (depth > 0) continue;
        in->at += i + 1;
        return i + 1;
    }
    return 0;
}

static tl_status read_type(reader *in, tl_parameter *parameter) {
    char text[MAX_TYPE_LENGTH];
    const char *word = in->at;
    size_t length = word_length(word);
    /* A class written in C++ has a qualified name. */
    while (length && word[length] == '.') length += 1 + word_length(word + length + 1);
    const base_type *base = length ? find_base_type(word, length) : NULL;
    in->at += length;
    parameter->tags = base ? base->tags : length ? ANY_TAG : TAG(TUPLE);
    parameter->item_tags = ANY_TAG;
    if (length == 0 || parameter->tags == TAG(DICT)) {
        if (*in->at != '(' || !skip_group(in)) return unreadable(in);
        length = (size_t)(in->at - word);
    } else if (base) {
        word = base->plain;
        length = strlen(word);
    }
    if (length > MAX_TYPE_LENGTH / 2) return unreadable(in);
    memcpy(text, word, length);
    while (length + 2 < sizeof text) {
        const char *mark = in->at;
        if (*mark == '(') {
            size_t mark_length = skip_group(in);
            if (!mark_length) return unreadable(in);
            parameter->alias_set = mark[1];
            parameter->is_written |= memchr(mark, '!', mark_length) != NULL;
        } else if (accept(in, "?")) {
            parameter->tags |= TAG(NONE);
            text[length++] = '?';
        } else if (accept(in, "[")) {
            if (isdigit((unsigned char)*in->at))
                parameter->list_length = (uint8_t)(*in->at++ - '0');
            if (!accept(in, "]")) return unreadable(in);
            parameter->items_are_written = parameter->is_written;
            parameter->item_tags = parameter->tags;
            parameter->tags = TAG(LIST);
            text[length++] = '[';
            text[length++] = ']';
        } else {
            break;
        }
    }
    parameter->type = tl_arena_string(in->arena, text, length);
    return parameter->type ? TL_OK : tl_fail_memory(in->err);
}

/* Not strtod, which follows the host's locale. Schemas print 17 digits, which long double holds. */
static bool read_number(reader *in, tl_value *out) {
    bool negative = accept(in, "-"), is_float = false;
    if (!isdigit((unsigned char)*in->at)) return false;
    long double digits = 0;
    long exponent = 0;
    for (; isdigit((unsigned char)*in->at) || *in->at == '.'; in->at++) {
        if (*in->at == '.') {
            is_float = true;
            continue;
        }
        digits = digits * 10 + (*in->at - '0');
        exponent -= is_float;
    }
    if (accept(in, "e")) {
        char *end;
        exponent += (int)strtol(in->at, &end, 10);
        in->at = end;
        is_float = true;
    }
    if (negative) digits = -digits;
    if (is_float) *out = tl_float((double)(digits / powl(10, (long double)-exponent)));
    else
        *out = tl_int(digits >= 0x1p63L   ? INT64_MAX
                      : digits < -0x1p63L ? INT64_MIN
                                          : (int64_t)digits);
    return true;
}

static tl_status read_string(reader *in, tl_value *out) {
    static const char escapes[] = "ntrfv", escaped[] = "\n\t\r\f\v";
    char bytes[MAX_DEFAULT_LENGTH];
    int length = 0;
    while (!accept(in, "\"")) {
        bool is_escape = accept(in, "\\");
        if (!*in->at || length == MAX_DEFAULT_LENGTH) return unreadable(in);
        const char *special = is_escape ? strchr(escapes, *in->at) : NULL;
        bytes[length++] = special ? escaped[special - escapes] : *in->at;
        in->at++;
    }
    return tl_string_new(bytes, length, out, in->err);
}

static tl_status read_default(reader *in, tl_parameter *parameter) {
    tl_value *out = &parameter->default_value, number;
    int64_t ints[MAX_DEFAULT_LENGTH];
    int count = 0;
    if (accept(in, "None")) return TL_OK;
    if (accept(in, "\"")) return read_string(in, out);
    if (accept(in, "[")) {
        while (!accept(in, "]")) {
            if (count == MAX_DEFAULT_LENGTH || !read_number(in, &number)) return unreadable(in);
            ints[count++] = tl_number_as_int(number);
            accept(in, ", ");
        }
        return tl_int_list_new(ints, count, out, in->err);
    }
    if (accept(in, "True")) number = tl_bool(true);
    else if (accept(in, "False")) number = tl_bool(false);
    else if (!read_number(in, &number)) return unreadable(in);
    if (parameter->tags & TAG(LIST)) {
        while (count < TL_MAX(parameter->list_length, 1)) ints[count++] = tl_number_as_int(number);
        return tl_int_list_new(ints, count, out, in->err);
    }
    *out =
        strncmp(parameter->type, "float", 5) == 0 ? tl_float(tl_number_as_float(number)) : number;
    return TL_OK;
}

static void release_value(void *value) { tl_release(*(tl_value *)value); }

static tl_status read_parameter(reader *in, bool keyword_only, tl_parameter *parameter) {
    *parameter = (tl_parameter){.keyword_only = keyword_only};
    TL_TRY(read_type(in, parameter));
    size_t length = accept(in, " ") ? word_length(in->at) : 0;
    parameter->name = tl_arena_string(in->arena, in->at, length);
    if (!parameter->name) return tl_fail_memory(in->err);
    in->at += length;
    parameter->has_default = accept(in, "=");
    if (!parameter->has_default) return TL_OK;
    TL_TRY(read_default(in, parameter));
    if (!tl_is_counted(parameter->default_value)) return TL_OK;
    tl_freeze(parameter->default_value);
    tl_value *owned = TL_ARENA_NEW(in->arena, tl_value, 1);
    if (owned) *owned = parameter->default_value;
    else tl_release(parameter->default_value);
    return owned && tl_arena_defer(in->arena, release_value, owned) ? TL_OK
                                                                    : tl_fail_memory(in->err);
}

/* Up to a closing parenthesis or the end of the text. */
static tl_status read_parameters(reader *in, const tl_parameter **out, int *count, bool *variadic) {
    tl_parameter parameters[MAX_PARAMETERS];
    bool keyword_only = false;
    while (*in->at && !accept(in, ")")) {
        if (*count == MAX_PARAMETERS) return unreadable(in);
        if (accept(in, "...")) *variadic = true;
        else if (accept(in, "*")) keyword_only = true;
        else TL_TRY(read_parameter(in, keyword_only, &parameters[(*count)++]));
        if (!accept(in, ", ") && *in->at && *in->at != ')') return unreadable(in);
    }
    tl_parameter *copy = TL_ARENA_NEW(in->arena, tl_parameter, *count);
    if (!copy) return tl_fail_memory(in->err);
    *out = memcpy(copy, parameters, (size_t)*count * sizeof *copy);
    return TL_OK;
}

static bool ends_with_tensor_options(const tl_operator *op) {
    static const char *const names[] = {"dtype", "layout", "device", "pin_memory"};
    int first = op->arg_count - TL_TENSOR_OPTION_COUNT;
    for (int i = 0; first >= 0 && i < TL_TENSOR_OPTION_COUNT; i++)
        if (strcmp(op->args[first + i].name, names[i]) != 0) return false;
    return first >= 0;
}

tl_status tl_parse_schema(const char *schema, tl_arena *arena, tl_operator *op, tl_error *err) {
    reader in = {schema + strcspn(schema, "("), arena, err};
    *op = (tl_operator){
        .name = tl_arena_string(arena, schema, strcspn(schema, ".(")),
        .full_name = tl_arena_string(arena, schema, (size_t)(in.at - schema)),
    };
    if (!op->name || !op->full_name) return tl_fail_memory(err);
    if (!accept(&in, "(")) return unreadable(&in);
    TL_TRY(read_parameters(&in, &op->args, &op->arg_count, &op->variadic_args));
    if (!accept(&in, " -> ")) return unreadable(&in);
    accept(&in, "(");
    TL_TRY(read_parameters(&in, &op->results, &op->result_count, &op->variadic_results));
    for (int i = 0; i < op->arg_count; i++) {
        if (op->args[i].is_written) op->written_args |= (uint64_t)1 << i;
        if (op->args[i].tags != ANY_TAG && op->args[i].tags & TAG(FLOAT))
            op->scalar_args |= (uint64_t)1 << i;
    }
    op->first_out_arg = op->arg_count - (ends_with_tensor_options(op) ? TL_TENSOR_OPTION_COUNT : 0);
    return TL_OK;
}
