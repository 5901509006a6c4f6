/* A tiling cuts one shape into tiles that fit in L1, and runs a short program of tile ops on each.
 *
 * A tile is a run of the innermost dim, or several whole runs where those are short. An operand
 * whose tile is contiguous is used where it lies; the others are gathered and scattered. Memory is
 * named by the index of a base pointer, given at run time, and an offset. */
#ifndef TL_TILES_TILING_H
#define TL_TILES_TILING_H

#include "tiles/formula.h"

/* The most that one tiling takes, in formulas and in their operands together. */
enum { TL_TILING_FORMULAS = 20, TL_TILING_OPERANDS = 56 };

typedef struct tl_address {
    int base;
    int64_t offset; /* bytes */
} tl_address;

typedef struct tl_tiling tl_tiling;

/* What an element costs beyond a simple tile op, in units of one float32 addition. TL_NO_PRIMITIVE
 * stands for a function that is called for each element. */
enum { TL_TRANSCENDENTAL_COST = 8, TL_SCALAR_COST = 64 };
static inline int tl_extra_cost(tl_primitive primitive) {
    if (primitive == TL_NO_PRIMITIVE || primitive == TL_POW || tl_primitive_may_fail(primitive))
        return TL_SCALAR_COST;
    return tl_transcendental_double()->of_reals[primitive] ? TL_TRANSCENDENTAL_COST : 0;
}

/* Building. Values are numbered, and each is a tile of one dtype. */

/* In the plan's memory; NULL for none. It walks in the memory order of `shape`, and has room for
 * each of `formulas` to be written once. */
tl_tiling *tl_tiling_new(tl_call *call, const tl_layout *shape, int formulas, int operands);
/* `layout` broadcasts to the tiling's shape. If it has one element, the value serves one operand.
 */
int tl_tiling_read(tl_tiling *tiling, const tl_layout *layout, tl_address address);
/* `inputs` has, by operand, the value of each tensor and, for each late number, its index among the
 * arguments of tl_tiling_bind. Raises for a number that does not fit. */
tl_status tl_tiling_apply(tl_tiling *tiling, const tl_formula *formula, const int *inputs,
                          int *value);
int tl_tiling_cast(tl_tiling *tiling, int value, tl_dtype dtype);
/* Casts to the layout's dtype. Memory that is `shared` may hold the same elements as something that
 * the tiling reads; it is written after all of a tile's reads. */
void tl_tiling_write(tl_tiling *tiling, int value, const tl_layout *layout, tl_address address,
                     bool shared);
void tl_tiling_finish(tl_tiling *tiling);

/* Running. */

/* Converts the late numbers among `args`. Raises for one that does not fit. */
tl_status tl_tiling_bind(tl_tiling *tiling, const tl_value *args, tl_error *err);
/* Raises for an integer division by zero. */
tl_status tl_tiling_run(const tl_tiling *tiling, char *const *bases, tl_error *err);

/* For a tiling that cannot fail, and whose last write goes to a stand-in for `destination` because
 * it reads that memory, with the same strides and at most `reach` bytes to either side. Runs it and
 * writes the destination in the same pass. Does nothing and says false if its tiles do not allow
 * it. */
bool tl_tiling_run_lagging(const tl_tiling *tiling, char *const *bases, char *destination,
                           int64_t reach);

#endif
