/* The nested containers that a program's arguments and results come in, which PyTorch calls
 * pytrees. The graph itself sees only their leaves, in depth-first order. */
#ifndef TL_FRONTEND_EXPORT_STRUCTURES_H
#define TL_FRONTEND_EXPORT_STRUCTURES_H

#include "frontend/export/importer.h"

/* The class of a result that is an object or a named tuple starts with this, and goes on with its
 * name in PyTorch's registry of containers. The Python package looks it up there. */
#define TL_EXPORTED_CLASS_PREFIX "__export__."
/* An object whose children have no names has the fields "0", "1" and so on, and this one. */
#define TL_CONTEXT_FIELD "#context"

typedef enum tl_structure_kind {
    TL_STRUCTURE_LEAF,
    TL_STRUCTURE_TUPLE,
    TL_STRUCTURE_LIST,
    TL_STRUCTURE_DICT,
    TL_STRUCTURE_OBJECT,
} tl_structure_kind;

typedef struct tl_structure {
    tl_structure_kind kind;
    const char *class_name; /* of an object or a named tuple */
    const tl_json *keys;    /* one for each child; NULL if they go by position alone */
    const tl_json *unset;   /* a dataclass's fields that were None */
    const char *context;    /* what the class of an object without keys needs to rebuild it */
    int count;
    struct tl_structure *children;
    /* Of an argument, once it is unpacked. */
    const char *path; /* as Python spells it: batch['ids'] */
    const tl_type *type;
    tl_var *var;
    tl_map children_by_key;
} tl_structure;

/* The arguments of `forward`, whose paths are their names. */
typedef struct tl_inputs {
    int count, positional_count, leaf_count;
    tl_structure *arguments;
    tl_map arguments_by_name;
    tl_structure **leaves;
    const tl_json **placeholders; /* for each leaf, the graph's input */
} tl_inputs;

/* Gives `forward` its arguments and unpacks them. `leaf_count` and `placeholders` are set. */
void tl_import_inputs(tl_importer *in, tl_function *forward, tl_inputs *inputs);
/* Of an argument that is unpacked. The key is a string or an int. NULL if there is none. */
const tl_structure *tl_child_for(tl_importer *in, const tl_structure *parent, const tl_json *key);
/* Packs the leaves as the program returns them. */
tl_var *tl_import_result(tl_importer *in, tl_vars leaves);

/* input_checks.c: dtypes, sizes and constants, as the graph was traced for them. */
void tl_check_inputs(tl_importer *in, const tl_json *graph, const tl_inputs *inputs);
/* guards.c: one of the program's conditions on its inputs, in Python's syntax. */
void tl_check_guard(tl_importer *in, const char *guard, const tl_inputs *inputs);
/* "dimension 0 of x" */
const char *tl_dimension_text(tl_importer *in, const tl_structure *leaf, int64_t dim);

#endif
