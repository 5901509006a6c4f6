/* Discrete Fourier transforms of any length in O(n log n), several lines at a time. */
#ifndef TL_KERNELS_FFT_H
#define TL_KERNELS_FFT_H

#include <stdint.h>

#include "kernels/isa.h"

typedef enum tl_fft_kind {
    TL_FFT_COMPLEX,
    TL_FFT_FROM_REAL,
    TL_FFT_TO_REAL, /* reads length / 2 + 1 bins of a Hermitian line */
} tl_fft_kind;

enum { TL_FFT_MOST_PASSES = 42 };

typedef struct tl_fft {
    tl_fft_kind kind;
    bool inverse;    /* the exponent is positive */
    int64_t length;  /* of the signal; positive, and below 2^40 */
    int64_t outputs; /* the length, or for TL_FFT_FROM_REAL perhaps length / 2 + 1 */
    double scale;

    /* Set by tl_fft_plan. */
    int64_t points; /* of the complex transform: half the length for an even, real signal */
    int64_t padded; /* above `points` if these have a large prime factor, and take a convolution */
    int64_t table_size, work_size;       /* in real numbers; the work space is for one line */
    uint8_t radices[TL_FFT_MOST_PASSES]; /* the factors of `padded` for a group of lines, then 0 */
} tl_fft;

void tl_fft_plan(tl_fft *fft);

/* Steps are in bytes. */
typedef struct tl_fft_lines {
    const char *in;
    char *out;
    int64_t count;
    int64_t in_stride, out_stride;           /* between elements */
    int64_t in_line_stride, out_line_stride; /* between lines */
    bool
        in_groups; /* `lanes` lines at a time share vectors, and the work space has room for them */
} tl_fft_lines;

typedef struct tl_fft_kernels {
    void (*fill_tables)(const tl_fft *fft, void *tables, void *work);
    void (*transform)(const tl_fft *fft, const void *tables, const tl_fft_lines *lines, void *work);
    int lanes;
} tl_fft_kernels;

TL_DECLARE_KERNELS(tl_fft_kernels, tl_fft_float)
TL_DECLARE_KERNELS(tl_fft_kernels, tl_fft_double)

#endif
