/* Building containers and objects and taking them apart: the nodes that PyTorch gives no schema. */
#include <inttypes.h>

#include "dispatch/op.h"
#include "values/type.h"

static tl_status construct_sequence(tl_call *call) {
    tl_value *sequence = &call->results[0];
    TL_TRY(tl_list_new(call->arg_count, sequence, call->err));
    sequence->tag = (tl_tag)call->op->variant;
    for (int i = 0; i < call->arg_count; i++) sequence->list->items[i] = tl_retain(call->args[i]);
    return TL_OK;
}

static tl_status unpack_sequence(tl_call *call) {
    tl_tag tag = call->args[0].tag;
    TL_REQUIRE(call, tag == (tl_tag)call->op->variant, "cannot unpack a %s", tl_tag_name(tag));
    const tl_list *list = tl_arg_list(call, 0);
    TL_REQUIRE(call, list->count == call->result_count,
               "Expected %d elements in a %s but found %" PRId64, call->result_count,
               tl_tag_name(tag), list->count);
    for (int i = 0; i < call->result_count; i++) call->results[i] = tl_retain(list->items[i]);
    return TL_OK;
}

static tl_status construct_dict(tl_call *call) {
    TL_REQUIRE(call, call->arg_count % 2 == 0, "a dict needs a value for each key");
    TL_TRY(tl_dict_new(&call->results[0], call->err));
    for (int i = 0; i < call->arg_count; i += 2)
        TL_TRY(tl_dict_set(call->results[0].dict, call->args[i], call->args[i + 1], call->err));
    return TL_OK;
}

static tl_status create_object(tl_call *call) {
    return tl_object_new(TL_TAG_OBJECT, call->args[0].string, &call->results[0], call->err);
}

static tl_status get_attribute(tl_call *call) {
    tl_value owner = call->args[0];
    bool has_fields = owner.tag == TL_TAG_OBJECT || owner.tag == TL_TAG_ENUM;
    const tl_value *field = has_fields ? tl_dict_find(owner.object->fields, call->args[1]) : NULL;
    TL_REQUIRE(call, field, "this %s has no attribute '%s'", tl_tag_name(owner.tag),
               tl_arg_string(call, 1));
    return tl_return(call, *field);
}

static tl_status set_attribute(tl_call *call) {
    tl_value owner = call->args[0];
    TL_REQUIRE(call, owner.tag == TL_TAG_OBJECT, "cannot set an attribute of a %s",
               tl_tag_name(owner.tag));
    return tl_dict_set(owner.object->fields, call->args[1], call->args[2], call->err);
}

static tl_status is_instance(tl_call *call) {
    TL_REQUIRE(call, call->args[1].tag == TL_TAG_TYPE, "isinstance needs a type");
    return tl_return(call, tl_bool(tl_value_has_type(call->args[0], call->args[1].type)));
}

#define HOLDS (TL_MAY_ALIAS | TL_METADATA_ONLY)

static const tl_op rows[] = {
    {TL_DIRECT("prim::ListConstruct(...) -> t[]", HOLDS | TL_NEVER_RAISES, construct_sequence),
     .variant = TL_TAG_LIST},
    {TL_DIRECT("prim::TupleConstruct(...) -> Any", HOLDS | TL_NEVER_RAISES, construct_sequence),
     .variant = TL_TAG_TUPLE},
    {TL_DIRECT("prim::ListUnpack(t[] list) -> ...", HOLDS, unpack_sequence), .variant = TL_TAG_LIST,
     TL_FACTS(TL_TAKEN_FROM_INPUT, TL_SAME_DTYPE)},
    {TL_DIRECT("prim::TupleUnpack(Any tup) -> ...", HOLDS | TL_NEVER_RAISES, unpack_sequence),
     .variant = TL_TAG_TUPLE},
    {TL_DIRECT("prim::DictConstruct(...) -> Any", HOLDS | TL_NEVER_RAISES | TL_SEES_LAYOUT,
               construct_dict)},
    {TL_DIRECT("prim::CreateObject(str class_name) -> Any", TL_METADATA_ONLY | TL_NEVER_RAISES,
               create_object)},
    {TL_DIRECT("prim::GetAttr(Any object, str name) -> Any", HOLDS | TL_NEVER_RAISES,
               get_attribute)},
    {TL_DIRECT("prim::SetAttr(Any(a!) object, str name, Any value) -> ()", HOLDS | TL_NEVER_RAISES,
               set_attribute)},
    {TL_DIRECT("prim::isinstance(Any value, Any type) -> bool", TL_METADATA_ONLY | TL_NEVER_RAISES,
               is_instance)},
};
TL_OPERATORS(structure, rows);
