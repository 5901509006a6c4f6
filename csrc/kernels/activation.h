/* The activations that a float32 kernel can apply to its results before it stores them. */
#ifndef TL_KERNELS_ACTIVATION_H
#define TL_KERNELS_ACTIVATION_H

typedef enum tl_activation_kind {
    TL_ACTIVATION_NONE = 0,
    TL_ACTIVATION_CLAMP, /* relu, relu6 and hardtanh too */
    TL_ACTIVATION_LEAKY_RELU,
    TL_ACTIVATION_SILU,
    TL_ACTIVATION_HARDSWISH,
    TL_ACTIVATION_HARDSIGMOID,
    TL_ACTIVATION_SIGMOID,
    TL_ACTIVATION_TANH,
    TL_ACTIVATION_GELU,
    TL_ACTIVATION_GELU_TANH,
} tl_activation_kind;

/* All zeros is none. */
typedef struct tl_activation {
    tl_activation_kind kind;
    float low, high; /* of a clamp: infinite where there is no bound, and never NaN */
    float slope;     /* of a leaky relu */
} tl_activation;

#endif
