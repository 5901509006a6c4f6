/* Monotonic clocks, in nanoseconds. */
#ifndef TL_BASE_OS_CLOCK_H
#define TL_BASE_OS_CLOCK_H

#include <stdint.h>

enum { TL_NS_PER_SECOND = 1000000000 };

int64_t tl_now_ns(void);
/* The same clock, up to a few milliseconds late, and cheap enough for every turn of a loop. */
int64_t tl_rough_now_ns(void);

#endif
