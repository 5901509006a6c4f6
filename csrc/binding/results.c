#include "binding/results.h"

#include "binding/visit.h"

#include "values/quantized.h"
#include "values/scalar.h"

typedef struct exporter {
    tl_value whole;
    const tl_loans *loans; /* NULL once they are in `objects` */
    bool as_torch, needs_text;
    int depth;
    tl_memo objects; /* by tensor; and by storage, the owner that its torch tensors share */
    /* A list that keeps those alive, as a dict may drop one: 1 and True are one key in Python. */
    PyObject *kept;
    /* Once the first is met: for each constant storage in the whole, a `constant_copy`. */
    tl_memo copies;
    struct constant_copy *last_copy;
} exporter;

/* The part of a constant storage that the result addresses. Results that are views of one constant
 * are views of one copy. */
typedef struct constant_copy {
    int64_t begin, end;
    tl_storage *storage; /* NULL until it is needed */
    struct constant_copy *previous;
} constant_copy;

static PyObject *export_value(exporter *e, tl_value value, const tl_type *type);

static PyObject *fail_too_deep(void) {
    return PyErr_Format(tl_unsupported_error, "the result is nested too deeply");
}

static bool cover_if_constant(void *data, tl_value value) {
    exporter *e = data;
    if (!tl_is_tensor(value) || value.tensor->storage->access != TL_CONSTANT) return true;
    const tl_storage *source = value.tensor->storage;
    constant_copy *copy = tl_memo_find(&e->copies, source);
    if (!copy) {
        copy = PyMem_Malloc(sizeof *copy);
        if (!copy) return PyErr_NoMemory() != NULL;
        *copy = (constant_copy){.begin = source->bytes, .previous = e->last_copy};
        e->last_copy = copy;
        if (!tl_memo_add(&e->copies, source, copy)) return false;
    }
    int64_t low, high, offset = value.tensor->data - source->data;
    if (tl_byte_extent(&value.tensor->layout, &low, &high) && low < high) {
        copy->begin = TL_MIN(copy->begin, offset + low);
        copy->end = TL_MAX(copy->end, offset + high);
    }
    return true;
}

static const constant_copy *copy_constant(exporter *e, const tl_storage *source) {
    if (!e->last_copy && !tl_visit_values(e->whole, cover_if_constant, e)) return NULL;
    constant_copy *copy = tl_memo_find(&e->copies, source);
    if (!copy) return (constant_copy *)fail_too_deep();
    if (copy->storage) return copy;
    /* Rounding down keeps views of a wider dtype aligned. */
    copy->begin = TL_MIN(copy->begin, copy->end) & -(int64_t)sizeof(tl_element);
    tl_error err;
    if (!tl_succeeded(tl_storage_new(copy->end - copy->begin, &copy->storage, &err), &err))
        return NULL;
    if (copy->end > copy->begin)
        memcpy(copy->storage->data, source->data + copy->begin, (size_t)copy->storage->bytes);
    return copy;
}

static bool remember(exporter *e, const void *key, PyObject *object) {
    if (!e->kept) e->kept = PyList_New(0);
    return e->kept && PyList_Append(e->kept, object) == 0 && tl_memo_add(&e->objects, key, object);
}

/* Torch tensors over one storage of ours are made as views of one tensor, so that PyTorch knows
 * that they share it. The owner is borrowed. */
static PyObject *common_owner(exporter *e, tl_storage *storage, tl_dtype dtype) {
    PyObject *owner = tl_memo_find(&e->objects, storage);
    if (owner) return owner;
    tl_layout all;
    tl_contiguous_layout(&all, dtype, 1, &(int64_t){storage->bytes / tl_dtype_size(dtype)});
    PyObject *whole =
        tl_call_interop("make_tensor", "(NiOi)", tl_array_over(storage, storage->data, &all),
                        (int)dtype, Py_None, 0);
    owner = Py_BuildValue("(N)", whole);
    bool remembered = owner && remember(e, storage, owner);
    Py_XDECREF(owner);
    return remembered ? owner : NULL;
}

static PyObject *view_of(exporter *e, tl_storage *storage, char *data, const tl_layout *layout,
                         bool may_have_siblings) {
    PyObject *array = tl_array_over(storage, data, layout);
    if (!array) return NULL;
    if (!e->as_torch)
        return layout->dtype == TL_BFLOAT16 ? tl_call_interop("as_bfloat16", "(N)", array) : array;
    PyObject *owner = tl_foreign_owner(storage);
    bool is_common =
        may_have_siblings && !storage->release &&
        (storage->bytes % tl_dtype_size(layout->dtype) == 0 || tl_memo_find(&e->objects, storage));
    if (is_common && !(owner = common_owner(e, storage, layout->dtype))) {
        Py_DECREF(array);
        return NULL;
    }
    return tl_call_interop("make_tensor", "(NiOL)", array, (int)layout->dtype,
                           owner ? owner : Py_None, (long long)(data - storage->data));
}

/* An argument that the program returns is the caller's own object, if that is of the right kind. */
static bool remember_arguments(exporter *e) {
    const tl_loans *loans = e->loans;
    e->loans = NULL;
    for (const tl_loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
        bool fits = e->as_torch ? loan->is_torch : PyArray_CheckExact(loan->object);
        if (fits && !loan->stand_in && !tl_memo_add(&e->objects, loan->tensor, loan->object))
            return false;
    }
    return true;
}

static PyObject *export_tensor(exporter *e, const tl_tensor *tensor) {
    if (tensor->is_argument && e->loans && !remember_arguments(e)) return NULL;
    PyObject *object = tl_memo_find(&e->objects, tensor);
    if (object) return Py_NewRef(object);
    tl_storage *storage = tensor->storage;
    char *data = tensor->data;
    bool may_have_siblings =
        !tl_is_tensor(e->whole) && __atomic_load_n(&storage->references, __ATOMIC_RELAXED) > 1;
    if (TL_UNLIKELY(storage->access == TL_CONSTANT)) {
        const constant_copy *copy = copy_constant(e, storage);
        if (!copy) return NULL;
        int64_t offset = tl_numel(&tensor->layout) ? data - storage->data - copy->begin : 0;
        storage = copy->storage;
        data = storage->data + offset;
    }
    object = view_of(e, storage, data, &tensor->layout, may_have_siblings);
    if (object && !tl_is_tensor(e->whole) && !remember(e, tensor, object)) Py_CLEAR(object);
    return object;
}

/* The type that describes a container: `type` itself, or the member of a union that it fits. */
static const tl_type *container_type(const tl_type *type, tl_value value, tl_type_kind kind) {
    if (!type || type->kind == kind) return type;
    for (int i = 0; type->kind == TL_TYPE_UNION && i < type->count; i++)
        if (type->items[i]->kind == kind && tl_value_has_type(value, type->items[i]))
            return type->items[i];
    return NULL;
}

static const tl_type *item_type(const tl_type *type, int64_t i) {
    return type && i < type->count ? type->items[i] : NULL;
}

/* Takes `items`. */
static PyObject *name_tuple(PyObject *items, const tl_type *type) {
    PyObject *fields = PyList_New(0);
    for (int i = 0; fields && i < type->count; i++)
        if (!tl_append_new(fields, tl_str_or_none(type->field_names[i]))) Py_CLEAR(fields);
    return tl_call_interop("make_named_tuple", "(NNN)", tl_str_or_none(type->name), fields, items);
}

static PyObject *export_sequence(exporter *e, tl_value value, const tl_type *type) {
    bool is_list = value.tag == TL_TAG_LIST;
    int64_t count = value.list->count;
    type = container_type(type, value, is_list ? TL_TYPE_LIST : TL_TYPE_TUPLE);
    PyObject *items = is_list ? PyList_New(count) : PyTuple_New(count);
    for (int64_t i = 0; items && i < count; i++) {
        PyObject *item = export_value(e, value.list->items[i], item_type(type, is_list ? 0 : i));
        if (item) PySequence_Fast_ITEMS(items)[i] = item;
        else Py_CLEAR(items);
    }
    bool named = items && !is_list && type && type->field_names && type->count == count;
    return named ? name_tuple(items, type) : items;
}

static PyObject *export_dict(exporter *e, const tl_dict *dict, const tl_type *type) {
    PyObject *result = PyDict_New();
    const tl_dict_entry *entry;
    for (int64_t at = 0; result && (entry = tl_dict_next(dict, &at));) {
        if (tl_is_tensor(entry->key) && !e->as_torch) {
            Py_DECREF(result);
            return PyErr_Format(tl_unsupported_error,
                                "NumPy arrays cannot be the keys of a dict: pass a torch tensor, "
                                "and results are torch tensors too");
        }
        PyObject *key = export_value(e, entry->key, NULL);
        PyObject *value = key ? export_value(e, entry->value, item_type(type, 1)) : NULL;
        if (!value || PyDict_SetItem(result, key, value) < 0) Py_CLEAR(result);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return result;
}

static PyObject *export_string(const tl_string *string) {
    return PyUnicode_DecodeUTF8(string->bytes, string->length, "surrogateescape");
}

static PyObject *export_text(const tl_string *string) {
    PyObject *text = PyUnicode_DecodeUTF8(string->bytes, string->length, NULL);
    if (text || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) return text;
    PyErr_Clear();
    tl_set_exception(TL_ERR_RUNTIME,
                     "the result holds a str that is not UTF-8. TorchScript counts a str in bytes, "
                     "so an index or a slice can split a character");
    return NULL;
}

static PyObject *export_object(exporter *e, const tl_object *object, const char *maker) {
    PyObject *fields = export_dict(e, object->fields, NULL);
    if (!fields) return NULL;
    if (tl_string_is(object->class_name, TL_QUANTIZED_CLASS)) {
        Py_SETREF(fields, tl_call_quantized("make_tensor", fields));
        return fields;
    }
    return tl_call_interop(maker, "(NN)", export_string(object->class_name), fields);
}

static PyObject *export_by_tag(exporter *e, tl_value value, const tl_type *type) {
    switch (value.tag) {
    case TL_TAG_TENSOR: return export_tensor(e, value.tensor);
    case TL_TAG_BOOL: return PyBool_FromLong(value.i);
    case TL_TAG_INT: return PyLong_FromLongLong(value.i);
    case TL_TAG_FLOAT: return PyFloat_FromDouble(value.f);
    case TL_TAG_COMPLEX: return PyComplex_FromDoubles(value.boxed->real, value.boxed->imag);
    case TL_TAG_STRING: return (e->needs_text ? export_text : export_string)(value.string);
    case TL_TAG_DEVICE: return tl_call_interop("make_device", "(N)", export_string(value.string));
    case TL_TAG_LIST:
    case TL_TAG_TUPLE: return export_sequence(e, value, type);
    case TL_TAG_DICT: return export_dict(e, value.dict, container_type(type, value, TL_TYPE_DICT));
    case TL_TAG_OBJECT: return export_object(e, value.object, "make_object");
    case TL_TAG_ENUM: return export_object(e, value.object, "make_enum_member");
    default: Py_RETURN_NONE;
    }
}

static PyObject *export_value(exporter *e, tl_value value, const tl_type *type) {
    if (e->depth >= TL_MAX_NESTING) return fail_too_deep();
    e->depth++;
    PyObject *object = export_by_tag(e, value, type);
    e->depth--;
    return object;
}

static PyObject *export_whole(tl_value value, const tl_type *type, const tl_loans *loans,
                              bool needs_text) {
    exporter e;
    e.needs_text = needs_text;
    e.whole = value;
    e.loans = loans;
    e.as_torch = loans && loans->any_torch;
    e.depth = 0;
    e.kept = NULL;
    e.last_copy = NULL;
    tl_memo_start(&e.objects);
    tl_memo_start(&e.copies);
    PyObject *object = export_value(&e, value, type);
    while (e.last_copy) {
        constant_copy *copy = e.last_copy;
        e.last_copy = copy->previous;
        if (copy->storage) tl_storage_release(copy->storage);
        PyMem_Free(copy);
    }
    Py_XDECREF(e.kept);
    tl_memo_release(&e.objects);
    tl_memo_release(&e.copies);
    return object;
}

PyObject *tl_value_to_python(tl_value value, const tl_type *type, const tl_loans *loans) {
    return export_whole(value, type, loans, false);
}

PyObject *tl_result_to_python(tl_value value, const tl_type *type, const tl_loans *loans) {
    return export_whole(value, type, loans, true);
}
