/* What the reader and the writer agree on: the header, the codes and the limits. */
#ifndef TL_FORMAT_ENVELOPE_H
#define TL_FORMAT_ENVELOPE_H

#include "format/file.h"
#include "frontend/archive/bulk.h"

#define TL_MAGIC "\x89TVML\r\n\x1a"
enum { TL_FORMAT_VERSION = 2 };
/* A file is the header, the program, the data, and the data's checksum. */
enum { TL_HEADER_BYTES = 40, TL_TRAILER_BYTES = 4 };

enum {
    TL_MAX_PROGRAM_BYTES = 1 << 30,
    TL_MAX_BROADCAST_LENGTH = 1 << 16,
    TL_MAX_FILE_NODES = 1 << 24, /* in one method */
};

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
    uint32_t program_checksum, version;
} tl_header;

void tl_encode_header(const tl_header *header, uint8_t bytes[TL_HEADER_BYTES]);
/* Of a file that starts with the magic. Also checks the sizes against the source's. */
tl_status tl_read_header(const tl_file_source *source, tl_header *header, tl_error *err);

#endif
