/* A compiled unit: a typed program, and all that it needs to run in one frame of the VM. */
#ifndef TL_REGIONS_LOOP_COMPILED_H
#define TL_REGIONS_LOOP_COMPILED_H

#include "regions/loop/loop.h"
#include "regions/loop/machine/machine.h"
#include "regions/loop/symbol.h"

/* The exits that leave the VM's registers alone. Those that follow hand over to the bytecode. */
enum {
    TL_EXIT_FAILED,  /* with `status` */
    TL_EXIT_REFUSED, /* the inputs are not what it was compiled for */
};

/* A value for one of the VM's registers. */
typedef struct tl_delivery {
    const tl_var *var; /* NULL for a loop's limit */
    int32_t target;
    tl_symbol *symbol;
} tl_delivery;

typedef struct tl_handover {
    const tl_node *node;  /* that the bytecode goes on with; NULL for the end of the loop */
    bool is_planned;      /* the unit has ended */
    bool was_troublesome; /* the node, when this was compiled */
    int count;
    tl_delivery *deliveries;
    int64_t times_taken;
} tl_handover;

/* A tensor or a list that boxing has made, which a second symbol may stand for too. */
typedef struct tl_made_value {
    const tl_symbol *symbol;
    int64_t identity; /* 0 if it has none */
    tl_value value;
} tl_made_value;

/* A loop polls when it has used this much up, at about one for each operation. */
enum { TL_FULL_FUEL = 1 << 18 };

typedef struct tl_compiled_unit {
    tl_arena arena;
    const tl_unit_host *host;
    tl_typed_program program;
    tl_machine_code code;
    tl_cell *frame;

    /* Box i + 1 starts with what the register `inputs[i].target` holds. */
    tl_delivery *inputs;
    int input_count;
    int parameter_count; /* the first of the inputs, whose registers the unit takes over */
    TL_GROWING(tl_handover) handovers; /* by exit */
    tl_reg fuel;

    tl_status status;
    tl_error ignored_error; /* of a call that the bytecode will make again */
    int64_t work;           /* the fuel used so far */
    uint64_t runs;
    TL_GROWING(tl_made_value) made;
    int32_t box_count; /* those of constants are at the other end, and own nothing */
    tl_value boxes[TL_MOST_BOXES];
} tl_compiled_unit;

/* Gives TL_DECLINED, and a note in the table, if the unit is better left to the bytecode. */
tl_status tl_compile_unit(const tl_units *units, const tl_block *body, tl_compiled_unit **out);
/* Accepts NULL. */
void tl_compiled_unit_free(tl_compiled_unit *unit);

/* Runs it from the start of a trip. Gives TL_DECLINED if it refuses its inputs. */
tl_status tl_run_compiled_unit(tl_compiled_unit *unit, tl_handover **taken);

/* Boxing, which reads the frame. The caller owns `out`. Symbols for one value give one value, until
 * tl_end_boxing. */
tl_status tl_box_symbol(tl_compiled_unit *unit, const tl_symbol *symbol, tl_value *out);
void tl_end_boxing(tl_compiled_unit *unit);
void tl_read_layout(const tl_compiled_unit *unit, const tl_symbol *tensor, tl_layout *layout);

/* What a typed program calls. The first argument is the unit. */

typedef enum tl_outcome { TL_OUTCOME_DONE, TL_OUTCOME_FAILED, TL_OUTCOME_DECLINED } tl_outcome;

/* A call of an operator, through the same site as in the bytecode. */
typedef struct tl_outside_call {
    const tl_node *node;
    tl_site *site;
    tl_symbol **symbols; /* of the arguments */
    tl_value *args, *results;
    int32_t first_box; /* for the results */
    bool may_take_long;
    /* In place: whether its arguments' layouts or numbers vary, and the run that last made it. */
    bool varies;
    uint64_t last_run;
} tl_outside_call;

/* (unit, call): boxes the arguments, and puts the results in their boxes. */
tl_typed_callee tl_call_with_boxes;
/* (unit, call): the program has filled in `args` and `results`, with descriptors of its own. */
tl_typed_callee tl_call_in_place;
/* (unit, symbol, box): fills the box with the symbol's value. */
tl_typed_callee tl_fill_box;
/* (unit, symbol, box): fills the box with a new tensor of the symbol's layout. */
tl_typed_callee tl_allocate_in_box;
/* (unit, value, box): fills the box with the value at that address. It cannot fail. */
tl_typed_callee tl_copy_to_box;
/* (unit, value, box): the other way round. */
tl_typed_callee tl_copy_from_box;
/* (unit, list, box): appends what is in the box. */
tl_typed_callee tl_append_from_box;
/* (unit, NULL, fuel left). */
tl_typed_callee tl_poll_from_loop;

#endif
