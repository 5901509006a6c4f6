/* Running the packed parameters of a linear layer or a convolution. The payload of a call that does
 * so, if there is one, is a tl_weight_set. */
#ifndef TL_OPS_QUANTIZED_LAYERS_H
#define TL_OPS_QUANTIZED_LAYERS_H

#include "kernels/integer_product.h"
#include "ops/products/weights.h"
#include "ops/quantized/quantized.h"

/* The facts of a row whose results have the input's rank, and whose packed parameters are these
 * arguments. */
#define TL_PACKS(arguments)                                                                        \
    TL_FACTS(TL_SAME_RANK, TL_UNKNOWN_DTYPE, .traits = TL_READS_PACKED_WEIGHTS,                    \
             .weights = (arguments))

/* The packed weights that a payload holds for these parameters, or for those of a cell's two
 * layers. Gives their number, which is 0 for any other value. */
int tl_weights_of_parameters(tl_value parameters, tl_packed_weights weights[2]);

/* Whether its weights are packed for the depthwise kernel. */
bool tl_is_depthwise_layer(const tl_quantized_layer *layer);
/* Starts a product with the layer's sizes, weights and bias. The packed weights come from the
 * call's payload, and failing that last until the call ends. */
tl_status tl_begin_integer_product(tl_call *call, const tl_quantized_layer *layer,
                                   tl_integer_product *product);

/* Where a layer's results go: to a grid over `dtype`, or else, if that is float32, to floats. */
typedef struct tl_layer_output {
    tl_dtype dtype;
    tl_grid grid;
} tl_layer_output;

static inline tl_layer_output tl_output_on(tl_affine affine, bool rectifies) {
    return (tl_layer_output){affine.dtype, tl_grid_of(affine, rectifies)};
}
#define TL_FLOAT_OUTPUT ((tl_layer_output){.dtype = TL_FLOAT32})

/* The plain tensor that a layer with qint8 weights makes of uint8 or int8 integers. `dims` counts
 * their spatial dims: 0 for a linear layer, and 1 for the 2-d parameters of a 1-d convolution. */
tl_status tl_apply_integer_layer(tl_call *call, const tl_quantized_layer *layer, int dims,
                                 tl_value integers, tl_affine affine, tl_layer_output output,
                                 tl_value *result);

/* A linear layer from floats to floats, which quantises its input on each use unless its weights
 * are float16. Any one thread at a time may use it. */
typedef struct tl_dynamic_layer {
    int64_t inputs, outputs;
    bool is_float, reduces_range;
    tl_gemm gemm;
    tl_integer_product product;
    tl_integer_shares shares;
    void *scratch;
    uint8_t *bytes;
} tl_dynamic_layer;

/* For up to `most_rows` rows. */
tl_status tl_prepare_dynamic_layer(tl_call *call, tl_value packed, bool reduces_range,
                                   int64_t most_rows, tl_dynamic_layer *out);
/* Rows are contiguous, and `residual` may be NULL. False if the input has a NaN. */
bool tl_apply_dynamic_layer(tl_dynamic_layer *layer, int64_t rows, const float *from,
                            const float *residual, float *to);

#endif
