/* A whole model in IR form: what the converter and the file reader give to the compiler. */
#ifndef TL_IR_MODULE_H
#define TL_IR_MODULE_H

#include "base/map.h"
#include "ir/graph.h"

typedef struct tl_argument {
    const char *name;
    const tl_type *type;
    bool keyword_only, has_default;
    tl_value default_value; /* the module holds a reference */
    int broadcast_length;   /* of a BroadcastingList, for which one number may be passed; else 0 */
} tl_argument;

typedef struct tl_class tl_class; /* see ir/script.h */

typedef struct tl_method {
    const char *name;
    /* Whether compiling fails if this method has unsupported nodes; otherwise calling it does. */
    bool required;
    int argument_count; /* without the root object */
    tl_argument *arguments;
    const tl_type *result_type;
    tl_graph *graph;
} tl_method;

typedef struct tl_module {
    tl_arena arena;   /* the methods, and every name, type and source */
    const char *name; /* of the class or function */
    /* The root object: submodules are objects in its fields. A function has one with no fields.
     * Once attributes are folded it holds only the state, and the objects on the way to it. Tensor
     * constants of the TorchScript graph are fields too, with names that start with '#', so that
     * one rule decides what is constant. */
    tl_value root;
    int method_count;
    tl_method *methods;
    /* Every member of every enum that a signature names, for arguments to be looked up in: a list,
     * or None. */
    tl_value enum_members;
    /* Each of these three may be None. The attributes that folding has taken out of the root (see
     * passes/folding/catalogue.h); a list of the dotted paths of those that it must leave, since a
     * user may assign them; and a dict of the files that were stored beside the model, by name. */
    tl_value catalogue, mutable_paths, extra_files;
    bool lacks_methods; /* a user chose some, and has no use for the weights of the others */
    /* The first of the script's classes, or NULL for a module that was not linked from one. */
    const tl_class *classes;
    const char *warning;   /* for whoever compiles it; may be NULL */
    tl_map packed_weights; /* in the arena: see regions/packing.h */
} tl_module;

/* Empty, with None for a root. NULL means no memory. */
tl_module *tl_module_new(void);
/* Releases its graphs and values too. Accepts NULL. */
void tl_module_free(tl_module *module);

/* Gathers the parts of every constant in its graphs, as tl_gather_parts does. */
tl_status tl_gather_constants(const tl_module *module, tl_dict *parts, tl_error *err);
/* Releases what the method holds, and leaves its place in the module's array. */
void tl_method_release(const tl_method *method);

#endif
