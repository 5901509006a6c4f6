/* What the assembler asks of a processor. One file implements it for each; registers here are the
 * processor's own numbers. */
#ifndef TL_REGIONS_LOOP_MACHINE_TARGET_H
#define TL_REGIONS_LOOP_MACHINE_TARGET_H

#include "regions/loop/typed/program.h"

#if defined(__x86_64__) || defined(__aarch64__)
#define TL_HAS_TARGET 1
#endif

typedef struct tl_code_buffer {
    TL_GROWING(uint8_t) bytes;
    bool out_of_memory;
} tl_code_buffer;

/* The lowest `count` bytes of `value`, lowest first. */
void tl_append_code(tl_code_buffer *code, uint64_t value, int count);

enum { TL_GENERAL_BANK, TL_VECTOR_BANK, TL_BANK_COUNT };
static inline int tl_bank_of(tl_reg_type type) { return type != TL_REG_INT; }

/* Sets of `1 << register`. */
typedef struct tl_register_bank {
    uint32_t free;      /* for the program's registers */
    uint32_t preserved; /* by a call */
    /* Where the operands a, b and c are put if they live in their cells. The first is for `out`. */
    uint8_t scratch[3];
} tl_register_bank;

/* Any two may be the same register. An integer constant b is given as a number instead. */
typedef struct tl_operands {
    int out, a, b, c;
    bool b_is_number;
    int64_t number;
} tl_operands;

extern const tl_register_bank tl_target_banks[TL_BANK_COUNT];
extern const int tl_target_frame;       /* the register that holds the frame's address */
extern const int tl_target_call_result; /* which is not free */

bool tl_target_runs_here(void);
void tl_target_enter(tl_code_buffer *code);
/* Returns the number in tl_target_call_result. */
void tl_target_return(tl_code_buffer *code);
/* Before the first instruction of a loop. */
void tl_target_align(tl_code_buffer *code);

void tl_target_set(tl_code_buffer *code, int out, int64_t value);
void tl_target_move(tl_code_buffer *code, tl_reg_type type, int out, int from);
/* An operation between TL_TYPED_MOVE and TL_TYPED_LOAD. It may change the scratch registers. */
void tl_target_compute(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands);
/* A load into `value` or a store from it, which changes no other register of the bank's. */
void tl_target_access(tl_code_buffer *code, const tl_typed_op *op, int value, int base);
/* The arguments are in the scratch registers. */
void tl_target_call(tl_code_buffer *code, int64_t address);

/* Each ends with a jump, whose destination tl_target_aim fills in, given where that jump ends. */
void tl_target_jump(tl_code_buffer *code);
void tl_target_branch(tl_code_buffer *code, const tl_typed_op *op, tl_operands operands);
void tl_target_aim(tl_code_buffer *code, int32_t jump_end, int32_t destination);

#endif
