/* Kernels on quantised elements. The integer q stands for (q - zero point) * scale.
 *
 * The order of the float32 operations in each formula is that of PyTorch's x86 engine, since it
 * decides how ties round. */
#ifndef TL_KERNELS_QUANTIZED_H
#define TL_KERNELS_QUANTIZED_H

#include "kernels/pooling.h"

/* The points that results are rounded to. The range lies within that of uint8, or of int8 where a
 * kernel says that it takes both. */
typedef struct tl_grid {
    float scale;
    int32_t zero_point, lowest, highest;
} tl_grid;

/* How a layer's sums of products of integers become its results. */
typedef struct tl_requantization {
    float input_scale;
    const float *bias; /* one for each channel, or NULL */
    bool has_one_weight_scale;
    tl_grid output;
} tl_requantization;

/* A convolution in which each channel has a filter of its own, over dense channels-last bytes. */
typedef struct tl_quantized_depthwise {
    tl_window window;
    int64_t images, channels;
    const uint8_t *input;
    int32_t input_zero_point;
    const void *filters; /* from `pack_filters` */
    tl_requantization ending;
    uint8_t *output;
    void *tables; /* `table_bytes` of aligned memory, which `prepare` fills */
} tl_quantized_depthwise;

enum { TL_MOST_DEPTHWISE_TAPS = 256 };

/* int8 weights, a row for each output channel. */
typedef struct tl_integer_weights {
    const int8_t *rows;
    int64_t n, k;
    const float *scales;
    const int32_t *zero_points;
} tl_integer_weights;

typedef struct tl_depthwise_integer_kernels {
    int least_channels;
    int64_t (*filter_bytes)(int64_t channels, int64_t taps);
    void (*pack_filters)(void *filters, const tl_integer_weights *weights);
    int64_t (*table_bytes)(int64_t channels);
    void (*prepare)(const tl_quantized_depthwise *layer);
    /* The output rows [begin, end), counted through the whole batch. */
    void (*convolve)(const tl_quantized_depthwise *layer, int64_t begin, int64_t end);
} tl_depthwise_integer_kernels;
TL_DECLARE_KERNELS(tl_depthwise_integer_kernels, tl_integer_depthwises)

/* Pooling over dense channels-last bytes. A contiguous image is a batch of single channels. */
typedef struct tl_quantized_pooling {
    tl_pooling pooling;
    int64_t channels;
    const uint8_t *input;
    uint8_t *output;
    int32_t zero_point;
    bool shifts_first; /* an average gets the zero point before it is rounded */
} tl_quantized_pooling;

typedef struct tl_quantized_kernels {
    /* Widens [range[0], range[1]] to hold the values. False if one is NaN. */
    bool (*widen_range)(float range[2], const float *values, int64_t count);
    /* rint(x * inverse) + zero point, clamped; NaN gives the highest. To uint8 or int8. */
    void (*quantize)(uint8_t *to, const float *from, int64_t count, float inverse,
                     const tl_grid *grid);
    /* From int8 if the grid's range reaches below zero. */
    void (*dequantize)(float *to, const uint8_t *from, int64_t count, const tl_grid *grid);
    /* `grids` are those of a, b and the result. `count` is a multiple of TL_ADDED_AT_ONCE. */
    void (*add)(uint8_t *to, const uint8_t *a, const uint8_t *b, int64_t count,
                const tl_grid grids[3]);
    /* uint8 or int8, as for `dequantize`. `to` may be `from`. */
    void (*clamp)(uint8_t *to, const uint8_t *from, int64_t count, bool is_signed, int lowest,
                  int highest);
    /* Adds 128 modulo 256, which turns int8 into uint8 and back. `to` may be `from`. */
    void (*flip_signs)(uint8_t *to, const uint8_t *from, int64_t count);
    /* The output pixels [begin, end), counted through the whole batch. */
    void (*pool)(const tl_quantized_pooling *job, int64_t begin, int64_t end);
} tl_quantized_kernels;
TL_DECLARE_KERNELS(tl_quantized_kernels, tl_quantizeds)

/* PyTorch adds so many elements with vectors, and those left over by another formula. */
enum { TL_ADDED_AT_ONCE = 64 };

#endif
