/* What a module holds and what it writes, beyond its listing. */
#include "binding/instance.h"
#include "binding/visit.h"

#include "analysis/effects.h"

typedef struct tally {
    PyObject *storages; /* a dict of their sizes by address */
    int64_t bytes;      /* of those, and of strings and containers */
} tally;

static bool count_storage(tally *total, tl_storage *storage) {
    Py_ssize_t known = PyDict_GET_SIZE(total->storages);
    PyObject *address = PyLong_FromVoidPtr(storage);
    PyObject *bytes = address ? PyLong_FromLongLong(storage->bytes) : NULL;
    bool noted = bytes && PyDict_SetItem(total->storages, address, bytes) == 0;
    Py_XDECREF(address);
    Py_XDECREF(bytes);
    if (PyDict_GET_SIZE(total->storages) > known) total->bytes += storage->bytes;
    return noted;
}

static bool count_value(void *data, tl_value value) {
    tally *total = data;
    switch (value.tag) {
    case TL_TAG_TENSOR: return count_storage(total, value.tensor->storage);
    case TL_TAG_STRING: total->bytes += (int64_t)sizeof(tl_string) + value.string->length; break;
    case TL_TAG_LIST:
    case TL_TAG_TUPLE: total->bytes += value.list->count * (int64_t)sizeof(tl_value); break;
    case TL_TAG_DICT: total->bytes += value.dict->count * (int64_t)sizeof(tl_dict_entry); break;
    default: break;
    }
    return true;
}

static bool count_constants(const tl_program *program, tally *total) {
    tl_value_walk walk;
    tl_value_walk_start(&walk, count_value, total);
    bool counted = true;
    for (int m = 0; m < program->method_count; m++) {
        TL_EACH_NODE(node, program->methods[m].method->graph->body) {
            for (int i = 0; counted && i < node->input_count; i++)
                if (tl_input(node, i)->is_constant)
                    counted = tl_walk_value(&walk, tl_input(node, i)->constant);
        }
    }
    tl_value_walk_release(&walk);
    return counted;
}

static PyObject *weight_sizes(PyObject *Py_UNUSED(self), PyObject *object) {
    tl_instance *instance;
    if (!tl_instance_from_python(object, (void *)&instance)) return NULL;
    tally total = {PyDict_New(), 0};
    if (total.storages && !count_constants(tl_instance_program(instance), &total))
        Py_CLEAR(total.storages);
    return total.storages;
}

int64_t tl_instance_size(tl_instance_object *object) {
    tally total = {PyDict_New(), 0};
    const tl_program *program = tl_instance_program(object->instance);
    bool counted = total.storages && count_constants(program, &total) &&
                   tl_visit_values(program->module->catalogue, count_value, &total) &&
                   tl_visit_values(program->module->extra_files, count_value, &total);
    int64_t constant_bytes = total.bytes;
    tl_error err;
    if (counted && tl_instance_lock(object->instance, false, &err) == TL_OK) {
        counted = tl_visit_values(tl_instance_state(object->instance), count_value, &total);
        __atomic_store_n(&object->state_bytes, total.bytes - constant_bytes, __ATOMIC_RELAXED);
        tl_instance_unlock(object->instance);
    }
    Py_XDECREF(total.storages);
    return counted ? constant_bytes + __atomic_load_n(&object->state_bytes, __ATOMIC_RELAXED) : -1;
}

static PyObject *writing_nodes(PyObject *Py_UNUSED(self), PyObject *args) {
    tl_instance *instance;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "O&n", tl_instance_from_python, &instance, &index)) return NULL;
    const tl_compiled_method *method = tl_method_at(instance, index);
    PyObject *writes = method ? PyList_New(0) : NULL;
    if (!writes) return NULL;
    const tl_graph *graph = method->optimized ? method->optimized : method->method->graph;
    TL_EACH_NODE(node, graph->body) {
        for (int i = 0; writes && i < node->input_count; i++)
            if (tl_node_writes(node, i) &&
                !tl_append_new(writes, Py_BuildValue("(ii)", node->id, tl_input(node, i)->id)))
                Py_CLEAR(writes);
    }
    return writes;
}

PyMethodDef tl_inventory_functions[] = {
    {"weight_sizes", weight_sizes, METH_O, NULL},
    {"writes", writing_nodes, METH_VARARGS, NULL},
    {0},
};
