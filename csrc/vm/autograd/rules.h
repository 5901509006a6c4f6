/* An operator's derivative (ops/derivative.h), parsed and bound to its schema. */
#ifndef TL_VM_AUTOGRAD_RULES_H
#define TL_VM_AUTOGRAD_RULES_H

#include "base/arena.h"
#include "dispatch/table.h"

/* The places of a call are its arguments, and then its results. */
enum { TL_MOST_PLACES = 32, TL_MOST_TERM_OPERANDS = 12, TL_MOST_TERMS = 256 };

typedef enum tl_term_kind {
    TL_TERM_CONSTANT,
    TL_TERM_SUM,
    /* Of the place `index`. */
    TL_TERM_VALUE,
    TL_TERM_GRADIENT,
    TL_TERM_SHAPE,
    TL_TERM_RANK,
    TL_TERM_DTYPE,
    TL_TERM_GIVEN,
    TL_TERM_IS_TENSOR,
    /* Of the operands. */
    TL_TERM_CALL, /* result `index` of the operator `name` */
    TL_TERM_AGAIN,
    TL_TERM_LIST,
    TL_TERM_CHOICE,
} tl_term_kind;

/* What a term reads, as sets of `1 << place`. */
typedef struct tl_term_needs {
    uint32_t values, shapes, gradients;
    uint32_t choosers; /* the values that decide a choice */
    bool sum;
} tl_term_needs;

typedef struct tl_term {
    tl_term_kind kind;
    int id; /* below TL_MOST_TERMS */
    int index, operand_count;
    const char *name; /* also the text of a constant string */
    tl_value constant;
    const struct tl_term **operands;
    tl_term_needs needs;
} tl_term;

typedef enum tl_rule_kind {
    TL_RULE_FORMULA, /* with no clauses if the operator has no derivative */
    TL_RULE_PARTS,
    TL_RULE_STRIDES,
    TL_RULE_NO_GRADIENT,
    TL_RULE_REQUIREMENT,
    TL_RULE_AUTOGRAD, /* the operator works on the tape itself */
} tl_rule_kind;

/* Immutable, and never freed. */
typedef struct tl_gradient_rule {
    tl_rule_kind kind;
    const tl_operator *op;
    /* The places that hold tensors or lists of them by the schema, so not those of `t` or `Any`. */
    uint32_t tensor_places;
    uint32_t constant_places; /* those whose clause is `none` */
    const tl_term *clauses[TL_MOST_PLACES];
    tl_arena arena;
} tl_gradient_rule;

tl_status tl_gradient_rule_of(const tl_operator *op, const tl_gradient_rule **rule, tl_error *err);

/* What the tape notes when a view and its base affect each other. `geometry` is for
 * tl::view_positions. */
typedef enum tl_view_event {
    TL_VIEW_IS_READ,    /* (base, geometry) -> view */
    TL_VIEW_IS_WRITTEN, /* (base, geometry, view) -> base */
} tl_view_event;
tl_status tl_view_rule(tl_view_event event, const tl_gradient_rule **rule, tl_error *err);

/* formulas.c: fills in the clauses of a rule that has its operator. */
tl_status tl_parse_formula(tl_gradient_rule *rule, const char *formula, tl_error *err);

static inline void tl_add_needs(tl_term_needs *to, tl_term_needs more) {
    to->values |= more.values;
    to->shapes |= more.shapes;
    to->gradients |= more.gradients;
    to->choosers |= more.choosers;
    to->sum |= more.sum;
}

#endif
