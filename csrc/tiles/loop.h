/* A loop over one shape that runs a short program of steps on tiles that fit in L1.
 *
 * A tile is a run of the innermost dim, or several whole runs where those are short. An operand
 * whose tile is contiguous is used where it lies; the others are gathered and scattered. Memory is
 * named by the index of a base pointer, given at run time, and an offset. */
#ifndef TL_TILES_LOOP_H
#define TL_TILES_LOOP_H

#include "tiles/formula.h"

/* The most that one loop takes, in formulas and in their operands together. */
enum { TL_LOOP_FORMULAS = 20, TL_LOOP_OPERANDS = 56 };

typedef struct tl_address {
    int base;
    int64_t offset; /* bytes */
} tl_address;

typedef struct tl_loop tl_loop;

/* Building. Values are numbered, and each is a tile of one dtype. */

/* In the plan's memory; NULL for none. It walks in the memory order of `shape`, and has room for
 * each of `formulas` to be written once. */
tl_loop *tl_loop_new(tl_call *call, const tl_layout *shape, int formulas, int operands);
/* `layout` broadcasts to the loop's shape. If it has one element, the value serves one operand. */
int tl_loop_read(tl_loop *loop, const tl_layout *layout, tl_address address);
/* `inputs` has, by operand, the value of each tensor and, for each late number, its index among the
 * arguments of tl_loop_run. Raises for a number that does not fit. */
tl_status tl_loop_apply(tl_loop *loop, const tl_formula *formula, const int *inputs, int *value);
int tl_loop_cast(tl_loop *loop, int value, tl_dtype dtype);
/* Casts to the layout's dtype. Memory that is `shared` may hold the same elements as something that
 * the loop reads; it is written after all of a tile's reads. */
void tl_loop_write(tl_loop *loop, int value, const tl_layout *layout, tl_address address,
                   bool shared);
void tl_loop_finish(tl_loop *loop);

/* Running. */

/* Converts the late numbers among `args`. Raises for one that does not fit. */
tl_status tl_loop_bind(tl_loop *loop, const tl_value *args, tl_error *err);
/* Raises for an integer division by zero. */
tl_status tl_loop_run(const tl_loop *loop, char *const *bases, tl_error *err);

/* For a loop that cannot fail, and whose last write goes to a stand-in for `destination` because it
 * reads that memory, with the same strides and at most `reach` bytes to either side. Runs it and
 * writes the destination in the same pass. Does nothing and says false if its tiles do not allow
 * it. */
bool tl_loop_run_lagging(const tl_loop *loop, char *const *bases, char *destination, int64_t reach);

#endif
