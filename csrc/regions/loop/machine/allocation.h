/* Which of a program's registers live in the processor's. The others live in their cells. */
#ifndef TL_REGIONS_LOOP_MACHINE_ALLOCATION_H
#define TL_REGIONS_LOOP_MACHINE_ALLOCATION_H

#include "base/arena.h"
#include "regions/loop/typed/program.h"

enum { TL_IN_CELL = -1 };

/* The operation at position p reads at the moment 2p, and writes at 2p + 1. */
typedef struct tl_residence {
    int32_t first, last; /* the moments between which the value is needed */
    int machine;         /* the processor's register for all that time, or TL_IN_CELL */
} tl_residence;

/* By register, in the arena; NULL means no memory. Integer constants are in no register, since they
 * are part of the instructions. */
tl_residence *tl_allocate_registers(const tl_typed_program *program, tl_arena *arena);

#endif
