/* An Await runs its function when it is first waited for, wherever that is. It is an object whose
 * field "pending" names the function, or is empty once "value" holds the result. Its arguments are
 * in the tuple "arguments". A wait has one branch for each function that could be pending. */
#include "frontend/link/linker.h"

static tl_var *new_await(tl_linker *linker, const char *pending, tl_var *value,
                         tl_var *const *arguments, int count) {
    tl_builder *builder = &linker->builder;
    const tl_type *any = tl_simple_type(TL_TYPE_ANY);
    tl_var *await = TL_BUILD(builder, "prim::CreateObject", any, tl_build_string(builder, "Await"));
    tl_build_field_write(builder, await, "pending", tl_build_string(builder, pending));
    tl_build_field_write(builder, await, "value", value);
    tl_build_field_write(builder, await, "arguments",
                         tl_build_call(builder, "prim::TupleConstruct", any, arguments, count));
    return await;
}

typedef struct wait {
    tl_var *await, *pending;
    const tl_type *type;
    tl_map seen; /* the functions that have their branch */
} wait;

static tl_var *call_with_stored_arguments(tl_linker *linker, tl_var *await,
                                          const tl_function *function) {
    tl_builder *builder = &linker->builder;
    const tl_block *body = function->graph->body;
    tl_var *tuple = tl_build_field_read(builder, await, "arguments", tl_simple_type(TL_TYPE_ANY));
    tl_node *unpack = tl_build_schema(builder, "prim::TupleUnpack(Any tup) -> ...", &tuple, 1);
    for (int i = 0; i < body->parameter_count; i++)
        tl_build_output(builder, unpack, body->parameters[i]->type);
    if (tl_linker_failed(linker)) return NULL;
    return tl_expand(linker, function, linker->expansion->scope, unpack->outputs,
                     body->parameter_count);
}

static bool may_give(const tl_function *function, const tl_type *type) {
    const tl_node *yield = function->graph->body->yield;
    return yield->input_count == 1 && tl_type_tags(tl_input(yield, 0)->type) & tl_type_tags(type);
}

/* For each node of the script that makes an Await. */
static void add_branch(tl_linker *linker, const tl_function *maker, const tl_node *node,
                       void *data) {
    (void)maker;
    tl_builder *builder = &linker->builder;
    wait *waiting = data;
    linker->work++;
    if (tl_script_node_of(node) != TL_AWAIT_LATER || node->input_count == 0 ||
        !tl_is_constant_of(tl_input(node, 0), TL_TAG_STRING) || tl_linker_failed(linker))
        return;
    const char *name = tl_input(node, 0)->constant.string->bytes;
    tl_function *function = tl_find_function(linker->script, name);
    if (!function || !may_give(function, waiting->type) || tl_map_find_name(&waiting->seen, name))
        return;
    if (!tl_map_set_name(&waiting->seen, &linker->scratch, name, function)) tl_built(builder, NULL);
    tl_node *when =
        tl_begin_when(linker, TL_BUILD(builder, "aten::eq.str", tl_simple_type(TL_TYPE_BOOL),
                                       waiting->pending, tl_build_string(builder, name)));
    if (tl_is_expanding(linker, function, linker->expansion->scope)) {
        tl_link_refusal(linker, "an awaitable that waits for another of the same function, ", name,
                        ", is not supported");
    } else {
        tl_var *value = call_with_stored_arguments(linker, waiting->await, function);
        tl_build_field_write(builder, waiting->await, "value", value);
        tl_build_field_write(builder, waiting->await, "pending", tl_build_string(builder, ""));
    }
    tl_end_when(linker, when, NULL, NULL, NULL);
}

static tl_var *wait_for(tl_linker *linker, tl_var *await, const tl_type *type) {
    tl_builder *builder = &linker->builder;
    wait waiting = {
        .await = await,
        .pending = tl_build_field_read(builder, await, "pending", tl_simple_type(TL_TYPE_STRING)),
        .type = type};
    if (linker->work <= TL_MAX_LINKED_NODES) tl_visit_script(linker, add_branch, &waiting);
    else tl_builder_fail(builder, TL_ERR_UNSUPPORTED, "the model waits in too many places");
    return tl_build_field_read(builder, await, "value", type);
}

bool tl_link_awaits(tl_linker *linker, const tl_linked_node *node) {
    switch (tl_script_node_of(node->original)) {
    case TL_AWAIT_LATER:
        node->outputs[0] =
            new_await(linker, tl_name_input(linker, node, 0), tl_build_none(&linker->builder),
                      node->inputs + 1, node->original->input_count - 1);
        return true;
    case TL_AWAIT_DONE:
        node->outputs[0] = new_await(linker, "", node->inputs[0], NULL, 0);
        return true;
    case TL_AWAIT_VALUE:
        node->outputs[0] = wait_for(linker, node->inputs[0], tl_output_type(node));
        return true;
    default: return false;
    }
}
