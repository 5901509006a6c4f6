#include "frontend/script/parser.h"

#include "base/os/numbers.h"
#include "frontend/script/lexer.h"

/* After a failure the only token is the end of the file, which ends every loop here. */
typedef struct parser {
    tl_lexer lexer;
    tl_reader *reader;
    int expression_depth, block_depth;
    tl_syntax discarded; /* what is filled in when no memory is left */
} parser;

static void fail(parser *p, const char *reason) {
    tl_reject(p->reader, p->lexer.start, "%s", reason);
    p->lexer.kind = TL_TOKEN_END;
}

static bool accept(parser *p, int kind) {
    if (p->lexer.kind != kind) return false;
    tl_next_token(&p->lexer);
    return true;
}

static void expect(parser *p, char mark) {
    if (accept(p, mark)) return;
    tl_reject(p->reader, p->lexer.start, "expected '%c'", mark);
    p->lexer.kind = TL_TOKEN_END;
}

static bool at_word(const parser *p, const char *word) {
    return p->lexer.kind == TL_TOKEN_NAME && tl_name_is(p->lexer.name, word);
}

static bool accept_word(parser *p, const char *word) {
    return at_word(p, word) && accept(p, TL_TOKEN_NAME);
}

static tl_name *expect_name(parser *p) {
    tl_name *name = p->lexer.name;
    if (!accept(p, TL_TOKEN_NAME)) fail(p, "expected a name");
    return name;
}

static tl_syntax *new_syntax(parser *p, tl_syntax_kind kind, const char *at) {
    tl_syntax *syntax = TL_READER_NEW(p->reader, tl_syntax, 1);
    if (!syntax) {
        p->lexer.kind = TL_TOKEN_END;
        return &p->discarded;
    }
    syntax->kind = kind;
    syntax->at = at;
    return syntax;
}

/* Numbers. */

static bool at_number(const parser *p) {
    return p->lexer.kind == TL_TOKEN_NUMBER || at_word(p, "inf") || at_word(p, "nan") ||
           at_word(p, "infj") || at_word(p, "nanj");
}

/* With its sign, since the lowest int has no positive counterpart. */
static tl_value parse_real(parser *p, bool *is_imaginary) {
    bool negative = accept(p, '-');
    if (!negative) accept(p, '+');
    if (!at_number(p)) {
        fail(p, "expected a number");
        return tl_int(0);
    }
    const char *start = p->lexer.start, *end = p->lexer.end;
    *is_imaginary = end[-1] == 'j';
    tl_value number;
    if (start + strspn(start, "0123456789") == end) {
        uint64_t size = 0;
        for (const char *at = start; at < end; at++)
            if (__builtin_mul_overflow(size, 10, &size) ||
                __builtin_add_overflow(size, *at - '0', &size) ||
                size > (uint64_t)INT64_MAX + negative)
                fail(p, "an int is too large");
        number = tl_int((int64_t)(negative ? 0 - size : size));
    } else {
        char *stop;
        double size = tl_parse_float(start, &stop);
        if (stop != end - *is_imaginary) fail(p, "a number is malformed");
        number = tl_float(negative ? -size : size);
    }
    tl_next_token(&p->lexer);
    return number;
}

static tl_syntax *parse_number(parser *p) {
    tl_syntax *number = new_syntax(p, TL_SYNTAX_PLAIN, p->lexer.start);
    bool is_imaginary = false;
    tl_value real = tl_int(0), last = parse_real(p, &is_imaginary);
    if (!is_imaginary && (p->lexer.kind == '+' || p->lexer.kind == '-')) {
        real = last;
        last = parse_real(p, &is_imaginary);
        if (!is_imaginary) fail(p, "expected an imaginary number");
    }
    if (!is_imaginary) {
        number->plain = last;
        return number;
    }
    number->kind = TL_SYNTAX_COMPLEX;
    number->parts[0] = tl_number_as_float(real);
    number->parts[1] = tl_number_as_float(last);
    return number;
}

/* Expressions. */

static tl_syntax *parse_expression(parser *p);

static tl_syntax *adopt(parser *p, tl_syntax *parent, tl_syntax *child) {
    parent->height = TL_MAX(parent->height, child->height + 1);
    if (parent->height > TL_MAX_NESTING) fail(p, "an expression nests too deeply");
    return child;
}

/* Gives the place for the item after this one. */
static tl_syntax **add_item(parser *p, tl_syntax *parent, tl_syntax **place, tl_syntax *item) {
    *place = adopt(p, parent, item);
    parent->count++;
    return &item->next;
}

static tl_syntax *parse_item(parser *p, tl_syntax_kind parent) {
    if (parent == TL_SYNTAX_CALL && p->lexer.kind == TL_TOKEN_NAME &&
        tl_peek_character(&p->lexer) == '=') {
        tl_syntax *keyword = new_syntax(p, TL_SYNTAX_KEYWORD, p->lexer.start);
        keyword->name = expect_name(p);
        expect(p, '=');
        keyword->subject = adopt(p, keyword, parse_expression(p));
        return keyword;
    }
    tl_syntax *item = parse_expression(p);
    if (parent != TL_SYNTAX_SUBSCRIPT || !accept(p, ':')) return item;
    tl_syntax *slice = new_syntax(p, TL_SYNTAX_SLICE, item->at);
    slice->subject = adopt(p, slice, item);
    slice->other = adopt(p, slice, parse_expression(p));
    return slice;
}

/* Up to and over the closing bracket. Says whether there was a comma. */
static bool parse_items(parser *p, tl_syntax *parent, char closer) {
    bool has_comma = false;
    for (tl_syntax **place = &parent->items; p->lexer.kind != closer;) {
        place = add_item(p, parent, place, parse_item(p, parent->kind));
        if (parent->kind == TL_SYNTAX_DICT) {
            expect(p, ':');
            place = add_item(p, parent, place, parse_expression(p));
        }
        if (!accept(p, ',')) break;
        has_comma = true;
    }
    expect(p, closer);
    return has_comma;
}

static tl_syntax *parse_atom(parser *p) {
    if (p->lexer.kind == '-' || at_number(p)) return parse_number(p);
    tl_syntax *atom = new_syntax(p, TL_SYNTAX_PLAIN, p->lexer.start);
    if (accept(p, '(')) {
        atom->kind = TL_SYNTAX_TUPLE;
        if (!parse_items(p, atom, ')') && atom->count == 1) return atom->items;
    } else if (accept(p, '[')) {
        atom->kind = TL_SYNTAX_LIST;
        parse_items(p, atom, ']');
    } else if (accept(p, '{')) {
        atom->kind = TL_SYNTAX_DICT;
        parse_items(p, atom, '}');
    } else if (p->lexer.kind == TL_TOKEN_STRING) {
        atom->kind = TL_SYNTAX_STRING;
        atom->string.bytes = tl_decode_string(&p->lexer, &atom->string.length);
        tl_next_token(&p->lexer);
    } else if (accept_word(p, "True")) {
        atom->plain = tl_bool(true);
    } else if (accept_word(p, "False")) {
        atom->plain = tl_bool(false);
    } else if (p->lexer.kind != TL_TOKEN_NAME) {
        fail(p, "expected an expression");
    } else if (!accept_word(p, "None")) {
        atom->kind = TL_SYNTAX_NAME;
        atom->name = expect_name(p);
    }
    return atom;
}

static tl_syntax *parse_expression(parser *p) {
    if (++p->expression_depth > TL_MAX_NESTING) fail(p, "an expression nests too deeply");
    const char *at = p->lexer.start;
    tl_syntax *expression = parse_atom(p);
    for (int mark; (mark = p->lexer.kind) == '.' || mark == '(' || mark == '[';) {
        tl_syntax_kind kind = mark == '.'   ? TL_SYNTAX_ATTRIBUTE
                              : mark == '(' ? TL_SYNTAX_CALL
                                            : TL_SYNTAX_SUBSCRIPT;
        tl_next_token(&p->lexer);
        tl_syntax *outer = new_syntax(p, kind, at);
        outer->subject = adopt(p, outer, expression);
        if (mark == '.') outer->name = expect_name(p);
        else parse_items(p, outer, mark == '(' ? ')' : ']');
        expression = outer;
    }
    p->expression_depth--;
    return expression;
}

static bool at_line_end(const parser *p) {
    return p->lexer.kind == TL_TOKEN_NEWLINE || p->lexer.kind == TL_TOKEN_END;
}

/* An expression, or a tuple with no brackets. */
static tl_syntax *parse_expressions(parser *p) {
    tl_syntax *first = parse_expression(p);
    if (p->lexer.kind != ',') return first;
    tl_syntax *tuple = new_syntax(p, TL_SYNTAX_TUPLE, first->at);
    tl_syntax **place = add_item(p, tuple, &tuple->items, first);
    while (accept(p, ',') && p->lexer.kind != '=' && !at_line_end(p))
        place = add_item(p, tuple, place, parse_expression(p));
    return tuple;
}

/* Statements. */

static tl_syntax *parse_statements(parser *p, size_t indent);

static void end_line(parser *p) {
    if (!at_line_end(p)) fail(p, "expected the end of the line");
    accept(p, TL_TOKEN_NEWLINE);
}

/* PyTorch prints nothing at all under a class with no members. */
static tl_syntax *parse_block(parser *p, size_t outer_indent) {
    expect(p, ':');
    end_line(p);
    if (p->lexer.indent <= outer_indent) return NULL;
    /* A class and a method are two levels that are not blocks of the graph. */
    if (++p->block_depth > TL_MAX_BLOCK_DEPTH + 2) {
        tl_builder_fail(&p->reader->builder, TL_ERR_UNSUPPORTED,
                        "branches and loops nest more than %d deep", TL_MAX_BLOCK_DEPTH);
        p->lexer.kind = TL_TOKEN_END;
    }
    tl_syntax *first = parse_statements(p, p->lexer.indent);
    p->block_depth--;
    return first;
}

static void parse_signature(parser *p, tl_syntax *def) {
    def->name = expect_name(p);
    expect(p, '(');
    for (tl_syntax **place = &def->other; p->lexer.kind != ')';) {
        tl_syntax *parameter = new_syntax(p, TL_SYNTAX_PARAMETER, p->lexer.start);
        parameter->name = expect_name(p);
        if (accept(p, ':')) parameter->other = parse_expression(p);
        if (accept(p, '=')) parameter->subject = parse_expression(p);
        place = add_item(p, def, place, parameter);
        if (!accept(p, ',')) break;
    }
    expect(p, ')');
    if (accept(p, TL_TOKEN_ARROW)) def->subject = parse_expression(p);
}

/* From after the keyword up to the colon. */
static void parse_header(parser *p, tl_syntax *statement) {
    switch (statement->kind) {
    case TL_SYNTAX_DEF: parse_signature(p, statement); break;
    case TL_SYNTAX_CLASS:
        statement->name = expect_name(p);
        if (p->lexer.kind == '(') statement->subject = parse_expression(p);
        break;
    case TL_SYNTAX_FOR:
        statement->name = expect_name(p);
        if (!accept_word(p, "in") || !accept_word(p, "range")) fail(p, "expected 'in range'");
        statement->subject = parse_expression(p);
        break;
    default:
        statement->subject = parse_expression(p);
        if (statement->kind == TL_SYNTAX_WITH && accept_word(p, "as"))
            statement->name = expect_name(p);
    }
}

/* A field may be called `inf` or `nan`. */
static bool at_assigned_name(const parser *p) {
    char next = tl_peek_character(&p->lexer);
    return p->lexer.kind == TL_TOKEN_NAME && (next == ':' || next == '=');
}

static tl_syntax *parse_name(parser *p) {
    tl_syntax *name = new_syntax(p, TL_SYNTAX_NAME, p->lexer.start);
    name->name = expect_name(p);
    return name;
}

static tl_syntax *parse_simple_statement(parser *p) {
    const char *at = p->lexer.start;
    tl_syntax *first = at_assigned_name(p) ? parse_name(p) : parse_expressions(p);
    if (at_line_end(p)) return first;
    tl_syntax *assignment = new_syntax(p, TL_SYNTAX_ASSIGN, at);
    assignment->items = first;
    if (accept(p, ':')) assignment->other = parse_expression(p);
    if (!assignment->other || !at_line_end(p)) {
        expect(p, '=');
        assignment->subject = parse_expressions(p);
    }
    return assignment;
}

/* NULL for one that does nothing. */
static tl_syntax *parse_statement(parser *p, size_t indent) {
    static const struct {
        const char *word;
        tl_syntax_kind kind;
    } compounds[] = {{"if", TL_SYNTAX_IF},     {"for", TL_SYNTAX_FOR}, {"while", TL_SYNTAX_WHILE},
                     {"with", TL_SYNTAX_WITH}, {"def", TL_SYNTAX_DEF}, {"class", TL_SYNTAX_CLASS}};
    const char *at = p->lexer.start;
    tl_syntax *statement = NULL;
    for (size_t i = 0; i < TL_COUNT_OF(compounds); i++) {
        if (!accept_word(p, compounds[i].word)) continue;
        statement = new_syntax(p, compounds[i].kind, at);
        parse_header(p, statement);
        statement->items = parse_block(p, indent);
        if (statement->kind == TL_SYNTAX_IF && p->lexer.indent == indent && accept_word(p, "else"))
            statement->other = parse_block(p, indent);
        return statement;
    }
    if (accept_word(p, "import")) {
        parse_expression(p);
    } else if (accept_word(p, "return")) {
        statement = new_syntax(p, TL_SYNTAX_RETURN, at);
        if (!at_line_end(p)) statement->subject = parse_expressions(p);
    } else if (!accept_word(p, "pass")) {
        statement = parse_simple_statement(p);
    }
    end_line(p);
    return statement;
}

static tl_syntax *parse_statements(parser *p, size_t indent) {
    tl_syntax *first = NULL, **place = &first;
    while (p->lexer.kind != TL_TOKEN_END && p->lexer.indent >= indent) {
        if (p->lexer.indent > indent) fail(p, "a line is indented too far");
        tl_syntax *statement = parse_statement(p, indent);
        if (!statement) continue;
        *place = statement;
        place = &statement->next;
    }
    return first;
}

const tl_syntax *tl_parse_code(tl_reader *reader, const tl_code *file) {
    parser p = {.lexer = tl_start_lexer(reader, file), .reader = reader};
    const tl_syntax *first = parse_statements(&p, 0);
    return tl_reading(reader) ? first : NULL;
}

/* Gives the end of what it wrote. */
static char *spell(const tl_syntax *syntax, char *path) {
    char *end = path;
    if (syntax->kind == TL_SYNTAX_ATTRIBUTE) {
        end = spell(syntax->subject, path);
        if (!end) return NULL;
        *end++ = '.';
    } else if (syntax->kind != TL_SYNTAX_NAME) {
        return NULL;
    }
    size_t room = (size_t)(path + TL_MAX_PATH_LENGTH - end);
    size_t length = strnlen(syntax->name->text, room);
    return length < room ? (char *)memcpy(end, syntax->name->text, length + 1) + length : NULL;
}

bool tl_spell_path(const tl_syntax *syntax, char path[TL_MAX_PATH_LENGTH]) {
    return spell(syntax, path) != NULL;
}
