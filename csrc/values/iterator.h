/* Walks several strided operands of one shape together, a row at a time. */
#ifndef TL_VALUES_ITERATOR_H
#define TL_VALUES_ITERATOR_H

#include "values/layout.h"

enum { TL_MAX_OPERANDS = 6 };

/* Depends on metadata alone, so a plan can hold it. Dim 0 is the row, the innermost; there is
 * always one. Dims of size 1 are dropped and neighbours merged where every operand allows. */
typedef struct tl_iterator {
    int operand_count, rank;
    int64_t count; /* positions in all */
    int64_t sizes[TL_MAX_RANK];
    int64_t steps[TL_MAX_RANK][TL_MAX_OPERANDS]; /* bytes */
} tl_iterator;

typedef enum tl_walk_order {
    TL_MEMORY_ORDER, /* whatever suits the first operand's strides, then the next one's */
    TL_INDEX_ORDER,  /* row-major, for results that depend on the order of the visits */
} tl_walk_order;

/* The shape is the first operand's; the others are known to broadcast to it. */
void tl_iterator_init(tl_iterator *iterator, const tl_layout *const *operands, int operand_count,
                      tl_walk_order order);
/* Walks every dim but `dim`, so that each position is the start of a line along it. The operands
 * have one rank; their sizes along `dim` may differ. */
void tl_iterator_init_lines(tl_iterator *iterator, const tl_layout *const *operands,
                            int operand_count, int dim);

/* Element i of operand k is at data[k] + i * steps[k]. */
typedef void tl_row_fn(void *context, char *const *data, const int64_t *steps, int64_t count);

/* Visits positions [begin, end) in order, on this thread. */
void tl_iterate_range(const tl_iterator *iterator, char *const *data, int64_t begin, int64_t end,
                      tl_row_fn *row, void *context);
/* Visits every position, giving a thread at least `grain` of them. TL_SERIAL keeps all, in order,
 * on this thread. With any other grain, a watch can stop it (base/watch.h). */
void tl_iterate(const tl_iterator *iterator, char *const *data, int64_t grain, tl_row_fn *row,
                void *context);
#define TL_SERIAL INT64_MAX

#endif
