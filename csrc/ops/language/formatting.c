/* str, format and %, and the statements that speak: print, warn and raise. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/os/process.h"
#include "dispatch/exec.h"
#include "ops/language/text.h"

static void write_float(tl_text *text, double x) {
    int64_t whole = tl_truncate_to_int(x);
    if ((double)whole == x) tl_text_printf(text, "%" PRId64 ".", whole);
    else tl_text_printf(text, "%.17g", x);
}

static tl_status write_value(tl_call *call, tl_text *text, tl_value value, int depth);

static tl_status write_sequence(tl_call *call, tl_text *text, tl_value sequence, int depth) {
    bool is_list = sequence.tag == TL_TAG_LIST;
    tl_text_put(text, is_list ? "[" : "(");
    for (int64_t i = 0; i < sequence.list->count && !text->failed; i++) {
        if (i) tl_text_put(text, ", ");
        TL_TRY(write_value(call, text, sequence.list->items[i], depth + 1));
    }
    tl_text_put(text, is_list ? "]" : sequence.list->count == 1 ? ",)" : ")");
    return TL_OK;
}

static tl_status write_dict(tl_call *call, tl_text *text, const tl_dict *dict, int depth) {
    const char *separator = "";
    const tl_dict_entry *entry;
    tl_text_put(text, "{");
    for (int64_t at = 0; !text->failed && (entry = tl_dict_next(dict, &at)); separator = ", ") {
        tl_text_put(text, separator);
        TL_TRY(write_value(call, text, entry->key, depth + 1));
        tl_text_put(text, ": ");
        TL_TRY(write_value(call, text, entry->value, depth + 1));
    }
    tl_text_put(text, "}");
    return TL_OK;
}

static tl_status write_enum(tl_call *call, tl_text *text, const tl_object *member, int depth) {
    const char *class_name = member->class_name->bytes, *dot = strrchr(class_name, '.');
    const tl_value *name = tl_object_field(member, "name");
    tl_text_printf(text, "Enum<%s.", dot ? dot + 1 : class_name);
    if (name) TL_TRY(write_value(call, text, *name, depth + 1));
    tl_text_put(text, ">");
    return TL_OK;
}

static tl_status write_value(tl_call *call, tl_text *text, tl_value value, int depth) {
    if (depth > TL_MAX_NESTING) return tl_refuse(call, "the value nests too deeply to print");
    switch (value.tag) {
    case TL_TAG_NONE: tl_text_put(text, "None"); break;
    case TL_TAG_BOOL: tl_text_put(text, value.i ? "True" : "False"); break;
    case TL_TAG_INT: tl_text_printf(text, "%" PRId64, value.i); break;
    case TL_TAG_FLOAT: write_float(text, value.f); break;
    case TL_TAG_COMPLEX:
        write_float(text, value.boxed->real);
        tl_text_put(text, value.boxed->imag >= 0 ? "+" : "-");
        write_float(text, fabs(value.boxed->imag));
        tl_text_put(text, "j");
        break;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: tl_write_string(text, value.string); break;
    case TL_TAG_TENSOR: return tl_write_tensor(call, text, value.tensor);
    case TL_TAG_LIST:
    case TL_TAG_TUPLE: return write_sequence(call, text, value, depth);
    case TL_TAG_DICT: return write_dict(call, text, value.dict, depth);
    case TL_TAG_ENUM: return write_enum(call, text, value.object, depth);
    case TL_TAG_OBJECT:
        tl_text_printf(text, "<%s object at %p>", value.object->class_name->bytes,
                       (void *)value.object);
        break;
    default: return tl_raise(call, "cannot print a %s", tl_tag_name(value.tag));
    }
    return TL_OK;
}

static tl_status run_str(tl_call *call) {
    tl_text text = {0};
    return tl_return_text(call, &text, write_value(call, &text, call->args[0], 0));
}

/* Only a bare {} is a field; "{0}" and "{:.2f}" stay as they are. */
static tl_status fill_braces(tl_call *call, tl_text *text) {
    const tl_string *format = call->args[0].string;
    const char *at = format->bytes, *end = at + format->length, *field;
    for (int next = 1; (field = memmem(at, (size_t)(end - at), "{}", 2)); at = field + 2) {
        TL_REQUIRE(call, next < call->arg_count, "Too few arguments for format string: %s",
                   format->bytes);
        tl_text_append(text, at, (size_t)(field - at));
        TL_TRY(write_value(call, text, call->args[next++], 0));
    }
    tl_text_append(text, at, (size_t)(end - at));
    return TL_OK;
}

static tl_status run_format(tl_call *call) {
    tl_text text = {0};
    return tl_return_text(call, &text, fill_braces(call, &text));
}

/* Numbers pass through 32 bits, as in PyTorch. */
static tl_status write_specified(tl_call *call, tl_text *text, char key, tl_value value) {
    bool is_int = value.tag == TL_TAG_INT;
    if (key == 's' || (key == 'c' && value.tag == TL_TAG_STRING && value.string->length == 1))
        return write_value(call, text, value, 0);
    TL_REQUIRE(call, key && strchr("cdieEfF", key),
               "The specifier %%%c is not supported in TorchScript format strings", key);
    TL_REQUIRE(call, is_int || (key != 'c' && value.tag == TL_TAG_FLOAT), "%%%c cannot format a %s",
               key, tl_tag_name(value.tag));
    double narrow = is_int ? (float)value.i : (float)value.f;
    if (key == 'c') {
        char byte = (char)value.i;
        tl_text_append(text, &byte, 1);
    } else if (key == 'd' || key == 'i') {
        int64_t whole = is_int || fabs(value.f) < 0x1p31 ? tl_number_as_int(value) : INT32_MIN;
        tl_text_printf(text, "%" PRId64, whole);
    } else {
        tl_text_printf(text, key == 'e' ? "%e" : key == 'E' ? "%E" : "%f", narrow);
    }
    return TL_OK;
}

static tl_status fill_percents(tl_call *call, tl_text *text) {
    TL_REQUIRE(call, call->arg_count == 2, "%% takes a string and one value");
    const tl_string *format = call->args[0].string;
    bool is_tuple = call->args[1].tag == TL_TAG_TUPLE;
    const tl_value *values = is_tuple ? call->args[1].list->items : &call->args[1];
    int64_t count = is_tuple ? call->args[1].list->count : 1, used = 0;
    for (int64_t i = 0; i < format->length; i++) {
        if (format->bytes[i] != '%' || format->bytes[++i] == '%') {
            tl_text_append(text, &format->bytes[i], 1);
            continue;
        }
        TL_REQUIRE(call, i < format->length, "Incomplete format specifier");
        TL_REQUIRE(call, used < count, "Too few arguments for format string");
        TL_TRY(write_specified(call, text, format->bytes[i], values[used++]));
    }
    TL_REQUIRE(call, used == count, "Too many arguments for format string");
    return TL_OK;
}

static tl_status run_percent_format(tl_call *call) {
    tl_text text = {0};
    return tl_return_text(call, &text, fill_percents(call, &text));
}

static tl_status interrupted(tl_call *call) {
    return tl_fail(call->err, TL_ERR_INTERRUPTED, "the host stopped the run");
}

static tl_status print_line(tl_call *call, tl_text *line) {
    for (int i = 0; i < call->arg_count; i++) {
        if (i) tl_text_put(line, " ");
        TL_TRY(write_value(call, line, call->args[i], 0));
    }
    tl_text_put(line, "\n");
    if (line->failed) return tl_fail_memory(call->err);
    const tl_host *host = call->exec->host;
    if (host && host->print)
        return host->print(host->data, line->bytes, line->length) ? TL_OK : interrupted(call);
    tl_write_output(line->bytes, line->length);
    return TL_OK;
}

static tl_status run_print(tl_call *call) {
    tl_text line = {0};
    tl_status status = print_line(call, &line);
    tl_text_release(&line);
    return status;
}

static tl_status run_warn(tl_call *call) {
    const tl_string *message = call->args[0].string;
    const tl_host *host = call->exec->host;
    if (host && host->warn)
        return host->warn(host->data, message->bytes, (size_t)message->length) ? TL_OK
                                                                               : interrupted(call);
    tl_write_warning(message->bytes);
    return TL_OK;
}

/* Without a class it is an `assert`, whose message names AssertionError already. */
static tl_status run_raise(tl_call *call) {
    if (!tl_has_arg(call, 1)) return tl_raise(call, "%s", tl_arg_string(call, 0));
    const char *class_name = tl_arg_string(call, 1), *dot = strrchr(class_name, '.');
    return tl_raise(call, "%s: %s", dot ? dot + 1 : class_name, tl_arg_string(call, 0));
}

static tl_status run_refuse(tl_call *call) { return tl_refuse(call, "%s", tl_arg_string(call, 0)); }

static const tl_op rows[] = {
    {TL_DIRECT("aten::str(t elem) -> str", TL_DATA_DEPENDENT, run_str)},
    {TL_DIRECT("aten::format(str self, ...) -> str", TL_DATA_DEPENDENT, run_format)},
    {TL_DIRECT("aten::percentFormat(str self, ...) -> str", TL_DATA_DEPENDENT, run_percent_format)},
    {TL_DIRECT("prim::Print(...) -> ()", TL_SIDE_EFFECT, run_print)},
    {TL_DIRECT("aten::warn(str message, int stacklevel=2) -> ()", TL_SIDE_EFFECT, run_warn)},
    {TL_DIRECT("prim::RaiseException(str msg, str? cls=None) -> ()", TL_SIDE_EFFECT, run_raise)},
    {TL_DIRECT("tl::refuse(str message) -> ()", TL_SIDE_EFFECT, run_refuse)},
};
TL_OPERATORS(formatting, rows);
