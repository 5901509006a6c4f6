/* Finds an operator's derivative when it is first needed. */
#include "vm/autograd/rules.h"

#include <string.h>

#include "base/alloc.h"
#include "base/os/numbers.h"
#include "ops/derivative.h"

static const tl_derivative *const tables[] = {
    tl_elementwise_derivatives, tl_shape_derivatives,      tl_product_derivatives,
    tl_reduction_derivatives,   tl_indexing_derivatives,   tl_linalg_derivatives,
    tl_loss_derivatives,        tl_convolution_derivatives};

static bool lists_name(const char *names, const char *name) {
    size_t length = strlen(name);
    for (const char *at = names; (at = strstr(at, name)); at += length)
        if ((at == names || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
    return false;
}

static const char *formula_named(const char *name) {
    for (size_t t = 0; t < TL_COUNT_OF(tables); t++)
        for (const tl_derivative *row = tables[t]; row->operators; row++)
            if (lists_name(row->operators, name)) return row->formula;
    return NULL;
}

/* A row of its own for an in-place form has the derivative of the plain one. */
static const char *formula_of(const tl_operator *op) {
    enum { LONGEST_NAME = 128 };
    char name[LONGEST_NAME];
    size_t skipped = strncmp(op->name, "aten::", 6) == 0 ? 6 : 0;
    const char *overload = op->full_name + strlen(op->name), *formula = NULL;
    int length = (int)(strlen(op->name) - skipped);
    for (int cut = 0; !formula && cut <= (op->name[strlen(op->name) - 1] == '_'); cut++) {
        tl_format(name, sizeof name, "%.*s%s", length - cut, op->name + skipped, overload);
        formula = formula_named(name);
        tl_format(name, sizeof name, "%.*s", length - cut, op->name + skipped);
        if (!formula) formula = formula_named(name);
    }
    return formula;
}

static tl_status fill_rule(tl_gradient_rule *rule, const char *formula, tl_error *err) {
    static const char *const keywords[] = {[TL_RULE_PARTS] = TL_BY_PARTS,
                                           [TL_RULE_STRIDES] = TL_BY_STRIDES,
                                           [TL_RULE_NO_GRADIENT] = TL_NO_GRADIENT,
                                           [TL_RULE_REQUIREMENT] = TL_SETS_REQUIREMENT};
    const tl_operator *op = rule->op;
    if (op->arg_count + op->result_count > TL_MOST_PLACES)
        return tl_fail(err, TL_ERR_UNSUPPORTED, "%s has too many arguments to be differentiated",
                       op->name);
    for (int i = 0; i < op->arg_count + op->result_count; i++) {
        const tl_parameter *place =
            i < op->arg_count ? &op->args[i] : &op->results[i - op->arg_count];
        if (strncmp(place->type, "Tensor", 6) == 0) rule->tensor_places |= 1U << i;
    }
    if (strcmp(op->family, "autograd") == 0) rule->kind = TL_RULE_AUTOGRAD;
    if (!formula) return TL_OK;
    for (int kind = TL_RULE_PARTS; kind <= TL_RULE_REQUIREMENT; kind++) {
        if (strcmp(formula, keywords[kind]) != 0) continue;
        rule->kind = (tl_rule_kind)kind;
        return TL_OK;
    }
    return tl_parse_formula(rule, formula, err);
}

/* Of threads that make one rule at once, the first to finish wins. */
static tl_status make_rule(const tl_operator *op, const char *formula,
                           const tl_gradient_rule **place, const tl_gradient_rule **found,
                           tl_error *err) {
    tl_gradient_rule *rule = tl_calloc(1, sizeof *rule);
    if (!rule) return tl_fail_memory(err);
    rule->op = op;
    tl_status status = fill_rule(rule, formula, err);
    *found = NULL;
    if (status == TL_OK && __atomic_compare_exchange_n(place, found, rule, false, __ATOMIC_ACQ_REL,
                                                       __ATOMIC_ACQUIRE)) {
        *found = rule;
        return TL_OK;
    }
    tl_arena_release(&rule->arena);
    tl_free(rule);
    return status;
}

tl_status tl_gradient_rule_of(const tl_operator *op, const tl_gradient_rule **rule, tl_error *err) {
    enum { MOST_OPERATORS = 8192 };
    static const tl_gradient_rule *known[MOST_OPERATORS];
    size_t count, index = (size_t)(op - tl_all_operators(&count));
    if (index >= MOST_OPERATORS)
        return tl_fail(err, TL_ERR_INTERNAL, "the operator table has outgrown that of derivatives");
    *rule = __atomic_load_n(&known[index], __ATOMIC_ACQUIRE);
    return *rule ? TL_OK : make_rule(op, formula_of(op), &known[index], rule, err);
}

tl_status tl_view_rule(tl_view_event event, const tl_gradient_rule **rule, tl_error *err) {
    static const tl_parameter places[] = {{.name = "base", .type = "Tensor"},
                                          {.name = "geometry", .type = "int[]"},
                                          {.name = "view", .type = "Tensor"}};
    static const tl_op row = {0};
#define EVENT(name_, count)                                                                        \
    {                                                                                              \
        .row = &row, .family = "", .name = (name_), .args = places, .results = places,             \
        .arg_count = (count), .result_count = 1                                                    \
    }
    static const tl_operator events[] = {EVENT("a view", 2), EVENT("a write to a view", 3)};
    static const char *const formulas[] = {
        "base: tl::move_back(grad, tl::view_positions(geometry), shape(base))",
        "at = tl::view_positions(geometry, true) - 1; view: take(grad, at);"
        "base: put(grad, at, new_zeros(grad, size(at)))"};
    static const tl_gradient_rule *known[TL_COUNT_OF(events)];
    *rule = __atomic_load_n(&known[event], __ATOMIC_ACQUIRE);
    return *rule ? TL_OK : make_rule(&events[event], formulas[event], &known[event], rule, err);
}
