/* Making objects, and reading and writing their fields. Following reads from the root tells which
 * submodule a variable holds, which gives nodes their scope and settles most calls of interfaces.
 */
#include <inttypes.h>
#include <stdio.h>

#include "frontend/link/linker.h"
#include "values/deep_copy.h"

tl_known tl_known_of(const tl_linker *linker, const tl_var *var) {
    const tl_known *known = var ? tl_map_find(&linker->known, &var->id, sizeof var->id) : NULL;
    return known ? *known : (tl_known){0};
}

void tl_set_known(tl_linker *linker, const tl_var *var, tl_known known) {
    tl_known *kept = var ? TL_LINKER_NEW(linker, tl_known, 1) : NULL;
    if (!kept) return;
    *kept = known;
    void **slot = tl_map_slot(&linker->known, &linker->scratch, &var->id, sizeof var->id);
    if (tl_built(&linker->builder, (void *)slot)) *slot = kept;
}

bool tl_is_native_class(const char *name) {
    static const char prefix[] = "__torch__.torch.classes.";
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

const char *tl_short_class_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

bool tl_is_training(const tl_submodule *submodule) {
    const tl_value *flag = submodule ? tl_object_field(submodule->object, "training") : NULL;
    return flag && flag->tag == TL_TAG_BOOL && flag->i;
}

/* Submodules. */

void tl_visit_script(tl_linker *linker,
                     void (*visit)(tl_linker *linker, const tl_function *function,
                                   const tl_node *node, void *data),
                     void *data) {
    const tl_function *functions = linker->script->functions;
    for (const tl_class *class = linker->script->classes;; class = class->next) {
        for (const tl_function *function = functions; function; function = function->next) {
            if (!function->graph) continue;
            TL_EACH_NODE(node, function->graph->body) visit(linker, function, node, data);
        }
        if (!class) return;
        functions = class->methods;
    }
}

static void note_reassignment(tl_linker *linker, const tl_function *function, const tl_node *node,
                              void *data) {
    (void)data;
    if (!TL_CALLS(node, "prim::SetAttr") || node->input_count != 3 ||
        !tl_is_constant_of(tl_input(node, 1), TL_TAG_STRING) ||
        !(tl_type_tags(tl_input(node, 2)->type) & 1U << TL_TAG_OBJECT) ||
        strcmp(function->name, "__setstate__") == 0)
        return;
    const char *name = tl_input(node, 1)->constant.string->bytes;
    if (!tl_map_set_name(&linker->reassigned_names, &linker->scratch, name, linker))
        tl_built(&linker->builder, NULL);
}

void tl_find_reassigned_names(tl_linker *linker) {
    tl_visit_script(linker, note_reassignment, NULL);
}

static const char *child_path(tl_linker *linker, const char *parent, const char *name) {
    size_t size = (parent ? strlen(parent) + 1 : 0) + strlen(name) + 1;
    char *path = tl_built(&linker->builder, TL_ARENA_NEW(&linker->module->arena, char, size));
    if (path) (void)snprintf(path, size, "%s%s%s", parent ? parent : "", parent ? "." : "", name);
    return path;
}

/* NULL unless that field holds a module. */
static tl_submodule *child_of(tl_linker *linker, tl_submodule *parent, const char *name) {
    tl_submodule *child = tl_map_find_name(&parent->children, name);
    if (child) return child;
    const tl_value *field = tl_object_field(parent->object, name);
    if (!field || field->tag != TL_TAG_OBJECT) return NULL;
    const tl_class *class = tl_find_class(linker->script, field->object->class_name->bytes);
    if (!class || class->kind != TL_CLASS_MODULE) return NULL;
    child = TL_LINKER_NEW(linker, tl_submodule, 1);
    if (!child) return NULL;
    *child = (tl_submodule){.object = field->object,
                            .class = class,
                            .path = child_path(linker, parent->path, name),
                            .is_fixed = parent->is_fixed &&
                                        !tl_map_find_name(&linker->reassigned_names, name)};
    bool is_kept = tl_map_set_name(&parent->children, &linker->scratch, name, child);
    return tl_built(&linker->builder, is_kept ? child : NULL);
}

/* Fields. */

static tl_var *refused_read(tl_linker *linker, const tl_refusal *refusal, const tl_type *type) {
    tl_builder *builder = &linker->builder;
    return tl_build_output(
        builder, tl_build_unsupported(builder, refusal->label, refusal->advice, NULL, 0), type);
}

static tl_var *read_field(tl_linker *linker, tl_var *object, const char *class_name, tl_var *name,
                          const tl_type *type) {
    if (tl_linker_failed(linker)) return NULL;
    const char *text = name->constant.string->bytes;
    const tl_refusal *refusal = tl_field_refusal(linker, class_name, text);
    if (refusal) return refused_read(linker, refusal, type);
    tl_var *field = TL_BUILD(&linker->builder, "prim::GetAttr", type, object, name);
    tl_submodule *owner = tl_known_of(linker, object).submodule;
    if (!owner) return field;
    if (strcmp(text, "training") == 0) linker->uses_training_mode |= tl_is_training(owner);
    tl_submodule *child = type->kind == TL_TYPE_OBJECT ? child_of(linker, owner, text) : NULL;
    if (child) tl_set_known(linker, field, (tl_known){.submodule = child});
    return field;
}

tl_var *tl_link_field_read(tl_linker *linker, tl_var *object, const char *class_name,
                           const char *name, const tl_type *type) {
    return read_field(linker, object, class_name, tl_build_string(&linker->builder, name), type);
}

static void link_read(tl_linker *linker, const tl_linked_node *node) {
    const char *name = tl_name_input(linker, node, 1);
    const tl_map *erased = tl_known_of(linker, node->inputs[0]).erased_fields;
    if (erased) {
        tl_var *stored = tl_map_find_name(erased, name);
        node->outputs[0] =
            stored ? stored : tl_build_undefined(&linker->builder, tl_output_type(node));
        return;
    }
    node->outputs[0] = read_field(linker, node->inputs[0], tl_input(node->original, 0)->type->name,
                                  node->inputs[1], tl_output_type(node));
    if (node->outputs[0]) node->outputs[0]->name = node->original->outputs[0]->name;
}

static bool link_write(tl_linker *linker, const tl_linked_node *node) {
    tl_map *erased = tl_known_of(linker, node->inputs[0]).erased_fields;
    if (erased &&
        !tl_map_set_name(erased, &linker->scratch, tl_name_input(linker, node, 1), node->inputs[2]))
        tl_built(&linker->builder, NULL);
    return erased != NULL;
}

static bool link_creation(tl_linker *linker, const tl_linked_node *node) {
    const char *class_name = tl_name_input(linker, node, 0);
    /* A front end may declare a stand-in for a class written in C++. */
    const tl_class *class = tl_find_class(linker->script, class_name);
    if (tl_is_native_class(class_name) && !(class && class->field_count)) {
        tl_link_as_unsupported(linker, node, class_name, NULL);
        return true;
    }
    if (!tl_is_erased_class(class_name)) return false;
    node->outputs[0] = tl_build_undefined(&linker->builder, tl_output_type(node));
    tl_set_known(linker, node->outputs[0],
                 (tl_known){.erased_fields = TL_LINKER_NEW(linker, tl_map, 1)});
    return true;
}

/* Compiling a lone function freezes what it does not write, so it gets copies: the script's own
 * methods may yet write them. */
static tl_status add_root_field(tl_linker *linker, tl_value name, tl_value constant) {
    tl_dict *fields = linker->module->root.object->fields;
    tl_error *err = linker->builder.err;
    if (tl_dict_find(fields, name)) return TL_OK;
    if (linker->root.class) return tl_dict_set(fields, name, constant, err);
    tl_value copy;
    TL_TRY(tl_deep_copy(constant, &copy, err));
    tl_status status = tl_dict_set(fields, name, copy, err);
    tl_release(copy);
    return status;
}

/* A stored constant becomes a field of the root, so that one rule decides what is constant. */
static void link_stored_constant(tl_linker *linker, const tl_linked_node *node) {
    tl_builder *builder = &linker->builder;
    const tl_list *constants = linker->script->constants.list;
    int64_t index =
        tl_is_constant_of(node->inputs[0], TL_TAG_INT) ? node->inputs[0]->constant.i : -1;
    if (index < 0 || index >= constants->count) {
        tl_builder_fail(builder, TL_ERR_FORMAT, "the script reads a constant that it lacks");
        return;
    }
    const tl_refusal *refusal = tl_find_refusals(linker, constants->items[index]);
    if (refusal) {
        node->outputs[0] = refused_read(linker, refusal, tl_output_type(node));
        return;
    }
    char text[24];
    (void)snprintf(text, sizeof text, "#%" PRId64, index);
    tl_var *name = tl_build_string(builder, text);
    if (name)
        tl_builder_note(builder, add_root_field(linker, name->constant, constants->items[index]));
    node->outputs[0] =
        TL_BUILD(builder, "prim::GetAttr", tl_output_type(node), linker->root_var, name);
    if (node->outputs[0]) node->outputs[0]->name = node->original->outputs[0]->name;
}

bool tl_link_objects(tl_linker *linker, const tl_linked_node *node) {
    const tl_node *original = node->original;
    if (TL_CALLS(original, "prim::SetAttr")) return link_write(linker, node);
    if (TL_CALLS(original, "prim::CreateObject")) return link_creation(linker, node);
    if (TL_CALLS(original, "prim::GetAttr")) link_read(linker, node);
    else if (tl_script_node_of(original) == TL_STORED_CONSTANT) link_stored_constant(linker, node);
    else return false;
    return true;
}
