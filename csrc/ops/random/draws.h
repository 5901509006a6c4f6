/* Single draws from the distributions that take more than a formula. */
#ifndef TL_OPS_RANDOM_DRAWS_H
#define TL_OPS_RANDOM_DRAWS_H

#include <stdbool.h>

#include "ops/random/generator.h"

/* Start with `{.stream = tl_next_random_stream()}`. */
typedef struct tl_sampler {
    tl_random_stream stream;
    bool has_spare; /* normal numbers come in pairs */
    double spare;
} tl_sampler;

double tl_draw_normal(tl_sampler *sampler);
/* Of scale 1. Parameters are not negative, and a probability is at most 1. */
double tl_draw_gamma(tl_sampler *sampler, double shape);
double tl_draw_binomial(tl_sampler *sampler, double trials, double probability);
double tl_draw_poisson(tl_sampler *sampler, double rate);

#endif
