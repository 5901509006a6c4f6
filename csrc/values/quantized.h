/* Quantised tensors, and the packed parameters of quantised layers.
 *
 * Both are objects around plain tensors. So an operator that knows nothing of them never meets one
 * as a tensor, and whatever copies, freezes or saves values needs no case for them. Their fields
 * never change. The readers here trust nothing, since a file can hold any object. */
#ifndef TL_VALUES_QUANTIZED_H
#define TL_VALUES_QUANTIZED_H

#include "values/containers.h"
#include "values/tensor.h"

#define TL_QUANTIZED_CLASS "torch.QuantizedTensor"
#define TL_PACKED_LINEAR "__torch__.torch.classes.quantized.LinearPackedParamsBase"
#define TL_PACKED_CONV2D "__torch__.torch.classes.quantized.Conv2dPackedParamsBase"
#define TL_PACKED_CONV3D "__torch__.torch.classes.quantized.Conv3dPackedParamsBase"
#define TL_PACKED_EMBEDDING "__torch__.torch.classes.quantized.EmbeddingPackedParamsBase"
#define TL_PACKED_CELL "__torch__.torch.classes.rnn.CellParamsBase"

/* PyTorch's numbers for the dtypes over int8, uint8 and int32. */
enum { TL_QINT8 = 12, TL_QUINT8 = 13, TL_QINT32 = 14, TL_PER_TENSOR = -1 };

/* A borrowed view of a quantised tensor. */
typedef struct tl_quantized {
    tl_tensor *integers; /* int8, uint8 or int32 */
    int axis;            /* of the channels, or TL_PER_TENSOR */
    /* A float and an int; or contiguous vectors, which are float64 and int64, or both float32. */
    tl_value scale, zero_point;
} tl_quantized;

static inline bool tl_is_object_of(tl_value value, const char *class_name) {
    return value.tag == TL_TAG_OBJECT && tl_string_is(value.object->class_name, class_name);
}
static inline bool tl_is_quantized(tl_value value) {
    return tl_is_object_of(value, TL_QUANTIZED_CLASS);
}

static inline int64_t tl_lowest_integer(tl_dtype dtype) {
    return dtype == TL_UINT8 ? 0 : dtype == TL_INT8 ? INT8_MIN : INT32_MIN;
}
static inline int64_t tl_highest_integer(tl_dtype dtype) {
    return dtype == TL_UINT8 ? UINT8_MAX : dtype == TL_INT8 ? INT8_MAX : INT32_MAX;
}

/* Raises unless the scale is positive and finite in float32, and the dtype holds the zero point. */
tl_status tl_check_grid(tl_dtype dtype, double scale, int64_t zero_point, tl_error *err);
/* Raises if the parts do not fit together, or hold a bad scale or zero point. */
tl_status tl_quantized_new(const tl_quantized *parts, tl_value *out, tl_error *err);
/* Raises for any other value. It takes constant time, so it looks at no channel's scale. */
tl_status tl_read_quantized(tl_value value, tl_quantized *parts, tl_error *err);
/* Of any channel, if the tensor has one scale. */
double tl_channel_scale(const tl_quantized *parts, int64_t channel);
double tl_channel_zero_point(const tl_quantized *parts, int64_t channel);

/* A borrowed view of the packed parameters of a linear layer or a convolution. */
typedef struct tl_quantized_layer {
    /* qint8: [out, in / groups, ...], or [in, out / groups, ...] if it is transposed. A linear
     * layer's may be a float32 matrix instead, whose elements float16 can hold. */
    tl_value weight;
    tl_value bias; /* a float32 vector, or None */
    int dims;      /* spatial: 0, 2 or 3 */
    int64_t stride[3], padding[3], dilation[3], output_padding[3], groups;
    bool is_transposed;
    /* The readers fill these in. */
    const tl_layout *shape; /* the weight's */
    int64_t inputs, outputs;
    const tl_object *source;
} tl_quantized_layer;

tl_status tl_quantized_layer_new(const tl_quantized_layer *layer, tl_value *out, tl_error *err);
tl_status tl_read_quantized_layer(tl_value value, int dims, tl_quantized_layer *layer,
                                  tl_error *err);

/* The two linear layers of a recurrent cell. */
typedef struct tl_quantized_cell {
    tl_value layers[2];
    bool reduces_range;
} tl_quantized_cell;

tl_status tl_quantized_cell_new(const tl_quantized_cell *cell, tl_value *out, tl_error *err);
tl_status tl_read_quantized_cell(tl_value value, tl_quantized_cell *cell, tl_error *err);

/* An embedding's weight is a quint8 matrix with a scale for each row, of which 8 or 4 bits count.
 */
tl_status tl_quantized_table_new(tl_value weight, int64_t bits, tl_value *out, tl_error *err);
tl_status tl_read_quantized_table(tl_value value, tl_value *weight, int *bits, tl_error *err);

/* Whether it names one of the classes of packed parameters. */
bool tl_is_packed_class(const char *name);
/* Whether it is an object whose fields are attributes of the model. Those here are single values.
 */
static inline bool tl_has_attributes(tl_value value) {
    return value.tag == TL_TAG_OBJECT && !tl_is_quantized(value) &&
           !tl_is_packed_class(value.object->class_name->bytes);
}
/* Raises if the value has one of the classes here, and its constructor would have raised. */
tl_status tl_check_quantized_object(tl_value value, tl_error *err);

#endif
