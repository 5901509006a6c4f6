/* The tables of a description (frontend/description/convert.h), converted, and the way to read its
 * rows. */
#ifndef TL_FRONTEND_DESCRIPTION_TABLES_H
#define TL_FRONTEND_DESCRIPTION_TABLES_H

#include "ir/script.h"

/* Each count is of the rows converted so far. */
typedef struct tl_tables {
    tl_script *script;
    tl_error *err;
    tl_arena scratch;
    int64_t type_count, value_count, source_count, operator_count;
    const tl_type **types;
    tl_value *values; /* the shared ones */
    tl_value made;    /* a list that owns every value converted so far */
    tl_source *sources;
    struct tl_described_operator *operators;
} tl_tables;

/* Takes a row apart. There is a letter and a pointer for each field:
 *   i int64_t   b bool   l const tl_list *   * tl_value   k const char *, borrowed
 *   s const char *, in the script's arena    t const tl_type *    v tl_value, borrowed from the
 * tables After `?` a field may be None, which leaves its target alone. A `.` accepts further
 * fields. */
tl_status tl_read_row(tl_tables *tables, tl_value row, const char *fields, ...);
tl_status tl_read_field(tl_tables *tables, tl_value field, char letter, void *target);
/* Reads the position of one of `count` rows. */
tl_status tl_read_position(tl_tables *tables, tl_value field, int64_t count, int64_t *position);
#define tl_malformed(tables, what)                                                                 \
    tl_fail((tables)->err, TL_ERR_FORMAT, "the model's description has a malformed " what)

tl_status tl_convert_tables(tl_tables *tables, const tl_list *types, const tl_list *values,
                            const tl_list *sources);
void tl_tables_release(tl_tables *tables);

/* In places.c. */
tl_status tl_convert_source(tl_tables *tables, tl_value row, tl_source *source);
/* In graphs.c. */
tl_status tl_convert_operators(tl_tables *tables, const tl_list *operators);
tl_status tl_convert_graph(tl_tables *tables, const tl_list *blocks, tl_graph *graph);

#endif
