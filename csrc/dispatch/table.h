/* The operator table: every family's rows with their parsed schemas, found by schema or by name. */
#ifndef TL_DISPATCH_TABLE_H
#define TL_DISPATCH_TABLE_H

#include "base/text.h"
#include "dispatch/op.h"

/* An argument or a result in a schema. */
typedef struct tl_parameter {
    const char *name;
    const char *type;   /* without alias marks, list lengths and `Sym`: "Tensor?[]" */
    uint32_t tags;      /* the set of `1 << tag` that it accepts */
    uint32_t item_tags; /* the same for a list's items */
    /* The letter of `Tensor(a)`, `Tensor(a)[]` or `t[](a)`; '*' for a wildcard; 0 for none. */
    char alias_set;
    bool is_written;        /* `(a!)` */
    bool items_are_written; /* `Tensor(a!)[]`, as opposed to `Tensor[](a!)` */
    bool has_default, keyword_only;
    uint8_t list_length; /* of `int[2]`, which one number fills; otherwise 0 */
    tl_value default_value;
} tl_parameter;

/* A row, parsed. */
typedef struct tl_operator {
    const tl_op *row;
    const char *family;
    const char *name;      /* "aten::add" */
    const char *full_name; /* "aten::add.Tensor" */
    const tl_parameter *args, *results;
    int arg_count, result_count; /* not counting a `...` */
    bool variadic_args, variadic_results;
    uint64_t written_args; /* `1 << argument` for each `(a!)` */
    uint64_t scalar_args;  /* and for each Scalar or float */
    /* Where the `out=` form has its destinations: after all the arguments, or for a factory such as
     * zeros, in the place of its tensor options. */
    int first_out_arg;
} tl_operator;

/* dtype, layout, device and pin_memory. */
enum { TL_TENSOR_OPTION_COUNT = 4 };

typedef enum tl_form {
    TL_FORM_PLAIN = 0,
    TL_FORM_IN_PLACE, /* the result goes into the first argument, which is returned */
    TL_FORM_OUT, /* one more argument for each result, which is written, resized and returned */
} tl_form;

/* What a call names. With TL_FORM_IN_PLACE or TL_FORM_OUT, `op` is the functional operator. */
typedef struct tl_callee {
    const tl_operator *op;
    tl_form form;
} tl_callee;

/* Picks the instruction set and builds the table. Call it before anything else here or above; any
 * thread may, any number of times. */
tl_status tl_initialize(tl_error *err);

/* Matches by name and argument types, so overload names and defaults may differ between versions
 * of PyTorch. Fails with TL_ERR_UNSUPPORTED for a schema that we lack or cannot read. */
tl_status tl_resolve_schema(const char *schema, tl_callee *callee, tl_error *err);
/* A schema that resolves to `callee` again. */
void tl_print_schema(tl_text *text, tl_callee callee);
/* "aten::add_" for the in-place form of "aten::add.Tensor". */
void tl_print_callee_name(tl_text *text, tl_callee callee);

/* As tl_do names it: "add_.Tensor" for the in-place form of "aten::add.Tensor". */
bool tl_find_callee(const char *name, tl_callee *callee);
/* The same for a name that the code spells out, or any other string that never changes or moves: it
 * is looked up only once. `op` is NULL if there is none; a test checks the names that are spelled.
 */
tl_callee tl_callee_named(const char *name);
/* By full name, "aten::add.Tensor"; NULL if there is none. */
const tl_operator *tl_find_operator(const char *full_name);
const tl_operator *tl_all_operators(size_t *count);
/* Steps `callee`, which starts zeroed, through all that a name such as "aten::add" or "aten::add_"
 * can call: each overload, in each of its forms. False at the end. */
bool tl_next_overload(const char *name, tl_callee *callee);

/* Whether a call with these counts fits the callee. */
bool tl_callee_accepts(tl_callee callee, int arg_count, int result_count);

#endif
