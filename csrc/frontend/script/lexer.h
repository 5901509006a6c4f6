/* The tokens of the code that PyTorch prints. A keyword is a name like any other. */
#ifndef TL_FRONTEND_SCRIPT_LEXER_H
#define TL_FRONTEND_SCRIPT_LEXER_H

#include "frontend/script/reader.h"

/* A mark of punctuation is its own character. */
enum tl_token_kind {
    TL_TOKEN_END = 256, /* of the file, and all that comes after a failure */
    TL_TOKEN_NEWLINE,   /* outside brackets; it takes in blank lines and the next indentation */
    TL_TOKEN_NAME,
    TL_TOKEN_NUMBER, /* with no sign */
    TL_TOKEN_STRING, /* with its quotes and escapes */
    TL_TOKEN_ARROW,
};

typedef struct tl_lexer {
    tl_reader *reader;
    const char *file_end; /* a NUL is there */
    int kind;
    const char *start, *end; /* of the current token */
    tl_name *name;
    size_t indent; /* of the line that the last newline led to */
    size_t open_brackets;
} tl_lexer;

/* At the file's first token. */
tl_lexer tl_start_lexer(tl_reader *reader, const tl_code *file);
void tl_next_token(tl_lexer *lexer);
/* The first character of the token after this one. */
char tl_peek_character(const tl_lexer *lexer);
/* The bytes that a string token stands for, with a NUL after them, in the reader's arena. */
const char *tl_decode_string(const tl_lexer *lexer, size_t *length);

#endif
