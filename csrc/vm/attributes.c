#include "vm/attributes.h"

#include "passes/folding/catalogue.h"
#include "values/quantized.h"
#include "values/walk.h"

static bool reads_field(const tl_node *node, const tl_object *owner, const tl_string *name) {
    if (node->input_count != 2 || node->output_count != 1) return false;
    const char *class_name = tl_input(node, 0)->type->name;
    const tl_var *field = tl_input(node, 1);
    return class_name && tl_is_constant_of(field, TL_TAG_STRING) &&
           tl_strings_equal(field->constant.string, name) &&
           tl_string_is(owner->class_name, class_name) && TL_CALLS(node, "prim::GetAttr");
}

const tl_type *tl_field_type(const tl_module *module, const tl_object *owner,
                             const tl_string *name) {
    for (int i = 0; i < module->method_count; i++) {
        TL_EACH_NODE(node, module->methods[i].graph->body) {
            if (reads_field(node, owner, name)) return node->outputs[0]->type;
        }
    }
    return NULL;
}

tl_value tl_catalogued(const tl_instance *instance, const char *path) {
    tl_value catalogue = tl_instance_program(instance)->module->catalogue;
    const tl_dict_entry *field = *path ? tl_field_at(catalogue, path, NULL) : NULL;
    return field ? field->value : *path ? tl_none() : catalogue;
}

tl_attribute tl_find_attribute(const tl_instance *instance, const char *path) {
    tl_value entry = tl_catalogued(instance, path);
    const tl_type *type = tl_entry_type(entry);
    tl_object *owner;
    tl_dict_entry *field = tl_field_at(tl_instance_state(instance), path, &owner);
    if (tl_has_attributes(field ? field->value : entry))
        return (tl_attribute){.kind = TL_ATTRIBUTE_OBJECT};
    if (field) {
        const tl_type *as_read =
            tl_field_type(tl_instance_program(instance)->module, owner, field->key.string);
        if (as_read || !type) type = as_read ? as_read : tl_simple_type(TL_TYPE_ANY);
        return (tl_attribute){TL_ATTRIBUTE_STATE, type, &field->value, owner};
    }
    tl_value *value = (tl_value *)tl_entry_value(entry);
    if (value) return (tl_attribute){.kind = TL_ATTRIBUTE_CONSTANT, .type = type, .value = value};
    return (tl_attribute){.kind = type ? TL_ATTRIBUTE_FOLDED : TL_ATTRIBUTE_ABSENT, .type = type};
}

tl_status tl_check_assignable(const tl_attribute *state, const char *path, tl_error *err) {
    if (!state->owner->counted.frozen) return TL_OK;
    return tl_fail(err, TL_ERR_UNSUPPORTED, "'%s' is a field of one of the program's constants",
                   path);
}
