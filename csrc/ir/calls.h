/* The nodes that only a script (ir/script.h) holds: calls of its functions, and what else needs its
 * tables. Each is a call of a row that cannot run. The linker replaces them all, and
 * frontend/builder.h makes them. A name among their inputs is a constant. */
#ifndef TL_IR_CALLS_H
#define TL_IR_CALLS_H

#include "ir/graph.h"

typedef enum tl_script_node {
    TL_NOT_A_SCRIPT_NODE = 0,
    /* (function's name, arguments...) -> its result. A fork is one too: it runs at once, and a
     * future is its value. */
    TL_CALL_FUNCTION,
    /* (class's name, method's name, object, arguments...) -> its result. The class is the object's
     * static one, which may be an interface. */
    TL_CALL_METHOD,
    /* (object) -> the result of __enter__. The object's type names its class. */
    TL_ENTER_WITH,
    /* (object). It stands in the same block as its entry, or is missing if the body always raises.
     */
    TL_EXIT_WITH,
    /* (ModuleList or ModuleDict, index or key) -> the submodule, as an interface. */
    TL_PICK_MODULE,
    /* (index) -> that item of the script's `constants`. */
    TL_STORED_CONSTANT,
    /* (function's name, arguments...) -> an Await, of type Any, that has not run yet. */
    TL_AWAIT_LATER,
    /* (value) -> an Await that holds it. */
    TL_AWAIT_DONE,
    /* (Await) -> its value. The first of these runs its function. */
    TL_AWAIT_VALUE,
} tl_script_node;

tl_script_node tl_script_node_of(const tl_node *node);
tl_callee tl_script_callee(tl_script_node kind);

#endif
