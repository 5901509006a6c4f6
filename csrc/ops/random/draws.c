#include "ops/random/draws.h"

#include <math.h>

/* Counts up to here are drawn one event at a time. */
static const double FEW = 16;

/* Marsaglia's polar method. */
double tl_draw_normal(tl_sampler *sampler) {
    sampler->has_spare = !sampler->has_spare;
    if (!sampler->has_spare) return sampler->spare;
    for (;;) {
        double x = 2 * tl_random_open_unit(&sampler->stream) - 1;
        double y = 2 * tl_random_open_unit(&sampler->stream) - 1;
        double square = x * x + y * y;
        if (square >= 1) continue;
        double stretch = sqrt(-2 * log(square) / square);
        sampler->spare = y * stretch;
        return x * stretch;
    }
}

/* The method of Marsaglia and Tsang. */
double tl_draw_gamma(tl_sampler *sampler, double shape) {
    if (!isfinite(shape)) return shape;
    double boost = shape < 1 ? pow(tl_random_open_unit(&sampler->stream), 1 / shape) : 1;
    double mode = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, spread = 1 / sqrt(9 * mode);
    for (;;) {
        double x = tl_draw_normal(sampler), root = 1 + spread * x, cube = root * root * root;
        if (root > 0 &&
            log(tl_random_open_unit(&sampler->stream)) < x * x / 2 + mode * (1 - cube + log(cube)))
            return boost * mode * cube;
    }
}

/* The median of the trials' uniform numbers has a beta distribution, and drawing it settles half of
 * them. */
double tl_draw_binomial(tl_sampler *sampler, double trials, double probability) {
    if (!isfinite(trials)) return trials;
    double successes = 0;
    while (trials > FEW) {
        double rank = floor(trials / 2) + 1, below = tl_draw_gamma(sampler, rank);
        double median = below / (below + tl_draw_gamma(sampler, trials + 1 - rank));
        bool succeeds = median < probability;
        successes += succeeds ? rank : 0;
        trials = succeeds ? trials - rank : rank - 1;
        probability = succeeds ? (probability - median) / (1 - median) : probability / median;
    }
    for (int i = 0; i + 1 <= trials; i++)
        successes += tl_random_unit(&sampler->stream) < probability;
    return successes;
}

/* The time of the n-th event has a gamma distribution, and drawing it skips most of the interval.
 */
double tl_draw_poisson(tl_sampler *sampler, double rate) {
    if (!isfinite(rate)) return rate;
    double events = 0;
    while (rate > FEW) {
        double skipped = floor(rate * 0.875), time = tl_draw_gamma(sampler, skipped);
        if (time >= rate) return events + tl_draw_binomial(sampler, skipped - 1, rate / time);
        events += skipped;
        rate -= time;
    }
    double threshold = exp(-rate), product = tl_random_open_unit(&sampler->stream);
    while (product > threshold) {
        product *= tl_random_open_unit(&sampler->stream);
        events++;
    }
    return events;
}
