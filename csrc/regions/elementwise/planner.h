/* What planning a fused elementwise region works on. It has four phases.
 *
 *   1. follow.c replays the recipe, and turns each step that computes into a computation. Views
 *      compute nothing: they only change where and how a later computation reads.
 *   2. Computations of one shape are gathered into a tiling, in which one hands its tile to the
 *      next without storing it.
 *   3. What leaves its tiling is given memory: a result's, or a part of the call's scratch.
 *   4. The tilings are built.
 *
 * For `t = b * 2; y = (a + t).relu()`, with `a` of [64, 8] and `b` of [8], the product has a tiling
 * of [8] and is stored in the scratch. The sum and the ReLU share one of [64, 8], which stores `y`
 * alone. */
#ifndef TL_REGIONS_ELEMENTWISE_PLANNER_H
#define TL_REGIONS_ELEMENTWISE_PLANNER_H

#include "regions/elementwise/plan.h"

/* For a slot, a computation, a tiling or a base pointer. */
enum { TL_NO_INDEX = -1 };

/* Where a computation finds a tensor operand. */
typedef struct tl_operand_source {
    int slot;
    int computation; /* that makes its elements; TL_NO_INDEX for memory from outside */
    bool is_view;    /* of that computation's result, which must then be stored */
} tl_operand_source;

/* A step that computes elements: a formula, a cast or a copy. */
typedef struct tl_computation {
    tl_formula formula;
    const int *inputs;                       /* its step's slots */
    tl_operand_source sources[TL_MAX_ARITY]; /* by operand of the formula, for the tensors */
    bool follows_write;                      /* it is, or comes after, a write to the destination */
    /* A tensor with no memory, that stands for the result while later steps are replayed. */
    tl_tensor tensor;
    tl_storage storage;

    int tiling;
    bool is_stored;
    tl_address address; /* if it is stored; its base is TL_NO_INDEX until that is decided */
    int value;          /* its number within the tiling */
} tl_computation;

/* What is known of the tensor in a slot. After `v = x[1:]; w = v.mul_(2)`, the slots of `v` and `w`
 * both have the identity `v` and the root `x`. */
typedef struct tl_slot_facts {
    int16_t identity;    /* the first slot that holds this very tensor */
    int16_t root;        /* the slot whose memory it lies in */
    int16_t computation; /* of an identity: the one that wrote it last, or TL_NO_INDEX */
    /* Of a tensor from outside: the last tiling to read it, and its number there. */
    int16_t read_tiling, read_value;
} tl_slot_facts;

/* The computations that share a tiling. */
typedef struct tl_tiling_outline {
    const tl_layout *shape;
    int formulas, operands;
} tl_tiling_outline;

/* It is large and lives on the stack, so only what has been counted is initialised. */
typedef struct tl_fused_planner {
    tl_call *call;
    const tl_fused_region *region;
    tl_fused_plan *plan;
    int outside_slots; /* arguments and constants, which come first */
    int destination;   /* the slot of the one tensor from outside that is written, or TL_NO_INDEX */
    int computation_count, tiling_count;
    tl_value slots[TL_FUSED_SLOTS + TL_FUSED_STEP_INPUTS];
    tl_slot_facts facts[TL_FUSED_SLOTS];
    tl_tiling_outline outlines[TL_FUSED_COMPUTATIONS];
    tl_computation computations[TL_FUSED_COMPUTATIONS];
} tl_fused_planner;

/* Phase 1, given `call` and `region`. Declines whatever the plain operators would reject. The views
 * that it makes are temporaries of the call which point into the planner, so they must be released
 * before it goes. */
tl_status tl_find_computations(tl_fused_planner *planner);

#endif
