/* A position in the text of the IR, and the reading of its words, types and constants. Failures
 * stick in the builder, and after one nothing more is read. */
#ifndef TL_FRONTEND_TEXT_READER_H
#define TL_FRONTEND_TEXT_READER_H

#include "frontend/builder.h"

typedef struct tl_ir_reader {
    const char *text, *at; /* the text ends with a NUL */
    tl_builder builder;
    int depth; /* of brackets */
} tl_ir_reader;

static inline bool tl_ir_is_readable(const tl_ir_reader *reader) {
    return reader->builder.status == TL_OK;
}
/* Fails with the line's number. `detail` follows `what`. */
void tl_ir_reject(tl_ir_reader *reader, const char *what, const char *detail);

/* These skip spaces first, but never the end of a line. */

bool tl_ir_accept(tl_ir_reader *reader, const char *token);
void tl_ir_expect(tl_ir_reader *reader, const char *token);
/* `while (tl_ir_next_item(reader, ")", count))` reads the commas and the end of a list, of which
 * `count` items have been read. */
bool tl_ir_next_item(tl_ir_reader *reader, const char *closer, int64_t count);
/* A run of letters, digits and "_.:", less a final colon, in the script's arena. "" on failure. */
const char *tl_ir_read_name(tl_ir_reader *reader);
/* Any on failure. */
const tl_type *tl_ir_read_type(tl_ir_reader *reader);
tl_var *tl_ir_read_constant(tl_ir_reader *reader);

#endif
