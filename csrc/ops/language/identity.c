/* What a value is: `is`, casts, enums and hashes. */
#include <string.h>

#include "dispatch/op.h"

static tl_value enum_field(tl_value member, const char *name) {
    const tl_value *field = member.tag == TL_TAG_ENUM ? tl_object_field(member.object, name) : NULL;
    return field ? *field : tl_none();
}

/* What cannot change goes by value, so that sharing constants cannot change the answer. */
static bool is_same(tl_value a, tl_value b) {
    if (a.tag != b.tag) return false;
    if (a.tag == TL_TAG_ENUM) {
        if (!tl_strings_equal(a.object->class_name, b.object->class_name)) return false;
        a = enum_field(a, "value");
        b = enum_field(b, "value");
    }
    switch (a.tag == b.tag ? a.tag : TL_TAG_COUNT) {
    case TL_TAG_COUNT: return false;
    case TL_TAG_NONE: return true;
    case TL_TAG_BOOL:
    case TL_TAG_INT: return a.i == b.i;
    case TL_TAG_FLOAT: return a.f == b.f;
    case TL_TAG_STRING:
    case TL_TAG_DEVICE: return tl_strings_equal(a.string, b.string);
    default: return a.counted == b.counted;
    }
}

/* The variant is the answer for the same value. */
static tl_status run_is(tl_call *call) {
    return tl_return(call, tl_bool(is_same(call->args[0], call->args[1]) == call->op->variant));
}

static tl_status run_is_tuple(tl_call *call) {
    return tl_return(call, tl_bool(call->args[0].tag == TL_TAG_TUPLE));
}

static tl_status run_pass_on(tl_call *call) { return tl_return(call, call->args[0]); }

static tl_status run_unwrap(tl_call *call) {
    TL_REQUIRE(call, tl_has_arg(call, 0), "Unwrapping null optional");
    return run_pass_on(call);
}

static tl_status run_enum_field(tl_call *call) {
    return tl_return(call, enum_field(call->args[0], call->op->data));
}

static tl_status run_id(tl_call *call) {
    tl_value value = call->args[0];
    return tl_return(call, tl_int(tl_is_counted(value) ? (int64_t)(intptr_t)value.counted : 0));
}

/* MurmurHash64A with libstdc++'s seed, which is PyTorch's hash of strings and floats on Linux. */
static uint64_t hash_bytes(const void *bytes, size_t length) {
    const uint64_t multiplier = 0xc6a4a7935bd1e995U;
    uint64_t hash = 0xc70f6907U ^ (length * multiplier);
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, TL_MIN(length - at, 8U));
        if (length - at >= 8) {
            word *= multiplier;
            word = (word ^ word >> 47) * multiplier;
        }
        hash = (hash ^ word) * multiplier;
    }
    hash = (hash ^ hash >> 47) * multiplier;
    return hash ^ hash >> 47;
}

static tl_status hash_value(tl_call *call, tl_value value, int depth, uint64_t *hash) {
    *hash = 0;
    switch (depth < TL_MAX_NESTING ? value.tag : TL_TAG_COUNT) {
    case TL_TAG_NONE: break;
    case TL_TAG_BOOL:
    case TL_TAG_INT: *hash = (uint64_t)value.i; break;
    case TL_TAG_FLOAT: *hash = value.f == 0 ? 0 : hash_bytes(&value.f, sizeof value.f); break;
    case TL_TAG_STRING:
        *hash = hash_bytes(value.string->bytes, (size_t)value.string->length);
        break;
    case TL_TAG_TENSOR: *hash = (uintptr_t)value.tensor; break;
    case TL_TAG_TUPLE:
        for (int64_t i = 0; i < value.list->count; i++) {
            uint64_t item;
            TL_TRY(hash_value(call, value.list->items[i], depth + 1, &item));
            *hash ^= item + 0x9e3779b9U + (*hash << 6) + (*hash >> 2);
        }
        break;
    case TL_TAG_COMPLEX:
    case TL_TAG_DEVICE:
        return tl_refuse(call, "hash() of a %s is not supported", tl_tag_name(value.tag));
    default: return tl_raise(call, "TypeError: unhashable type: %s", tl_tag_name(value.tag));
    }
    return TL_OK;
}

static tl_status run_hash(tl_call *call) {
    uint64_t hash;
    TL_TRY(hash_value(call, call->args[0], 0, &hash));
    return tl_return(call, tl_int((int64_t)hash));
}

#define QUERY (TL_NEVER_RAISES | TL_METADATA_ONLY)
#define EQUALITY_ROWS(overload, T)                                                                 \
    {TL_DIRECT("aten::eq." overload "(" T " a, " T " b) -> bool", QUERY, run_is),                  \
     .variant = true},                                                                             \
    {                                                                                              \
        TL_DIRECT("aten::ne." overload "(" T " a, " T " b) -> bool", QUERY, run_is),               \
            .variant = false                                                                       \
    }

static const tl_op rows[] = {
    {TL_DIRECT("aten::__is__(t1 self, t2 obj) -> bool", QUERY | TL_SEES_LAYOUT | TL_SEES_IDENTITY,
               run_is),
     .variant = true},
    {TL_DIRECT("aten::__isnot__(t1 self, t2 obj) -> bool",
               QUERY | TL_SEES_LAYOUT | TL_SEES_IDENTITY, run_is),
     .variant = false},
    EQUALITY_ROWS("enum", "AnyEnumType"),
    EQUALITY_ROWS("device", "Device"),
    {TL_DIRECT("tl::is_tuple(Any value) -> bool", QUERY, run_is_tuple)},
    {TL_DIRECT("prim::unchecked_cast(t x) -> t", QUERY | TL_MAY_ALIAS, run_pass_on),
     TL_FACTS(TL_TAKEN_FROM_INPUT, TL_SAME_DTYPE)},
    {TL_DIRECT("prim::unchecked_unwrap_optional(t(a)? optional) -> t(a)", QUERY | TL_MAY_ALIAS,
               run_pass_on)},
    {TL_DIRECT("aten::Size(int[] sizes) -> int[]", QUERY | TL_MAY_ALIAS, run_pass_on)},
    {TL_DIRECT("aten::_unwrap_optional(t(a)? optional) -> t(a)", TL_METADATA_ONLY | TL_MAY_ALIAS,
               run_unwrap)},
    {TL_DIRECT("prim::EnumName(AnyEnumType enum) -> str", QUERY, run_enum_field), .data = "name"},
    /* Its overloads differ only in their results, so this row serves them all. */
    {TL_DIRECT("prim::EnumValue(AnyEnumType enum) -> Any", QUERY, run_enum_field), .data = "value"},
    {TL_DIRECT("prim::id(AnyClassType? x) -> int", QUERY | TL_SEES_LAYOUT | TL_SEES_IDENTITY,
               run_id)},
    {TL_DIRECT("aten::hash.generic(t value) -> int",
               TL_METADATA_ONLY | TL_SEES_LAYOUT | TL_SEES_IDENTITY, run_hash)},
};
TL_OPERATORS(identity, rows);
