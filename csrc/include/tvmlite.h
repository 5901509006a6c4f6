/* tvmlite's C API: load a model's file, and call its methods on your own buffers. It needs neither
 * Python nor PyTorch. `make lib` builds libtvmlite.so; examples/call_from_c.c uses it.
 *
 * Any number of threads may use one module at once. Calls that touch its state take turns. */
#ifndef TVMLITE_H
#define TVMLITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
} tvmlite_kind;

/* A device is returned as a string, and an object or an enum's member as a dict of its fields.
 * They cannot be passed in. */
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

/* Why the last function that failed on this thread did. */
const char *tvmlite_last_error(void);

/* On failure, these set `*module`, `*copy` and `*result` to NULL. */

/* Opens TorchScript (.pt, .ptl), an exported program (.pt2) or a .tvml file; the content tells
 * which. The module keeps nothing of the file. */
tvmlite_status tvmlite_load(const char *path, tvmlite_module **module);
/* A module with the same weights, and a copy of the state for its own. */
tvmlite_status tvmlite_copy(tvmlite_module *module, tvmlite_module **copy);
/* Runs `method`, or for NULL what calling the module runs in Python: its hooks and `forward`.
 * Arguments beyond `count` take their defaults. The result outlives later calls and the module; a
 * tensor in it that is a view of the state changes with the state, as in PyTorch. */
tvmlite_status tvmlite_call(tvmlite_module *module, const char *method, const tvmlite_value *args,
                            size_t count, tvmlite_value **result);
/* The same, except that it asks `should_stop(data)` before it starts and then about every 40 ms,
 * always on the calling thread. Once that says true, the call ends with TVMLITE_ERROR_CANCELLED.
 * The module can still be used, and what the call has written so far stays written. */
tvmlite_status tvmlite_call_cancellable(tvmlite_module *module, const char *method,
                                        const tvmlite_value *args, size_t count,
                                        bool (*should_stop)(void *data), void *data,
                                        tvmlite_value **result);

/* Both accept NULL. */
void tvmlite_free_result(tvmlite_value *result);
void tvmlite_free(tvmlite_module *module);

/* How many threads one call may use, from 1 to 256. */
tvmlite_status tvmlite_set_num_threads(int count);
/* The OpenBLAS to load when an operator first needs one; the default is the system's. Call it
 * before anything else. The host may use the same library, so its threads are left as they are. */
void tvmlite_set_blas_library(const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
