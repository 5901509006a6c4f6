/* Lowering turns a unit's graph into a typed program, node by node, by working on symbols.
 *
 * Three rules keep it exact.
 *   - A node's checks all come before its first effect, so a failed one can hand the whole node to
 *     the bytecode, which also raises any error.
 *   - An operator is lowered only in the cases where it would succeed. All else is called.
 *   - It starts by hoping for the best about each variable. When that turns out wrong it changes
 * its tl_choice, and makes another attempt from the start. */
#ifndef TL_REGIONS_LOOP_LOWERING_LOWERING_H
#define TL_REGIONS_LOOP_LOWERING_LOWERING_H

#include <setjmp.h>

#include "analysis/operator_facts.h"
#include "regions/loop/compiled.h"

/* How a variable is held where paths merge: after an If, and at the start of a trip. */
typedef enum tl_merge_form {
    TL_MERGE_SAME,   /* one symbol arrives on all paths */
    TL_MERGE_COPIED, /* a number or a small tensor, in registers or a slot of its own */
    TL_MERGE_BOXED,
} tl_merge_form;

/* It lasts from one attempt to the next. */
typedef struct tl_choice {
    bool needs_box;  /* something keeps, changes or compares the real value */
    bool is_written; /* through the symbol that it is unboxed to */
    tl_merge_form form;
    /* Of what is copied. */
    tl_tag tag;
    tl_layout *layout; /* with the largest sizes */
    /* If not 0, the copy is flat, these sizes are in registers, and it usually has at most so many
     * elements. */
    uint8_t varying_sizes;
    int64_t usual_flat_size;
    int owner_depth; /* see tl_buffer.depth */
} tl_choice;

/* A tensor's serial number is made of the trips so far, and of when the lowering came to it. */
enum { TL_CLOCK_BITS = 16, TL_SERIAL_STEP = 1 << (TL_CLOCK_BITS + TL_BOX_BITS) };

/* What lowering an operator gains, roughly. A call with boxes is a little slower than in the
 * bytecode. */
enum { TL_GAIN_ON_NUMBERS = 1, TL_GAIN_ON_TENSORS = 8, TL_GAIN_WITH_BOXES = -4 };

typedef struct tl_open_loop {
    struct tl_open_loop *outer;
    const tl_node *node;
    tl_symbol *trip, *limit;
    int32_t born;
} tl_open_loop;

typedef struct tl_lowering {
    /* For all attempts. */
    const tl_unit_table *table;
    const tl_observations *seen;
    tl_arena *lasting;
    tl_choice *choices; /* by variable id */
    bool *is_called;    /* by node id: a region whose plain subgraph will not do */
    bool makes_machine_code;
    /* An attempt owns nothing outside its unit, so it can be abandoned anywhere. */
    jmp_buf abandon;

    tl_compiled_unit *unit;
    tl_typed_program *program;
    tl_symbol **symbols;  /* by variable id */
    bool *is_live;        /* by variable id */
    const char **notes;   /* by node id */
    const tl_var **scope; /* the variables that the unit has defined so far, and that are visible */
    int scope_count, unboxed_count;
    tl_open_loop *loop;
    int depth;
    int32_t clock;
    int32_t constant_box_count;
    tl_reg serial;                     /* grows by TL_SERIAL_STEP with every trip of any loop */
    int64_t extra_work;                /* that the operations so far do beyond one each */
    struct tl_map_group *waiting_maps; /* NULL before the first; see map.c */

    const tl_node *node;  /* being lowered */
    tl_symbol **args;     /* of that node */
    int32_t exit;         /* before that node, or 0 if there is none yet */
    const tl_node *trial; /* the region whose plain subgraph is being lowered */
    bool is_unreachable;
    bool must_try_again;

    int gain;            /* over the bytecode, of all operators together */
    int64_t boxed_bytes; /* that the calls give */
} tl_lowering;

/* symbols.c */

/* Zeroed, in the unit's arena. With no memory it abandons the attempt. */
void *tl_lowering_alloc(tl_lowering *state, size_t count, size_t size);
#define TL_LOWERING_NEW(state, type, count)                                                        \
    ((type *)tl_lowering_alloc((state), (count), sizeof(type)))
_Noreturn void tl_abandon(tl_lowering *state, bool is_out_of_memory);

tl_symbol *tl_new_symbol(tl_lowering *state, tl_symbol_kind kind, tl_tag tag);
tl_symbol *tl_number_symbol(tl_lowering *state, tl_tag tag, tl_reg reg);
/* The value outlives the unit, unless it is a plain number or None. */
tl_symbol *tl_constant_symbol(tl_lowering *state, tl_value value);
/* For what `box` will hold. */
tl_symbol *tl_opaque_symbol(tl_lowering *state, int32_t box);
/* For the caller to fill in. */
tl_symbol *tl_new_items(tl_lowering *state, tl_tag tag, int count);
/* Gives the first. */
int32_t tl_new_boxes(tl_lowering *state, int count);
tl_symbol *tl_symbol_of(tl_lowering *state, const tl_var *var);
/* Whether it is one of the graph's constants, or a number that is known. */
bool tl_constant_of(const tl_lowering *state, const tl_symbol *symbol, tl_value *value);
bool tl_is_none_symbol(const tl_lowering *state, const tl_symbol *symbol);
/* Whether it is a known int. */
bool tl_known_int(const tl_lowering *state, const tl_symbol *symbol, int64_t *value);

/* Gives a variable its symbol, and a box too if it needs one. */
void tl_define(tl_lowering *state, const tl_var *var, tl_symbol *symbol);
/* These two define the node's only output, if it has one, and give true. */
bool tl_yield_symbol(tl_lowering *state, tl_symbol *symbol);
bool tl_yield_number(tl_lowering *state, tl_tag tag, tl_reg reg);
/* Asks for another attempt, in which the symbol has a box, unless it has or needs none. */
void tl_need_box(tl_lowering *state, const tl_symbol *symbol);
void tl_need_box_for(tl_lowering *state, const tl_var *var);

/* boxes.c */

static inline tl_reg tl_int_of(tl_lowering *state, int64_t value) {
    return tl_int_reg(state->program, value);
}
/* A member of the C struct at the address in `base`. */
#define TL_FIELD(base, type, member) tl_place_at((base), offsetof(type, member))
tl_place tl_fixed_place(tl_lowering *state, const void *address);
/* Calls a function of compiled.h, and gives its tl_outcome. */
tl_reg tl_call_runtime(tl_lowering *state, tl_typed_callee *callee, tl_reg data, int64_t box);
void tl_fail_unless_done(tl_lowering *state, tl_reg outcome);
/* Writes to the frame all that boxing the symbol reads: now, or else when `exit` is taken. */
enum { TL_NOW = -1 };
void tl_publish(tl_lowering *state, const tl_symbol *symbol, int32_t exit);
void tl_put_in_box(tl_lowering *state, tl_symbol *symbol, int32_t box);
/* The tag that the variable's type or its past promises; TL_TAG_NONE if they do not. */
tl_tag tl_expected_tag(const tl_lowering *state, const tl_var *var);
/* Checks the tag of the tl_value at `place`, and gives its number or its address. */
tl_reg tl_load_value(tl_lowering *state, tl_place place, tl_tag tag);
/* Defines the node's output as the tl_value at that address. Gives true. */
bool tl_yield_value_at(tl_lowering *state, tl_reg address);
/* Replaces the tl_value at that address. */
void tl_store_value(tl_lowering *state, tl_reg address, tl_symbol *value);
/* The symbol's own box, or else one that it is put in now. */
int32_t tl_box_for(tl_lowering *state, tl_symbol *symbol);
/* A symbol that knows what the opaque one holds, behind checks. Gives `opaque` if nothing is
 * expected of the variable. */
tl_symbol *tl_unbox(tl_lowering *state, const tl_var *var, tl_symbol *opaque);

/* control.c */

/* The exit that hands the current node to the bytecode. */
int32_t tl_exit_here(tl_lowering *state);
/* Takes that exit unless a and b pass the test. */
void tl_check(tl_lowering *state, tl_test test, tl_reg a, tl_reg b);
/* Takes it always. Gives true. */
bool tl_leave(tl_lowering *state, const char *note);
void tl_lower_unit(tl_lowering *state, const tl_block *body);

/* merges.c */

typedef struct tl_merge {
    const tl_var *var;
    tl_symbol *symbol;
    int32_t born; /* before the If or the loop */
    int depth;    /* of loops around it */
    int arrivals;
    bool is_carried;
} tl_merge;

tl_merge *tl_begin_merges(tl_lowering *state, tl_var *const *vars, int count, bool are_carried);
/* At the end of a path. */
void tl_arrive(tl_lowering *state, tl_merge *merges, tl_symbol **sources, int count);
/* The symbol to go on with, once the paths have arrived. */
tl_symbol *tl_merged(tl_lowering *state, tl_merge *merge);
/* After a write to memory that a merge may be a copy of. */
void tl_refresh_merges(tl_lowering *state);

/* map.c: whether the program has left on this test since it last changed a register or met another
 * path. Such a check is better not repeated, since it would part two loops over elements. */
bool tl_was_just_checked(const tl_lowering *state, tl_test test, tl_reg a, tl_reg b);

/* operators.c */

/* Of the current node, a call. */
void tl_lower_call(tl_lowering *state);
void tl_fetch_args(tl_lowering *state);

/* calls.c: calls the current node's operator, through the dispatcher. */
void tl_lower_as_call(tl_lowering *state);

/* Each of these lowers the current node, or gives false if it is not its kind or not its case. */
typedef bool tl_lowerer(tl_lowering *state);
tl_lowerer tl_lower_arithmetic, tl_lower_sequence, tl_lower_view, tl_lower_formula, tl_lower_copy,
    tl_lower_indexing, tl_lower_reduction, tl_lower_product, tl_lower_function,
    tl_lower_rearranging, tl_lower_field, tl_lower_known_answer;

/* numbers.c: Python's // of two ints, and their % in `rest`. Checks that the divisor is positive.
 */
tl_reg tl_floor_divide(tl_lowering *state, tl_reg a, tl_reg b, tl_reg *rest);
/* Whether the current node's argument `i`, an int, has been seen to be negative. */
bool tl_may_be_negative(const tl_lowering *state, int i);
/* Whether the schema says that a call gives a bool, an int or a float; TL_TAG_NONE for a Scalar. */
tl_tag tl_declared_number(const tl_node *node);
/* Adds `size` to a negative index. */
tl_reg tl_count_from_end(tl_lowering *state, tl_reg index, tl_reg size);
/* Checks that an index is in [0, size), after counting it from the end if it `wraps`. TL_NO_REG if
 * it is known not to be. */
tl_reg tl_check_index(tl_lowering *state, tl_reg index, tl_reg size, bool wraps);
/* The same for the current node's argument `i`, which wraps. */
tl_reg tl_check_index_arg(tl_lowering *state, int i, tl_reg size);

#endif
