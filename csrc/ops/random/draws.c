#include "ops/random/draws.h"

#include <math.h>
#include <stdbool.h>

#include "base/os/sync.h"

/* Counts up to here are drawn one event at a time. */
static const double FEW = 16;

/* A ziggurat: half the bell curve, covered by a stack of layers of equal area. Layer k reaches out
 * to widths[k]. The lowest stands in for the tail too. */
enum { LAYERS = 128 };
static const double TAIL_START = 3.442619855899;
static double widths[LAYERS + 1], heights[LAYERS + 1];
static tl_once widths_once = TL_ONCE_INIT;

static double bell(double x) { return exp(-x * x / 2); }

static void stack_layers(void) {
    double area = TAIL_START * bell(TAIL_START) + sqrt(M_PI / 2) * erfc(TAIL_START * M_SQRT1_2);
    widths[0] = area / bell(TAIL_START);
    widths[1] = TAIL_START;
    for (int k = 1; k < LAYERS - 1; k++)
        widths[k + 1] = sqrt(-2 * log(bell(widths[k]) + area / widths[k]));
    for (int k = 0; k <= LAYERS; k++) heights[k] = bell(widths[k]);
}

void tl_prepare_draws(void) { tl_run_once(&widths_once, stack_layers); }

static double draw_tail(tl_random_stream *stream) {
    for (;;) {
        double beyond = -log(tl_random_open_unit(stream)) / TAIL_START;
        if (-2 * log(tl_random_open_unit(stream)) > beyond * beyond) return TAIL_START + beyond;
    }
}

/* A point at random in a layer at random. Nearly always it is under the curve for certain. */
static inline bool throw_dart(tl_random_stream *stream, double *x, uint64_t *layer) {
    uint64_t bits = tl_random_bits(stream);
    *layer = bits % LAYERS;
    *x = (double)(int64_t)(bits - *layer) * 0x1p-63 * widths[*layer];
    return fabs(*x) < widths[*layer + 1];
}

static double judge_dart(tl_random_stream *stream, double x, uint64_t layer) {
    do {
        if (layer == 0) return copysign(draw_tail(stream), x);
        double bottom = heights[layer], top = heights[layer + 1];
        if (bottom + tl_random_unit(stream) * (top - bottom) < bell(x)) break;
    } while (!throw_dart(stream, &x, &layer));
    return x;
}

void tl_draw_normals(tl_random_stream *stream, double *draws, int64_t count) {
    tl_random_stream own = *stream; /* which can stay in registers */
    for (int64_t i = 0; i < count; i++) {
        uint64_t layer;
        if (TL_LIKELY(throw_dart(&own, &draws[i], &layer))) continue;
        *stream = own;
        draws[i] = judge_dart(stream, draws[i], layer);
        own = *stream;
    }
    *stream = own;
}

double tl_draw_normal(tl_random_stream *stream) {
    double draw;
    tl_draw_normals(stream, &draw, 1);
    return draw;
}

/* The method of Marsaglia and Tsang. */
double tl_draw_gamma(tl_random_stream *stream, double shape) {
    if (!isfinite(shape)) return shape;
    double boost = shape < 1 ? pow(tl_random_open_unit(stream), 1 / shape) : 1;
    double mode = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, spread = 1 / sqrt(9 * mode);
    for (;;) {
        double x = tl_draw_normal(stream), root = 1 + spread * x, cube = root * root * root;
        if (root > 0 &&
            log(tl_random_open_unit(stream)) < x * x / 2 + mode * (1 - cube + log(cube)))
            return boost * mode * cube;
    }
}

/* The median of the trials' uniform numbers has a beta distribution, and drawing it settles half of
 * them. */
double tl_draw_binomial(tl_random_stream *stream, double trials, double probability) {
    if (!isfinite(trials)) return trials;
    double successes = 0;
    while (trials > FEW) {
        double rank = floor(trials / 2) + 1, below = tl_draw_gamma(stream, rank);
        double median = below / (below + tl_draw_gamma(stream, trials + 1 - rank));
        bool succeeds = median < probability;
        successes += succeeds ? rank : 0;
        trials = succeeds ? trials - rank : rank - 1;
        probability = succeeds ? (probability - median) / (1 - median) : probability / median;
    }
    for (int i = 0; i + 1 <= trials; i++) successes += tl_random_unit(stream) < probability;
    return successes;
}

/* The time of the n-th event has a gamma distribution, and drawing it skips most of the interval.
 */
double tl_draw_poisson(tl_random_stream *stream, double rate) {
    if (!isfinite(rate)) return rate;
    double events = 0;
    while (rate > FEW) {
        double skipped = floor(rate * 0.875), time = tl_draw_gamma(stream, skipped);
        if (time >= rate) return events + tl_draw_binomial(stream, skipped - 1, rate / time);
        events += skipped;
        rate -= time;
    }
    double threshold = exp(-rate), product = tl_random_open_unit(stream);
    while (product > threshold) {
        product *= tl_random_open_unit(stream);
        events++;
    }
    return events;
}
