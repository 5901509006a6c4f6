/* A script: a model as a front end reads it, with its calls still in it. The linker
 * (frontend/link/link.h) expands those, and so turns a script into a module.
 *
 * A script's graphs may hold the nodes of ir/calls.h, which no module's graph does. */
#ifndef TL_IR_SCRIPT_H
#define TL_IR_SCRIPT_H

#include "base/map.h"
#include "ir/module.h"

/* A free function, a method or a hook. */
typedef struct tl_function {
    const char *name; /* qualified for a free function, and plain for a method */
    /* A method's first argument is its object. The linker reads the signature only of what a user
     * can call (the root's methods and hooks), of interfaces, and of what is called through one. */
    int argument_count;
    tl_argument *arguments;
    const tl_type *result_type;
    /* One parameter for each argument, and one result. NULL for the method of an interface. */
    tl_graph *graph;
    /* The next method of its class, in the order that they were added; or another free function. */
    struct tl_function *next;
} tl_function;

typedef struct tl_field {
    const char *name;
    const tl_type *type;
} tl_field;

typedef enum tl_class_kind {
    TL_CLASS_PLAIN,
    TL_CLASS_MODULE,
    TL_CLASS_INTERFACE,
    TL_CLASS_ENUM,
} tl_class_kind;

typedef struct tl_hooks {
    int count;
    /* Before forward, a hook takes (self, the arguments as a tuple). After it, the result too. */
    const tl_function **functions;
} tl_hooks;

/* It lives in the script's arena, and so passes to the module, where only the signatures of its
 * methods are left. */
struct tl_class {
    const char *name; /* qualified */
    tl_class_kind kind;
    int field_count;
    tl_field *fields;
    /* A dict by name, which the class owns: what is declared `Final`, or an enum's members. */
    tl_value constants;
    tl_function *methods, *last_method;
    tl_map methods_by_name;
    /* Needed for the root's class only: a parent's code calls the hooks of its children. */
    tl_hooks hooks_before, hooks_after;
    tl_class *next;
};

typedef struct tl_script {
    /* Classes, functions, and every name, type and source of their graphs. The module takes it. */
    tl_arena arena;
    /* What is of no use after linking: the graphs, the maps below, and what a front end likes. */
    tl_arena scratch;
    /* The object whose methods a user calls, with all of its fields. A function is the `forward` of
     * an object with none. The script owns it, and its class is in the table. */
    tl_value root;
    const char *name;   /* for the module; NULL for that of the root's class */
    tl_value constants; /* the list that TL_STORED_CONSTANT reads */
    tl_class *classes, *last_class;
    tl_function *functions;
    tl_map classes_by_name, functions_by_name;
    tl_map callees_by_schema; /* for frontend/builder.c */
    /* Whether operators give the results of PyTorch 2.14 and later, where those of 2.13 differ. */
    bool follows_2_14;
} tl_script;

/* In all of these NULL or false means no memory, and names are copied. */

tl_script *tl_script_new(void);
/* Accepts NULL. */
void tl_script_free(tl_script *script);

/* A second class or function of one name hides the first. */
tl_class *tl_add_class(tl_script *script, const char *name, tl_class_kind kind);
/* With an empty graph, unless `owner` is an interface. With no owner it is a free function. */
tl_function *tl_add_function(tl_script *script, tl_class *owner, const char *name);
/* Gives the function `count` arguments of type Any to fill in. The script releases their defaults.
 */
bool tl_reserve_arguments(tl_script *script, tl_function *function, int count);

/* NULL if there is none. */
tl_class *tl_find_class(const tl_script *script, const char *name);
tl_function *tl_find_function(const tl_script *script, const char *name);
tl_function *tl_find_method(const tl_class *owner, const char *name);

/* Stands in for a value that we cannot hold, such as a sparse tensor, anywhere in the root or in a
 * constant. Code that reads the field or constant becomes an unsupported node with this label, so
 * it is an error only if it is live. With NULL for `advice`, the label decides it. */
tl_status tl_refused_value_new(const char *label, const char *advice, tl_value *out, tl_error *err);
bool tl_is_refused_value(tl_value value);

#endif
