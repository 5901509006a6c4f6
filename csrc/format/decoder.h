/* Reading a file's program: its numbers, its tables, and references into them. */
#ifndef TL_FORMAT_DECODER_H
#define TL_FORMAT_DECODER_H

#include "format/envelope.h"

typedef struct tl_decoded_storage {
    int64_t bytes;
    bool is_constant;
    tl_storage *storage; /* once it is read */
} tl_decoded_storage;

typedef struct tl_decoded_string {
    tl_value value;
    const char *name; /* a copy in the module's arena, made on first need */
} tl_decoded_string;

typedef struct tl_decoded_type {
    const tl_type *type;
    tl_bulk bulk;
} tl_decoded_type;

typedef struct tl_decoded_value {
    tl_value value;
    tl_bulk bulk;
} tl_decoded_value;

/* With no `callee.op`, this release lacks the operator called `label`. */
typedef struct tl_decoded_operator {
    tl_callee callee;
    const char *label;
} tl_decoded_operator;

/* Zero-initialise, then set the first group. Each table's count is of the entries read so far, and
 * a reference may name only those, so nothing can hold itself. */
typedef struct tl_decoder {
    const uint8_t *at, *end;
    uint32_t version;
    tl_module *module;
    tl_error *err;

    tl_arena arena; /* the tables */
    int64_t storage_count, string_count, type_count, shared_count, operator_count, source_count;
    tl_decoded_storage *storages;
    tl_decoded_string *strings;
    tl_decoded_type *types;
    tl_decoded_value *shared;
    tl_decoded_operator *operators;
    tl_source *sources; /* in the module's arena */
} tl_decoder;

/* Reads the tables, and the data with them. */
tl_status tl_get_tables(tl_decoder *d, const tl_file_source *source, const tl_header *header);
/* Releases all but the module. */
void tl_decoder_release(tl_decoder *d);

/* A number below `limit`. */
tl_status tl_get_below(tl_decoder *d, int64_t limit, int64_t *number);
tl_status tl_get_flag(tl_decoder *d, bool *flag);
/* How many items follow. Each takes a byte at least, so a file cannot ask for more than it holds.
 */
tl_status tl_get_count(tl_decoder *d, int *count);
/* A count, and zeroed room in `arena` for that many items, into the `T *` at `items`. */
tl_status tl_get_array(tl_decoder *d, tl_arena *arena, size_t item_size, void *items, int *count);

/* These live in the module's arena. */
tl_status tl_get_optional_name(tl_decoder *d, const char **name);
tl_status tl_get_name(tl_decoder *d, const char **name);
tl_status tl_get_type(tl_decoder *d, const tl_type **type);
/* The caller owns `*value`, which a failure leaves alone. */
tl_status tl_get_value(tl_decoder *d, tl_value *value);

#endif
