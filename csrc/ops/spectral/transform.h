/* Fourier transforms of tensors, for compositions (see dispatch/compose.h). Results have the
 * strides that PyTorch's MKL back end gives them. */
#ifndef TL_OPS_SPECTRAL_TRANSFORM_H
#define TL_OPS_SPECTRAL_TRANSFORM_H

#include "kernels/fft.h"
#include "ops/shorthands.h"

/* Numbered as in PyTorch. */
typedef enum tl_fft_scaling { TL_UNSCALED, TL_BY_ROOT_OF_LENGTH, TL_BY_LENGTH } tl_fft_scaling;

typedef struct tl_transform {
    tl_fft_kind kind; /* applies to the last of the dims; the others are complex on both sides */
    bool inverse;
    tl_fft_scaling scaling;
    int count;
    int dims[TL_MAX_RANK]; /* distinct and in range */
    bool onesided;         /* for TL_FFT_FROM_REAL */
    int64_t length;        /* for TL_FFT_TO_REAL */
} tl_transform;

/* Raises for a dtype that does not suit the kind, and for an empty tensor. */
tl_value tl_fourier(tl_call *call, tl_value input, const tl_transform *transform);

static inline tl_dtype tl_complex_dtype_for(tl_dtype dtype) {
    return tl_dtype_real(dtype) == TL_FLOAT64 ? TL_COMPLEX128 : TL_COMPLEX64;
}

#endif
