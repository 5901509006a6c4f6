/* Bytecode: what the emitter makes of a graph, and the interpreter runs.
 *
 * Every variable has a register, and the constants come first. A register that can hold a counted
 * value owns it from its definition to its last use, and is None otherwise. */
#ifndef TL_VM_CODE_H
#define TL_VM_CODE_H

#include "regions/loop/loop.h"
#include "vm/program.h"

/* X(opcode, operator, result, expression of the operands x and y): r[a] = f(r[b], r[c]). These skip
 * the dispatcher, and mean what the operator's row does. */
#define TL_SCALAR_OPCODES(X)                                                                       \
    X(ADD_INT, "aten::add.int", tl_int, tl_wrapping_add(x.i, y.i))                                 \
    X(SUB_INT, "aten::sub.int", tl_int, tl_wrapping_sub(x.i, y.i))                                 \
    X(MUL_INT, "aten::mul.int", tl_int, tl_wrapping_mul(x.i, y.i))                                 \
    X(NEG_INT, "aten::neg.int", tl_int, tl_wrapping_sub(0, x.i))                                   \
    X(EQ_INT, "aten::eq.int", tl_bool, x.i == y.i)                                                 \
    X(NE_INT, "aten::ne.int", tl_bool, x.i != y.i)                                                 \
    X(LT_INT, "aten::lt.int", tl_bool, x.i < y.i)                                                  \
    X(LE_INT, "aten::le.int", tl_bool, x.i <= y.i)                                                 \
    X(GT_INT, "aten::gt.int", tl_bool, x.i > y.i)                                                  \
    X(GE_INT, "aten::ge.int", tl_bool, x.i >= y.i)                                                 \
    X(ADD_FLOAT, "aten::add.float", tl_float, x.f + y.f)                                           \
    X(SUB_FLOAT, "aten::sub.float", tl_float, x.f - y.f)                                           \
    X(MUL_FLOAT, "aten::mul.float", tl_float, x.f *y.f)                                            \
    X(DIV_FLOAT, "aten::div.float", tl_float, x.f / y.f)                                           \
    X(LT_FLOAT, "aten::lt.float", tl_bool, x.f < y.f)                                              \
    X(LE_FLOAT, "aten::le.float", tl_bool, x.f <= y.f)                                             \
    X(GT_FLOAT, "aten::gt.float", tl_bool, x.f > y.f)                                              \
    X(GE_FLOAT, "aten::ge.float", tl_bool, x.f >= y.f)                                             \
    X(NOT, "aten::__not__", tl_bool, !x.i)                                                         \
    X(FLOOR_DIV_INT, "aten::floordiv.int", tl_int, tl_floor_div(x.i, y.i))                         \
    X(MOD_INT, "aten::remainder.int", tl_int, tl_floor_mod(x.i, y.i))

#define TL_OPCODE_ENUMERATOR(name, ...) TL_OPCODE_##name,

typedef enum tl_opcode {
    TL_OPCODE_CALL,        /* call site b */
    TL_OPCODE_REGION,      /* call site b; jump to `target` unless it declines */
    TL_OPCODE_MOVE,        /* r[a] takes r[b], which becomes None */
    TL_OPCODE_COPY,        /* r[a] = r[b], retained */
    TL_OPCODE_COPY_SCALAR, /* r[a] = r[b], or None if that is counted after all */
    TL_OPCODE_RELEASE,     /* r[a] is released */
    TL_OPCODE_JUMP,        /* to `target` */
    TL_OPCODE_JUMP_UNLESS, /* to `target` unless r[b] */
    TL_OPCODE_LOOP_ENTER,  /* r[a] = 0; to `target` unless r[b] and r[a] < r[c] */
    TL_OPCODE_LOOP_NEXT,   /* r[a] += 1; to `target` if r[b] and r[a] < r[c]; polls now and then */
    /* Offers the rest of unit b to its compiled code; to `target` if that finishes the loop. */
    TL_OPCODE_UNIT,
    TL_OPCODE_POLL,   /* lets the host interrupt */
    TL_OPCODE_RETURN, /* the caller takes r[b] */
    TL_SCALAR_OPCODES(TL_OPCODE_ENUMERATOR) TL_OPCODE_COUNT,
} tl_opcode;

typedef struct tl_instruction {
    tl_opcode opcode;
    int32_t a, b, c;
    int32_t target;
} tl_instruction;

/* An argument that is no constant. */
typedef struct tl_call_operand {
    int32_t position, source;
} tl_call_operand;

/* The operands of a call. */
typedef struct tl_call_site {
    tl_site site; /* each frame has a copy, with a plan of its own */
    const tl_node *node;
    tl_value
        *args; /* borrowed; in a frame's copy, where the constants stay in place between calls */
    const tl_call_operand *operands;
    int32_t operand_count;
    int32_t first_result;
    int32_t release_count;
    const int32_t *releases; /* the registers that a CALL is the last to use */
} tl_call_site;

enum { TL_IDLE_FRAMES = 16 };

typedef struct tl_code {
    tl_arena arena;
    tl_instruction *instructions;
    tl_call_site *sites;
    tl_value *constants; /* borrowed from the graph */
    int instruction_count, site_count, constant_count;
    int parameter_count; /* their registers follow the constants' */
    int register_count;
    size_t arg_count; /* of all calls together */
    tl_unit_table units;
    int32_t *starts; /* by node id: its first instruction */
    /* These and the regions' remarks are all that changes: frames that no call is using, each taken
     * by an atomic exchange.
     */
    struct tl_frame *idle_frames[TL_IDLE_FRAMES];
} tl_code;

/* The graph is verified, has no unsupported node, and outlives the code. */
tl_status tl_emit_code(const tl_graph *graph, tl_code **result, tl_error *err);
/* Checks all that the interpreter takes for granted: registers, sites, jumps and divisors. */
tl_status tl_verify_code(const tl_code *code, tl_error *err);
/* Accepts NULL. */
void tl_code_free(tl_code *code);

/* Each pointer may be NULL. */
typedef struct tl_run {
    const tl_host *host;
    const tl_profiler *profiler;
    struct tl_tape *tape; /* only for code from tl_emit_recordable */
    bool takes_args;      /* also when it fails; otherwise they are borrowed */
} tl_run;

/* `args` has one value for each parameter after the root. */
tl_status tl_run_code(tl_code *code, tl_value root, const tl_value *args, const tl_run *how,
                      tl_value *result, tl_error *err);
/* For tl_code_free. */
void tl_free_idle_frames(tl_code *code);

#endif
