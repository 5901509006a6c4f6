#include "binding/foreign.h"

#include "base/checked.h"

static void release_owner(void *owner) {
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)owner);
    PyGILState_Release(state);
}

PyObject *tl_foreign_owner(const tl_storage *storage) {
    return storage->release == release_owner ? storage->owner : NULL;
}

tl_tensor *tl_tensor_from_foreign(tl_borrowed_memory *memory) {
    tl_error err;
    tl_tensor *tensor = NULL;
    memory->release = release_owner;
    Py_INCREF((PyObject *)memory->owner);
    return tl_succeeded(tl_tensor_borrow(memory, &tensor, &err), &err) ? tensor : NULL;
}

bool tl_check_argument_rank(int64_t rank, const char *name) {
    if (rank >= 0 && rank <= TL_MAX_RANK) return true;
    PyErr_Format(tl_unsupported_error, "argument '%s' has %lld dimensions, and the limit is %d",
                 name, (long long)rank, TL_MAX_RANK);
    return false;
}

static bool dtype_of_array(PyArrayObject *array, const char *name, tl_dtype *dtype) {
    switch (PyArray_TYPE(array)) {
    case NPY_FLOAT: *dtype = TL_FLOAT32; return true;
    case NPY_DOUBLE: *dtype = TL_FLOAT64; return true;
    case NPY_HALF: *dtype = TL_FLOAT16; return true;
    case NPY_BOOL: *dtype = TL_BOOL; return true;
    case NPY_UBYTE: *dtype = TL_UINT8; return true;
    case NPY_BYTE: *dtype = TL_INT8; return true;
    case NPY_SHORT: *dtype = TL_INT16; return true;
    case NPY_INT: *dtype = TL_INT32; return true;
    case NPY_LONG: *dtype = sizeof(long) == sizeof(int64_t) ? TL_INT64 : TL_INT32; return true;
    case NPY_LONGLONG: *dtype = TL_INT64; return true;
    case NPY_USHORT: *dtype = TL_UINT16; return true;
    case NPY_UINT: *dtype = TL_UINT32; return true;
    case NPY_ULONG: *dtype = sizeof(long) == sizeof(int64_t) ? TL_UINT64 : TL_UINT32; return true;
    case NPY_ULONGLONG: *dtype = TL_UINT64; return true;
    case NPY_CFLOAT: *dtype = TL_COMPLEX64; return true;
    case NPY_CDOUBLE: *dtype = TL_COMPLEX128; return true;
    default: break;
    }
    *dtype = TL_BFLOAT16;
    if (strcmp(PyArray_DESCR(array)->typeobj->tp_name, "ml_dtypes.bfloat16") == 0) return true;
    PyErr_Format(PyExc_TypeError, "argument '%s' has dtype %S, which no tensor can have", name,
                 PyArray_DESCR(array));
    return false;
}

bool tl_describe_array(PyArrayObject *array, const char *name, tl_borrowed_memory *memory,
                       bool *addressable) {
    tl_layout *layout = &memory->layout;
    layout->rank = PyArray_NDIM(array);
    if (!dtype_of_array(array, name, &layout->dtype) || !tl_check_argument_rank(layout->rank, name))
        return false;
    memory->owner = (PyObject *)array;
    memory->data = PyArray_BYTES(array);
    memory->lead = 0;
    memory->access = PyArray_ISWRITEABLE(array) ? TL_WRITABLE : TL_READ_ONLY;

    int64_t size = tl_dtype_size(layout->dtype);
    int shift = __builtin_ctzll((uint64_t)size);
    int64_t misfit =
        (int64_t)(uintptr_t)memory->data & (tl_dtype_size(tl_dtype_real(layout->dtype)) - 1);
    for (int d = 0; d < layout->rank; d++) {
        int64_t stride = PyArray_STRIDE(array, d);
        layout->sizes[d] = PyArray_DIM(array, d);
        layout->strides[d] = stride >> shift;
        if (layout->sizes[d] > 1) misfit |= stride & (size - 1);
    }
    *addressable = misfit == 0 && PyArray_ISNOTSWAPPED(array);
    return true;
}

/* The base of an array over our memory. It exports that memory, since NumPy asks for a writable
 * buffer before it lets `flags.writeable` be set again. */
typedef struct storage_object {
    PyObject_HEAD
    tl_storage *storage;
} storage_object;

static void storage_object_free(PyObject *self) {
    tl_storage_release(((storage_object *)self)->storage);
    PyObject_Free(self);
}

static int storage_object_export(PyObject *self, Py_buffer *view, int flags) {
    const tl_storage *storage = ((storage_object *)self)->storage;
    return PyBuffer_FillInfo(view, self, storage->data, storage->bytes,
                             storage->access != TL_WRITABLE, flags);
}

static PyBufferProcs storage_buffer = {.bf_getbuffer = storage_object_export};
static PyTypeObject storage_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "tvmlite._core.Storage",
    .tp_basicsize = sizeof(storage_object),
    .tp_dealloc = storage_object_free,
    .tp_as_buffer = &storage_buffer,
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

bool tl_foreign_initialize(void) { return PyType_Ready(&storage_type) == 0; }

/* A view of a caller's array gets that array as its base. NumPy collapses such chains, so feeding
 * results back in does not pile up owners. */
static PyObject *base_for(tl_storage *storage) {
    PyObject *owner = tl_foreign_owner(storage);
    if (owner && PyArray_Check(owner)) return Py_NewRef(owner);
    storage_object *base = PyObject_New(storage_object, &storage_type);
    if (base) base->storage = tl_storage_retain(storage);
    return (PyObject *)base;
}

PyObject *tl_array_over(tl_storage *storage, char *data, const tl_layout *layout) {
    static const int numpy_types[TL_DTYPE_LIMIT] = {
        [TL_UINT8] = NPY_UINT8,        [TL_INT8] = NPY_INT8,      [TL_INT16] = NPY_INT16,
        [TL_INT32] = NPY_INT32,        [TL_INT64] = NPY_INT64,    [TL_FLOAT16] = NPY_HALF,
        [TL_FLOAT32] = NPY_FLOAT,      [TL_FLOAT64] = NPY_DOUBLE, [TL_COMPLEX64] = NPY_CFLOAT,
        [TL_COMPLEX128] = NPY_CDOUBLE, [TL_BOOL] = NPY_BOOL,      [TL_BFLOAT16] = NPY_INT16,
        [TL_UINT16] = NPY_UINT16,      [TL_UINT32] = NPY_UINT32,  [TL_UINT64] = NPY_UINT64,
    };
    npy_intp sizes[TL_MAX_RANK], strides[TL_MAX_RANK];
    for (int d = 0; d < layout->rank; d++) {
        sizes[d] = layout->sizes[d];
        strides[d] = tl_wrapping_mul(layout->strides[d], tl_dtype_size(layout->dtype));
    }
    PyObject *array = PyArray_NewFromDescr(
        &PyArray_Type, PyArray_DescrFromType(numpy_types[layout->dtype]), layout->rank, sizes,
        strides, data, storage->access == TL_WRITABLE ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (!array) return NULL;
    PyObject *base = base_for(storage);
    if (!base || PyArray_SetBaseObject((PyArrayObject *)array, base) < 0) Py_CLEAR(array);
    return array;
}
