/* The operator interface: all that a file of operators needs.
 *
 * An operator is one row of its file's table, and is one of two kinds.
 *
 * A planned operator has a `plan` and a `run`. The plan function sees the arguments' metadata,
 * never their elements or addresses: it raises PyTorch's errors, declares the results' layouts and
 * works out how to compute. Each call site keeps its last few plans, and for metadata that it has
 * seen only allocates the results and calls `run`.
 *
 * A direct operator has only a `run`, which makes its own results: views, scalars and containers,
 * results whose shape depends on data, and operators composed of others (dispatch/compose.h).
 *
 * The in-place and `out=` forms come from the functional row, and need no rows of their own. Write
 * one (it then wins) only where computing and copying would be wrong or cost more than PyTorch. */
#ifndef TL_DISPATCH_OP_H
#define TL_DISPATCH_OP_H

#include "base/checked.h"
#include "dispatch/facts.h"
#include "values/containers.h"
#include "values/scalar.h"
#include "values/tensor.h"

typedef struct tl_call tl_call;
typedef struct tl_exec tl_exec;
typedef struct tl_site tl_site;
typedef tl_status tl_op_fn(tl_call *call);

/* What the schema does not say, or says wrongly. With no flag, an operator reads its arguments,
 * writes those that the schema marks `(a!)`, returns new tensors unless the schema marks an alias,
 * and may raise. */
enum tl_op_flag {
    TL_PURE = 0,
    /* A result may be an argument, a view of one, or hold or be held by one. */
    TL_MAY_ALIAS = 1 << 0,
    /* May write, or store into, any argument, whatever the schema says (batch_norm in training).
     * The operator itself calls tl_begin_write. */
    TL_MAY_WRITE = 1 << 1,
    /* Never dropped, merged, moved or folded: print, warn, raise. */
    TL_SIDE_EFFECT = 1 << 2,
    /* Draws from the generator, so it is never merged, moved or folded. */
    TL_RANDOM = 1 << 3,
    /* Cannot raise, given arguments of the schema's types. */
    TL_NEVER_RAISES = 1 << 4,
    /* The results' metadata, or a result that is no tensor, depends on elements: nonzero, item. */
    TL_DATA_DEPENDENT = 1 << 5,
    /* Never touches elements: size, dim, and the views that cannot copy. */
    TL_METADATA_ONLY = 1 << 6,
    /* Strides, offsets or identity can change a result's values, or whether it raises or aliases:
     * view, reshape, contiguous, stride, as_strided, is. */
    TL_SEES_LAYOUT = 1 << 7,
    /* Changes the sizes, strides or storage of the argument that it writes: t_, resize_. */
    TL_RESHAPES = 1 << 8,
    /* One result, each element of it computed from the same index of the broadcast arguments, and
     * read before it is written. So the result may take over the buffer of a dying argument, and
     * `out=` may be of any dtype that the result can be cast to. */
    TL_ELEMENTWISE = 1 << 9,
    /* The plan depends on the tags of its Scalar and float arguments, not on their values, so it
     * survives a change of them. `run` reads and checks them. */
    TL_LATE_SCALARS = 1 << 10,
    /* Can tell a value from an equal one: is, id, hash. */
    TL_SEES_IDENTITY = 1 << 11,
    /* The result is new memory in which several indices may name one element: empty_strided. */
    TL_MAY_OVERLAP = 1 << 12,
    /* Gives a conjugate, which in PyTorch is a view that later writes show through. */
    TL_CONJUGATES = 1 << 13,
};

typedef struct tl_op {
    const char *schema; /* as PyTorch prints it; our own operators are in the namespace tl:: */
    uint32_t flags;
    tl_op_fn *plan; /* NULL for a direct operator */
    tl_op_fn *run;
    /* Tell apart the rows that share functions. */
    int variant;
    const void *data;
    tl_op_facts facts; /* written with TL_FACTS */
} tl_op;

/* Ends a file of operators: `TL_OPERATORS(softmax, rows);` at the start of a line, with a name that
 * no other file uses. The build collects these lines into the table. */
typedef struct tl_op_family {
    const char *name;
    const tl_op *rows;
    size_t count;
} tl_op_family;
#define TL_OPERATORS(name, rows)                                                                   \
    extern const tl_op_family tl_family_##name;                                                    \
    const tl_op_family tl_family_##name = {#name, rows, TL_COUNT_OF(rows)}

/* A row: {TL_PLANNED("aten::...", TL_PURE, plan, run), .variant = 1}. */
#define TL_PLANNED(schema_, flags_, plan_, run_)                                                   \
    .schema = (schema_), .flags = (flags_), .plan = (plan_), .run = (run_)
#define TL_DIRECT(schema_, flags_, run_) .schema = (schema_), .flags = (flags_), .run = (run_)

struct tl_call {
    const tl_op *op;
    /* Borrowed; every argument of the schema, in order. Their tags, and those of a list's items,
     * are known to fit it, but `t`, `Any` and `...` can be anything. A Scalar can be any number. */
    const tl_value *args;
    int arg_count;
    int result_count;
    /* A planned operator finds its tensors here in `run`. A direct one finds None and stores values
     * that it owns, which are released for it if it fails. */
    tl_value *results;
    void *plan; /* the first block from tl_plan_alloc */
    /* What a pass attached to the call's node, or NULL. It outlives the call and all threads share
     * it. Each operator says what it expects: a region's always has one, and any other must work
     * without, as it gets none when the passes are off or when it is a part of a composition. */
    const void *payload;
    tl_error *err;
    tl_exec *exec;
    tl_site *site;
    tl_status status;   /* the first failure among the helpers that do not return one */
    uint32_t next_part; /* for tl_do: where it expects the site of its next operator */
};

/* Errors. The VM adds the operator's name, the shapes and the source line. */

/* What PyTorch raises too. */
#define tl_raise(call, ...) tl_fail((call)->err, TL_ERR_RUNTIME, __VA_ARGS__)
/* What PyTorch can do and we cannot. */
#define tl_refuse(call, ...) tl_fail((call)->err, TL_ERR_UNSUPPORTED, __VA_ARGS__)
#define TL_REQUIRE(call, condition, ...)                                                           \
    do {                                                                                           \
        if (TL_UNLIKELY(!(condition))) return tl_raise((call), __VA_ARGS__);                       \
    } while (0)
/* PyTorch has no kernel for this dtype either. */
#define tl_raise_for_dtype(call, dtype)                                                            \
    tl_raise((call), "not implemented for %s tensors", tl_dtype_name(dtype))

/* Arguments. */

static inline bool tl_has_arg(const tl_call *call, int i) { return !tl_is_none(call->args[i]); }
/* NULL for None. */
static inline tl_tensor *tl_arg_tensor(const tl_call *call, int i) { return call->args[i].tensor; }
static inline const tl_layout *tl_arg_layout(const tl_call *call, int i) {
    return &call->args[i].tensor->layout;
}
static inline bool tl_arg_bool(const tl_call *call, int i) { return call->args[i].i != 0; }
static inline int64_t tl_arg_int(const tl_call *call, int i) { return call->args[i].i; }
/* A float or a Scalar. */
static inline double tl_arg_float(const tl_call *call, int i) {
    return tl_number_as_float(call->args[i]);
}
static inline int64_t tl_arg_int_or(const tl_call *call, int i, int64_t absent) {
    return tl_has_arg(call, i) ? tl_arg_int(call, i) : absent;
}
static inline double tl_arg_float_or(const tl_call *call, int i, double absent) {
    return tl_has_arg(call, i) ? tl_arg_float(call, i) : absent;
}
static inline const char *tl_arg_string(const tl_call *call, int i) {
    return call->args[i].string->bytes;
}
static inline tl_list *tl_arg_list(const tl_call *call, int i) { return call->args[i].list; }
/* Wrapped into [0, rank), or raises. */
static inline tl_status tl_arg_dim(const tl_call *call, int i, int rank, int *dim) {
    return tl_wrap_dim(tl_arg_int(call, i), rank, dim, call->err);
}

typedef struct tl_ints {
    int count;
    int64_t at[2 * TL_MAX_RANK]; /* padding has two a dim */
} tl_ints;

/* An int list; None gives an empty one. Refuses one that does not fit. */
tl_status tl_arg_ints(const tl_call *call, int i, tl_ints *ints);
/* An int list of `count` items, or of one that stands for all: a stride, a kernel size. */
tl_status tl_arg_ints_exactly(const tl_call *call, int i, int count, const char *name,
                              int64_t *ints);
/* An int list as the checked sizes of a contiguous layout. */
tl_status tl_arg_shape(const tl_call *call, int i, tl_dtype dtype, tl_layout *layout);
/* A list of dims as a set of `1 << dim`; raises for a repeat. None and [] give 0. */
tl_status tl_arg_dim_set(const tl_call *call, int i, int rank, uint32_t *dims);
/* A ScalarType, or `absent` for None. Refuses the dtypes that we lack. */
tl_status tl_arg_dtype(const tl_call *call, int i, tl_dtype absent, tl_dtype *dtype);
/* Every Device stands for the CPU, so that programs traced on a GPU run. Refuses "meta". */
tl_status tl_check_device(const tl_call *call, int i);
/* The four arguments from `first` on: dtype, layout, device and pin_memory. */
tl_status tl_arg_tensor_options(const tl_call *call, int first, tl_dtype absent, tl_dtype *dtype);

/* The plan function. */

/* Declares result `i` a new tensor, and gives its layout for the plan to fill in; sizes are checked
 * afterwards. A result that is left undeclared is the written argument if the schema says so
 * (`-> Tensor(a!)`), and otherwise None, for `run` to replace with a value that it owns. */
tl_layout *tl_plan_result(tl_call *call, int i);
/* Uninitialised memory that lives as long as the plan. NULL, with the message set, for no memory.
 */
void *tl_plan_alloc(tl_call *call, size_t bytes);
/* Declares `type *name`, the plan's main block. */
#define TL_NEW_PLAN(call, type, name)                                                              \
    type *name = tl_plan_alloc((call), sizeof(type));                                              \
    if (TL_UNLIKELY(!(name))) return TL_ERR_MEMORY
/* Optional, once the only result is declared: says that `run` can write any strides and (if
 * elementwise) any dtype. Returns the layout that `run` will find in its result: in an in-place or
 * `out=` form the destination's, which saves a copy. The destination then either holds the same
 * elements as an argument (elementwise operators only) or shares no memory with it. */
const tl_layout *tl_plan_any_destination(tl_call *call);

/* The run function. */

static inline tl_tensor *tl_result_tensor(const tl_call *call, int i) {
    return call->results[i].tensor;
}
/* Uninitialised, aligned, and freed when the call ends. NULL, with the message set, for no memory
 * (an overflow included). */
void *tl_scratch(tl_call *call, int64_t count, size_t item_size);
/* `tensor` itself if it is contiguous and of this dtype, or else such a copy that lives until the
 * call ends. A NULL tensor gives NULL. */
tl_status tl_contiguous_as(tl_call *call, const tl_tensor *tensor, tl_dtype dtype,
                           const tl_tensor **out);
/* The counterpart for a result: `result` itself, or an uninitialised contiguous stand-in of this
 * dtype that is copied into it when the call ends well. */
tl_status tl_contiguous_result(tl_call *call, tl_tensor *result, tl_dtype dtype, tl_tensor **out);

/* Direct operators. */

/* Retains `value` as the only result. Returns call->status, so it also ends a composition. */
static inline tl_status tl_return(tl_call *call, tl_value value) {
    call->results[0] = tl_retain(value);
    return call->status;
}
/* Stores a new, uninitialised tensor as result `i`. */
tl_status tl_new_result(tl_call *call, int i, const tl_layout *layout, tl_tensor **out);
/* Stores a view of all of `base` as result `i`, for the operator to narrow or rearrange. */
static inline tl_status tl_view_result(tl_call *call, int i, const tl_tensor *base,
                                       tl_tensor **out) {
    TL_TRY(tl_tensor_alias(base, out, call->err));
    call->results[i] = tl_tensor_value(*out);
    return TL_OK;
}

#endif
