/* An operator's facts: what its row tells the optimizer about it.
 *
 *   {TL_DIRECT("aten::t(Tensor(a) self) -> Tensor(a)", TL_METADATA_ONLY, transpose_2d),
 *    TL_FACTS(TL_SAME_RANK, TL_SAME_DTYPE, .traits = TL_NEW_VIEW)},
 *
 * Passes ask for facts, so a second spelling of an operator gets every optimization of the first by
 * stating the same ones. Facts are optional: leaving one out costs speed, and only a false one does
 * harm. What a pass must know to stay correct is in the row's flags instead.
 *
 * "The input" is the first argument. A rule holds for every tensor among the results, or in a list
 * among them, whenever the call returns. */
#ifndef TL_DISPATCH_FACTS_H
#define TL_DISPATCH_FACTS_H

#include <stdint.h>

/* How the results' sizes, or at least their ranks, follow from the arguments. */
typedef enum tl_shape_rule {
    TL_UNKNOWN_SHAPE = 0,
    TL_SAME_SIZES,       /* as the input */
    TL_SAME_RANK,        /* as the input */
    TL_SPATIAL,          /* the same, and that is `dims`, the channels, and perhaps a batch */
    TL_FIXED_RANK,       /* `dims` */
    TL_BROADCAST,        /* of all the tensors; TL_ELEMENTWISE implies it */
    TL_LISTED_SIZES,     /* by the list that comes first or after the input; -1 is "what fits" */
    TL_LISTED_RANK,      /* a dim for each item of that list */
    TL_SIZES_OF_SECOND,  /* as the second argument */
    TL_ONE_MORE_DIM,     /* than the input */
    TL_ONE_DIM_LESS,     /* than the input */
    TL_PERHAPS_SQUEEZED, /* the input's rank, or one less */
    TL_FLATTENED,        /* from the dim in the second argument to that in the third */
    TL_REDUCED,          /* over the argument `dim` (all dims if it has none), heeding `keepdim` */
    TL_MULTIPLIED,       /* by matmul's rules */
    TL_JOINED,           /* the input is a list, whose items have this rank */
    TL_STACKED,          /* the same, with one more dim */
    TL_TAKEN_FROM_INPUT, /* the results are the input or items of it, dtype and all */
} tl_shape_rule;

typedef enum tl_dtype_rule {
    TL_UNKNOWN_DTYPE = 0,
    TL_SAME_DTYPE,       /* as the input, or as its items if they agree */
    TL_SAME_FLOAT_DTYPE, /* the same, if all the tensors have one floating dtype */
    TL_DTYPE_OF_SECOND,  /* as the second argument */
    TL_BOOL_DTYPE,
    /* What the argument `dtype` names. If that is None: */
    TL_NAMED_OR_SAME_DTYPE,
    TL_NAMED_OR_FLOAT32,
    TL_NAMED_OR_UNKNOWN_DTYPE,
} tl_dtype_rule;

/* What an operator is. The rows that share a role have the arguments that its comment lists in that
 * order, and may have more after them. An operand of arithmetic is a tensor or a number. */
typedef enum tl_role {
    TL_NO_ROLE = 0,

    /* Questions about a tensor. */
    TL_ROLE_SIZES, /* (input) */
    TL_ROLE_SIZE,  /* (input, dim) */
    TL_ROLE_NUMEL, /* (input) */

    /* Views and copies. */
    TL_ROLE_SAME_TENSOR,   /* (input), which it gives back untouched */
    TL_ROLE_WHOLE_VIEW,    /* (input), as another tensor with the same layout */
    TL_ROLE_RESHAPE,       /* (input, sizes): the same elements in row-major order */
    TL_ROLE_EXPAND,        /* (input, sizes) */
    TL_ROLE_PERMUTE,       /* (input, dims) */
    TL_ROLE_TRANSPOSE,     /* (input, dim, dim) */
    TL_ROLE_CLONE,         /* (input), always copied, as `dtype` and `memory_format` ask */
    TL_ROLE_CAST,          /* (input), copied only if its options ask for a change */
    TL_ROLE_DROPOUT,       /* (input, p, train) */
    TL_ROLE_CONCATENATION, /* (tensors, dim) */
    TL_ROLE_STACK,         /* (tensors, dim) */
    TL_ROLE_UNSQUEEZE,     /* (input, dim) */
    TL_ROLE_REPEAT_EACH,   /* (input, times, dim) */

    /* Arithmetic on tensors. */
    TL_ROLE_ADD,              /* (a, b, alpha) */
    TL_ROLE_SUBTRACT,         /* (a, b, alpha) */
    TL_ROLE_SUBTRACT_FROM,    /* (b, a, alpha) */
    TL_ROLE_MULTIPLY,         /* (a, b) */
    TL_ROLE_DIVIDE,           /* (a, b) */
    TL_ROLE_DIVIDE_AND_ROUND, /* (a, b, rounding mode) */
    TL_ROLE_FLOOR_DIVIDE,     /* (a, b) */
    TL_ROLE_REMAINDER,        /* (a, b) */
    TL_ROLE_NEGATE,           /* (a) */
    TL_ROLE_POWER,            /* (a, exponent), or (a) with the exponent in `half_powers` */
    TL_ROLE_WHERE,            /* (condition, a, b) */

    /* Activations of the input. */
    TL_ROLE_RELU,
    TL_ROLE_RELU6,
    TL_ROLE_CLAMP,      /* (input, low, high): numbers or None */
    TL_ROLE_CLAMP_MIN,  /* (input, number) */
    TL_ROLE_CLAMP_MAX,  /* (input, number) */
    TL_ROLE_LEAKY_RELU, /* (input, slope) */
    TL_ROLE_GELU,       /* (input, approximation) */
    TL_ROLE_SILU,
    TL_ROLE_HARDSWISH,
    TL_ROLE_HARDSIGMOID,
    TL_ROLE_SIGMOID,
    TL_ROLE_TANH,

    /* Layers. In a product, `dims` is the rank that both factors must have, or 0 for any. */
    TL_ROLE_PRODUCT,        /* (a, b) */
    TL_ROLE_SUM_OF_PRODUCT, /* (addend, a, b, beta, alpha) */
    TL_ROLE_EINSUM,         /* (equation, tensors) */
    TL_ROLE_LINEAR,         /* (input, weight, bias) */
    TL_ROLE_EMBEDDING,      /* (weight, indices) */
    TL_ROLE_WIDENING,       /* (strips): a weight from its narrow form; it is never folded */
    TL_ROLE_CONVOLUTION,    /* (input, weight, bias); tl_read_convolution reads the rest */
    TL_ROLE_SOFTMAX,        /* (input, dim), and perhaps `dtype` or `half_to_float` */
    TL_ROLE_ATTENTION,      /* the arguments of scaled_dot_product_attention */
    TL_ROLE_MEAN,           /* (input), averaged over whole dims or over windows that cover them */
} tl_role;

enum tl_trait {
    /* The result is a view, and never the very tensor that was given. */
    TL_NEW_VIEW = 1 << 0,
    /* The result is a view or a copy, as strides decide; nothing else depends on them. */
    TL_VIEW_OR_COPY = 1 << 1,
    /* The results are contiguous, whatever the arguments' strides. */
    TL_FORGETS_DIM_ORDER = 1 << 2,
    /* The second argument is a template, which is read for its metadata alone. */
    TL_TAKES_TEMPLATE = 1 << 3,
    /* The answer is the same for every tensor: is_cuda. */
    TL_IGNORES_TENSORS = 1 << 4,
    /* The schema says that it writes, but only what we do not keep: detach_. */
    TL_WRITES_NOTHING = 1 << 5,
    /* It runs well on channels-last images, and can be planned on tensors with no memory. */
    TL_SUITS_IMAGES = 1 << 6,
    /* It looks for packed copies of its `weights` in its payload (ops/products/weights.h). */
    TL_READS_PACKED_WEIGHTS = 1 << 7,
};

typedef struct tl_op_facts {
    tl_shape_rule shape;
    tl_dtype_rule dtype;
    tl_role role;
    uint32_t traits; /* a set of tl_trait */
    int dims;        /* for the shape rule and the role that mention it */
    int half_powers; /* twice the exponent of a TL_ROLE_POWER that has no argument for it */
    /* `1 << argument` for each that models fill with a weight matrix or filter, or a list with such
     * among its items. */
    uint32_t weights;
} tl_op_facts;

/* In a row: the shape rule, the dtype rule, and then any other members by name. */
#define TL_FACTS(shape_rule, ...) .facts = {.shape = (shape_rule), .dtype = __VA_ARGS__}

/* For an operator that gives no tensor. */
#define TL_ROLE(role_) .facts = {.role = (role_)}

#endif
