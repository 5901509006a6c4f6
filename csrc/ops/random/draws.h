/* Single draws from the distributions that take more than a formula. */
#ifndef TL_OPS_RANDOM_DRAWS_H
#define TL_OPS_RANDOM_DRAWS_H

#include "ops/random/generator.h"

/* Call before the others. */
void tl_prepare_draws(void);

double tl_draw_normal(tl_random_stream *stream);
void tl_draw_normals(tl_random_stream *stream, double *draws, int64_t count);
/* Of scale 1. Parameters are not negative, and a probability is at most 1. */
double tl_draw_gamma(tl_random_stream *stream, double shape);
double tl_draw_binomial(tl_random_stream *stream, double trials, double probability);
double tl_draw_poisson(tl_random_stream *stream, double rate);

#endif
