/* Sources of random numbers: the process's own, which any thread may use, and a script's. A
 * script's torch.Generator is an object of that class name with the int fields "seed" and "draws".
 */
#ifndef TL_OPS_RANDOM_GENERATOR_H
#define TL_OPS_RANDOM_GENERATOR_H

#include "dispatch/op.h"

/* Until this is called, the seed differs from process to process. */
void tl_manual_seed(uint64_t seed);

/* A private sequence for one call of an operator (xoshiro256++). */
typedef struct tl_random_stream {
    uint64_t state[4];
} tl_random_stream;

/* From the generator among the call's arguments, or else the process's. The n-th stream after a
 * seeding depends on the seed and on n alone. */
tl_status tl_next_random_stream(tl_call *call, tl_random_stream *stream);

static inline uint64_t tl_random_bits(tl_random_stream *stream) {
    uint64_t *state = stream->state;
    uint64_t sum = state[0] + state[3];
    uint64_t bits = (sum << 23 | sum >> 41) + state[0];
    uint64_t shifted = state[1] << 17;
    state[2] ^= state[0];
    state[3] ^= state[1];
    state[1] ^= state[2];
    state[0] ^= state[3];
    state[2] ^= shifted;
    state[3] = state[3] << 45 | state[3] >> 19;
    return bits;
}

/* Uniform on [0, 1). */
static inline double tl_random_unit(tl_random_stream *stream) {
    return (double)(tl_random_bits(stream) >> 11) * 0x1p-53;
}
/* Uniform on (0, 1), so its logarithm is finite and not zero. */
static inline double tl_random_open_unit(tl_random_stream *stream) {
    return ((double)(tl_random_bits(stream) >> 12) + 0.5) * 0x1p-52;
}

/* Uniform on [0, bound), without bias. A bound of 0 stands for 2^64. */
uint64_t tl_random_below(tl_random_stream *stream, uint64_t bound);

#endif
