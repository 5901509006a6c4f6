/* The root's hooks, which run when the module is called, and not when its `forward` is. */
#include "frontend/link/linker.h"

/* In this file `arguments` starts with the root. */

static const tl_type *type_of(tl_linker *linker, tl_type_kind kind, const tl_type *const *items,
                              int count) {
    return tl_built(&linker->builder, tl_type_new(&linker->module->arena, kind, items, count));
}

static tl_var *packed(tl_linker *linker, const tl_function *forward, tl_var *const *arguments) {
    int count = forward->argument_count - 1;
    const tl_type **types = TL_LINKER_NEW(linker, const tl_type *, count);
    if (!types) return NULL;
    for (int i = 0; i < count; i++) types[i] = forward->arguments[i + 1].type;
    const tl_type *type = type_of(linker, TL_TYPE_TUPLE, types, count);
    return type
               ? tl_build_call(&linker->builder, "prim::TupleConstruct", type, arguments + 1, count)
               : NULL;
}

/* It returns all of the arguments as a tuple, or the only one, or None to leave them alone. */
static void run_before(tl_linker *linker, const tl_function *hook, const tl_function *forward,
                       tl_var **arguments) {
    tl_builder *builder = &linker->builder;
    tl_var *value =
        tl_expand(linker, hook, NULL, TL_VARS(arguments[0], packed(linker, forward, arguments)));
    if (hook->result_type->kind == TL_TYPE_TUPLE) {
        tl_node *unpack = tl_build_schema(builder, "prim::TupleUnpack(Any tup) -> ...", &value, 1);
        for (int i = 1; i < forward->argument_count; i++)
            arguments[i] = tl_build_output(builder, unpack, forward->arguments[i].type);
    } else if (hook->result_type->kind != TL_TYPE_NONE && forward->argument_count > 1) {
        arguments[1] = tl_unless_none(linker, value, arguments[1], forward->arguments[1].type);
    }
}

tl_var *tl_link_hooked_call(tl_linker *linker, const tl_function *forward, tl_var **arguments,
                            const tl_type **result_type) {
    const tl_class *class = linker->root.class;
    for (int i = 0; i < class->hooks_before.count; i++)
        run_before(linker, class->hooks_before.functions[i], forward, arguments);
    tl_var *result = tl_expand(linker, forward, NULL, arguments, forward->argument_count);
    const tl_type *type = forward->result_type;
    for (int i = 0; i < class->hooks_after.count && !tl_linker_failed(linker); i++) {
        const tl_function *hook = class->hooks_after.functions[i];
        tl_var *value = tl_expand(
            linker, hook, NULL, TL_VARS(arguments[0], packed(linker, forward, arguments), result));
        if (hook->result_type->kind == TL_TYPE_NONE) continue;
        /* It replaces the result, unless it returns None. */
        bool may_keep = tl_type_tags(hook->result_type) & 1U << TL_TAG_NONE;
        type = may_keep
                   ? type_of(linker, TL_TYPE_UNION, (const tl_type *[]){hook->result_type, type}, 2)
                   : hook->result_type;
        result = tl_unless_none(linker, value, result, type);
    }
    if (type) *result_type = type;
    return result;
}
