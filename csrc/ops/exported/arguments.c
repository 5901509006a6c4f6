/* What an exported program does before its graph: taking its arguments apart, and checking that
 * they are what it was traced for. Each `name` is how the caller would spell the value. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "dispatch/op.h"

enum { VALUE, NAME };

static const char *name_of(const tl_call *call) { return tl_arg_string(call, NAME); }

static tl_status misfit(const tl_call *call, const char *wanted) {
    return tl_fail(call->err, TL_ERR_ARGUMENT, "argument '%s' must be %s, not %s", name_of(call),
                   wanted, tl_tag_name(call->args[VALUE].tag));
}

static void append_value(tl_error *err, tl_value value) {
    if (value.tag == TL_TAG_INT) tl_error_append(err, "%" PRId64, value.i);
    else if (value.tag == TL_TAG_FLOAT) tl_error_append(err, "%.15g", value.f);
    else if (value.tag == TL_TAG_BOOL) tl_error_append(err, value.i ? "True" : "False");
    else if (value.tag == TL_TAG_STRING) tl_error_append(err, "'%.200s'", value.string->bytes);
    else tl_error_append(err, "%s", tl_tag_name(value.tag));
}

/* Containers. */

/* What the class of a container needs, beside its children, to make it again; otherwise NULL. */
static const tl_value *context_of(tl_value value) {
    return value.tag == TL_TAG_OBJECT ? tl_object_field(value.object, "#context") : NULL;
}

static tl_status check_context(tl_call *call) {
    const tl_value *context = context_of(call->args[VALUE]);
    if (!context || context->tag != TL_TAG_STRING ||
        tl_strings_equal(context->string, call->args[2].string))
        return TL_OK;
    return tl_fail(call->err, TL_ERR_ARGUMENT,
                   "argument '%s' differs from the one at export in more than its tensors: it has "
                   "%.300s in place of %.300s",
                   name_of(call), context->string->bytes, tl_arg_string(call, 2));
}

/* An object whose fields are "0", "1" and so on, and then its context, counts as a sequence. */
static tl_status unpack_by_position(tl_call *call) {
    tl_value value = call->args[VALUE];
    bool is_numbered = context_of(value) != NULL;
    if (value.tag != TL_TAG_LIST && value.tag != TL_TAG_TUPLE && !is_numbered)
        return misfit(call, "a list or a tuple");
    int64_t count = is_numbered ? value.object->fields->count - 1 : value.list->count, at = 0;
    if (count != call->result_count)
        return tl_fail(call->err, TL_ERR_ARGUMENT,
                       "argument '%s' must have %d items, as at export, not %" PRId64,
                       name_of(call), call->result_count, count);
    for (int i = 0; i < call->result_count; i++)
        call->results[i] = tl_retain(is_numbered ? tl_dict_next(value.object->fields, &at)->value
                                                 : value.list->items[i]);
    return TL_OK;
}

static tl_status wrong_key(const tl_call *call, const char *problem, tl_value key) {
    tl_error_set(call->err, "argument '%s' %s ", name_of(call), problem);
    append_value(call->err, key);
    tl_error_append(call->err, ", unlike the one that the program was exported with");
    return TL_ERR_ARGUMENT;
}

static bool is_key(tl_value key) { return tl_is_number(key) || key.tag == TL_TAG_STRING; }

/* An object may have more attributes than the fields that the program knows of. */
static tl_status unpack_by_key(tl_call *call) {
    tl_value value = call->args[VALUE];
    if (value.tag != TL_TAG_DICT && value.tag != TL_TAG_OBJECT)
        return misfit(call, "a dict or a dataclass");
    const tl_dict *given = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
    const tl_list *keys = tl_arg_list(call, 2), *unset = tl_arg_list(call, 3);
    TL_REQUIRE(call, keys->count == call->result_count, "expected a key for each result");
    int64_t known = keys->count;
    for (int i = 0; i < call->result_count; i++) {
        const tl_value *item = is_key(keys->items[i]) ? tl_dict_find(given, keys->items[i]) : NULL;
        if (!item) return wrong_key(call, "lacks", keys->items[i]);
        call->results[i] = tl_retain(*item);
    }
    for (int64_t i = 0; i < unset->count; i++) {
        const tl_value *item =
            is_key(unset->items[i]) ? tl_dict_find(given, unset->items[i]) : NULL;
        if (item && !tl_is_none(*item)) return wrong_key(call, "has a value for", unset->items[i]);
        known += item != NULL;
    }
    if (value.tag == TL_TAG_OBJECT || given->count == known) return TL_OK;
    return tl_fail(call->err, TL_ERR_ARGUMENT,
                   "argument '%s' must have %d keys, as at export, not %" PRId64, name_of(call),
                   call->result_count, given->count);
}

/* Leaves. */

static tl_status out_of_range(const tl_call *call, int64_t value, int64_t least, int64_t most) {
    const char *bound = least == most ? "" : value < least ? "at least " : "at most ";
    tl_error_append(call->err, " must be %s%" PRId64 ", not %" PRId64 "%s", bound,
                    value < least ? least : most, value,
                    least == most ? ": to let it vary, export the program with dynamic_shapes"
                                  : ", for this exported program");
    return TL_ERR_RUNTIME;
}

static tl_status check_tensor(tl_call *call) {
    if (!tl_is_tensor(call->args[VALUE])) return misfit(call, "a tensor");
    const tl_layout *layout = tl_arg_layout(call, VALUE);
    int64_t dtype = tl_arg_int(call, 2);
    const tl_list *least = tl_arg_list(call, 3), *most = tl_arg_list(call, 4);
    TL_REQUIRE(call, layout->dtype == dtype, "%s must be %s, as at export, not %s", name_of(call),
               tl_dtype_exists(dtype) ? tl_dtype_name((tl_dtype)dtype) : "?",
               tl_dtype_name(layout->dtype));
    TL_REQUIRE(call, layout->rank == least->count && layout->rank == most->count,
               "%s must have %" PRId64 " dimensions, as at export, but its shape is %s",
               name_of(call), least->count, tl_shape_text(layout).text);
    for (int d = 0; d < layout->rank; d++) {
        if (layout->sizes[d] >= least->items[d].i && layout->sizes[d] <= most->items[d].i) continue;
        tl_error_set(call->err, "dimension %d of %s", d, name_of(call));
        return out_of_range(call, layout->sizes[d], least->items[d].i, most->items[d].i);
    }
    return TL_OK;
}

static tl_status check_int(tl_call *call) {
    if (call->args[VALUE].tag != TL_TAG_INT) return misfit(call, "int");
    int64_t value = tl_arg_int(call, VALUE), least = tl_arg_int(call, 2),
            most = tl_arg_int(call, 3);
    if (value >= least && value <= most) return TL_OK;
    tl_error_set(call->err, "%s", name_of(call));
    return out_of_range(call, value, least, most);
}

/* As Python's ==, except that NaN is itself. */
static bool are_equal(tl_value a, tl_value b) {
    if (!tl_is_number(a) || !tl_is_number(b))
        return a.tag == b.tag &&
               (tl_is_none(a) || ((a.tag == TL_TAG_STRING || a.tag == TL_TAG_DEVICE) &&
                                  tl_strings_equal(a.string, b.string)));
    if (a.tag <= TL_TAG_INT && b.tag <= TL_TAG_INT) return a.i == b.i;
    double x = tl_number_as_float(a), y = tl_number_as_float(b);
    return (x == y || (isnan(x) && isnan(y))) && tl_number_imag(a) == tl_number_imag(b);
}

static tl_status check_constant(tl_call *call) {
    tl_value value = call->args[VALUE];
    const tl_value *member =
        value.tag == TL_TAG_ENUM ? tl_object_field(value.object, "name") : NULL;
    if (member) value = *member;
    if (are_equal(value, call->args[2])) return TL_OK;
    tl_error_set(call->err, "%s must be ", name_of(call));
    append_value(call->err, call->args[2]);
    tl_error_append(call->err, ", the value that it was fixed to at export, not ");
    append_value(call->err, value);
    return TL_ERR_RUNTIME;
}

/* The further arguments are the name and the value of each size in the condition. */
static tl_status check_guard(tl_call *call) {
    if (tl_arg_bool(call, 0)) return TL_OK;
    tl_error_set(call->err, "the exported program needs %.600s", tl_arg_string(call, 1));
    for (int i = 2; i + 1 < call->arg_count && call->args[i].tag == TL_TAG_STRING; i += 2) {
        tl_error_append(call->err, "%s %.200s is ", i == 2 ? ", but" : " and",
                        tl_arg_string(call, i));
        append_value(call->err, call->args[i + 1]);
    }
    return TL_ERR_RUNTIME;
}

#define CHECK (TL_SIDE_EFFECT | TL_METADATA_ONLY)

static const tl_op rows[] = {
    {TL_DIRECT("tl::unpack_argument.by_position(Any value, str name) -> ...", CHECK | TL_MAY_ALIAS,
               unpack_by_position)},
    {TL_DIRECT("tl::unpack_argument.by_key(Any value, str name, Any[] keys, Any[] unset) -> ...",
               CHECK | TL_MAY_ALIAS, unpack_by_key)},
    {TL_DIRECT(
        "tl::check_tensor(Any value, str name, ScalarType dtype, int[] least, int[] most) -> ()",
        CHECK, check_tensor)},
    {TL_DIRECT("tl::check_context(Any value, str name, str context) -> ()", CHECK, check_context)},
    {TL_DIRECT("tl::check_int(Any value, str name, int least, int most) -> ()", CHECK, check_int)},
    {TL_DIRECT("tl::check_constant(Any value, str name, Any wanted) -> ()", CHECK, check_constant)},
    {TL_DIRECT("tl::check_guard(bool holds, str condition, ...) -> ()", CHECK, check_guard)},
};
TL_OPERATORS(exported_arguments, rows);
