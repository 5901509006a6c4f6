/* Rows of elements that a table selects: copying them out, and combining values into them. */
#ifndef TL_KERNELS_SELECTED_H
#define TL_KERNELS_SELECTED_H

#include "kernels/dtype.h"
#include "kernels/isa.h"

/* The operands of a row. The table comes first, so that a walk keeps its order. */
enum { TL_TABLE, TL_SELECTED, TL_OTHER };

/* An entry of the table, an int64, moves its element by `scale` bytes for each unit. One that is
 * above `last` as an unsigned number ends its row. */
typedef struct tl_entry_rule {
    uint64_t last;
    int64_t scale;
    int64_t bad_entry; /* one that ended a row, if `failed`; both are atomic */
    bool failed;
} tl_entry_rule;

/* Complex numbers and the wide unsigned dtypes have no TL_COMBINE_MINIMUM or TL_COMBINE_MAXIMUM. */
typedef enum tl_combine {
    TL_COMBINE_ASSIGN,
    TL_COMBINE_ADD,
    TL_COMBINE_MULTIPLY,
    TL_COMBINE_MINIMUM,
    TL_COMBINE_MAXIMUM
} tl_combine;

typedef struct tl_selected_job {
    tl_entry_rule *rule;
    int64_t unit;       /* the bytes that `read` and `assign` move for each entry */
    tl_combine combine; /* not TL_COMBINE_ASSIGN */
} tl_selected_job;

/* Item i of operand k is at data[k] + i * steps[k]. Only TL_SELECTED is moved by the entries, and
 * what is written overlaps nothing else. */
typedef void tl_selected_fn(void *job, char *const *data, const int64_t *steps, int64_t count);

typedef struct tl_selected_kernels {
    tl_selected_fn *read, *assign, *combine[TL_DTYPE_LIMIT];
} tl_selected_kernels;
TL_DECLARE_KERNELS(tl_selected_kernels, tl_selected)

#endif
