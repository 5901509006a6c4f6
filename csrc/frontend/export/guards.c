/* Guards: conditions on the inputs, which PyTorch saves as Python and runs with exec. Here they are
 * parsed, and only arithmetic on the inputs' sizes has a meaning:
 *
 *   (L['x'].size()[0] % 2) == 0 and torch.sym_max(1, L['batch']['ids'].size()[1]) > L['k'] */
#include <inttypes.h>
#include <math.h>

#include "frontend/export/structures.h"

enum { MOST_DEPTH = 200, MOST_OPERANDS = 64, MOST_SHOWN = 6 };

/* A function that gives NULL has met what we cannot read, or the builder has failed. */
typedef struct parser {
    tl_importer *in;
    const tl_inputs *inputs;
    const char *at;
    int depth;
    /* The inputs of tl::check_guard: two to fill in last, then a text and a value for each size. */
    tl_var *check[2 + 2 * MOST_SHOWN];
    int check_count;
} parser;

static const char name_characters[] =
    "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " \n");
    const char *after = tl_text_after(p->at, token);
    if (!after || (strspn(token, name_characters) && strspn(after, name_characters))) return false;
    p->at = after;
    return true;
}

static const char *read_name(parser *p) {
    size_t length = strspn(p->at, name_characters);
    p->at += length;
    return tl_import_text(p->in, "%.*s", (int)length, p->at - length);
}

/* References to the inputs. */

/* `[0]`, `['key']` or `.field`. It reads nothing, and gives false, if none of those is next. */
static bool read_key(parser *p, tl_json *key) {
    const char *start = p->at, *after = NULL;
    if (accept(p, ".")) {
        *key = (tl_json){.kind = TL_JSON_STRING, .text = read_name(p)};
        return true;
    }
    if (accept(p, "['") || accept(p, "[\"")) {
        const char *close = strchr(p->at, p->at[-1]);
        *key = (tl_json){.kind = TL_JSON_STRING};
        if (close) key->text = tl_import_text(p->in, "%.*s", (int)(close - p->at), p->at);
        after = close ? close + 1 : NULL;
    } else if (accept(p, "[")) {
        bool is_negative = accept(p, "-");
        after = tl_read_json_number(p->at, key);
        if (after && key->kind != TL_JSON_INT) after = NULL;
        if (after && is_negative) key->i = -key->i;
    }
    after = tl_text_after(after, "]");
    p->at = after ? after : start;
    return after != NULL;
}

static const tl_structure *argument_named(const tl_inputs *inputs, const char *name) {
    return tl_map_find_name(&inputs->arguments_by_name, name);
}

/* After the `L`. A name that is no argument's is that of `*args`, of `**kwargs` or of all leaves.
 */
static const tl_structure *read_argument(parser *p) {
    tl_json name, key;
    if (!read_key(p, &name) || name.kind != TL_JSON_STRING) return NULL;
    const tl_structure *argument = argument_named(p->inputs, name.text);
    if (argument || !read_key(p, &key)) return argument;
    if (key.kind == TL_JSON_STRING) return argument_named(p->inputs, key.text);
    if (tl_text_is(name.text, "flat_args"))
        return key.i >= 0 && key.i < p->inputs->leaf_count ? p->inputs->leaves[key.i] : NULL;
    return argument_named(p->inputs, tl_import_text(p->in, "%s_%" PRId64, name.text, key.i));
}

static tl_var *shown(parser *p, const char *text, tl_var *value) {
    for (int i = 2; value && i < p->check_count; i += 2)
        if (p->check[i] && tl_string_is(p->check[i]->constant.string, text)) return value;
    if (p->check_count < (int)TL_COUNT_OF(p->check)) {
        p->check[p->check_count++] = tl_build_string(&p->in->builder, text);
        p->check[p->check_count++] = value;
    }
    return value;
}

static tl_var *read_property(parser *p, const tl_structure *tensor) {
    tl_importer *in = p->in;
    tl_builder *builder = &in->builder;
    if (accept(p, ".storage_offset()"))
        return shown(p, tl_import_text(in, "the storage offset of %s", tensor->path),
                     TL_BUILD(builder, "storage_offset", TL_INT_TYPE, tensor->var));
    bool is_size = accept(p, ".size()") || accept(p, ".shape");
    tl_json dim;
    if ((!is_size && !accept(p, ".stride()")) || !read_key(p, &dim) || dim.kind != TL_JSON_INT)
        return NULL;
    const char *text = tl_dimension_text(in, tensor, dim.i);
    return shown(p, is_size ? text : tl_import_text(in, "the stride of %s", text),
                 TL_BUILD(builder, is_size ? "size.int" : "stride.int", TL_INT_TYPE, tensor->var,
                          tl_build_int(builder, dim.i)));
}

static tl_var *read_reference(parser *p) {
    const tl_structure *part = read_argument(p);
    tl_json key;
    while (part && part->kind != TL_STRUCTURE_LEAF)
        part = read_key(p, &key) ? tl_child_for(p->in, part, &key) : NULL;
    if (!part) return NULL;
    return tl_is_tensor_var(part->var) ? read_property(p, part) : shown(p, part->path, part->var);
}

/* Expressions. */

typedef enum precedence {
    CHOICE,
    OR,
    AND,
    NOT,
    COMPARISON,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN,
    POWER,
} precedence;

/* A token comes before those that it starts with. */
static const struct infix {
    const char *token, *function;
    precedence level;
} infixes[] = {
    {"or", "or_", OR},         {"and", "and_", AND},     {"<<", "lshift", SHIFT},
    {">>", "rshift", SHIFT},   {"==", "eq", COMPARISON}, {"!=", "ne", COMPARISON},
    {"<=", "le", COMPARISON},  {">=", "ge", COMPARISON}, {"<", "lt", COMPARISON},
    {">", "gt", COMPARISON},   {"|", "or_", BIT_OR},     {"^", "xor", BIT_XOR},
    {"&", "and_", BIT_AND},    {"+", "add", SUM},        {"-", "sub", SUM},
    {"**", "pow", POWER},      {"*", "mul", PRODUCT},    {"//", "floordiv", PRODUCT},
    {"/", "truediv", PRODUCT}, {"%", "mod", PRODUCT},
};

static tl_var *read_expression(parser *p, precedence least);

#define APPLY(p, function, ...) tl_import_arithmetic((p)->in, (function), TL_VARS(__VA_ARGS__))

static tl_var *read_call(parser *p, const char *function) {
    tl_var *operands[MOST_OPERANDS];
    int count = 0;
    do {
        if (count == MOST_OPERANDS || !(operands[count++] = read_expression(p, CHOICE)))
            return NULL;
    } while (accept(p, ","));
    return accept(p, ")") ? tl_import_arithmetic(p->in, function, operands, count) : NULL;
}

static tl_var *read_operand(parser *p) {
    tl_builder *builder = &p->in->builder;
    if (accept(p, "not")) return APPLY(p, "not", read_expression(p, NOT));
    if (accept(p, "-")) {
        tl_var *number = read_expression(p, SIGN);
        bool is_literal = number && tl_is_constant_of(number, TL_TAG_INT);
        return is_literal ? tl_build_int(builder, tl_wrapping_sub(0, number->constant.i))
                          : APPLY(p, "neg", number);
    }
    if (accept(p, "(")) {
        tl_var *inner = read_expression(p, CHOICE);
        return accept(p, ")") ? inner : NULL;
    }
    if (accept(p, "L")) return read_reference(p);
    tl_json number;
    const char *after = tl_read_json_number(p->at, &number);
    if (after) {
        p->at = after;
        return number.kind == TL_JSON_INT ? tl_build_int(builder, number.i)
                                          : tl_import_float(p->in, number.f);
    }
    const char *name = read_name(p);
    if (tl_is_listed(name, "math torch") && accept(p, ".")) name = read_name(p);
    if (tl_is_listed(name, "True False")) return tl_build_bool(builder, *name == 'T');
    if (tl_is_listed(name, "inf nan")) return tl_import_float(p->in, *name == 'i' ? INFINITY : NAN);
    return accept(p, "(") ? read_call(p, name) : NULL;
}

/* The next token, if it is an operator that binds at least so tightly. */
static const struct infix *read_infix(parser *p, precedence least) {
    const char *start = p->at;
    for (const struct infix *infix = infixes; infix < infixes + TL_COUNT_OF(infixes); infix++) {
        if (!accept(p, infix->token)) continue;
        if (infix->level >= least) return infix;
        break;
    }
    p->at = start;
    return NULL;
}

/* Both sides of `and`, `or` and `if` are computed: SymPy prints them in no particular order. */
static tl_var *read_operations(parser *p, precedence least) {
    tl_var *left = read_operand(p), *compared = NULL;
    const struct infix *infix;
    while (left && (infix = read_infix(p, least))) {
        tl_var *right = read_expression(p, infix->level == POWER ? SIGN : infix->level + 1);
        if (infix->level <= AND)
            left = APPLY(p, infix->function, APPLY(p, "bool", left), APPLY(p, "bool", right));
        else if (infix->level == COMPARISON && compared)
            left = APPLY(p, "and_", left, APPLY(p, infix->function, compared, right));
        else left = APPLY(p, infix->function, left, right);
        compared = infix->level == COMPARISON ? right : NULL;
    }
    if (!left || least > CHOICE || !accept(p, "if")) return left;
    tl_var *condition = read_expression(p, OR);
    return accept(p, "else") ? APPLY(p, "ite", condition, left, read_expression(p, CHOICE)) : NULL;
}

static tl_var *read_expression(parser *p, precedence least) {
    if (p->depth == MOST_DEPTH || tl_import_failed(p->in)) return NULL;
    p->depth++;
    tl_var *value = read_operations(p, least);
    p->depth--;
    return value;
}

/* With `x` for `L['x']`. */
static tl_var *readable_text(tl_importer *in, const char *guard) {
    tl_text text = {0};
    for (const char *open, *close;
         (open = strstr(guard, "L['")) && (close = strstr(open + 3, "']")); guard = close + 2) {
        tl_text_append(&text, guard, (size_t)(open - guard));
        tl_text_append(&text, open + 3, (size_t)(close - open - 3));
    }
    tl_text_put(&text, guard);
    tl_var *string = tl_build_string(&in->builder, text.failed ? NULL : tl_text_string(&text));
    tl_text_release(&text);
    return string;
}

void tl_check_guard(tl_importer *in, const char *guard, const tl_inputs *inputs) {
    parser p = {.in = in, .inputs = inputs, .at = guard, .check_count = 2};
    p.check[0] = APPLY(&p, "bool", read_expression(&p, CHOICE));
    if (!p.check[0] || (accept(&p, "") && *p.at))
        tl_import_refuse(in, "the program has a guard that tvmlite cannot check: %.400s", guard);
    p.check[1] = readable_text(in, guard);
    tl_build_call(&in->builder, "tl::check_guard", NULL, p.check, p.check_count);
}
