/* The options of compile and load, from Python. */
#ifndef TL_BINDING_OPTIONS_H
#define TL_BINDING_OPTIONS_H

#include "binding/instance.h"

#include "format/build.h"

/* Makes an instance of `model`. It is called with the GIL, and may give it up for a while. */
typedef tl_status tl_builder_function(void *model, const tl_build_options *options,
                                      tl_instance **out, tl_error *err);

/* Calls `build` with the options in a tuple (see Options in _core.pyi), and wraps its instance. A
 * name that the model lacks raises ValueError. */
PyObject *tl_build_with_options(tl_builder_function *build, void *model, PyObject *options);

#endif
