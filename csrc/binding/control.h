/* What can end a call from Python early: a signal's handler that raises, and tvmlite.time_limit. */
#ifndef TL_BINDING_CONTROL_H
#define TL_BINDING_CONTROL_H

#include "binding/bridge.h"

#include "base/watch.h"

/* Adds the context variable `deadline`, and `start_time_limit`, to the module. */
bool tl_control_initialize(PyObject *module);

/* Begins a watch for both. Fails if the time is up already; the watch has then not begun. */
bool tl_begin_python_watch(tl_watch *watch);

#endif
