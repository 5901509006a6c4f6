#include "ir/calls.h"

#include <string.h>

static tl_status refuse(tl_call *call) { return tl_refuse(call, "this call was never linked"); }

#define ROW(kind, schema)                                                                          \
    [(kind)-1] = {TL_DIRECT(schema, TL_SIDE_EFFECT | TL_MAY_WRITE | TL_MAY_ALIAS, refuse),         \
                  .variant = (kind)}

static const tl_op rows[] = {
    ROW(TL_CALL_FUNCTION, "tl::call_function(str name, ...) -> Any"),
    ROW(TL_CALL_METHOD, "tl::call_method(str class_name, str name, Any object, ...) -> Any"),
    ROW(TL_ENTER_WITH, "tl::enter_with(Any object) -> Any"),
    ROW(TL_EXIT_WITH, "tl::exit_with(Any object) -> ()"),
    ROW(TL_PICK_MODULE, "tl::pick_module(Any container, Any key) -> Any"),
    ROW(TL_STORED_CONSTANT, "tl::stored_constant(int index) -> Any"),
    ROW(TL_AWAIT_LATER, "tl::await_later(str name, ...) -> Any"),
    ROW(TL_AWAIT_DONE, "tl::await_done(Any value) -> Any"),
    ROW(TL_AWAIT_VALUE, "tl::await_value(Any await) -> Any"),
};
TL_OPERATORS(script_nodes, rows);

tl_script_node tl_script_node_of(const tl_node *node) {
    if (node->kind != TL_NODE_CALL || node->callee.op->row->run != refuse)
        return TL_NOT_A_SCRIPT_NODE;
    return (tl_script_node)node->callee.op->row->variant;
}

tl_callee tl_script_callee(tl_script_node kind) {
    char name[32] = "";
    const char *schema = rows[kind - 1].schema;
    memcpy(name, schema, strcspn(schema, "("));
    return (tl_callee){tl_find_operator(name), TL_FORM_PLAIN};
}
