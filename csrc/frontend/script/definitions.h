/* The classes and functions of an archive. A name may be used before its definition or in another
 * file, so each is read when it is first needed, and code that nothing reaches is never compiled.
 */
#ifndef TL_FRONTEND_SCRIPT_DEFINITIONS_H
#define TL_FRONTEND_SCRIPT_DEFINITIONS_H

#include "frontend/script/parser.h"

typedef enum tl_definition_kind {
    TL_DEFINES_FUNCTION, /* or a method */
    TL_DEFINES_CLASS,    /* or a module, an interface or an enum */
    TL_DEFINES_TUPLE,
    /* A class written in C++ that builtins.h does not stand in for. It has no file or syntax. */
    TL_DEFINES_NATIVE,
} tl_definition_kind;

struct tl_definition {
    tl_definition_kind kind;
    const char *name; /* qualified; in the script's arena once the definition is declared */
    tl_code *file;
    const tl_syntax *syntax;
    bool is_declared, has_members, is_compiled;
    tl_definition *next_pending;

    const tl_type *type; /* of all but a function */
    tl_class *class;
    tl_map fields, methods;    /* by name: tl_field and tl_definition */
    const tl_type *value_type; /* of an enum's values */
    tl_map members_by_value;

    tl_function *function;
    tl_definition *owner; /* a method's class */
    /* A hook, __getstate__ or __setstate__: it stands in a class, but is called as a function and
     * is not among the methods that a user can call. */
    bool is_detached;
    tl_definition *next_of_name; /* see tl_name.methods */
};

/* The declared class or function with this qualified name; NULL if there is none. */
tl_definition *tl_find_definition(tl_reader *reader, const char *name);
/* Enters a function in the script with its signature, and has its body compiled in time. False
 * after a failure. */
bool tl_declare_function(tl_reader *reader, tl_definition *function);

/* Fills in a class's fields, constants and methods, unless that was done. False after a failure. */
bool tl_read_members(tl_reader *reader, tl_definition *class);
/* The class must have room for it: see tl_infer_fields. */
void tl_add_field(tl_reader *reader, tl_definition *class, const char *name, const tl_type *type);
/* These read the class's members first, and give NULL if it has no such one. */
const tl_field *tl_find_field(tl_reader *reader, tl_definition *class, const char *name);
/* Declared. */
tl_definition *tl_find_member_function(tl_reader *reader, tl_definition *class, const char *name);
/* A `Final` constant, or a member of an enum. */
const tl_value *tl_find_class_constant(tl_reader *reader, tl_definition *class, const char *name);
const tl_value *tl_find_enum_member(tl_reader *reader, tl_definition *class, tl_value value);
/* Declares all that a user can call: the methods, and the hooks around `forward`. */
void tl_declare_root(tl_reader *reader, tl_definition *class);

/* The type that an annotation names. */
const tl_type *tl_annotated_type(tl_reader *reader, const tl_syntax *annotation);
/* What a word such as `int` or a qualified name means, in an annotation or a schema; NULL if
 * nothing. */
const tl_type *tl_type_of_word(tl_reader *reader, const char *word, size_t length);

/* The value of a literal, a default or a class's constant, for the caller to release. */
tl_value tl_evaluate_literal(tl_reader *reader, const tl_syntax *literal);
/* What a path such as `CONSTANTS.c3` or `__torch__.Color.RED` names, borrowed; NULL for others. */
const tl_value *tl_find_named_constant(tl_reader *reader, const char *path, const tl_type **type);
/* The narrowest type that the value has. The items of an empty list are of the unknown type. */
const tl_type *tl_type_of_value(tl_reader *reader, tl_value value);

#endif
