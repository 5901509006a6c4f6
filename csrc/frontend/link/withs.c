/* `with` becomes calls of __enter__ and __exit__, and a `raise` inside it calls __exit__ first. */
#include "frontend/link/linker.h"

typedef struct tl_open_with {
    tl_var *object;
    const char *class_name;
    tl_var *grad_mode; /* of a no_grad block: the one that its end restores */
    const struct tl_open_with *outer;
} tl_open_with;

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_no_grad(const char *name) {
    return name && starts_with(name, "__torch__.torch.autograd.grad_mode.");
}

static tl_var *swap_grad_mode(tl_linker *linker, tl_var *mode) {
    return TL_BUILD(&linker->builder, "tl::swap_grad_mode", tl_simple_type(TL_TYPE_BOOL), mode);
}

bool tl_is_erased_class(const char *name) {
    const char *short_name = tl_short_class_name(name);
    return is_no_grad(name) ||
           (starts_with(name, "__torch__.torch.") &&
            (strcmp(short_name, "autocast") == 0 || strcmp(short_name, "record_function") == 0));
}

static void call_exit(tl_linker *linker, const tl_open_with *with) {
    tl_var *none = tl_build_none(&linker->builder);
    linker->open_withs = with->outer;
    if (with->grad_mode) swap_grad_mode(linker, with->grad_mode);
    else
        tl_link_method_call(linker, with->class_name, "__exit__",
                            TL_VARS(with->object, none, none, none));
}

/* An autocast does nothing if it is switched off, or is for another device than the CPU. */
static void refuse_autocast(tl_linker *linker, const tl_map *fields) {
    tl_var *is_enabled = tl_map_find_name(fields, "_enabled");
    const tl_var *device = tl_map_find_name(fields, "device");
    if (device && tl_defined_by(device, "prim::unchecked_cast"))
        device = tl_input(device->producer, 0);
    bool is_elsewhere = device && tl_is_constant_of(device, TL_TAG_STRING) &&
                        !tl_string_is(device->constant.string, "cpu");
    if (!is_enabled || is_elsewhere) return;
    tl_node *when = tl_begin_when(linker, is_enabled);
    tl_build_unsupported(&linker->builder, "torch.autocast", NULL, NULL, 0);
    tl_end_when(linker, when, NULL, NULL, NULL);
}

static void link_entry(tl_linker *linker, const tl_linked_node *node) {
    tl_var *object = node->inputs[0];
    const tl_map *erased = tl_known_of(linker, object).erased_fields;
    const char *class_name = tl_input(node->original, 0)->type->name;
    tl_var *grad_mode = NULL;
    if (is_no_grad(class_name)) {
        grad_mode = swap_grad_mode(linker, tl_build_bool(&linker->builder, false));
        node->outputs[0] = tl_build_none(&linker->builder);
    } else if (erased) {
        refuse_autocast(linker, erased);
        bool gives_itself = tl_output_type(node)->kind == TL_TYPE_OBJECT;
        node->outputs[0] = gives_itself ? object : tl_build_none(&linker->builder);
        return;
    } else {
        node->outputs[0] = tl_link_method_call(linker, class_name, "__enter__", &object, 1);
    }
    tl_open_with *with = TL_LINKER_NEW(linker, tl_open_with, 1);
    if (!with) return;
    *with = (tl_open_with){object, class_name, grad_mode, linker->open_withs};
    linker->open_withs = with;
}

static void link_exit(tl_linker *linker, const tl_linked_node *node) {
    if (tl_known_of(linker, node->inputs[0]).erased_fields &&
        !is_no_grad(tl_input(node->original, 0)->type->name))
        return;
    if (linker->open_withs) call_exit(linker, linker->open_withs);
    else tl_builder_fail(&linker->builder, TL_ERR_FORMAT, "a `with` ends that has not begun");
}

static void exit_all(tl_linker *linker) {
    const tl_open_with *innermost = linker->open_withs;
    for (const tl_open_with *with = innermost; with; with = with->outer) call_exit(linker, with);
    linker->open_withs = innermost;
}

bool tl_link_withs(tl_linker *linker, const tl_linked_node *node) {
    switch (tl_script_node_of(node->original)) {
    case TL_ENTER_WITH: link_entry(linker, node); return true;
    case TL_EXIT_WITH: link_exit(linker, node); return true;
    default:
        if (TL_CALLS(node->original, "prim::RaiseException")) exit_all(linker);
        return false;
    }
}
