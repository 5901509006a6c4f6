/* PyTorch's operators, and its rules for choosing among the overloads of one. */
#ifndef TL_FRONTEND_SCRIPT_OVERLOADS_H
#define TL_FRONTEND_SCRIPT_OVERLOADS_H

#include "frontend/script/reader.h"

/* What a call must fit: an operator's schema, or a function's signature. */
typedef struct tl_overload {
    int argument_count;
    const tl_argument *arguments;
    /* The rest are for an operator only. */
    const char *schema;
    tl_operator parsed;
    const tl_type **results;
    struct tl_overload *next;
} tl_overload;

/* The overloads of a name such as "aten::add", in the order that PyTorch tries them. */
tl_overload *tl_overloads_of(tl_reader *reader, const char *name);

/* The values of a call: positional ones, then those with a keyword. */
typedef struct tl_actuals {
    int count, positional_count;
    tl_operand *values;
    const tl_name **keywords; /* by the same index */
} tl_actuals;

/* One value for each argument, and then those that a `...` takes. */
typedef struct tl_matched {
    int count;
    tl_operand *values;
    const tl_type *variable; /* what the schema's `t` stands for */
} tl_matched;

/* The first of the overloads that the call fits; NULL if there is none. Emits the defaults, and the
 * conversions, such as from a tensor to a number. */
tl_overload *tl_match_call(tl_reader *reader, tl_overload *overloads, const tl_actuals *actuals,
                           bool may_convert, tl_matched *matched);
/* Emits what makes `value` fit `type`, with the same conversions. Rejects the code at `at` if
 * nothing does. */
tl_operand tl_convert_operand(tl_reader *reader, tl_operand value, const tl_type *type,
                              const char *at);

#endif
