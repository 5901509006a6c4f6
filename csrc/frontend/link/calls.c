/* Calls of functions and methods. A call through an interface goes straight to the submodule where
 * that is fixed, and otherwise becomes one branch for each class or submodule that it may be. */
#include <stdlib.h>

#include "frontend/advice.h"
#include "frontend/link/linker.h"

/* A run-time index into a ModuleList or a ModuleDict. */
typedef struct tl_pick {
    tl_var *container;
    int count;
    struct pick_case {
        const char *name;
        tl_var *is_picked;
    } * cases;
} tl_pick;

bool tl_is_expanding(const tl_linker *linker, const tl_function *function, const char *scope) {
    for (const tl_expansion *at = linker->expansion; at; at = at->outer)
        if (at->function == function && at->scope == scope) return true;
    return false;
}

static bool depends_on_mode(const tl_class *class) {
    const char *name = tl_short_class_name(class->name);
    return strstr(name, "Dropout") || strstr(name, "BatchNorm");
}

tl_var *tl_link_method_call(tl_linker *linker, const char *class_name, const char *name,
                            tl_var *const *arguments, int count) {
    const tl_class *class = class_name ? tl_find_class(linker->script, class_name) : NULL;
    const tl_function *method = class ? tl_find_method(class, name) : NULL;
    if (!method)
        tl_builder_fail(&linker->builder, TL_ERR_FORMAT, "the class %s has no method %s",
                        class_name ? class_name : "?", name);
    if (!method || tl_linker_failed(linker)) return NULL;
    const tl_submodule *submodule = tl_known_of(linker, arguments[0]).submodule;
    const char *scope = submodule ? submodule->path : linker->expansion->scope;
    if (tl_is_expanding(linker, method, scope)) {
        tl_link_refusal(linker, "recursive calls of ", name,
                        " through an interface are not supported");
        return tl_build_undefined(&linker->builder, tl_simple_type(TL_TYPE_ANY));
    }
    /* A trace has no reads of `training` to tell. */
    linker->uses_training_mode |= tl_is_training(submodule) && depends_on_mode(class);
    return tl_expand(linker, method, scope, arguments, count);
}

/* Interfaces. */

typedef struct method_call {
    const tl_class *interface;
    const char *name;
    tl_var **arguments; /* the first is replaced for each case */
    int count;
    const tl_type *type;
} method_call;

static const tl_type *type_of_class(tl_linker *linker, const tl_class *class) {
    tl_type *type = tl_type_new(&linker->module->arena, TL_TYPE_OBJECT, NULL, 0);
    if (type) type->name = class->name;
    return tl_built(&linker->builder, type);
}

static bool may_meet(const tl_type *a, const tl_type *b) {
    return tl_type_tags(a) & tl_type_tags(b);
}

/* By PyTorch's rule the arguments have the same names. */
static bool implements(const tl_class *class, const method_call *call) {
    const tl_function *wanted = tl_find_method(call->interface, call->name);
    const tl_function *method = tl_find_method(class, call->name);
    if (!wanted || !method || !method->graph || method->argument_count != wanted->argument_count ||
        !may_meet(method->result_type, wanted->result_type))
        return false;
    for (int i = 1; i < wanted->argument_count; i++)
        if (strcmp(method->arguments[i].name, wanted->arguments[i].name) != 0 ||
            !may_meet(method->arguments[i].type, wanted->arguments[i].type))
            return false;
    return true;
}

static tl_var *call_each_class(tl_linker *linker, const method_call *call) {
    tl_builder *builder = &linker->builder;
    tl_var *result = tl_build_undefined(builder, call->type), *is_any = NULL;
    /* Its path would name the object that was there at first. */
    tl_set_known(linker, call->arguments[0], (tl_known){0});
    for (const tl_class *class = linker->script->classes; class && !tl_linker_failed(linker);
         class = class->next) {
        if (!implements(class, call)) continue;
        const tl_type *type = type_of_class(linker, class);
        tl_var *is_this = tl_build_isinstance(builder, call->arguments[0], &type, 1);
        is_any = tl_either(linker, is_any, is_this);
        tl_node *when = tl_begin_when(linker, is_this);
        tl_var *own =
            tl_link_method_call(linker, class->name, call->name, call->arguments, call->count);
        result = tl_end_when(linker, when, call->type, own, result);
    }
    tl_node *otherwise = tl_begin_unless(linker, is_any);
    tl_link_refusal(linker, "this ", call->interface->name, " is of a class that was not compiled");
    tl_end_when(linker, otherwise, NULL, NULL, NULL);
    return result;
}

static tl_var *call_submodule(tl_linker *linker, const method_call *call, tl_var *object) {
    const tl_submodule *submodule = tl_known_of(linker, object).submodule;
    call->arguments[0] = object;
    return tl_link_method_call(linker, submodule ? submodule->class->name : NULL, call->name,
                               call->arguments, call->count);
}

/* Containers. */

static tl_var *read_child(tl_linker *linker, tl_var *container, const char *name) {
    const tl_submodule *parent = tl_known_of(linker, container).submodule;
    const tl_object *child = tl_object_field(parent->object, name)->object;
    const tl_type *type =
        type_of_class(linker, tl_find_class(linker->script, child->class_name->bytes));
    return tl_link_field_read(linker, container, parent->class->name, name, type);
}

/* With no `call`, gives the picked module itself. */
static tl_var *for_each_pick(tl_linker *linker, const tl_pick *pick, const method_call *call,
                             const tl_type *type) {
    tl_var *result = tl_build_undefined(&linker->builder, type);
    for (int i = 0; i < pick->count && !tl_linker_failed(linker); i++) {
        tl_node *when = tl_begin_when(linker, pick->cases[i].is_picked);
        tl_var *own = read_child(linker, pick->container, pick->cases[i].name);
        if (call) own = call_submodule(linker, call, own);
        result = tl_end_when(linker, when, type, own, result);
    }
    return result;
}

static bool holds_module(const tl_linker *linker, const tl_dict_entry *field) {
    if (field->key.tag != TL_TAG_STRING || field->value.tag != TL_TAG_OBJECT) return false;
    const tl_class *class = tl_find_class(linker->script, field->value.object->class_name->bytes);
    return class && class->kind == TL_CLASS_MODULE;
}

/* NULL where the key is an index and the name is no number. */
static tl_var *key_test(tl_linker *linker, tl_var *key, bool by_position, const char *name) {
    tl_builder *builder = &linker->builder;
    const tl_type *boolean = tl_simple_type(TL_TYPE_BOOL);
    if (!by_position)
        return TL_BUILD(builder, "aten::eq.str", boolean, key, tl_build_string(builder, name));
    if (!*name || name[strspn(name, "0123456789")]) return NULL;
    return TL_BUILD(builder, "aten::eq.int", boolean, key,
                    tl_build_int(builder, strtoll(name, NULL, 10)));
}

static void raise_unless(tl_linker *linker, tl_var *is_found, tl_var *key) {
    tl_builder *builder = &linker->builder;
    tl_node *missing = tl_begin_unless(linker, is_found);
    tl_var *message = TL_BUILD(builder, "aten::format", tl_simple_type(TL_TYPE_STRING),
                               tl_build_string(builder, "the container has no module {}"), key);
    TL_BUILD(builder, "prim::RaiseException", NULL, message,
             tl_build_string(builder, "builtins.RuntimeError"));
    tl_end_when(linker, missing, NULL, NULL, NULL);
}

static bool is_only_called(const tl_var *var) {
    enum { OBJECT_INPUT = 2 };
    for (const tl_use *use = var->uses; use; use = use->next)
        if (tl_script_node_of(use->user) != TL_CALL_METHOD ||
            use - use->user->inputs != OBJECT_INPUT)
            return false;
    return true;
}

static void link_pick(tl_linker *linker, const tl_linked_node *node) {
    tl_var *container = node->inputs[0], *key = node->inputs[1], *is_found = NULL;
    const tl_submodule *parent = tl_known_of(linker, container).submodule;
    if (!parent || !parent->is_fixed) {
        tl_link_as_unsupported(linker, node, "prim::ModuleContainerIndex",
                               "index the container through self");
        return;
    }
    const tl_dict *fields = parent->object->fields;
    tl_pick *pick = TL_LINKER_NEW(linker, tl_pick, 1);
    struct pick_case *cases = TL_LINKER_NEW(linker, struct pick_case, fields->count);
    if (!pick || !cases) return;
    *pick = (tl_pick){.container = container, .cases = cases};
    linker->work += fields->count;
    bool by_position = tl_input(node->original, 1)->type->kind == TL_TYPE_INT;
    const tl_dict_entry *field;
    for (int64_t at = 0; (field = tl_dict_next(fields, &at));) {
        if (!holds_module(linker, field)) continue;
        tl_var *is_picked = key_test(linker, key, by_position, field->key.string->bytes);
        if (!is_picked) continue;
        cases[pick->count++] = (struct pick_case){field->key.string->bytes, is_picked};
        is_found = tl_either(linker, is_found, is_picked);
    }
    raise_unless(linker, is_found, key);
    /* Calls pick the module for themselves, which keeps its attributes foldable. */
    node->outputs[0] = is_only_called(node->original->outputs[0])
                           ? tl_build_undefined(&linker->builder, tl_output_type(node))
                           : for_each_pick(linker, pick, NULL, tl_output_type(node));
    tl_set_known(linker, node->outputs[0], (tl_known){.pick = pick});
}

/* Calls. */

static tl_var *call_interface(tl_linker *linker, const method_call *call) {
    tl_known known = tl_known_of(linker, call->arguments[0]);
    if (known.submodule && known.submodule->is_fixed)
        return call_submodule(linker, call, call->arguments[0]);
    return known.pick ? for_each_pick(linker, known.pick, call, call->type)
                      : call_each_class(linker, call);
}

static void refuse_native_call(tl_linker *linker, const tl_linked_node *node,
                               const char *class_name, const char *name) {
    tl_text label = {0};
    tl_text_printf(&label, "%s.%s", tl_short_class_name(class_name), name);
    tl_link_as_unsupported(linker, node, label.failed ? NULL : label.bytes,
                           tl_advice_for(class_name));
    tl_text_release(&label);
}

static void link_method(tl_linker *linker, const tl_linked_node *node) {
    const char *class_name = tl_name_input(linker, node, 0);
    method_call call = {tl_find_class(linker->script, class_name), tl_name_input(linker, node, 1),
                        node->inputs + 2, node->original->input_count - 2, tl_output_type(node)};
    if (tl_is_native_class(class_name)) refuse_native_call(linker, node, class_name, call.name);
    else if (call.interface && call.interface->kind == TL_CLASS_INTERFACE)
        node->outputs[0] = call_interface(linker, &call);
    else
        node->outputs[0] =
            tl_link_method_call(linker, class_name, call.name, call.arguments, call.count);
}

static void link_function(tl_linker *linker, const tl_linked_node *node) {
    const char *name = tl_name_input(linker, node, 0);
    const tl_function *function = tl_find_function(linker->script, name);
    if (!function)
        tl_builder_fail(&linker->builder, TL_ERR_FORMAT, "the script has no function %s", name);
    else
        node->outputs[0] = tl_expand(linker, function, linker->expansion->scope, node->inputs + 1,
                                     node->original->input_count - 1);
}

bool tl_link_calls(tl_linker *linker, const tl_linked_node *node) {
    switch (tl_script_node_of(node->original)) {
    case TL_CALL_FUNCTION: link_function(linker, node); return true;
    case TL_CALL_METHOD: link_method(linker, node); return true;
    case TL_PICK_MODULE: link_pick(linker, node); return true;
    default: return false;
    }
}
