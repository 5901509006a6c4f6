/* A symbol says how a typed program holds one of the script's values: in which registers, slots and
 * boxes. The lowering works on symbols instead of values, and the running program uses them to make
 * real values again, which is called boxing.
 *
 * A box is a numbered place for a real value. It keeps that value until the node that filled it
 * runs again, or the program ends. */
#ifndef TL_REGIONS_LOOP_SYMBOL_H
#define TL_REGIONS_LOOP_SYMBOL_H

#include "regions/loop/observations.h"
#include "regions/loop/typed/program.h"

/* Box 0 stands for none. */
enum { TL_BOX_BITS = 10, TL_MOST_BOXES = 1 << TL_BOX_BITS };

typedef enum tl_symbol_kind {
    TL_SYMBOL_OPAQUE,    /* nothing is known but its box */
    TL_SYMBOL_UNDEFINED, /* passed on, but never read */
    TL_SYMBOL_NUMBER,    /* a bool, an int or a float in `reg` */
    TL_SYMBOL_TENSOR,
    TL_SYMBOL_LIST,  /* a real one, whose address is in `reg` */
    TL_SYMBOL_ITEMS, /* a list or a tuple that was never made, and that nothing changes */
} tl_symbol_kind;

typedef struct tl_symbol tl_symbol;

/* The memory that a tensor and its views share: the storage of a boxed tensor, or else a slot. */
typedef struct tl_buffer {
    int32_t owner;  /* the box */
    int depth;      /* of loops around the node that fills it; for a merge, the most of any owner */
    tl_reg storage; /* the address of its tl_storage, unless that is known to be writable */

    int32_t slot;
    int64_t capacity;     /* of the slot, in elements */
    tl_symbol *whole;     /* the tensor that fills the slot, of which all others are views */
    const tl_var *origin; /* the variable that it was made for */
    /* Where paths merge, a small tensor is a copy of whichever one arrived. If that one lies
     * outside the frame, `source` has its address, and otherwise 0. `depth` is -1 if it never does.
     */
    bool is_merge;
    tl_reg source;
    bool has_been_copied;                   /* into a merge, so it must not be written any more */
    int32_t born, last_write, last_refresh; /* by the lowering's clock */
} tl_buffer;

struct tl_symbol {
    tl_symbol_kind kind;
    tl_tag tag;
    int32_t box;          /* if one holds this very value */
    const tl_var *origin; /* the variable that it was made for */
    int32_t born;
    int depth; /* of loops around its definition */
    tl_symbol
        *opaque_one; /* the symbol for the same value that it was unboxed from, for one node */
    tl_reg reg;

    tl_dtype dtype;
    int rank;
    tl_reg sizes[TL_TYPED_RANK], strides[TL_TYPED_RANK]; /* most are constants */
    int64_t usual_sizes[TL_TYPED_RANK]; /* the most that those which vary are expected to be */
    /* Of a tensor that is expected to be flat (see tensors.h), the most elements; otherwise 0. */
    int64_t usual_flat_size;
    tl_reg flat_size; /* if it is known to be flat */
    tl_place place;   /* of the element at index 0 */
    tl_buffer *buffer;
    /* Tells which tensor it is, since two merges may be copies of one. The low TL_BOX_BITS are the
     * box that owns its storage, and the rest is a serial number, or 0 for that box's own tensor.
     * It is computed only if a merge needs it. */
    tl_reg identity;
    bool needs_identity;

    int count;
    tl_symbol **items;
};

#endif
