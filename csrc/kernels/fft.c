#include "kernels/fft.h"

/* Whether there is a butterfly for every prime factor. */
static bool is_smooth(int64_t n) {
    for (int64_t factor = 2; factor <= 7; factor++)
        while (n % factor == 0) n /= factor;
    return n == 1;
}

void tl_fft_plan(tl_fft *fft) {
    bool halves = fft->kind != TL_FFT_COMPLEX && fft->length % 2 == 0;
    fft->points = fft->padded = halves ? fft->length / 2 : fft->length;
    if (!is_smooth(fft->points)) {
        fft->padded = 4;
        while (fft->padded < 2 * fft->points - 1) fft->padded *= 2;
        if (fft->padded / 4 * 3 >= 2 * fft->points - 1) fft->padded = fft->padded / 4 * 3;
    }
    fft->table_size = 4 * (fft->padded + fft->points + 1);
    fft->work_size =
        4 * (fft->padded < fft->outputs && fft->kind == TL_FFT_FROM_REAL ? fft->outputs
                                                                         : fft->padded + 1);
}
