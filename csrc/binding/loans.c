#include "binding/loans.h"

#include "binding/kept.h"

/* PyTorch is never imported here: whoever holds a tensor has done that. */
static bool is_torch_tensor(PyObject *object) {
    static PyObject *known_class; /* atomic */
    PyObject *tensor_class = __atomic_load_n(&known_class, __ATOMIC_ACQUIRE);
    if (!tensor_class) {
        PyObject *torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
        if (torch && PyModule_Check(torch))
            tensor_class = Py_XNewRef(PyDict_GetItemString(PyModule_GetDict(torch), "Tensor"));
        if (tensor_class) __atomic_store_n(&known_class, tensor_class, __ATOMIC_RELEASE);
    }
    return tensor_class && PyType_IsSubtype(Py_TYPE(object), (PyTypeObject *)tensor_class);
}

bool tl_is_tensor_object(PyObject *object) {
    return PyArray_Check(object) || is_torch_tensor(object) ||
           (!PyType_Check(object) && PyObject_HasAttrString(object, "__dlpack__"));
}

static tl_tensor *borrow_array(tl_loan *loan, PyArrayObject *array) {
    tl_borrowed_memory memory;
    bool addressable;
    if (!tl_describe_array(array, loan->name, &memory, &addressable)) return NULL;
    if (TL_UNLIKELY(!addressable)) {
        tl_access access = memory.access;
        loan->stand_in = tl_call_interop("addressable_copy", "(O)", array);
        if (!loan->stand_in ||
            !tl_describe_array((PyArrayObject *)loan->stand_in, loan->name, &memory, &addressable))
            return NULL;
        memory.access = access;
    }
    return tl_tensor_from_foreign(&memory);
}

static tl_tensor *borrow_numpy_scalar(tl_loan *loan) {
    PyObject *array = PyArray_FromScalar(loan->object, NULL);
    tl_tensor *tensor = array ? borrow_array(loan, (PyArrayObject *)array) : NULL;
    Py_XDECREF(array);
    return tensor;
}

static tl_tensor *borrow_dlpack(const tl_loan *loan) {
    tl_borrowed_memory memory;
    if (!tl_describe_dlpack(loan->object, loan->name, &memory)) return NULL;
    tl_tensor *tensor = tl_tensor_from_foreign(&memory);
    Py_DECREF((PyObject *)memory.owner);
    return tensor;
}

/* `description` is what _interop.describe_tensor returns. */
static tl_tensor *borrow_described(tl_loan *loan, PyObject *description) {
    tl_borrowed_memory memory = {.access = TL_WRITABLE};
    tl_layout *layout = &memory.layout;
    PyObject *address, *sizes, *strides;
    long long offset;
    int dtype, requires_grad;
    if (!PyArg_ParseTuple(description, "O!OLiO!O!p", &PyTuple_Type, &memory.owner, &address,
                          &offset, &dtype, &PyTuple_Type, &sizes, &PyTuple_Type, &strides,
                          &requires_grad) ||
        !tl_check_argument_rank(PyTuple_GET_SIZE(sizes), loan->name))
        return NULL;
    PyObject *addressed = PyTuple_GET_ITEM((PyObject *)memory.owner, 0);
    if (addressed != loan->object) loan->stand_in = Py_NewRef(addressed);
    layout->dtype = (tl_dtype)dtype;
    layout->rank = (int32_t)PyTuple_GET_SIZE(sizes);
    for (int d = 0; d < layout->rank; d++) {
        layout->sizes[d] = PyLong_AsLongLong(PyTuple_GET_ITEM(sizes, d));
        layout->strides[d] = PyLong_AsLongLong(PyTuple_GET_ITEM(strides, d));
    }
    memory.data = PyLong_AsVoidPtr(address);
    memory.lead = offset * tl_dtype_size(layout->dtype);
    tl_tensor *tensor = PyErr_Occurred() ? NULL : tl_tensor_from_foreign(&memory);
    if (tensor) tensor->requires_grad = requires_grad;
    return tensor;
}

static tl_tensor *borrow_object(tl_loan *loan, bool takes_gradients) {
    if (TL_LIKELY(PyArray_Check(loan->object)))
        return borrow_array(loan, (PyArrayObject *)loan->object);
    if (PyArray_IsScalar(loan->object, Generic)) return borrow_numpy_scalar(loan);
    loan->is_torch = is_torch_tensor(loan->object);
    if (!loan->is_torch) return borrow_dlpack(loan);
    PyObject *description =
        tl_call_interop("describe_tensor", "(Osi)", loan->object, loan->name, takes_gradients);
    tl_tensor *tensor = description ? borrow_described(loan, description) : NULL;
    Py_XDECREF(description);
    return tensor;
}

static bool make_room(tl_loans *loans) {
    if (TL_LIKELY(loans->count < loans->capacity)) return true;
    tl_loan *items = PyMem_Calloc(2 * loans->capacity, sizeof *items);
    if (!items) return PyErr_NoMemory() != NULL;
    memcpy(items, loans->items, loans->count * sizeof *items);
    if (loans->items != loans->first) PyMem_Free(loans->items);
    loans->items = items;
    loans->capacity *= 2;
    return true;
}

tl_tensor *tl_borrow(tl_loans *loans, PyObject *object, const char *name) {
    tl_tensor *tensor = tl_memo_find(&loans->tensors, object);
    if (tensor || !make_room(loans)) return tensor;
    tl_loan loan = {.object = object, .name = name};
    loan.tensor = borrow_object(&loan, loans->takes_gradients);
    if (!loan.tensor) {
        Py_XDECREF(loan.stand_in);
        return NULL;
    }
    Py_INCREF(object);
    loan.storage = loan.tensor->storage;
    loans->any_torch |= loan.is_torch;
    loans->any_stand_in |= loan.stand_in != NULL;
    loans->items[loans->count++] = loan;
    return tl_memo_add(&loans->tensors, object, loan.tensor) ? loan.tensor : NULL;
}

static bool succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}

static bool check_copies_are_apart(const tl_loans *loans) {
    bool any_written = false;
    for (size_t i = 0; i < loans->count; i++) any_written |= loans->items[i].storage->written;
    if (!any_written || loans->count == 1) return true;
    PyObject *listed = PyList_New(0);
    for (const tl_loan *loan = loans->items; listed && loan < loans->items + loans->count; loan++)
        if (!tl_append_new(listed, Py_BuildValue("(Osii)", loan->object, loan->name,
                                                 loan->storage->written, loan->stand_in != NULL)))
            Py_CLEAR(listed);
    return succeeded(tl_call_interop("check_apart", "(N)", listed));
}

static bool finish_write(const tl_loan *loan) {
    if (loan->storage->written && (loan->stand_in || loan->is_torch)) {
        PyObject *stand_in = loan->stand_in ? loan->stand_in : Py_None;
        if (!succeeded(tl_call_interop("finish_write", "(OO)", loan->object, stand_in)))
            return false;
    }
    return true;
}

bool tl_loans_finish_writes(tl_loans *loans) {
    if (TL_LIKELY(!loans->any_torch && !loans->any_stand_in)) return true;
    if (loans->any_stand_in && !check_copies_are_apart(loans)) return false;
    for (size_t i = 0; i < loans->count; i++)
        if (!finish_write(&loans->items[i])) return false;
    return true;
}

void tl_loans_advise(const tl_loans *loans, tl_error *err) {
    bool about_precision = strstr(err->message, "float64") && strstr(err->message, "float32");
    bool about_access = strstr(err->message, "read-only") != NULL;
    const char *advised = NULL;
    for (const tl_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        if (loan->name == advised) continue;
        if (about_precision && loan->tensor->layout.dtype == TL_FLOAT64)
            tl_error_append(err,
                            "\nArgument '%s' is float64: for a float32 model, convert it with %s.",
                            loan->name, loan->is_torch ? ".float()" : ".astype(np.float32)");
        else if (about_access && loan->storage->access == TL_READ_ONLY)
            tl_error_append(err, "\nArgument '%s' is read-only.", loan->name);
        else continue;
        advised = loan->name;
    }
}

static void secure_if_kept(tl_loans *loans, const tl_loan *loan) {
    if (loan->tensor->counted.references == 1 &&
        __atomic_load_n(&loan->storage->references, __ATOMIC_RELAXED) == 1)
        return;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool is_watched = false;
    if (!tl_keep_torch_memory(loan->storage, &is_watched)) PyErr_WriteUnraisable(loan->object);
    loans->any_unwatched |= !is_watched;
    PyErr_Restore(type, value, traceback);
}

void tl_loans_release(tl_loans *loans) {
    for (tl_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        if (TL_UNLIKELY(loan->is_torch)) secure_if_kept(loans, loan);
        tl_tensor_release(loan->tensor);
        Py_XDECREF(loan->stand_in);
        Py_DECREF(loan->object);
    }
    if (loans->items != loans->first) PyMem_Free(loans->items);
    tl_memo_release(&loans->tensors);
}
