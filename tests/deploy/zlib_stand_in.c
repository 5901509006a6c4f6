/* The names that the library needs of zlib, for linking on a system whose own we do not have. */
#include <stdlib.h>

void crc32_z(void) { abort(); }
void crc32_combine(void) { abort(); }
void inflateInit2_(void) { abort(); }
void inflate(void) { abort(); }
void inflateEnd(void) { abort(); }
