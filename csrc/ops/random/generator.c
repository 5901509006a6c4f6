#include "ops/random/generator.h"

#include "base/os/process.h"
#include "base/os/sync.h"

/* The generator is one position in a Weyl sequence. Taking a stream is an atomic addition, so
 * there is no lock for a fork to inherit. */
static const uint64_t WEYL_STEP = 0x9e3779b97f4a7c15U;
static uint64_t position;
static tl_once default_seed_once = TL_ONCE_INIT;

/* SplitMix64's bijection. */
static uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

static void set_seed(uint64_t seed) {
    __atomic_store_n(&position, scramble(seed), __ATOMIC_RELAXED);
}

static void set_default_seed(void) { set_seed(tl_entropy()); }

void tl_manual_seed(uint64_t seed) {
    tl_run_once(&default_seed_once, set_default_seed);
    set_seed(seed);
}

tl_random_stream tl_next_random_stream(void) {
    tl_run_once(&default_seed_once, set_default_seed);
    uint64_t start = __atomic_fetch_add(&position, 4 * WEYL_STEP, __ATOMIC_RELAXED);
    tl_random_stream stream;
    for (uint64_t i = 0; i < 4; i++) stream.state[i] = scramble(start + (i + 1) * WEYL_STEP);
    return stream;
}

uint64_t tl_random_below(tl_random_stream *stream, uint64_t bound) {
    if (bound == 0) return tl_random_bits(stream);
    /* Dropping the lowest 2^64 mod bound draws leaves every remainder equally likely. */
    uint64_t dropped = (0 - bound) % bound;
    uint64_t bits = tl_random_bits(stream);
    while (bits < dropped) bits = tl_random_bits(stream);
    return bits % bound;
}
