#include "binding/arguments.h"

#include "values/quantized.h"
#include "values/scalar.h"
#include "vm/attributes.h"

typedef struct conversion {
    const tl_module *module;
    tl_loans *loans;
    const char *name;
    int depth;
    tl_error err;
} conversion;

/* MISFIT sets no exception, so that a union can try its next member. */
typedef enum outcome { FAILED, MISFIT, CONVERTED } outcome;

static outcome convert(conversion *c, PyObject *object, const tl_type *type, tl_value *out);

static outcome from_status(conversion *c, tl_status status) {
    return tl_succeeded(status, &c->err) ? CONVERTED : FAILED;
}

/* After one of CPython's conversions, which report a misfit by raising. */
static outcome from_exception(void) {
    if (!PyErr_Occurred()) return CONVERTED;
    if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_OverflowError) &&
        !PyErr_ExceptionMatches(PyExc_ValueError))
        return FAILED;
    PyErr_Clear();
    return MISFIT;
}

static bool is_bool(PyObject *object) {
    return PyBool_Check(object) || PyArray_IsScalar(object, Bool);
}
static bool is_complex(PyObject *object) {
    return PyComplex_Check(object) || PyArray_IsScalar(object, ComplexFloating);
}
static bool has_class(PyObject *object, const char *name) {
    return strcmp(Py_TYPE(object)->tp_name, name) == 0;
}
/* Scripts see these as integers. */
static bool is_torch_option(PyObject *object) {
    return has_class(object, "torch.dtype") || has_class(object, "torch.layout") ||
           has_class(object, "torch.memory_format");
}

static outcome convert_int(PyObject *object, tl_value *out) {
    PyObject *number;
    if (TL_LIKELY(PyLong_Check(object))) number = Py_NewRef(object);
    else if (is_torch_option(object)) number = tl_call_interop("option_number", "(O)", object);
    else number = is_bool(object) ? PyNumber_Long(object) : PyNumber_Index(object);
    if (number) *out = tl_int(PyLong_AsLongLong(number));
    Py_XDECREF(number);
    return from_exception();
}

static outcome convert_bool(PyObject *object, tl_value *out) {
    const PyNumberMethods *methods = Py_TYPE(object)->tp_as_number;
    if (!methods || !methods->nb_bool) return MISFIT;
    *out = tl_bool(PyObject_IsTrue(object) > 0);
    return from_exception();
}

static outcome convert_complex(conversion *c, PyObject *object, tl_value *out) {
    Py_complex number = PyComplex_AsCComplex(object);
    if (PyErr_Occurred()) return from_exception();
    return from_status(c, tl_complex_new(number.real, number.imag, out, &c->err));
}

/* Lone surrogates stand for bytes that are not UTF-8, as they do in an attribute that is read. */
static outcome convert_string(conversion *c, PyObject *object, tl_value *out) {
    if (!PyUnicode_Check(object) && !PyBytes_Check(object)) return MISFIT;
    PyObject *bytes = PyBytes_Check(object)
                          ? Py_NewRef(object)
                          : PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape");
    if (!bytes) return from_exception();
    tl_status status =
        tl_string_new(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes), out, &c->err);
    Py_DECREF(bytes);
    return from_status(c, status);
}

static outcome convert_device(conversion *c, PyObject *object, tl_value *out) {
    if (!PyUnicode_Check(object) && !has_class(object, "torch.device")) return MISFIT;
    PyObject *name = PyObject_Str(object);
    const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
    outcome result = text ? from_status(c, tl_device_new(text, out, &c->err)) : from_exception();
    Py_XDECREF(name);
    return result;
}

/* For what could not be borrowed as a tensor, perhaps with an exception set, which stays unless it
 * is a quantised one. */
static outcome convert_quantized(conversion *c, PyObject *object, tl_value *out) {
    PyObject *kind, *exception, *traceback;
    PyErr_Fetch(&kind, &exception, &traceback);
    PyObject *described = tl_call_quantized("parts_of", object);
    if (described == Py_None) {
        Py_DECREF(described);
        PyErr_Restore(kind, exception, traceback);
        return kind ? FAILED : MISFIT;
    }
    Py_XDECREF(kind);
    Py_XDECREF(exception);
    Py_XDECREF(traceback);
    tl_value parts = tl_none(); /* the integers, the scale, the zero point and perhaps the axis */
    outcome result =
        described ? convert(c, described, tl_simple_type(TL_TYPE_ANY), &parts) : FAILED;
    Py_XDECREF(described);
    if (result == CONVERTED && !tl_is_tensor(parts.list->items[0])) result = MISFIT;
    if (result == CONVERTED) {
        const tl_value *items = parts.list->items;
        tl_quantized tensor = {items[0].tensor, TL_PER_TENSOR, items[1], items[2]};
        if (parts.list->count > 3) tensor.axis = (int)TL_MIN((uint64_t)items[3].i, TL_MAX_RANK);
        result = from_status(c, tl_quantized_new(&tensor, out, &c->err));
    }
    tl_release(parts);
    return result;
}

static outcome convert_tensor(conversion *c, PyObject *object, tl_value *out) {
    if (!PyArray_CheckExact(object) && !PyArray_IsScalar(object, Generic) &&
        !tl_is_tensor_object(object))
        return has_class(object, "QuantizedTensor") ? convert_quantized(c, object, out) : MISFIT;
    tl_tensor *tensor = tl_borrow(c->loans, object, c->name);
    if (!tensor) return convert_quantized(c, object, out);
    *out = tl_retain(tl_tensor_value(tensor));
    return CONVERTED;
}

/* A type that was inferred from the object has no items. */
static const tl_type *item_type(const tl_type *type, Py_ssize_t i) {
    return i < type->count ? type->items[i] : tl_simple_type(TL_TYPE_ANY);
}

static outcome convert_sequence(conversion *c, PyObject *object, const tl_type *type,
                                bool any_length, tl_value *out) {
    if (!PySequence_Check(object) || PyUnicode_Check(object) || PyBytes_Check(object))
        return MISFIT;
    /* A snapshot, since converting an item can run code that changes a list. */
    PyObject *items = PySequence_Tuple(object);
    if (!items) return from_exception();
    bool is_list = type->kind == TL_TYPE_LIST;
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    outcome result = MISFIT;
    if (any_length || count == type->count)
        result = from_status(c, (is_list ? tl_list_new : tl_tuple_new)(count, out, &c->err));
    for (Py_ssize_t i = 0; result == CONVERTED && i < count; i++)
        result = convert(c, PyTuple_GET_ITEM(items, i), item_type(type, is_list ? 0 : i),
                         &out->list->items[i]);
    Py_DECREF(items);
    return result;
}

static outcome convert_dict(conversion *c, PyObject *mapping, const tl_type *type, tl_value *out) {
    if (!PyDict_Check(mapping) && !PyObject_HasAttrString(mapping, "items")) return MISFIT;
    if (from_status(c, tl_dict_new(out, &c->err)) == FAILED) return FAILED;
    PyObject *pairs = PyMapping_Items(mapping);
    outcome result = pairs ? CONVERTED : FAILED;
    for (Py_ssize_t i = 0; result == CONVERTED && i < PyList_GET_SIZE(pairs); i++) {
        PyObject *key_object, *value_object;
        tl_value key = tl_none(), value = tl_none();
        if (!PyArg_ParseTuple(PyList_GET_ITEM(pairs, i), "OO", &key_object, &value_object))
            result = FAILED;
        if (result == CONVERTED) result = convert(c, key_object, item_type(type, 0), &key);
        if (result == CONVERTED) result = convert(c, value_object, item_type(type, 1), &value);
        if (result == CONVERTED)
            result = from_status(c, tl_dict_set(out->dict, key, value, &c->err));
        tl_release(key);
        tl_release(value);
    }
    Py_XDECREF(pairs);
    return result;
}

/* Classes are matched by their own name: the module's differs between processes, as `__main__`. */
static bool is_instance_named(PyObject *object, const char *qualified_name) {
    const char *dot = strrchr(qualified_name, '.');
    return has_class(object, dot ? dot + 1 : qualified_name);
}

static outcome convert_enum(conversion *c, PyObject *object, const tl_type *type, tl_value *out) {
    tl_value members = c->module->enum_members;
    for (int64_t i = 0; members.tag == TL_TAG_LIST && i < members.list->count; i++) {
        tl_value member = members.list->items[i];
        const char *class_name = member.object->class_name->bytes;
        if (type->name && strcmp(type->name, class_name) != 0) continue;
        if (!is_instance_named(object, class_name)) continue;
        PyObject *name = PyObject_GetAttrString(object, "name");
        const char *text = name ? PyUnicode_AsUTF8(name) : NULL;
        bool found = text && tl_string_is(tl_object_field(member.object, "name")->string, text);
        Py_XDECREF(name);
        if (!text) return FAILED;
        if (!found) continue;
        *out = tl_retain(member);
        return CONVERTED;
    }
    return MISFIT;
}

/* A field that the program never reads is left out if no script could hold it. */
static outcome convert_field(conversion *c, PyObject *pair, tl_object *owner) {
    tl_value name = tl_none(), value = tl_none();
    outcome result = convert_string(c, PyTuple_GET_ITEM(pair, 0), &name);
    if (result != CONVERTED) return result;
    const tl_type *type = tl_field_type(c->module, owner, name.string);
    result =
        convert(c, PyTuple_GET_ITEM(pair, 1), type ? type : tl_simple_type(TL_TYPE_ANY), &value);
    if (result == CONVERTED)
        result = from_status(c, tl_dict_set(owner->fields, name, value, &c->err));
    tl_release(name);
    tl_release(value);
    return result == MISFIT && !type ? CONVERTED : result;
}

/* An instance of a script class is passed by value, as in PyTorch. */
static outcome convert_object(conversion *c, PyObject *object, const tl_type *type, tl_value *out) {
    PyObject *class_name = tl_call_interop("script_class_name", "(Oz)", object, type->name);
    if (!class_name) return FAILED;
    tl_value name = tl_none();
    outcome result = convert_string(c, class_name, &name);
    Py_DECREF(class_name);
    if (result == CONVERTED)
        result = from_status(c, tl_object_new(TL_TAG_OBJECT, name.string, out, &c->err));
    tl_release(name);
    if (result != CONVERTED) return result;
    PyObject *fields = tl_call_interop("object_fields", "(Oz)", object, type->name);
    PyObject *pairs = fields ? PyDict_Items(fields) : NULL;
    for (Py_ssize_t i = 0; pairs && result == CONVERTED && i < PyList_GET_SIZE(pairs); i++)
        result = convert_field(c, PyList_GET_ITEM(pairs, i), out->object);
    Py_XDECREF(fields);
    Py_XDECREF(pairs);
    return pairs ? result : FAILED;
}

static tl_type_kind kind_of_number(PyObject *object) {
    if (is_bool(object)) return TL_TYPE_BOOL;
    if (PyLong_Check(object) || PyArray_IsScalar(object, Integer) || is_torch_option(object))
        return TL_TYPE_INT;
    if (PyFloat_Check(object) || PyArray_IsScalar(object, Floating)) return TL_TYPE_FLOAT;
    return is_complex(object) ? TL_TYPE_COMPLEX : TL_TYPE_ANY;
}

static tl_type_kind kind_of_object(PyObject *object) {
    if (object == Py_None) return TL_TYPE_NONE;
    if (PyUnicode_Check(object)) return TL_TYPE_STRING;
    if (PyList_Check(object)) return TL_TYPE_LIST;
    if (PyTuple_Check(object)) return TL_TYPE_TUPLE;
    if (PyDict_Check(object)) return TL_TYPE_DICT;
    if (has_class(object, "torch.device")) return TL_TYPE_DEVICE;
    tl_type_kind kind = kind_of_number(object);
    if (kind != TL_TYPE_ANY) return kind;
    return tl_is_tensor_object(object) ? TL_TYPE_TENSOR : TL_TYPE_OBJECT;
}

/* A member of an enum that no signature names. */
static outcome convert_other_enum(conversion *c, PyObject *object, tl_value *out) {
    PyObject *described = tl_call_interop("describe_enum_member", "(O)", object);
    if (!described) return FAILED;
    tl_value parts = tl_none(); /* the class's name, and the fields */
    outcome result =
        described == Py_None ? MISFIT : convert(c, described, tl_simple_type(TL_TYPE_ANY), &parts);
    Py_DECREF(described);
    if (result == CONVERTED)
        result =
            from_status(c, tl_object_new(TL_TAG_ENUM, parts.list->items[0].string, out, &c->err));
    const tl_dict_entry *field;
    for (int64_t at = 0;
         result == CONVERTED && (field = tl_dict_next(parts.list->items[1].dict, &at));)
        result =
            from_status(c, tl_dict_set(out->object->fields, field->key, field->value, &c->err));
    tl_release(parts);
    return result;
}

static outcome convert_any(conversion *c, PyObject *object, tl_value *out) {
    tl_type inferred = {.kind = kind_of_object(object)};
    outcome as_enum = convert_enum(c, object, &inferred, out);
    if (as_enum == MISFIT && inferred.kind == TL_TYPE_OBJECT)
        as_enum = convert_other_enum(c, object, out);
    if (as_enum != MISFIT) return as_enum;
    if (inferred.kind == TL_TYPE_TUPLE) return convert_sequence(c, object, &inferred, true, out);
    return convert(c, object, &inferred, out);
}

/* The object's own type decides, so 1 stays an int in Union[float, int]. Only a NumPy scalar, which
 * is both a number and a tensor, falls back on another member. */
static outcome convert_union(conversion *c, PyObject *object, const tl_type *type, tl_value *out) {
    if (object == Py_None) return tl_type_tags(type) & (1U << TL_TAG_NONE) ? CONVERTED : MISFIT;
    for (int i = 0; type->count == 2 && i < 2; i++)
        if (type->items[i]->kind == TL_TYPE_NONE)
            return convert(c, object, type->items[1 - i], out);
    outcome result = convert_any(c, object, out);
    if (result != CONVERTED || tl_value_has_type(*out, type)) return result;
    tl_release(*out);
    *out = tl_none();
    return tl_type_tags(type) & (1U << TL_TAG_TENSOR) ? convert_tensor(c, object, out) : MISFIT;
}

static outcome convert_by_kind(conversion *c, PyObject *object, const tl_type *type,
                               tl_value *out) {
    switch (type->kind) {
    case TL_TYPE_TENSOR: return convert_tensor(c, object, out);
    case TL_TYPE_NONE: return object == Py_None ? CONVERTED : MISFIT;
    case TL_TYPE_BOOL: return convert_bool(object, out);
    case TL_TYPE_INT: return convert_int(object, out);
    case TL_TYPE_FLOAT: *out = tl_float(PyFloat_AsDouble(object)); return from_exception();
    case TL_TYPE_COMPLEX: return convert_complex(c, object, out);
    case TL_TYPE_NUMBER: {
        tl_type_kind kind = kind_of_number(object);
        return kind == TL_TYPE_ANY ? MISFIT : convert(c, object, tl_simple_type(kind), out);
    }
    case TL_TYPE_STRING: return convert_string(c, object, out);
    case TL_TYPE_DEVICE: return convert_device(c, object, out);
    case TL_TYPE_LIST: return convert_sequence(c, object, type, true, out);
    case TL_TYPE_TUPLE: return convert_sequence(c, object, type, false, out);
    case TL_TYPE_DICT: return convert_dict(c, object, type, out);
    case TL_TYPE_UNION: return convert_union(c, object, type, out);
    case TL_TYPE_OBJECT: return convert_object(c, object, type, out);
    case TL_TYPE_ENUM: return convert_enum(c, object, type, out);
    default: return convert_any(c, object, out);
    }
}

static outcome convert(conversion *c, PyObject *object, const tl_type *type, tl_value *out) {
    if (c->depth >= TL_MAX_NESTING) {
        PyErr_Format(PyExc_TypeError, "argument '%s' is nested too deeply", c->name);
        return FAILED;
    }
    c->depth++;
    outcome result = convert_by_kind(c, object, type, out);
    c->depth--;
    return result;
}

bool tl_value_from_python(const tl_module *module, tl_loans *loans, PyObject *object,
                          const tl_type *type, const char *name, tl_value *out) {
    conversion c; /* No initialiser, which would clear the whole message on every call. */
    c.module = module;
    c.loans = loans;
    c.name = name;
    c.depth = 0;
    outcome result = convert(&c, object, type, out);
    if (TL_LIKELY(result != MISFIT)) return result == CONVERTED;
    tl_text expected = {0};
    tl_print_type(&expected, type);
    Py_XDECREF(tl_call_interop("raise_misfit", "(sNO)", name, tl_str_from_text(&expected), object));
    return false;
}

static Py_ssize_t keyword_count(const tl_python_call *call) {
    return call->keywords ? PyTuple_GET_SIZE(call->keywords) : 0;
}

static bool keyword_is(const tl_python_call *call, Py_ssize_t k, const char *name) {
    PyObject *keyword = PyTuple_GET_ITEM(call->keywords, k);
    const char *text = PyUnicode_AsUTF8(keyword);
    if (!text) PyErr_Clear(); /* What is not UTF-8 names no argument. */
    return text && strcmp(text, name) == 0;
}

static bool check_call_shape(const tl_method *method, const tl_python_call *call) {
    int most = method->argument_count;
    while (most > 0 && method->arguments[most - 1].keyword_only) most--;
    if (call->positional_count > most) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional argument%s, but got %zd",
                     method->name, most, most == 1 ? "" : "s", call->positional_count);
        return false;
    }
    for (Py_ssize_t k = 0; k < keyword_count(call); k++) {
        int i = 0;
        while (i < method->argument_count && !keyword_is(call, k, method->arguments[i].name)) i++;
        if (i >= call->positional_count && i < method->argument_count) continue;
        PyErr_Format(PyExc_TypeError, "%s() got %s argument %R", method->name,
                     i < method->argument_count ? "multiple values for" : "an unexpected keyword",
                     PyTuple_GET_ITEM(call->keywords, k));
        return false;
    }
    return true;
}

static PyObject *given_argument(const tl_python_call *call, int i, const char *name) {
    if (i < call->positional_count) return call->args[i];
    for (Py_ssize_t k = 0; k < keyword_count(call); k++)
        if (keyword_is(call, k, name)) return call->args[call->positional_count + k];
    return NULL;
}

/* One number stands for a whole BroadcastingList. */
static bool bind_argument(const tl_module *module, tl_loans *loans, PyObject *object,
                          const tl_argument *argument, tl_value *out) {
    if (TL_LIKELY(argument->broadcast_length == 0) || kind_of_number(object) == TL_TYPE_ANY)
        return tl_value_from_python(module, loans, object, argument->type, argument->name, out);
    PyObject *copies = PyList_New(argument->broadcast_length);
    for (int i = 0; copies && i < argument->broadcast_length; i++)
        PyList_SET_ITEM(copies, i, Py_NewRef(object));
    bool bound =
        copies && tl_value_from_python(module, loans, copies, argument->type, argument->name, out);
    Py_XDECREF(copies);
    return bound;
}

bool tl_bind_arguments(const tl_module *module, const tl_method *method, const tl_python_call *call,
                       tl_loans *loans, tl_value *values) {
    if (!check_call_shape(method, call)) return false;
    for (int i = 0; i < method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        PyObject *object = given_argument(call, i, argument->name);
        if (object) {
            if (!bind_argument(module, loans, object, argument, &values[i])) return false;
        } else if (argument->has_default) {
            values[i] = tl_retain(argument->default_value);
        } else {
            PyErr_Format(PyExc_TypeError, "%s() is missing the argument '%s'", method->name,
                         argument->name);
            return false;
        }
    }
    return true;
}
