/* tvmlite's C API: load a model's file, and call its methods on your own buffers. It needs neither
 * Python nor PyTorch. docs/c-api.md is the guide.
 *
 * Any number of threads may use one module at once. Calls that touch its state take turns. */
#ifndef TVMLITE_H
#define TVMLITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TVMLITE_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum tvmlite_status {
    TVMLITE_OK = 0,
    TVMLITE_ERROR_EXECUTION,   /* PyTorch would raise too; the script's own `raise` included */
    TVMLITE_ERROR_UNSUPPORTED, /* PyTorch can do this and tvmlite cannot */
    TVMLITE_ERROR_ARGUMENT,    /* no such method, or arguments that do not fit it */
    TVMLITE_ERROR_FORMAT,      /* the file is damaged, too new or of another kind */
    TVMLITE_ERROR_IO,
    TVMLITE_ERROR_MEMORY,
    TVMLITE_ERROR_INTERNAL,
    TVMLITE_ERROR_CANCELLED, /* only from tvmlite_call_cancellable */
} tvmlite_status;

/* Numbered as in TorchScript. */
typedef enum tvmlite_dtype {
    TVMLITE_UINT8 = 0,
    TVMLITE_INT8 = 1,
    TVMLITE_INT16 = 2,
    TVMLITE_INT32 = 3,
    TVMLITE_INT64 = 4,
    TVMLITE_FLOAT16 = 5,
    TVMLITE_FLOAT32 = 6,
    TVMLITE_FLOAT64 = 7,
    TVMLITE_COMPLEX64 = 9,
    TVMLITE_COMPLEX128 = 10,
    TVMLITE_BOOL = 11,
    TVMLITE_BFLOAT16 = 15,
    TVMLITE_UINT16 = 27,
    TVMLITE_UINT32 = 28,
    TVMLITE_UINT64 = 29,
} tvmlite_dtype;

/* An argument's elements are read and written where they lie, and must be aligned to their dtype.
 * They must stay valid while a result is a view of them, and for as long as the program keeps the
 * argument in its state. If `release` is set, it is called with `owner`, exactly once and on any
 * thread, as soon as neither is so, also when the call fails. */
typedef struct tvmlite_tensor {
    void *data; /* the element at index 0 */
    tvmlite_dtype dtype;
    int rank;
    const int64_t *sizes;
    const int64_t *strides; /* in elements; in an argument, NULL means contiguous */
    bool read_only;         /* so is a result that is one of the model's weights */
    void (*release)(void *owner);
    void *owner;
} tvmlite_tensor;

typedef enum tvmlite_kind {
    TVMLITE_KIND_NONE = 0,
    TVMLITE_KIND_BOOL,    /* `integer` is 0 or 1 */
    TVMLITE_KIND_INT,     /* `integer` */
    TVMLITE_KIND_FLOAT,   /* `real` */
    TVMLITE_KIND_COMPLEX, /* `real` and `imaginary` */
    TVMLITE_KIND_STRING,  /* `count` bytes at `string`; in a result a NUL follows them */
    TVMLITE_KIND_TENSOR,  /* `tensor` */
    TVMLITE_KIND_LIST,    /* `count` values at `items` */
    TVMLITE_KIND_TUPLE,   /* likewise */
    TVMLITE_KIND_DICT,    /* `count` pairs at `items`, key and value in turn */
    /* `tensor`, with PyTorch's requires_grad set, for a script that differentiates its argument
     * without asking for that itself. It is never in a result. */
    TVMLITE_KIND_TENSOR_REQUIRING_GRAD,
} tvmlite_kind;

/* A device is a string. An object is a dict of its fields, and so is an enum's member, with the
 * keys "name" and "value".
 *
 * What is passed in is converted to the type that the model declares: an int or a bool to a wider
 * kind of number, an int to a bool, a list to a tuple or back, and a string to the enum's member of
 * that name. A float never becomes an int. */
typedef struct tvmlite_value {
    tvmlite_kind kind;
    int64_t integer;
    double real, imaginary;
    size_t count;
    const char *string;
    const struct tvmlite_value *items;
    tvmlite_tensor tensor;
} tvmlite_value;

typedef struct tvmlite_module tvmlite_module;

/* The TVMLITE_VERSION of the library that is running. */
const char *tvmlite_version(void);

/* Why the last function that failed on this thread did. */
const char *tvmlite_last_error(void);

/* On failure, a function that gives a pointer through its last parameter sets that to NULL. */

/* Opens TorchScript (.pt, .ptl), an exported program (.pt2) or a .tvml file; the content tells
 * which. The module keeps nothing of the file. */
tvmlite_status tvmlite_load(const char *path, tvmlite_module **module);

/* The options of Python's tvmlite.load, as text. Those that take names may be repeated.
 *
 *   "mutable"   the dotted path of an attribute or a submodule that is to stay assignable
 *   "methods"   the name of a method; only those that are named are compiled
 *   "weights"   "float16", "bfloat16", "int8" or "int4": the width to narrow weights to; lossy
 *   "strict"    "false" lets an unsupported operator fail only the calls that reach it
 *   "optimize"  "false" only folds dead branches
 *   "disable"   the name of a pass to leave out */
typedef struct tvmlite_option {
    const char *name, *value;
} tvmlite_option;

tvmlite_status tvmlite_load_with_options(const char *path, const tvmlite_option *options,
                                         size_t count, tvmlite_module **module);
/* From a file's contents, which may be freed as soon as this returns. */
tvmlite_status tvmlite_load_memory(const void *bytes, size_t size, const tvmlite_option *options,
                                   size_t count, tvmlite_module **module);

/* Writes a .tvml file, with every method and the current state. A new file is renamed over the old
 * one, which a failure therefore leaves whole. */
tvmlite_status tvmlite_save(tvmlite_module *module, const char *path);
/* Gives the same bytes to `write`, piece by piece. If that says false, it is TVMLITE_ERROR_IO. */
tvmlite_status tvmlite_save_stream(tvmlite_module *module,
                                   bool (*write)(void *data, const void *bytes, size_t size),
                                   void *data);

/* A module with the same weights, and a copy of the state for its own. */
tvmlite_status tvmlite_copy(tvmlite_module *module, tvmlite_module **copy);
/* Runs `method`, or for NULL what calling the module runs in Python: its hooks and `forward`.
 * Arguments beyond `count` take their defaults. Of a method's overloads, the first that fits runs.
 * The result outlives later calls and the module; a tensor in it that is a view of the state
 * changes with the state, as in PyTorch. */
tvmlite_status tvmlite_call(tvmlite_module *module, const char *method, const tvmlite_value *args,
                            size_t count, tvmlite_value **result);
/* The same, except that it asks `should_stop(data)` before it starts and then about every 40 ms,
 * always on the calling thread. Once that says true, the call ends with TVMLITE_ERROR_CANCELLED.
 * The module can still be used, and what the call has written so far stays written. */
tvmlite_status tvmlite_call_cancellable(tvmlite_module *module, const char *method,
                                        const tvmlite_value *args, size_t count,
                                        bool (*should_stop)(void *data), void *data,
                                        tvmlite_value **result);

/* What a call has noted in order to give gradients. It keeps nothing of the arguments, and outlives
 * the result and the module. One thread at a time may use it. */
typedef struct tvmlite_pullback tvmlite_pullback;

/* As tvmlite_call, and gives the means to differentiate the result with respect to every floating
 * tensor among the arguments. This is torch.func.vjp. A failure sets both pointers to NULL. */
tvmlite_status tvmlite_vjp(tvmlite_module *module, const char *method, const tvmlite_value *args,
                           size_t count, tvmlite_value **result, tvmlite_pullback **pullback);
/* The gradients of the sum of `cotangent` times the result, as a result: a tuple with an item for
 * each of the method's parameters, and None for all that is not a floating tensor. `cotangent` has
 * the structure of the result. In it, None or a missing key stands for zeros, and a number for a
 * 0-d tensor. It may be called any number of times. */
tvmlite_status tvmlite_pull(tvmlite_pullback *pullback, const tvmlite_value *cotangent,
                            tvmlite_value **gradients);

/* The value under a string key. NULL if there is none, or if `dict` is NULL or no dict. */
const tvmlite_value *tvmlite_find(const tvmlite_value *dict, const char *key);
/* Copies between two tensors of one shape that do not overlap, whatever their strides and dtypes:
 * from a result into your own array, say. It calls no `release`. */
tvmlite_status tvmlite_copy_tensor(const tvmlite_tensor *to, const tvmlite_tensor *from);

/* Reads an attribute by its dotted path, such as "encoder.width", as a result. */
tvmlite_status tvmlite_get_attribute(tvmlite_module *module, const char *path,
                                     tvmlite_value **result);
/* Assigns one that the program writes or that the option "mutable" names. Tensors are copied, and
 * released before this returns. */
tvmlite_status tvmlite_set_attribute(tvmlite_module *module, const char *path,
                                     const tvmlite_value *value);
/* The files that were stored beside the model, as a dict of their contents by name. */
tvmlite_status tvmlite_extra_files(tvmlite_module *module, tvmlite_value **result);

typedef enum tvmlite_type_kind {
    TVMLITE_TYPE_ANY = 0,
    TVMLITE_TYPE_NONE,
    TVMLITE_TYPE_BOOL,
    TVMLITE_TYPE_INT,
    TVMLITE_TYPE_FLOAT,
    TVMLITE_TYPE_COMPLEX,
    TVMLITE_TYPE_NUMBER, /* any of those four */
    TVMLITE_TYPE_STRING,
    TVMLITE_TYPE_DEVICE,
    TVMLITE_TYPE_TENSOR,
    TVMLITE_TYPE_LIST,  /* one item: the type of all */
    TVMLITE_TYPE_TUPLE, /* an item for each place */
    TVMLITE_TYPE_DICT,  /* the type of the keys, and that of the values */
    TVMLITE_TYPE_UNION, /* an item for each choice; Optional[T] is a union of T and None */
    TVMLITE_TYPE_OBJECT,
    TVMLITE_TYPE_ENUM,
} tvmlite_type_kind;

/* The parts of a description are lists, joined by `next`. Later versions may add members at the
 * ends of these five structures, so never make one yourself. */

typedef struct tvmlite_type {
    const struct tvmlite_type *next;
    tvmlite_type_kind kind;
    const char *text;  /* as in an annotation: "Dict[str, Optional[Tensor]]" */
    const char *field; /* in a NamedTuple, this item's name; otherwise NULL */
    const struct tvmlite_type *items;
} tvmlite_type;

typedef struct tvmlite_parameter {
    const struct tvmlite_parameter *next;
    const char *name;
    const tvmlite_type *type;
    const tvmlite_value *default_value; /* NULL if it has none; it may be passed as the argument */
} tvmlite_parameter;

typedef struct tvmlite_method {
    const struct tvmlite_method *next;
    const char *name; /* the overloads of f are f__0, f__1 and so on */
    const tvmlite_parameter *parameters;
    const tvmlite_type *result;
    bool is_supported; /* if not, a call says which operators are missing */
    bool uses_state;
} tvmlite_method;

typedef struct tvmlite_attribute {
    const struct tvmlite_attribute *next;
    const char *path;
    const tvmlite_type *type;
    bool is_readable; /* a weight that was folded into another is not */
    bool is_assignable;
} tvmlite_attribute;

typedef struct tvmlite_description {
    const char *name;    /* of the model's class or function */
    const char *warning; /* what Python warns of as it loads this model, or NULL */
    const tvmlite_method *methods;
    const tvmlite_attribute *attributes; /* those of submodules too */
} tvmlite_description;

/* The description outlives the module. */
tvmlite_status tvmlite_describe(tvmlite_module *module, tvmlite_description **description);

/* These accept NULL. */
void tvmlite_free_description(tvmlite_description *description);
void tvmlite_free_pullback(tvmlite_pullback *pullback);
void tvmlite_free_result(tvmlite_value *result);
void tvmlite_free(tvmlite_module *module);

/* How many threads one call may use, from 1 to 256. */
tvmlite_status tvmlite_set_num_threads(int count);
int tvmlite_get_num_threads(void);
/* Seeds the process's one generator of random numbers. They are not PyTorch's. */
void tvmlite_manual_seed(uint64_t seed);
/* The OpenBLAS to load when an operator first needs one, or NULL for the system's. That is the
 * default, except in the wheel, which has its own. Call it before anything else. The host may use
 * the same library, so its threads are left as they are. */
void tvmlite_set_blas_library(const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
