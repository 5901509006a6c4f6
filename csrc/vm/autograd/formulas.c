/* Parses the formulas that ops/derivative.h describes. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/numbers.h"
#include "vm/autograd/rules.h"

enum { MOST_DEFINITIONS = 16 };

typedef struct word {
    const char *start;
    size_t length;
} word;

/* After a failure every term is `spare`, and the text is at its end. */
typedef struct parser {
    tl_gradient_rule *rule;
    const char *at;
    int term_count, definition_count;
    struct {
        word name;
        const tl_term *term;
    } definitions[MOST_DEFINITIONS];
    tl_term spare;
    tl_status status;
    tl_error *err;
} parser;

static tl_term *fail(parser *p, bool lacks_memory) {
    if (p->status == TL_OK)
        p->status = lacks_memory ? tl_fail_memory(p->err)
                                 : tl_fail(p->err, TL_ERR_INTERNAL,
                                           "cannot read the derivative of %s at \"%.40s\"",
                                           p->rule->op->name, p->at);
    p->at = "";
    return &p->spare;
}

static bool accept(parser *p, const char *text) {
    p->at += strspn(p->at, " ");
    if (strncmp(p->at, text, strlen(text)) != 0) return false;
    p->at += strlen(text);
    return true;
}

static void expect(parser *p, const char *text) {
    if (!accept(p, text)) fail(p, false);
}

static word read_word(parser *p) {
    p->at += strspn(p->at, " ");
    word name = {p->at, 0};
    while (isalnum((unsigned char)*p->at) || *p->at == '_' || (p->at[0] == ':' && p->at[1] == ':'))
        p->at += *p->at == ':' ? 2 : 1;
    name.length = (size_t)(p->at - name.start);
    if (name.length == 0) fail(p, false);
    return name;
}

static bool is(word name, const char *text) {
    return strlen(text) == name.length && memcmp(name.start, text, name.length) == 0;
}

static tl_term *new_term(parser *p, tl_term_kind kind, const tl_term *const *operands, int count) {
    if (p->term_count == TL_MOST_TERMS) return fail(p, false);
    tl_term *term = TL_ARENA_NEW(&p->rule->arena, tl_term, 1);
    const tl_term **kept = TL_ARENA_NEW(&p->rule->arena, const tl_term *, count);
    if (!term || !kept) return fail(p, true);
    *term =
        (tl_term){.kind = kind, .id = p->term_count++, .operand_count = count, .operands = kept};
    for (int i = 0; i < count; i++) {
        kept[i] = operands[i];
        tl_add_needs(&term->needs, operands[i]->needs);
    }
    return term;
}

static tl_term *constant(parser *p, tl_value value) {
    tl_term *term = new_term(p, TL_TERM_CONSTANT, NULL, 0);
    term->constant = value;
    return term;
}

static const tl_term *of_place(parser *p, tl_term_kind kind, int place) {
    if (place < 0) return constant(p, kind >= TL_TERM_GIVEN ? tl_bool(false) : tl_none());
    tl_term *term = new_term(p, kind, NULL, 0);
    term->index = place;
    if (kind == TL_TERM_VALUE) term->needs.values = 1U << place;
    if (kind == TL_TERM_SHAPE) term->needs.shapes = 1U << place;
    if (kind == TL_TERM_GRADIENT) term->needs.gradients = 1U << place;
    return term;
}

/* The place of the result that "grad" or "result2" names, or -1. */
static int result_place(const parser *p, word name, const char *stem) {
    const tl_operator *op = p->rule->op;
    bool has_digit = name.length > 0 && isdigit((unsigned char)name.start[name.length - 1]);
    int index = has_digit ? name.start[--name.length] - '0' : 0;
    return is(name, stem) && index < op->result_count ? op->arg_count + index : -1;
}

static int place_named(const parser *p, word name) {
    const tl_operator *op = p->rule->op;
    for (int i = 0; i < op->arg_count; i++)
        if (is(name, op->args[i].name)) return i;
    return is(name, "self") ? 0 : result_place(p, name, "result");
}

static const tl_term *parse_choice(parser *p);

static tl_term *parse_operands(parser *p, tl_term_kind kind, const char *closer) {
    const tl_term *operands[TL_MOST_TERM_OPERANDS];
    int count = 0;
    while (*p->at && !accept(p, closer)) {
        if (count == TL_MOST_TERM_OPERANDS) return fail(p, false);
        if (count > 0) expect(p, ",");
        operands[count++] = parse_choice(p);
    }
    return new_term(p, kind, operands, count);
}

static const tl_term *parse_call(parser *p, word name) {
    static const char *const questions[] = {[TL_TERM_SHAPE] = "shape",
                                            [TL_TERM_RANK] = "rank",
                                            [TL_TERM_DTYPE] = "dtype",
                                            [TL_TERM_GIVEN] = "given",
                                            [TL_TERM_IS_TENSOR] = "is_tensor"};
    for (int kind = TL_TERM_SHAPE; kind <= TL_TERM_IS_TENSOR; kind++) {
        if (!is(name, questions[kind])) continue;
        int place = place_named(p, read_word(p));
        expect(p, ")");
        return of_place(p, (tl_term_kind)kind, place);
    }
    tl_term *term = parse_operands(p, is(name, "again") ? TL_TERM_AGAIN : TL_TERM_CALL, ")");
    if (term->kind == TL_TERM_AGAIN) term->needs.values |= (1U << p->rule->op->arg_count) - 2;
    if (accept(p, "@")) term->index = *p->at++ - '0';
    size_t size = name.length + sizeof "aten::";
    char *full_name = TL_ARENA_NEW(&p->rule->arena, char, size);
    if (!full_name) return fail(p, true);
    tl_format(full_name, size, "%s%.*s",
              memchr(name.start, ':', name.length) ? "" : "aten::", (int)name.length, name.start);
    term->name = full_name;
    return term;
}

static const tl_term *parse_name(parser *p) {
    word name = read_word(p);
    if (accept(p, "(")) return parse_call(p, name);
    for (int i = p->definition_count; i-- > 0;)
        if (p->definitions[i].name.length == name.length &&
            memcmp(p->definitions[i].name.start, name.start, name.length) == 0)
            return p->definitions[i].term;
    if (is(name, "true") || is(name, "false")) return constant(p, tl_bool(is(name, "true")));
    if (is(name, "inf")) return constant(p, tl_float(INFINITY));
    if (is(name, "sum") && place_named(p, name) < 0) {
        tl_term *term = new_term(p, TL_TERM_SUM, NULL, 0);
        term->needs.sum = true;
        return term;
    }
    int result = result_place(p, name, "grad");
    return result >= 0 ? of_place(p, TL_TERM_GRADIENT, result)
                       : of_place(p, TL_TERM_VALUE, place_named(p, name));
}

static const tl_term *parse_number(parser *p) {
    char *end;
    bool is_whole =
        !strchr(".e", p->at[strspn(p->at, "0123456789")]) || !p->at[strspn(p->at, "0123456789")];
    tl_value number =
        is_whole ? tl_int(strtoll(p->at, &end, 10)) : tl_float(tl_parse_float(p->at, &end));
    p->at = end;
    return constant(p, number);
}

static const tl_term *parse_string(parser *p) {
    size_t length = strcspn(p->at, "'");
    tl_term *term = constant(p, tl_none());
    term->name = tl_arena_string(&p->rule->arena, p->at, length);
    p->at += length;
    expect(p, "'");
    return term->name ? term : fail(p, true);
}

static const tl_term *call(parser *p, const char *name, const tl_term *a, const tl_term *b) {
    tl_term *term = new_term(p, TL_TERM_CALL, (const tl_term *[]){a, b}, b ? 2 : 1);
    term->name = name;
    return term;
}

static const tl_term *parse_operand(parser *p) {
    if (accept(p, "-")) return call(p, "aten::neg", parse_operand(p), NULL);
    if (accept(p, "[")) return parse_operands(p, TL_TERM_LIST, "]");
    if (accept(p, "'")) return parse_string(p);
    if (isdigit((unsigned char)*p->at)) return parse_number(p);
    if (!accept(p, "(")) return parse_name(p);
    const tl_term *inner = parse_choice(p);
    expect(p, ")");
    return inner;
}

static const tl_term *parse_infix(parser *p, int level) {
    static const struct {
        const char *symbol, *name;
        int level;
    } infixes[] = {{"|", "aten::__or__", 0}, {"&", "aten::__and__", 1}, {"==", "aten::eq", 2},
                   {"!=", "aten::ne", 2},    {"<=", "aten::le", 2},     {">=", "aten::ge", 2},
                   {"<", "aten::lt", 2},     {">", "aten::gt", 2},      {"+", "aten::add", 3},
                   {"-", "aten::sub", 3},    {"*", "aten::mul", 4},     {"/", "aten::div", 4}};
    if (level > infixes[TL_COUNT_OF(infixes) - 1].level) return parse_operand(p);
    const tl_term *left = parse_infix(p, level + 1);
    for (size_t i = 0; i < TL_COUNT_OF(infixes);) {
        if (infixes[i].level != level || !accept(p, infixes[i].symbol)) {
            i++;
            continue;
        }
        left = call(p, infixes[i].name, left, parse_infix(p, level + 1));
        i = 0;
    }
    return left;
}

static const tl_term *parse_choice(parser *p) {
    const tl_term *operands[3] = {parse_infix(p, 0)};
    if (!accept(p, "?")) return operands[0];
    operands[1] = parse_choice(p);
    expect(p, ":");
    operands[2] = parse_choice(p);
    tl_term *term = new_term(p, TL_TERM_CHOICE, operands, 3);
    term->needs.choosers |= operands[0]->needs.values;
    return term;
}

static void parse_statement(parser *p) {
    word name = read_word(p);
    if (accept(p, "=")) {
        const tl_term *term = parse_choice(p);
        if (p->definition_count == MOST_DEFINITIONS) {
            fail(p, false);
            return;
        }
        p->definitions[p->definition_count].name = name;
        p->definitions[p->definition_count++].term = term;
        return;
    }
    expect(p, ":");
    int place = place_named(p, name);
    bool is_none = accept(p, "none");
    const tl_term *clause = is_none ? NULL : parse_choice(p);
    if (place < 0) return;
    p->rule->clauses[place] = clause;
    if (is_none) p->rule->constant_places |= 1U << place;
}

tl_status tl_parse_formula(tl_gradient_rule *rule, const char *formula, tl_error *err) {
    parser p = {.rule = rule, .at = formula, .err = err};
    do parse_statement(&p);
    while (accept(&p, ";"));
    if (*p.at) fail(&p, false);
    return p.status;
}
