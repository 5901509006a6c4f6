/* What the displays of a module need to know beyond its listing. */
#include "binding/instance.h"

#include "analysis/effects.h"

/* Adds the storages under `value` to a dict of their sizes by address. */
static bool note_storages(tl_value value, int depth, PyObject *sizes) {
    if (depth > TL_MAX_NESTING) return true;
    bool noted = true;
    if (tl_is_tensor(value)) {
        PyObject *address = PyLong_FromVoidPtr(value.tensor->storage);
        PyObject *bytes = address ? PyLong_FromLongLong(value.tensor->storage->bytes) : NULL;
        noted = bytes && PyDict_SetItem(sizes, address, bytes) == 0;
        Py_XDECREF(address);
        Py_XDECREF(bytes);
    } else if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) {
        for (int64_t i = 0; noted && i < value.list->count; i++)
            noted = note_storages(value.list->items[i], depth + 1, sizes);
    } else if (value.tag == TL_TAG_DICT || value.tag == TL_TAG_OBJECT) {
        const tl_dict *dict = value.tag == TL_TAG_DICT ? value.dict : value.object->fields;
        const tl_dict_entry *entry;
        for (int64_t at = 0; noted && (entry = tl_dict_next(dict, &at));)
            noted = note_storages(entry->value, depth + 1, sizes);
    }
    return noted;
}

static bool note_constants(const tl_graph *graph, PyObject *sizes) {
    TL_EACH_NODE(node, graph->body) {
        for (int i = 0; i < node->input_count; i++) {
            const tl_var *input = tl_input(node, i);
            if (input->is_constant && !note_storages(input->constant, 0, sizes)) return false;
        }
    }
    return true;
}

static PyObject *weight_sizes(PyObject *Py_UNUSED(self), PyObject *capsule) {
    tl_instance *instance;
    if (!tl_instance_from_python(capsule, (void *)&instance)) return NULL;
    const tl_program *program = tl_instance_program(instance);
    PyObject *sizes = PyDict_New();
    for (int i = 0; sizes && i < program->method_count; i++)
        if (!note_constants(program->methods[i].method->graph, sizes)) Py_CLEAR(sizes);
    return sizes;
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
