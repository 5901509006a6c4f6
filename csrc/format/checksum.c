#include "format/checksum.h"

#include "base/os/sync.h"

enum { STRIDE = 16 };
static const uint32_t reflected_polynomial = 0xedb88320U;

/* remainders[n][b] is what byte b leaves once n more bytes have followed it, so the bytes of one
 * stride are looked up independently of each other. */
static uint32_t remainders[STRIDE][256];
static tl_once tables_once = TL_ONCE_INIT;

static uint32_t step(uint32_t state, uint8_t byte) {
    return remainders[0][(state ^ byte) & 0xff] ^ (state >> 8);
}

static void build_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++)
            remainder = (remainder >> 1) ^ (remainder & 1 ? reflected_polynomial : 0);
        remainders[0][byte] = remainder;
    }
    for (int n = 1; n < STRIDE; n++)
        for (int byte = 0; byte < 256; byte++)
            remainders[n][byte] = step(remainders[n - 1][byte], 0);
}

uint32_t tl_crc32(uint32_t checksum, const void *bytes, size_t length) {
    tl_run_once(&tables_once, build_tables);
    const uint8_t *at = bytes;
    uint32_t state = ~checksum;
    for (; length >= STRIDE; length -= STRIDE, at += STRIDE) {
        uint32_t next = 0;
#pragma GCC unroll 16
        for (int i = STRIDE - 1; i >= 0; i--)
            next ^= remainders[STRIDE - 1 - i][(at[i] ^ (i < 4 ? state >> (8 * i) : 0)) & 0xff];
        state = next;
    }
    while (length-- > 0) state = step(state, *at++);
    return ~state;
}
