#include "binding/options.h"

/* The names are borrowed from the tuple. */
static bool read_names(PyObject *tuple, tl_arena *arena, const char *const **names, int *count) {
    if (!PyTuple_Check(tuple)) return PyErr_BadArgument();
    *count = (int)PyTuple_GET_SIZE(tuple);
    const char **texts = TL_ARENA_NEW(arena, const char *, *count);
    if (!texts) return PyErr_NoMemory();
    *names = texts;
    for (int i = 0; i < *count; i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "s", &texts[i])) return false;
    return true;
}

static bool read_options(PyObject *tuple, tl_arena *arena, tl_build_options *options) {
    PyObject *disabled, *methods, *mutable_paths;
    int optimize, is_strict;
    const char *weights;
    if (!PyArg_Parse(tuple, "(pOOOpz)", &optimize, &disabled, &methods, &mutable_paths, &is_strict,
                     &weights))
        return false;
    *options = (tl_build_options){
        .passes = {.optimize = optimize}, .is_lenient = !is_strict, .weights = weights};
    return read_names(disabled, arena, &options->passes.disabled,
                      &options->passes.disabled_count) &&
           (methods == Py_None ||
            read_names(methods, arena, &options->link.methods, &options->link.method_count)) &&
           read_names(mutable_paths, arena, &options->mutable_paths, &options->mutable_count);
}

PyObject *tl_build_with_options(tl_builder_function *build, void *model, PyObject *options) {
    tl_arena arena = {0};
    tl_build_options parsed;
    PyObject *object = NULL;
    if (read_options(options, &arena, &parsed)) {
        tl_error err;
        tl_instance *instance = NULL;
        tl_status status = build(model, &parsed, &instance, &err);
        if (status == TL_ERR_ARGUMENT) PyErr_Format(PyExc_ValueError, "%s", err.message);
        else if (tl_succeeded(status, &err)) object = tl_instance_to_python(instance);
    }
    tl_arena_release(&arena);
    return object;
}
