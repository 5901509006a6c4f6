/* Sampling a batch of images between its pixels. It is read channels-last, so that all the channels
 * of a pixel are blended as vectors. */
#ifndef TL_OPS_VISION_FEATURE_MAPS_H
#define TL_OPS_VISION_FEATURE_MAPS_H

#include <math.h>

#include "dispatch/compose.h"
#include "kernels/sampling.h"

typedef struct tl_feature_maps {
    tl_dtype dtype;
    const char *data;
    int64_t channels, height, width;
} tl_feature_maps;

/* Reads the first argument, which is 4-d. Its channels are dealt out in turn to `sets` sets, and in
 * a pixel each set lies together. */
static inline tl_status tl_read_feature_maps(tl_call *call, int64_t sets, tl_feature_maps *out) {
    const tl_layout *given = tl_arg_layout(call, 0);
    tl_dtype dtype = tl_dtype_computed(given->dtype);
    tl_value dealt = TL_DO(call, "unflatten.int", call->args[0], tl_int(1),
                           TL_INTS(call, given->sizes[1] / sets, sets));
    tl_value pixels = TL_DO(call, "permute", dealt, TL_INTS(call, 0, 3, 4, 2, 1));
    TL_TRY(call->status);
    const tl_tensor *dense;
    TL_TRY(tl_contiguous_as(call, pixels.tensor, dtype, &dense));
    *out = (tl_feature_maps){dtype, dense->data, given->sizes[1], given->sizes[2], given->sizes[3]};
    return TL_OK;
}

/* Adds the pixels around (y, x) that lie inside image `n`: at most four. */
static inline void tl_add_bilinear_taps(const tl_feature_maps *from, int64_t n, double y, double x,
                                        double weight, tl_taps *taps) {
    if (!(y > -1 && y < (double)from->height && x > -1 && x < (double)from->width)) return;
    int64_t top = (int64_t)y - (y < 0), left = (int64_t)x - (x < 0);
    for (int64_t row = TL_MAX(top, 0); row < TL_MIN(top + 2, from->height); row++) {
        for (int64_t column = TL_MAX(left, 0); column < TL_MIN(left + 2, from->width); column++) {
            taps->offsets[taps->count] =
                ((n * from->height + row) * from->width + column) * from->channels;
            taps->weights[taps->count++] =
                weight * (1 - fabs(y - (double)row)) * (1 - fabs(x - (double)column));
        }
    }
}

#endif
