/* From a function's syntax to its graph, one to one, as PyTorch's own compiler does it. */
#ifndef TL_FRONTEND_SCRIPT_COMPILER_H
#define TL_FRONTEND_SCRIPT_COMPILER_H

#include "frontend/script/definitions.h"
#include "frontend/script/overloads.h"
#include "frontend/script/types.h"

/* A name, and what it was bound to before a block or at the end of one. */
typedef struct tl_assigned {
    tl_name *name;
    tl_binding binding;
} tl_assigned;

/* The body of a `fork` or an `awaitable`: a function of the variables that it reads. */
struct tl_closure {
    const tl_function *function;
    tl_var **captured;
    int count;
};

/* One function or closure on its way to a graph. */
struct tl_compiler {
    tl_reader *reader;
    tl_code *file;
    tl_graph *graph;
    /* As in PyTorch, old operators get their old meaning in methods only. */
    bool upgrades;
    tl_definition *unfinished; /* the class that gets a field for each one that is assigned */
    size_t scope;
    /* What to put back when the open blocks end. */
    tl_assigned *shadowed;
    size_t shadowed_count, shadowed_capacity;
    /* Of a closure: the function around it, and the variables of that for its own parameters. */
    tl_compiler *outer;
    tl_var **captured;
    size_t captured_capacity;
};

/* statements.c */

/* Reads every class and compiles every function that has been declared, and those that they need.
 */
void tl_compile_pending(tl_reader *reader);
/* Compiles an `__init__` at once, and gives its class the fields that it assigns. */
void tl_infer_fields(tl_reader *reader, tl_definition *initializer);

/* scopes.c */

typedef struct tl_bindings_mark {
    size_t outer, first_shadowed;
} tl_bindings_mark;

tl_bindings_mark tl_begin_bindings(tl_compiler *compiler);
/* Undoes the scope's assignments, and gives the last value that it assigned to each name. */
tl_assigned *tl_end_bindings(tl_compiler *compiler, tl_bindings_mark scope, size_t *count);
void tl_bind(tl_compiler *compiler, tl_name *name, tl_operand operand);
/* Of a name that is bound. A closure takes what belongs to a function around it as a parameter. */
tl_operand tl_look_up(tl_compiler *compiler, const tl_name *name);

/* expressions.c */

/* A value, a function or a closure. `hint` gives literals their type, and may be NULL. */
tl_operand tl_compile_operand(tl_compiler *compiler, const tl_syntax *syntax, const tl_type *hint);
/* The same, but it must be a value. */
tl_operand tl_compile_value(tl_compiler *compiler, const tl_syntax *syntax, const tl_type *hint);
tl_operand tl_compile_field(tl_compiler *compiler, tl_operand object, const char *name,
                            const char *at);
/* Gives the nodes that follow the source of the code at `at`. */
void tl_locate(tl_compiler *compiler, const char *at);
/* As tl_spell_path, but false if the path starts with a variable, or goes on after a constant. */
bool tl_spell_global(tl_reader *reader, const tl_syntax *syntax, char path[TL_MAX_PATH_LENGTH]);

/* containers.c */

/* Of a variable that may be NULL after a failure. */
static inline tl_operand tl_operand_of(tl_var *var) {
    return (tl_operand){var, .type = var ? var->type : tl_unknown_type};
}
/* The operands' variables, in the reader's arena; NULL after a failure. */
tl_var **tl_vars_of(tl_reader *reader, const tl_operand *operands, int count);
/* A list, a tuple or a dict of this type. */
tl_operand tl_construct(tl_reader *reader, const tl_type *type, const tl_operand *items, int count);
tl_operand tl_construct_tuple(tl_reader *reader, const tl_operand *items, int count);
/* The items of a tuple or a list; NULL after a failure. */
tl_operand *tl_unpack(tl_reader *reader, tl_operand sequence, int count, const char *at);
/* A literal of a list, a tuple or a dict. */
tl_operand tl_compile_container(tl_compiler *compiler, const tl_syntax *syntax,
                                const tl_type *hint);
tl_operand tl_compile_subscript(tl_compiler *compiler, const tl_syntax *syntax,
                                const tl_type *hint);

/* calls.c */

tl_operand tl_compile_call(tl_compiler *compiler, const tl_syntax *call, const tl_type *hint);
/* A method's object is the first of the values. False if they do not fit its signature. */
bool tl_call_function(tl_reader *reader, const tl_definition *function, const tl_actuals *actuals,
                      bool may_convert, tl_operand *result);

/* operators.c */

/* `name` has no overload: "aten::add". `version` is that of the meaning that is wanted. */
tl_operand tl_call_operator(tl_reader *reader, const char *name, const tl_actuals *actuals,
                            int version);
/* False unless builtins.h has such a meaning of the operator, and the values fit it. */
bool tl_call_as_before_2_1(tl_reader *reader, const char *name, const tl_actuals *actuals,
                           tl_operand *result);
/* With positional values and today's meaning. */
tl_operand tl_apply_operator(tl_reader *reader, const char *name, tl_operand *values, int count);
/* An unsupported node, whose result is unknown. `advice` may be NULL. */
tl_operand tl_call_unknown(tl_reader *reader, const char *label, const char *advice,
                           const tl_actuals *actuals);

enum { TL_NEWEST_VERSION = 10 };

#endif
