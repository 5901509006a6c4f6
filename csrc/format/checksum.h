/* CRC-32, as in zlib and PNG. */
#ifndef TL_FORMAT_CHECKSUM_H
#define TL_FORMAT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Continues from `checksum`, which is 0 at the start. */
uint32_t tl_crc32(uint32_t checksum, const void *bytes, size_t length);

#endif
