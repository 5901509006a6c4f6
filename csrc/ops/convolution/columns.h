/* Turning the windows over contiguous planes into columns of a matrix, and back. The matrix has a
 * row for each plane and tap, and a column for each position of the window. */
#ifndef TL_OPS_CONVOLUTION_COLUMNS_H
#define TL_OPS_CONVOLUTION_COLUMNS_H

#include "kernels/dtype.h"
#include "kernels/window.h"

/* Padding reads as zeros. */
void tl_planes_to_columns(const tl_window *window, int64_t planes, tl_dtype dtype, char *image,
                          char *columns);
/* Sums where windows overlap. `dtype` is int64, or made of float32 or float64. */
void tl_columns_to_planes(const tl_window *window, int64_t planes, tl_dtype dtype, char *image,
                          char *columns);

#endif
