#include "kernels/fft.h"

/* Whether there is a butterfly for every prime factor. */
static bool is_smooth(int64_t n) {
    for (int64_t factor = 2; factor <= 7; factor++)
        while (n % factor == 0) n /= factor;
    return n == 1;
}

/* The largest comes last, where it needs no twiddles. Two fours do better than a two and an eight.
 */
static void choose_radices(uint8_t *radices, int64_t n) {
    int twos = __builtin_ctzll((uint64_t)n), fours = twos == 1 ? 0 : 2 * twos % 3;
    if (twos == 1) *radices++ = 2;
    for (int k = 0; k < fours; k++) *radices++ = 4;
    for (uint8_t radix = 3; radix <= 7; radix += 2)
        for (; n % radix == 0; n /= radix) *radices++ = radix;
    for (int k = 0; k < (twos - 2 * fours) / 3; k++) *radices++ = 8;
    *radices = 0;
}

void tl_fft_plan(tl_fft *fft) {
    bool halves = fft->kind != TL_FFT_COMPLEX && fft->length % 2 == 0;
    fft->points = fft->padded = halves ? fft->length / 2 : fft->length;
    if (!is_smooth(fft->points)) {
        fft->padded = 4;
        while (fft->padded < 2 * fft->points - 1) fft->padded *= 2;
        if (fft->padded / 4 * 3 >= 2 * fft->points - 1) fft->padded = fft->padded / 4 * 3;
    }
    choose_radices(fft->radices, fft->padded);
    fft->table_size = 4 * (fft->padded + fft->points + 1);
    fft->work_size =
        4 * (fft->padded < fft->outputs && fft->kind == TL_FFT_FROM_REAL ? fft->outputs
                                                                         : fft->padded + 1);
}
