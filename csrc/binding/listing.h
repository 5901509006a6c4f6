/* A compiled program as plain Python data. _core.pyi gives the shapes. */
#ifndef TL_BINDING_LISTING_H
#define TL_BINDING_LISTING_H

#include "binding/instance.h"

/* The name that the operator had in the source. */
PyObject *tl_list_node_name(const tl_node *node);
/* (file, line, text, scope), or None. */
PyObject *tl_list_source(const tl_source *source);
/* Raises the UnsupportedError of a method that has no code. Returns NULL. */
PyObject *tl_raise_unsupported(const tl_compiled_method *method);

#endif
