/* Several float32 primitives as one tile op. A chain interprets its links on a block of vectors
 * that stays in registers, so a result that only the next link needs never reaches memory. */
#ifndef TL_KERNELS_CHAIN_H
#define TL_KERNELS_CHAIN_H

#include "kernels/primitive.h"

/* Each changes the block, x. The interpreter relies on their order. */
typedef enum tl_link_kind {
    TL_NO_LINK = 0,
    /* These take y from a slot. Each is followed by its form for a slot that holds a single float.
     */
    TL_LINK_LOAD = 1,
    TL_LINK_ADD = 3,
    TL_LINK_MUL = 5,
    TL_LINK_SUB = 7,
    TL_LINK_SUB_FROM = 9, /* y - x */
    TL_LINK_DIV = 11,
    TL_LINK_DIV_INTO = 13, /* y / x */
    TL_LINK_MAXIMUM = 15,
    TL_LINK_MINIMUM = 17,
    TL_LINK_LEAKY_RELU = 19,
    TL_LINK_NEG = 21,
    TL_LINK_ABS,
    TL_LINK_SQUARE,
    TL_LINK_RECIPROCAL,
    TL_LINK_RELU,
    /* Calls the unary primitive that `slot` names. Inlined, such long functions would crowd the
     * block out of its registers for all links. */
    TL_LINK_CALL,
    TL_LINK_STORE,
    TL_LINK_END, /* stores into the tile op's output */
} tl_link_kind;

typedef struct tl_link {
    uint8_t kind, slot;
} tl_link;

typedef struct tl_chain_kernels {
    tl_tile_op_fn *run; /* the tile op's data is its links, which end with TL_LINK_END */
} tl_chain_kernels;
TL_DECLARE_KERNELS(tl_chain_kernels, tl_chain)

#endif
