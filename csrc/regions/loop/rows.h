/* A list that is only appended to and then stacked keeps its small items as rows of one block, so
 * that a trip allocates nothing.
 *
 *     out.append(y)        becomes   tl::append_row(out, y)
 *     torch.stack(out)     becomes   is_joined, joined, items = tl::finish_rows(out, True, 0)
 *                                    joined if is_joined else torch.stack(items)
 *
 * Once an item differs from the first in dtype or shape, it and those after it are kept as they
 * are, and the real operator decides what they give. */
#ifndef TL_REGIONS_LOOP_ROWS_H
#define TL_REGIONS_LOOP_ROWS_H

#include "ir/pass.h"

/* The first items of such a list, unless its very first tensor was no row. */
enum { TL_ROW_FORMAT, TL_ROW_USED_BYTES, TL_ROW_BLOCK, TL_ROW_HEADER_COUNT };

/* Makes that change wherever nothing writes the items. */
tl_status tl_gather_rows(tl_pass_context *context);

/* The dtype and the sizes in one number; 0 for a tensor that is not kept as a row. */
int64_t tl_row_format(const tl_layout *layout);
/* Adds a row, and gives the place for its elements in row-major order. NULL if the list takes no
 * more rows of this format, or with no memory. */
char *tl_add_row(tl_list *list, int64_t format);

#endif
