/* The syntax of the code in an archive. It is a printed graph, and so a small part of Python: there
 * are no infix operators, no `elif`, `break` or `raise`, and a function returns only at its end. */
#ifndef TL_FRONTEND_SCRIPT_PARSER_H
#define TL_FRONTEND_SCRIPT_PARSER_H

#include "frontend/script/reader.h"

/* The comments show which members each kind uses. Those in <angle brackets> may be NULL. */
typedef enum tl_syntax_kind {
    TL_SYNTAX_PLAIN,     /* None, a bool, an int or a float: `plain` */
    TL_SYNTAX_COMPLEX,   /* `parts` */
    TL_SYNTAX_STRING,    /* `string` */
    TL_SYNTAX_NAME,      /* name */
    TL_SYNTAX_ATTRIBUTE, /* subject.name */
    TL_SYNTAX_CALL,      /* subject(items) */
    TL_SYNTAX_KEYWORD,   /* name=subject */
    TL_SYNTAX_SUBSCRIPT, /* subject[items] */
    TL_SYNTAX_SLICE,     /* subject:other */
    TL_SYNTAX_TUPLE,     /* (items) */
    TL_SYNTAX_LIST,      /* [items] */
    TL_SYNTAX_DICT,      /* {items}, keys and values in turn */
    /* A statement is an expression or one of these. `pass` and `import` leave nothing. */
    TL_SYNTAX_ASSIGN,    /* items : <other> = <subject>, with one target among the items */
    TL_SYNTAX_IF,        /* if subject: items else: other */
    TL_SYNTAX_FOR,       /* for name in range(subject): items */
    TL_SYNTAX_WHILE,     /* while subject: items */
    TL_SYNTAX_WITH,      /* with subject as <name>: items */
    TL_SYNTAX_RETURN,    /* return <subject> */
    TL_SYNTAX_DEF,       /* def name(other) -> <subject>: items; `count` counts the parameters */
    TL_SYNTAX_PARAMETER, /* name : <other> = <subject> */
    TL_SYNTAX_CLASS,     /* class name(<subject>): items */
} tl_syntax_kind;

typedef struct tl_syntax tl_syntax;
struct tl_syntax {
    tl_syntax_kind kind;
    int count;      /* of an expression's items */
    int height;     /* of an expression: at most TL_MAX_NESTING, since walks over it recurse */
    const char *at; /* where it starts in its file's text */
    tl_syntax *next;
    union {
        struct {
            tl_name *name;
            tl_syntax *subject, *items, *other;
        };
        tl_value plain;
        double parts[2];
        struct {
            const char *bytes;
            size_t length;
        } string;
    };
};

#define TL_EACH_SYNTAX(item, first) for (const tl_syntax *item = (first); item; item = item->next)

/* The file's statements, in the reader's arena. Blocks nest at most TL_MAX_BLOCK_DEPTH deep. */
const tl_syntax *tl_parse_code(tl_reader *reader, const tl_code *file);

static inline bool tl_is_name(const tl_syntax *syntax, const char *text) {
    return syntax->kind == TL_SYNTAX_NAME && tl_name_is(syntax->name, text);
}

enum { TL_MAX_PATH_LENGTH = 1024 };
/* Spells a run of names with dots between them. False for anything else, and if it is too long. */
bool tl_spell_path(const tl_syntax *syntax, char path[TL_MAX_PATH_LENGTH]);

#endif
