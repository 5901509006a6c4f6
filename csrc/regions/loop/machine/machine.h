/* Machine code for a typed program. */
#ifndef TL_REGIONS_LOOP_MACHINE_MACHINE_H
#define TL_REGIONS_LOOP_MACHINE_MACHINE_H

#include "regions/loop/typed/program.h"

typedef struct tl_machine_code {
    int32_t (*run)(tl_cell *frame); /* as tl_typed_interpret; NULL if there is no code */
    size_t bytes;
} tl_machine_code;

/* Whether we write code for this processor, and the system lets us run it. */
bool tl_has_machine_code(void);
/* For an optimized program. False means no memory. It leaves `run` NULL if the code would be too
 * large, or the system refuses it. */
bool tl_assemble(const tl_typed_program *program, tl_machine_code *code);
void tl_machine_code_release(tl_machine_code *code);

#endif
