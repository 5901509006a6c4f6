/* Buffers for kernel tests: they end at a page that may not be touched. */
#ifndef TL_TESTS_GUARDED_H
#define TL_TESTS_GUARDED_H

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct guarded_floats {
    float *data;
    char *mapping;
    size_t mapped_bytes;
} guarded_floats;

/* Uniform in [-1, 1), and the same on every run. */
static inline float next_random_float(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(state >> 40) * 0x1p-23F - 1;
}

static inline guarded_floats guarded_random_floats(int64_t count) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t usable = ((size_t)count * sizeof(float) + page - 1) / page * page;
    char *mapping =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + usable, page, PROT_NONE) != 0) abort();
    float *data = (float *)(mapping + usable) - count;
    for (int64_t i = 0; i < count; i++) data[i] = next_random_float();
    return (guarded_floats){data, mapping, usable + page};
}

static inline void guarded_free(guarded_floats floats) {
    munmap(floats.mapping, floats.mapped_bytes);
}

#endif
