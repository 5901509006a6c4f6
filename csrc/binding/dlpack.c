/* The consumer's side of DLPack, in its versioned and its older form. */
#include "binding/foreign.h"

/* The structures of the DLPack ABI, version 1. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *sizes, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_unversioned {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_unversioned *self);
} dl_unversioned;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum { DL_CPU = 1, DL_PINNED_HOST = 3 };
enum { DL_READ_ONLY = 1, DL_IS_COPY = 2 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };

static bool find_dtype(const dl_tensor *tensor, tl_dtype *dtype) {
    static const uint8_t codes[TL_DTYPE_LIMIT] = {
        [TL_UINT8] = DL_UINT,        [TL_INT8] = DL_INT,           [TL_INT16] = DL_INT,
        [TL_INT32] = DL_INT,         [TL_INT64] = DL_INT,          [TL_FLOAT16] = DL_FLOAT,
        [TL_FLOAT32] = DL_FLOAT,     [TL_FLOAT64] = DL_FLOAT,      [TL_BFLOAT16] = DL_BFLOAT,
        [TL_COMPLEX64] = DL_COMPLEX, [TL_COMPLEX128] = DL_COMPLEX, [TL_BOOL] = DL_BOOL,
        [TL_UINT16] = DL_UINT,       [TL_UINT32] = DL_UINT,        [TL_UINT64] = DL_UINT,
    };
    for (int number = 0; number < TL_DTYPE_LIMIT; number++) {
        *dtype = (tl_dtype)number;
        if (tl_dtype_exists(number) && codes[number] == tensor->type_code &&
            8 * tl_dtype_size(*dtype) == tensor->type_bits && tensor->type_lanes == 1)
            return true;
    }
    return false;
}

static bool refuse(const char *name, const char *what) {
    PyErr_Format(tl_unsupported_error, "argument '%s' is a DLPack tensor %s", name, what);
    return false;
}

static bool describe_tensor(const dl_tensor *tensor, const char *name, tl_borrowed_memory *memory) {
    tl_layout *layout = &memory->layout;
    tl_dtype dtype;
    if (tensor->device_type != DL_CPU && tensor->device_type != DL_PINNED_HOST)
        return refuse(name, "on another device: move it to the CPU");
    if (!find_dtype(tensor, &dtype)) return refuse(name, "of a dtype that is not supported");
    if (!tl_check_argument_rank(tensor->rank, name)) return false;
    tl_contiguous_layout(layout, dtype, tensor->rank, tensor->sizes);
    for (int d = 0; tensor->strides && d < layout->rank; d++)
        layout->strides[d] = tensor->strides[d];
    memory->data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
    memory->lead = 0;
    if ((uintptr_t)memory->data % (uintptr_t)tl_dtype_size(tl_dtype_real(dtype)) != 0)
        return refuse(name, "that is not aligned: pass np.from_dlpack() of it");
    return true;
}

static PyObject *export_capsule(PyObject *producer) {
    PyObject *method = PyObject_GetAttrString(producer, "__dlpack__");
    PyObject *keywords = method ? Py_BuildValue("{s(ii)}", "max_version", 1, 0) : NULL;
    PyObject *capsule = keywords ? PyObject_VectorcallDict(method, NULL, 0, keywords) : NULL;
    if (keywords && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(keywords);
    Py_XDECREF(method);
    return capsule;
}

static bool describe_capsule(PyObject *capsule, const char *name, tl_borrowed_memory *memory) {
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dl_versioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major != 1) return refuse(name, "of an unknown version");
        /* A write to a copy would be lost. */
        memory->access = managed->flags & (DL_READ_ONLY | DL_IS_COPY) ? TL_READ_ONLY : TL_WRITABLE;
        return describe_tensor(&managed->tensor, name, memory);
    }
    const dl_unversioned *managed = PyCapsule_GetPointer(capsule, "dltensor");
    /* It cannot say that it is immutable, as a JAX array is. */
    memory->access = TL_READ_ONLY;
    return managed && describe_tensor(&managed->tensor, name, memory);
}

/* The capsule is never marked as used, so its own destructor calls the producer's deleter. */
bool tl_describe_dlpack(PyObject *producer, const char *name, tl_borrowed_memory *memory) {
    PyObject *capsule = export_capsule(producer);
    if (capsule && !describe_capsule(capsule, name, memory)) Py_CLEAR(capsule);
    memory->owner = capsule;
    return capsule != NULL;
}
