#include "binding/results.h"

#include "values/containers.h"
#include "values/scalar.h"

typedef struct exporter {
    tl_value whole;
    const tl_loans *loans; /* NULL once they are in `objects` */
    bool as_torch;
    int depth;
    tl_memo objects; /* by tensor */
    /* A list that keeps those alive, as a dict may drop one: 1 and True are one key in Python. */
    PyObject *kept;
    /* For each constant storage met so far, a `constant_copy`. */
    tl_memo copies;
    struct constant_copy *last_copy;
} exporter;

/* The part of a constant storage that the result addresses. Results that are views of one constant
 * are views of one copy. */
typedef struct constant_copy {
    const tl_storage *source;
    int64_t begin, end;
    tl_storage *storage;
    struct constant_copy *previous;
} constant_copy;

static PyObject *export_value(exporter *e, tl_value value, const tl_type *type);

static void widen_to_cover(constant_copy *copy, tl_value value, int depth) {
    if (depth > TL_MAX_NESTING) return;
    int64_t low, high;
    if (tl_is_tensor(value) && value.tensor->storage == copy->source &&
        tl_byte_extent(&value.tensor->layout, &low, &high) && low < high) {
        int64_t offset = value.tensor->data - copy->source->data;
        copy->begin = TL_MIN(copy->begin, offset + low);
        copy->end = TL_MAX(copy->end, offset + high);
    } else if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) {
        for (int64_t i = 0; i < value.list->count; i++)
            widen_to_cover(copy, value.list->items[i], depth + 1);
    } else if (value.tag >= TL_TAG_DICT) {
        const tl_dict *dict = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
        const tl_dict_entry *entry;
        for (int64_t at = 0; (entry = tl_dict_next(dict, &at));) {
            widen_to_cover(copy, entry->key, depth + 1);
            widen_to_cover(copy, entry->value, depth + 1);
        }
    }
}

static const constant_copy *copy_constant(exporter *e, const tl_storage *source) {
    constant_copy *copy = tl_memo_find(&e->copies, source);
    if (copy) return copy;
    copy = PyMem_Malloc(sizeof *copy);
    if (!copy) return (constant_copy *)PyErr_NoMemory();
    *copy = (constant_copy){.source = source, .begin = source->bytes, .previous = e->last_copy};
    e->last_copy = copy;
    widen_to_cover(copy, e->whole, 0);
    /* Rounding down keeps views of a wider dtype aligned. */
    copy->begin = TL_MIN(copy->begin, copy->end) & -(int64_t)sizeof(tl_element);
    tl_error err;
    if (!tl_succeeded(tl_storage_new(copy->end - copy->begin, &copy->storage, &err), &err))
        return NULL;
    if (copy->end > copy->begin)
        memcpy(copy->storage->data, source->data + copy->begin, (size_t)copy->storage->bytes);
    return tl_memo_add(&e->copies, source, copy) ? copy : NULL;
}

static PyObject *view_of(const exporter *e, tl_storage *storage, char *data,
                         const tl_layout *layout) {
    if (layout->dtype == TL_BFLOAT16 && !e->as_torch)
        return PyErr_Format(tl_unsupported_error,
                            "NumPy has no bfloat16: pass a torch tensor, and results are torch "
                            "tensors too; or end the script with .float()");
    PyObject *array = tl_array_over(storage, data, layout);
    if (!array || !e->as_torch) return array;
    PyObject *owner = tl_foreign_owner(storage);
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

static bool remember(exporter *e, const tl_tensor *tensor, PyObject *object) {
    if (!e->kept) e->kept = PyList_New(0);
    return e->kept && PyList_Append(e->kept, object) == 0 &&
           tl_memo_add(&e->objects, tensor, object);
}

static PyObject *export_tensor(exporter *e, const tl_tensor *tensor) {
    if (tensor->is_argument && e->loans && !remember_arguments(e)) return NULL;
    PyObject *object = tl_memo_find(&e->objects, tensor);
    if (object) return Py_NewRef(object);
    tl_storage *storage = tensor->storage;
    char *data = tensor->data;
    if (TL_UNLIKELY(storage->access == TL_CONSTANT)) {
        const constant_copy *copy = copy_constant(e, storage);
        if (!copy) return NULL;
        int64_t offset = tl_numel(&tensor->layout) ? data - storage->data - copy->begin : 0;
        storage = copy->storage;
        data = storage->data + offset;
    }
    object = view_of(e, storage, data, &tensor->layout);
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

static PyObject *export_object(exporter *e, const tl_object *object, const char *maker) {
    PyObject *fields = export_dict(e, object->fields, NULL);
    if (!fields) return NULL;
    return tl_call_interop(maker, "(NN)", export_string(object->class_name), fields);
}

static PyObject *export_by_tag(exporter *e, tl_value value, const tl_type *type) {
    switch (value.tag) {
    case TL_TAG_TENSOR: return export_tensor(e, value.tensor);
    case TL_TAG_BOOL: return PyBool_FromLong(value.i);
    case TL_TAG_INT: return PyLong_FromLongLong(value.i);
    case TL_TAG_FLOAT: return PyFloat_FromDouble(value.f);
    case TL_TAG_COMPLEX: return PyComplex_FromDoubles(value.boxed->real, value.boxed->imag);
    case TL_TAG_STRING: return export_string(value.string);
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
    if (e->depth >= TL_MAX_NESTING)
        return PyErr_Format(tl_unsupported_error, "the result is nested too deeply");
    e->depth++;
    PyObject *object = export_by_tag(e, value, type);
    e->depth--;
    return object;
}

PyObject *tl_value_to_python(tl_value value, const tl_type *type, const tl_loans *loans) {
    exporter e;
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
