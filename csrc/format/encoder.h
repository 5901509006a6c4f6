/* The tables of a file that is being written: strings, storages, types, values, operators and
 * sources, each entered once and named by its index from then on. */
#ifndef TL_FORMAT_ENCODER_H
#define TL_FORMAT_ENCODER_H

#include "format/envelope.h"
#include "values/deep_copy.h"

typedef enum tl_table_kind {
    TL_TABLE_STRINGS,
    TL_TABLE_STORAGES,
    TL_TABLE_TYPES,
    TL_TABLE_SHARED,
    TL_TABLE_OPERATORS,
    TL_TABLE_SOURCES,
    TL_TABLE_COUNT,
} tl_table_kind;

typedef struct tl_encoded_table {
    tl_text entries;
    int64_t count;
    tl_value indices; /* a dict from an entry's key to its index */
    tl_bulk *bulks;
    size_t bulk_capacity;
} tl_encoded_table;

/* The first failure stays in `status`, and makes every later step harmless. */
typedef struct tl_encoder {
    tl_status status;
    tl_error *err;
    tl_encoded_table tables[TL_TABLE_COUNT];
    const tl_storage **storages; /* in the order of their table */
    size_t storage_capacity;
    tl_copied_tensors tensors;
    int depth;
} tl_encoder;

/* Zero-initialise, then set `err`. */
void tl_encoder_release(tl_encoder *encoder);
#define tl_encoder_fail(encoder, ...)                                                              \
    ((encoder)->status == TL_OK ? (void)((encoder)->status = tl_fail((encoder)->err, __VA_ARGS__)) \
                                : (void)0)

/* Each appends a reference or an inline value to `out`, and enters what that needs. */
void tl_put_number(tl_text *out, uint64_t number);
void tl_put_name(tl_encoder *encoder, tl_text *out, const char *name); /* may be NULL */
void tl_put_type(tl_encoder *encoder, tl_text *out, const tl_type *type);
void tl_put_value(tl_encoder *encoder, tl_text *out, tl_value value);
void tl_put_operator(tl_encoder *encoder, tl_text *out, tl_callee callee);
void tl_put_source(tl_encoder *encoder, tl_text *out, const tl_source *source); /* may be NULL */

/* Appends the tables themselves. */
void tl_put_tables(tl_encoder *encoder, tl_text *out);

#endif
