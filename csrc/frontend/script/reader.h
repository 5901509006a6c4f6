/* What the files of this folder share while they read one archive.
 *
 * The first failure sticks in the builder. After it every function here still returns, with NULL or
 * with the unknown type, so callers test for it only where they would otherwise go on for long. */
#ifndef TL_FRONTEND_SCRIPT_READER_H
#define TL_FRONTEND_SCRIPT_READER_H

#include "frontend/archive/zip.h"
#include "frontend/builder.h"

typedef struct tl_compiler tl_compiler;
typedef struct tl_definition tl_definition;
typedef struct tl_closure tl_closure;

/* What an expression gives: a variable of the graph, or else a function or a closure. */
typedef struct tl_operand {
    tl_var *var;
    const tl_type *type; /* never NULL; an annotation can make it wider than the variable's */
    /* The literal `[]`, which fits every list. A variable never is, as it may have been added to.
     */
    bool is_bare_list;
    tl_definition *function;
    const tl_closure *closure;
} tl_operand;

typedef struct tl_binding {
    tl_operand operand;
    const tl_compiler *owner; /* of the graph that it is in; NULL if the name is not bound */
    size_t scope;
} tl_binding;

/* An identifier. Each spelling has one, so nothing is looked up twice. */
typedef struct tl_name {
    const char *text;
    const char *kept;           /* a copy in the script's arena, once one was needed */
    tl_binding binding;         /* as a variable of the function that is being compiled */
    const tl_binding *in_other; /* while the branches of an `if` are merged */
    /* Whether every method of this name must be compiled, and those that wait until then. */
    tl_definition *methods;
    bool is_dispatched;
} tl_name;

/* One file of code. */
typedef struct tl_code {
    const char *path; /* in the archive; NULL for the code of builtins.h */
    const char *text;
    size_t length;
    tl_map definitions;   /* by their plain names */
    size_t passage_count; /* of variables through its branches and loops */
    bool has_read_ranges;
    tl_value ranges; /* its debug record, or None */
    struct tl_code *next;
} tl_code;

typedef struct tl_reader {
    tl_zip *zip;
    tl_builder builder;
    tl_arena arena; /* released when the archive has been read */
    int version;
    bool is_before_2_1; /* the release of PyTorch that wrote it */
    tl_value constants; /* the tuple of constants.pkl */
    const tl_type **constant_types;
    tl_code *files;
    tl_map names, files_by_qualifier, types, operators, texts, sources;
    /* Classes whose members, and functions whose bodies, have yet to be read. */
    tl_definition *pending;
    int depth;           /* of annotations, literals and definitions, which lead to one another */
    int inference_depth; /* of tl_infer_fields */
    size_t scope_count;
} tl_reader;

static inline bool tl_reading(const tl_reader *reader) { return reader->builder.status == TL_OK; }

/* Fails with TL_ERR_FORMAT. `at` points into a file's text, whose line the message names. */
void tl_reject(tl_reader *reader, const char *at, const char *format, ...) TL_PRINTF(3, 4);

/* Counts one more level in `depth`, for the caller to take off again. False after a failure, which
 * going too deep is. */
bool tl_descend(tl_reader *reader, const char *at);

/* Zeroed, in the reader's arena. */
#define TL_READER_NEW(reader, type, count)                                                         \
    ((type *)tl_built(&(reader)->builder, TL_ARENA_NEW(&(reader)->arena, type, (size_t)(count))))
/* As tl_map_slot, in the reader's arena. */
void **tl_reader_slot(tl_reader *reader, tl_map *map, const void *key, size_t length);
/* A copy that lives as long as the module. */
const char *tl_keep_text(tl_reader *reader, const char *text, size_t length);

tl_name *tl_intern_name(tl_reader *reader, const char *text, size_t length);
/* Its text, which lives as long as the module. */
const char *tl_keep_name(tl_reader *reader, tl_name *name);
static inline bool tl_name_is(const tl_name *name, const char *text) {
    return name->text[0] == text[0] && strcmp(name->text, text) == 0;
}

/* What follows `prefix` in `text`; NULL if it does not start so. */
static inline const char *tl_after_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

#endif
