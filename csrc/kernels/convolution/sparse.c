/* Whether a convolution should skip the zeros of its input, and the memory for that. */
#include "kernels/convolution/sparse.h"

enum {
    FEWEST_PIXELS = 24,
    FEWEST_INPUTS = 48,
    /* Listing an input takes as long as multiplying it by this many weights, */
    LISTING_COST = 6,
    /* and a list serves about this many outputs at most. */
    OUTPUTS_OF_A_LIST = 256,
};

int64_t tl_place_nonzeros(char *room, int64_t rows, int64_t taps, int64_t depth,
                          tl_nonzeros *nonzeros) {
    int64_t lists = rows * taps * tl_ceil_div(depth, TL_SEGMENT_DEPTH);
    int64_t sums = rows * TL_MOST_SPARSE_PANELS * tl_gemms()->panel_width;
    int64_t starts = tl_round_up(lists + 1, TL_LINE_FLOATS);
    /* Lists are written in whole vectors. */
    int64_t terms = tl_round_up(rows * taps * depth + TL_LINE_FLOATS, 2 * (int64_t)TL_LINE_FLOATS);
    float *floats = (float *)room;
    if (room)
        *nonzeros = (tl_nonzeros){floats, (int32_t *)floats + sums, floats + sums + starts,
                                  (uint16_t *)(floats + sums + starts + terms)};
    return (sums + starts + terms + terms / 2) * (int64_t)sizeof(float);
}

/* The share of the inputs that are not zero, in lines spread over the pixels and the channels. */
static double sample_density(const tl_convolution *convolution) {
    enum { LINES = 32, FIRST_LINES = 4, SHUFFLE = 13 };
    int64_t pixels = convolution->images * tl_input_pixels(&convolution->window);
    int64_t lines_in_pixel = convolution->filter->inputs / TL_LINE_FLOATS;
    int count = 0;
    for (int i = 0; i < LINES; i++) {
        if (i == FIRST_LINES && count == FIRST_LINES * TL_LINE_FLOATS) return 1;
        int64_t pixel = tl_part_start(pixels - 1, LINES, i * SHUFFLE % LINES);
        int64_t channel = i * lines_in_pixel / LINES * TL_LINE_FLOATS;
        float line[TL_LINE_FLOATS];
        const float *inputs = tl_pixel(convolution->in, pixel) + channel;
        if (tl_affine_acts(&convolution->prologue)) {
            tl_apply_prologue(convolution, pixel, 1, channel, TL_LINE_FLOATS,
                              (tl_pixels){line, TL_LINE_FLOATS});
            inputs = line;
        }
        for (int c = 0; c < TL_LINE_FLOATS; c++) count += inputs[c] != 0;
    }
    return (double)count / (LINES * TL_LINE_FLOATS);
}

static bool can_skip_zeros(const tl_convolution *convolution) {
    const tl_filter *filter = convolution->filter;
    int64_t width = tl_gemms()->panel_width;
    return filter->form == TL_FILTER_GENERAL && filter->is_finite && filter->groups == 1 &&
           !filter->transposed && filter->outputs % width == 0 &&
           filter->outputs >= TL_BEST_SPARSE_PANELS * width && filter->block >= FEWEST_INPUTS &&
           filter->taps * filter->block <= 3 * (int64_t)TL_PASS_DEPTH &&
           convolution->images * tl_output_pixels(&convolution->window) >= FEWEST_PIXELS;
}

double tl_time_when_sparse(const tl_convolution *convolution) {
    if (!can_skip_zeros(convolution)) return 1;
    /* Starting and ending the lists, and waiting for the weights, do not shrink with the terms. */
    const double fixed = 0.12;
    double listing = LISTING_COST / (double)TL_MIN(convolution->filter->outputs, OUTPUTS_OF_A_LIST);
    double terms = (1 - fixed) * sample_density(convolution) / tl_sparse()->most_density;
    return TL_MIN(fixed + listing + terms, 1);
}
