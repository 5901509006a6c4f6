#include "binding/listing.h"

#include "binding/results.h"

#include "ir/inspect.h"

PyObject *tl_list_node_name(const tl_node *node) {
    if (node->label) return tl_str_or_none(node->label);
    if (node->kind == TL_NODE_IF) return PyUnicode_FromString("prim::If");
    if (node->kind == TL_NODE_LOOP) return PyUnicode_FromString("prim::Loop");
    tl_text name = {0};
    if (node->callee.op) tl_print_callee_name(&name, node->callee);
    return tl_str_from_text(&name);
}

PyObject *tl_list_source(const tl_source *source) {
    if (!source) Py_RETURN_NONE;
    return Py_BuildValue("(NiNN)", tl_str_or_none(source->file), source->line,
                         tl_str_or_none(source->text), tl_str_or_none(source->scope));
}

static PyObject *list_type(const tl_type *type) {
    tl_text text = {0};
    tl_print_type(&text, type);
    return tl_str_from_text(&text);
}

/* Weights are summarised, never copied. */
static PyObject *list_constant(tl_value value) {
    if (tl_is_tensor(value)) {
        const tl_layout *layout = &value.tensor->layout;
        return PyUnicode_FromFormat("%s%s", tl_dtype_name(layout->dtype),
                                    tl_shape_text(layout).text);
    }
    if (value.tag == TL_TAG_STRING || value.tag == TL_TAG_DEVICE)
        return PyUnicode_FromFormat("'%s'", value.string->bytes);
    bool plain = tl_is_none(value) || tl_is_number(value);
    if (value.tag == TL_TAG_LIST || value.tag == TL_TAG_TUPLE) {
        plain = true;
        for (int64_t i = 0; i < value.list->count; i++) plain &= tl_is_number(value.list->items[i]);
    }
    if (!plain) return PyUnicode_FromFormat("<%s>", tl_tag_name(value.tag));
    PyObject *object = tl_value_to_python(value, NULL, NULL);
    if (object) Py_SETREF(object, PyObject_Repr(object));
    return object;
}

static PyObject *list_var(const tl_var *var) {
    PyObject *constant = var->is_constant ? list_constant(var->constant) : Py_NewRef(Py_None);
    if (!constant) return NULL;
    return Py_BuildValue("(iNNN)", var->id, tl_str_or_none(var->name), list_type(var->type),
                         constant);
}

static PyObject *list_vars(tl_var *const *vars, int count) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++)
        if (!tl_append_new(list, list_var(vars[i]))) Py_CLEAR(list);
    return list;
}

static PyObject *list_inputs(const tl_node *node) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < node->input_count; i++)
        if (!tl_append_new(list, list_var(tl_input(node, i)))) Py_CLEAR(list);
    return list;
}

static PyObject *list_block(const tl_block *block);

static PyObject *list_node(const tl_node *node) {
    static const char *const kinds[] = {
        [TL_NODE_CALL] = "call",
        [TL_NODE_IF] = "if",
        [TL_NODE_LOOP] = "loop",
        [TL_NODE_REGION] = "region",
        [TL_NODE_UNSUPPORTED] = "unsupported",
    };
    PyObject *blocks = PyList_New(0);
    for (int b = 0; blocks && b < node->block_count; b++)
        if (!tl_append_new(blocks, list_block(node->blocks[b]))) Py_CLEAR(blocks);
    if (!blocks) return NULL;
    return Py_BuildValue("(isNNNNN)", node->id, kinds[node->kind], tl_list_node_name(node),
                         tl_list_source(node->source), list_inputs(node),
                         list_vars(node->outputs, node->output_count), blocks);
}

static PyObject *list_block(const tl_block *block) {
    PyObject *nodes = PyList_New(0);
    for (const tl_node *node = block->first; nodes && node != block->yield; node = node->next)
        if (!tl_append_new(nodes, list_node(node))) Py_CLEAR(nodes);
    if (!nodes) return NULL;
    return Py_BuildValue("(NNN)", list_vars(block->parameters, block->parameter_count), nodes,
                         list_inputs(block->yield));
}

/* A method that cannot run is never optimized, so its folded graph is its last. */
static const tl_graph *graph_at(const tl_compiled_method *method, const char *stage) {
    if (strcmp(stage, "converted") == 0 && method->converted) return method->converted;
    return method->optimized ? method->optimized : method->method->graph;
}

static const tl_compiled_method *parse_method(PyObject *args, const char **stage) {
    tl_instance *instance;
    Py_ssize_t index;
    *stage = "optimized";
    if (!PyArg_ParseTuple(args, "O&n|s", tl_instance_from_python, &instance, &index, stage))
        return NULL;
    return tl_method_at(instance, index);
}

static PyObject *graph(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *stage;
    const tl_compiled_method *method = parse_method(args, &stage);
    return method ? list_block(graph_at(method, stage)->body) : NULL;
}

static PyObject *ir(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *stage;
    const tl_compiled_method *method = parse_method(args, &stage);
    if (!method) return NULL;
    tl_text text = {0};
    if (strcmp(stage, "bytecode") != 0) tl_print_graph(&text, graph_at(method, stage));
    else if (method->code) tl_print_bytecode(&text, method);
    else return tl_raise_unsupported(method);
    return tl_str_from_text(&text);
}

static PyObject *report(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *stage;
    const tl_compiled_method *method = parse_method(args, &stage);
    if (!method) return NULL;
    tl_text text = {0};
    if (method->report) tl_text_put(&text, method->report);
    tl_print_remarks(&text, method);
    return tl_str_from_text(&text);
}

static PyObject *list_unsupported(const tl_compiled_method *method) {
    PyObject *operators = PyList_New(0);
    for (int i = 0; operators && i < method->unsupported_count; i++)
        if (!tl_append_new(operators, tl_list_node_name(method->unsupported[i])))
            Py_CLEAR(operators);
    if (!operators) return NULL;
    tl_text text = {0};
    tl_print_unsupported(&text, method);
    return Py_BuildValue("(sNN)", method->method->name, tl_str_from_text(&text), operators);
}

PyObject *tl_raise_unsupported(const tl_compiled_method *method) {
    Py_XDECREF(tl_call_interop("raise_unsupported", "([N])", list_unsupported(method)));
    return NULL;
}

static PyObject *unsupported(PyObject *Py_UNUSED(self), PyObject *args) {
    const char *stage;
    const tl_compiled_method *method = parse_method(args, &stage);
    if (method && method->unsupported_count == 0) Py_RETURN_NONE;
    return method ? list_unsupported(method) : NULL;
}

static PyObject *list_method(const tl_compiled_method *compiled) {
    const tl_method *method = compiled->method;
    PyObject *arguments = PyList_New(0);
    for (int i = 0; arguments && i < method->argument_count; i++) {
        const tl_argument *argument = &method->arguments[i];
        PyObject *shown =
            argument->has_default ? list_constant(argument->default_value) : Py_NewRef(Py_None);
        if (!tl_append_new(arguments, Py_BuildValue("(NNNN)", tl_str_or_none(argument->name),
                                                    list_type(argument->type), shown,
                                                    PyBool_FromLong(argument->keyword_only))))
            Py_CLEAR(arguments);
    }
    if (!arguments) return NULL;
    return Py_BuildValue("(NNNNN)", tl_str_or_none(method->name), arguments,
                         list_type(method->result_type), PyBool_FromLong(method->required),
                         PyBool_FromLong(compiled->uses_state));
}

static PyObject *signatures(PyObject *Py_UNUSED(self), PyObject *capsule) {
    tl_instance *instance;
    if (!tl_instance_from_python(capsule, (void *)&instance)) return NULL;
    const tl_program *program = tl_instance_program(instance);
    PyObject *methods = PyList_New(0);
    for (int i = 0; methods && i < program->method_count; i++)
        if (!tl_append_new(methods, list_method(&program->methods[i]))) Py_CLEAR(methods);
    return methods;
}

static PyObject *program_name(PyObject *Py_UNUSED(self), PyObject *capsule) {
    tl_instance *instance;
    if (!tl_instance_from_python(capsule, (void *)&instance)) return NULL;
    const char *name = tl_instance_program(instance)->module->name;
    return tl_str_or_none(name ? name : "");
}

PyMethodDef tl_listing_functions[] = {
    {"graph", graph, METH_VARARGS, NULL},
    {"ir", ir, METH_VARARGS, NULL},
    {"report", report, METH_VARARGS, NULL},
    {"unsupported", unsupported, METH_VARARGS, NULL},
    {"signatures", signatures, METH_O, NULL},
    {"program_name", program_name, METH_O, NULL},
    {0},
};
