/* The linker: from a script, whose graphs call one another, to a module with one graph a method.
 *
 * It expands every call in place, and so resolves interfaces, the root's hooks, `with` and awaits.
 * A node of PyTorch's own code, such as nn.Linear's, takes the source line of the model that calls
 * it, and every node gets the path of its submodule. */
#ifndef TL_FRONTEND_LINK_LINK_H
#define TL_FRONTEND_LINK_LINK_H

#include "ir/script.h"

/* A few lines of script can call for exponentially many nodes, so these are limits. */
enum { TL_MAX_LINKED_NODES = 2000000, TL_MAX_CALL_DEPTH = 500 };

typedef struct tl_link_options {
    /* The methods to compile, each of which is then `required`; a name stands for its overloads
     * (forward__0, forward__1) too. A name that the root lacks fails with TL_ERR_ARGUMENT. With
     * NULL, every method but the private helpers, and only `forward` is required. */
    const char *const *methods;
    int method_count;
} tl_link_options;

/* Whether `name` is `wanted`, or one of its overloads. */
bool tl_method_answers_to(const char *name, const char *wanted);

/* Takes `script`, also when it fails. `options` may be NULL. Malformed graphs and calls fail with
 * TL_ERR_FORMAT. */
tl_status tl_link(tl_script *script, const tl_link_options *options, tl_module **out,
                  tl_error *err);

/* For running a function while the script is still being read, as a __setstate__ must be. The
 * module's one method takes all of the function's arguments. It borrows from the script, so free it
 * first. */
tl_status tl_link_function(tl_script *script, const tl_function *function, tl_module **out,
                           tl_error *err);

#endif
