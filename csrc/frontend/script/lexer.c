#include "frontend/script/lexer.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_in_name(char c) {
    unsigned char byte = (unsigned char)c;
    return (unsigned)((byte | 0x20) - 'a') < 26 || is_digit(c) || c == '_' || byte >= 0x80;
}

/* Over spaces and a comment, up to the end of the line. */
static const char *skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\t' || *at == '\r') at++;
    return *at == '#' ? at + strcspn(at, "\n") : at;
}

/* From the start of a line to the first token on it or after it. */
static const char *skip_lines(tl_lexer *lexer, const char *line) {
    const char *at = skip_blanks(line);
    while (*at == '\n') at = skip_blanks(line = at + 1);
    if (!lexer->open_brackets) lexer->indent = *at ? (size_t)(at - line) : 0;
    return at;
}

static const char *number_end(const char *at) {
    while (is_in_name(*at) || *at == '.' || ((*at == '+' || *at == '-') && (at[-1] | 0x20) == 'e'))
        at++;
    return at;
}

static const char *string_end(tl_lexer *lexer, const char *start) {
    const char *at = start + 1;
    for (; at < lexer->file_end && *at != '\n'; at++) {
        if (*at == *start) return at + 1;
        if (*at == '\\' && at + 1 < lexer->file_end) at++;
    }
    tl_reject(lexer->reader, start, "a string does not end");
    return at;
}

static int read_token(tl_lexer *lexer, const char *at) {
    lexer->end = at + 1;
    if (is_digit(*at) || (*at == '.' && is_digit(at[1]))) {
        lexer->end = number_end(at);
        return TL_TOKEN_NUMBER;
    }
    if (is_in_name(*at)) {
        while (is_in_name(*lexer->end)) lexer->end++;
        lexer->name = tl_intern_name(lexer->reader, at, (size_t)(lexer->end - at));
        return TL_TOKEN_NAME;
    }
    switch (*at) {
    case '\n': lexer->end = skip_lines(lexer, at + 1); return TL_TOKEN_NEWLINE;
    case '"':
    case '\'': lexer->end = string_end(lexer, at); return TL_TOKEN_STRING;
    case '(':
    case '[':
    case '{': lexer->open_brackets++; break;
    case ')':
    case ']':
    case '}': lexer->open_brackets -= lexer->open_brackets > 0; break;
    case '-':
        if (at[1] != '>') break;
        lexer->end++;
        return TL_TOKEN_ARROW;
    default: break;
    }
    return *at;
}

void tl_next_token(tl_lexer *lexer) {
    const char *at = skip_blanks(lexer->end);
    if (*at == '\n' && lexer->open_brackets) at = skip_lines(lexer, at + 1);
    lexer->start = lexer->end = at;
    lexer->kind = at < lexer->file_end ? read_token(lexer, at) : TL_TOKEN_END;
    if (!tl_reading(lexer->reader)) lexer->kind = TL_TOKEN_END;
}

tl_lexer tl_start_lexer(tl_reader *reader, const tl_code *file) {
    tl_lexer lexer = {.reader = reader, .file_end = file->text + file->length};
    lexer.end = skip_lines(&lexer, file->text);
    tl_next_token(&lexer);
    return lexer;
}

char tl_peek_character(const tl_lexer *lexer) { return *skip_blanks(lexer->end); }

static bool is_octal(char c) { return c >= '0' && c <= '7'; }

const char *tl_decode_string(const tl_lexer *lexer, size_t *length) {
    static const char escapes[] = "abfnrtv", escaped[] = "\a\b\f\n\r\t\v";
    char *bytes = TL_READER_NEW(lexer->reader, char, lexer->end - lexer->start);
    *length = 0;
    for (const char *at = lexer->start + 1; bytes && at < lexer->end - 1; at++) {
        char byte = *at;
        if (byte == '\\') {
            byte = *++at;
            const char *special = byte ? strchr(escapes, byte) : NULL;
            if (special) {
                byte = escaped[special - escapes];
            } else if (is_octal(at[0]) && is_octal(at[1]) && is_octal(at[2])) {
                byte = (char)((at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0'));
                at += 2;
            }
        }
        bytes[(*length)++] = byte;
    }
    return bytes;
}
