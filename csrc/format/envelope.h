/* What the reader and the writer agree on: the header, the codes and the limits. */
#ifndef TL_FORMAT_ENVELOPE_H
#define TL_FORMAT_ENVELOPE_H

#include "format/file.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are little-endian, as is memory");

enum { TL_FORMAT_VERSION = 1 };
/* A file is the header, the program, the data, and the data's checksum. */
enum { TL_HEADER_BYTES = 40, TL_TRAILER_BYTES = 4 };

enum {
    TL_MAX_PROGRAM_BYTES = 1 << 30,
    TL_MAX_FILE_NODES = 1 << 24, /* in one method */
    /* Counting a part that is shared each time that it is reached, as a walk would. */
    TL_MAX_TYPE_PARTS = 1 << 16,
    TL_MAX_VALUE_PARTS = 1 << 26,
};

/* How deep and how large an entry is, with all that it holds. */
typedef struct tl_bulk {
    int depth;
    int64_t parts;
} tl_bulk;

/* Accounts for `part` being inside `whole`. False beyond the limits. */
static inline bool tl_add_bulk(tl_bulk *whole, tl_bulk part, int64_t max_parts) {
    whole->depth = TL_MAX(whole->depth, part.depth + 1);
    whole->parts += part.parts + 1;
    return whole->depth <= TL_MAX_NESTING && whole->parts <= max_parts;
}

/* These stay as they are, whatever becomes of the tags and kinds in memory. */
typedef enum tl_value_code {
    TL_CODE_NONE = 0,
    TL_CODE_FALSE,
    TL_CODE_TRUE,
    TL_CODE_INT,
    TL_CODE_FLOAT,
    TL_CODE_COMPLEX,
    TL_CODE_STRING,
    TL_CODE_DEVICE,
    TL_CODE_TYPE,
    TL_CODE_SHARED, /* an entry of the table of shared values, which starts with one of the rest */
    TL_CODE_TENSOR,
    TL_CODE_LIST,
    TL_CODE_TUPLE,
    TL_CODE_DICT,
    TL_CODE_OBJECT,
    TL_CODE_ENUM,
} tl_value_code;

typedef enum tl_node_code {
    TL_CODE_YIELD = 0,
    TL_CODE_CALL,
    TL_CODE_IF,
    TL_CODE_LOOP,
    TL_CODE_UNSUPPORTED,
} tl_node_code;

typedef enum tl_operand_code {
    TL_CODE_NEW_CONSTANT = 0,
    TL_CODE_NEW_UNDEFINED,
    TL_CODE_FIRST_VARIABLE,
} tl_operand_code;

typedef struct tl_header {
    int64_t program_bytes, data_bytes;
    uint32_t program_checksum;
} tl_header;

void tl_encode_header(const tl_header *header, uint8_t bytes[TL_HEADER_BYTES]);
/* Also checks the sizes against the source's, and names the other kinds of model file. */
tl_status tl_read_header(const tl_file_source *source, tl_header *header, tl_error *err);

/* The range lies within the source's size. */
tl_status tl_read_bytes(const tl_file_source *source, int64_t offset, void *bytes, int64_t length,
                        tl_error *err);

#define tl_fail_damaged(err, ...) tl_fail((err), TL_ERR_FORMAT, "the file is damaged: " __VA_ARGS__)

#endif
