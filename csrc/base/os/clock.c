#include "base/os/clock.h"

#include <time.h>

#ifndef CLOCK_MONOTONIC_COARSE
#define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
#endif

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * TL_NS_PER_SECOND + now.tv_nsec;
}

int64_t tl_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }
int64_t tl_rough_now_ns(void) { return read_clock(CLOCK_MONOTONIC_COARSE); }
